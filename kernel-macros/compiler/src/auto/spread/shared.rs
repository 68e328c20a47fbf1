//! Work items that share a result, or a row of results, whose terms run along memory.

use super::{IN_FLIGHT, ITEMS, Spread, UNROLLED_TERMS};
use crate::auto::accesses::StridedAccess;
use crate::auto::axes::{Axis, points, round_up};
use crate::auto::draft::{Argument, Draft};
use crate::auto::grid::tiles;
use crate::auto::lanes::Inner;
use crate::auto::survey::Sum;
use crate::diagnostics::Result;
use kernel_ir::Tag::{For, Local, Unroll, Vector};
use kernel_ir::{Cond, Type};

/// The iterations of a sparse row beyond which its whole subgroup makes it.
const SHARE_AFTER: i64 = 32;

impl<'s> Spread<'s> {
    /// How many work items share a run along memory.
    pub(super) fn row_items(&self, inner: Inner, results: i64) -> i64 {
        let (survey, length) =
            (self.survey, self.run(inner).iter().map(|axis| axis.typical).product::<i64>());
        let lanes = survey.vector_lanes(inner.axis);
        let terms = inner.sum.map_or(length, |sum| points(&sum.axes));
        let by_data = inner.sum.is_some_and(|sum| sum.by_data);
        // A run of two sectors is served as well from the nearest cache.
        if terms.saturating_mul(survey.element_bytes()) <= 2 * survey.machine.sector_bytes
            && results > ITEMS
            && !by_data
        {
            return 1;
        }
        let each = self.scaled(if by_data { 4 * IN_FLIGHT } else { self.in_flight() * lanes });
        let is_wide = results < self.wanted() / ITEMS || self.in_flight() < IN_FLIGHT;
        let most = if is_wide { ITEMS } else { ITEMS / 2 };
        // Rows from data may be far longer than their average.
        let items = round_up((terms - 1) / each + 1).clamp(if by_data { 2 } else { 1 }, most);
        let length = if by_data { length.max(items) } else { length };
        match (length - 1) / lanes + 1 {
            whole if inner.axis.extent.is_some() && whole <= items => whole,
            whole => items.min(round_up(whole)),
        }
    }

    /// A row that is read again must still be in the nearest cache, so fewer rows are under way.
    fn in_flight(&self) -> i64 {
        let survey = self.survey;
        let is_read_again = |own: &StridedAccess| {
            let mut others = survey.accesses.iter().filter(|other| other.stage != own.stage);
            survey.sums.iter().any(|sum| sum.is_long() && sum.has(own))
                && others.any(|other| other.array == own.array)
        };
        if survey.accesses.iter().any(is_read_again) { IN_FLIGHT / 2 } else { IN_FLIGHT }
    }

    /// The loop, with those of known length before it in its reduction that a group can take too.
    fn run(&self, inner: Inner<'s>) -> Vec<&'s Axis> {
        let mut run = vec![inner.axis];
        let is_last = |sum: &&Sum| sum.axes.last().is_some_and(|last| last.var == inner.axis.var);
        let alone = self.survey.statements.len() == 1 && self.survey.sums.len() == 1;
        for axis in inner
            .sum
            .filter(|sum| alone && is_last(sum))
            .iter()
            .flat_map(|sum| sum.axes.iter().rev().skip(1))
        {
            if run.iter().chain([&axis]).map(|axis| axis.length()).fold(1, i64::saturating_mul)
                > ITEMS
            {
                break;
            }
            run.insert(0, axis);
        }
        run
    }

    /// Work items share each result, or each row of results.
    pub(super) fn rows(
        &self,
        draft: &mut Draft,
        axes: &[&Axis],
        rivals: &[(f64, Inner<'s>)],
        items: i64,
    ) -> Result<()> {
        let (survey, on) = (self.survey, &self.survey.statements);
        // A statement's own loop and a reduction inside it cannot both have the work items.
        let mut chosen: Vec<Inner> = Vec::new();
        for (_, inner) in rivals {
            let clashes = |other: &Inner| {
                let named = |name: &str| {
                    Vec::from_iter(self.inner.iter().filter(|each| each.axis.name == name))
                };
                let nests = |a: &Inner, b: &Inner| {
                    a.statement == b.statement
                        && a.sum.zip(b.sum).is_none_or(|(a, b)| std::ptr::eq(a, b))
                };
                named(&inner.axis.name)
                    .iter()
                    .any(|a| named(&other.axis.name).iter().any(|b| nests(a, b)))
            };
            if !chosen.iter().any(clashes) && (chosen.is_empty() || 2 * inner.axis.typical >= items)
            {
                chosen.push(*inner);
            }
        }
        let width = survey.machine.subgroup_items;
        let can_share = items < width && self.has_plain_rows(draft);
        let has_sum = chosen.iter().any(|inner| self.is_shuffled(draft, inner, items));
        let shuffles = has_sum && (width % items == 0 || items % width == 0);
        let subgroups = if shuffles { (items / width).max(1) } else { 1 };
        for inner in &chosen {
            let (run, mut axis) = (self.run(*inner), inner.axis.clone());
            let mut lanes = survey.vector_lanes(&axis);
            if run.len() > 1 {
                let names = Vec::from_iter(run.iter().map(|axis| axis.name.as_str()));
                let (name, length) = (names.join("_"), points(run.iter().copied()));
                let within = draft.within(on, &names);
                draft.emit("join_inames", vec![Argument::list(names), (&name).into()], within)?;
                (axis, lanes) = (Axis { name, extent: Some(length), typical: length, ..axis }, 1);
            }
            let by_data = inner.sum.is_some_and(|sum| sum.by_data);
            let unrolled =
                if by_data { 1 } else { tiles(&axis, items * lanes).min(self.in_flight()) };
            let parts = [
                (unrolled, Unroll),
                (subgroups, Local(1)),
                (items / subgroups, Local(0)),
                (lanes, Vector),
            ];
            let peers = draft.tile(on, &axis, For, &parts)?.parts.remove(2);
            if let Some(peers) = peers.filter(|_| shuffles && self.is_shuffled(draft, inner, items))
            {
                let mut options = draft.within(on, &[&peers]);
                options.extend((by_data && can_share).then(|| ("share_after", SHARE_AFTER.into())));
                draft.emit("reduce_in_subgroups", vec![peers.into()], options)?;
            }
            let outer = inner
                .sum
                .map_or(&[][..], |sum| &sum.axes)
                .iter()
                .rfind(|axis| run.iter().all(|own| own.var != axis.var));
            if let Some(outer) = outer.filter(|outer| {
                unrolled == 1 && outer.length() > UNROLLED_TERMS && survey.sums.len() == 1
            }) {
                draft.tile(on, outer, For, &[(IN_FLIGHT, Unroll)])?;
            }
        }
        let is_uneven = chosen.iter().any(|inner| inner.sum.is_some_and(|sum| sum.by_data));
        let is_small = is_uneven || items >= survey.machine.subgroup_items;
        let group = if is_small { ITEMS / 2 } else { ITEMS };
        let shares = self.share(axes, (group / items).max(1), group, 1, 2);
        self.apply(draft, shares, if subgroups > 1 { 2 } else { 1 })
    }

    /// Whether the loop is that of sums whose parts fit registers, and gives all the work items a term.
    fn is_shuffled(&self, draft: &Draft, inner: &Inner, items: i64) -> bool {
        let named = self.inner.iter().filter(|other| other.axis.name == inner.axis.name);
        let mut sums = named.filter_map(|other| Some((other.sum?, *other))).peekable();
        let fits = |(sum, inner): (&Sum, Inner)| {
            let terms =
                self.run(inner).iter().map(|axis| axis.length()).fold(1, i64::saturating_mul);
            matches!(sum.ty, Type::Scalar(scalar) if scalar.bytes() >= 4 && !scalar.is_complex())
                && terms >= items * self.survey.vector_lanes(inner.axis)
        };
        sums.peek().is_some() && sums.all(fits) && draft.plan.group_size.is_none()
    }

    /// Whether the launch is one sum over one loop, of inputs alone.
    fn has_plain_rows(&self, draft: &Draft) -> bool {
        let (survey, plan) = (self.survey, &draft.plan);
        let [sum] = &survey.sums[..] else { return false };
        let domains = plan.stages[survey.statements[sum.statement].stage(plan)].domains();
        let terms = domains.iter().find(|domain| domain.vars().contains(&sum.axes[0].var));
        sum.axes.len() == 1
            && survey.statements.len() == 1
            && survey.parallel.len() == 1
            && domains[0].loops.len() == 1
            && self.kept.is_empty()
            && terms.is_some_and(|terms| {
                let limits = |part: &&Cond| part.any_var(|var| var == sum.axes[0].var);
                terms.cond.conjuncts().iter().filter(limits).count() == 2
            })
            && survey
                .accesses
                .iter()
                .all(|each| !sum.has(each) || plan.arrays[each.array.0].is_read_only())
    }
}
