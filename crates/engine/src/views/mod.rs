//! The views. Each is one module that implements [`View`], and one line in the table below.

// A view that is missing from the table is never used, and that must not compile.
#![deny(dead_code)]

// The trait, and what several views share.
mod diagnostics;
mod passages;
mod past;
mod receipts;
mod tokens;
mod view;
mod viewed_file;
mod walks;

// One module for each view.
mod at;
mod blame;
mod changes;
mod check;
mod checkpoint;
mod compact;
mod def;
mod diff;
mod edit;
mod error;
mod file_check;
mod file_diff;
mod file_edit;
mod file_search;
mod file_show;
mod file_timeline;
mod file_warnings;
mod find;
mod full;
mod help;
mod history;
mod lines;
mod log;
mod ls;
mod map;
mod merge;
mod outline;
mod refs;
mod search;
mod show;
mod status;
mod symbol;
mod timeline;
mod tree;
mod type_of;
mod undo;
mod warnings;

pub use help::agent_instructions;
pub use view::{Accepts, Context, Output, ParsedView, Writing};

use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Spec, Specs};
use view::View;

macro_rules! views {
    ($($view:ty,)*) => {
        pub const SPECS: Specs = Specs(&[$(<$view>::SPEC),*]);
        const PARSERS: &[fn(&[u8]) -> Result<ParsedView>] = &[$(ParsedView::new::<$view>),*];
    };
}

// In the order of `.@help/views`.
views! {
    outline::OutlineView,
    file_show::FileShowView,
    symbol::SymbolView,
    lines::LinesView,
    full::FullView,
    compact::CompactView,
    file_search::FileSearchView,
    file_warnings::FileWarningsView,
    file_check::FileCheckView,
    type_of::TypeOfView,
    file_diff::FileDiffView,
    file_edit::FileEditView,
    file_timeline::FileTimelineView,
    log::LogView,
    blame::BlameView,
    help::HelpView,
    ls::LsView,
    tree::TreeView,
    map::MapView,
    search::SearchView,
    show::ShowView,
    find::FindView,
    def::DefView,
    refs::RefsView,
    warnings::WarningsView,
    check::CheckView,
    edit::EditView,
    diff::DiffView,
    history::HistoryView,
    timeline::TimelineView,
    undo::UndoView,
    checkpoint::CheckpointView,
    at::AtView,
    changes::ChangesView,
    merge::MergeView,
    error::ErrorView,
    status::StatusView,
}

/// The view of one of [`SPECS`], with the options that its name gives.
pub fn parse(spec: &Spec, options: &[u8]) -> Result<ParsedView> {
    let is_it = |(other, _): &(&Spec, _)| (other.name, other.subject) == (spec.name, spec.subject);
    SPECS
        .all()
        .zip(PARSERS)
        .find(is_it)
        .map_or(Err(rustix::io::Errno::NOENT.into()), |(_, parse)| parse(options))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_view_has_its_own_name_and_is_as_writable_as_its_spec_says() {
        for spec in SPECS.all() {
            assert_eq!(SPECS.of(spec.subject).filter(|other| other.name == spec.name).count(), 1);
            assert_eq!(parse(spec, b"").unwrap().writing().is_some(), spec.writable, "{spec:?}");
        }
    }
}
