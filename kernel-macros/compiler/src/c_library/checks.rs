//! The checks that the C function makes before it writes anything.

use super::arithmetic::{OVERFLOW, aff, bound, cond, count, product, quoted, sum, var};
use super::signature::{Parameter, array_name, placement};
use kernel_ir::{ArrayId, LayoutStep, Program};

fn fail(test: &str, code: &str, message: String) -> String {
    format!("if ({test}) KRL_FAIL(KERNEL_ERROR_{code}, \"%s\", {});", quoted(&message))
}

/// The extents and the strides of an array whose signature gives it strides, as arguments.
pub fn strided(program: &Program, id: ArrayId) -> Option<String> {
    let (array, at) = (program.array(id), id.0);
    let has_strides = matches!(array.layout[..], [LayoutStep::Strides(_) | LayoutStep::AnyStrides]);
    let rank = array.shape.len();
    (has_strides && rank > 0).then(|| format!("{rank}, extents{at}, strides{at}"))
}

/// They leave the sizes in `v`, and each array's length in `bytesN`.
pub fn checks(program: &Program, parameters: &[Parameter]) -> Vec<String> {
    let (mut lines, mut arrays) = (Vec::new(), Vec::new());
    for parameter in parameters {
        let (own, name) = (parameter.own_name(), parameter.users_name(program));
        let null = || fail(&format!("!{own}"), "NULL", format!("`{name}` is a null pointer"));
        match *parameter {
            Parameter::Size(size) => {
                lines.push(fail(&format!("{own} < 0"), "SIZE", format!("`{name}` is negative")));
                lines.push(format!("{} = {own};", var(size)));
            }
            Parameter::Strides(id) if !program.array(id).shape.is_empty() => lines.push(null()),
            Parameter::Scalar(at) if program.scalars[at].ty.lanes() > 1 => lines.push(null()),
            Parameter::Array(id) => arrays.push(id),
            _ => {}
        }
    }
    for (root, count) in &program.square_roots {
        let (root, count) = (var(*root), aff(count));
        // The least number whose square is no less, a bit at a time.
        lines.push(format!(
            "{root} = 0; for (int64_t bit = 1 << 30, count = {count}; bit > 0; bit /= 2) \
             if (({root} + bit) * ({root} + bit) < count) {root} += bit; {root} += {count} > 0;"
        ));
    }
    for (test, text) in &program.assumptions {
        let message = format!("it assumes `{text}`, which is false");
        lines.push(fail(&format!("!{} && !lost", cond(test)), "ASSUMPTION", message));
    }
    arrays.iter().for_each(|id| lines.extend(storage(program, *id)));
    lines.push(OVERFLOW.to_owned());
    for (position, id) in arrays.iter().enumerate() {
        let (array, own, at) = (program.array(*id), Parameter::Array(*id).own_name(), id.0);
        let null = format!("`{}` is a null pointer", array_name(array));
        lines.push(fail(&format!("bytes{at} > 0 && !{own}"), "NULL", null));
        if let Some(strided) = strided(program, *id).filter(|_| !array.is_read_only()) {
            let message = format!(
                "`{}` is written, and its strides may repeat an element",
                array_name(array)
            );
            lines.push(fail(
                &format!("bytes{at} > 0 && krl_repeats({strided})"),
                "OVERLAP",
                message,
            ));
        }
        for other in &arrays[..position] {
            let (theirs, pointer) = (program.array(*other), Parameter::Array(*other).own_name());
            if !(array.is_read_only() && theirs.is_read_only()) {
                let test = format!("krl_overlap({own}, bytes{at}, {pointer}, bytes{})", other.0);
                let message = format!(
                    "`{}` overlaps `{}`, and one is written",
                    array_name(array),
                    array_name(theirs)
                );
                lines.push(fail(&test, "OVERLAP", message));
            }
        }
    }
    lines
}

fn storage(program: &Program, id: ArrayId) -> Vec<String> {
    let (array, at, mut lines) = (program.array(id), id.0, Vec::new());
    let axes = 0..array.shape.len();
    let mut list = |what: &str, noun: &str, values: Vec<String>| {
        lines.push(format!("const int64_t {what}{at}[] = {{{}}};", values.join(", ")));
        let negative = Vec::from_iter(axes.clone().map(|axis| format!("{what}{at}[{axis}] < 0")));
        let message = format!("{noun} of `{}` is negative", array_name(array));
        lines.push(fail(&format!("!lost && ({})", negative.join(" || ")), "SIZE", message));
    };
    if !axes.is_empty() {
        list("extents", "an extent", array.shape.iter().map(bound).collect());
    }
    let mut len = count(&placement(array).len);
    if strided(program, id).is_some() {
        let given = |axis| format!("{}[{axis}]", Parameter::Strides(id).own_name());
        match &array.layout[0] {
            LayoutStep::Strides(fixed) => {
                list("strides", "a stride", fixed.iter().map(aff).collect())
            }
            _ => list("strides", "a stride", axes.clone().map(given).collect()),
        }
        let reach = |axis| {
            product([
                format!("strides{at}[{axis}]"),
                sum([format!("extents{at}[{axis}]"), "-1".into()]),
            ])
        };
        len = format!("({len} == 0 ? 0 : {})", sum(axes.map(reach).chain(["1".to_owned()])));
    }
    lines.push(format!(
        "const int64_t bytes{at} = {};",
        product([len, array.ty.bytes().to_string()])
    ));
    lines
}
