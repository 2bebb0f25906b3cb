//! The name inside a C or C++ declarator, which no query can reach at every depth.

use tree_sitter::Node;

/// The declared name, and whether it is a function's and not, say, a function pointer's.
pub fn declared_name(mut node: Node<'_>) -> Option<(Node<'_>, bool)> {
    let mut is_function = false;
    while node.kind().ends_with("_declarator") {
        match node.kind() {
            "function_declarator" => is_function = true,
            "parenthesized_declarator" | "attributed_declarator" => {}
            _ => is_function = false,
        }
        let inner = || {
            node.named_children(&mut node.walk())
                .filter(|child| !child.kind().contains("attribute"))
                .last()
        };
        node = node.child_by_field_name("declarator").or_else(inner)?;
    }
    Some((node, is_function || node.kind() == "operator_cast"))
}
