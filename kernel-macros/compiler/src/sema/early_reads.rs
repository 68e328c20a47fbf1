//! Warns where a statement reads the zeros of an output that only a later statement fills.

use crate::analysis::{may_meet, opened, work_sites};
use crate::diagnostics::{Diagnostic, Lint};
use crate::solver::Solver;
use kernel_ir::{Aff, ArrayId, ArrayKind, Cond, Program, Statement, Var};

/// An access to an output.
struct Use {
    array: ArrayId,
    writes: bool,
    cond: Cond,
    /// `None` where data decides.
    element: Vec<Option<Aff>>,
}

fn uses(program: &Program, statement: &Statement) -> Vec<Use> {
    let is_output = |id: ArrayId| program.array(id).kind == ArrayKind::Output;
    let work = opened(&statement.work, &is_output);
    let sites = work_sites(&work).into_iter().filter(|site| is_output(site.access.array));
    Vec::from_iter(sites.map(|site| Use {
        array: site.access.array,
        writes: site.writes,
        element: site.access.subscripts.iter().map(|each| each.known().cloned()).collect(),
        cond: statement.domain.cond.clone() & site.cond,
    }))
}

pub fn warn(program: &Program) -> Vec<Diagnostic> {
    let statements = &program.statements;
    let uses = Vec::from_iter(statements.iter().map(|each| uses(program, each)));
    let solver = Solver::new(program.facts());
    let other = |var: Var| {
        (!program.sizes.contains(&var)).then(|| Aff::from(Var(var.0 + program.vars.count())))
    };
    let meet = |a: &Use, b: &Use| {
        let both = || a.cond.clone() & b.cond.substitute(&other);
        a.array == b.array && !solver.is_empty(&(may_meet(&a.element, &b.element, &other) & both()))
    };
    let stores = |at: usize| uses[at].iter().filter(|each| each.writes);
    let warning = |reader: usize| {
        let reads = || uses[reader].iter().filter(|each| !each.writes);
        let fills = |writer: usize| {
            let store = stores(writer).find(|store| {
                statements[reader].shared_depth(&statements[writer]) == 0
                    && reads().any(|read| meet(read, store))
                    && !(0..writer).rev().flat_map(stores).any(|earlier| meet(earlier, store))
            });
            store.map(|store| (writer, store.array))
        };
        // Only the next store to an array that it reads is asked about, which keeps this linear.
        let is_next =
            |at: &usize| stores(*at).any(|store| reads().any(|read| read.array == store.array));
        let (writer, array) = (reader + 1..statements.len()).find(is_next).and_then(fills)?;
        let message = format!(
            "this reads elements of `{}` that are still zero: only a later statement writes them",
            program.array(array).name
        );
        let help = "each statement runs to its end before the next: put coupled recurrences in one \
            block, `for t { … }`";
        let mut warning = Diagnostic::warning(statements[reader].span, message).help(help);
        warning.notes.push((statements[writer].span, "they are written here".into()));
        Some(warning.named(Lint::ReadBeforeWritten))
    };
    (0..statements.len()).filter_map(warning).collect()
}
