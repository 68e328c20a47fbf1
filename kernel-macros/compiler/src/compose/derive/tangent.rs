//! The forward mode: beside each statement, one that computes its tangent.

use super::activity::Activity;
use super::partials::partial;
use crate::compose::editor::{Editor, sources};
use crate::compose::values::{add, cast, constant, is_zero, reduce, select, wide};
use kernel_ir::{
    Access, Array, ArrayId, ArrayKind, Expr, ExprKind, ReduceOp, Rule, RuleKey, RuleUse, Statement,
};
use std::collections::BTreeMap;
use std::sync::Arc;

struct Tangents<'a, 'p> {
    editor: &'a mut Editor<'p>,
    activity: &'a Activity,
    arrays: BTreeMap<ArrayId, ArrayId>,
    scalars: BTreeMap<usize, usize>,
    /// Each rule is kept, so that its key stays its own.
    rules: BTreeMap<RuleKey, [Arc<Rule>; 2]>,
    names: BTreeMap<String, String>,
}

/// `arrays` and `scalars` give the tangents of the arguments and of the results.
pub fn add_tangents(
    editor: &mut Editor,
    activity: &Activity,
    arrays: BTreeMap<ArrayId, ArrayId>,
    scalars: BTreeMap<usize, usize>,
) {
    let statements = std::mem::take(&mut editor.program.statements);
    let (rules, names) = Default::default();
    let mut tangents = Tangents { editor, activity, arrays, scalars, rules, names };
    let all = statements.into_iter().flat_map(|each| tangents.with_tangent(each)).collect();
    editor.program.statements = all;
}

impl Tangents<'_, '_> {
    fn with_tangent(&mut self, statement: Statement) -> Vec<Statement> {
        if !self.activity.changes(&statement) {
            return vec![statement];
        }
        let mut tangent = statement.clone();
        let store = &mut tangent.work.assignments[0];
        let needs_old = store.atomic.is_some() || sources(&statement).contains(&store.target.array);
        let stored = (!needs_old).then(|| self.editor.load(store.target.clone()));
        store.value = cast(self.of(&store.value, stored), store.value.ty);
        store.target = self.access(&store.target);
        let is_same = matches!(&store.value.kind, ExprKind::Load(own) if *own == store.target);
        match store.atomic {
            Some(_) if is_zero(&store.value) => vec![statement],
            None if is_same => vec![statement],
            _ if needs_old => vec![tangent, statement],
            _ => vec![statement, tangent],
        }
    }

    fn access(&mut self, primal: &Access) -> Access {
        let array = self.arrays.entry(primal.array).or_insert_with(|| {
            let Array { name, ty, shape, kind, .. } =
                self.editor.program.array(primal.array).clone();
            let implicit = if let ArrayKind::Temporary { implicit } = kind { implicit } else { 0 };
            self.editor.temporary(&format!("d_{name}"), ty, shape, implicit)
        });
        Access { array: *array, ..primal.clone() }
    }

    /// `stored` is the expression's value, if a statement has just stored that.
    fn of(&mut self, expr: &Expr, stored: Option<Expr>) -> Expr {
        let (ty, span) = (wide(expr.ty), expr.span);
        if !self.activity.is_active(expr) {
            return constant(0.0, ty, span);
        }
        match &expr.kind {
            ExprKind::Load(access) => cast(Expr::load(self.access(access), expr.ty), ty),
            ExprKind::Scalar(at) => {
                cast(Expr { kind: ExprKind::Scalar(self.scalars[at]), ..*expr }, ty)
            }
            ExprKind::If(parts) => {
                select(parts[0].clone(), self.of(&parts[1], None), self.of(&parts[2], None))
            }
            ExprKind::Reduce(_) => {
                let (own, partial) = self.editor.term_partial(expr, stored);
                let term = partial.forward(self.of(&own.body, None), ty);
                reduce(ReduceOp::Sum, own.domain, term)
            }
            ExprKind::Rule(used) => {
                let used = RuleUse { rule: self.rule(used), args: used.args.clone() };
                Expr { kind: ExprKind::Rule(used.into()), ty, span }
            }
            _ => {
                let mut sum = constant(0.0, ty, span);
                for (at, operand) in expr.children().into_iter().enumerate() {
                    let tangent = self.of(operand, None);
                    if let Some(partial) =
                        (!is_zero(&tangent)).then(|| partial(expr, expr, at)).flatten()
                    {
                        sum = add(sum, partial.forward(tangent, ty));
                    }
                }
                sum
            }
        }
    }

    fn rule(&mut self, used: &RuleUse) -> Arc<Rule> {
        if !self.rules.contains_key(&used.key()) {
            let (body, params) = (self.of(&used.body, None), used.params.clone());
            let name = self.names.entry(used.name.clone());
            let name =
                name.or_insert_with(|| self.editor.claim(&format!("d_{}", used.name))).clone();
            let rule = Rule { id: None, name, params, declared: used.declared, body };
            self.rules.insert(used.key(), [used.rule.clone(), rule.into()]);
        }
        self.rules[&used.key()][1].clone()
    }
}
