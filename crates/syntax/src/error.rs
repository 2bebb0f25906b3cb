//! How a parse can fail. A text with syntax errors is no failure.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ParseError {
    TooDeep,
    TooSlow {
        seconds: u64,
    },
    TooHungry {
        mebibytes: usize,
    },
    Crashed,
    /// The caller gave up waiting.
    Abandoned,
    /// No worker could be started, or something else ended it.
    Unavailable(String),
}

impl ParseError {
    /// Whether the same text would fail again. Only such a failure may be cached.
    pub fn is_lasting(&self) -> bool {
        !matches!(self, ParseError::Abandoned | ParseError::Unavailable(_))
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            ParseError::TooDeep => write!(out, "it is nested too deeply to parse"),
            ParseError::TooSlow { seconds } => write!(out, "parsing took over {seconds} s"),
            ParseError::TooHungry { mebibytes } => {
                write!(out, "parsing took over {mebibytes} MiB of memory")
            }
            ParseError::Crashed => write!(out, "the parser crashed on it"),
            ParseError::Abandoned => write!(out, "the machine is too busy to parse it in time"),
            ParseError::Unavailable(why) => write!(out, "no parser is running ({why})"),
        }
    }
}
