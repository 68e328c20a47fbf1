//! `argmin` and `argmax` over several indices, which rank each term by one number made of them all.
//!
//! Until the ranges are known, `Operand(k)` of such a reduction stands for its `k`th result.

use super::context::{Context, Res, size};
use super::index_math;
use super::ranges::IndexScope;
use super::values::{Item, Value, cast, literal, op};
use kernel_ir::{Aff, Bound, Expr, ExprKind, Literal, Op, Scalar, Span, Type, Var};

/// Whether this is the first of the results, which a `let` with one name too few leaves out.
pub fn is_extreme(item: &Item) -> bool {
    matches!(item, Item::One(value) if matches!(&value.expr.kind, ExprKind::Op(Op::Operand(0), of) if !of.is_empty()))
}

fn index(operation: Op, a: Expr, b: Expr) -> Expr {
    let span = a.span;
    op(operation, vec![a, b], Type::INDEX, span)
}

/// One of the values that a limit is made of, which is itself a limit.
fn loosest(bound: Bound, is_end: bool) -> Option<Aff> {
    match (bound, is_end) {
        (Bound::Exactly(aff), _) => Some(aff),
        (Bound::Min(parts), true) | (Bound::Max(parts), false) => {
            parts.into_iter().find_map(|part| loosest(part, is_end))
        }
        _ => None,
    }
}

/// 1, or a fault for a zero divisor where the numbers would not fit in 62 bits.
fn one_if_they_fit(lengths: &[Aff], span: Span) -> Expr {
    let float = Type::Scalar(Scalar::F32);
    let factors = lengths.iter().map(|length| cast(Expr::index(length.clone(), span), float));
    let product =
        factors.reduce(|a, b| op(Op::Mul, vec![a, b], float, span)).expect("there are indices");
    let most = literal(Literal::Float(2f64.powi(62)), Scalar::F32, span);
    index(
        Op::Div,
        Expr::index(1.into(), span),
        cast(op(Op::Lt, vec![product, most], Type::BOOL, span), Type::INDEX),
    )
}

impl Context<'_> {
    pub fn extreme_and_positions(&mut self, ranked: Expr, indices: usize) -> Item {
        self.spend(size(&ranked) * indices);
        Item::tuple((0..=indices).map(|at| {
            let ty = if at == 0 { Type::Scalar(ranked.ty.scalar()) } else { Type::INDEX };
            Value::strong(op(Op::Operand(at as u16), vec![ranked.clone()], ty, ranked.span))
        }))
    }

    /// The result numbered `which`, of a reduction that the second walk has been through.
    pub fn finish_extreme(
        &mut self,
        mut ranked: Expr,
        which: usize,
        scope: &IndexScope,
    ) -> Res<Expr> {
        let (span, mut set, mut term) = (ranked.span, scope.cond(), &mut ranked);
        while let ExprKind::Reduce(_) = term.kind {
            let ExprKind::Reduce(reduction) = &mut term.kind else { unreachable!() };
            (set, term) = (set & reduction.domain.cond.clone(), &mut reduction.body);
        }
        let ExprKind::Op(Op::Rank, operands) = &mut term.kind else {
            unreachable!("its terms are ranked")
        };
        let (mut number, mut starts, mut lengths) = (None, Vec::new(), Vec::new());
        for position in operands.split_off(1) {
            let var = Value::strong(position)
                .as_aff()
                .and_then(|aff| aff.as_var())
                .expect("it is an index");
            let hidden = |other: Var| other != var && !self.declared.sizes.contains(&other);
            let limits = self.solver().limits(&set, var, &hidden, &kernel_ir::Cond::TRUE);
            let Some((start, end)) =
                limits.and_then(|(start, end)| loosest(start, false).zip(loosest(end, true)))
            else {
                let name = self.name_of(var);
                let message =
                    format!("a position among several indices needs the sizes to limit `{name}`");
                return self.fail_with(
                    span,
                    message,
                    format!("add a constraint such as `0 <= {name} < n`"),
                );
            };
            let (digit, length) = (Expr::index(Aff::from(var) - &start, span), end - &start);
            number = Some(match number {
                Some(slower) => {
                    index(Op::Add, index(Op::Mul, slower, Expr::index(length.clone(), span)), digit)
                }
                None => digit,
            });
            starts.push(start);
            lengths.push(length);
        }
        operands.extend(number);
        let Some(axis) = which.checked_sub(1) else {
            let ty = Type::Scalar(ranked.ty.scalar());
            return Ok(op(Op::RankedValue, vec![ranked], ty, span));
        };
        let found = op(Op::RankedPosition, vec![ranked], Type::INDEX, span);
        let length = |length: &Aff| Expr::index(index_math::max(length, &1.into()), span);
        let divisor = lengths[axis + 1..]
            .iter()
            .map(length)
            .fold(one_if_they_fit(&lengths, span), |a, b| index(Op::Mul, a, b));
        let digit = index(Op::Rem, index(Op::Div, found.clone(), divisor), length(&lengths[axis]));
        let is_missing = op(Op::Lt, vec![found, Expr::index(Aff::ZERO, span)], Type::BOOL, span);
        let position = index(Op::Add, digit, Expr::index(starts[axis].clone(), span));
        Ok(op(
            Op::Blend,
            vec![is_missing, Expr::index((-1).into(), span), position],
            Type::INDEX,
            span,
        ))
    }
}
