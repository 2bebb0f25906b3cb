//! Secrets, known by their structure: boundaries, checksums, a PEM body.

use std::ops::Range;
use std::sync::LazyLock;

use base64::prelude::*;
use regex::bytes::{Regex, RegexBuilder};
use rustc_hash::FxHashMap;

use super::credentials::credentials;
use super::dotenv::dotenv_values;
use super::plausible::is_repeated;
use super::seed_phrase::seed_phrases;
use super::tokens::prefixed_tokens;
use super::{Finding, FindingKind};

/// The shortest run of base64 that counts as the body of a key.
const PEM_BODY: usize = 40;
/// The widths at which tools wrap base64.
const WRAPPED: Range<usize> = 60..81;
const LONGEST_PEM: usize = 64 * 1024;

struct SecretPatterns {
    pem_begin: Regex,
    pem_inside: Regex,
    encoded_pem: Regex,
    wif: Regex,
    address: Regex,
}

static PATTERNS: LazyLock<SecretPatterns> = LazyLock::new(|| {
    let compile = |pattern: &str| {
        RegexBuilder::new(pattern).unicode(false).build().expect("a constant pattern")
    };
    SecretPatterns {
        pem_begin: compile(r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"),
        // Base64, in whatever quotes, escapes and comment marks source code wraps it, after headers.
        pem_inside: compile(
            r#"^(?:(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]*|[0-9A-Za-z+/=\s"'`\\,.#*>])*"#,
        ),
        // `PRIVATE KEY` in base64, at each of its three alignments.
        encoded_pem: compile("UFJJVkFURSBLRV|BSSVZBVEUgS0VZ|QUklWQVRFIEtFW"),
        wif: compile(r"(?:\b|\\[nrt])([59KLc][1-9A-HJ-NP-Za-km-z]{50,51})\b"),
        address: compile(r"\b0x[0-9a-fA-F]{40}\b"),
    }
});

/// Every secret in the text, in order.
pub fn secrets(text: &[u8]) -> Vec<Finding> {
    let secret = |kind| move |span| Finding { span, kind, withheld: true };
    let mut found: Vec<Finding> = private_keys(text)
        .chain(encoded_private_keys(text))
        .map(secret(FindingKind::PrivateKey))
        .collect();
    found.extend(prefixed_tokens(text));
    found.extend(credentials(text));
    let wifs = PATTERNS.wif.captures_iter(text).filter_map(|groups| groups.get(1));
    found.extend(
        wifs.filter(|key| is_wif(key.as_bytes()))
            .map(|key| key.range())
            .map(secret(FindingKind::Wif)),
    );
    found.extend(seed_phrases(text).into_iter().map(secret(FindingKind::SeedPhrase)));
    found.sort_by_key(|finding| finding.span.start);
    // A secret that fits two descriptions is one finding.
    found.dedup_by(|later, earlier| {
        let overlaps = later.span.start < earlier.span.end;
        if overlaps {
            earlier.span.end = earlier.span.end.max(later.span.end);
        }
        overlaps
    });
    found.extend(lookalike_addresses(text));
    found.sort_by_key(|finding| finding.span.start);
    found
}

/// All that is to be masked in a dotenv file: its secrets, and then every value.
pub fn with_dotenv_values(text: &[u8], secrets: &[Finding]) -> Vec<Finding> {
    secrets.iter().cloned().chain(dotenv_values(text)).collect()
}

/// The text with each secret's bytes as `*`. Lines and offsets stay as they were.
pub fn mask(text: &[u8], secrets: &[Finding]) -> Vec<u8> {
    let mut masked = text.to_vec();
    for secret in secrets.iter().filter(|secret| secret.withheld) {
        let mut span = secret.span.clone();
        if secret.kind == FindingKind::PrivateKey {
            span.start +=
                PATTERNS.pem_begin.find(&text[span.clone()]).map_or(0, |begin| begin.end());
        }
        masked[span]
            .iter_mut()
            .filter(|byte| !matches!(byte, b'\n' | b'\r'))
            .for_each(|byte| *byte = b'*');
    }
    masked
}

fn private_keys(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    PATTERNS.pem_begin.find_iter(text).filter_map(|begin| {
        let rest = &text[begin.end()..text.len().min(begin.end() + LONGEST_PEM)];
        let inside = PATTERNS.pem_inside.find(rest)?.as_bytes();
        let has_body = inside
            .split(|byte| !is_base64(byte))
            .any(|run| run.len() >= PEM_BODY && !is_repeated(run));
        let end = inside.iter().rposition(is_base64)? + 1;
        has_body.then(|| begin.start()..begin.end() + end)
    })
}

fn is_base64(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/=".contains(byte)
}

/// Each run of base64 that holds a private key, as in a Kubernetes Secret. It may be wrapped.
fn encoded_private_keys(text: &[u8]) -> Vec<Range<usize>> {
    let (mut found, mut at) = (Vec::new(), 0);
    let length =
        |from: usize, fits: fn(&u8) -> bool| text[from..].iter().take_while(|it| fits(it)).count();
    while let Some(cue) = PATTERNS.encoded_pem.find_at(text, at) {
        let before = text[at..cue.start()].iter().rev();
        let start = cue.start() - before.take_while(|it| is_base64(it) && **it != b'=').count();
        let mut line = start..start + length(start, is_base64);
        let mut digits = text[line.clone()].to_vec();
        while WRAPPED.contains(&line.len()) && matches!(text.get(line.end), Some(b'\r' | b'\n')) {
            let next = line.end + length(line.end, u8::is_ascii_whitespace);
            let end = next + length(next, is_base64);
            if end == next || digits.ends_with(b"=") || matches!(text.get(end), Some(b':' | b'.')) {
                break;
            }
            line = next..end;
            digits.extend(&text[line.clone()]);
        }
        digits.retain(|it| *it != b'=');
        digits.truncate(digits.len() / 4 * 4);
        let is_key =
            BASE64_STANDARD.decode(digits).is_ok_and(|it| private_keys(&it).next().is_some());
        found.extend(is_key.then_some(start..line.end));
        at = line.end;
    }
    found
}

fn is_wif(candidate: &[u8]) -> bool {
    let decoded = bs58::decode(candidate).with_check(None).into_vec();
    decoded
        .is_ok_and(|key| matches!(key.first(), Some(0x80 | 0xef)) && matches!(key.len(), 33 | 34))
}

/// Each new address that a wallet would shorten to the same form as an earlier one.
fn lookalike_addresses(text: &[u8]) -> Vec<Finding> {
    let mut by_short_form: FxHashMap<Vec<u8>, rustc_hash::FxHashSet<Vec<u8>>> =
        FxHashMap::default();
    let is_lookalike = |address: &regex::bytes::Match<'_>| {
        let digits = address.as_bytes()[2..].to_ascii_lowercase();
        let known = by_short_form.entry([&digits[..4], &digits[36..]].concat()).or_default();
        known.insert(digits) && known.len() > 1
    };
    let finding = |address: regex::bytes::Match<'_>| Finding {
        span: address.range(),
        kind: FindingKind::AddressPoisoning,
        withheld: false,
    };
    PATTERNS.address.find_iter(text).filter(is_lookalike).map(finding).collect()
}

#[cfg(test)]
pub mod tests {
    use super::*;

    fn kinds(text: &str) -> Vec<&'static str> {
        secrets(text.as_bytes()).iter().map(|finding| finding.kind.name()).collect()
    }

    pub fn random(alphabet: &str, length: usize) -> String {
        let mut rng = fastrand::Rng::with_seed(length as u64);
        (0..length)
            .map(|_| rng.choice(alphabet.as_bytes()).map(|&b| char::from(b)).unwrap())
            .collect()
    }

    #[test]
    fn api_keys_are_found_and_masked() {
        let (mixed, upper, hex) = ("abcdefXYZ0123", "ABCDEFGH2345", "0123456789abcdef");
        for (prefix, alphabet, length) in [
            ("sk_live_", mixed, 24),
            ("ghp_", mixed, 36),
            ("xoxb-1234-", mixed, 24),
            ("AKIA", upper, 16),
            ("AIza", mixed, 35),
            ("https://mainnet.infura.io/v3/", hex, 32),
            ("https://eth-mainnet.g.alchemy.com/v2/", mixed, 32),
        ] {
            let body = random(alphabet, length);
            let text = format!("key = \"{prefix}{body}\"\n");
            assert_eq!(kinds(&text), ["api-key"], "{prefix}");
            let masked =
                String::from_utf8(mask(text.as_bytes(), &secrets(text.as_bytes()))).unwrap();
            assert!(!masked.contains(&body[..6]) && masked.len() == text.len());
            assert!(kinds(&format!("{prefix}{}", "0".repeat(length))).is_empty());
        }
    }

    #[test]
    fn a_private_key_needs_a_body() {
        let begin = ["-----BEGIN RSA PRIVATE", "KEY-----"].join(" ");
        assert!(kinds(&format!("if line == \"{begin}\" {{ parse(line) }}")).is_empty());
        for newline in ["\n", "\r\n", "\\n", "\\n\"\n  \""] {
            assert_eq!(
                kinds(&format!("{begin}{newline}{}{newline}", random("abcXYZ019+/", 64))),
                ["private-key"]
            );
        }
    }

    #[test]
    fn a_private_key_in_base64_is_masked_whole() {
        let pem =
            |kind: &str| format!("-----BEGIN {kind}KEY-----\n{}\n", random("abcXYZ019+/", 200));
        for kind in ["PRIVATE ", "RSA PRIVATE ", "OPENSSH PRIVATE "] {
            let line = BASE64_STANDARD.encode(pem(kind));
            let lines: Vec<_> = line.as_bytes().chunks(76).map(String::from_utf8_lossy).collect();
            for key in [line.clone(), lines.join("\r\n")] {
                let text = format!("KEY={key}\nnext: 1\n");
                let stars = key.replace(|it: char| !it.is_whitespace(), "*");
                assert_eq!(kinds(&text), ["private-key"]);
                assert_eq!(
                    mask(text.as_bytes(), &secrets(text.as_bytes())),
                    text.replace(&key, &stars).as_bytes()
                );
            }
        }
        assert!(kinds(&BASE64_STANDARD.encode(pem("PUBLIC "))).is_empty());
        assert!(kinds(&BASE64_STANDARD.encode("where is the PRIVATE KEY now")).is_empty());
    }

    #[test]
    fn a_wallet_key_needs_its_checksum() {
        let key = bs58::encode([[0x80].as_slice(), &[7; 32]].concat()).with_check().into_string();
        assert_eq!(kinds(&key), ["wif"]);
        assert_eq!(kinds(&format!("a\\n{key}")), ["wif"]);
        assert!(kinds(&format!("{}zz", &key[..key.len() - 2])).is_empty());
    }

    #[test]
    fn a_seed_phrase_is_not_a_list_or_one_word() {
        let phrase =
            bip39::Mnemonic::from_entropy(random("abcdefghij", 16).as_bytes()).unwrap().to_string();
        assert_eq!(kinds(&format!("MNEMONIC=\"{phrase}\"")), ["seed-phrase"]);
        assert_eq!(kinds(&format!("[\"{}\"]", phrase.replace(' ', "\", \""))), ["seed-phrase"]);
        assert_eq!(kinds(&format!("a\\n{phrase}")), ["seed-phrase"]);
        assert!(kinds(&"test ".repeat(12)).is_empty());
        assert!(kinds(&bip39::Language::English.word_list().join(" ")).is_empty());
    }

    #[test]
    fn lookalike_addresses_differ_only_inside() {
        let address = |middle: &str| format!("0xabcd{}1234 ", middle.repeat(32));
        assert!(kinds(&(address("a") + &address("A"))).is_empty());
        let text = address("1") + &address("2");
        let messages: Vec<_> =
            secrets(text.as_bytes()).iter().map(|f| f.message(text.as_bytes())).collect();
        assert_eq!(messages, ["0xabcd…1234 is the short form of different addresses"]);
    }
}
