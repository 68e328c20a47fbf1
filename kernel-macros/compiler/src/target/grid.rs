//! What OpenCL and CUDA share: entry points that run on a grid, and their launch-time flags.

use super::Printer;
use super::parameters::Parameter;
use crate::code::{Entry, ExprKind, SymbolKind};
use kernel_ir::Scalar;
use kernel_ir::spec::Flag;

pub struct Grid {
    pub restrict: &'static str,
    /// What precedes the type of a struct that is passed by value.
    pub by_value: &'static str,
    pub groups: [&'static str; 3],
    pub item: &'static str,
    /// Whether the target has [`Flag::Offsets`].
    pub has_offsets: bool,
}

const GLOBAL: SymbolKind = SymbolKind::Global { written: false };

fn is_packed(parameter: &Parameter) -> bool {
    parameter.is_size() || parameter.is_array() && parameter.kind != SymbolKind::Faults
}

fn has_offset(parameter: &Parameter) -> bool {
    use SymbolKind::*;
    matches!(parameter.kind, Global { .. } | Constant | ByValue(_))
}

fn is_by_value(parameter: &Parameter) -> bool {
    matches!(parameter.kind, SymbolKind::ByValue(_))
}

fn when(flag: Flag) -> String {
    format!("#ifdef {}", flag.name())
}

impl Grid {
    /// Prints everything from `head` to the first of the entry point's own declarations.
    pub fn open(&self, printer: &mut Printer, head: &str, entry: &Entry) {
        let parameters = printer.parameters(entry);
        printer.line(&format!("{head} {}(", entry.name));
        self.signature(printer, &parameters);
        printer.open(")");
        self.unpack(printer, &parameters);
        printer.unpad(&parameters);
        self.position(printer, entry);
    }

    fn pointer(&self, printer: &mut Printer, parameter: &Parameter) -> String {
        let kind = if is_by_value(parameter) { SymbolKind::Constant } else { parameter.kind };
        printer.pointer_type(kind, parameter.ty, parameter.is_read_only())
    }

    fn declaration(&self, printer: &mut Printer, parameter: &Parameter) -> String {
        let name = &parameter.name;
        if parameter.is_array() {
            let restrict = if parameter.crosses_barriers { "" } else { self.restrict };
            return format!("{}{restrict} {name}", self.pointer(printer, parameter));
        }
        let name = printer.padded(parameter.ty).map_or(name.clone(), |_| parameter.passed_name());
        format!("const {} {name}", printer.passed_type(parameter))
    }

    fn signature(&self, printer: &mut Printer, parameters: &[Parameter]) {
        let can_pack = parameters.iter().any(is_packed);
        if can_pack {
            printer.directive(&format!("#ifndef {}", Flag::Packed.name()));
        }
        for (position, parameter) in parameters.iter().enumerate() {
            let comma = if position + 1 < parameters.len() { "," } else { "" };
            let plain = format!("    {}{comma}", self.declaration(printer, parameter));
            let SymbolKind::ByValue(len) = parameter.kind else {
                printer.line(&plain);
                continue;
            };
            let element = printer.stored_type_name(parameter.ty);
            let extent = printer.extent(parameter.ty, len);
            let bindings = [("element", element.as_str()), ("extent", &extent)];
            let holder =
                printer.piece_with("array", &format!("array{len}"), parameter.ty, &bindings);
            printer.directive(&when(Flag::ByPointer));
            printer.line(&plain);
            printer.directive("#else");
            printer.line(&format!(
                "    {} {holder} {}{comma}",
                self.by_value,
                parameter.passed_name()
            ));
            printer.directive("#endif");
        }
        if can_pack {
            printer.directive("#else");
            let table = printer.pointer_type(GLOBAL, Scalar::U64.into(), true);
            let mut list = vec![format!("{table}{} kr_table", self.restrict)];
            let kept = parameters.iter().filter(|parameter| !is_packed(parameter));
            list.extend(kept.map(|parameter| self.declaration(printer, parameter)));
            printer.line(&format!("    {}", list.join(", ")));
            printer.directive("#endif");
        }
        let long = printer.type_name(Scalar::I64);
        let offset = |parameter: &Parameter| format!(", {long} kr_offset_{}", parameter.name);
        self.for_offsets(printer, parameters, "    ", offset);
        let comma = if parameters.is_empty() { "" } else { ", " };
        if printer.movable.bytes > 0 {
            printer.directive(&when(Flag::PrivateBuffer));
            printer.line("    , __global uchar *restrict kr_private");
            printer.directive("#endif");
        }
        printer.directive(&when(Flag::GroupOffsets));
        printer.line(&format!("    {comma}{long} kr_first0, {long} kr_first1, {long} kr_first2"));
        printer.directive("#endif");
    }

    /// Prints a line for each parameter that has an offset, where the launch passes those.
    fn for_offsets(
        &self,
        printer: &mut Printer,
        parameters: &[Parameter],
        indent: &str,
        line: impl Fn(&Parameter) -> String,
    ) {
        if !self.has_offsets || !parameters.iter().any(has_offset) {
            return;
        }
        printer.directive(&when(Flag::Offsets));
        for parameter in parameters.iter().filter(|parameter| has_offset(parameter)) {
            if is_by_value(parameter) {
                printer.directive(&when(Flag::ByPointer));
            }
            printer.line(&format!("{indent}{}", line(parameter)));
            if is_by_value(parameter) {
                printer.directive("#endif");
            }
        }
        printer.directive("#endif");
    }

    fn unpack(&self, printer: &mut Printer, parameters: &[Parameter]) {
        if parameters.iter().any(is_packed) {
            printer.directive(&when(Flag::Packed));
            for (word, parameter) in parameters.iter().filter(|p| is_packed(p)).enumerate() {
                let ty = match parameter.is_array() {
                    true => self.pointer(printer, parameter),
                    false => "kr_index".into(),
                };
                let declaration = self.declaration(printer, parameter);
                printer.line(&format!("{declaration} = ({ty})kr_table[{word}];"));
            }
            printer.directive("#endif");
        }
        self.for_offsets(printer, parameters, "", |Parameter { name, ty, .. }| {
            let scale = if ty.value().lanes() == 3 { "3 * " } else { "" };
            format!("{name} += {scale}kr_offset_{name};")
        });
        if parameters.iter().any(is_by_value) {
            printer.directive(&format!("#ifndef {}", Flag::ByPointer.name()));
            for parameter in parameters.iter().filter(|parameter| is_by_value(parameter)) {
                let (element, name) = (printer.stored_type_name(parameter.ty), &parameter.name);
                printer.line(&format!("const {element} *{name} = {}.at;", parameter.passed_name()));
            }
            printer.directive("#endif");
        }
    }

    /// Defines the numbers of the group and the work item, as far as the body reads them.
    fn position(&self, printer: &mut Printer, entry: &Entry) {
        for (axis, builtin) in self.groups.iter().enumerate().take(entry.groups.len()) {
            let last = if axis == 2 { entry.groups.len() - 1 } else { axis };
            printer.number_groups(
                "",
                &format!("KR_GROUP({builtin}, {axis})"),
                axis,
                &entry.groups[..=last],
            );
        }
        let mut reads_item = false;
        for stmt in &entry.body {
            stmt.walk_exprs(&mut |expr| reads_item |= matches!(expr.kind, ExprKind::Item));
        }
        if reads_item {
            printer.line(&format!("const kr_index kr_item = {};", self.item));
        }
    }
}
