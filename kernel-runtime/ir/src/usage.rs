//! What one launch asks of a machine, and how long that takes. It decides speed, never results.

use crate::Machine;

/// What a launch can spend most of its time on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Launches,
    Memory,
    LastCache,
    NearestMemory,
    Instructions,
    Atomics,
    Latency,
}

impl Resource {
    pub const ALL: [Resource; 7] = {
        use Resource::*;
        [Launches, Memory, LastCache, NearestMemory, Instructions, Atomics, Latency]
    };

    /// As it would follow "limited by".
    pub fn text(self) -> &'static str {
        match self {
            Resource::Launches => "the cost of launching",
            Resource::Memory => "memory bandwidth",
            Resource::LastCache => "the last cache's bandwidth",
            Resource::NearestMemory => "local memory and the nearest cache",
            Resource::Instructions => "instructions",
            Resource::Atomics => "atomic updates of the same cache lines",
            Resource::Latency => "latency",
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub groups: f64,
    pub items: f64,
    pub local_bytes: f64,
    /// Of one work item.
    pub register_bytes: f64,
    /// For each group, the instructions of its subgroups, and those of them that are arithmetic.
    pub instructions: f64,
    pub arithmetic: f64,
    /// For each group, the turns of local memory and of the nearest cache.
    pub turns: f64,
    /// For each group, the bytes to and from the last cache.
    pub cache_bytes: f64,
    /// The cycles that a work item waits, one wait after another.
    pub waits: f64,
    /// For the whole launch.
    pub memory_bytes: f64,
    /// What moves to or from memory again, having left the caches.
    pub repeated_bytes: f64,
    /// The most atomic updates that one cache line takes.
    pub contention: f64,
}

/// In cycles.
#[derive(Clone, Copy, Debug, Default)]
pub struct Time {
    pub cycles: f64,
    /// What the same bytes and arithmetic would take if nothing else cost anything.
    pub floor: f64,
    /// What each of [`Resource::ALL`] would take alone.
    pub alone: [f64; Resource::ALL.len()],
}

/// A subgroup that has a processor to itself starts an instruction this often.
const CYCLES_BETWEEN_INSTRUCTIONS: f64 = 3.0;
const CYCLES_FOR_AN_ATOMIC: f64 = 2.0;

impl Usage {
    fn subgroups(&self, machine: &Machine) -> f64 {
        (self.items / machine.subgroup_items as f64).ceil().max(1.0)
    }

    /// The groups that a processor holds at once.
    pub(crate) fn resident(&self, machine: &Machine) -> f64 {
        let items = self.subgroups(machine) * machine.subgroup_items as f64;
        let by_items = machine.resident_items as f64 / items;
        let by_registers = machine.resident_register_bytes as f64 / (items * self.register_bytes);
        let by_memory = machine.most_local_bytes as f64 * 1.125 / self.local_bytes;
        let most = machine.resident_groups as f64;
        most.min(by_items).min(by_registers).min(by_memory).floor().max(1.0)
    }

    pub fn time(&self, machine: &Machine) -> Time {
        let (subgroups, processors) = (self.subgroups(machine), machine.processors as f64);
        let each = (self.groups / processors).ceil();
        let waves = (each / self.resident(machine)).ceil();
        let rate = machine.instructions_per_cycle as f64;
        let own = match machine.is_gpu {
            true => self.instructions / subgroups * CYCLES_BETWEEN_INSTRUCTIONS,
            false => 0.0,
        };
        let memory = self.memory_bytes / machine.memory_bytes_per_cycle as f64;
        let launch = machine.launch_cycles as f64;
        let alone = [
            launch,
            memory + self.repeated_bytes / machine.memory_bytes_per_cycle as f64,
            each * self.cache_bytes / machine.cache_bytes_per_cycle as f64,
            each * self.turns / machine.turns_per_cycle as f64,
            each * (self.instructions / rate).max(machine.group_cycles as f64),
            self.contention * CYCLES_FOR_AN_ATOMIC,
            waves * (self.waits + own),
        ];
        // They overlap, but not wholly.
        let (mut sum, mut at) = (0.0, 1);
        while at < alone.len() {
            sum += alone[at] * alone[at] * alone[at] * alone[at];
            at += 1;
        }
        let arithmetic = self.groups * self.arithmetic / (processors * rate);
        Time { cycles: launch + sum.sqrt().sqrt(), floor: launch + memory.max(arithmetic), alone }
    }
}

impl Time {
    /// Adds a launch that runs this many times.
    pub fn add(&mut self, other: &Time, count: f64) {
        self.cycles += count * other.cycles;
        self.floor += count * other.floor;
        self.alone.iter_mut().zip(other.alone).for_each(|(sum, more)| *sum += count * more);
    }

    pub fn limit(&self) -> Resource {
        let all = Resource::ALL.into_iter().zip(self.alone);
        all.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(Resource::Launches, |most| most.0)
    }
}

/// A later schedule must be this much faster by the estimates, which are rough, to be preferred.
pub const MARGIN: f64 = 1.25;

/// The position of the schedule to run, given their cycles in the order of preference.
pub fn preferred(cycles: impl IntoIterator<Item = f64>) -> Option<usize> {
    let all = cycles.into_iter().enumerate();
    all.reduce(|best, next| if next.1 * MARGIN < best.1 { next } else { best }).map(|best| best.0)
}
