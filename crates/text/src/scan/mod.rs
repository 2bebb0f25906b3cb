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
    pub kind: Kind,
    /// Text that reads otherwise than it runs, or a secret. Exact views do not pass it on.
    pub withheld: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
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

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Kind::Bidi => "bidi",
            Kind::Tag => "tag",
            Kind::VariationSelector => "variation-selector",
            Kind::Invisible => "invisible",
            Kind::Confusable => "confusable",
            Kind::Ansi => "ansi",
            Kind::Control => "control",
            Kind::PrivateKey => "private-key",
            Kind::Wif => "wif",
            Kind::SeedPhrase => "seed-phrase",
            Kind::ApiKey(_) => "api-key",
            Kind::Jwt => "jwt",
            Kind::Password => "password",
            Kind::DotenvValue => "dotenv-value",
            Kind::AddressPoisoning => "address-poisoning",
        }
    }
}

impl Finding {
    /// Says what was found, quoting no secret and nothing around one.
    pub fn message(&self, text: &[u8]) -> String {
        let found = String::from_utf8_lossy(&text[self.span.clone()]);
        let points = || code_points(found.chars());
        match self.kind {
            Kind::Bidi if self.withheld => format!("{} reorders the text after it", points()),
            Kind::Bidi => {
                format!("{} is a direction mark with no right-to-left text beside it", points())
            }
            Kind::Tag => format!("{} invisible tag characters", found.chars().count()),
            Kind::VariationSelector => format!("{} can carry hidden bytes", points()),
            Kind::Invisible => format!("{} is invisible", points()),
            Kind::Confusable => {
                format!(
                    "{} looks like ASCII in a Latin word",
                    code_points(found.chars().filter(|c| !c.is_ascii()))
                )
            }
            Kind::Ansi => "terminal escape sequence".into(),
            Kind::Control if found == "\r" => "carriage return with no line feed".into(),
            Kind::Control => format!("control character {}", points()),
            Kind::PrivateKey => "PEM private key".into(),
            Kind::Wif => "wallet private key with a valid checksum".into(),
            Kind::SeedPhrase => "BIP-39 seed phrase".into(),
            Kind::ApiKey(issuer) => format!("{issuer} credential"),
            Kind::Jwt => "signed JSON Web Token".into(),
            Kind::Password => "password in a URL".into(),
            Kind::DotenvValue => "value in a dotenv file".into(),
            Kind::AddressPoisoning => {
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
