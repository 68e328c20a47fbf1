//! `reduce`, with the user's own operator.

use super::context::{Context, Res, size};
use super::reductions::{Terms, unbounded};
use super::values::{Item, Value, op};
use crate::analysis::free_vars;
use crate::syntax::ast::{self, Name};
use kernel_ir::{Expr, Op, ReduceOp, Span, Type};

const EXAMPLE: &str = "write `reduce(j, a[j], 0, plus)`, with `fn plus(a, b) { a + b }`";
/// How often a part's type may widen: from an integer to a float, to a wider one, to a complex number.
const WIDENINGS: usize = 4;

impl Context<'_> {
    pub fn fold(&mut self, args: &[ast::Expr], span: Span) -> Res<Item> {
        let [indices, body, identity, combine] = args else {
            let message =
                "`reduce` takes the index to run over, a term, an identity and a function";
            return self.fail_with(span, message, EXAMPLE);
        };
        let (terms, unit) = (self.over("reduce", indices, body, true, span), self.item(identity));
        let (Terms { term, listed, .. }, unit) = (terms?, unit?);
        let Some(name) = combine.as_name().filter(|name| self.global(&name.text).is_none()) else {
            return self.fail_with(
                combine.span,
                "expected the name of a `fn` of two values",
                EXAMPLE,
            );
        };
        self.check_like(&unit, &term, identity.span, "this identity is")?;
        let sizes = &self.program.sizes;
        if unit
            .leaves()
            .iter()
            .any(|part| part.expr.loads() || !free_vars(&part.expr, sizes).is_empty())
        {
            let help = "to start from a value, combine it with the result";
            return self.fail_with(
                identity.span,
                "an identity cannot depend on an index or an array",
                help,
            );
        }
        let pairs = term.leaves().into_iter().zip(unit.leaves());
        let types = self
            .each(pairs, |context, (a, b)| Ok(context.common(&[a.clone(), b.clone()], span)?.ty))?;
        let (types, combined) = self.operator(&name, &term, types)?;
        let [unit, mut parts] = [unit, term.clone()].map(|item| self.converted(item, &types));
        let unit = unit?;
        for var in listed.iter().rev() {
            let body = op(Op::Fold, [&unit[..], &parts?, &combined].concat(), types[0], span);
            self.spend(size(&body) * types.len());
            let part = |(at, ty): (usize, &Type)| {
                unbounded(ReduceOp::Custom(at as u16), &[*var], *ty, body.clone(), span)
            };
            parts = Ok(types.iter().enumerate().map(part).collect());
        }
        Ok(term.with_leaves(parts?.into_iter().map(Value::strong)))
    }

    fn check_like(&mut self, item: &Item, term: &Item, span: Span, subject: &str) -> Res<()> {
        match item.has_shape_of(term) {
            true => Ok(()),
            false => self.fail(
                span,
                format!("{subject} {}, and a term is {}", item.describe(), term.describe()),
            ),
        }
    }

    fn converted(&mut self, item: Item, types: &[Type]) -> Res<Vec<Expr>> {
        self.each(item.into_leaves().into_iter().zip(types), |context, (part, ty)| {
            context.operand(part, *ty)
        })
    }

    /// The types in which the function maps two values to a third, and the parts of that.
    fn operator(
        &mut self,
        name: &Name,
        term: &Item,
        mut types: Vec<Type>,
    ) -> Res<(Vec<Type>, Vec<Expr>)> {
        for _ in 0..=WIDENINGS {
            let operands = [0, types.len()].map(|first| {
                let operand = |(at, ty): (usize, &Type)| {
                    op(Op::Operand((first + at) as u16), Vec::new(), *ty, name.span)
                };
                Vec::from_iter(types.iter().enumerate().map(operand).map(Value::strong))
            });
            let args = operands.iter().map(|parts| term.with_leaves(parts.clone())).collect();
            let result = self.call_with(name, args, name.span)?;
            self.check_like(&result, term, name.span, &format!("`{}` gives", name.text))?;
            let pairs = operands[0].iter().zip(result.leaves());
            let wider = self.each(pairs, |context, (a, b)| {
                Ok(context.common(&[a.clone(), b.clone()], name.span)?.ty)
            })?;
            if wider == types {
                return Ok((wider, self.converted(result, &types)?));
            }
            types = wider;
        }
        self.fail(
            name.span,
            format!("`{}` gives a wider type than it takes, whatever that is", name.text),
        )
    }
}
