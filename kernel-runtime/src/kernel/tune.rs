//! Timing a kernel's candidates, and choosing the winner.

use super::sizes::Arguments;
use super::trial::Trial;
use super::{Arg, Kernel};
use crate::error::Result;
use crate::{Error, Queue};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::fmt;
use std::time::Duration;

/// What `tune` found. Its `Display` is a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuning {
    /// The kernel's own, in the order that [`Queue::with_candidate`] numbers them. Those that a
    /// search found follow, from the fastest.
    pub candidates: Vec<Candidate>,
    /// The number of the fastest.
    pub winner: usize,
    #[cfg(feature = "jit")]
    pub(super) subject: Option<super::search::Subject>,
}

/// One schedule in a [`Tuning`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Candidate {
    /// Its directives, as they would stand in a `transforms` block.
    pub script: String,
    /// The median time on the device, or why it was passed over.
    pub time: std::result::Result<Duration, Error>,
}

impl Tuning {
    pub(super) fn new(mut candidates: Vec<Candidate>) -> Result<Tuning> {
        let times = candidates.iter().zip(0..).filter_map(|(c, n)| Some((c.time.clone().ok()?, n)));
        let Some((_, winner)) = times.min() else {
            return Err(candidates.swap_remove(0).time.expect_err("no candidate has a time"));
        };
        Ok(Tuning {
            candidates,
            winner,
            #[cfg(feature = "jit")]
            subject: None,
        })
    }
}

pub(super) fn progress(template: &str, name: &str, len: u64) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is well formed");
    let bar = ProgressBar::new(len).with_style(style).with_prefix(name.to_owned());
    bar.tick();
    bar.with_finish(ProgressFinish::AndClear)
}

impl Kernel {
    /// Times schedules on copies of the in-place arrays, checks that their results agree with the
    /// first one's, and remembers the fastest.
    pub fn tune(&self, queue: &Queue, args: &[Arg]) -> Result<Tuning> {
        self.named(|| {
            let program = &self.spec().program;
            let arguments = Arguments::new(program, args, None)?;
            arguments.check_context(program, queue)?;
            queue.finish()?;
            let sizes = &arguments.sizes;

            #[cfg(feature = "jit")]
            if let Some(fitted) = self.fitted(queue, sizes)? {
                let tuning = fitted.tune(queue, &self.narrow(&fitted, args));
                crate::lock(&self.plans).clear();
                return tuning;
            }
            #[cfg(feature = "jit")]
            let tuning = self.search(queue, args, sizes)?;
            #[cfg(not(feature = "jit"))]
            let tuning = self.time_candidates(queue, &mut Trial::new(program, args)?)?;

            self.remember(queue, sizes, &tuning.candidates[tuning.winner].script);
            Ok(tuning)
        })
    }

    pub(super) fn time_candidates(&self, queue: &Queue, trial: &mut Trial) -> Result<Tuning> {
        let (spec, variants) = (self.spec(), self.variants(queue.choice));
        let template = "tuning {prefix} {bar:30} {pos}/{len} {elapsed}";
        let progress = progress(template, &spec.program.name, variants.len() as u64);
        let measure = |(number, variant): (usize, usize)| {
            let queue = &queue.with_candidate(number);
            let time =
                trial.check(self, queue).and_then(|()| trial.time(self, queue, Duration::MAX));
            progress.inc(1);
            Candidate { script: spec.variants[variant].script.clone(), time }
        };
        Tuning::new(variants.into_iter().enumerate().map(measure).collect())
    }
}

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (number, candidate) in self.candidates.iter().enumerate() {
            let mark = if number == self.winner { "  fastest" } else { "" };
            match &candidate.time {
                Ok(time) => writeln!(f, "{number:>3}  {time:>10.2?}{mark}")?,
                Err(error) => writeln!(f, "{number:>3}  passed over: {error}")?,
            }
        }
        self.candidates.get(self.winner).map_or(Ok(()), |winner| f.write_str(&winner.script))
    }
}
