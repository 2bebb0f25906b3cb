//! One version of a file's bytes, with all that is worked out from them.

mod cache;

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use lensfs_syntax::bindings::Bindings;
use lensfs_syntax::{Detail, Job, Language, Parser, Uses, Validity, Verdict};
use rustix::io::Errno;

pub use cache::Documents;

use crate::budget::Budget;
use crate::failure::{Cause, Failure, Result, fail};
use crate::limits::{FINDINGS_PER_FILE, LOCK_TIME, MIB, PARSE_BYTES};
use crate::outline::Outline;
use lensfs_text::lines::LineIndex;
use lensfs_text::scan::{self, Encoding, Finding};

pub struct Document {
    pub bytes: Vec<u8>,
    pub hash: u128,
    pub encoding: Encoding,
    pub language: Option<&'static Language>,
    /// By its name. All its values are masked along with its secrets.
    pub is_dotenv: bool,
    decoded: Option<Vec<u8>>,
    lines: OnceLock<LineIndex>,
    parser: Option<Arc<dyn Parser>>,
    roots: Arc<[PathBuf]>,
    validity: OnceLock<Validity>,
    outline: OnceLock<Outline>,
    uses: OnceLock<Uses>,
    bindings: OnceLock<Arc<Bindings>>,
    /// For each [`Detail`], a failure that would only come again.
    parse_failures: [OnceLock<Failure>; 4],
    hidden: OnceLock<Vec<Finding>>,
    secrets: OnceLock<Vec<Finding>>,
    secrets_and_values: OnceLock<Vec<Finding>>,
    masked: OnceLock<Vec<u8>>,
    is_utf8: OnceLock<bool>,
    /// The rows of its plain outline, which is read far more often than it changes.
    pub outline_rows: OnceLock<String>,
}

pub fn hash(bytes: &[u8]) -> u128 {
    xxhash_rust::xxh3::xxh3_128(bytes)
}

pub fn rev(hash: u128) -> String {
    format!("{:08x}", hash as u32)
}

impl Document {
    /// A version of a file that is only shown. [`Documents`] gives one that can be parsed.
    pub fn unparsed(path: &Path, bytes: Vec<u8>) -> Document {
        Document { is_dotenv: scan::is_dotenv(path), ..Document::opaque(bytes) }
    }

    /// Bytes that are no file's content, such as a link's target.
    pub fn opaque(bytes: Vec<u8>) -> Document {
        let encoding = Encoding::of(&bytes);
        let decoded = encoding.decode(&bytes);
        Document {
            language: None,
            is_dotenv: false,
            hash: hash(&bytes),
            bytes,
            encoding,
            decoded,
            lines: OnceLock::new(),
            parser: None,
            roots: Arc::default(),
            validity: OnceLock::new(),
            outline: OnceLock::new(),
            uses: OnceLock::new(),
            bindings: OnceLock::new(),
            parse_failures: Default::default(),
            hidden: OnceLock::new(),
            secrets: OnceLock::new(),
            secrets_and_values: OnceLock::new(),
            masked: OnceLock::new(),
            is_utf8: OnceLock::new(),
            outline_rows: OnceLock::new(),
        }
    }

    /// A copy that would have to be parsed again.
    pub fn without_facts(&self) -> Document {
        let Document { language, is_dotenv, .. } = *self;
        let (parser, roots) = (self.parser.clone(), self.roots.clone());
        Document { language, is_dotenv, parser, roots, ..Document::opaque(self.bytes.clone()) }
    }

    /// For two versions that one diff shows: a file may be renamed to or from a dotenv file.
    pub fn mask_alike(versions: [&mut Arc<Document>; 2]) {
        if versions.iter().any(|version| version.is_dotenv) {
            for version in versions.into_iter().filter(|version| !version.is_dotenv) {
                *version = Arc::new(Document { is_dotenv: true, ..version.without_facts() });
            }
        }
    }

    pub fn rev(&self) -> String {
        rev(self.hash)
    }

    /// The refusal for a request that was made for another rev.
    pub fn stale(&self, rev: &str) -> Failure {
        Failure::new(
            Errno::STALE,
            format!("its rev is {}, not {rev}; it has changed, so read it again", self.rev()),
        )
    }

    /// What offsets refer to: the bytes, or for UTF-16 the same text in UTF-8.
    pub fn text(&self) -> &[u8] {
        self.decoded.as_deref().unwrap_or(&self.bytes)
    }

    /// The text to show. Masking keeps every offset.
    pub fn shown(&self, mask_secrets: bool) -> &[u8] {
        if !mask_secrets || self.to_mask().is_empty() {
            return self.text();
        }
        self.masked.get_or_init(|| scan::mask(self.text(), self.to_mask()))
    }

    pub fn is_notebook(&self) -> bool {
        self.language.is_some_and(Language::is_notebook)
    }

    /// What a symbol's bytes say. A notebook keeps its symbols in JSON strings.
    pub fn source<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if self.is_notebook() {
            lensfs_syntax::notebook::decode(bytes).into()
        } else {
            bytes.into()
        }
    }

    /// Its secrets, and in a dotenv file every value too.
    pub fn to_mask(&self) -> &[Finding] {
        if !self.is_dotenv {
            return self.secrets();
        }
        self.secrets_and_values
            .get_or_init(|| scan::with_dotenv_values(self.text(), self.secrets()))
    }

    /// `lines` count from 0, as a diff's do, and may run past the end.
    pub fn span_of_lines(&self, lines: &std::ops::Range<usize>) -> std::ops::Range<usize> {
        let after = |count: usize| self.lines().after(count.min(self.lines().count()));
        after(lines.start)..after(lines.end)
    }

    pub fn is_utf8(&self) -> bool {
        *self.is_utf8.get_or_init(|| std::str::from_utf8(self.text()).is_ok())
    }

    pub fn lines(&self) -> &LineIndex {
        self.lines.get_or_init(|| LineIndex::new(self.text()))
    }

    /// One more than [`FINDINGS_PER_FILE`] if there are more.
    pub fn hidden(&self) -> &[Finding] {
        self.hidden.get_or_init(|| scan::hidden(self.text()).take(FINDINGS_PER_FILE + 1).collect())
    }

    pub fn secrets(&self) -> &[Finding] {
        self.secrets.get_or_init(|| scan::secrets(self.text()))
    }

    pub fn validity(&self) -> Result<&Validity> {
        self.validity_within(&Budget::of(LOCK_TIME))
    }

    pub fn validity_within(&self, budget: &Budget<'_>) -> Result<&Validity> {
        self.fact(&self.validity, Detail::Validity, budget)
    }

    /// What the language's own checker says, if one is installed. It is run each time.
    pub fn verdict(&self) -> Option<Verdict> {
        self.language?.check(self.text(), &self.roots)
    }

    /// Whether this parses cleanly and `next` does not. It fails only if there is no telling now.
    pub fn is_broken_by(&self, next: &Document, budget: &Budget<'_>) -> Result<bool> {
        let is_clean =
            |document: &Document| match document.fact(&document.validity, Detail::Validity, budget)
            {
                Err(failure) if failure.is_parser_busy() => Err(failure),
                validity => Ok(validity.is_ok_and(|found| found.is_clean())),
            };
        let is_judged = next.language.is_some_and(Language::is_judged);
        Ok(is_judged && !is_clean(next)? && is_clean(self)?)
    }

    /// For an edit, which is not interrupted once it has begun.
    pub fn outline(&self) -> Result<&Outline> {
        self.outline_within(&Budget::of(LOCK_TIME))
    }

    pub fn outline_within(&self, budget: &Budget<'_>) -> Result<&Outline> {
        self.fact(&self.outline, Detail::Symbols, budget)
    }

    pub fn uses_within(&self, budget: &Budget<'_>) -> Result<&Uses> {
        self.fact(&self.uses, Detail::Uses, budget)
    }

    pub fn bindings_within(&self, budget: &Budget<'_>) -> Result<&Arc<Bindings>> {
        self.fact(&self.bindings, Detail::Bindings, budget)
    }

    /// Parses, unless this or another thread has done so. A busy parser is no lasting failure.
    fn fact<'a, T>(
        &'a self,
        cell: &'a OnceLock<T>,
        detail: Detail,
        budget: &Budget<'_>,
    ) -> Result<&'a T> {
        let known = || {
            let failure = || self.parse_failures[..=detail as usize].iter().find_map(OnceLock::get);
            cell.get().map(Ok).or_else(|| failure().cloned().map(Err))
        };
        known().unwrap_or_else(|| {
            let outcome = self.parse(detail, &|| known().is_some() || budget.is_spent());
            known().unwrap_or_else(|| outcome.and(Err(Errno::IO.into())))
        })
    }

    fn parse(&self, detail: Detail, give_up: &dyn Fn() -> bool) -> Result<()> {
        let ((language, parser), text) = (self.require_language()?, self.text());
        if text.len() > PARSE_BYTES {
            fail!(
                FBIG,
                "too large to parse (the limit is {} MiB); use .@lines/A-B",
                PARSE_BYTES / MIB
            );
        }
        let _span =
            tracing::debug_span!("parse", language.name, bytes = text.len(), ?detail).entered();
        let mut facts = parser.parse(Job { language, text, detail }, give_up).map_err(|error| {
            tracing::debug!("failed: {error}");
            let failure = Failure::from(Cause::Parse(error));
            if failure.is_parser_busy() {
                return failure.advising("; try again");
            }
            let lasting = || failure.advising("; use .@lines/A-B");
            self.parse_failures[detail as usize].get_or_init(lasting).clone()
        })?;
        let partial = facts.gap.is_some();
        tracing::debug!(symbols = facts.symbols.len(), partial, "parsed");
        self.validity.get_or_init(|| std::mem::take(&mut facts.validity));
        if detail >= Detail::Symbols {
            self.outline.get_or_init(|| Outline::new(&mut facts));
        }
        if detail >= Detail::Uses {
            self.uses.get_or_init(|| facts.uses);
        }
        if detail >= Detail::Bindings {
            self.bindings.get_or_init(|| Arc::new(facts.bindings));
        }
        Ok(())
    }

    /// Refuses what has no exact text to give or to splice.
    pub fn require_plain(&self) -> Result<()> {
        match self.encoding {
            Encoding::Plain => Ok(()),
            Encoding::Binary => fail!(INVAL, "it is a binary file (it holds a NUL byte)"),
            Encoding::Utf16 => {
                fail!(
                    INVAL,
                    "it is UTF-16, which formatted views read (.@full, or ,n) but exact views and edits do not; convert it with iconv"
                )
            }
        }
    }

    fn require_language(&self) -> Result<(&'static Language, &dyn Parser)> {
        match self.language.zip(self.parser.as_deref()) {
            Some(both) => Ok(both),
            None if self.encoding == Encoding::Binary => {
                fail!(INVAL, "it is a binary file (it holds a NUL byte)")
            }
            None => fail!(NOENT, "no outline for this kind of file; use .@lines/A-B or .@full"),
        }
    }
}
