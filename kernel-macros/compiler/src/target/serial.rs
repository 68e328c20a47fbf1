//! What C and ISPC share: entry points that run a range of groups on one thread.

use super::Printer;
use super::items::{ItemNumber, SerialGroup};
use super::parameters::Parameter;
use crate::code::{Entry, Expr, Ty};
use kernel_ir::spec::CALL_SUFFIX;
use kernel_ir::{Op, Scalar};

pub struct Serial {
    /// What starts a function that the host can call.
    pub export: &'static str,
    /// What precedes the type of a value that the whole group shares.
    pub uniform: &'static str,
    pub restrict: &'static str,
    /// Whether a complex number or a vector is passed by reference.
    pub passes_references: bool,
    /// Whether work items are lanes, so that even a single one needs its loop.
    pub items_are_lanes: bool,
}

/// A parameter as it stands in the signature.
pub struct Passed {
    /// Its type, without `restrict` or `&`.
    pub ty: String,
    pub name: String,
    pub declaration: String,
}

impl Serial {
    /// Prints the entry point and the function through which the runtime calls it.
    pub fn entry(&self, printer: &mut Printer, entry: &Entry) -> Vec<Passed> {
        let Serial { export, uniform, .. } = self;
        let parameters = printer.parameters(entry);
        let passed: Vec<Passed> = parameters.iter().map(|p| self.passed(printer, p)).collect();
        let long = format!("{uniform}{}", printer.type_name(Scalar::I64));
        let range = format!("{long} kr_first, {long} kr_end");

        printer.line(&format!("{export}void {}(", entry.name));
        for parameter in &passed {
            printer.line(&format!("    {},", parameter.declaration));
        }
        printer.open(&format!("    {range})"));
        self.sizes(printer, &parameters);
        printer.unpad(&parameters);
        self.body(printer, entry);
        printer.close();

        let args = format!("void *{uniform}const *{uniform}kr_args");
        printer.line("");
        printer.open(&format!("{export}void {}{CALL_SUFFIX}({args}, {range})", entry.name));
        printer.line(&format!("{}(", entry.name));
        for (position, parameter) in passed.iter().enumerate() {
            let pointer = format!("{} {}", parameter.ty, printer.dialect.pointer());
            printer.line(&format!("    *(({})kr_args[{position}]),", pointer.trim_end()));
        }
        printer.line("    kr_first, kr_end);");
        printer.close();
        passed
    }

    fn passed(&self, printer: &mut Printer, parameter: &Parameter) -> Passed {
        let is_converted =
            parameter.is_size() || !parameter.is_array() && printer.padded(parameter.ty).is_some();
        let name = if is_converted { parameter.passed_name() } else { parameter.name.clone() };
        let is_struct = parameter.ty.value().lanes() > 1 || parameter.ty.scalar().is_complex();
        let (ty, mark) = if parameter.is_array() {
            let is_const = parameter.is_read_only();
            (printer.pointer_type(parameter.kind, parameter.ty, is_const), self.restrict)
        } else if parameter.is_size() {
            (format!("{}{}", self.uniform, printer.type_name(Scalar::I64)), " ")
        } else {
            let mark = if is_struct && self.passes_references { " &" } else { " " };
            (format!("const {}{}", self.uniform, printer.passed_type(parameter)), mark)
        };
        Passed { declaration: format!("{ty}{mark}{name}"), ty, name }
    }

    fn sizes(&self, printer: &mut Printer, parameters: &[Parameter]) {
        for size in parameters.iter().filter(|parameter| parameter.is_size()) {
            printer.uniform.insert(size.id);
            self.index(printer, &size.name, &format!("(kr_index){}", size.passed_name()));
        }
    }

    fn index(&self, printer: &mut Printer, name: &str, value: &str) {
        printer.line(&format!("const {}kr_index {name} = {value};", self.uniform));
    }

    fn body(&self, printer: &mut Printer, entry: &Entry) {
        let is_alone = entry.items.as_integer() == Some(1);
        printer.group = Some(SerialGroup {
            items: entry.items.clone(),
            per_item: entry.per_item.clone(),
            are_lanes: self.items_are_lanes,
            number: if is_alone && !self.items_are_lanes {
                ItemNumber::Zero
            } else {
                ItemNumber::Absent
            },
        });
        let one = Expr::index(1);
        let per_item = entry.per_item.keys().map(|id| (*id, &entry.items));
        for (id, copies) in entry.locals.iter().map(|id| (*id, &one)).chain(per_item) {
            let (ty, len) = (printer.symbol(id).ty, printer.symbol(id).kind.elements());
            let (element, name) = (printer.stored_type_name(ty), printer.declare(id));
            let array = match copies.as_integer() {
                Some(count) => {
                    format!(
                        "{element} {name}{}",
                        printer.extent(ty, len.saturating_mul(count.max(1) as usize))
                    )
                }
                None => {
                    let all = Expr::index(len as i64).binary(Op::Mul, copies.clone());
                    printer.dialect.sized_array(&element, &name, &printer.expr(&all).text)
                }
            };
            printer.line(&format!("{}{array}{};", self.uniform, printer.line_aligned()));
        }
        let loops = self.open_groups(printer, &entry.groups);
        match is_alone && self.items_are_lanes {
            true => printer.items(None, &entry.body),
            false => printer.statements(&entry.body),
        }
        for _ in 0..loops {
            printer.close();
        }
        if printer.defined.keys().any(|piece| piece.starts_with("kr_stream")) {
            let fence = printer.piece("fence", Ty::Index);
            printer.line(&format!("{fence}();"));
        }
    }

    /// Loops over rows of the grid, then along each, so that no group pays for a division.
    fn open_groups(&self, printer: &mut Printer, groups: &[Expr]) -> usize {
        let uniform = self.uniform;
        let along = |first: &str, end: &str| {
            format!("for ({uniform}kr_index kr_group0 = {first}; kr_group0 < {end}; ++kr_group0)")
        };
        if groups.len() < 2 {
            printer.open(&along("kr_first", "(kr_index)kr_end"));
            return 1;
        }
        let count = printer.expr(&groups[0]).text;
        self.index(printer, "kr_groups0", &count);
        let rows = "kr_row = kr_first / kr_groups0; kr_row * kr_groups0 < kr_end; ++kr_row";
        printer.open(&format!("for ({uniform}kr_index {rows})"));
        printer.number_groups(uniform, "kr_row", 1, groups);
        let (min, max) = (printer.piece("min", Ty::Index), printer.piece("max", Ty::Index));
        self.index(printer, "kr_from", &format!("{max}(kr_first - kr_row * kr_groups0, 0)"));
        self.index(printer, "kr_to", &format!("{min}(kr_end - kr_row * kr_groups0, kr_groups0)"));
        printer.open(&along("kr_from", "kr_to"));
        2
    }
}
