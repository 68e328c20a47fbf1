//! Warns where a statement reads the zeros of an output that only a later statement fills.

use crate::analysis::{opened, work_sites};
use crate::diagnostics::{Diagnostic, Lint};
use crate::plan::{Plan, StatementAccess, may_meet, primed};
use crate::solver::Solver;
use kernel_ir::{ArrayId, ArrayKind, Program};

pub fn warn(program: &Program) -> Vec<Diagnostic> {
    let statements = &program.statements;
    let is_output = |id: ArrayId| program.array(id).kind == ArrayKind::Output;
    let outputs = |at: usize, writes: bool| {
        let work = opened(&statements[at].work, &is_output);
        let sites = work_sites(&work).into_iter().filter(|site| site.writes == writes);
        Vec::from_iter(sites.map(|site| site.access.array).filter(|id| is_output(*id)))
    };
    let written = Vec::from_iter((0..statements.len()).map(|at| outputs(at, true)));
    let mut pairs = Vec::new();
    for reader in 0..statements.len() {
        let read = outputs(reader, false);
        let fills = |writer: &usize| {
            statements[reader].shared_depth(&statements[*writer]) == 0
                && written[*writer].iter().any(|array| read.contains(array))
        };
        pairs.extend((reader + 1..statements.len()).find(fills).map(|writer| (reader, writer)));
    }
    if pairs.is_empty() {
        return Vec::new();
    }
    let solver = Solver::new(program.facts());
    let plan = Plan::new(program, &solver);
    pairs.into_iter().filter_map(|(reader, writer)| explain(&plan, reader, writer)).collect()
}

fn explain(plan: &Plan, reader: usize, writer: usize) -> Option<Diagnostic> {
    let statements = &plan.program.statements;
    let prime = primed(plan, &[]);
    let meet = |a: &StatementAccess, b: &StatementAccess| {
        let both = || a.cond.clone() & b.cond.substitute(&prime);
        a.array == b.array
            && !plan.solver.is_empty(&(both() & may_meet(&a.element, &b.element, &prime)))
    };
    let stores = |at: usize| plan.accesses(at).into_iter().filter(|access| access.writes);
    let reads = Vec::from_iter(plan.accesses(reader).into_iter().filter(|access| !access.writes));
    let late = stores(writer).find(|store| {
        plan.program.array(store.array).kind == ArrayKind::Output
            && !(0..writer).rev().flat_map(stores).any(|earlier| meet(&earlier, store))
            && reads.iter().any(|read| meet(read, store))
    })?;
    let message = format!(
        "this reads elements of `{}` that are still zero: only a later statement writes them",
        plan.name(late.array)
    );
    let help = "each statement runs to its end before the next: put coupled recurrences in one \
        block, `for t { … }`";
    let mut warning = Diagnostic::warning(statements[reader].span, message).help(help);
    warning.notes.push((statements[writer].span, "they are written here".into()));
    Some(warning.named(Lint::ReadBeforeWritten))
}
