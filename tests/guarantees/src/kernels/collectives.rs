//! Kernels with a script for what subgroups do together, or for a pipeline. A refusal is a failure.

use super::typed::{self, Typed};
use super::{arithmetic, chance, one_of, sparse};
use crate::data::LARGEST_SIZE;
use crate::text::{Text, text};
use fastrand::Rng;

pub fn kernel_and_script(rng: &mut Rng) -> (Text, Text) {
    let (kernel, directives) = one_of(rng, &[rows, long_rows, shuffles, tiles, tiles])(rng);
    (kernel, text!["transforms {\n", directives, "}\n"])
}

/// A size, or a number from this range.
fn length(rng: &mut Rng, size: &str, range: std::ops::Range<i64>) -> String {
    if rng.bool() { size.to_owned() } else { rng.i64(range).to_string() }
}

fn rows(rng: &mut Rng) -> (Text, String) {
    let (ty, lanes) = (typed::number(rng), one_of(rng, &[2, 4, 8, 32]));
    let (subgroups, each) = (one_of(rng, &[1, 1, 2, 3]), one_of(rng, &[1, 1, 2]));
    let terms = length(rng, "m", lanes * subgroups * each..200);
    let total = arithmetic::reduce(rng, "j", 200.0, Typed::small(text!["a[i, j]"], ty));
    let kernel = text![
        format!("(a: [{ty}; n, {terms}], alpha: i32) -> (y: [{ty}; n]);\n"),
        format!("domain {{ [i, j]: 0 <= i < n and 0 <= j < {terms} }};\n"),
        "y[i] = ",
        total.text,
        ";\n",
    ];
    let (own, more) =
        (one_of(rng, &["ilp", "vec", "unr"]), one_of(rng, &["l.2", "l.2", "ilp", "for"]));
    let script = format!(
        "split_iname(j, {each}, inner_iname = own, inner_tag = {own}, outer_iname = a_0);
        split_iname(a_0, {lanes}, inner_iname = lane, inner_tag = l.0, outer_iname = a_1);
        split_iname(a_1, {subgroups}, inner_tag = l.1);
        split_iname(i, {}, outer_tag = g.0, inner_tag = {more});
        reduce_in_subgroups(lane);\n",
        rng.u8(1..4)
    );
    (kernel, script)
}

fn long_rows(rng: &mut Rng) -> (Text, String) {
    let (ty, lanes) = (typed::number(rng), one_of(rng, &[2, 4, 16]));
    let term = sparse::term(rng, ty);
    let total = arithmetic::reduce(rng, "j", LARGEST_SIZE as f64, term);
    let kernel = sparse::with_statement(rng, ty, text!["y[i] = ", total.text, ";\n"]);
    let script = format!(
        "split_iname(j, {lanes}, inner_tag = l.0);
        split_iname(i, {}, outer_tag = g.0, inner_tag = l.1);
        reduce_in_subgroups(j_inner, share_after = {});\n",
        32 / lanes * rng.u8(1..=2),
        rng.u8(1..=3)
    );
    (kernel, script)
}

fn shuffles(rng: &mut Rng) -> (Text, String) {
    let (ty, lanes) = (typed::number(rng), one_of(rng, &[2, 4, 8, 32]));
    let read = one_of(
        rng,
        &["u[e, c, k]", "u[e, c, (i + k) % $]", "u[e, c, $ - 1 - i]", "u[e, 1 - c, k]"],
    );
    let term = Typed::small(text![read.replace('$', &lanes.to_string())], ty);
    let total = arithmetic::reduce(rng, "k", 32.0, term);
    let kernel = text![
        format!("(u: [{ty}; n, 2, {lanes}], alpha: i32) -> (y: [{ty}; n, 2, {lanes}]);\n"),
        format!("domain {{ [e, c, i, k]: 0 <= e < n and 0 <= c < 2 and 0 <= i, k < {lanes} }};\n"),
        "y[e, c, i] = ",
        total.text,
        ";\n",
    ];
    let script = format!(
        "split_iname(e, {}, outer_tag = g.0, inner_tag = {});
        add_prefetch(u[e, :, :], width = 1);
        tag_inames(i: l.0, u_dim_2: l.0, u_dim_1: unr);
        shuffle_in_subgroups(u_fetch);\n",
        rng.u8(1..6),
        one_of(rng, &["l.1", "l.1", "for"])
    );
    (kernel, script)
}

fn tiles(rng: &mut Rng) -> (Text, String) {
    let types = [
        ("f64", "f64"),
        ("f64", "f64"),
        ("c64", "c64"),
        ("f16", "f32"),
        ("bf16", "f32"),
        ("i32", "i32"),
    ];
    let (ty, sum) = one_of(rng, &types);
    let [n, m, l] =
        [("n", 17..30), ("m", 9..20), ("l", 17..70)].map(|(size, range)| length(rng, size, range));
    let mut operand = |name: &str, mut axes: [(&str, &str); 2]| {
        rng.shuffle(&mut axes);
        let [(i, rows), (j, columns)] = axes;
        (format!("{name}: [{ty}; {rows}, {columns}]"), format!("{name}[{i}, {j}] as {sum}"))
    };
    let (a, b) = (operand("a", [("i", &n), ("k", &l)]), operand("b", [("k", &l), ("j", &m)]));
    let kernel = text![
        format!("({}, {}, alpha: i32) -> (y: [{sum}; {n}, {m}]);\n", a.0, b.0),
        format!("domain {{ [i, j, k]: 0 <= i < {n} and 0 <= j < {m} and 0 <= k < {l} }};\n"),
        format!("y[i, j] = sum(k, {} * {});\n", a.1, b.1),
    ];
    if ty != sum && n == "n" && m == "m" {
        let script = format!(
            "split_iname(i, 64, outer_tag = g.1); split_iname(j, 16, outer_tag = g.0); split_iname(k, 16);
            use_matrix_instructions(i_inner, j_inner, k_inner, teams = true);
            add_prefetch(a, [i_inner, k_inner], pad = true); add_prefetch(b, [j_inner, k_inner], pad = true);
            swizzle(a_fetch, b_fetch); pipeline_loop(k_outer, {});\n",
            rng.u8(2..6)
        );
        return (kernel, script);
    }
    let rows = if ty == sum { one_of(rng, &[8, 16]) } else { 16 };
    let mut script = format!(
        "split_iname(i, {rows}, outer_tag = g.1); split_iname(j, {}, outer_tag = {});
        split_iname(k, {});\n",
        one_of(rng, &[8, 8, 16]),
        one_of(rng, &["g.0", "g.0", "for"]),
        one_of(rng, &[3, 4, 8, 16, 16])
    );
    script += match ty == "i32" || chance(rng, 15) {
        true => "tag_inames(i_inner: l.1, j_inner: l.0);\n",
        false => "use_matrix_instructions(i_inner, j_inner, k_inner);\n",
    };
    script += "add_prefetch(a, [i_inner, k_inner], pad = true); add_prefetch(b, [j_inner, k_inner], pad = true);\n";
    if chance(rng, 60) {
        script += &format!("pipeline_loop(k_outer, {});\n", rng.u8(2..5));
    }
    (kernel, script)
}
