//! Lets local and global temporaries take over the memory of those that are dead.

use super::barriers::{Need, satisfy};
use super::nest::{Nest, shared_depth};
use crate::analysis::work_sites;
use crate::plan::Plan;
use crate::tree::{Barrier, Role, Space, Storage};
use kernel_ir::ArrayId;
use std::collections::BTreeMap;

/// Past this much local memory, fitting more groups on a GPU is worth extra barriers.
const SCARCE_BYTES: i64 = super::GPU.local_bytes;

struct Life {
    id: ArrayId,
    /// The stages that access it, in order.
    stages: Vec<usize>,
    /// The entries during which it holds values: whole loops, where it outlives their iterations.
    entries: std::ops::Range<usize>,
}

pub fn share(plan: &Plan, nest: &mut Nest, storage: &mut BTreeMap<ArrayId, Storage>) {
    let mut users: BTreeMap<ArrayId, Vec<(usize, usize)>> = BTreeMap::new();
    for (entry, stage) in
        nest.entries.iter().enumerate().filter_map(|(n, entry)| Some((n, entry.stage()?)))
    {
        for id in plan.stages[stage].arrays() {
            let can_share = |own: &Storage| !own.is_in_items() && own.ring == 1 && own.swizzle == 0;
            if storage.get(&id).is_some_and(can_share) {
                users.entry(id).or_default().push((entry, stage));
            }
        }
    }
    let life = |(id, users): (ArrayId, Vec<(usize, usize)>)| {
        let depth = storage[&id].depth;
        let entries = nest.start_of_child(users[0].0, depth)
            ..nest.end_of_child(users[users.len() - 1].0, depth);
        Life { id, stages: users.into_iter().map(|user| user.1).collect(), entries }
    };
    let mut lives: Vec<Life> = users.into_iter().map(life).collect();
    lives.sort_by_key(|life| life.entries.start);

    let launches = nest.launches();
    let size = |id: ArrayId| storage[&id].constant_strides().map(|(_, size)| size);
    let allot = |add_barriers: bool| {
        let mut slots: Vec<Vec<&Life>> = Vec::new();
        for life in &lives {
            let space = storage[&life.id].space;
            let follows = |old: &Life| {
                let (last, first) = (old.stages[old.stages.len() - 1], life.stages[0]);
                let later_launch = launches[old.entries.end - 1] != launches[life.entries.start];
                storage[&old.id].space == space
                    && plan.arrays[old.id.0].ty == plan.arrays[life.id.0].ty
                    && old.entries.end <= life.entries.start
                    && (later_launch
                        || space == Space::Local
                            && (add_barriers || nest.separator(last, first, None).is_some()))
            };
            // The slot that has to grow the least, and of those the smallest.
            let fit = |slot: &Vec<&Life>| {
                let held = slot.iter().filter_map(|old| size(old.id)).max().unwrap_or(0);
                ((size(life.id).unwrap_or(0) - held).max(0), held)
            };
            let last = |at: &usize| slots[*at][slots[*at].len() - 1];
            let in_place =
                (0..slots.len()).find(|at| overwrites(plan, nest, storage, last(at), life));
            let free = || (0..slots.len()).filter(|at| follows(last(at)));
            match in_place.or_else(|| free().min_by_key(|at| fit(&slots[*at]))) {
                Some(at) => slots[at].push(life),
                None => slots.push(vec![life]),
            }
        }
        slots
    };
    let local_bytes = |slots: &[Vec<&Life>]| {
        let bytes = |life: &&Life| {
            size(life.id).unwrap_or(0).saturating_mul(plan.arrays[life.id.0].ty.bytes() as i64)
        };
        let local = slots.iter().filter(|slot| storage[&slot[0].id].space == Space::Local);
        local.filter_map(|slot| slot.iter().map(bytes).max()).fold(0, i64::saturating_add)
    };
    let mut slots = allot(false);
    if local_bytes(&slots) > SCARCE_BYTES {
        slots = std::cmp::min_by_key(slots, allot(true), |slots| local_bytes(slots));
    }

    let mut needs = Vec::new();
    for (number, slot) in slots.iter().enumerate() {
        for (at, old) in slot.iter().enumerate() {
            let same_launch =
                |new: &&&Life| launches[new.entries.start] == launches[old.entries.start];
            for new in slot[at + 1..]
                .iter()
                .filter(same_launch)
                .filter(|_| storage[&old.id].space == Space::Local)
            {
                needs.extend(hand_over(plan, nest, old, new));
            }
            storage.entry(old.id).and_modify(|stored| stored.slot = plan.arrays.len() + number);
        }
    }
    satisfy(nest, needs);
}

/// Whether the stage that fills `new` is the last to read `old`, each cell just as it replaces it.
fn overwrites(
    plan: &Plan,
    nest: &Nest,
    storage: &BTreeMap<ArrayId, Storage>,
    old: &Life,
    new: &Life,
) -> bool {
    let [.., before, last] = old.stages[..] else { return false };
    let (from, to) = (&storage[&old.id], &storage[&new.id]);
    let path = |stage| &nest.entries[nest.entry_of(stage)].path;
    let alone = |other| shared_depth(path(other), path(last)) <= to.depth;
    let alike = last == new.stages[0]
        && matches!(plan.stages[last].role, Role::Fill)
        && to.space == Space::Local
        && from.has_cells_of(to)
        && plan.arrays[old.id.0].ty == plan.arrays[new.id.0].ty
        && alone(before)
        && new.stages[1..].iter().all(|later| alone(*later))
        && nest.separator(before, last, None).is_some();
    alike && {
        let mut sites = work_sites(&plan.stages[last].work);
        sites.retain(|site| [old.id, new.id].contains(&site.access.array));
        sites.iter().all(|site| {
            site.writes == (site.access.array == new.id) && site.access.cell == sites[0].access.cell
        })
    }
}

/// The barriers between two users of one memory, on the way round a shared loop too.
fn hand_over(plan: &Plan, nest: &Nest, old: &Life, new: &Life) -> Vec<Need> {
    let need = |from: &Life, first: usize, to: &Life, carried| {
        let reason =
            format!("`{}` takes over the memory of `{}`", plan.name(to.id), plan.name(from.id));
        let barrier = Barrier { global: false, reason };
        Need { first, second: to.stages[0], carried, barrier }
    };
    let path = &nest.entries[old.entries.start].path;
    let shared = shared_depth(path, &nest.entries[new.entries.start].path);
    // A barrier after the last user may be in a loop that never runs, so each user has its need.
    let users = old.stages.iter().rev().filter(|stage| **stage != new.stages[0]);
    let mut needs = Vec::from_iter(users.map(|stage| need(old, *stage, new, None)));
    if shared > nest.host_depth(path) {
        needs.push(need(new, new.stages[new.stages.len() - 1], old, Some(shared - 1)));
    }
    needs
}
