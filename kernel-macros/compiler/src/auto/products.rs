//! A contraction of any rank: a reduction whose operands each ignore some of the parallel loops, so
//! that a tile of results reuses them.

use super::accesses::StridedAccess;
use super::axes::{Axis, extent, points};
use super::draft::{Argument, Draft, Tiled};
use super::survey::{Contraction, Sum, Survey};
use crate::diagnostics::Result;
use crate::plan::Plan;
use crate::transform::filled_box;
use kernel_ir::{Aff, ArrayId, Var};

/// The most parallel loops, and the most loops of terms.
pub const RANK: usize = 6;
const FEWEST_TERMS: i64 = 8;
/// The most iterations of the reductions inside a term.
const NESTED: i64 = 8;

/// How a tile is copied.
#[derive(Clone, Copy, PartialEq)]
pub enum Fetch {
    /// With zeros beyond the array's edges.
    Padded,
    /// The same. It can only be turned round one element at a time.
    InBackground,
    /// Just the elements that are used.
    Exact,
}

pub struct Product<'s> {
    /// The parallel loops, from the fastest in memory.
    pub axes: Vec<&'s Axis>,
    pub sum: &'s Sum,
    /// One access of each set that moves alike.
    pub operands: Vec<&'s StridedAccess>,
    /// The sums that run together.
    pub accumulators: i64,
    /// The reductions inside a term: their loops, and their iterations.
    nested: &'s [String],
    pub nested_points: i64,
}

/// Whether each of two loops moves an operand that the other leaves still.
pub fn cross(operands: &[&StridedAccess], a: &Axis, b: &Axis) -> bool {
    let ignores = |a: &Axis, b: &Axis| {
        operands.iter().any(|each| each.depends_on(a.var) && !each.depends_on(b.var))
    };
    ignores(a, b) && ignores(b, a)
}

impl<'s> Product<'s> {
    pub fn find(plan: &Plan, survey: &'s Survey) -> Option<Product<'s>> {
        let found = survey.contraction.get_or_init(|| Product::describe(plan, survey)).as_ref()?;
        Some(Product {
            axes: survey.parallel.iter().rev().collect(),
            sum: survey.longest_sum()?,
            operands: found.operands.iter().map(|at| &survey.accesses[*at]).collect(),
            accumulators: found.accumulators,
            nested: &found.nested,
            nested_points: found.nested_points,
        })
    }

    fn describe(plan: &Plan, survey: &Survey) -> Option<Contraction> {
        let sum = survey.longest_sum().filter(|sum| !sum.by_data && sum.axes.len() <= RANK)?;
        let axes = Vec::from_iter(survey.parallel.iter().rev());
        let is_alike =
            |other: &&Sum| other.axes.iter().map(|a| a.var).eq(sum.axes.iter().map(|a| a.var));
        let is_plain = !survey.has_recurrences && axes.len() <= RANK;
        let can_run = |other: &Sum| is_alike(&other) || points(&other.axes) <= NESTED;
        if !is_plain || points(&sum.axes) < FEWEST_TERMS || !survey.sums.iter().all(can_run) {
            return None;
        }
        let loads = Vec::from_iter(survey.accesses.iter().filter(|access| sum.has(access)));
        let (mut nested, mut nested_points) = (Vec::new(), 1);
        for load in &loads {
            let domains = plan.stages[load.stage].domains();
            let mut count = 1i64;
            for each in &load.reductions[sum.axes.len().min(load.reductions.len())..] {
                let own = domains.iter().find(|domain| domain.vars().contains(&each.var))?;
                count = count.saturating_mul(extent(plan, &own.cond, each.var)?);
                nested.push(plan.vars.name(each.var).to_owned());
            }
            nested_points = nested_points.max(count);
        }
        nested.sort();
        nested.dedup();

        let loops = || axes.iter().copied().chain(&sum.axes);
        let mut operands: Vec<&StridedAccess> = Vec::new();
        for load in
            loads.into_iter().filter(|load| sum.axes.iter().any(|term| load.depends_on(term.var)))
        {
            let is_like = |other: &&StridedAccess| {
                other.array == load.array
                    && loops().all(|axis| other.axis_of(axis.var) == load.axis_of(axis.var))
            };
            operands.extend((!operands.iter().any(is_like)).then_some(load));
        }
        let pairs = axes.iter().flat_map(|a| axes.iter().map(move |b| (*a, *b)));
        let mut crossing =
            pairs.filter(|(a, b)| cross(&operands, a, b) && a.length().min(b.length()) > 4);
        // An input with a new value for every term of every result leaves a tile nothing to save.
        let saves = |(a, b): (&Axis, &Axis)| {
            !operands.iter().any(|each| each.depends_on(a.var) && each.depends_on(b.var))
        };
        let accumulators = survey.sums.iter().filter(is_alike).count() as i64;
        let is_operand =
            |at: &usize| operands.iter().any(|own| std::ptr::eq(*own, &survey.accesses[*at]));
        let operands = (0..survey.accesses.len()).filter(is_operand).collect();
        let found = Contraction { operands, accumulators, nested, nested_points };
        (crossing.any(saves) && nested_points <= NESTED).then_some(found)
    }

    pub fn is_long(&self) -> bool {
        self.sum.is_long()
    }

    /// Whether a tile of it can be copied: nothing changes it, and data does not pick its elements.
    pub fn can_stage(&self, survey: &Survey, operand: &StridedAccess) -> bool {
        let mut same = survey.accesses.iter().filter(|access| access.array == operand.array);
        !operand.is_checked()
            && same.all(|access| {
                !access.writes && (self.sum.has(access) || access.reductions.is_empty())
            })
    }

    /// Whether the loop shares a subscript with a term, as `x` does in `u[x + a]`.
    pub fn slides(&self, var: Var) -> bool {
        let mut indices =
            self.operands.iter().flat_map(|operand| operand.subscripts.iter().flatten());
        indices.any(|index| {
            index.coefficient(var) == 1 && self.sum.axes.iter().any(|term| index.mentions(term.var))
        })
    }

    /// Stages the tiles of these operands, given how the parallel loops and then the terms were tiled.
    /// `rank` orders a buffer's axes by their loops, with the greatest fastest.
    pub fn stage(
        &self,
        draft: &mut Draft,
        survey: &Survey,
        operands: &[&StridedAccess],
        tiles: &[(Tiled, i64)],
        rank: &dyn Fn(Var) -> i64,
        fetch: Fetch,
    ) -> Result<Vec<usize>> {
        let loops = Vec::from_iter(self.axes.iter().copied().chain(&self.sum.axes).zip(tiles));
        let is_ragged = |(axis, (_, length)): &(&Axis, &(Tiled, i64))| {
            *length > 1 && axis.extent.is_none_or(|n| n % length != 0)
        };
        let pads = fetch != Fetch::Exact && loops[..self.axes.len()].iter().any(is_ragged);
        let mut arrays = Vec::from_iter(operands.iter().map(|operand| operand.array));
        arrays.sort();
        arrays.dedup();
        let mut buffers = Vec::new();
        for array in arrays {
            let own = Vec::from_iter(self.operands.iter().filter(|operand| operand.array == array));
            let moving =
                loops.iter().filter(|(axis, _)| own.iter().any(|each| each.moves_with(axis.var)));
            let swept =
                moving.filter_map(|(_, (tiled, _))| tiled.inner.as_ref()).chain(self.nested);
            let origin = vec![Aff::ZERO; own[0].subscripts.len()];
            let pad = pads && filled_box(&draft.plan, array, &origin).is_some();
            let order_of = |operand: &StridedAccess| {
                let mut order = operand.order.clone().unwrap_or_default();
                order.sort_by_key(|axis| {
                    let mut most = i64::MIN;
                    for index in operand.subscripts[*axis].iter() {
                        index.each_var(&mut |var| most = most.max(rank(var)));
                    }
                    most
                });
                order
            };
            let turns = own.iter().any(|each| order_of(each).last() != each.fastest.as_ref());
            let mut options = Vec::from_iter(pad.then(|| ("pad", "true".into())));
            // Without alignment a wide load is as many narrow ones, each spread over all its sectors.
            let is_ragged = loops.iter().any(|(axis, _)| {
                own[0].runs_along(axis.var)
                    && !axis.is_in_vectors(survey.machine.vector_bytes / own[0].bytes)
            });
            let is_input = draft.plan.arrays[array.0].is_read_only();
            let is_narrow = is_ragged && is_input && survey.machine.is_gpu && survey.is_ragged();
            options.extend(
                (turns && fetch == Fetch::InBackground || is_narrow)
                    .then(|| ("width", 1i64.into())),
            );
            let (first, users) = (draft.plan.arrays.len(), draft.stages(&survey.statements));
            draft.prefetch(&users, &[array], Some(Argument::list(swept)), options)?;
            buffers.extend(first..draft.plan.arrays.len());
            // Buffers come in the order of their first uses.
            for (buffer, operand) in (first..draft.plan.arrays.len()).zip(own) {
                let order = order_of(operand);
                let name = draft.plan.name(ArrayId(buffer)).to_owned();
                if order.len() == operand.subscripts.len() {
                    draft.order_axes(&name, &order)?;
                }
            }
        }
        Ok(buffers)
    }
}
