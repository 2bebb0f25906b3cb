//! Telling the hook what processes outside our pid namespace do. Their thread is given as 0.

use super::Real;
use crate::hook::Sign;

impl Real {
    pub fn note_created(&self, thread: u32) {
        if thread == 0 {
            self.hook.note_unseen(Sign::Created);
        }
    }

    pub fn note_closed(&self, thread: u32, handle: u64, owner: u64) {
        if thread == 0
            && let Ok(file) = self.files.get(handle)
        {
            self.hook.note_unseen(Sign::Closed { owner, was_writable: file.writable });
        }
    }
}
