//! Reads an offset's code back into the terms that it is a sum of.

use crate::code::{Expr, ExprKind, Id};
use kernel_ir::Op;

/// `constant + Σ factor × term + Σ stride × position`.
#[derive(Clone, Default, PartialEq)]
pub struct OffsetSum<'c> {
    pub constant: i64,
    pub terms: Vec<(&'c Expr, i64)>,
    /// Each stride that is not a constant, with its position.
    pub strided: Vec<(&'c Expr, &'c Expr)>,
}

/// Whether the expression reads a symbol that passes the test.
pub fn reads(expr: &Expr, test: &dyn Fn(Id) -> bool) -> bool {
    match expr.kind {
        ExprKind::Read(id) => test(id),
        _ => expr.children().iter().any(|child| reads(child, test)),
    }
}

impl<'c> OffsetSum<'c> {
    /// `None` if its numbers are too large to work with.
    pub fn of(expr: &'c Expr) -> Option<OffsetSum<'c>> {
        let mut offset = OffsetSum::default();
        offset.add(expr, 1)?;
        Some(offset)
    }

    fn add(&mut self, expr: &'c Expr, factor: i64) -> Option<()> {
        let scaled = |by: i128| factor.checked_mul(by.try_into().ok()?);
        match &expr.kind {
            _ if let Some(value) = expr.as_integer() => {
                self.constant = self.constant.checked_add(scaled(value)?)?;
            }
            ExprKind::InBounds(inner, _) => match &inner.kind {
                ExprKind::Op(Op::Mul, pair) => self.strided.push((&pair[0], &pair[1])),
                _ => self.add(inner, factor)?,
            },
            ExprKind::Op(Op::Add, parts) => parts.iter().try_for_each(|p| self.add(p, factor))?,
            ExprKind::Op(Op::Neg, only) => self.add(&only[0], scaled(-1)?)?,
            ExprKind::Op(Op::Sub, pair) => {
                self.add(&pair[0], factor)?;
                self.add(&pair[1], scaled(-1)?)?;
            }
            ExprKind::Op(Op::Mul, pair) if let Some(by) = pair[0].as_integer() => {
                self.add(&pair[1], scaled(by)?)?;
            }
            _ => self.terms.push((expr, factor)),
        }
        Some(())
    }

    /// What is added to the terms by a step of the variable, or `None` if that varies.
    pub fn step(&self, var: Id) -> Option<i64> {
        let mut moving = self.terms.iter().filter(|(term, _)| reads(term, &|id| id == var));
        moving.try_fold(0, |step: i64, (term, factor)| {
            step.checked_add(*factor).filter(|_| matches!(term.kind, ExprKind::Read(_)))
        })
    }

    /// The step of the terms, and then of each strided position.
    pub fn steps(&self, var: Id) -> Option<Vec<i64>> {
        let positions = self.strided.iter().map(|(_, at)| OffsetSum::of(at)?.step(var));
        [self.step(var)].into_iter().chain(positions).collect()
    }
}
