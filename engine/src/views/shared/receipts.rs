//! Reading a view that takes requests gives the receipt of the last one.

use serde_json::{Value, json};

use crate::receipt::Receipt;
use crate::views::{Context, Output};

pub struct LastReceipt(Option<Receipt>);

impl LastReceipt {
    pub fn find(context: &Context<'_>) -> LastReceipt {
        LastReceipt(context.state.callers.receipt(&(context.caller)()))
    }

    pub fn text(&self) -> Output {
        self.0.as_ref().map(Receipt::text).unwrap_or_default().into()
    }

    pub fn json(&self) -> Value {
        json!(self.0.as_ref().unwrap_or(&Receipt::default()))
    }
}
