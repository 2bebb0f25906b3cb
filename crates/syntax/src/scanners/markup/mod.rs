//! HTML, Vue and Svelte: landmarks, headings, elements with an `id`, and what scripts and styles declare.

mod tags;

use std::ops::Range;

use lensfs_text::scan::show;
use rustc_hash::FxHashSet;

use super::css;
use crate::exact::{Dialect, Exact};
use crate::facts::{Detail, SymbolKind, shorten};
use crate::parsed::{Parsed, ParsedDeclaration};
use tags::{Tag, Tags};

#[derive(Clone, Copy, PartialEq)]
pub enum Markup {
    Html,
    Vue,
    Svelte,
}

const LANDMARKS: &str = "head body header nav main section article aside footer form table dialog \
    script style template #snippet";
const HEADINGS: &str = "h1 h2 h3 h4 h5 h6";
const VOID: &str = "area base br col embed hr img input link meta param source track wbr";
/// Elements whose end tag may be left out, and the start tags that then end them.
const OPTIONAL_ENDS: [(&str, &str); 9] = [
    (
        "p",
        "p div ul ol dl pre table form h1 h2 h3 h4 h5 h6 hr section article header footer li dt dd td th tr",
    ),
    ("li", "li"),
    ("dt dd", "dt dd"),
    ("td th", "td th tr tbody tfoot"),
    ("tr", "tr tbody tfoot"),
    ("thead tbody tfoot colgroup caption", "thead tbody tfoot"),
    ("option optgroup", "option optgroup"),
    ("head", "body"),
    ("html body", ""),
];
/// How far up an end tag looks for its start.
const FURTHEST: usize = 256;

fn is_any(name: &str, names: &str) -> bool {
    names.split_ascii_whitespace().any(|one| one == name)
}

struct OpenElement {
    name: String,
    /// Its place among the declarations, if it is listed.
    listed: Option<usize>,
    body_start: usize,
}

struct Page<'a> {
    tags: Tags<'a>,
    open: Vec<OpenElement>,
    /// The names of tags that did not pair up. Any element of such a name may have another's end.
    unpaired: FxHashSet<String>,
    listed: Vec<(usize, String)>,
}

impl Markup {
    pub fn scan(self, text: &[u8], detail: Detail) -> Parsed {
        let (open, unpaired, listed) = Default::default();
        let mut page = Page { tags: Tags::new(text, self), open, unpaired, listed };
        while let Some(tag) = page.tags.next() {
            if tag.is_end { page.end(&tag) } else { page.start(&tag, detail) }
        }
        page.leave_open(0, text.len());
        let mut parsed = page.tags.parsed;
        for (index, name) in page.listed {
            parsed.declarations[index].is_in_doubt |= page.unpaired.contains(&name);
        }
        parsed
    }
}

impl Page<'_> {
    fn start(&mut self, tag: &Tag, detail: Detail) {
        let is_ended = |open: &OpenElement| {
            OPTIONAL_ENDS.iter().any(|it| is_any(&open.name, it.0) && is_any(&tag.name, it.1))
        };
        while self.tags.markup != Markup::Vue && self.open.last().is_some_and(is_ended) {
            self.leave_open(self.open.len() - 1, tag.span.start);
        }
        let is_block = self.tags.markup == Markup::Vue && self.open.is_empty();
        let listed = self.list(tag, is_block);
        if tag.is_empty || is_any(&tag.name, VOID) {
            return;
        }
        self.open.push(OpenElement { name: tag.name.clone(), listed, body_start: tag.span.end });
        let language = self.tags.value(tag, "lang").or(self.tags.value(tag, "type"));
        let is_markup = tag.name == "template" && language.is_none_or(|it| it == b"html");
        if is_any(&tag.name, "script style textarea") || is_block && !is_markup {
            let body = self.tags.pass_text(&tag.name);
            self.embed(&tag.name, language.unwrap_or_default(), body, detail);
        }
    }

    fn list(&mut self, tag: &Tag, is_block: bool) -> Option<usize> {
        let text = self.tags.text;
        let is_plain = |id: &Range<usize>| {
            !id.is_empty() && text[id.clone()].iter().all(|byte| !b"{}<> \n".contains(byte))
        };
        let id = self.tags.attribute(tag, "id").filter(is_plain);
        // Within a component, `template` only groups.
        let is_group = tag.name == "template" && self.tags.markup == Markup::Vue;
        let is_landmark = is_any(&tag.name, LANDMARKS) && !is_group || is_any(&tag.name, HEADINGS);
        let is_link = tag.name == "script" && self.tags.attribute(tag, "src").is_some();
        if id.is_none() && (!(is_landmark || is_block) || is_link) {
            return None;
        }
        let kind = if tag.name == "#snippet" { SymbolKind::Fn } else { SymbolKind::Element };
        let keyword = id.clone().map(|id| format!("#{}", shorten(&show(&text[id]), 200)));
        let keyword = keyword.or((kind == SymbolKind::Element).then(|| tag.name.clone()));
        let found =
            ParsedDeclaration::new(kind, tag.span.clone(), id.unwrap_or(tag.name_span.clone()));
        let all = &mut self.tags.parsed.declarations;
        all.push(ParsedDeclaration { keyword, body_start: Some(tag.span.end), ..found });
        self.listed.push((all.len() - 1, tag.name.clone()));
        Some(all.len() - 1)
    }

    fn end(&mut self, tag: &Tag) {
        let inner = self.open.iter().rev().take(FURTHEST).position(|open| open.name == tag.name);
        let Some(inner) = inner else {
            self.unpaired.extend((!is_any(&tag.name, VOID)).then(|| tag.name.clone()));
            return;
        };
        self.leave_open(self.open.len() - inner, tag.span.start);
        let Some(OpenElement { listed: Some(index), body_start, .. }) = self.open.pop() else {
            return;
        };
        let found = &mut self.tags.parsed.declarations[index];
        found.statement.end = tag.span.end;
        if is_any(&tag.name, HEADINGS) && found.keyword.as_ref() == Some(&tag.name) {
            let title = without_tags(&self.tags.text[body_start..tag.span.start]);
            found.keyword = Some(format!("{} {title}", tag.name).trim_end().into());
        }
    }

    /// Ends at `at` the elements from a depth on, which have no end tags.
    fn leave_open(&mut self, depth: usize, at: usize) {
        for open in self.open.drain(depth..) {
            if let Some(found) = open.listed.map(|it| &mut self.tags.parsed.declarations[it]) {
                found.statement.end = at;
            }
            self.unpaired.insert(open.name);
        }
    }

    fn embed(&mut self, tag: &str, language: &[u8], body: Range<usize>, detail: Detail) {
        let code = &self.tags.text[body.clone()];
        let script = |dialect| Exact::EcmaScript(dialect).parse(code, detail);
        let mut inner = match (tag, language.strip_prefix(b"text/").unwrap_or(language)) {
            ("script", b"" | b"js" | b"jsx" | b"module" | b"javascript" | b"babel") => {
                script(Dialect::JavaScript)
            }
            ("script", b"ts" | b"typescript") => script(Dialect::TypeScript),
            ("script", b"tsx") => script(Dialect::Tsx),
            ("style", b"" | b"css") => css::css(code, detail),
            ("style", b"scss" | b"less" | b"postcss") => css::scss(code, detail),
            ("template", _) | ("script", b"coffee") => return self.tags.parsed.add_unparsed(body),
            _ => return,
        };
        // A page may be a template, whose script is not JavaScript yet.
        if self.tags.markup == Markup::Html && !inner.validity.errors.is_empty() {
            inner.doubt_all(code);
            inner.validity.errors.clear();
        }
        self.tags.parsed.absorb(inner, body.start);
    }
}

fn without_tags(markup: &[u8]) -> String {
    let mut is_in_tag = false;
    let is_text = |byte: &u8| {
        let was_in_tag = is_in_tag;
        is_in_tag = *byte == b'<' || is_in_tag && *byte != b'>';
        !was_in_tag && !is_in_tag
    };
    let text: Vec<u8> = markup.iter().take(1000).copied().filter(is_text).collect();
    shorten(&show(&text).split_whitespace().collect::<Vec<_>>().join(" "), 60)
}
