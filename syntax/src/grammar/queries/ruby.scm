(class name: (_) @name) @def.class
(module name: (_) @name) @def.module
(method name: (_) @name) @def.fn
(singleton_method name: (_) @name) @def.fn
(assignment left: (constant) @name) @def.const

; private def name
(call arguments: (argument_list . [(method) (singleton_method)] @inner .)) @wrapper
(comment) @comment @doc
