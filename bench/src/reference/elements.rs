//! Operators on a batch of finite or spectral elements.

use super::{Outputs, Problem, Tensor, sum, tensors, total};
use std::iter::zip;

/// `metric` gives the entry of a symmetric matrix at each node.
fn diffusion(u: &Tensor, d: &Tensor, metric: impl Fn(usize, usize) -> Tensor) -> Tensor {
    let axes = u.shape.len() - 1;
    let gradient: Vec<Tensor> = (1..=axes).map(|axis| u.along(axis, d)).collect();
    let flux = |row| total((0..axes).map(|column| metric(row, column).times(&gradient[column])));
    total((0..axes).map(|row| flux(row).along(row + 1, &d.transposed())))
}

pub fn laplacian(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let [u, metric, d] = tensors(problem, inputs);
    let rows: &[&[usize]] = match u.shape.len() {
        3 => &[&[0, 1], &[1, 2]],
        _ => &[&[0, 1, 2], &[1, 3, 4], &[2, 4, 5]],
    };
    vec![diffusion(&u, &d, |row, column| metric.plane(rows[row][column])).values]
}

/// Gathers, interpolates, applies a mass or, given a derivative, a diffusion operator, and goes back.
pub fn bake_off(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let [u, node, weights, up] = tensors(problem, inputs);
    let fine =
        Tensor::from_fn(&node.shape, |at| u.values[node.values[at] as usize]).along_nodes(&up);
    let weighted = if inputs.len() == 4 {
        fine.times(&weights)
    } else {
        // Voigt's order, in which x is the last axis.
        let (rows, [.., d]) = ([[2, 3, 4], [3, 1, 5], [4, 5, 0]], tensors::<5>(problem, inputs));
        let points = fine.values.len() / fine.shape[0];
        diffusion(&fine, &d, |row, column| {
            let entry =
                |at| weights.values[(at / points * 6 + rows[row][column]) * points + at % points];
            Tensor::from_fn(&fine.shape, entry)
        })
    };
    let mut v = vec![0.0; u.values.len()];
    for (node, value) in zip(&node.values, weighted.along_nodes(&up.transposed()).values) {
        v[*node as usize] += value;
    }
    vec![v]
}

pub fn dg_tets(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let [u, d, jacobian] = tensors(problem, inputs);
    let local = [0, 1, 2].map(|r| u.along(1, &d.plane(r)));
    let entry = |[x, e, i]: [usize; 3]| sum(3, |r| jacobian.at([e, x, r]) * local[r].at([e, i]));
    vec![Tensor::from_indices([3, u.shape[0], u.shape[1]], entry).values]
}

fn advection(fields: &[Tensor; 3], metric: &Tensor, d: &Tensor) -> [Tensor; 3] {
    let speed = |axis: usize| total((0..3).map(|c| metric.plane(3 * axis + c).times(&fields[c])));
    let speeds = [0, 1, 2].map(speed);
    fields.each_ref().map(|f| total(zip(1.., &speeds).map(|(axis, v)| v.times(&f.along(axis, d)))))
}

pub fn advect(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let [u, v, w, metric, d] = tensors(problem, inputs);
    advection(&[u, v, w], &metric, &d).map(|term| term.values).into()
}

pub fn advect_dealias(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let [u, v, w, metric, d, up, down] = tensors(problem, inputs);
    let fine = [u, v, w].map(|field| field.along_nodes(&up));
    advection(&fine, &metric, &d).map(|term| term.along_nodes(&down).values).into()
}

pub fn interp_diff(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let [u, weights, up, down] = tensors(problem, inputs);
    vec![u.along_nodes(&up).times(&weights).along_nodes(&down).values]
}

pub fn dg_volume(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let [u, v, w, p, matrices, dx, dy, dz] = tensors(problem, inputs);
    let (nodes, axes) = (matrices.shape[0], matrices.shape[2]);
    let derivative = |metric: &Tensor, field: &Tensor| {
        total((0..axes).map(|c| {
            let matrix = Tensor::from_fn(&[nodes, nodes], |at| matrices.values[at * axes + c]);
            let factor = Tensor::from_fn(&field.shape, |at| metric.values[at / nodes * axes + c]);
            factor.times(&field.along(1, &matrix))
        }))
    };
    let metrics = [dx, dy, dz];
    let divergence = total(zip(&metrics, [u, v, w]).map(|(metric, f)| derivative(metric, &f)));
    metrics.iter().map(|metric| derivative(metric, &p).values).chain([divergence.values]).collect()
}

pub fn gradient(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let [u, metric, d] = tensors(problem, inputs);
    let along =
        |x: usize| total((0..3).map(|c| metric.plane(3 * x + c).times(&u.along(c + 1, &d))));
    (0..3).map(|x| along(x).values).collect()
}
