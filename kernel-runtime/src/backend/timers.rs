use crate::lock;
use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

/// A stream's open timers. Each starts at its first command, so that builds are not timed.
pub(super) struct Timers<Mark> {
    next: AtomicU64,
    count: AtomicUsize,
    open: Mutex<HashMap<u64, Option<Mark>>>,
}

impl<Mark> Timers<Mark> {
    pub fn new() -> Self {
        Timers { next: 0.into(), count: 0.into(), open: Mutex::default() }
    }

    pub fn any_open(&self) -> bool {
        self.count.load(Relaxed) > 0
    }

    pub fn open(&self) -> u64 {
        let timer = self.next.fetch_add(1, Relaxed);
        lock(&self.open).insert(timer, None);
        self.count.fetch_add(1, Relaxed);
        timer
    }

    /// Gives a starting mark to each timer that has none.
    pub fn begin<E>(&self, mark: impl Fn() -> Result<Mark, E>) -> Result<(), E> {
        if self.any_open() {
            for start in lock(&self.open).values_mut().filter(|start| start.is_none()) {
                *start = Some(mark()?);
            }
        }
        Ok(())
    }

    /// The starting mark, if there was any command.
    pub fn close(&self, timer: u64) -> Option<Mark> {
        self.count.fetch_sub(1, Relaxed);
        lock(&self.open).remove(&timer).flatten()
    }
}
