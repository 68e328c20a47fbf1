//! Keeping an array on borrowed memory inside its guard.
//!
//! A guard hands out `&mut Array`, so `mem::swap` can move the array out, and the guard can then be
//! leaked. An array on a loan therefore works only at the address where its guard put it, which
//! nothing can reach once the borrow has ended.

use super::Array;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The one address at which an array works, or 0 once its guard is gone.
#[derive(Clone, Default)]
pub(super) struct Home(Arc<AtomicUsize>);

impl Home {
    pub fn is(&self, array: &super::RawArray) -> bool {
        self.0.load(Relaxed) == std::ptr::from_ref(array).addr()
    }
}

/// It has no lifetime, so that dropping a guard round it does not count as a use of the borrow.
pub(super) struct Housed<T, S, L> {
    pub array: Box<Array<T, S, L>>,
    home: Option<Home>,
}

impl<T, S, L> Housed<T, S, L> {
    pub fn new(array: Array<T, S, L>) -> Self {
        let mut array = Box::new(array);
        let address = std::ptr::from_ref(&array.raw).addr();
        let home = array.raw.buffer.is_lent().then(|| Home(Arc::new(address.into())));
        if home.is_none() {
            array.raw.buffer.mark_aliased();
        }
        array.raw.home.clone_from(&home);
        Housed { array, home }
    }
}

impl<T, S, L> Drop for Housed<T, S, L> {
    fn drop(&mut self) {
        self.home.iter().for_each(|home| home.0.store(0, Relaxed));
    }
}
