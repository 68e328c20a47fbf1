//! Timing a kernel's candidates, and remembering the winner.

use super::sizes::Arguments;
use super::{Arg, Kernel};
use crate::array::RawArray;
use crate::cache::{Cache, Key};
use crate::compare::worst_error;
use crate::error::Result;
use crate::{Error, ErrorKind, Queue, lock};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kernel_ir::{Argument, ArrayKind, Scalar, Type};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

const RECORD_VERSION: u32 = 1;

/// A candidate runs until it has taken this long, within the counts below.
const TIME_FOR_EACH: Duration = Duration::from_millis(100);
const RUNS: std::ops::RangeInclusive<usize> = 3..=25;

/// What `tune` found. Its `Display` is a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuning {
    /// In the order that [`Queue::with_candidate`] numbers them.
    pub candidates: Vec<Candidate>,
    /// The number of the fastest.
    pub winner: usize,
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

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    winner: usize,
}

/// The winners that this process knows of, so that they hold even with no disk cache.
pub(super) struct Winners {
    /// Stands for the kernel's whole spec.
    fingerprint: OnceLock<Key>,
    known: Mutex<Vec<(Key, Option<usize>)>>,
}

impl Winners {
    pub const fn new() -> Winners {
        Winners { fingerprint: OnceLock::new(), known: Mutex::new(Vec::new()) }
    }
}

/// The name, type and contents of each array that a launch writes.
type Results<'a> = Vec<(&'a str, Type, Vec<u8>)>;

/// What reordering a long sum may change, relative to the largest element.
fn tolerance(ty: Type) -> f64 {
    match ty.scalar().real() {
        Scalar::F16 | Scalar::BF16 => 2e-2,
        Scalar::F32 => 1e-2,
        Scalar::F64 => 1e-8,
        _ => 0.0,
    }
}

fn check_agreement(got: &Results, want: &Results) -> Result<()> {
    for ((name, ty, got), (_, _, want)) in got.iter().zip(want) {
        let error = worst_error(*ty, got, want);
        if error > tolerance(*ty) {
            let message =
                format!("it differs from the first candidate's by {error:.1e}, relatively");
            return Err(Error::new(ErrorKind::Mismatch, message).at_argument(*name));
        }
    }
    Ok(())
}

impl Kernel {
    /// Names the record for this kernel, device and class of sizes: the power of two below each.
    fn record_key(&self, queue: &Queue, sizes: &[i64]) -> Key {
        let spec = self.spec();
        let kernel = self.winners.fingerprint.get_or_init(|| Key::new("spec", &[spec.to_bytes()]));
        let classes = spec.program.sizes.iter().map(|var| sizes[var.0 as usize].checked_ilog2());
        let class = format!("{:?} {:?}", queue.schedules(), classes.collect::<Vec<_>>());
        Key::new("tuning", &[kernel.name(), &queue.device().identity(), &class])
    }

    /// The candidate that won for sizes like these, if the kernel was ever tuned for them.
    pub(super) fn winner(&self, queue: &Queue, sizes: &[i64]) -> Option<usize> {
        let count = Some(self.candidates(queue)).filter(|count| *count > 1)?;
        let key = self.record_key(queue, sizes);
        let mut known = lock(&self.winners.known);
        if let Some((_, winner)) = known.iter().find(|(other, _)| *other == key) {
            return *winner;
        }
        let bytes = Cache::of_user().load(&key);
        let record = bytes.and_then(|bytes| postcard::from_bytes::<Record>(&bytes).ok());
        let usable =
            record.filter(|record| record.version == RECORD_VERSION && record.winner < count);
        let winner = usable.map(|record| record.winner);
        known.push((key, winner));
        winner
    }

    fn remember(&self, queue: &Queue, sizes: &[i64], winner: usize) {
        let key = self.record_key(queue, sizes);
        if let Ok(bytes) = postcard::to_stdvec(&Record { version: RECORD_VERSION, winner }) {
            Cache::of_user().store(&key, &bytes);
        }
        let mut known = lock(&self.winners.known);
        known.retain(|(other, _)| *other != key);
        known.push((key, Some(winner)));
        drop(known);
        lock(&self.plans).clear();
    }

    /// Times each candidate on copies of the in-place arrays, checks that its results agree with
    /// the first one's, and remembers the fastest.
    pub fn tune(&self, queue: &Queue, args: &[Arg]) -> Result<Tuning> {
        self.named(|| {
            let program = &self.spec().program;
            let arguments = Arguments::new(program, args, None)?;
            arguments.check_context(program, queue)?;
            queue.finish()?;

            let variants = self.variants(queue.choice);
            let style = ProgressStyle::with_template("tuning {msg} {bar:30} {pos}/{len} {elapsed}");
            let progress = ProgressBar::new(variants.len() as u64)
                .with_style(style.expect("the template is well formed"))
                .with_message(program.name.clone())
                .with_finish(ProgressFinish::AndClear);
            progress.tick();
            let mut expected = None;
            let mut candidates = Vec::new();
            for (number, variant) in variants.into_iter().enumerate() {
                let time = self.measure(&queue.with_candidate(number), args, &mut expected);
                let script = self.spec().variants[variant].script.clone();
                candidates.push(Candidate { script, time });
                progress.inc(1);
            }

            let times =
                candidates.iter().zip(0..).filter_map(|(c, n)| Some((c.time.clone().ok()?, n)));
            let Some((_, winner)) = times.min() else {
                return Err(candidates.swap_remove(0).time.expect_err("no candidate has a time"));
            };
            self.remember(queue, &arguments.sizes, winner);
            Ok(Tuning { candidates, winner })
        })
    }

    fn measure<'a>(
        &'a self,
        queue: &Queue,
        args: &[Arg],
        expected: &mut Option<Results<'a>>,
    ) -> Result<Duration> {
        let program = &self.spec().program;
        let mut copies = Vec::new();
        for (position, pair) in program.arguments.iter().zip(args).enumerate() {
            if let (Argument::Array(id), Arg::Array(original)) = pair
                && program.array(*id).kind == ArrayKind::InPlace
            {
                copies.push((position, *id, *original, original.duplicate()?));
            }
        }
        let mut args = args.to_vec();
        copies.iter().for_each(|(position, .., copy)| args[*position] = Arg::Array(copy));

        let outputs = self.launch(queue, &args)?;
        queue.finish()?;
        let in_place = copies.iter().map(|(_, id, _, copy)| (*id, copy));
        let written = in_place.chain(super::sizes::outputs(program).zip(&outputs));
        let read = |(id, array): (_, &RawArray)| {
            Ok((program.array(id).name.as_str(), array.ty(), array.to_bytes()?))
        };
        let results = written.map(read).collect::<Result<Results>>()?;
        match expected {
            Some(expected) => check_agreement(&results, expected)?,
            None => *expected = Some(results),
        }

        let outputs: Vec<&RawArray> = outputs.iter().collect();
        let mut times: Vec<Duration> = Vec::new();
        while times.len() < *RUNS.start()
            || (times.len() < *RUNS.end() && times.iter().sum::<Duration>() < TIME_FOR_EACH)
        {
            copies.iter().try_for_each(|(.., original, copy)| copy.copy_from(original))?;
            times.push(queue.time(|| self.launch_into(queue, &args, &outputs))?.1);
        }
        times.sort();
        Ok(times[times.len() / 2])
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
