//! `precompute` and `add_prefetch`: a stage fills a buffer, and the uses read that instead.

use super::arguments::{self, expected, flag, members, option, tag_option};
use super::footprint::{Footprint, Outline, Sweep, spells};
use super::hull::hull;
use super::padding::{filled_box, padded};
use super::staged::{
    Staged, apply_name, array_source, name_and_pattern, no_uses, rule_source, rule_uses,
};
use super::{Transformation, axes_in_memory, no_effect, select};
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::{Plan, Source, Stage, Use, box_of, point_of, tidy};
use crate::script::{Directive, Value, ValueKind};
use crate::tree::{Holds, Role, Space};
use kernel_ir::{Access, Aff, ArrayId, Assignment, Cond, Expr, ExprKind, Tag, Var, Work};
use std::collections::BTreeMap;

pub const PRECOMPUTE: Transformation = Transformation {
    name: "precompute",
    usage: "precompute(ur(m, j), [m, j])",
    args: 1..=2,
    options: &["line", "default_tag", "space", "name", "early", "width", "within"],
    lists: &[0, 1],
    apply: precompute,
};

pub const ADD_PREFETCH: Transformation = Transformation {
    name: "add_prefetch",
    usage: "add_prefetch(a, [i_inner, k_inner])",
    options: &["line", "default_tag", "space", "name", "early", "width", "pad", "within"],
    apply: |plan, directive| stage_all(plan, directive, members(&directive.args[0]), array_source),
    ..PRECOMPUTE
};

fn precompute(plan: &mut Plan, directive: &Directive) -> Result<()> {
    let rules = rule_uses(plan);
    let is_folded = |target: &Value| {
        name_and_pattern(target).is_ok_and(|(name, _)| {
            plan.program.folded_rules.iter().any(|rule| rule == name)
                && !rules.iter().any(|rule| rule.name == name)
                && !plan.arrays.iter().any(|array| array.name == name)
        })
    };
    let (folded, targets): (Vec<Value>, Vec<Value>) =
        members(&directive.args[0]).iter().cloned().partition(is_folded);
    for target in &folded {
        let why = format!(
            "each use of `{target}` is folded into the index arithmetic or constant round it"
        );
        no_effect(plan, directive, &why);
    }
    if targets.is_empty() && !folded.is_empty() {
        Ok(())
    } else {
        stage_all(plan, directive, &targets, rule_source)
    }
}

fn stage_all(
    plan: &mut Plan,
    directive: &Directive,
    targets: &[Value],
    find: fn(&Plan, &Value) -> Result<Staged>,
) -> Result<()> {
    let mut staged = targets.iter().map(|target| find(plan, target)).collect::<Result<Vec<_>>>()?;
    let Some(first) = staged.first_mut() else {
        return Err(expected(&directive.args[0], "something to stage"));
    };
    apply_name(plan, first, directive)?;
    let first = &staged[0];
    let mut sweep = Sweep::read(plan, first, &targets[0], directive.args.get(1))?;
    let space = option(directive, "space").map(arguments::space).transpose()?;

    let sources: Vec<Source> = staged.iter().map(|each| each.source.clone()).collect();
    plan.unstaged.retain(|(rule, _)| !sources.contains(&Source::Rule(rule.clone())));
    let mut stages = select::within(plan, directive)?;
    stages.retain(|at| !matches!(plan.stages[*at].role, Role::CopyIn | Role::CopyOut));
    let uses = plan.reads(&stages, &sources);
    let (named, others): (Vec<Use>, Vec<Use>) = uses.into_iter().partition(|each| {
        let (pattern, visible) =
            (name_and_pattern(&targets[each.source]), staged[each.source].visible.clone());
        each.point.len() == staged[each.source].axes.len()
            && pattern.is_ok_and(|(_, pattern)| {
                pattern.is_none_or(|p| spells(plan, p, &each.point[visible]))
            })
    });
    for (at, target) in targets.iter().enumerate() {
        if staged[at].axes.len() != first.axes.len() || sources[..at].contains(&sources[at]) {
            let message = format!("`{target}` cannot share a stage with `{}`", targets[0]);
            return Err(Diagnostic::error(target.span, message)
                .help("they must differ, and depend on as many indices"));
        }
        if !named.iter().any(|each| each.source == at) {
            return Err(no_uses(target));
        }
    }
    if space == Some(Space::Global) {
        let own = named.iter().flat_map(|each| {
            each.loops
                .iter()
                .map(|l| l.var)
                .filter(|var| plan.stages[each.stage].sharing(*var).is_none())
        });
        sweep.loops.extend(own);
    }

    let mut others: Vec<Use> =
        others.into_iter().filter(|each| each.point.len() == first.axes.len()).collect();
    let (mut values, is_padded) = (Values::new(), flag(directive, "pad")?);
    for each in &named {
        values
            .entry(function(each))
            .or_insert_with(|| definition(plan, &sources[each.source], each));
    }
    for ((at, ..), (params, value)) in values.iter_mut().filter(|_| is_padded) {
        let (Source::Array(id, _), point) = (&sources[*at], params.iter().map(|p| Aff::from(*p)))
        else {
            continue;
        };
        let inside = filled_box(plan, *id, &Vec::from_iter(point));
        // A temporary's indices may be negative.
        let is_from_zero = |each: &Use| {
            let from_zero = Cond::all(each.point.iter().map(|index| Cond::at_most(0, index)));
            each.source != *at || plan.solver.implies(&each.cond, &from_zero)
        };
        let can_pad = space != Some(Space::Global)
            && (!plan.arrays[id.0].is_temporary() || named.iter().chain(&others).all(is_from_zero));
        let inside = inside.filter(|_| can_pad).ok_or_else(|| {
            Diagnostic::error(
                directive.span,
                format!("this stage of `{}` cannot be padded", targets[*at]),
            )
            .help("`pad` is for a tile of an argument, a global buffer, or a temporary indexed from zero and set whatever the data")
        })?;
        *value = padded(inside, value.clone());
    }
    let changing: Vec<ArrayId> =
        values.values().flat_map(|(_, value)| plan.mutable_sources(value)).collect();
    let (staged, sweep) = (&staged[..], &sweep);
    let request = Request { directive, staged, sweep, space, is_padded, values, changing };
    let mut replaced = BTreeMap::new();
    let mut producers = Vec::new();
    for (base, mut group) in request.groups(plan, named) {
        if !is_padded {
            check_extents(plan, targets, &sources, &group)?;
        }
        let producer = request.producer(plan, base, &mut group, &mut others)?;
        let before = group.iter().map(|each| each.stage).min().unwrap_or(0);
        check_ready(plan, &producer.stages[0], before)?;
        producers.push((before, producer.stages));
        replaced.extend(
            group.iter().filter_map(|each| {
                Some(((each.stage, each.ordinal), producer.buffers[each.source]?))
            }),
        );
    }
    let mut stages: Vec<usize> = replaced.keys().map(|each| each.0).collect();
    stages.dedup();
    for stage in stages {
        plan.each_read_mut(stage, &sources, &mut |ordinal, expr| {
            if let Some(buffer) = replaced.get(&(stage, ordinal)) {
                *expr = Expr::load(Access::new(*buffer, point_of(expr), expr.span), expr.ty);
            }
        });
    }
    producers.sort_by_key(|(before, _)| *before);
    for (before, stages) in producers.into_iter().rev() {
        plan.stages.splice(before..before, stages);
    }
    Ok(())
}

/// A shared stage reads every array at every point that any of them is used at.
fn check_extents(plan: &Plan, targets: &[Value], sources: &[Source], uses: &[Use]) -> Result<()> {
    let shape = |at: usize| match sources[at] {
        Source::Array(id, _) => Some(&plan.arrays[id.0].shape),
        Source::Rule(_) => None,
    };
    for (each, other) in
        uses.iter().flat_map(|each| uses.iter().map(move |other| (each, other.source)))
    {
        let Some(extents) = shape(other).filter(|own| Some(*own) != shape(each.source)) else {
            continue;
        };
        let inside = each.point.iter().zip(extents).map(|(index, extent)| extent.above(index));
        if !plan.solver.implies(&each.cond, &Cond::all(inside)) {
            let (long, short) = (&targets[each.source], &targets[other]);
            let message =
                format!("`{long}` is used past the end of `{short}`, so they cannot share a stage");
            return Err(Diagnostic::error(long.span, message).help("stage each of them on its own"));
        }
    }
    Ok(())
}

/// A shared stage stands before the first use of any source, where another may not exist yet.
fn check_ready(plan: &Plan, producer: &Stage, before: usize) -> Result<()> {
    let loads = producer.loads();
    let fills = plan.stages[before..].iter().filter(|stage| matches!(stage.role, Role::Fill));
    match fills.flat_map(Stage::targets).find(|id| loads.contains(id)) {
        Some(id) => {
            let message =
                format!("`{}` is not computed yet where this stage has to run", plan.name(id));
            Err(Diagnostic::error(producer.span, message).help("stage each of them on its own"))
        }
        None => Ok(()),
    }
}

/// Which source a use is of, and which function: one name may stand for several, and its uses may
/// read different copies of an array.
type Function = (usize, Option<usize>, Vec<ArrayId>);

/// Each function's parameters and value, as its first use has them.
type Values = BTreeMap<Function, (Vec<Var>, Expr)>;

fn function(of: &Use) -> Function {
    (of.source, of.rule.as_ref().and_then(|rule| rule.id), of.copies.clone())
}

/// A stage fills one buffer for each source, and so with one function.
fn is_of_a_kind(group: &[Use], other: &Use) -> bool {
    let peer = group.iter().find(|each| each.source == other.source);
    peer.is_none_or(|peer| function(peer) == function(other))
}

fn definition(plan: &mut Plan, source: &Source, first: &Use) -> (Vec<Var>, Expr) {
    match (&first.rule, source) {
        (Some(rule), _) => (rule.params.clone(), rule.body.clone()),
        (None, Source::Array(array, _)) => {
            let params: Vec<Var> = first.point.iter().map(|_| plan.vars.fresh("index")).collect();
            let access =
                Access::new(*array, params.iter().map(|param| Aff::from(*param)), first.span);
            (params, Expr::load(access, plan.arrays[array.0].ty))
        }
        (None, Source::Rule(_)) => unreachable!("a use of a rule has its definition"),
    }
}

struct Request<'a> {
    directive: &'a Directive,
    staged: &'a [Staged],
    sweep: &'a Sweep,
    space: Option<Space>,
    is_padded: bool,
    values: Values,
    /// The arrays behind the values that the kernel may write.
    changing: Vec<ArrayId>,
}

struct Producer {
    stages: Vec<Stage>,
    /// For each source that has a use in the group.
    buffers: Vec<Option<ArrayId>>,
}

impl Request<'_> {
    /// Uses share a buffer when their footprints move together and nothing comes between them.
    fn groups(&self, plan: &Plan, uses: Vec<Use>) -> Vec<(Vec<Aff>, Vec<Use>)> {
        let mut groups: Vec<(Vec<Aff>, Vec<Use>)> = Vec::new();
        for each in uses {
            let base = self.sweep.base(plan, &each);
            match groups.iter_mut().find(|(known, group)| {
                *known == base
                    && is_of_a_kind(group, &each)
                    && self.reaches(plan, &base, &group[0], &each)
            }) {
                Some((_, group)) => group.push(each),
                None => groups.push((base, vec![each])),
            }
        }
        groups
    }

    /// Whether a buffer that is filled for `first` is still there, and right, at `other`.
    fn reaches(&self, plan: &Plan, base: &[Aff], first: &Use, other: &Use) -> bool {
        let (from, to) = (first.stage.min(other.stage), first.stage.max(other.stage));
        let moving =
            first.loops.iter().filter(|each| base.iter().any(|corner| corner.mentions(each.var)));
        let in_reduction =
            moving.clone().any(|each| plan.stages[first.stage].find_loop(each.var).is_none());
        let same_blocks = plan.stages[from].shared_loops == plan.stages[to].shared_loops;
        let global = self.space == Some(Space::Global);
        from == to
            || !in_reduction
                && (same_blocks || !global && self.changing.is_empty())
                && plan.stages[from..to].iter().all(|stage| {
                    let lacks_loop = moving.clone().any(|each| stage.find_loop(each.var).is_none());
                    let parts = stage.is_boundary() || stage.scope.is_none() && lacks_loop;
                    (global || !parts) && !stage.targets().any(|id| self.changing.contains(&id))
                })
    }

    fn producer(
        &self,
        plan: &mut Plan,
        base: Vec<Aff>,
        group: &mut Vec<Use>,
        others: &mut Vec<Use>,
    ) -> Result<Producer> {
        let (directive, first) = (self.directive, &self.staged[0]);
        let global = self.space == Some(Space::Global);
        let tag =
            tag_option(directive, "default_tag", if global { Tag::For } else { Tag::LocalAuto })?;
        let outline =
            Outline { names: &first.loops, tag, unbounded: global, blame: directive.span };
        let uses: Vec<&Use> = group.iter().collect();
        let mut footprint = Footprint::of(plan, &uses, base, &outline)?;
        let consumer = plan.stages[group[0].stage].clone();
        if global {
            let blocks = consumer.boundary().domain.loops;
            footprint.domain.loops.retain(|each| consumer.sharing(each.var).is_none());
            footprint.domain.loops.splice(0..0, blocks);
        } else if !self.changing.is_empty() {
            footprint.pin(plan, &group[0], self.sweep);
        }
        if let Source::Array(id, _) = first.source
            && let array = &plan.arrays[id.0]
            && (!array.is_temporary() || plan.buffers.contains_key(&id) && !array.layout.is_empty())
        {
            let shape = vec![0.into(); first.axes.len()];
            footprint.nest(&axes_in_memory(&kernel_ir::Array { shape, ..array.clone() }));
        }
        if uses.iter().any(|each| each.conditional && self.values[&function(each)].1.may_fault()) {
            let message =
                format!("`{}` can fault, and data decides whether it is used", first.name);
            return Err(Diagnostic::error(directive.span, message)
                .help("computing it ahead could report a fault that the kernel avoids"));
        }
        let mut values = Vec::from_iter(self.values.iter());
        values.retain(|(own, _)| group.iter().any(|each| function(each) == **own));
        let of_rules = uses[0].rule.is_some();
        let cond = (self.clipped_box(plan, &footprint, &uses))
            .or_else(|| {
                of_rules
                    .then(|| hull(plan, &footprint, &uses, values.iter().map(|v| v.1), global))?
            })
            .unwrap_or_else(|| self.used_points(plan, &footprint, &uses));

        let mut work = Work::default();
        let mut buffers = vec![None; self.staged.len()];
        for (&(at, ..), (params, value)) in values {
            let mut named = value.clone();
            named.open_rule();
            let holds = Holds::Value { params: params.clone(), value: named };
            let buffer = plan.add_buffer(&self.staged[at].name, value.ty, holds, directive.span);
            plan.padded.extend(self.is_padded.then_some(buffer));
            plan.spaces.extend(self.space.map(|space| (buffer, (space, directive.span))));
            let mut value = value.clone();
            avoid_capture(plan, &mut value, &footprint.domain.vars());
            value.bind(params, &footprint.point);
            let target = Access::new(buffer, footprint.point.clone(), directive.span);
            work.assignments.push(Assignment { target, value, atomic: None });
            buffers[at] = Some(buffer);
        }
        let served = Vec::from_iter(others.extract_if(.., |other| {
            group.iter().any(|each| function(each) == function(other))
                && self.reaches(plan, &footprint.scope.base, &group[0], other)
                && footprint.covers(plan, &cond, other)
        }));
        group.extend(served);

        footprint.domain.cond = cond;
        let mut stage = Stage::new(Role::Fill, footprint.domain, work, directive.span);
        stage.priorities.clone_from(&consumer.priorities);
        if let Some(line) = option(directive, "line") {
            give_lines(&mut stage, &footprint.loops[self.line_axis(line)?], directive);
        }
        if global {
            stage.shared_loops = consumer.shared_loops;
            let boundary = stage.boundary();
            return Ok(Producer { stages: vec![stage, boundary], buffers });
        }
        footprint.scope.early = flag(directive, "early")?;
        footprint.scope.lines = option(directive, "line").is_some();
        footprint.scope.width = arguments::width(&plan.constants, directive)?;
        stage.scope = Some(footprint.scope);
        Ok(Producer { stages: vec![stage], buffers })
    }

    /// Fetching more of an input than is used does no harm, and spares guards.
    fn clipped_box(&self, plan: &Plan, footprint: &Footprint, uses: &[&Use]) -> Option<Cond> {
        if self.is_padded {
            return Some(footprint.domain.cond.clone());
        }
        let mut parts = vec![footprint.domain.cond.clone()];
        for (at, staged) in self.staged.iter().enumerate() {
            if uses.iter().all(|each| each.source != at) {
                continue;
            }
            let Source::Array(array, _) = staged.source else { return None };
            let array = &plan.arrays[array.0];
            if !array.is_read_only() || self.space == Some(Space::Global) {
                return None;
            }
            for (index, extent) in footprint.point.iter().zip(&array.shape) {
                parts.extend([Cond::non_negative(index.clone()), extent.above(index)]);
            }
        }
        Some(tidy(Cond::all(parts)))
    }

    /// The loops run over the gaps between the uses too, so they must end with the array: a use under
    /// a condition may lie any distance outside it.
    fn used_points(&self, plan: &Plan, footprint: &Footprint, uses: &[&Use]) -> Cond {
        let used = footprint.exactly(plan, uses);
        let has_gaps = used.conjuncts().iter().any(|part| matches!(part, Cond::Or(_)));
        match self.staged {
            [Staged { source: Source::Array(id, _), .. }]
                if has_gaps && !plan.arrays[id.0].is_temporary() =>
            {
                used & filled_box(plan, *id, &footprint.point).unwrap_or(Cond::TRUE)
            }
            _ => used,
        }
    }

    fn line_axis(&self, line: &Value) -> Result<usize> {
        let Staged { axes, visible, name, .. } = &self.staged[0];
        let axis = match &line.kind {
            ValueKind::Int(axis) => {
                usize::try_from(*axis).ok().and_then(|axis| visible.clone().nth(axis))
            }
            ValueKind::Word(word) => axes.iter().position(|axis| axis == word),
            _ => None,
        };
        axis.ok_or_else(|| {
            expected(line, &format!("a parameter or an axis number of `{name}`"))
                .help(format!("its axes are `{}`", axes.join("`, `")))
        })
    }
}

/// Keeps the loops along one axis in each work item, unrolled together with the short reductions.
fn give_lines(stage: &mut Stage, line: &[Var], directive: &Directive) {
    const MAX_UNROLLED_TERMS: i64 = 32;
    let loops = &mut stage.domain.loops;
    loops.sort_by_key(|each| line.contains(&each.var));
    loops
        .iter_mut()
        .filter(|each| line.contains(&each.var))
        .for_each(|each| each.tag = Tag::Unroll);
    let mut unroll = |expr: &mut Expr| {
        let ExprKind::Reduce(reduction) = &mut expr.kind else { return true };
        let domain = &mut reduction.domain;
        for each in domain.loops.iter_mut().filter(|each| each.blame.is_none()) {
            if let (Some(least), Some(greatest)) = box_of(&domain.cond, each.var)
                && greatest - least < MAX_UNROLLED_TERMS
            {
                (each.tag, each.blame) = (Tag::Unroll, Some(directive.span));
            }
        }
        false
    };
    stage.work.exprs_mut().into_iter().for_each(|expr| expr.rewrite(&mut unroll));
}

/// Gives new variables to the reductions that bind one of the stage's loops. A rule's body comes
/// from its first use, and a later use may be inside a reduction over the same name.
fn avoid_capture(plan: &mut Plan, expr: &mut Expr, loops: &[Var]) {
    expr.walk_mut(&mut |expr| {
        let ExprKind::Reduce(reduction) = &mut expr.kind else { return };
        let (mut old, mut new) = (Vec::new(), Vec::new());
        for each in reduction.domain.loops.iter_mut().filter(|each| loops.contains(&each.var)) {
            old.push(each.var);
            each.var = plan.vars.fresh(plan.vars.name(each.var).to_owned());
            new.push(Aff::from(each.var));
        }
        if !old.is_empty() {
            expr.bind(&old, &new);
        }
    });
}
