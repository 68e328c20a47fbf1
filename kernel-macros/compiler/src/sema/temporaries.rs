//! `let`: temporaries, their axes and their types.

use super::blocks::Frame;
use super::calls::is_index_or_literal;
use super::context::{Context, Reported, Res};
use super::ranges::BoundRead;
use super::state::Local;
use super::values::{Item, Kind, Value};
use crate::syntax::ast::{self, Binding, Name};
use kernel_ir::{
    Access, Aff, Array, ArrayId, ArrayKind, Assignment, Bound, Cond, Domain, Expr, Scalar, Span,
    Type, Var,
};
use std::collections::BTreeSet;

#[derive(Clone)]
pub struct Temporary {
    /// The first implicit axes: the indices of its blocks, which no reduction takes over.
    pub fixed: Vec<Var>,
    /// The other implicit axes: the free indices of its initialiser.
    pub own: Vec<Var>,
    /// What stands in `written` for each axis after the fixed ones.
    pub axes: Vec<Var>,
    /// The elements that its `let` writes in one iteration of its blocks.
    pub written: Cond,
    pub reads: Vec<BoundRead>,
    /// Whether only literals have decided its type so far.
    pub weak: bool,
    /// Its type, if later assignments may still widen that.
    pub open: Option<Kind>,
    /// Its value, if a reader may compute that instead.
    pub formula: Option<Expr>,
    pub forwarded: bool,
    pub accumulated_over: BTreeSet<Var>,
    /// Whether an error has said that its `let` writes too little.
    pub found_short: bool,
}

impl Temporary {
    /// One of a settled type, with no formula.
    pub fn set_whole(
        fixed: Vec<Var>,
        own: Vec<Var>,
        axes: Vec<Var>,
        written: Cond,
        reads: Vec<BoundRead>,
    ) -> Temporary {
        Temporary {
            fixed,
            own,
            axes,
            written,
            reads,
            weak: false,
            open: None,
            formula: None,
            forwarded: false,
            accumulated_over: BTreeSet::new(),
            found_short: false,
        }
    }

    pub fn implicit(&self) -> usize {
        self.fixed.len() + self.own.len()
    }
}

impl Context<'_> {
    /// The subscripts of a temporary that the user does not write.
    pub fn implicit_point(&mut self, array: ArrayId) -> Vec<Var> {
        let Some(temporary) = self.body.temporaries.get(&array) else { return Vec::new() };
        let (mut point, own) = (temporary.fixed.clone(), temporary.own.clone());
        point.extend(own.into_iter().map(|index| self.index(index)));
        point
    }

    pub fn let_statement(&mut self, each: &ast::Let, frame: &Frame) -> Res<()> {
        let locals = self.define(each, frame);
        self.declare_locals(each, locals.as_deref().ok());
        locals.map(drop)
    }

    /// With no `locals`, the `let` has an error.
    pub fn declare_locals(&mut self, each: &ast::Let, locals: Option<&[Local]>) {
        for (at, binding) in each.bindings.iter().enumerate().filter(|(_, b)| b.name.text != "_") {
            let local = locals.map_or(Local::Broken, |locals| locals[at].clone());
            self.body.locals.entry(binding.name.text.clone()).or_default().push(local);
        }
    }

    fn define(&mut self, each: &ast::Let, frame: &Frame) -> Res<Vec<Local>> {
        if let [binding] = &each.bindings[..]
            && let Some(expanded) = self.einsum(
                &each.value,
                Some(&binding.name).filter(|_| binding.subscripts.is_empty()),
                true,
            )
        {
            let (subscripts, value) = expanded?;
            return self.define(
                &ast::Let { bindings: vec![Binding { subscripts, ..binding.clone() }], value },
                frame,
            );
        }
        let (bindings, item) = match &each.value.kind {
            ast::ExprKind::Zeroed(ty) => {
                let (binding, zero) = self.zeroed(&each.bindings[0], ty)?;
                (&[binding][..], Some(zero))
            }
            _ => (&each.bindings[..], None),
        };
        let points = self.each(bindings, |context, binding| {
            context.check_unclaimed(&binding.name)?;
            context.each(&binding.subscripts, Self::let_subscript)
        });
        let item = item.map_or_else(|| self.initialiser(each), Ok)?;
        let items = self.take_apart(item, bindings.len(), each.value.span)?;
        let items = self.each(bindings.iter().zip(items), |context, (binding, item)| {
            context.annotated(item, binding.ty.as_ref(), each.value.span)
        })?;
        let own = self.own_indices(frame);
        let (inner, domain) = self.extended(frame, &own)?;
        let (mut locals, mut assignments) = (Vec::new(), Vec::new());
        for ((binding, point), item) in bindings.iter().zip(points?).zip(items) {
            let settled =
                point.is_empty() && !self.declared.assigned.contains(binding.name.text.as_str());
            let mut value = match item {
                Item::One(value) => value,
                _ if binding.name.text == "_" => {
                    locals.push(Local::Broken);
                    continue;
                }
                several => {
                    let (local, stores) =
                        self.store_compound(&binding.name, point, several, &inner, &domain)?;
                    stores.iter().filter(|_| settled).for_each(|store| self.note_formula(store));
                    locals.push(local);
                    assignments.extend(stores);
                    continue;
                }
            };
            if value.as_aff().is_some() {
                value.expr.open_rule();
            }
            if binding.name.text == "_" {
                locals.push(Local::Broken);
            } else if settled
                && (is_index_or_literal(&value.expr) || value.weak && is_constant(&value.expr))
            {
                locals.push(Local::Alias(value, own.clone()));
            } else {
                let assignment = self.store(binding, point, value, &inner, &domain)?;
                if settled {
                    self.note_formula(&assignment);
                }
                locals.push(Local::Stored(assignment.target.array));
                assignments.push(assignment);
            }
        }
        if !assignments.is_empty() {
            self.push_statement(&inner, assignments)?;
        }
        Ok(locals)
    }

    fn let_subscript(&mut self, subscript: &ast::Expr) -> Res<Expr> {
        let expr = self.subscript(subscript)?;
        if !is_index_or_literal(&expr) {
            let help =
                "declare the whole temporary with `let t[i] = 0;`, then assign to elements of it";
            return self.fail_with(
                subscript.span,
                "the subscripts of a `let` are indices, or sums of them",
                help,
            );
        }
        Ok(expr)
    }

    /// Declares a temporary, and gives the assignment that first writes it.
    fn store(
        &mut self,
        binding: &Binding,
        subscripts: Vec<Expr>,
        value: Value,
        frame: &Frame,
        own: &Domain,
    ) -> Res<Assignment> {
        let target = self.declare_temporary(&binding.name, subscripts, &[], &value, frame, own)?;
        let mut value = self.convert(value, self.program.array(target.array).ty)?;
        self.finish_root(&mut value, &frame.scope)?;
        Ok(Assignment { target, value, atomic: None })
    }

    /// Declares a temporary whose first value is like `value`, with more axes of these `extents`
    /// after its `subscripts`. Gives the element that those subscripts name.
    pub fn declare_temporary(
        &mut self,
        Name { text: name, span }: &Name,
        mut subscripts: Vec<Expr>,
        extents: &[usize],
        value: &Value,
        frame: &Frame,
        own: &Domain,
    ) -> Res<Access> {
        let span = *span;
        if matches!(value.expr.ty, Type::Vector(Scalar::Bool, _)) {
            let help = format!(
                "name it with a rule, `{name} := …;`, or convert it with `as i32x{}`",
                value.expr.ty.lanes()
            );
            return self.fail_with(
                value.expr.span,
                "a comparison of vectors cannot be stored",
                help,
            );
        }
        let inferred = self.inferred.kinds.get(&(span, name.clone())).copied();
        let open = value.weak.then(|| inferred.unwrap_or(value.kind()));
        let ty =
            open.filter(|kind| *kind != value.kind()).map_or(value.settled_type(), |kind| kind.ty);
        self.each(&mut subscripts, |context, subscript| context.finish(subscript, &frame.scope))?;
        let explicit = subscripts
            .into_iter()
            .map(|subscript| Value::strong(subscript).as_aff().ok_or(Reported));
        let explicit: Vec<Aff> = explicit.collect::<Res<_>>()?;
        if frame.domain.loops.len() + explicit.len() + extents.len() > 2 * crate::limits::INDICES {
            return self.fail(
                span,
                format!("`{name}` passes the limit of {} axes", crate::limits::INDICES),
            );
        }

        let (own_vars, mut fixed) = (own.vars(), frame.domain.vars());
        fixed.retain(|var| !own_vars.contains(var) && !explicit.contains(&Aff::from(*var)));
        // Work items cannot take turns in global memory, so each round of a `while` would need its own.
        if frame.blocks.len() > 1 && own.loops.iter().any(|each| each.end.as_constant().is_none()) {
            fixed.retain(|var| !self.body.rounds.contains(var));
        }
        let (swept, implicit): (Vec<Var>, Vec<Var>) =
            own_vars.iter().partition(|var| explicit.iter().any(|aff| aff.mentions(**var)));
        let (mut axes, mut written) = (implicit.clone(), own.cond.clone());
        for aff in &explicit {
            let plain = aff.as_var().filter(|var| swept.contains(var) && !axes.contains(var));
            let axis = plain.unwrap_or_else(|| self.program.vars.fresh("axis"));
            written = written & Cond::equal(axis, aff);
            axes.push(axis);
        }
        let hidden = |var: Var| swept.contains(&var) && !axes.contains(&var);
        if written.any_var(hidden) {
            if !own.reads.is_empty() {
                return self.fail(span, format!("under bounds that are read from data, the subscripts of `{name}` are plain indices"));
            }
            written = self.solver().project(&written, &hidden);
        }
        let point: Vec<Aff> =
            fixed.iter().chain(&implicit).copied().map(Aff::from).chain(explicit).collect();
        let reads = frame
            .scope
            .reads
            .iter()
            .filter(|read| own.reads.iter().any(|mine| mine.var == read.var))
            .cloned()
            .collect();
        let reads = self.lasting(reads);
        let target = self.allocate(name, ty, point, fixed.len() + implicit.len(), frame, span);
        for extent in extents.iter().map(|extent| Aff::from(*extent as i64)) {
            let axis = self.program.vars.fresh("axis");
            written = written & Cond::at_most(0, axis) & Cond::less(axis, &extent);
            axes.push(axis);
            self.program.arrays[target.array.0].shape.push(extent.into());
        }
        let weak = open.is_some_and(|kind| kind.weak && kind.ty == ty);
        let temporary =
            Temporary { weak, open, ..Temporary::set_whole(fixed, implicit, axes, written, reads) };
        self.body.temporaries.insert(target.array, temporary);
        Ok(target)
    }

    /// A temporary that no name reaches, with a value for each point of the frame.
    pub fn hidden_temporary(&mut self, name: &str, ty: Type, frame: &Frame, span: Span) -> Access {
        let point = frame.domain.point();
        self.allocate(name, ty, point, frame.domain.loops.len(), frame, span)
    }

    fn allocate(
        &mut self,
        name: &str,
        ty: Type,
        point: Vec<Aff>,
        implicit: usize,
        frame: &Frame,
        span: Span,
    ) -> Access {
        let shape = point.iter().map(|value| self.extent(value, &frame.domain)).collect();
        let kind = ArrayKind::Temporary { implicit };
        self.program.arrays.push(Array::new(name, span, ty, kind, shape));
        Access::new(ArrayId(self.program.arrays.len() - 1), point, span)
    }

    /// One more than the greatest `value` over the domain, which data may leave unlimited.
    pub fn extent(&mut self, value: &Aff, domain: &Domain) -> Bound {
        if let Some(each) = domain.loops.iter().find(|each| Some(each.var) == value.as_var()) {
            let mut in_sizes = true;
            each.end.each_var(&mut |var| in_sizes &= self.declared.sizes.contains(&var));
            if in_sizes {
                return each.end.clone();
            }
        }
        let axis = self.program.vars.fresh("axis");
        let set = domain.cond.clone() & Cond::equal(axis, value) & Cond::at_most(0, axis);
        let hidden = |var: Var| var != axis && !self.declared.sizes.contains(&var);
        self.solver()
            .limits(&set, axis, &hidden, &Cond::TRUE)
            .map_or(Bound::Min(Vec::new()), |limits| limits.1)
    }

    /// Lets a literal-initialised temporary take the type of what is assigned to it.
    pub fn infer_from(&mut self, array: ArrayId, value: &Value) {
        let Some(open) = self.body.temporaries.get(&array).and_then(|temporary| temporary.open)
        else {
            return;
        };
        let key = (self.program.array(array).span, self.program.array(array).name.clone());
        let so_far = self.inferred.kinds.get(&key).copied().unwrap_or(open);
        if let Some(wider) =
            so_far.join(value.kind()).map(Kind::arithmetic).filter(|wider| *wider != so_far)
        {
            self.inferred.kinds.insert(key, wider);
            self.inferred.grew = true;
        }
    }
}

/// Whether this is arithmetic on literals alone.
fn is_constant(expr: &Expr) -> bool {
    match &expr.kind {
        kernel_ir::ExprKind::Op(_, operands) => operands.iter().all(is_constant),
        kind => matches!(kind, kernel_ir::ExprKind::Literal(_)),
    }
}
