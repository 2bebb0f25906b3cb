(function_declaration name: (_) @name) @def.fn
(assignment_statement
  (variable_list . name: (_) @name)
  (expression_list . value: (function_definition))) @def.fn
(field name: (identifier) @name value: (function_definition)) @def.fn

(variable_declaration (assignment_statement) @inner) @wrapper
(comment) @comment @doc
