//! Kernels over many small dense blocks, where one work item takes a whole block.

use super::axes::Axis;
use super::draft::{Ambition, Argument, Draft, Drafted, Options, Statement};
use super::staging::{self, Crossing, Group};
use super::survey::Survey;
use crate::diagnostics::Result;
use kernel_ir::Tag;

/// The one long loop of a launch whose work is short reductions.
pub fn batch<'s>(survey: &'s Survey) -> Option<&'s Axis> {
    let dense = survey.has_reductions
        && !survey.has_long_sum()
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
    Ok(draft.filler(buffer))
}

/// The same as [`repeated_rules`], or with a stage for each direction of contraction.
pub fn staged_rules(draft: &Draft, survey: &Survey, by_lines: bool) -> Vec<Group> {
    let statements = draft.stages(&survey.statements).into_iter().map(|at| (at, None));
    match by_lines {
        true => staging::groups(&draft.plan, &Vec::from_iter(statements), Crossing::Staged, &[]),
        false => repeated_rules(draft, survey),
    }
}

/// The rules that would otherwise be computed once for each term of a reduction.
pub fn repeated_rules(draft: &Draft, survey: &Survey) -> Vec<Group> {
    let statements: Vec<_> =
        draft.stages(&survey.statements).into_iter().map(|at| (at, None)).collect();
    let mut groups: Vec<Group> = Vec::new();
    for group in staging::groups(&draft.plan, &statements, Crossing::Inline, &[]) {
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
pub fn interleaved(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    let Some(element) = batch(survey).filter(|_| form == 0 && survey.fastest().is_some()) else {
        return Ok(None);
    };
    draft.split(&survey.statements, &element.name, 64, Tag::Group(0), Tag::Local(0))?;
    for group in repeated_rules(draft, survey) {
        precompute(draft, &group, vec![("default_tag", Tag::For.into())])?;
    }
    survey.unroll_reductions(draft, 16).map(Some)
}
