//! `map_domain`: new loops for old, by any one-to-one map. Skewing and diamond tiles are such maps.

use super::arguments::{expected, integer, members, new_name};
use super::split::refuse_parallel;
use super::{Transformation, select};
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::{LoopChange, Plan, tagged};
use crate::script::{Directive, Value, ValueKind};
use kernel_ir::{Aff, Bound, Cond, Tag, Var};

pub const MAP_DOMAIN: Transformation = Transformation {
    name: "map_domain",
    usage: "map_domain([i, j], [wave: i + j, lane: j])",
    args: 2..=2,
    options: &["within"],
    lists: &[0, 1],
    apply: map,
};

fn map(plan: &mut Plan, directive: &Directive) -> Result<()> {
    let (stages, names) = (select::within(plan, directive)?, members(&directive.args[0]));
    let mut definitions = Vec::new();
    for value in members(&directive.args[1]) {
        let ValueKind::Pair(pair) = &value.kind else {
            return Err(expected(value, "a new loop and its value, such as `wave: i + j`"));
        };
        select::check_new_loop(plan, &stages, names, &pair[0])?;
        let name = new_name(&pair[0])?;
        if definitions.iter().any(|(other, _)| *other == name) {
            return Err(Diagnostic::error(pair[0].span, format!("`{name}` is listed twice")));
        }
        definitions.push((name, &pair[1]));
    }
    for old in select::together(plan, &stages, directive, 1)? {
        let new = Vec::from_iter(definitions.iter().map(|(name, _)| plan.vars.fresh(*name)));
        let mut relation = Cond::TRUE;
        for (var, (_, value)) in new.iter().zip(&definitions) {
            relation = relation & Cond::equal(*var, index(plan, &old, value)?);
        }
        let mut values = Vec::new();
        for var in &old {
            refuse_parallel(plan, &stages, *var, directive)?;
            let Some(value) = inverse(plan, &relation, *var, &old) else {
                let message = format!("the new loops do not fix `{}`", plan.vars.name(*var));
                let help = "no two iterations may have the same new indices: add a loop that tells them apart";
                return Err(Diagnostic::error(directive.args[1].span, message).help(help));
            };
            values.push((*var, value));
        }
        let reached =
            relation.substitute(&|var| Some(values.iter().find(|pair| pair.0 == var)?.1.clone()));
        let reached = plan.solver.simplify(&reached, &Cond::TRUE);
        let new = new.into_iter().map(|var| tagged(var, Tag::For, directive.span)).collect();
        let bounds = Box::new(move |_: &Cond| reached.clone());
        select::change_loops(plan, &stages, &LoopChange { old: values, new, bounds });
    }
    Ok(())
}

/// An old loop in terms of the new ones.
fn inverse(plan: &Plan, relation: &Cond, var: Var, old: &[Var]) -> Option<Aff> {
    fn parts(bound: Bound) -> Vec<Aff> {
        match bound {
            Bound::Exactly(aff) => vec![aff],
            Bound::Min(all) | Bound::Max(all) => all.into_iter().flat_map(parts).collect(),
        }
    }
    let hidden = |other: Var| other != var && old.contains(&other);
    let (start, end) = plan.solver.limits(relation, var, &hidden, &Cond::TRUE)?;
    let mut candidates = parts(start);
    candidates.extend(parts(end).into_iter().map(|end| end - 1));
    candidates.sort_by_key(|value| (!value.is_affine(), value.terms().len()));
    candidates.into_iter().find(|value| plan.solver.implies(relation, &Cond::equal(var, value)))
}

/// Division rounds down.
fn index(plan: &Plan, old: &[Var], value: &Value) -> Result<Aff> {
    let wrong = || expected(value, "a sum of multiples of the old loops and the sizes");
    if let Ok(number) = integer(&plan.constants, value) {
        return Ok(number.into());
    }
    match &value.kind {
        ValueKind::Word(name) => {
            let mut known = old.iter().chain(&plan.program.sizes);
            known
                .find(|var| plan.vars.name(**var) == name)
                .map(|var| (*var).into())
                .ok_or_else(wrong)
        }
        ValueKind::Binary(sign, parts) => {
            let (left, right) = (index(plan, old, &parts[0])?, index(plan, old, &parts[1])?);
            super::pattern::arithmetic(*sign, left, right).ok_or_else(wrong)
        }
        _ => Err(wrong()),
    }
}
