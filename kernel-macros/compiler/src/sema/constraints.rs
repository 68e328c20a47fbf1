//! `domain` and `assume`: isl's notation to conditions.

use super::context::{Context, Reported, Res};
use super::index_math::{self, within_limit};
use super::state::Global;
use super::values::{Value, op};
use crate::solver::Solver;
use crate::syntax::ast::{self, BinaryOp, Comparison, ExprKind as Ast};
use kernel_ir::{Aff, Cond, Expr, ExprKind, Limit, Literal, Op, Scalar, Span, Type, Var};
use std::collections::{BTreeMap, BTreeSet};

/// All that the `domain`s say.
#[derive(Default)]
pub struct Domains {
    /// Each declared index. Their order is that of the declarations.
    pub indices: BTreeMap<Var, Index>,
    pub constraints: Vec<Constraint>,
    pub reads: BTreeMap<Var, Read>,
    pub late: Vec<super::computed_bounds::Late>,
    read_texts: BTreeMap<String, Var>,
}

#[derive(Default)]
pub struct Index {
    pub span: Span,
    /// Positions in [`Domains::constraints`].
    pub constraints: Vec<usize>,
    /// Whether its `domain` has an error.
    pub broken: bool,
}

pub struct Constraint {
    pub cond: Cond,
    /// Those that its reads depend on included.
    pub indices: BTreeSet<Var>,
    pub reads: BTreeSet<Var>,
}

/// A bound that is read from data.
#[derive(Clone)]
pub struct Read {
    pub value: Expr,
    pub indices: Vec<Var>,
}

impl Domains {
    pub fn is_read_at(&self, index: Var) -> bool {
        self.reads.values().any(|read| read.indices.contains(&index))
    }

    pub fn has_data_bound(&self, index: Var) -> bool {
        let mut reads =
            self.indices[&index].constraints.iter().flat_map(|at| &self.constraints[*at].reads);
        reads.any(|read| !self.reads[read].indices.contains(&index))
    }

    pub fn break_all(&mut self, indices: &[Var]) {
        indices.iter().for_each(|index| self.indices.entry(*index).or_default().broken = true);
    }

    /// A constraint on no index applies to those that were `listed` with it.
    pub fn constrain(&mut self, cond: &Cond, listed: &[Var]) {
        for cond in cond.conjuncts() {
            let (mut indices, mut reads) = (BTreeSet::new(), BTreeSet::new());
            cond.each_var(&mut |var| {
                if let Some(read) = self.reads.get(&var) {
                    reads.insert(var);
                    indices.extend(&read.indices);
                } else if self.indices.contains_key(&var) {
                    indices.insert(var);
                }
            });
            let bounded: Vec<Var> = if indices.is_empty() {
                listed.to_vec()
            } else {
                indices.iter().copied().collect()
            };
            for index in bounded {
                self.indices.entry(index).or_default().constraints.push(self.constraints.len());
            }
            self.constraints.push(Constraint { cond: cond.clone(), indices, reads });
        }
    }
}

/// In isl's notation `/` is exact, and only `floor` and `ceil` round.
struct Fraction {
    above: Aff,
    /// Positive.
    below: i64,
}

impl From<Aff> for Fraction {
    fn from(above: Aff) -> Fraction {
        Fraction { above: within_limit(above), below: 1 }
    }
}

impl Fraction {
    fn over(above: Aff, below: i64, and: i64) -> Fraction {
        let below = Limit::exact(below.checked_mul(and).filter(|below| *below != i64::MIN));
        Fraction { above: above * below.signum(), below: below.abs() }
    }

    /// Both numerators, over the product of the denominators.
    fn cross(&self, other: &Fraction) -> (Aff, Aff) {
        (self.above.clone() * other.below, other.above.clone() * self.below)
    }
}

/// A `u64` too large for an index would wrap to a negative one, so it becomes the largest.
fn within_i64(value: Value) -> Value {
    let (ty, span) = (value.expr.ty, value.expr.span);
    if ty != Type::Scalar(Scalar::U64) {
        return value;
    }
    let largest = Expr { kind: ExprKind::Literal(Literal::Int(i64::MAX.into())), ty, span };
    Value::strong(op(Op::Min, vec![value.expr, largest], ty, span))
}

impl Context<'_> {
    pub fn declare_domains(&mut self) {
        let kernel = self.kernel;
        let mut listed = Vec::new();
        for domain in &kernel.domains {
            let declared = domain.indices.iter().filter_map(|name| {
                let index = self.program.vars.fresh(&name.text);
                let declared = self.declare(name, Global::Index(index));
                self.declared.facts_lost |= declared.is_err();
                declared.ok()?;
                self.declared
                    .domains
                    .indices
                    .insert(index, Index { span: name.span, ..Index::default() });
                Some(index)
            });
            listed.push(declared.collect::<Vec<Var>>());
        }
        for (assumption, text) in &kernel.assumptions {
            self.declared.facts_lost |= self.assume(assumption, text).is_err();
        }
        if let Some((last, _)) = kernel.assumptions.last()
            && self.solver().is_empty(&Cond::TRUE)
        {
            let _ = self.fail::<()>(
                last.span,
                "no sizes satisfy the assumptions, so the kernel could never be launched",
            );
        }
        for (domain, listed) in kernel.domains.iter().zip(listed) {
            for size in &domain.sizes {
                if self.global(&size.text).is_none() {
                    self.unknown(
                        size,
                        "size",
                        |global| matches!(global, Global::Size(_)),
                        "a size is named in the signature",
                    );
                }
            }
            let Some(constraint) = &domain.constraint else { continue };
            self.begin(constraint.span);
            let parts = self.set_aside(constraint, &listed);
            match self.each(parts, Self::condition) {
                Ok(parts) => self.declared.domains.constrain(&Cond::all(parts), &listed),
                Err(Reported) => self.declared.domains.break_all(&listed),
            }
        }
    }

    fn assume(&mut self, assumption: &ast::Expr, text: &str) -> Res<()> {
        self.begin(assumption.span);
        let cond = self.condition(assumption)?;
        let mut other = None;
        cond.each_var(&mut |var| {
            other = other.or(Some(var).filter(|var| !self.declared.sizes.contains(var)))
        });
        if let Some(other) = other {
            let message =
                format!("an assumption is about sizes, and `{}` is not one", self.name_of(other));
            return self.fail_with(
                assumption.span,
                message,
                "a size is a `usize` argument or a name in a shape",
            );
        }
        if cond.is_false() {
            return self.fail(assumption.span, format!("the assumption `{text}` is false"));
        }
        self.program.assumptions.push((cond, text.to_owned()));
        Ok(())
    }

    pub fn condition(&mut self, expr: &ast::Expr) -> Res<Cond> {
        self.spend(1);
        match &expr.kind {
            Ast::Bool(value) => Ok(Cond::constant(*value)),
            Ast::Not(inner) => Ok(!self.condition(inner)?),
            Ast::Binary(BinaryOp::And | BinaryOp::BitAnd, parts) => {
                self.each(&**parts, Self::condition).map(Cond::all)
            }
            Ast::Binary(BinaryOp::Or | BinaryOp::BitOr, parts) => {
                self.each(&**parts, Self::condition).map(Cond::any)
            }
            Ast::Compare(groups, comparisons) => {
                let pairs = groups.windows(2).zip(comparisons).flat_map(|(pair, comparison)| {
                    pair[0].iter().flat_map(move |left| {
                        pair[1].iter().map(move |right| (left, *comparison, right))
                    })
                });
                self.each(pairs, |context, (left, comparison, right)| {
                    context.relation(left, comparison, right)
                })
                .map(Cond::all)
            }
            Ast::Exists(names, body) => {
                let outer = self.expression.lexical.values.len();
                let hidden: Vec<Var> =
                    names.iter().map(|name| self.program.vars.fresh(&name.text)).collect();
                for (name, var) in names.iter().zip(&hidden) {
                    self.expression.lexical.values.push((
                        name.text.clone(),
                        super::values::Item::One(Value::index(*var, name.span)),
                    ));
                }
                let cond = self.condition(body);
                self.expression.lexical.values.truncate(outer);
                Ok(Solver::new(Cond::TRUE).project(&cond?, &|var| hidden.contains(&var)))
            }
            _ => self.fail(expr.span, "expected a comparison, such as `0 <= i < n`"),
        }
    }

    fn relation(
        &mut self,
        left: &ast::Expr,
        comparison: Comparison,
        right: &ast::Expr,
    ) -> Res<Cond> {
        let (small, large) = match comparison {
            Comparison::Lt | Comparison::Le => (left, right),
            _ => (right, left),
        };
        // `i < min(a, b)` is two plain bounds.
        for (side, all_of) in [(small, "max"), (large, "min")] {
            if let Ast::Call(name, parts) = &side.kind
                && matches!(name.text.as_str(), "min" | "max")
                && parts.len() > 1
                && !matches!(comparison, Comparison::Eq | Comparison::Ne)
            {
                let conds = self.each(parts, |context, part| match std::ptr::eq(side, left) {
                    true => context.relation(part, comparison, right),
                    false => context.relation(left, comparison, part),
                })?;
                return Ok(if name.text == all_of { Cond::all(conds) } else { Cond::any(conds) });
            }
        }
        let (left, right) = (self.fraction(left), self.fraction(right));
        let (left, right) = left?.cross(&right?);
        Ok(index_math::compare(comparison, &left, &right))
    }

    fn fraction(&mut self, expr: &ast::Expr) -> Res<Fraction> {
        self.spend(1);
        match &expr.kind {
            Ast::Negate(inner) => {
                self.fraction(inner).map(|inner| Fraction { above: -inner.above, ..inner })
            }
            Ast::Binary(
                operator @ (BinaryOp::Add
                | BinaryOp::Sub
                | BinaryOp::Mul
                | BinaryOp::Div
                | BinaryOp::Rem),
                parts,
            ) => {
                let (left, right) = (self.fraction(&parts[0]), self.fraction(&parts[1]));
                self.combine(*operator, left?, right?, expr.span)
            }
            Ast::Call(name, args)
                if matches!((name.text.as_str(), args.len()), ("floor" | "ceil", 1)) =>
            {
                let Fraction { above, below } = self.fraction(&args[0])?;
                Ok(if name.text == "floor" {
                    above.div_floor(below)
                } else {
                    above.div_ceil(below)
                }
                .into())
            }
            Ast::Call(name, args)
                if matches!((name.text.as_str(), args.len()), ("min" | "max", 2)) =>
            {
                let (left, right) = (self.fraction(&args[0])?, self.fraction(&args[1])?);
                let (a, b) = left.cross(&right);
                let extreme = if name.text == "min" {
                    index_math::min(&a, &b)
                } else {
                    index_math::max(&a, &b)
                };
                Ok(Fraction::over(within_limit(extreme), left.below, right.below))
            }
            _ => {
                self.statement.free.clear();
                self.statement.rules = Default::default();
                let value = self.value(expr)?;
                value.as_aff().map_or_else(|| self.data_read(value), Ok).map(Fraction::from)
            }
        }
    }

    fn combine(
        &mut self,
        operator: BinaryOp,
        left: Fraction,
        right: Fraction,
        span: Span,
    ) -> Res<Fraction> {
        let above = match (operator, left.above.as_constant(), right.above.as_constant()) {
            (BinaryOp::Add | BinaryOp::Sub, ..) => {
                let (a, b) = left.cross(&right);
                if operator == BinaryOp::Add { a + b } else { a - b }
            }
            (BinaryOp::Mul, Some(factor), _) => right.above * factor,
            (BinaryOp::Mul, _, Some(factor)) => left.above * factor,
            (BinaryOp::Mul, ..) => {
                let help = "give each factor an index of its own, or test the product with `if`";
                return self.fail_with(span, "a constraint can multiply only by a constant", help);
            }
            (BinaryOp::Div, _, Some(divisor)) if divisor != 0 => {
                return Ok(Fraction::over(left.above * right.below, left.below, divisor));
            }
            (BinaryOp::Rem, _, Some(divisor))
                if divisor > 0 && left.below == 1 && right.below == 1 =>
            {
                within_limit(left.above.mod_floor(divisor))
            }
            _ => return self.fail(span, "a constraint can divide only by a positive constant"),
        };
        Ok(Fraction::over(above, left.below, right.below))
    }

    /// A variable for a bound that is only known on the device.
    fn data_read(&mut self, value: Value) -> Res<Aff> {
        let span = value.expr.span;
        if !matches!(value.expr.ty, Type::Scalar(scalar) if scalar.is_integer()) {
            return self.fail(
                span,
                format!("a constraint takes integers, and this is {}", value.describe()),
            );
        }
        if !self.expression.lexical.values.is_empty() {
            return self.fail(span, "a bound cannot be read from data inside `exists`");
        }
        let (mut name, mut reduces) = (None, false);
        value.expr.walk(&mut |expr| match &expr.kind {
            ExprKind::Scalar(position) => {
                name = name.or(Some(&self.program.scalars[*position].name))
            }
            ExprKind::Load(access) => name = name.or(Some(&self.program.array(access.array).name)),
            ExprKind::Reduce(_) => reduces = true,
            _ => {}
        });
        let Some(name) = name.filter(|_| !reduces).cloned() else {
            return self.fail(
                span,
                "a bound is a sum of constants and multiples of indices, sizes and integer data",
            );
        };
        let text = match &value.expr.kind {
            ExprKind::Scalar(_) => Some(name.clone()),
            ExprKind::Load(access) => {
                access.point().map(|point| format!("{:?}{point:?}", access.array))
            }
            _ => None,
        };
        // A constraint that names temporaries is read again for each that has the name.
        let reading = self.declared.domains.constraints.len();
        let text = text.unwrap_or_else(|| format!("{span:?}{reading}"));
        if let Some(var) = self.declared.domains.read_texts.get(&text) {
            return Ok((*var).into());
        }
        let var = self.program.vars.fresh(name);
        let mut value = self.operand(within_i64(value), Type::INDEX)?;
        value.inline_rules();
        let read = Read { indices: crate::analysis::free_vars(&value, &self.program.sizes), value };
        self.declared.domains.reads.insert(var, read);
        self.declared.domains.read_texts.insert(text, var);
        Ok(var.into())
    }
}
