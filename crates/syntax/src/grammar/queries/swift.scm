(class_declaration declaration_kind: "struct" name: (_) @name) @def.struct
(class_declaration declaration_kind: "enum" name: (_) @name) @def.enum
(class_declaration declaration_kind: "extension" name: (_) @name) @def.extension
(class_declaration name: (_) @name) @def.class
(protocol_declaration name: (_) @name) @def.protocol
(function_declaration "func" . _ @name) @def.fn
(protocol_function_declaration "func" . _ @name) @def.decl
(init_declaration "init" @name) @def.fn
(deinit_declaration "deinit" @name) @def.fn
(subscript_declaration "subscript" @name) @def.fn
(typealias_declaration "typealias" . (_) @name) @def.type
(property_declaration name: (_) @name computed_value: (_)) @def.property
(source_file (property_declaration name: (_) @name) @def.var)
(class_body (property_declaration name: (_) @name) @def.field)
(enum_class_body (property_declaration name: (_) @name) @def.field)
(protocol_property_declaration name: (pattern (simple_identifier) @name)) @def.field
(enum_entry name: (simple_identifier) @name) @def.variant

(attribute) @attribute
[(comment) (multiline_comment)] @comment @doc
