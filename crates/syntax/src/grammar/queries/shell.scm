(function_definition name: (_) @name) @def.fn

(comment) @comment @doc
