//! Remembering the script that tuning chose, for a kernel, a device and a class of sizes.

use super::Kernel;
use crate::cache::{Cache, Key};
use crate::{Queue, Schedules, lock};
use serde::{Deserialize, Serialize};
use std::sync::{Mutex, OnceLock};

const RECORD_VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    script: String,
}

/// The winners that this process knows of, so that they hold even with no disk cache.
pub(super) struct Winners {
    /// Stands for the kernel's whole spec.
    fingerprint: OnceLock<Key>,
    known: Mutex<Vec<(Key, Option<String>)>>,
}

impl Winners {
    pub const fn new() -> Winners {
        Winners { fingerprint: OnceLock::new(), known: Mutex::new(Vec::new()) }
    }
}

/// Sizes are in one class when each has the same power of two below it.
fn class(sizes: impl Iterator<Item = i64>) -> Vec<Option<u32>> {
    sizes.map(i64::checked_ilog2).collect()
}

impl Kernel {
    fn class(&self, sizes: &[i64]) -> Vec<Option<u32>> {
        class(self.spec().program.sizes.iter().map(|var| sizes[var.0 as usize]))
    }

    fn record_key(&self, queue: &Queue, sizes: &[i64]) -> Key {
        let spec = self.spec();
        let kernel = self.winners.fingerprint.get_or_init(|| Key::new("spec", &[spec.to_bytes()]));
        let class = format!("{:?} {:?}", queue.schedules(), self.class(sizes));
        Key::new("tuning", &[kernel.name(), &queue.device().identity(), &class])
    }

    /// The script that won for sizes like these, if the kernel was ever tuned for them here.
    pub(super) fn winner(&self, queue: &Queue, sizes: &[i64]) -> Option<String> {
        if self.candidates(queue) == 1 && !cfg!(feature = "jit") {
            return None;
        }
        let key = self.record_key(queue, sizes);
        let mut known = lock(&self.winners.known);
        if let Some((_, winner)) = known.iter().find(|(other, _)| *other == key) {
            return winner.clone();
        }
        let bytes = Cache::of_user().load(&key);
        let record = bytes.and_then(|bytes| postcard::from_bytes::<Record>(&bytes).ok());
        let winner = record.filter(|record| record.version == RECORD_VERSION).map(|r| r.script);
        known.push((key, winner.clone()));
        winner
    }

    /// The variant that the kernel's tuning file gives for this device and sizes like these.
    pub(super) fn checked_in(&self, queue: &Queue, sizes: &[i64]) -> Option<usize> {
        let (spec, on_gpu) = (self.spec(), queue.schedules() == Schedules::Gpu);
        let serving = spec.tuned.iter().find(|tuned| {
            spec.variants[tuned.variant].is_for(on_gpu)
                && class(tuned.sizes.iter().copied()) == self.class(sizes)
                && tuned.device == queue.device().model()
        });
        serving.map(|tuned| tuned.variant)
    }

    pub(super) fn remember(&self, queue: &Queue, sizes: &[i64], script: &str) {
        let (key, script) = (self.record_key(queue, sizes), script.to_owned());
        let record = Record { version: RECORD_VERSION, script };
        if let Ok(bytes) = postcard::to_stdvec(&record) {
            Cache::of_user().store(&key, &bytes);
        }
        let mut known = lock(&self.winners.known);
        known.retain(|(other, _)| *other != key);
        known.push((key, Some(record.script)));
        drop(known);
        lock(&self.plans).clear();
    }
}
