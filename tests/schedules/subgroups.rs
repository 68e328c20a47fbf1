//! `reduce_in_subgroups` and `shuffle_in_subgroups`.

use crate::scheduled::{Scheduled, checked, compiled, refused};
use kernel_compiler::tree::Node;
use kernel_ir::spec::Target;

fn rows(ty: &str, value: &str) -> String {
    format!(
        "kernel Rows(a: [{ty}; n, m]) -> (y: [{ty}; n]);
        domain {{ [i, j]: 0 <= i < n and 0 <= j < m }}; y[i] = {value};"
    )
}

fn exchanges(kernel: &Scheduled) -> usize {
    kernel.count(|node| matches!(node, Node::Exchange(_)))
}

const EIGHT_LANES: &str = "split_iname(j, 8, inner_tag = l.0);
    split_iname(i, 5, outer_tag = g.0, inner_tag = l.1); reduce_in_subgroups(j_inner);";

#[test]
fn a_subgroup_combines_with_no_barrier() {
    for (ty, value, shuffles) in [
        ("f32", "sum(j, a[i, j])", true),
        ("f64", "reduce_max(j, a[i, j])", true),
        ("i64", "reduce_min(j, a[i, j])", true),
        ("c32", "sum(j, a[i, j])", false),
        ("i32", "argmax(j, a[i, j]) as i32", false),
    ] {
        let kernel = checked(&rows(ty, value), EIGHT_LANES, &[1, 21]);
        assert_eq!((exchanges(&kernel), kernel.barriers()), (1, 0));
        assert_eq!(kernel.case.source(Target::Cuda).contains("shfl.sync.bfly"), shuffles);
    }
}

#[test]
fn work_items_then_subgroups_then_the_group_combine() {
    let script = "split_iname(j, 2, inner_tag = vec, outer_iname = pair);
        split_iname(pair, 32, inner_tag = l.0); split_iname(pair_outer, 2, inner_tag = l.1);
        tag_inames(i: g.0); reduce_in_subgroups(pair_inner);";
    let kernel = checked(&rows("f32", "sum(j, a[i, j])"), script, &[3, 131]);
    assert_eq!((exchanges(&kernel), kernel.barriers()), (1, 1));
}

const SPARSE: &str = "kernel Sparse(rows: [i32; n + 1], a: [i64; z]) -> (y: [i64; n]);
    domain { [i]: 0 <= i < n }; domain { [j]: rows[i] <= j < rows[i + 1] }; y[i] = sum(j, a[j]);";

#[test]
fn a_subgroup_takes_over_its_long_rows_and_a_group_its_huge_ones() {
    [8, 24, 40].into_iter().for_each(uneven_rows);
}

/// Some rows are just where one work item finds them long or huge, and the others do not.
fn uneven_rows(in_group: i64) {
    let script = format!(
        "split_iname(j, 4, inner_tag = l.0); split_iname(i, {in_group}, outer_tag = g.0, inner_tag = l.1);
        reduce_in_subgroups(j_inner, share_after = 2);"
    );
    let rows: [i32; 12] = [0, 3, 3, 700, 708, 717, 846, 1001, 1001, 1060, 1290, 1300];
    let case = compiled(SPARSE, &script).case.size("n", 11).size("z", 1300);
    assert!(case.source(Target::Cuda).contains("vote.sync"));
    let case = case.array("rows", &rows).array("a", &Vec::from_iter(0..1300i64));
    let expected =
        Vec::from_iter(rows.windows(2).map(|row| (row[0]..row[1]).map(i64::from).sum::<i64>()));
    case.run_each(|outputs| assert_eq!(outputs.get::<i64>("y"), expected));
}

const APPLY: &str = "kernel Apply(d: [f64; 8, 8], u: [f64; n, 8]) -> (out: [f64; n, 8]);
    domain { [e, i, m]: 0 <= e < n and 0 <= i, m < 8 };";
const SHUFFLED: &str = "split_iname(e, 6, outer_tag = g.0, inner_tag = l.1); tag_inames(i: l.0);
    add_prefetch(u[e, :], width = 1); shuffle_in_subgroups(u_fetch);";

#[test]
fn work_items_read_each_others_registers() {
    for value in ["sum(m, d[i, m] * u[e, m])", "u[e, (i + 1) % 8] - u[e, i]"] {
        let kernel = checked(&format!("{APPLY} out[e, i] = {value};"), SHUFFLED, &[1, 15]);
        assert_eq!((exchanges(&kernel), kernel.barriers()), (1, 0));
        assert!(kernel.case.source(Target::OpenCl).contains("shfl.sync.idx"));
    }
}

#[test]
fn what_a_subgroup_cannot_do_is_refused() {
    let (sum, at) = (rows("f32", "sum(j, a[i, j])"), "reduce_in_subgroups");
    for (script, why) in [
        (
            "split_iname(j, 6, inner_tag = l.0); reduce_in_subgroups(j_inner);",
            "do not divide a subgroup",
        ),
        (
            "split_iname(j, 64, inner_tag = l.0); reduce_in_subgroups(j_inner);",
            "do not divide a subgroup",
        ),
        ("split_iname(j, 8); reduce_in_subgroups(j_inner);", "does not run over work items"),
        (&EIGHT_LANES.replace("(j_inner)", "(j_inner, share_after = 4)"), "in whole subgroups"),
    ] {
        refused(&sum, script, at, &[why]);
    }
    refused(&sum, "reduce_in_subgroups(i);", "i", &["no reduction runs over `i`"]);
    let at = "shuffle_in_subgroups";
    for value in
        ["if i > 0 { u[e, i - 1] } else { u[e, 7] }", "if d[i, i] > 0 { u[e, 7 - i] } else { 0 }"]
    {
        refused(&format!("{APPLY} out[e, i] = {value};"), SHUFFLED, at, &["together"]);
    }
    refused(&sum, "shuffle_in_subgroups(a);", at, &["no buffer"]);
}
