//! Shrinks each temporary and buffer to what is live, in the nearest memory that can hold it.

mod axes;
mod banks;
mod space;
mod subgroups;

use super::nest::Nest;
use crate::diagnostics::Result;
use crate::plan::Plan;
use crate::tree::Storage;
use kernel_ir::{Access, Aff, ArrayId, Cond, Expr, ExprKind, Subscript, Tag, Var};
use std::collections::BTreeMap;

/// The accesses of one stage that have the same subscripts.
pub struct TemporaryAccess {
    pub entry: usize,
    pub stage: usize,
    pub writes: bool,
    pub cond: Cond,
    /// `None` where data decides.
    pub element: Vec<Option<Aff>>,
    /// The loops round it that are unrolled.
    pub unrolled: Vec<Var>,
}

fn element(access: &Access) -> Vec<Option<Aff>> {
    let proved = |subscript: &Subscript| match subscript {
        Subscript::Proved(index) => Some(index.clone()),
        Subscript::Checked(_) => None,
    };
    access.subscripts.iter().map(proved).collect()
}

fn accesses(plan: &Plan, nest: &Nest) -> BTreeMap<ArrayId, Vec<TemporaryAccess>> {
    let mut accesses: BTreeMap<ArrayId, Vec<TemporaryAccess>> = BTreeMap::new();
    for (entry, at) in
        nest.entries.iter().enumerate().filter_map(|(n, entry)| Some((n, entry.stage()?)))
    {
        let stage = &plan.stages[at];
        for site in
            stage.sites().into_iter().filter(|site| plan.arrays[site.access.array.0].is_temporary())
        {
            let (element, cond) = (element(site.access), nest.instances(stage, at) & site.cond);
            let known = accesses.entry(site.access.array).or_default();
            match known
                .iter_mut()
                .rev()
                .take_while(|t| t.entry == entry)
                .find(|t| t.element == element)
            {
                Some(same) => {
                    same.writes |= site.writes;
                    same.cond = if same.cond == cond { cond } else { same.cond.clone() | cond };
                }
                None => {
                    let loops = nest.placed[at].loops.iter().chain(site.loops);
                    let unrolled =
                        loops.filter(|each| each.tag != Tag::For).map(|each| each.var).collect();
                    known.push(TemporaryAccess {
                        entry,
                        stage: at,
                        writes: site.writes,
                        cond,
                        element,
                        unrolled,
                    });
                }
            }
        }
    }
    accesses
}

/// An element as a stage names it, and where it is stored.
type Cell = (Vec<Option<Aff>>, Vec<Coordinate>);

pub fn assign(plan: &mut Plan, nest: &mut Nest) -> Result<BTreeMap<ArrayId, Storage>> {
    let launches = nest.launches();
    let mut storage = BTreeMap::new();
    let mut cells: BTreeMap<(usize, ArrayId), Vec<Cell>> = BTreeMap::new();
    let mut paddings = banks::Paddings::default();
    for (id, accesses) in accesses(plan, nest) {
        let temporary = Temporary { plan, nest, id, accesses: &accesses, launches: &launches };
        let (mut chosen, by_access) = temporary.choose(&mut paddings)?;
        if let Some((_, blame)) = plan.swizzled.iter().find(|each| each.0 == id) {
            banks::swizzle(&plan.arrays[id.0], &mut chosen, *blame)?;
        }
        for (access, cell) in accesses.into_iter().zip(by_access) {
            cells.entry((access.stage, id)).or_default().push((access.element, cell));
        }
        storage.insert(id, chosen);
    }
    for (at, stage) in plan.stages.iter_mut().enumerate() {
        let locate = |access: &mut Access| {
            let Some(known) = cells.get(&(at, access.array)) else { return };
            let wanted = element(access);
            let coordinates = known
                .iter()
                .find(|(element, _)| *element == wanted)
                .map_or(&[][..], |found| &found.1);
            let subscript = |coordinate: &Coordinate| match coordinate {
                Coordinate::Known(index) => Subscript::Proved(index.clone()),
                Coordinate::Axis(axis) => access.subscripts[*axis].clone(),
            };
            access.cell = coordinates.iter().map(subscript).collect();
        };
        stage.work.exprs_mut().into_iter().for_each(|expr| inside_out(expr, &locate));
        stage.domain.reads.iter_mut().for_each(|read| inside_out(&mut read.value, &locate));
        stage.work.assignments.iter_mut().for_each(|assignment| locate(&mut assignment.target));
    }
    Ok(storage)
}

fn inside_out(expr: &mut Expr, visit: &dyn Fn(&mut Access)) {
    expr.children_mut().into_iter().for_each(|child| inside_out(child, visit));
    if let ExprKind::Load(access) = &mut expr.kind {
        visit(access);
    }
}

#[derive(Clone, PartialEq)]
pub enum Coordinate {
    Known(Aff),
    /// The access's own subscript on an axis that data indexes somewhere, kept whole.
    Axis(usize),
}

impl Coordinate {
    fn known(&self) -> Option<&Aff> {
        match self {
            Coordinate::Known(index) => Some(index),
            Coordinate::Axis(_) => None,
        }
    }
}

struct Temporary<'a> {
    plan: &'a Plan<'a>,
    nest: &'a Nest,
    id: ArrayId,
    accesses: &'a [TemporaryAccess],
    launches: &'a [usize],
}
