//! Tuples, structs and tables.

use super::refusals::refuses;
use super::{check, program, try_run};
use kernel_ir::reference::Fault;
use kernel_ir::{ArrayKind, Scalar, Type};

#[test]
fn functions_and_rules_take_and_give_tuples() {
    let text = "fn then(f, g) { (f.0 * g.0, f.1 * g.0 + g.1) }
        kernel K(a: [f64; 2]) -> (out: [f64; 3]);
        second(p) := p.1;
        (out[0], out[1]) = then((a[0], 1), (a[1], 7));
        out[2] = { let (pair, last) = ((1, a[0]), 10); second(pair) + last };";
    check(text, &[("a", &[2.0, 3.0])], &[6.0, 10.0, 12.0]);
}

#[test]
fn a_tuple_can_be_stored_and_its_parts_take_their_own_types() {
    let text = "kernel K(a: [f64; 3]) -> (out: [f64; 3]); domain { [i]: 0 <= i < 3 };
        let acc = ((0, 0), 7);
        acc.0.0 += a[i];
        acc.0.1 += 3;
        (out[0], out[1], out[2]) = (acc.0.0, acc.0.1 / 2, acc.1);";
    check(text, &[("a", &[0.5, 1.0, 2.0])], &[3.5, 1.0, 7.0]);
}

#[test]
fn arithmetic_goes_through_structs_and_arrays() {
    let text = "struct S { a: f64, v: [f64; 2] }
        kernel K(s: [S; 2]) -> (out: S, total: S); domain { [i]: 0 <= i < 2 };
        out = -(2 * s[0] - s[1] / 2);
        out.v += [10, 20];
        total = sum(i, s[i]);";
    let given: &[(&str, &[f64])] = &[("s.a", &[1.0, 8.0]), ("s.v", &[2.0, 3.0, 4.0, 6.0])];
    check(text, given, &[2.0, 8.0, 17.0, 9.0, 6.0, 9.0]);
}

#[test]
fn a_values_array_takes_any_subscript() {
    let text = "struct S { v: [f64; 3] }
        kernel K(s: [S; 1], at: [i32; 1]) -> (out: [f64; 3], picked: f64);
        domain { [c]: 0 <= c < 3 };
        fn doubled(s: S) -> S { S { v: [s.v[0], 2 * s.v[1], 4 * s.v[2]] } }
        fn component(s, c) { s.v[c] }
        out[c] = doubled(s[0]).v[c] + component(s[0], 2 - c);
        picked = doubled(s[0]).v[at[0]];";
    check(text, &[("s.v", &[1.0, 2.0, 3.0]), ("at", &[1.0])], &[4.0, 6.0, 13.0, 4.0]);
    let outside = try_run(text, &[("s.v", &[1.0, 2.0, 3.0]), ("at", &[3.0])]);
    assert!(matches!(outside, Err(Fault::Subscript(_))));
}

#[test]
fn a_list_is_still_a_vector_and_also_a_table() {
    let text = "const W = [1, 0.5, 0.25]; const SHAPE = [3, 2];
        kernel K() -> (out: [f64; SHAPE[0]], last: [f64; SHAPE[1]]); domain { [k]: 0 <= k < 3 };
        out[k] = W[k] / 2;
        (last[0], last[1]) = (dot(W, W * 4), W[0] / 2);";
    check(text, &[], &[0.5, 0.25, 0.125, 5.25, 0.5]);
}

#[test]
fn a_table_of_literals_has_the_precision_of_what_it_meets_and_is_kept_once() {
    let (program, _) = program(
        "const W = [0.1, 0.2, 0.3]; const UNUSED = [1, 2, 3, 4, 5];
        kernel K(a: [f32; 3]) -> (narrow: [f32; 3], wide: [f64; 3]); domain { [k]: 0 <= k < 3 };
        narrow[k] = W[k] * a[k] + W[2 - k];
        wide[k] = W[k] + UNUSED[4];",
    );
    let tables = program.arrays.iter().filter(|array| array.kind == ArrayKind::Table);
    let mut tables: Vec<_> = tables.map(|table| (table.ty, table.contents.clone())).collect();
    tables.sort();
    let narrow = [0.1f32, 0.2, 0.3].map(f32::to_ne_bytes).concat();
    let wide = [0.1f64, 0.2, 0.3].map(f64::to_ne_bytes).concat();
    assert_eq!(tables, [(Type::Scalar(Scalar::F32), narrow), (Type::Scalar(Scalar::F64), wide)]);
}

#[test]
fn misuse_of_data_is_one_error_at_its_token() {
    let head = "struct P { x: [f64; 3], id: u32 } struct Q { a: f64 } const W = [1.0, 2.0, 3.0];
        kernel K(p: [P; n], c: Q) -> (q: [P; n], s: f64);
        domain { [i, k]: 0 <= i < n and 0 <= k < 4 };";
    for (body, token, message) in [
        ("s = p[i].mass;", "mass", "`P` has no field `mass`; it has `x`, `id`"),
        ("s = p[i];", "p[i]", "the struct `P` where one value is needed"),
        ("s = p[i].x;", "p[i].x", "an array of 3 elements where one value is needed"),
        ("s = p.id;", "p", "`p` takes 1 subscript, but has 0 here"),
        ("s = p[i].x[k];", "k", "past the end of axis 1 of `p.x`"),
        ("s = p[i].x[0, 1];", "p[i].x[0, 1]", "`p.x` takes 1 subscript, but has 2 here"),
        ("s = (p[i].x * 2)[k];", "k", "past the end"),
        ("p[i].id = 1;", "p[i].id", "`p` is an input"),
        ("c.a = 1;", "c.a", "`c` is a value argument, which cannot be assigned to"),
        ("q[i] = c;", "c", "expected the struct `P`, and this is the struct `Q`"),
        ("q[i] = P { x: W };", "P", "has no value for `id`"),
        ("q[i] = P { id: 1, id: 2, ..p[i] };", "id", "given twice"),
        ("q[i] = P { x: [1, 2], id: 1 };", "[1, 2]", "expected an array of 3 elements"),
        ("q[i] = R { id: 1 };", "R", "there is no struct named `R`"),
        ("q[i] = 0.5 * p[i];", "0.5 * p[i]", "`.id` is `u32`"),
        ("atomic q[i] *= 2;", "q[i]", "this needs one number"),
        ("s = W[k];", "k", "past the end of `W`"),
        ("s = W[3];", "3", "it is 3, and the extent is 3"),
        ("s = W[0, 0];", "W[0, 0]", "`W` takes 1 subscript, but has 2 here"),
        ("W[0] = 1;", "W[0]", "`W` is a constant, which cannot be assigned to"),
        ("const R = [[1, 2], [3]]; s = R[0, 0];", "[[1, 2], [3]]", "are alike"),
        ("let t: [f64; i];", "i", "an extent is a sum of constants and multiples of sizes"),
        ("let t: [f64; 3]; t[k] = 1;", "t[k]", "this assigns `t[3]` when k = 3"),
        (
            "struct A { b: [B; 2] } struct B { a: A } let t: A;",
            "A",
            "`A` holds itself, through `B`",
        ),
        ("struct A { a: f64, a: f32 } let t: A;", "a", "two fields named `a`"),
        ("struct A { a: [f64; n] } let t: A;", "n", "a struct cannot use `n`"),
        ("struct A { a: usize } let t: A;", "usize", "its width varies"),
        ("struct A { a: [f64; 2000] } let t: A;", "A", "passes the limit of 1024 values"),
    ] {
        refuses(&format!("{head} {body}"), &[(token, message)]);
    }
    refuses("kernel K(#[layout(fields)] a: [f32; n]);", &[("#[layout(fields)]", "is for structs")]);
}
