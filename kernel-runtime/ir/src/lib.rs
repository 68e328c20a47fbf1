//! Internal to `kernel-runtime`, with no stable interface: what a kernel means, in the form that
//! both the compiler and the runtime read.

#![forbid(unsafe_code)]

mod aff;
mod bound;
pub mod build;
mod cond;
mod count;
pub mod estimate;
mod exported;
mod expr;
mod layout;
mod limit;
mod machine;
mod matrix;
mod op;
pub mod origin;
mod program;
pub mod ranges;
pub mod reference;
mod rewrite;
mod rules;
mod show;
mod span;
pub mod spec;
mod structs;
mod types;
pub mod usage;

pub use aff::{Aff, Atom, Substitution, Var, Vars};
pub use bound::{Bound, Limits, sum_limits};
pub use cond::Cond;
pub use count::{Count, Quantity};
pub use exported::{Choice, Exported};
pub use expr::{
    Access, DataRead, Domain, Expr, ExprKind, Literal, Loop, Reduction, Subscript, Tag,
};
pub use layout::{LayoutStep, Placement, SplitPart, StoredAxis};
pub use limit::Limit;
pub use machine::Machine;
pub use matrix::MatrixInstruction;
pub use op::{Math, NO_POSITION, Op, ReduceOp};
pub use program::{
    Argument, Array, ArrayId, ArrayKind, Assignment, Foreign, Manner, Preamble, Program,
    ScalarArgument, Statement, Work,
};
pub use rules::{INLINED_SIZE, Rule, RuleEdits, RuleKey, RuleUse, too_many_uses};
pub use span::Span;
pub use structs::{DataType, Field, FieldType, Member, Structure, argument_name};
pub use types::{Scalar, Type};
