//! Credentials that are known by their whole shape, or by what stands around them.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use bstr::ByteSlice;
use regex::bytes::{Regex, RegexBuilder};

use super::plausible::{is_encoded_prose, is_placeholder, is_real_password, looks_random};
use super::{Finding, FindingKind};

struct CredentialShape {
    kind: FindingKind,
    /// A text with none of these, in any case, is not searched, nor the pattern compiled.
    cues: &'static str,
    /// Its group is the part to mask. `‹` is the start of a word, and `≔` an assignment in any
    /// notation, up to the value's opening quote.
    pattern: &'static str,
    is_secret: fn(&[u8]) -> bool,
    /// A person may have chosen it, so it goes on past the group to the end of its value.
    has_any_marks: bool,
}

const SHORTEST_GENERATED: usize = 20;
/// How far a value is followed past the part that a pattern found, to judge it.
const LONGEST_TAIL: usize = 512;
const LONGEST_KEY: usize = 200;
const WORD_START: &str = r"(?:\b|\\[nrt])";
const ASSIGNMENT: &str = concat!(
    // With a type, as in `: str = "` or `: &'static str = "`.
    r#"(?:: ?(?:&(?:'static )?)?[\w.\[\]<>?]+(?: \| \w+)? = ["'`]"#,
    r#"|(?:\\?["'])?\]?[ \t]*(?::=|=>|[:=])[ \t]*(?:"""|'''|\\?["'`])?)"#,
);

const fn issued(
    issuer: &'static str,
    cues: &'static str,
    pattern: &'static str,
) -> CredentialShape {
    CredentialShape {
        kind: FindingKind::ApiKey(issuer),
        cues,
        pattern,
        is_secret: |_| true,
        has_any_marks: false,
    }
}

const fn header(cues: &'static str, pattern: &'static str) -> CredentialShape {
    CredentialShape { has_any_marks: true, ..random("HTTP", cues, pattern) }
}

const fn random(
    issuer: &'static str,
    cues: &'static str,
    pattern: &'static str,
) -> CredentialShape {
    CredentialShape { is_secret: looks_random, ..issued(issuer, cues, pattern) }
}

/// Where two fit, the earlier names the finding.
const SHAPES: &[CredentialShape] = &[
    issued("AWS", "akia|asia", r"‹((?:AKIA|ASIA)[0-9A-Z]{16})\b"),
    issued(
        "AWS",
        "secretkey|secret_key|secretaccess|secret_access",
        r"(?i)(?:aws_?secret_?(?:access_?)?key|secret_?access_?key)≔([0-9a-z/+]{40,})",
    ),
    issued("Google", "aiza", r"‹(AIza[\w-]{35})(?:[^\w-]|$)"),
    random("Azure", "q~", r"‹([\w~.]{3}\dQ~[\w~.-]{31,34})"),
    issued(
        "Azure",
        "accountkey=|sharedaccesskey=",
        r"(?:Account|SharedAccess)Key=([0-9A-Za-z+/]{40,}=*)",
    ),
    random("Azure", "sig=", r"[?&;]sig=([0-9A-Za-z%+/]{42,}=?)"),
    issued("Terraform", ".atlasv1.", r"([0-9A-Za-z]{14}\.atlasv1\.[\w=-]{60,})"),
    random("crates.io", "cio", r"‹(cio[0-9A-Za-z]{32})\b"),
    random("NuGet", "oy2", r"‹(oy2[0-9a-z]{43})\b"),
    issued("SendGrid", "sg.", r"‹(SG\.[\w-]{20,24}\.[\w-]{39,})"),
    issued(
        "Slack",
        "hooks.slack.com",
        r"hooks\.slack\.com/(?:services|workflows|triggers)/([TE][0-9A-Z]+/[0-9A-Za-z/]{24,})",
    ),
    issued("Discord", "/api/webhooks/", r"discord(?:app)?\.com/api/webhooks/\d+/([\w-]{60,})"),
    random("Telegram", ":aa", r"\d{8}:(AA[\w-]{32,33})(?:[^\w-]|$)"),
    issued("Infura", "infura.io", r"infura\.io/(?:ws/)?v3/([0-9a-fA-F]{32})\b"),
    issued("Alchemy", "alchemy", r"alchemy(?:api)?\.(?:com|io)/(?:nft/)?v[23]/([\w-]{20,})"),
    CredentialShape {
        kind: FindingKind::Jwt,
        cues: "eyj",
        pattern: r"(eyJ[\w-]{10,}\.(?:e[wy][\w-]{6,}|[\w-]*\.[\w-]{12,}\.[\w-]{8,})\.[\w-]{16,})",
        is_secret: |_| true,
        has_any_marks: false,
    },
    CredentialShape {
        kind: FindingKind::Password,
        cues: "://",
        pattern: r#"://[\w.%+~${}-]*(?:@[\w-]+\.[\w.-]+)?:([^\s/?"'`<>{}\[\]\\,]+)@[\w\[$({%]"#,
        is_secret: is_real_password,
        has_any_marks: false,
    },
    header("bearer |basic ", r"‹(?:Bearer|Basic) ([\w+/.~-]{20,}=*)"),
    header("authorization", r"(?i)authorization≔(?:bearer|basic|token) ([\w+/.~-]{20,}=*)"),
    random("Docker", "\"auth\"", r#""auth": *"([0-9A-Za-z+/]{16,}=*)""#),
    CredentialShape {
        kind: FindingKind::ApiKey("randomly generated"),
        cues: "secret|token|passw|_key|-key|apikey|accesskey|privatekey|_auth",
        pattern: r"(?i)(?:secret|(?:auth|api|access|refresh)[_-]?token|passw(?:or)?d|_auth|(?:api|access|secret|private|signing|encryption|master|service|role|client|app)[_-]?key(?:[_-](?:base|data))?)≔((?:[\w+/~-][\w+/.~-]*=*)?)",
        is_secret: is_generated,
        has_any_marks: true,
    },
    // Many a token is only an identifier.
    CredentialShape {
        kind: FindingKind::ApiKey("randomly generated"),
        cues: "token",
        pattern: r"(?i)token≔([\w+/~-][\w+/.~-]{19,}=*)",
        is_secret: |value| is_generated(value) && !is_uuid(value),
        has_any_marks: true,
    },
    CredentialShape {
        kind: FindingKind::Password,
        cues: "?password=|&password=|;password=",
        pattern: r#"(?i)(?:jdbc:|://)[^\s"'`]*?[?&;]password=([^\s&;"'`<>{}()\[\]\\,]+)"#,
        is_secret: is_real_password,
        has_any_marks: true,
    },
];

fn is_generated(value: &[u8]) -> bool {
    value.len() >= SHORTEST_GENERATED
        && looks_random(value)
        && !is_public(value)
        && !is_encoded_prose(value)
}

fn is_uuid(value: &[u8]) -> bool {
    value.split(|byte| *byte == b'-').map(<[u8]>::len).eq([8, 4, 4, 4, 12])
}

/// A lock file's hash, or the address of a blockchain's token.
fn is_public(value: &[u8]) -> bool {
    ["sha1-", "sha256-", "sha384-", "sha512-"].iter().any(|hash| value.starts_with(hash.as_bytes()))
        || (value.starts_with(b"0x") && value.len() == 42)
}

/// All cues, and each one's place in [`SHAPES`].
static CUES: LazyLock<(AhoCorasick, Vec<usize>)> = LazyLock::new(|| {
    let (cues, shapes): (Vec<&str>, _) = (SHAPES.iter().enumerate())
        .flat_map(|(place, shape)| shape.cues.split('|').map(move |cue| (cue, place)))
        .unzip();
    let mut finder = AhoCorasick::builder();
    finder.kind(Some(AhoCorasickKind::DFA)).ascii_case_insensitive(true);
    (finder.build(cues).expect("constant cues"), shapes)
});

static PATTERNS: [OnceLock<Regex>; SHAPES.len()] = [const { OnceLock::new() }; SHAPES.len()];

pub fn credentials(text: &[u8]) -> Vec<Finding> {
    let ((cues, shapes), mut is_cued) = (&*CUES, [false; SHAPES.len()]);
    cues.find_overlapping_iter(text).for_each(|cue| is_cued[shapes[cue.pattern()]] = true);
    let mut found = Vec::new();
    for (place, shape) in SHAPES.iter().enumerate().filter(|(place, _)| is_cued[*place]) {
        let pattern = PATTERNS[place].get_or_init(|| {
            let pattern = shape.pattern.replace('‹', WORD_START).replace('≔', ASSIGNMENT);
            RegexBuilder::new(&pattern).unicode(false).build().expect("a constant pattern")
        });
        let is_secret = |value: &[u8]| (shape.is_secret)(value) && !is_placeholder(value);
        let mut at = 0;
        while let Some(value) = pattern.captures_at(text, at).and_then(|groups| groups.get(1)) {
            let mut span = value.range();
            let mut is_found = is_secret(&text[span.clone()]);
            if shape.has_any_marks {
                let (end, is_quoted) = end_of_value(text, &span, false);
                let whole = &text[span.start..end];
                is_found |= end > span.end && is_literal(whole, is_quoted) && is_secret(whole);
                span.end = if is_found { end_of_value(text, &span, true).0 } else { end };
            }
            // What is no secret may hold the name of one.
            at = if is_found || !shape.has_any_marks { span.end } else { span.start };
            found.extend(is_found.then_some(Finding { span, kind: shape.kind, withheld: true }));
        }
    }
    found
}

/// Where the value ends that starts with `head`, and whether a quote ends it. Of a known secret, too
/// much is better taken than too little.
fn end_of_value(text: &[u8], head: &Range<usize>, is_secret: bool) -> (usize, bool) {
    let rest = &text[head.end..];
    let line = if is_secret { rest } else { &rest[..rest.len().min(LONGEST_TAIL)] };
    let quote = match &text[..head.start] {
        [.., b'"', b'"', b'"'] | [.., b'\'', b'\'', b'\''] => &text[head.start - 3..head.start],
        [.., b'\\', b'"' | b'\''] => &text[head.start - 2..head.start],
        [.., b'"' | b'\'' | b'`'] => &text[head.start - 1..head.start],
        _ => &[],
    };
    let mut at = 0;
    while !quote.is_empty() && line.get(at).is_some_and(|it| !b"\r\n".contains(it)) {
        // YAML and SQL write a quote twice.
        let is_doubled = quote == b"'" && line[at..].starts_with(b"''");
        if line[at..].starts_with(quote) && !is_doubled {
            return (head.end + at, true);
        }
        at += if line[at] == b'\\' || is_doubled { 2 } else { 1 };
    }
    // A setting that has a line to itself, as in YAML or `.env`, takes all of it but a comment.
    let before = &text[head.start.saturating_sub(LONGEST_KEY)..head.start];
    let key = before.rfind_byte(b'\n').map_or(before, |at| &before[at + 1..]).trim_ascii_start();
    let is_alone = key.strip_suffix(b": ").or(key.strip_suffix(b"=")).is_some_and(|name| {
        name.iter().all(|it| it.is_ascii_alphanumeric() || b"_.-".contains(it))
    });
    let (is_alone, is_yaml) = (is_alone && is_secret, is_alone && is_secret && key.ends_with(b" "));
    // In a URL or a connection string, the next setting follows with no space.
    let starts_setting = |rest: &[u8]| {
        let name = rest.iter().take_while(|it| it.is_ascii_alphabetic() || **it == b'_').count();
        name > 0 && rest.get(name) == Some(&b'=')
    };
    let ends = |at: &usize| match &line[*at..] {
        [b'\r' | b'\n', ..] | [b' ', b'#', ..] | [] => true,
        [b' ', ..] => !is_yaml && !line[..*at].ends_with(b"\\"),
        [b'\t', ..] => true,
        _ if is_alone => false,
        [b'&' | b';', rest @ ..] => starts_setting(rest),
        [b'\\', b'n' | b'r' | b'"' | b'\'', ..] | [b'<', b'/', ..] => true,
        [b'"' | b'\'' | b'`', rest @ ..] => !rest.first().is_some_and(u8::is_ascii_alphanumeric),
        _ => false,
    };
    let word = line[..(0..line.len()).find(ends).unwrap_or(line.len())].trim_ascii_end();
    let closers = if is_alone { ",;" } else { ",;)]}" };
    (head.end + word.trim_end_with(|it| closers.contains(it)).len(), false)
}

/// Whether a value with punctuation is neither prose, code nor a template.
fn is_literal(value: &[u8], is_quoted: bool) -> bool {
    let name =
        value.iter().take_while(|it| it.is_ascii_alphanumeric() || b"_.:!".contains(it)).count();
    let is_call = matches!(value.get(name), Some(b'(' | b'[' | b'{' | b'<'))
        && !(value[..name].iter().any(u8::is_ascii_digit) && looks_random(&value[..name]));
    let marks = [" ", "${", "$(", "{{", "#{", "://", "\\x", "\\u"];
    (is_quoted || !is_call) && !marks.iter().any(|mark| value.contains_str(mark))
}

#[cfg(test)]
mod tests {
    use base64::prelude::*;

    use super::super::secrets::tests::random;
    use super::super::{mask, secrets};

    /// `§` is where the secret goes.
    #[test]
    fn a_secret_is_masked_in_its_surroundings() {
        let (mixed, hex) =
            (|length| random("abcdefXYZW0123", length), random("0123456789abcdef", 32));
        let jwt = format!("eyJ{}.eyJ{}.{}", mixed(20), mixed(30), mixed(43));
        for (around, secret, kind) in [
            (r#"{"SecretAccessKey": "§"}"#, mixed(40), "api-key"),
            (r#"{\"SessionToken\":\"§\"}"#, mixed(300), "api-key"),
            (r#""a\n§""#, format!("AKIA{}", random("ABCDEFG234", 16)), "api-key"),
            (r#""a\n§\n""#, format!("AIza{}", mixed(35)), "api-key"),
            ("AccountName=a;AccountKey=§;End", mixed(86) + "==", "api-key"),
            ("a.blob.core.windows.net/b?sv=1&sig=§&se=2", mixed(43) + "%3D", "api-key"),
            ("is §", format!("abc8Q~{}", mixed(34)), "api-key"),
            ("is §", format!("{}.atlasv1.{}", mixed(14), mixed(67)), "api-key"),
            ("push -k §", format!("oy2{}", random("abcdefg234", 43)), "api-key"),
            ("_authToken=§", format!("{}-0a1b-2c3d-4e5f-{}", &hex[..8], &hex[8..20]), "api-key"),
            ("login §", format!("cio{}", mixed(32)), "api-key"),
            ("is §", format!("SG.{}.{}", mixed(22), mixed(43)), "api-key"),
            ("hooks.slack.com/services/§", format!("T01/B02/{}", mixed(24)), "api-key"),
            ("discord.com/api/webhooks/123/§", mixed(68), "api-key"),
            ("/bot123456789:§/send", format!("AA{}", mixed(33)), "api-key"),
            (r#"{"client_secret":"§"}"#, mixed(24), "api-key"),
            ("MISTRAL_API_KEY=§", mixed(32), "api-key"),
            ("env['TWILIO_AUTH_TOKEN'] = '§'", hex.clone(), "api-key"),
            ("//registry.example/:_authToken=§", mixed(36), "api-key"),
            ("    client-key-data: §", mixed(200), "api-key"),
            (r#"{"auth": "§"}"#, mixed(28), "api-key"),
            ("-H 'Authorization: Bearer §'", hex, "api-key"),
            ("authorization: bearer §", mixed(40), "api-key"),
            ("Authorization: token §", random("0123456789abcdef", 40), "api-key"),
            (r#"api_key: str = "§""#, mixed(32), "api-key"),
            (r#"const API_KEY: &str = "§";"#, mixed(32), "api-key"),
            ("smtp://bob@corp.io:§@smtp.corp.io:587", mixed(16), "password"),
            ("mysql://root:§@db", format!("%C3{}", mixed(12)), "password"),
            ("mysql://root:§@db", "monkey123".into(), "password"),
            ("jdbc:postgresql://db/x?user=a&password=§&ssl=1", mixed(16), "password"),
            ("Authorization: Bearer §", jwt.clone(), "jwt"),
            (r#""a\n§""#, jwt, "jwt"),
            ("postgres://app:§@db.example.com:5432/a", "hunter2".into(), "password"),
            ("password = '§'", format!("{}#V\"3!{}", mixed(20), mixed(9)), "api-key"),
            ("password = '§' # note", format!("kR#{}\\'{}", mixed(20), mixed(9)), "api-key"),
            (r#"{\"password\":\"§\"}"#, format!("!{}", mixed(24)), "api-key"),
            ("password: \"§\"", format!("{} and more", mixed(24)), "api-key"),
            ("DB_PASSWORD=§ run", format!("a7&{}(%^{}", mixed(20), mixed(9)), "api-key"),
            ("f(token=§)", format!("{}@{}", mixed(24), mixed(9)), "api-key"),
            ("Server=a;Password=§;User=b", format!("{};{}", mixed(24), "1!x"), "api-key"),
            ("jdbc:mysql://db/x?password=§&a=1", format!("{}(x,7y", mixed(9)), "password"),
            ("password: § # note", format!("{} {}", mixed(22), mixed(9)), "api-key"),
            ("password: '§'", format!("{}''{}", mixed(22), mixed(9)), "api-key"),
            (r#"password = """§""""#, format!("{}\"{}", mixed(22), mixed(9)), "api-key"),
            ("PASSWORD=§", format!("{}\\ a\"!b\"&c={})", mixed(22), mixed(9)), "api-key"),
            ("password = '§'", format!("{}!{}", mixed(22), mixed(600)), "api-key"),
            ("-H 'Authorization: Bearer §'", format!("{}|{}", mixed(24), mixed(20)), "api-key"),
            ("redis://:§@cache", "p@ss!w0rd#9".into(), "password"),
            ("amqp://${USER}:§@[::1]", "%40abc%2Fdef".into(), "password"),
        ] {
            let text = around.replace('§', &secret);
            let found = secrets(text.as_bytes());
            assert_eq!(found.iter().map(|it| it.kind.name()).collect::<Vec<_>>(), [kind], "{text}");
            let masked = String::from_utf8(mask(text.as_bytes(), &found)).unwrap();
            assert_eq!(masked, around.replace('§', &"*".repeat(secret.len())));
        }
    }

    #[test]
    fn placeholders_variables_and_hashes_are_clean() {
        let (base64, hex) = (random("abcdefXYZ0123+/", 86), random("0123456789abcdef", 40));
        let passwords = [
            "password",
            "$PW",
            "${PW}",
            "%s",
            "%(pw)s",
            "{pw}",
            "<pw>",
            "********",
            "DB_PASSWORD",
            "%DB_PASSWORD%",
            "myapikey",
            "API_KEY",
            "$(cat pw)",
        ];
        let urls = passwords.map(|password| format!("postgres://user:{password}@host/db"));
        for text in urls.iter().chain(&[
            "https://host:8080/@scope/a@1 ssh://git@host:org/a.git".into(),
            format!(r#""integrity": "sha512-{base64}==", "js-token": "sha512-{base64}==""#),
            format!("golang.org/x/token v1.0.0 h1:{base64}=\nchecksum = \"{hex}\""),
            format!("sha512-ab+ATBB{base64}=="),
            format!("password: '{}'", BASE64_STANDARD.encode("not a real password")),
            format!("vf_token={}-0a1b-2c3d-4e5f-{}", &hex[..8], &hex[8..20]),
            format!("token: 0x{hex}"),
            "api_key = os.environ.OPENAI_API_KEY_FOR_TESTS".into(),
            "const token = getAccessTokenFromRequestHeaders(request)".into(),
            "password = self.config.oauth2_client_password".into(),
            "jdbc:mysql://db/x?password=${PW} jdbc:mysql://db/x?password=mypassword".into(),
            "smtp://bob@corp.io:password@smtp.corp.io".into(),
            r#"api_key: str = "the-name-of-a-setting-in-words""#.into(),
            format!(r#"token: id="{hex}""#),
            "secret = sha256(k1,k2,b64(s3),p4x5,q6y7)".into(),
            r#"password = "${DB1_a2B3}:${DB4_c5D6}:${e7F8}""#.into(),
            "password = ''\npassword=".into(),
            "client_secret: YOUR_CLIENT_SECRET_GOES_HERE".into(),
            ["AKIA", "IOSFODNN7EXAMPLE"].concat(),
        ]) {
            assert_eq!(secrets(text.as_bytes()), [], "{text}");
        }
    }
}
