(namespace_definition name: (_) @name body: (_)) @def.namespace
(class_declaration name: (_) @name) @def.class
(interface_declaration name: (_) @name) @def.interface
(trait_declaration name: (_) @name) @def.trait
(enum_declaration name: (_) @name) @def.enum
(function_definition name: (_) @name) @def.fn
(method_declaration name: (_) @name) @def.fn
(const_declaration (const_element . (name) @name)) @def.const
(property_declaration (property_element name: (variable_name (name) @name))) @def.field
(property_promotion_parameter name: (variable_name (name) @name)) @def.field
(enum_case name: (_) @name) @def.variant

(attribute_list) @attribute
(comment) @comment @doc
