//! Chains of stencils, and adjoints that were worked out on paper. The last input is the cotangent.

use super::{Outputs, Problem, Tensor, elements, sum, tensors};
use std::iter::zip;

/// The offsets and the weights of a star round the point `[1; N]`.
fn star<const N: usize>(centre: f64, arm: f64) -> Vec<([usize; N], f64)> {
    let moved = |axis: usize, to: usize| std::array::from_fn(|at| if at == axis { to } else { 1 });
    let arms = (0..N).flat_map(|axis| [0, 2].map(|to| (moved(axis, to), arm)));
    arms.chain([([1; N], centre)]).collect()
}

fn applied<const N: usize>(u: Tensor, taps: &[([usize; N], f64)]) -> Tensor {
    Tensor::from_indices([u.shape[0] - 2; N], |point| {
        taps.iter()
            .map(|(by, weight)| weight * u.at::<N>(std::array::from_fn(|at| point[at] + by[at])))
            .sum()
    })
}

/// Spreads each value of a cube over its taps, in one that is wider by `halo`.
fn spread(values: &Tensor, halo: usize, taps: &[([usize; 3], f64)]) -> Vec<f64> {
    let (n, edge) = (values.shape[0], values.shape[0] + halo);
    let mut sums = vec![0.0; edge.pow(3)];
    for (at, value) in values.values.iter().enumerate() {
        for ([i, j, k], weight) in taps {
            sums[((at / n / n + i) * edge + at / n % n + j) * edge + at % n + k] += weight * value;
        }
    }
    sums
}

pub fn jacobi_chain(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let [u] = tensors(problem, inputs);
    vec![(0..3).fold(u, |u, _| applied(u, &star::<2>(0.0, 0.25))).values]
}

pub fn stencil_chain(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let [u] = tensors(problem, inputs);
    vec![(0..3).fold(u, |u, _| applied(u, &star::<3>(-6.0, 1.0))).values]
}

/// It is its own adjoint.
pub fn laplacian(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    elements::laplacian(problem, &[3, 1, 2].map(|at| inputs[at].clone()))
}

pub fn stencil(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let [_, seed] = tensors(problem, inputs);
    vec![spread(&seed, 2, &star(-6.0, 1.0))]
}

pub fn wave25(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let [_, _, speed, w, seed] = tensors(problem, inputs);
    let taps = (0..9).flat_map(|r| [[r, 4, 4], [4, r, 4], [4, 4, r]].map(|by| (by, w.values[r])));
    let parts = zip(
        spread(&seed, 8, &[([4; 3], 2.0)]),
        spread(&seed.times(&speed), 8, &Vec::from_iter(taps)),
    );
    vec![parts.map(|(a, b)| a + b).collect()]
}

pub fn nbody(_: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let (x, masses, seed) = (&inputs[0], &inputs[1], &inputs[2]);
    let mut gradient = vec![0.0; x.len()];
    for i in 0..masses.len() {
        for (j, mass) in masses.iter().enumerate() {
            let gap = [0, 1, 2].map(|c| x[3 * j + c] - x[3 * i + c]);
            let (square, along) =
                (sum(3, |c| gap[c] * gap[c]) + 0.01, sum(3, |c| gap[c] * seed[3 * i + c]));
            for c in 0..3 {
                let slope =
                    mass * (seed[3 * i + c] - 3.0 * along * gap[c] / square) / square.powf(1.5);
                gradient[3 * j + c] += slope;
                gradient[3 * i + c] -= slope;
            }
        }
    }
    vec![gradient]
}

pub fn softmax(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let (shares, length) = (super::vectors::softmax(problem, inputs).remove(0), problem.sizes["m"]);
    let row = |(p, seed): (&[f64], &[f64])| {
        let mean = sum(length, |j| p[j] * seed[j]);
        Vec::from_iter(zip(p, seed).map(|(p, seed)| p * (seed - mean)))
    };
    vec![zip(shares.chunks(length), inputs[1].chunks(length)).flat_map(row).collect()]
}
