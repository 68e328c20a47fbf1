//! Brings each statement that has a derivative to a simple form. It has one assignment. Its own loops
//! run in any order, unless it only adds to its target. Its reductions are sums and products, and one
//! that is an operand has a statement of its own.

use super::activity::{Activity, is_inexact};
use super::extremes::Peaks;
use crate::compose::blocks::Nest;
use crate::compose::editor::{Editor, exprs_mut, sources, targets};
use crate::compose::merge::increment;
use crate::compose::prune::needed;
use crate::compose::values::{apply, cast, loaded};
use crate::diagnostics::{Diagnostic, Result};
use kernel_ir::{ArrayId, Assignment, Expr, ExprKind, Manner, Op, ReduceOp, Statement, Type};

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
    pub(super) fn simplify(
        &mut self,
        activity: &mut Activity,
        results: &[ArrayId],
    ) -> Result<Peaks> {
        let results = results.iter().copied().collect();
        let statements = needed(&self.program.statements, &results, 0, &|_| true);
        activity.spread(&statements);
        let (mut simple, mut peaks) = (Vec::new(), Peaks::default());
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
                Lifter { editor: self, activity, stem, peaks: &mut peaks, before: &mut simple }
                    .lift(&mut value, Some(&nest), true);
                store.value = value;
                simple.push(single);
            }
        }
        self.program.statements = needed(&simple, &results, 0, &|_| true);
        activity.freeze(&peaks.arrays);
        activity.spread(&self.program.statements);
        Ok(peaks)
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

pub(super) struct Lifter<'a, 'p> {
    pub editor: &'a mut Editor<'p>,
    activity: &'a Activity,
    pub stem: String,
    pub peaks: &'a mut Peaks,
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

    pub(super) fn stored(&mut self, suffix: &str, value: Expr, nest: &Nest) -> Expr {
        let (name, ty) = (format!("{}_{suffix}", self.stem), value.ty);
        let held = self.editor.value_over(&name, ty, &nest.domain);
        self.before.push(nest.assign(held.clone(), value));
        Expr::load(held, ty)
    }
}
