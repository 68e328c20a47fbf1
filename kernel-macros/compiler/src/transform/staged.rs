//! What a staging directive names: a rule or an array, with the names of its buffer and loops.

use super::arguments::{expected, new_name, option};
use super::select;
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::{Plan, Source};
use crate::script::{Directive, Value, ValueKind};
use crate::tree::Holds;
use kernel_ir::{ArrayId, ArrayKind, ExprKind, RuleUse};
use std::ops::Range;

/// One rule or array to stage.
pub struct Staged {
    pub source: Source,
    /// The buffer's name.
    pub name: String,
    /// What the user calls each axis, and the loop along it.
    pub axes: Vec<String>,
    pub loops: Vec<String>,
    /// The axes that the user writes; the others are captured or implicit.
    pub visible: Range<usize>,
}

pub fn rule_uses<'p>(plan: &'p Plan) -> Vec<&'p RuleUse> {
    let mut rules = Vec::new();
    for expr in plan.stages.iter().flat_map(|stage| stage.work.exprs()) {
        expr.walk(&mut |expr| {
            if let ExprKind::Rule(rule) = &expr.kind {
                rules.push(&**rule);
            }
        });
    }
    rules
}

pub fn rule_source(plan: &Plan, value: &Value) -> Result<Staged> {
    let ((name, _), rules) = (name_and_pattern(value)?, rule_uses(plan));
    let Some(rule) = rules.iter().find(|rule| rule.name == name) else {
        let error = |message: String| Diagnostic::error(value.span, message);
        return Err(match plan.arrays.iter().position(|array| array.name == name) {
            Some(at) if plan.buffers.contains_key(&ArrayId(at)) => {
                error(format!("`{name}` is already precomputed"))
            }
            Some(_) => error(format!("`{name}` is an array, not a rule"))
                .help("stage it with `add_prefetch`"),
            None => error(format!("no rule called `{name}` is used with indices as its arguments"))
                .nearest(name, rules.iter().map(|rule| rule.name.as_str())),
        });
    };
    let axes: Vec<String> =
        rule.params.iter().map(|param| plan.vars.name(*param).to_owned()).collect();
    let source = Source::Rule(name.to_owned());
    Ok(Staged {
        source,
        name: name.to_owned(),
        loops: axes.iter().map(|axis| format!("{name}_{axis}")).collect(),
        axes,
        visible: 0..rule.declared,
    })
}

pub fn array_source(plan: &Plan, value: &Value) -> Result<Staged> {
    let (text, _) = name_and_pattern(value)?;
    let (name, label) =
        text.split_once('$').map_or((text, None), |(name, label)| (name, Some(label)));
    let is_array = plan.arrays.iter().any(|array| array.name == name);
    if !is_array && rule_uses(plan).iter().any(|rule| rule.name == name) {
        return Err(Diagnostic::error(value.span, format!("`{name}` is a rule, not an array"))
            .help("stage it with `precompute`"));
    }
    let id = select::named_arrays(&plan.arrays, name, value)?[0];
    let array = &plan.arrays[id.0];
    let rank = match plan.buffers.get(&id).map(|buffer| &buffer.holds) {
        Some(Holds::Value { params, .. }) => params.len(),
        Some(Holds::Copy(_) | Holds::Updates(..)) => {
            return Err(Diagnostic::error(
                value.span,
                format!("`{name}` is a working copy, and cannot be staged again"),
            ));
        }
        None => array.shape.len(),
    };
    let implicit = if let ArrayKind::Temporary { implicit } = array.kind { implicit } else { 0 };
    let stem = label.map_or(name.to_owned(), |label| format!("{name}_{label}"));
    let loops: Vec<String> = (0..rank)
        .map(|axis| match axis.checked_sub(implicit) {
            Some(axis) => format!("{stem}_dim_{axis}"),
            None => format!("{stem}_copy_{axis}"),
        })
        .collect();
    let source = Source::Array(id, label.map(str::to_owned));
    Ok(Staged {
        source,
        name: format!("{stem}_fetch"),
        axes: loops.clone(),
        loops,
        visible: implicit..rank,
    })
}

/// Renames a buffer and its loops as the `name` option says.
pub fn apply_name(plan: &Plan, staged: &mut Staged, directive: &Directive) -> Result<()> {
    if let Some(name) = option(directive, "name") {
        staged.name = new_name(name)?.to_owned();
        if plan.arrays.iter().any(|array| array.name == staged.name) {
            return Err(Diagnostic::error(name.span, format!("the name `{name}` is taken")));
        }
        for (at, axis) in staged.axes.iter().enumerate() {
            staged.loops[at] = match staged.source {
                Source::Rule(_) => format!("{}_{axis}", staged.name),
                Source::Array(..) => format!("{}_dim_{at}", staged.name),
            };
        }
    }
    Ok(())
}

pub fn no_uses(target: &Value) -> Diagnostic {
    Diagnostic::error(target.span, format!("the selected statements have no use like `{target}`"))
        .help(
            "a use must have these very indices, none read from an array; write `:` for any index",
        )
}

/// Splits `a[e, :]` or `f(m, j)` into the name and the pattern; a bare name has no pattern.
pub fn name_and_pattern(value: &Value) -> Result<(&str, Option<&[Value]>)> {
    match &value.kind {
        ValueKind::Word(name) => Ok((name, None)),
        ValueKind::Subscripted(name, pattern) | ValueKind::Call(name, pattern) => {
            Ok((name, Some(pattern)))
        }
        _ => Err(expected(value, "a name, perhaps with subscripts")),
    }
}
