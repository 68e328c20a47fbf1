//! OpenCL C 1.2.

use super::dialect::{Dialect, VectorForm, Words};
use super::grid::Grid;
use super::library::Library;
use super::text::Text;
use super::{Printer, Target};
use crate::code::{ALIGNMENT, Entry, Id, Stmt, SymbolKind, Ty};
use kernel_ir::spec::Flag;
use kernel_ir::{Machine, Scalar};
use std::sync::LazyLock;

pub struct OpenCl;

const GRID: Grid = Grid {
    restrict: "restrict",
    by_value: "const",
    groups: ["get_group_id(0)", "get_group_id(1)", "get_group_id(2)"],
    item: "get_local_id(0)",
    has_offsets: true,
};

const ITEM_OF_LAUNCH: &str = "get_global_id(0) + get_global_size(0) * \
                              (get_global_id(1) + get_global_size(1) * get_global_id(2))";

/// The loop vectoriser of Intel's OpenCL 2026 gets even `s -= a[k]` wrong. This stands after the
/// preambles, whose loops are their author's.
const SCALAR_LOOPS: [&str; 3] = [
    "#ifdef __INTEL_LLVM_COMPILER",
    "#define for _Pragma(\"clang loop vectorize(disable)\") for",
    "#endif",
];

impl Dialect for OpenCl {
    fn words(&self) -> &'static Words {
        &Words {
            target: Target::OpenCl,
            title: "OpenCL",
            integers: ["char", "short", "int", "long", "uchar", "ushort", "uint", "ulong"],
            long_suffix: "L",
            double_suffix: "",
            function: "static inline",
            table: "__constant",
            overloads_operators: false,
        }
    }

    fn library(&self) -> &'static Library {
        static LIBRARY: LazyLock<Library> =
            LazyLock::new(|| Library::parse(&[include_str!("library/opencl.txt")]));
        &LIBRARY
    }

    fn entry(&self, printer: &mut Printer, entry: &Entry) {
        printer.piece("group", Ty::Index);
        let kinds = entry.params.iter().map(|id| printer.module.symbol(*id).kind);
        if kinds
            .into_iter()
            .any(|kind| matches!(kind, SymbolKind::Constant | SymbolKind::ByValue(_)))
        {
            printer.piece("constant", Ty::Index);
        }
        if entry.body.iter().any(|stmt| stmt.any(&|stmt| matches!(stmt, Stmt::For(_)))) {
            SCALAR_LOOPS.into_iter().for_each(|line| printer.directive(line));
        }
        if let Some(items) = entry.items.as_integer().filter(|items| *items > 0) {
            printer.line(&format!("__attribute__((reqd_work_group_size({items}, 1, 1)))"));
        }
        let is_barrier = |stmt: &Stmt| matches!(stmt, Stmt::Barrier { .. });
        printer.has_barriers = entry.body.iter().any(|stmt| stmt.any(&is_barrier));
        printer.movable = entry.movable.clone();
        GRID.open(printer, "__kernel void", entry);
        if printer.movable.bytes > 0 {
            printer.directive(&format!("#ifdef {}", Flag::PrivateBuffer.name()));
            printer.line(&format!("kr_private += {} * ({ITEM_OF_LAUNCH});", printer.movable.bytes));
            printer.directive("#endif");
        }
        // NVIDIA's driver puts 16 bytes of its own first, and a copy that then splits sectors is far slower.
        let bytes =
            |id: &Id| printer.symbol(*id).kind.elements() * printer.module.element(*id).bytes();
        let common = entry
            .locals
            .iter()
            .map(bytes)
            .fold(Machine::PORTABLE_GPU.bank_bytes as usize, num_integer::gcd);
        for &id in &entry.locals {
            let (SymbolKind::Local(len), ty) = (printer.symbol(id).kind, printer.symbol(id).ty)
            else {
                continue;
            };
            let (element, extent) = (printer.stored_type_name(ty), printer.extent(ty, len));
            let (name, bytes) = (printer.declare(id), 1 << ty.value().bytes().trailing_zeros());
            let alignment =
                format!("__attribute__((aligned({})))", ALIGNMENT.max(bytes).max(common));
            printer.line(&format!("__local {element} {name}{extent} {alignment};"));
        }
        printer.line("");
        printer.statements(&entry.body);
        printer.close();
    }

    fn vector_form(&self, _: Scalar, _: u8) -> VectorForm {
        VectorForm::Native
    }

    fn native_lane(&self, lane: usize) -> String {
        format!(".s{lane:x}")
    }

    fn pads_three_lanes(&self) -> bool {
        true
    }

    /// The address space of an array passed by value is not known until the launch.
    fn moves_vectors(&self, array: SymbolKind, _: bool) -> bool {
        !matches!(array, SymbolKind::ByValue(_))
    }

    fn address_space(&self, array: SymbolKind) -> &'static str {
        match array {
            SymbolKind::Private(_) => "",
            SymbolKind::Local(_) => "__local ",
            SymbolKind::Constant => "KR_CONSTANT ",
            _ => "__global ",
        }
    }

    fn aligns_arrays(&self) -> bool {
        true
    }

    /// PoCL 3's time to compile doubles with each barrier that follows a branch, and it can drop a
    /// row of unrolled branches that only some work items reach.
    fn unroll_rounds(&self, printer: &mut Printer, count: i128) {
        printer.directive("#ifndef POCL_DEVICE_ADDRESS_BITS");
        printer.line(&self.unroll(count));
        printer.directive("#endif");
    }

    /// In a kernel with barriers, PoCL 3 runs all the work items through a loop whose limits they
    /// share, even those that a branch keeps out of it.
    fn own_start(&self, printer: &mut Printer, first: Text) -> Text {
        if !printer.has_barriers {
            return first;
        }
        printer.piece("own", Ty::Index);
        Text::atom(format!("KR_OWN({})", first.text))
    }

    /// PoCL 3 can drop the work of a branch that stands between a barrier and a loop's end.
    fn end_round(&self, printer: &mut Printer) {
        printer.directive("#ifdef POCL_DEVICE_ADDRESS_BITS");
        printer.line(self.barrier(false));
        printer.directive("#endif");
    }

    fn barrier(&self, global: bool) -> &'static str {
        match global {
            true => "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);",
            false => "barrier(CLK_LOCAL_MEM_FENCE);",
        }
    }
}
