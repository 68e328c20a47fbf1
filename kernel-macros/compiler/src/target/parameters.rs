//! An entry point's parameters, as far as all targets agree on them.

use super::Printer;
use super::text::Text;
use crate::code::{Entry, Id, Stmt, SymbolKind, Ty};
use kernel_ir::{Scalar, Type};

pub struct Parameter {
    pub id: Id,
    pub name: String,
    pub kind: SymbolKind,
    pub ty: Ty,
    /// Whether work items may pass values through it. It cannot be `restrict` then: that would let
    /// a compiler keep an element in a register across a barrier.
    pub crosses_barriers: bool,
}

impl Parameter {
    pub fn is_array(&self) -> bool {
        !matches!(self.kind, SymbolKind::Value | SymbolKind::FaultBase)
    }

    pub fn is_size(&self) -> bool {
        self.kind == SymbolKind::Value && self.ty == Ty::Index
    }

    pub fn is_read_only(&self) -> bool {
        use SymbolKind::*;
        matches!(self.kind, Global { written: false } | Constant | ByValue(_))
    }

    /// The name in the signature of a parameter that arrives in another form than the body uses.
    pub fn passed_name(&self) -> String {
        format!("kr_arg_{}", self.name)
    }
}

impl Printer<'_> {
    pub fn parameters(&mut self, entry: &Entry) -> Vec<Parameter> {
        let (mut parameters, mut fenced) = (Vec::new(), false);
        for stmt in &entry.body {
            stmt.walk(&mut |stmt| fenced |= matches!(stmt, Stmt::Barrier { global: true }));
        }
        for &id in &entry.params {
            let (name, kind) = (self.declare(id), self.symbol(id).kind);
            let mut ty = self.symbol(id).ty;
            if matches!(kind, SymbolKind::Faults | SymbolKind::FaultBase) {
                self.faults[usize::from(kind == SymbolKind::FaultBase)] = name.clone();
                ty = Scalar::U32.into();
            }
            let written =
                matches!(kind, SymbolKind::Global { written: true } | SymbolKind::Scratch);
            parameters.push(Parameter { id, name, kind, ty, crosses_barriers: fenced && written });
        }
        parameters
    }

    /// The type in which a value that is not a size arrives.
    pub fn passed_type(&mut self, parameter: &Parameter) -> String {
        match parameter.ty {
            Ty::BOOL => self.type_name(Scalar::U8),
            ty => self.type_name(self.padded(ty).map_or(ty, Ty::from)),
        }
    }

    /// The four lanes in which a vector of three arrives, where those are another type.
    pub fn padded(&self, ty: Ty) -> Option<Type> {
        match ty {
            Ty::Value(Type::Vector(scalar, 3)) if !self.dialect.pads_three_lanes() => {
                Some(Type::Vector(scalar, 4))
            }
            _ => None,
        }
    }

    /// Defines each vector of three lanes from the four that were passed.
    pub fn unpad(&mut self, parameters: &[Parameter]) {
        for parameter in parameters.iter().filter(|parameter| !parameter.is_array()) {
            if let Some(padded) = self.padded(parameter.ty) {
                let lanes =
                    (0..3).map(|n| self.lane(Text::atom(parameter.passed_name()), padded, n));
                let lanes = lanes.collect();
                let value = self.vector(parameter.ty.value(), lanes).text;
                let ty = self.type_name(parameter.ty);
                self.line(&format!("const {ty} {} = {value};", parameter.name));
            }
        }
    }
}
