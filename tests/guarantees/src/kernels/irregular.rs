//! Prefixes, loops that end early, computed bounds and stores in any order. Their arithmetic wraps,
//! so that every order of a sum gives one result.

use super::{chance, one_of};
use crate::text::{Text, text};
use fastrand::Rng;

const SIGNATURE: &str = "(a: [i32; n, m], ix: [i32; n], b: [i32; n], h: mut [i32; z], \
    s: mut [i32; n, m], alpha: i32) -> (y: [i32; n], t: [i32; n, m]);
    fn then(f, g) { (f.0 * g.0, f.1 * g.0 + g.1) }
    domain { [i, c]: 0 <= i < n and 0 <= c < m };\n";

/// With a block that must be accepted, if the kernel needs one.
pub fn kernel_and_script(rng: &mut Rng) -> (Text, Option<Text>) {
    let (body, script) = match rng.u8(..8) {
        0..4 => (prefixes(rng), Some(blocking(rng))),
        4 | 5 => (exits(rng), None),
        6 => (computed_bounds(rng), None),
        _ => (any_order(rng), None),
    };
    (text![SIGNATURE, body], script)
}

fn blocking(rng: &mut Rng) -> Text {
    let lines = one_of(rng, &["", "2", "3", "2, 2", "3, 2", "2, 2, 2"]);
    let tiles = one_of(
        rng,
        &["", ", tiles = 2", ", tiles = 3", if lines.is_empty() { "" } else { ", tiles = 1" }],
    );
    text![
        format!("transforms {{ block_prefixes([{lines}]{tiles});"),
        Text::from(if chance(rng, 30) { " auto;" } else { "" }).optional(),
        " }"
    ]
}

/// The range of `j`, which moves with `i`.
fn range(rng: &mut Rng, j: &str, i: &str, n: &str) -> String {
    let form = [
        "0 <= J <= I",
        "0 <= J < I",
        "I <= J < N",
        "I < J < N",
        "2 <= J <= I + 1 and J < N",
        "0 <= J < N - I",
        "N - I <= J < N",
        "0 <= J < min(2 * I, N)",
        "0 <= J <= I and J % 2 == 0",
        "0 <= J < N",
    ];
    one_of(rng, &form).replace('J', j).replace('I', i).replace('N', n)
}

fn reduction(rng: &mut Rng, index: &str, term: Text) -> Text {
    match one_of(rng, &["sum", "sum", "product", "reduce_min", "reduce_max", "argmin", "", ""]) {
        "" => text![
            format!("reduce({index}, ("),
            term.clone(),
            " | 1, ",
            term,
            "), (1, 0), then).",
            one_of(rng, &["0", "1"])
        ],
        name => text![format!("({name}({index}, "), term, ") as i32)"],
    }
}

fn prefixes(rng: &mut Rng) -> Text {
    let (along, across) = (range(rng, "j", "i", "n"), range(rng, "k", "c", "m"));
    let domains = format!("domain {{ [j, k]: {along} and {across} }};\n");
    let prefix = |rng: &mut Rng, has_c: bool| {
        let term = match rng.u8(..if has_c { 7 } else { 3 }) {
            0 => text!["b[j]"],
            1 => text!["(j as i32 + h[ix[j]])"],
            2 => text!["(y[j] + alpha)"],
            3 => text!["a[j, c]"],
            4 => text!["s[j, c]"],
            5 => return reduction(rng, "k", text!["a[i, k]"]),
            _ => reduction(rng, "k", text!["a[j, k]"]),
        };
        reduction(rng, "j", term.or("1"))
    };
    let statement = |rng: &mut Rng| {
        let (first, second, plain) =
            (prefix(rng, true), prefix(rng, true).or("1"), prefix(rng, false));
        match rng.u8(..9) {
            0 => text!["y[i] += ", plain, ";\n"],
            1 => text!["t[i, c] = ", first, " - ", second, ";\n"],
            2 => text!["if a[i, c] > 0 { t[i, c] += ", first, "; }\n"],
            3 => text![
                one_of(rng, &["for i", "for i.rev()"]),
                " { let p = ",
                plain,
                "; s[i, c] += p; if i > 0 { t[i, c] = t[i - 1, c] + p; } }\n"
            ],
            4 => text!["for c { s[i, c] += 1; t[i, c] += ", first, "; }\n"],
            5 => text!["y[i] = sum(c, ", first, " * a[i, c]);\n"],
            6 => text![
                "if alpha > ",
                one_of(rng, &["0", "5"]),
                " { t[i, c] = if i > 1 { ",
                first,
                " } else { 7 }; }\n"
            ],
            7 => text!["s[i, c] = ", first, ";\n"],
            _ => text!["t[i, c] += ", first, ";\n"],
        }
    };
    text![domains, statement(rng), if rng.bool() { statement(rng).optional() } else { text![] }]
}

fn exits(rng: &mut Rng) -> Text {
    let is_whole = rng.u8(..3) == 0;
    let test = |rng: &mut Rng| {
        let value = match is_whole {
            true => one_of(rng, &["sum(i, y[i])", "reduce_max([i, c], s[i, c])", "count"]),
            false => one_of(rng, &["y[i]", "sum(c, s[i, c])", "h[ix[i]] + count", "count"]),
        };
        format!("{value} % {} == 1", rng.u8(2..6))
    };
    let mut body = vec![text!["count += 1;\n"]];
    for _ in 0..rng.u8(1..5) {
        let forms = [
            "y[i] += b[i] + count;",
            "s[i, c] += a[i, c];",
            "t[i, c] = s[i, c] + h[ix[i]];",
            "let p = sum(c, a[i, c]); y[i] -= p;",
        ];
        let statement = match rng.u8(..6) {
            0 | 1 => format!("if {} {{ {} break; }}", test(rng), one_of(rng, &["", "y[i] += 1;"])),
            _ => one_of(rng, &forms).to_owned(),
        };
        body.push(text![statement, "\n"].optional());
    }
    let head = one_of(rng, &["for k", "for k.rev()", "while count < 4", "while count < alpha + 2"]);
    let repeated = text!["let count: i32 = 0;\n", head, " {\n", Text::Joined(body), "}\n"];
    let (open, close) = if is_whole {
        ("", "")
    } else {
        one_of(rng, &[("for i {", "}"), ("for i { if b[i] > 0 {", "} }")])
    };
    text![
        "domain { [k]: 0 <= k < 5 };\n",
        open,
        repeated,
        close,
        text!["\ny[i] += 2;\n"].optional()
    ]
}

fn computed_bounds(rng: &mut Rng) -> Text {
    let (range, before) = one_of(
        rng,
        &[
            ("lo <= j < hi", "let lo = abs(b[i]) % 3; let hi = min(lo + alpha, z as i32);"),
            ("b[i] <= j < y[i]", "y[i] = b[n - 1 - i] - 1;"),
            ("0 <= j < hi", "let hi = b[i] % 4; hi += 1;"),
            ("0 <= j < y[i] and j < z", "y[i] = b[i]; y[i] *= 2;"),
        ],
    );
    let user = one_of(
        rng,
        &[
            "t[i, c] = sum(j, h[j] * a[i, c]);",
            "t[i, c] += h[j];",
            "for j { s[i, c] += j as i32; y[i] += 1; }",
            "atomic h[j] += b[i];",
        ],
    );
    let is_in_block = user.starts_with("for") || rng.bool();
    let (open, close) = if is_in_block { ("for i { ", " }") } else { ("", "") };
    text![format!("domain {{ [j]: {range} }};\n{open}{before}\n{user}{close}\n")]
}

/// The promises hold, and no result shows the order.
fn any_order(rng: &mut Rng) -> Text {
    text![one_of(
        rng,
        &[
            "let slot = atomic y[ix[i]] += 1; atomic t[slot, c] += 1;",
            "let slot = atomic y[0] += 1; unique s[slot, c] += 5; assume n > 0;",
            "let to[i] = n - 1 - i; unique t[to[i], c] = a[i, c]; unique y[to[i]] += b[i];",
            "let to[i] = n - 1 - i; for c { unique y[to[i]] = s[i, c]; s[i, c] += y[i]; }",
        ]
    )]
}
