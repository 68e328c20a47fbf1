//! Places the fewest barriers that separate every conflict between the work items of a group.

use super::nest::{Entry, Nest, What, shared_depth};
use crate::plan::{Plan, may_meet, plainly_miss, primed};
use crate::tree::{Barrier, Holds, Role, Space, Storage};
use kernel_ir::{Aff, ArrayId, Cond, Op, Subscript, Tag, Var};
use std::collections::BTreeMap;

/// Stage `first` must finish on every work item before stage `second` starts.
pub struct Need {
    pub first: usize,
    pub second: usize,
    /// The depth of the loop whose later iteration `second` is in, if not the same one.
    pub carried: Option<usize>,
    pub barrier: Barrier,
}

struct CellAccess {
    entry: usize,
    stage: usize,
    writes: bool,
    atomic: Option<Op>,
    unordered: Option<usize>,
    cond: Cond,
    place: Vec<Option<Aff>>,
}

impl CellAccess {
    fn may_clash(&self, other: &CellAccess, launches: &[usize]) -> bool {
        let commute = self.atomic.is_some() && self.atomic == other.atomic;
        (self.writes || other.writes)
            && !commute
            && launches[self.entry] == launches[other.entry]
            && !plainly_miss(&self.place, &other.place)
    }
}

pub fn place(plan: &Plan, nest: &mut Nest, storage: &BTreeMap<ArrayId, Storage>) {
    let mut accesses: BTreeMap<ArrayId, Vec<CellAccess>> = BTreeMap::new();
    for (entry, at) in
        nest.entries.iter().enumerate().filter_map(|(n, entry)| Some((n, entry.stage()?)))
    {
        if nest.grids.grids[nest.grids.of_stage[at]].items.as_constant() == Some(1) {
            continue;
        }
        for site in plan.stages[at].sites() {
            let (id, stored) = (site.access.array, storage.get(&site.access.array));
            if plan.arrays[id.0].is_read_only() || stored.is_some_and(Storage::is_in_items) {
                continue;
            }
            let place = if stored.is_some() { &site.access.cell } else { &site.access.subscripts };
            let place = place.iter().map(|index| Subscript::known(index).cloned()).collect();
            let cond = nest.instances(&plan.stages[at], at) & site.cond.clone();
            let new = CellAccess {
                entry,
                stage: at,
                writes: site.writes,
                atomic: site.update(),
                unordered: site.unordered,
                cond,
                place,
            };
            let known = accesses.entry(id).or_default();
            let same = |old: &CellAccess| {
                (old.writes, old.atomic, old.unordered) == (new.writes, new.atomic, new.unordered)
                    && old.place == new.place
                    && old.cond == new.cond
            };
            if !known.iter().rev().take_while(|old| old.entry == entry).any(same) {
                known.push(new);
            }
        }
    }
    let launches = nest.launches();
    let mut needs = Vec::new();
    for (id, accesses) in &accesses {
        let conflicts = Conflicts { plan, nest, id: *id, storage: storage.get(id) };
        let accesses = conflicts.without_harmless_repeats(accesses, &launches);
        for first in &accesses {
            for second in accesses.iter().filter(|second| first.may_clash(second, &launches)) {
                conflicts.find(first, second, &mut needs);
            }
        }
    }
    satisfy(nest, needs);
}

struct Conflicts<'a> {
    plan: &'a Plan<'a>,
    nest: &'a Nest,
    id: ArrayId,
    storage: Option<&'a Storage>,
}

impl Conflicts<'_> {
    /// Asks once, for an access that many statements make, whether another work item can meet it.
    fn without_harmless_repeats<'t>(
        &self,
        all: &'t [CellAccess],
        launches: &[usize],
    ) -> Vec<&'t CellAccess> {
        let nest = self.nest;
        let mut kinds: BTreeMap<_, Vec<&CellAccess>> = BTreeMap::new();
        for access in all {
            let site = (launches[access.entry], nest.placed[access.stage].items.item());
            kinds
                .entry((&access.place, access.writes, site, &access.cond))
                .or_default()
                .push(access);
        }
        let meets = |a: &CellAccess, b: &CellAccess| {
            launches[a.entry] == launches[b.entry]
                && (a.writes || b.writes)
                && !self.plan.solver.is_empty(&self.on_two_items(a, b))
        };
        let matters = |kind: &&Vec<&CellAccess>| {
            kind.len() <= 2 || kinds.values().any(|other| meets(kind[0], other[0]))
        };
        let mut kept: Vec<&CellAccess> =
            kinds.values().filter(matters).flatten().copied().collect();
        kept.sort_by_key(|access| std::ptr::from_ref(*access));
        kept
    }

    /// The variables that have one value in all of a group's run of a launch.
    fn fixed(&self, access: &CellAccess) -> Vec<Var> {
        let (nest, path) = (self.nest, &self.nest.entries[access.entry].path);
        let host = path[..nest.host_depth(path)].iter().map(|id| &nest.loops[*id]);
        let groups = &nest.grids.grids[nest.grids.of_stage[access.stage]].groups;
        host.chain(groups).map(|each| each.var).collect()
    }

    /// Where two work items of one group make the accesses to one place.
    fn on_two_items(&self, first: &CellAccess, second: &CellAccess) -> Cond {
        let fixed = self.fixed(first);
        let prime = primed(self.plan, &fixed);
        let item = |access: &CellAccess| self.nest.placed[access.stage].items.item();
        Cond::all([
            may_meet(&first.place, &second.place, &prime),
            !Cond::equal(item(first), item(second).substitute(&prime)),
            first.cond.clone(),
            second.cond.substitute(&prime),
        ])
    }

    /// Whether both stages number their work items alike, and each digit is an axis of the cell.
    fn plainly_on_one_item(&self, first: &CellAccess, second: &CellAccess) -> bool {
        let [left, right] =
            [first, second].map(|access| &self.nest.placed[access.stage].items.fields);
        let is_axis = |a: Var, b: Var| {
            let axis = (&Some(Aff::from(a)), &Some(Aff::from(b)));
            first.place.iter().zip(&second.place).any(|pair| pair == axis)
        };
        left.len() == right.len()
            && left.iter().zip(right).all(|(a, b)| {
                (a.stride, &a.offset, a.digits.len()) == (b.stride, &b.offset, b.digits.len())
                    && a.offset == Aff::ZERO
                    && a.digits.iter().zip(&b.digits).all(|(a, b)| a.1 == b.1 && is_axis(a.0, b.0))
            })
    }

    /// The solver is asked only about rounds, which can make a buffer local that no two items share.
    fn stays_on_one_item(&self, first: &CellAccess, second: &CellAccess) -> bool {
        let has_rounds = |access: &CellAccess| self.nest.placed[access.stage].rounds.is_some();
        self.plainly_on_one_item(first, second)
            || has_rounds(first) && self.plan.solver.is_empty(&self.on_two_items(first, second))
    }

    fn find(&self, first: &CellAccess, second: &CellAccess, needs: &mut Vec<Need>) {
        let Conflicts { plan, nest, .. } = self;
        let path = &nest.entries[first.entry].path;
        let shared = &path[..shared_depth(path, &nest.entries[second.entry].path)];
        let host = nest.host_depth(shared);
        let carrying =
            (host..shared.len()).filter(|depth| nest.loops[shared[*depth]].tag != Tag::Vector);
        let mut levels: Vec<Option<usize>> = carrying.map(Some).collect();
        if let Some(count) = first.unordered.and(second.unordered)
            && let Role::Statement { indices, .. } = &plan.stages[first.stage].role
            && first.stage == second.stage
        {
            let is_ordered = |var| indices[..count].iter().any(|index| index.mentions(var));
            levels.retain(|level| {
                level.is_some_and(|depth| is_ordered(nest.loops[shared[depth]].var))
            });
        }
        levels.extend((first.entry < second.entry).then_some(None));
        let global = self.storage.is_none_or(|storage| storage.space == Space::Global);
        let is_value = plan
            .buffers
            .get(&self.id)
            .is_some_and(|buffer| matches!(buffer.holds, Holds::Value { .. }));
        match self.storage.filter(|_| is_value && !global) {
            // A buffer is local because other work items read it: the solver need not be asked.
            Some(storage) => levels.retain(|level| match level {
                None => first.writes && !self.stays_on_one_item(first, second),
                Some(depth) => !first.writes && depth + 1 == storage.depth,
            }),
            None if levels.is_empty() => {}
            None => {
                let vars: Vec<Var> = shared.iter().map(|id| nest.loops[*id].var).collect();
                let (fixed, conflict) = (self.fixed(first), self.on_two_items(first, second));
                let prime = primed(plan, &fixed);
                if levels.len() > 1 && plan.solver.is_empty(&conflict) {
                    return;
                }
                let later = |var: Var| Aff::from(var).substitute(&prime);
                levels.retain(|level| {
                    let equal = vars[..level.unwrap_or(vars.len())]
                        .iter()
                        .map(|var| Cond::equal(*var, later(*var)));
                    let step = level.map(|depth| match nest.loops[shared[depth]].descending {
                        true => Cond::less(later(vars[depth]), vars[depth]),
                        false => Cond::less(vars[depth], later(vars[depth])),
                    });
                    !plan.solver.is_empty(&Cond::all(equal.chain(step).chain([conflict.clone()])))
                });
            }
        }
        let verb = |access: &CellAccess| if access.writes { "write" } else { "read" };
        let reason = format!(
            "work items {} `{}`, then others {} it",
            verb(first),
            plan.name(self.id),
            verb(second)
        );
        needs.extend(levels.into_iter().map(|carried| Need {
            first: first.stage,
            second: second.stage,
            carried,
            barrier: Barrier { global, reason: reason.clone() },
        }));
    }
}

impl Nest {
    pub fn entry_of(&self, stage: usize) -> usize {
        self.entries.iter().position(|entry| entry.stage() == Some(stage)).unwrap_or(0)
    }

    /// A barrier that every work item passes between the two stages.
    pub fn separator(&self, first: usize, second: usize, carried: Option<usize>) -> Option<usize> {
        let (from, to) = (self.entry_of(first), self.entry_of(second));
        let encloses = |n: usize, entry: usize| {
            let Entry { path, what } = &self.entries[n];
            matches!(what, What::Barrier(_))
                && self.entries[entry].path.starts_with(path)
                && carried.is_none_or(|depth| path.len() > depth)
        };
        match carried {
            None => (from + 1..to).find(|n| encloses(*n, from) || encloses(*n, to)),
            Some(_) => (from + 1..self.entries.len())
                .find(|n| encloses(*n, from))
                .or((0..to).find(|n| encloses(*n, to))),
        }
    }
}

/// Each missing barrier goes as late as it can, where it also serves the most later needs.
pub fn satisfy(nest: &mut Nest, mut needs: Vec<Need>) {
    let depth = |nest: &Nest, need: &Need| match need.carried {
        Some(depth) => depth + 1,
        None => shared_depth(
            &nest.entries[nest.entry_of(need.first)].path,
            &nest.entries[nest.entry_of(need.second)].path,
        ),
    };
    needs.sort_by_cached_key(|need| {
        (std::cmp::Reverse(depth(nest, need)), need.carried.is_some(), nest.entry_of(need.second))
    });
    for need in needs {
        match nest
            .separator(need.first, need.second, need.carried)
            .map(|at| &mut nest.entries[at].what)
        {
            Some(What::Barrier(barrier)) => barrier.global |= need.barrier.global,
            _ => {
                let (depth, second) = (depth(nest, &need), nest.entry_of(need.second));
                let path = nest.entries[second].path[..depth].to_vec();
                nest.entries.insert(
                    nest.start_of_child(second, depth),
                    Entry { path, what: What::Barrier(need.barrier) },
                );
            }
        }
    }
}
