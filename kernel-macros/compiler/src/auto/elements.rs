//! Kernels over many small dense blocks, where one work item takes a whole block.

use super::axes::Axis;
use super::draft::{Ambition, Argument, Draft, Drafted, Options, Statement};
use super::rules::{self, Crossing, Group};
use super::survey::Survey;
use crate::diagnostics::Result;
use kernel_ir::Tag;

/// The one long loop of a launch whose work is short reductions.
pub fn batch(survey: &Survey) -> Option<&Axis> {
    let dense = survey.has_reductions
        && survey.sum.is_none()
        && survey.short.iter().any(|axes| !axes.is_empty());
    match &survey.long[..] {
        [element] if dense && survey.ambition == Ambition::Full && !survey.has_recurrences => {
            Some(element)
        }
        _ => None,
    }
}

/// Precomputes a group of rules, and returns the new stage.
pub fn precompute(draft: &mut Draft, group: &Group, options: Options) -> Result<Statement> {
    let (swept, buffer) = (group.swept(), draft.plan.arrays.len());
    let sweep = (swept.len() < group.declared).then(|| Argument::list(swept));
    draft.emit(
        "precompute",
        [Argument::each(&group.names)].into_iter().chain(sweep).collect(),
        options,
    )?;
    let fills = |stage: &crate::plan::Stage| stage.targets().any(|id| id.0 == buffer);
    Ok(Statement::at(&draft.plan, draft.plan.stages.iter().position(fills).unwrap_or(0)))
}

/// The rules that would otherwise be computed once for each term of a reduction.
pub fn repeated_rules(draft: &Draft, survey: &Survey) -> Vec<Group> {
    let statements: Vec<_> =
        draft.stages(&survey.statements).into_iter().map(|at| (at, None)).collect();
    let mut groups: Vec<Group> = Vec::new();
    for group in rules::groups(&draft.plan, &statements, Crossing::Inline, &[]) {
        match groups
            .iter_mut()
            .find(|other| (other.level, &other.extents) == (group.level, &group.extents))
        {
            Some(other) => other.names.extend(group.names),
            None => groups.push(group),
        }
    }
    groups
}

/// For blocks that are interleaved in memory, where neighbouring work items stay coalesced.
pub fn one_for_each_item(
    draft: &mut Draft,
    survey: &Survey,
    element: &Axis,
    form: usize,
) -> Drafted {
    if form > 0 {
        return Ok(None);
    }
    draft.split(&survey.statements, &element.name, 64, Tag::Group(0), Tag::Local(0))?;
    for group in repeated_rules(draft, survey) {
        precompute(draft, &group, vec![("default_tag", Tag::For.into())])?;
    }
    survey.unroll_reductions(draft, 16).map(Some)
}
