(function_definition declarator: (_) @declarator) @def.fn
(struct_specifier name: (_) @name body: (_)) @def.struct
(union_specifier name: (_) @name body: (_)) @def.union
(enum_specifier name: (_) @name body: (_)) @def.enum
(type_definition declarator: (_) @declarator) @def.type
(declaration declarator: (_) @declarator) @def.decl
(declaration declarator: (_) @declarator) @def.var
(preproc_function_def name: (_) @name) @def.macro
(preproc_def name: (_) @name value: (_)) @def.macro
(field_declaration declarator: (_) @declarator) @def.field
(enumerator name: (_) @name) @def.variant

(type_definition type: (_ body: (_)) @inner) @wrapper
(declaration type: (_ body: (_)) @inner) @wrapper
(comment) @comment @doc
