//! Formulas in the sizes as C. Variables are `v[n]`, and an overflow sets `lost`.

use kernel_ir::ranges::{Formula, IndexRange, IndexRanges};
use kernel_ir::{Aff, Atom, Bound, Cond, Count, Var};

pub const OVERFLOW: &str = "if (lost) KRL_FAIL(KERNEL_ERROR_SIZE, \"the sizes are so large that \
                            their arithmetic overflows 64 bits\");";

pub fn var(var: Var) -> String {
    format!("v[{}]", var.0)
}

fn number(value: i64) -> String {
    if value == i64::MIN { "INT64_MIN".to_owned() } else { value.to_string() }
}

fn fold(start: &str, parts: impl Iterator<Item = String>, empty: i64) -> String {
    parts.reduce(|a, b| format!("{start}{a}, {b})")).unwrap_or_else(|| number(empty))
}

pub fn sum(terms: impl IntoIterator<Item = String>) -> String {
    fold("krl_add(&lost, ", terms.into_iter().filter(|term| term != "0"), 0)
}

pub fn product(factors: impl IntoIterator<Item = String>) -> String {
    fold("krl_mul(&lost, ", factors.into_iter().filter(|factor| factor != "1"), 1)
}

pub fn not_negative(value: String) -> String {
    if value.parse::<u64>().is_ok() { value } else { format!("krl_max({value}, 0)") }
}

pub fn aff(value: &Aff) -> String {
    let term = |(atom, coefficient): &(Atom, i64)| {
        let atom = match atom {
            Atom::Var(own) => var(*own),
            Atom::Floor(inner, by) => format!("krl_floor({}, {by})", aff(inner)),
            Atom::Product { small, count, by } => {
                product([format!("krl_min({}, {})", not_negative(aff(small)), count - 1), aff(by)])
            }
        };
        product([number(*coefficient), atom])
    };
    sum(value.terms().iter().map(term).chain([number(value.constant)]))
}

pub fn bound(value: &Bound) -> String {
    match value {
        Bound::Exactly(value) => aff(value),
        Bound::Min(parts) => fold("krl_min(", parts.iter().map(bound), i64::MAX),
        Bound::Max(parts) => fold("krl_max(", parts.iter().map(bound), i64::MIN),
    }
}

pub fn count(value: &Count) -> String {
    match value {
        Count::Bound(value) => bound(value),
        Count::Product(pair) => product(pair.iter().map(|factor| not_negative(count(factor)))),
        Count::DivCeil(inner, by) => format!("krl_ceil({}, {by})", count(inner)),
        Count::Sum(parts) => sum(parts.iter().map(count)),
        Count::Max(parts) => not_negative(fold("krl_max(", parts.iter().map(count), 0)),
    }
}

pub fn cond(test: &Cond) -> String {
    let joined = |parts: &[Cond], with: &str, empty: &str| match parts {
        [] => empty.to_owned(),
        _ => format!("({})", Vec::from_iter(parts.iter().map(cond)).join(with)),
    };
    match test {
        Cond::NonNegative(value) => format!("({} >= 0)", aff(value)),
        Cond::Zero(value) => format!("({} == 0)", aff(value)),
        Cond::And(parts) => joined(parts, " && ", "true"),
        Cond::Or(parts) => joined(parts, " || ", "false"),
    }
}

/// The rows that `krl_indices_fit` takes. The first is zero, and the formulas follow.
pub fn index_ranges(ranges: &IndexRanges) -> Vec<String> {
    let plus = |range: IndexRange| (range.formula + 1, range.low, range.high);
    let (whole, constant) = (|formula: u32| (formula + 1, 0, 0), |value| (0, value, value));
    let row = |op: &str, a: (u32, i128, i128), b: (u32, i128, i128)| {
        format!("{{KRL_{op}, {}, {}, {}., {}., {}., {}.}}", a.0, b.0, a.1, a.2, b.1, b.2)
    };
    let formulas = [Formula::Zero].iter().chain(&ranges.formulas).map(|formula| match *formula {
        Formula::Zero => row("ZERO", constant(0), constant(0)),
        Formula::Parameter(var) => row("SIZE", (var.0, 0, 0), constant(0)),
        Formula::Sum(a, b) => row("SUM", whole(a), whole(b)),
        Formula::Multiple(a, factor) => row("PRODUCT", whole(a), constant(factor)),
        Formula::Product(a, b) => row("PRODUCT", plus(a), plus(b)),
        Formula::Quotient(a, by) => row("QUOTIENT", plus(a), constant(by)),
        Formula::Min(a, b) => row("MIN", plus(a), plus(b)),
        Formula::Max(a, b) => row("MAX", plus(a), plus(b)),
        Formula::Between(a, b) => row("BETWEEN", plus(a), plus(b)),
        Formula::Both(a, b) => row("BOTH", whole(a), whole(b)),
    });
    let results =
        ranges.results.iter().map(|(place, range)| row("RESULT", whole(*place), plus(*range)));
    formulas.chain(results).collect()
}

/// A string literal of exactly this text.
pub fn quoted(text: &str) -> String {
    let escaped = text.bytes().map(|byte| match byte {
        b' '..=b'~' if !b"\"\\?".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{}\"", String::from_iter(escaped))
}
