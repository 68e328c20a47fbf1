//! Brings each statement that has a derivative to a simple form. It has one assignment. Its own loops
//! run in any order, unless it only adds to its target. Its reductions are sums and products, and one
//! that is an operand has a statement of its own.

use super::activity::{Activity, is_inexact};
use crate::compose::blocks::Nest;
use crate::compose::editor::{Editor, exprs_mut, sources, targets};
use crate::compose::merge::increment;
use crate::compose::prune::needed;
use crate::compose::values::{
    apply, cast, compare, constant, loaded, operation, or_zero, reduce, select,
};
use crate::diagnostics::{Diagnostic, Result};
use kernel_ir::{
    Aff, ArrayId, Assignment, Cond, DataRead, Domain, Expr, ExprKind, Loop, Manner, Op, ReduceOp,
    Reduction, Statement, Type,
};

/// Added to an index that may be negative, so that no position is the -1 of an empty search.
const POSITION_OFFSET: i64 = DataRead::LIMIT + 1;

/// What a statement adds to its target, if it does nothing else.
pub fn added(store: &Assignment) -> Option<Expr> {
    match store.atomic {
        Some(_) => Some(store.value.clone()),
        None => increment(&store.value, &store.target),
    }
}

/// The nest within the arm of a test.
pub fn given(nest: &Nest, test: &Expr, outcome: bool) -> Nest {
    let mut nest = nest.with(Vec::new(), crate::analysis::implied(test, outcome));
    if !matches!(test.kind, ExprKind::Holds(_) | ExprKind::Literal(_)) {
        nest.guards.push(if outcome { test.clone() } else { apply(Op::Not, vec![test.clone()]) });
    }
    nest
}

impl Editor<'_> {
    pub(super) fn simplify(&mut self, activity: &mut Activity, results: &[ArrayId]) -> Result<()> {
        let results = results.iter().copied().collect();
        let statements = needed(&self.program.statements, &results, 0, &|_| true);
        activity.spread(&statements);
        let mut simple = Vec::new();
        for mut statement in statements {
            self.check_smooth(&statement, activity)?;
            if !activity.changes(&statement) {
                simple.push(statement);
                continue;
            }
            self.put_in_order(&mut statement);
            for mut single in self.one_by_one(statement) {
                let (nest, store) = (Nest::of(&single), &mut single.work.assignments[0]);
                let stem = self.program.array(store.target.array).name.clone();
                let mut value = store.value.clone();
                Lifter { editor: self, activity, stem, before: &mut simple }.lift(
                    &mut value,
                    Some(&nest),
                    true,
                );
                store.value = value;
                simple.push(single);
            }
        }
        self.program.statements = needed(&simple, &results, 0, &|_| true);
        activity.spread(&self.program.statements);
        Ok(())
    }

    fn check_smooth(&self, statement: &Statement, activity: &Activity) -> Result<()> {
        let mut obstacle = None;
        if let (Manner::Fetch { .. }, [update, _]) =
            (statement.work.manner, &statement.work.assignments[..])
            && activity.has(update.target.array)
        {
            let name = &self.program.array(update.target.array).name;
            obstacle = Some((
                format!("the old value of an atomic update of `{name}`"),
                "it depends on the order of the updates: use a prefix sum",
            ));
        }
        for store in
            statement.work.assignments.iter().filter(|each| activity.has(each.target.array))
        {
            // What only decides a subscript or a branch needs no derivative.
            store.value.clone().rewrite(&mut |expr| {
                if let ExprKind::Op(Op::Foreign(at), _) = expr.kind
                    && activity.is_active(expr)
                {
                    let name = &self.program.foreign[at as usize].name;
                    obstacle = Some((format!("the `extern fn` `{name}`"), "write it as a `fn`"));
                }
                is_inexact(expr.ty)
            });
        }
        obstacle.map_or(Ok(()), |(what, help)| {
            Err(Diagnostic::error(self.span, format!("{what} cannot be differentiated")).help(help))
        })
    }

    /// Makes blocks of the loops whose order matters.
    fn put_in_order(&mut self, statement: &mut Statement) {
        for store in &mut statement.work.assignments {
            if let Some(op) = store.atomic.take_if(|op| *op != Op::Add) {
                let old = self.load(store.target.clone());
                let operands = vec![cast(old.clone(), store.value.ty), store.value.clone()];
                let operands =
                    operands.into_iter().map(|each| cast(each.clone(), super::wide(each.ty)));
                store.value = cast(apply(op, operands.collect()), old.ty);
            }
        }
        let work = &statement.work;
        let only_adds = |store: &Assignment| {
            let others = work.guards.iter().chain(store.target.checked());
            added(store)
                .is_some_and(|rest| !loaded(others.chain([&rest])).contains(&store.target.array))
        };
        let depth = match (&work.assignments[..], work.manner) {
            ([store], _) if only_adds(store) => 0,
            ([store], Manner::Unique { ordered })
                if !sources(statement).contains(&store.target.array) =>
            {
                ordered
            }
            _ => self.ordered_depth(statement),
        };
        for _ in statement.blocks.len()..depth {
            statement.blocks.push(self.fresh_block());
        }
    }

    /// A statement for each assignment. What they read of each other's targets is stored before them.
    fn one_by_one(&mut self, mut statement: Statement) -> Vec<Statement> {
        let mut before = Vec::new();
        if statement.work.assignments.len() > 1 {
            let (written, mut nest) = (Vec::from_iter(targets(&statement)), Nest::of(&statement));
            let (count, reads) = (std::mem::take(&mut nest.guards).len(), nest.domain.reads.len());
            for (at, expr) in exprs_mut(&mut statement).into_iter().skip(reads).enumerate() {
                if loaded([&*expr]).iter().any(|array| written.contains(array)) {
                    let held = self.value_over("held", expr.ty, &nest.domain);
                    let value = std::mem::replace(expr, Expr::load(held.clone(), expr.ty));
                    before.push(nest.assign(held, value));
                }
                nest.guards.extend((at < count).then(|| expr.clone()));
            }
        }
        let stores = std::mem::take(&mut statement.work.assignments);
        let single = |store| {
            let mut single = statement.clone();
            single.work.assignments.push(store);
            single
        };
        before.into_iter().chain(stores.into_iter().map(single)).collect()
    }
}

struct Lifter<'a, 'p> {
    editor: &'a mut Editor<'p>,
    activity: &'a Activity,
    stem: String,
    before: &'a mut Vec<Statement>,
}

impl Lifter<'_, '_> {
    /// `nest` is what stands round the expression, unless it is inside a reduction or a rule. `is_term`
    /// says that it is only added to the statement's value.
    fn lift(&mut self, expr: &mut Expr, nest: Option<&Nest>, is_term: bool) {
        if !self.activity.is_active(expr) && nest.is_none() {
            return;
        }
        if self.activity.is_active(expr) {
            while let Some(sum) = self.extreme_as_sum(expr, nest) {
                *expr = sum;
            }
        }
        match &mut expr.kind {
            ExprKind::Reduce(reduction) => {
                self.lift(&mut reduction.body, None, false);
                let is_plain = is_term && reduction.op == ReduceOp::Sum;
                if let Some(nest) =
                    nest.filter(|_| !is_plain && !matches!(expr.ty, Type::Ranked(_)))
                {
                    *expr = self.stored("part", expr.clone(), nest);
                }
            }
            ExprKind::Rule(_) => expr.rewrite(&mut |inner| {
                if let Some(sum) = self
                    .activity
                    .is_active(inner)
                    .then(|| self.extreme_as_sum(inner, None))
                    .flatten()
                {
                    *inner = sum;
                }
                is_inexact(inner.ty)
            }),
            ExprKind::If(parts) => {
                let [test, then, otherwise] = &mut **parts;
                for (arm, outcome) in [(then, true), (otherwise, false)] {
                    self.lift(arm, nest.map(|nest| given(nest, test, outcome)).as_ref(), is_term);
                }
            }
            ExprKind::Op(op, operands) => {
                let is_term = is_term && matches!(op, Op::Add | Op::Sub | Op::Neg | Op::Cast);
                operands.iter_mut().for_each(|operand| self.lift(operand, nest, is_term));
            }
            _ => {}
        }
    }

    fn stored(&mut self, suffix: &str, value: Expr, nest: &Nest) -> Expr {
        let (name, ty) = (format!("{}_{suffix}", self.stem), value.ty);
        let held = self.editor.value_over(&name, ty, &nest.domain);
        self.before.push(nest.assign(held.clone(), value));
        Expr::load(held, ty)
    }

    /// An extreme is the sum of the one term at its position. To find that term by its value instead
    /// could miss it, as two copies of a formula may round differently.
    fn extreme_as_sum(&mut self, expr: &Expr, nest: Option<&Nest>) -> Option<Expr> {
        let (whole, span) = match &expr.kind {
            ExprKind::Op(Op::RankedValue, operands) => (&operands[0], expr.span),
            _ => (expr, expr.span),
        };
        let ExprKind::Reduce(reduction) = &whole.kind else { return None };
        let (op, search, identity) = match reduction.op {
            ReduceOp::Min | ReduceOp::ArgMin => (ReduceOp::Min, ReduceOp::ArgMin, f64::INFINITY),
            ReduceOp::Max | ReduceOp::ArgMax => {
                (ReduceOp::Max, ReduceOp::ArgMax, f64::NEG_INFINITY)
            }
            _ => return None,
        };
        if let Type::Vector(lane, lanes) = expr.ty {
            let each = |at| {
                let Reduction { domain, body, .. } = self.editor.rebound(reduction);
                reduce(op, domain, operation(Op::Lane(at), vec![body], Type::Scalar(lane)))
            };
            return Some(operation(Op::Vector, (0..lanes).map(each).collect(), expr.ty));
        }
        let mut first_loop = || {
            let Reduction { domain, body, .. } = self.editor.rebound(reduction);
            let body = match body.kind {
                ExprKind::Op(Op::Rank, mut operands) => operands.swap_remove(0),
                ExprKind::Reduce(_) if op != reduction.op => {
                    operation(Op::RankedValue, vec![body], expr.ty)
                }
                _ => body,
            };
            let [outer, inner] = split(domain);
            (outer, reduce(op, inner, body))
        };
        let ((searched, term), (summed, value)) = (first_loop(), first_loop());
        let is_natural =
            self.editor.solver.implies(&summed.cond, &Cond::at_most(0, summed.loops[0].var));
        let offset = if is_natural { 0 } else { POSITION_OFFSET };
        let place = |domain: &Domain| Expr::index(Aff::from(domain.loops[0].var) + offset, span);
        let ranked =
            operation(Op::Rank, vec![term, place(&searched)], Type::Ranked(expr.ty.scalar()));
        let position =
            operation(Op::RankedPosition, vec![reduce(search, searched, ranked)], Type::INDEX);
        let position = match nest {
            Some(nest) => self.stored("position", position, nest),
            None => self.editor.named(&format!("{}_position", self.stem), position),
        };
        let is_found = compare(Op::Le, Expr::index(Aff::ZERO, span), position.clone());
        let chosen = or_zero(compare(Op::Eq, place(&summed), position), value);
        Some(select(
            is_found,
            reduce(ReduceOp::Sum, summed, chosen),
            constant(identity, expr.ty, span),
        ))
    }
}

/// A domain's first loop, and the others.
fn split(mut domain: Domain) -> [Domain; 2] {
    let loops = domain.loops.split_off(1);
    if loops.is_empty() {
        return [domain, Nest::TOP.domain];
    }
    let cond = std::mem::replace(&mut domain.cond, Cond::all(domain.loops.iter().map(Loop::set)));
    [domain, Domain { loops, cond, reads: Vec::new() }]
}
