//! What the model checker needs in place of types that it cannot see into.

use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::{Arc, Mutex};

use arc_swap::Guard;
use loom::sync::atomic::AtomicUsize;

/// It keeps every value, so that a load may give a stale one. That is weaker than the real type.
pub(crate) struct ArcSwap<T> {
    /// The checker does not see this lock, so it orders nothing.
    values: Mutex<Vec<Arc<T>>>,
    current: AtomicUsize,
}

impl<T> ArcSwap<T> {
    pub fn from_pointee(value: T) -> Self {
        Self { values: Mutex::new(vec![Arc::new(value)]), current: AtomicUsize::new(0) }
    }

    pub fn load(&self) -> Guard<Arc<T>> {
        Guard::from_inner(self.value(self.current.load(Acquire)))
    }

    pub fn swap(&self, value: Arc<T>) -> Arc<T> {
        let mut values = self.values.lock().unwrap();
        let place = values.len();
        values.push(value);
        drop(values);
        self.value(self.current.swap(place, AcqRel))
    }

    fn value(&self, place: usize) -> Arc<T> {
        self.values.lock().unwrap()[place].clone()
    }
}
