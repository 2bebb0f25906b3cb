//! Changed files as JSON.

use serde_json::{Value, json};

use super::{ChangedFiles, notes};
use crate::changes::{Extent, Status, SymbolChange};
use crate::views::tokens::tokens;
use lensfs_text::scan::show_path;
use lensfs_workspace::name::encode;

impl ChangedFiles {
    /// A budget keeps the first files, each whole.
    pub fn json(&self) -> Value {
        let (files, mut room) = (&self.changes.files, self.showing.tokens);
        let is_unlimited = room == usize::MAX;
        let fits = |file: &Value| {
            is_unlimited
                || room.checked_sub(tokens(&file.to_string())).map(|left| room = left).is_some()
        };
        let shown: Vec<Value> =
            (0..files.len()).map(|index| self.file_json(index)).take_while(fits).collect();
        let more = files.len() - shown.len();
        json!({ "files": shown, "more": more, "ignored": self.changes.ignored })
    }

    fn file_json(&self, index: usize) -> Value {
        let file = &self.changes.files[index];
        let ((added, removed), outside) = (file.line_counts(), file.lines_outside(index));
        let mut value = json!({
            "path": show_path(&file.path),
            "status": file.status.name(),
            "from": file.from.as_deref().map(show_path),
            "symbols": file.symbols.iter().map(|symbol| self.symbol_json(index, symbol)).collect::<Value>(),
            "lines_added": added,
            "lines_removed": removed,
            "outside": { "lines_added": outside.0, "lines_removed": outside.1 },
            "cosmetic": file.is_only_layout,
            "notes": notes(file),
        });
        if let Some(style) = self.showing.hunks.filter(|_| !self.omits_hunks(file)) {
            let has_symbols = !(file.symbols.is_empty() && file.moved_out.is_empty());
            let hunks = file.outside.as_ref().map(|(_, hunks)| hunks.text("", style));
            value["outside"]["diff"] =
                if has_symbols { hunks.unwrap_or_default() } else { file.whole().text("", style) }
                    .into();
        }
        value
    }

    fn symbol_json(&self, index: usize, symbol: &SymbolChange) -> Value {
        let from =
            symbol.origin.as_ref().filter(|_| symbol.status != Status::Changed).map(|origin| {
                if origin.file == index { encode(&origin.name) } else { self.old_path(origin.file) }
            });
        let mut value = json!({
            "name": encode(&symbol.name),
            "kind": symbol.kind.name(),
            "status": symbol.status.name(),
            "from": from,
            "start": symbol.lines.start + 1,
            "end": symbol.lines.end,
            "signature_changed": symbol.has_new_signature,
            "cosmetic": matches!(symbol.extent, Extent::Layout | Extent::Comments),
        });
        if let Some(origin) = &symbol.origin {
            let (path, name, lines) =
                (self.old_path(origin.file), encode(&origin.name), &origin.lines);
            value["old"] =
                json!({ "path": path, "name": name, "start": lines.start + 1, "end": lines.end });
        }
        if let Some(style) =
            self.showing.hunks.filter(|_| !self.omits_hunks(&self.changes.files[index]))
        {
            value["diff"] = symbol.hunks.text("", style).into();
        }
        value
    }
}
