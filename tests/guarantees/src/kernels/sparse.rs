//! Compressed rows, whose loops only the data bounds.

use super::typed::{self, INTEGERS, Typed};
use super::{arithmetic, one_of};
use crate::data::LARGEST_SIZE;
use crate::text::{Text, text};
use fastrand::Rng;
use kernel_ir::{Scalar, Type};

pub fn term(rng: &mut Rng, ty: Type) -> Typed {
    let entry = Typed::small(text!["a[j]"], ty);
    let operand = Typed::small(text![one_of(rng, &["v[ix[j]]", "v[ix[j]]", "v[j]"])], ty);
    arithmetic::multiply(rng, entry, operand.replaceable())
}

pub fn kernel(rng: &mut Rng) -> Text {
    let ty = typed::number(rng);
    let term = term(rng, ty);
    let can_be_atomic = matches!(ty, Type::Scalar(scalar) if scalar != Scalar::C64);
    let statement = match rng.u8(..6) {
        0 if can_be_atomic => {
            text!["for i { ", arithmetic::atomic(rng, text!["h[ix[j]]"], ty, true, term), "}\n"]
        }
        1 => text!["for i { h[j] = ", term.text, "; }\n"],
        2 => text!["y[i] += ", term.text, ";\n"],
        _ => {
            let total = arithmetic::reduce(rng, "j", LARGEST_SIZE as f64, term);
            text!["y[i] = ", total.text, ";\n"]
        }
    };
    with_statement(rng, ty, statement)
}

pub fn with_statement(rng: &mut Rng, ty: Type, statement: Text) -> Text {
    let [pointer, column] = [(); 2].map(|()| one_of(rng, &INTEGERS).name());
    text![
        format!("(rows: [{pointer}; n + 1], ix: [{column}; z], a: [{ty}; z], v: [{ty}; z], "),
        format!("h: mut [{ty}; z], alpha: i32) -> (y: [{ty}; n]);\n"),
        "domain { [i]: 0 <= i < n };\ndomain { [j]: rows[i] <= j < rows[i + 1] };\n",
        statement,
    ]
}
