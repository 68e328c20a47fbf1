//! Reductions, up to the point where their ranges can be known.

use super::context::{Context, Res};
use super::ranges::lookup;
use super::state::Global;
use super::values::{Item, Kind, Value, op};
use crate::limits;
use crate::syntax::ast::{self, ExprKind as Ast, Name};
use kernel_ir::{
    Aff, Cond, Domain, Expr, ExprKind, Loop, Op, ReduceOp, Reduction, Span, Type, Var,
};
use std::collections::BTreeSet;

pub const REDUCTIONS: [(&str, ReduceOp); 8] = [
    ("sum", ReduceOp::Sum),
    ("product", ReduceOp::Product),
    ("reduce_min", ReduceOp::Min),
    ("reduce_max", ReduceOp::Max),
    ("argmin", ReduceOp::ArgMin),
    ("argmax", ReduceOp::ArgMax),
    ("any", ReduceOp::Any),
    ("all", ReduceOp::All),
];

/// What the second walk needs to know of a reduction's variable.
#[derive(Clone)]
pub struct Binder {
    pub declared: Var,
    pub span: Span,
    /// The reductions that were round it in the text, as (declared index, variable).
    pub outer: Vec<(Var, Var)>,
    /// The indices in its constraints whose names stand for something else in the text round it.
    pub lookalikes: Vec<(Var, Option<Aff>)>,
    /// Whether a loop has this variable already, so that a copy of the reduction needs another.
    pub taken: bool,
}

/// A reduction's term and variables.
pub struct Terms {
    pub term: Item,
    pub listed: Vec<Var>,
    /// Those of each of the nested reductions that it becomes, outermost first.
    pub groups: Vec<Vec<Var>>,
}

/// A reduction whose range the second walk will find.
pub fn unbounded(op: ReduceOp, vars: &[Var], ty: Type, body: Expr, span: Span) -> Expr {
    let loops = vars.iter().copied().map(Loop::unbounded).collect();
    let domain = Domain { loops, cond: Cond::TRUE, reads: Vec::new() };
    let origin = vars.iter().copied().map(Aff::from).collect();
    Expr { kind: ExprKind::Reduce(Reduction { op, domain, origin, body }.into()), ty, span }
}

impl Context<'_> {
    /// `None` if this call is not a reduction.
    pub fn reduction(&mut self, name: &Name, args: &[ast::Expr], span: Span) -> Option<Res<Item>> {
        if name.text == "reduce" {
            return Some(self.fold(args, span));
        }
        let operation = REDUCTIONS.iter().find(|entry| entry.0 == name.text)?.1;
        Some(match args {
            [_] if matches!(operation, ReduceOp::Any | ReduceOp::All) => return None,
            [indices, body] => self.reduce(operation, name, indices, body, span),
            _ => self.fail_with(
                span,
                format!("`{}` takes the index to run over, then a term", name.text),
                format!("write `{0}(k, a[k])`, or `{0}([j, k], a[j, k])`", name.text),
            ),
        })
    }

    pub fn index_named(&mut self, name: &Name) -> Res<Var> {
        self.check_open(name)?;
        match self.global(&name.text) {
            Some(Global::Index(index)) => Ok(index),
            Some(other) => {
                self.fail(name.span, format!("`{}` is {}, not an index", name.text, other.noun()))
            }
            None => {
                let help =
                    format!("give it a range: `domain {{ [{0}]: 0 <= {0} < n }};`", name.text);
                Err(self.unknown(name, "index", |global| matches!(global, Global::Index(_)), &help))
            }
        }
    }

    /// Reads a term with the indices bound. With `in_order` each index gets a reduction of its own.
    pub fn over(
        &mut self,
        name: &str,
        indices: &ast::Expr,
        body: &ast::Expr,
        in_order: bool,
        span: Span,
    ) -> Res<Terms> {
        let listed = match &indices.kind {
            Ast::List(listed) | Ast::Tuple(listed) => &listed[..],
            _ => std::slice::from_ref(indices),
        };
        let mut indices = self.each(listed, |context, index| match index.as_name() {
            Some(name) => Ok((context.index_named(&name)?, name)),
            None => context.fail(index.span, "expected the index to run over"),
        })?;
        if indices.is_empty() {
            return self.fail(span, format!("`{name}` runs over at least one index"));
        }
        if self.expression.bound.len() + indices.len() > limits::INDICES {
            return self.fail(span, super::ranges::too_many_indices());
        }
        if let Some(at) = (1..indices.len())
            .find(|at| indices[..*at].iter().any(|other| other.0 == indices[*at].0))
        {
            return self
                .fail(indices[at].1.span, format!("`{}` is listed twice", indices[at].1.text));
        }
        // A bound is read before its reduction starts, so the index that it depends on goes outside.
        let nested = indices.iter().any(|(index, _)| self.declared.domains.is_read_at(*index));
        let as_listed = Vec::from_iter(indices.iter().map(|index| index.0));
        if nested && !in_order {
            indices
                .sort_by_key(|(index, _)| (self.declared.domains.has_data_bound(*index), *index));
        }
        let nested = nested || in_order;
        let (outer, names) = (self.expression.bound.len(), self.expression.lexical.values.len());
        let mut vars = Vec::new();
        for (declared, name) in indices {
            let var = self.fresh_like(declared);
            let outer = self.expression.bound
                [..if nested { self.expression.bound.len() } else { outer }]
                .to_vec();
            let lookalikes = self.lookalikes(declared);
            self.body
                .binders
                .insert(var, Binder { declared, span: name.span, outer, lookalikes, taken: false });
            self.expression.bound.push((declared, var));
            self.expression
                .lexical
                .values
                .push((name.text, Item::One(Value::index(var, name.span))));
            vars.push(var);
        }
        let term = self.item(body);
        let bound = self.expression.bound.split_off(outer);
        self.expression.lexical.values.truncate(names);
        let listed = as_listed.into_iter().filter_map(|index| lookup(&bound, index)).collect();
        let groups = vars.chunks(if nested { 1 } else { vars.len() }).map(Vec::from).collect();
        Ok(Terms { term: term?, listed, groups })
    }

    fn reduce(
        &mut self,
        operation: ReduceOp,
        name: &Name,
        indices: &ast::Expr,
        body: &ast::Expr,
        span: Span,
    ) -> Res<Item> {
        let Terms { term, listed, groups } = self.over(&name.text, indices, body, false, span)?;
        let nest = |expr: Expr| {
            groups
                .iter()
                .rev()
                .fold(expr, |expr, group| unbounded(operation, group, expr.ty, expr, span))
        };
        if let (ReduceOp::Sum, Item::Struct(..) | Item::List(_)) = (operation, &term) {
            return self.on_each_leaf(term, body.span, &mut |context, leaf| {
                let Value { expr, weak, .. } = context.term(operation, name, leaf)?;
                Ok(Value::new(nest(expr), weak))
            });
        }
        let term = self.single(term, body.span)?;
        let Value { mut expr, weak, .. } = self.term(operation, name, term)?;
        let ranked = matches!(operation, ReduceOp::ArgMin | ReduceOp::ArgMax);
        if ranked {
            let ty = Type::Ranked(expr.ty.scalar());
            let positions = listed.iter().map(|var| Expr::index((*var).into(), span));
            expr = op(Op::Rank, [expr].into_iter().chain(positions).collect(), ty, span);
        }
        let expr = nest(expr);
        Ok(match listed.len() {
            1 if ranked => {
                Item::One(Value::strong(op(Op::RankedPosition, vec![expr], Type::INDEX, span)))
            }
            count if ranked => self.extreme_and_positions(expr, count),
            _ => Item::One(Value::new(expr, weak)),
        })
    }

    fn lookalikes(&mut self, index: Var) -> Vec<(Var, Option<Aff>)> {
        let constraints = self.declared.domains.indices[&index].constraints.iter();
        let others: BTreeSet<Var> = constraints
            .flat_map(|at| &self.declared.domains.constraints[*at].indices)
            .copied()
            .collect();
        self.spend(others.len());
        let lookalike = |other: Var| match self.lexical_value(self.name_of(other))? {
            Item::One(value)
                if self
                    .expression
                    .bound
                    .iter()
                    .any(|pair| value.as_aff() == Some(pair.1.into())) =>
            {
                None
            }
            Item::One(value) => Some((other, value.as_aff())),
            _ => None,
        };
        others.into_iter().filter(|other| *other != index).filter_map(lookalike).collect()
    }

    /// The term in the type that it is combined in.
    fn term(&mut self, operation: ReduceOp, name: &Name, term: Value) -> Res<Value> {
        let (Kind { ty, weak }, span) = (term.kind().arithmetic(), term.expr.span);
        let fits = match operation {
            ReduceOp::Sum | ReduceOp::Product | ReduceOp::Custom(_) => true,
            ReduceOp::Min | ReduceOp::Max => !ty.scalar().is_complex(),
            ReduceOp::Any | ReduceOp::All => ty.lanes() == 1,
            ReduceOp::ArgMin | ReduceOp::ArgMax => ty.lanes() == 1 && !ty.scalar().is_complex(),
        };
        match operation {
            _ if !fits => {
                self.fail(span, format!("`{}` does not apply to {}", name.text, term.describe()))
            }
            ReduceOp::Any | ReduceOp::All => self.test(term).map(Value::strong),
            ReduceOp::Sum | ReduceOp::Product => {
                Ok(Value::new(self.promote(term, Kind { ty, weak })?, weak))
            }
            _ => self.operand(term, ty).map(Value::strong),
        }
    }

    /// Both results of an `argmin` or an `argmax`.
    pub fn value_and_position(&mut self, position: &Value) -> Option<[Value; 2]> {
        let mut value = position.clone();
        let mut inner = &mut value.expr;
        let mut types = Vec::new();
        while matches!(inner.kind, ExprKind::Rule(_)) {
            let Expr { kind: ExprKind::Rule(rule), ty, .. } = inner else { return None };
            // The value is another function of the rule's parameters than the position is.
            let rule = rule.rule_mut();
            rule.name += ".0";
            types.push(ty);
            inner = &mut rule.body;
        }
        let Expr { kind: ExprKind::Op(operation @ Op::RankedPosition, operands), ty, .. } = inner
        else {
            return None;
        };
        *operation = Op::RankedValue;
        types.push(ty);
        types.into_iter().for_each(|ty| *ty = Type::Scalar(operands[0].ty.scalar()));
        Some([value, self.copy(position)])
    }
}
