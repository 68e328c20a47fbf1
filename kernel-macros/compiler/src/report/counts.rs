//! Operations and memory traffic, as formulas in the sizes.

use super::polynomial::Polynomial;
use crate::tree::{Field, Leaf, Node, Role, Space, Step, Tree};
use kernel_ir::{Access, ArrayId, Expr, ExprKind, Loop, Program, Var};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tally {
    /// Of real floating-point numbers.
    Operations,
    BytesLoaded(ArrayId),
    BytesStored(ArrayId),
}

pub type Counts = BTreeMap<Tally, Polynomial>;

/// Counts both arms of a conditional, and may count a partial tile as a whole one.
pub fn counts(program: &Program, tree: &Tree) -> Counts {
    let mut counter = Counter { program, tree, around: Vec::new(), total: Counts::new() };
    counter.steps(&tree.steps);
    counter.total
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
    total: Counts,
}

fn range(each: &Loop) -> Range {
    let (start, end) = (Polynomial::of_bound(&each.start), Polynomial::of_bound(&each.end));
    Range { var: each.var, start, end }
}

fn digit_ranges(field: &Field) -> Vec<Range> {
    let inner: f64 = field.digits.iter().skip(1).map(|digit| digit.1 as f64).product();
    let ranges = field.digits.iter().enumerate().map(|(at, &(var, radix))| match at {
        0 => {
            let start = Polynomial::of(&field.offset).scaled(1.0 / inner);
            let mut end = Polynomial::of_bound(&field.size).scaled(1.0 / inner);
            end.add(&start, 1.0);
            Range { var, start, end }
        }
        _ => Range { var, start: Polynomial::default(), end: Polynomial::constant(radix as f64) },
    });
    ranges.collect()
}

fn add_over(total: &mut Counts, each: Counts, ranges: &[Range]) {
    let over = |count: Polynomial| {
        ranges.iter().rev().fold(count, |count, r| count.sum(r.var, &r.start, &r.end))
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
    fn inside(&mut self, ranges: impl IntoIterator<Item = Range>, body: impl FnOnce(&mut Self)) {
        let depth = self.around.len();
        self.around.extend(ranges);
        body(self);
        self.around.truncate(depth);
    }

    fn steps(&mut self, steps: &[Step]) {
        for step in steps {
            match step {
                Step::Repeat(each, body) => self.inside([range(each)], |this| this.steps(body)),
                Step::Launch(launch) => {
                    self.inside(launch.groups.iter().map(range), |this| this.nodes(&launch.body))
                }
            }
        }
    }

    fn nodes(&mut self, nodes: &[Node]) {
        for node in nodes {
            match node {
                Node::Loop(each, body) => self.inside([range(each)], |this| this.nodes(body)),
                Node::Items(map, body) => {
                    self.inside(map.fields.iter().flat_map(digit_ranges), |this| this.nodes(body))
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
                let loops = &self.program.statements[id].domain.loops;
                add_over(&mut self.total, each, &loops.iter().map(range).collect::<Vec<_>>());
            }
            _ => add_over(&mut self.total, each, &self.around),
        }
    }

    fn expr(&self, expr: &Expr, counts: &mut Counts) {
        match &expr.kind {
            ExprKind::Reduce(reduction) => {
                let mut term = Counts::new();
                self.expr(&reduction.body, &mut term);
                add(&mut term, Tally::Operations, reduction.op.flops(expr.ty));
                let ranges: Vec<Range> = reduction.domain.loops.iter().map(range).collect();
                add_over(counts, term, &ranges);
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
