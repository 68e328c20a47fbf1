//! Spreads a range of groups over the cores.

use crate::backend::stack;
use crate::error::Result;
use crate::{Error, ErrorKind};
use rayon_core::{ThreadPool, ThreadPoolBuilder};
use std::convert::Infallible;
use std::mem::transmute;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvError, Sender, channel};
use std::time::Instant;

/// Below this much work, waking other threads costs more than it saves.
const ALONE_NANOSECONDS: u64 = 40_000;

/// Enough pieces that a thread which starts late or is interrupted holds nobody up.
const PIECES_PER_THREAD: usize = 16;

type Work<'a> = &'a (dyn Fn(usize, usize) + Sync);

fn pool() -> Result<&'static ThreadPool> {
    static POOL: OnceLock<ThreadPool> = OnceLock::new();
    if let Some(pool) = POOL.get() {
        return Ok(pool);
    }
    let builder = ThreadPoolBuilder::new().thread_name(|n| format!("kernel-host-{n}"));
    let pool = builder.build().map_err(|error| {
        Error::new(ErrorKind::Driver, format!("the host's threads did not start: {error}"))
    })?;
    Ok(POOL.get_or_init(|| pool))
}

/// Runs `work` on pieces of `0..count`, and returns when all are done. It needs `stack_bytes` of
/// stack, which the caller has.
pub(super) fn spread(count: usize, stack_bytes: usize, work: Work) -> Result<()> {
    if count == 1 {
        work(0, 1);
        return Ok(());
    }
    let pool = pool()?;
    let threads = pool.current_num_threads().min(count).min(stack::most_at_once(stack_bytes));
    let piece = count.div_ceil(threads * PIECES_PER_THREAD);
    let next = AtomicUsize::new(0);
    let take_pieces = || {
        while let first = next.fetch_add(piece, Relaxed)
            && first < count
        {
            work(first, count.min(first + piece));
        }
    };
    // A thread that gets no stack leaves its pieces to the others.
    let help = || _ = stack::on_own(stack_bytes, take_pieces);
    let mut helpers = Helpers::new();
    for _ in 1..threads {
        // SAFETY: `helpers` is dropped before `help` and all that it borrows.
        unsafe { helpers.spawn(pool, &help) };
    }
    take_pieces();
    Ok(())
}

/// Jobs in a pool, which this waits for when it is dropped.
///
/// A `rayon` scope would not do. If the caller is a thread of the user's own pool, it runs that
/// pool's other jobs as it waits, and a launch among them waits for the locks that this one holds.
struct Helpers {
    running: Option<Sender<Infallible>>,
    ended: Receiver<Infallible>,
}

struct Job(*const (dyn Fn() + Sync));

// SAFETY: it stands for a reference to something `Sync`.
unsafe impl Send for Job {}

impl Helpers {
    fn new() -> Helpers {
        let (running, ended) = channel();
        Helpers { running: Some(running), ended }
    }

    /// # Safety
    /// `self` must be dropped before `job` is.
    unsafe fn spawn(&mut self, pool: &ThreadPool, job: &(dyn Fn() + Sync)) {
        // SAFETY: only the lifetime changes.
        let job = Job(unsafe { transmute::<&(dyn Fn() + Sync), &'static (dyn Fn() + Sync)>(job) });
        let running = self.running.clone();
        pool.spawn(move || {
            let (_running, job) = (running, job);
            // SAFETY: `drop` waits until `_running` is gone.
            unsafe { (*job.0)() }
        });
    }
}

impl Drop for Helpers {
    fn drop(&mut self) {
        self.running = None;
        let Err(RecvError) = self.ended.recv();
    }
}

/// What a group of one function cost last time, in picoseconds.
pub(super) struct Pace(AtomicU64);

impl Pace {
    pub fn new() -> Pace {
        Pace(u64::MAX.into())
    }

    /// As [`spread`], but stays on this thread if the work promises to be short.
    pub fn run(&self, count: usize, stack_bytes: usize, work: Work) -> Result<()> {
        let expected = self.0.load(Relaxed).saturating_mul(count as u64) / 1000;
        let start = Instant::now();
        let mut done = 0;
        if expected < ALONE_NANOSECONDS {
            // Groups cost more at other sizes, so a first part tests the promise.
            done = count.div_ceil(PIECES_PER_THREAD);
            work(0, done);
            if done < count && start.elapsed().as_nanos() < (ALONE_NANOSECONDS / 4).into() {
                work(done, count);
                done = count;
            }
        }
        let mut threads = 1;
        if done < count {
            spread(count - done, stack_bytes, &|first, end| work(done + first, done + end))?;
            // In a short launch most of the time went on waking the others, not on work.
            if start.elapsed().as_nanos() >= ALONE_NANOSECONDS.into() {
                threads = pool()?.current_num_threads().min(count) as u128;
            }
        }
        let picoseconds = start.elapsed().as_nanos() * 1000 * threads / count as u128;
        self.0.store(picoseconds as u64, Relaxed);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn a_caller_in_another_pool_runs_none_of_its_jobs_while_it_waits() {
        let (pool, order) =
            (ThreadPoolBuilder::new().num_threads(1).build().unwrap(), AtomicUsize::new(0));
        let step = |expected| assert_eq!(order.fetch_add(1, Relaxed), expected);
        pool.scope(|scope| {
            scope.spawn(|_| step(2));
            let job = || {
                std::thread::sleep(Duration::from_millis(20));
                step(0);
            };
            let mut helpers = Helpers::new();
            // SAFETY: `helpers` is dropped next.
            unsafe { helpers.spawn(super::pool().unwrap(), &job) };
            drop(helpers);
            step(1);
        });
    }
}
