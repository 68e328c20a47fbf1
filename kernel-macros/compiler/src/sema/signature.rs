//! Instance lists, arguments and sizes.

use super::context::{Context, Reported, Res, count};
use super::state::Global;
use super::{Choice, Instance};
use crate::limits;
use crate::syntax::ast::{self, ExprKind, Layout, Mode, Parameter};
use kernel_ir::{
    Aff, Argument, Array, ArrayId, ArrayKind, Bound, Foreign, LayoutStep, Scalar, ScalarArgument,
    Type, Var,
};
use std::collections::HashSet;

impl<'k> Context<'k> {
    pub fn instances(&mut self) -> Res<Vec<Instance>> {
        let mut instances = vec![Vec::new()];
        for (generic, choices) in self.each(&self.kernel.generics, |c, g| Ok((g, c.choices(g)?)))? {
            if instances.len() * choices.len() > limits::INSTANCES {
                let message =
                    format!("these lists pass the limit of {} instances", limits::INSTANCES);
                return self.fail(generic.name.span, message);
            }
            let extend = |instance: &Instance| {
                choices
                    .iter()
                    .map(|choice| [&instance[..], &[*choice]].concat())
                    .collect::<Vec<_>>()
            };
            instances = instances.iter().flat_map(extend).collect();
        }
        Ok(instances)
    }

    fn choices(&mut self, generic: &'k ast::Generic) -> Res<Vec<Choice>> {
        let name = &generic.name;
        let choices = self.each(&generic.choices, Self::choice)?;
        if choices.is_empty() {
            return self.fail(name.span, format!("`{}` has no instances in its list", name.text));
        }
        for (at, choice) in choices.iter().enumerate().take(limits::INSTANCES + 1) {
            let span = generic.choices[at].span;
            if matches!(choice, Choice::Type(_)) != matches!(choices[0], Choice::Type(_)) {
                return self
                    .fail(span, format!("the list of `{}` mixes types and sizes", name.text));
            }
            if choices[..at].contains(choice) {
                return self.fail(span, format!("this is in the list of `{}` twice", name.text));
            }
        }
        Ok(choices)
    }

    pub fn choice(&mut self, choice: &ast::Expr) -> Res<Choice> {
        match choice.as_name() {
            Some(ty) if self.global(&ty.text).is_none() => self.stored_type(&ty).map(Choice::Type),
            _ => match self.value(choice)?.as_integer().map(i64::try_from) {
                Some(Ok(size)) if size >= 0 => Ok(Choice::Size(size)),
                _ => self.fail(choice.span, "expected an element type or a constant size"),
            },
        }
    }

    /// A type that the host also sees.
    fn stored_type(&mut self, name: &ast::Name) -> Res<Type> {
        self.check_width(name)?;
        self.element_type(name)
    }

    pub fn check_width(&mut self, name: &ast::Name) -> Res<()> {
        if name.text == "usize" || name.text == "isize" {
            let message = format!("`{}` is not an element type: its width varies", name.text);
            return self.fail_with(name.span, message, "write `u32`, `i32`, `u64` or `i64`");
        }
        Ok(())
    }

    pub fn signature(&mut self, instance: &[Choice]) -> Res<()> {
        let kernel = self.kernel;
        if kernel.damage.signature {
            return Err(Reported);
        }
        let mut results = Vec::new();
        for (generic, choice) in kernel.generics.iter().zip(instance) {
            results.push(match *choice {
                Choice::Type(ty) => self.declare(&generic.name, Global::Type(ty)),
                Choice::Size(size) => self.declare(&generic.name, Global::Integer(size)),
            });
        }
        let mut arrays = Vec::new();
        for (at, parameter) in kernel.inputs.iter().chain(&kernel.outputs).enumerate() {
            let before = self.program.arrays.len();
            results.push(self.parameter(parameter, at >= kernel.inputs.len()));
            if self.program.arrays.len() > before {
                arrays.push((parameter, before..self.program.arrays.len()));
            }
        }
        let passed = self.declared.sizes.clone();
        for extent in arrays.iter().flat_map(|array| array.0.shape.iter().flatten()) {
            self.declare_sizes(extent);
        }
        self.choose_precision();
        for (parameter, own) in arrays {
            results
                .push(self.storage(parameter, own.start).and_then(|()| self.lay_out_fields(own)));
        }
        results.into_iter().collect::<Res<()>>()?;
        self.check_sizes_known(passed)
    }

    fn parameter(&mut self, parameter: &'k Parameter, output: bool) -> Res<()> {
        let (name, span) = (parameter.name.text.clone(), parameter.name.span);
        if parameter.shape.is_none() && parameter.ty.text == "usize" {
            let size = self.size(&parameter.name)?;
            self.program.arguments.push(Argument::Size(size));
            return Ok(());
        }
        let kind = match parameter.mode {
            _ if output => ArrayKind::Output,
            Mode::Plain => ArrayKind::Input,
            Mode::Mut => ArrayKind::InPlace,
            Mode::Constant => ArrayKind::Constant,
        };
        let known = match self.struct_named(&parameter.ty) {
            Some(Ok(of)) if parameter.shape.is_none() => {
                return self.struct_value(&parameter.name, of);
            }
            Some(Ok(of)) => return self.struct_array(parameter, kind, of),
            Some(Err(failed)) => Err(failed),
            None => self.stored_type(&parameter.ty),
        };
        if let (Some((Layout::Fields, span)), Ok(ty)) = (&parameter.layout, known) {
            return self
                .fail(*span, format!("this layout is for structs, and `{name}` holds `{ty}`"));
        }
        let ty = known.unwrap_or(Type::INDEX);
        if parameter.shape.is_none() {
            let position = self.program.scalars.len();
            self.declare(&parameter.name, Global::Scalar(position))?;
            self.program.scalars.push(ScalarArgument { name, span, ty, field: None });
            self.program.arguments.push(Argument::Scalar(position));
            return known.map(drop);
        }
        let id = ArrayId(self.program.arrays.len());
        self.declare(&parameter.name, Global::Array(id))?;
        self.program.arrays.push(Array::new(name, span, ty, kind, Vec::new()));
        if !output {
            self.program.arguments.push(Argument::Array(id));
        }
        known.map(drop)
    }

    fn size(&mut self, name: &ast::Name) -> Res<Var> {
        let size = self.program.vars.fresh(&name.text);
        self.declare(name, Global::Size(size))?;
        self.program.sizes.push(size);
        self.declared.sizes.insert(size);
        Ok(size)
    }

    /// A name in a shape that stands for nothing else is a size.
    fn declare_sizes(&mut self, extent: &ast::Expr) {
        match &extent.kind {
            ExprKind::Name(text) if self.global(text).is_none() => {
                let _ = self.size(&ast::Name { text: text.clone(), span: extent.span });
            }
            ExprKind::Negate(inner) | ExprKind::Cast(inner, _) => self.declare_sizes(inner),
            ExprKind::Binary(_, parts) => parts.iter().for_each(|part| self.declare_sizes(part)),
            ExprKind::Call(_, parts) => parts.iter().for_each(|part| self.declare_sizes(part)),
            _ => {}
        }
    }

    /// A kernel whose floats are all narrow never computes in `f64` unasked.
    fn choose_precision(&mut self) {
        let arrays = self.program.arrays.iter().map(|array| array.ty);
        let types = arrays.chain(self.program.scalars.iter().map(|scalar| scalar.ty));
        let widest = types.map(|ty| ty.scalar().real()).filter(|real| real.is_float()).max();
        self.declared.precision =
            if widest.is_some_and(|real| real != Scalar::F64) { Scalar::F32 } else { Scalar::F64 };
    }

    fn storage(&mut self, parameter: &'k Parameter, at: usize) -> Res<()> {
        let extents = parameter.shape.as_deref().unwrap_or_default();
        let (name, rank) = (&parameter.name, extents.len());
        if rank > limits::INDICES {
            let message = format!("`{}` passes the limit of {} axes", name.text, limits::INDICES);
            return self.fail(name.span, message);
        }
        let shape = self.each(extents, |context, extent| context.size_expr(extent, "an extent"));
        self.program.arrays[at].layout = match &parameter.layout {
            Some((Layout::ColumnMajor, _)) if rank > 1 => {
                vec![LayoutStep::Order((0..rank).rev().collect())]
            }
            Some((Layout::Any, _)) => vec![LayoutStep::AnyStrides],
            Some((Layout::Strides(strides), span)) if strides.len() != rank => {
                let message =
                    format!("`{}` needs {}, one for each axis", name.text, count(rank, "stride"));
                return self.fail(*span, message);
            }
            Some((Layout::Strides(strides), _)) => {
                vec![LayoutStep::Strides(
                    self.each(strides, |c, stride| c.size_expr(stride, "a stride"))?,
                )]
            }
            _ => Vec::new(),
        };
        self.program.arrays[at].shape = shape?.into_iter().map(Bound::Exactly).collect();
        Ok(())
    }

    fn size_expr(&mut self, expr: &'k ast::Expr, what: &str) -> Res<Aff> {
        self.begin(expr.span);
        let value = self.value(expr)?;
        let help = match (value.as_aff(), &value.expr.kind) {
            (Some(aff), _) if aff.as_constant().is_some_and(|constant| constant < 0) => {
                return self.fail(expr.span, format!("{what} cannot be negative"));
            }
            (Some(aff), _) => return Ok(aff),
            (_, kernel_ir::ExprKind::Scalar(position)) => {
                format!("declare `{}` as `usize`", self.program.scalars[*position].name)
            }
            _ => "give a product of sizes an axis for each factor, or a size of its own".to_owned(),
        };
        let message =
            format!("{what} is a sum of constants and multiples of sizes, such as `2*n + 1`");
        self.fail_with(expr.span, message, help)
    }

    /// A size that is not passed must follow from an input's extent and the sizes known before it.
    fn check_sizes_known(&mut self, mut known: HashSet<Var>) -> Res<()> {
        let inputs = self.program.arrays.iter().filter(|array| array.kind != ArrayKind::Output);
        let extents: Vec<&Aff> =
            inputs.flat_map(|array| &array.shape).filter_map(Bound::as_aff).collect();
        loop {
            let before = known.len();
            for extent in &extents {
                if let [(kernel_ir::Atom::Var(size), _)] =
                    *extent.filter(|atom| atom.any_var(|var| !known.contains(&var))).terms()
                {
                    known.insert(size);
                }
            }
            if known.len() == before {
                break;
            }
        }
        let unknown: Vec<Var> =
            self.program.sizes.iter().copied().filter(|size| !known.contains(size)).collect();
        self.each(unknown, |context, size| {
            let name = context.name_of(size).to_owned();
            if context.kernel.damage.may_declare(&name) {
                return Err(Reported);
            }
            let message = format!("the size `{name}` cannot be read off the shape of any input");
            context.fail_with::<()>(
                context.declared.globals[&name].1,
                message,
                format!("pass it: `{name}: usize`"),
            )
        })
        .map(drop)
    }

    /// Everything of the body that holds throughout it, whatever its place in the text.
    pub fn declare_body(&mut self) {
        let kernel = self.kernel;
        for rule in &kernel.rules {
            let _ = self.declare(&rule.name, Global::Rule(rule));
        }
        for function in
            self.declared.functions.clone().into_values().filter(|function| function.body.is_none())
        {
            let types = function.params.iter().filter_map(|param| param.1.as_ref());
            if let Ok(mut params) =
                self.each(types.chain(&function.result).map(|ty| &ty.name), Self::element_type)
                && let Some(result) = params.pop()
            {
                let (name, span) = (function.name.text.clone(), function.name.span);
                self.program.foreign.push(Foreign { name, span, params, result });
            }
        }
        self.note_assigned(&kernel.statements);
        self.declare_domains();
        self.list_constants();
    }
}
