//! The conditions under which a second copy of some code can do without its guards.

use super::{Builder, Context, Pending, has_barrier};
use crate::plan::{Stage, box_of, copied};
use crate::tree::{Node, Role};
use kernel_ir::{Aff, Atom, Cond, ExprKind, Tag, Var};

pub fn version(cond: Cond, body: Vec<Node>) -> Vec<Node> {
    if cond.is_true() || cond.is_false() { body } else { vec![Node::Version(cond, body)] }
}

/// What makes every iteration of some loops pass its guards.
struct Whole {
    parts: Vec<Cond>,
    /// Those of them whose guards stand in unrolled code.
    unrolled: Vec<Cond>,
}

impl Builder<'_> {
    /// When the loops from `depth` inward need no guards, if some would stand in unrolled code.
    pub(super) fn full_tile(&self, entries: &[Pending], depth: usize, context: &Context) -> Cond {
        let whole = match context.versions[..] {
            [] => self.whole(entries, depth, context),
            [outer] => self.whole_strip(entries, depth, context, &context.bound[outer..]),
            _ => None,
        };
        self.simplest(whole.filter(|whole| !whole.unrolled.is_empty()), context)
    }

    /// One thread takes a tile at the edge in strips, of which most are whole. Guards would keep a
    /// strip's sums out of registers. `recent` are the variables bound inside the tile.
    fn whole_strip(
        &self,
        entries: &[Pending],
        depth: usize,
        context: &Context,
        recent: &[Var],
    ) -> Option<Whole> {
        let is_sum_in_one_thread = self.stages(entries).all(|(at, stage)| {
            let placed = &self.nest.placed[at];
            matches!(stage.role, Role::Accumulate { .. })
                && placed.items.fields.is_empty()
                && placed.loops[depth].tag == Tag::For
        });
        let Whole { unrolled, .. } =
            is_sum_in_one_thread.then(|| self.whole(entries, depth, context))??;
        let is_of_strip = |part: &Cond| part.any_var(|var| recent.contains(&var));
        // A rolled loop of terms just ends early.
        unrolled.iter().any(is_of_strip).then(|| Whole { parts: unrolled.clone(), unrolled })
    }

    /// When several fetches need no guards. A guard round one would keep the next one's loads
    /// waiting until its own have arrived.
    pub(super) fn full_fetches(&self, run: &[&[Pending]], depth: usize, context: &Context) -> Cond {
        let mut maps = run.iter().flat_map(|child| self.stages(child)).map(|stage| stage.0);
        let first = maps.next().map(|at| &self.nest.placed[at].items);
        let differ = maps.any(|at| Some(&self.nest.placed[at].items) != first);
        let whole = (run.len() > 1 && differ && context.versions.is_empty())
            .then(|| self.whole(&run.concat(), depth, context));
        self.simplest(whole.flatten(), context)
    }

    /// Whether the work items copy something into a buffer here, with no loop left rolled.
    pub(super) fn is_fetch(&self, child: &[Pending], depth: usize) -> bool {
        !has_barrier(child)
            && self.stages(child).all(|(at, stage)| {
                let (placed, work) = (&self.nest.placed[at], &stage.work.assignments);
                matches!(stage.role, Role::Fill | Role::CopyIn)
                    && work.iter().all(|each| copied(&each.value).is_some())
                    && !placed.items.fields.is_empty()
                    && placed.loops[depth..].iter().all(|each| each.tag != Tag::For)
            })
    }

    /// What a padded stage needs for a point to be a plain copy.
    fn unpadded<'s>(&self, stage: &'s Stage) -> &'s [Cond] {
        match stage.work.assignments.first() {
            Some(first)
                if self.plan.padded.contains(&first.target.array)
                    && let ExprKind::If(parts) = &first.value.kind
                    && let ExprKind::Holds(inside) = &parts[0].kind =>
            {
                inside.conjuncts()
            }
            _ => &[],
        }
    }

    fn simplest(&self, whole: Option<Whole>, context: &Context) -> Cond {
        match whole.filter(|whole| !whole.parts.is_empty()) {
            Some(whole) => self.plan.solver.simplify(&Cond::all(whole.parts), &context.facts),
            None => Cond::TRUE,
        }
    }

    fn whole(&self, entries: &[Pending], depth: usize, context: &Context) -> Option<Whole> {
        if has_barrier(entries) {
            return None;
        }
        let mut whole = Whole { parts: Vec::new(), unrolled: Vec::new() };
        for each in entries {
            let Some(at) = each.entry.stage() else { continue };
            let (inner, set) =
                (&self.nest.placed[at].loops[depth..], &self.plan.stages[at].domain.cond);
            let is_unrolled =
                |var| inner.iter().any(|each| each.var == var && each.tag != Tag::For);
            let in_rounds = self.nest.placed[at].rounds.is_some_and(is_unrolled);
            for part in each.unmet.iter().chain(self.unpadded(&self.plan.stages[at])) {
                let Cond::NonNegative(value) = part else { continue };
                let in_unrolled = value
                    .any_var(|var| is_unrolled(var) || in_rounds && !context.bound.contains(&var));
                match worst_case(value, set, context) {
                    None if in_unrolled && value.any_var(|var| self.plan.is_size(var)) => {
                        return None;
                    }
                    Some(worst) if !worst.is_false() && !context.knows(&worst) => {
                        whole.unrolled.extend(in_unrolled.then(|| worst.clone()));
                        whole.parts.push(worst);
                    }
                    _ => {}
                }
            }
        }
        Some(whole)
    }
}

/// `value >= 0` at the worst corner of the variables that are not bound yet.
pub(super) fn worst_case(value: &Aff, set: &Cond, context: &Context) -> Option<Cond> {
    let mut worst =
        value.filter(|atom| !atom.any_var(|var| !context.bound.contains(&var))) + value.constant;
    for (atom, factor) in
        value.terms().iter().filter(|term| term.0.any_var(|var| !context.bound.contains(&var)))
    {
        let Atom::Var(var) = atom else { return None };
        let (least, greatest) = box_of(set, *var);
        worst = worst + Aff::from(if *factor > 0 { least? } else { greatest? }) * *factor;
    }
    Some(Cond::non_negative(worst))
}
