//! Arrays as bytes: what inputs hold, and the tests of an output.

use crate::arithmetic::Function;
use anyhow::{Context, Result, anyhow, bail, ensure};
use bytemuck::pod_read_unaligned as read;
use kernel_ir::{Scalar, Type};
use kernel_runtime::half::{bf16, f16};
use rayon::prelude::*;

/// Some values repeat after this many, a prime, so that a device can fill an array by copying.
pub const PERIOD: usize = 250_007;

/// How many values one thread takes at a time.
const PIECE: usize = 1 << 16;
const PROBES: usize = 8;

pub struct Operand {
    pub name: String,
    pub ty: Type,
    pub shape: Vec<usize>,
}

/// An input's value at the flat position `i`, whose 28-bit hash is `h`.
pub enum Fill {
    /// In [0, 1).
    Unit,
    /// The same, with a period.
    Repeating,
    /// In [-1, 1), and exact in `f32`.
    Signed,
    /// Of `i` and `h`.
    Formula(Function),
}

fn hash(position: usize, seed: usize) -> i64 {
    let mix = |x: u64| (x ^ x >> 15).wrapping_mul(73_244_475) & 0xffff_ffff;
    (mix(mix((position + 1_000_003 * seed) as u64)) >> 4) as i64
}

impl Fill {
    fn at(&self, i: usize, seed: usize) -> Option<f64> {
        Some(match self {
            Fill::Unit => hash(i, seed) as f64 / f64::from(1 << 28),
            Fill::Repeating => return Fill::Unit.at(i % PERIOD, seed),
            Fill::Signed => (hash(i % PERIOD, seed) >> 4) as f64 / f64::from(1 << 23) - 1.0,
            Fill::Formula(formula) => formula(&[i as i64, hash(i, seed)])? as f64,
        })
    }
}

/// Writes a real number, or a part of a complex one.
pub fn encode(value: f64, part: Scalar, to: &mut [u8]) {
    match part {
        Scalar::F64 => to.copy_from_slice(&value.to_le_bytes()),
        Scalar::F32 => to.copy_from_slice(&(value as f32).to_le_bytes()),
        Scalar::F16 => to.copy_from_slice(&f16::from_f64(value).to_le_bytes()),
        Scalar::BF16 => to.copy_from_slice(&bf16::from_f64(value).to_le_bytes()),
        Scalar::I32 => to.copy_from_slice(&(value as i32).to_le_bytes()),
        Scalar::Bool => to[0] = u8::from(value != 0.0),
        _ => to.copy_from_slice(&(value as i64).to_le_bytes()[..to.len()]),
    }
}

fn decode(bytes: &[u8], part: Scalar) -> f64 {
    match part {
        Scalar::F64 | Scalar::C64 => read(bytes),
        Scalar::F32 | Scalar::C32 => read::<f32>(bytes).into(),
        Scalar::F16 => f16::from_bits(read(bytes)).into(),
        Scalar::BF16 => bf16::from_bits(read(bytes)).into(),
        Scalar::I8 => read::<i8>(bytes).into(),
        Scalar::I16 => read::<i16>(bytes).into(),
        Scalar::I32 => read::<i32>(bytes).into(),
        Scalar::I64 => read::<i64>(bytes) as f64,
        Scalar::U8 | Scalar::Bool => bytes[0].into(),
        Scalar::U16 => read::<u16>(bytes).into(),
        Scalar::U32 => read::<u32>(bytes).into(),
        Scalar::U64 => read::<u64>(bytes) as f64,
    }
}

/// The error that rounding explains, relative to an array's greatest value: on a small problem,
/// and at full size, where sums are longer.
pub fn tolerances(part: Scalar) -> [f64; 2] {
    match part {
        Scalar::F64 => [1e-12, 1e-10],
        Scalar::F32 => [1e-4, 1e-3],
        Scalar::F16 => [2e-3, 4e-3],
        Scalar::BF16 => [2e-2, 4e-2],
        // Only the mean of a digest is rounded.
        _ => [0.0, 1e-12],
    }
}

/// The greatest error relative to the greatest value, or the first entry that is further off.
pub fn error(got: &[f64], expected: &[f64], tolerance: f64) -> Result<f64, usize> {
    let scale = expected.iter().fold(f64::MIN_POSITIVE, |most, value| value.abs().max(most));
    let errors = got.iter().zip(expected).map(|(got, wanted)| (got - wanted).abs() / scale);
    errors.enumerate().try_fold(0.0, |worst, (at, error)| {
        (error <= tolerance).then(|| error.max(worst)).ok_or(at)
    })
}

impl Operand {
    /// The type of the real numbers that it is made of.
    pub fn part(&self) -> Scalar {
        self.ty.scalar().real()
    }

    pub fn bytes(&self) -> usize {
        self.shape.iter().product::<usize>() * self.ty.bytes()
    }

    /// The number of its parts.
    pub fn len(&self) -> usize {
        self.bytes() / self.part().bytes()
    }

    /// The first `len` parts.
    pub fn filled(&self, fill: &Fill, seed: usize, len: usize) -> Result<Vec<u8>> {
        let (part, size) = (self.part(), self.part().bytes());
        let mut bytes = bytemuck::allocation::try_zeroed_vec(len * size)
            .ok()
            .with_context(|| format!("the host has no room for `{}`", self.name))?;
        let filled = bytes.par_chunks_mut(PIECE * size).enumerate().try_for_each(|(piece, to)| {
            to.chunks_mut(size).zip(piece * PIECE..).try_for_each(|(to, i)| {
                fill.at(i, seed).map(|value| encode(value, part, to)).ok_or(i)
            })
        });
        if let Err(i) = filled {
            bail!("the fill of `{}` overflows or divides by zero at i = {i}", self.name);
        }
        Ok(bytes)
    }

    pub fn decode(&self, bytes: &[u8]) -> Vec<f64> {
        let part = self.part();
        bytes.chunks(part.bytes()).map(|value| decode(value, part)).collect()
    }

    /// The relative error of an output, if rounding explains it.
    pub fn check(&self, bytes: &[u8], expected: &[f64]) -> Result<f64> {
        let (got, name) = (self.decode(bytes), &self.name);
        ensure!(got.len() == expected.len(), "`{name}` has the wrong length");
        error(&got, expected, tolerances(self.part())[0]).map_err(|at| {
            anyhow!("WRONG: entry {at} of `{name}` is {}, not {}", got[at], expected[at])
        })
    }

    /// Flat positions all over it, and the last.
    pub fn probes(&self) -> Vec<usize> {
        let last = self.len().checked_sub(1);
        let probe = |last: usize, at| last - (hash(at, 0) as usize * 4099) % (last + 1);
        last.into_iter().flat_map(|last| (0..PROBES).map(move |at| probe(last, at))).collect()
    }

    /// What is kept of a large output: its mean magnitude, then its values at the probes.
    pub fn digest(&self, bytes: &[u8]) -> Result<Vec<f64>> {
        let (part, size) = (self.part(), self.part().bytes());
        let magnitude =
            |piece: &[u8]| piece.chunks(size).map(|x| decode(x, part).abs()).sum::<f64>();
        let mean = bytes.par_chunks(PIECE * size).map(magnitude).sum::<f64>() / self.len() as f64;
        ensure!(mean.is_finite(), "WRONG: `{}` is not finite at full size", self.name);
        let probes = self.probes().into_iter().map(|at| decode(&bytes[at * size..][..size], part));
        Ok([mean].into_iter().chain(probes).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_allows_rounding_and_nothing_else() {
        let check = |ty: Scalar, values: &[f64], expected: [f64; 2]| {
            let mut bytes = vec![0; values.len() * ty.bytes()];
            bytes.chunks_mut(ty.bytes()).zip(values).for_each(|(to, x)| encode(*x, ty, to));
            Operand { name: "out".into(), ty: Type::Scalar(ty), shape: vec![2] }
                .check(&bytes, &expected)
        };
        let reals = [0.1, -2.0];
        assert!(check(Scalar::F32, &reals, reals).unwrap() < 1e-8);
        assert!(check(Scalar::F16, &reals, reals).unwrap() < 1e-4);
        assert!(check(Scalar::F32, &[0.101, -2.0], reals).is_err());
        assert!(check(Scalar::F32, &[f64::NAN, -2.0], reals).is_err());
        assert!(check(Scalar::F32, &[0.1], reals).is_err());
        assert!(check(Scalar::F64, &[0.1f32.into(), -2.0], reals).is_err());
        assert!(check(Scalar::I16, &[-3.0, 30000.0], [-3.0, 30000.0]).is_ok());
        assert!(check(Scalar::I32, &[-3.0, 1e9], [-4.0, 1e9]).is_err());
    }
}
