//! The isentropic vortex, which a uniform flow carries along unchanged, and the mesh that holds it.

use crate::gauss::Gauss;
use crate::solver::{GAMMA, State};
use std::f64::consts::PI;

/// The side of the periodic square. At its edge the vortex has fallen to rounding error.
pub const LENGTH: f64 = 16.0;
const STRENGTH: f64 = 5.0;

/// The state at a point at time `t`. The vortex starts in the middle, and moves by (1, 1/2).
pub fn exact(x: f64, y: f64, t: f64) -> State {
    let [x, y] = [x - t, y - 0.5 * t].map(|along| along.rem_euclid(LENGTH) - LENGTH / 2.0);
    let swirl = STRENGTH / (2.0 * PI) * (0.5 * (1.0 - x * x - y * y)).exp();
    let temperature = 1.0 - (GAMMA - 1.0) / (2.0 * GAMMA) * swirl * swirl;
    let (density, u, v) = (temperature.powf(1.0 / (GAMMA - 1.0)), 1.0 - swirl * y, 0.5 + swirl * x);
    let energy = density * (temperature / (GAMMA - 1.0) + 0.5 * (u * u + v * v));
    State { density, mx: density * u, my: density * v, energy }
}

/// `side` × `side` elements, with `nodes` × `nodes` nodes in each.
pub struct Mesh {
    pub side: usize,
    pub nodes: usize,
    /// Along either axis, element by element.
    pub coordinates: Vec<f64>,
    weights: Vec<f64>,
}

impl Mesh {
    pub fn new(side: usize, nodes: usize) -> Mesh {
        let (rule, h) = (Gauss::new(nodes), LENGTH / side as f64);
        let place = |at: usize| h * ((at / nodes) as f64 + (rule.nodes[at % nodes] + 1.0) / 2.0);
        let weights = (0..side * nodes).map(|at| h / 2.0 * rule.weights[at % nodes]).collect();
        Mesh { side, nodes, coordinates: (0..side * nodes).map(place).collect(), weights }
    }

    /// Where a node is in the solver's arrays, from its positions in `coordinates`.
    pub fn index(&self, x: usize, y: usize) -> usize {
        let n = self.nodes;
        ((x / n * self.side + y / n) * n + x % n) * n + y % n
    }

    /// The positions in `coordinates` of every node, in the solver's order.
    fn positions(&self) -> impl Iterator<Item = (usize, usize)> {
        let (side, n) = (self.side, self.nodes);
        (0..side * side * n * n).map(move |at| {
            let element = at / (n * n);
            (element / side * n + at / n % n, element % side * n + at % n)
        })
    }

    pub fn exact(&self, t: f64) -> Vec<State> {
        self.positions().map(|(x, y)| exact(self.coordinates[x], self.coordinates[y], t)).collect()
    }

    /// The integral of a function, from its values at the nodes.
    pub fn integral(&self, values: impl Iterator<Item = f64>) -> f64 {
        self.positions()
            .zip(values)
            .map(|((x, y), value)| self.weights[x] * self.weights[y] * value)
            .sum()
    }

    /// The L² norm of the error in the density at time `t`.
    pub fn error(&self, q: &[State], t: f64) -> f64 {
        self.integral(
            q.iter().zip(self.exact(t)).map(|(q, exact)| (q.density - exact.density).powi(2)),
        )
        .sqrt()
    }

    /// A stable step: no wave here is faster than 4.
    pub fn time_step(&self) -> f64 {
        LENGTH / self.side as f64 / (4.0 * (self.nodes * self.nodes) as f64)
    }
}
