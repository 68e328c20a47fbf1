//! Arrays and parts of arrays, as a call takes and gives them.

use super::blocks::Frame;
use super::context::{Context, Reported, Res, count};
use super::places::Stored;
use super::temporaries::Temporary;
use crate::compose::{Nest, Part};
use crate::diagnostics::Diagnostic;
use crate::syntax::ast::{self, ExprKind as Ast};
use kernel_ir::{Access, Aff, Array, ArrayId, ArrayKind, Cond, Expr, Span, Subscript, Type, Var};

/// A part whose fixed subscripts are not proved yet.
#[derive(Clone)]
pub struct Written {
    pub part: Part,
    /// Of the axes that the callee runs over.
    pub shape: Vec<Aff>,
    pub ty: Type,
    pub span: Span,
}

pub fn nest(frame: &Frame) -> Nest {
    Nest {
        blocks: frame.blocks.clone(),
        domain: frame.domain.clone(),
        guards: frame.guards.clone(),
    }
}

pub fn is_whole(subscript: &ast::Expr) -> bool {
    matches!(subscript.kind, Ast::Whole)
}

fn whole(span: Span) -> ast::Expr {
    ast::Expr { kind: Ast::Whole, span }
}

impl Context<'_> {
    /// `a`, `a[e, :]` or `p[:].x`, for the callee's argument that starts with the array `wanted`. That
    /// has a part for each field.
    pub fn written_parts(&mut self, expr: &ast::Expr, wanted: &Array) -> Res<Vec<Written>> {
        let (stored, subscripts) = self.storage_named(expr)?;
        self.parts_of(&stored, &subscripts, wanted, expr.span)
    }

    /// With the subscripts that are written. Only an array of numbers may have none for all.
    fn storage_named(&mut self, expr: &ast::Expr) -> Res<(Stored, Option<Vec<ast::Expr>>)> {
        let expected = |context: &mut Self| {
            context.fail_with(
                expr.span,
                "expected an array",
                "name the whole array, or a part such as `a[e, :]`",
            )
        };
        let (name, subscripts) = match (&expr.kind, expr.as_name()) {
            (Ast::Element { array, subscripts, .. }, _) => {
                (array.clone(), Some(subscripts.clone()))
            }
            (_, Some(name)) => (name, None),
            (Ast::Field(whole, field), _) => {
                let (Stored::Struct(of, mut fields), subscripts) = self.storage_named(whole)?
                else {
                    return expected(self);
                };
                return Ok((fields.swap_remove(self.member(&of, field)?), subscripts));
            }
            (Ast::Index(whole, more), _) => {
                let (stored, subscripts) = self.storage_named(whole)?;
                let (Some(stored), Some(subscripts)) = (stored.within_rows(more.len()), subscripts)
                else {
                    return expected(self);
                };
                return Ok((stored, Some([subscripts, more.clone()].concat())));
            }
            _ => return expected(self),
        };
        let Some(compound) = self.compound_of(expr) else {
            return Ok((Stored::Array(self.array_named(&name)?), subscripts));
        };
        let subscripts = subscripts.unwrap_or_else(|| vec![whole(expr.span); compound.rank]);
        match subscripts
            .len()
            .checked_sub(compound.rank)
            .and_then(|rows| compound.stored.within_rows(rows))
        {
            Some(stored) => Ok((stored, Some(subscripts))),
            None => {
                let (takes, given) = (count(compound.rank, "subscript"), subscripts.len());
                self.fail(expr.span, format!("`{}` takes {takes}, but has {given} here", name.text))
            }
        }
    }

    pub fn parts_of(
        &mut self,
        stored: &Stored,
        subscripts: &Option<Vec<ast::Expr>>,
        wanted: &Array,
        span: Span,
    ) -> Res<Vec<Written>> {
        let mut element = stored;
        while let Stored::Row(_, inner) = element {
            element = inner;
        }
        let fits = match (element, &wanted.field) {
            (Stored::Struct(own, _), Some(field)) => *own == field.of,
            (element, field) => matches!((element, field), (Stored::Array(_), None)),
        };
        if !fits {
            let name = kernel_ir::argument_name(&wanted.name);
            let holds =
                wanted.field.as_ref().map_or(wanted.ty.to_string(), |field| field.of.name.clone());
            return self
                .fail(span, format!("the callee's `{name}` holds `{holds}`, and this does not"));
        }
        self.each(stored.arrays(), |context, id| {
            let mut subscripts = subscripts.clone();
            if let (Some(subscripts), false) = (&mut subscripts, matches!(stored, Stored::Array(_)))
            {
                let implicit = context.body.temporaries.get(&id).map_or(0, Temporary::implicit);
                subscripts.resize(context.program.array(id).shape.len() - implicit, whole(span));
            }
            context.part_of(id, subscripts.as_deref(), span)
        })
    }

    pub fn part_of(
        &mut self,
        id: ArrayId,
        written: Option<&[ast::Expr]>,
        span: Span,
    ) -> Res<Written> {
        let Array { name, ty, shape, .. } = self.program.array(id).clone();
        let implicit =
            self.implicit_point(id).into_iter().map(|var| Some(Expr::index(var.into(), span)));
        let mut subscripts = Vec::from_iter(implicit);
        let rank = shape.len() - subscripts.len();
        if let Some(written) = written.filter(|written| written.len() != rank) {
            let message = format!(
                "`{name}` takes {}, but has {} here",
                count(rank, "subscript"),
                written.len()
            );
            return self.fail(span, message);
        }
        subscripts.extend(self.each(written.unwrap_or_default(), |context, subscript| {
            (!is_whole(subscript)).then(|| context.subscript(subscript)).transpose()
        })?);
        subscripts.resize(shape.len(), None);
        let free = shape.iter().zip(&subscripts).filter(|pair| pair.1.is_none());
        let Some(shape) = free.map(|pair| pair.0.as_aff().cloned()).collect() else {
            let help = "give its `let` a range from 0 to a sum of sizes";
            return self.fail_with(span, format!("`{name}` has no plain shape to pass"), help);
        };
        let subscripts = subscripts.into_iter().map(|each| each.map(Subscript::Checked)).collect();
        Ok(Written { part: Part { array: id, subscripts }, shape, ty, span })
    }

    /// Loops over a part within the frame, and its element there.
    pub fn over_part(&mut self, written: &Written, frame: &Frame) -> (Frame, Access) {
        let axes =
            (0..written.shape.len()).map(|axis| self.program.vars.fresh(format!("axis_{axis}")));
        let axes = Vec::from_iter(axes);
        let own = Nest::TOP
            .with_box(axes.iter().copied().zip(written.shape.iter().map(Into::into)))
            .domain;
        let mut inner = frame.clone();
        inner.scope.known.extend(own.cond.conjuncts().iter().cloned());
        inner.scope.loops.extend(own.loops.iter().cloned());
        inner.domain = nest(frame).with(own.loops, own.cond).domain;
        let at = |var: &Var| Subscript::Checked(Expr::index((*var).into(), written.span));
        let subscripts = written.part.subscripts_at(axes.iter().map(at));
        (inner, Access { subscripts, ..Access::new(written.part.array, [], written.span) })
    }

    /// Proves that all of a part is inside its array.
    pub fn prove_part(&mut self, written: &mut Written, writes: bool, frame: &Frame) -> Res<()> {
        let array = self.program.array(written.part.array);
        if writes && array.is_read_only() {
            let name = kernel_ir::argument_name(&array.name);
            let message = format!("`{name}` is an input, which this call would change");
            let help = format!("to change it in place, declare it as `{name}: mut […]`");
            return self.fail_with(written.span, message, help);
        }
        let (inner, mut access) = self.over_part(written, frame);
        self.finish_access(&mut access, writes, &inner.scope)?;
        for (own, proved) in written.part.subscripts.iter_mut().zip(access.subscripts) {
            match own {
                Some(fixed) => *fixed = proved,
                None if matches!(proved, Subscript::Proved(_)) => {}
                None => {
                    return self.fail(
                        written.span,
                        "this temporary lacks some of the elements that the call takes",
                    );
                }
            }
        }
        Ok(())
    }

    pub fn check_apart(&mut self, changed: &Written, other: &Written, frame: &Frame) -> Res<()> {
        let fixed = changed.part.subscripts.iter().zip(&other.part.subscripts);
        let known = fixed.filter_map(|(a, b)| a.as_ref()?.known().zip(b.as_ref()?.known()));
        let same = Cond::all(known.map(|(a, b)| Cond::equal(a, b)));
        if changed.part.array != other.part.array
            || self.solver().is_empty(&(frame.scope.cond() & same))
        {
            return Ok(());
        }
        let name = &self.program.array(changed.part.array).name;
        let message =
            format!("this call writes elements of `{name}` that it may also take elsewhere");
        let help =
            "give a result a `let` of its own, or pass parts whose subscripts cannot be equal";
        Err(self.report(Diagnostic::error(self.statement.span, message).help(help)))
    }

    /// A temporary for a call's result. Each of `written` is one of the frame's indices, or else stands
    /// for an axis of the result. The frame's loops from `own` on are the call's.
    pub fn result_temporary(
        &mut self,
        like: &Array,
        written: &[Option<Var>],
        frame: &Frame,
        own: usize,
    ) -> Written {
        let (loops, span) = (frame.domain.vars(), like.span);
        let unwritten = |vars: &[Var]| {
            Vec::from_iter(vars.iter().copied().filter(|var| !written.contains(&Some(*var))))
        };
        let (fixed, implicit) = (unwritten(&loops[..own]), unwritten(&loops[own..]));
        let (mut extents, mut axes, mut cond) =
            (like.shape.iter(), implicit.clone(), frame.domain.cond.clone());
        let (mut shape, mut subscripts) = (Vec::new(), Vec::new());
        let all =
            fixed.iter().chain(&implicit).map(|var| Some(*var)).chain(written.iter().copied());
        for (axis, index) in all.enumerate() {
            let var = index
                .filter(|var| !loops[..own].contains(var))
                .unwrap_or_else(|| self.program.vars.fresh("axis"));
            let extent = match index {
                Some(index) => self.extent(&index.into(), &frame.domain),
                None => extents.next().cloned().unwrap_or(0.into()),
            };
            if axis >= fixed.len() + implicit.len() {
                axes.push(var);
                cond = cond
                    & index.map_or(Cond::at_most(0, var) & extent.above(&var.into()), |own| {
                        Cond::equal(var, own)
                    });
            }
            subscripts.push(index.map(|index| Subscript::Proved(index.into())));
            shape.push(extent);
        }
        let (id, kind) = (
            ArrayId(self.program.arrays.len()),
            ArrayKind::Temporary { implicit: fixed.len() + implicit.len() },
        );
        self.program.arrays.push(Array {
            kind,
            shape,
            layout: Vec::new(),
            field: None,
            ..like.clone()
        });
        self.program.intermediates.push(like.name.clone());
        let reads = frame.scope.reads.iter().filter(|read| {
            read.point.iter().any(|at| at.any_var(|var| loops[own..].contains(&var)))
        });
        self.body.temporaries.insert(
            id,
            Temporary::set_whole(fixed, implicit, axes, cond, reads.cloned().collect()),
        );
        let shape = like.shape.iter().filter_map(|extent| extent.as_aff().cloned()).collect();
        Written { part: Part { array: id, subscripts }, shape, ty: like.ty, span }
    }

    /// The subscripts of `let t[e, :]`.
    pub fn result_subscripts(&mut self, subscripts: &[ast::Expr]) -> Res<Vec<Option<Var>>> {
        let all = self.each(subscripts, |context, subscript| match subscript.as_name() {
            _ if is_whole(subscript) => Ok(None),
            Some(name) => context.index_named(&name).map(|index| Some(context.index(index))),
            None => {
                context.fail(subscript.span, "a subscript of a call's `let` is an index or `:`")
            }
        })?;
        match (1..all.len()).find(|at| all[*at].is_some() && all[..*at].contains(&all[*at])) {
            Some(at) => Err::<_, Reported>(
                self.report(Diagnostic::error(subscripts[at].span, "this index is there twice")),
            ),
            None => Ok(all),
        }
    }
}
