//! The loop tree: exactly what will run, with each leaf's claim about what it computes.
//!
//! The scheduler builds it, the verifier trusts none of it, and lowering adds no decisions that
//! could change a result. Rules appear only in the values that buffers name.

mod matrix;
mod pipeline;
mod subgroups;
mod team;

pub use matrix::{Matrix, Tile, narrow};
pub use pipeline::{COPY_GENERATION, Pipeline, Rounds};
pub use subgroups::{Exchange, Rows, SUBGROUP_ITEMS};
pub use team::{SWIZZLE_ROWS, Team, TeamFactor};

use kernel_ir::{
    Aff, Array, ArrayId, Bound, Cond, DataRead, Expr, ExprKind, Literal, Loop, Op, Reduction,
    Scalar, Span, Type, Var, Vars, Work,
};
use std::collections::BTreeMap;

#[derive(Clone, Debug)]
pub struct Tree {
    /// The program's variables, then the schedule's.
    pub vars: Vars,
    /// The program's arrays with their final layouts, then the buffers as temporaries.
    pub arrays: Vec<Array>,
    /// What each array past the program's holds.
    pub buffers: BTreeMap<ArrayId, Buffer>,
    /// Where each temporary and buffer that is accessed lives.
    pub storage: BTreeMap<ArrayId, Storage>,
    /// Read-only inputs of constant shape that travel in the kernel's parameters.
    pub by_value: Vec<ArrayId>,
    /// Outputs whose stores bypass the cache where the target can.
    pub streamed: Vec<ArrayId>,
    /// The inputs under `warm_cache`, each with its directive, from which [`Launch::warm`] is made.
    pub warmed: Vec<(ArrayId, Span)>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub struct Buffer {
    pub holds: Holds,
    /// The directive that made it.
    pub blame: Span,
}

#[derive(Clone, Debug)]
pub enum Holds {
    /// An access with subscripts `p` names `value` with `p` for `params`, as the program's
    /// statement that finally uses it would compute it. A load of an earlier buffer in `value`
    /// stands only for the value that it names. Subscripts are all `Proved`.
    Value { params: Vec<Var>, value: Expr },
    /// A working copy of part of an argument, with that argument's subscripts.
    Copy(ArrayId),
    /// The atomic updates of a whole argument by this operation, gathered since the buffer was set
    /// to [`neutral`]. It has that argument's shape.
    Updates(ArrayId, Op),
}

impl Holds {
    pub fn reduction(&self) -> Option<&Reduction> {
        match self {
            Holds::Value { value, .. } if let ExprKind::Reduce(reduction) = &value.kind => {
                Some(reduction)
            }
            _ => None,
        }
    }
    /// The argument whose subscripts the buffer has, and which its transfers reach.
    pub fn argument(&self) -> Option<ArrayId> {
        match self {
            Holds::Value { .. } => None,
            Holds::Copy(of) | Holds::Updates(of, _) => Some(*of),
        }
    }
}

/// The update that leaves every value as it is, for the operations whose updates may be gathered.
/// A float's `min` and `max` have none, as any number replaces a NaN.
pub fn neutral(op: Op, ty: Type) -> Option<Literal> {
    let Type::Scalar(scalar) = ty else { return None };
    let (least, greatest) = match scalar {
        Scalar::F32 | Scalar::F64 => return (op == Op::Add).then_some(Literal::Float(-0.0)),
        _ if scalar.is_integer() => scalar.limits(),
        _ => return None,
    };
    Some(Literal::Int(match op {
        Op::Add | Op::Or | Op::Xor => 0,
        Op::Mul => 1,
        Op::Min => greatest,
        Op::Max => least,
        Op::And => least | greatest,
        _ => return None,
    }))
}

/// An access to a temporary or a buffer reaches `Access::cell` of one instance of its storage.
///
/// A cell's subscripts are `Proved`, but for an axis that the access subscripts by data: there
/// the cell repeats that `Checked` subscript, and the axis has the temporary's whole extent.
#[derive(Clone, Debug)]
pub struct Storage {
    pub space: Space,
    /// Row-major. Constant unless global, and then in terms of sizes.
    pub shape: Vec<Bound>,
    /// Unused elements added to each axis's stride, against bank conflicts; empty for none. Only
    /// local storage has any: `stride[n] = stride[n + 1] * shape[n + 1] + padding[n]`.
    pub padding: Vec<u32>,
    /// If not 0, local storage lies in panels of this many elements of its last axis, which come to 32, 64
    /// or 128 bytes. Each row of a panel has its pieces of 16 bytes in an order of its own.
    pub swizzle: i64,
    /// Each iteration of this many outermost loops (`Repeat`s, then `Loop`s) starts a new instance
    /// in the same memory. Those loops are round every access, and none is a vector loop.
    pub depth: usize,
    /// Local or global storage with the same space and slot has one type and the same memory.
    pub slot: usize,
    /// How many instances of local storage are kept at once, so that a pipeline can fill them early.
    pub ring: i64,
    /// Present for local storage that lies in the registers of subgroups. Its last axis is then the
    /// number of the work item that holds the cell.
    pub exchange: Option<Exchange>,
    /// The directive that chose the space.
    pub blame: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Space {
    /// An instance for each work item of each launch.
    Private,
    /// An instance for each group of each launch.
    Local,
    Global,
}

/// What the host does. Each launch finishes before the next starts.
#[derive(Clone, Debug)]
pub enum Step {
    Launch(Launch),
    Repeat(Loop, Vec<Step>),
}

#[derive(Clone, Debug)]
pub struct Launch {
    /// Up to three axes, fastest first, each a loop from 0 with its `blame`. They run at once.
    pub groups: Vec<Loop>,
    /// Work items in a group, numbered from 0, in terms of sizes. Below 1, nothing runs.
    pub items: Bound,
    /// What each group asks the cache for as it starts.
    pub warm: Vec<WarmRun>,
    /// Every work item runs this.
    pub body: Vec<Node>,
}

/// Elements that lie side by side in an input's storage. They need not exist.
#[derive(Clone, Debug)]
pub struct WarmRun {
    pub array: ArrayId,
    /// In terms of the groups and the sizes.
    pub start: Aff,
    pub len: i64,
}

#[derive(Clone, Debug)]
pub enum Node {
    /// A vector loop holds one leaf, perhaps under guards. No two of its lanes conflict.
    Loop(Loop, Vec<Node>),
    /// Binds variables to the work item's number. Every leaf is in exactly one of these and no
    /// barrier is in any, so everything outside them is the same for a whole group.
    Items(ItemMap, Vec<Node>),
    Guard(Cond, Vec<Node>),
    /// Binds a domain's variable, the same `Var` as in that domain.
    Read(DataRead, Vec<Node>),
    /// Just runs its body, which has no barrier. Lowering makes a second copy for when the
    /// condition holds, without the guards and limits that then fall away.
    Version(Cond, Vec<Node>),
    Barrier(Barrier),
    /// Hands round a buffer that lies in subgroups, and follows the `Items` that fills it. It stands
    /// where a barrier could, and orders that buffer alone.
    Exchange(ArrayId),
    /// Just runs its body, a [`Tile`]. A device that has matrix instructions uses them instead.
    Matrix(Matrix, Vec<Node>),
    /// Just runs its body, [`Rounds`]. Lowering starts each iteration's fetches early.
    Pipeline(Pipeline, Vec<Node>),
    Leaf(Leaf),
}

#[derive(Clone, Debug)]
pub struct Barrier {
    /// Whether it orders global memory as well as local.
    pub global: bool,
    /// For people: "`u_fetch` is written above and read below by other work items".
    pub reason: String,
}

/// The work item numbered `Σ stride × position` runs the body, and any with no such positions
/// skips it. With no fields, that leaves work item 0.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ItemMap {
    /// By rising stride; each stride is a multiple of the one before, and at least that times
    /// its size.
    pub fields: Vec<Field>,
}

/// `position + offset` is the number whose digits are these variables, and
/// `0 <= position < size`.
#[derive(Clone, Debug)]
pub struct Field {
    pub stride: i64,
    /// Constant except in the last field.
    pub size: Bound,
    /// In terms of outer loops; lets a loop outside distribute more points than there are items.
    pub offset: Aff,
    /// Slowest first, each with its radix. The first is limited by `size` alone.
    pub digits: Vec<(Var, i64)>,
    pub blame: Option<Span>,
}

/// The code must not depend on which directive gave a tag.
impl PartialEq for Field {
    fn eq(&self, other: &Field) -> bool {
        (self.stride, &self.size, &self.offset, &self.digits)
            == (other.stride, &other.size, &other.offset, &other.digits)
    }
}

#[derive(Clone, Debug)]
pub struct Leaf {
    pub role: Role,
    pub work: Work,
    pub span: Span,
}

/// Only a `Statement` has guards.
#[derive(Clone, Debug)]
pub enum Role {
    /// The program's statement `id` at these indices. Each statement has one leaf, or none if its
    /// domain is empty.
    Statement { id: usize, indices: Vec<Aff> },
    /// Stores in each target the value that it names. A buffer has one `Fill`, or one `Start`
    /// and one `Accumulate`.
    Fill,
    /// Each target names a reduction, and is set to its identity. The values are not used.
    Start,
    /// Combines one term of each target's reduction into it: the term where that reduction's
    /// loops have these values. All the reductions of one leaf have the same number of loops.
    Accumulate { term: Vec<Aff> },
    /// `copy[p] = argument[p]`, or `updates[p] = neutral`.
    CopyIn,
    /// `argument[p] = copy[p]`, or `atomic argument[p] op= updates[p]`.
    CopyOut,
}

impl Storage {
    /// Whether each work item keeps its own part.
    pub fn is_in_items(&self) -> bool {
        self.space == Space::Private || self.exchange.is_some()
    }

    /// Whether, in one slot, the same subscripts would mean the same memory at the same times.
    pub fn has_cells_of(&self, other: &Storage) -> bool {
        (self.space, &self.shape, self.depth) == (other.space, &other.shape, other.depth)
            && self.swizzle == other.swizzle
            && self.constant_strides().is_some_and(|own| Some(own) == other.constant_strides())
    }

    /// The strides and the size in elements, if the shape is constant.
    pub fn constant_strides(&self) -> Option<(Vec<i64>, i64)> {
        let mut strides = vec![0; self.shape.len()];
        let mut size = 1i64;
        for (axis, extent) in self.shape.iter().enumerate().rev() {
            strides[axis] = size + self.padding.get(axis).map_or(0, |pad| i64::from(*pad));
            size = strides[axis].checked_mul(extent.as_constant()?.max(0))?;
        }
        Some((strides, size))
    }
}

impl Field {
    pub fn position(&self) -> Aff {
        self.digits.iter().fold(Aff::ZERO, |number, (var, radix)| number * *radix + *var)
            - &self.offset
    }
}

impl ItemMap {
    /// The number of the work item that runs a point.
    pub fn item(&self) -> Aff {
        self.fields.iter().fold(Aff::ZERO, |sum, f| sum.add_scaled(&f.position(), f.stride))
    }

    /// The values that the variables take, were the group large enough.
    pub fn set(&self) -> Cond {
        let mut parts = Vec::new();
        for field in &self.fields {
            let position = field.position();
            parts.extend([field.size.above(&position), Cond::non_negative(position)]);
            parts
                .extend(field.digits.iter().skip(1).map(|(var, radix)| Cond::within(*var, *radix)));
        }
        Cond::all(parts)
    }

    pub fn vars(&self) -> impl Iterator<Item = Var> {
        self.fields.iter().flat_map(|field| field.digits.iter().map(|digit| digit.0))
    }
}

impl Node {
    pub fn any_leaf(&self, test: &dyn Fn(&Leaf) -> bool) -> bool {
        match self {
            Node::Leaf(leaf) => test(leaf),
            _ => self.children().iter().any(|child| child.any_leaf(test)),
        }
    }

    /// Whether it has a tile for teams of subgroups.
    pub fn holds_team(&self) -> bool {
        matches!(self, Node::Matrix(Matrix { member: Some(_), .. }, _))
            || self.children().iter().any(Node::holds_team)
    }

    pub fn holds_barrier(&self) -> bool {
        matches!(self, Node::Barrier(_) | Node::Exchange(_))
            || self.children().iter().any(Node::holds_barrier)
    }

    pub fn children(&self) -> &[Node] {
        match self {
            Node::Loop(_, body)
            | Node::Items(_, body)
            | Node::Guard(_, body)
            | Node::Read(_, body)
            | Node::Version(_, body)
            | Node::Matrix(_, body)
            | Node::Pipeline(_, body) => body,
            Node::Barrier(_) | Node::Exchange(_) | Node::Leaf(_) => &[],
        }
    }
}
