//! The numbers of the hardware that schedules are made for. They decide speed, never results.

/// One kind of processor. A CPU's core counts as one work item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Machine {
    /// As it would stand in a sentence.
    pub name: &'static str,
    pub is_gpu: bool,
    /// The most work items in a group.
    pub group_items: i64,
    /// The work items that run in step.
    pub subgroup_items: i64,
    /// The newest matrix instructions that it has, by their `generation`.
    pub matrix_generation: i64,
    /// Whether it has those for teams of subgroups.
    pub has_teams: bool,
    /// The local memory that a group can have and leave room for others.
    pub local_bytes: i64,
    /// What it can have at the most.
    pub most_local_bytes: i64,
    /// What all the banks of local memory serve in one turn.
    pub bank_bytes: i64,
    /// The widest load or store of a work item. On a CPU it is one vector register.
    pub vector_bytes: i64,
    /// All of a work item's registers, of which a CPU counts only those for vectors.
    pub register_bytes: i64,
    /// What it needs of them for addresses, counters and values on their way.
    pub spare_register_bytes: i64,
    pub cache_line_bytes: i64,
    /// The least that is fetched from memory at once.
    pub sector_bytes: i64,
    pub nearest_cache_bytes: i64,
    /// What it can count on of the cache nearest to memory.
    pub last_cache_bytes: i64,
    /// How far ahead of its loads a group may ask the cache for one array.
    pub prefetch_bytes: i64,
    /// How many such requests it can have under way.
    pub prefetch_streams: i64,
    /// What stays at hand of the tables that travel in a kernel's parameters.
    pub constant_cache_bytes: i64,
    /// The multiply-adds that it does in the time that memory takes to bring one byte.
    pub multiply_adds_per_byte: i64,
    /// Multiprocessors or cores.
    pub processors: i64,
    /// The work items, the groups and the bytes of registers that a processor holds at once.
    pub resident_items: i64,
    pub resident_groups: i64,
    pub resident_register_bytes: i64,
    pub cycles_per_microsecond: i64,
    /// What a processor does in a cycle: instructions of a subgroup, and turns of its nearest memory.
    pub instructions_per_cycle: i64,
    pub turns_per_cycle: i64,
    /// What the last cache gives one processor in a cycle, and what memory gives them all.
    pub cache_bytes_per_cycle: i64,
    pub memory_bytes_per_cycle: i64,
    /// How long a work item waits for a load from memory. A CPU fetches ahead.
    pub latency_cycles: i64,
    /// The same for one that the nearest cache serves, for a barrier, and for an addition whose result
    /// the next needs, where other work hides some of it.
    pub hit_cycles: i64,
    pub barrier_cycles: i64,
    pub addition_cycles: i64,
    /// The loads that a work item can have under way.
    pub loads_at_once: i64,
    /// The turns that an atomic update of local memory takes.
    pub local_atomic_turns: i64,
    /// How long a work item waits for an atomic update of memory that others may update.
    pub atomic_cycles: i64,
    /// What it takes to start a group, and a launch.
    pub group_cycles: i64,
    pub launch_cycles: i64,
}

const KB: i64 = 1024;

impl Machine {
    /// What every GPU of note offers.
    pub const PORTABLE_GPU: Machine = Machine {
        name: "a portable GPU",
        is_gpu: true,
        group_items: 256,
        subgroup_items: 32,
        matrix_generation: 0,
        has_teams: false,
        local_bytes: 32 * KB,
        most_local_bytes: 32 * KB,
        bank_bytes: 128,
        vector_bytes: 16,
        register_bytes: 256 * 4,
        spare_register_bytes: 32 * 4,
        cache_line_bytes: 128,
        sector_bytes: 32,
        nearest_cache_bytes: 16 * KB,
        last_cache_bytes: 2048 * KB,
        prefetch_bytes: 128 * KB,
        prefetch_streams: 32,
        constant_cache_bytes: 2 * KB,
        multiply_adds_per_byte: 4,
        processors: 40,
        resident_items: 1024,
        resident_groups: 16,
        resident_register_bytes: 256 * KB,
        cycles_per_microsecond: 1750,
        instructions_per_cycle: 4,
        turns_per_cycle: 1,
        cache_bytes_per_cycle: 32,
        memory_bytes_per_cycle: 400,
        latency_cycles: 800,
        hit_cycles: 40,
        barrier_cycles: 40,
        addition_cycles: 2,
        loads_at_once: 32,
        local_atomic_turns: 6,
        atomic_cycles: 0,
        group_cycles: 150,
        launch_cycles: 5000,
    };

    /// NVIDIA's H100 and H200, with the bandwidth of the former.
    pub const HOPPER: Machine = Machine {
        name: "Hopper",
        group_items: 1024,
        matrix_generation: 9,
        has_teams: true,
        local_bytes: 48 * KB,
        most_local_bytes: 200 * KB,
        nearest_cache_bytes: 256 * KB,
        last_cache_bytes: 50 * 1024 * KB,
        processors: 132,
        resident_items: 2048,
        resident_groups: 32,
        memory_bytes_per_cycle: 1700,
        ..Machine::PORTABLE_GPU
    };

    pub const HOPPER_IN_OPENCL: Machine =
        Machine { name: "Hopper through OpenCL", has_teams: false, ..Machine::HOPPER };

    pub const AVX512: Machine = Machine {
        name: "AVX-512",
        is_gpu: false,
        // They take turns on the core.
        group_items: i64::MAX,
        subgroup_items: 1,
        local_bytes: 48 * KB,
        most_local_bytes: 48 * KB,
        bank_bytes: 64,
        vector_bytes: 64,
        register_bytes: 32 * 64,
        cache_line_bytes: 64,
        sector_bytes: 64,
        nearest_cache_bytes: 32 * KB,
        last_cache_bytes: 16 * 1024 * KB,
        prefetch_bytes: 4 * KB,
        prefetch_streams: 32,
        constant_cache_bytes: 32 * KB,
        multiply_adds_per_byte: 8,
        processors: 8,
        resident_items: 1,
        resident_groups: 1,
        resident_register_bytes: 32 * 64,
        cycles_per_microsecond: 3000,
        instructions_per_cycle: 3,
        turns_per_cycle: 2,
        cache_bytes_per_cycle: 8,
        memory_bytes_per_cycle: 24,
        latency_cycles: 0,
        atomic_cycles: 20,
        group_cycles: 30,
        launch_cycles: 6000,
        ..Machine::PORTABLE_GPU
    };

    pub const AVX2: Machine = Machine {
        name: "AVX2",
        vector_bytes: 32,
        register_bytes: 16 * 32,
        multiply_adds_per_byte: 4,
        ..Machine::AVX512
    };

    pub const NEON: Machine =
        Machine { name: "NEON", vector_bytes: 16, register_bytes: 32 * 16, ..Machine::AVX2 };

    /// The profiles of one kind of device, from the one that offers most.
    pub fn profiles(gpu: bool) -> &'static [Machine] {
        match gpu {
            true => &[Machine::HOPPER, Machine::HOPPER_IN_OPENCL, Machine::PORTABLE_GPU],
            false => &[Machine::AVX512, Machine::AVX2, Machine::NEON],
        }
    }

    /// The profile nearest to a GPU that gives a group this much local memory.
    pub fn gpu_with(local_bytes: i64) -> &'static Machine {
        match local_bytes >= Machine::HOPPER.local_bytes {
            true => &Machine::HOPPER,
            false => &Machine::PORTABLE_GPU,
        }
    }

    /// The profile nearest to the CPU that this process runs on, with the cores that it may use.
    pub fn this_cpu() -> Machine {
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as i64);
        Machine { processors: cores, ..*Machine::this_instruction_set() }
    }

    fn this_instruction_set() -> &'static Machine {
        #[cfg(target_arch = "x86_64")]
        return match is_x86_feature_detected!("avx512f") {
            true => &Machine::AVX512,
            false => &Machine::AVX2,
        };
        #[cfg(not(target_arch = "x86_64"))]
        &Machine::NEON
    }
}
