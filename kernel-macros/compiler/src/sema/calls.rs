//! Calls of the user's rules and functions.

use super::context::{Context, Res, count};
use super::state::{Global, Lexical};
use super::values::{Item, Value, op};
use crate::diagnostics::Diagnostic;
use crate::syntax::ast::{self, Name};
use kernel_ir::{Expr, ExprKind, Op, Span};

impl<'k> Context<'k> {
    /// The user's own rules and functions hide the language's.
    pub fn call(&mut self, name: &Name, args: &[ast::Expr], span: Span) -> Res<Item> {
        if self.parameters(name).is_some() {
            let function = self.declared.functions.get(name.text.as_str()).copied();
            let ty = |at: usize| function?.params.get(at)?.1.as_ref();
            let items = self
                .each(args.iter().enumerate(), |context, (at, arg)| context.item_for(arg, ty(at)));
            self.check_arguments(name, args.len(), span)?;
            return self.call_checked(name, items?, span);
        }
        if self.library.has(&name.text) && !self.is_builtin(&name.text) {
            let message =
                format!("`{}` is a kernel, which cannot be called inside an expression", name.text);
            return self.fail_with(
                span,
                message,
                format!("write `let t = {}(…);` before this", name.text),
            );
        }
        self.reduction(name, args, span).unwrap_or_else(|| self.builtin(name, args, span))
    }

    /// Calls the user's own rule or function on items that have been read.
    pub fn call_with(&mut self, name: &Name, args: Vec<Item>, span: Span) -> Res<Item> {
        self.check_arguments(name, args.len(), span)?;
        self.call_checked(name, args, span)
    }

    fn call_checked(&mut self, name: &Name, args: Vec<Item>, span: Span) -> Res<Item> {
        match self.global(&name.text) {
            Some(Global::Rule(rule)) => self.rule(rule, name, args, span),
            _ => self.function(self.declared.functions[name.text.as_str()], name, args, span),
        }
    }

    /// `None` unless the name is that of a rule or of one of the user's functions.
    fn parameters(&self, name: &Name) -> Option<Vec<&'k Name>> {
        if let Some(Global::Rule(rule)) = self.global(&name.text) {
            return Some(rule.params.iter().collect());
        }
        let function = *self.declared.functions.get(name.text.as_str())?;
        Some(function.params.iter().map(|param| &param.0).collect())
    }

    fn check_arguments(&mut self, name: &Name, given: usize, span: Span) -> Res<()> {
        let Some(params) = self.parameters(name) else {
            let help = format!("declare it inside the macro: `fn {}(a, b) {{ … }}`", name.text);
            return Err(self.unknown(name, "function", |_| false, &help));
        };
        if let Some(Global::Rule(rule)) = self.global(&name.text) {
            self.body.used_rules.insert(&rule.name.text);
            self.check_open(name)?;
        }
        let names: Vec<&str> = params.iter().map(|param| param.text.as_str()).collect();
        self.spend(names.len() * names.len());
        if let Some(at) =
            (0..names.len()).find(|at| names[*at] != "_" && names[..*at].contains(&names[*at]))
        {
            return self.fail(
                params[at].span,
                format!("`{}` has two parameters named `{}`", name.text, names[at]),
            );
        }
        if given != params.len() {
            let message = format!(
                "`{}` takes {}, but has {} here",
                name.text,
                count(params.len(), "argument"),
                given
            );
            return self.fail_with(
                span,
                message,
                format!("it is declared as `{}({})`", name.text, names.join(", ")),
            );
        }
        Ok(())
    }

    /// Reads `body`, the definition of `name`, with only `lexical` in scope.
    pub fn expand(&mut self, name: &Name, body: &ast::Expr, lexical: Lexical) -> Res<Item> {
        self.expand_with(name, body, lexical, Self::item)
    }

    pub fn expand_with(
        &mut self,
        name: &Name,
        body: &ast::Expr,
        lexical: Lexical,
        read: fn(&mut Self, &ast::Expr) -> Res<Item>,
    ) -> Res<Item> {
        if let Some(start) = self.expression.expanding.iter().position(|entry| entry.0 == body.span)
        {
            let cycle: Vec<&str> = self.expression.expanding[start + 1..]
                .iter()
                .map(|entry| entry.1.as_str())
                .collect();
            let through = if cycle.is_empty() {
                String::new()
            } else {
                format!(", through `{}`", cycle.join("`, `"))
            };
            let error = Diagnostic::error(
                name.span,
                format!("`{}` is defined in terms of itself{through}", name.text),
            )
            .help(
                "a definition is expanded where it is used; for a recurrence, assign to an array",
            );
            return Err(self.report_name(error));
        }
        self.expression.expanding.push((body.span, name.text.clone()));
        let outer = std::mem::replace(&mut self.expression.lexical, lexical);
        let item = read(self, body);
        self.expression.lexical = outer;
        self.expression.expanding.pop();
        item
    }

    fn function(
        &mut self,
        function: &ast::Function,
        name: &Name,
        args: Vec<Item>,
        span: Span,
    ) -> Res<Item> {
        let Some(body) = &function.body else {
            let position =
                self.program.foreign.iter().position(|foreign| foreign.name == name.text);
            let Some(position) = position else {
                return self.fail(span, format!("`{}` cannot be called here", name.text));
            };
            let foreign = self.program.foreign[position].clone();
            let operands = self.each(args.into_iter().zip(foreign.params), |c, (arg, ty)| {
                c.single(arg, span).and_then(|arg| c.convert(arg, ty))
            })?;
            return Ok(Item::One(Value::strong(op(
                Op::Foreign(position as u32),
                operands,
                foreign.result,
                span,
            ))));
        };
        let values =
            self.each(function.params.iter().zip(args), |context, ((param, ty), arg)| {
                Ok((param.text.clone(), context.annotated(arg, ty.as_ref(), span)?))
            })?;
        let item = self.expand(name, body, Lexical { values, closed: Some("a function") })?;
        Ok(match self.annotated(item, function.result.as_ref(), body.span)? {
            Item::One(value) => Item::One(Value { expr: Expr { span, ..value.expr }, ..value }),
            tuple => tuple,
        })
    }
}

pub fn is_index_or_literal(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Index(_) | ExprKind::Holds(_) | ExprKind::Literal(_))
}
