//! A leaf's expressions, with equal subexpressions in one class so that each is computed once.

use super::address::Checked;
use crate::analysis::implied;
use crate::code;
use kernel_ir::{
    Access, Aff, ArrayId, Bound, Cond, Domain, Expr, ExprKind, Literal, Op, ReduceOp, Scalar,
    Subscript, Type, Var,
};
use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;

/// A term this many levels above the last named one is named too, to keep the source shallow.
const NESTING: u32 = 48;

pub struct Term<'a> {
    pub expr: &'a Expr,
    /// Equal for terms that are the same but for the names of reduction indices.
    pub class: usize,
    /// As [`Expr::children`], and for a load then the checked subscripts of its cell.
    pub children: Vec<Term<'a>>,
    /// Whether it depends on the variable last given to [`Term::mark`].
    pub varies: Cell<bool>,
    uses: Rc<Cell<u32>>,
    height: u32,
}

/// What lowering computes for a term that varies along a vector loop.
#[derive(Clone, PartialEq)]
pub enum Mode {
    /// There is no vector loop.
    Scalar,
    /// The lanes where `var` is `first`, `first + 1`, and so on.
    Vector { var: Var, first: Aff, lanes: u8 },
    /// One of those lanes.
    Lane(u8),
}

/// A value that is already computed, for one lane or for all.
pub struct Known {
    pub class: usize,
    pub lane: Option<u8>,
    pub value: KnownValue,
}

pub enum KnownValue {
    Value(code::Expr),
    /// The term as a subscript, checked against this extent.
    Subscript(Bound, Checked),
}

#[derive(PartialEq, Eq, Hash)]
enum Shape {
    Literal(i128),
    Index(Aff),
    Holds(Cond),
    Scalar(usize),
    Load(ArrayId, Vec<Option<Aff>>),
    Op(Op),
    If,
    Reduce(ReduceOp, Vec<(Bound, Bound)>, Cond),
}

/// A shape and a type, with the classes of the children.
type Key = (Shape, Type, Vec<usize>);

#[derive(Default)]
pub struct Terms {
    /// Each class, with the number of other classes and roots that use it.
    classes: HashMap<Key, (usize, Rc<Cell<u32>>)>,
    /// The variables that the reductions round this point bind.
    binders: Vec<Var>,
}

impl Terms {
    pub fn term<'a>(&mut self, expr: &'a Expr) -> Term<'a> {
        let term = self.classify(expr);
        term.uses.set(term.uses.get() + 1);
        term
    }

    /// The terms of an access's checked subscripts, then of its cell's.
    pub fn subscripts<'a>(&mut self, access: &'a Access) -> Vec<Term<'a>> {
        checked(access).map(|expr| self.term(expr)).collect()
    }

    fn classify<'a>(&mut self, expr: &'a Expr) -> Term<'a> {
        let outer = self.binders.len();
        let children: Vec<Term> = match &expr.kind {
            ExprKind::Load(access) => checked(access).map(|child| self.classify(child)).collect(),
            kind => {
                if let ExprKind::Reduce(reduction) = kind {
                    self.binders.extend(reduction.domain.reads.iter().map(|read| read.var));
                    self.binders.extend(reduction.domain.vars());
                }
                expr.children().into_iter().map(|child| self.classify(child)).collect()
            }
        };
        let key = (self.shape(expr), expr.ty, children.iter().map(|child| child.class).collect());
        self.binders.truncate(outer);
        let next = self.classes.len();
        let (class, uses) = self.classes.entry(key).or_insert_with(|| {
            children.iter().for_each(|child| child.uses.set(child.uses.get() + 1));
            (next, Rc::default())
        });
        let height = children.iter().map(|child| child.height + 1).max().unwrap_or(0);
        Term { expr, class: *class, children, varies: Cell::new(false), uses: uses.clone(), height }
    }

    fn shape(&self, expr: &Expr) -> Shape {
        let level = |var: Var| self.binders.iter().rposition(|other| other.0 == var.0);
        let rename = |var| level(var).map(|level| Aff::from(Var(u32::MAX - level as u32)));
        let aff = |aff: &Aff| match self.binders.is_empty() {
            true => aff.clone(),
            false => aff.substitute(&rename),
        };
        match &expr.kind {
            ExprKind::Literal(Literal::Bool(value)) => Shape::Literal((*value).into()),
            ExprKind::Literal(Literal::Int(value)) => Shape::Literal(*value),
            ExprKind::Literal(Literal::Float(value)) => Shape::Literal(value.to_bits().into()),
            ExprKind::Index(value) => Shape::Index(aff(value)),
            ExprKind::Holds(cond) => Shape::Holds(cond.substitute(&rename)),
            ExprKind::Scalar(at) => Shape::Scalar(*at),
            ExprKind::Load(access) => {
                let proved = |subscript: &Subscript| match subscript {
                    Subscript::Proved(value) => Some(aff(value)),
                    Subscript::Checked(_) => None,
                };
                let subscripts = access.subscripts.iter().chain(&access.cell);
                Shape::Load(access.array, subscripts.map(proved).collect())
            }
            ExprKind::Op(op, _) => Shape::Op(*op),
            ExprKind::If(_) => Shape::If,
            ExprKind::Reduce(reduction) => {
                let loops = reduction.domain.loops.iter();
                let loops = loops.map(|each| (each.start.map(&aff), each.end.map(&aff))).collect();
                Shape::Reduce(reduction.op, loops, reduction.domain.cond.substitute(&rename))
            }
            ExprKind::Rule(_) => unreachable!("a tree holds no rules"),
        }
    }
}

fn checked(access: &Access) -> impl Iterator<Item = &Expr> {
    access.subscripts.iter().chain(&access.cell).filter_map(|subscript| match subscript {
        Subscript::Checked(expr) => Some(expr),
        Subscript::Proved(_) => None,
    })
}

/// Whether a loop's limit or the condition mentions a variable.
pub fn domain_mentions(domain: &Domain, var: Var) -> bool {
    let mut found = domain.cond.any_var(|other| other == var);
    for bound in domain.loops.iter().flat_map(|each| [&each.start, &each.end]) {
        bound.each_var(&mut |other| found |= other == var);
    }
    found
}

impl Term<'_> {
    /// Whether its value is worth a name.
    pub fn is_named(&self) -> bool {
        match &self.expr.kind {
            ExprKind::Literal(_)
            | ExprKind::Index(_)
            | ExprKind::Holds(_)
            | ExprKind::Scalar(_) => false,
            ExprKind::Load(_) if self.children.is_empty() => false,
            _ => self.uses.get() > 1 || self.height.is_multiple_of(NESTING),
        }
    }

    /// Works out which terms depend on `var`.
    pub fn mark(&self, var: Var) -> bool {
        let own = match &self.expr.kind {
            ExprKind::Index(value) => value.mentions(var),
            ExprKind::Holds(cond) => cond.any_var(|other| other == var),
            ExprKind::Load(access) => {
                let mut subscripts = access.subscripts.iter().chain(&access.cell);
                subscripts.any(|subscript| subscript.known().is_some_and(|aff| aff.mentions(var)))
            }
            ExprKind::Reduce(reduction) => domain_mentions(&reduction.domain, var),
            _ => false,
        };
        let varies = self.children.iter().fold(own, |varies, child| child.mark(var) | varies);
        self.varies.set(varies);
        varies
    }
}

/// Whether there are vectors of this type.
pub fn has_lanes(ty: Type) -> bool {
    matches!(ty, Type::Scalar(s) if s.is_integer() || matches!(s, Scalar::F32 | Scalar::F64))
}

/// Whether an arm can run in the lanes that do not take it.
fn is_harmless(arm: &Term) -> bool {
    let mut harmless = !arm.expr.may_fault();
    arm.expr.walk(&mut |expr| match &expr.kind {
        ExprKind::Op(Op::Foreign(_), _) => harmless = false,
        ExprKind::Reduce(reduction) => harmless &= reduction.domain.reads.is_empty(),
        _ => {}
    });
    harmless
}

/// Whether both arms of an `If` can run, whatever data decides.
pub fn can_run_both_arms(term: &Term) -> bool {
    let [test, then, otherwise] = &term.children[..] else { return false };
    [true, false].into_iter().all(|outcome| implied(test.expr, outcome).is_true())
        && is_harmless(then)
        && is_harmless(otherwise)
}
