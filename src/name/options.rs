//! The `,OPTION[=VALUE]` part of a name.

use super::{Spec, decode};
use crate::failure::{Result, fail};

const CONFLICTS: [(&str, &str); 12] = [
    ("n", "dry-run"),
    ("count", "limit"),
    ("files", "count"),
    ("files", "context"),
    ("files", "scope"),
    ("files", "per-file"),
    ("count", "context"),
    ("count", "scope"),
    ("count", "per-file"),
    ("smart", "regex"),
    ("smart", "i"),
    ("smart", "word"),
];

#[derive(Clone, Debug, Default)]
pub struct Options(Vec<(&'static str, String)>);

impl Options {
    pub fn parse<'a>(spec: &Spec, given: impl Iterator<Item = &'a [u8]>) -> Result<Options> {
        let mut options = Options::default();
        for option in given.map(String::from_utf8_lossy) {
            let (key, value) =
                option.split_once('=').map_or((&*option, None), |(key, value)| (key, Some(value)));
            let Some(known) = spec.options().find(|known| known.trim_end_matches('=') == key)
            else {
                fail!(
                    INVAL,
                    "{} has no option `{key}`; it takes: {}",
                    spec.name,
                    spec.options().collect::<Vec<_>>().join(" ")
                );
            };
            match (known.ends_with('='), value) {
                (true, None | Some("")) => fail!(INVAL, "`{key}` needs a value: ,{key}=…"),
                (false, Some(_)) => fail!(INVAL, "`{key}` takes no value"),
                (true, Some(value))
                    if !matches!(key, "glob" | "rev") && value.parse::<usize>().is_err() =>
                {
                    fail!(INVAL, "`{key}` takes a whole number, not `{value}`")
                }
                _ if key != "glob" && options.has(key) => fail!(INVAL, "`{key}` is given twice"),
                _ => {}
            }
            let value = decode(value.unwrap_or_default().as_bytes());
            options
                .0
                .push((known.trim_end_matches('='), String::from_utf8_lossy(&value).into_owned()));
        }
        if let Some((one, other)) =
            CONFLICTS.iter().find(|(one, other)| options.has(one) && options.has(other))
        {
            fail!(INVAL, "`{one}` and `{other}` conflict; give one of them");
        }
        Ok(options)
    }

    pub fn has(&self, key: &str) -> bool {
        self.values(key).next().is_some()
    }

    pub fn values(&self, key: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(known, _)| *known == key).map(|(_, value)| value.as_str())
    }

    pub fn number(&self, key: &str) -> Option<usize> {
        self.values(key).next()?.parse().ok()
    }

    /// A cap, which 0 lifts.
    pub fn cap(&self, key: &str, default: usize) -> usize {
        match self.number(key).unwrap_or(default) {
            0 => usize::MAX,
            cap => cap,
        }
    }
}
