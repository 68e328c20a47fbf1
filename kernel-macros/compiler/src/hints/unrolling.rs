//! Loops that a device's compiler has to be told to leave rolled.

use super::offsets::reads;
use crate::code::{ExprKind, For, Id, Module, Stmt, SymbolKind, Unroll};
use std::collections::BTreeSet;

/// By their variables.
pub fn loops_to_keep_rolled(module: &Module, body: &[Stmt]) -> BTreeSet<Id> {
    let has_table = module.symbols.iter().any(|symbol| is_table(symbol.kind));
    let (mut found, mut in_long_loops) = (BTreeSet::new(), BTreeSet::new());
    for stmt in body {
        stmt.walk(&mut |stmt| {
            let Stmt::For(each) = stmt else { return };
            // On a GPU, the whole launch waits for the edge's long loop.
            if !module.for_cpu && each.origin.is_at_edge && each.end.as_integer().is_none() {
                stmt.walk(&mut |inner| {
                    if let Stmt::For(inner) = inner {
                        in_long_loops.insert(inner.var);
                    }
                });
            }
            let is_better_rolled = match each.unroll {
                // Unrolled, a loop over the rows of a table in a GPU's parameters would have its
                // entries held in registers for the next stage.
                Unroll::Freely => {
                    has_table && !module.for_cpu && subscripts(module, each, is_table)
                }
                // Code that only the edges run is not worth its size.
                Unroll::Fully => {
                    each.origin.is_at_edge
                        && has_loop(&each.body)
                        && !in_long_loops.contains(&each.var)
                }
                Unroll::Never => false,
            };
            // A private array stays in registers only while its subscripts are constants.
            if is_better_rolled && !subscripts(module, each, is_private) {
                found.insert(each.var);
            }
        });
    }
    found
}

pub fn keep_rolled(body: &mut [Stmt], loops: &BTreeSet<Id>) {
    for stmt in body {
        if let Stmt::For(each) = stmt
            && loops.contains(&each.var)
        {
            each.unroll = Unroll::Never;
        }
        stmt.bodies_mut().into_iter().for_each(|body| keep_rolled(body, loops));
    }
}

fn is_table(kind: SymbolKind) -> bool {
    matches!(kind, SymbolKind::ByValue(_))
}

fn is_private(kind: SymbolKind) -> bool {
    matches!(kind, SymbolKind::Private(_))
}

fn has_loop(body: &[Stmt]) -> bool {
    body.iter().any(|each| matches!(each, Stmt::For(_)) || each.bodies().into_iter().any(has_loop))
}

/// Whether the loop's variable reaches a subscript of such an array.
fn subscripts(module: &Module, each: &For, chosen: fn(SymbolKind) -> bool) -> bool {
    let (mut moving, mut found) = (vec![each.var], false);
    let moves = |expr, moving: &[Id]| reads(expr, &|id| moving.contains(&id));
    for statement in &each.body {
        statement.walk(&mut |statement| {
            let mut places = Vec::new();
            match statement {
                Stmt::Let(id, value) if moves(value, &moving) => moving.push(*id),
                Stmt::Store { place, .. } => places.push(place),
                _ => {}
            }
            for expr in statement.exprs().into_iter().flatten() {
                expr.walk(&mut |expr| {
                    if let ExprKind::Load(place) = &expr.kind {
                        places.push(place);
                    }
                });
            }
            found |= (places.iter())
                .any(|at| chosen(module.symbol(at.array).kind) && moves(&at.offset, &moving));
        });
    }
    found
}
