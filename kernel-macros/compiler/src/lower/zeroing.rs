//! Which outputs must be filled with zeros before the kernel runs.

use crate::analysis::{Site, opened, work_sites};
use crate::solver::Solver;
use kernel_ir::{Aff, ArrayId, ArrayKind, Cond, Limit, Program, Statement, Var, Work};
use std::collections::BTreeMap;

/// An output with more accesses than this is filled without asking.
const MOST_ACCESSES: usize = 128;

pub fn outputs_to_zero(program: &Program, solver: &Solver) -> Vec<ArrayId> {
    let is_output = |id: &ArrayId| program.array(*id).kind == ArrayKind::Output;
    let inlined = |statement: &Statement| opened(&statement.work, &|id| is_output(&id));
    let works: Vec<Work> = program.statements.iter().map(inlined).collect();
    let exited = program.exited_blocks();
    let mut accesses: BTreeMap<ArrayId, Vec<(&Statement, Site)>> = BTreeMap::new();
    for (statement, work) in program.statements.iter().zip(&works) {
        let can_end = statement.blocks.iter().any(|block| exited.contains(block));
        for mut site in work_sites(work).into_iter().filter(|site| is_output(&site.access.array)) {
            site.conditional |= can_end;
            accesses.entry(site.access.array).or_default().push((statement, site));
        }
    }
    let needs_zeros = |id: &ArrayId| {
        let accesses = accesses.get(id).map_or(&[][..], Vec::as_slice);
        accesses.len() > MOST_ACCESSES
            || !Limit::catch(|| is_overwritten(program, solver, *id, accesses)).unwrap_or(false)
    };
    program.array_ids().filter(is_output).filter(needs_zeros).collect()
}

/// Whether every element is certainly written, and before anything reads it.
fn is_overwritten(
    program: &Program,
    solver: &Solver,
    id: ArrayId,
    accesses: &[(&Statement, Site)],
) -> bool {
    let shape = &program.array(id).shape;
    let element: Vec<Aff> =
        (0..shape.len() as u32).map(|n| Var(program.vars.count() + n).into()).collect();
    let in_array =
        Cond::all(element.iter().zip(shape).map(|(at, end)| Cond::at_most(0, at) & end.above(at)));
    let reaches = |statement: &Statement, site: &Site| {
        let subscripts = site.access.subscripts.iter().zip(&element);
        let known =
            subscripts.filter_map(|(subscript, at)| Some(Cond::equal(subscript.known()?, at)));
        statement.domain.cond.clone() & site.cond.clone() & Cond::all(known)
    };
    // The elements that a store has written once it has run within this many shared loops.
    let written = |(statement, site): &(&Statement, Site), shared: usize| {
        let certain = !site.conditional && statement.domain.reads.is_empty();
        if !site.writes || site.atomic.is_some() || !certain || site.access.point().is_none() {
            return Cond::FALSE;
        }
        let own = &statement.domain.loops[shared..];
        solver.project(&reaches(statement, site), &|var| own.iter().any(|each| each.var == var))
    };
    let is_safe = |(at, (reader, site)): (usize, &(&Statement, Site))| {
        let earlier = accesses[..at].iter().filter(|(writer, _)| !std::ptr::eq(*writer, *reader));
        let before = earlier.map(|access| written(access, access.0.shared_depth(reader)));
        (site.writes && site.atomic.is_none())
            || solver.implies(&(reaches(reader, site) & in_array.clone()), &Cond::any(before))
    };
    accesses.iter().enumerate().all(is_safe)
        && solver.implies(&in_array, &Cond::any(accesses.iter().map(|access| written(access, 0))))
}
