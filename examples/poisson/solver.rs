//! Jacobi-preconditioned conjugate gradients, with `N` nodes along each axis of an element.

use crate::iteration::{Advance, Junctions, Residual, Stiffness, Total};
use crate::numbering::Numbering;
use crate::problem::{Compare, Defect, Diagonal, Guess, Jacobi, Manufacture, Start};
use crate::ranks::{Interface, Ranks};
use kernel_runtime::{Array, Const, Dyn, Element, Error, Instance, Queue};
use sem::{GaussLobatto, Geometry, Mesh};

type Vector<T = f64> = Array<T, (Dyn,)>;
type Scalar = Array<f64, ()>;

fn upload<T: Element>(queue: &Queue, values: &[T]) -> Result<Vector<T>, Error> {
    Array::from_slice(queue, [values.len()], values)
}

/// The parts of an iteration.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Stiffness,
    Total,
    Junctions,
    Residual,
    Advance,
}

impl Step {
    pub const ALL: [Step; 5] =
        [Step::Stiffness, Step::Total, Step::Junctions, Step::Residual, Step::Advance];
}

/// The stiffness matrix, which is never formed.
struct Operator<'a, const N: usize> {
    queue: &'a Queue,
    ranks: &'a Ranks,
    nodes: Array<u32, (Dyn, Const<N>, Const<N>, Const<N>)>,
    metric: Array<f64, (Const<6>, Dyn, Const<N>, Const<N>, Const<N>)>,
    derivative: Array<f64, (Const<N>, Const<N>)>,
    junction_starts: Vector<i32>,
    junction_copies: Vector<u32>,
    interfaces: Vec<Interface>,
    /// Laid out as [`Numbering`] says.
    work: Vector,
    energies: Vector,
}

impl<const N: usize> Operator<'_, N>
where
    Stiffness<N>: Instance,
{
    fn apply_in_elements(&mut self, p: &Vector) -> Result<(), Error> {
        let Operator { queue, nodes, metric, derivative, work, energies, .. } = self;
        Stiffness::<N>::launch_into(queue, p, nodes, metric, derivative, work, energies)
    }

    fn sum_junctions(&mut self) -> Result<(), Error> {
        Junctions::launch(
            self.queue,
            &mut self.work,
            &self.junction_starts,
            &self.junction_copies,
        )?;
        self.interfaces.iter_mut().try_for_each(|each| each.exchange(self.ranks, &mut self.work))
    }
}

pub struct Solver<'a, const N: usize> {
    operator: Operator<'a, N>,
    pairs: Vector<[u32; 2]>,
    /// The unknowns that this rank counts in dot products, which come first.
    owned: usize,
    plain_copies: usize,
    /// Of the stiffness matrix's diagonal.
    inverse: Vector,
    x: Vector,
    p: Vector,
    r: Vector,
    /// `r · M⁻¹r`
    rho: Scalar,
    next_rho: Scalar,
    /// `p · Ap`
    curvature: Scalar,
    exact: Vector,
    mass: Vector,
    pub coordinates: Array<f64, (Const<3>, Dyn)>,
}

impl<'a, const N: usize> Solver<'a, N>
where
    Stiffness<N>: Instance,
{
    pub fn new(queue: &'a Queue, ranks: &'a Ranks, mesh: &Mesh) -> anyhow::Result<Self> {
        let numbering = Numbering::new(mesh)?;
        let (k, copies, unknowns) = (mesh.elements(), numbering.nodes.len(), numbering.pairs.len());
        let owned = unknowns - numbering.lower.len();
        let pairs = upload(queue, &numbering.pairs)?;

        let Geometry { coordinates, metric, mass } = mesh.geometry(queue)?;
        let (coordinates, mass) =
            (coordinates.into_shape([3, copies])?, mass.into_shape([copies])?);
        let (exact, load) = Manufacture::launch(queue, &coordinates, &mass)?;
        let x = Guess::launch(queue, &exact, &upload(queue, &numbering.boundary)?, unknowns)?;

        let derivative = Array::from_slice(queue, [N, N], &GaussLobatto::new(N).derivative)?;
        let mut work = Array::zeros(queue, [numbering.lower.end])?;
        Diagonal::launch_into(queue, &metric, &derivative, &mut *work.view_mut(0, [k, N, N, N])?)?;
        let mut operator = Operator {
            queue,
            ranks,
            nodes: Array::from_slice(queue, [k, N, N, N], &numbering.nodes)?,
            metric: metric.into_shape([6, k, N, N, N])?,
            derivative: derivative.into_shape([N, N])?,
            junction_starts: upload(queue, &numbering.junction_starts)?,
            junction_copies: upload(queue, &numbering.junction_copies)?,
            interfaces: Interface::both(ranks, numbering.lower, numbering.upper),
            work,
            energies: Array::zeros(queue, [k])?,
        };
        operator.sum_junctions()?;
        let inverse = Jacobi::launch(queue, &operator.work, &pairs)?;

        operator.apply_in_elements(&x)?;
        Defect::launch(queue, &mut operator.work, &load)?;
        operator.sum_junctions()?;
        let (r, p, mut rho) =
            Start::launch(queue, &operator.work, &pairs, &inverse, owned, x.len())?;
        ranks.sum_in_place(&mut rho)?;
        let (next_rho, curvature) = (Array::zeros(queue, [])?, Array::zeros(queue, [])?);
        Ok(Solver {
            operator,
            pairs,
            owned,
            plain_copies: numbering.plain_copies,
            inverse,
            x,
            p,
            r,
            rho,
            next_rho,
            curvature,
            exact,
            mass,
            coordinates,
        })
    }

    /// Over all the ranks.
    pub fn unknowns(&self) -> f64 {
        self.operator.ranks.sum(self.owned as f64)
    }

    /// `√(r · M⁻¹r)`, which is all that a lone rank reads back while it iterates.
    pub fn residual(&self) -> Result<f64, Error> {
        Ok(self.rho.to_scalar()?.sqrt())
    }

    /// One iteration, and the residual after it.
    pub fn iterate(&mut self) -> Result<f64, Error> {
        Step::ALL.into_iter().try_for_each(|step| self.run(step))?;
        self.residual()
    }

    pub fn run(&mut self, step: Step) -> Result<(), Error> {
        let Solver { operator, pairs, inverse, x, p, r, rho, next_rho, curvature, .. } = self;
        let (queue, ranks) = (operator.queue, operator.ranks);
        match step {
            Step::Stiffness => operator.apply_in_elements(p),
            Step::Total => {
                Total::launch_into(queue, &operator.energies, curvature)?;
                ranks.sum_in_place(curvature)
            }
            Step::Junctions => operator.sum_junctions(),
            Step::Residual => {
                let (w, owned) = (&operator.work, self.owned);
                Residual::launch_into(
                    queue, r, w, pairs, inverse, rho, curvature, owned, next_rho,
                )?;
                ranks.sum_in_place(next_rho)
            }
            Step::Advance => {
                Advance::launch(queue, x, p, r, inverse, rho, curvature, next_rho)?;
                std::mem::swap(rho, next_rho);
                Ok(())
            }
        }
    }

    /// The bytes that a step must move on this rank: what it needs of each array, once. The
    /// junctions' sums, the padding in the pairs and the partial sums are overheads, and count as none.
    pub fn bytes(&self, step: Step) -> usize {
        let (copies, unknowns) = (self.exact.len(), self.r.len());
        let (value, index) = (size_of::<f64>(), size_of::<u32>());
        match step {
            // An index, six metric terms and a result for each copy; `p`.
            Step::Stiffness => copies * (index + 7 * value) + unknowns * value,
            Step::Total => 0,
            // An index and a value for each copy that is summed.
            Step::Junctions => self.operator.junction_copies.len() * (index + value),
            // Likewise; `r` in and out, and the diagonal.
            Step::Residual => self.plain_copies * (index + value) + unknowns * 3 * value,
            // `x` and `p` in and out, `r` and the diagonal.
            Step::Advance => unknowns * 6 * value,
        }
    }

    /// The solution at each node of each element, and the L² norm of its error over all the ranks.
    pub fn solution(&self) -> Result<(Vector, f64), Error> {
        let Operator { queue, ranks, nodes, .. } = &self.operator;
        let nodes = nodes.view(0, [nodes.len()])?;
        let (u, squared) = Compare::launch(queue, &self.x, &nodes, &self.exact, &self.mass)?;
        Ok((u, ranks.sum(squared.to_scalar()?).sqrt()))
    }
}
