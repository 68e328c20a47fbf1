//! What a load or a store costs, in each kind of memory.

use super::nest::{Kind, Level, Loops, Meter};
use super::operations::{Value, key};
use crate::analysis::free_vars;
use crate::transform::{axes_in_memory, constant_bytes};
use crate::tree::Space;
use kernel_ir::estimate::{Axis, Kind as Direction, Traffic};
use kernel_ir::{Access, Aff, Atom, Bound, Subscript};

/// The instructions that check a subscript.
const CHECK: f64 = 4.0;

/// How far a step of each loop moves a subscript, away from where it clamps or wraps.
fn steps<'m>(meter: &'m Meter, index: &Aff) -> Vec<(&'m Level, i64)> {
    let mut steps: Vec<(&Level, i64)> = Vec::new();
    for (atom, factor) in index.terms() {
        let inner = match atom {
            Atom::Var(var) => {
                steps.extend(meter.level_of(*var).map(|level| (level, factor.saturating_abs())));
                continue;
            }
            Atom::Floor(inner, _) => inner,
            Atom::Product { by, .. } => by,
        };
        for step in self::steps(meter, inner) {
            let is_new = index.coefficient(step.0.var) == 0;
            steps.extend((is_new && steps.iter().all(|old| old.0.id != step.0.id)).then_some(step));
        }
    }
    steps.sort_by_key(|step| step.1);
    steps
}

impl Meter<'_> {
    pub fn access(&mut self, access: &Access, direction: Direction) -> Value {
        let mut value = Value { key: key((access.array, direction as u8)), ..Value::default() };
        let mut by_axis = Vec::new();
        for subscript in &access.subscripts {
            let own = match subscript {
                Subscript::Checked(index) => self.value(index, false),
                Subscript::Proved(index) => {
                    Value { loops: self.loops_of(index), key: key(index), hops: 0 }
                }
            };
            by_axis.push(own.loops);
            let (loops, hops) = (value.loops | own.loops, value.hops.max(own.hops));
            value = Value { loops, key: key((value.key, own.key)), hops };
        }
        let storage = self.tree.storage.get(&access.array);
        let space = storage.map_or(Space::Global, |storage| storage.space);
        value.hops += u32::from(space == Space::Global);
        if storage.is_some() {
            self.lives.entry(access.array).or_insert([self.leaves; 2])[1] = self.leaves;
        }
        if !self.computed.insert(value.key) {
            return value;
        }
        let loops = if direction == Direction::Load { value.loops } else { self.everything() };
        let is_fixed = |places: &[Subscript]| {
            let moves =
                |index: &Aff| self.among(self.loops_of(index)).any(|l| l.kind == Kind::Rolled);
            places.iter().all(|place| place.known().is_some_and(|index| !moves(index)))
        };
        let exchange = storage.and_then(|storage| storage.exchange);
        let in_registers = match space {
            _ if exchange.is_some() => direction != Direction::Load,
            Space::Private => {
                is_fixed(&access.cell)
                    && super::stored_bytes(self.tree, access.array)
                        <= 2 * self.machine.register_bytes
            }
            // The device's compiler tries to hold such a table in registers.
            _ => {
                let bytes = constant_bytes(&self.tree.arrays[access.array.0]);
                self.tree.by_value.contains(&access.array)
                    && is_fixed(&access.subscripts)
                    && bytes.is_some_and(|bytes| bytes <= self.machine.register_bytes)
            }
        };
        match space {
            _ if in_registers => {}
            Space::Global if !self.tree.by_value.contains(&access.array) => {
                self.far(access, direction, loops, &by_axis, value.hops);
            }
            _ => self.near(access, direction, loops, space),
        }
        value
    }

    /// The share of an access's unrolled instances that differ, as `a[i + k]` repeats itself.
    fn distinct(&self, access: &Access) -> f64 {
        let share = |index: &Aff| {
            let (mut instances, mut span) = (1.0, 1.0);
            for (level, step) in steps(self, index) {
                if let (Kind::Unrolled, Some(length @ 1..)) = (level.kind, level.length) {
                    (instances, span) =
                        (instances * length as f64, span + (length - 1) as f64 * step as f64);
                }
            }
            (span / instances).min(1.0)
        };
        access.subscripts.iter().filter_map(Subscript::known).map(share).product()
    }

    /// The elements that one instruction of a work item moves.
    fn width(&self, fastest: Option<&Subscript>, bytes: usize, can_merge: bool) -> f64 {
        let Some(index) = fastest.and_then(Subscript::known) else { return 1.0 };
        let most = (self.machine.vector_bytes / bytes as i64).max(1);
        match &steps(self, index)[..] {
            [(level, 1), ..] if level.kind == Kind::Vector => self.vector_lanes(level.loops, bytes),
            [(level, 1), rest @ ..] if level.kind == Kind::Unrolled && can_merge => {
                let all = rest.iter().map(|step| step.1).chain(level.length);
                all.fold(most, num_integer::gcd) as f64
            }
            _ => 1.0,
        }
    }

    /// In local memory, or in a private array that is not in registers.
    fn near(&mut self, access: &Access, direction: Direction, loops: Loops, space: Space) {
        let bytes = self.tree.arrays[access.array.0].ty.bytes();
        let width = self.width(access.cell.last(), bytes, self.machine.is_gpu && self.sharers == 1);
        let is_own = space == Space::Private || self.sharers > 1;
        let lanes = self.among(if is_own { self.everything() } else { loops });
        let lanes =
            lanes.map(|level| if let Kind::Item { lanes, .. } = level.kind { lanes } else { 1 });
        let moved =
            lanes.product::<i64>().min(self.machine.subgroup_items) as f64 * width * bytes as f64;
        let mut turns = (moved / self.machine.bank_bytes as f64).ceil();
        if self.machine.is_gpu {
            // Even one value for a whole subgroup takes a turn for every eight bytes.
            turns = turns.max(width * bytes as f64 / 8.0);
        }
        if direction == Direction::Atomic && space == Space::Local {
            turns *= self.machine.local_atomic_turns as f64;
        }
        let checks = if access.is_checked() { CHECK } else { 0.0 };
        let share = self.distinct(access) / width;
        self.charge(loops, |charge, count| {
            charge.instructions += count * share * (1.0 + checks);
            charge.turns += count * share * turns;
        });
    }

    fn far(
        &mut self,
        access: &Access,
        kind: Direction,
        loops: Loops,
        by_axis: &[Loops],
        hops: u32,
    ) {
        let array = &self.tree.arrays[access.array.0];
        let (bytes, storage) = (array.ty.bytes(), self.tree.storage.get(&access.array));
        let (places, shape, order) = match storage {
            Some(own) => (&access.cell, &own.shape, (0..own.shape.len()).collect()),
            None => (&access.subscripts, &array.shape, axes_in_memory(array)),
        };
        let axis = |at: &usize| match places[*at].known() {
            Some(index) => {
                let mut moving = steps(self, index);
                // A row that starts where data says moves with whatever picks the row.
                let direct = moving.iter().fold(0, |all, step| all | self.only_level(step.0));
                let is_bounded = matches!(places[*at], Subscript::Checked(_));
                let rows = self.among(if is_bounded { self.loops_of(index) & !direct } else { 0 });
                let by_data = rows.filter(|level| !matches!(level.kind, Kind::Rolled));
                let by_data = Vec::from_iter(by_data.map(|level| (level.id, None)));
                let known = moving.drain(..).map(|(level, step)| (level.id, Some(step)));
                let (steps, shifts) = (known.chain(by_data).collect(), [index.constant; 2]);
                Axis { extent: shape[*at].clone(), steps, shifts }
            }
            None => {
                let Subscript::Checked(value) = &places[*at] else {
                    unreachable!("it is not known")
                };
                let (index, offsets) = value.index_and_offsets();
                let mut direct = steps(self, &index);
                let is_free = |var| offsets.iter().all(|each| !free_vars(each, &[]).contains(&var));
                direct.retain(|step| is_free(step.0.var));
                let moving = self.among(by_axis.get(*at).copied().unwrap_or(loops));
                let by_data =
                    moving.filter(|level| direct.iter().all(|step| step.0.id != level.id));
                let known = direct.iter().map(|(level, step)| (level.id, Some(*step)));
                let steps = known.chain(by_data.map(|level| (level.id, None))).collect();
                Axis { extent: Bound::clone(&shape[*at]), steps, shifts: [0; 2] }
            }
        };
        let axes: Vec<Axis> = order.iter().map(axis).collect();
        let width = self.width(order.last().map(|at| &places[*at]), bytes, false);
        let share = self.distinct(access);
        let (count, unknown) = self.repeats(loops);
        let count = count * share / self.vector_lanes(loops, bytes);

        if kind == Direction::Load && self.machine.latency_cycles > 0 {
            // Only a step to another sector has to wait for memory.
            let rolled = self.levels.iter().rfind(|level| level.kind == Kind::Rolled);
            let step = |id| axes.last()?.steps.iter().find(|step| step.0 == id)?.1;
            let misses = match rolled {
                Some(level) if self.only_level(level) & loops == 0 => 0.0,
                Some(level) => step(level.id).map_or(1.0, |step| {
                    (step as f64 * bytes as f64 / self.machine.sector_bytes as f64).min(1.0)
                }),
                None => 1.0,
            };
            let is_table = shape.iter().all(|extent| extent.as_constant().is_some_and(|n| n <= 64));
            let misses = if is_table { 0.0 } else { misses };
            let cycles = f64::from(hops)
                * (self.machine.hit_cycles as f64 + misses * self.machine.latency_cycles as f64);
            let inside = self.among(loops).rev().take_while(|level| level.kind != Kind::Rolled);
            let straight = inside.filter(|level| level.kind == Kind::Unrolled);
            let loads: f64 = straight.filter_map(|level| level.length).map(|n| n as f64).product();
            self.waiting = (self.waiting.0 + loads * share, self.waiting.1.max(cycles));
        }
        let each = if access.is_checked() { 2.0 + CHECK } else { 1.5 };
        self.charge(loops, |charge, count| charge.instructions += count * share * each / width);

        let (array, element_bytes) = (access.array.0, bytes as i64);
        let is_like = |old: &&mut Traffic| {
            (old.array, old.kind, &old.loops) == (array, kind, &unknown)
                && old.axes.iter().zip(&axes).all(|(old, new)| old.steps == new.steps)
        };
        let Some(old) = self.traffic.iter_mut().rev().take(64).find(is_like) else {
            let (loops, item_bytes) = (unknown, self.vector_lanes(loops, bytes) * bytes as f64);
            return self.traffic.push(Traffic {
                array,
                kind,
                element_bytes,
                item_bytes,
                axes,
                count,
                loops,
            });
        };
        old.count += count;
        for (old, new) in old.axes.iter_mut().zip(axes) {
            old.shifts = [old.shifts[0].min(new.shifts[0]), old.shifts[1].max(new.shifts[1])];
        }
    }
}
