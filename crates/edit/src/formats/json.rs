//! JSON requests: one operation, an array, or one operation a line.

use std::path::PathBuf;

use base64::Engine;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Deserializer, Value};

use crate::change::{Metadata, REGULAR};
use crate::operation::{
    EditAction, EditRequest, FileSelection, How, Needle, NewContent, Operation, Place, Put,
};
use lensfs_references::Renaming;
use lensfs_workspace::failure::{Failure, Result, fail};
use lensfs_workspace::line_range::LineRange;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an operation, which is an object")]
struct Keys {
    file: Option<PathBuf>,
    glob: Option<Value>,
    op: Op,
    range: PositionKey<Value>,
    after: PositionKey<Value>,
    symbol: PositionKey<Value>,
    pattern: PositionKey<String>,
    old: PositionKey<String>,
    word: bool,
    regex: bool,
    all: bool,
    nth: Option<usize>,
    count: Option<usize>,
    within: Option<Value>,
    content: Option<String>,
    content_b64: Option<String>,
    #[serde(alias = "contentFile")]
    content_file: Option<PathBuf>,
    to: Option<PathBuf>,
    via: Option<Vec<String>>,
    rev: Option<String>,
    dry_run: bool,
    force: bool,
}

/// Generated requests hold `null` for the keys they do not use, but also for a failed lookup.
#[derive(Default, Deserialize)]
#[serde(from = "Option<T>")]
struct PositionKey<T> {
    value: Option<T>,
    is_null: bool,
}

impl<T> From<Option<T>> for PositionKey<T> {
    fn from(value: Option<T>) -> PositionKey<T> {
        PositionKey { is_null: value.is_none(), value }
    }
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
enum Op {
    #[default]
    Replace,
    InsertBefore,
    InsertAfter,
    Append,
    Delete,
    Create,
    Remove,
    Move,
    Rename,
}

pub fn parse(request: &[u8]) -> Result<EditRequest> {
    if let Err(error) = std::str::from_utf8(request) {
        fail!(
            INVAL,
            "JSON must be UTF-8, and byte {} is not; send other bytes as content_b64",
            error.valid_up_to() + 1
        );
    }
    let all: serde_json::Result<Vec<Keys>> = if request.trim_ascii().starts_with(b"[") {
        serde_json::from_slice(request)
    } else {
        Deserializer::from_slice(request).into_iter().collect()
    };
    let all = all.map_err(explain)?;
    let (dry_run, several) = (all.iter().any(|keys| keys.dry_run), all.len() > 1);
    let convert = |(index, keys): (usize, Keys)| {
        keys.operation().map_err(|failure| {
            if several { failure.within(format!("operation {}", index + 1)) } else { failure }
        })
    };
    let operations = all.into_iter().enumerate().map(convert).collect::<Result<_>>()?;
    Ok(EditRequest { operations, dry_run, ..EditRequest::default() })
}

fn syntax_error(request: &[u8]) -> Option<serde_json::Error> {
    Deserializer::from_slice(request).into_iter::<IgnoredAny>().find_map(|value| value.err())
}

pub fn is_unfinished(request: &[u8]) -> bool {
    syntax_error(request).is_some_and(|error| error.is_eof())
}

pub fn is_broken(request: &[u8]) -> bool {
    syntax_error(request).is_some_and(|error| !error.is_eof())
}

fn explain(error: serde_json::Error) -> Failure {
    let text = error
        .to_string()
        .replace("unknown field", "unknown key")
        .replace("unknown variant", "unknown op");
    let hint = match text.as_str() {
        _ if error.is_eof() => "; the request is cut short",
        text if text.starts_with("control character") => r"; inside a string write \n and \t",
        text if text.starts_with("invalid escape") => r"; inside a string write a backslash as \\",
        text if text.starts_with("unknown key `new") => "; the new text is `content`",
        _ => "",
    };
    Failure::invalid(format!("bad JSON: {text}{hint}"))
}

/// A range or a symbol may be a bare line number.
fn text_of(key: &str, value: Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text),
        Value::Number(number) => Ok(number.to_string()),
        _ => fail!(INVAL, "`{key}` takes a string"),
    }
}

impl Keys {
    fn operation(mut self) -> Result<Operation> {
        let (place, content) = (self.place()?, self.content()?);
        let files = match (self.file, self.glob) {
            (Some(_), Some(_)) => fail!(INVAL, "give `file` or `glob`, not both"),
            (None, None) => FileSelection::Implied,
            (Some(file), None) => FileSelection::Named(file),
            (None, Some(_)) if !matches!(place, Place::Old(_)) => {
                fail!(INVAL, "`glob` goes with `old`")
            }
            (None, Some(_)) if self.rev.is_some() => {
                fail!(INVAL, "`rev` is of one file, so it cannot go with `glob`")
            }
            (None, Some(Value::Array(globs))) if globs.is_empty() => {
                fail!(INVAL, "`glob` is an empty list")
            }
            (None, Some(Value::Array(globs))) => FileSelection::Globs(
                globs.into_iter().map(|glob| text_of("glob", glob)).collect::<Result<_>>()?,
            ),
            (None, Some(glob)) => FileSelection::Globs(vec![text_of("glob", glob)?]),
        };
        let action = match (self.op, self.to) {
            (Op::Move, None) => fail!(INVAL, "`move` needs `to`"),
            (op, _) if op != Op::Rename && self.via.is_some() => {
                fail!(INVAL, r#"`via` goes with "op":"rename""#)
            }
            (Op::Rename, to) => match (place, to, content) {
                (Place::Symbol(symbol), Some(to), None) => EditAction::Rename(Renaming {
                    symbol,
                    to: to.to_string_lossy().into(),
                    via: self.via,
                }),
                _ => fail!(
                    INVAL,
                    r#"`rename` takes `symbol` and the new name as `to`; "op":"move" renames a file"#
                ),
            },
            (op, Some(_)) if op != Op::Move => {
                fail!(INVAL, r#"`to` goes with "op":"move" or "op":"rename""#)
            }
            (op, to) => action(op, place, content, to.unwrap_or_default())?,
        };
        Ok(Operation { rev: self.rev, force: self.force, ..Operation::new(files, action) })
    }

    fn place(&mut self) -> Result<Place> {
        let given = [
            ("range", self.range.value.is_some()),
            ("after", self.after.value.is_some()),
            ("symbol", self.symbol.value.is_some()),
            ("pattern", self.pattern.value.is_some()),
            ("old", self.old.value.is_some()),
        ];
        if let [one, other, ..] =
            given.iter().filter(|(_, given)| *given).map(|(key, _)| key).collect::<Vec<_>>()[..]
        {
            fail!(INVAL, "`{one}` and `{other}` are two positions; give one");
        }
        self.check_modifiers()?;
        let Keys { word, regex, all, nth, count, .. } = *self;
        let within = self.within.take().map(|symbol| text_of("within", symbol)).transpose()?;
        let needle = |text: String| match text.is_empty() {
            true => fail!(INVAL, "the text to find is empty"),
            false => Ok(Needle { text, word, regex, all, nth, count, within }),
        };
        Ok(if let Some(range) = self.range.value.take() {
            Place::Lines(LineRange::parse(&text_of("range", range)?)?)
        } else if let Some(after) = self.after.value.take() {
            let line = text_of("after", after).ok().and_then(|line| line.parse().ok());
            Place::AfterLine(line.ok_or_else(|| {
                Failure::invalid("`after` takes a line number that is not negative; 0 is the top")
            })?)
        } else if let Some(symbol) = self.symbol.value.take() {
            Place::Symbol(text_of("symbol", symbol)?)
        } else if let Some(pattern) = self.pattern.value.take() {
            Place::Pattern(needle(pattern)?)
        } else if let Some(old) = self.old.value.take() {
            Place::Old(needle(old)?)
        } else if self.op == Op::Replace && self.has_null_position() {
            fail!(INVAL, "the position is null; give one, or leave it out to replace the file")
        } else {
            Place::File
        })
    }

    fn has_null_position(&self) -> bool {
        let Keys { range, after, symbol, pattern, old, .. } = self;
        range.is_null || after.is_null || symbol.is_null || pattern.is_null || old.is_null
    }

    fn check_modifiers(&self) -> Result<()> {
        let finds = self.old.value.is_some() || self.pattern.value.is_some();
        let modifiers = [
            ("word", self.word),
            ("regex", self.regex),
            ("nth", self.nth.is_some()),
            ("count", self.count.is_some()),
            ("within", self.within.is_some()),
        ];
        match modifiers.iter().find(|(_, given)| *given) {
            Some((key, _)) if !finds => fail!(INVAL, "`{key}` goes with `old` or `pattern`"),
            _ if self.all && self.old.value.is_none() => fail!(INVAL, "`all` goes with `old`"),
            _ if self.all && self.nth.is_some() => {
                fail!(INVAL, "`all` and `nth` conflict; give one")
            }
            _ if self.within.is_some() && self.glob.is_some() => {
                fail!(INVAL, "`within` is a symbol of one file, so it cannot go with `glob`")
            }
            _ if self.nth == Some(0) => fail!(INVAL, "`nth` counts from 1"),
            _ => Ok(()),
        }
    }

    fn content(&mut self) -> Result<Option<NewContent>> {
        Ok(match (self.content.take(), self.content_b64.take(), self.content_file.take()) {
            (None, None, None) => None,
            (Some(text), None, None) => Some(NewContent::Bytes(text.into())),
            (None, Some(encoded), None) => {
                let decoded = base64::engine::general_purpose::STANDARD
                    .decode(encoded.replace(['\n', '\r'], ""));
                Some(NewContent::Bytes(
                    decoded.map_err(|error| Failure::invalid(error).within("content_b64"))?,
                ))
            }
            (None, None, Some(path)) => Some(NewContent::File(path)),
            _ => fail!(INVAL, "give one of `content`, `content_b64` and `content_file`"),
        })
    }
}

fn action(op: Op, place: Place, content: Option<NewContent>, to: PathBuf) -> Result<EditAction> {
    let content = match (op, content) {
        (Op::Delete | Op::Remove | Op::Move, None) => NewContent::Bytes(Vec::new()),
        (Op::Delete | Op::Remove | Op::Move, Some(_)) => fail!(INVAL, "this op takes no content"),
        (_, None) => fail!(INVAL, r#"`content` is missing; to take text out, give "op":"delete""#),
        (_, Some(content)) => content,
    };
    let how = match (op, &place) {
        (Op::Create, Place::File) => {
            return Ok(EditAction::Create { content, metadata: Metadata::new(REGULAR) });
        }
        (Op::Remove, Place::File) => return Ok(EditAction::Remove { expected: None }),
        (Op::Move, Place::File) => return Ok(EditAction::Move { to }),
        (Op::Move, Place::Symbol(symbol)) => {
            return Ok(EditAction::MoveSymbol { symbol: symbol.clone(), to });
        }
        (Op::Move | Op::Rename, _) => fail!(INVAL, "this op takes no position but `symbol`"),
        (Op::Create | Op::Remove, _) => fail!(
            INVAL,
            "create and remove are for whole files and take no position; `delete` takes text out"
        ),
        (Op::Replace | Op::InsertAfter, Place::AfterLine(_)) => How::After,
        (_, Place::AfterLine(_)) => fail!(INVAL, "`after` only inserts; use `range` with this op"),
        (Op::Replace, _) => How::Replace,
        (Op::Append, Place::File | Place::Symbol(_) | Place::Pattern(_)) => How::Append,
        (Op::Append, _) => fail!(INVAL, "`append` goes with `symbol`; use `insert_after` here"),
        (Op::Delete, Place::File) => {
            fail!(INVAL, r#"`delete` needs a position; "op":"remove" removes the file"#)
        }
        (_, Place::File) => {
            fail!(INVAL, "inserting needs a position: range, after, symbol, pattern or old")
        }
        (Op::Delete, Place::Pattern(_)) => fail!(
            INVAL,
            "`pattern` cannot go with `delete`; use `symbol` for a declaration, or `old` for the text"
        ),
        (Op::Delete, _) => How::Delete,
        (Op::InsertBefore, _) => How::Before,
        (Op::InsertAfter, _) => How::After,
    };
    Ok(EditAction::Put(Put { place, how, content, as_read: None }))
}

#[cfg(test)]
mod tests {
    use crate::formats::testing::check;

    #[test]
    fn one_operation_a_list_or_one_a_line() {
        let (one, other) = (r#"{"file":"f","op":"remove"}"#, r#"{"after":0,"content_b64":"eA=="}"#);
        check(&format!("```json\n{one}\n```\n"), "f: remove");
        check(&format!("[{one},\n{other}]"), "f: remove\nImplied: After \"x\"");
        check(&format!("{one}\n{other}\n"), "f: remove\nImplied: After \"x\"");
    }

    #[test]
    fn keys_that_do_not_go_together() {
        check(r#"{"old":"a","range":1,"content":""}"#, "refused: two positions");
        check(r#"{"old":"a","all":true,"nth":1,"content":""}"#, "refused: conflict");
        check(r#"{"old":null,"content":""}"#, "refused: the position is null");
        check(r#"[{"op":"remove"},{"op":"move"}]"#, "refused: operation 2: `move` needs `to`");
        check(r#"{"op":"rename","to":"b"}"#, "refused: `rename` takes `symbol`");
        check(r#"{"op":"move","symbol":"a","to":"b","via":[]}"#, "refused: `via` goes with");
        check(r#"{"op":"move","range":1,"to":"b"}"#, "refused: no position but `symbol`");
        check(r#"{"old":"a"#, "refused: cut short");
    }
}
