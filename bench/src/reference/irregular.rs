//! Particles, and operators whose subscripts come from data.

use super::{Outputs, Problem};
use std::iter::zip;

pub fn gather(_: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    vec![inputs[1].iter().map(|at| inputs[0][*at as usize]).collect()]
}

pub fn distances(_: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let distance = |x, y| zip(x, y).map(|(a, b): (&f64, &f64)| (a - b).powi(2)).sum::<f64>().sqrt();
    let row = |x| inputs[1].chunks(3).map(move |y| distance(x, y));
    vec![inputs[0].chunks(3).flat_map(row).collect()]
}

/// Adds to `force` the vector from point `i` to point `j`, times a function of its squared length.
fn pull(force: &mut [f64], x: &[f64], i: usize, j: usize, strength: impl Fn(f64) -> f64) {
    let gap = [0, 1, 2].map(|c| x[3 * j + c] - x[3 * i + c]);
    let strength = strength(gap.iter().map(|d| d * d).sum());
    (0..3).for_each(|c| force[3 * i + c] += strength * gap[c]);
}

pub fn nbody(_: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let (x, masses) = (&inputs[0], &inputs[1]);
    let mut force = vec![0.0; x.len()];
    for i in 0..masses.len() {
        for (j, mass) in masses.iter().enumerate() {
            pull(&mut force, x, i, j, |square| mass / (square + 0.01).powf(1.5));
        }
    }
    vec![force]
}

pub fn neighbours(_: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let mut force = vec![0.0; inputs[0].len()];
    let lennard_jones = |square: f64| (square + 1.0).powi(-7) - 0.5 * (square + 1.0).powi(-4);
    for (at, j) in inputs[1].iter().enumerate() {
        pull(&mut force, &inputs[0], at / 64, *j as usize, lennard_jones);
    }
    vec![force]
}

pub fn histogram(_: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let mut counts = vec![0.0; 256];
    inputs[0].iter().for_each(|bin| counts[*bin as usize] += 1.0);
    vec![counts]
}

pub fn assemble(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let mut totals = vec![0.0; problem.size()];
    zip(&inputs[0], &inputs[1]).for_each(|(node, value)| totals[*node as usize] += value);
    vec![totals]
}

pub fn spmv(_: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let (starts, columns, values, x) = (&inputs[0], &inputs[1], &inputs[2], &inputs[3]);
    let row = |ends: &[f64]| {
        (ends[0] as usize..ends[1] as usize).map(|at| values[at] * x[columns[at] as usize]).sum()
    };
    vec![starts.windows(2).map(row).collect()]
}
