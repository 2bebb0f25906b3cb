(namespace_declaration name: (_) @name) @def.namespace
(class_declaration name: (_) @name) @def.class
(struct_declaration name: (_) @name) @def.struct
(record_declaration name: (_) @name) @def.record
(interface_declaration name: (_) @name) @def.interface
(enum_declaration name: (_) @name) @def.enum
(delegate_declaration name: (_) @name) @def.type
(method_declaration name: (_) @name) @def.fn
(constructor_declaration name: (_) @name) @def.fn
(destructor_declaration name: (_) @name) @def.fn
(local_function_statement name: (_) @name) @def.fn
(operator_declaration operator: _ @name) @def.fn
(property_declaration name: (_) @name) @def.property
(indexer_declaration "this" @name) @def.property
(field_declaration (variable_declaration (variable_declarator name: (_) @name))) @def.field
(event_field_declaration (variable_declaration (variable_declarator name: (_) @name))) @def.field
(event_declaration name: (_) @name) @def.field
(record_declaration (parameter_list (parameter name: (_) @name) @def.field))
(enum_member_declaration name: (_) @name) @def.variant

(attribute_list) @attribute
(comment) @comment @doc
