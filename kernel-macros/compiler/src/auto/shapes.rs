//! The sizes at which schedules are drafted and ranked.

use super::axes::extent;
use crate::plan::Plan;
use kernel_ir::estimate::UNKNOWN_ROW;
use kernel_ir::{Aff, Bound, Cond, Domain, Expr, ExprKind, Machine, Program, Var};

/// A large problem fills this much memory, unless it would take more steps than that.
const LARGE: [f64; 2] = [2e9, 2e11];
/// The same for one that a GPU has hardly room to spread.
const MODEST: [f64; 2] = [8e6, 5e8];
/// The steps for each byte, from which a problem is also drafted at odd sizes.
const REUSE: f64 = 6.0;
const TINY: i64 = 3;
const SHORT: i64 = 12;
const FEW_CORES: i64 = 2;
const MIDDLING: i64 = 96;
/// How many of a kernel's sizes take their turn at being short.
const VARIED: usize = 6;

/// A value for each size.
#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    /// By the numbers of their variables.
    pub values: Vec<i64>,
    /// Where the machine is taken to have just so many.
    pub processors: Option<i64>,
}

/// What a size is, where those that are free are `t`.
#[derive(Clone, Copy)]
enum Length {
    Fixed(i64),
    Times(i64),
}

impl Shape {
    /// The first has every size large. The others have each size short or far longer than the rest.
    pub fn samples(program: &Program, for_cpu: bool) -> Vec<Shape> {
        use Length::{Fixed, Times};
        let count = program.sizes.len();
        let with = |at: usize, own: Length, others: Length| {
            Vec::from_iter((0..count).map(|size| if size == at { own } else { others }))
        };
        let each =
            |own, others| (0..count.min(VARIED)).map(move |at| (with(at, own, others), LARGE));
        let mut patterns = vec![(vec![Times(1); count], LARGE)];
        if has_bounds_from_data(program) {
            // The entries are a few for each row, and one size counts them.
            let ratios = [32, 4, 512].into_iter().flat_map(|ratio| each(Times(ratio), Times(1)));
            patterns.splice(0..0, ratios.filter(|(pattern, _)| is_entries(program, pattern)));
        }
        if count > 1 {
            patterns.extend(each(Fixed(SHORT), Times(1)).chain(each(Times(1), Fixed(SHORT))));
            patterns.extend(each(Fixed(MIDDLING), Times(1)).chain(each(Times(1), Fixed(MIDDLING))));
        }
        let tiny = (0..count)
            .filter(|at| !for_cpu && count > 1 && counts_components(program, program.sizes[*at]));
        patterns.extend(tiny.map(|at| (with(at, Fixed(TINY), Times(1)), LARGE)));
        patterns.push((vec![Times(1); count], MODEST));
        let mut shapes: Vec<Shape> = Vec::new();
        for (pattern, most) in patterns {
            let shape = Shape::largest(program, &pattern, most);
            shapes.extend((!shapes.contains(&shape)).then_some(shape));
        }
        // Rows that start anywhere cost a large contraction its wide loads.
        let has_reuse = shapes[0].steps(program) > shapes[0].bytes(program) * REUSE;
        if !for_cpu && (has_reuse || program.is_algebraic) {
            let values = shapes[0].values.iter().map(|size| size - 1).collect();
            shapes.push(Shape { values, processors: None });
        }
        // A few cores lose more to atomic updates than they gain by sharing the work.
        let mut assignments = program.statements.iter().flat_map(|each| &each.work.assignments);
        if for_cpu && assignments.any(|each| each.atomic.is_some()) {
            shapes.push(Shape { processors: Some(FEW_CORES), ..shapes[0].clone() });
        }
        shapes
    }

    pub fn machine(&self, machine: &Machine) -> Machine {
        Machine { processors: self.processors.unwrap_or(machine.processors), ..*machine }
    }

    fn largest(program: &Program, pattern: &[Length], [bytes, steps]: [f64; 2]) -> Shape {
        let at = |step: &u32| {
            // Two steps to each doubling, so that every length is a multiple of a tile.
            let free = (2 + i64::from(step % 2)) << (step / 2);
            let count = program.sizes.iter().map(|var| var.0 as usize + 1).max().unwrap_or(0);
            let mut values = vec![0; count];
            for (var, length) in program.sizes.iter().zip(pattern) {
                values[var.0 as usize] = match length {
                    Length::Fixed(length) => *length,
                    Length::Times(factor) => factor * free,
                };
            }
            program.derive_sizes(&mut values);
            Shape { values, processors: None }
        };
        let fits = |step: &u32| {
            let shape = at(step);
            shape.bytes(program) <= bytes && shape.steps(program) <= steps
        };
        let steps = Vec::from_iter(4..56);
        at(&steps[steps.partition_point(fits).max(1) - 1])
    }

    pub fn value(&self, bound: &Bound) -> i64 {
        bound.eval(&|var| self.values.get(var.0 as usize).copied().unwrap_or(0)).unwrap_or(i64::MAX)
    }

    fn bytes(&self, program: &Program) -> f64 {
        let arguments = program.arrays.iter().filter(|array| array.is_argument());
        let bytes = arguments.map(|array| {
            let extents = array.shape.iter().map(|extent| self.value(extent) as f64);
            extents.product::<f64>() * array.ty.bytes() as f64
        });
        bytes.sum()
    }

    /// Of the deepest nest of loops whose lengths depend on the sizes alone.
    fn steps(&self, program: &Program) -> f64 {
        let points = |domain: &Domain| {
            let lengths = domain.loops.iter().map(|each| {
                let end = if each.is_while() { UNKNOWN_ROW } else { self.value(&each.end) };
                end.saturating_sub(self.value(&each.start)).max(1) as f64
            });
            if domain.reads.is_empty() { lengths.product() } else { 1.0 }
        };
        let terms = |expr: &Expr| {
            expr.fold(&mut |expr, inside: Vec<f64>| match &expr.kind {
                // A rule's loops may be staged, and so not be inside these.
                ExprKind::Rule(_) => 1.0,
                ExprKind::Reduce(sum) => {
                    points(&sum.domain) * inside.into_iter().fold(1.0, f64::max)
                }
                _ => inside.into_iter().fold(1.0, f64::max),
            })
        };
        let steps = program.statements.iter().map(|each| {
            points(&each.domain) * each.work.exprs().into_iter().map(terms).fold(1.0, f64::max)
        });
        steps.fold(0.0, f64::max)
    }

    /// The length of a loop, unless data decides it.
    pub fn length(&self, plan: &Plan, cond: &Cond, var: Var) -> Option<i64> {
        let value = |var: Var| plan.is_size(var).then(|| Aff::from(self.values[var.0 as usize]));
        match cond.substitute(&value) {
            cond if cond.is_false() => Some(1),
            cond => extent(plan, &cond, var).map(|length| length.max(1)),
        }
    }

    /// Such as "n = 12, m = 4096".
    pub fn show(&self, program: &Program) -> String {
        let value =
            |var: &Var| format!("{} = {}", program.vars.name(*var), self.values[var.0 as usize]);
        let cores = self.processors.map(|count| format!("on {count} cores"));
        Vec::from_iter(program.sizes.iter().map(value).chain(cores)).join(", ")
    }
}

/// Whether the size is the last extent of an argument with two others, where a few components would be.
fn counts_components(program: &Program, size: Var) -> bool {
    let ends_in_it =
        |shape: &[Bound]| shape.len() > 2 && shape.last() == Some(&Aff::from(size).into());
    program.arrays.iter().any(|array| array.is_argument() && ends_in_it(&array.shape))
}

fn has_bounds_from_data(program: &Program) -> bool {
    program.statements.iter().any(|statement| {
        let mut found = !statement.domain.reads.is_empty();
        for expr in statement.work.exprs() {
            expr.walk(&mut |expr| {
                found |=
                    matches!(&expr.kind, ExprKind::Reduce(sum) if !sum.domain.reads.is_empty());
            });
        }
        found
    })
}

/// Whether the pattern's long size is one that no loop runs over, as the entries of a sparse matrix.
fn is_entries(program: &Program, pattern: &[Length]) -> bool {
    let long = pattern.iter().position(|length| matches!(length, Length::Times(2..)));
    long.map(|at| program.sizes[at]).is_some_and(|size| {
        let mut conds = program.statements.iter().map(|statement| &statement.domain.cond);
        !conds.any(|cond| cond.any_var(|var| var == size))
    })
}
