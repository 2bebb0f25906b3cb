(class name: (_) @name) @def.class
(module name: (_) @name) @def.module
(method name: (_) @name) @def.fn
(singleton_method name: (_) @name) @def.fn
(assignment left: (constant) @name) @def.const
(call
  receiver: (_)? @_receiver
  method: (identifier) @_method
  arguments: (argument_list . [(string) (constant) (scope_resolution) (simple_symbol)] @name)
  block: (_)
  (#match? @_receiver "^(::)?RSpec$")
  (#match? @_method "^([xf]?(describe|context|it)|specify|example|feature|scenario|test|shared_(examples(_for)?|context))$")) @def.test
(call
  !receiver
  method: (identifier) @_method
  arguments: (argument_list (simple_symbol) @name)
  (#match? @_method "^attr(_reader|_writer|_accessor)?$")) @def.field

; private def name
(call arguments: (argument_list . [(method) (singleton_method)] @inner .)) @wrapper
(comment) @comment @doc
