(function_definition name: (_) @name) @def.fn
(class_definition name: (_) @name) @def.class
(type_alias_statement left: (_) @name) @def.type
(module
  (expression_statement (assignment left: (identifier) @name)) @def.const
  (#match? @name "^_?[A-Z][A-Z0-9_]+$"))

(decorated_definition definition: (_) @inner) @wrapper
(decorator) @attribute
(comment) @comment
