//! The shape of a tree, without what a formatter may change.

use oxc_ast::AstKind;
use oxc_ast::ast::Program;
use oxc_ast_visit::Visit;

use super::span;
use crate::facts::Uses;

/// Gives where each name starts, in order.
pub fn mark(program: &Program<'_>, uses: &mut Uses) -> Vec<usize> {
    let mut marker = ShapeMarker { text: program.source_text, uses, names: Vec::new() };
    marker.visit_program(program);
    marker.names.sort_unstable();
    marker.names
}

struct ShapeMarker<'a> {
    text: &'a str,
    uses: &'a mut Uses,
    names: Vec<usize>,
}

fn is_name(node: AstKind<'_>) -> bool {
    use AstKind::*;
    matches!(
        node,
        IdentifierName(_) | IdentifierReference(_) | BindingIdentifier(_) | JSXIdentifier(_)
    )
}

fn counts(node: AstKind<'_>) -> bool {
    use AstKind::*;
    !matches!(node, Program(_) | ParenthesizedExpression(_) | EmptyStatement(_) | JSXText(_))
}

impl<'a> Visit<'a> for ShapeMarker<'_> {
    fn enter_node(&mut self, node: AstKind<'a>) {
        let (start, text) = (span(&node).start, self.text.get(span(&node)).unwrap_or_default());
        self.names.extend(is_name(node).then_some(start));
        match node {
            AstKind::JSXText(_) => {
                Some(rendered(text)).filter(|it| !it.is_empty()).into_iter().for_each(|it| {
                    self.uses.mark(start + text.len() - text.trim_ascii_start().len().max(1), it)
                })
            }
            AstKind::StringLiteral(it) => self.uses.mark(start, it.value.as_str()),
            AstKind::TemplateElement(_) | AstKind::RegExpLiteral(_) => self.uses.mark(start, text),
            _ if counts(node) => self.uses.mark(start, node.ty() as u8),
            _ => {}
        }
    }

    fn leave_node(&mut self, node: AstKind<'a>) {
        if counts(node) {
            self.uses.mark(span(&node).end.saturating_sub(1).max(span(&node).start), "end");
        }
    }
}

/// In JSX, space around a line break vanishes at the ends of a text, and is one space within it.
fn rendered(text: &str) -> String {
    let last = text.matches('\n').count();
    let lines = text.split('\n').enumerate().map(|(index, line)| {
        let line = if index > 0 { line.trim_ascii_start() } else { line };
        if index < last { line.trim_ascii_end() } else { line }
    });
    lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}
