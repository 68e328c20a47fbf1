//! Sparse linear forms over numbered columns.
//!
//! The solver's inner loops index slices in `while` loops: a macro runs unoptimised, where each
//! step of an iterator costs several calls.

use kernel_ir::Limit;

pub type Int = i128;

/// With numbers below these limits, no product or sum of products that we form overflows.
const COEFFICIENT_LIMIT: Int = 1 << 48;
pub const VALUE_LIMIT: Int = 1 << 68;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Term {
    pub column: usize,
    pub coefficient: Int,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// By rising column, with no zero coefficient.
    pub terms: Vec<Term>,
    pub constant: Int,
}

pub fn too_large() -> ! {
    Limit::exceeded(
        "the numbers in the index arithmetic are too large to analyse: the limit for a coefficient, \
         with the products that splits and layouts make, is 2^48",
    )
}

pub fn narrow(value: Int) -> i64 {
    i64::try_from(value).unwrap_or_else(|_| too_large())
}

/// Rounds down; the divisor is positive.
pub fn floor_div(value: Int, divisor: Int) -> Int {
    if divisor == 1 { value } else { value.div_euclid(divisor) }
}

impl Row {
    pub fn single(column: usize, coefficient: Int, constant: Int) -> Row {
        Row { terms: vec![Term { column, coefficient }], constant }
    }

    pub fn coefficient(&self, column: usize) -> Int {
        let mut rest = self.terms.as_slice();
        while let [term, tail @ ..] = rest {
            if term.column == column {
                return term.coefficient;
            }
            rest = tail;
        }
        0
    }

    pub fn is_small(&self) -> bool {
        let mut rest = self.terms.as_slice();
        while let [term, tail @ ..] = rest {
            if term.coefficient >= COEFFICIENT_LIMIT || term.coefficient <= -COEFFICIENT_LIMIT {
                return false;
            }
            rest = tail;
        }
        -VALUE_LIMIT < self.constant && self.constant < VALUE_LIMIT
    }

    pub fn checked(self) -> Row {
        if self.is_small() { self } else { too_large() }
    }

    /// `offset - self`.
    pub fn subtracted_from(&self, offset: Int) -> Row {
        let mut row = Row { terms: self.terms.clone(), constant: offset - self.constant };
        let mut rest = row.terms.as_mut_slice();
        while let [term, tail @ ..] = rest {
            term.coefficient = -term.coefficient;
            rest = tail;
        }
        row
    }

    /// `self * own + other * factor`, with neither factor zero.
    pub fn combine(&self, own: Int, other: &Row, factor: Int) -> Row {
        let (left, right) = (self.terms.as_slice(), other.terms.as_slice());
        let (lefts, rights) = (left.len(), right.len());
        let mut terms = Vec::with_capacity(lefts + rights);
        let (mut l, mut r) = (0, 0);
        while l < lefts || r < rights {
            let from_left = r == rights || (l < lefts && left[l].column <= right[r].column);
            let column = if from_left { left[l].column } else { right[r].column };
            let mut coefficient = 0;
            if from_left {
                coefficient = left[l].coefficient * own;
                l += 1;
            }
            if r < rights && right[r].column == column {
                coefficient += right[r].coefficient * factor;
                r += 1;
            }
            if coefficient != 0 {
                terms.push(Term { column, coefficient });
            }
        }
        Row { terms, constant: self.constant * own + other.constant * factor }
    }

    /// Divides by the coefficients' common divisor and rounds the constant down, which keeps the
    /// integer points of `self >= 0`. Says whether nothing was rounded.
    pub fn normalise(&mut self) -> bool {
        let mut divisor = 0;
        let mut rest = self.terms.as_slice();
        while let [term, tail @ ..] = rest {
            let mut other = if term.coefficient < 0 { -term.coefficient } else { term.coefficient };
            while divisor != 0 && other != 1 {
                (divisor, other) = (other % divisor, divisor);
            }
            if other == 1 {
                return true;
            }
            (divisor, rest) = (other, tail);
        }
        if divisor == 0 {
            return true;
        }
        let mut rest = self.terms.as_mut_slice();
        while let [term, tail @ ..] = rest {
            term.coefficient /= divisor;
            rest = tail;
        }
        let exact = self.constant % divisor == 0;
        self.constant = floor_div(self.constant, divisor);
        exact
    }

    /// 1 if the terms are the same, -1 if they are opposite, and otherwise 0.
    pub fn direction(&self, other: &Row) -> Int {
        let (mut left, mut right) = (self.terms.as_slice(), other.terms.as_slice());
        let (mut same, mut opposite) = (true, true);
        while let ([l, left_tail @ ..], [r, right_tail @ ..]) = (left, right) {
            same &= l.coefficient == r.coefficient;
            opposite &= l.coefficient == -r.coefficient;
            if l.column != r.column || !(same || opposite) {
                return 0;
            }
            (left, right) = (left_tail, right_tail);
        }
        match (left, right) {
            ([], []) if same => 1,
            ([], []) => -1,
            _ => 0,
        }
    }

    pub fn value(&self, point: &[Int]) -> Int {
        let mut sum = self.constant;
        let mut rest = self.terms.as_slice();
        while let [term, tail @ ..] = rest {
            sum += term.coefficient * point[term.column];
            rest = tail;
        }
        sum
    }
}
