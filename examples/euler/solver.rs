//! Discontinuous Galerkin on a periodic square of `k` × `k` elements, with `N` × `N` Gauss
//! nodes in each, Rusanov's flux between them, and Runge-Kutta steps.

use crate::gauss::Gauss;
use kernel_runtime::layout::Fields;
use kernel_runtime::{Array, Const, Dyn, Error, Instance, Queue, kernel};

kernel! {
    pub const GAMMA: f64 = 1.4;

    /// Mass, momentum and energy in a unit of area.
    pub struct State { density: f64, mx: f64, my: f64, energy: f64 }

    fn pressure(q) { (GAMMA - 1) * (q.energy - 0.5 * (q.mx * q.mx + q.my * q.my) / q.density) }
    fn speed(q) { abs(q.mx / q.density) + sqrt(GAMMA * pressure(q) / q.density) }
    fn flux(q) {
        let (u, p) = (q.mx / q.density, pressure(q));
        State { density: q.mx, mx: u * q.mx + p, my: u * q.my, energy: u * (q.energy + p) }
    }
    fn rusanov(a, b) { 0.5 * (flux(a) + flux(b) - max(speed(a), speed(b)) * (b - a)) }
    // Those are along x. With the axes swapped, they serve for y.
    fn swap(q) { State { mx: q.my, my: q.mx, ..q } }

    /// One stage of a step. `D` is the weak derivative. `E` takes an element's nodes to its two ends,
    /// and `L` lifts the fluxes there back.
    pub kernel Stage<N in [2, 3, 4, 5, 6, 7, 8]>(
        #[layout(fields)] q: [State; k, k, N, N], #[layout(fields)] rate: mut [State; k, k, N, N],
        D: [f64; N, N], E: [f64; 2, N], L: [f64; N, 2], a: f64, b: f64,
    ) -> (#[layout(fields)] next: [State; k, k, N, N]);
    domain { [x, y, s, i, j, m]: 0 <= x, y < k and 0 <= s < 2 and 0 <= i, j, m < N };

    let f[i, j] = flux(q[x, y, i, j]);
    let g[i, j] = swap(flux(swap(q[x, y, i, j])));
    let west[s, j] = sum(m, E[1, m] * q[mod_floor(x + s - 1, k), y, m, j]);
    let east[s, j] = sum(m, E[0, m] * q[(x + s) % k, y, m, j]);
    let south[s, i] = sum(m, E[1, m] * q[x, mod_floor(y + s - 1, k), i, m]);
    let north[s, i] = sum(m, E[0, m] * q[x, (y + s) % k, i, m]);
    let f_face[s, j] = rusanov(west[s, j], east[s, j]);
    let g_face[s, i] = swap(rusanov(swap(south[s, i]), swap(north[s, i])));
    rate[x, y, i, j] = a * rate[x, y, i, j]
        + sum(m, D[i, m] * f[m, j] + D[j, m] * g[i, m])
        + sum(s, L[i, s] * f_face[s, j] + L[j, s] * g_face[s, i]);
    next[x, y, i, j] = q[x, y, i, j] + b * rate[x, y, i, j];
}

/// Carpenter and Kennedy's five stages of fourth order, which keep only a rate besides the state.
pub const STAGES: [(f64, f64); 5] = [
    (0.0, 1432997174477.0 / 9575080441755.0),
    (-567301805773.0 / 1357537059087.0, 5161836677717.0 / 13612068292357.0),
    (-2404267990393.0 / 2016746695238.0, 1720146321549.0 / 2090206949498.0),
    (-3550918686646.0 / 2091501179385.0, 3134564353537.0 / 4481467310338.0),
    (-1275806237668.0 / 842570457699.0, 2277821191437.0 / 14882151754819.0),
];

type Field<const N: usize> = Array<State, (Dyn, Dyn, Const<N>, Const<N>), Fields>;
type Matrix<const R: usize, const C: usize> = Array<f64, (Const<R>, Const<C>)>;

fn matrix<const R: usize, const C: usize>(
    queue: &Queue,
    entry: impl Fn(usize, usize) -> f64,
) -> Result<Matrix<R, C>, Error> {
    Array::from_slice(queue, [R, C], &Vec::from_iter((0..R * C).map(|at| entry(at / C, at % C))))
}

pub struct Solver<const N: usize> {
    pub q: Field<N>,
    next: Field<N>,
    rate: Field<N>,
    derivative: Matrix<N, N>,
    ends: Matrix<2, N>,
    lift: Matrix<N, 2>,
}

impl<const N: usize> Solver<N>
where
    Stage<N>: Instance,
{
    /// `k` × `k` elements of width `h`, which start with these states at their nodes.
    pub fn new(queue: &Queue, k: usize, h: f64, start: &[State]) -> Result<Self, Error> {
        let rule = Gauss::new(N);
        let (x, w, sides) = (&rule.nodes, &rule.weights, [-1.0, 1.0]);
        let weak = |i: usize, m: usize| 2.0 / h * w[m] / w[i] * rule.slope(i, x[m]);
        let end = |s: usize, m: usize| rule.lagrange(m, sides[s]);
        let lift = |i: usize, s: usize| -2.0 / h * sides[s] / w[i] * end(s, i);
        Ok(Solver {
            q: Array::from_slice(queue, [k, k, N, N], start)?,
            next: Array::zeros(queue, [k, k, N, N])?,
            rate: Array::zeros(queue, [k, k, N, N])?,
            derivative: matrix(queue, weak)?,
            ends: matrix(queue, end)?,
            lift: matrix(queue, lift)?,
        })
    }

    pub fn step(&mut self, queue: &Queue, dt: f64) -> Result<(), Error> {
        let Solver { q, next, rate, derivative, ends, lift } = self;
        for (a, b) in STAGES {
            Stage::<N>::launch_into(queue, q, rate, derivative, ends, lift, a, b * dt, next)?;
            std::mem::swap(q, next);
        }
        Ok(())
    }
}
