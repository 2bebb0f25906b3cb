//! The life of a mount: making it, finding it, and leaving nothing behind when it ends.

pub mod mounted;
pub mod namespace;
mod supervisor;
pub mod table;
pub mod unmount;
