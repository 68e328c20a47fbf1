//! The interpreter notices each kind of wrong code.

use crate::{Kernel, gpu, scheduled};
use code_interpreter::Failure;
use kernel_compiler::code::{Advice, Entry, Expr, MemoryLocation, Module, Stmt};
use kernel_compiler::lower::lower;
use kernel_compiler::script::DeviceKind;
use kernel_compiler::solver::Solver;
use kernel_ir::spec::Serves;
use kernel_ir::{Op, Type};

const REVERSE: &str = "
    kernel Reverse(a: [f32; K, 8]) -> (b: [f32; K, 8]);
    domain { [e, i]: 0 <= e < K and 0 <= i < 8 };
    b[e, i] = a[e, 7 - i];
    transforms { tag_inames(e: g.0, i: l.0); add_prefetch(a[e, :]); }";

/// What the interpreter says once `change` has had each statement, innermost first.
fn defect(mut kernel: Kernel, change: &dyn Fn(&mut Stmt)) -> String {
    fn visit(body: &mut [Stmt], change: &dyn Fn(&mut Stmt)) {
        for stmt in body {
            stmt.bodies_mut().into_iter().for_each(|body| visit(body, change));
            change(stmt);
        }
    }
    kernel.agrees(&[2]);
    visit(&mut kernel.lowered.module.entries[0].body, change);
    match kernel.interpret(&[2], &mut kernel.inputs(&[2])) {
        Err(Failure::Defect(defect)) => defect,
        other => panic!("{other:?}"),
    }
}

fn move_stores(by: impl Fn(Expr) -> Expr) -> impl Fn(&mut Stmt) {
    move |stmt| {
        if let Stmt::Store { place, .. } = stmt {
            place.offset = by(place.offset.clone());
        }
    }
}

#[test]
fn a_missing_barrier_is_a_race() {
    let drop_barrier = |stmt: &mut Stmt| {
        if matches!(stmt, Stmt::Barrier { .. }) {
            *stmt = Stmt::Block(Vec::new());
        }
    };
    assert!(defect(gpu(REVERSE), &drop_barrier).contains("race"));
}

#[test]
fn groups_race_too() {
    let text = "kernel Copy(a: [f32; n]) -> (b: [f32; n]); domain { [i]: 0 <= i < n };
        b[i] = a[i]; transforms { tag_inames(i: g.0); }";
    assert!(defect(gpu(text), &move_stores(|_| Expr::index(0))).contains("race"));
}

#[test]
fn a_barrier_under_a_guard_diverges() {
    let guard = |stmt: &mut Stmt| {
        if matches!(stmt, Stmt::Barrier { .. }) {
            *stmt =
                Stmt::If(Expr::ITEM.compare(Op::Lt, Expr::index(4)), vec![stmt.clone()], vec![]);
        }
    };
    assert!(defect(gpu(REVERSE), &guard).contains("part ways"));
}

#[test]
fn own_work_belongs_in_items() {
    let unmark = |stmt: &mut Stmt| {
        if let Stmt::Items { body, .. } = stmt {
            *stmt = Stmt::Block(std::mem::take(body));
        }
    };
    assert!(defect(gpu(REVERSE), &unmark).contains("outside `Items`"));
}

#[test]
fn a_shifted_store_leaves_its_array() {
    let shift = move_stores(|offset| offset.binary(Op::Add, Expr::index(1)));
    assert!(defect(gpu(REVERSE), &shift).contains("out of bounds"));
}

#[test]
fn a_short_fetch_leaves_a_cell_uninitialised() {
    let shorten = |stmt: &mut Stmt| {
        if matches!(stmt, Stmt::Store { .. }) {
            *stmt =
                Stmt::If(Expr::ITEM.compare(Op::Lt, Expr::index(7)), vec![stmt.clone()], vec![]);
        }
    };
    assert!(defect(gpu(REVERSE), &shorten).contains("uninitialised"));
}

#[test]
fn a_shifted_vector_is_misaligned() {
    let text = "kernel Copy(a: [f32; K, 8]) -> (b: [f32; K, 8]);
        domain { [e, i]: 0 <= e < K and 0 <= i < 8 };
        b[e, i] = a[e, i]; transforms { tag_inames(i: vec); }";
    let shift = move_stores(|offset| offset.binary(Op::Add, Expr::index(1)));
    assert!(defect(gpu(text), &shift).contains("misaligned"));
}

#[test]
fn an_index_past_the_magnitudes_is_noticed() {
    let detour =
        move_stores(|at| at.binary(Op::Add, Expr::index(9999)).binary(Op::Sub, Expr::index(9999)));
    assert!(defect(gpu(REVERSE), &detour).contains("magnitude"));
}

#[test]
fn a_hint_that_is_more_than_a_hint_is_refused() {
    let (program, schedule) = scheduled(REVERSE, DeviceKind::Gpu).unwrap();
    let is_accepted = |change: &dyn Fn(&mut Vec<Stmt>, MemoryLocation)| {
        let advise = |_: &Module, entry: &Entry| {
            let mut body = entry.body.clone();
            change(&mut body, MemoryLocation::new(entry.params[0], Expr::index(0)));
            Advice { body: Some(body), ..Advice::default() }
        };
        let solver = Solver::new(program.facts());
        lower(&program, &schedule.verified, &solver, Serves::Gpu, &advise).is_ok()
    };
    let hint = |place, distance| Stmt::Prefetch { place, distance, bytes: 64 };
    assert!(is_accepted(&|body, place| body.push(hint(place, Expr::long(1 << 50)))));
    assert!(!is_accepted(&|body, place| {
        body.push(hint(place.clone(), Expr::load(place, Type::INDEX)));
    }));
    assert!(!is_accepted(&|body, _| drop(body.pop())));
    assert!(!is_accepted(&|body, _| body.reverse()));
    assert!(!is_accepted(&|body, _| body.push(Stmt::Fault(0))));
    assert!(!is_accepted(&|body, _| {
        let Some(Stmt::Items { body, .. }) = body.last_mut() else { panic!("no work") };
        body.clear();
    }));
}
