//! Trials over a range of seeds, with their tally.

use crate::mutants::Mutation;
use crate::platforms::{HANG, Platform, Platforms};
use crate::source;
use crate::text::Text;
use crate::trial::{Depth, Failure, Verdict, trial};
use cpu_time::ProcessTime;
use kernel_ir::Scalar;
use kernel_ir::spec::Serves;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

/// Failures with one message may have several causes.
const SHRUNK_OF_A_KIND: usize = 3;

/// What a kernel may have besides types and directives, and the text that shows it.
pub const FEATURES: [(&str, &[&str]); 12] = [
    ("vectors", &["x2;", "x3;", "x4;", "x8;", "x16;"]),
    ("atomics", &["atomic "]),
    ("argmin or argmax", &["argmin(", "argmax("]),
    ("shifts", &[" << ", " >> "]),
    ("div_floor or mod_floor", &["_floor("]),
    ("negative indices", &[": -", "and -"]),
    ("indices past 32 bits", &["4294967", "10995116"]),
    ("a huge size", &[" far <", " far)", " far,"]),
    ("bounds from data", &["and ix", "rows[i] <="]),
    ("subscripts from data", &["[ix"]),
    ("a recurrence on short rows", &["x: mut ["]),
    ("a plain spelling", &["// means"]),
];

#[derive(Default)]
pub struct Survey {
    depth: Depth,
    platforms: Platforms,
    pub programs: usize,
    pub accepted: usize,
    /// Refused by a directive or the scheduler, and by the verifier.
    pub refused: [usize; 2],
    pub conflicts_confirmed: usize,
    /// The longest that a trial took, and its seed.
    pub slowest: (Duration, u64),
    /// How many programs each platform ran rightly.
    pub real_runs: BTreeMap<Platform, usize>,
    /// For each kind of mutant: how many were made, and how many did harm and were caught.
    pub mutants: BTreeMap<Mutation, [usize; 2]>,
    /// How many accepted programs had each type, feature and directive.
    pub coverage: BTreeMap<String, usize>,
    /// How often each kind of refusal came up.
    pub reasons: BTreeMap<String, usize>,
    /// The seeds of each kind of failure.
    pub failures: BTreeMap<String, Vec<u64>>,
}

impl Survey {
    pub fn new(depth: Depth, platforms: Platforms) -> Survey {
        Survey { depth, platforms, ..Survey::default() }
    }

    /// One seed in nineteen takes no short cuts.
    fn depth_of(&self, seed: u64) -> Depth {
        let only = [Serves::Both, Serves::Gpu, Serves::Cpu][(seed % 19 % 3) as usize];
        Depth { only: Some(only).filter(|_| !seed.is_multiple_of(19)), ..self.depth }
    }

    /// Tries a seed, and returns a report of each way in which it fails.
    pub fn add(&mut self, seed: u64) -> Vec<String> {
        let start = ProcessTime::now();
        let text = source::draw_text(seed);
        let source = source::show(&text);
        let outcome = trial(&source, self.depth_of(seed));
        self.programs += 1;
        self.slowest = self.slowest.max((start.elapsed(), seed));
        let (by, message) = match outcome {
            Err(failure) => return vec![self.add_failure(seed, text, None, failure)],
            Ok(Verdict::Accepted(mutants)) => {
                self.add_accepted(&source, mutants);
                return self.run_for_real(seed, &text, &source);
            }
            Ok(Verdict::Invalid(message) | Verdict::Refused(message)) => (0, message),
            Ok(Verdict::Unsafe { message, confirmed }) => {
                self.conflicts_confirmed += confirmed;
                (1, message.split(':').next().unwrap_or_default().to_owned())
            }
        };
        self.refused[by] += 1;
        *self.reasons.entry(Failure(message).kind()).or_default() += 1;
        Vec::new()
    }

    fn run_for_real(&mut self, seed: u64, text: &Text, source: &str) -> Vec<String> {
        let mut reports = Vec::new();
        for platform in self.platforms.taking(seed) {
            match self.platforms.run(platform, source) {
                Ok(ran) => *self.real_runs.entry(platform).or_default() += usize::from(ran),
                Err(failure) => {
                    reports.push(self.add_failure(seed, text.clone(), Some(platform), failure));
                }
            }
        }
        reports
    }

    fn add_accepted(&mut self, source: &str, mutants: Vec<(Mutation, bool)>) {
        self.accepted += 1;
        for (mutation, harmful) in mutants {
            let counts = self.mutants.entry(mutation).or_default();
            *counts = [counts[0] + 1, counts[1] + usize::from(harmful)];
        }
        let written = source::split(source).0;
        let mut found: BTreeSet<&str> = match written.split_once("transforms {\n") {
            Some((_, block)) => {
                let heads = block.split(';').flat_map(|directive| directive.split('(').next());
                heads
                    .flat_map(|head| head.split_whitespace().last())
                    .filter(|n| *n != "}")
                    .collect()
            }
            None => ["no script"].into(),
        };
        let types = Scalar::ALL.map(Scalar::name).into_iter();
        found.extend(types.filter(|name| written.contains(&format!("[{name};"))));
        let features =
            FEATURES.iter().filter(|(_, signs)| signs.iter().any(|s| source.contains(s)));
        found.extend(features.map(|feature| feature.0));
        found.into_iter().for_each(|name| *self.coverage.entry(name.into()).or_default() += 1);
    }

    fn add_failure(
        &mut self,
        seed: u64,
        mut text: Text,
        platform: Option<Platform>,
        mut failure: Failure,
    ) -> String {
        let kind = failure.kind();
        let seeds = self.failures.entry(kind.clone()).or_default();
        seeds.push(seed);
        if seeds.len() > SHRUNK_OF_A_KIND || kind.ends_with(HANG) {
            return format!("// seed {seed}: {kind}");
        }
        text = text.shrink(|simpler| {
            let source = source::show(simpler);
            let again = match (trial(&source, self.depth_of(seed)), platform) {
                (Ok(Verdict::Accepted(_)), Some(on)) => self.platforms.run(on, &source).err(),
                (outcome, _) => outcome.err(),
            };
            again.filter(|again| again.kind() == kind).map(|again| failure = again).is_some()
        });
        format!("// seed {seed}: {}\n{}", failure.0.replace('\n', "\n// "), source::show(&text))
    }

    /// One line of running totals.
    pub fn totals(&self) -> String {
        let failed: usize = self.failures.values().map(Vec::len).sum();
        let real = self.real_runs.iter().map(|(on, count)| format!(", {count} on {}", on.name()));
        let Survey { programs, accepted, .. } = self;
        format!(
            "{programs} programs: {failed} failures, {accepted} accepted{}",
            String::from_iter(real)
        )
    }
}

impl fmt::Display for Survey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Survey { refused: [early, late], conflicts_confirmed, slowest, .. } = self;
        writeln!(f, "{}", self.totals())?;
        writeln!(f, "{early} refused by a directive or the scheduler, {late} by the verifier")?;
        writeln!(f, "{conflicts_confirmed} conflicts confirmed by brute force")?;
        writeln!(f, "the slowest trial took {:.1?}: seed {}", slowest.0, slowest.1)?;
        for (what, count) in &self.coverage {
            writeln!(f, "{count:8} accepted with {what}")?;
        }
        for (reason, count) in &self.reasons {
            writeln!(f, "{count:8} refused: {reason}")?;
        }
        for (mutation, [made, caught]) in &self.mutants {
            writeln!(f, "{made:8} {mutation:?} mutants: the {caught} that did harm were caught")?;
        }
        self.failures.iter().try_for_each(|(kind, seeds)| {
            writeln!(
                f,
                "{:8} FAILED: {kind}: seeds {:?}",
                seeds.len(),
                &seeds[..seeds.len().min(8)]
            )
        })
    }
}
