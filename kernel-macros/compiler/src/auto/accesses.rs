//! How each access moves with each loop.

use crate::analysis::work_sites;
use crate::plan::Plan;
use crate::transform::axes_in_memory;
use crate::tree::{Holds, Space};
use kernel_ir::{Aff, Array, ArrayId, Expr, ExprKind, Loop, Subscript, Var, Work};

/// An access to an argument or a temporary.
#[derive(Clone, Debug)]
pub struct StridedAccess {
    pub stage: usize,
    pub array: ArrayId,
    pub writes: bool,
    pub atomic: bool,
    /// `None` where it is checked on the device. One that clamps or wraps is taken in its interior.
    pub subscripts: Vec<Option<Aff>>,
    /// The same, with the checked subscripts that are index arithmetic, as under bounds from data.
    pub known: Vec<Option<Aff>>,
    /// The loops that its subscripts from data depend on.
    pub indirect: Vec<Var>,
    /// Not among those, the loops that step through its fastest axis from where data says.
    pub from_offset: Vec<Var>,
    /// Its axes from the slowest to the fastest, if it is in device memory.
    pub order: Option<Vec<usize>>,
    /// The last of those.
    pub fastest: Option<usize>,
    /// The loops of the reductions round it.
    pub reductions: Vec<Loop>,
    pub bytes: i64,
}

impl StridedAccess {
    pub fn axis_of(&self, var: Var) -> Option<usize> {
        self.subscripts
            .iter()
            .position(|index| index.as_ref().is_some_and(|index| index.mentions(var)))
    }

    pub fn moves_with(&self, var: Var) -> bool {
        self.axis_of(var).is_some()
    }

    /// Whether it moves with the loop, if only through a subscript that is checked.
    pub fn depends_on(&self, var: Var) -> bool {
        self.known.iter().flatten().any(|index| index.mentions(var))
            || self.indirect.contains(&var)
            || self.from_offset.contains(&var)
    }

    /// Whether a step of the loop is a step of one element.
    pub fn runs_along(&self, var: Var) -> bool {
        let only = |axis: usize| {
            self.subscripts.iter().flatten().filter(|index| index.mentions(var)).count() == 1
                && self.axis_of(var) == Some(axis)
        };
        self.from_offset.contains(&var)
            || self.fastest.is_some_and(|axis| {
                only(axis)
                    && self.subscripts[axis]
                        .as_ref()
                        .is_some_and(|index| index.coefficient(var) == 1)
            })
    }

    /// The variables of its subscripts, from the shortest step in memory to the longest.
    pub fn by_stride(&self) -> Vec<Var> {
        let mut found = Vec::new();
        for index in self.order.iter().flatten().rev().filter_map(|axis| self.known[*axis].as_ref())
        {
            let start = found.len();
            index.each_var(&mut |var| found.push(var));
            found[start..].sort_by_key(|var| index.coefficient(*var).unsigned_abs());
        }
        found
    }

    pub fn is_checked(&self) -> bool {
        self.subscripts.contains(&None)
    }
}

/// The axes from the slowest to the fastest, of an argument or of what is in scratch memory.
fn memory_order(plan: &Plan, id: ArrayId, crosses_launches: bool) -> Option<Vec<usize>> {
    let array = &plan.arrays[id.0];
    match (plan.buffers.get(&id).map(|buffer| &buffer.holds), plan.spaces.get(&id)) {
        (Some(Holds::Value { params, .. }), Some((Space::Global, _))) => {
            Some(axes_in_memory(&Array { shape: vec![0.into(); params.len()], ..array.clone() }))
        }
        (None, _) if crosses_launches && array.layout.is_empty() => Some(axes_in_memory(array)),
        _ => (!array.is_temporary()).then(|| axes_in_memory(array)),
    }
}

/// A stage's work with its rules written out.
pub fn written_out(plan: &Plan, at: usize) -> Work {
    let mut work = plan.stages[at].work.clone();
    work.exprs_mut().into_iter().for_each(Expr::inline_rules);
    work
}

pub fn accesses(plan: &Plan, stages: &[usize]) -> Vec<StridedAccess> {
    let of = |at: &usize| accesses_of(plan, *at, &written_out(plan, *at), &|_| false);
    stages.iter().flat_map(of).collect()
}

pub fn accesses_of(
    plan: &Plan,
    at: usize,
    work: &Work,
    crosses_launches: &dyn Fn(ArrayId) -> bool,
) -> Vec<StridedAccess> {
    let strided = work_sites(work).into_iter().map(|site| {
        let (id, access) = (site.access.array, site.access);
        let interior = |index: &Aff| match index.is_affine() {
            true => index.clone(),
            false => {
                let cond = plan.stages[at].domain.cond.clone() & site.cond.clone();
                plan.interior(&cond, index).map_or_else(|| index.clone(), |(plain, _)| plain)
            }
        };
        let known = Vec::from_iter(access.subscripts.iter().map(|s| s.known().map(interior)));
        let is_proved = |axis: usize| matches!(access.subscripts[axis], Subscript::Proved(_));
        let mut indirect = Vec::new();
        for subscript in access.checked() {
            subscript.walk(&mut |expr| {
                let indices = match &expr.kind {
                    ExprKind::Load(load) => {
                        load.subscripts.iter().filter_map(Subscript::known).collect()
                    }
                    ExprKind::Index(index) => vec![index],
                    _ => Vec::new(),
                };
                indices.into_iter().for_each(|index| index.each_var(&mut |var| indirect.push(var)));
            });
        }
        let order =
            memory_order(plan, id, plan.arrays[id.0].is_temporary() && crosses_launches(id));
        let fastest = order.as_ref().and_then(|axes| axes.last().copied());
        let mut from_offset = Vec::new();
        if let Some(Subscript::Checked(last)) = fastest.map(|axis| &access.subscripts[axis])
            && let (index, offsets) = last.index_and_offsets()
            && !offsets.is_empty()
        {
            let is_alone = |var: Var| {
                indirect.iter().filter(|other| **other == var).count() == 1
                    && known.iter().flatten().all(|other| !other.mentions(var))
            };
            index.each_var(&mut |var| {
                from_offset.extend((index.coefficient(var) == 1 && is_alone(var)).then_some(var))
            });
            indirect.retain(|var| !from_offset.contains(var));
        }
        StridedAccess {
            stage: at,
            array: id,
            writes: site.writes,
            atomic: site.atomic.is_some(),
            subscripts: (0..known.len())
                .map(|a| known[a].clone().filter(|_| is_proved(a)))
                .collect(),
            known,
            indirect,
            from_offset,
            fastest,
            order,
            reductions: site.loops.into_iter().cloned().collect(),
            bytes: plan.arrays[id.0].ty.bytes() as i64,
        }
    });
    strided.collect()
}
