//! Matrix products and other contractions.

use super::{Outputs, Problem, Tensor, sum, tensors, total};

pub fn gemm(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let [a, b] = tensors(problem, inputs);
    vec![b.along(0, &a).values]
}

pub fn matvec(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let [d, f] = tensors(problem, inputs);
    vec![f.along(1, &d).values]
}

pub fn batched_gemm(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let [a, b] = tensors(problem, inputs);
    vec![(0..a.shape[0]).flat_map(|e| b.plane(e).along(0, &a.plane(e)).values).collect()]
}

pub fn gram(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let [a] = tensors(problem, inputs);
    vec![a.along(0, &a.transposed()).values]
}

pub fn ccsd(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let ([t, v], n) = (tensors(problem, inputs), problem.size());
    let entry =
        |[a, b, c, d]: [usize; 4]| sum(n, |e| sum(n, |f| t.at([a, e, b, f]) * v.at([d, f, c, e])));
    vec![Tensor::from_indices([n; 4], entry).values]
}

pub fn mttkrp(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let [x, b, c] = tensors(problem, inputs);
    let (partial, n, rank) = (x.along(2, &c.transposed()), b.shape[0], b.shape[1]);
    let entry = |[i, j]: [usize; 2]| sum(n, |k| partial.at([i, k, j]) * b.at([k, j]));
    vec![Tensor::from_indices([n, rank], entry).values]
}

/// Nine products over the channels, each of a shifted image.
pub fn conv(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let [u, w] = tensors(problem, inputs);
    let (images, channels, n) = (u.shape[0], u.shape[1], u.shape[2] - 2);
    let taps = (0..9).map(|tap| {
        let (down, right) = (tap / 3, tap % 3);
        let shifted = |[e, c, y, x]: [usize; 4]| u.at([e, c, y + down, x + right]);
        let matrix =
            Tensor::from_indices([w.shape[0], channels], |[o, c]| w.at([o, c, down, right]));
        Tensor::from_indices([images, channels, n, n], shifted).along(1, &matrix)
    });
    vec![total(taps).values]
}
