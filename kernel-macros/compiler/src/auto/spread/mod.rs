//! The rule for any launch on a GPU. Work items go along memory, whether that is a parallel loop or
//! a reduction's, and sums are divided until there are enough of them to fill the device.

mod shared;

use super::accesses::StridedAccess;
use super::axes::{Axis, is_long, points, round_up};
use super::draft::{Ambition, Draft, Drafted};
use super::grid::{outer_tags, tiles};
use super::lanes::Inner;
use super::operands;
use super::sums;
use super::survey::Survey;
use super::updates::Copies;
use crate::diagnostics::Result;
use kernel_ir::Tag::{For, Ilp, Local, LocalAuto, Unroll, Vector};
use kernel_ir::{Machine, Var};

/// Larger groups gain nothing where work items do not share data.
pub const ITEMS: i64 = Machine::PORTABLE_GPU.group_items;
const UNROLLED_TERMS: i64 = 16;
/// With more terms for each result, a work item has enough to do with one.
const LIGHT_TERMS: i64 = 1024;
/// The loads that a work item should have under way in a long loop.
const IN_FLIGHT: i64 = 4;
/// How often a sum may be divided into parts: its terms, and then their partial sums.
const DIVISIONS: u32 = 2;

pub fn on_gpu(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    with_divisions(draft, survey, form, DIVISIONS)
}

fn with_divisions(draft: &mut Draft, survey: &Survey, form: usize, divisions: u32) -> Drafted {
    // What a work item does, in quarters of the usual.
    let Some(&quarters) = [4, 2, 8, 32].get(form) else { return Ok(None) };
    let kept = survey.kept_in_item();
    let inner = survey.inner_loops(draft);
    let spread = Spread { survey, kept, inner, quarters, divisions };
    spread.schedule(draft, form).map(Some)
}

struct Spread<'s> {
    survey: &'s Survey<'s>,
    kept: Vec<&'s Axis>,
    inner: Vec<Inner<'s>>,
    quarters: i64,
    divisions: u32,
}

/// How a parallel loop is divided within a group.
#[derive(Clone, Copy)]
struct Share<'s> {
    axis: &'s Axis,
    rounds: i64,
    repeats: i64,
    items: i64,
    lanes: i64,
}

impl Share<'_> {
    fn length(&self) -> i64 {
        self.rounds * self.repeats * self.items * self.lanes
    }

    /// How many more of what it has so far the loop has room for, up to `most`.
    fn room(&self, most: i64) -> i64 {
        let count = tiles(self.axis, self.length());
        if self.axis.extent.is_some() && count <= most {
            count
        } else {
            round_up(count).min(most).max(1)
        }
    }
}

impl<'s> Spread<'s> {
    fn scaled(&self, count: i64) -> i64 {
        (count * self.quarters / 4).max(1)
    }

    /// The work items that keep the device busy.
    fn wanted(&self) -> i64 {
        self.survey.machine.processors * self.survey.machine.resident_items
    }

    fn is_kept(&self, var: Var) -> bool {
        self.kept.iter().any(|axis| axis.var == var)
    }

    /// Whether a work item runs the loop whatever is chosen.
    fn stays_in_item(&self, var: Var) -> bool {
        let is_brief =
            |axis: &Axis| axis.length().saturating_mul(self.survey.element_bytes()) <= 16;
        let mut sums = self.survey.sums.iter().filter(|sum| !sum.is_long());
        self.is_kept(var)
            || sums.any(|sum| sum.axes.iter().any(|axis| axis.var == var && is_brief(axis)))
    }

    /// How many results along a loop a work item takes so that they share the loads of a long sum.
    fn sharers(&self, lead: &Axis) -> i64 {
        let Some(sum) = self.survey.longest_sum().filter(|sum| sum.is_long() && !sum.by_data)
        else {
            return 1;
        };
        let is_term =
            |access: &&StridedAccess| sum.axes.iter().any(|axis| access.depends_on(axis.var));
        let mut loads = self.survey.accesses.iter().filter(is_term).peekable();
        let shares = loads.peek().is_some() && loads.all(|load| !load.depends_on(lead.var));
        match shares && lead.typical >= 16 * ITEMS && !self.survey.has_recurrences {
            true if self.kept.is_empty() => self.scaled(IN_FLIGHT).min(8),
            true if sum.costly_operations <= 2 && points(self.kept.iter().copied()) <= 3 => {
                self.scaled(8).min(8)
            }
            true => self.scaled(2).min(8),
            false => 1,
        }
    }

    fn schedule(&self, draft: &mut Draft, form: usize) -> Result<()> {
        let survey = self.survey;
        let skipped = |var| self.stays_in_item(var);
        let free = survey.parallel.iter().rev().filter(|axis| !self.is_kept(axis.var));
        let mut axes: Vec<&Axis> = free.collect();
        let along = |axis: &Axis| survey.bytes_along(axis.var, &skipped, &|_| true);
        let weights = Vec::from_iter(axes.iter().map(|axis| along(axis)));
        let lead = (0..axes.len()).rev().max_by(|a, b| weights[*a].total_cmp(&weights[*b]));
        lead.iter().for_each(|lead| axes[..=*lead].rotate_right(1));

        let weigh = |inner: &Inner| {
            survey
                .bytes_along(inner.axis.var, &skipped, &|access| survey.is_streamed(access, *inner))
        };
        let candidates = self.inner.iter().filter(|inner| !skipped(inner.axis.var));
        let mut rivals = Vec::from_iter(candidates.map(|inner| (weigh(inner), *inner)));
        rivals.retain(|rival| rival.0 > 0.0 || axes.is_empty());
        rivals.sort_by(|a, b| b.0.total_cmp(&a.0));
        // Some rows from data may be long, however short they are on average.
        let is_uneven = |inner: &Inner| inner.sum.is_some_and(|sum| sum.by_data) && axes.len() == 1;
        let leads =
            |best: &&(f64, Inner)| is_uneven(&best.1) || lead.is_none_or(|at| best.0 > weights[at]);
        let leading = rivals.first().filter(leads);
        let leading = leading.map(|best| best.1);

        let results = points(axes.iter().copied());
        let row =
            leading.map(|inner| (inner, self.row_items(inner, results))).filter(|row| row.1 > 1);
        let sum = survey.longest_sum();
        let terms = sum.map_or(1, |sum| points(&sum.axes));
        let busy = results.saturating_mul(row.map_or(1, |row| row.1))
            / axes
                .first()
                .filter(|_| row.is_none())
                .map_or(1, |lead| survey.vector_lanes(lead).max(self.sharers(lead)));
        let is_idle = busy < self.wanted() / 2;
        let each = terms / row.map_or(ITEMS / results.min(32), |row| row.1);
        let needs_groups = is_idle && each > 256;
        if (needs_groups || row.is_none() && survey.has_long_own_loops())
            && let Some(launches) = survey.launch.take_apart(draft)?
        {
            return launches.iter().try_for_each(|launch| {
                with_divisions(draft, &survey.of(&draft.plan, launch), form, self.divisions)
                    .map(drop)
            });
        }
        if let Some(sum) = sum.filter(|_| needs_groups && self.divisions > 0) {
            // Otherwise the partial sums could take far more memory than the arguments.
            let streams = |inner: &Inner| {
                inner.sum.is_some_and(|own| std::ptr::eq(own, sum))
                    && survey.accesses.iter().any(|access| survey.is_streamed(access, *inner))
            };
            if sums::can_be_parted(draft, survey, sum)
                && (survey.long.is_empty() || self.inner.iter().any(streams))
            {
                let chunk = match row {
                    Some((inner, items)) => {
                        items * survey.vector_lanes(inner.axis) * self.scaled(16)
                    }
                    None => self.scaled(
                        round_up(terms.saturating_mul(busy) / self.wanted()).clamp(64, 1024),
                    ),
                };
                let parts = sums::in_parts(draft, survey, sum, chunk)?;
                with_divisions(draft, &survey.of(&draft.plan, &parts), form, 0)?;
                let rest = survey.of(&draft.plan, &survey.launch);
                return with_divisions(draft, &rest, 0, self.divisions - 1).map(drop);
            }
        }

        let kept = self.kept.iter().map(|axis| (axis.name.clone(), Ilp));
        draft.tag(&survey.statements, &Vec::from_iter(kept))?;
        let is_short = |axis: &Axis| !is_long(axis.extent) && axis.length() > 1;
        let lead_is_short = match leading {
            Some(inner) => inner.sum.is_none() && is_short(inner.axis),
            None => axes.first().is_none_or(|lead| is_short(lead)),
        };
        match row {
            _ if lead_is_short && !(is_idle && terms > 64) => self.blocks(draft)?,
            Some((_, items)) => self.rows(draft, &axes, &rivals, items)?,
            None => self.columns(draft, &axes, is_idle)?,
        }
        survey.unroll_reductions(draft, UNROLLED_TERMS)?;
        sums::fuse_siblings(draft, survey)
    }

    /// Each work item has results of its own, and neighbours have neighbouring ones.
    fn columns(&self, draft: &mut Draft, axes: &[&Axis], is_idle: bool) -> Result<()> {
        let (survey, on) = (self.survey, &self.survey.statements);
        let sum =
            survey.longest_sum().filter(|sum| !sum.by_data && points(&sum.axes) > UNROLLED_TERMS);
        let is_free = |axis: &&Axis| self.inner.iter().any(|inner| inner.axis.var == axis.var);
        let terms =
            sum.and_then(|sum| sum.axes.iter().filter(is_free).max_by_key(|axis| axis.typical));
        let is_brief = |at| survey.unrolled_terms(&draft.plan, at) <= LIGHT_TERMS;
        let is_light = !survey.has_long_reductions
            && draft.stages(on).into_iter().all(is_brief)
            && !survey.has_recurrences
            && survey.ambition == Ambition::Full;
        let lanes = axes
            .first()
            .filter(|_| !survey.has_recurrences)
            .map_or(1, |lead| survey.vector_lanes(lead));
        let is_streaming = |terms: &Axis| {
            survey
                .accesses
                .iter()
                .any(|access| access.moves_with(terms.var) && access.runs_along(axes[0].var))
        };
        let lanes =
            if is_light || lanes > 1 && terms.is_some_and(is_streaming) { lanes } else { 1 };

        let is_sliced = is_idle && terms.is_some_and(|terms| terms.typical >= 32);
        let group = match () {
            () if is_sliced => survey.machine.subgroup_items,
            () if is_light => ITEMS,
            () => ITEMS / 2,
        };
        let first = if axes.len() > 1 { ITEMS / 4 } else { ITEMS };
        let mut shares = self.share(axes, group, first, lanes, if is_sliced { 2 } else { 3 });
        let used = shares.iter().filter(|share| share.items > 1).count();
        if let Some(terms) = terms.filter(|terms| terms.length() > UNROLLED_TERMS) {
            let items: i64 = shares.iter().map(|share| share.items).product();
            let slices = if is_sliced {
                (round_up(ITEMS / items + 1) / 2).min(round_up(terms.typical / 8))
            } else {
                1
            };
            let unrolled =
                round_up(tiles(terms, slices) / 2).min(if lanes > 1 { 8 } else { IN_FLIGHT });
            let tiled =
                draft.tile(on, terms, For, &[(unrolled, Unroll), (slices, Local(used as u8))])?;
            if let Some(rounds) =
                tiled.outer.filter(|_| sums::loses_digits(survey, terms, slices * unrolled))
            {
                sums::in_blocks(draft, on, &rounds, tiled.parts[0].as_slice())?;
            }
        }

        let usual = match (is_light, lanes, axes.len()) {
            (false, ..) => 1,
            (true, 2.., _) => self.quarters / 8,
            (true, _, 1) => self.scaled(IN_FLIGHT),
            (true, ..) => self.scaled(8),
        };
        let groups = shares
            .iter()
            .map(|share| tiles(share.axis, share.length()))
            .fold(1, i64::saturating_mul);
        let repeats = usual.min(round_up(groups / (8 * survey.machine.processors))).clamp(1, 16);
        // The slowest of the first three loops that has room.
        if let Some(share) = shares.iter_mut().take(3).rfind(|share| share.room(repeats) >= repeats)
        {
            share.repeats = repeats;
        }
        if let Some(lead) = shares.first_mut().filter(|_| !is_light) {
            lead.repeats = self.sharers(lead.axis);
        }
        self.apply(draft, shares, 0)
    }

    /// Hands out a group's work items from the fastest loop on, which takes at most `first` of them
    /// unless the others leave more. At most `count` loops get any.
    fn share<'a>(
        &self,
        axes: &[&'a Axis],
        group: i64,
        first: i64,
        lanes: i64,
        count: usize,
    ) -> Vec<Share<'a>> {
        let plain = |axis: &&'a Axis| Share { axis, rounds: 1, repeats: 1, items: 1, lanes: 1 };
        let mut shares = Vec::from_iter(axes.iter().map(plain));
        shares.iter_mut().take(1).for_each(|lead| lead.lanes = lanes);
        let mut left = group;
        // A short loop that is not the fastest stays in the work item, where its iterations share loads.
        let takes = |(at, share): &(usize, &mut Share)| {
            *at == 0 || is_long(share.axis.extent) || self.survey.long.is_empty()
        };
        for (at, share) in shares.iter_mut().enumerate().filter(takes).take(count) {
            share.items =
                share.room(if at == 0 { first.min(left) } else { round_up(left + 1) / 2 });
            left /= share.items;
        }
        if let Some(lead) = shares.first_mut() {
            lead.items *= lead.room(round_up(left + 1) / 2);
        }
        shares
    }

    /// `first` is the first axis of work items that is free.
    fn apply(&self, draft: &mut Draft, mut shares: Vec<Share>, first: u8) -> Result<()> {
        let survey = self.survey;
        let copies = Copies::find(draft, survey);
        if let Some(copies) = &copies {
            let taken: i64 = shares.iter().map(Share::length).product();
            let rounds = round_up(copies.points.max(16 * ITEMS * IN_FLIGHT) / taken);
            if let Some(share) =
                shares.iter_mut().max_by_key(|share| tiles(share.axis, share.length()))
            {
                share.rounds = share.room(rounds);
            }
        }
        let lengths = Vec::from_iter(shares.iter().map(|share| (share.axis, share.length())));
        let outers = outer_tags(&lengths, 8 * survey.machine.processors);
        let mut next = first;
        for (at, (share, outer)) in shares.iter().zip(outers).enumerate() {
            let (rounds, repeats) = ((share.rounds, For), (share.repeats, Ilp));
            let items = (share.items, Local(next));
            next += u8::from(share.items > 1);
            // Across memory, a work item takes neighbouring points, which may share their loads.
            let parts = match at == 0 && first == 0 {
                true => [rounds, repeats, items, (share.lanes, Vector)],
                false => [rounds, items, repeats, (1, For)],
            };
            draft.tile(&survey.statements, share.axis, outer, &parts)?;
        }
        copies.map_or(Ok(()), |copies| copies.keep(draft, survey))
    }

    /// The stores are contiguous along short loops: a group takes as many of their blocks as fill it.
    fn blocks(&self, draft: &mut Draft) -> Result<()> {
        let survey = self.survey;
        let is_free = |axis: &&Axis| !self.is_kept(axis.var);
        // Shared short loops go to groups while a block is too large and the groups are too few.
        let mut outer = Vec::from_iter(survey.long.iter().rev());
        let in_block = |outer: &[&Axis], axis: &&Axis| {
            is_free(axis) && outer.iter().all(|own| own.var != axis.var)
        };
        let block = |outer: &[&Axis]| {
            let sizes = survey
                .short
                .iter()
                .map(|axes| points(axes.iter().filter(|axis| in_block(outer, axis))));
            sizes.max().unwrap_or(1)
        };
        for axis in survey.parallel.iter().filter(|axis| !is_long(axis.extent)).filter(is_free) {
            let is_few = points(outer.iter().copied()) < 8 * survey.machine.processors;
            if is_few && outer.len() < 3 && block(&outer) / axis.length() >= ITEMS / 2 {
                outer.push(axis);
            }
        }
        let is_light =
            !survey.has_reductions && !survey.has_recurrences && survey.ambition == Ambition::Full;
        let copies = Copies::find(draft, survey);
        // Where the statements differ in their points, a smaller one would leave a large group half idle.
        let sizes = survey
            .short
            .iter()
            .map(|axes| points(axes.iter().filter(|axis| in_block(&outer, axis))));
        let is_uneven = !is_light
            && copies.is_none()
            && block(&outer) <= ITEMS / 4
            && sizes.into_iter().any(|size| size > 1 && size < block(&outer));
        if is_uneven && draft.with_producers(&survey.statements).len() == draft.plan.stages.len() {
            draft.emit("group_size", vec![(ITEMS / 4).into()], Vec::new())?;
        }
        if is_uneven {
            operands::pass_small_tables(draft, survey)?;
        }
        let wanted = match &copies {
            None if is_uneven => ITEMS / 2,
            Some(copies) => copies.points.max(16 * ITEMS * IN_FLIGHT),
            None if is_light => ITEMS * self.scaled(IN_FLIGHT).min(8),
            None => ITEMS,
        };
        let mut left = (wanted / block(&outer)).max(1);
        let share = |(at, axis): (usize, &&'s Axis)| {
            let count = match survey.long.len().saturating_sub(at) {
                0 => 1,
                1 => left,
                _ => left.min(round_up(axis.typical)),
            };
            left /= count;
            (*axis, count)
        };
        let lengths = Vec::from_iter(outer.iter().enumerate().map(share));
        for ((axis, count), tag) in lengths.iter().zip(outer_tags(&lengths, i64::MAX)) {
            draft.tile(&survey.statements, axis, tag, &[(*count, LocalAuto)])?;
        }
        let spread = |axes: &Vec<Axis>| {
            let own = axes.iter().filter(|axis| in_block(&outer, axis));
            own.map(|axis| (axis.name.clone(), LocalAuto)).collect()
        };
        draft.tag_each(
            survey.statements.iter().copied().zip(survey.short.iter().map(spread)).collect(),
        )?;
        copies.map_or(Ok(()), |copies| copies.keep(draft, survey))
    }
}
