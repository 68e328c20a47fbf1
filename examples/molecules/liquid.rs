//! Lennard-Jones atoms in a periodic cube, in reduced units. A vector's fourth lane is zero.

use kernel_runtime::{Array, Const, Dyn, Error, Queue, kernel};

kernel! {
    pub const CUTOFF: f32 = 2.5;
    /// A list reaches beyond the cutoff, so that it lasts for `STEPS` steps.
    pub const REACH: f32 = 2.9;
    pub const STEPS = 10;
    pub const DT: f32 = 0.005;
    /// An atom with more neighbours than this is an error.
    pub const MOST = 128;

    fn apart(a, b, width) { a - b - width * floor((a - b) * (1 / width) + 0.5) }
    fn push(d) {
        let s = 1 / dot(d, d);
        if dot(d, d) < CUTOFF * CUTOFF { 48 * s * s * s * s * (s * s * s - 0.5) * d } else { f32x4(0) }
    }
    fn well(square) { 4 * (pow(square, -6) - pow(square, -3)) }
    fn place(x, width, side) { mod_floor(floor(x / width * side) as i32x4, side) }

    /// Sorts the atoms by cell, with `side` cells along an edge, and lists each one's neighbours.
    kernel List(
        x: mut [f32x4; n], v: mut [f32x4; n], width: f32, side: i32, cells: usize,
        count: mut [i32; n], near: mut [i32; MOST, n],
    );
    domain { [i, c, end, earlier]: 0 <= i < n and 0 <= c < cells and 0 <= earlier < end <= cells and 0 <= end };
    domain { [dx, dy, dz, j]: -1 <= dx, dy, dz <= 1 and first <= j < last };
    cell(at, east, north, up) := {
        let along = place(at, width, side);
        mod_floor(along.x + east, side) + side * (mod_floor(along.y + north, side) + side * mod_floor(along.z + up, side))
    };

    let atoms[c]: i32 = 0;
    let (old_x[i], old_v[i]) = (x[i], v[i]);
    let slot[i] = atomic atoms[cell(x[i], 0, 0, 0)] += 1;
    let start[end] = sum(earlier, atoms[earlier]);
    let to = start[cell(old_x[i], 0, 0, 0)] + slot[i];
    unique x[to] = old_x[i];
    unique v[to] = old_v[i];

    for i {
        count[i] = 0;
        for dz, dy, dx {
            let (first, last) = (start[cell(x[i], dx, dy, dz)], start[cell(x[i], dx, dy, dz) + 1]);
            for j {
                let d = apart(x[i], x[j], width);
                if j != i && dot(d, d) < REACH * REACH {
                    near[count[i], i] = j as i32;
                    count[i] += 1;
                }
            }
        }
    }

    /// Leapfrog steps, so the velocities are half a step behind.
    kernel Advance(x: mut [f32x4; n], v: mut [f32x4; n], width: f32, count: [i32; n], near: [i32; MOST, n]);
    domain { [step, i, k]: 0 <= step < STEPS and 0 <= i < n and 0 <= k < count[i] };
    for step {
        v[i] += DT * sum(k, push(apart(x[i], x[near[k, i]], width)));
        x[i] += DT * v[i];
    }

    /// The potential is shifted to vanish at the cutoff.
    kernel Measure(x: [f32x4; n], v: [f32x4; n], width: f32, count: [i32; n], near: [i32; MOST, n])
        -> (force: [f32x4; n], energy: f64);
    domain { [i, k]: 0 <= i < n and 0 <= k < count[i] };
    d(atom, entry) := apart(x[atom], x[near[entry, atom]], width);
    force[i] = sum(k, push(d(i, k)));
    let potential[i] = sum(k, well(min(dot(d(i, k), d(i, k)), CUTOFF * CUTOFF)) - well(CUTOFF * CUTOFF));
    let now[i] = v[i] + DT / 2 * force[i];
    energy = sum(i, (dot(now[i], now[i]) + potential[i]) as f64) / (2 * n);
}

pub type Vector = [f32; 4];

pub struct Liquid {
    pub x: Array<Vector, (Dyn,)>,
    pub v: Array<Vector, (Dyn,)>,
    pub count: Array<i32, (Dyn,)>,
    near: Array<i32, (Const<MOST>, Dyn)>,
    pub width: f32,
}

impl Liquid {
    /// The cube must be at least three times `REACH` wide.
    pub fn new(queue: &Queue, x: &[Vector], v: &[Vector], width: f32) -> Result<Liquid, Error> {
        let n = x.len();
        let (x, v) = (Array::from_slice(queue, [n], x)?, Array::from_slice(queue, [n], v)?);
        let (count, near) = (Array::zeros(queue, [n])?, Array::zeros(queue, [MOST, n])?);
        Ok(Liquid { x, v, count, near, width })
    }

    pub fn list(&mut self, queue: &Queue) -> Result<(), Error> {
        let Liquid { x, v, count, near, width } = self;
        let side = (*width / REACH) as usize;
        List::launch(queue, x, v, *width, side as i32, side.pow(3), count, near)
    }

    /// `STEPS` steps, on the last list.
    pub fn advance(&mut self, queue: &Queue) -> Result<(), Error> {
        Advance::launch(queue, &mut self.x, &mut self.v, self.width, &self.count, &self.near)
    }

    /// The forces, and the energy of an atom in the mean.
    pub fn measure(&self, queue: &Queue) -> Result<(Vec<Vector>, f64), Error> {
        let (force, energy) =
            Measure::launch(queue, &self.x, &self.v, self.width, &self.count, &self.near)?;
        Ok((force.to_vec()?, energy.to_scalar()?))
    }
}
