(class_declaration name: (_) @name) @def.class
(record_declaration name: (_) @name) @def.record
(interface_declaration name: (_) @name) @def.interface
(annotation_type_declaration name: (_) @name) @def.interface
(enum_declaration name: (_) @name) @def.enum
(method_declaration name: (_) @name) @def.fn
(annotation_type_element_declaration name: (_) @name) @def.fn
(constructor_declaration name: (_) @name) @def.fn
(compact_constructor_declaration name: (_) @name) @def.fn
(field_declaration
  (modifiers) @_modifiers
  declarator: (variable_declarator name: (_) @name)
  (#match? @_modifiers "static\\s+final")) @def.const
(field_declaration declarator: (variable_declarator name: (_) @name)) @def.field
(constant_declaration declarator: (variable_declarator name: (_) @name)) @def.field
(record_declaration parameters: (_ (formal_parameter name: (_) @name) @def.field))
(enum_constant name: (_) @name) @def.variant

[(annotation) (marker_annotation)] @attribute
[(line_comment) (block_comment)] @comment @doc
