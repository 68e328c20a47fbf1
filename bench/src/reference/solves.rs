//! Small systems in a batch, each by another method than its kernel's.

use super::{Outputs, Problem};
use std::iter::zip;

/// Row `k` is `off[k] * (x[k - 1] + x[k + 1]) + 4 * x[k] = rhs[k]`. It eliminates from the bottom.
pub fn thomas(_: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    const N: usize = 64;
    let solve = |(off, rhs): (&[f64], &[f64])| {
        let (mut diagonal, mut x) = ([4.0; N], rhs.to_vec());
        for k in (1..N).rev() {
            let factor = off[k - 1] / diagonal[k];
            diagonal[k - 1] -= factor * off[k];
            x[k - 1] -= factor * x[k];
        }
        let mut above = 0.0;
        for k in 0..N {
            x[k] = (x[k] - off[k] * above) / diagonal[k];
            above = x[k];
        }
        x
    };
    vec![zip(inputs[0].chunks(N), inputs[1].chunks(N)).flat_map(solve).collect()]
}

/// Each column in turn takes its outer product off the rest.
pub fn cholesky(_: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    const N: usize = 12;
    let factor = |matrix: &[f64]| {
        let (mut rest, mut lower) = (matrix.to_vec(), [0.0; N * N]);
        for j in 0..N {
            (j..N).for_each(|i| lower[i * N + j] = rest[i * N + j] / rest[j * N + j].sqrt());
            (0..N * N).for_each(|at| rest[at] -= lower[at / N * N + j] * lower[at % N * N + j]);
        }
        lower
    };
    vec![inputs[0].chunks(N * N).flat_map(factor).collect()]
}
