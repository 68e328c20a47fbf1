//! One group of work items. They take turns, and meet at each barrier and after each `Items`.

use crate::memory::{AccessKind, Memory, Who};
use crate::subgroup::{WIDTH, has_collective};
use crate::team::Started;
use crate::{Form, Outcome};
use kernel_compiler::code::{
    Entry, Expr, ExprKind, For, Id, MemoryLocation, Module, Stmt, SymbolKind, Ty,
};
use kernel_ir::reference::{Value, apply};
use kernel_ir::{Literal, Op, Type};

/// What a symbol is to one work item.
#[derive(Clone)]
pub enum Slot {
    Undeclared,
    Unset,
    Value(Value),
    Private(Vec<Option<Value>>),
    /// A position in [`Group::memories`].
    Shared(usize),
}

pub struct Group<'a> {
    pub module: &'a Module,
    pub entry: &'a Entry,
    pub memories: &'a mut [Memory],
    /// For each work item, each symbol.
    pub slots: &'a mut [Vec<Slot>],
    pub number: i64,
    pub position: Vec<i64>,
    /// How many have been passed that order local memory, and global memory.
    pub barriers: [u64; 2],
    pub magnitude: u64,
    pub aligned: bool,
    pub form: Form,
    /// For each work item, the batches of its team's products that are under way. The last is open.
    pub products: Vec<Vec<Vec<Started>>>,
    /// For each work item, the batches of its copies that are under way. The last is open.
    pub batches: Vec<Vec<Vec<(Id, i64, Value)>>>,
    pub fault: &'a mut Option<u32>,
}

/// Whether the whole group goes through it together, as it does where a group is one thread.
fn is_collective(stmt: &Stmt) -> bool {
    stmt.any(&|inner| matches!(inner, Stmt::Barrier { .. } | Stmt::Items { .. }))
}

/// No test's arrays need a loop this long, and it would look like a hang.
const ENDLESS: usize = 1 << 22;

pub fn iterations(each: &For, start: i64, end: i64) -> impl Iterator<Item = Outcome<Value>> {
    let value = move |up| Value::Signed(if each.descending { start + end - 1 - up } else { up });
    (start..end).map(value).enumerate().map(move |(done, value)| match done {
        ENDLESS => Err(format!("a loop is endless ({start}..{end})")),
        _ => Ok(value),
    })
}

fn same_type(found: Ty, expected: Ty, what: &dyn std::fmt::Debug) -> Outcome<()> {
    if found == expected { Ok(()) } else { Err(format!("{what:?} has {found:?} for {expected:?}")) }
}

impl Group<'_> {
    fn name(&self, id: Id) -> &str {
        &self.module.symbol(id).name
    }

    /// Runs a body for every work item.
    pub fn together(&mut self, body: &[Stmt]) -> Outcome<()> {
        for stmt in body {
            match stmt {
                Stmt::Items { body, .. } if self.form != Form::Portable && has_collective(stmt) => {
                    let all = Vec::from_iter(0..self.slots.len());
                    all.chunks(WIDTH).try_for_each(|items| self.in_step(items, body))?;
                }
                Stmt::Native { generation, native, portable } => {
                    self.together(if self.form.has(*generation) { native } else { portable })?
                }
                Stmt::Items { body, .. } => {
                    (0..self.slots.len()).try_for_each(|item| self.body(item, body))?;
                }
                _ if !is_collective(stmt) => {
                    self.is_the_same_for_all(stmt)?;
                    (0..self.slots.len()).try_for_each(|item| self.stmt(item, stmt))?;
                }
                Stmt::Barrier { global } => {
                    self.barriers[0] += 1;
                    self.barriers[1] += u64::from(*global);
                }
                Stmt::If(test, then, otherwise) => {
                    let taken = if self.uniform(test)?.is_true() { then } else { otherwise };
                    self.together(taken)?;
                }
                Stmt::For(each) => {
                    let (start, end) = (self.uniform(&each.start)?, self.uniform(&each.end)?);
                    for value in iterations(each, start.to_i128() as i64, end.to_i128() as i64) {
                        let value = value?;
                        self.slots
                            .iter_mut()
                            .for_each(|s| s[each.var.0] = Slot::Value(value.clone()));
                        self.together(&each.body)?;
                        let is_set = |slots: &Vec<Slot>| {
                            each.until.is_some_and(
                                |flag| matches!(&slots[flag.0], Slot::Value(set) if set.is_true()),
                            )
                        };
                        if self.slots.iter().any(is_set) {
                            break;
                        }
                    }
                    self.slots.iter_mut().for_each(|slots| slots[each.var.0] = Slot::Undeclared);
                }
                block => self.together(block.bodies()[0])?,
            }
        }
        (0..self.slots.len()).for_each(|item| self.leave(item, body));
        Ok(())
    }

    /// One thread runs what is outside `Items` once, and has one copy of what is declared there.
    fn is_the_same_for_all(&self, stmt: &Stmt) -> Outcome<()> {
        if self.slots.len() == 1 {
            return Ok(());
        }
        let mut is_own = stmt.any(&|stmt| match stmt {
            Stmt::Store { .. } | Stmt::Atomic { .. } => true,
            Stmt::Declare(id, _) => {
                matches!(self.module.symbol(*id).kind, SymbolKind::Private(_))
                    && !self.entry.per_item.contains_key(id)
            }
            _ => false,
        });
        stmt.walk_exprs(&mut |expr| is_own |= matches!(expr.kind, ExprKind::Item));
        if is_own { Err("a work item's own work is outside `Items`".into()) } else { Ok(()) }
    }

    fn uniform(&mut self, expr: &Expr) -> Outcome<Value> {
        let first = self.value(0, expr)?;
        for item in 1..self.slots.len() {
            if self.value(item, expr)? != first {
                return Err(format!(
                    "work items 0 and {item} part ways round a barrier or `Items`"
                ));
            }
        }
        Ok(first)
    }

    pub fn leave(&mut self, item: usize, body: &[Stmt]) {
        for stmt in body {
            if let Stmt::Let(id, _) | Stmt::Declare(id, _) = stmt {
                self.slots[item][id.0] = Slot::Undeclared;
            }
        }
    }

    fn body(&mut self, item: usize, body: &[Stmt]) -> Outcome<()> {
        body.iter().try_for_each(|stmt| self.stmt(item, stmt))?;
        self.leave(item, body);
        Ok(())
    }

    pub fn stmt(&mut self, item: usize, stmt: &Stmt) -> Outcome<()> {
        match stmt {
            Stmt::Comment(_) => {}
            Stmt::Let(id, value) | Stmt::Declare(id, Some(value)) | Stmt::Assign(id, value) => {
                let declared = !matches!(self.slots[item][id.0], Slot::Undeclared);
                if declared != matches!(stmt, Stmt::Assign(..)) {
                    return Err(format!("`{}` is not declared exactly once", self.name(*id)));
                }
                same_type(value.ty, self.module.symbol(*id).ty, &self.name(*id))?;
                self.slots[item][id.0] = Slot::Value(self.value(item, value)?);
            }
            Stmt::Declare(id, None) => {
                self.slots[item][id.0] = match self.module.symbol(*id).kind {
                    SymbolKind::Private(len) => Slot::Private(vec![None; len]),
                    _ => Slot::Unset,
                };
            }
            Stmt::Store { place, value, .. } => {
                let (first, lanes) = self.place(item, place, value.ty)?;
                let value = self.value(item, value)?;
                for lane in 0..lanes {
                    let part = if lanes == 1 { &value } else { value.lane(lane as usize) };
                    *self.cell(item, place.array, first + lane, AccessKind::Store)? =
                        Some(part.clone());
                }
            }
            Stmt::Atomic { place, op, value, old: taker } => {
                let (ty, element) = (value.ty.value(), self.module.symbol(place.array).ty);
                let (at, _) = self.place(item, place, element)?;
                let value = self.value(item, value)?;
                let old = self.load(item, place.array, at, AccessKind::Atomic(*op))?;
                *self.cell(item, place.array, at, AccessKind::Atomic(*op))? =
                    Some(kernel_ir::reference::update(*op, &old, value, ty, element.value()));
                if let Some(taker) = taker {
                    self.slots[item][taker.0] = Slot::Value(old);
                }
            }
            Stmt::Prefetch { place, distance, .. } => {
                self.index(item, &place.offset)?;
                self.value(item, distance)?;
            }
            Stmt::For(each) => {
                let (start, end) = (self.index(item, &each.start)?, self.index(item, &each.end)?);
                for value in iterations(each, start, end) {
                    self.slots[item][each.var.0] = Slot::Value(value?);
                    self.body(item, &each.body)?;
                    if let Some(flag) = each.until
                        && self.value(item, &self.module.read(flag))?.is_true()
                    {
                        break;
                    }
                }
                self.slots[item][each.var.0] = Slot::Undeclared;
            }
            Stmt::If(test, then, otherwise) => {
                same_type(test.ty, Ty::BOOL, &"a condition")?;
                let taken = if self.value(item, test)?.is_true() { then } else { otherwise };
                self.body(item, taken)?;
            }
            Stmt::Block(body) => self.body(item, body)?,
            Stmt::Barrier { .. } | Stmt::Items { .. } => {
                return Err("`Items` holds a barrier or more `Items`".into());
            }
            Stmt::Native { generation, native, portable } => {
                self.body(item, if self.form.has(*generation) { native } else { portable })?
            }
            Stmt::Copy { to, from, ty } => {
                let ((first, lanes), (source, _)) =
                    (self.place(item, to, *ty)?, self.place(item, from, *ty)?);
                for lane in 0..lanes {
                    let value = self.load(item, from.array, source + lane, AccessKind::Load)?;
                    *self.cell(item, to.array, first + lane, AccessKind::Store)? = None;
                    self.batches[item].last_mut().unwrap().push((to.array, first + lane, value));
                }
            }
            Stmt::EndBatch => self.batches[item].push(Vec::new()),
            Stmt::Wait(pending) => {
                let done = self.batches[item].len().saturating_sub(*pending as usize + 1);
                for (array, at, value) in Vec::from_iter(self.batches[item].drain(..done).flatten())
                {
                    *self.cell(item, array, at, AccessKind::Store)? = Some(value);
                }
            }
            Stmt::Team(step) => self.team_step(item, step)?,
            Stmt::Collective(_) => return Err("one work item does what a subgroup has to".into()),
            Stmt::Fault(number) => *self.fault = self.fault.or(Some(*number)),
        }
        Ok(())
    }

    pub fn index(&mut self, item: usize, expr: &Expr) -> Outcome<i64> {
        same_type(expr.ty, Ty::Index, &"an offset or a limit")?;
        Ok(self.value(item, expr)?.to_i128() as i64)
    }

    /// The first element that an access of this type covers, and how many.
    fn place(&mut self, item: usize, place: &MemoryLocation, ty: Ty) -> Outcome<(i64, i64)> {
        let (first, element) = (self.index(item, &place.offset)?, self.module.element(place.array));
        let (one, lanes) = match (ty.value(), element) {
            (Type::Vector(scalar, lanes), Type::Scalar(_)) => (scalar.into(), i64::from(lanes)),
            _ => (ty, 1),
        };
        same_type(one, element.into(), &self.name(place.array))?;
        let kind = self.module.symbol(place.array).kind;
        let promised =
            self.aligned || matches!(kind, SymbolKind::Local(_) | SymbolKind::Private(_));
        if place.aligned && promised && first % lanes != 0 {
            return Err(format!(
                "{lanes} lanes at `{}[{first}]` are misaligned",
                self.name(place.array)
            ));
        }
        Ok((first, lanes))
    }

    fn cell(
        &mut self,
        item: usize,
        array: Id,
        at: i64,
        access: AccessKind,
    ) -> Outcome<&mut Option<Value>> {
        let symbol = self.module.symbol(array);
        let outside = || format!("`{}[{at}]` is out of bounds", symbol.name);
        let cell = match &mut self.slots[item][array.0] {
            Slot::Private(cells) => return cells.get_mut(at as usize).ok_or_else(outside),
            Slot::Shared(memory) => self.memories[*memory].cells.get_mut(at as usize),
            _ => return Err(format!("`{}` is not an array in scope", symbol.name)),
        };
        let cell = cell.ok_or_else(outside)?;
        let barriers = match symbol.kind {
            SymbolKind::Local(_) => self.barriers[0],
            SymbolKind::Scratch | SymbolKind::Global { written: true } => self.barriers[1],
            _ if access == AccessKind::Load => return Ok(&mut cell.value),
            _ => return Err(format!("`{}` is read-only", symbol.name)),
        };
        let who = Who { group: self.number, item, barriers };
        match cell.record(access, who) {
            Ok(()) => Ok(&mut cell.value),
            Err(other) => Err(format!(
                "a race on `{}[{at}]`: {:?} after {other:?}",
                symbol.name,
                (access, who)
            )),
        }
    }

    pub fn load(&mut self, item: usize, array: Id, at: i64, access: AccessKind) -> Outcome<Value> {
        let value = self.cell(item, array, at, access)?.clone();
        value.ok_or_else(|| format!("`{}[{at}]` is uninitialised", self.name(array)))
    }

    /// A shortcut for plain index arithmetic, which is most of a run. It gives up on any defect.
    fn plain_index(&self, item: usize, expr: &Expr) -> Option<i64> {
        match &expr.kind {
            _ if expr.ty != Ty::Index => None,
            ExprKind::Literal(Literal::Int(value)) => i64::try_from(*value).ok(),
            ExprKind::Read(id) => match self.slots[item][id.0] {
                Slot::Value(Value::Signed(value)) => Some(value),
                _ => None,
            },
            ExprKind::Group(axis) => Some(self.position[*axis as usize]),
            ExprKind::Item => Some(item as i64),
            ExprKind::InBounds(value, _) => self.plain_index(item, value),
            ExprKind::Op(op, operands) if operands.len() > 1 => {
                let mut result = self.plain_index(item, &operands[0])?;
                for operand in &operands[1..] {
                    let value = self.plain_index(item, operand)?;
                    result = match op {
                        Op::Add => result.checked_add(value)?,
                        Op::Sub => result.checked_sub(value)?,
                        Op::Mul => result.checked_mul(value)?,
                        Op::Div if result >= 0 => result.checked_div(value)?,
                        Op::Rem if result >= 0 => result.checked_rem(value)?,
                        Op::Min => result.min(value),
                        Op::Max => result.max(value),
                        _ => return None,
                    };
                    (result.unsigned_abs() <= self.magnitude).then_some(())?;
                }
                Some(result)
            }
            _ => None,
        }
    }

    pub fn value(&mut self, item: usize, expr: &Expr) -> Outcome<Value> {
        if let Some(index) = self.plain_index(item, expr) {
            return Ok(Value::Signed(index));
        }
        let ty = expr.ty.value();
        Ok(match &expr.kind {
            ExprKind::Literal(literal) => Value::literal(*literal, ty),
            ExprKind::Read(id) => match &self.slots[item][id.0] {
                Slot::Value(value) => value.clone(),
                Slot::Unset => return Err(format!("`{}` is uninitialised", self.name(*id))),
                _ => return Err(format!("`{}` is not a value in scope", self.name(*id))),
            },
            ExprKind::Group(axis) => Value::Signed(self.position[*axis as usize]),
            ExprKind::Item => Value::Signed(item as i64),
            ExprKind::Load(place) => match self.place(item, place, expr.ty)? {
                (at, 1) => self.load(item, place.array, at, AccessKind::Load)?,
                (first, lanes) => {
                    let load = |lane| self.load(item, place.array, first + lane, AccessKind::Load);
                    Value::Vector((0..lanes).map(load).collect::<Outcome<_>>()?)
                }
            },
            ExprKind::InBounds(value, _) => self.value(item, value)?,
            ExprKind::Shuffle(sources, picks) => self.shuffle(item, sources, picks)?,
            ExprKind::If(parts) => {
                same_type(parts[1].ty, parts[2].ty, &"an arm")?;
                let taken = if self.value(item, &parts[0])?.is_true() { 1 } else { 2 };
                self.value(item, &parts[taken])?
            }
            ExprKind::Op(op, operands) => self.operation(item, *op, operands, expr.ty)?,
        })
    }

    fn shuffle(&mut self, item: usize, sources: &[Expr; 2], picks: &[u8]) -> Outcome<Value> {
        same_type(sources[0].ty, sources[1].ty, &"a shuffle")?;
        let mut lanes = Vec::new();
        for source in sources {
            if let ExprKind::Load(place) = &source.kind {
                let (first, count) = self.place(item, place, source.ty)?;
                for at in first..first + count {
                    lanes.push(self.cell(item, place.array, at, AccessKind::Load)?.clone());
                }
            } else {
                let value = self.value(item, source)?;
                lanes.extend((0..source.ty.value().lanes()).map(|at| Some(value.lane(at).clone())));
            }
        }
        let picked = picks.iter().map(|pick| lanes[usize::from(*pick)].clone());
        Ok(Value::Vector(picked.collect::<Option<_>>().ok_or("a picked lane is uninitialised")?))
    }

    fn operation(&mut self, item: usize, op: Op, operands: &[Expr], ty: Ty) -> Outcome<Value> {
        if let (Op::Eq | Op::Lt | Op::Le, [left, right]) = (op, operands)
            && let Some(left) = self.plain_index(item, left)
            && let Some(right) = self.plain_index(item, right)
        {
            let holds = (op != Op::Eq && left < right) || (op != Op::Lt && left == right);
            return Ok(Value::Bool(holds));
        }
        let values = operands.iter().map(|operand| self.value(item, operand));
        let mut values: Vec<Value> = values.collect::<Outcome<_>>()?;
        match op {
            Op::Add
            | Op::Mul
            | Op::Min
            | Op::Max
            | Op::And
            | Op::Or
            | Op::Sub
            | Op::Div
            | Op::Rem
            | Op::DivFloor
            | Op::ModFloor => {}
            Op::Eq | Op::Ne | Op::Lt | Op::Le => {
                same_type(operands[0].ty, operands[1].ty, &op)?;
                return Ok(apply(op, &values, ty.value(), &mut false));
            }
            Op::Foreign(_) => return Err("only a device can call a foreign function".into()),
            _ => return Ok(apply(op, &values, ty.value(), &mut false)),
        }
        operands.iter().try_for_each(|operand| same_type(operand.ty, ty, &op))?;
        let mut result = values.remove(0);
        if ty == Ty::Index && matches!(op, Op::Div | Op::Rem) && result.to_i128() < 0 {
            return Err(format!("{op:?} of the negative index {result:?}"));
        }
        for value in values {
            result = apply(op, &[result, value], ty.value(), &mut false);
            let computed = ty == Ty::Index && !matches!(op, Op::Min | Op::Max);
            if computed && result.to_i128().abs() > self.magnitude.into() {
                return Err(format!(
                    "the index {result:?} passes the magnitude {}",
                    self.magnitude
                ));
            }
        }
        Ok(result)
    }
}
