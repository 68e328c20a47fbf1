//! Declaring the arguments and temporaries that take an array for each field.

use super::blocks::Frame;
use super::context::{Context, Res};
use super::places::{Compound, Place, Stored};
use super::state::{Global, Local};
use super::structs::item_of;
use super::values::{Item, Value};
use crate::limits;
use crate::syntax::ast::{self, Binding, Layout, Name, Parameter};
use kernel_ir::{
    Aff, Argument, Array, ArrayKind, Assignment, DataType, Domain, Expr, ExprKind, Field,
    ScalarArgument, Structure, Subscript, argument_name,
};
use std::ops::Range;
use std::sync::Arc;

/// What the arrays of one `let` share.
struct Declaring<'a> {
    point: &'a [Expr],
    frame: &'a Frame,
    own: &'a Domain,
}

impl Context<'_> {
    /// A struct that is passed by value is a value argument for each of its leaves.
    pub fn struct_value(&mut self, name: &Name, of: Arc<Structure>) -> Res<()> {
        self.declare(name, Global::StructValue(self.declared.struct_values.len()))?;
        let (structure, span) = (of.clone(), name.span);
        let (first, program) = (self.program.scalars.len(), &mut self.program);
        let item = item_of(&DataType::Struct(of), &name.text, &mut |ty, name| {
            let at = program.scalars.len();
            let field = Some(Field { of: structure.clone(), number: at - first, is_apart: false });
            program.scalars.push(ScalarArgument { name: name.to_owned(), span, ty, field });
            program.arguments.push(Argument::Scalar(at));
            Value::strong(Expr { kind: ExprKind::Scalar(at), ty, span })
        });
        self.declared.struct_values.push(item);
        Ok(())
    }

    /// Declares the arrays of a parameter, with no shapes yet.
    pub fn struct_array(
        &mut self,
        parameter: &Parameter,
        kind: ArrayKind,
        of: Arc<Structure>,
    ) -> Res<()> {
        let name = &parameter.name;
        self.declare(name, Global::Structs(self.declared.compounds.len()))?;
        let is_apart = matches!(parameter.layout, Some((Layout::Fields, _)));
        let first = self.program.arrays.len();
        let whole = Array::new(&name.text, name.span, kernel_ir::Type::BOOL, kind, Vec::new());
        self.program.arrays.extend(of.arrays(&whole, is_apart));
        let ids = Vec::from_iter(self.program.array_ids().skip(first));
        let passed = ids.iter().filter(|_| kind != ArrayKind::Output);
        self.program.arguments.extend(passed.copied().map(Argument::Array));
        let rank = parameter.shape.as_ref().map_or(0, Vec::len);
        self.declared.compounds.push(Compound::of(&of, &ids, rank).into());
        Ok(())
    }

    /// The first of a parameter's arrays has the shape and layout of the whole. If that holds
    /// structs, this gives each field its own.
    pub fn lay_out_fields(&mut self, arrays: Range<usize>) -> Res<()> {
        let first = &self.program.arrays[arrays.start];
        let (Some(field), span) = (first.field.clone(), first.span) else { return Ok(()) };
        let whole = Array { name: argument_name(&first.name).to_owned(), ..first.clone() };
        self.program.arrays.splice(arrays.clone(), field.of.arrays(&whole, field.is_apart));
        match self.program.arrays[arrays].iter().find(|array| array.shape.len() > limits::INDICES) {
            Some(array) => {
                let message =
                    format!("`{}` passes the limit of {} axes", array.name, limits::INDICES);
                self.fail(span, message)
            }
            None => Ok(()),
        }
    }

    /// `let t: [f64; n];` as `let t[k] = 0f64;`: the binding, and the zero.
    pub fn zeroed(&mut self, binding: &Binding, ty: &ast::Type) -> Res<(Binding, Item)> {
        let (element, span) = (self.named_type(&ty.name), binding.name.span);
        let indices = self.each(ty.shape.iter().enumerate(), |context, (axis, extent)| {
            let end = context.value(extent)?.as_aff();
            let is_fixed = |end: &Aff| {
                !end.any_var(|var| !context.declared.sizes.contains(&var))
                    && end.as_constant().is_none_or(|end| end >= 0)
            };
            let Some(end) = end.filter(is_fixed) else {
                let message =
                    "an extent is a sum of constants and multiples of sizes, such as `2*n + 1`";
                return context.fail(extent.span, message);
            };
            let name = format!("{}_{axis}", binding.name.text);
            Ok(context.hidden_index(&name, &end.into(), extent.span))
        });
        let subscripts = [binding.subscripts.clone(), indices?].concat();
        let binding = Binding { name: binding.name.clone(), subscripts, ty: None };
        Ok((binding, self.zero(&element?, span)?))
    }

    /// Declares a temporary for an item of several values, and gives the assignments that first
    /// write it.
    pub fn store_compound(
        &mut self,
        name: &Name,
        point: Vec<Expr>,
        item: Item,
        frame: &Frame,
        own: &Domain,
    ) -> Res<(Local, Vec<Assignment>)> {
        let stored =
            self.declare_like(name, &item, &[], &Declaring { point: &point, frame, own })?;
        let compound = Compound { rank: point.len(), stored: stored.clone() };
        let stores = self.stores(&Place::new(stored, point, name.span), item, name.span)?;
        let assignments = self.each(stores, |context, (mut target, value)| {
            for subscript in &mut target.subscripts {
                let known = subscript.known().expect("the subscripts of a `let` are indices");
                *subscript = Subscript::Proved(context.tidy(known, &frame.scope));
            }
            let mut value = context.convert(value, context.program.array(target.array).ty)?;
            context.finish_root(&mut value, &frame.scope)?;
            Ok(Assignment { target, value, atomic: None })
        })?;
        Ok((Local::Compound(compound.into()), assignments))
    }

    /// `extents` are those of the arrays that the item lies in.
    fn declare_like(
        &mut self,
        name: &Name,
        item: &Item,
        extents: &[usize],
        all: &Declaring,
    ) -> Res<Stored> {
        let mut parts = |names: Vec<String>| {
            self.each(names.into_iter().zip(item.parts()), |context, (part, item)| {
                let name = Name { text: format!("{}.{part}", name.text), span: name.span };
                context.declare_like(&name, item, extents, all)
            })
        };
        Ok(match item {
            Item::Struct(of, _) => Stored::Struct(
                of.clone(),
                parts(of.members.iter().map(|each| each.name.clone()).collect())?,
            ),
            Item::Tuple(each) => {
                Stored::Tuple(parts((0..each.len()).map(|at| at.to_string()).collect())?)
            }
            Item::List(elements) => {
                let extents = [extents, &[elements.len()]].concat();
                Stored::Row(
                    elements.len(),
                    self.declare_like(name, &elements[0], &extents, all)?.into(),
                )
            }
            Item::One(value) => {
                let first = self.declare_temporary(
                    name,
                    all.point.to_vec(),
                    extents,
                    value,
                    all.frame,
                    all.own,
                )?;
                Stored::Array(first.array)
            }
        })
    }
}
