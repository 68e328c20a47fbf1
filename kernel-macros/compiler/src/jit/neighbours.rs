//! Scripts that differ from another by one step. The verifier refuses those that make no sense.

use crate::script::{Directive, Name, Value, ValueKind};

/// Directives whose second argument is a count.
const COUNTED: [&str; 3] = ["split_iname", "chunk_iname", "pipeline_loop"];

/// Directives that the rest of a script can often do without.
const OPTIONAL: [&str; 8] = [
    "stream_stores",
    "warm_cache",
    "pipeline_loop",
    "pass_by_value",
    "reduce_in_subgroups",
    "shuffle_in_subgroups",
    "add_prefetch",
    "prioritize_loops",
];

type Scale = fn(i64) -> Option<i64>;

const COARSE: [Scale; 2] = [|n| n.checked_mul(2), |n| (n % 2 == 0).then_some(n / 2)];
const FINE: [Scale; 4] = [
    |n| n.checked_mul(4),
    |n| (n % 4 == 0).then_some(n / 4),
    |n| (n % 2 == 0).then(|| n.checked_add(n / 2))?,
    |n| (n % 3 == 0).then_some(n / 3 * 2),
];

/// The larger steps come first. The first `written` directives are the user's, and stay.
pub fn neighbours(script: &[Directive], written: usize, outputs: &[&str]) -> Vec<Vec<Directive>> {
    let free = || written.min(script.len())..script.len();
    let scaled = |scales: &[Scale], with_parts: bool| {
        let counted = free().filter(|at| count(&script[*at]).is_some());
        let each = counted.flat_map(|at| scales.iter().map(move |scale| (at, scale)));
        Vec::from_iter(each.filter_map(|(at, scale)| scale_from(script, at, *scale, with_parts)))
    };
    let without = free().filter(|at| is_optional(&script[*at]));
    let without = without.map(|at| [&script[..at], &script[at + 1..]].concat()).collect();
    let streamed = Vec::from_iter(with_streams(script, outputs));
    [scaled(&COARSE, false), without, streamed, scaled(&COARSE, true), scaled(&FINE, false)]
        .concat()
}

fn count(directive: &Directive) -> Option<i64> {
    match directive.args.get(1)?.kind {
        ValueKind::Int(count) if COUNTED.contains(&directive.name.text.as_str()) => Some(count),
        _ => None,
    }
}

fn is_optional(directive: &Directive) -> bool {
    let unrolls = |arg: &Value| arg.to_string().ends_with(": unr");
    OPTIONAL.contains(&directive.name.text.as_str()) || directive.args.iter().any(unrolls)
}

/// Scales one count, and `with_parts` those of the loops that are split from its inner loop.
fn scale_from(
    script: &[Directive],
    first: usize,
    scale: Scale,
    with_parts: bool,
) -> Option<Vec<Directive>> {
    let (mut script, inner) = (script.to_vec(), format!("{}_inner", script[first].args[0]));
    for (at, directive) in script.iter_mut().enumerate().skip(first) {
        let Some(count) = count(directive) else { continue };
        if at == first || with_parts && directive.args[0].to_string().starts_with(&inner) {
            directive.args[1].kind = ValueKind::Int(scale(count)?);
        }
    }
    Some(script)
}

fn with_streams(script: &[Directive], outputs: &[&str]) -> Option<Vec<Directive>> {
    if outputs.is_empty() || script.iter().any(|each| each.name.text == "stream_stores") {
        return None;
    }
    let span = Default::default();
    let stream = |output: &&str| Directive {
        binding: None,
        name: Name { text: "stream_stores".to_owned(), span },
        args: vec![Value { kind: ValueKind::Word(output.to_string()), span }],
        options: Vec::new(),
        span,
    };
    Some(script.iter().cloned().chain(outputs.iter().map(stream)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::parse_directives;

    #[test]
    fn each_step_changes_one_thing_and_leaves_the_users_directives() {
        let text = "split_iname(e, 2); split_iname(i, 20); split_iname(i_inner, 5); warm_cache(a);";
        let found = neighbours(&parse_directives(text).unwrap(), 1, &["b"]);
        let found = Vec::from_iter(found.iter().map(|script| {
            assert_eq!(script[0].to_string(), "split_iname(e, 2);");
            Vec::from_iter(script[1..].iter().map(Directive::to_string)).join(" ")
        }));
        for expected in [
            "split_iname(i, 10); split_iname(i_inner, 5); warm_cache(a);",
            "split_iname(i, 20); split_iname(i_inner, 10); warm_cache(a);",
            "split_iname(i, 40); split_iname(i_inner, 10); warm_cache(a);",
            "split_iname(i, 20); split_iname(i_inner, 5);",
            "split_iname(i, 20); split_iname(i_inner, 5); warm_cache(a); stream_stores(b);",
        ] {
            assert!(found.iter().any(|script| script == expected), "{expected}");
        }
    }
}
