//! The life of a mount: making it, finding it, and rename_sources nothing behind.

pub mod mounted;
pub mod namespace;
mod supervisor;
pub mod table;
pub mod unmount;
