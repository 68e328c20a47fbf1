use super::Id;
use kernel_ir::{Limit, Literal, Op, Scalar, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Ty {
    /// A signed integer of 32 or 64 bits, as the launch decides, whose arithmetic never overflows.
    ///
    /// It takes `Neg`, `Add`, `Sub`, `Mul`, `Min`, `Max`, comparisons, `Cast` to and from other
    /// types, and the four divisions by a positive literal. `Div` and `Rem` are the cheap ones, and
    /// want a dividend that is not negative.
    Index,
    Value(Type),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub kind: ExprKind,
    pub ty: Ty,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ExprKind {
    /// Of an index, a real number or a `bool`.
    Literal(Literal),
    Read(Id),
    /// The group's number along an axis.
    Group(u8),
    /// The work item's number in its group.
    Item,
    /// One element, or, as a vector from an array of scalars, one element for each lane.
    Load(Box<MemoryLocation>),
    /// An integer division by zero gives zero; recording the fault is a statement of its own.
    /// `Add`, `Mul`, `Min`, `Max`, `And` and `Or` take two or more operands, from the left.
    /// A ranked value takes `Min` and `Max`, which combine as `ArgMin` and `ArgMax` do.
    Op(Op, Vec<Expr>),
    /// Lanes picked from two vectors of one type, whose lanes are numbered in turn. What is loaded
    /// into a lane that is not picked need never have been stored.
    Shuffle(Box<[Expr; 2]>, Vec<u8>),
    /// A scalar condition, then, else. Only the taken arm runs. With an arm that is a `bool`
    /// literal, this is printed as `&&` or `||`.
    If(Box<[Expr; 3]>),
    /// An operation whose result is a position in an array wherever it is used, and so fits an
    /// index. The second, which is not computed, is above it.
    InBounds(Box<Expr>, Option<Box<Expr>>),
}

/// Where a load or a store starts.
#[derive(Clone, Debug, PartialEq)]
pub struct MemoryLocation {
    pub array: Id,
    /// An index, in elements of the array.
    pub offset: Expr,
    /// For a vector in an array of scalars: whether `offset` is a multiple of its lanes.
    pub aligned: bool,
}

impl Ty {
    pub const BOOL: Ty = Ty::Value(Type::BOOL);

    /// An index counts as an `i64`.
    pub fn value(self) -> Type {
        match self {
            Ty::Index => Type::INDEX,
            Ty::Value(ty) => ty,
        }
    }

    pub fn scalar(self) -> Scalar {
        self.value().scalar()
    }
}

impl From<Type> for Ty {
    fn from(ty: Type) -> Ty {
        Ty::Value(ty)
    }
}

impl From<Scalar> for Ty {
    fn from(scalar: Scalar) -> Ty {
        Ty::Value(Type::Scalar(scalar))
    }
}

impl MemoryLocation {
    pub fn new(array: Id, offset: Expr) -> MemoryLocation {
        MemoryLocation { array, offset, aligned: false }
    }
}

pub fn negated(value: i64) -> i64 {
    Limit::exact(value.checked_neg())
}

impl Expr {
    pub const ITEM: Expr = Expr { kind: ExprKind::Item, ty: Ty::Index };

    pub fn literal(literal: Literal, ty: impl Into<Ty>) -> Expr {
        Expr { kind: ExprKind::Literal(literal), ty: ty.into() }
    }

    pub fn index(value: i64) -> Expr {
        Expr::literal(Literal::Int(value.into()), Ty::Index)
    }

    /// As an `i64`, whose arithmetic wraps.
    pub fn long(value: i64) -> Expr {
        Expr::literal(Literal::Int(value.into()), Scalar::I64)
    }

    /// The index `constant + Σ factor × term`, with the largest factors first.
    pub fn sum(mut terms: Vec<(Expr, i64)>, mut constant: i64) -> Expr {
        terms.sort_by_key(|(_, by)| (*by < 0, std::cmp::Reverse(by.unsigned_abs())));
        let (mut added, mut subtracted) = (Vec::new(), Vec::new());
        for (term, by) in terms {
            let term = match by.max(negated(by)) {
                1 => term,
                size => Expr::index(size).binary(Op::Mul, term),
            };
            if by > 0 { added.push(term) } else { subtracted.push(term) }
        }
        if constant > 0 || (added.is_empty() && (subtracted.is_empty() || constant != 0)) {
            added.push(Expr::index(std::mem::take(&mut constant)));
        }
        if constant < 0 {
            subtracted.push(Expr::index(negated(constant)));
        }
        let first = match added.len() {
            0 => Expr::op(Op::Neg, [subtracted.remove(0)], Ty::Index),
            1 => added.remove(0),
            _ => Expr::op(Op::Add, added, Ty::Index),
        };
        subtracted.into_iter().fold(first, |sum, term| sum.binary(Op::Sub, term))
    }

    pub fn bool(value: bool) -> Expr {
        Expr::literal(Literal::Bool(value), Ty::BOOL)
    }

    pub fn group(axis: u8) -> Expr {
        Expr { kind: ExprKind::Group(axis), ty: Ty::Index }
    }

    pub fn load(place: MemoryLocation, ty: impl Into<Ty>) -> Expr {
        Expr { kind: ExprKind::Load(Box::new(place)), ty: ty.into() }
    }

    pub fn op(op: Op, operands: impl Into<Vec<Expr>>, ty: impl Into<Ty>) -> Expr {
        Expr { kind: ExprKind::Op(op, operands.into()), ty: ty.into() }
    }

    /// An operation whose result has its operands' type.
    pub fn binary(self, op: Op, other: Expr) -> Expr {
        let ty = self.ty;
        Expr::op(op, [self, other], ty)
    }

    /// A comparison of scalars.
    pub fn compare(self, op: Op, other: Expr) -> Expr {
        Expr::op(op, [self, other], Ty::BOOL)
    }

    pub fn cast(self, ty: impl Into<Ty>) -> Expr {
        let ty = ty.into();
        if self.ty == ty { self } else { Expr::op(Op::Cast, [self], ty) }
    }

    /// An `i64` as an index, without a detour through 64 bits where it was widened.
    pub fn into_index(self) -> Expr {
        match self.kind {
            ExprKind::Op(Op::Cast, mut operands) if operands[0].ty.scalar().is_integer() => {
                operands.remove(0).cast(Ty::Index)
            }
            _ => self.cast(Ty::Index),
        }
    }

    pub fn select(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
        Expr { ty: then.ty, kind: ExprKind::If(Box::new([condition, then, otherwise])) }
    }

    pub fn in_bounds(self, end: Option<Expr>) -> Expr {
        Expr { ty: self.ty, kind: ExprKind::InBounds(self.into(), end.map(Box::new)) }
    }

    /// `self && other`.
    pub fn and(self, other: Expr) -> Expr {
        Expr::select(self, other, Expr::bool(false))
    }

    /// `self || other`.
    pub fn or(self, other: Expr) -> Expr {
        Expr::select(self, Expr::bool(true), other)
    }

    pub fn as_integer(&self) -> Option<i128> {
        match self.kind {
            ExprKind::Literal(Literal::Int(value)) => Some(value),
            _ => None,
        }
    }
}
