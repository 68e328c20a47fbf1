use crate::Span;
use std::cell::{Cell, RefCell};
use std::sync::{Arc, mpsc};
use std::{io, thread};

/// How many threads one piece of work may leave behind. The next limit ends it.
const MOST_REPLAYS: usize = 8;

/// A limit on the compiler's work that a kernel has passed; the text names it.
///
/// Any index operation or set query can meet one, so it unwinds to the pipeline, which reports it
/// as an ordinary error. A program that cannot unwind goes through [`Limit::without_unwinding`].
#[derive(Debug)]
pub struct Limit(pub String);

/// A limit that an earlier run met.
#[derive(Clone)]
struct Met {
    /// The innermost [`Limit::catch`] round it, by the order of their starts.
    catch: Option<usize>,
    message: String,
    place: Span,
}

/// One run under [`Limit::without_unwinding`].
struct Run {
    started: usize,
    open: Vec<usize>,
    known: Vec<Met>,
    give_up: Box<dyn Fn(Met)>,
}

thread_local! {
    static RUN: RefCell<Option<Run>> = const { RefCell::new(None) };
    static PLACE: Cell<Span> = const { Cell::new(Span { first: 0, last: 0 }) };
}

impl Limit {
    pub fn exceeded(message: impl Into<String>) -> ! {
        let message = message.into();
        RUN.with_borrow(|run| {
            let Some(run) = run else { return };
            let (catch, message) = (run.open.last().copied(), message.clone());
            (run.give_up)(Met { catch, message, place: PLACE.get() });
            loop {
                thread::park();
            }
        });
        std::panic::resume_unwind(Box::new(Limit(message)))
    }

    /// The result of checked arithmetic on indices.
    pub fn exact<T>(result: Option<T>) -> T {
        match result {
            Some(value) => value,
            None => Limit::exceeded("index arithmetic does not fit in 64 bits"),
        }
    }

    /// Runs `work`, turning a limit that it meets into an error.
    pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Limit> {
        RUN.with_borrow_mut(|run| run.as_mut().map_or(Ok(()), Run::enter))?;
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        RUN.with_borrow_mut(|run| run.as_mut().and_then(|run| run.open.pop()));
        result.map_err(|payload| {
            *payload.downcast::<Limit>().unwrap_or_else(|other| std::panic::resume_unwind(other))
        })
    }

    /// Notes what this thread is reading.
    pub fn set_place(span: Span) {
        PLACE.set(span);
    }

    /// What it was reading when it met the limit that was just caught.
    pub fn place() -> Span {
        PLACE.get()
    }

    /// Runs `work`, which must start no threads and do the same each time, with no unwinding.
    ///
    /// A thread that meets a limit sleeps for good and keeps its memory. The work starts again on
    /// another, where the [`catch`](Limit::catch) round that limit fails at once.
    pub fn without_unwinding<T: Send + 'static>(
        stack_bytes: usize,
        work: impl Fn() -> T + Send + Sync + 'static,
    ) -> io::Result<Result<T, Limit>> {
        let (work, mut known, mut replays) = (Arc::new(work), Vec::<Met>::new(), 0);
        loop {
            let (end, ending) = mpsc::channel();
            let (work, so_far, end_early) = (work.clone(), known.clone(), end.clone());
            thread::Builder::new().stack_size(stack_bytes).spawn(move || {
                let give_up = Box::new(move |met| drop(end_early.send(Err(met))));
                RUN.set(Some(Run { started: 0, open: Vec::new(), known: so_far, give_up }));
                drop(end.send(Ok(work())));
            })?;
            let met = match ending.recv().map_err(io::Error::other)? {
                Ok(value) => return Ok(Ok(value)),
                Err(met) => met,
            };
            replays += 1;
            if met.catch.is_none() || replays > MOST_REPLAYS {
                return Ok(Err(Limit(met.message)));
            }
            // Those that started later were inside it, and will not start again.
            known.retain(|other| other.catch < met.catch);
            known.push(met);
        }
    }
}

impl Run {
    fn enter(&mut self) -> Result<(), Limit> {
        let number = self.started;
        self.started += 1;
        if let Some(met) = self.known.iter().find(|met| met.catch == Some(number)) {
            PLACE.set(met.place);
            return Err(Limit(met.message.clone()));
        }
        self.open.push(number);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_unwinding_each_catch_gives_what_it_gives_with() {
        fn caught(work: impl FnOnce() -> String) -> String {
            Limit::catch(work)
                .unwrap_or_else(|Limit(text)| format!("{text}@{}", Limit::place().last))
        }
        let fail = |text: &str, last| -> String {
            Limit::set_place(Span { first: 0, last });
            Limit::exceeded(text)
        };
        let work = move || {
            let nested = caught(|| caught(|| fail("inner", 1)) + &fail("outer", 2));
            [nested, caught(|| "fine".into()), caught(|| caught(|| fail("last", 3)) + "!")]
        };
        let expected = ["outer@2", "fine", "last@3!"];
        assert_eq!(work(), expected);
        assert_eq!(Limit::without_unwinding(1 << 20, work).unwrap().unwrap(), expected);
        let uncaught = Limit::without_unwinding(1 << 20, move || fail("bare", 0));
        assert_eq!(uncaught.unwrap().unwrap_err().0, "bare");
    }
}
