(table . (_) @name) @def.table
(table_array_element . (_) @name) @def.table
(document (pair . (_) @name) @def.key)
(table (pair . (_) @name) @def.key)
(table_array_element (pair . (_) @name) @def.key)

(comment) @comment @doc
