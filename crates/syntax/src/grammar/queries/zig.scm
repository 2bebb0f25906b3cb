(function_declaration name: (_) @name) @def.fn
(test_declaration [(string) (identifier)] @name) @def.test
(variable_declaration . (identifier) @name (struct_declaration)) @def.struct
(variable_declaration . (identifier) @name (enum_declaration)) @def.enum
(variable_declaration . (identifier) @name (union_declaration)) @def.union
(variable_declaration . (identifier) @name [(error_set_declaration) (opaque_declaration)]) @def.type
((variable_declaration . (identifier) @name) @def.const
  (#not-match? @def.const "^[^=]*= *(@import|std\\.)"))
(enum_declaration (container_field name: (_) @name) @def.variant)
(container_field name: (_) @name) @def.field
(error_set_declaration (identifier) @name @def.variant)

(comment) @comment @doc
