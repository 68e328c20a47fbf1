//! `buffer_atomics`: a group or a work item gathers its atomic updates, and then makes one for each
//! element.

use super::arguments::{self, tag_option};
use super::{Transformation, axes_in_memory, constant_bytes, select};
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::{Plan, Scope, Stage, tagged};
use crate::script::Directive;
use crate::tree::{Holds, Role, neutral};
use kernel_ir::{
    Access, Aff, ArrayId, Assignment, Cond, Domain, Expr, ExprKind, Manner, Op, Tag, Var, Work,
};
use std::ops::Range;

pub const BUFFER_ATOMICS: Transformation = Transformation {
    name: "buffer_atomics",
    usage: "buffer_atomics(count)",
    args: 1..=usize::MAX,
    options: &["default_tag", "space", "within"],
    lists: &[0],
    apply: |plan, directive| {
        let stages = select::within(plan, directive)?;
        let mut arrays = select::arrays(&plan.arrays, &directive.args)?;
        arrays.dedup();
        let chosen = stages.iter().map(|at| &plan.stages[*at].role);
        let chosen: Vec<usize> = chosen.filter_map(statement_id).collect();
        arrays.into_iter().try_for_each(|id| gather(plan, directive, id, &chosen))
    },
};

fn statement_id(role: &Role) -> Option<usize> {
    if let Role::Statement { id, .. } = role { Some(*id) } else { None }
}

/// The stages between the launch boundaries round this one.
fn launch_of(plan: &Plan, at: usize) -> Range<usize> {
    let start = plan.stages[..at].iter().rposition(Stage::is_boundary).map_or(0, |last| last + 1);
    start..at + plan.stages[at..].iter().take_while(|stage| !stage.is_boundary()).count()
}

fn updates(stage: &Stage, id: ArrayId) -> impl Iterator<Item = &Assignment> {
    stage.work.assignments.iter().filter(move |each| each.target.array == id)
}

/// Why the updates of an array in this stage's launch cannot be gathered.
pub fn gathering_obstacle(plan: &Plan, id: ArrayId, at: usize) -> Option<&'static str> {
    let (array, launch) = (&plan.arrays[id.0], &plan.stages[launch_of(plan, at)]);
    let op = updates(&plan.stages[at], id).next().and_then(|first| first.atomic);
    let mut all = launch.iter().flat_map(|stage| updates(stage, id));
    if array.is_temporary() {
        Some("is not an argument")
    } else if constant_bytes(array).is_none() {
        Some("has a size that is not known at compile time")
    } else if launch.iter().any(|stage| {
        matches!(stage.work.manner, Manner::Fetch { .. }) && stage.targets().next() == Some(id)
    }) {
        Some("has an update that gives the old value")
    } else if op.is_none()
        || launch.iter().any(|stage| stage.loads().contains(&id))
        || launch.iter().flat_map(|stage| updates(stage, id)).any(|each| each.atomic != op)
    {
        Some("is used in this launch other than by atomic updates of one kind")
    } else if op.and_then(|op| neutral(op, array.ty)).is_none()
        || all.any(|each| each.value.ty != array.ty)
    {
        Some(
            "is neither an integer array, nor an `f32` or `f64` one that is added to in its own type",
        )
    } else {
        None
    }
}

fn gather(plan: &mut Plan, directive: &Directive, id: ArrayId, chosen: &[usize]) -> Result<()> {
    let (array, span) = (plan.arrays[id.0].clone(), directive.span);
    let refuse = |why: &str| Diagnostic::error(span, format!("`{}` {why}", array.name));
    let is_chosen = |stage: &Stage| {
        statement_id(&stage.role).is_some_and(|own| chosen.contains(&own))
            && updates(stage, id).next().is_some()
    };
    let users = Vec::from_iter((0..plan.stages.len()).filter(|at| is_chosen(&plan.stages[*at])));
    let (Some(&first), Some(&last)) = (users.first(), users.last()) else {
        return Err(refuse("is not updated by the selected statements"));
    };
    if let Some(why) = gathering_obstacle(plan, id, first) {
        return Err(refuse(why));
    }
    if !launch_of(plan, first).contains(&last) {
        return Err(refuse("is updated in several launches").help("choose one with `within`"));
    }
    let op = updates(&plan.stages[first], id).find_map(|each| each.atomic).unwrap_or(Op::Add);
    let buffer =
        plan.add_buffer(&format!("{}_updates", array.name), array.ty, Holds::Updates(id, op), span);
    plan.arrays[buffer.0].shape.clone_from(&array.shape);
    plan.spaces.extend(arguments::near_space(directive)?.map(|space| (buffer, (space, span))));
    for at in users {
        let own = plan.stages[at].work.assignments.iter_mut();
        own.filter(|each| each.target.array == id).for_each(|each| each.target.array = buffer);
    }

    let tag = tag_option(directive, "default_tag", Tag::LocalAuto)?;
    let mut transfer = |role: Role| {
        let name = |axis| format!("{}_dim_{axis}", array.name);
        let vars: Vec<Var> =
            (0..array.shape.len()).map(|axis| plan.vars.fresh(name(axis))).collect();
        let access = |array| Access::new(array, vars.iter().map(|var| Aff::from(*var)), span);
        let assignment = match (&role, neutral(op, array.ty)) {
            (Role::CopyIn, Some(value)) => {
                let value = Expr { kind: ExprKind::Literal(value), ty: array.ty, span };
                Assignment { target: access(buffer), value, atomic: None }
            }
            _ => {
                let value = Expr::load(access(buffer), array.ty);
                Assignment { target: access(id), value, atomic: Some(op) }
            }
        };
        let extents = vars.iter().zip(&array.shape);
        let cond = extents.map(|(var, end)| Cond::at_most(0, *var) & end.above(&(*var).into()));
        let loops = axes_in_memory(&array).into_iter().map(|axis| tagged(vars[axis], tag, span));
        let domain = Domain { loops: loops.collect(), cond: Cond::all(cond), reads: Vec::new() };
        let work = Work { assignments: vec![assignment], ..Work::default() };
        let scope = Some(Scope { width: Some(1), ..Scope::default() });
        Stage { scope, ..Stage::new(role, domain, work, span) }
    };
    let (clear, merge) = (transfer(Role::CopyIn), transfer(Role::CopyOut));
    plan.stages.insert(last + 1, merge);
    plan.stages.insert(first, clear);
    Ok(())
}
