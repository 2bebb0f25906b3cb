//! Reading a view that takes requests gives the receipt of the last one.

use serde_json::Value;

use crate::receipt::Receipt;
use crate::views::{Context, Output, Writing};
use lensfs_workspace::name::Cost;

pub struct LastReceipt {
    receipt: Option<Receipt>,
    is_brief: bool,
}

impl LastReceipt {
    /// A brief one names symbols, and so may parse.
    pub fn cost(writing: &Writing) -> Cost {
        if writing.is_brief { Cost::Files } else { Cost::Instant }
    }

    pub fn find(writing: &Writing, context: &Context<'_>) -> LastReceipt {
        let mut receipt = context.state.callers.receipt(&(context.caller)());
        receipt.iter_mut().filter(|_| writing.is_brief).for_each(Receipt::name_symbols);
        LastReceipt { receipt, is_brief: writing.is_brief }
    }

    pub fn text(&self) -> Output {
        self.receipt.as_ref().map(|receipt| receipt.text(self.is_brief)).unwrap_or_default().into()
    }

    pub fn json(&self) -> Value {
        self.receipt.as_ref().unwrap_or(&Receipt::default()).json(self.is_brief)
    }
}
