//! Masking secrets in all text, just before it leaves the engine.

use serde_json::Value;

use crate::failure::Failure;
use lensfs_text::scan::{self, show};

const LONGEST_MESSAGE: usize = 8192;

/// Files are masked before they are quoted. This catches a secret in a name or a request.
#[derive(Clone, Copy)]
pub struct Redactor {
    pub masks_secrets: bool,
}

impl Redactor {
    pub fn text(self, text: String) -> String {
        let secrets = if self.masks_secrets { scan::secrets(text.as_bytes()) } else { Vec::new() };
        if secrets.is_empty() {
            text
        } else {
            String::from_utf8_lossy(&scan::mask(text.as_bytes(), &secrets)).into()
        }
    }

    pub fn json(self, mut value: Value) -> String {
        if self.masks_secrets {
            self.mask_strings(&mut value);
        }
        format!("{value}\n")
    }

    /// Messages quote requests, which may hold anything, at any length.
    pub fn failure(self, failure: Failure) -> Failure {
        let whole = failure.to_string();
        let head = &whole[..whole.floor_char_boundary(16 * LONGEST_MESSAGE)];
        let mut message = show(self.text(head.into()).as_bytes());
        if message.len() > LONGEST_MESSAGE {
            message.replace_range(message.floor_char_boundary(LONGEST_MESSAGE).., "… (cut)");
        }
        Failure::new(failure.errno(), message)
    }

    fn mask_strings(self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(std::mem::take(text)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_strings(item)),
            Value::Object(keys) => keys.values_mut().for_each(|item| self.mask_strings(item)),
            _ => {}
        }
    }
}
