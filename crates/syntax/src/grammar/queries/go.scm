(function_declaration name: (_) @name) @def.fn
(method_declaration
  receiver: (parameter_list (parameter_declaration type: (_) @scope))
  name: (_) @name) @def.fn
(method_elem name: (_) @name) @def.decl
(type_spec name: (_) @name type: (struct_type)) @def.struct
(type_spec name: (_) @name type: (interface_type)) @def.interface
(type_spec name: (_) @name) @def.type
(type_alias name: (_) @name) @def.type
(const_spec name: (identifier) @name) @def.const
(var_spec name: (identifier) @name) @def.var
(field_declaration name: (field_identifier) @name) @def.field
(field_declaration
  !name
  type: [(type_identifier) @name (qualified_type name: (_) @name)]) @def.field

(type_declaration "type" . [(type_spec) (type_alias)] @inner .) @wrapper
(const_declaration "const" . (const_spec) @inner .) @wrapper
(var_declaration (var_spec) @inner) @wrapper
(comment) @comment @doc
