//! Runs prepared statements one instance at a time.

use super::prepare::{ArrayElement, Coordinate, Gate, Index, Instruction, Nest, Rule, Term};
use super::reductions::Runs;
use super::table::Table;
use super::{Fault, Value, apply, update};
use crate::{ArrayId, Cond, DataRead, Loop, Manner, Type};
use std::collections::HashSet;
use std::ops::Range;

/// Past this many values, a rule's remembered values are dropped, to keep memory bounded.
pub const MEMO_LIMIT: usize = 1 << 22;

pub struct Memory<'a> {
    pub ty: Type,
    pub shape: Box<[i64]>,
    pub contents: Contents<'a>,
    pub stores: u64,
}

pub enum Contents<'a> {
    Argument(&'a mut [u8]),
    Temporary(Table),
}

#[derive(Default)]
pub struct Memo {
    values: Table,
    count: usize,
    /// The stores so far to the arrays that the rule reads, when the values were computed.
    stores: u64,
}

/// The elements that a `unique` store has written since its ordered loops last moved.
#[derive(Default)]
pub struct Claims {
    ordered: Vec<i64>,
    elements: HashSet<(ArrayId, usize, Vec<i64>)>,
}

pub struct Machine<'a> {
    pub rules: &'a [Rule<'a>],
    pub memos: Vec<Memo>,
    pub arrays: Vec<Memory<'a>>,
    pub vars: &'a mut [i64],
    /// Subscripts and rule arguments being gathered.
    pub stack: Vec<i64>,
    pub fault: Option<Fault>,
    /// Whether a bound has been read from data, and whether one has proved corrupt.
    pub reads_bounds: bool,
    pub overran: bool,
    pub flops: u64,
    /// Whether the innermost block is being left.
    pub leaving: bool,
    /// By statement.
    pub claims: Vec<Claims>,
    /// By reduction.
    pub runs: Vec<Runs>,
    /// What the user's operator is combining.
    pub operands: Vec<Value>,
}

impl Machine<'_> {
    /// Runs statements whose first `depth` loops are entered.
    pub fn block(&mut self, statements: &[&Instruction], depth: usize) {
        let together = |a: &&Instruction, b: &&Instruction| {
            a.blocks.get(depth).is_some_and(|block| b.blocks.get(depth) == Some(block))
        };
        for group in statements.chunk_by(together) {
            if self.leaving {
                return;
            }
            if let [alone] = group {
                self.visit(&alone.nest, depth, &mut |machine| machine.instance(alone));
                continue;
            }
            let mut members = Vec::new();
            for statement in group {
                if self.pass(&statement.nest.gates[depth]) {
                    members.push((*statement, self.range(&statement.nest.loops[depth])));
                }
            }
            members.retain(|(_, range)| !range.is_empty());
            let start = members.iter().map(|(_, range)| range.start).min().unwrap_or(0);
            let end = members.iter().map(|(_, range)| range.end).max().unwrap_or(0);
            let shared = &group[0].nest.loops[depth];
            self.each(shared, start..end, &mut |machine| {
                let value = machine.vars[shared.var.0 as usize];
                let active = members.iter().filter(|(_, range)| range.contains(&value));
                machine.block(&active.map(|member| member.0).collect::<Vec<_>>(), depth + 1);
            });
        }
    }

    pub fn visit(&mut self, nest: &Nest, depth: usize, body: &mut dyn FnMut(&mut Self)) {
        if !self.pass(&nest.gates[depth]) {
            return;
        }
        let Some(next) = nest.loops.get(depth) else { return body(self) };
        let range = self.range(next);
        if depth + 1 == nest.loops.len() && nest.gates[depth + 1].is_empty() {
            self.each(next, range, body);
        } else {
            self.each(next, range, &mut |machine| machine.visit(nest, depth + 1, body));
        }
    }

    pub fn each(&mut self, each: &Loop, range: Range<i64>, body: &mut dyn FnMut(&mut Self)) {
        let var = each.var.0 as usize;
        // A rule's reduction may use the same variable as its caller.
        let outside = self.vars[var];
        let mut at = range.start;
        while at < range.end && !self.overran {
            self.vars[var] = if each.descending { range.end - 1 - (at - range.start) } else { at };
            body(self);
            if std::mem::take(&mut self.leaving) {
                break;
            }
            at += 1;
        }
        if at == Loop::ENDLESS && each.is_while() {
            self.fault.get_or_insert(Fault::NeverEnded);
        }
        self.vars[var] = outside;
    }

    pub fn range(&mut self, each: &Loop) -> Range<i64> {
        let value = |var: crate::Var| self.vars[var.0 as usize];
        let limits = each.start.eval(&value).zip(each.end.eval(&value));
        let (start, end) = self.exact(limits);
        start..end
    }

    fn pass(&mut self, gates: &[Gate]) -> bool {
        gates.iter().all(|gate| match gate {
            Gate::Test(cond) => self.holds(cond),
            Gate::Read(var, term) => {
                let before = self.fault;
                let mut bound = self.value(term).to_i128();
                // The read is proved only where the domain has points, which is not known yet.
                if let Some(Fault::Unproved(_)) = self.fault {
                    self.fault = before;
                }
                if bound.abs() > DataRead::LIMIT.into() {
                    self.fault.get_or_insert(Fault::Bound(*var));
                    bound = 0;
                }
                (self.vars[var.0 as usize], self.reads_bounds) = (bound as i64, true);
                true
            }
        })
    }

    fn instance(&mut self, statement: &Instruction) {
        if !statement.guards.iter().all(|guard| self.value(guard).is_true()) {
            return;
        }
        let base = self.stack.len();
        let mut results = Vec::with_capacity(statement.stores.len());
        for (element, _, term) in &statement.stores {
            let value = self.value(term);
            let start = self.stack.len();
            results.push((value, self.locate(element), start..self.stack.len()));
        }
        let mut fetched = None::<Value>;
        for ((element, atomic, _), (mut value, found, point)) in
            statement.stores.iter().zip(results)
        {
            let ty = self.arrays[element.array.0].ty;
            match (statement.manner, found) {
                (Manner::Exit, _) => self.leaving = value.is_true(),
                (Manner::Unique { ordered }, Some(offset)) => {
                    let place = (element.array, offset, self.stack[point.clone()].to_vec());
                    self.claim(statement, ordered, place);
                }
                (Manner::Fetch { .. }, Some(offset)) if atomic.is_some() => {
                    let point = &self.stack[point.clone()];
                    fetched = Some(self.arrays[element.array.0].load(offset, point));
                }
                (Manner::Fetch { .. }, _) if atomic.is_none() => {
                    value = fetched.take().map_or(Value::zero(ty), |old| old.cast(ty));
                }
                _ => {}
            }
            let Some(offset) = found else { continue };
            let (memory, point) = (&mut self.arrays[element.array.0], &self.stack[point]);
            if let Some((op, ty)) = *atomic {
                self.flops += op.flops(ty);
                value = update(op, &memory.load(offset, point), value, ty, memory.ty);
            }
            memory.store(offset, point, value);
        }
        self.stack.truncate(base);
    }

    fn claim(
        &mut self,
        statement: &Instruction,
        ordered: usize,
        place: (ArrayId, usize, Vec<i64>),
    ) {
        let loops = statement.nest.loops[..ordered].iter();
        let ordered = Vec::from_iter(loops.map(|each| self.vars[each.var.0 as usize]));
        let (claims, array) = (&mut self.claims[statement.id], place.0);
        if claims.ordered != ordered {
            *claims = Claims { ordered, ..Claims::default() };
        }
        if !claims.elements.insert(place) {
            self.fault.get_or_insert(Fault::Repeated(array));
        }
    }

    pub fn value(&mut self, term: &Term) -> Value {
        match term {
            Term::Constant(value) => value.clone(),
            Term::Index(index) => Value::Signed(self.index(index)),
            Term::Holds(cond) => Value::Bool(self.holds(cond)),
            Term::Load(element) => {
                let base = self.stack.len();
                let found = self.locate(element);
                let memory = &mut self.arrays[element.array.0];
                let value = match found {
                    Some(offset) => memory.load(offset, &self.stack[base..]),
                    None => Value::zero(memory.ty),
                };
                self.stack.truncate(base);
                value
            }
            Term::Op(op, operands, ty, flops) => {
                self.flops += flops;
                let mut faulted = false;
                let value = match &**operands {
                    [a] => apply(*op, &[self.value(a)], *ty, &mut faulted),
                    [a, b] => apply(*op, &[self.value(a), self.value(b)], *ty, &mut faulted),
                    many => {
                        let values: Vec<Value> = many.iter().map(|each| self.value(each)).collect();
                        apply(*op, &values, *ty, &mut faulted)
                    }
                };
                if faulted {
                    self.fault.get_or_insert(Fault::Division);
                }
                value
            }
            Term::If(parts) => {
                let arm = if self.value(&parts[0]).is_true() { 1 } else { 2 };
                self.value(&parts[arm])
            }
            Term::Reduce(reduction) => self.reduce(reduction),
            Term::Operand(at) => self.operands[*at].clone(),
            Term::Rule(rule, args) => self.rule(*rule, args),
        }
    }

    fn rule(&mut self, id: usize, args: &[Index]) -> Value {
        let (rule, base) = (&self.rules[id], self.stack.len());
        for arg in args {
            let value = self.index(arg);
            self.stack.push(value);
        }
        let value = match rule.costly.then(|| self.remembered(id, base).clone()).flatten() {
            Some(value) => value,
            None => {
                self.exchange(rule, base);
                let value = self.value(&rule.body);
                self.exchange(rule, base);
                if rule.costly {
                    *self.remembered(id, base) = Some(value.clone());
                    self.memos[id].count += 1;
                }
                value
            }
        };
        self.stack.truncate(base);
        value
    }

    /// Swaps a rule's parameters with the arguments on the stack.
    fn exchange(&mut self, rule: &Rule, base: usize) {
        for (param, arg) in rule.params.iter().zip(&mut self.stack[base..]) {
            std::mem::swap(&mut self.vars[param.0 as usize], arg);
        }
    }

    fn remembered(&mut self, id: usize, base: usize) -> &mut Option<Value> {
        let mut stores = 0;
        for array in &self.rules[id].depends_on {
            stores += self.arrays[array.0].stores;
        }
        let memo = &mut self.memos[id];
        if memo.stores != stores || memo.count > MEMO_LIMIT {
            *memo = Memo { stores, ..Memo::default() };
        }
        memo.values.entry(&self.stack[base..])
    }

    /// An argument's row-major offset, or `None` after a fault. A temporary's point is pushed.
    fn locate(&mut self, element: &ArrayElement) -> Option<usize> {
        let array = element.array;
        let temporary = matches!(self.arrays[array.0].contents, Contents::Temporary(_));
        let (mut offset, mut inside, mut axis) = (0, true, 0);
        while axis < element.coordinates.len() {
            let (at, checked) = match &element.coordinates[axis] {
                Coordinate::Proved(index) => (self.index(index), false),
                Coordinate::Checked { term, .. } => (self.value(term).to_i128() as i64, true),
            };
            let extent = self.arrays[array.0].shape[axis];
            if (at < 0 || at >= extent) && (checked || !temporary) {
                let fault: fn(ArrayId) -> Fault =
                    if checked { Fault::Subscript } else { Fault::Unproved };
                self.fault.get_or_insert(fault(array));
                inside = false;
                self.overran |= self.reads_bounds
                    && matches!(
                        element.coordinates[axis],
                        Coordinate::Checked { can_overrun: true, .. }
                    )
                    && (at < -DataRead::OVERRUN || at - DataRead::OVERRUN >= extent);
            } else if temporary {
                self.stack.push(at);
            } else {
                offset = offset * extent as usize + at as usize;
            }
            axis += 1;
        }
        if inside { Some(offset) } else { None }
    }

    fn index(&mut self, index: &Index) -> i64 {
        match index {
            Index::Constant(value) => *value,
            Index::Shifted(var, by) => self.exact(self.vars[*var].checked_add(*by)),
            Index::General(aff) => self.exact(aff.eval(&|var| self.vars[var.0 as usize])),
        }
    }

    fn holds(&mut self, cond: &Cond) -> bool {
        self.exact(cond.eval(&|var| self.vars[var.0 as usize]))
    }

    fn exact<T: Default>(&mut self, result: Option<T>) -> T {
        if result.is_none() {
            self.fault.get_or_insert(Fault::Overflow);
        }
        result.unwrap_or_default()
    }
}

impl Memory<'_> {
    fn load(&mut self, offset: usize, point: &[i64]) -> Value {
        match &mut self.contents {
            Contents::Argument(bytes) => Value::read(&bytes[offset * self.ty.bytes()..], self.ty),
            Contents::Temporary(table) => {
                table.entry(point).clone().unwrap_or_else(|| Value::zero(self.ty))
            }
        }
    }

    fn store(&mut self, offset: usize, point: &[i64], value: Value) {
        self.stores += 1;
        match &mut self.contents {
            Contents::Argument(bytes) => {
                value.write(&mut bytes[offset * self.ty.bytes()..], self.ty)
            }
            Contents::Temporary(table) => *table.entry(point) = Some(value),
        }
    }
}
