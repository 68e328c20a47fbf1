//! A tile of sums as matrix instructions. [`MatrixInstruction`] says which work item supplies what.

use super::address::Address;
use super::state::Lowering;
use super::values::zero;
use crate::code::{Collective, Expr, Generation, Id, MemoryLocation, Stmt, SymbolKind};
use crate::tree::{Matrix, Node, Space, Team, Tile};
use kernel_ir::{Access, Aff, Cond, ExprKind, Loop, MatrixInstruction, Op, Type, Var};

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
        let (mut native, ()) = self.scope(|this| {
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
        if let Some(team) = Team::of(matrix, &tile, &self.tree.storage).expect("it was verified") {
            native = self.scope(|this| this.team(matrix, &tile, &team, native)).0;
        }
        self.out.push(Stmt::Native { generation: Generation::From(generation), native, portable });
    }

    /// Makes the loops stand at this one of all their iterations.
    pub(super) fn alias_loops(&mut self, loops: &[&Loop], mut number: Aff) {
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
        // Stands at a term, and at one of the eight rows or columns of a line.
        let stand = |this: &mut Self, line: Aff, mut lane: Aff, term: Aff| {
            if side == 0 {
                this.alias_loops(&tile.rows, line);
            } else {
                let second = this.take_digit(&mut lane, 2);
                this.alias_loops(&tile.columns, line * 2 + second);
            }
            this.indices.alias(matrix.lanes[1 - side], lane);
            this.indices.alias(tile.terms.var, term + first);
        };
        let in_blocks =
            pack == 2 && self.load_blocks(tile, factor, (side, array, count), &stand).is_some();
        self.counted("line", if in_blocks { 0 } else { count }, true, &mut |this, line| {
            for at in 0..own {
                let register = across.clone() + at / pack * MatrixInstruction::LANES[0];
                stand(this, line.clone(), down.clone(), register * pack + at % pack);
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
        self.indices.alias(matrix.lanes[1], down);
        array
    }

    /// Fills an array of operands with whole blocks, if they are halves in local memory that lie in
    /// aligned runs along the terms or along the lines.
    fn load_blocks(
        &mut self,
        tile: &Tile,
        factor: &kernel_ir::Expr,
        (side, operands, count): (usize, Id, i64),
        stand: &dyn Fn(&mut Self, Aff, Aff, Aff),
    ) -> Option<()> {
        let ExprKind::Load(access) = &factor.kind else { return None };
        self.tree.storage.get(&access.array).filter(|storage| storage.space == Space::Local)?;
        let [line, lane, term] = [count, 8, 16].map(|count| self.indices.fresh_below(count));
        stand(self, line.into(), lane.into(), term.into());
        self.context.push(Cond::within(term, 16));
        let is_whole = self.remaining(&tile.cond).is_true();
        self.context.pop();
        let address = self.address(access, &[]).affine;
        let is_run = |var: Var| {
            let rest = address.clone() - var;
            !rest.mentions(var) && rest.content() % 8 == 0 && rest.constant % 8 == 0
        };
        let is_transposed = [term, lane].into_iter().position(is_run).filter(|_| is_whole)? == 1;
        let lines = if count % 2 == 0 { 2 } else { 1 };
        self.counted("lines", count / lines, true, &mut |this, first| {
            let mut rest = Aff::from(this.indices.item());
            // The blocks come in the order in which the instruction takes its registers.
            let radices = if side == 0 { [8, lines, 2] } else { [8, 2, lines] };
            let [row, faster, slower] = radices.map(|radix| this.take_digit(&mut rest, radix));
            let (half, line) = if side == 0 { (slower, faster) } else { (faster, slower) };
            let (lane, term) = if is_transposed { (Aff::ZERO, row) } else { (row, Aff::ZERO) };
            stand(this, first.clone() * lines + line, lane, half * 8 + term);
            let address = this.address(access, &[]);
            let MemoryLocation { array, offset, .. } = this.place(&address, 1);
            let offset = this.emit_let("row", offset);
            let to = Vec::from_iter(
                (0..4 * lines).map(|_| this.emit_variable("half", factor.ty.into(), None)),
            );
            this.out.push(Stmt::Collective(Collective::LoadBlocks {
                to: to.clone(),
                array,
                offset,
                is_transposed,
            }));
            for (at, half) in (0..).zip(to) {
                let at =
                    if side == 0 { at / 2 % lines * 4 + at / 2 / lines * 2 + at % 2 } else { at };
                this.set(
                    &Address::at(operands, first.clone() * (4 * lines) + at),
                    this.module.read(half),
                );
            }
        });
        Some(())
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
                    Address::at(
                        left,
                        row(register % halves) * own + (register / halves * pack + part),
                    )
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
            let value =
                if is_complex { Expr::op(Op::Complex, values, ty) } else { values.remove(0) };
            self.set(sum, value);
        }
    }
}
