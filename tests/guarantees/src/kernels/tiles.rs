//! Kernels with a script that stages what they read. Nothing stands in the way of such a script,
//! so a refusal is a failure.

use super::typed::{self, Typed};
use super::{arithmetic, one_of, origin, shifted};
use crate::text::{Text, text};
use fastrand::Rng;

pub fn kernel_and_script(rng: &mut Rng) -> (Text, Text) {
    let (kernel, directives) =
        one_of(rng, &[stencil, stencil, joined, index_rule, index_rule])(rng);
    (kernel, text!["transforms {\n", directives, "}\n"])
}

fn split(rng: &mut Rng, index: &str) -> String {
    let tile = one_of(rng, &[2, 3, 4, 5, 8, 16, 64]);
    let tags = one_of(rng, &["", ", outer_tag = g.0", ", outer_tag = g.0, inner_tag = l.0"]);
    format!("    split_iname({index}, {tile}{tags});\n")
}

fn total(rng: &mut Rng, mut term: impl FnMut(&mut Rng) -> Typed) -> Typed {
    let first = term(rng);
    (0..rng.u8(..3)).fold(first, |total, _| {
        let next = term(rng).replaceable();
        arithmetic::add(rng, total, next)
    })
}

fn stencil(rng: &mut Rng) -> (Text, String) {
    let (ty, start) = (typed::number(rng), origin(rng));
    let subscripts = [
        "$",
        "$ / 2",
        "$ / 3",
        "min($ + 1, n - 1)",
        "max($ - 1, 0)",
        "clamp($ - 2, 0, n - 1)",
        "n - 1 - $",
    ];
    let value = total(rng, |rng| {
        let subscript = one_of(rng, &subscripts).replace('$', &shifted("i", -start));
        Typed::new(text![format!("w[{subscript}]")], ty)
    });
    let kernel = text![
        format!("(w: [{ty}; n], alpha: i32) -> (y: [{ty}; n]);\n"),
        format!("domain {{ [i]: {start} <= i < {} }};\n", shifted("n", start)),
        format!("y[{}] = ", shifted("i", -start)),
        value.text,
        ";\n",
    ];
    (kernel, split(rng, "i") + "    add_prefetch(w, [i_inner]);\n")
}

fn joined(rng: &mut Rng) -> (Text, String) {
    let (ty, width) = (typed::number(rng), rng.u8(2..=7));
    let read = one_of(rng, &["w[i, j]", "w[i, j]", "w[i, 0]"]);
    let kernel = text![
        format!("(w: [{ty}; n, {width}], alpha: i32) -> (y: [{ty}; n, {width}]);\n"),
        format!("domain {{ [i, j]: 0 <= i < n and 0 <= j < {width} }};\n"),
        format!("y[i, j] = {read} + alpha;\n"),
    ];
    let split = split(rng, "ij");
    (kernel, format!("    join_inames([i, j], ij);\n{split}    add_prefetch(w, [ij_inner]);\n"))
}

/// A rule that is only a function of its index, or an expression like that for `extract_subst`.
fn index_rule(rng: &mut Rng) -> (Text, String) {
    let (ty, start, is_tiled) = (typed::number(rng), origin(rng), rng.bool());
    let length = if is_tiled { "n".to_owned() } else { rng.u8(2..9).to_string() };
    let (definition, value, mut directives) = if rng.u8(..4) == 0 {
        let pattern = one_of(rng, &["2 * $", "3 * $ + 1", "$ - 5"]);
        let extract = format!("    extract_subst(f, {}, [q]);\n", pattern.replace('$', "q"));
        (text![], text![format!("({}) as {ty}", pattern.replace('$', "i"))], extract)
    } else {
        let body = arithmetic::of_index(rng, "q");
        let body = if rng.bool() { body.to(rng, ty) } else { body };
        let call = |rng: &mut Rng| text![format!("f({})", shifted("i", rng.i64(-2..=1)))];
        let value = total(rng, |rng| Typed::new(call(rng), body.ty));
        (text!["f(q) := ", body.text, ";\n"], value.text, String::new())
    };
    directives += &match is_tiled {
        true => split(rng, "i") + "    precompute(f, [i_inner]);\n",
        false => "    precompute(f, [i]);\n".to_owned(),
    };
    let kernel = text![
        format!("(n: usize, alpha: i32) -> (y: [{ty}; {length}]);\n"),
        format!("domain {{ [i]: {start} <= i < {} }};\n", shifted(&length, start)),
        definition,
        format!("y[{}] = ", shifted("i", -start)),
        value,
        ";\n",
    ];
    (kernel, directives)
}
