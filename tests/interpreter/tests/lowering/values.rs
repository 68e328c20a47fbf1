//! Shared subexpressions, checks and the zero fill.

use crate::gpu;
use kernel_compiler::code::Stmt;

#[test]
fn a_reduction_used_twice_runs_once() {
    let kernel = gpu("kernel Twice(a: [i32; n, 5]) -> (b: [i32; n]);
        domain { [i, j, k]: 0 <= i < n and 0 <= j, k < 5 };
        b[i] = sum(j, a[i, j] * j) * sum(k, a[i, k] * k) + sum(j, a[i, j] * i); transforms {}");
    kernel.agrees(&[4]);
    assert_eq!(kernel.loads("a").len(), 2);
}

#[test]
fn nested_reductions_keep_their_indices_apart() {
    gpu("kernel Nest(a: [i32; 4, 4]) -> (b: i32); domain { [j, k]: 0 <= j, k < 4 };
        b = sum(j, j * sum(k, a[j, k])) - sum(k, k * sum(j, a[j, k])); transforms {}")
    .agrees(&[]);
}

#[test]
fn an_untaken_arm_records_no_fault() {
    gpu("kernel Pick(at: [i32; n], a: [i32; 10, 2]) -> (b: [i32; n]);
        domain { [i, j]: 0 <= i < n and 0 <= j < 2 };
        b[i] = if at[i] > 0 { sum(j, a[at[i], j]) + 100 / at[i] } else { 100 / (at[i] - 1) };
        transforms { tag_inames(i: g.0); }")
    .agrees(&[30]);
}

#[test]
fn failed_checks_skip_the_access_and_name_the_cause() {
    for (statement, clause) in [
        ("b[i] = a[a[i]] + 1", "a subscript of `a` was out of bounds"),
        ("b[a[i]] = i", "a subscript of `b` was out of bounds"),
        ("atomic b[a[i]] += 1", "a subscript of `b` was out of bounds"),
        ("b[i] = 100 / a[i]", "an integer divisor was zero"),
    ] {
        let kernel = gpu(&format!(
            "kernel Checked(a: [i32; n]) -> (b: [i32; n]); domain {{ [i]: 0 <= i < n }};
            {statement}; transforms {{}}"
        ));
        assert_eq!(kernel.outcome(&[40]).as_deref(), Some(clause));
    }
}

#[test]
fn a_check_in_a_loop_is_not_a_branch() {
    let kernel = gpu("kernel Gather(at: [i32; n], a: [f32; m]) -> (b: [f32; n]);
        domain { [i]: 0 <= i < n }; b[i] = a[at[i]]; transforms {}");
    let each = kernel.statements().into_iter().find(|stmt| matches!(stmt, Stmt::For(_))).unwrap();
    each.walk(&mut |stmt| assert!(!matches!(stmt, Stmt::If(..))));
}

#[test]
fn a_tuple_is_read_before_it_is_stored() {
    gpu("kernel Swap(a: mut [i32; n], b: mut [i32; n]); domain { [i]: 0 <= i < n };
        (a[i], b[i]) = (b[i], a[i] + b[i]); transforms {}")
    .agrees(&[5]);
}

#[test]
fn only_outputs_that_could_show_it_are_zeroed() {
    for (statements, zeroed) in [
        ("b[i, j] = a[i]", false),
        ("b[i, 0] = 1; b[i, 1] = b[i, 0] + a[i]", false),
        ("for i { b[i, j] = 1; b[i, j] += a[i]; }", false),
        ("b[i, 0] = a[i]", true),
        ("b[i, j] += a[i]", true),
        ("b[i, 0] = b[i, 1]; b[i, 1] = 2", true),
        ("for i { b[i, j] = 1; b[i, j] += b[n - 1, 0]; }", true),
        ("if a[i] > 0 { b[i, j] = 1; }", true),
        ("atomic b[i, j] += 1", true),
    ] {
        let end = if statements.ends_with('}') { "" } else { ";" };
        let kernel = gpu(&format!(
            "kernel Fill(a: [i32; n]) -> (b: [i32; n, 2]);
            domain {{ [i, j]: 0 <= i < n and 0 <= j < 2 }}; {statements}{end} transforms {{}}"
        ));
        kernel.agrees(&[6]);
        assert_eq!(!kernel.lowered.launches.zeroed.is_empty(), zeroed, "{statements}");
    }
}

#[test]
fn no_fault_is_recorded_between_the_rounds_of_a_staged_gather() {
    let kernel = gpu("kernel K(a: [i32; 8], at: [i32; 32]) -> (out: [i32; 32]);
        domain { [i]: 0 <= i < 32 }; picked(x) := a[at[x]]; out[i] = picked(i) + picked(31 - i);
        transforms { split_iname(i, 8, inner_tag = l.0); precompute(picked, [x]); }");
    assert!(kernel.outcome(&[]).is_some_and(|clause| clause.contains("`a`")));
    let faults = |stmt: &Stmt| {
        let mut count = 0;
        stmt.walk(&mut |inner| count += usize::from(matches!(inner, Stmt::Fault(_))));
        count
    };
    let loops = kernel.statements().into_iter().filter(|stmt| matches!(stmt, Stmt::For(_)));
    assert_eq!(loops.map(faults).max(), Some(0));
}
