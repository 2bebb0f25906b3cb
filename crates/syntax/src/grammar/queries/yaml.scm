(document (block_node (block_mapping (block_mapping_pair key: (_) @name) @def.key)))
(document
  (block_node
    (block_mapping
      (block_mapping_pair
        value: (block_node (block_mapping (block_mapping_pair key: (_) @name) @def.key))))))
(block_sequence_item) @def.item
(flow_sequence [(flow_node) (flow_pair)] @def.item)
(block_mapping_pair key: (_) @name) @def.key @member
(flow_mapping (flow_pair key: (_) @name) @def.key @member)

(comment) @comment @doc
