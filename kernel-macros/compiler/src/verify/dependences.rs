//! Accesses that conflict keep the program's order.

use super::accesses::{At, LeafAccess};
use super::order::{earlier, not_before, races};
use super::repeats::representatives;
use super::storage::conflicting;
use super::{Checker, Outcome};
use crate::tree::{Holds, Space};
use kernel_ir::{ArrayId, Cond, Limit, Program};

/// Paths multiply down a chain of buffers. Past this many, merged ones are tried first.
const FEW_PATHS: usize = 256;
const MOST_PATHS: usize = 1_000_000;

/// An access of the program, as the tree carries it out.
#[derive(Clone)]
pub struct Use<'a> {
    /// The access that reaches the array or its working copy.
    pub access: &'a LeafAccess<'a>,
    /// If a producer makes it: each store to a buffer and the load that takes the value on.
    pub hops: Vec<(&'a LeafAccess<'a>, &'a LeafAccess<'a>)>,
    /// Whether each hop stands for all the loads of that buffer in its leaf, at any element. That
    /// relates more instances than any one path does, so what holds for it holds for them all.
    pub is_merged: bool,
    /// The transfer through which an access to a working copy takes effect on the argument.
    pub transfer: Option<&'a LeafAccess<'a>>,
}

/// A use as the first or second of a pair. The first has the even copies of the variables.
#[derive(Clone, Copy)]
pub struct Side<'u, 'a> {
    pub of: &'u Use<'a>,
    side: u32,
}

impl<'a> Side<'_, 'a> {
    fn copy(self, position: usize) -> u32 {
        self.side + 2 * position as u32
    }

    pub fn access(self) -> At<'a> {
        self.of.access.at(self.side)
    }

    /// The access of the statement that the value is for.
    pub fn consumer(self) -> At<'a> {
        let hops = &self.of.hops;
        hops.last().map_or(self.access(), |(_, load)| load.at(self.copy(hops.len())))
    }

    fn transfer(self) -> Option<At<'a>> {
        self.of.transfer.map(|transfer| transfer.at(self.copy(self.of.hops.len() + 1)))
    }
}

impl<'a> Checker<'a> {
    pub(super) fn dependences(&self, array: ArrayId) -> Outcome {
        if self.tree.arrays[array.0].is_read_only() {
            return Ok(());
        }
        let has_many_paths = self.uses(array, false).nth(FEW_PATHS).is_some();
        if !has_many_paths || self.uses_keep_order(array, true).is_err() {
            self.uses_keep_order(array, false)?;
        }
        self.no_stray_races(array)?;
        if self.tree.arrays[array.0].is_temporary() {
            self.staged_reads_are_set(array)
        } else {
            Ok(())
        }
    }

    fn uses_keep_order(&self, array: ArrayId, is_merged: bool) -> Outcome {
        let list = |array| {
            let uses = Vec::from_iter(self.uses(array, is_merged).take(MOST_PATHS + 1));
            if uses.len() > MOST_PATHS {
                Limit::exceeded(format!(
                    "the values of `{}` pass the limit of {MOST_PATHS} paths through staged buffers",
                    self.name(array)
                ));
            }
            uses
        };
        let mut outside = list(array);
        for copy in self.tree.buffers.keys().filter(|copy| self.original(**copy) == array) {
            let inside = list(*copy);
            // They reach the array within their launch, where nothing else can tell when.
            if let Some(Holds::Updates(..)) = self.holds(*copy) {
                outside.extend(inside);
                continue;
            }
            self.keep_order(&inside, self.space(*copy), false)?;
            outside.extend(inside.into_iter().flat_map(|each| self.effects(each)));
        }
        self.keep_order(&outside, self.space(array), true)
    }

    fn uses(&self, array: ArrayId, is_merged: bool) -> impl Iterator<Item = Use<'a>> {
        let accesses = self.accesses(array).iter().filter(|access| !access.is_transfer());
        let start = |access| Use { access, hops: Vec::new(), is_merged, transfer: None };
        let mut open: Vec<Use> = accesses.rev().map(start).collect();
        std::iter::from_fn(move || {
            loop {
                let each = open.pop()?;
                let last = each.hops.last().map_or(each.access, |(_, load)| load);
                if last.nest.statement().is_some() {
                    return Some(each);
                }
                for store in self.products(last) {
                    // A value that comes round to a buffer again is refused with that buffer.
                    if each.hops.iter().any(|(earlier, _)| earlier.array() == store.array()) {
                        continue;
                    }
                    let all = self.accesses(store.array()).iter();
                    let mut loads = Vec::from_iter(all.filter(|access| !access.site.writes));
                    loads.dedup_by(|a, b| is_merged && a.nest.id == b.nest.id);
                    for load in loads {
                        let mut longer = each.clone();
                        longer.hops.push((store, load));
                        open.push(longer);
                    }
                }
            }
        })
    }

    /// When an access to a working copy counts for everything outside that copy.
    fn effects(&self, each: Use<'a>) -> Vec<Use<'a>> {
        let (site, traffic) = (&each.access.site, self.traffic(each.access.array()));
        let mut transfers = Vec::new();
        if site.writes {
            transfers.extend(traffic.copied_out.into_iter().map(Some));
        }
        if !site.writes || site.atomic.is_some() {
            transfers.extend(traffic.copied_in.into_iter().map(Some));
            if !self.is_copied_in(each.access) {
                transfers.push(None);
            }
        }
        transfers.into_iter().map(|transfer| Use { transfer, ..each.clone() }).collect()
    }

    /// With `on_original`, the uses are taken as they affect the program's own array; without, as
    /// they meet within one instance of a working copy.
    fn keep_order(&self, uses: &[Use<'a>], space: Space, on_original: bool) -> Outcome {
        let lists = representatives(self.program, uses);
        lists.iter().try_for_each(|list| self.pairs_keep_order(list, space, on_original))
    }

    fn pairs_keep_order(&self, uses: &[&Use<'a>], space: Space, on_original: bool) -> Outcome {
        let writers: Vec<&Use> = uses.iter().copied().filter(|u| u.access.site.writes).collect();
        for first in uses {
            let others = if first.access.site.writes { uses } else { &writers };
            for second in others {
                if first.access.plainly_misses(second.access)
                    || plainly_in_order(self.program, first, second)
                {
                    continue;
                }
                let (first, second) = (Side { of: first, side: 0 }, Side { of: second, side: 1 });
                self.keeps_order(first, second, space, on_original)?;
            }
        }
        Ok(())
    }

    fn keeps_order(
        &self,
        first: Side<'_, 'a>,
        second: Side<'_, 'a>,
        space: Space,
        on_original: bool,
    ) -> Outcome {
        let (a, b) = (first.access(), second.access());
        let redirected =
            |at: At| on_original && matches!(self.holds(at.access.array()), Some(Holds::Copy(_)));
        if a.access.commutes_with(b.access) && !redirected(a) && !redirected(b) {
            return Ok(());
        }
        let is_direct = |side: Side| side.of.hops.is_empty() && !redirected(side.access());
        let is_free = a.access.nest.id == b.access.nest.id && is_direct(first) && is_direct(second);
        let ordered = a.access.site.unordered.and(b.access.site.unordered).filter(|_| is_free);
        let ways = self.program_order(first.consumer(), second.consumer(), ordered);
        if ways.is_empty() {
            return Ok(());
        }
        let (early, late) = (self.moment(first), self.moment(second));
        let cases = not_before(early, late, space);
        if cases.is_empty() {
            return Ok(());
        }
        let mut given = a.same_element(b);
        if a.access.array() == b.access.array() {
            given = given & if redirected(a) { !a.same_instance(b) } else { a.same_instance(b) };
        }
        let links = || self.links(first) & self.links(second);
        match self.hazard_among(early, late, given, cases, &ways, &links) {
            Some(found) => Err(self.broken_dependence([first, second], [early, late], &found)),
            None => Ok(()),
        }
    }

    /// The access at which a use takes effect.
    fn moment(&self, side: Side<'_, 'a>) -> At<'a> {
        side.transfer().map_or(side.access(), |at| self.outside(at.access).at(at.copy))
    }

    /// Relates the instances that take part in a use.
    fn links(&self, side: Side<'_, 'a>) -> Cond {
        let mut parts = Vec::new();
        for (position, (store, load)) in side.of.hops.iter().enumerate() {
            let (store, load) = (store.at(side.copy(position)), load.at(side.copy(position + 1)));
            if side.of.is_merged {
                let runs = self.variables.cond(&load.access.nest.set, load.copy);
                parts.extend([store.same_instance(load), runs]);
            } else {
                parts.extend([store.same_content(load), load.set(), self.reads_agree(store, load)]);
            }
        }
        if let Some(transfer) = side.transfer() {
            parts.extend([side.access().set(), transfer.same_content(side.access())]);
        }
        Cond::all(parts)
    }

    /// The ways in which one statement's access comes before another's in the program, where
    /// perhaps only so many loops are `ordered`.
    fn program_order(&self, a: At<'a>, b: At<'a>, ordered: Option<usize>) -> Vec<Cond> {
        let (Some((first, left)), Some((second, right))) =
            (a.access.nest.statement(), b.access.nest.statement())
        else {
            return Vec::new();
        };
        let statement = &self.program.statements[first];
        let shared = match first == second {
            true => left.len(),
            false => statement.shared_depth(&self.program.statements[second]),
        };
        let mut ways = Vec::new();
        let mut same = Cond::TRUE;
        let indices = a.affs(&left[..shared]).into_iter().zip(b.affs(&right[..shared]));
        for (each, (left, right)) in statement.domain.loops.iter().zip(indices) {
            ways.push(same.clone() & earlier(each, left.clone(), right.clone()));
            same = same & Cond::equal(left, right);
        }
        ways.truncate(ordered.unwrap_or(shared));
        if (first, a.access.turn) < (second, b.access.turn) {
            ways.push(same);
        }
        ways
    }

    /// Producers and transfers may reach more than the program does, and must not race there.
    pub(super) fn no_stray_races(&self, array: ArrayId) -> Outcome {
        if self.accesses(array).iter().all(|access| access.nest.statement().is_some()) {
            return Ok(());
        }
        for (a, b) in conflicting(self.accesses(array)) {
            let is_stray = [a, b].iter().any(|at| at.access.nest.statement().is_none());
            if is_stray && !a.access.commutes_with(b.access) {
                self.no_race(a, b, races(a, b, self.space(array)), || a.same_location(b))?;
            }
        }
        Ok(())
    }
}

/// Whether two statements run one after the other, in the program and in the tree alike. Most
/// pairs in a long kernel do, and need no set built.
fn plainly_in_order(program: &Program, a: &Use, b: &Use) -> bool {
    let (first, second) = (a.access.nest, b.access.nest);
    let (Some((earlier, _)), Some((later, _))) = (first.statement(), second.statement()) else {
        return false;
    };
    let alone = first.launch.groups.is_empty()
        && first.map.fields.is_empty()
        && second.map.fields.is_empty();
    earlier != later
        && (earlier < later) == (first.id < second.id)
        && a.transfer.is_none()
        && b.transfer.is_none()
        && (alone || !first.shares_launch(second))
        && first.shared_loops(second) == 0
        && program.statements[earlier].shared_depth(&program.statements[later]) == 0
}
