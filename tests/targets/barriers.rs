//! Groups, and the values that live across their barriers.

use crate::sketch::{Sketch, affine, integers, store, up_to};
use kernel_compiler::code::{Copies, Expr, For, Stmt, SymbolKind};
use kernel_compiler::target::Target;
use kernel_ir::{Op, Type};

const BARRIER: Stmt = Stmt::Barrier { global: false };

/// In each of three rounds, an item hands its value to the item in the transposed position and adds
/// the round's number. It also keeps each value that it held.
fn transposing(hides_items: bool) -> Sketch {
    let mut sketch = Sketch::new("transposing", &[2], 16);
    sketch.hides_items = hides_items;
    let (out, shared) = (sketch.output(Type::INDEX, 4 * 32), sketch.local(Type::INDEX, 16));
    sketch.copies = Copies::Interleaved;
    let own = |body| Stmt::Items { row: (!hides_items).then_some(4), body };
    let [i, j] = [Op::Div, Op::Rem].map(|op| Expr::ITEM.binary(op, Expr::index(4)));
    let start = affine(100, Expr::group(0), Expr::ITEM).cast(Type::INDEX);
    let held = sketch.module.add("held", Type::INDEX, SymbolKind::Variable);
    let kept = sketch.module.add("kept", Type::INDEX, SymbolKind::Private(3));
    let (t, round) = sketch.index("t");
    let handed =
        sketch.load(shared, affine(4, j, i)).binary(Op::Add, round.clone().cast(Type::INDEX));
    let exchange = vec![
        own(vec![store(shared, Expr::ITEM, sketch.module.read(held))]),
        BARRIER,
        own(vec![Stmt::Assign(held, handed), store(kept, round.clone(), sketch.module.read(held))]),
        BARRIER,
    ];
    let result = store(out, affine(4, sketch.point(), round.clone()), sketch.load(kept, round));
    let body = [
        Stmt::Declare(held, None),
        Stmt::Declare(kept, None),
        Stmt::Assign(held, start.clone()),
        Stmt::If(
            Expr::group(0).compare(Op::Lt, Expr::index(2)),
            vec![up_to(t, 3, exchange)],
            vec![],
        ),
        Stmt::For(For {
            descending: true,
            ..For::new(t, Expr::index(0), Expr::index(3), vec![result])
        }),
        store(out, affine(4, sketch.point(), Expr::index(3)), start),
    ];
    sketch.body.extend(body);
    let expected = (0..32).flat_map(|point| {
        let (base, item) = (point / 16 * 100, point % 16);
        let transposed = item % 4 * 4 + item / 4;
        [transposed, item + 1, transposed + 3, item].map(|value| base + value)
    });
    sketch.expect(&[(out, integers(expected, Type::INDEX))]);
    sketch
}

#[test]
fn private_values_cross_barriers() {
    let source = transposing(false).source(Target::C).unwrap();
    assert!(source.contains("int64_t kept[48]"), "{source}");
    assert!(!source.contains('%'), "the loop over items is not in rows:\n{source}");
}

#[test]
fn a_group_may_have_any_size() {
    let source = transposing(true).source(Target::Ispc).unwrap();
    assert!(source.contains("alloca("), "{source}");
}

#[test]
fn each_group_of_a_grid_runs_once() {
    let mut sketch = Sketch::new("grid", &[7, 5, 3], 2);
    let out = sketch.output(Type::INDEX, 210);
    let row = affine(5, Expr::group(2), Expr::group(1));
    let at = sketch.bind("at", affine(14, row, sketch.point()));
    let value = sketch.load(out, at.clone()).binary(Op::Add, at.clone().cast(Type::INDEX));
    sketch.body.push(store(out, at, value));
    sketch.expect(&[(out, integers(0..210, Type::INDEX))]);
}
