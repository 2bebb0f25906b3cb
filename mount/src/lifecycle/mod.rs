//! The life of a mount: making it, finding it, and leaving nothing behind when it ends.

mod cleaner;
pub mod mounted;
pub mod namespace;
pub mod table;
pub mod unmount;
