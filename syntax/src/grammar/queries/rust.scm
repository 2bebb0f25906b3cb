(function_item name: (_) @name) @def.fn
(function_signature_item name: (_) @name) @def.fn
(struct_item name: (_) @name) @def.struct
(union_item name: (_) @name) @def.union
(enum_item name: (_) @name) @def.enum
(trait_item name: (_) @name) @def.trait
(impl_item trait: (_) @scope type: (_) @name) @def.impl
(impl_item !trait type: (_) @name) @def.impl
(mod_item name: (_) @name) @def.mod
(type_item name: (_) @name) @def.type
(associated_type name: (_) @name) @def.type
(const_item name: (_) @name) @def.const
(static_item name: (_) @name) @def.var
(macro_definition name: (_) @name) @def.macro

[(line_comment) (block_comment)] @comment
(line_comment outer: (_)) @attribute
(block_comment outer: (_)) @attribute
(attribute_item) @attribute
