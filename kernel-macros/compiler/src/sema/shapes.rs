//! Fits a callee to a call: which instance it is, what its sizes are, and whether its assumptions hold.

use super::blocks::Frame;
use super::context::{Context, Reported, Res};
use super::parts::Written;
use super::values::Value;
use super::{Choice, Instance};
use crate::diagnostics::Diagnostic;
use crate::syntax::ast::{self, Name};
use kernel_ir::{Aff, Argument, ArrayId, ArrayKind, Atom, Cond, Program, Span, Var};
use std::collections::BTreeMap;
use std::rc::Rc;

/// What a call gives for the callee's arguments.
#[derive(Default)]
pub struct Given {
    /// With the outputs that go into existing arrays.
    pub parts: BTreeMap<ArrayId, Written>,
    pub values: Vec<Value>,
    pub sizes: BTreeMap<Var, Aff>,
}

impl Given {
    /// The callee's sizes, as far as they follow from the shapes of its inputs.
    fn sizes(&self, callee: &Program) -> BTreeMap<Var, Aff> {
        let inputs =
            self.parts.iter().filter(|(id, _)| callee.array(**id).kind != ArrayKind::Output);
        let pairs = inputs.flat_map(|(id, own)| callee.array(*id).shape.iter().zip(&own.shape));
        let mut pairs =
            Vec::from_iter(pairs.filter_map(|(declared, own)| Some((declared.as_aff()?, own))));
        pairs.sort_by_key(|pair| pair.0.as_var().is_none());
        let mut sizes = self.sizes.clone();
        for _ in &callee.sizes {
            for (declared, own) in &pairs {
                let unknown = declared.filter(|atom| atom.any_var(|var| !sizes.contains_key(&var)));
                if let [(Atom::Var(size), factor)] = *unknown.terms() {
                    let rest = (Aff::from(*declared) - &unknown)
                        .substitute(&|var| sizes.get(&var).cloned());
                    sizes.insert(
                        size,
                        ((Aff::from(*own) - rest) * factor.signum()).div_floor(factor.abs()),
                    );
                }
            }
        }
        sizes
    }
}

fn show(choices: &[Choice]) -> String {
    let each = |choice: &Choice| match choice {
        Choice::Type(ty) => ty.to_string(),
        Choice::Size(size) => size.to_string(),
    };
    Vec::from_iter(choices.iter().map(each)).join(", ")
}

impl Context<'_> {
    pub fn pass_on<T>(&mut self, result: Result<T, Vec<Diagnostic>>) -> Res<T> {
        result.map_err(|errors| {
            errors.into_iter().for_each(|error| _ = self.report(error));
            Reported
        })
    }

    /// The instances that `Name::<…>` leaves, with their signatures.
    pub fn headings(
        &mut self,
        name: &Name,
        generics: Option<&ast::Expr>,
    ) -> Res<Vec<(Instance, Rc<Program>)>> {
        let mut all = self.pass_on(self.library.instances(name))?;
        if let Some(ast::Expr { kind: ast::ExprKind::Generics(listed), span }) = generics {
            let wanted = self.each(listed, Self::choice)?;
            if !all.contains(&wanted) {
                let known = Vec::from_iter(all.iter().map(|each| format!("`<{}>`", show(each))));
                let message = format!("`{}` has no instance `<{}>`", name.text, show(&wanted));
                return self.fail_with(*span, message, format!("it has {}", known.join(", ")));
            }
            all = vec![wanted];
        }
        let headings =
            all.into_iter().map(|each| Ok((each.clone(), self.library.heading(name, &each)?)));
        self.pass_on(headings.collect())
    }

    /// The one instance that the arrays fit. Where several do, the types of values and targets decide.
    pub fn fitting(
        &mut self,
        name: &Name,
        mut headings: Vec<(Instance, Rc<Program>)>,
        given: &Given,
    ) -> Res<Instance> {
        let misfits = Vec::from_iter(headings.iter().map(|each| self.misfit(&each.1, given)));
        if let Some(errors) = misfits.iter().cloned().collect::<Option<Vec<_>>>() {
            // The nearest instance is one whose types fit.
            let mut errors =
                errors.into_iter().zip(&headings).min_by_key(|pair| pair.0.0).into_iter();
            let ((_, mut error), (instance, _)) = errors.next().ok_or(Reported)?;
            if headings.len() > 1 {
                error.message += &format!(
                    " (in `{}<{}>`, and no other instance fits)",
                    name.text,
                    show(instance)
                );
            }
            return Err(self.report(error));
        }
        let mut fits = misfits.iter().map(Option::is_none);
        headings.retain(|_| fits.next().unwrap_or(false));
        let conversions = |callee: &Program| {
            let values = given.values.iter().zip(&callee.scalars).filter(|(own, _)| !own.weak);
            let types = values.map(|(own, declared)| (own.expr.ty, declared.ty));
            let types =
                types.chain(given.parts.iter().map(|(id, own)| (own.ty, callee.array(*id).ty)));
            types.filter(|(own, declared)| own != declared).count()
        };
        let fewest = headings.iter().map(|each| conversions(&each.1)).min();
        headings.retain(|each| Some(conversions(&each.1)) == fewest);
        if headings.len() > 1 {
            let message = format!("these arguments fit several instances of `{}`", name.text);
            let help = format!("choose one, as in `{}::<{}>(…)`", name.text, show(&headings[0].0));
            return self.fail_with(name.span, message, help);
        }
        Ok(headings.swap_remove(0).0)
    }

    /// With whether it is a type that is wrong.
    fn misfit(&self, callee: &Program, given: &Given) -> Option<(bool, Diagnostic)> {
        let (sizes, vars) = (given.sizes(callee), &self.program.vars);
        let role = |id: ArrayId| format!("`{}` of `{}`", callee.array(id).name, callee.name);
        for (id, own) in &given.parts {
            let declared = callee.array(*id);
            if declared.ty != own.ty && declared.kind != ArrayKind::Output {
                let message =
                    format!("this holds `{}`, but {} holds `{}`", own.ty, role(*id), declared.ty);
                return Some((true, Diagnostic::error(own.span, message)));
            }
        }
        let list = |all: Vec<String>| format!("[{}]", all.join(", "));
        let wrong = |id: &ArrayId, own: &Written, needed: String| {
            let shape = list(own.shape.iter().map(|extent| extent.show(vars)).collect());
            Diagnostic::error(
                own.span,
                format!("the shape of this is {shape}, but {} {needed}", role(*id)),
            )
        };
        let declared = |id: &ArrayId| {
            list(callee.array(*id).shape.iter().map(|e| e.show(&callee.vars)).collect())
        };
        if let Some((id, own)) =
            given.parts.iter().find(|(id, own)| callee.array(**id).shape.len() != own.shape.len())
        {
            let error = wrong(id, own, format!("is {}", declared(id)));
            return Some((
                false,
                error.help("a part has `:` on each axis that the callee runs over"),
            ));
        }
        given.parts.iter().find_map(|(id, own)| {
            let extents = callee.array(*id).shape.iter().filter_map(|extent| extent.as_aff());
            let needed = Vec::from_iter(
                extents.map(|extent| extent.substitute(&|var| sizes.get(&var).cloned())),
            );
            let same = Cond::all_equal(&needed, &own.shape);
            if self.solver().implies(&Cond::TRUE, &same) {
                return None;
            }
            let here = list(needed.iter().map(|extent| extent.show(vars)).collect());
            let error = wrong(
                id,
                own,
                match declared(id) {
                    declared if declared == here => format!("is {here}"),
                    declared => format!("is {declared}, which is {here} here"),
                },
            );
            let help = format!(
                "if they are always equal, write `assume {};`",
                self.solver().simplify(&same, &Cond::TRUE).show(vars)
            );
            Some((false, if self.solver().is_empty(&same) { error } else { error.help(help) }))
        })
    }

    /// The callee's sizes. What it assumes of them and cannot be proved, each launch now checks.
    pub fn settle_sizes(
        &mut self,
        callee: &Program,
        given: &Given,
        frame: &Frame,
        span: Span,
    ) -> Res<BTreeMap<Var, Aff>> {
        let sizes = given.sizes(callee);
        let on_sizes = |part: &&Cond| !part.any_var(|var| !self.declared.sizes.contains(&var));
        let reached = Cond::all(frame.domain.cond.conjuncts().iter().filter(on_sizes).cloned());
        let natural = callee.given_sizes().map(Aff::from);
        let outputs = callee.arrays.iter().filter(|array| array.kind == ArrayKind::Output);
        let extents =
            outputs.flat_map(|array| &array.shape).filter_map(|extent| extent.as_aff().cloned());
        let natural = natural.chain(extents).map(Cond::non_negative).map(|cond| {
            let text = cond.show(&callee.vars);
            (cond, text)
        });
        for (cond, text) in callee.assumptions.iter().cloned().chain(natural) {
            let cond = cond.substitute(&|var| sizes.get(&var).cloned());
            if self.solver().implies(&reached, &cond) {
                continue;
            }
            if self.solver().is_empty(&(reached.clone() & cond.clone())) {
                let each = |(size, value): (&Var, &Aff)| {
                    format!("{} = {}", callee.vars.name(*size), value.show(&self.program.vars))
                };
                let message = format!("`{}` assumes `{text}`, which never holds here", callee.name);
                return self.fail_with(
                    span,
                    message,
                    format!("it has {}", Vec::from_iter(sizes.iter().map(each)).join(", ")),
                );
            }
            let cond = !reached.clone() | cond;
            let text = format!(
                "{}` for `{}`, which assumes `{text}",
                cond.show(&self.program.vars),
                callee.name
            );
            self.program.assumptions.push((cond, text));
            self.declared.solver.take();
        }
        Ok(sizes)
    }

    /// The value of an argument that is a size.
    pub fn size_argument(&mut self, argument: &ast::Expr) -> Res<Aff> {
        let size = self.value(argument)?.as_aff();
        match size.filter(|size| !size.any_var(|var| !self.declared.sizes.contains(&var))) {
            Some(size) => Ok(size),
            None => self.fail_with(
                argument.span,
                "a size is a sum of constants and multiples of sizes",
                "to pass an index or data, declare the callee's argument as `i64`",
            ),
        }
    }
}

pub fn is_changed(callee: &Program, argument: &Argument) -> bool {
    matches!(argument, Argument::Array(id) if callee.array(*id).kind == ArrayKind::InPlace)
}
