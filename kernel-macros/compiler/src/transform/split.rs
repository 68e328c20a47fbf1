//! Directives that split a loop in two, or make one loop of several.

use super::arguments::{expected, integer_from, members, new_name, option, tag_option};
use super::{Transformation, select};
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::{LoopChange, Plan, tagged};
use crate::script::{Directive, ValueKind};
use kernel_ir::{Aff, Cond, Loop, Tag, Var};

/// The solver takes each chunk as a case of its own.
const MAX_CHUNKS: i64 = 64;

pub const SPLIT_INAME: Transformation = Transformation {
    name: "split_iname",
    usage: "split_iname(i, 128, outer_tag = g.0, inner_tag = l.0)",
    args: 2..=2,
    options: &["outer_tag", "inner_tag", "outer_iname", "inner_iname", "slabs", "within"],
    lists: &[],
    apply: |plan, directive| {
        let factor = integer_from(1, &plan.constants, &directive.args[1])?;
        boundary(plan, directive, |_, _, var, outer, inner| {
            Ok(LoopChange::split(var, factor, outer, inner))
        })
    },
};

pub const CHUNK_INAME: Transformation = Transformation {
    name: "chunk_iname",
    usage: "chunk_iname(i, 4, outer_tag = g.0)",
    apply: chunk,
    ..SPLIT_INAME
};

pub const JOIN_INAMES: Transformation = Transformation {
    name: "join_inames",
    usage: "join_inames([i, j], ij)",
    args: 2..=2,
    options: &["tag", "within"],
    lists: &[0],
    apply: join,
};

fn boundary(
    plan: &mut Plan,
    directive: &Directive,
    change: impl Fn(&Plan, &[usize], Var, Loop, Loop) -> Result<LoopChange>,
) -> Result<()> {
    let stages = select::within(plan, directive)?;
    let slabs = slabs(plan, directive)?;
    for name in ["outer_iname", "inner_iname"].into_iter().flat_map(|key| option(directive, key)) {
        select::check_new_loop(plan, &stages, &directive.args[..1], name)?;
    }
    for var in select::loops(plan, &stages, &directive.args[0])? {
        let mut part = |side: &str| -> Result<Loop> {
            let name = match option(directive, &format!("{side}_iname")) {
                Some(name) => new_name(name)?.to_owned(),
                None => format!("{}_{side}", plan.vars.name(var)),
            };
            let tag = tag_option(directive, &format!("{side}_tag"), Tag::For)?;
            Ok(tagged(plan.vars.fresh(name), tag, directive.span))
        };
        let (outer, inner) = (part("outer")?, part("inner")?);
        refuse_parallel(plan, &stages, var, directive)?;
        plan.slabs.extend(slabs.map(|slabs| (outer.var, slabs)));
        let change = change(plan, &stages, var, outer, inner)?;
        select::change_loops(plan, &stages, &change);
    }
    Ok(())
}

/// Replacing a loop would silently drop its tag.
pub fn refuse_parallel(
    plan: &Plan,
    stages: &[usize],
    var: Var,
    directive: &Directive,
) -> Result<()> {
    let domains = stages.iter().flat_map(|at| plan.stages[*at].domains());
    let mut copies = domains.flat_map(|domain| &domain.loops).filter(|each| each.var == var);
    match copies.find(|each| matches!(each.tag, Tag::Group(_) | Tag::Local(_))) {
        Some(each) => {
            let (name, tag) = (plan.vars.name(var), super::tag_name(each.tag));
            Err(Diagnostic::error(directive.span, format!("`{name}` is already tagged `{tag}`"))
                .help("split or join first, and tag the new loops"))
        }
        None => Ok(()),
    }
}

fn slabs(plan: &Plan, directive: &Directive) -> Result<Option<[i64; 2]>> {
    let Some(value) = option(directive, "slabs") else { return Ok(None) };
    let count = |value| integer_from(0, &plan.constants, value);
    match &value.kind {
        ValueKind::Tuple(pair) if pair.len() == 2 => Ok(Some([count(&pair[0])?, count(&pair[1])?])),
        _ => Err(expected(value, "a pair such as `(0, 1)`")),
    }
}

/// The conditions of the domains that own `var`.
fn conds<'p>(plan: &'p Plan, stages: &[usize], var: Var) -> Vec<&'p Cond> {
    let owners = stages.iter().map(|at| &plan.stages[*at]).filter(|stage| !stage.borrows(var));
    let domains = owners.flat_map(|stage| stage.domains());
    domains.filter(|domain| domain.vars().contains(&var)).map(|domain| &domain.cond).collect()
}

fn chunk(plan: &mut Plan, directive: &Directive) -> Result<()> {
    let count = integer_from(1, &plan.constants, &directive.args[1])?;
    boundary(plan, directive, |plan, stages, var, outer, inner| {
        let limits = plan.size_limits(&conds(plan, stages, var), var);
        let Some((start, end)) =
            limits.and_then(|(start, end)| Some((start, end.as_aff()?.clone())))
        else {
            let message =
                format!("the length of `{}` is not one formula in the sizes", plan.vars.name(var));
            return Err(Diagnostic::error(directive.span, message).help("use `split_iname`"));
        };
        let length = (end - &start).div_ceil(count);
        let (high, low) = (outer.var, inner.var);
        let first = match length.as_constant() {
            Some(length) => Aff::from(high) * length,
            None if count <= MAX_CHUNKS => Aff::product(high.into(), count, length.clone()),
            None => {
                let message =
                    format!("a loop of unknown length can be cut into at most {MAX_CHUNKS} chunks");
                return Err(Diagnostic::error(directive.span, message).help("use `split_iname`"));
            }
        };
        let bounds =
            Box::new(move |_: &Cond| Cond::within(high, count) & Cond::within(low, &length));
        Ok(LoopChange { old: vec![(var, start + first + low)], new: vec![outer, inner], bounds })
    })
}

fn join(plan: &mut Plan, directive: &Directive) -> Result<()> {
    let stages = select::within(plan, directive)?;
    let names = members(&directive.args[0]);
    let sets = select::together(plan, &stages, directive, 2)?;
    select::check_new_loop(plan, &stages, names, &directive.args[1])?;
    let tag = tag_option(directive, "tag", Tag::For)?;
    for set in sets {
        let joined = plan.vars.fresh(new_name(&directive.args[1])?);
        let (mut rest, mut stride, mut old) = (Aff::from(joined), 1i64, Vec::new());
        for &var in set[1..].iter().rev() {
            refuse_parallel(plan, &stages, var, directive)?;
            let any = Cond::any(conds(plan, &stages, var).into_iter().cloned());
            let extent = plan.range(&any, &var.into()).and_then(|(least, greatest)| {
                let extent = (greatest.checked_sub(least)? + 1).max(1);
                Some((least, extent, stride.checked_mul(extent)?))
            });
            let Some((least, extent, wider)) = extent else {
                let message =
                    format!("the length of `{}` is not known at compile time", plan.vars.name(var));
                return Err(Diagnostic::error(directive.span, message)
                    .help("only the first of the joined loops may depend on a size"));
            };
            stride = wider;
            let above = Aff::from(joined).div_floor(stride);
            old.push((var, rest.add_scaled(&above, -extent) + least));
            rest = above;
        }
        refuse_parallel(plan, &stages, set[0], directive)?;
        old.push((set[0], rest));
        old.reverse();
        let first = set[0];
        let bounds = Box::new(move |before: &Cond| {
            let (least, greatest) = crate::plan::box_of(before, first);
            let least = least.map(|least| Cond::at_most(Aff::from(least) * stride, joined));
            let greatest = greatest.map(|most| Cond::less(joined, (Aff::from(most) + 1) * stride));
            Cond::all(least.into_iter().chain(greatest))
        });
        let new = vec![tagged(joined, tag, directive.span)];
        select::change_loops(plan, &stages, &LoopChange { old, new, bounds });
    }
    Ok(())
}
