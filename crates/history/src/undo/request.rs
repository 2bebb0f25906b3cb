//! What a write to `.@undo` may say.

use crate::StepId;
use lensfs_text::lines::bom_length;

use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UndoRequest {
    /// The caller's last edit or undo.
    Last,
    /// The caller's latest step that is not an undo and not yet undone.
    Back,
    /// The same, of any caller.
    Latest,
    Steps(StepId, StepId),
    Since(String),
}

impl UndoRequest {
    pub fn parse(data: &[u8]) -> Result<UndoRequest> {
        let text = String::from_utf8_lossy(&data[bom_length(data)..]);
        let range = |word: &str| {
            let (first, last) = word.split_once('-').unwrap_or((word, word));
            Some(UndoRequest::Steps(first.parse().ok()?, last.parse().ok()?))
        };
        let request = match text.split_ascii_whitespace().collect::<Vec<_>>()[..] {
            ["last"] => Some(UndoRequest::Last),
            ["back"] => Some(UndoRequest::Back),
            ["latest"] => Some(UndoRequest::Latest),
            ["since", point] => Some(UndoRequest::Since(point.into())),
            [word] => range(word),
            _ => None,
        };
        match request {
            Some(UndoRequest::Steps(first, last)) if first > last => {
                Err(Error::BackwardRange(first, last))
            }
            request => request.ok_or(Error::BadRequest),
        }
    }

    /// Whether no more of a request can be on its way.
    pub fn is_whole(data: &[u8]) -> bool {
        let is_line = data.ends_with(b"\n") && !data.trim_ascii().is_empty();
        is_line
            || matches!(
                UndoRequest::parse(data),
                Ok(UndoRequest::Last | UndoRequest::Back | UndoRequest::Latest)
            )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_are_read_whatever_their_line_endings() {
        let parse = |text: &str| UndoRequest::parse(text.as_bytes()).ok();
        assert_eq!(parse("\u{feff}back\r\n"), Some(UndoRequest::Back));
        assert_eq!(parse(" 3-12"), Some(UndoRequest::Steps(StepId(3), StepId(12))));
        assert_eq!(parse("since  before:4\n"), Some(UndoRequest::Since("before:4".into())));
        assert_eq!(["since", "5-3", "1 2", "-1", "back\nback"].map(parse), [const { None }; 5]);
        assert_eq!(
            ["ba", "7", "since a", "back", "x\n"]
                .map(|text| UndoRequest::is_whole(text.as_bytes())),
            [false, false, false, true, true]
        );
    }
}
