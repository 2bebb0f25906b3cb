//! Where lensfs says what went wrong, and with `LENSFS_LOG=debug` what each request did.

use std::fs::File;

use lensfs_text::scan;
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

/// To standard error if there is no file.
pub fn start(file: Option<File>) {
    let chosen = std::env::var("LENSFS_LOG").ok().filter(|levels| !levels.is_empty());
    let chosen = chosen.and_then(|levels| levels.parse::<Targets>().ok());
    let chosen = chosen.unwrap_or_else(|| Targets::new().with_default(Level::WARN));
    // Unless it is asked for by name, fuser would tell of each request a second time.
    let levels = Targets::new().with_target("fuser", Level::ERROR);
    // And lsp_server would log the whole text of each file that a server is sent.
    let levels = levels.with_target("lsp_server", Level::ERROR).with_targets(chosen.clone());
    let levels =
        levels.with_default(chosen.default_level().map_or(LevelFilter::OFF, LevelFilter::from));
    let writer = file.map_or_else(|| BoxMakeWriter::new(std::io::stderr), BoxMakeWriter::new);
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(writer);
    tracing_subscriber::registry().with(lines).with(levels).init();
    // A panic's message may quote a file.
    std::panic::set_hook(Box::new(|panic| {
        let message = panic.to_string().into_bytes();
        tracing::error!("{}", scan::show_line(&scan::mask(&message, &scan::secrets(&message))));
    }));
}
