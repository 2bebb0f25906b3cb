//! The `,OPTION[=VALUE]` part of a name.

use bstr::ByteSlice;

use super::decode;
use crate::failure::{Result, fail};

/// The options in a name. A view asks for each one that it has, which also declares it; then
/// [`Options::check`] refuses whatever was not declared so.
pub struct Options {
    given: Vec<(String, Option<String>)>,
    declared: Vec<(&'static str, Takes)>,
    conflicts: Vec<(&'static str, &'static str)>,
    needs: Vec<(&'static str, &'static str)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Takes {
    Nothing,
    Number,
    Text,
    Texts,
}

impl Options {
    /// `text` is empty, or starts with a comma.
    pub fn new(text: &[u8]) -> Options {
        let split = |option: &[u8]| match option.split_once_str("=") {
            Some((key, value)) => {
                (key.to_str_lossy().into(), Some(decode(value).to_str_lossy().into()))
            }
            None => (option.to_str_lossy().into(), None),
        };
        Options {
            given: text.split_str(",").skip(1).map(split).collect(),
            declared: Vec::new(),
            conflicts: Vec::new(),
            needs: Vec::new(),
        }
    }

    pub fn flag(&mut self, key: &'static str) -> bool {
        self.declared.push((key, Takes::Nothing));
        self.has(key)
    }

    pub fn number(&mut self, key: &'static str) -> Option<usize> {
        self.values(key, Takes::Number).first()?.parse().ok()
    }

    /// A number that limits something, and that 0 lifts.
    pub fn cap(&mut self, key: &'static str) -> Option<usize> {
        self.number(key).map(|cap| if cap == 0 { usize::MAX } else { cap })
    }

    pub fn text(&mut self, key: &'static str) -> Option<String> {
        self.values(key, Takes::Text).pop()
    }

    /// An option that may repeat.
    pub fn texts(&mut self, key: &'static str) -> Vec<String> {
        self.values(key, Takes::Texts)
    }

    /// Declares that `key` cannot be given with any of `others`.
    pub fn conflict(&mut self, key: &'static str, others: &[&'static str]) {
        self.conflicts.extend(others.iter().map(|other| (key, *other)));
    }

    /// Declares that `key` means nothing without `other`.
    pub fn requires(&mut self, key: &'static str, other: &'static str) {
        self.needs.push((key, other));
    }

    pub fn check(&self, view: &str) -> Result<()> {
        for (place, (key, value)) in self.given.iter().enumerate() {
            let Some((_, takes)) = self.declared.iter().find(|(known, _)| known == key) else {
                fail!(INVAL, "{view} has no option `{key}`; it takes: {}", self.usage());
            };
            let is_repeated = self.given[..place].iter().any(|(earlier, _)| earlier == key);
            match (takes, value.as_deref()) {
                (Takes::Nothing, Some(_)) => fail!(INVAL, "`{key}` takes no value"),
                (Takes::Number | Takes::Text | Takes::Texts, None | Some("")) => {
                    fail!(INVAL, "`{key}` needs a value: ,{key}=…")
                }
                (Takes::Number, Some(value)) if value.parse::<usize>().is_err() => {
                    fail!(INVAL, "`{key}` takes a whole number, not `{value}`")
                }
                _ if is_repeated && *takes != Takes::Texts => {
                    fail!(INVAL, "`{key}` is given twice")
                }
                _ => {}
            }
        }
        if let Some((key, other)) = self.needs.iter().find(|it| self.has(it.0) && !self.has(it.1)) {
            fail!(INVAL, "`{key}` goes with `{other}`");
        }
        match self.conflicts.iter().find(|(one, other)| self.has(one) && self.has(other)) {
            Some((one, other)) => fail!(INVAL, "`{one}` and `{other}` conflict; give one of them"),
            None => Ok(()),
        }
    }

    fn has(&self, key: &str) -> bool {
        self.given.iter().any(|(given, _)| given == key)
    }

    fn values(&mut self, key: &'static str, takes: Takes) -> Vec<String> {
        self.declared.push((key, takes));
        self.given
            .iter()
            .filter(|(given, _)| given == key)
            .filter_map(|(_, value)| value.clone())
            .collect()
    }

    fn usage(&self) -> String {
        let word = |(key, takes): &(&str, Takes)| {
            format!("{key}{}", if *takes == Takes::Nothing { "" } else { "=" })
        };
        self.declared.iter().map(word).collect::<Vec<_>>().join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> std::result::Result<(bool, Option<usize>, Vec<String>), String> {
        let mut options = Options::new(text.as_bytes());
        let parsed = (options.flag("all"), options.cap("limit"), options.texts("glob"));
        options.conflict("all", &["limit"]);
        options.check("demo").map(|()| parsed).map_err(|failure| failure.message())
    }

    #[test]
    fn values_are_typed_and_decoded() {
        assert_eq!(parse(""), Ok((false, None, vec![])));
        assert_eq!(parse(",limit=0"), Ok((false, Some(usize::MAX), vec![])));
        assert_eq!(
            parse(",glob=a%2Fb=c,all,glob=%2C"),
            Ok((true, None, vec!["a/b=c".into(), ",".into()]))
        );
    }

    #[test]
    fn each_slip_is_named() {
        for (text, message) in [
            (",", "demo has no option ``; it takes: all limit= glob="),
            (",all=1", "`all` takes no value"),
            (",limit", "`limit` needs a value: ,limit=…"),
            (",glob=", "`glob` needs a value: ,glob=…"),
            (",limit=-1", "`limit` takes a whole number, not `-1`"),
            (",all,all", "`all` is given twice"),
            (",limit=1,all", "`all` and `limit` conflict; give one of them"),
        ] {
            assert_eq!(parse(text), Err(message.into()));
        }
    }
}
