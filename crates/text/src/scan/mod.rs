//! Is the text what it seems? Hidden characters, secrets, and binary files.

mod ascii;
mod confusable;
mod credentials;
mod dotenv;
mod encoding;
mod hidden;
mod plausible;
mod secrets;
mod seed_phrase;
mod show;
mod tokens;

use std::ops::Range;

pub use dotenv::is_dotenv;
pub use encoding::Encoding;
pub use hidden::{decoded_preview, hidden};
pub use secrets::{mask, secrets, with_dotenv_values};
pub use show::{counted, show, show_line, show_path};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub span: Range<usize>,
    pub kind: FindingKind,
    /// Text that reads otherwise than it runs, or a secret. Exact views do not pass it on.
    pub withheld: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FindingKind {
    Bidi,
    Tag,
    VariationSelector,
    Invisible,
    Confusable,
    Ansi,
    Control,
    PrivateKey,
    Wif,
    SeedPhrase,
    ApiKey(&'static str),
    Jwt,
    Password,
    /// Masked, but no cause for a warning.
    DotenvValue,
    AddressPoisoning,
}

impl FindingKind {
    pub fn name(self) -> &'static str {
        match self {
            FindingKind::Bidi => "bidi",
            FindingKind::Tag => "tag",
            FindingKind::VariationSelector => "variation-selector",
            FindingKind::Invisible => "invisible",
            FindingKind::Confusable => "confusable",
            FindingKind::Ansi => "ansi",
            FindingKind::Control => "control",
            FindingKind::PrivateKey => "private-key",
            FindingKind::Wif => "wif",
            FindingKind::SeedPhrase => "seed-phrase",
            FindingKind::ApiKey(_) => "api-key",
            FindingKind::Jwt => "jwt",
            FindingKind::Password => "password",
            FindingKind::DotenvValue => "dotenv-value",
            FindingKind::AddressPoisoning => "address-poisoning",
        }
    }
}

impl Finding {
    /// Says what was found, quoting no secret and nothing around one.
    pub fn message(&self, text: &[u8]) -> String {
        let found = String::from_utf8_lossy(&text[self.span.clone()]);
        let points = || code_points(found.chars());
        match self.kind {
            FindingKind::Bidi if self.withheld => {
                format!("{} reorders the text after it", points())
            }
            FindingKind::Bidi => {
                format!("{} is a direction mark with no right-to-left text beside it", points())
            }
            FindingKind::Tag => format!("{} invisible tag characters", found.chars().count()),
            FindingKind::VariationSelector => format!("{} can carry hidden bytes", points()),
            FindingKind::Invisible => format!("{} is invisible", points()),
            FindingKind::Confusable => {
                format!(
                    "{} looks like ASCII in a Latin word",
                    code_points(found.chars().filter(|c| !c.is_ascii()))
                )
            }
            FindingKind::Ansi => "terminal escape sequence".into(),
            FindingKind::Control if found == "\r" => "carriage return with no line feed".into(),
            FindingKind::Control => format!("control character {}", points()),
            FindingKind::PrivateKey => "PEM private key".into(),
            FindingKind::Wif => "wallet private key with a valid checksum".into(),
            FindingKind::SeedPhrase => "BIP-39 seed phrase".into(),
            FindingKind::ApiKey(issuer) => format!("{issuer} credential"),
            FindingKind::Jwt => "signed JSON Web Token".into(),
            FindingKind::Password => "password in a URL".into(),
            FindingKind::DotenvValue => "value in a dotenv file".into(),
            FindingKind::AddressPoisoning => {
                format!(
                    "{}…{} is the short form of different addresses",
                    &found[..6],
                    &found[found.len() - 4..]
                )
            }
        }
    }
}

fn code_points(mut chars: impl Iterator<Item = char>) -> String {
    let first: Vec<String> =
        chars.by_ref().take(3).map(|c| format!("U+{:04X}", c as u32)).collect();
    match chars.count() {
        0 => first.join(" "),
        more => format!("{} and {more} more", first.join(" ")),
    }
}
