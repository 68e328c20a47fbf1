//! The fixed meaning of a kernel, which no transformation changes.

use crate::reference::Value;
use crate::{
    Access, Aff, Bound, Cond, Domain, Expr, ExprKind, Field, LayoutStep, Literal, Op, Rule, Span,
    Type, Var, Vars,
};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// One instance of a kernel, with names resolved, functions expanded and types settled.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Program {
    pub name: String,
    pub span: Span,
    pub vars: Vars,
    /// Every size: passed, read off a shape, or a square root.
    pub sizes: Vec<Var>,
    /// The sizes that no caller gives: each is the square root of a sum of the others, rounded up.
    pub square_roots: Vec<(Var, Aff)>,
    /// The named integer constants, and `size_of(T)` for each type parameter, for directives.
    pub constants: Vec<(String, i64)>,
    /// What the launcher takes, in order. The outputs are the arrays of that kind, in order.
    pub arguments: Vec<Argument>,
    pub arrays: Vec<Array>,
    pub scalars: Vec<ScalarArgument>,
    /// Each `assume`, with its text.
    pub assumptions: Vec<(Cond, String)>,
    pub statements: Vec<Statement>,
    /// Whether `#[tf32]` lets its `f32` products lose bits in matrix instructions.
    pub allows_tf32: bool,
    /// Whether `#[algebraic]` has let its sums be rewritten.
    pub is_algebraic: bool,
    /// The rules that the statements use, each after those that it uses.
    pub rules: Vec<Arc<Rule>>,
    /// The rules of which some uses left no trace, having become part of the index arithmetic,
    /// conditions or constants round them.
    pub folded_rules: Vec<String>,
    /// The names of the temporaries that calls and derivatives brought, which a schedule may fuse.
    pub intermediates: Vec<String>,
    pub foreign: Vec<Foreign>,
    pub preambles: Vec<Preamble>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Argument {
    Array(ArrayId),
    Scalar(usize),
    Size(Var),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ArrayId(pub usize);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Array {
    pub name: String,
    pub span: Span,
    pub ty: Type,
    pub kind: ArrayKind,
    /// In terms of sizes. An argument's extents are all `Exactly`, and a launch checks that none
    /// is negative. A temporary's are what its checked subscripts are checked against.
    pub shape: Vec<Bound>,
    pub layout: Vec<LayoutStep>,
    /// If it is one field of an argument's structs.
    pub field: Option<Field>,
    /// A table's elements, in row-major order.
    pub contents: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ArrayKind {
    Input,
    /// An input in the device's constant memory.
    Constant,
    /// Constants that are part of the program: integers, or finite `f32`s or `f64`s.
    Table,
    InPlace,
    /// Starts as zero.
    Output,
    /// Has an element for every point: the first `implicit` axes are the indices that the user
    /// did not write as subscripts. Its first writer is its `let`, which writes every element
    /// that any statement accesses. Proved subscripts may be negative.
    Temporary {
        implicit: usize,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScalarArgument {
    pub name: String,
    pub span: Span,
    pub ty: Type,
    /// If it is one value of a struct.
    pub field: Option<Field>,
}

/// Statements run in text order, each over its whole domain, except that those in one block
/// take turns within each iteration of that block's loop.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Statement {
    /// The blocks round it, outermost first: `blocks[n]` identifies the `for` (or the index of an
    /// `if`) that is `domain.loops[n]`.
    pub blocks: Vec<u32>,
    /// A declared index is the same variable in every statement. Affine `if`s are folded in.
    pub domain: Domain,
    /// With no assignments, the statement is a `gbarrier`.
    pub work: Work,
    pub span: Span,
}

/// What one instance of a statement does.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Work {
    /// Conditions on data, tested in order; the first false one ends the instance.
    pub guards: Vec<Expr>,
    /// Every value and subscript is computed, then the stores happen in order.
    pub assignments: Vec<Assignment>,
    pub manner: Manner,
}

/// What sets a statement's instances apart from plain ones, which follow one another.
///
/// `ordered` counts the statement's outermost loops. Instances that agree on those run in any order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Manner {
    #[default]
    Plain,
    /// The user promises that no two such instances store to one element.
    Unique { ordered: usize },
    /// The first assignment is atomic. The second's target takes the element as it was before that
    /// update, and its `value` is not used.
    Fetch { ordered: usize },
    /// Stores one `bool`, which nothing reads. If that is true, the innermost block ends at once.
    /// The statement has no loops but its blocks.
    Exit,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub target: Access,
    /// Of the target's type, unless it is `atomic`. A plain `a += b` is `a = a + b`.
    pub value: Expr,
    /// `target = target op value` in one step, in any order with others of the same operation:
    /// `Add`, `Mul`, `Min`, `Max`, `And`, `Or` or `Xor`. It is computed in the value's type.
    pub atomic: Option<Op>,
}

/// A function that the user's own device code defines.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Foreign {
    pub name: String,
    pub span: Span,
    pub params: Vec<Type>,
    pub result: Type,
}

/// The user's own device code, with its includes expanded and `#line` marks in place.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Preamble {
    pub text: String,
    /// Where it applies; all must hold. Each is a target (`opencl`, `cuda`, `c`, `ispc`) or a
    /// kind of device (`gpu`, `cpu`).
    pub only: Vec<String>,
    /// Text that the name of the device or of its platform must contain.
    pub device: Option<String>,
}

impl Program {
    pub fn array(&self, id: ArrayId) -> &Array {
        &self.arrays[id.0]
    }

    pub fn array_ids(&self) -> impl Iterator<Item = ArrayId> + use<> {
        (0..self.arrays.len()).map(ArrayId)
    }

    /// The blocks that an [`Exit`](Manner::Exit) can end.
    pub fn exited_blocks(&self) -> Vec<u32> {
        let exits = self.statements.iter().filter(|each| each.work.manner == Manner::Exit);
        exits.filter_map(|exit| exit.blocks.last().copied()).collect()
    }

    /// The sizes that are passed or read off a shape.
    pub fn given_sizes(&self) -> impl Iterator<Item = Var> {
        self.sizes
            .iter()
            .copied()
            .filter(|size| self.square_roots.iter().all(|root| root.0 != *size))
    }

    /// Sets the other sizes from those, in a list by the numbers of their variables.
    pub fn derive_sizes(&self, values: &mut [i64]) {
        for (root, count) in &self.square_roots {
            let count = count.eval(&|var| values[var.0 as usize]).unwrap_or(i64::MAX);
            values[root.0 as usize] = if count > 0 { (count - 1).isqrt() + 1 } else { 0 };
        }
    }

    /// A value for each of `sizes`, from one for each that is given.
    pub fn all_sizes(&self, given: &[i64]) -> Vec<i64> {
        let mut values = vec![0; self.vars.count() as usize];
        self.given_sizes().zip(given).for_each(|(size, value)| values[size.0 as usize] = *value);
        self.derive_sizes(&mut values);
        self.sizes.iter().map(|size| values[size.0 as usize]).collect()
    }

    /// Changes the array of every access in the statements.
    pub fn rename_arrays(&mut self, rename: &mut dyn FnMut(ArrayId) -> ArrayId) {
        for statement in &mut self.statements {
            for assignment in &mut statement.work.assignments {
                assignment.target.array = rename(assignment.target.array);
            }
            let bounds = statement.domain.reads.iter_mut().map(|read| &mut read.value);
            for expr in statement.work.exprs_mut().into_iter().chain(bounds) {
                expr.walk_mut(&mut |expr| {
                    if let ExprKind::Load(access) = &mut expr.kind {
                        access.array = rename(access.array);
                    }
                });
            }
        }
    }

    /// Removes temporaries and tables that no statement uses.
    pub fn retain_arrays(&mut self, kept: &[bool]) {
        let numbers = kept.iter().scan(0, |count, kept| {
            Some(ArrayId(std::mem::replace(count, *count + usize::from(*kept))))
        });
        let numbers: Vec<ArrayId> = numbers.collect();
        self.rename_arrays(&mut |id| numbers[id.0]);
        let mut kept = kept.iter();
        self.arrays.retain(|_| kept.next() == Some(&true));
    }

    /// What every launch checks about the sizes.
    pub fn facts(&self) -> Cond {
        let mut facts: Vec<Cond> = self.sizes.iter().map(|n| Cond::at_most(0, *n)).collect();
        facts.extend(self.assumptions.iter().map(|(cond, _)| cond.clone()));
        for array in self.arrays.iter().filter(|array| array.is_argument()) {
            facts.extend(array.shape.iter().map(|extent| extent.above(&Aff::from(-1))));
        }
        facts.sort();
        facts.dedup();
        Cond::all(facts)
    }
}

impl Array {
    /// Row-major.
    pub fn new(
        name: impl Into<String>,
        span: Span,
        ty: Type,
        kind: ArrayKind,
        shape: Vec<Bound>,
    ) -> Array {
        let (layout, contents) = (Vec::new(), Vec::new());
        Array { name: name.into(), span, ty, kind, shape, layout, field: None, contents }
    }

    /// A table's elements, in row-major order.
    pub fn entries(&self) -> Vec<Literal> {
        let literal = |bytes| match Value::read(bytes, self.ty) {
            Value::Float(number) => Literal::Float(number),
            whole => Literal::Int(whole.to_i128()),
        };
        self.contents.chunks(self.ty.bytes()).map(literal).collect()
    }

    /// Whether the host has it: an input, an output or both.
    pub fn is_argument(&self) -> bool {
        !self.is_temporary() && self.kind != ArrayKind::Table
    }

    /// Its axes, less those that lie within a struct.
    pub fn outer_rank(&self) -> usize {
        self.shape.len() - self.field.as_ref().map_or(0, |field| field.ty().extents.len())
    }

    /// Whether other fields lie between its elements.
    pub fn is_interleaved(&self) -> bool {
        self.field.as_ref().is_some_and(|field| !field.is_apart)
    }

    pub fn is_temporary(&self) -> bool {
        matches!(self.kind, ArrayKind::Temporary { .. })
    }

    pub fn is_read_only(&self) -> bool {
        matches!(self.kind, ArrayKind::Input | ArrayKind::Constant | ArrayKind::Table)
    }
}

impl Statement {
    pub fn is_gbarrier(&self) -> bool {
        self.work.assignments.is_empty()
    }

    /// How many of their outermost loops two statements share.
    pub fn shared_depth(&self, other: &Statement) -> usize {
        self.blocks.iter().zip(&other.blocks).take_while(|(a, b)| a == b).count()
    }
}
