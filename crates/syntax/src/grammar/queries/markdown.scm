(atx_heading heading_content: (_) @name) @def.section
(setext_heading heading_content: (_) @name) @def.section

((html_block) @comment (#match? @comment "^<!--(?s:.)*-->\\s*$"))
