//! Lets SQLite open a database by `/proc/self/fd`.
//!
//! It would resolve that link to a real path. If the state directory lies under the mount, as when
//! a home directory is mounted in place, the daemon would then enter its own mount.

use std::ffi::{CStr, c_char, c_int};
use std::sync::Once;

use rusqlite::ffi;

const NAME: &CStr = c"lensfs";

/// The name of SQLite's usual layer for files, but for taking paths as they are.
pub fn name() -> &'static CStr {
    static REGISTERED: Once = Once::new();
    // SAFETY: the default layer is a static that SQLite always has on Unix. Its copy is never
    // freed, as registering requires.
    REGISTERED.call_once(|| unsafe {
        let usual = *ffi::sqlite3_vfs_find(std::ptr::null());
        let layer =
            ffi::sqlite3_vfs { zName: NAME.as_ptr(), xFullPathname: Some(copy_path), ..usual };
        ffi::sqlite3_vfs_register(Box::leak(Box::new(layer)), 0);
    });
    NAME
}

unsafe extern "C" fn copy_path(
    _: *mut ffi::sqlite3_vfs,
    path: *const c_char,
    room: c_int,
    out: *mut c_char,
) -> c_int {
    // SAFETY: SQLite passes a C string, and a buffer of `room` bytes.
    unsafe {
        let length = CStr::from_ptr(path).count_bytes() + 1;
        if length > room as usize {
            return ffi::SQLITE_CANTOPEN;
        }
        std::ptr::copy_nonoverlapping(path, out, length);
    }
    ffi::SQLITE_OK
}
