//! A compiled kernel as the runtime receives it, and the calling convention of its sources.
//!
//! # Parameters
//!
//! An [`Entry`] is one function of the source. It takes its [`Entry::params`] in order. `index` is
//! a 32-bit signed integer, or a 64-bit one under [`Flag::Wide`]. On C and ISPC an `index`
//! *parameter* always has 64 bits, whatever the body computes in.
//!
//! | [`Param`] | OpenCL | CUDA | C and ISPC |
//! |---|---|---|---|
//! | `Array` | `__global T *`; `__constant T *` for a `constant` argument | `T *` | `T *` |
//! | `ByValue` | a struct of exactly the array's stored bytes | the same | `const T *` |
//! | `Scratch` | `__global T *` | `T *` | `T *` |
//! | `Scalar` | the value | the value | the value |
//! | `Size`, `Stride` | `index` | `index` | `int64_t` |
//! | `Faults` | `__global uint *` | `unsigned *` | `uint32_t *` |
//! | `FaultBase` | `uint` | `unsigned` | `uint32_t` |
//!
//! Values are laid out as on the host: `bool` is one byte, `f16` and `bf16` are their 16 bits, a
//! complex number is `(re, im)` and a vector is packed. The one exception is a three-lane `Scalar`
//! parameter, which is padded to four lanes. An array that is written overlaps no other, so all
//! pointers may be `restrict`. An empty array's pointer is never read. Without
//! [`Flag::Unaligned`] every pointer is a multiple of [`Launches::alignment`]; with it, of the
//! greatest power of two that divides its element's size.
//!
//! # Groups
//!
//! - OpenCL: the local size is `(items, 1, 1)` and the global size
//!   `(groups[0] * items, groups[1], groups[2])`. A missing axis counts as 1. On every target, the
//!   axes from the third on count as one, of which the third is the fastest digit.
//! - CUDA: an `extern "C" __global__` function, with blocks of `(items, 1, 1)` and a grid of
//!   `groups`. Local memory past [`CUDA_STATIC_SHARED_BYTES`] is *all* dynamic
//!   (`extern __shared__`), and the launch passes `local_bytes`.
//! - C and ISPC: `void NAME(params…, int64_t first, int64_t end)` runs the groups numbered
//!   `first..end`, where a group's number is `g0 + groups[0] * (g1 + groups[1] * g2)`. Ranges may
//!   run at once on several threads. The runtime calls only the exported
//!   `void NAME_call(void *const *args, int64_t first, int64_t end)`, where `args[n]` points to the
//!   value of parameter `n` (for an array, to the pointer) and is aligned to 16 bytes. Local and
//!   private storage may be on the stack.
//!
//! Nothing is launched if `items` or any group count is below 1.
//!
//! # Faults
//!
//! A failed check numbered `n` in [`Launches::faults`] puts `base + n` in the word `*faults`, by
//! any atomic operation that leaves one of the numbers so put. The word starts as 0, and `base` is
//! at least 1.

use crate::estimate::Estimate;
use crate::ranges::IndexRanges;
use crate::{ArrayId, Bound, Count, Program, Type, Var, Vars};
use serde::{Deserialize, Serialize};

/// The most shared memory that a CUDA function may declare statically.
pub const CUDA_STATIC_SHARED_BYTES: usize = 48 * 1024;

/// What follows an entry's name in the C and ISPC function that the runtime calls.
pub const CALL_SUFFIX: &str = "_call";

/// One instance of a kernel, compiled.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spec {
    /// With its final layouts, which all variants share.
    pub program: Program,
    /// At least one serves each kind of device. The first that does is that kind's default, and
    /// the others that do are its tuning candidates.
    pub variants: Vec<Variant>,
    pub tuned: Vec<Tuned>,
}

/// An entry of the kernel's tuning file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tuned {
    /// A position in [`Spec::variants`].
    pub variant: usize,
    /// Whether the file added that variant, which other launches then never choose.
    pub is_extra: bool,
    pub device: String,
    /// In the order of [`Program::sizes`].
    pub sizes: Vec<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Serves {
    Gpu,
    Cpu,
    Both,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Target {
    OpenCl,
    Cuda,
    C,
    Ispc,
}

/// One schedule of a kernel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variant {
    pub serves: Serves,
    /// The directives, as the user could paste them.
    pub script: String,
    /// The vector registers that it was tiled for. A CPU with fewer prefers a later variant.
    pub register_bytes: i64,
    /// Of an automatic schedule. Where every candidate has one, a launch chooses by them.
    pub estimate: Option<Estimate>,
    /// In the order of [`Target::ALL`]: the source, or why that target cannot express the kernel.
    pub sources: [Result<String, String>; 4],
    pub launches: Launches,
}

/// What the host must do to run one variant. Lowering makes it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Launches {
    /// The program's variables, then the schedule's.
    pub vars: Vars,
    pub entries: Vec<Entry>,
    pub steps: Vec<HostStep>,
    pub scratch: Vec<Scratch>,
    /// The outputs to fill with zeros first.
    pub zeroed: Vec<ArrayId>,
    /// A clause for each check on the device: "a subscript of `a` was out of bounds".
    pub faults: Vec<String>,
    pub needs: Needs,
    /// The newest of its matrix instructions, or 0. An older GPU runs their loops instead.
    pub matrix_generation: u32,
    /// The bytes to which the source takes its pointers to be aligned, at most 128; 0 or 1 if it
    /// relies on nothing beyond the element types.
    pub alignment: usize,
    /// What else it takes to be a multiple of what, unless [`Flag::Unaligned`] is set.
    pub multiples: Vec<(Count, i64)>,
    /// What its index arithmetic comes to. The runtime adds each size, stride and length of
    /// storage, and each entry's groups times its items, and refuses what passes 64 bits.
    pub index_ranges: IndexRanges,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Needs {
    pub f64: bool,
    pub atomics64: bool,
}

/// Each finishes before the next starts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum HostStep {
    /// A position in [`Launches::entries`].
    Launch(usize),
    /// Runs `body` for `var` in `start..end`.
    Repeat { var: Var, start: Bound, end: Bound, descending: bool, body: Vec<HostStep> },
    /// Clears the one byte of this position in [`Launches::scratch`].
    Clear(usize),
    /// Waits for that byte, and unless it is 0, leaves the innermost `Repeat`. Where such a `Repeat`
    /// runs to [`Loop::ENDLESS`](crate::Loop::ENDLESS), the kernel has failed.
    LeaveIf(usize),
}

/// A function that runs on the device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// The same in every target's source.
    pub name: String,
    pub params: Vec<Param>,
    /// Up to [`GROUP_AXES`] counts, fastest first, in terms of sizes and of enclosing `Repeat`s' variables.
    pub groups: Vec<Bound>,
    /// Work items in a group, in the same terms.
    pub items: Bound,
    /// A group's local memory, with all padding for alignment.
    pub local_bytes: usize,
    /// A work item's private storage. On C and ISPC the runtime provides a stack with room for
    /// `local_bytes + items * private_bytes`.
    pub private_bytes: usize,
    /// What a work item takes of the buffer under [`Flag::PrivateBuffer`].
    pub movable_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Param {
    /// An argument or an output.
    Array(ArrayId),
    /// An input whose storage has a constant length and travels in the parameters.
    ByValue(ArrayId),
    /// A position in [`Launches::scratch`].
    Scratch(usize),
    /// A position in [`Program::scalars`].
    Scalar(usize),
    /// A size, or the variable of an enclosing `Repeat`.
    Size(Var),
    /// The stride, in elements and never negative, of an array whose layout is `AnyStrides`.
    Stride(ArrayId, usize),
    Faults,
    FaultBase,
}

/// Global memory for temporaries. It holds anything when a kernel starts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scratch {
    /// The temporaries that share it, for messages.
    pub name: String,
    pub ty: Type,
    /// In elements, in terms of sizes.
    pub len: Count,
}

/// A choice made at launch, by defining a macro for the source's preprocessor.
///
/// With none defined a source is complete and plain. Every macro's name starts with `KERNEL_`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flag {
    /// `index` has 64 bits. Set when an index might not fit in 32.
    Wide,
    /// [`Launches::alignment`] or one of [`Launches::multiples`] does not hold.
    Unaligned,
    /// OpenCL: a `long` for each `Array` parameter, and each `ByValue` that is a pointer, follows
    /// the entry's own parameters in the same order. It counts the array's *elements* (whole
    /// vectors) to add to the pointer. Never set together with `Packed`.
    Offsets,
    /// OpenCL and CUDA: a `ByValue` is a pointer, to `__constant` memory on OpenCL.
    ByPointer,
    /// OpenCL: `__global const` stands for `__constant` in the parameters.
    NoConstant,
    /// OpenCL and CUDA: the entry's first parameter is a global table of 64-bit words. Each
    /// parameter that [`Param::is_packed`] leaves the list and takes the table's next word, as an
    /// address or a signed integer. Always set together with `ByPointer` and `NoConstant`.
    Packed,
    /// OpenCL and CUDA: three 64-bit signed integers, last of all the parameters, are added to the
    /// group's position on each axis. A grid past the device's limits is launched in parts.
    GroupOffsets,
    /// ISPC: leaves out whatever needs a task system. The runtime has its own threads.
    NoTasks,
    /// OpenCL: an entry whose [`Entry::movable_bytes`] is not 0 keeps its large private arrays in a
    /// global buffer, which has that many bytes for each work item of the launch. The buffer is a
    /// parameter after those of `Offsets`.
    PrivateBuffer,
    /// OpenCL: the NVIDIA GPU is too old to have an instruction that adds an `f64` atomically.
    NoF64AtomicAdd,
    /// OpenCL: the NVIDIA GPU has this major compute capability, or for the last, at least this one.
    Nvidia7,
    Nvidia8,
    Nvidia9,
}

impl Flag {
    pub const ALL: [Flag; 13] = {
        use Flag::*;
        [
            Wide,
            Unaligned,
            Offsets,
            ByPointer,
            NoConstant,
            Packed,
            GroupOffsets,
            NoTasks,
            PrivateBuffer,
            NoF64AtomicAdd,
            Nvidia7,
            Nvidia8,
            Nvidia9,
        ]
    };

    pub fn name(self) -> &'static str {
        match self {
            Flag::Wide => "KERNEL_WIDE",
            Flag::Unaligned => "KERNEL_UNALIGNED",
            Flag::Offsets => "KERNEL_OFFSETS",
            Flag::ByPointer => "KERNEL_BY_POINTER",
            Flag::NoConstant => "KERNEL_NO_CONSTANT",
            Flag::Packed => "KERNEL_PACKED",
            Flag::GroupOffsets => "KERNEL_GROUP_OFFSETS",
            Flag::NoTasks => "KERNEL_NO_TASKS",
            Flag::PrivateBuffer => "KERNEL_PRIVATE_BUFFER",
            Flag::NoF64AtomicAdd => "KERNEL_NO_F64_ATOMIC_ADD",
            Flag::Nvidia7 => "KERNEL_NVIDIA_7",
            Flag::Nvidia8 => "KERNEL_NVIDIA_8",
            Flag::Nvidia9 => "KERNEL_NVIDIA_9",
        }
    }
}

/// The macro that enables [`Program::preambles`]`[position]`.
///
/// A printer leaves out a preamble that is for another target, and puts one that depends on the
/// device (its kind or its name) under `#ifdef` of this. The runtime defines it where it applies.
pub fn preamble_flag(position: usize) -> String {
    format!("KERNEL_PREAMBLE_{position}")
}

impl Param {
    /// Whether it moves to the table under [`Flag::Packed`].
    pub fn is_packed(self) -> bool {
        !matches!(self, Param::Scalar(_) | Param::Faults | Param::FaultBase)
    }
}

impl Target {
    pub const ALL: [Target; 4] = [Target::OpenCl, Target::Cuda, Target::C, Target::Ispc];

    /// As a preamble's condition spells it.
    pub fn name(self) -> &'static str {
        ["opencl", "cuda", "c", "ispc"][self as usize]
    }
}

impl Variant {
    pub fn source(&self, target: Target) -> Result<&str, &str> {
        self.sources[target as usize].as_deref().map_err(String::as_str)
    }

    pub fn is_for(&self, gpu: bool) -> bool {
        self.serves != if gpu { Serves::Cpu } else { Serves::Gpu }
    }
}

impl Spec {
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("a spec holds nothing that postcard refuses")
    }

    /// The macro and the runtime are pinned to one version, so the bytes carry none.
    pub fn from_bytes(bytes: &[u8]) -> Result<Spec, postcard::Error> {
        let mut spec: Spec = postcard::from_bytes(bytes)?;
        spec.program.link_rules();
        Ok(spec)
    }
}

/// The most axes of groups that a launch has.
pub const GROUP_AXES: u8 = 6;
