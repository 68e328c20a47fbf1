//! The nodes of one element along one axis.

use std::f64::consts::PI;

/// The Gauss-Legendre nodes on [-1, 1], in ascending order, and their weights.
pub struct Gauss {
    pub nodes: Vec<f64>,
    pub weights: Vec<f64>,
}

impl Gauss {
    pub fn new(count: usize) -> Gauss {
        let n = count as f64;
        let value_and_slope = |x: f64| {
            let (below, at) = sem::legendre(count, x);
            (at, n * (x * at - below) / (x * x - 1.0))
        };
        let newton = |x: f64, _| x - value_and_slope(x).0 / value_and_slope(x).1;
        let node = |i: usize| (0..10).fold(-(PI * (i as f64 + 0.75) / (n + 0.5)).cos(), newton);
        let nodes = Vec::from_iter((0..count).map(node));
        let weights = nodes.iter().map(|x| 2.0 / ((1.0 - x * x) * value_and_slope(*x).1.powi(2)));
        Gauss { weights: weights.collect(), nodes }
    }

    /// The polynomial that is 1 at node `i` and 0 at the others.
    pub fn lagrange(&self, i: usize, x: f64) -> f64 {
        self.factors(i, i, x)
    }

    /// Its derivative.
    pub fn slope(&self, i: usize, x: f64) -> f64 {
        let others = (0..self.nodes.len()).filter(|m| *m != i);
        others.map(|m| self.factors(i, m, x) / (self.nodes[i] - self.nodes[m])).sum()
    }

    fn factors(&self, i: usize, left_out: usize, x: f64) -> f64 {
        let others = (0..self.nodes.len()).filter(|m| *m != i && *m != left_out);
        others.map(|m| (x - self.nodes[m]) / (self.nodes[i] - self.nodes[m])).product()
    }
}
