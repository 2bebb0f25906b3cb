; Shared by JavaScript and TypeScript.
(function_declaration name: (_) @name) @def.fn
(generator_function_declaration name: (_) @name) @def.fn
(class_declaration name: (_) @name) @def.class
(method_definition name: (_) @name) @def.fn
(variable_declarator
  name: (identifier) @name
  value: [(arrow_function) (function_expression) (generator_function)]) @def.fn
(variable_declarator name: (identifier) @name value: (class)) @def.class
(pair key: (_) @name value: [(arrow_function) (function_expression)]) @def.fn
(expression_statement
  (assignment_expression
    left: [(identifier) (member_expression)] @name
    right: [(arrow_function) (function_expression) (generator_function)])) @def.fn
(expression_statement
  (assignment_expression left: (member_expression) @name right: (class))) @def.class
(export_statement "default" @name value: [(arrow_function) (function_expression)]) @def.fn
(export_statement "default" @name value: (class)) @def.class
(export_statement
  (lexical_declaration (variable_declarator name: (identifier) @name) @def.const))
(program
  (lexical_declaration
    (variable_declarator name: (identifier) @name value: (_) @_value) @def.const)
  (#not-match? @_value "^require\\("))

(lexical_declaration . (variable_declarator) @inner .) @wrapper
(variable_declaration . (variable_declarator) @inner .) @wrapper
(export_statement declaration: (_) @inner) @wrapper
(decorator) @attribute
(comment) @comment @doc
