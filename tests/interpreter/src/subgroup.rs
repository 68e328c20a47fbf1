//! The work items of a subgroup in step, for what they do together.

use crate::Outcome;
use crate::group::{Group, Slot, iterations};
use crate::memory::AccessKind;
use kernel_compiler::code::{Collective, Id, Stmt};
use kernel_ir::reference::{Value, apply};
use kernel_ir::{MatrixInstruction, Op, Type};

pub const WIDTH: usize = 32;

pub fn has_collective(stmt: &Stmt) -> bool {
    stmt.any(&|inner| matches!(inner, Stmt::Collective(_)))
}

impl Group<'_> {
    /// Runs a body for those work items of one subgroup that reach it.
    pub fn in_step(&mut self, items: &[usize], body: &[Stmt]) -> Outcome<()> {
        for stmt in body.iter().filter(|_| !items.is_empty()) {
            match stmt {
                _ if !has_collective(stmt) => {
                    items.iter().try_for_each(|item| self.stmt(*item, stmt))?
                }
                Stmt::Collective(collective) => self.collective(items, collective)?,
                Stmt::If(test, then, otherwise) => {
                    let mut arms = [Vec::new(), Vec::new()];
                    for item in items {
                        arms[usize::from(self.value(*item, test)?.is_true())].push(*item);
                    }
                    self.in_step(&arms[1], then)?;
                    self.in_step(&arms[0], otherwise)?;
                }
                Stmt::For(each) if each.until.is_none() => {
                    let mut ranges = Vec::new();
                    for item in items {
                        let (start, end) =
                            (self.index(*item, &each.start)?, self.index(*item, &each.end)?);
                        ranges.push((*item, iterations(each, start, end)));
                    }
                    while !ranges.is_empty() {
                        let mut left = Vec::new();
                        for (item, mut range) in ranges {
                            let value = range.next().transpose()?;
                            left.extend(value.is_some().then_some((item, range)));
                            self.slots[item][each.var.0] =
                                value.map_or(Slot::Undeclared, Slot::Value);
                        }
                        ranges = left;
                        self.in_step(
                            &Vec::from_iter(ranges.iter().map(|each| each.0)),
                            &each.body,
                        )?;
                    }
                }
                Stmt::Block(body) => self.in_step(items, body)?,
                Stmt::Native { generation, native, portable } => {
                    self.in_step(items, if self.form.has(*generation) { native } else { portable })?
                }
                _ => return Err("work items may part ways round what they do together".into()),
            }
        }
        items.iter().for_each(|item| self.leave(*item, body));
        Ok(())
    }

    fn held(&mut self, item: usize, id: Id) -> Outcome<Value> {
        self.value(item, &self.module.read(id))
    }

    fn collective(&mut self, items: &[usize], collective: &Collective) -> Outcome<()> {
        let lanes = if let Collective::Shuffle { lanes, .. } = collective {
            *lanes as usize
        } else {
            WIDTH
        };
        for first in items.iter().map(|item| item / lanes * lanes) {
            if !(first..self.slots.len().min(first + lanes)).all(|peer| items.contains(&peer)) {
                return Err(format!("a work item beside {first} misses {collective:?}"));
            }
        }
        let mut results = Vec::new();
        for &item in items {
            let from_peer = |group: &mut Self, peer: usize, from: Id| match items.contains(&peer) {
                true if peer / lanes == item / lanes => group.held(peer, from),
                _ => Err(format!("work item {item} shuffles from {peer}, which is no peer")),
            };
            match collective {
                Collective::Shuffle { to, from, holder, .. } => {
                    let holder = self.held(item, *holder)?.to_i128() as usize;
                    results.push((item, *to, from_peer(self, holder, *from)?));
                }
                Collective::Swap { to, from, distance } => {
                    results.push((item, *to, from_peer(self, item ^ *distance as usize, *from)?));
                }
                Collective::Any { to, from } => {
                    let all = items.iter().map(|peer| self.held(*peer, *from));
                    let any =
                        all.collect::<Outcome<Vec<_>>>()?.iter().any(|each| each.to_i128() != 0);
                    results.push((item, *to, Value::Unsigned(any.into())));
                }
                Collective::LoadBlocks { to, array, offset, is_transposed } => {
                    for (at, half) in to.iter().enumerate() {
                        let (line, along) = (item % WIDTH / 4, item % 4 * 2 + at % 2);
                        let (row, column) =
                            if *is_transposed { (along, line) } else { (line, along) };
                        let start =
                            from_peer(self, item / WIDTH * WIDTH + at / 2 * 8 + row, *offset)?
                                .to_i128() as i64;
                        if start % 8 != 0 {
                            return Err("a block's row is misaligned".into());
                        }
                        results.push((
                            item,
                            *half,
                            self.load(item, *array, start + column as i64, AccessKind::Load)?,
                        ));
                    }
                }
                Collective::Matrix { instruction, sums, left, right } => {
                    if items.len() < WIDTH {
                        return Err("a matrix instruction has too few work items".into());
                    }
                    for (at, sum) in sums.iter().enumerate() {
                        let total = self.matrix_sum(instruction, item, at, *sum, [left, right])?;
                        results.push((item, *sum, total));
                    }
                }
            }
        }
        results
            .into_iter()
            .for_each(|(item, id, value)| self.slots[item][id.0] = Slot::Value(value));
        Ok(())
    }

    /// One of a work item's sums, from the fragments as PTX lays them out.
    fn matrix_sum(
        &mut self,
        instruction: &MatrixInstruction,
        item: usize,
        at: usize,
        sum: Id,
        [left, right]: [&[Id]; 2],
    ) -> Outcome<Value> {
        let (pack, halves) = (instruction.pack() as usize, instruction.halves as usize);
        let (first, ty) = (item / WIDTH * WIDTH, Type::Scalar(instruction.sum));
        let (row, column) = (item % WIDTH / 4, item % 4 * 2 + at % 2);
        let mut total = self.held(item, sum)?;
        for term in 0..instruction.terms as usize {
            let (register, lane, part) = (term / pack / 4, term / pack % 4, term % pack);
            let a = self
                .held(first + 4 * row + lane, left[(register * halves + at / 2) * pack + part])?;
            let b = self.held(first + 4 * column + lane, right[register * pack + part])?;
            let factors = [a, b].map(|factor| apply(Op::Cast, &[factor], ty, &mut false));
            let product = apply(Op::Mul, &factors, ty, &mut false);
            total = apply(Op::Add, &[total, product], ty, &mut false);
        }
        Ok(total)
    }
}
