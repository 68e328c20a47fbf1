//! Data for a program, with the results that it must give.

use crate::data::{Data, Extreme};
use kernel_ir::Program;
use kernel_ir::reference::{self, Fault, Value};

/// The arrays after a run, or `None` if it ended in an error.
pub type Results = Option<Vec<Vec<u8>>>;

pub struct Sample {
    pub data: Data,
    pub expected: Results,
    /// Whether the data passes a limit, so that an error is as good as the expected results.
    pub may_fail: bool,
}

/// The samples of a program, or how the reference contradicts itself.
///
/// `plain` is the same kernel in plainer words, if there are any.
pub fn draw(program: &Program, plain: Option<&Program>) -> Result<Vec<Sample>, String> {
    let mut samples = Vec::new();
    for data in Data::assorted(program) {
        let sample = Sample { expected: evaluate(program, &data, false)?, data, may_fail: false };
        if let Some(plain) =
            plain.filter(|plain| samples.len() < 2 && sample.data.is_small_for(plain))
            && let Some(what) = sample.difference(program, &evaluate(plain, &sample.data, false)?)
        {
            return Err(format!("the plain spelling disagrees: {what}"));
        }
        samples.push(sample);
    }
    for Extreme { data, stand_in, passes_limit } in (4..6).flat_map(|n| Data::extreme(program, n)) {
        let expected = evaluate(program, &stand_in, false)?;
        let sample = Sample { data, expected, may_fail: passes_limit };
        if let Some(what) =
            sample.difference(program, &evaluate(program, &sample.data, passes_limit)?)
        {
            return Err(format!("the reference, on extreme data: {what}"));
        }
        samples.push(sample);
    }
    Ok(samples)
}

fn evaluate(program: &Program, data: &Data, may_overflow: bool) -> Result<Results, String> {
    let mut arrays = data.arrays.clone();
    arrays.resize(program.arrays.len(), Vec::new());
    match reference::evaluate(program, &data.sizes, &data.scalars, &mut arrays) {
        Ok(_) => Ok(Some(arrays)),
        Err(Fault::Overflow) if !may_overflow => Err("the reference overflowed".into()),
        Err(fault @ (Fault::Unproved(_) | Fault::Foreign(_))) => {
            Err(format!("the reference met a fault of the compiler's ({fault:?})"))
        }
        Err(_) => Ok(None),
    }
}

/// Equal, where zeros of either sign are, and so are any two NaNs.
fn same(a: &Value, b: &Value, slack: f64) -> bool {
    let floats = |a: f64, b: f64| {
        a == b || (a - b).abs() < slack * (1.0 + a.abs()) || a.is_nan() && b.is_nan()
    };
    match (a, b) {
        (Value::Float(a), Value::Float(b)) => floats(*a, *b),
        (Value::Complex(a), Value::Complex(b)) => floats(a.re, b.re) && floats(a.im, b.im),
        (Value::Vector(a), Value::Vector(b)) => a.iter().zip(b).all(|(a, b)| same(a, b, slack)),
        _ => a == b,
    }
}

impl Sample {
    /// For a fused program, which does not check the subscripts of elements that nothing reads.
    pub fn once_fused(&self, fused: &Program) -> Result<Sample, String> {
        let expected = match &self.expected {
            None => evaluate(fused, &self.data, self.may_fail)?,
            some => some.clone(),
        };
        Ok(Sample { data: self.data.clone(), expected, may_fail: self.may_fail })
    }
    /// How results differ from those expected, if they do.
    pub fn difference(&self, program: &Program, got: &Results) -> Option<String> {
        let (what, detail) = match (&self.expected, got) {
            (None, None) => return None,
            (Some(_), None) if self.may_fail => return None,
            (None, Some(_)) => ("a fault went unreported".to_owned(), String::new()),
            (Some(_), None) => ("an error that the kernel does not have".to_owned(), String::new()),
            (Some(expected), Some(got)) => {
                let arrays = program.arrays.iter().zip(expected.iter().zip(got));
                let mut changed = arrays.filter(|(array, (a, b))| !array.is_read_only() && a != b);
                changed.find_map(|(array, (expected, got))| {
                    // Only a derivative's sums are inexact, and so depend on their order.
                    let slack = if array.name.starts_with("d_") { 1e-9 } else { 0.0 };
                    let size = array.ty.bytes();
                    let read = |bytes| Value::read(bytes, array.ty);
                    let pairs = expected.chunks(size).map(read).zip(got.chunks(size).map(read));
                    let (at, (expected, got)) =
                        pairs.enumerate().find(|(_, (a, b))| !same(a, b, slack))?;
                    let detail = format!("\nelement {at} is {got:?}, not {expected:?}");
                    Some((format!("the result is wrong in `{}`", array.name), detail))
                })?
            }
        };
        Some(format!("{what} ({}){detail}", self.show_sizes(program)))
    }

    pub fn show_sizes(&self, program: &Program) -> String {
        let sizes = program.sizes.iter().zip(&self.data.sizes);
        let shown = sizes.map(|(var, size)| format!("{} = {size}", program.vars.name(*var)));
        shown.collect::<Vec<_>>().join(", ")
    }
}
