//! Operations and memory traffic, as formulas in the sizes.

use super::outline::show_read;
use super::polynomial::Polynomial;
use super::symbols::Symbols;
use crate::tree::{Field, Leaf, Node, Role, Space, Step, Tree};
use kernel_ir::{Access, ArrayId, Bound, DataRead, Expr, ExprKind, Loop, Program, Var, Vars};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tally {
    /// Of real floating-point numbers.
    Operations,
    BytesLoaded(ArrayId),
    BytesStored(ArrayId),
}

pub type Counts = BTreeMap<Tally, Polynomial>;

/// Counts both arms of a conditional, and may count a partial tile as a whole one. The counts are
/// in the variables that come with them.
pub fn counts(program: &Program, tree: &Tree) -> (Counts, Vars) {
    let (around, symbols) = (Vec::new(), Symbols::new(&tree.vars));
    let mut counter =
        Counter { program, tree, around, reads: BTreeMap::new(), symbols, total: Counts::new() };
    counter.steps(&tree.steps);
    (counter.total, counter.symbols.vars)
}

struct Range {
    var: Var,
    start: Polynomial,
    end: Polynomial,
}

struct Counter<'a> {
    program: &'a Program,
    tree: &'a Tree,
    around: Vec<Range>,
    /// The symbol for what each variable was last read from.
    reads: BTreeMap<Var, Var>,
    symbols: Symbols,
    total: Counts,
}

fn add_over(total: &mut Counts, each: Counts, ranges: &[Range], symbols: &mut Symbols) {
    let mut over = |count: Polynomial| {
        ranges.iter().rev().fold(count, |count, r| symbols.sum(&count, r.var, &r.start, &r.end))
    };
    let points = over(Polynomial::constant(1.0));
    for (tally, count) in each {
        let sum = total.entry(tally).or_default();
        match count.as_constant() {
            Some(constant) => sum.add(&points, constant),
            None => sum.add(&over(count), 1.0),
        }
    }
}

fn add(counts: &mut Counts, tally: Tally, amount: u64) {
    if amount > 0 {
        counts.entry(tally).or_default().add(&Polynomial::constant(1.0), amount as f64);
    }
}

impl Counter<'_> {
    fn read(&mut self, read: &DataRead) {
        let indices = RefCell::new(BTreeSet::new());
        read.value.clone().substitute(&|var| {
            indices.borrow_mut().insert(var);
            None
        });
        let text = show_read(self.program, self.tree, &self.symbols.vars, read);
        self.reads.insert(read.var, self.symbols.symbol(text, indices.into_inner()));
    }

    fn polynomial(&self, bound: &Bound) -> Polynomial {
        if self.reads.is_empty() {
            return Polynomial::of_bound(bound);
        }
        Polynomial::of_bound(
            &bound.substitute(&|var| self.reads.get(&var).map(|own| (*own).into())),
        )
    }

    fn range(&self, each: &Loop) -> Range {
        Range {
            var: each.var,
            start: self.polynomial(&each.start),
            end: self.polynomial(&each.end),
        }
    }

    fn ranges(&self, loops: &[Loop]) -> Vec<Range> {
        loops.iter().map(|each| self.range(each)).collect()
    }

    fn digit_ranges(&self, field: &Field) -> Vec<Range> {
        let inner: f64 = field.digits.iter().skip(1).map(|digit| digit.1 as f64).product();
        let ranges = field.digits.iter().enumerate().map(|(at, &(var, radix))| match at {
            0 => {
                let start = self.polynomial(&(&field.offset).into()).scaled(1.0 / inner);
                let mut end = self.polynomial(&field.size).scaled(1.0 / inner);
                end.add(&start, 1.0);
                Range { var, start, end }
            }
            _ => {
                Range { var, start: Polynomial::default(), end: Polynomial::constant(radix as f64) }
            }
        });
        ranges.collect()
    }

    fn inside(&mut self, ranges: impl IntoIterator<Item = Range>, body: impl FnOnce(&mut Self)) {
        let depth = self.around.len();
        self.around.extend(ranges);
        body(self);
        self.around.truncate(depth);
    }

    fn steps(&mut self, steps: &[Step]) {
        for step in steps {
            match step {
                Step::Repeat(each, body) => {
                    self.inside([self.range(each)], |this| this.steps(body))
                }
                Step::Launch(launch) => {
                    self.inside(self.ranges(&launch.groups), |this| this.nodes(&launch.body))
                }
            }
        }
    }

    fn nodes(&mut self, nodes: &[Node]) {
        for node in nodes {
            match node {
                Node::Loop(each, body) => self.inside([self.range(each)], |this| this.nodes(body)),
                Node::Items(map, body) => {
                    let digits = map.fields.iter().flat_map(|field| self.digit_ranges(field));
                    self.inside(digits.collect::<Vec<_>>(), |this| this.nodes(body))
                }
                Node::Read(read, body) => {
                    self.read(read);
                    self.nodes(body);
                }
                Node::Leaf(leaf) => self.leaf(leaf),
                _ => self.nodes(node.children()),
            }
        }
    }

    fn leaf(&mut self, leaf: &Leaf) {
        let mut each = Counts::new();
        if !matches!(leaf.role, Role::Start) {
            leaf.work.exprs().into_iter().for_each(|expr| self.expr(expr, &mut each));
        }
        for assignment in &leaf.work.assignments {
            self.traffic(&assignment.target, Tally::BytesStored, &mut each);
            if let Role::Accumulate { .. } = leaf.role
                && let Some(op) = super::reduction_of(self.tree, assignment.target.array)
            {
                self.traffic(&assignment.target, Tally::BytesLoaded, &mut each);
                add(&mut each, Tally::Operations, op.flops(assignment.value.ty));
            }
            if let Some(op) = assignment.atomic {
                add(&mut each, Tally::Operations, op.flops(assignment.value.ty));
            }
        }
        match leaf.role {
            // The statement's own domain has no partial tiles to round up.
            Role::Statement { id, .. } if each.values().all(|n| n.as_constant().is_some()) => {
                let (domain, in_tree) = (&self.program.statements[id].domain, self.reads.clone());
                domain.reads.iter().for_each(|read| self.read(read));
                let ranges = self.ranges(&domain.loops);
                add_over(&mut self.total, each, &ranges, &mut self.symbols);
                self.reads = in_tree;
            }
            _ => add_over(&mut self.total, each, &self.around, &mut self.symbols),
        }
    }

    fn expr(&mut self, expr: &Expr, counts: &mut Counts) {
        match &expr.kind {
            ExprKind::Reduce(reduction) => {
                reduction.domain.reads.iter().for_each(|read| self.read(read));
                let (ranges, mut term) = (self.ranges(&reduction.domain.loops), Counts::new());
                self.expr(&reduction.body, &mut term);
                add(&mut term, Tally::Operations, reduction.op.flops(expr.ty));
                add_over(counts, term, &ranges, &mut self.symbols);
                return reduction.domain.reads.iter().for_each(|r| self.expr(&r.value, counts));
            }
            ExprKind::Load(access) => self.traffic(access, Tally::BytesLoaded, counts),
            ExprKind::Op(op, _) => add(counts, Tally::Operations, op.flops(expr.ty)),
            _ => {}
        }
        expr.children().into_iter().for_each(|child| self.expr(child, counts));
    }

    fn traffic(&self, access: &Access, tally: fn(ArrayId) -> Tally, counts: &mut Counts) {
        let private =
            self.tree.storage.get(&access.array).is_some_and(|s| s.space == Space::Private);
        if !private && !self.tree.by_value.contains(&access.array) {
            add(counts, tally(access.array), self.tree.arrays[access.array.0].ty.bytes() as u64);
        }
    }
}
