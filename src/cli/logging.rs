//! Where a long-lived process says what went wrong.

use std::fs::File;
use std::path::PathBuf;

use crate::limits::MIB;
use crate::scan;
use crate::workspace::Storage;

pub const FILE_NAME: &str = "log";

pub struct LogFile {
    pub file: File,
    pub shown: PathBuf,
}

/// `None` if there is no state directory.
pub fn open(storage: &Storage) -> Option<LogFile> {
    let state = storage.state().ok()?;
    let file = state.open(FILE_NAME, File::options().append(true)).ok()?;
    if file.metadata().ok()?.len() > MIB as u64 {
        file.set_len(0).ok()?;
    }
    Some(LogFile { file, shown: state.shown.join(FILE_NAME) })
}

/// To standard error if there is no file. `LENSFS_LOG` sets the level.
pub fn start(file: Option<File>) {
    let mut logger = env_logger::Builder::from_env(
        env_logger::Env::new().filter_or("LENSFS_LOG", "warn,fuser=error"),
    );
    if let Some(file) = file {
        logger.target(env_logger::Target::Pipe(Box::new(file)));
    }
    logger.init();
    // A panic's message may quote a file.
    std::panic::set_hook(Box::new(|panic| {
        let message = panic.to_string().into_bytes();
        log::error!("{}", scan::show_line(&scan::mask(&message, &scan::secrets(&message))));
    }));
}
