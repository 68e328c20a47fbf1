//! Tuning beyond a kernel's own candidates: the cost model's best drafts, then the neighbours of
//! whichever is fastest, then a race between the leaders.

use super::trial::{Trial, median};
use super::tune::progress;
use super::{Arg, Candidate, Kernel, Tuning};
use crate::error::Result;
use crate::{Error, ErrorKind, Queue, lock};
use indicatif::ProgressBar;
use kernel_compiler::jit::Request;
use kernel_compiler::tuning_file;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

/// The shares of the budget after which drafting, timing drafts and timing neighbours end.
const DRAFTING: f64 = 0.2;
const DRAFTS: f64 = 0.55;
const NEIGHBOURS: f64 = 0.9;
const MOST_DRAFTS: usize = 36;
/// A script is not run if its estimate is this many times the best draft's.
const ESTIMATE_MARGIN: f64 = 10.0;
/// A schedule gets no more launches while each has taken this many times the best time.
const HOPELESS: f64 = 1.5;
/// The race's schedules besides the untuned one, and its rounds.
const FINALISTS: usize = 3;
const ROUNDS: std::ops::RangeInclusive<usize> = 5..=41;
/// The untuned schedule wins unless another takes under this share of its time.
const CLEAR_GAIN: f64 = 0.97;

/// What was tuned, as a tuning file needs to know.
#[derive(Clone, Debug)]
pub(super) struct Subject {
    request: Request,
    device: String,
    sizes: Vec<(String, i64)>,
}

struct Search<'s, 'a> {
    own: &'s Kernel,
    request: &'s Request,
    /// Of its own, so that the user's queue keeps no scratch memory of the losers.
    queue: Queue,
    sizes: &'s [i64],
    trial: Trial<'a>,
    start: Instant,
    budget: Duration,
    progress: ProgressBar,
    /// The kernel's own, then those found, each with its kernel while it can still win.
    candidates: Vec<(Candidate, Option<Kernel>)>,
    seen: BTreeSet<String>,
    /// Of the model's best draft.
    least_cycles: f64,
}

/// Maps in order on every core, and leaves out the items that have not started by the deadline.
fn in_parallel<I: Send, T: Send>(
    items: Vec<I>,
    deadline: Instant,
    work: impl Fn(I) -> T + Sync,
) -> Vec<T> {
    let (helpers, done) = (cores().min(items.len()), Mutex::new(Vec::new()));
    let items = Mutex::new(items.into_iter().enumerate());
    let next = || lock(&items).next().filter(|_| Instant::now() < deadline);
    let take_items = || {
        for (at, item) in std::iter::from_fn(next) {
            let result = work(item);
            lock(&done).push((at, result));
        }
    };
    thread::scope(|scope| {
        // A thread that cannot start leaves its share to the others.
        (1..helpers).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, take_items)));
        take_items();
    });
    let mut done = std::mem::take(&mut *lock(&done));
    done.sort_by_key(|each| each.0);
    done.into_iter().map(|each| each.1).collect()
}

fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

impl Kernel {
    pub(super) fn search(&self, queue: &Queue, args: &[Arg], sizes: &[i64]) -> Result<Tuning> {
        let (start, budget, program) = (Instant::now(), queue.tuning_time, &self.spec().program);
        let mut trial = Trial::new(program, args)?;
        let Some(request) = self.request(queue) else {
            return self.time_candidates(queue, &mut trial);
        };
        let drafts = request.drafts(sizes, start + budget.mul_f64(DRAFTING));
        let drafts = drafts.map_err(Error::compiling)?;
        let mut tuning = match drafts.is_empty() {
            true => self.time_candidates(queue, &mut trial)?,
            false => {
                let template = "tuning {prefix} {bar:30} {elapsed} {msg}";
                let search = Search {
                    own: self,
                    request: &request,
                    queue: queue.sibling()?,
                    sizes,
                    trial,
                    start,
                    budget,
                    progress: progress(template, &program.name, budget.as_millis() as u64),
                    candidates: Vec::new(),
                    seen: BTreeSet::new(),
                    least_cycles: f64::INFINITY,
                };
                search.run(drafts)?
            }
        };
        let named =
            |var: &kernel_ir::Var| (program.vars.name(*var).to_owned(), sizes[var.0 as usize]);
        let (device, sizes) = (queue.device().model(), program.sizes.iter().map(named).collect());
        tuning.subject = Some(Subject { request, device, sizes });
        Ok(tuning)
    }
}

impl Search<'_, '_> {
    fn run(mut self, mut drafts: Vec<String>) -> Result<Tuning> {
        let (own, queue, args) = (self.own, &self.queue, self.trial.args());
        // Planning builds the source, and any error comes again when the candidate is timed.
        let build = |number| drop(own.scratch_bytes(&queue.with_candidate(number), &args));
        in_parallel((0..own.candidates(queue)).collect(), self.after(DRAFTS), build);
        self.progress.finish_and_clear();
        let timed = own.time_candidates(queue, &mut self.trial)?.candidates;
        self.progress.reset();
        self.seen.extend(timed.iter().map(|candidate| candidate.script.clone()));
        self.candidates.extend(timed.into_iter().map(|candidate| (candidate, None)));

        drafts.truncate(MOST_DRAFTS);
        self.least_cycles = self.compile(&drafts[0]).map_or(f64::INFINITY, |(_, cycles)| cycles);
        drafts.splice(0..0, own.winner(&self.queue, self.sizes));
        self.try_all(drafts, self.after(DRAFTS), false);

        let mut explored = BTreeSet::new();
        while Instant::now() < self.after(NEIGHBOURS)
            && let Some(&centre) = self.leaders().iter().find(|at| !explored.contains(*at))
        {
            let around = self.request.neighbours(&self.candidates[centre].0.script);
            if !self.try_all(around.map_err(Error::compiling)?, self.after(NEIGHBOURS), true) {
                explored.insert(centre);
            }
        }
        self.race()
    }

    fn after(&self, share: f64) -> Instant {
        self.start + self.budget.mul_f64(share)
    }

    /// The fastest few, in order.
    fn leaders(&self) -> Vec<usize> {
        let times = self.candidates.iter().zip(0..);
        let mut times =
            Vec::from_iter(times.filter_map(|(c, at)| Some((c.0.time.clone().ok()?, at))));
        times.sort();
        times.into_iter().take(FINALISTS).map(|each| each.1).collect()
    }

    fn best_time(&self) -> Duration {
        let times = self.candidates.iter().filter_map(|each| each.0.time.clone().ok());
        times.min().expect("one of the kernel's own candidates has a time")
    }

    /// With its estimate, unless the verifier refuses the script.
    fn compile(&self, script: &str) -> Option<(Kernel, f64)> {
        let compiled = self.request.compile_script(script);
        if let Err(failure) = &compiled
            && failure.is_bug
        {
            self.progress.suspend(|| {
                eprintln!("warning: tuning passes over a schedule: {}", failure.message)
            });
        }
        let spec = compiled.ok()?;
        let cycles =
            spec.variants[0].estimate.as_ref()?.time(&self.request.machine, self.sizes).cycles;
        Some((Kernel::from_spec(spec), cycles))
    }

    /// Builds a batch on every core, and then times it with the cores quiet. It says whether it
    /// stopped `at_a_gain`.
    fn try_all(&mut self, scripts: Vec<String>, deadline: Instant, at_a_gain: bool) -> bool {
        let (mut scripts, before) = (scripts.into_iter(), self.best_time());
        while Instant::now() < deadline {
            let fresh = scripts.by_ref().filter(|script| self.seen.insert(script.clone()));
            let batch = Vec::from_iter(fresh.take(cores().max(4)));
            if batch.is_empty() {
                break;
            }
            let args = self.trial.args();
            let build = |script: String| {
                let (kernel, cycles) = self.compile(&script)?;
                (cycles <= ESTIMATE_MARGIN * self.least_cycles).then_some(())?;
                let built = kernel.scratch_bytes(&self.queue, &args);
                Some((script, built.map(|_| kernel)))
            };
            for (script, kernel) in in_parallel(batch, deadline, build).into_iter().flatten() {
                if Instant::now() < self.after(NEIGHBOURS) {
                    self.add(script, kernel);
                }
            }
            if at_a_gain && self.best_time() < before.mul_f64(CLEAR_GAIN) {
                return true;
            }
        }
        false
    }

    fn add(&mut self, script: String, kernel: Result<Kernel>) {
        let hopeless = self.best_time().mul_f64(HOPELESS);
        let time = kernel.as_ref().map_err(Error::clone).and_then(|kernel| {
            // The first launch also pays for loading the code and touching the scratch memory.
            match self.trial.time_once(kernel, &self.queue)? {
                first if first > hopeless * 4 && first > self.budget / 50 => Ok(first),
                _ => self.trial.time(kernel, &self.queue, hopeless),
            }
        });
        self.candidates.push((Candidate { script, time }, kernel.ok()));
        let (count, best) = (self.candidates.len(), self.best_time());
        self.progress.set_position(self.start.elapsed().as_millis() as u64);
        self.progress.set_message(format!("{count} schedules, the fastest {best:.2?}"));
    }

    fn time_once(&self, at: usize) -> Result<Duration> {
        match &self.candidates[at].1 {
            Some(kernel) => self.trial.time_once(kernel, &self.queue),
            None => self.trial.time_once(self.own, &self.queue.with_candidate(at)),
        }
    }

    /// The leaders whose results are right. The kernel's own candidates were checked before.
    fn finalists(&mut self) -> Vec<usize> {
        let mut checked = BTreeSet::new();
        while let Some(&at) = self.leaders().iter().find(|at| !checked.contains(*at)) {
            checked.insert(at);
            if let (candidate, Some(kernel)) = &mut self.candidates[at]
                && let Err(error) = self.trial.check(kernel, &self.queue)
            {
                candidate.time = Err(error);
            }
        }
        self.leaders()
    }

    /// The least of many noisy times flatters its schedule, so the leaders run again, in turns.
    fn race(mut self) -> Result<Tuning> {
        let (own, variants) = (self.own, self.own.variants(self.queue.choice));
        let order = own.untuned_order(&self.queue, self.sizes);
        let mut numbers = order.iter().map(|variant| variants.partition_point(|v| v < variant));
        let untuned = numbers.find(|number| self.candidates[*number].0.time.is_ok());
        let mut runners = self.finalists();
        runners.extend(untuned.filter(|untuned| !runners.contains(untuned)));

        let mut times = vec![Vec::new(); runners.len()];
        while times[0].len() < *ROUNDS.start()
            || times[0].len() < *ROUNDS.end() && Instant::now() < self.after(1.0)
        {
            for (at, times) in runners.iter().zip(&mut times) {
                times.push(self.time_once(*at)?);
            }
        }
        let results = Vec::from_iter(times.into_iter().map(median).zip(runners));
        results.iter().for_each(|(time, at)| self.candidates[*at].0.time = Ok(*time));
        let handicapped = |(time, at): &&(Duration, usize)| {
            if Some(*at) == untuned { time.mul_f64(CLEAR_GAIN) } else { *time }
        };
        let winner = results.iter().min_by_key(handicapped).expect("someone runs").1;

        let mut candidates =
            Vec::from_iter(self.candidates.into_iter().map(|each| each.0).zip(0..));
        let rank = |(candidate, at): &(Candidate, usize)| {
            (*at != winner, candidate.time.clone().unwrap_or(Duration::MAX))
        };
        candidates[variants.len()..].sort_by_key(rank);
        let candidates = candidates.into_iter().map(|each| each.0).collect();
        Ok(Tuning { candidates, winner: winner.min(variants.len()), subject: None })
    }
}

impl Tuning {
    /// Puts the winner in the file that a kernel's `#[tuned("…")]` names, with the feature `jit`.
    ///
    /// It replaces the entry for the same kernel, device and class of sizes, and the kernel's stale
    /// entries. The others stay. A file that it cannot read is an error, and is left as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let Some(Subject { request, device, sizes }) = &self.subject else {
            return Err(Error::new(ErrorKind::Unsupported, "the kernel's text is not known"));
        };
        let entry = request.entry(device, sizes, &self.candidates[self.winner].script);
        let (entry, path) = (entry.map_err(Error::compiling)?, path.as_ref());
        let failed = |problem: String| {
            Error::new(ErrorKind::File, format!("`{}` {problem}", path.display()))
        };
        let update = || -> io::Result<Result<()>> {
            use io::{Read, Seek, Write};
            let mut options = fs::OpenOptions::new();
            let mut file =
                options.read(true).write(true).create(true).truncate(false).open(path)?;
            // Other threads and ranks may be saving too.
            file.lock()?;
            let mut old = String::new();
            file.read_to_string(&mut old)?;
            let new = match tuning_file::with_entry(old.trim_start_matches('\u{feff}'), entry) {
                Ok(new) => new,
                Err(problem) => return Ok(Err(failed(problem))),
            };
            let mut replace = |text: &str| {
                file.rewind()?;
                file.write_all(text.as_bytes())?;
                file.set_len(text.len() as u64)
            };
            replace(&new).or_else(|error| replace(&old).and(Err(error))).map(Ok)
        };
        update().map_err(|error| failed(format!("cannot be updated: {error}")))?
    }
}
