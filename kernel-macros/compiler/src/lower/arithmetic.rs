//! The code for sums of indices, and for the limits and conditions that are made of them.

use super::indices::{Digit, Piece, pieces};
use super::state::Lowering;
use crate::code::{Expr, negated};
use kernel_ir::spec::Param;
use kernel_ir::{Aff, Atom, Bound, Cond, Count, Op};

impl Lowering<'_> {
    /// The code for a resolved expression.
    pub(super) fn index(&mut self, aff: &Aff) -> Expr {
        let (pieces, constant) = pieces(aff);
        self.sum(pieces, constant)
    }

    fn sum(&mut self, pieces: Vec<(Piece, i64)>, constant: i64) -> Expr {
        Expr::sum(pieces.into_iter().map(|(piece, by)| (self.piece(piece), by)).collect(), constant)
    }

    fn piece(&mut self, piece: Piece) -> Expr {
        let is_piece = |digit: &&mut Digit| pieces(&digit.value) == (vec![(piece, 1)], 0);
        if let Some(digit) = self.indices.digits.iter_mut().find(is_piece) {
            digit.used = true;
            return self.module.read(digit.id);
        }
        let (dividend, divisor, cheap, general) = match piece {
            Piece::Remainder(inner, divisor) => (inner, divisor, Op::Rem, Op::ModFloor),
            Piece::Atom(Atom::Floor(inner, divisor)) => (&**inner, *divisor, Op::Div, Op::DivFloor),
            Piece::Atom(Atom::Var(var)) if *var == self.indices.item() => return Expr::ITEM,
            Piece::Atom(Atom::Var(var)) => {
                let id = self.indices.symbol(*var).unwrap_or_else(|| self.param(Param::Size(*var)));
                return self.module.read(id);
            }
            Piece::Atom(Atom::Product { small, count, by }) => {
                let (least, greatest) = self.indices.interval(small);
                let mut small = self.index(small);
                if least.is_none_or(|least| least < 0) {
                    small = small.binary(Op::Max, Expr::index(0));
                }
                if greatest.is_none_or(|greatest| greatest >= *count) {
                    small = small.binary(Op::Min, Expr::index(count - 1));
                }
                return small.binary(Op::Mul, self.index(by));
            }
        };
        if dividend.as_var() == Some(self.indices.item())
            && self.frame.items.is_some_and(|items| items > divisor && items % divisor == 0)
        {
            self.frame.row = Some(self.frame.row.map_or(divisor, |row| row.min(divisor)));
        }
        let op =
            if matches!(self.indices.interval(dividend).0, Some(0..)) { cheap } else { general };
        self.index(dividend).binary(op, Expr::index(divisor))
    }

    /// The code for a resolved bound.
    pub(super) fn bound(&mut self, bound: &Bound) -> Expr {
        let (op, parts) = match bound {
            Bound::Exactly(aff) => return self.index(aff),
            Bound::Min(parts) => (Op::Min, parts),
            Bound::Max(parts) => (Op::Max, parts),
        };
        let parts = parts.iter().map(|part| self.bound(part));
        parts.reduce(|all, part| all.binary(op, part)).expect("a verified bound has a part")
    }

    pub(super) fn count(&mut self, count: &Count) -> Expr {
        let (op, parts) = match count {
            Count::Bound(bound) => return self.bound(bound),
            Count::DivCeil(dividend, divisor) => {
                let rounded = Count::Sum(vec![(**dividend).clone(), (divisor - 1).into()]);
                return self.count(&rounded).binary(Op::Div, Expr::index(*divisor));
            }
            Count::Product(pair) => (Op::Mul, &pair[..]),
            Count::Sum(parts) => (Op::Add, &parts[..]),
            Count::Max(parts) => (Op::Max, &parts[..]),
        };
        let parts = parts.iter().map(|part| self.count(part));
        parts.reduce(|all, part| all.binary(op, part)).unwrap_or(Expr::index(0))
    }

    /// The code for a resolved condition.
    pub(super) fn test(&mut self, cond: &Cond) -> Expr {
        let (parts, join): (_, fn(Expr, Expr) -> Expr) = match cond {
            Cond::NonNegative(aff) => return self.comparison(aff, Op::Le),
            Cond::Zero(aff) => return self.comparison(aff, Op::Eq),
            Cond::And(parts) => (parts, Expr::and),
            Cond::Or(parts) => (parts, Expr::or),
        };
        let joined = parts.iter().map(|part| self.test(part)).reduce(join);
        joined.unwrap_or_else(|| Expr::bool(cond.is_true()))
    }

    /// `0 op aff`, with the negative terms moved to the left.
    fn comparison(&mut self, aff: &Aff, mut op: Op) -> Expr {
        let (pieces, mut constant) = pieces(aff);
        let (right, mut left): (Vec<_>, Vec<_>) = pieces.into_iter().partition(|piece| piece.1 > 0);
        left.iter_mut().for_each(|piece| piece.1 = negated(piece.1));
        if op == Op::Le && (constant < 0 || right.is_empty()) && constant < i64::MAX {
            (op, constant) = (Op::Lt, constant + 1);
        }
        let swapped = op == Op::Eq && left.is_empty();
        // A bound from data may fill an index, and leave no room to add to it.
        let on_right = match [&left, &right].map(|side| self.indices.is_lone_datum(side)) {
            [true, false] => constant,
            [false, true] => 0,
            _ => constant.max(0),
        };
        let left = self.sum(left, negated(constant - on_right));
        let right = self.sum(right, on_right);
        if swapped { right.compare(op, left) } else { left.compare(op, right) }
    }
}
