//! `buffer_array`: statements work on a copy of part of an array, which is stored afterwards.

use super::arguments::{self, members, tag_option};
use super::footprint::{Footprint, Outline, Sweep, spells};
use super::staged::{apply_name, array_source, name_and_pattern, no_uses};
use super::{Transformation, axes_in_memory, select};
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::{LoopChange, Plan, Source, Stage, Use};
use crate::script::{Directive, Value};
use crate::tree::{Holds, Role};
use kernel_ir::{Access, Aff, ArrayId, Assignment, Domain, Expr, ExprKind, Tag, Work};

pub const BUFFER_ARRAY: Transformation = Transformation {
    name: "buffer_array",
    usage: "buffer_array(c, [i_inner, j_inner])",
    args: 1..=2,
    options: &["default_tag", "space", "name", "width", "within"],
    lists: &[0, 1],
    apply: |plan, directive| {
        members(&directive.args[0]).iter().try_for_each(|target| buffer(plan, directive, target))
    },
};

fn buffer(plan: &mut Plan, directive: &Directive, target: &Value) -> Result<()> {
    let mut staged = array_source(plan, target)?;
    let Source::Array(id, _) = staged.source else { unreachable!("an array is its own source") };
    let array = plan.arrays[id.0].clone();
    let refuse = |why: &str| Diagnostic::error(target.span, format!("`{}` {why}", array.name));
    if array.is_read_only() {
        return Err(refuse("is never written").help("stage it with `add_prefetch`"));
    }
    staged.name = format!("{}_buf", array.name);
    apply_name(plan, &mut staged, directive)?;
    let sweep = Sweep::read(plan, &staged, target, directive.args.get(1))?;

    let mut stages = select::within(plan, directive)?;
    stages.retain(|at| matches!(plan.stages[*at].role, Role::Statement { .. }));
    if array.is_temporary() {
        // Its `let` stays as it is, so that a copy is never loaded with elements that are not set.
        let first = plan.stages.iter().position(|stage| stage.targets().any(|each| each == id));
        if first.is_some_and(|at| !plan.stages[at].work.guards.is_empty()) {
            return Err(refuse("is set only where data says, so a copy might be of nothing"));
        }
        stages.retain(|at| Some(*at) != first);
    }
    let sources = [staged.source.clone()];
    let mut uses = plan.writes(&stages, &sources[0]);
    uses.extend(plan.reads(&stages, &sources));
    let pattern = name_and_pattern(target)?.1;
    uses.retain(|each| pattern.is_none_or(|pattern| spells(plan, pattern, &each.point)));
    let Some(first) = uses.iter().find(|each| each.writes).cloned() else {
        return Err(no_uses(target));
    };
    let base = sweep.base(plan, &first);
    uses.retain(|each| sweep.base(plan, each) == base);
    let mut stores = uses
        .iter()
        .filter(|each| each.writes)
        .map(|each| &plan.stages[each.stage].work.assignments[each.ordinal]);
    if stores.any(|store| store.atomic.is_some()) {
        return Err(refuse("is updated atomically, so a copy of it would lose updates"));
    }

    let tag = tag_option(directive, "default_tag", Tag::LocalAuto)?;
    let outline = Outline { names: &staged.loops, tag, unbounded: false, blame: directive.span };
    let mut footprint = Footprint::of(plan, &uses.iter().collect::<Vec<_>>(), base, &outline)?;
    footprint.nest(&axes_in_memory(&array));
    let blocks = plan.stages[first.stage].shared_loops.iter().map(|sharing| sharing.0);
    let unswept = |var: &_| {
        !sweep.loops.contains(var) && !first.point.iter().any(|index| index.mentions(*var))
    };
    footprint.scope.pinned = blocks.filter(unswept).collect();
    footprint.scope.width = arguments::width(&plan.constants, directive)?;
    let copy = plan.add_buffer(&staged.name, array.ty, Holds::Copy(id), directive.span);
    plan.spaces.extend(arguments::near_space(directive)?.map(|at| (copy, (at, directive.span))));

    let transfer = |plan: &mut Plan, role: Role, to: ArrayId, from: ArrayId, uses: Vec<&Use>| {
        let access = |array| Access::new(array, footprint.point.clone(), directive.span);
        let assignment = Assignment {
            target: access(to),
            value: Expr::load(access(from), array.ty),
            atomic: None,
        };
        let domain = Domain { cond: footprint.exactly(plan, &uses), ..footprint.domain.clone() };
        let work = Work { assignments: vec![assignment], ..Work::default() };
        let mut stage = Stage {
            scope: Some(footprint.scope.clone()),
            ..Stage::new(role, domain, work, directive.span)
        };
        for old in footprint.loops.concat() {
            let new = plan.vars.fresh(plan.vars.name(old).to_owned());
            stage.change_loops(&LoopChange::shift(old, Aff::ZERO, new));
        }
        stage
    };
    let needs_old: Vec<&Use> =
        uses.iter().filter(|each| !each.writes || each.conditional).collect();
    let copy_in =
        (!needs_old.is_empty()).then(|| transfer(plan, Role::CopyIn, copy, id, needs_old));
    let copy_out =
        transfer(plan, Role::CopyOut, id, copy, uses.iter().filter(|each| each.writes).collect());

    let (mut from, mut to) = (first.stage, first.stage);
    for stage in stages {
        let chosen = |writes, ordinal| {
            uses.iter().any(|u| (u.stage, u.writes, u.ordinal) == (stage, writes, ordinal))
        };
        plan.each_read_mut(stage, &sources, &mut |ordinal, expr| {
            if let (ExprKind::Load(access), true) = (&mut expr.kind, chosen(false, ordinal)) {
                access.array = copy;
            }
        });
        for (ordinal, assignment) in plan.stages[stage].work.assignments.iter_mut().enumerate() {
            if chosen(true, ordinal) {
                assignment.target.array = copy;
            }
        }
        if uses.iter().any(|each| each.stage == stage) {
            (from, to) = (from.min(stage), to.max(stage));
        }
    }
    plan.stages.insert(to + 1, copy_out);
    plan.stages.splice(from..from, copy_in);
    Ok(())
}
