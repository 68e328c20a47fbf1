//! Where an array's elements are, and where one of them is.

use crate::code::{Expr, Id};
use kernel_ir::spec::Param;
use kernel_ir::{Aff, Atom, Count, SplitPart, Var};

pub struct Layout {
    pub axes: Vec<Axis>,
    pub len: Count,
}

pub struct Axis {
    pub logical: usize,
    pub split_parts: Vec<SplitPart>,
    pub stride: Stride,
}

#[derive(Clone, PartialEq)]
pub enum Stride {
    Count(Count),
    Param(Param),
}

/// An element of an array, at `affine + Σ position × stride`.
#[derive(Clone)]
pub struct Address {
    pub array: Id,
    pub affine: Aff,
    /// An element that is accessed is in bounds, so no product exceeds the array's length.
    pub scaled: Vec<(Aff, Stride)>,
    /// Whether it is in bounds, unless that is proved.
    pub valid: Option<Expr>,
}

/// A subscript that is checked on the device.
#[derive(Clone)]
pub struct Checked {
    /// Meaningless unless valid.
    pub position: Aff,
    pub valid: Option<Expr>,
}

impl Address {
    pub fn at(array: Id, offset: impl Into<Aff>) -> Address {
        Address { array, affine: offset.into(), scaled: Vec::new(), valid: None }
    }

    /// How many elements this comes after `first`, if that is a constant.
    pub fn distance(&self, first: &Address) -> Option<i64> {
        let parallel = self.array == first.array
            && self.affine.terms() == first.affine.terms()
            && self.scaled == first.scaled;
        self.affine.constant.checked_sub(first.affine.constant).filter(|_| parallel)
    }

    pub fn advanced(&self, elements: i64) -> Address {
        Address { affine: self.affine.clone() + elements, ..self.clone() }
    }

    /// The address without its constant and the terms that `is_part` accepts, and their sum.
    pub fn split(&self, is_part: impl Fn(&Atom) -> bool) -> (Address, Aff) {
        let mut part = self.affine.filter(&is_part);
        part.constant = self.affine.constant;
        let (affine, scaled) = (self.affine.filter(|atom| !is_part(atom)), self.scaled.clone());
        (Address { array: self.array, affine, scaled, valid: None }, part)
    }

    pub fn is_affine(&self) -> bool {
        self.scaled.is_empty()
    }

    fn sums(&self) -> impl Iterator<Item = &Aff> {
        self.scaled.iter().map(|(position, _)| position).chain([&self.affine])
    }

    pub fn any_var(&self, test: impl Fn(Var) -> bool) -> bool {
        self.sums().any(|sum| sum.any_var(&test))
    }
}
