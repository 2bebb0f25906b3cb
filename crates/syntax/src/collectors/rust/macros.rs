//! The code in Rust's macro calls and definitions, where it parses as code.

use std::ops::Range;
use std::sync::LazyLock;

use ra_ap_parser::SyntaxKind::*;
use ra_ap_parser::{Edition, TopEntryPoint};
use regex::Regex;

use super::RustCollector;
use super::tree::{self, RustNode};
use crate::bindings::{Space, TermId};
use crate::collectors::builder::UNKNOWN;

/// Each level parses its text again.
const DEEPEST_MACRO: usize = 8;

/// The macros whose arguments are plain expressions, and whose strings may capture names.
const FORMAT_MACROS: &str = "anyhow assert assert_eq assert_ne bail debug debug_assert \
    debug_assert_eq debug_assert_ne ensure eprint eprintln error format format_args info panic print \
    println todo trace unimplemented unreachable warn write writeln";

/// `{name}` or `{name:?}` in a format string, or else an escaped brace.
static CAPTURE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{|\{([\w--\d]\w*)[:}]").expect("a constant pattern"));

/// What follows the `:` in a format's braces, in which `name$` is a width or a precision.
static FORMAT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\w*:[^{}]*\}").expect("a constant pattern"));
static WIDTH: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[\w--\d]\w*\$").expect("a constant pattern"));

impl RustCollector<'_> {
    /// Reads what each rule expands to as a block, with `$name` as a name that nothing binds.
    pub(super) fn macro_bodies(&mut self, node: &RustNode) {
        if self.macro_depth >= DEEPEST_MACRO {
            return;
        }
        self.macro_depth += 1;
        for body in node.list(TOKEN_TREE).iter().skip(1).step_by(2) {
            let text = self.text(body).replace('$', "_");
            let (root, has_errors) =
                tree::parse(&text, body.span.start, TopEntryPoint::Expr, Edition::Edition2021);
            let Some(block) = root.child(BLOCK_EXPR).filter(|_| !has_errors) else { continue };
            // An item with a name of its own belongs to wherever the macro is called.
            let is_placed_later = |item: &RustNode| {
                item.child(NAME).is_some_and(|name| !self.text(name).starts_with('$'))
            };
            if !block.list(STMT_LIST).iter().any(is_placed_later) {
                self.value(block);
            }
        }
        self.macro_depth -= 1;
    }

    /// Reads the arguments as a list of expressions. If they are none, they stay in doubt.
    pub(super) fn macro_call(&mut self, node: &RustNode) -> TermId {
        self.path_in(node, Space::MACRO);
        let name = node
            .child(PATH)
            .and_then(|path| path.child(PATH_SEGMENT))
            .map_or("", |it| self.text(it));
        let Some(tokens) = node.child(TOKEN_TREE).filter(|_| self.macro_depth < DEEPEST_MACRO)
        else {
            return UNKNOWN;
        };
        let Some(inside) =
            self.out.text.get(tokens.span.start + 1..tokens.span.end.saturating_sub(1))
        else {
            return UNKNOWN;
        };
        let (root, has_errors) = tree::parse(
            &format!("[{}]", inside.replace('$', "_")),
            tokens.span.start,
            TopEntryPoint::Expr,
            Edition::Edition2021,
        );
        let is_format = FORMAT_MACROS.split(' ').any(|known| known == name);
        let arguments = if has_errors { &[] } else { root.list(ARRAY_EXPR) };
        let is_named = |it: &&RustNode| is_format && it.kind == BIN_EXPR && it.has(EQ);
        let named: Vec<&str> = arguments
            .iter()
            .filter(is_named)
            .filter_map(RustNode::first)
            .map(|it| self.text(it))
            .collect();
        // In `assert_eq!(a, "{b}")`, the string is a value.
        let format_at = match name {
            _ if name.ends_with("_eq") || name.ends_with("_ne") => 2,
            "write" | "writeln" | "assert" | "debug_assert" | "ensure" => 1,
            _ => 0,
        };
        self.macro_depth += 1;
        for (index, argument) in arguments.iter().enumerate() {
            match argument.kind {
                LITERAL if is_format && index == format_at => {
                    self.captures(argument.span.clone(), &named)
                }
                _ if is_named(&argument) => self.visit_all(argument.after(EQ)),
                // Another macro may make anything of a lone word, such as a method's name.
                PATH_EXPR if !is_format && name != "vec" && !self.text(argument).contains("::") => {
                }
                _ if is_format || name == "vec" || name == "matches" => self.visit_all([argument]),
                _ => self.foreign_argument(argument),
            }
        }
        self.macro_depth -= 1;
        match name {
            "format" => self.out.literal("String"),
            "vec" => self.out.literal("Vec"),
            _ => UNKNOWN,
        }
    }

    /// In `delegate!(inner, name(a))`, what looks like a call of a function may become a method's.
    fn foreign_argument(&mut self, argument: &RustNode) {
        match argument.first().filter(|_| argument.kind == CALL_EXPR) {
            Some(callee) if callee.kind == PATH_EXPR && !self.text(callee).contains("::") => {
                self.visit_all(argument.child(ARG_LIST))
            }
            _ => self.visit_all([argument]),
        }
    }

    fn captures(&mut self, string: Range<usize>, named: &[&str]) {
        let text = self.out.text.get(string.clone()).unwrap_or_default();
        let values = CAPTURE.captures_iter(text).filter_map(|found| Some(found.get(1)?.range()));
        let widths = FORMAT.find_iter(text).flat_map(|format| {
            let names = WIDTH.find_iter(format.as_str());
            names.map(move |it| format.start() + it.start()..format.start() + it.end() - 1)
        });
        for name in values.chain(widths) {
            if !named.contains(&&text[name.clone()]) && !text[..name.start].ends_with("\\u{") {
                self.out.name(string.start + name.start..string.start + name.end, Space::VALUE);
            }
        }
    }
}
