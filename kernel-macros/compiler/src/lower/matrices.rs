//! A tile of sums as matrix instructions. [`MatrixInstruction`] says which work item supplies what.

use super::address::Address;
use super::state::Lowering;
use super::values::zero;
use crate::code::{Collective, Expr, Id, Stmt, SymbolKind};
use crate::tree::{Matrix, Node, Tile};
use kernel_ir::{Access, Aff, Cond, Loop, MatrixInstruction, Op, Type};

/// For each part of a complex sum: the parts of the two factors, and whether their product is negated.
const COMPLEX: [(usize, [Op; 2], bool); 4] = [
    (0, [Op::Re, Op::Re], false),
    (1, [Op::Re, Op::Im], false),
    (0, [Op::Im, Op::Im], true),
    (1, [Op::Im, Op::Re], false),
];

impl Lowering<'_> {
    pub(super) fn matrix(&mut self, matrix: &Matrix, body: &[Node], portable: Vec<Stmt>) {
        let tile = Tile::of(matrix, body).expect("it was verified");
        let MatrixInstruction { terms, generation, .. } = *tile.instruction;
        let (native, ()) = self.scope(|this| {
            let (steps, var) = ((Tile::count(&[tile.terms]) + terms - 1) / terms, tile.terms.var);
            this.counted("step", steps, true, &mut |this, step| {
                let (first, mut has_terms) = (step * terms, Cond::TRUE);
                if !tile.cond.is_true() {
                    let set = tile.cond.clone() & Cond::within(Aff::from(var) - &first, terms);
                    has_terms = this.solver.exists(set, &|other| other == var);
                }
                this.guarded(has_terms, |this| {
                    for (target, factors) in &tile.products {
                        let operands = [0, 1]
                            .map(|side| this.operands(matrix, &tile, side, factors[side], &first));
                        this.multiply(&tile, target, operands);
                    }
                });
            });
        });
        self.launches.matrix_generation = self.launches.matrix_generation.max(generation);
        self.out.push(Stmt::Native { generation, native, portable });
    }

    /// Makes the loops stand at this one of all their iterations.
    fn alias_loops(&mut self, loops: &[&Loop], mut number: Aff) {
        for (at, each) in loops.iter().enumerate().rev() {
            let digit = match at {
                0 => number.clone(),
                _ => self.take_digit(&mut number, Tile::count(&[each])),
            };
            self.indices.alias(each.var, digit);
        }
    }

    /// An array of what the work item supplies of each row, or of each pair of columns, for the terms
    /// from `first`. A term that the tile leaves out is zero on both sides.
    fn operands(
        &mut self,
        matrix: &Matrix,
        tile: &Tile,
        side: usize,
        factor: &kernel_ir::Expr,
        first: &Aff,
    ) -> Id {
        let [across, down] = matrix.lanes.map(|lane| self.indices.resolve(&lane.into()));
        let (pack, own) = (tile.instruction.pack(), tile.instruction.own_terms());
        let (name, count) = match side {
            0 => ("left", Tile::count(&tile.rows)),
            _ => ("right", Tile::count(&tile.columns) / 2),
        };
        let array = self.module.add(name, factor.ty, SymbolKind::Private((count * own) as usize));
        self.out.push(Stmt::Declare(array, None));
        self.counted("line", count, true, &mut |this, line| {
            if side == 0 {
                this.alias_loops(&tile.rows, line.clone());
            } else {
                let mut owner = down.clone();
                let second = this.take_digit(&mut owner, 2);
                this.indices.alias(matrix.lanes[0], owner);
                this.alias_loops(&tile.columns, line.clone() * 2 + second);
            }
            for at in 0..own {
                let register = across.clone() + at / pack * MatrixInstruction::LANES[0];
                this.indices.alias(tile.terms.var, register * pack + at % pack + first);
                let cond = this.remaining(&tile.cond);
                let value = match cond.is_true() {
                    true => this.evaluate(factor),
                    false => {
                        let (test, taken) = (this.test(&cond), this.scope(|t| t.evaluate(factor)));
                        this.either(test, [taken, (Vec::new(), zero(factor.ty))])
                    }
                };
                this.set(&Address::at(array, line.clone() * own + at), value);
            }
        });
        self.indices.alias(matrix.lanes[0], across);
        array
    }

    fn multiply(&mut self, tile: &Tile, target: &Access, [left, right]: [Id; 2]) {
        let (instruction, ty) = (tile.instruction, self.tree.arrays[target.array.0].ty);
        let (halves, pack, own) = (instruction.halves, instruction.pack(), instruction.own_terms());
        self.counted("rows", Tile::count(&tile.rows) / halves, true, &mut |this, rows| {
            this.counted("columns", Tile::count(&tile.columns) / 2, true, &mut |this, columns| {
                let row = |half: i64| rows.clone() * halves + half;
                let sums = Vec::from_iter((0..2 * halves).map(|at| {
                    this.alias_loops(&tile.rows, row(at / 2));
                    this.alias_loops(&tile.columns, columns.clone() * 2 + at % 2);
                    this.address(target, &[])
                }));
                let left = (0..halves * own).map(|at| {
                    let (register, part) = (at / pack, at % pack);
                    Address::at(left, row(register % halves) * own + (register / halves * pack + part))
                });
                let right = (0..own).map(|at| Address::at(right, columns.clone() * own + at));
                this.instruction(instruction, ty, &sums, [left.collect(), right.collect()]);
            });
        });
    }

    /// One instruction, or four for complex numbers.
    fn instruction(
        &mut self,
        instruction: &'static MatrixInstruction,
        ty: Type,
        sums: &[Address],
        factors: [Vec<Address>; 2],
    ) {
        let is_complex = ty.scalar().is_complex();
        let part = |this: &mut Self, address: &Address, op: Op| {
            let ty = this.module.element(address.array);
            let value = this.load(address, ty);
            if is_complex { Expr::op(op, [value], ty.scalar().real()) } else { value }
        };
        let mut parts: Vec<Vec<Id>> = Vec::new();
        for op in &[Op::Re, Op::Im][..1 + usize::from(is_complex)] {
            parts.push(Vec::from_iter(sums.iter().map(|sum| {
                let value = part(self, sum, *op);
                self.emit_variable("sum", value.ty, Some(value))
            })));
        }
        for (sum, ops, is_negated) in &COMPLEX[..if is_complex { 4 } else { 1 }] {
            let [left, right] = [0, 1].map(|side| {
                Vec::from_iter(factors[side].iter().map(|factor| {
                    let mut value = part(self, factor, ops[side]);
                    if *is_negated && side == 0 {
                        value = Expr::op(Op::Neg, [value.clone()], value.ty);
                    }
                    self.emit_let("factor", value)
                }))
            });
            let sums = parts[*sum].clone();
            self.out.push(Stmt::Collective(Collective::Matrix { instruction, sums, left, right }));
        }
        for (at, sum) in sums.iter().enumerate() {
            let mut values = Vec::from_iter(parts.iter().map(|part| self.module.read(part[at])));
            let value = if is_complex { Expr::op(Op::Complex, values, ty) } else { values.remove(0) };
            self.set(sum, value);
        }
    }
}
