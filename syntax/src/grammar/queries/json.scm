(document (object (pair key: (_) @name) @def.key))
(document (object (pair value: (object (pair key: (_) @name) @def.key))))

(comment) @comment @doc
