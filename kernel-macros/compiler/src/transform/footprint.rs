//! What a staging directive covers: which uses it names, and the box of points that they access.

use super::arguments::{expected, integer, members};
use super::corners::corner;
use super::select;
use super::staged::{Staged, name_and_pattern};
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::{Plan, Scope, Source, Use, box_of, is_sequential, tagged, tidy};
use crate::script::{Value, ValueKind};
use kernel_ir::{Aff, Cond, Domain, Loop, Span, Tag, Var};

const SWEEP_LESS: &str = "split its loop with `split_iname`, and sweep only the inner part";
const WRAP_IN_A_RULE: &str = "If it wraps round, a tile reads both ends of the array: \
    `precompute` a rule such as `f(p) := a[mod_floor(p, n)]` instead";

/// What the footprint takes in, rather than moves with.
#[derive(Clone)]
pub struct Sweep {
    pub loops: Vec<Var>,
    /// The axes that it takes in whole.
    pub axes: Vec<bool>,
}

impl Sweep {
    /// With neither a pattern nor a list, it takes in every axis but those of an argument whose
    /// length depends on a size.
    pub fn read(
        plan: &Plan,
        staged: &Staged,
        target: &Value,
        list: Option<&Value>,
    ) -> Result<Sweep> {
        let Staged { source, axes, visible, .. } = staged;
        let mut sweep = Sweep { loops: Vec::new(), axes: vec![false; axes.len()] };
        let (name, pattern) = name_and_pattern(target)?;
        match pattern {
            Some(pattern) if pattern.len() != visible.len() => {
                let (takes, has) = (visible.len(), pattern.len());
                let noun = if takes == 1 { "index" } else { "indices" };
                let message = format!("`{name}` takes {takes} {noun}, and this has {has}");
                return Err(Diagnostic::error(target.span, message));
            }
            Some(pattern) => {
                for (axis, index) in visible.clone().zip(pattern) {
                    sweep.axes[axis] = matches!(index.kind, ValueKind::Whole);
                }
            }
            None if list.is_none() => {
                for axis in visible.clone() {
                    sweep.axes[axis] = match *source {
                        Source::Array(id, _) if !plan.arrays[id.0].is_temporary() => {
                            plan.arrays[id.0].shape[axis].as_constant().is_some()
                        }
                        _ => true,
                    };
                }
            }
            None => {}
        }
        let all: Vec<usize> = (0..plan.stages.len()).collect();
        for value in list.map_or(&[][..], members) {
            match &value.kind {
                ValueKind::Int(axis) if (0..visible.len() as i64).contains(axis) => {
                    sweep.axes[visible.start + *axis as usize] = true;
                }
                ValueKind::Int(axis) => {
                    return Err(Diagnostic::error(
                        value.span,
                        format!("`{name}` has no axis {axis}"),
                    ));
                }
                ValueKind::Word(word) => {
                    let mut loops = select::successors(plan, word);
                    match (
                        select::loops(plan, &all, value),
                        axes.iter().position(|axis| axis == word),
                    ) {
                        (Ok(copies), _) => loops.extend(copies),
                        (Err(_), _) if !loops.is_empty() => {}
                        (Err(_), Some(axis)) => sweep.axes[axis] = true,
                        (Err(error), None) => return Err(error),
                    }
                    sweep.loops.extend(loops);
                }
                _ => return Err(expected(value, "a loop, a parameter or an axis number")),
            }
        }
        Ok(sweep)
    }

    /// The part of a use's point that stays fixed while the swept loops run.
    pub fn base(&self, plan: &Plan, of: &Use) -> Vec<Aff> {
        let fixed = |var| {
            plan.is_size(var)
                || (!self.loops.contains(&var) && of.loops.iter().any(|each| each.var == var))
        };
        let base = |(value, whole): (&Aff, &bool)| match whole {
            true => Aff::ZERO,
            false => corner(plan, &of.cond, value, &fixed),
        };
        of.point.iter().zip(&self.axes).map(base).collect()
    }
}

/// Whether a use is the one that a pattern spells.
pub fn spells(plan: &Plan, pattern: &[Value], point: &[Aff]) -> bool {
    pattern.iter().zip(point).all(|(index, value)| {
        matches!(index.kind, ValueKind::Whole) || readings(plan, index, value).contains(value)
    })
}

/// What an index of a pattern can mean, with names looked up among the variables of `actual`.
fn readings(plan: &Plan, index: &Value, actual: &Aff) -> Vec<Aff> {
    if let Ok(number) = integer(&plan.constants, index) {
        return vec![number.into()];
    }
    let mut found = Vec::new();
    match &index.kind {
        ValueKind::Word(name) => {
            actual.each_var(&mut |var| {
                found.extend((plan.vars.name(var) == name).then(|| var.into()))
            });
            found.extend(select::retired(plan, name).cloned());
        }
        ValueKind::Binary(op, operands) => {
            for left in readings(plan, &operands[0], actual) {
                for right in readings(plan, &operands[1], actual) {
                    found.extend(match (op, left.as_constant(), right.as_constant()) {
                        ('+', ..) => Some(left.clone() + right),
                        ('-', ..) => Some(left.clone() - right),
                        ('*', Some(factor), _) => Some(right * factor),
                        ('*', _, Some(factor)) => Some(left.clone() * factor),
                        _ => None,
                    });
                }
            }
        }
        _ => {}
    }
    found
}

/// A moving corner plus a box, with a loop for each of the box's axes.
pub struct Footprint {
    pub scope: Scope,
    /// The scope's loops, then the box's. Its condition is just the box.
    pub domain: Domain,
    /// The point that the loops stand for.
    pub point: Vec<Aff>,
    /// The box's loops along each axis.
    pub loops: Vec<Vec<Var>>,
}

pub struct Outline<'a> {
    /// The names for the box's loops.
    pub names: &'a [String],
    pub tag: Tag,
    /// Whether an axis may have a length that depends on the sizes.
    pub unbounded: bool,
    pub blame: Span,
}

impl Footprint {
    /// The footprint of uses that share `base`.
    pub fn of(
        plan: &mut Plan,
        uses: &[&Use],
        base: Vec<Aff>,
        outline: &Outline,
    ) -> Result<Footprint> {
        let moving =
            uses[0].loops.iter().filter(|each| base.iter().any(|corner| corner.mentions(each.var)));
        let mut loops: Vec<Loop> = moving.cloned().collect();
        let scope_loops: Vec<Var> = loops.iter().map(|each| each.var).collect();
        let mut bounds: Vec<Cond> = scope_loops.iter().map(|var| shared_box(uses, *var)).collect();
        let (mut point, mut by_axis) = (Vec::new(), Vec::new());
        for (axis, (corner, name)) in base.iter().zip(outline.names).enumerate() {
            let mut offsets: Vec<(&Cond, Aff)> =
                uses.iter().map(|u| (&u.cond, u.point[axis].clone() - corner)).collect();
            offsets.dedup();
            let (mut value, mut own) = (corner.clone(), Vec::new());
            if let Some(digits) = plan.digits(&offsets) {
                value = value + digits.offset;
                for (at, place) in digits.places.iter().enumerate() {
                    let var = plan.vars.fresh(if at == 0 {
                        name.clone()
                    } else {
                        format!("{name}_{at}")
                    });
                    value = value + Aff::from(var) * place.stride;
                    bounds.push(Cond::within(var, place.extent));
                    own.push(var);
                }
            } else if outline.unbounded {
                own.push(plan.vars.fresh(name));
                value = value + own[0];
            } else {
                let is_loose = |each: &&&Use| {
                    plan.range(&each.cond, &(each.point[axis].clone() - corner)).is_none()
                };
                let shown =
                    uses.iter().find(is_loose).unwrap_or(&uses[0]).point[axis].show(&plan.vars);
                let message =
                    format!("the staged range of the index `{shown}` is not known at compile time");
                let help = match uses.iter().all(|each| each.point[axis].is_affine()) {
                    true => SWEEP_LESS.to_owned(),
                    false => format!("{SWEEP_LESS}. {WRAP_IN_A_RULE}"),
                };
                return Err(Diagnostic::error(outline.blame, message).help(help));
            }
            loops.extend(own.iter().map(|var| tagged(*var, outline.tag, outline.blame)));
            point.push(value);
            by_axis.push(own);
        }
        let domain = Domain { loops, cond: Cond::all(bounds), reads: Vec::new() };
        Ok(Footprint {
            scope: Scope { loops: scope_loops, base, ..Scope::default() },
            domain,
            point,
            loops: by_axis,
        })
    }

    /// Keeps the stage inside the unswept loops that a changing source could depend on.
    pub fn pin(&mut self, plan: &Plan, first: &Use, sweep: &Sweep) {
        let stage = &plan.stages[first.stage];
        let swept = |each: &Loop| {
            sweep.loops.contains(&each.var)
                || (!self.scope.loops.contains(&each.var)
                    && first.point.iter().any(|value| value.mentions(each.var)))
        };
        let outer =
            stage.domain.loops.iter().take_while(|each| !(swept(each) && is_sequential(each)));
        let blocks = stage.domain.loops.iter().filter(|each| stage.sharing(each.var).is_some());
        let mut pinned: Vec<Var> =
            outer.chain(blocks).filter(|each| !swept(each)).map(|each| each.var).collect();
        pinned.extend(stage.scope.iter().flat_map(|scope| &scope.pinned));
        pinned.retain(|var| !self.scope.loops.contains(var));
        pinned.sort();
        pinned.dedup();
        self.scope.pinned = pinned;
    }

    /// The points of the box for which some values of the uses' other loops satisfy `set`.
    pub fn reached(&self, plan: &Plan, set: &Cond) -> Cond {
        let kept = self.domain.vars();
        self.domain.cond.clone()
            & plan.solver.project(set, &|var| !kept.contains(&var) && !plan.is_size(var))
    }

    /// The points of the box that the uses really access.
    pub fn exactly(&self, plan: &Plan, uses: &[&Use]) -> Cond {
        let mut parts: Vec<Cond> = Vec::new();
        for (at, each) in uses.iter().enumerate() {
            if uses[..at]
                .iter()
                .any(|earlier| earlier.point == each.point && earlier.cond == each.cond)
            {
                continue;
            }
            let part =
                tidy(self.reached(
                    plan,
                    &(each.cond.clone() & Cond::all_equal(&each.point, &self.point)),
                ));
            if !parts.iter().any(|other| *other == part || plan.solver.implies(&part, other)) {
                parts.retain(|other| !plan.solver.implies(other, &part));
                parts.push(part);
            }
        }
        match parts.len() {
            1 => parts.remove(0),
            _ => {
                self.domain.cond.clone()
                    & plan.solver.simplify(&Cond::any(parts), &self.domain.cond)
            }
        }
    }

    /// Whether every point of another use is among those where `cond` holds.
    pub fn covers(&self, plan: &Plan, cond: &Cond, other: &Use) -> bool {
        if !self.scope.loops.iter().all(|var| other.loops.iter().any(|each| each.var == *var)) {
            return false;
        }
        let own = self.loops.concat();
        let held = cond.clone() & Cond::all_equal(&other.point, &self.point);
        plan.solver.implies(&other.cond, &plan.solver.project(&held, &|var| own.contains(&var)))
    }

    /// Nests the box's loops by these axes, outermost first.
    pub fn nest(&mut self, axes: &[usize]) {
        let order: Vec<Var> =
            axes.iter().flat_map(|axis| self.loops[*axis].iter().copied()).collect();
        crate::plan::reorder(&mut self.domain.loops, &order);
    }
}

fn shared_box(uses: &[&Use], var: Var) -> Cond {
    let boxes: Vec<_> = uses.iter().map(|each| box_of(&each.cond, var)).collect();
    let least = boxes.iter().map(|limits| limits.0).min().flatten();
    let greatest = boxes.iter().try_fold(i64::MIN, |most, limits| Some(most.max(limits.1?)));
    let (least, greatest) =
        (least.map(|l| Cond::at_most(l, var)), greatest.map(|g| Cond::at_most(var, g)));
    Cond::all(least.into_iter().chain(greatest))
}
