//! Which values depend smoothly on the arguments that a derivative is taken for.

use kernel_ir::{Argument, ArrayId, Expr, ExprKind, Math, Op, Statement, Type};
use std::collections::BTreeSet;

pub fn is_inexact(ty: Type) -> bool {
    ty.scalar().is_inexact()
}

#[derive(Clone)]
pub struct Activity {
    arrays: BTreeSet<ArrayId>,
    scalars: BTreeSet<usize>,
    /// They count as constants, whatever they are computed from.
    frozen: Vec<ArrayId>,
}

impl Activity {
    pub fn new(wrt: &[Argument]) -> Activity {
        let mut activity =
            Activity { arrays: BTreeSet::new(), scalars: BTreeSet::new(), frozen: Vec::new() };
        for argument in wrt {
            match *argument {
                Argument::Array(id) => _ = activity.arrays.insert(id),
                Argument::Scalar(at) => _ = activity.scalars.insert(at),
                Argument::Size(_) => {}
            }
        }
        activity
    }

    /// Takes in every array that the statements compute from an active one.
    pub fn spread(&mut self, statements: &[Statement]) {
        let mut count = None;
        while count.replace(self.arrays.len()) != Some(self.arrays.len()) {
            for store in statements.iter().flat_map(|each| &each.work.assignments) {
                let array = store.target.array;
                if !self.has(array) && !self.frozen.contains(&array) && self.is_active(&store.value)
                {
                    self.arrays.insert(array);
                }
            }
        }
    }

    pub fn freeze(&mut self, arrays: &[ArrayId]) {
        self.frozen.extend(arrays);
    }

    pub fn share(&mut self, copy: ArrayId, original: ArrayId) {
        self.arrays.extend(self.has(original).then_some(copy));
    }

    pub fn has(&self, array: ArrayId) -> bool {
        self.arrays.contains(&array)
    }

    pub fn changes(&self, statement: &Statement) -> bool {
        statement.work.assignments.iter().any(|store| self.has(store.target.array))
    }

    pub fn is_active(&self, expr: &Expr) -> bool {
        use Math::{Ceil, Floor, Round, Trunc};
        expr.fold(&mut |expr, parts: Vec<bool>| match &expr.kind {
            ExprKind::Load(access) => self.has(access.array),
            ExprKind::Scalar(at) => self.scalars.contains(at),
            ExprKind::Op(Op::DivFloor | Op::Math(Floor | Ceil | Round | Trunc), _) => false,
            _ => is_inexact(expr.ty) && parts.contains(&true),
        })
    }
}
