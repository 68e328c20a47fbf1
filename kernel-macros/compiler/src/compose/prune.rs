//! Leaves out the statements and the temporaries that no result depends on.

use super::blocks::is_exit;
use super::editor::{Editor, sources, targets};
use kernel_ir::{ArrayId, Manner, Statement};
use std::collections::{BTreeMap, BTreeSet};

/// The statements that the `wanted` arrays depend on. Only arrays that `is_made` accepts need writers.
pub fn needed(
    statements: &[Statement],
    wanted: &BTreeSet<ArrayId>,
    depth: usize,
    is_made: &dyn Fn(ArrayId) -> bool,
) -> Vec<Statement> {
    let reads = Vec::from_iter(statements.iter().map(sources));
    let mut is_live =
        Vec::from_iter(statements.iter().map(|s| targets(s).any(|t| wanted.contains(&t))));
    let mut readers = Vec::from_iter((0..statements.len()).filter(|at| is_live[*at]));
    while let Some(reader) = readers.pop() {
        for (at, statement) in statements.iter().enumerate() {
            let shared = statement.shared_depth(&statements[reader]);
            let feeds =
                targets(statement).any(|array| is_made(array) && reads[reader].contains(&array));
            let ends_it = is_exit(statement) && shared == statement.blocks.len();
            if !is_live[at] && (feeds && (at < reader || shared > depth) || ends_it) {
                is_live[at] = true;
                readers.push(at);
            }
        }
    }
    statements.iter().zip(is_live).filter(|pair| pair.1).map(|pair| pair.0.clone()).collect()
}

impl Editor<'_> {
    pub fn prune(&mut self) {
        let program = &mut *self.program;
        let results = program.array_ids().filter(|id| !program.array(*id).is_temporary()).collect();
        program.statements = needed(&program.statements, &results, 0, &|_| true);
        let read = BTreeSet::from_iter(program.statements.iter().flat_map(sources).chain(results));
        for each in program.statements.iter_mut().filter(|each| each.work.manner == Manner::Plain) {
            each.work.assignments.retain(|store| read.contains(&store.target.array));
        }
    }

    /// Renumbers the arrays, with the arguments first and without the temporaries that no statement has.
    pub fn drop_unused_temporaries(&mut self) {
        let mut statements = std::mem::take(&mut self.program.statements);
        let used =
            statements.iter().flat_map(|each| sources(each).into_iter().chain(targets(each)));
        let (used, program) = (BTreeSet::from_iter(used), &mut *self.program);
        let is_kept = |id: &ArrayId| !program.array(*id).is_temporary() || used.contains(id);
        let mut kept = Vec::from_iter(program.array_ids().filter(is_kept));
        kept.sort_by_key(|id| program.array(*id).is_temporary());
        let places = BTreeMap::from_iter(kept.iter().copied().zip(0..));
        let renumber = |id: &mut ArrayId| id.0 = places[id];
        program.arrays = kept.iter().map(|id| program.array(*id).clone()).collect();
        program.intermediates.retain(|name| program.arrays.iter().any(|array| array.name == *name));
        for argument in &mut program.arguments {
            if let kernel_ir::Argument::Array(id) = argument {
                renumber(id);
            }
        }
        self.edit_accesses(&mut statements, &[], &mut |access| renumber(&mut access.array));
        self.program.statements = statements;
    }
}
