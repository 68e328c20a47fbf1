//! Trials over a range of seeds, with their tally.

use crate::mutants::Mutation;
use crate::text::{Text, text};
use crate::trial::{Failure, Verdict, trial};
use crate::{kernels, operators, scripts};
use cpu_time::ProcessTime;
use fastrand::Rng;
use kernel_compiler::diagnostics::Severity;
use kernel_compiler::{pipeline, sema};
use std::collections::BTreeMap;
use std::fmt;
use std::panic::catch_unwind;
use std::time::{Duration, Instant};

/// Failures with one message may have several causes.
const SHRUNK_OF_A_KIND: usize = 3;

/// What a trial does beyond running the tree and the lowered code on interpreters.
#[derive(Clone, Copy, Debug, Default)]
pub struct Depth {
    /// Damages each accepted tree in every way that fits it.
    pub mutants: bool,
    /// Runs each accepted kernel on the targets that `KERNEL_TEST_TARGETS` lists.
    pub devices: bool,
}

/// The kernel and script of a seed. A kernel that has errors of its own is drawn again.
pub fn draw(seed: u64) -> impl fmt::Display {
    draw_text(seed)
}

fn draw_text(seed: u64) -> Text {
    let mut rng = Rng::with_seed(seed);
    loop {
        let family = if rng.u8(..6) == 0 { operators::kernel } else { kernels::kernel };
        let kernel = family(&mut rng);
        match catch_unwind(|| sema::programs(&kernel.to_string())) {
            Ok(Ok(programs)) => return text![kernel, scripts::block(&mut rng, &programs[0].0)],
            Ok(Err(errors)) if errors.iter().all(|each| each.severity != Severity::Bug) => {}
            _ => return kernel,
        }
    }
}

#[derive(Default)]
pub struct Survey {
    pub scripts: usize,
    pub accepted: usize,
    /// Refused by a directive or the scheduler, and by the verifier.
    pub refused: [usize; 2],
    pub conflicts_confirmed: usize,
    /// The longest that a script took to compile, and its seed.
    pub slowest: (Duration, u64),
    /// For each kind of mutant: how many were made, and how many did harm and were caught.
    pub mutants: BTreeMap<Mutation, [usize; 2]>,
    /// How many accepted scripts used each directive.
    pub directives: BTreeMap<String, usize>,
    /// How often each kind of refusal came up.
    pub reasons: BTreeMap<String, usize>,
    /// For each kind of failure: its seeds, and a case, shrunk.
    pub failures: BTreeMap<String, (Vec<u64>, String)>,
}

impl Survey {
    /// Tries a seed, and returns its report if it fails in a new way.
    pub fn add(&mut self, seed: u64, depth: Depth) -> Option<&str> {
        let text = draw_text(seed);
        let source = text.to_string();
        self.scripts += 1;
        let start = Instant::now();
        let outcome = trial(&source, depth);
        // Running a kernel can take far longer than compiling it.
        if start.elapsed() > self.slowest.0 {
            let start = ProcessTime::now();
            drop(pipeline::compile_text(&source));
            self.slowest = self.slowest.max((start.elapsed(), seed));
        }
        let (by, message) = match outcome {
            Err(failure) => return self.add_failure(seed, text, failure, depth),
            Ok(Verdict::Accepted(mutants)) => {
                self.add_accepted(&source, mutants);
                return None;
            }
            Ok(Verdict::Invalid(message) | Verdict::Refused(message)) => (0, message),
            Ok(Verdict::Unsafe { message, confirmed }) => {
                self.conflicts_confirmed += confirmed;
                (1, message.split(':').next().unwrap_or_default().to_owned())
            }
        };
        self.refused[by] += 1;
        *self.reasons.entry(Failure(message).kind()).or_default() += 1;
        None
    }

    fn add_accepted(&mut self, source: &str, mutants: Vec<(Mutation, bool)>) {
        self.accepted += 1;
        for (mutation, harmful) in mutants {
            let counts = self.mutants.entry(mutation).or_default();
            *counts = [counts[0] + 1, counts[1] + usize::from(harmful)];
        }
        let scripts = sema::program(source).1;
        let directives = scripts.iter().flat_map(|script| &script.directives);
        let mut names: Vec<&str> = directives.map(|each| each.name.text.as_str()).collect();
        names.extend(scripts.is_empty().then_some("no block"));
        names.sort_unstable();
        names.dedup();
        names.into_iter().for_each(|name| *self.directives.entry(name.into()).or_default() += 1);
    }

    fn add_failure(
        &mut self,
        seed: u64,
        text: Text,
        failure: Failure,
        depth: Depth,
    ) -> Option<&str> {
        let kind = failure.kind();
        let (seeds, report) = self.failures.entry(kind.clone()).or_default();
        seeds.push(seed);
        if seeds.len() > SHRUNK_OF_A_KIND {
            return None;
        }
        let small = text.shrink(|source| trial(source, depth).is_err_and(|f| f.kind() == kind));
        let Failure(message) = trial(&small.to_string(), depth).err().unwrap_or(failure);
        *report = format!("// seed {seed}: {}\n{small}", message.replace('\n', "\n// "));
        Some(report)
    }
}

impl fmt::Display for Survey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let failed: usize = self.failures.values().map(|(seeds, _)| seeds.len()).sum();
        let Survey { scripts, accepted, refused: [early, late], conflicts_confirmed, .. } = self;
        writeln!(f, "{scripts} scripts: {accepted} accepted and right, {failed} failures")?;
        writeln!(f, "{early} refused by a directive or the scheduler, {late} by the verifier")?;
        writeln!(f, "{conflicts_confirmed} conflicts confirmed by brute force")?;
        writeln!(f, "the slowest took {:.1?} to compile: seed {}", self.slowest.0, self.slowest.1)?;
        for (directive, count) in &self.directives {
            writeln!(f, "{count:8} accepted with {directive}")?;
        }
        for (reason, count) in &self.reasons {
            writeln!(f, "{count:8} refused: {reason}")?;
        }
        for (mutation, [made, caught]) in &self.mutants {
            writeln!(f, "{made:8} {mutation:?} mutants: the {caught} that did harm were caught")?;
        }
        self.failures.iter().try_for_each(|(kind, (seeds, _))| {
            writeln!(
                f,
                "{:8} FAILED: {kind}: seeds {:?}",
                seeds.len(),
                &seeds[..seeds.len().min(8)]
            )
        })
    }
}
