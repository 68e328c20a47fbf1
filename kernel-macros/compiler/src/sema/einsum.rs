//! `c = einsum("ij,jk->ik", a, b);` as the plain statement that it stands for.

use super::constraints::Index;
use super::context::{Context, Res, count};
use super::state::Global;
use crate::syntax::ast::{BinaryOp, Expr, ExprKind, Name};
use kernel_ir::{Aff, Bound, Cond, Span};
use std::collections::BTreeMap;

impl Context<'_> {
    /// The target's subscripts and the value, if `value` is an `einsum` for the whole of `target`.
    pub fn einsum(
        &mut self,
        value: &Expr,
        target: Option<&Name>,
        declares: bool,
    ) -> Option<Res<(Vec<Expr>, Expr)>> {
        let ExprKind::Call(name, args) = &value.kind else { return None };
        let own = self.global("einsum").is_some() || self.declared.functions.contains_key("einsum");
        (name.text == "einsum" && !own).then_some(())?;
        Some(self.expand_einsum(Some(target?).filter(|_| !declares), args, value.span))
    }

    fn expand_einsum(
        &mut self,
        existing: Option<&Name>,
        args: &[Expr],
        span: Span,
    ) -> Res<(Vec<Expr>, Expr)> {
        let Some((Expr { kind: ExprKind::Text(text), span: text_span }, operands)) =
            args.split_first()
        else {
            return self.fail_with(
                span,
                "`einsum` starts with its subscripts in a string",
                "write `einsum(\"ij,jk->ik\", a, b)`",
            );
        };
        let (inputs, output) = self.einsum_letters(text, operands.len(), *text_span)?;
        let mut extents: BTreeMap<char, (Bound, String)> = BTreeMap::new();
        let arrays = self.each(operands.iter().zip(&inputs), |context, (operand, letters)| {
            let Some(name) = operand.as_name() else {
                return context
                    .fail(operand.span, "an operand of `einsum` is the name of an array");
            };
            context.match_extents(&name, letters, &mut extents).map(|()| name)
        })?;
        if let Some(target) = existing {
            self.match_extents(target, &output, &mut extents)?;
        }
        let summed: Vec<char> =
            extents.keys().copied().filter(|letter| !output.contains(letter)).collect();
        let mut names = BTreeMap::new();
        for letter in output.iter().chain(&summed) {
            let index = self.hidden_index(&letter.to_string(), &extents[letter].0, *text_span);
            names.insert(*letter, index);
        }
        let subscripts = |letters: &[char]| {
            letters.iter().map(|letter| names[letter].clone()).collect::<Vec<_>>()
        };
        let factors = arrays.into_iter().zip(&inputs).map(|(array, letters)| Expr {
            span: array.span,
            kind: ExprKind::Element { array, label: None, subscripts: subscripts(letters) },
        });
        let product = factors.reduce(|left, right| Expr {
            kind: ExprKind::Binary(BinaryOp::Mul, [left, right].into()),
            span,
        });
        let mut value = product.ok_or(super::context::Reported)?;
        if !summed.is_empty() {
            let indices = Expr { kind: ExprKind::List(subscripts(&summed)), span };
            value = Expr {
                kind: ExprKind::Call(Name { text: "sum".to_owned(), span }, vec![indices, value]),
                span,
            };
        }
        Ok((subscripts(&output), value))
    }

    /// Declares an index that runs over `0..end`, and gives an expression that names it.
    pub fn hidden_index(&mut self, name: &str, end: &Bound, span: Span) -> Expr {
        let index = self.program.vars.fresh(name);
        // No identifier has a `#`, so these indices meet none of the user's names.
        let text = format!("{name}#{}", index.0);
        self.declared.globals.insert(text.clone(), (Global::Index(index), span));
        self.declared.domains.indices.insert(index, Index { span, ..Index::default() });
        let range = Cond::at_most(0, index) & end.above(&Aff::from(index));
        self.declared.domains.constrain(&range, &[index]);
        Expr { kind: ExprKind::Name(text), span }
    }

    /// The letters of each operand and of the result. With no `->`, those used once, in order.
    fn einsum_letters(
        &mut self,
        text: &str,
        operands: usize,
        span: Span,
    ) -> Res<(Vec<Vec<char>>, Vec<char>)> {
        let text = text.replace(' ', "");
        let (inputs, output) = text
            .split_once("->")
            .map_or((&text[..], None), |(inputs, output)| (inputs, Some(output)));
        let inputs: Vec<Vec<char>> =
            inputs.split(',').map(|letters| letters.chars().collect()).collect();
        let all = inputs.concat();
        if all.len() + operands > crate::limits::NESTING {
            return self.fail(
                span,
                format!(
                    "this passes the limit of {} subscripts and operands",
                    crate::limits::NESTING
                ),
            );
        }
        let once = |letters: &[char], letter: &char| {
            letters.iter().filter(|other| *other == letter).count() == 1
        };
        let output: Vec<char> = output.map_or_else(
            || ('A'..='z').filter(|letter| once(&all, letter)).collect(),
            |letters| letters.chars().collect(),
        );
        if let Some(other) = all.iter().chain(&output).find(|letter| !letter.is_ascii_alphabetic())
        {
            return self.fail(
                span,
                format!("the subscripts of `einsum` are letters, not `{}`", other.escape_debug()),
            );
        }
        if let Some(letter) =
            output.iter().find(|letter| !all.contains(letter) || !once(&output, letter))
        {
            return self.fail(
                span,
                format!(
                    "the result's `{letter}` must be in an operand, and in the result only once"
                ),
            );
        }
        if inputs.len() != operands {
            return self.fail(
                span,
                format!(
                    "these are subscripts for {}, but {operands} follow",
                    count(inputs.len(), "array")
                ),
            );
        }
        Ok((inputs, output))
    }

    fn match_extents(
        &mut self,
        name: &Name,
        letters: &[char],
        extents: &mut BTreeMap<char, (Bound, String)>,
    ) -> Res<()> {
        let array = self.array_named(name)?;
        let implicit =
            self.body.temporaries.get(&array).map_or(0, |temporary| temporary.implicit());
        let shape = self.program.array(array).shape[implicit..].to_vec();
        if shape.len() != letters.len() {
            let message = format!(
                "`{}` takes {}, but `einsum` gives it {}",
                name.text,
                count(shape.len(), "subscript"),
                letters.len()
            );
            return self.fail(name.span, message);
        }
        for (letter, extent) in letters.iter().zip(shape) {
            let (first, owner) =
                extents.entry(*letter).or_insert((extent.clone(), name.text.clone()));
            let equal = |a: &Aff, b: &Aff| self.solver().implies(&Cond::TRUE, &Cond::equal(a, b));
            if *first != extent
                && !first.as_aff().zip(extent.as_aff()).is_some_and(|(a, b)| equal(a, b))
            {
                let (here, there) =
                    (extent.show(&self.program.vars), first.show(&self.program.vars));
                let message = format!(
                    "`{letter}` has the extent `{here}` in `{}`, but `{there}` in `{owner}`",
                    name.text
                );
                return self.fail(name.span, message);
            }
        }
        Ok(())
    }
}
