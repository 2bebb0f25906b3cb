(class_declaration "interface" name: (_) @name) @def.interface
(class_declaration name: (_) @name (enum_class_body)) @def.enum
(class_declaration name: (_) @name) @def.class
(object_declaration name: (_) @name) @def.object
(companion_object "companion" @name) @def.object
(function_declaration name: (_) @name) @def.fn
(secondary_constructor "constructor" @name) @def.fn
(type_alias type: (_) @name) @def.type
(source_file (property_declaration (variable_declaration (identifier) @name)) @def.var)
(class_body (property_declaration (variable_declaration (identifier) @name)) @def.property)
(enum_class_body (property_declaration (variable_declaration (identifier) @name)) @def.field)
(class_parameter ["val" "var"] . (identifier) @name) @def.field
(enum_entry (identifier) @name) @def.variant

; The grammar can take a whole declaration for an expression, and its keyword for a name.
(infix_expression
  (identifier) @lost
  (#any-of? @lost "class" "interface" "fun" "object" "typealias" "val" "var"))

(annotation) @attribute
; At the top level, the grammar takes `@A("x")` for an expression.
(source_file (annotated_expression (parenthesized_expression)) @attribute)
[(line_comment) (block_comment)] @comment @doc
