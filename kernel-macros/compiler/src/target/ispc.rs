//! ISPC: work items are lanes, and groups are shared out among tasks.

use super::dialect::{Dialect, VectorForm, Words};
use super::library::Library;
use super::serial::{Passed, Serial};
use super::{Printer, Target};
use crate::code::{Entry, Expr, ExprKind, Id, SymbolKind, Ty};
use kernel_ir::spec::Flag;
use kernel_ir::{Op, Scalar};
use std::sync::LazyLock;

pub struct Ispc;

const SERIAL: Serial = Serial {
    export: "export ",
    uniform: "uniform ",
    restrict: " ",
    passes_references: true,
    items_are_lanes: true,
};

impl Dialect for Ispc {
    fn words(&self) -> &'static Words {
        &Words {
            target: Target::Ispc,
            title: "ISPC",
            integers: ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"],
            long_suffix: "LL",
            double_suffix: "d",
            function: "static inline",
            table: "static const uniform",
            overloads_operators: true,
        }
    }

    fn library(&self) -> &'static Library {
        static LIBRARY: LazyLock<Library> =
            LazyLock::new(|| Library::parse(&[include_str!("library/ispc.txt")]));
        &LIBRARY
    }

    fn entry(&self, printer: &mut Printer, entry: &Entry) {
        let module = printer.module;
        let has_code = module.preambles.iter().any(|text| printer.applies(text) != Some(false));
        if let (Some(foreign), false) = (module.foreign.first(), has_code) {
            let name = &foreign.name;
            printer
                .cannot_express(&format!("a call of `{name}`, which no preamble defines for it"));
        }
        let parameters = SERIAL.entry(printer, entry);
        tasks(printer, &entry.name, &parameters);
    }

    fn vector_form(&self, _: Scalar, _: u8) -> VectorForm {
        VectorForm::Struct
    }

    fn moves_vectors(&self, _: SymbolKind, _: bool) -> bool {
        false
    }

    fn address_space(&self, _: SymbolKind) -> &'static str {
        "uniform "
    }

    fn pointer(&self) -> &'static str {
        "*uniform"
    }

    fn qualifier(&self, printer: &mut Printer, value: Id, inputs: &[&Expr]) -> &'static str {
        if inputs.iter().all(|input| is_uniform(printer, input)) {
            printer.uniform.insert(value);
            "uniform "
        } else {
            printer.uniform.remove(&value);
            ""
        }
    }

    /// A store at a uniform address would ignore the mask, and refuse a varying value.
    fn store_offset_cast(&self, printer: &Printer, offset: &Expr) -> &'static str {
        let mut is_varying = false;
        offset.walk(&mut |expr| {
            is_varying |= match expr.kind {
                ExprKind::Read(id) => expr.ty == Ty::Index && !printer.uniform.contains(&id),
                _ => matches!(expr.kind, ExprKind::Item),
            };
        });
        if is_varying { "" } else { "(varying kr_index)" }
    }

    fn sized_array(&self, element: &str, name: &str, len: &str) -> String {
        let pointer = format!("uniform {element} *uniform");
        format!("{element} *uniform {name} = ({pointer})alloca({len} * sizeof(uniform {element}))")
    }

    fn open_items(&self, printer: &mut Printer, item: &str, count: &str) {
        printer.open(&format!("foreach (kr_lane = 0 ... {count})"));
        printer.line(&format!("const kr_index {item} = kr_lane;"));
    }
}

/// Only indices and conditions on them count, since the library's other functions are varying.
fn is_uniform(printer: &Printer, expr: &Expr) -> bool {
    let is_uniform_here = match &expr.kind {
        ExprKind::Read(id) => printer.uniform.contains(id),
        ExprKind::Item | ExprKind::Load(_) | ExprKind::Op(Op::Foreign(_), _) => false,
        _ => matches!(expr.ty, Ty::Index | Ty::BOOL),
    };
    is_uniform_here && expr.children().iter().all(|child| is_uniform(printer, child))
}

/// Prints the function that shares all of an entry point's groups out among tasks.
fn tasks(printer: &mut Printer, name: &str, parameters: &[Passed]) {
    let declarations: String = parameters.iter().map(|p| format!("{}, ", p.declaration)).collect();
    let arguments: String = parameters.iter().map(|p| format!("{}, ", p.name)).collect();
    let groups = "uniform int64 kr_groups";
    printer.line("");
    printer.directive(&format!("#ifndef {}", Flag::NoTasks.name()));
    printer.open(&format!("task void {name}_task({declarations}{groups})"));
    let range = "kr_groups * taskIndex / taskCount, kr_groups * (taskIndex + 1) / taskCount";
    printer.line(&format!("{name}({arguments}{range});"));
    printer.close();
    printer.line("");
    printer
        .open(&format!("export void {name}_launch({declarations}{groups}, uniform int kr_tasks)"));
    printer.line(&format!("launch[kr_tasks] {name}_task({arguments}kr_groups);"));
    printer.close();
    printer.directive("#endif");
}
