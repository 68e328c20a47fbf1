//! Running schedules on a user's arguments, which stay as they were.

use super::{Arg, Kernel, sizes};
use crate::array::RawArray;
use crate::compare::worst_error;
use crate::error::Result;
use crate::{Error, ErrorKind, Queue};
use kernel_ir::{Argument, ArrayId, ArrayKind, Program, Scalar, Type};
use std::time::Duration;

/// A schedule runs until it has taken this long, within the counts below.
const TIME_FOR_EACH: Duration = Duration::from_millis(100);
const RUNS: std::ops::RangeInclusive<usize> = 3..=25;

pub(super) struct Trial<'a> {
    program: &'a Program,
    args: &'a [Arg<'a>],
    copies: Vec<InPlace<'a>>,
    /// Of the first schedule that ran.
    outputs: Vec<RawArray>,
    expected: Option<Vec<Vec<u8>>>,
}

struct InPlace<'a> {
    position: usize,
    id: ArrayId,
    original: &'a RawArray,
    copy: RawArray,
}

/// What reordering a long sum may change, relative to the largest element.
fn tolerance(ty: Type) -> f64 {
    match ty.scalar().real() {
        Scalar::F16 | Scalar::BF16 => 2e-2,
        Scalar::F32 => 1e-2,
        Scalar::F64 => 1e-8,
        _ => 0.0,
    }
}

pub(super) fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

impl<'a> Trial<'a> {
    pub fn new(program: &'a Program, args: &'a [Arg<'a>]) -> Result<Trial<'a>> {
        let mut copies = Vec::new();
        for (position, pair) in program.arguments.iter().zip(args).enumerate() {
            if let (&Argument::Array(id), &Arg::Array(original)) = pair
                && program.array(id).kind == ArrayKind::InPlace
            {
                copies.push(InPlace { position, id, original, copy: original.duplicate()? });
            }
        }
        Ok(Trial { program, args, copies, outputs: Vec::new(), expected: None })
    }

    /// The arguments, with copies for those that are changed in place.
    pub fn args(&self) -> Vec<Arg<'_>> {
        let mut args = self.args.to_vec();
        self.copies.iter().for_each(|each| args[each.position] = Arg::Array(&each.copy));
        args
    }

    fn restore(&self) -> Result<()> {
        self.copies.iter().try_for_each(|each| each.copy.copy_from(each.original))
    }

    /// Launches into new outputs, and compares all that is written with the first schedule's.
    pub fn check(&mut self, kernel: &Kernel, queue: &Queue) -> Result<()> {
        self.restore()?;
        let outputs = kernel.launch(queue, &self.args())?;
        queue.finish()?;
        let in_place = self.copies.iter().map(|each| (each.id, &each.copy));
        let written = in_place.chain(sizes::outputs(self.program).zip(&outputs));
        let Some(expected) = &self.expected else {
            self.expected =
                Some(written.map(|(_, array)| array.to_bytes()).collect::<Result<_>>()?);
            self.outputs = outputs;
            return Ok(());
        };
        for ((id, array), expected) in written.zip(expected) {
            let got = array.to_bytes()?;
            let error =
                if got == *expected { 0.0 } else { worst_error(array.ty(), &got, expected) };
            if error > tolerance(array.ty()) {
                let message =
                    format!("it differs from the first candidate's by {error:.1e}, relatively");
                let name = &self.program.array(id).name;
                return Err(Error::new(ErrorKind::Mismatch, message).at_argument(name));
            }
        }
        Ok(())
    }

    /// The device's time for one launch. Some schedule has passed [`check`](Trial::check).
    pub fn time_once(&self, kernel: &Kernel, queue: &Queue) -> Result<Duration> {
        self.restore()?;
        let (args, outputs) = (self.args(), Vec::from_iter(&self.outputs));
        Ok(queue.time(|| kernel.launch_into(queue, &args, &outputs))?.1)
    }

    /// The median of several. It gives up at a launch if none so far was under `hopeless`.
    pub fn time(&self, kernel: &Kernel, queue: &Queue, hopeless: Duration) -> Result<Duration> {
        let mut times: Vec<Duration> = Vec::new();
        while times.len() < *RUNS.start()
            || (times.len() < *RUNS.end() && times.iter().sum::<Duration>() < TIME_FOR_EACH)
        {
            times.push(self.time_once(kernel, queue)?);
            if times.iter().all(|time| *time > hopeless) {
                break;
            }
        }
        Ok(median(times))
    }
}
