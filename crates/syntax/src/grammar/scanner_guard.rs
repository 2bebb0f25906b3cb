//! Keeps a grammar's scanner from overrunning tree-sitter's buffer for its state.
//!
//! Several scanners write a few bytes too many for deep nesting or long here-document names, as
//! YAML's does at 254 levels, and tree-sitter then aborts the process. So the parser is given a
//! copy of the grammar whose scanner saves its state into a buffer with room to spare.

use std::cell::Cell;
use std::ffi::{c_char, c_uint, c_void};
use std::mem::{MaybeUninit, offset_of};

const STATE_BYTES: usize = 1024;

type Save = unsafe extern "C" fn(*mut c_void, *mut c_char) -> c_uint;

/// `TSLanguage`, as tree-sitter's ABI 15 lays it out. ABI 14 ends before `name`.
#[repr(C)]
struct RawGrammar {
    counts: [u32; 9],
    longest_alias_sequence: u16,
    tables_and_lexers: [*const c_void; 15],
    keyword_token: u16,
    scanner: [*const c_void; 5],
    save: Option<Save>,
    restore_and_primary_states: [*const c_void; 2],
    name: *const c_char,
    reserved_words: *const c_void,
    reserved_set_size: u16,
    supertype_count: u32,
    supertype_tables: [*const c_void; 3],
    version: [u8; 3],
}

thread_local! {
    /// The real function of the grammar that this thread is parsing with.
    static SAVE: Cell<Option<Save>> = const { Cell::new(None) };
    static OVERRAN: Cell<bool> = const { Cell::new(false) };
}

pub struct GuardedGrammar {
    pub grammar: tree_sitter::Language,
    save: Option<Save>,
}

impl GuardedGrammar {
    /// Leaks the copy, so it is for once a grammar.
    pub fn new(grammar: tree_sitter::Language) -> GuardedGrammar {
        let size = match grammar.abi_version() {
            14 => offset_of!(RawGrammar, name),
            15 => size_of::<RawGrammar>(),
            other => panic!("the layout of tree-sitter's ABI {other} is not known"),
        };
        let copy = Box::leak(Box::new(MaybeUninit::<RawGrammar>::zeroed())).as_mut_ptr();
        // SAFETY: a grammar is a constant of that many bytes, and all that it points to is
        // constant too. Zeros are valid for the rest, and the copy is never freed.
        unsafe {
            std::ptr::copy_nonoverlapping(grammar.into_raw().cast::<u8>(), copy.cast(), size);
            let save = (*copy).save;
            (*copy).save = save.map(|_| save_with_room as Save);
            GuardedGrammar { grammar: tree_sitter::Language::from_raw(copy.cast()), save }
        }
    }

    /// Runs one parse with this grammar. `None` if the scanner's state outgrew the buffer.
    pub fn run<T>(&self, parse: impl FnOnce() -> T) -> Option<T> {
        SAVE.set(self.save);
        let result = parse();
        (!OVERRAN.take()).then_some(result)
    }
}

unsafe extern "C" fn save_with_room(scanner: *mut c_void, buffer: *mut c_char) -> c_uint {
    let mut room = MaybeUninit::<[u64; STATE_BYTES / 2]>::uninit();
    // SAFETY: `run` set the function that belongs to this scanner.
    let length = SAVE.get().map_or(0, |save| unsafe { save(scanner, room.as_mut_ptr().cast()) });
    if length as usize > STATE_BYTES {
        OVERRAN.set(true);
        return 0;
    }
    // SAFETY: tree-sitter's buffer holds `STATE_BYTES`.
    unsafe { std::ptr::copy_nonoverlapping(room.as_ptr().cast(), buffer, length as usize) };
    length
}
