(class_specifier name: (_) @name body: (_)) @def.class
(namespace_definition name: (_) @name) @def.namespace
(alias_declaration name: (_) @name) @def.type
(concept_definition name: (_) @name) @def.concept
(field_declaration declarator: (_) @declarator) @def.decl

(template_declaration parameters: (_) (_) @inner .) @wrapper
(linkage_specification body: [(function_definition) (declaration)] @inner) @wrapper
(friend_declaration [(function_definition) (declaration)] @inner) @wrapper
