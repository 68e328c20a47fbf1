//! Each workload in plain `f64` Rust, sharing nothing with the compiler or the kernels' text.

pub mod composed;
pub mod dense;
pub mod elements;
pub mod irregular;
pub mod solves;
pub mod stencils;
pub mod vectors;

use crate::problem::Problem;
use std::iter::zip;

/// Takes the problem and its inputs in order, and returns its outputs in order.
pub type Formula = fn(&Problem, &[Vec<f64>]) -> Outputs;

type Outputs = Vec<Vec<f64>>;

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

    /// With as many axes as `value` takes indices.
    fn from_indices<const N: usize>(
        shape: [usize; N],
        value: impl Fn([usize; N]) -> f64,
    ) -> Tensor {
        Tensor::from_fn(&shape, |mut at| {
            let mut indices = [0; N];
            for axis in (0..N).rev() {
                (indices[axis], at) = (at % shape[axis], at / shape[axis]);
            }
            value(indices)
        })
    }

    fn at<const N: usize>(&self, indices: [usize; N]) -> f64 {
        let (mut flat, mut axis) = (0, 0);
        // An iterator would make a debug build's tests several times slower.
        while axis < N {
            flat = flat * self.shape[axis] + indices[axis];
            axis += 1;
        }
        self.values[flat]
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

fn sum(count: usize, term: impl Fn(usize) -> f64) -> f64 {
    (0..count).map(term).sum()
}

fn total(terms: impl Iterator<Item = Tensor>) -> Tensor {
    let add = |a: Tensor, b: Tensor| Tensor::from_fn(&a.shape, |at| a.values[at] + b.values[at]);
    terms.reduce(add).expect("every sum here has a term")
}

fn tensors<const N: usize>(problem: &Problem, inputs: &[Vec<f64>]) -> [Tensor; N] {
    std::array::from_fn(|at| Tensor {
        shape: problem.inputs[at].0.shape.clone(),
        values: inputs[at].clone(),
    })
}
