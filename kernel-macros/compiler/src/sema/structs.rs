//! The types of structs and of arrays within them, and values of those types.

use super::context::{Context, Reported, Res, count};
use super::state::{Global, Lexical};
use super::values::{Item, Value};
use crate::diagnostics::Diagnostic;
use crate::limits;
use crate::syntax::ast::{self, Name};
use kernel_ir::{DataType, Member, Span, Structure, Type};
use std::sync::Arc;

/// A value of this type. Each leaf comes from its type and its name, such as `p.x.0`.
pub fn item_of(ty: &DataType, name: &str, leaf: &mut dyn FnMut(Type, &str) -> Value) -> Item {
    match ty {
        DataType::Plain(ty) => Item::One(leaf(*ty, name)),
        DataType::Array(len, element) => Item::List(
            (0..*len).map(|at| item_of(element, &format!("{name}.{at}"), leaf)).collect(),
        ),
        DataType::Struct(of) => {
            let field = |each: &Member| item_of(&each.ty, &format!("{name}.{}", each.name), leaf);
            Item::Struct(of.clone(), of.members.iter().map(field).collect())
        }
    }
}

impl<'k> Context<'k> {
    pub fn is_struct(&self, name: &str) -> bool {
        self.declared.structs.contains_key(name) || self.declared.struct_types.contains_key(name)
    }

    /// `None` if the name is not a struct's.
    pub fn struct_named(&mut self, name: &Name) -> Option<Res<Arc<Structure>>> {
        if let Some(known) = self.declared.struct_types.get(&name.text) {
            return Some(known.clone());
        }
        let declared = *self.declared.structs.get(name.text.as_str())?;
        let round = &self.expression.expanding;
        if let Some(start) = round.iter().position(|entry| entry.0 == declared.name.span) {
            let others = round[start + 1..].iter().map(|entry| format!("`{}`", entry.1));
            let others = Vec::from_iter(others).join(", ");
            let through = if others.is_empty() { others } else { format!(", through {others}") };
            let error =
                Diagnostic::error(name.span, format!("`{}` holds itself{through}", name.text))
                    .help("to refer to another one, store its position in an array: `next: u32`");
            return Some(Err(self.report_name(error)));
        }
        if round.len() >= limits::NESTING {
            let message = format!("this passes the limit of {} levels of nesting", limits::NESTING);
            return Some(self.fail(name.span, message));
        }
        self.expression.expanding.push((declared.name.span, name.text.clone()));
        let closed = Lexical { values: Vec::new(), closed: Some("a struct") };
        let outer = std::mem::replace(&mut self.expression.lexical, closed);
        let defined = self.define_struct(declared);
        self.expression.lexical = outer;
        self.expression.expanding.pop();
        if defined.is_ok() || self.messages.reporting == super::state::Reporting::All {
            self.declared.struct_types.insert(name.text.clone(), defined.clone());
        }
        Some(defined)
    }

    fn define_struct(&mut self, declared: &'k ast::Struct) -> Res<Arc<Structure>> {
        let ast::Struct { name, fields } = declared;
        if self.type_named(&name.text).is_some() {
            return self.fail(name.span, format!("`{}` is already a type", name.text));
        }
        if fields.is_empty() {
            return self.fail(name.span, format!("`{}` has no fields", name.text));
        }
        let types = self.each(fields.iter().enumerate(), |context, (at, field)| {
            if fields[..at].iter().any(|other| other.name.text == field.name.text) {
                let message = format!("`{}` has two fields named `{}`", name.text, field.name.text);
                return context.fail(field.name.span, message);
            }
            if let Some(Global::Type(_)) = context.global(&field.ty.name.text) {
                let message = "a struct is one Rust type, so it cannot depend on the instance";
                return context.fail(field.ty.name.span, message);
            }
            context.check_width(&field.ty.name)?;
            context.data_type(&field.ty)
        })?;
        if types.iter().map(DataType::values).fold(0, usize::saturating_add) > limits::STRUCT_VALUES
        {
            let message =
                format!("`{}` passes the limit of {} values", name.text, limits::STRUCT_VALUES);
            return self.fail_with(name.span, message, "keep a large field in an array of its own");
        }
        let names = fields.iter().map(|field| field.name.text.clone());
        Ok(Structure::new(name.text.clone(), names.zip(types)).into())
    }

    /// A struct or an element type.
    pub fn named_type(&mut self, name: &Name) -> Res<DataType> {
        match self.struct_named(name) {
            Some(of) => of.map(DataType::Struct),
            None => self.element_type(name).map(DataType::Plain),
        }
    }

    pub fn data_type(&mut self, ty: &ast::Type) -> Res<DataType> {
        let (element, extents) = (self.named_type(&ty.name), self.each(&ty.shape, Self::length));
        if ty.shape.len() > limits::INDICES {
            return self
                .fail(ty.name.span, format!("this passes the limit of {} axes", limits::INDICES));
        }
        let wrap = |element, len| DataType::Array(len, Box::new(element));
        Ok(extents?.into_iter().rev().fold(element?, wrap))
    }

    /// The extent of an array that is a value.
    pub fn length(&mut self, extent: &ast::Expr) -> Res<usize> {
        match self.value(extent)?.as_integer().map(usize::try_from) {
            Some(Ok(len @ 1..)) => Ok(len),
            _ => self.fail(extent.span, "this extent must be a constant, and at least 1"),
        }
    }

    pub fn struct_literal(
        &mut self,
        name: &Name,
        given: &[(Name, ast::Expr)],
        rest: Option<&ast::Expr>,
    ) -> Res<Item> {
        let of = self.struct_named(name).unwrap_or_else(|| Err(self.unknown_struct(name)))?;
        let mut fields: Vec<Option<Item>> = vec![None; of.members.len()];
        self.each(given, |context, (field, value)| {
            let at = context.member(&of, field)?;
            let item = context.item_of_type(value, &of.members[at].ty)?;
            match fields[at].replace(item) {
                Some(_) => context.fail(field.span, format!("`{}` is given twice", field.text)),
                None => Ok(()),
            }
        })?;
        if let Some(rest) = rest {
            let others = self.item_of_type(rest, &DataType::Struct(of.clone()))?.into_parts();
            fields.iter_mut().zip(others).for_each(|(field, other)| _ = field.get_or_insert(other));
        }
        let missing = of.members.iter().zip(&fields).filter(|pair| pair.1.is_none());
        let missing = Vec::from_iter(missing.map(|pair| format!("`{}`", pair.0.name)));
        if !missing.is_empty() {
            let message = format!("this `{}` has no value for {}", of.name, missing.join(", "));
            return self.fail(name.span, message);
        }
        Ok(Item::Struct(of, fields.into_iter().flatten().collect()))
    }

    fn unknown_struct(&mut self, name: &Name) -> Reported {
        if self.kernel.damage.may_declare(&name.text) {
            return Reported;
        }
        let error =
            Diagnostic::error(name.span, format!("there is no struct named `{}`", name.text))
                .help("declare it inside the macro, or name that of another macro call with `use`");
        let error = error.nearest(&name.text, self.declared.structs.keys().copied());
        self.report_name(error)
    }

    /// The position of a field.
    pub fn member(&mut self, of: &Structure, field: &Name) -> Res<usize> {
        let names = || of.members.iter().map(|member| member.name.as_str());
        names().position(|name| name == field.text).ok_or_else(|| {
            let message = format!("`{}` has no field `{}`", of.name, field.text);
            let help = format!("it has `{}`", Vec::from_iter(names()).join("`, `"));
            self.report(Diagnostic::error(field.span, message).help(help))
        })
    }

    /// Reads an expression for a place of this type.
    pub fn item_of_type(&mut self, expr: &ast::Expr, ty: &DataType) -> Res<Item> {
        let item = match ty {
            DataType::Array(..) => self.listed(expr),
            _ => self.item(expr),
        };
        self.conform(item?, ty, expr.span)
    }

    /// Converts each leaf as `as` does. A vector and an array of as many values stand for each other.
    pub fn conform(&mut self, item: Item, ty: &DataType, span: Span) -> Res<Item> {
        match (ty, item) {
            (DataType::Plain(ty), item) => {
                let item = if ty.lanes() > 1 {
                    self.as_vector(item, Some(ty.scalar()), span)?
                } else {
                    item
                };
                let value = self.single(item, span)?;
                Ok(Item::One(Value::strong(self.convert(value, *ty)?)))
            }
            (DataType::Array(len, element), item) => {
                let parts = self.elements(item, *len, span)?;
                self.each(parts, |context, part| context.conform(part, element, span))
                    .map(Item::List)
            }
            (DataType::Struct(of), Item::Struct(own, fields)) if own == *of => self
                .each(fields.into_iter().zip(&of.members), |context, (field, member)| {
                    context.conform(field, &member.ty, span)
                })
                .map(|fields| Item::Struct(own, fields)),
            (_, item) => {
                self.fail(span, format!("expected `{ty}`, and this is {}", item.describe()))
            }
        }
    }

    /// The elements of an array of `len`, or the lanes of such a vector.
    pub fn elements(&mut self, item: Item, len: usize, span: Span) -> Res<Vec<Item>> {
        match self.as_list(item, span) {
            Item::List(parts) if parts.len() == len => Ok(parts),
            other => {
                let wanted = count(len, "element");
                self.fail(
                    span,
                    format!("expected an array of {wanted}, and this is {}", other.describe()),
                )
            }
        }
    }
}
