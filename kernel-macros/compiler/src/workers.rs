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

pub struct Workers {
    idle_cores: AtomicUsize,
    times: Mutex<BTreeMap<&'static str, Duration>>,
}

impl Workers {
    /// Runs `work` on a thread with a deep stack.
    pub fn start<T: Send>(work: impl FnOnce(&Workers) -> T + Send) -> std::io::Result<T> {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers = Workers { idle_cores: (cores - 1).into(), times: Mutex::default() };
        thread::scope(|scope| spawn(scope, || work(&workers)).map(join))
    }

    /// Keeps all the work on the caller's thread, whose stack must be deep enough.
    pub fn alone() -> Workers {
        Workers { idle_cores: 0.into(), times: Mutex::default() }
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
                let claim = |_: &usize| {
                    self.idle_cores.fetch_update(Relaxed, Relaxed, |n| n.checked_sub(1)).is_ok()
                };
                // If a thread cannot start, this one does its share.
                helpers.extend((0..waiting).take_while(claim).flat_map(|_| spawn(scope, help)));
                done.push((at, work(item)));
            }
            if helpers.is_empty() {
                return done;
            }
            self.idle_cores.fetch_add(1, Relaxed);
            done.extend(helpers.into_iter().flat_map(join));
            let _ = self.idle_cores.fetch_update(Relaxed, Relaxed, |n| n.checked_sub(1));
            done
        });
        done.sort_by_key(|result| result.0);
        done.into_iter().map(|result| result.1).collect()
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
