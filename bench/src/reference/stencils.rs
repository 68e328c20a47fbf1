//! Stencils and image filters.

use super::{Outputs, Problem, Tensor, sum, tensors};

pub fn stencil(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let (n, edge, u) = (problem.size(), problem.size() + 2, &inputs[0]);
    let point = |at: usize| {
        let centre = ((at / n / n + 1) * edge + at / n % n + 1) * edge + at % n + 1;
        let difference = |step| u[centre - step] - 2.0 * u[centre] + u[centre + step];
        difference(1) + difference(edge) + difference(edge * edge)
    };
    vec![(0..n * n * n).map(point).collect()]
}

pub fn curl(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let (n, edge) = (problem.size(), problem.size() + 1);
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

/// The weighted sum over each square window of an image that lies wholly inside it.
fn filtered(image: &Tensor, width: usize, weight: impl Fn(usize, usize) -> f64) -> Tensor {
    Tensor::from_indices([image.shape[0] + 1 - width; 2], |[y, x]| {
        sum(width, |down| sum(width, |right| weight(down, right) * image.at([y + down, x + right])))
    })
}

pub fn jacobi2d(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let [u] = tensors(problem, inputs);
    let cross = [[0.0, 0.25, 0.0], [0.25, 0.0, 0.25], [0.0, 0.25, 0.0]];
    vec![filtered(&u, 3, |y, x| cross[y][x]).values]
}

pub fn blur15(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let [u, w] = tensors(problem, inputs);
    vec![filtered(&u, 15, |y, x| w.values[y] * w.values[x]).values]
}

pub fn harris(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let [u] = tensors(problem, inputs);
    let sobel = [[-1.0, 0.0, 1.0], [-2.0, 0.0, 2.0], [-1.0, 0.0, 1.0]];
    let (gx, gy) = (filtered(&u, 3, |y, x| sobel[y][x]), filtered(&u, 3, |y, x| sobel[x][y]));
    let [xx, yy, xy] =
        [gx.times(&gx), gy.times(&gy), gx.times(&gy)].map(|p| filtered(&p, 3, |_, _| 1.0).values);
    let response = |at: usize| xx[at] * yy[at] - xy[at].powi(2) - 0.04 * (xx[at] + yy[at]).powi(2);
    vec![(0..xx.len()).map(response).collect()]
}

pub fn wave25(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let [u, old, speed, w] = tensors(problem, inputs);
    let step = |point: [usize; 3]| {
        let centre = point.map(|index| index + 4);
        let line = |axis: usize| {
            sum(9, |r| {
                let mut tap = centre;
                tap[axis] = point[axis] + r;
                w.values[r] * u.at(tap)
            })
        };
        2.0 * u.at(centre) - old.at(point) + speed.at(point) * sum(3, line)
    };
    vec![Tensor::from_indices([problem.size(); 3], step).values]
}

pub fn periodic(problem: &Problem, inputs: &[Vec<f64>]) -> Outputs {
    let ([u], n) = (tensors(problem, inputs), problem.size());
    let laplacian = |point: [usize; 3]| {
        sum(3, |axis| {
            let (mut before, mut after) = (point, point);
            before[axis] = point[axis].checked_sub(1).unwrap_or(n - 1);
            after[axis] = if point[axis] + 1 == n { 0 } else { point[axis] + 1 };
            u.at(before) - 2.0 * u.at(point) + u.at(after)
        })
    };
    vec![Tensor::from_indices([n; 3], laplacian).values]
}
