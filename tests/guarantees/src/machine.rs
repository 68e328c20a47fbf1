//! Runs a loop tree as it stands, verified or not, and watches for races and stray accesses.
//!
//! It knows nothing of what leaves claim, so it can judge the verifier.

use crate::data::Data;
use crate::samples::Results;
use kernel_compiler::tree::{
    Exchange, Holds, ItemMap, Launch, Leaf, Node, Pipeline, Role, Rounds, Space, Step, Tree,
};
use kernel_ir::reference::{Value, apply, combine, identity};
use kernel_ir::{
    Access, Aff, ArrayId, Bound, Cond, DataRead, Expr, ExprKind, Loop, Manner, Op, Program,
    Reduction, Subscript, Tag, Type,
};
use rustc_hash::FxHashMap;

/// Only a damaged tree repeats a `while` more often.
const LONGEST_WHILE: i64 = 100;

/// When and where something ran.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stamp {
    clock: u64,
    launch: u32,
    group: u32,
    item: i64,
    /// The barriers passed: all, and those that order global memory.
    barriers: [u32; 2],
    exchanges: u32,
    /// The run of a vector loop, and the lane.
    lane: Option<(u64, i64)>,
}

impl Stamp {
    pub fn happens_before(&self, later: &Stamp, space: Space) -> bool {
        let kind = usize::from(space == Space::Global);
        let other_lane =
            matches!((self.lane, later.lane), (Some(a), Some(b)) if a.0 == b.0 && a.1 != b.1);
        let in_turn =
            (self.item == later.item && !other_lane) || self.barriers[kind] < later.barriers[kind];
        self.launch < later.launch
            || (self.clock <= later.clock
                && (self.launch, self.group) == (later.launch, later.group)
                && in_turn)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Operation {
    Load,
    Store,
    Atomic(Op),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Memory {
    Argument(ArrayId),
    Global { slot: usize },
    Local { slot: usize, launch: u32, group: u32 },
    Private { array: ArrayId, launch: u32, group: u32, item: i64 },
}

type Address = (Memory, i64);

/// `None` is whatever was in memory that nothing wrote.
type Datum = Option<Value>;

#[derive(Default)]
struct Cell {
    value: Datum,
    /// The array that last stored here. To any other that shares the slot, the value is junk.
    owner: Option<ArrayId>,
    since_store: Vec<(Operation, Stamp)>,
}

pub struct Run {
    pub results: Results,
    /// The first race, access out of bounds or use of an unset value.
    pub mishap: Option<String>,
    /// When each instance of each statement ran.
    pub instances: FxHashMap<(usize, Vec<i64>), Stamp>,
}

struct Machine<'a> {
    tree: &'a Tree,
    scalars: &'a [Value],
    vars: Vec<i64>,
    cells: FxHashMap<Address, Cell>,
    now: Stamp,
    items: i64,
    /// Whether the innermost loop is being left.
    leaving: bool,
    run: Run,
}

pub fn run(program: &Program, tree: &Tree, data: &Data) -> Run {
    let vars = (0..tree.vars.count()).map(|var| data.size(program, kernel_ir::Var(var))).collect();
    let run =
        Run { results: Some(data.arrays.clone()), mishap: None, instances: FxHashMap::default() };
    let (cells, now) = (FxHashMap::default(), Stamp::default());
    let mut machine =
        Machine { tree, scalars: &data.scalars, vars, cells, now, items: 0, leaving: false, run };
    for (id, array) in program.array_ids().zip(&program.arrays) {
        for (at, bytes) in data.arrays[id.0].chunks(array.ty.bytes()).enumerate() {
            let value = Some(Value::read(bytes, array.ty));
            let cell = Cell { value, owner: Some(id), since_store: Vec::new() };
            machine.cells.insert((Memory::Argument(id), at as i64), cell);
        }
    }
    machine.steps(&tree.steps);
    let Machine { cells, mut run, .. } = machine;
    for ((memory, at), cell) in cells {
        if let (Memory::Argument(id), Some(arrays)) = (memory, &mut run.results) {
            let ty = program.array(id).ty;
            match cell.value {
                Some(value) => value.write(&mut arrays[id.0][at as usize * ty.bytes()..], ty),
                None => run.mishap = run.mishap.or(Some("an unset value reached a result".into())),
            }
        }
    }
    run
}

impl Machine<'_> {
    fn aff(&self, aff: &Aff) -> i64 {
        aff.eval(&|var| self.vars[var.0 as usize]).expect("small sizes")
    }

    fn bound(&self, bound: &Bound) -> i64 {
        bound.eval(&|var| self.vars[var.0 as usize]).expect("small sizes")
    }

    fn holds(&self, cond: &Cond) -> bool {
        cond.eval(&|var| self.vars[var.0 as usize]).expect("small sizes")
    }

    fn mishap(&mut self, what: &str, array: ArrayId) {
        let name = &self.tree.arrays[array.0].name;
        self.run.mishap.get_or_insert_with(|| format!("{what} `{name}`"));
    }

    fn nest(&mut self, loops: &[Loop], body: &mut dyn FnMut(&mut Self)) {
        let Some((each, inner)) = loops.split_first() else { return body(self) };
        let (start, end) = (self.bound(&each.start), self.bound(&each.end));
        // Only a corrupt bound makes a loop this long, and that is a fault.
        if end - start > 1 << 20 && !each.is_while() {
            self.run.results = None;
            return;
        }
        for step in 0..end - start {
            self.vars[each.var.0 as usize] =
                if each.descending { end - 1 - step } else { start + step };
            self.nest(inner, body);
            if std::mem::take(&mut self.leaving) {
                break;
            }
            if each.is_while() && step > LONGEST_WHILE {
                self.run.results = None;
                break;
            }
        }
    }

    fn steps(&mut self, steps: &[Step]) {
        for step in steps {
            match step {
                Step::Repeat(each, body) => {
                    self.nest(std::slice::from_ref(each), &mut |m| m.steps(body))
                }
                Step::Launch(launch) => self.launch(launch),
            }
            if self.leaving {
                return;
            }
        }
    }

    fn launch(&mut self, launch: &Launch) {
        self.now.launch += 1;
        self.items = self.bound(&launch.items);
        let mut is_left = false;
        self.nest(&launch.groups, &mut |machine| {
            machine.now.group += 1;
            if machine.items > 0 {
                machine.nodes(&launch.body);
            }
            is_left |= std::mem::take(&mut machine.leaving);
        });
        self.leaving = is_left;
    }

    fn nodes(&mut self, nodes: &[Node]) {
        for node in nodes {
            match node {
                Node::Loop(each, body) => {
                    self.now.clock += 1;
                    let (run, outside) = (self.now.clock, self.now.lane);
                    self.nest(std::slice::from_ref(each), &mut |machine| {
                        if each.tag == Tag::Vector && outside.is_none() {
                            machine.now.lane = Some((run, machine.vars[each.var.0 as usize]));
                        }
                        machine.nodes(body);
                    });
                    self.now.lane = outside;
                }
                Node::Items(map, body) => {
                    for item in 0..self.items {
                        self.now.item = item;
                        if !self.leaving && self.take_item(map, item) {
                            self.nodes(body);
                        }
                    }
                }
                Node::Guard(cond, body) if self.holds(cond) => self.nodes(body),
                Node::Guard(..) => {}
                Node::Read(read, body) => {
                    self.read(read);
                    self.nodes(body);
                }
                Node::Version(_, body) => self.nodes(body),
                Node::Matrix(matrix, body) => {
                    let lanes = matrix.lanes.map(|lane| self.vars[lane.0 as usize]);
                    if lanes != [self.now.item % 4, self.now.item / 4 % 8] {
                        self.run
                            .mishap
                            .get_or_insert("a matrix instruction has other lanes".into());
                    }
                    self.nodes(body);
                }
                Node::Pipeline(pipeline, body) => {
                    self.check_ring(pipeline, body);
                    self.nodes(body);
                }
                Node::Exchange(_) => self.now.exchanges += 1,
                Node::Barrier(barrier) => {
                    self.now.barriers[0] += 1;
                    self.now.barriers[1] += u32::from(barrier.global);
                }
                Node::Leaf(leaf) => self.leaf(leaf),
            }
            if self.leaving {
                return;
            }
        }
    }

    /// Plays through which tile each buffer of a ring holds, where copies take as long as they may.
    fn check_ring(&mut self, pipeline: &Pipeline, body: &[Node]) {
        let Some(rounds) = Rounds::of(body) else { return };
        let count = self.bound(&rounds.each.end) - self.bound(&rounds.each.start);
        for (id, storage) in &self.tree.storage {
            let fills = |leaf: &Leaf| leaf.work.assignments.iter().any(|a| a.target.array == *id);
            let is_spoilt = |used: i64| {
                let mut later = used + 1..count.min(used + pipeline.ahead + 1);
                let arrived = used + pipeline.ahead - pipeline.pending;
                used >= arrived || later.any(|tile| (tile - used) % storage.ring == 0)
            };
            if rounds.fetches.iter().any(|node| node.any_leaf(&fills)) && (0..count).any(is_spoilt)
            {
                self.mishap("a copy is under way while a work item reads", *id);
            }
        }
    }

    /// Binds the map's variables for a work item, if it has a point.
    fn take_item(&mut self, map: &ItemMap, mut item: i64) -> bool {
        for field in map.fields.iter().rev() {
            let position = item / field.stride;
            item %= field.stride;
            if position >= self.bound(&field.size) {
                return false;
            }
            let mut number = position + self.aff(&field.offset);
            for (at, (var, radix)) in field.digits.iter().enumerate().rev() {
                let digit = if at == 0 { number } else { number.rem_euclid(*radix) };
                number = if at == 0 { 0 } else { number.div_euclid(*radix) };
                self.vars[var.0 as usize] = digit;
            }
            if number != 0 {
                return false;
            }
        }
        item == 0
    }

    fn read(&mut self, read: &DataRead) {
        let value = self.value(&read.value).map_or(0, |value| value.to_i128());
        self.vars[read.var.0 as usize] = value as i64;
    }

    fn leaf(&mut self, leaf: &Leaf) {
        self.now.clock += 1;
        if let Role::Statement { id, indices } = &leaf.role {
            let indices = indices.iter().map(|index| self.aff(index)).collect();
            self.run.instances.insert((*id, indices), self.now);
        }
        for guard in &leaf.work.guards {
            match self.value(guard) {
                Some(value) if value.is_true() => {}
                Some(_) => return,
                None => {
                    return self
                        .mishap("an unset value guards", leaf.work.assignments[0].target.array);
                }
            }
        }
        let mut stores = Vec::new();
        for assignment in &leaf.work.assignments {
            let value = match leaf.role {
                Role::Start => None,
                _ => self.value(&assignment.value),
            };
            stores.push((assignment, value, self.locate(&assignment.target)));
        }
        let mut fetched = None;
        for (assignment, mut value, address) in stores {
            match (leaf.work.manner, assignment.atomic) {
                (Manner::Exit, _) => return self.leaving = value.is_none_or(|done| done.is_true()),
                (Manner::Fetch { .. }, None) => {
                    let ty = self.tree.arrays[assignment.target.array.0].ty;
                    value = fetched.take().unwrap_or(Some(Value::zero(ty))).map(|old| old.cast(ty));
                }
                _ => {}
            }
            let Some(address) = address else { continue };
            let array = assignment.target.array;
            let ty = self.tree.arrays[array.0].ty;
            let old = self.record(
                array,
                address,
                assignment.atomic.map_or(Operation::Store, Operation::Atomic),
            );
            fetched = Some(old.clone());
            let both = old.zip(value.clone());
            let value = match (&leaf.role, self.reduction_in(array), assignment.atomic) {
                (Role::Start, Some(reduction), _) => Some(identity(reduction.op, ty)),
                (Role::Accumulate { .. }, Some(reduction), _) => {
                    both.map(|(total, term)| combine(reduction.op, total, term, ty))
                }
                (_, _, Some(op)) => both.map(|(old, new)| {
                    kernel_ir::reference::update(op, &old, new, assignment.value.ty, ty)
                }),
                _ => value,
            };
            let cell = self.cells.entry(address).or_default();
            (cell.value, cell.owner) = (value, Some(array));
        }
    }

    fn reduction_in(&self, array: ArrayId) -> Option<&Reduction> {
        self.tree.buffers.get(&array)?.holds.reduction()
    }

    /// Records an access, and gives what the cell held.
    fn record(&mut self, array: ArrayId, address: Address, operation: Operation) -> Datum {
        let (now, mut races) = (self.now, false);
        let cell = self.cells.entry(address).or_default();
        let held = cell.value.clone().filter(|_| cell.owner == Some(array));
        if !self.tree.arrays[array.0].is_read_only() {
            let space = self.tree.storage.get(&array).map_or(Space::Global, |each| each.space);
            let is_exchanged = self.tree.storage.get(&array).is_some_and(|s| s.exchange.is_some());
            let is_before = |stamp: &Stamp| match is_exchanged {
                true => {
                    stamp.item == now.item
                        || stamp.exchanges < now.exchanges
                        || operation == Operation::Store
                }
                false => stamp.happens_before(&now, space),
            };
            let earlier = &mut cell.since_store;
            races = earlier.iter().any(|(kind, stamp)| {
                (*kind != operation || operation == Operation::Store) && !is_before(stamp)
            });
            if operation == Operation::Store {
                earlier.clear();
            }
            earlier.push((operation, now));
        }
        if races {
            self.mishap("there is a race on", array);
        }
        held
    }

    fn subscript(&mut self, subscript: &Subscript) -> Option<i64> {
        match subscript {
            Subscript::Proved(aff) => Some(self.aff(aff)),
            Subscript::Checked(expr) => self.value(expr).map(|value| value.to_i128() as i64),
        }
    }

    /// `None` after a fault or a mishap.
    fn locate(&mut self, access: &Access) -> Option<Address> {
        let (tree, array) = (self.tree, access.array);
        let meant = match tree.buffers.get(&array).map(|buffer| &buffer.holds) {
            Some(Holds::Copy(of) | Holds::Updates(of, _)) => &tree.arrays[of.0],
            _ => &tree.arrays[array.0],
        };
        for (subscript, extent) in access.subscripts.iter().zip(&meant.shape) {
            if let Subscript::Checked(_) = subscript
                && !self
                    .subscript(subscript)
                    .is_some_and(|at| (0..self.bound(extent)).contains(&at))
            {
                self.run.results = None;
                return None;
            }
        }
        let storage = tree.storage.get(&array);
        let (subscripts, shape) =
            storage.map_or((&access.subscripts, &meant.shape), |s| (&access.cell, &s.shape));
        let (mut offset, mut stride) = (0, 1);
        for (axis, (subscript, extent)) in subscripts.iter().zip(shape).enumerate().rev() {
            let (at, extent) = (self.subscript(subscript)?, self.bound(extent));
            if !(0..extent).contains(&at) {
                self.mishap("an access is outside", array);
                return None;
            }
            stride += storage.and_then(|s| s.padding.get(axis)).map_or(0, |pad| i64::from(*pad));
            offset += at * stride;
            stride *= extent;
        }
        if let Some(width) = storage.map(|storage| storage.swizzle).filter(|width| *width > 0) {
            let length = self.bound(shape.last()?);
            let (rows, row, column) = (stride / length, offset / length, offset % length);
            offset = (column / width * rows + row) * width + column % width;
            if offset >= stride {
                self.mishap("a panel is outside", array);
                return None;
            }
        }
        let Stamp { launch, group, item, .. } = self.now;
        if let Some(Exchange { lanes, stride, .. }) = storage.and_then(|storage| storage.exchange) {
            let (holder, first) =
                (offset % self.items, |item| item - item / stride % lanes * stride);
            if first(holder) != first(item) {
                self.mishap("a work item is no peer of the one that holds", array);
            }
        }
        let memory = match storage.map(|storage| (storage.space, storage.slot)) {
            None => Memory::Argument(array),
            Some((Space::Global, slot)) => Memory::Global { slot },
            Some((Space::Local, slot)) => Memory::Local { slot, launch, group },
            Some((Space::Private, _)) => Memory::Private { array, launch, group, item },
        };
        Some((memory, offset))
    }

    fn value(&mut self, expr: &Expr) -> Datum {
        match &expr.kind {
            ExprKind::Literal(literal) => Some(Value::literal(*literal, expr.ty)),
            ExprKind::Index(aff) => Some(Value::Signed(self.aff(aff))),
            ExprKind::Holds(cond) => Some(Value::Bool(self.holds(cond))),
            ExprKind::Scalar(at) => Some(self.scalars[*at].clone()),
            ExprKind::Load(access) => match self.locate(access) {
                Some(address) => self.record(access.array, address, Operation::Load),
                None => Some(Value::zero(expr.ty)),
            },
            ExprKind::Op(op, operands) => {
                let operands: Vec<Datum> = operands.iter().map(|each| self.value(each)).collect();
                let operands: Vec<Value> = operands.into_iter().collect::<Option<_>>()?;
                let mut faulted = false;
                let value = apply(*op, &operands, expr.ty, &mut faulted);
                self.run.results.take_if(|_| faulted);
                Some(value)
            }
            ExprKind::If(parts) => {
                let arm = if self.value(&parts[0])?.is_true() { 1 } else { 2 };
                self.value(&parts[arm])
            }
            ExprKind::Reduce(reduction) => self.reduce(reduction, expr.ty),
            ExprKind::Rule(_) => panic!("a tree holds no rules"),
        }
    }

    fn reduce(&mut self, reduction: &Reduction, ty: Type) -> Datum {
        reduction.domain.reads.iter().for_each(|read| self.read(read));
        let mut total = Some(identity(reduction.op, ty));
        self.nest(&reduction.domain.loops, &mut |machine| {
            if machine.holds(&reduction.domain.cond) {
                let both = total.take().zip(machine.value(&reduction.body));
                total = both.map(|(total, term)| combine(reduction.op, total, term, ty));
            }
        });
        total
    }
}
