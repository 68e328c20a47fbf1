//! Reads a schedule's [`Estimate`] off its loop tree. Nothing here is trusted.

mod accesses;
mod collectives;
mod nest;
mod operations;

use crate::analysis::work_sites;
use crate::code::ALIGNMENT;
use crate::tree::{Launch, Leaf, Node, Pipeline, Role, Rounds, Space, Step, Tile, Tree};
use kernel_ir::estimate::{self, Estimate};
use kernel_ir::{Aff, ArrayId, Bound, DataRead, ExprKind, Machine, Subscript, Tag};
use nest::{Kind, Meter};
use std::collections::BTreeMap;

pub fn estimate(tree: &Tree, machine: &Machine) -> Estimate {
    let (mut meter, mut launches) = (Meter::new(tree, machine), Vec::new());
    meter.host_steps(&tree.steps, &mut launches);
    Estimate { steps: meter.steps, launches, has_teams: meter.has_teams }
}

/// What the chosen arrays take of a group's local memory.
pub fn local_bytes(tree: &Tree, counts: impl Fn(ArrayId) -> bool) -> i64 {
    let mut slots: BTreeMap<usize, i64> = BTreeMap::new();
    for (id, storage) in &tree.storage {
        if storage.space == Space::Local && counts(*id) {
            let slot = slots.entry(storage.slot).or_default();
            *slot = stored_bytes(tree, *id).max(*slot);
        }
    }
    let aligned = |bytes: i64| bytes.saturating_add((-bytes).rem_euclid(ALIGNMENT as i64));
    slots.into_values().map(aligned).fold(0, i64::saturating_add)
}

fn stored_bytes(tree: &Tree, id: ArrayId) -> i64 {
    let elements = tree.storage[&id].constant_strides().map_or(i64::MAX, |(_, elements)| elements);
    elements
        .saturating_mul(tree.storage[&id].ring)
        .saturating_mul(tree.arrays[id.0].ty.bytes() as i64)
}

fn each_leaf<'t>(nodes: &'t [Node], visit: &mut dyn FnMut(&'t Leaf)) {
    for node in nodes {
        match node {
            Node::Leaf(leaf) => visit(leaf),
            _ => each_leaf(node.children(), visit),
        }
    }
}

impl Meter<'_> {
    fn host_steps(&mut self, steps: &[Step], launches: &mut Vec<estimate::Launch>) {
        for step in steps {
            let depth = self.levels.len();
            match step {
                Step::Repeat(each, body) => {
                    self.enter(each, Kind::Host);
                    self.host_steps(body, launches);
                }
                Step::Launch(launch) => launches.push(self.launch(launch)),
            }
            self.levels.truncate(depth);
        }
    }

    fn launch(&mut self, launch: &Launch) -> estimate::Launch {
        launch.groups.iter().for_each(|each| self.enter(each, Kind::Group));
        let ids = |kind| self.levels.iter().filter(|l| l.kind == kind).map(|l| l.id).collect();
        let (repeats, groups) = (ids(Kind::Host), ids(Kind::Group));
        self.nodes(&launch.body);
        self.finish_waiting();

        // Each private array is live from the first leaf that has it to the last.
        let (tree, lives) = (self.tree, std::mem::take(&mut self.lives));
        let live_at = |leaf: usize| {
            let is_live = |(id, life): &(&ArrayId, &[usize; 2])| {
                tree.storage[*id].space == Space::Private && (life[0]..=life[1]).contains(&leaf)
            };
            let live = lives.iter().filter(is_live).map(|(id, _)| stored_bytes(tree, *id));
            live.fold(0, i64::saturating_add)
        };
        let held = lives.values().map(|life| live_at(life[0])).max().unwrap_or(0);
        let wanted =
            held.saturating_add(held / 2).saturating_add(self.machine.spare_register_bytes);
        estimate::Launch {
            repeats,
            groups,
            items: launch.items.clone(),
            local_bytes: local_bytes(tree, |id| lives.contains_key(&id)),
            register_bytes: wanted.min(self.machine.register_bytes),
            charges: std::mem::take(&mut self.charges),
            traffic: std::mem::take(&mut self.traffic),
        }
    }

    fn nodes(&mut self, nodes: &[Node]) {
        for node in nodes {
            let depth = self.levels.len();
            match node {
                Node::Loop(each, body) => self.in_loop(each, &mut |this| this.nodes(body)),
                Node::Items(map, body) => {
                    self.enter_items(map);
                    self.nodes(body);
                }
                Node::Read(read, body) => {
                    let mut entries = None;
                    each_leaf(body, &mut |leaf| {
                        let mut sites = work_sites(&leaf.work).into_iter();
                        entries =
                            entries.take().or_else(|| sites.find_map(|s| self.entries(s.access)));
                    });
                    self.read(read, entries);
                    self.nodes(body);
                }
                Node::Barrier(_) => {
                    self.finish_waiting();
                    self.charge(self.everything(), |charge, count| {
                        charge.waits += count * self.machine.barrier_cycles as f64
                    });
                }
                Node::Pipeline(pipeline, body) => match Rounds::of(body) {
                    Some(rounds) => self.pipeline(pipeline, &rounds),
                    None => self.nodes(body),
                },
                Node::Exchange(array) => self.exchange(*array),
                Node::Matrix(matrix, body) => match Tile::of(matrix, body) {
                    Ok(tile) => self.matrix(matrix, &tile),
                    Err(_) => self.nodes(body),
                },
                Node::Leaf(leaf) => self.leaf(leaf),
                Node::Guard(_, body) | Node::Version(_, body) => self.nodes(body),
            }
            self.levels.truncate(depth);
        }
    }

    /// The fetches of several iterations are under way together, and beside the other work.
    fn pipeline(&mut self, pipeline: &Pipeline, rounds: &Rounds) {
        self.finish_waiting();
        self.wait(self.machine.latency_cycles as f64);
        self.in_loop(rounds.each, &mut |this| {
            this.nodes(rounds.fetches);
            let latency = std::mem::take(&mut this.waiting).1 / (1 + pipeline.ahead).pow(2) as f64;
            this.wait(latency + this.machine.barrier_cycles as f64);
            this.nodes(rounds.rest);
        });
    }

    fn leaf(&mut self, leaf: &Leaf) {
        self.leaves += 1;
        self.computed.clear();
        leaf.work.guards.iter().for_each(|guard| _ = self.value(guard, false));
        for assignment in &leaf.work.assignments {
            if let Role::Accumulate { .. } = leaf.role {
                self.term(&assignment.value);
            } else if !matches!(leaf.role, Role::Start) {
                self.value(&assignment.value, false);
            }
            let kind = assignment.atomic.map_or(estimate::Kind::Store, |_| estimate::Kind::Atomic);
            self.access(&assignment.target, kind);
        }
    }

    /// The extent that a subscript bounded by data is checked against.
    fn entries(&self, access: &kernel_ir::Access) -> Option<Bound> {
        let is_bounded =
            |index: &Subscript| matches!(index, Subscript::Checked(_)) && index.known().is_some();
        let axis = access.subscripts.iter().position(is_bounded)?;
        self.tree.arrays[access.array.0].shape.get(axis).cloned()
    }

    fn read(&mut self, read: &DataRead, entries: Option<Bound>) {
        let mut source = None;
        read.value.walk(&mut |expr| {
            if let ExprKind::Load(access) = &expr.kind
                && let Some(rows) = self.tree.arrays[access.array.0].shape.first()
            {
                let position = access.subscripts[0].known().cloned().unwrap_or(Aff::ZERO);
                source.get_or_insert((position, rows.clone()));
            }
        });
        let (position, rows) = source.unwrap_or((1.into(), 1.into()));
        let entries =
            entries.unwrap_or_else(|| rows.map(&|rows| rows.clone() * estimate::UNKNOWN_ROW));
        self.steps.push(estimate::Step::Read { var: read.var, position, rows, entries });
        let loops = self.value(&read.value, false).loops;
        self.reads.push((read.var, loops));
        self.finish_waiting();
    }

    fn in_loop(&mut self, each: &kernel_ir::Loop, inside: &mut dyn FnMut(&mut Self)) {
        let kind = match each.tag {
            Tag::Vector => Kind::Vector,
            Tag::Unroll => Kind::Unrolled,
            _ => Kind::Rolled,
        };
        if kind == Kind::Rolled {
            self.finish_waiting();
        }
        self.enter(each, kind);
        inside(self);
        if kind == Kind::Rolled {
            self.charge(self.everything(), |charge, count| charge.instructions += 2.0 * count);
            self.finish_waiting();
        }
        self.levels.pop();
    }
}
