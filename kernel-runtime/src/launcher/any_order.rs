//! Results that may differ from run to run, because they depend on the order of atomic updates.

use kernel_ir::{ArrayId, ExprKind, Manner, Program, Type};
use std::collections::BTreeSet;

/// The arrays that the old value of some update can reach.
pub fn arrays(program: &Program) -> BTreeSet<ArrayId> {
    let mut reached = BTreeSet::new();
    loop {
        let before = reached.len();
        for statement in &program.statements {
            let (work, mut is_reached) = (&statement.work, false);
            let bounds = statement.domain.reads.iter().map(|read| &read.value);
            for expr in work.exprs().into_iter().chain(bounds) {
                expr.walk(&mut |expr| {
                    is_reached |=
                        matches!(&expr.kind, ExprKind::Load(load) if reached.contains(&load.array));
                });
            }
            let fetches = matches!(work.manner, Manner::Fetch { .. });
            let targets = work
                .assignments
                .iter()
                .filter(|each| is_reached || fetches && each.atomic.is_none());
            reached.extend(targets.map(|each| each.target.array));
        }
        if reached.len() == before {
            return reached;
        }
    }
}

/// The same elements, in an order that does not depend on the one given.
pub fn sorted(ty: Type, bytes: &[u8]) -> Vec<u8> {
    let mut elements = Vec::from_iter(bytes.chunks(ty.bytes()));
    elements.sort_by(|a, b| a.iter().rev().cmp(b.iter().rev()));
    elements.concat()
}
