//! Random kernels of the families that schedules are tuned for, which arbitrary ones seldom
//! resemble: sum-factorised operators on small elements, and matrix products.
//!
//! Their inputs are small whole numbers, and no chain of stages is long enough for a float to round.

use super::typed::{self, is_inexact};
use crate::text::{Text, text};
use fastrand::Rng;

pub fn kernel(rng: &mut Rng) -> Text {
    if rng.u8(..4) == 0 { product(rng) } else { element_operator(rng) }
}

fn product(rng: &mut Rng) -> Text {
    let ty = typed::number(rng);
    let mut extent = |size: &'static str| [size, size, "4", "6", "16"][rng.usize(..5)];
    let (n, m, p) = (extent("n"), extent("m"), extent("p"));
    let (a, at) = if rng.u8(..4) == 0 { ([p, n], "k, i") } else { ([n, p], "i, k") };
    let (b, bt) = if rng.u8(..4) == 0 { ([m, p], "j, k") } else { ([p, m], "k, j") };
    let (a, b) = (a.join(", "), b.join(", "));
    let (target, terms) = match rng.u8(..6) {
        0 => ("c[i, 0]", format!("a[{at}]")),
        1 => ("c[0, j]", format!("b[{bt}] * b[{bt}]")),
        _ => ("c[i, j]", format!("a[{at}] * b[{bt}]")),
    };
    let update = [" = ", " = ", " += ", " = alpha * "][rng.usize(..4)];
    text![
        format!("(a: [{ty}; {a}], b: [{ty}; {b}], c: mut [{ty}; {n} + 1, {m} + 1], alpha: i32);\n"),
        format!("domain {{ [i, j, k]: 0 <= i < {n} and 0 <= j < {m} and 0 <= k < {p} }};\n"),
        format!("{target}{update}sum(k, {terms});\n"),
    ]
}

fn element_operator(rng: &mut Rng) -> Text {
    let ty = typed::number(rng);
    let rank = rng.usize(1..=3);
    let order = rng.usize(2..=[0, 8, 5, 3][rank]);
    let (params, indices) = (&["a", "b", "c"][..rank], ["i", "j", "k"][..rank].join(", "));
    let element_last = rng.u8(..6) == 0;
    let with_element = |e: &str, rest: &str| match element_last {
        true => format!("{rest}, {e}"),
        false => format!("{e}, {rest}"),
    };
    let shape = with_element("K", &vec![order.to_string(); rank].join(", "));
    let field = |name: &str, at: &str| format!("{name}[{}]", with_element("e", at));

    // Each stage reads one of the few before it, so that chains and fans both come up.
    let count = rng.usize(1..=4);
    let stage = |number: usize, at: &str| match number {
        0 => field("u", at),
        _ => format!("f{number}({at})"),
    };
    let mut rules = Vec::new();
    for number in 1..=count {
        let (source, own) = (rng.usize(number.saturating_sub(2)..number), params.join(", "));
        let axis = rng.usize(..rank);
        let mut along = params.to_vec();
        along[axis] = "o";
        let matrix = if rng.bool() { [params[axis], "o"] } else { ["o", params[axis]] }.join(", ");
        let body = match rng.u8(..4) {
            0 => format!(
                "{} * {} + {}",
                field("G", &own),
                stage(source, &own),
                stage(number - 1, &own)
            ),
            _ => format!("sum(o, D[{matrix}] * {})", stage(source, &along.join(", "))),
        };
        rules.push(
            text![format!("f{number}({own}) := "), text![body].or("alpha"), ";\n"].optional(),
        );
    }
    let mut terms = vec![text![stage(count, &indices)]];
    for _ in 0..rng.usize(..3) {
        terms.push(text![" + ", stage(rng.usize(..=count), &indices)].optional());
    }
    let target = field(if !is_inexact(ty) && rng.u8(..6) == 0 { "u" } else { "out" }, &indices);
    let in_place = if target.starts_with('u') { "mut " } else { "" };
    text![
        format!(
            "(u: {in_place}[{ty}; {shape}], G: [{ty}; {shape}], D: [{ty}; {order}, {order}], alpha: i32)"
        ),
        format!(" -> (out: [{ty}; {shape}]);\n"),
        format!("domain {{ [e, {indices}, o]: 0 <= e < K and 0 <= {indices}, o < {order} }};\n"),
        Text::Joined(rules),
        target,
        " = ",
        Text::Joined(terms),
        ";\n",
    ]
}
