//! The valid code that each grammar misreads, and what to show it in its place.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use lensfs_text::lines::line_start;
use regex::bytes::{Regex, RegexBuilder};

use super::c_tokens::{CTokenKind, tokens};
use super::{macros, templates};
use crate::facts::SymbolKind;
use crate::layout::blank;
use crate::parsed::{Parsed, ParsedDeclaration, Remark};

#[derive(Clone, Copy, PartialEq)]
pub enum When {
    /// It is misread with no error.
    Always,
    NearError,
    /// The grammar stops at its first error, so that says nothing of where the others are.
    AnyError,
    /// It hides much, so it waits until nothing else near an error is left to try.
    LastResort,
}

/// A pattern, and what takes the place of each of its groups. Blanks make up the length.
type Rule = (&'static str, &'static str);

pub struct BlindSpots {
    always: &'static [Rule],
    near_error: &'static [Rule],
    /// For those near an error that no pattern can find.
    find_more: fn(&[u8]) -> Vec<Rewrite>,
    /// When to parse the branches of `#if` one by one.
    pub conditionals: Option<When>,
    /// A keyword that closes blocks, and that the grammar takes for a name where none is open.
    pub closer: Option<&'static str>,
}

pub const NONE: BlindSpots = BlindSpots {
    always: &[],
    near_error: &[],
    find_more: |_| Vec::new(),
    conditionals: None,
    closer: None,
};

const KERNEL_MACROS: Rule = (
    r"\b(__(?:init(?:data|const)?|exit|user|iomem|rcu|percpu|force|cold|sched|weak|ref|meminit|net_init|net_exit|must_check|maybe_unused|always_inline|always_unused|read_mostly|ro_after_init|packed)|asmlinkage|noinline|notrace|noinstr)\b|\b(__(?:acquires|releases|must_hold|printf|aligned)\([^()\n]*\))",
    "",
);
/// Within a string, the backslash is taken to escape the carriage return alone.
const CONTINUED_CRLF: Rule = (r"(\\\r)\n", " \\");
const CASE_RANGE: Rule = (r"(?:\bcase [^:\n]+?|\[\s*[\w']+)( \.\.\. )[\w'(-]", "+");
const LAST_LABEL: Rule = (r"^[ \t]*\w+(:)\s*\}", ";");
const COMPUTED_GOTO: Rule = (r"\bgoto\s*(\*[^;]+);", " x");
const CALLING_CONVENTION: Rule = (r"\(\s*([A-Z_][A-Z0-9_]+)\s*\*\s*\w*\)\s*\(", "");
const VA_ARG_TYPE: Rule = (r"\bva_arg\s*\([^,;]+,\s*((?:[^();]|\([^();]*\))+)\)", "_");
const PADDING_BITS: Rule =
    (r"[;{\n]\s*((?:(?:unsigned|int|long|char|short|\w+_t|_*[us]\d+)\s*)+:\s*\d+\s*;)", "");

pub const C: BlindSpots = BlindSpots {
    always: &[KERNEL_MACROS],
    near_error: &[
        CONTINUED_CRLF,
        CASE_RANGE,
        LAST_LABEL,
        COMPUTED_GOTO,
        CALLING_CONVENTION,
        VA_ARG_TYPE,
        PADDING_BITS,
        (r"\b(_Complex|_Imaginary|_Thread_local|__thread)\b", ""),
        (r"\benum\s*\w*\s*(:[\w ]+)\{", ""),
    ],
    find_more: macros::find,
    conditionals: Some(When::NearError),
    ..NONE
};

pub const CPP: BlindSpots = BlindSpots {
    always: &[(
        r"\b(?:class|struct) +([A-Z][A-Z0-9_]+(?:\([^()\n]*\))?) +(?:[A-Za-eg-z_]\w*)\s*(?:final\s*)?(?::[^:]|\{)|^[ \t]*(Q_OBJECT|Q_GADGET|[A-Z_]+_(?:BEGIN|END)_NAMESPACE\w*|[A-Z_]+_NAMESPACE_(?:BEGIN|END))[ \t\r]*$",
        "",
    )],
    near_error: &[
        CONTINUED_CRLF,
        CASE_RANGE,
        LAST_LABEL,
        COMPUTED_GOTO,
        CALLING_CONVENTION,
        VA_ARG_TYPE,
        PADDING_BITS,
        (r"[\w&*>]\s*=\s*(\{[^{};]*\})\s*[,)]", "0"),
        (r"\bnew\s+(?:const\s+)?[\w:]+(?:<[^;()]*>)?\s*(\*[* ]*)[\[(;{]", ""),
        (
            r"\b(?:public|private|protected)\s+(slots|Q_SLOTS)\s*:|^[ \t]*((?:signals|Q_SIGNALS)\s*:|emit\b)",
            "",
        ),
        (r"[\w)\]]\s*(->\*|\.\*)\s*[\w(]", "+"),
        (r"\(\w+\s*(=)[^=;\n][^;\n]*,", "+"),
        (r"^[ \t]*((?:export\s+)?(?:import|module)\b[\w .:<>/\x22]*;|export\b)", ""),
        (r"\bif\s+(!?\s*consteval)\b", "(1)"),
        (r"[(,]\s*(this)\s+\w", ""),
        (r"^[ \t]*((?:extern\s+)?template\s+(?:class|struct)\b[^;{]*;)", ""),
        (r"^[ \t]*(extern)\s+template\b", ""),
        (r"\)[\w\s&]*(=\s*(?:delete|default)\b(?:\([^()]*\))?)\s*;", ""),
        (r"\b(typename)\s+\w+(?:<[^;{}]*>)?::", ""),
        (r"(?:::|\.|->)\s*(template)\s+\w", ""),
        (r"\busing\s+(enum)\b|\bfriend\s+(typename)\b", ""),
        (r"\b((?:\w+::)+)\*", ""),
        (r"\bnamespace\s+([A-Z_][A-Z0-9_]+)\s+\w", ""),
        (r"(<<<[^;]*?>>>)\s*\(", ""),
    ],
    ..C
};

pub const CSHARP: BlindSpots = BlindSpots {
    near_error: &[
        (r"^[ \t]*(#(?:pragma|region|endregion|nullable|warning|error|line|:|!)[^\n]*)", ""),
        (r"(,\s*allows\s+ref\s+struct)\b", ""),
        (r":\s*(allows\s+ref\s+)struct\b", ""),
        (r"^[ \t]*(extension\s*(?:<[^()\n]*>)?\([^()\n]*\))", "class _"),
    ],
    conditionals: Some(When::Always),
    ..NONE
};

pub const LUA: BlindSpots = BlindSpots { near_error: &[CONTINUED_CRLF], ..NONE };

pub const RUBY: BlindSpots = BlindSpots { closer: Some("end"), ..NONE };

pub const GO: BlindSpots = BlindSpots { near_error: &[(r"\b(new|make)\(", "f")], ..NONE };

pub const JAVA: BlindSpots = BlindSpots {
    near_error: &[
        (r"(?:\bcase|[(,])\s*(final)\s", ""),
        (r"(?:\bcase|\binstanceof|[(,])\s*((?:\w+\.)+)[A-Z]\w*\s*[(<]", ""),
        (r"\bcase\s+null(\s*,\s*default)\b", ""),
        (r"\bcase\s+[\w.]+\s+_((?:\s*,\s*[\w.]+\s+_)+)", ""),
        (r"^import\s+(module)\s", ""),
        (r"(@\w+)\s*\.\.\.", ""),
    ],
    ..NONE
};

/// Enough blanks to join lines, whose breaks are otherwise kept.
const ONE_LINE: &str = "                                ";

pub const KOTLIN: BlindSpots = BlindSpots {
    always: &[
        // After annotations, `open class A` at the top level reads as a call of `class`.
        (r#"^((?:@[\w.]+(?:\((?:[^()"]|"[^"\n]*"|\([^()]*\))*\))?[ \t]*)+)\s"#, ""),
        (
            r"\bclass\s+\w+(?:<[^\n]*>)?([ \t\r]*\n\s*)(?:@[\w.]+(?:\([^\n]*\))?(\s+))?(?:\w+ +)*constructor\b",
            ONE_LINE,
        ),
    ],
    near_error: &[
        (r"^[ \t]*(context\([^()\n]*\))", ""),
        (r#"(\$\$+)""#, ""),
        (r"(,)\s*(?:[)\]>]|->)", ""),
        (r"\b(?:val|var|fun)\b[^{}\n=]*(=[^{}\n]*[^\s{};])\}", ";"),
        (r"[\w>](\s*&\s*Any)\b", ""),
        (r#"[\w)>?"']([ \t]+if[ \t(][^\n{]*?)[ \t]*->"#, ""),
        (r"\{[^{}\n]*\b(?:val|var|fun|class|object|init)\b[^{}\n]*(?:\{[^{}\n]*\})?( )\}", ";"),
        (r"\{[^\n]*\b(?:val|var|fun|class|object|init)\b[^\n]*[^\s;]( )\}[ \t)]*$", ";"),
        (
            r"\b(open|final|abstract|sealed|enum|annotation|data|inner|value|inline|infix|operator|external|override|lateinit|const|public|private|protected|internal|expect|actual|suspend|tailrec|vararg|companion|dynamic|where|catch|finally|import)\s*(?:[.?=,)\[!<>+*/|&-]|$)",
            "x",
        ),
    ],
    ..NONE
};

pub const SWIFT: BlindSpots = BlindSpots {
    near_error: &[
        CONTINUED_CRLF,
        (r"(?:[(\[,:=]|\breturn|\bin|\{)\s*(\(\))\s*(?:[),\]};]|$)", "x"),
        (r"^[ \t]*(#(?:if|elseif|else|endif|warning|error)\b[^\n]*)", ""),
        (
            r"\b(nonisolated\(\w+\)|(?:sending|isolated|consuming|borrowing|package|unsafe)[ \t])",
            "",
        ),
        (r"\bthrows(\([\w. ]+\))", ""),
        (r"[:,&]\s*(~|@\w+)\s*[A-Z]", ""),
        (r"(,)\s*[)>]", ""),
        (r"\bas(\?)\s+[\w.\[\]: ]+\?\?", "!"),
        (r"\b(?:if|while|guard|=)\s+(?:try[?!]?\s+)?(await)\b", ""),
    ],
    ..NONE
};

pub const ZIG: BlindSpots = BlindSpots {
    near_error: &[
        (r"\b(?:struct|enum|union|opaque)(?:\([^(){}]*\))?( \{)(?:\s|//[^\n]*\n)*\}", "{a"),
        (r"\b((?:(?:extern|packed)\s+)?(?:struct|enum|union|opaque)\{\s*\})", "u8"),
        (r"[^\w:)\]](\w+:)\s*switch\b", ""),
        (r"\bcontinue\s+:\w+( [^;,\n]+)[;,]", ""),
        (r"\basm\b[^;]*(:\s*\.\{[^{}]*\})\s*\)", ""),
    ],
    ..NONE
};

pub const SHELL: BlindSpots = BlindSpots {
    near_error: &[
        (r"\b(\d+#)[$(]", ""),
        (r#"<<-?\s*['"\\]?\w+['"]?([ \t][^\n\\]*[^\n\\|&{( \t])[ \t]*$"#, ""),
    ],
    ..NONE
};

pub const YAML: BlindSpots = BlindSpots { find_more: templates::find, ..NONE };

#[derive(Clone)]
pub struct Rewrite {
    pub span: Range<usize>,
    pub when: When,
    /// Blanks make up the length.
    pub replacement: Cow<'static, str>,
    /// What it hides from the grammar: a kind, a name, and where the declaration ends.
    pub declares: Option<(SymbolKind, Range<usize>, usize)>,
}

impl Rewrite {
    pub fn new(span: Range<usize>, replacement: impl Into<Cow<'static, str>>) -> Rewrite {
        Rewrite { span, when: When::NearError, replacement: replacement.into(), declares: None }
    }
}

/// A grammar's rules, compiled when they are first needed.
pub struct SpotPatterns([OnceLock<Vec<Regex>>; 2]);

impl SpotPatterns {
    pub const fn new() -> SpotPatterns {
        SpotPatterns([OnceLock::new(), OnceLock::new()])
    }

    pub fn prepare(&self, spots: &BlindSpots) {
        self.find(spots, When::Always, b"");
        self.find(spots, When::NearError, b"");
    }

    pub fn find(&self, spots: &BlindSpots, when: When, text: &[u8]) -> Vec<Rewrite> {
        let (rules, compiled, mut found) = match when {
            When::Always => (spots.always, &self.0[0], Vec::new()),
            _ => (spots.near_error, &self.0[1], (spots.find_more)(text)),
        };
        let compile = |(pattern, _): &Rule| {
            let mut builder = RegexBuilder::new(pattern);
            builder.unicode(false).multi_line(true).crlf(true).build().expect("a constant pattern")
        };
        let patterns = compiled.get_or_init(|| rules.iter().map(compile).collect());
        for (pattern, (_, replacement)) in patterns.iter().zip(rules) {
            for groups in pattern.captures_iter(text) {
                let spans = groups.iter().skip(1).flatten().map(|group| group.range());
                found
                    .extend(spans.map(|span| Rewrite { when, ..Rewrite::new(span, *replacement) }));
            }
        }
        found
    }
}

/// Sorts the rewrites, and drops those that start within another.
pub fn apply<'a>(rewrites: &mut Vec<Rewrite>, text: &'a [u8]) -> Cow<'a, [u8]> {
    rewrites.sort_by_key(|one| (one.span.start, std::cmp::Reverse(one.span.end)));
    rewrites.dedup_by(|later, earlier| later.span.start < earlier.span.end);
    let mut shown = Cow::Borrowed(text);
    for Rewrite { span, replacement, .. } in rewrites {
        let place = &mut shown.to_mut()[span.clone()];
        blank(place);
        place.iter_mut().zip(replacement.bytes()).for_each(|(byte, new)| *byte = new);
    }
    shown
}

/// Puts back what the rewrites hid from the declarations from `first` on, and from the uses.
pub fn restore(rewrites: Vec<Rewrite>, first: usize, text: &[u8], parsed: &mut Parsed) {
    for statement in parsed.declarations[first..].iter_mut().map(|found| &mut found.statement) {
        // A macro before a declaration is a part of it, if it is on its line.
        let before = &rewrites[..rewrites.partition_point(|one| one.span.end <= statement.start)];
        for one in before.iter().rev() {
            if text[one.span.end..statement.start].iter().any(|byte| !b" \t".contains(byte)) {
                break;
            }
            statement.start = one.span.start.max(line_start(text, one.span.end));
        }
        let last = rewrites.get(rewrites.partition_point(|one| one.span.end <= statement.end));
        if let Some(last) = last.filter(|last| last.span.start < statement.end) {
            statement.end = last.span.end;
        }
    }
    for Rewrite { span, declares, .. } in rewrites {
        if text[span.clone()].starts_with(b"@") {
            parsed.remarks.push((span.clone(), Remark::Attribute));
        }
        for token in
            tokens(&text[span.clone()]).iter().filter(|token| token.kind != CTokenKind::String)
        {
            let (start, end) = (span.start + token.span.start, span.start + token.span.end);
            parsed.uses.unparsed.push((start as u32, end as u32));
        }
        let declaration = |(kind, name, end)| ParsedDeclaration::new(kind, span.start..end, name);
        parsed.declarations.extend(declares.map(declaration));
    }
}
