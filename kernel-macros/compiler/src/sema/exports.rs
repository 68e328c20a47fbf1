//! The structs and constants that Rust gets too.

use super::context::{Context, Res};
use super::tables::evaluate;
use super::values::Item;
use crate::diagnostics::Diagnostic;
use crate::syntax::ast::{self, Declaration, Name};
use kernel_ir::{DataType, Structure, Type, reference};
use std::sync::Arc;

pub enum Exported {
    Struct(Arc<Structure>),
    /// With its leaves, in order.
    Const(DataType, Vec<reference::Value>),
}

/// Needs as much stack as [`analyse`](super::analyse). With no errors, the parser has said why.
pub fn export(export: &ast::Export) -> Result<Exported, Vec<Diagnostic>> {
    let mut context = Context::new(&export.scope);
    let exported = context.guarded(|context| match &*export.declaration {
        Declaration::Const(name, _) => context.export_constant(name),
        _ => {
            let of = context.struct_named(&export.scope.name).expect("it is in its own scope");
            of.map(Exported::Struct)
        }
    });
    exported.map_err(|_| context.messages.diagnostics)
}

impl Context<'_> {
    fn export_constant(&mut self, name: &Name) -> Res<Exported> {
        let item = Item::clone(&*self.constant_named(name).expect("it is in its own scope")?);
        let Some(ty) = type_of(&item) else {
            return self
                .fail(name.span, "a `pub const` is a number, a struct or an array of those");
        };
        let leaves = self.conform(item, &ty, name.span)?.into_leaves();
        match leaves.iter().map(|leaf| evaluate(&leaf.expr)).collect() {
            Some(leaves) => Ok(Exported::Const(ty, leaves)),
            None => {
                self.fail(name.span, format!("`{}` has no value until a kernel runs", name.text))
            }
        }
    }
}

fn type_of(item: &Item) -> Option<DataType> {
    Some(match item {
        Item::One(value) if matches!(value.expr.ty, Type::Vector(kernel_ir::Scalar::Bool, _)) => {
            return None;
        }
        Item::One(value) => DataType::Plain(value.settled_type()),
        Item::List(elements) => DataType::Array(elements.len(), type_of(&elements[0])?.into()),
        Item::Struct(of, _) => DataType::Struct(of.clone()),
        Item::Tuple(_) => return None,
    })
}
