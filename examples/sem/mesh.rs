use crate::GaussLobatto;
use kernel_runtime::{Array, Const, Dyn, Error, Queue, kernel};
use std::ops::Range;

/// A value at each node of each element.
pub type Field = Array<f64, (Dyn, Dyn, Dyn, Dyn)>;
/// `COUNT` values at each node of each element.
pub type Fields<const COUNT: usize> = Array<f64, (Const<COUNT>, Dyn, Dyn, Dyn, Dyn)>;

/// The unit cube, cut into `side`³ hexahedra that a smooth map then bends.
#[derive(Clone, Debug)]
pub struct Mesh {
    pub side: usize,
    /// Along each axis of an element.
    pub nodes: usize,
    /// The layers of elements along x that this part of the mesh holds.
    pub layers: Range<usize>,
}

#[derive(Debug)]
pub struct Geometry {
    pub coordinates: Fields<3>,
    /// The upper triangle of `mass · J⁻¹ J⁻ᵀ` by rows, where `J` is the Jacobian matrix.
    pub metric: Fields<6>,
    /// The quadrature weight times `det J`.
    pub mass: Field,
}

kernel! {
    kernel Coordinates(cells: [u32; K, 3], side: f64, nodes: [f64; n]) -> (x: [f64; 3, K, n, n, n]);

    domain { [e, i, j, k]: 0 <= e < K and 0 <= i, j, k < n };

    straight(axis, node) := (cells[e, axis] + (nodes[node] + 1.0) / 2.0) / side;
    for e, i, j, k {
        let bulge = sin(PI * straight(0, i)) * sin(PI * straight(1, j)) * sin(PI * straight(2, k));
        x[0, e, i, j, k] = straight(0, i) + 0.10 * bulge;
        x[1, e, i, j, k] = straight(1, j) - 0.07 * bulge;
        x[2, e, i, j, k] = straight(2, k) + 0.05 * bulge;
    }

    kernel Metric(x: [f64; 3, K, n, n, n], D: [f64; n, n], weights: [f64; n])
        -> (G: [f64; 6, K, n, n, n], mass: [f64; K, n, n, n]);

    domain { [e, i, j, k, m]: 0 <= e < K and 0 <= i, j, k, m < n };

    cross(a, b) := f64x3(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x);
    point(a, b, c) := f64x3(x[0, e, a, b, c], x[1, e, a, b, c], x[2, e, a, b, c]);
    for e, i, j, k {
        let xr = sum(m, D[i, m] * point(m, j, k));
        let xs = sum(m, D[j, m] * point(i, m, k));
        let xt = sum(m, D[k, m] * point(i, j, m));
        // The rows of the Jacobian matrix's adjugate.
        let r = cross(xs, xt);
        let s = cross(xt, xr);
        let t = cross(xr, xs);
        let weight = weights[i] * weights[j] * weights[k];
        mass[e, i, j, k] = weight * dot(xr, r);
        let scale = weight / dot(xr, r);
        G[0, e, i, j, k] = scale * dot(r, r);
        G[1, e, i, j, k] = scale * dot(r, s);
        G[2, e, i, j, k] = scale * dot(r, t);
        G[3, e, i, j, k] = scale * dot(s, s);
        G[4, e, i, j, k] = scale * dot(s, t);
        G[5, e, i, j, k] = scale * dot(t, t);
    }
}

impl Mesh {
    /// The whole cube.
    pub fn new(side: usize, nodes: usize) -> Mesh {
        Mesh { side, nodes, layers: 0..side }
    }

    pub fn elements(&self) -> usize {
        self.layers.len() * self.side * self.side
    }

    /// The place of each element along x, y and z.
    pub fn cells(&self) -> impl Iterator<Item = [usize; 3]> {
        let side = self.side;
        self.layers
            .clone()
            .flat_map(move |x| (0..side * side).map(move |at| [x, at / side, at % side]))
    }

    pub fn geometry(&self, queue: &Queue) -> Result<Geometry, Error> {
        let (n, rule) = (self.nodes, GaussLobatto::new(self.nodes));
        let cells: Vec<u32> = self.cells().flatten().map(|place| place as u32).collect();
        let cells = Array::from_slice(queue, [self.elements(), 3], &cells)?;
        let nodes = Array::from_slice(queue, [n], &rule.nodes)?;
        let weights = Array::from_slice(queue, [n], &rule.weights)?;
        let derivative = Array::from_slice(queue, [n, n], &rule.derivative)?;

        let coordinates = Coordinates::launch(queue, &cells, self.side as f64, &nodes)?;
        let (metric, mass) = Metric::launch(queue, &coordinates, &derivative, &weights)?;
        Ok(Geometry { coordinates, metric, mass })
    }
}
