//! Copies of the variables, for questions about several instances at once.

use crate::solver::Point;
use crate::tree::Tree;
use kernel_ir::{Aff, Cond, Limit, Program, Var};
use std::cell::Cell;

/// The distance between a variable and its next copy.
const COPY_STRIDE: u32 = 1 << 22;

/// A question about several instances at once gives each its own numbered copy of every
/// variable but the sizes. Copy 0 is the variable itself.
pub struct Variables {
    is_size: Vec<bool>,
    next: Cell<u32>,
}

impl Variables {
    pub fn new(program: &Program, tree: &Tree) -> Variables {
        let mut is_size = vec![false; program.vars.count() as usize];
        program.sizes.iter().for_each(|size| is_size[size.0 as usize] = true);
        Variables { is_size, next: Cell::new(tree.vars.count()) }
    }

    pub fn fresh(&self) -> Var {
        let var = self.next.replace(self.next.get() + 1);
        if var >= COPY_STRIDE {
            Limit::exceeded(format!("checking the schedule takes over {COPY_STRIDE} variables"));
        }
        Var(var)
    }

    pub fn var(&self, var: Var, copy: u32) -> Var {
        match (self.is_size.get(var.0 as usize), copy.checked_mul(COPY_STRIDE)) {
            (Some(true), _) => var,
            (_, Some(offset)) => Var(var.0 + offset),
            (_, None) => Limit::exceeded("a value passes through over 500 staged buffers"),
        }
    }

    pub fn aff(&self, aff: &Aff, copy: u32) -> Aff {
        if copy == 0 { aff.clone() } else { aff.substitute(&|v| Some(self.var(v, copy).into())) }
    }

    pub fn affs(&self, affs: &[Aff], copy: u32) -> Vec<Aff> {
        affs.iter().map(|aff| self.aff(aff, copy)).collect()
    }

    pub fn cond(&self, cond: &Cond, copy: u32) -> Cond {
        if copy == 0 { cond.clone() } else { cond.substitute(&|v| Some(self.var(v, copy).into())) }
    }
}

/// Which copy of a variable this is.
pub fn copy_of(var: Var) -> u32 {
    var.0 / COPY_STRIDE
}

/// The value of an expression at a point, where a variable that nothing constrains is zero.
pub fn value_at(point: &Point, aff: &Aff) -> i64 {
    aff.eval(&|var| point.get(&var).copied().unwrap_or(0)).unwrap_or(i64::MAX)
}
