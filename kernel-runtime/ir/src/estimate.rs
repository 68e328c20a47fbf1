//! A schedule's time as a formula in the sizes. The compiler ranks its candidates by it, and a launch
//! picks a variant by it. It decides speed, never results. The compiler's `c_library/estimate.c`
//! has the part for CPUs again, and a test compares the two.

use crate::usage::{Time, Usage};
use crate::{Aff, Bound, Machine, Var};
use serde::{Deserialize, Serialize};

/// The length of a row whose bounds come from data, where no array hints at it.
pub const UNKNOWN_ROW: i64 = 32;

/// A position in [`Estimate::steps`], of a loop.
pub type LoopId = usize;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Estimate {
    /// Each may use the variables of those before it.
    pub steps: Vec<Step>,
    pub launches: Vec<Launch>,
    /// Whether it counts on [`Machine::has_teams`].
    pub has_teams: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    /// The steps after it see its variable halfway through, or see the first of its work items, for
    /// which the others wait.
    Loop { var: Var, start: Bound, end: Bound, spread: Spread },
    /// A bound from data, taken to rise evenly to `entries` as `position` goes through `rows`.
    Read { var: Var, position: Aff, rows: Bound, entries: Bound },
}

/// What runs a loop's iterations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Spread {
    Host,
    Groups,
    /// Work items, of which a subgroup has this many.
    Items(i64),
    /// Straight code, of which one instruction covers this many.
    Lanes(i64),
    /// A loop in the work item.
    InTurn,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub repeats: Vec<LoopId>,
    pub groups: Vec<LoopId>,
    pub items: Bound,
    pub local_bytes: i64,
    pub register_bytes: i64,
    pub charges: Vec<Charge>,
    pub traffic: Vec<Traffic>,
}

/// What a group does in each iteration of some loops. The fields are those of [`Usage`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Charge {
    pub loops: Vec<LoopId>,
    pub instructions: f64,
    pub arithmetic: f64,
    pub turns: f64,
    pub waits: f64,
}

/// The accesses to an array in device memory that move alike.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Traffic {
    pub array: usize,
    pub kind: Kind,
    pub element_bytes: i64,
    /// What one instruction moves for a work item.
    pub item_bytes: f64,
    /// From the slowest in memory to the fastest.
    pub axes: Vec<Axis>,
    /// A group's subgroups make it `count` times in each iteration of `loops`.
    pub count: f64,
    pub loops: Vec<LoopId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Load,
    Store,
    Atomic,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Axis {
    pub extent: Bound,
    /// How far each loop moves the subscript, or `None` where data decides.
    pub steps: Vec<(LoopId, Option<i64>)>,
    /// The least and the greatest constant that is added.
    pub shifts: [i64; 2],
}

/// Of the sectors that subscripts from data could reach, the share that they are taken to.
const SCATTER: f64 = 0.25;

/// The iterations that a footprint takes in.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Instruction,
    /// What a group does in one iteration of its loops.
    Iteration,
    Group,
    Launch,
}

struct Evaluation<'a> {
    machine: &'a Machine,
    values: Vec<i64>,
    /// By [`LoopId`].
    loops: Vec<(f64, Spread)>,
}

impl Estimate {
    /// `sizes` go by the numbers of their variables.
    pub fn time(&self, machine: &Machine, sizes: &[i64]) -> Time {
        let mut at = Evaluation { machine, values: sizes.to_vec(), loops: Vec::new() };
        self.steps.iter().for_each(|step| at.take(step));
        let mut time = Time::default();
        for launch in &self.launches {
            time.add(&at.usage(launch).time(machine), at.product(&launch.repeats));
        }
        time
    }
}

impl Evaluation<'_> {
    /// A number that overflows is one at which the launch is refused anyway.
    fn value(&self, bound: &Bound) -> f64 {
        let value = |var: Var| self.values.get(var.0 as usize).copied().unwrap_or(0);
        bound.eval(&value).unwrap_or(i64::MAX) as f64
    }

    fn take(&mut self, step: &Step) {
        let (var, value, each) = match step {
            Step::Loop { var, start, end, spread } => {
                let start = self.value(start);
                let length = (self.value(end) - start).max(0.0);
                let middle = ((length - 1.0) / 2.0).max(0.0).floor();
                let seen = if matches!(spread, Spread::Items(_)) { 0.0 } else { middle };
                (var, start + seen, (length, *spread))
            }
            Step::Read { var, position, rows, entries } => {
                let share = self.value(&position.into()) / self.value(rows).max(1.0);
                (var, (share * self.value(entries)).round(), (1.0, Spread::Host))
            }
        };
        let at = var.0 as usize;
        self.values.resize(self.values.len().max(at + 1), 0);
        self.values[at] = value as i64;
        self.loops.push(each);
    }

    fn product(&self, loops: &[LoopId]) -> f64 {
        loops.iter().map(|id| self.loops[*id].0).product()
    }

    fn iterations(&self, id: LoopId, reach: Reach) -> f64 {
        let (length, spread) = self.loops[id];
        match (spread, reach) {
            (Spread::Host, _)
            | (Spread::Groups, Reach::Instruction | Reach::Iteration | Reach::Group)
            | (Spread::InTurn, Reach::Instruction | Reach::Iteration) => 1.0,
            (Spread::Items(lanes) | Spread::Lanes(lanes), Reach::Instruction) => {
                length.min(lanes as f64).max(1.0)
            }
            _ => length.max(1.0),
        }
    }

    /// How many blocks of `block` bytes the accesses reach.
    fn blocks(&self, traffic: &Traffic, reach: Reach, block: i64) -> f64 {
        let (block, mut stride) = (block as f64, traffic.element_bytes as f64);
        // So many runs, each over this many bytes.
        let (mut runs, mut run) = (1.0, stride);
        let mut extend = |count: f64, step: f64| match step <= run.max(block) {
            true => run += (count - 1.0) * step,
            false => runs *= count,
        };
        let mut whole = 0.0;
        for axis in traffic.axes.iter().rev() {
            let extent = self.value(&axis.extent).max(1.0);
            // The shortest steps make one span of the axis, and the others repeat it.
            let shifts = axis.shifts[1] as f64 - axis.shifts[0] as f64;
            let mut span = if reach == Reach::Instruction { 1.0 } else { shifts + 1.0 };
            let mut joined = 0;
            while let Some((id, Some(step))) = axis.steps.get(joined) {
                let count = self.iterations(*id, reach);
                if count > 1.0 && *step as f64 > span {
                    break;
                }
                (span, joined) = (span + (count - 1.0) * *step as f64, joined + 1);
            }
            extend(span.min(extent), stride);
            let mut scattered = 1.0;
            for (id, step) in &axis.steps[joined..] {
                let count = self.iterations(*id, reach);
                match step.map(|step| step as f64) {
                    Some(step) => extend(count.min((extent / step).ceil()), step * stride),
                    None => scattered *= count,
                }
            }
            extend((scattered * SCATTER).ceil(), f64::INFINITY);
            stride *= extent;
            whole = stride;
        }
        (runs * (run / block).ceil()).min((whole / block).ceil().max(1.0))
    }

    fn usage(&self, launch: &Launch) -> Usage {
        let mut usage = Usage {
            groups: self.product(&launch.groups),
            items: self.value(&launch.items),
            local_bytes: launch.local_bytes as f64,
            register_bytes: launch.register_bytes as f64,
            ..Usage::default()
        };
        for charge in &launch.charges {
            let count = self.product(&charge.loops);
            usage.instructions += count * charge.instructions;
            usage.arithmetic += count * charge.arithmetic;
            usage.turns += count * charge.turns;
            usage.waits += count * charge.waits;
        }
        let mut moved: Vec<(usize, Kind, f64)> = Vec::new();
        let [near, last] = self.evictions(launch, &usage);
        for traffic in &launch.traffic {
            let bytes = self.add_traffic(traffic, launch, &mut usage);
            if near > 0.0 && self.creeps(traffic) {
                let sectors = self.blocks(traffic, Reach::Instruction, self.machine.sector_bytes);
                let each = traffic.count * self.product(&traffic.loops) * sectors;
                let each = each * self.machine.sector_bytes as f64;
                usage.cache_bytes += if traffic.kind == Kind::Load { near * each } else { 0.0 };
                usage.repeated_bytes += (last * each * usage.groups - bytes).max(0.0);
            }
            match moved.iter_mut().find(|each| (each.0, each.1) == (traffic.array, traffic.kind)) {
                Some(each) => each.2 = bytes.max(each.2),
                None => moved.push((traffic.array, traffic.kind, bytes)),
            }
        }
        usage.memory_bytes = moved.iter().map(|each| each.2).sum();
        usage
    }

    /// Whether each work item goes through sectors of its own, in several iterations for each.
    fn creeps(&self, traffic: &Traffic) -> bool {
        let is_slow = |(id, step): &(LoopId, Option<i64>)| {
            let bytes = step.map(|step| step.saturating_mul(traffic.element_bytes));
            self.loops[*id].1 == Spread::InTurn
                && bytes.is_some_and(|bytes| bytes < self.machine.sector_bytes)
        };
        traffic.axes.last().is_some_and(|fastest| fastest.steps.iter().any(is_slow))
    }

    /// The shares of such sectors that leave the nearest and the last cache before their next use.
    fn evictions(&self, launch: &Launch, usage: &Usage) -> [f64; 2] {
        let Machine { is_gpu, cache_line_bytes, processors, .. } = *self.machine;
        let creeping = launch.traffic.iter().filter(|each| is_gpu && self.creeps(each));
        let lines: f64 =
            creeping.map(|each| self.blocks(each, Reach::Iteration, cache_line_bytes)).sum();
        let groups = usage.resident(self.machine).min((usage.groups / processors as f64).ceil());
        let live = (groups * lines * cache_line_bytes as f64).max(1.0);
        let room = [self.machine.nearest_cache_bytes, self.machine.last_cache_bytes / processors];
        room.map(|room| (1.0 - room as f64 / live).max(0.0))
    }

    /// How many groups on one processor load the same sectors at about the same time.
    fn sharers(&self, traffic: &Traffic, launch: &Launch, usage: &Usage) -> f64 {
        let mut steps = traffic.axes.iter().flat_map(|axis| &axis.steps);
        match launch.groups.first() {
            Some(id)
                if self.machine.is_gpu
                    && traffic.kind == Kind::Load
                    && steps.all(|s| s.0 != *id) =>
            {
                let each = self.loops[*id].0 / self.machine.processors as f64;
                each.min(usage.resident(self.machine)).clamp(1.0, 4.0)
            }
            _ => 1.0,
        }
    }

    /// Gives the bytes that it moves to or from memory.
    fn add_traffic(&self, traffic: &Traffic, launch: &Launch, usage: &mut Usage) -> f64 {
        let Machine { is_gpu, cache_line_bytes, sector_bytes, nearest_cache_bytes, .. } =
            *self.machine;
        let bytes = |reach| self.blocks(traffic, reach, sector_bytes) * sector_bytes as f64;
        // Where rows are not aligned, a GPU moves a vector's lanes one by one.
        let (element, lanes) =
            (traffic.element_bytes as f64, traffic.item_bytes / traffic.element_bytes as f64);
        let row = traffic.axes.last().map_or(0.0, |fastest| self.value(&fastest.extent) * element);
        let lanes = if is_gpu && traffic.axes.len() > 1 && row % traffic.item_bytes != 0.0 {
            lanes
        } else {
            1.0
        };
        let count = traffic.count * self.product(&traffic.loops) * lanes;
        let lines = self.blocks(traffic, Reach::Instruction, cache_line_bytes);
        // A GPU hands each work item four bytes in a turn, even if all want the same.
        usage.turns += count * if is_gpu { lines.max(traffic.item_bytes / 4.0) } else { lines };
        let (each, held) = (count * bytes(Reach::Instruction), bytes(Reach::Group));
        let sharers = self.sharers(traffic, launch, usage);
        usage.cache_bytes += 1.0 / sharers
            * match traffic.kind {
                Kind::Store if is_gpu => each,
                Kind::Atomic if is_gpu => 2.0 * each,
                _ if lanes > 1.0 && usage.local_bytes > 0.0 => each,
                _ if held <= nearest_cache_bytes as f64 / 4.0 => held.min(each),
                // What a loop goes over again and again has left the nearest cache by then.
                _ => {
                    let moves = |id| traffic.axes.iter().flat_map(|a| &a.steps).any(|s| s.0 == id);
                    let again = traffic.loops.iter().filter(|id| !moves(**id));
                    each.min(held * again.map(|id| self.loops[*id].0).product::<f64>())
                }
            };
        if traffic.kind != Kind::Atomic {
            return bytes(Reach::Launch);
        }
        // A lone work item needs no atomic instruction.
        if usage.groups * usage.items <= 1.0 {
            return 2.0 * bytes(Reach::Launch);
        }
        usage.waits += count * self.machine.atomic_cycles as f64;
        // Neighbouring elements are updated together, but one element only in turn.
        let is_scattered = traffic.axes.iter().flat_map(|axis| &axis.steps).any(|s| s.1.is_none());
        let is_apart = !is_scattered && self.blocks(traffic, Reach::Instruction, 1) > 16.0;
        let turns = if is_apart { lines } else { self.machine.subgroup_items as f64 };
        let updates = usage.groups * count * turns;
        let lines = self.blocks(traffic, Reach::Launch, cache_line_bytes);
        usage.contention += updates / lines * if is_gpu { 1.0 } else { 20.0 };
        2.0 * bytes(Reach::Launch)
    }
}
