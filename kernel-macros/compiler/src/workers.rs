//! Threads for the compiler: deep stacks, every core, and no panic that escapes.

use crate::diagnostics::Diagnostic;
use crate::limits::STACK_BYTES;
use kernel_ir::{Limit, Span};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

/// Their stacks and heaps take 3 GB of addresses, which a cluster's `ulimit -v` still allows.
const MOST_THREADS: usize = 16;

pub struct Workers {
    idle_cores: AtomicUsize,
    /// A thread that waits or has ended frees its core, but has its stack until it is joined.
    spare_threads: AtomicUsize,
    times: Mutex<BTreeMap<&'static str, Duration>>,
}

impl Workers {
    /// Runs `work` on a thread with a deep stack.
    pub fn start<T: Send>(work: impl FnOnce(&Workers) -> T + Send) -> std::io::Result<T> {
        Workers::start_on(thread::available_parallelism().map_or(1, usize::from), work)
    }

    fn start_on<T: Send>(
        cores: usize,
        work: impl FnOnce(&Workers) -> T + Send,
    ) -> std::io::Result<T> {
        let (idle_cores, spare_threads) = ((cores - 1).into(), (MOST_THREADS - 1).into());
        let workers = Workers { idle_cores, spare_threads, times: Mutex::default() };
        thread::scope(|scope| spawn(scope, || work(&workers)).map(join))
    }

    /// Keeps all the work on the caller's thread, whose stack must be deep enough.
    pub fn alone() -> Workers {
        Workers { idle_cores: 0.into(), spare_threads: 0.into(), times: Mutex::default() }
    }

    /// Maps in order, on as many cores as are idle.
    pub fn map<I: Send, T: Send>(&self, items: Vec<I>, work: impl Fn(I) -> T + Sync) -> Vec<T> {
        let queue = Mutex::new(items.into_iter().enumerate());
        let next = || {
            let mut queue = queue.lock().expect("nothing panics under this lock");
            queue.next().map(|item| (item, queue.len()))
        };
        let mut done = thread::scope(|scope| {
            let (mut done, mut helpers) = (Vec::new(), Vec::new());
            let help = || {
                let taken = std::iter::from_fn(&next);
                let done: Vec<_> = taken.map(|((at, item), _)| (at, work(item))).collect();
                self.idle_cores.fetch_add(1, Relaxed);
                done
            };
            while let Some(((at, item), waiting)) = next() {
                // If a thread cannot start, this one does its share.
                let claimed = (0..waiting).take_while(|_| self.claim());
                helpers.extend(claimed.flat_map(|_| spawn(scope, help)));
                done.push((at, work(item)));
            }
            if helpers.is_empty() {
                return done;
            }
            self.idle_cores.fetch_add(1, Relaxed);
            for helper in helpers {
                done.extend(join(helper));
                self.spare_threads.fetch_add(1, Relaxed);
            }
            take_one(&self.idle_cores);
            done
        });
        done.sort_by_key(|result| result.0);
        done.into_iter().map(|result| result.1).collect()
    }

    /// Takes a thread and a core for it, or neither.
    fn claim(&self) -> bool {
        if !take_one(&self.spare_threads) {
            return false;
        }
        let has_core = take_one(&self.idle_cores);
        self.spare_threads.fetch_add(usize::from(!has_core), Relaxed);
        has_core
    }

    /// Times one pass, and reports a limit that it meets or a panic at `span`.
    pub fn pass<T>(
        &self,
        name: &'static str,
        span: Span,
        work: impl FnOnce() -> Result<T, Vec<Diagnostic>>,
    ) -> Result<T, Vec<Diagnostic>> {
        let start = Instant::now();
        let result = guarded(name, span, work);
        let mut times = self.times.lock().expect("nothing panics under this lock");
        *times.entry(name).or_default() += start.elapsed();
        result.map_err(|failure| vec![failure])?
    }

    /// The time spent in each pass, summed over threads.
    pub fn times(&self) -> BTreeMap<&'static str, Duration> {
        self.times.lock().expect("nothing panics under this lock").clone()
    }
}

/// Turns a limit or a panic in the pass called `name` into a diagnostic.
pub fn guarded<T>(name: &str, span: Span, work: impl FnOnce() -> T) -> Result<T, Diagnostic> {
    match catch_unwind(AssertUnwindSafe(|| Limit::catch(work))) {
        Ok(result) => result.map_err(|Limit(message)| Diagnostic::error(span, message)),
        Err(payload) => {
            let text = payload.downcast_ref::<String>().map(String::as_str);
            let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
            Err(Diagnostic::bug(span, format!("the `{name}` pass panicked: {text}")))
        }
    }
}

fn take_one(count: &AtomicUsize) -> bool {
    count.fetch_update(Relaxed, Relaxed, |n| n.checked_sub(1)).is_ok()
}

fn spawn<'s, T: Send + 's>(
    scope: &'s Scope<'s, '_>,
    work: impl FnOnce() -> T + Send + 's,
) -> std::io::Result<ScopedJoinHandle<'s, T>> {
    thread::Builder::new().name("kernel!".into()).stack_size(STACK_BYTES).spawn_scoped(scope, work)
}

fn join<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|payload| resume_unwind(payload))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostics::Severity;

    #[test]
    fn nested_maps_keep_their_order() {
        let rows = Workers::start(|workers| {
            workers.map((0..9).collect(), |i| workers.map((0..9).collect(), |j: i32| 9 * i + j))
        });
        assert_eq!(rows.unwrap().concat(), (0..81).collect::<Vec<_>>());
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn sixty_four_cores_leave_half_of_8_gb_of_addresses_free() {
        if std::env::var_os("MALLOC_ARENA_MAX").is_none_or(|heaps| heaps != "64") {
            // As many heaps as glibc makes on that many cores.
            let script = "ulimit -v 8000000; MALLOC_ARENA_MAX=64 exec $0 --exact $1";
            let mut child = std::process::Command::new("sh");
            child.args(["-ec", script]).arg(std::env::current_exe().unwrap());
            let output = child.arg(thread::current().name().unwrap()).output().unwrap();
            let said = String::from_utf8_lossy(&output.stdout);
            return assert!(said.contains(" 1 passed"), "{output:?}");
        }
        let turn = Mutex::new(());
        let has_room = |_| {
            thread::sleep(Duration::from_millis(20));
            let _turn = turn.lock().unwrap();
            std::hint::black_box(&mut Vec::<u8>::new()).try_reserve(4_000_000_000).is_ok()
        };
        let rows = Workers::start_on(64, |workers| {
            workers.map(vec![(); 16], |()| workers.map(vec![(); 8], has_room))
        });
        assert_eq!(rows.unwrap().concat(), [true; 128]);
    }

    #[test]
    fn limits_are_errors_and_panics_are_bugs() {
        let limit = guarded("lower", Span::default(), || Limit::exceeded("too deep")).unwrap_err();
        assert_eq!((limit.severity, &*limit.message), (Severity::Error, "too deep"));
        let bug = guarded("lower", Span::default(), || panic!("odd {}", 3)).unwrap_err();
        assert_eq!(
            (bug.severity, &*bug.message),
            (Severity::Bug, "the `lower` pass panicked: odd 3")
        );
    }
}
