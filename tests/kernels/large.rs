//! Kernels and arrays too big for a simulator.

use kernel_runtime::kernel;
use test_support::{Case, each_queue};

kernel! {
    kernel Fill(n: usize) -> (a: [u8; 4096, 4096, n]);
    domain { [i, j, k]: 0 <= i, j < 4096 and 0 <= k < n };
    a[i, j, k] = 1 + i / 32;

    kernel Wrong(a: [u8; 4096, 4096, n]) -> (count: [i32; 4096]);
    domain { [i, j, k]: 0 <= i, j < 4096 and 0 <= k < n };
    count[i] = sum([j, k], (a[i, j, k] != 1 + i / 32) as i32);
}

#[test]
fn indices_pass_two_to_the_thirty_one() {
    each_queue(|queue| {
        let a = Fill::launch(queue, 160)?;
        assert_eq!(Wrong::launch(queue, &a)?.to_vec()?, [0; 4096]);
        let bytes = a.to_vec()?;
        let mut planes = bytes.chunks(32 * 4096 * 160).zip(1..);
        assert!(planes.all(|(plane, value)| plane == vec![value; plane.len()]));
        Ok(())
    });
}

#[test]
fn five_hundred_independent_copies() {
    let list = |each: &dyn Fn(usize) -> String| (0..500).map(each).collect::<String>();
    let text = format!(
        "kernel Copies(a: [i32; 500, 2, 2]) -> (b: [i32; 500, 2, 2]); {} {} transforms {{}}",
        list(&|n| format!("domain {{ [i{n}, j{n}]: 0 <= i{n}, j{n} < 2 }};")),
        list(&|n| format!("b[{n}, i{n}, j{n}] = a[{n}, i{n}, j{n}];")),
    );
    let a = Vec::from_iter(0..2000);
    assert_eq!(Case::new(&text).on_own_targets().array("a", &a).run().get::<i32>("b"), a);
}

#[test]
fn a_fully_unrolled_product() {
    let case = Case::new(
        "kernel Unrolled(a: [i32; 12, 12], b: [i32; 12, 12]) -> (c: [i32; 12, 12]);
        domain { [i, j, k]: 0 <= i, j, k < 12 };
        c[i, j] = sum(k, a[i, k] * b[k, j]);
        transforms { tag_inames(i: unr, j: unr, k: unr); }",
    );
    let (a, b) = (Vec::from_iter(0..144), Vec::from_iter((0..144).map(|n| n % 5)));
    let entry = |n: usize| (0..12).map(|k| a[n / 12 * 12 + k] * b[k * 12 + n % 12]).sum::<i32>();
    let out = case.array("a", &a).array("b", &b).run();
    assert_eq!(out.get::<i32>("c"), Vec::from_iter((0..144).map(entry)));
}

#[test]
fn a_sum_of_a_thousand_terms() {
    let terms = Vec::from_iter((0..1000).map(|n| format!("a[{n}]"))).join(" + ");
    let case = Case::new(&format!("kernel Long(a: [i32; 1000]) -> (s: i32); s = {terms};"));
    assert_eq!(case.array("a", &Vec::from_iter(0..1000)).run().get::<i32>("s"), [499_500]);
}

#[test]
fn nine_hundred_arrays() {
    let list = |each: &dyn Fn(i32) -> String| (0..300).map(each).collect::<String>();
    for first in ["", "z[i] = 7; gbarrier;"] {
        let text = format!(
            "kernel Many({}) -> ({} z: [i32; n]); domain {{ [i]: 0 <= i < n }}; {first} {}
            transforms {{ split_iname(i, 8, outer_tag = g.0, inner_tag = l.0); }}",
            list(&|n| format!("a{n}: [i32; n], b{n}: [i32; n],")),
            list(&|n| format!("c{n}: [i32; n],")),
            list(&|n| format!("c{n}[i] = a{n}[i] + b{n}[i];")),
        );
        let case = (0..300).fold(Case::new(&text).on_own_targets().size("n", 20), |case, n| {
            case.array(&format!("a{n}"), &[10_000 * n; 20]).array(&format!("b{n}"), &[n; 20])
        });
        let out = case.run();
        (0..300).for_each(|n| assert_eq!(out.get::<i32>(&format!("c{n}")), [10_001 * n; 20]));
    }
}
