//! What lowering does only for a CPU: shuffles, tables of vectors, hints and streaming stores.

use crate::{Kernel, cpu, gpu};
use kernel_compiler::code::{ExprKind, Stmt};
use kernel_ir::Op;

fn blocks(n: usize, terms: &str, script: &str) -> String {
    format!(
        "kernel Blocks(u: [f32; K, 4, {n}, {n}], D: [f32; {n}, {n}]) -> (out: [f32; K, 4, {n}, {n}]);
        domain {{ [e, a, i, j, m]: 0 <= e < K and 0 <= a < 4 and 0 <= i, j < {n} and {terms} }};
        out[e, a, i, j] = sum(m, D[i, m] * u[e, a, m, j] + D[j, m] * u[e, a, i, m]);
        transforms {{ split_iname(e, 2, outer_tag = g.0); {script} }}"
    )
}

const JOINED: &str = "join_inames([i, j], ij, tag = vec);";

impl Kernel {
    /// The bytes that one run of a body's hints asks for, from an array.
    fn hinted(&self, array: &str) -> usize {
        fn within(kernel: &Kernel, body: &[Stmt], array: &str) -> usize {
            let bytes = |stmt: &Stmt| match stmt {
                Stmt::Prefetch { place, bytes, .. } => {
                    if kernel.lowered.module.symbol(place.array).name == array { *bytes } else { 0 }
                }
                Stmt::For(each) => {
                    within(kernel, &each.body, array) * each.end.as_integer().unwrap_or(1) as usize
                }
                _ => within(kernel, stmt.bodies()[0], array),
            };
            body.iter().map(bytes).sum()
        }
        within(self, &self.lowered.module.entries[0].body, array)
    }
}

#[test]
fn joined_rows_of_any_length_are_shuffled_and_not_loaded_lane_by_lane() {
    for n in 4..=9 {
        let kernel = cpu(&blocks(n, &format!("0 <= m < {n}"), JOINED));
        kernel.agrees(&[3]);
        assert!(kernel.exprs().iter().any(|expr| matches!(expr.kind, ExprKind::Shuffle(..))));
        let tables = kernel.statements().into_iter().filter(|stmt| {
            matches!(stmt, Stmt::Declare(id, _) if kernel.lowered.module.symbol(*id).name == "D_lanes")
        });
        assert_eq!(kernel.operations(Op::Vector), tables.count(), "with {n} nodes");
    }
}

#[test]
fn a_table_of_vectors_stays_inside_its_input() {
    // The loops' ranges reach `w[-7]`, and only the condition keeps the access from it.
    let kernel = cpu("kernel Lower(x: [i32; n], w: [i32; 22]) -> (out: [i32; n, 8]);
        domain { [e, j, m]: 0 <= e < n and 0 <= j, m < 8 };
        out[e, j] = sum(m, if m >= 7 { w[3 * j + m - 7] * x[e] } else { 0 });
        transforms { tag_inames(j: vec); }");
    kernel.agrees(&[3]);
    assert_eq!(kernel.loads("w_lanes"), []);
}

#[test]
fn hints_cover_the_next_block_once() {
    let text = blocks(8, "0 <= m < 8", JOINED);
    assert_eq!(["u", "out", "D"].map(|array| cpu(&text).hinted(array)), [1024, 1024, 0]);
    assert_eq!(gpu(&text).hinted("u"), 0);
    let streamed = cpu(&blocks(8, "0 <= m < 8", &format!("{JOINED} stream_stores(out);")));
    assert_eq!(["u", "out"].map(|array| streamed.hinted(array)), [1024, 0]);
}

#[test]
fn a_streaming_store_stays_ahead_of_what_reads_it() {
    let kernel = cpu("kernel Chain(a: [i32; n, 16]) -> (x: [i32; n, 16], y: [i32; n, 16]);
        domain { [e, j]: 0 <= e < n and 0 <= j < 16 };
        for e { x[e, j] = a[e, j] + 1; y[e, j] = 2 * x[e, j]; }
        transforms { tag_inames(j: vec); stream_stores(x, y); }");
    kernel.agrees(&[3]);
}

fn in_lanes(value: &str) -> Kernel {
    let kernel = cpu(&format!(
        "kernel Lanes(a: [f32; n], w: [f32; 3], table: [f32; 200]) -> (out: [f32; n]);
        domain {{ [i, k]: 0 <= i < n and 0 <= k < 3 }};
        for i {{ let t[k] = a[i] - w[k]; out[i] = {value}; }}
        transforms {{ split_iname(i, 16, outer_tag = g.0, inner_tag = vec); }}"
    ));
    kernel.agrees(&[35]);
    kernel
}

impl Kernel {
    fn in_vectors(&self, wanted: Op) -> usize {
        let is_wanted = |kind: &ExprKind| matches!(kind, ExprKind::Op(op, _) if *op == wanted);
        self.exprs().iter().filter(|e| is_wanted(&e.kind) && e.ty.value().lanes() == 16).count()
    }
}

#[test]
fn any_condition_on_data_is_a_mask() {
    let kernel = in_lanes("if all(k, t[k] > -4) && !(a[i] == 2) { t[0] } else { t[1] * t[2] }");
    assert_eq!((kernel.in_vectors(Op::Blend), kernel.in_vectors(Op::Vector)), (1, 0));
}

#[test]
fn a_gather_takes_its_subscripts_from_a_vector() {
    let kernel = in_lanes("table[(t[0] * t[0] + 1) as i32]");
    assert_eq!((kernel.in_vectors(Op::Mul), kernel.in_vectors(Op::Vector)), (1, 1));
}

#[test]
fn a_small_power_of_any_base_is_a_product() {
    let base = ["sum(k, t[k] * w[k])"; 12].join(" - ");
    let kernel = in_lanes(&format!("pow(t[0], 4) + pow({base}, 2)"));
    assert_eq!(kernel.operations(Op::Math(kernel_ir::Math::Pow)), 0);
}
