//! Low-level code: one small C-like tree, which `lower` makes and every printer spells.
//!
//! Each work item of each group runs an entry point's body. Expressions have no effects. In a group
//! of several work items, whatever is outside [`Stmt::Items`] is the same for all of them.

mod collective;
mod expr;
mod team;
mod walk;

pub use collective::Collective;
pub use expr::{Expr, ExprKind, MemoryLocation, Ty, negated};
pub use team::{Panels, TeamProduct, TeamStep};

use kernel_ir::{Foreign, Literal, Machine, Op, Preamble, Type};
use std::collections::{BTreeMap, BTreeSet};

/// The most bytes to which an aligned [`MemoryLocation`] takes its array to be aligned.
pub const ALIGNMENT: usize = Machine::PORTABLE_GPU.vector_bytes as usize;

#[derive(Clone, Debug, Default)]
pub struct Module {
    /// Every variable and array of every entry point.
    pub symbols: Vec<Symbol>,
    pub entries: Vec<Entry>,
    /// The elements of each [`SymbolKind::Table`].
    pub tables: BTreeMap<Id, Vec<Literal>>,
    pub foreign: Vec<Foreign>,
    pub preambles: Vec<Preamble>,
    /// Whether its vectors are as wide as a cache line, to which private arrays are then aligned.
    pub for_cpu: bool,
    /// The variables of the loops that a C compiler is kept from vectorising.
    pub in_order: BTreeSet<Id>,
    /// The bytes to which teams need local arrays aligned. Each is a multiple of that long, and they come
    /// first in [`Entry::locals`], from the most aligned.
    pub alignments: BTreeMap<Id, usize>,
}

/// The NVIDIA GPUs that run a native scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generation {
    /// Those of at least this major compute capability.
    From(u32),
    /// Hopper, through CUDA.
    Teams,
}

/// A position in [`Module::symbols`]. It may be declared again once it is out of scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub usize);

#[derive(Clone, Debug)]
pub struct Symbol {
    /// Any text, and not necessarily unique: printers make a safe name from it.
    pub name: String,
    /// Of an array, its elements' type.
    pub ty: Ty,
    pub kind: SymbolKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    /// A scalar parameter, a loop's variable, or what a `Let` binds. A parameter that is an index
    /// is a size or a stride.
    Value,
    /// Declared by `Declare`, and changed by `Assign`.
    Variable,
    /// An array of this many elements for each work item, declared by `Declare`.
    Private(usize),
    /// An array of this many elements for each group, listed in [`Entry::locals`].
    Local(usize),
    /// An argument or an output in device memory. No written one overlaps another.
    Global { written: bool },
    /// A parameter that points to device memory for temporaries.
    Scratch,
    /// A read-only parameter that points to constant memory.
    Constant,
    /// A read-only parameter that holds this many elements itself.
    ByValue(usize),
    /// An array of constants, which every entry point can read.
    Table,
    /// The parameter in which `Fault` records.
    Faults,
    /// The parameter that `Fault` adds to its number.
    FaultBase,
}

#[derive(Clone, Debug)]
pub struct Entry {
    /// Printed as it is, since the runtime looks it up.
    pub name: String,
    /// In the order of the launch description.
    pub params: Vec<Id>,
    /// Each takes its bytes rounded up to a multiple of [`ALIGNMENT`].
    pub locals: Vec<Id>,
    /// The private storage that is declared outside [`Stmt::Items`].
    pub per_item: BTreeMap<Id, Copies>,
    pub movable: Movable,
    /// A count for each axis, fastest first: indices in terms of the parameters.
    pub groups: Vec<Expr>,
    /// Work items in a group, in the same terms; a literal if that is a constant.
    pub items: Expr,
    /// The registers that a GPU's compiler should plan on for a work item, where it would guess badly.
    pub registers: Option<i64>,
    pub body: Vec<Stmt>,
}

/// Where an entry point's large private arrays lie under `Flag::PrivateBuffer`.
#[derive(Clone, Debug, Default)]
pub struct Movable {
    /// In bytes, from the start of a work item's share of the buffer.
    pub offsets: BTreeMap<Id, usize>,
    /// The size of a share; 0 if nothing moves.
    pub bytes: usize,
}

/// Hints for one entry point, which cannot change what it computes.
#[derive(Default)]
pub struct Advice {
    /// Its body, with more `Prefetch`es or more loops left rolled.
    pub body: Option<Vec<Stmt>>,
    /// For [`Module::in_order`].
    pub in_order: BTreeSet<Id>,
}

/// How the work items' copies of some storage lie, where one thread holds them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Copies {
    /// Those of one element are side by side, as lanes would be.
    Interleaved,
    /// Each is whole, since vectors span its elements.
    InTurn,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stmt {
    Comment(String),
    Let(Id, Expr),
    /// Of a variable, perhaps with its first value, or of a private array, with none.
    Declare(Id, Option<Expr>),
    Assign(Id, Expr),
    /// A vector stored in an array of scalars covers as many elements as it has lanes.
    Store {
        place: MemoryLocation,
        value: Expr,
        /// Bypasses the cache where the target can.
        streaming: bool,
    },
    /// `place = place op value` in one step, on a scalar in global or local memory. It is computed
    /// in the value's type, which may be wider than the place's.
    Atomic {
        place: MemoryLocation,
        op: Op,
        value: Expr,
        /// The variable that takes what was there before.
        old: Option<Id>,
    },
    /// Asks the cache for the `bytes` that start `distance` bytes after a place in global memory.
    /// They need not exist, and a target may ignore it.
    Prefetch {
        place: MemoryLocation,
        /// An `i64`.
        distance: Expr,
        bytes: usize,
    },
    For(For),
    If(Expr, Vec<Stmt>, Vec<Stmt>),
    /// A scope.
    Block(Vec<Stmt>),
    /// A scope in which the work items do their own work. It holds no barrier, so they may as well
    /// run it one after another.
    Items {
        /// A divisor of the group's size, by which the body divides the work item's number.
        row: Option<i64>,
        body: Vec<Stmt>,
    },
    /// Every loop limit and condition round a barrier is the same for the whole group: it depends
    /// on no `Item`, variable or written array.
    Barrier {
        /// Whether it orders global memory as well as local.
        global: bool,
    },
    /// Two scopes that give the same results. The GPUs of the generation run the first.
    Native {
        generation: Generation,
        native: Vec<Stmt>,
        portable: Vec<Stmt>,
    },
    /// Only in a native scope, and inside `Items`.
    Collective(Collective),
    Team(TeamStep),
    /// Only in a native scope. Starts to copy a scalar, or an aligned vector, of 4, 8 or 16 bytes from
    /// global memory to local. It is done once the work item has waited for it.
    Copy {
        to: MemoryLocation,
        from: MemoryLocation,
        ty: Ty,
    },
    /// Ends a batch of the work item's copies.
    EndBatch,
    /// Waits until at most this many of its latest batches are under way.
    Wait(i64),
    /// Records the fault with this number, and goes on.
    Fault(u32),
}

/// The index `var` takes the values `start..end`.
#[derive(Clone, Debug, PartialEq)]
pub struct For {
    pub var: Id,
    pub start: Expr,
    pub end: Expr,
    /// Takes them from the last to the first.
    pub descending: bool,
    /// A variable that ends the loop early once an iteration has set it.
    pub until: Option<Id>,
    pub unroll: Unroll,
    pub origin: LoopOrigin,
    pub body: Vec<Stmt>,
}

/// What a loop's code no longer shows of the tree. Only hints depend on it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LoopOrigin {
    /// Whether its end was no constant before guards fell away.
    pub has_variable_end: bool,
    /// Whether it is in the copy of a `Version` that keeps its guards.
    pub is_at_edge: bool,
}

/// What the target's compiler is asked to do with a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unroll {
    /// The limits are then constants.
    Fully,
    Never,
    Freely,
}

impl Module {
    /// A source is written before its device is known. A CPU's has the widest vectors, which a
    /// narrower CPU holds in parts.
    pub fn machine(&self) -> &'static Machine {
        if self.for_cpu { &Machine::AVX512 } else { &Machine::PORTABLE_GPU }
    }

    pub fn add(&mut self, name: impl Into<String>, ty: impl Into<Ty>, kind: SymbolKind) -> Id {
        self.symbols.push(Symbol { name: name.into(), ty: ty.into(), kind });
        Id(self.symbols.len() - 1)
    }

    pub fn symbol(&self, id: Id) -> &Symbol {
        &self.symbols[id.0]
    }

    /// The value of a symbol that is not an array.
    pub fn read(&self, id: Id) -> Expr {
        Expr { kind: ExprKind::Read(id), ty: self.symbol(id).ty }
    }

    /// The type of an array's elements.
    pub fn element(&self, id: Id) -> Type {
        self.symbol(id).ty.value()
    }
}

impl SymbolKind {
    /// The elements of one work item's or one group's storage.
    pub fn elements(self) -> usize {
        match self {
            SymbolKind::Private(len) | SymbolKind::Local(len) | SymbolKind::ByValue(len) => len,
            _ => 1,
        }
    }
}

impl For {
    /// An upward loop.
    pub fn new(var: Id, start: Expr, end: Expr, body: Vec<Stmt>) -> For {
        let (unroll, origin) = (Unroll::Freely, LoopOrigin::default());
        For { var, start, end, descending: false, until: None, unroll, origin, body }
    }
}
