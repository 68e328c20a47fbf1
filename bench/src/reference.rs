//! Each workload in plain `f64` Rust, sharing nothing with the compiler or the kernels' text.
//!
//! A formula takes the problem and its inputs in order, and returns its outputs in order.

use crate::problem::{ALPHA, Problem};
use std::iter::zip;

pub type Formula = fn(&Problem, &[Vec<f64>]) -> Vec<Vec<f64>>;

/// Row-major values and their shape.
#[derive(Clone)]
struct Tensor {
    shape: Vec<usize>,
    values: Vec<f64>,
}

impl Tensor {
    fn from_fn(shape: &[usize], value: impl FnMut(usize) -> f64) -> Tensor {
        Tensor { shape: shape.to_vec(), values: (0..shape.iter().product()).map(value).collect() }
    }

    fn transposed(&self) -> Tensor {
        let (rows, columns) = (self.shape[0], self.shape[1]);
        Tensor::from_fn(&[columns, rows], |at| self.values[at % rows * columns + at / rows])
    }

    /// The slice at `position` on the first axis.
    fn plane(&self, position: usize) -> Tensor {
        let start = position * self.values.len() / self.shape[0];
        Tensor::from_fn(&self.shape[1..], |at| self.values[start + at])
    }

    /// Multiplies each line along `axis` by `matrix`.
    fn along(&self, axis: usize, matrix: &Tensor) -> Tensor {
        let (rows, columns) = (matrix.shape[0], matrix.shape[1]);
        let stride: usize = self.shape[axis + 1..].iter().product();
        let mut shape = self.shape.clone();
        shape[axis] = rows;
        Tensor::from_fn(&shape, |at| {
            let row = &matrix.values[at / stride % rows * columns..][..columns];
            let line = &self.values[at / stride / rows * columns * stride + at % stride..];
            zip(row, line.iter().step_by(stride)).map(|(a, b)| a * b).sum()
        })
    }

    fn along_nodes(&self, matrix: &Tensor) -> Tensor {
        (1..self.shape.len()).fold(self.clone(), |field, axis| field.along(axis, matrix))
    }

    fn times(&self, other: &Tensor) -> Tensor {
        Tensor::from_fn(&self.shape, |at| self.values[at] * other.values[at])
    }
}

fn total(terms: impl Iterator<Item = Tensor>) -> Tensor {
    let add = |a: Tensor, b: Tensor| Tensor::from_fn(&a.shape, |at| a.values[at] + b.values[at]);
    terms.reduce(add).expect("every sum here has a term")
}

fn tensors<const N: usize>(problem: &Problem, inputs: &[Vec<f64>]) -> [Tensor; N] {
    std::array::from_fn(|at| Tensor {
        shape: problem.inputs[at].shape.clone(),
        values: inputs[at].clone(),
    })
}

pub fn laplacian(problem: &Problem, inputs: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let [u, metric, d] = tensors(problem, inputs);
    let rows: &[&[usize]] = match u.shape.len() {
        3 => &[&[0, 1], &[1, 2]],
        _ => &[&[0, 1, 2], &[1, 3, 4], &[2, 4, 5]],
    };
    let gradient: Vec<Tensor> = (1..=rows.len()).map(|axis| u.along(axis, &d)).collect();
    let flux = |row: &[usize]| total(zip(row, &gradient).map(|(c, du)| metric.plane(*c).times(du)));
    vec![total(zip(1.., rows).map(|(axis, row)| flux(row).along(axis, &d.transposed()))).values]
}

fn advection(fields: &[Tensor; 3], metric: &Tensor, d: &Tensor) -> [Tensor; 3] {
    let speed = |axis: usize| total((0..3).map(|c| metric.plane(3 * axis + c).times(&fields[c])));
    let speeds = [0, 1, 2].map(speed);
    fields.each_ref().map(|f| total(zip(1.., &speeds).map(|(axis, v)| v.times(&f.along(axis, d)))))
}

pub fn advect(problem: &Problem, inputs: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let [u, v, w, metric, d] = tensors(problem, inputs);
    advection(&[u, v, w], &metric, &d).map(|term| term.values).into()
}

pub fn advect_dealias(problem: &Problem, inputs: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let [u, v, w, metric, d, up, down] = tensors(problem, inputs);
    let fine = [u, v, w].map(|field| field.along_nodes(&up));
    advection(&fine, &metric, &d).map(|term| term.along_nodes(&down).values).into()
}

pub fn interp_diff(problem: &Problem, inputs: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let [u, weights, up, down] = tensors(problem, inputs);
    vec![u.along_nodes(&up).times(&weights).along_nodes(&down).values]
}

pub fn matvec(problem: &Problem, inputs: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let [d, f] = tensors(problem, inputs);
    vec![f.along(1, &d).values]
}

pub fn dg_volume(problem: &Problem, inputs: &[Vec<f64>]) -> Vec<Vec<f64>> {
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

pub fn gemm(problem: &Problem, inputs: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let [a, b] = tensors(problem, inputs);
    vec![b.along(0, &a).values]
}

pub fn stencil(problem: &Problem, inputs: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let (n, edge, u) = (problem.size, problem.size + 2, &inputs[0]);
    let point = |at: usize| {
        let centre = ((at / n / n + 1) * edge + at / n % n + 1) * edge + at % n + 1;
        let difference = |step| u[centre - step] - 2.0 * u[centre] + u[centre + step];
        difference(1) + difference(edge) + difference(edge * edge)
    };
    vec![(0..n * n * n).map(point).collect()]
}

pub fn transpose(problem: &Problem, inputs: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let [a] = tensors(problem, inputs);
    vec![a.transposed().values]
}

pub fn row_sum(problem: &Problem, inputs: &[Vec<f64>]) -> Vec<Vec<f64>> {
    vec![inputs[0].chunks(problem.size).map(|row| row.iter().sum()).collect()]
}

pub fn column_sum(problem: &Problem, inputs: &[Vec<f64>]) -> Vec<Vec<f64>> {
    row_sum(problem, &transpose(problem, inputs))
}

pub fn copy(_: &Problem, inputs: &[Vec<f64>]) -> Vec<Vec<f64>> {
    inputs.to_vec()
}

pub fn triad(_: &Problem, inputs: &[Vec<f64>]) -> Vec<Vec<f64>> {
    vec![zip(&inputs[0], &inputs[1]).map(|(a, b)| a + f64::from(ALPHA) * b).collect()]
}

pub fn dot(_: &Problem, inputs: &[Vec<f64>]) -> Vec<Vec<f64>> {
    vec![vec![zip(&inputs[0], &inputs[1]).map(|(a, b)| a * b).sum()]]
}

pub fn gather(_: &Problem, inputs: &[Vec<f64>]) -> Vec<Vec<f64>> {
    vec![inputs[1].iter().map(|at| inputs[0][*at as usize]).collect()]
}

pub fn gradient(problem: &Problem, inputs: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let [u, metric, d] = tensors(problem, inputs);
    let along =
        |x: usize| total((0..3).map(|c| metric.plane(3 * x + c).times(&u.along(c + 1, &d))));
    (0..3).map(|x| along(x).values).collect()
}

pub fn curl(problem: &Problem, inputs: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let (n, edge) = (problem.size, problem.size + 1);
    let difference = |field: usize, axis: usize, at: usize| {
        let corner = (at / n / n * edge + at / n % n) * edge + at % n;
        inputs[field][corner + [edge * edge, edge, 1][axis]] - inputs[field][corner]
    };
    let component = |c: usize| {
        let (a, b) = ((c + 1) % 3, (c + 2) % 3);
        (0..n * n * n).map(|at| difference(b, a, at) - difference(a, b, at)).collect()
    };
    (0..3).map(component).collect()
}

pub fn distances(_: &Problem, inputs: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let distance = |x, y| zip(x, y).map(|(a, b): (&f64, &f64)| (a - b).powi(2)).sum::<f64>().sqrt();
    let row = |x| inputs[1].chunks(3).map(move |y| distance(x, y));
    vec![inputs[0].chunks(3).flat_map(row).collect()]
}
