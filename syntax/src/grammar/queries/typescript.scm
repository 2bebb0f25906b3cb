(public_field_definition name: (_) @name value: [(arrow_function) (function_expression)]) @def.fn
(abstract_class_declaration name: (_) @name) @def.class
(interface_declaration name: (_) @name) @def.interface
(type_alias_declaration name: (_) @name) @def.type
(enum_declaration name: (_) @name) @def.enum
(internal_module name: (_) @name) @def.namespace
(module name: (_) @name) @def.namespace
(function_signature name: (_) @name) @def.decl
(method_signature name: (_) @name) @def.decl
(abstract_method_signature name: (_) @name) @def.decl

(ambient_declaration (declaration) @inner) @wrapper
