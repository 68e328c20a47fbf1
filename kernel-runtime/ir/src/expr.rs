//! Typed expressions, and the sets of indices that they run over.

use crate::{Aff, ArrayId, Bound, Cond, Op, ReduceOp, RuleUse, Span, Type, Var};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expr {
    pub kind: ExprKind,
    pub ty: Type,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ExprKind {
    /// Of a real or `bool` type; complex numbers and vectors are built by operations.
    Literal(Literal),
    /// An `i64`.
    Index(Aff),
    /// A `bool`.
    Holds(Cond),
    /// A position in [`Program::scalars`](crate::Program::scalars).
    Scalar(usize),
    Load(Access),
    Op(Op, Vec<Expr>),
    /// Condition, then, else. Only the taken arm runs; `&&` and `||` become this.
    If(Box<[Expr; 3]>),
    Reduce(Box<Reduction>),
    Rule(Box<RuleUse>),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Literal {
    Bool(bool),
    /// In the range of the expression's type.
    Int(i128),
    /// Already rounded to the expression's type.
    Float(f64),
}

/// By bits, so that a NaN equals itself and the two zeros differ.
impl PartialEq for Literal {
    fn eq(&self, other: &Literal) -> bool {
        match (self, other) {
            (Literal::Bool(a), Literal::Bool(b)) => a == b,
            (Literal::Int(a), Literal::Int(b)) => a == b,
            (Literal::Float(a), Literal::Float(b)) => a.to_bits() == b.to_bits(),
            _ => false,
        }
    }
}

/// One element of an array.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub array: ArrayId,
    pub subscripts: Vec<Subscript>,
    /// Where a temporary's element is stored. The scheduler fills it in; arguments have none.
    pub cell: Vec<Subscript>,
    /// The `x` of `G$x[…]`.
    pub label: Option<String>,
    pub span: Span,
}

/// A checked subscript outside its axis is a fault: a load gives zero and a store is skipped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Subscript {
    /// Proved to be in bounds.
    Proved(Aff),
    /// An `i64`, checked on the device. An `Index` here still counts as known for dependences.
    Checked(Expr),
}

/// A set of index points and the order to visit them in.
///
/// The points are those within every loop's limits where `cond` holds. In a `Program`, `cond`
/// alone implies the limits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Domain {
    /// Outermost first.
    pub loops: Vec<Loop>,
    pub cond: Cond,
    /// Each is read once the indices that it mentions are bound, and may use those before it.
    /// A reduction's reads mention none of that reduction's own indices.
    pub reads: Vec<DataRead>,
}

/// A variable of a domain that stands for an element of a read-only input: `rows[i]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataRead {
    pub var: Var,
    /// An `i64`.
    pub value: Expr,
}

/// `var` runs over `start..end`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loop {
    pub var: Var,
    pub start: Bound,
    pub end: Bound,
    pub descending: bool,
    pub tag: Tag,
    /// The directive that last tagged or moved this loop, which an error blames.
    pub blame: Option<Span>,
}

/// How a loop runs. A `Program` has only `For`, and a loop tree only the first three.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Tag {
    For,
    /// Has constant limits, like `Vector`.
    Unroll,
    /// The iterations run at once.
    Vector,
    Ilp,
    Group(u8),
    Local(u8),
    LocalAuto,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reduction {
    pub op: ReduceOp,
    /// Its variables are bound nowhere further out.
    pub domain: Domain,
    /// The indices as the user wrote them, in terms of the loops now. It is empty in a reduction
    /// that only combines partial results: the innermost partial reduction then has them.
    pub origin: Vec<Aff>,
    pub body: Expr,
}

impl Expr {
    pub fn index(value: Aff, span: Span) -> Expr {
        Expr { kind: ExprKind::Index(value), ty: Type::INDEX, span }
    }

    pub fn load(access: Access, ty: Type) -> Expr {
        Expr { span: access.span, kind: ExprKind::Load(access), ty }
    }

    /// Whether it reads any array.
    pub fn loads(&self) -> bool {
        let mut found = false;
        self.walk(&mut |expr| found |= matches!(expr.kind, ExprKind::Load(_)));
        found
    }

    /// Whether `test` accepts some index arithmetic of its own, and not of a subscript within it:
    /// the `j` of `start[i] + j`.
    pub fn steps_with(&self, test: &dyn Fn(&Aff) -> bool) -> bool {
        match &self.kind {
            ExprKind::Index(aff) => test(aff),
            ExprKind::Rule(used) => used.args.iter().any(test),
            ExprKind::Load(_) | ExprKind::Reduce(_) => false,
            _ => self.children().into_iter().any(|child| child.steps_with(test)),
        }
    }

    /// An `i64` sum as its index arithmetic and its other terms: `t + delay[f]`.
    pub fn index_and_offsets(&self) -> (Aff, Vec<&Expr>) {
        match &self.kind {
            ExprKind::Index(index) => (index.clone(), Vec::new()),
            ExprKind::Op(op @ (Op::Add | Op::Sub), parts) if self.ty == Type::INDEX => {
                let (mut sum, mut offsets) = (Aff::ZERO, Vec::new());
                for (at, (index, own)) in parts.iter().map(Expr::index_and_offsets).enumerate() {
                    sum = sum.add_scaled(&index, if at > 0 && *op == Op::Sub { -1 } else { 1 });
                    offsets.extend(own);
                }
                (sum, offsets)
            }
            _ => (Aff::ZERO, vec![self]),
        }
    }

    /// Whether running this can record a fault.
    pub fn may_fault(&self) -> bool {
        let mut found = false;
        self.walk(&mut |expr| {
            found |= match &expr.kind {
                ExprKind::Load(access) => access.is_checked(),
                _ => expr.is_checked_division(),
            }
        });
        found
    }

    /// Whether this is an integer division whose divisor might be zero.
    pub fn is_checked_division(&self) -> bool {
        let ExprKind::Op(Op::Div | Op::Rem | Op::DivFloor | Op::ModFloor, operands) = &self.kind
        else {
            return false;
        };
        let nonzero = match &operands[1].kind {
            ExprKind::Literal(Literal::Int(divisor)) => *divisor != 0,
            ExprKind::Index(divisor) => divisor.as_constant().is_some_and(|d| d != 0),
            _ => false,
        };
        self.ty.scalar().is_integer() && !nonzero
    }
}

impl Reduction {
    /// The parts of its identity, of its term, and of two values combined. Only the user's operator
    /// has the first and the last.
    pub fn parts(&self) -> [&[Expr]; 3] {
        match &self.body.kind {
            ExprKind::Op(Op::Fold, lists) => {
                std::array::from_fn(|at| &lists[at * lists.len() / 3..][..lists.len() / 3])
            }
            _ => [&[], std::slice::from_ref(&self.body), &[]],
        }
    }
}

impl Access {
    pub fn new(array: ArrayId, point: impl IntoIterator<Item = Aff>, span: Span) -> Access {
        let subscripts = point.into_iter().map(Subscript::Proved).collect();
        Access { array, subscripts, cell: Vec::new(), label: None, span }
    }

    pub fn is_checked(&self) -> bool {
        self.subscripts.iter().any(|subscript| matches!(subscript, Subscript::Checked(_)))
    }

    /// The subscripts, if none depends on data.
    pub fn point(&self) -> Option<Vec<Aff>> {
        self.subscripts.iter().map(|subscript| subscript.known().cloned()).collect()
    }
}

impl Subscript {
    pub fn known(&self) -> Option<&Aff> {
        match self {
            Subscript::Proved(aff)
            | Subscript::Checked(Expr { kind: ExprKind::Index(aff), .. }) => Some(aff),
            Subscript::Checked(_) => None,
        }
    }
}

impl DataRead {
    /// A bound past this on either side is a fault and counts as zero, which leaves room for sums.
    pub const LIMIT: i64 = 1 << 40;

    /// A subscript that loads nothing or [steps with](Expr::steps_with) a loop, and that a bound takes
    /// further than this outside its axis, shows the bound to be corrupt. The kernel may then leave
    /// out any of its work.
    pub const OVERRUN: i64 = 4096;

    /// The fault's clause.
    pub fn beyond_limit(name: &str) -> String {
        format!("the bound `{name}` was beyond 2^{}", DataRead::LIMIT.ilog2())
    }
}

impl Domain {
    pub fn set(&self) -> Cond {
        Cond::all(self.loops.iter().map(Loop::set).chain([self.cond.clone()]))
    }

    pub fn vars(&self) -> Vec<Var> {
        self.loops.iter().map(|each| each.var).collect()
    }

    /// Its variables, as subscripts.
    pub fn point(&self) -> Vec<Aff> {
        self.loops.iter().map(|each| each.var.into()).collect()
    }
}

impl Loop {
    /// The end of the loop that stands for a `while`. To reach it is a fault.
    pub const ENDLESS: i64 = 2_000_000_000;
    /// That fault's clause.
    pub const NEVER_ENDED: &str = "a `while` did not end within two billion rounds";

    pub fn is_while(&self) -> bool {
        self.end.as_constant() == Some(Loop::ENDLESS)
    }

    /// A sequential loop whose limits are not worked out yet.
    pub fn unbounded(var: Var) -> Loop {
        let (start, end) = (Bound::Max(Vec::new()), Bound::Min(Vec::new()));
        Loop { var, start, end, descending: false, tag: Tag::For, blame: None }
    }

    pub fn set(&self) -> Cond {
        let var = Aff::from(self.var);
        self.start.at_most(&var) & self.end.above(&var)
    }
}
