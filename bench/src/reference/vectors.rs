//! Copies, streams and reductions.

use super::{Outputs, Problem, Tensor, tensors};
use crate::problem::ALPHA;
use std::iter::zip;

pub fn copy(_: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    inputs.to_vec()
}

pub fn triad(_: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    vec![zip(&inputs[0], &inputs[1]).map(|(a, b)| a + ALPHA * b).collect()]
}

pub fn dot(_: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    vec![vec![zip(&inputs[0], &inputs[1]).map(|(a, b)| a * b).sum()]]
}

pub fn transpose(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let [a] = tensors(problem, inputs);
    vec![a.transposed().values]
}

pub fn row_sum(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    vec![inputs[0].chunks(problem.size()).map(|row| row.iter().sum()).collect()]
}

pub fn column_sum(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    row_sum(problem, &transpose(problem, inputs))
}

pub fn permute(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let [a] = tensors(problem, inputs);
    vec![Tensor::from_indices([problem.size(); 4], |[i, j, k, l]| a.at([l, j, i, k])).values]
}

/// The inputs are small, so no exponential overflows.
pub fn softmax(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let normalised = |row: &[f64]| {
        let total: f64 = row.iter().map(|x| x.exp()).sum();
        row.iter().map(|x| x.exp() / total).collect::<Vec<_>>()
    };
    vec![inputs[0].chunks(problem.sizes["m"]).flat_map(normalised).collect()]
}

pub fn short_rows(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let norm = |row: &[f64]| row.iter().fold(0.0, |norm, x| x.hypot(norm));
    vec![inputs[0].chunks(problem.sizes["m"]).map(norm).collect()]
}

pub fn cumsum(_: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let running = inputs[0].iter().scan(0.0, |total, x| {
        *total += x;
        Some(*total)
    });
    vec![running.collect()]
}
