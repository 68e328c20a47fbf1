//! Calls of kernels: `let t = F(u);`, `y[e, :] = F(u[e, :]);` and `F(a);`.

use super::assignments::assigned_name;
use super::blocks::Frame;
use super::context::{Context, Reported, Res, count};
use super::library::{argument_name, written_arguments};
use super::parts::{Written, is_whole, nest};
use super::places::{Compound, Place, Stored};
use super::shapes::{Given, is_changed};
use super::state::{Global, Local};
use super::values::Value;
use crate::compose::{Call, Editor, Part};
use crate::diagnostics::Diagnostic;
use crate::syntax::ast::{self, BinaryOp, ExprKind as Ast, Name, StatementKind};
use kernel_ir::{
    Access, Aff, Argument, Array, ArrayId, ArrayKind, Assignment, DataType, Expr, ExprKind, Op,
    Program, Scalar, Span, Subscript, Var,
};
use std::collections::BTreeMap;

/// Where a call's outputs go.
#[derive(Clone, Copy)]
enum Targets<'a> {
    Let(&'a [ast::Binding]),
    Assign {
        targets: &'a [ast::Expr],
        op: Option<BinaryOp>,
        atomic: bool,
    },
    /// It is the argument of another call.
    Passed,
}

/// A call as it is written.
#[derive(Clone, Copy)]
struct Site<'a> {
    name: &'a Name,
    generics: Option<&'a ast::Expr>,
    args: &'a [ast::Expr],
    span: Span,
}

/// The arrays of each output: one, or one for each field of its structs.
fn outputs(callee: &Program) -> Vec<Vec<ArrayId>> {
    let all =
        Vec::from_iter(callee.array_ids().filter(|id| callee.array(*id).kind == ArrayKind::Output));
    let name = |id: &ArrayId| argument_name(callee, Argument::Array(*id));
    all.chunk_by(|a, b| name(a) == name(b)).map(Vec::from).collect()
}

fn is_discard(target: &ast::Expr) -> bool {
    matches!(&target.kind, Ast::Name(name) if name == "_")
}

impl<'k> Context<'k> {
    /// Rules and functions hide a kernel. So do the language's own, unless they are given an array.
    fn site<'a>(&self, value: &'a ast::Expr) -> Option<Site<'a>> {
        let Ast::Call(name, args) = &value.kind else { return None };
        let is_array = |arg: &ast::Expr| match &arg.kind {
            Ast::Name(text) => match (self.local(text), self.global(text)) {
                (Some(Local::Stored(id)), _) => {
                    self.program.array(*id).shape.len() > self.body.temporaries[id].implicit()
                }
                (None, Some(Global::Array(id))) => !self.program.array(id).shape.is_empty(),
                _ => false,
            },
            Ast::Element { subscripts, .. } => subscripts.iter().any(is_whole),
            _ => matches!(arg.kind, Ast::Generics(_)),
        };
        let is_hidden = matches!(self.global(&name.text), Some(Global::Rule(_)))
            || self.declared.functions.contains_key(&*name.text)
            || name.text == "einsum"
            || self.is_builtin(&name.text) && !args.iter().any(is_array);
        let generics = args.first().filter(|first| matches!(first.kind, Ast::Generics(_)));
        let args = &args[usize::from(generics.is_some())..];
        (self.library.has(&name.text) && !is_hidden).then_some(Site {
            name,
            generics,
            args,
            span: value.span,
        })
    }

    /// `None` if the statement calls no kernel.
    pub fn kernel_call(&mut self, statement: &ast::Statement, frame: &Frame) -> Option<Res<()>> {
        let (value, targets) = match &statement.kind {
            StatementKind::Let(each) => (&each.value, Targets::Let(&each.bindings)),
            StatementKind::Assign { targets, op, value, atomic } => {
                (value, Targets::Assign { targets, op: *op, atomic: *atomic })
            }
            StatementKind::Call(value) => (value, Targets::Let(&[])),
            _ => return None,
        };
        let results = self.call_kernel(self.site(value)?, targets, frame);
        if let StatementKind::Let(each) = &statement.kind {
            self.declare_locals(each, results.as_deref().ok());
        }
        Some(results.map(drop))
    }

    /// The error for a statement that is only a call, and not of a kernel.
    pub fn not_a_kernel(&mut self, call: &ast::Expr) -> Reported {
        let help = match &call.kind {
            Ast::Call(name, _) if self.kernel.damage.may_declare(&name.text) => return Reported,
            Ast::Call(name, _) if name.text.starts_with(char::is_uppercase) => {
                format!(
                    "for a kernel of another module, write `use path::to::{};` inside the macro",
                    name.text
                )
            }
            _ => "assign its value, or if it is a transformation, put it in `transforms { … }`"
                .into(),
        };
        self.report(Diagnostic::error(call.span, "a call is not a statement").help(help))
    }

    /// Notes the temporaries that a statement's call changes in place.
    pub fn note_changed(&mut self, statement: &'k ast::Statement) {
        let mut pending = match &statement.kind {
            StatementKind::Let(ast::Let { value, .. })
            | StatementKind::Assign { value, .. }
            | StatementKind::Call(value) => vec![value],
            _ => return,
        };
        while let Some(value) = pending.pop() {
            let Ast::Call(name, args) = &value.kind else { continue };
            let instances =
                self.library.has(&name.text).then(|| self.library.instances(name).ok()).flatten();
            let Some(Ok(callee)) = instances.map(|all| self.library.heading(name, &all[0])) else {
                continue;
            };
            let args = args.iter().filter(|arg| !matches!(arg.kind, Ast::Generics(_)));
            for (arg, argument) in args.zip(written_arguments(&callee)) {
                self.declared
                    .assigned
                    .extend(assigned_name(arg).filter(|_| is_changed(&callee, &argument[0])));
                pending.push(arg);
            }
        }
    }

    /// Adds the callee's statements, and gives where each output is.
    fn call_kernel(&mut self, site: Site, targets: Targets, outer: &Frame) -> Res<Vec<Local>> {
        let headings = self.headings(site.name, site.generics)?;
        let heading = headings[0].1.clone();
        self.check_counts(&heading, site, targets)?;
        let (mut given, values) = self.read_arguments(&heading, site, outer)?;
        let mut subscripts = Vec::new();
        for (at, ids) in outputs(&heading).into_iter().enumerate() {
            subscripts.push(match targets {
                Targets::Let(bindings) => self.result_subscripts(&bindings[at].subscripts)?,
                Targets::Assign { targets, .. } if !is_discard(&targets[at]) => {
                    let parts = self.written_parts(&targets[at], heading.array(ids[0]))?;
                    given.parts.extend(ids.into_iter().zip(parts));
                    Vec::new()
                }
                _ => Vec::new(),
            });
        }
        let instance = self.fitting(site.name, headings, &given)?;
        let callee = self.pass_on(self.library.program(site.name, &instance))?;
        let (own, start) = (outer.domain.loops.len(), self.program.statements.len());
        let frame = self.block_frame(outer, &self.own_indices(outer))?;
        let sizes = self.settle_sizes(&callee, &given, &frame, site.span)?;
        self.each(&mut given.parts, |context, (id, part)| {
            context.prove_part(part, !callee.array(*id).is_read_only(), &frame)
        })?;

        // An output that is converted or combined with its target goes through a temporary.
        let (mut results, mut afterwards) = (Vec::new(), Vec::new());
        for (at, (ids, subscripts)) in outputs(&callee).into_iter().zip(subscripts).enumerate() {
            let is_direct = matches!(targets, Targets::Assign { op: None, atomic: false, .. });
            let binding =
                if let Targets::Let(bindings) = targets { bindings.get(at) } else { None };
            for id in &ids {
                if !given
                    .parts
                    .get(id)
                    .is_some_and(|target| is_direct && target.ty == callee.array(*id).ty)
                {
                    let result = self.new_result(
                        callee.array(*id),
                        binding,
                        subscripts.clone(),
                        &sizes,
                        (&frame, own),
                    )?;
                    afterwards.extend(
                        given.parts.insert(*id, result.clone()).map(|target| (target, result)),
                    );
                }
            }
            let (first, arrays) = (
                callee.array(ids[0]),
                Vec::from_iter(ids.iter().map(|id| given.parts[id].part.array)),
            );
            let rank = subscripts.len().max(first.outer_rank());
            results.push(match &first.field {
                Some(field) => Local::Compound(Compound::of(&field.of, &arrays, rank).into()),
                None => Local::Stored(arrays[0]),
            });
        }
        let changed =
            Vec::from_iter(given.parts.iter().filter(|(id, _)| !callee.array(**id).is_read_only()));
        for (id, part) in &changed {
            let mut others = given.parts.iter().filter(|other| other.0 != *id);
            others.try_for_each(|other| self.check_apart(part, other.1, &frame))?;
        }

        let changed = Vec::from_iter(changed.iter().map(|(_, own)| own.part.array));
        let mut parts =
            BTreeMap::from_iter(given.parts.into_iter().map(|(id, own)| (id, own.part)));
        for subscript in parts.values_mut().flat_map(|part| part.subscripts.iter_mut().flatten()) {
            if let Subscript::Checked(value) = subscript {
                *value = self.steady(value.clone(), &changed, &frame);
            }
        }
        let mut scalars = Vec::new();
        for (value, declared) in given.values.into_iter().zip(&callee.scalars) {
            let mut value = self.convert(value, declared.ty)?;
            self.finish_root(&mut value, &frame.scope)?;
            scalars.push(self.steady(value, &changed, &frame));
        }
        for (id, value) in values {
            let mut value = self.convert(value, callee.array(id).ty)?;
            self.finish_root(&mut value, &frame.scope)?;
            let Access { array, subscripts, .. } = self.held(value, &frame);
            parts
                .insert(id, Part { array, subscripts: subscripts.into_iter().map(Some).collect() });
        }
        let call = Call { callee: &callee, sizes, scalars, parts, nest: nest(&frame) };
        let statements = self.edit(site.span, |editor| editor.inline(call));
        let is_repeated = frame.blocks.len() > outer.blocks.len();
        self.program
            .statements
            .extend(statements.into_iter().filter(|each| !(is_repeated && each.is_gbarrier())));
        for (target, result) in afterwards {
            self.store_result(&target, &result, targets, &frame)?;
        }
        let statements = self.program.statements.split_off(start);
        self.body.size += statements
            .iter()
            .flat_map(|each| each.work.exprs())
            .map(super::context::size)
            .sum::<usize>();
        self.spend(1);
        let statements = match is_repeated {
            true => self.edit(site.span, |editor| {
                editor.dissolve_at(&statements, outer.blocks.len(), frame.blocks.len())
            }),
            false => statements,
        };
        self.program.statements.extend(statements);
        self.body.calls.push(site.span);
        Ok(results)
    }

    /// Runs `work` with the names, the indices and the blocks that the kernel has so far.
    fn edit<T>(&mut self, span: Span, work: impl FnOnce(&mut Editor) -> T) -> T {
        let mut editor = Editor::new(&mut self.program, span);
        editor.names.extend(self.declared.globals.keys().cloned());
        editor.names.extend(self.declared.temporaries.iter().map(|name| name.to_string()));
        editor.indices.splice(0..0, self.declared.domains.indices.keys().copied());
        editor.blocks = self.body.block_count;
        let result = work(&mut editor);
        self.body.block_count = editor.blocks;
        if self.declared.sizes.len() < self.program.sizes.len() {
            self.declared.sizes.extend(&self.program.sizes);
            self.declared.solver.take();
        }
        result
    }

    fn check_counts(&mut self, callee: &Program, site: Site, targets: Targets) -> Res<()> {
        let (name, inputs, outputs) = (&site.name.text, written_arguments(callee), outputs(callee));
        let taken = match targets {
            Targets::Let(bindings) => bindings.len(),
            Targets::Assign { targets, .. } => targets.len(),
            Targets::Passed => 1,
        };
        let message = if site.args.len() != inputs.len() {
            format!(
                "`{name}` takes {}, but has {} here",
                count(inputs.len(), "argument"),
                site.args.len()
            )
        } else if taken != outputs.len() {
            format!("`{name}` gives {}, but this takes {taken}", count(outputs.len(), "output"))
        } else {
            return Ok(());
        };
        let inputs = Vec::from_iter(inputs.iter().map(|parts| argument_name(callee, parts[0])));
        let outputs = Vec::from_iter(
            outputs.iter().map(|ids| argument_name(callee, Argument::Array(ids[0]))),
        );
        let help = format!(
            "it is declared as `{name}({}) -> ({})`",
            inputs.join(", "),
            outputs.join(", ")
        );
        self.fail_with(site.span, message, help)
    }

    /// Also gives the plain values that stand for inputs of rank 0.
    fn read_arguments(
        &mut self,
        callee: &Program,
        site: Site,
        frame: &Frame,
    ) -> Res<(Given, Vec<(ArrayId, Value)>)> {
        let (mut given, mut values) = (Given::default(), Vec::new());
        self.each(site.args.iter().zip(written_arguments(callee)), |context, (arg, parts)| {
            let mut passed = None;
            if let Some(inner) = context.site(arg) {
                let free = std::mem::take(&mut context.statement.free);
                let results = context.call_kernel(inner, Targets::Passed, frame);
                context.statement.free = free;
                passed = Some(match results?.remove(0) {
                    Local::Compound(compound) => compound.stored.clone(),
                    Local::Stored(id) => Stored::Array(id),
                    _ => return Err(Reported),
                });
            }
            let ids = parts
                .iter()
                .filter_map(|part| if let Argument::Array(id) = part { Some(*id) } else { None });
            match (parts[0], passed) {
                (Argument::Size(size), _) => {
                    _ = given.sizes.insert(size, context.size_argument(arg)?)
                }
                (Argument::Scalar(at), passed) => {
                    let item = match passed {
                        Some(stored) if context.has_no_axes(&stored) => {
                            context.read(&Place::new(stored, Vec::new(), arg.span))
                        }
                        _ => context.item(arg)?,
                    };
                    given.values.extend(match &callee.scalars[at].field {
                        Some(field) => context
                            .conform(item, &DataType::Struct(field.of.clone()), arg.span)?
                            .into_leaves(),
                        None => vec![context.single(item, arg.span)?],
                    });
                }
                (Argument::Array(id), Some(stored)) => {
                    given.parts.extend(ids.zip(context.parts_of(
                        &stored,
                        &None,
                        callee.array(id),
                        arg.span,
                    )?));
                }
                (Argument::Array(id), None) => {
                    let name = assigned_name(arg).filter(|_| !matches!(arg.kind, Ast::Field(..)));
                    let is_stored = name.is_some_and(|name| match context.local(name) {
                        Some(local) => matches!(local, Local::Stored(_)),
                        None => matches!(context.global(name), Some(Global::Array(_))),
                    });
                    match callee.array(id) {
                        array
                            if !is_stored
                                && array.field.is_none()
                                && array.shape.is_empty()
                                && array.is_read_only() =>
                        {
                            values.push((id, context.value(arg)?))
                        }
                        array => given.parts.extend(ids.zip(context.written_parts(arg, array)?)),
                    }
                }
            }
            Ok(())
        })?;
        Ok((given, values))
    }

    /// Whether a call's result is a single number or struct.
    fn has_no_axes(&self, result: &Stored) -> bool {
        let inner = if let Stored::Struct(of, _) = result { of.fields[0].extents.len() } else { 0 };
        let first = result.arrays()[0];
        self.program.array(first).shape.len() == self.body.temporaries[&first].implicit() + inner
    }

    fn new_result(
        &mut self,
        output: &Array,
        binding: Option<&ast::Binding>,
        mut subscripts: Vec<Option<Var>>,
        sizes: &BTreeMap<Var, Aff>,
        (frame, own): (&Frame, usize),
    ) -> Res<Written> {
        let shape =
            output.shape.iter().map(|extent| extent.substitute(&|var| sizes.get(&var).cloned()));
        let mut like =
            Array { shape: shape.collect(), span: self.statement.span, ..output.clone() };
        match binding.filter(|binding| binding.name.text != "_") {
            Some(ast::Binding { name, ty, .. }) => {
                self.check_unclaimed(name)?;
                let (path, element) = match &output.field {
                    Some(field) => (&*field.ty().path, DataType::Struct(field.of.clone())),
                    None => ("", DataType::Plain(like.ty)),
                };
                (like.name, like.span) = (format!("{}{path}", name.text), name.span);
                if let Some(ty) = ty
                    && self.data_type(ty)? != element
                {
                    return self.fail(ty.name.span, format!("this call gives `{element}`"));
                }
            }
            None => like.name = self.edit(like.span, |editor| editor.claim(&output.name)),
        }
        let whole = subscripts.iter().filter(|each| each.is_none()).count();
        let (name, rank) = (kernel_ir::argument_name(&output.name), output.outer_rank());
        if !subscripts.is_empty() && whole != rank {
            return self.fail(
                like.span,
                format!("this has {whole} `:`, and the output `{name}` needs {rank}"),
            );
        }
        subscripts.resize(subscripts.len() + like.shape.len() - whole, None);
        Ok(self.result_temporary(&like, &subscripts, frame, own))
    }

    fn held(&mut self, value: Expr, frame: &Frame) -> Access {
        let name = self.edit(value.span, |editor| editor.claim("argument"));
        let target = self.hidden_temporary(&name, value.ty, frame, value.span);
        self.program.intermediates.push(name);
        self.program.statements.push(nest(frame).assign(target.clone(), value));
        target
    }

    /// A value that the callee can read wherever it likes: one that it cannot change, and that is cheap.
    fn steady(&mut self, value: Expr, changed: &[ArrayId], frame: &Frame) -> Expr {
        let mut is_steady = true;
        value.walk(&mut |expr| match &expr.kind {
            ExprKind::Load(access) => is_steady &= !changed.contains(&access.array),
            kind => is_steady &= !matches!(kind, ExprKind::Reduce(_)),
        });
        let ty = value.ty;
        if is_steady { value } else { Expr::load(self.held(value, frame), ty) }
    }

    fn store_result(
        &mut self,
        target: &Written,
        result: &Written,
        targets: Targets,
        frame: &Frame,
    ) -> Res<()> {
        let (Targets::Assign { op, atomic, .. }, span) = (targets, self.statement.span) else {
            return Ok(());
        };
        let mut vars = frame.domain.vars();
        let writer = self.program.statements.iter().rfind(|each| {
            each.work.assignments.iter().any(|own| own.target.array == result.part.array)
        });
        let like = writer.map_or(Vec::new(), |writer| writer.domain.vars().split_off(vars.len()));
        for axis in 0..result.shape.len() {
            let name =
                like.get(axis).map_or(format!("axis_{axis}"), |var| self.name_of(*var).to_owned());
            vars.push(self.edit(span, |editor| editor.index(&name, &vars)));
        }
        let axes = vars.split_off(frame.domain.loops.len());
        let element = |written: &Written| {
            let subscripts =
                written.part.subscripts_at(axes.iter().map(|var| Subscript::Proved((*var).into())));
            Access { subscripts, ..Access::new(written.part.array, [], span) }
        };
        let (old, new) = (self.load(element(target)), self.load(element(result)));
        let is_whole_number =
            target.ty.lanes() == 1 && !matches!(target.ty.scalar(), Scalar::Bool | Scalar::C64);
        if atomic && !(op == Some(BinaryOp::Add) && is_whole_number && target.ty == result.ty) {
            return self.fail(span, "`atomic` takes a call's output with `+=`, into an array of that type and of at most 64 bits");
        }
        let value = match op.filter(|_| !atomic) {
            Some(op) => self.binary(op, old, new, span)?,
            None => new,
        };
        let store = Assignment {
            target: element(target),
            value: self.convert(value, target.ty)?,
            atomic: atomic.then_some(Op::Add),
        };
        let whole =
            nest(frame).with_box(axes.iter().copied().zip(result.shape.iter().map(Into::into)));
        self.program.statements.push(whole.statement(vec![store], span));
        Ok(())
    }

    /// Once all the statements are known.
    pub fn settle_calls(&mut self) {
        let (calls, span) = (self.body.calls.clone(), self.program.span);
        if !calls.is_empty() {
            self.edit(span, |editor| {
                editor.drop_needless_zeros(&|each| calls.contains(&each.span))
            });
        }
    }
}
