//! C99 with the vector and atomic extensions that GCC and Clang share.

use super::dialect::{Dialect, VectorForm, Words};
use super::library::Library;
use super::parts::is_wide;
use super::serial::Serial;
use super::{Printer, Target};
use crate::code::{Entry, For, SymbolKind, Ty};
use kernel_ir::{Scalar, Type};
use std::sync::LazyLock;

pub struct C;

const SERIAL: Serial = Serial {
    export: "",
    uniform: "",
    restrict: "restrict ",
    passes_references: false,
    items_are_lanes: false,
};

/// The greatest count that GCC's pragma takes.
const MOST_UNROLLED: i128 = 65534;

impl Dialect for C {
    fn words(&self) -> &'static Words {
        &Words {
            target: Target::C,
            title: "C",
            integers: [
                "int8_t", "int16_t", "int32_t", "int64_t", "uint8_t", "uint16_t", "uint32_t",
                "uint64_t",
            ],
            long_suffix: "LL",
            double_suffix: "",
            function: "static inline",
            table: "static const",
            overloads_operators: false,
        }
    }

    fn library(&self) -> &'static Library {
        static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
            Library::parse(&[
                include_str!("library/c.txt"),
                include_str!("library/parts.txt"),
                include_str!("library/runs.txt"),
            ])
        });
        &LIBRARY
    }

    fn entry(&self, printer: &mut Printer, entry: &Entry) {
        SERIAL.entry(printer, entry);
    }

    fn vector_form(&self, scalar: Scalar, lanes: u8) -> VectorForm {
        match lanes.is_power_of_two() {
            true if is_wide(Type::Vector(scalar, lanes)) => VectorForm::Parts,
            true => VectorForm::Native,
            false => VectorForm::Struct,
        }
    }

    fn moves_vectors(&self, _: SymbolKind, _: bool) -> bool {
        true
    }

    fn aligns_arrays(&self) -> bool {
        true
    }

    fn start_round(&self, printer: &mut Printer, each: &For) {
        if printer.module.in_order.contains(&each.var) {
            let in_order = printer.piece("in_order", Ty::Index);
            printer.line(&format!("{in_order}();"));
        }
    }

    fn unroll(&self, count: i128) -> String {
        format!("#pragma GCC unroll {}", count.clamp(1, MOST_UNROLLED))
    }
}
