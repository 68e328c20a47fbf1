//! Random operations on typed values.
//!
//! The reference runs what the front end made of the text, so a fault in either would be in both
//! results. An operation with a rule of its own therefore has a second, plainer spelling.

use super::typed::{EXACT, Typed, is_inexact, meet, with_lanes};
use super::{chance, one_of};
use crate::text::{Text, text};
use fastrand::Rng;
use kernel_ir::reference::integer_range;
use kernel_ir::{Scalar, Type};

/// Fills in `$0` and `$1`. The plain spelling converts both to `ty` itself.
fn mixed(form: &str, a: Typed, b: Typed, ty: Type) -> Typed {
    let mut plain = form.to_owned();
    for (hole, own) in [("$0", a.ty), ("$1", b.ty)] {
        if own != ty {
            plain = plain.replace(hole, &format!("({hole} as {ty})"));
        }
    }
    Typed::new(Text::spelled(form, plain, [a.text, b.text]), ty)
}

fn form(form: &str, value: Typed, ty: Type) -> Typed {
    Typed::new(Text::spelled(form, form, [value.text]), ty)
}

/// The operands, with whatever they have no common type for left out, and that type.
fn paired(rng: &mut Rng, a: Typed, b: Typed) -> (Typed, Typed, Type) {
    let (has_lanes, both_bool) =
        (a.ty.lanes().max(b.ty.lanes()) > 1, [a.ty, b.ty] == [Type::BOOL; 2]);
    let (a, b) = if has_lanes { (a.real(rng), b.real(rng)) } else { (a, b) };
    let a = if both_bool { a.numeric(rng) } else { a };
    let ty = meet(a.ty, b.ty);
    (a, b, ty)
}

pub fn add(rng: &mut Rng, a: Typed, b: Typed) -> Typed {
    let (a, b, ty) = paired(rng, a, b);
    let whole = a.whole + b.whole;
    let sum = mixed(one_of(rng, &["($0 + $1)", "($0 + $1)", "($0 - $1)"]), a, b, ty);
    if is_inexact(ty) && whole <= EXACT { Typed { whole, ..sum } } else { sum }
}

pub fn multiply(rng: &mut Rng, a: Typed, b: Typed) -> Typed {
    let (mut a, mut b, ty) = paired(rng, a, b);
    if !is_inexact(ty) {
        return mixed("($0 * $1)", a, b, ty);
    }
    if 2.0 * a.whole * b.whole > EXACT {
        (a, b) = (a.within(rng, 2048.0), b.within(rng, 2048.0));
    }
    let whole = a.whole * b.whole * if ty.scalar().is_complex() { 2.0 } else { 1.0 };
    Typed { whole, ..mixed("($0 * $1)", a, b, ty) }
}

pub fn binary(rng: &mut Rng, a: Typed, b: Typed) -> Typed {
    if [a.ty, b.ty] == [Type::BOOL; 2] {
        let operator = one_of(rng, &["&", "|", "^", "&&", "||", "=="]);
        return mixed(&format!("($0 {operator} $1)"), a, b, Type::BOOL);
    }
    let (a, b, ty) = paired(rng, a, b);
    let (scalar, whole) = (ty.scalar(), a.whole.max(b.whole));
    match rng.u32(..100) {
        0..30 => add(rng, a, b),
        55..60 if matches!(ty, Type::Scalar(Scalar::F32 | Scalar::F64)) => {
            let ty = Type::Scalar(if scalar == Scalar::F32 { Scalar::C32 } else { Scalar::C64 });
            let text = text![format!("{ty}("), a.text, ", ", b.text, ")"];
            Typed { text, ty, whole: if whole <= EXACT { whole } else { f64::INFINITY } }
        }
        60..73 if !scalar.is_complex() => {
            let forms = ["min($0, $1)", "max($0, $1)", "clamp($0, $1, 9)"];
            mixed(one_of(rng, &forms), a, b, ty)
        }
        73..80 if scalar.is_integer() => {
            mixed(one_of(rng, &["($0 ^ $1)", "($0 & $1)", "($0 | $1)"]), a, b, ty)
        }
        80..90 if scalar.is_integer() => shift(rng, a, b),
        90..100 if scalar.is_integer() => {
            let forms = ["($0 / $1)", "($0 % $1)", "div_floor($0, $1)", "mod_floor($0, $1)"];
            // A zero divisor is a fault, which leaves nothing else to compare.
            let b = b.numeric(rng);
            let b = if chance(rng, 85) { form("($0 | 1)", b.clone(), b.ty) } else { b };
            let ty = meet(a.ty, b.ty);
            mixed(one_of(rng, &forms), a, b, ty)
        }
        73..80 if scalar.is_float() => mixed("fma($0, $1, $1)", a, b, ty),
        80..100 if scalar.is_float() => divide_float(rng, a, b),
        _ => multiply(rng, a, b),
    }
}

fn shift(rng: &mut Rng, a: Typed, count: Typed) -> Typed {
    let (a, count) = (a.numeric(rng), count.numeric(rng));
    let ty = with_lanes(a.ty.scalar(), a.ty.lanes().max(count.ty.lanes()));
    let (unsigned, bits) = (with_lanes(Scalar::U32, count.ty.lanes()), 8 * ty.scalar().bytes());
    let (operator, modulo) = (one_of(rng, &["<<", ">>"]), format!("(($1 as {unsigned}) % {bits})"));
    let (written, plain) = match ty.lanes() == 1 && chance(rng, 25) {
        // The literal takes the type that the shift meets.
        true => (
            format!("($0 ^ (5 {operator} $1))"),
            format!("($0 ^ ((5 as {ty}) {operator} {modulo}))"),
        ),
        false => (format!("($0 {operator} $1)"), format!("($0 {operator} {modulo})")),
    };
    Typed::new(Text::spelled(written, plain, [a.text, count.text]), ty)
}

/// No divisor is zero, whose sign `min`, `max` and sums leave open.
fn divide_float(rng: &mut Rng, a: Typed, b: Typed) -> Typed {
    let ty = meet(a.ty, b.ty);
    let (a, b) = (a.to(rng, ty), b.to(rng, ty));
    let (sign, wrong_side) = one_of(rng, &[("", "<"), ("-", ">")]);
    let divisor = format!("({sign}(abs($1) + 0.7))");
    let (written, plain) = match rng.u32(..4) {
        0 => (format!("($0 / {divisor})"), None),
        1 => (format!("($0 % {divisor})"), None),
        2 => (format!("div_floor($0, {divisor})"), None),
        _ => (
            format!("mod_floor($0, {divisor})"),
            Some(format!(
                "{{ let rest = $0 % {divisor}; if rest {wrong_side} 0 {{ rest + {divisor} }} else {{ rest }} }}"
            )),
        ),
    };
    let plain = plain.map_or(written.clone(), |plain| format!("({plain})"));
    Typed::new(Text::spelled(written, plain, [a.text, b.text]), ty)
}

/// An operation between a value and a literal, which takes the value's type.
pub fn with_literal(rng: &mut Rng, value: Typed) -> Typed {
    let value = value.numeric(rng);
    let ty = meet(value.ty, value.ty);
    let scalar = ty.scalar();
    let (forms, literal): (&[&str], String) = match () {
        () if scalar.is_complex() => {
            (&["($0 + $1)", "($1 - $0)"], one_of(rng, &["2", "0.1", "3j"]).into())
        }
        () if scalar.is_float() => (
            &["($0 + $1)", "($1 - $0)", "($0 / $1)", "($0 % $1)", "min($0, $1)", "max($1, $0)"],
            one_of(rng, &["3", "0.1", "(-7.0)", "360.0", "1e10"]).into(),
        ),
        () => {
            let (least, greatest) = integer_range(scalar);
            let edges = [1, 2, 3, 7, 8, 64, greatest, least.max(-1), least.max(-4), least];
            let number = Some(one_of(rng, &edges)).filter(|number| *number != 0).unwrap_or(5);
            let forms = &[
                "($0 + $1)",
                "($1 - $0)",
                "($0 * $1)",
                "($0 / $1)",
                "($0 % $1)",
                "div_floor($0, $1)",
                "mod_floor($0, $1)",
                "($0 & $1)",
                "($0 >> $1)",
                "($0 << $1)",
                "max($0, $1)",
            ];
            (forms, format!("({number})"))
        }
    };
    let written = one_of(rng, forms);
    let plain = written.replace("$1", &format!("({literal} as {})", scalar.name()));
    Typed::new(Text::spelled(written.replace("$1", &literal), plain, [value.text]), ty)
}

pub fn unary(rng: &mut Rng, value: Typed) -> Typed {
    let (ty, whole) = (meet(value.ty, value.ty), value.whole);
    let forms: &[&str] = match ty.scalar() {
        Scalar::Bool => &["(!$0)"],
        scalar if scalar.is_complex() => &["(-$0)", "conj($0)"],
        scalar if scalar.is_float() => {
            &["(-$0)", "abs($0)", "floor($0)", "ceil($0)", "round($0)", "trunc($0)"]
        }
        _ => &["(-$0)", "(!$0)", "abs($0)"],
    };
    let result = form(one_of(rng, forms), value, ty);
    if is_inexact(ty) { Typed { whole, ..result } } else { result }
}

pub fn compare(rng: &mut Rng, a: Typed, b: Typed) -> Typed {
    let (a, b, ty) = paired(rng, a, b);
    let operators = ["==", "!=", "<", "<=", ">", ">=", "<", ">"];
    let operator = one_of(rng, &operators[..if ty.scalar().is_complex() { 2 } else { 8 }]);
    let lanes = if ty.lanes() == 1 { "" } else { one_of(rng, &["any", "all"]) };
    let written = format!("{lanes}($0 {operator} $1)");
    // No type holds both, and the comparison is exact.
    let text =
        match ty.scalar() == Scalar::U64 && [a.ty, b.ty].iter().any(|t| t.scalar().is_signed()) {
            true => Text::spelled(&written, &written, [a.text, b.text]),
            false => mixed(&written, a, b, ty).text,
        };
    Typed::new(text, Type::BOOL)
}

pub fn choose(rng: &mut Rng, test: Text, then: Typed, otherwise: Typed) -> Typed {
    let otherwise = otherwise.to(rng, then.ty);
    let text = text!["(if ", test, " { ", then.text, " } else { ", otherwise.text, " })"];
    Typed { text, ty: then.ty, whole: then.whole.max(otherwise.whole) }
}

/// 1 or -1, or for a complex type a quarter turn, of which any product is exact.
pub fn unit(rng: &mut Rng, value: Typed, ty: Type) -> Typed {
    let turn = if ty.scalar().is_complex() { "1j" } else { "1" };
    let test = value.lane(rng).real(rng).numeric(rng).text;
    let arms = format!(" > 1 {{ -1 as {ty} }} else {{ {turn} as {ty} }})");
    Typed { text: text!["(if ", test, arms], ty, whole: 1.0 }
}

/// A reduction of at most `count` terms over `indices`, which is one name or a list.
pub fn reduce(rng: &mut Rng, indices: &str, count: f64, term: Typed) -> Typed {
    let call = |name: &str, term: Typed| {
        let ty = meet(term.ty, term.ty);
        Typed::new(text![format!("{name}({indices}, "), term.text, ")"], ty)
    };
    let term = if chance(rng, 50) { term.numeric(rng) } else { term };
    match rng.u32(..16) {
        _ if term.ty == Type::BOOL => call(one_of(rng, &["any", "all"]), term),
        0 if is_inexact(term.ty) => {
            let ty = meet(term.ty, term.ty);
            Typed { whole: 1.0, ..call("product", unit(rng, term, ty)) }
        }
        0 => call("product", term),
        1 | 2 => call(one_of(rng, &["reduce_min", "reduce_max"]), term.real(rng)),
        3..6 if !indices.starts_with('[') => {
            let term = term.lane(rng).real(rng);
            extreme_position(rng, indices, term)
        }
        _ if is_inexact(term.ty) => {
            let term = term.within(rng, EXACT / count);
            Typed { whole: count * term.whole, ..call("sum", term) }
        }
        _ => call("sum", term),
    }
}

fn extreme_position(rng: &mut Rng, index: &str, term: Typed) -> Typed {
    let which = one_of(rng, &["min", "max"]);
    let (written, best) =
        (format!("arg{which}({index}, $0)"), format!("reduce_{which}({index}, $0)"));
    if chance(rng, 20) {
        let ty = meet(term.ty, term.ty);
        return Typed::new(Text::spelled(written + ".0", best, [term.text]), ty);
    }
    let first = format!("reduce_min({index}, if $0 == {best} {{ {index} }} else {{ i64::MAX }})");
    let plain =
        format!("({{ let first = {first}; if first == i64::MAX {{ -1 }} else {{ first }} }})");
    Typed::new(Text::spelled(written, plain, [term.text]), Type::INDEX)
}

/// Arithmetic that the compiler does on indices symbolically, as it cannot in the plain spelling.
pub fn of_index(rng: &mut Rng, index: &str) -> Typed {
    let forms = [
        "$0",
        "$0",
        "(2 * $0)",
        "(3 - $0)",
        "max($0, 0)",
        "min($0, 2)",
        "clamp($0, -1, 2)",
        "abs($0 - 2)",
        "($0 / 3)",
        "(($0 - 2) / -2)",
        "($0 % 3)",
        "(($0 - 3) % 2)",
        "div_floor($0, 3)",
        "mod_floor($0, -3)",
        "($0 >> 1)",
        "($0 & 3)",
    ];
    let form = one_of(rng, &forms);
    let plain = if form == "$0" { form.to_owned() } else { form.replace("$0", "($0 ^ 0)") };
    Typed::new(Text::spelled(form, plain, [text![index]]), Type::INDEX)
}

/// The statement that updates `target` atomically, which must mean what it does without `atomic`.
///
/// Only this statement may write an array of floats that it adds to or multiplies.
pub fn atomic(rng: &mut Rng, target: Text, ty: Type, is_own: bool, operand: Typed) -> Text {
    let (scalar, operand) = (ty.scalar(), operand.fit(rng, ty));
    let is_half = matches!(scalar, Scalar::F16 | Scalar::BF16);
    let (update, operand) = match rng.u32(..10) {
        0..3 if !scalar.is_complex() => {
            // Where the winner can wrap, the order matters, and no atomic update means the same.
            let is_max = rng.bool();
            let winner_fits = !scalar.is_integer() && !is_half
                || scalar.is_integer() && !is_inexact(operand.ty) && {
                    let (own, other) = (integer_range(scalar), integer_range(operand.ty.scalar()));
                    let is_exact = operand.ty.scalar() != Scalar::U64 || scalar.is_unsigned();
                    is_exact && if is_max { other.1 <= own.1 } else { other.0 >= own.0 }
                };
            let operand = if winner_fits { operand } else { operand.to(rng, ty) };
            (if is_max { "$0 = max($0, $1)" } else { "$0 = min($1, $0)" }, operand)
        }
        _ if scalar.is_integer() => {
            let updates = ["+=", "+=", "+=", "-=", "*=", "&=", "|=", "^="];
            let operand = if is_inexact(operand.ty) { operand.to(rng, ty) } else { operand };
            let written = format!("$0 {} $1;\n", one_of(rng, &updates));
            return Text::spelled(format!("atomic {written}"), written, [target, operand.text]);
        }
        _ if !is_own => ("$0 = max($0, $1)", operand.to(rng, ty)),
        3..6 => ("$0 *= $1", unit(rng, operand, ty)),
        // Equal terms can come in any order, however they round.
        _ if is_half => ("$0 += $1", Typed::alpha()),
        _ => (one_of(rng, &["$0 += $1", "$0 -= $1"]), operand.within(rng, 256.0)),
    };
    Text::spelled(format!("atomic {update};\n"), format!("{update};\n"), [target, operand.text])
}
