//! Tuples, structs and tables.

use super::check;

#[test]
fn functions_and_rules_take_and_give_tuples() {
    let text = "fn then(f, g) { (f.0 * g.0, f.1 * g.0 + g.1) }
        kernel K(a: [f64; 2]) -> (out: [f64; 3]);
        second(p) := p.1;
        (out[0], out[1]) = then((a[0], 1), (a[1], 7));
        out[2] = { let (pair, last) = ((1, a[0]), 10); second(pair) + last };";
    check(text, &[("a", &[2.0, 3.0])], &[6.0, 10.0, 12.0]);
}
