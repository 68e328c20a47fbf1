//! Recurrences along the rows, columns and diagonals of an array with short rows. A device's
//! compiler unrolls and vectorises these for itself, and may lose the dependence as it does.

use super::typed::{self, Typed};
use super::{arithmetic, one_of, origin, shifted};
use crate::text::{Text, text};
use fastrand::Rng;

pub fn kernel(rng: &mut Rng) -> Text {
    let (ty, length) = (typed::number(rng), one_of(rng, &[2, 3, 4, 4, 4, 8, 8, 16]));
    let (width, rows) = (length + one_of(rng, &[2, 2, 3, 6]), one_of(rng, &["n", "n", "n", "9"]));
    let start = origin(rng);
    let (i, end) = (shifted("i", -start), shifted(rows, start));
    let element = |rng: &mut Rng, down: i64| {
        let right = rng.i64(0..=2);
        Typed::new(text![format!("x[{}, {}]", shifted(&i, down), shifted("j", right))], ty)
    };
    let down = one_of(rng, &[0, 1, 1, 1, 1, 2]);
    let (target, earlier) = (element(rng, down), element(rng, 0));
    let mut value = Typed::small(text![format!("a[{i}, j]")], ty).replaceable();
    if rng.u8(..4) == 0 {
        let other = element(rng, 1).replaceable();
        value = arithmetic::add(rng, other, value);
    }
    let combine = if rng.u8(..4) == 0 { arithmetic::binary } else { arithmetic::add };
    let value = combine(rng, earlier, value).fit(rng, ty);
    let (open, close) = one_of(rng, &[("", ""), ("", ""), ("", ""), ("for i.rev() { ", " }")]);
    text![
        format!("(a: [{ty}; {rows}, {width}], x: mut [{ty}; {rows} + 2, {width}], alpha: i32);\n"),
        format!("domain {{ [i, j]: {start} <= i < {end} and 0 <= j < {length} }};\n"),
        text![open, target.text, " = ", value.text, ";", close, "\n"],
    ]
}
