//! The epochs by which removed rows are freed. A forked child needs its own: in its parent's, a
//! thread that it lacks may be pinned for ever.

use std::cell::RefCell;

use crossbeam_epoch::{Collector, Guard, LocalHandle};

use crate::base::process::{Origin, PerProcess};

fn register() -> (Origin, LocalHandle) {
    static COLLECTOR: PerProcess<Collector> = PerProcess::new();
    (Origin::this_process(), COLLECTOR.get().register())
}

/// Keeps every row that this thread finds from being freed, until the guard is dropped.
#[inline]
pub(super) fn pin() -> Guard {
    thread_local!(static HANDLE: RefCell<(Origin, LocalHandle)> = RefCell::new(register()));
    let pin_with = |handle: &RefCell<(Origin, LocalHandle)>| {
        if handle.borrow().0.is_inherited() {
            // Dropping it would touch the parent's collector.
            std::mem::forget(handle.replace(register()));
        }
        handle.borrow().1.pin()
    };
    // A thread that is ending has lost its handle.
    HANDLE.try_with(pin_with).unwrap_or_else(|_| register().1.pin())
}
