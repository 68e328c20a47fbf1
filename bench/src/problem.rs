//! A workload at one size: its arrays, random contents for them, and the test of a result.

use anyhow::{Result, ensure};
use kernel_ir::Scalar;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

/// The value of every scalar argument.
pub const ALPHA: f32 = 1.5;

/// A gather's index is within this distance of its position, as in a well-ordered mesh.
const INDEX_WINDOW: usize = 32;

#[derive(Clone)]
pub struct Operand {
    pub name: &'static str,
    pub ty: Scalar,
    pub shape: Vec<usize>,
}

pub struct Problem {
    /// What the peers call `K`: the number of elements, or the length of an edge.
    pub size: usize,
    pub inputs: Vec<Operand>,
    pub outputs: Vec<Operand>,
    pub flops: usize,
}

/// Inputs, and the outputs that the reference gives for them.
pub struct Sample {
    pub problem: Problem,
    pub inputs: Vec<Vec<f64>>,
    pub outputs: Vec<Vec<f64>>,
}

impl Operand {
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The first `len` values. Real ones are exact in `f32`, and indices are below `self.len()`.
    pub fn random(&self, seed: usize, len: usize) -> Vec<f64> {
        let mut random = SmallRng::seed_from_u64(seed as u64);
        let last = self.len() - 1;
        let value = |at: usize| match self.ty {
            Scalar::I32 => last.min(at + random.random_range(0..INDEX_WINDOW)) as f64,
            _ => random.random_range(-1.0f32..1.0).into(),
        };
        (0..len).map(value).collect()
    }

    pub fn encode(&self, values: &[f64]) -> Vec<u8> {
        let each = values.iter();
        match self.ty {
            Scalar::I32 => each.flat_map(|value| (*value as i32).to_ne_bytes()).collect(),
            Scalar::F32 => each.flat_map(|value| (*value as f32).to_ne_bytes()).collect(),
            _ => bytemuck::cast_slice(values).to_vec(),
        }
    }

    /// The greatest error of an output, relative to its greatest value, if rounding explains it.
    pub fn check(&self, bytes: &[u8], expected: &[f64]) -> Result<f64> {
        let values = bytes.chunks(self.ty.bytes());
        let (got, tolerance): (Vec<f64>, _) = match self.ty {
            Scalar::F32 => {
                (values.map(bytemuck::pod_read_unaligned::<f32>).map(f64::from).collect(), 1e-4)
            }
            _ => (values.map(bytemuck::pod_read_unaligned::<f64>).collect(), 1e-12),
        };
        let name = self.name;
        ensure!(got.len() == expected.len(), "`{name}` has the wrong length");
        let scale = expected.iter().fold(0.0, |most, value| value.abs().max(most));
        let mut worst = 0.0;
        for (at, (got, expected)) in got.iter().zip(expected).enumerate() {
            let error = (got - expected).abs() / scale;
            ensure!(error <= tolerance, "WRONG: entry {at} of `{name}` is {got}, not {expected}");
            worst = error.max(worst);
        }
        Ok(worst)
    }
}

impl Problem {
    pub fn operands(&self) -> impl Iterator<Item = &Operand> {
        self.inputs.iter().chain(&self.outputs)
    }

    /// Each input read once and each output written once.
    pub fn bytes(&self) -> usize {
        self.operands().map(|operand| operand.len() * operand.ty.bytes()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_allows_rounding_and_nothing_else() {
        let check = |ty, values: &[f64]| {
            let operand = Operand { name: "out", ty, shape: vec![2] };
            operand.check(&operand.encode(values), &[0.1, -2.0])
        };
        assert!(check(Scalar::F32, &[0.1, -2.0]).unwrap() < 1e-8);
        assert!(check(Scalar::F32, &[0.101, -2.0]).is_err());
        assert!(check(Scalar::F32, &[f64::NAN, -2.0]).is_err());
        assert!(check(Scalar::F32, &[0.1]).is_err());
        assert!(check(Scalar::F64, &[0.1f32.into(), -2.0]).is_err());
    }
}
