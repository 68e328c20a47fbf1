//! CUDA C++ that needs no headers.

use super::dialect::{Dialect, VectorForm, Words};
use super::grid::Grid;
use super::library::Library;
use super::{Printer, Target};
use crate::code::{ALIGNMENT, Entry, Id, SymbolKind, Ty};
use kernel_ir::Scalar;
use kernel_ir::spec::CUDA_STATIC_SHARED_BYTES;
use std::sync::LazyLock;

pub struct Cuda;

const GRID: Grid = Grid {
    restrict: "__restrict__",
    by_value: "const KR_GRID_CONSTANT",
    groups: ["blockIdx.x", "blockIdx.y", "blockIdx.z"],
    item: "threadIdx.x",
    has_offsets: false,
};

/// More is an error at launch, which names the limit; as a bound it would stop the build instead.
const MOST_THREADS: i128 = 1024;
/// Those of a multiprocessor.
const REGISTERS: i128 = 1 << 16;

impl Dialect for Cuda {
    fn words(&self) -> &'static Words {
        &Words {
            target: Target::Cuda,
            title: "CUDA",
            integers: [
                "signed char",
                "short",
                "int",
                "long long",
                "unsigned char",
                "unsigned short",
                "unsigned",
                "unsigned long long",
            ],
            long_suffix: "LL",
            double_suffix: "",
            function: "static __device__ inline",
            table: "static __device__ const",
            overloads_operators: true,
        }
    }

    fn library(&self) -> &'static Library {
        static LIBRARY: LazyLock<Library> =
            LazyLock::new(|| Library::parse(&[include_str!("library/cuda.txt")]));
        &LIBRARY
    }

    fn entry(&self, printer: &mut Printer, entry: &Entry) {
        printer.piece("group", Ty::Index);
        if entry.params.iter().any(|id| matches!(printer.symbol(*id).kind, SymbolKind::ByValue(_)))
        {
            printer.piece("grid_constant", Ty::Index);
        }
        let bounds = match entry.items.as_integer() {
            Some(items @ 1..=MOST_THREADS) => {
                let groups = entry.registers.map(|each| REGISTERS / i128::from(each) / items);
                match groups.filter(|groups| (1..=8).contains(groups)) {
                    Some(groups) => format!(" __launch_bounds__({items}, {groups})"),
                    None => format!(" __launch_bounds__({items})"),
                }
            }
            _ => String::new(),
        };
        GRID.open(printer, &format!("extern \"C\" __global__ void{bounds}"), entry);
        shared_arrays(printer, entry);
        printer.line("");
        printer.statements(&entry.body);
        printer.close();
    }

    fn vector_form(&self, scalar: Scalar, lanes: u8) -> VectorForm {
        match (scalar, lanes) {
            (Scalar::F32 | Scalar::I32, 2..=4) | (Scalar::F64, 2) => VectorForm::Builtin,
            _ => VectorForm::Struct,
        }
    }

    /// A private array stays in registers only while its elements are named one by one.
    fn moves_vectors(&self, array: SymbolKind, aligned: bool) -> bool {
        aligned && !matches!(array, SymbolKind::Private(_) | SymbolKind::ByValue(_))
    }

    fn barrier(&self, _: bool) -> &'static str {
        "__syncthreads();"
    }
}

fn shared_arrays(printer: &mut Printer, entry: &Entry) {
    let mut arrays = Vec::new();
    let mut bytes = 0;
    for &id in &entry.locals {
        if let (SymbolKind::Local(len), ty) = (printer.symbol(id).kind, printer.symbol(id).ty) {
            arrays.push((id, ty, len, bytes));
            bytes += (len * ty.value().bytes()).next_multiple_of(ALIGNMENT);
        }
    }
    let alignment = |id: &Id| printer.module.alignments.get(id).copied().unwrap_or(ALIGNMENT);
    let is_dynamic = bytes > CUDA_STATIC_SHARED_BYTES;
    if is_dynamic {
        printer.line(&format!("// The launch provides {bytes} bytes."));
        // All entry points declare the same array.
        let most = printer.module.alignments.values().max().unwrap_or(&ALIGNMENT);
        printer.line(&format!("extern __shared__ __align__({most}) char kr_shared[];"));
    }
    for (id, ty, len, start) in arrays {
        let (element, name) = (printer.stored_type_name(ty), printer.declare(id));
        printer.line(&match is_dynamic {
            true => format!("{element} *const {name} = ({element} *)(kr_shared + {start});"),
            false => {
                let extent = printer.extent(ty, len);
                format!("__shared__ __align__({}) {element} {name}{extent};", alignment(&id))
            }
        });
    }
}
