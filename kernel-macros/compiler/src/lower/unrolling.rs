//! Loops that a GPU's compiler has to be told to leave rolled.

use crate::code::{Expr, ExprKind, For, Id, Module, Stmt, SymbolKind, Unroll};

/// Unrolled, a loop over the rows of a table in the parameters would have its entries held in
/// registers for the next stage.
pub fn keep_over_tables(module: &Module, each: &mut For) {
    if each.unroll == Unroll::Freely
        && subscripts(module, each, |kind| matches!(kind, SymbolKind::ByValue(_)))
        && !subscripts(module, each, is_private)
    {
        each.unroll = Unroll::Never;
    }
}

/// Code that only the edges run is not worth its size, where it can be rolled with no private
/// array leaving the registers.
pub fn roll_up(module: &Module, body: &mut [Stmt]) {
    for statement in body {
        if let Stmt::For(each) = statement
            && each.unroll == Unroll::Fully
            && has_loop(&each.body)
            && !subscripts(module, each, is_private)
        {
            each.unroll = Unroll::Never;
        }
        statement.bodies_mut().into_iter().for_each(|body| roll_up(module, body));
    }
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
    let moves = |expr: &Expr, moving: &[Id]| {
        let mut found = false;
        expr.walk(&mut |e| found |= matches!(e.kind, ExprKind::Read(id) if moving.contains(&id)));
        found
    };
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
