//! Loads, stores and atomic operations.

use super::Printer;
use super::expression::{Signature, op_name};
use super::text::Text;
use crate::code::{Expr, ExprKind, Id, MemoryLocation, SymbolKind, Ty};
use kernel_ir::{Op, Scalar, Type};

/// What tells apart the library's functions for arrays of different kinds.
fn space_name(kind: SymbolKind) -> &'static str {
    match kind {
        SymbolKind::Private(_) | SymbolKind::Variable => "private",
        SymbolKind::Local(_) => "local",
        SymbolKind::Constant => "constant",
        _ => "global",
    }
}

impl Printer<'_> {
    /// The type of a pointer to an array's elements, which here are of type `element`.
    pub fn pointer_type(&mut self, kind: SymbolKind, element: Ty, is_const: bool) -> String {
        let (space, pointer) = (self.dialect.address_space(kind), self.dialect.pointer());
        let qualifier = if is_const { "const " } else { "" };
        format!("{space}{qualifier}{} {pointer}", self.stored_type_name(element))
    }

    pub fn load(&mut self, place: &MemoryLocation, ty: Ty) -> Text {
        let place = &*self.own_copy(place);
        let (array, offset) = (place.array, self.expr(&place.offset));
        if self.is_stored_as_scalars(self.symbol(array).ty) {
            return self.call_piece("load_packed", ty, vec![offset, self.array(array)]);
        }
        if !self.spans_elements(array, ty) {
            return self.element(array, offset);
        }
        if self.moves_whole(place, ty) {
            let name = if self.is_aligned(place) { "load_aligned" } else { "load" };
            return self.access(name, array, ty, vec![offset]);
        }
        let lanes = 0..ty.value().lanes();
        let lanes = lanes.map(|lane| self.element(array, advanced(&offset, lane))).collect();
        self.vector(ty.value(), lanes)
    }

    pub fn store(&mut self, place: &MemoryLocation, value: &Expr, streaming: bool) {
        let place = &*self.own_copy(place);
        let (array, ty) = (place.array, value.ty);
        let (offset, value) = (self.expr(&place.offset), self.expr(value));
        let spans = self.spans_elements(array, ty);
        let streams = streaming
            && space_name(self.symbol(array).kind) == "global"
            && (!spans || place.aligned && self.moves_whole(place, ty))
            && ty.value().lanes() != 3
            && self.find_piece("stream", ty).is_some();
        let call = if self.is_stored_as_scalars(self.symbol(array).ty) {
            self.call_piece("store_packed", ty, vec![value, offset, self.array(array)])
        } else if streams {
            let is_run =
                !has_variable_stride(&place.offset) && self.find_piece("stream_run", ty).is_some();
            let whole = if is_run { "stream_run" } else { "stream" };
            self.access(
                if spans { whole } else { "stream_element" },
                array,
                ty,
                vec![offset, value],
            )
        } else if !spans {
            return self.store_element(place, offset, value);
        } else if self.moves_whole(place, ty) {
            let name = if self.is_aligned(place) { "store_aligned" } else { "store" };
            self.access(name, array, ty, vec![offset, value])
        } else {
            self.open("");
            self.hold("kr_lanes", ty, value);
            let offset = self.held_offset(place, offset);
            for lane in 0..ty.value().lanes() {
                let value = self.lane(Text::atom("kr_lanes"), ty.value(), lane);
                self.store_element(place, advanced(&offset, lane), value);
            }
            return self.close();
        };
        self.line(&format!("{};", call.text));
    }

    pub fn prefetch(&mut self, place: &MemoryLocation, distance: &Expr, bytes: usize) {
        let element = self.symbol(place.array).ty;
        let name = if self.module.for_cpu { "prefetch" } else { "warm" };
        if self.find_piece(name, element).is_some() && !self.is_stored_as_scalars(element) {
            let (offset, distance) = (self.expr(&place.offset), self.expr(distance));
            let arguments = vec![offset, distance, Text::atom(bytes.to_string())];
            let call = self.access(name, place.array, element, arguments);
            self.line(&format!("{};", call.text));
        }
    }

    pub fn atomic(&mut self, place: &MemoryLocation, op: Op, value: &Expr) {
        let (array, ty) = (place.array, value.ty);
        let (offset, value) = (self.expr(&place.offset), self.expr(value));
        let (kind, element) = (self.symbol(array).kind, self.symbol(array).ty.scalar());
        // Each lane, and each part of a complex sum, is atomic by itself.
        let is_mixed = element != ty.scalar();
        let part = if op == Op::Add && !is_mixed { element.real() } else { element };
        let function = match is_mixed {
            true => self.mixed_atomic_function(op, element, ty.scalar(), kind),
            false => self.atomic_function(op, part, kind),
        };
        if is_mixed || ty == part.into() {
            let value = self.stored(value, ty);
            return self.line(&format!(
                "{function}({}, {}, {});",
                self.names.of(array),
                offset.text,
                value.text
            ));
        }
        let pointer = self.pointer_type(kind, part.into(), false);
        let parts = self.array(array).cast(&pointer).text;
        let count = self.symbol(array).ty.value().bytes() / part.bytes();
        self.open("");
        self.hold("kr_parts", ty, value);
        let first =
            offset.cast(&self.type_name(Scalar::I64)).infix("*", Text::atom(count.to_string()));
        self.hold("kr_at", Scalar::I64.into(), first);
        let members = if part == ty.scalar() { &[""][..] } else { &[".x", ".y"] };
        for lane in 0..ty.value().lanes() {
            let whole = match ty.value() {
                Type::Vector(..) => self.lane(Text::atom("kr_parts"), ty.value(), lane).text,
                _ => "kr_parts".into(),
            };
            for (position, member) in members.iter().enumerate() {
                let at = advanced(&Text::atom("kr_at"), lane * members.len() + position).text;
                self.line(&format!("{function}({parts}, {at}, {whole}{member});"));
            }
        }
        self.close();
    }

    /// Of a real number. Only the general pieces and `fetch_add` give the old value.
    pub fn fetch(&mut self, place: &MemoryLocation, op: Op, value: &Expr, old: Id) {
        let (kind, element) = (self.symbol(place.array).kind, self.symbol(place.array).ty);
        let (name, space) = (op_name(op), space_name(kind));
        let mut pieces = vec![format!("atomic_{space}")];
        pieces.extend((element == value.ty).then(|| format!("fetch_{name}")));
        let piece = pieces.iter().find(|piece| self.find_piece(piece, element).is_some());
        let variant = format!("fetch_{name}_{}_{space}", value.ty.scalar().name());
        let piece = piece.map_or("atomic", String::as_str);
        let function = self.atomic_piece(piece, &variant, op, [element, value.ty], kind);
        let operands = [self.array(place.array), self.expr(&place.offset), self.expr(value)];
        self.line(&format!("{} = {};", self.names.of(old), Text::call(&function, operands).text));
    }

    fn atomic_function(&mut self, op: Op, scalar: Scalar, kind: SymbolKind) -> String {
        // On bytes that are 0 or 1, the logical operations are the bitwise ones.
        let ty = Ty::from(if scalar == Scalar::Bool { Scalar::U8 } else { scalar });
        let (name, space) = (op_name(op), space_name(kind));
        let variant = format!("atomic_{name}_{space}");
        let pieces = [variant.clone(), format!("atomic_{space}"), format!("atomic_{name}")];
        let piece = pieces.iter().find(|piece| self.find_piece(piece, ty).is_some());
        self.atomic_piece(piece.map_or("atomic", String::as_str), &variant, op, [ty, ty], kind)
    }

    /// No target has an instruction that computes in a wider type than the element's.
    fn mixed_atomic_function(
        &mut self,
        op: Op,
        element: Scalar,
        wide: Scalar,
        kind: SymbolKind,
    ) -> String {
        let (ty, space) = (Ty::from(element), space_name(kind));
        let variant = format!("atomic_{}_{}_{space}", op_name(op), wide.name());
        let piece =
            Some(format!("atomic_{space}")).filter(|own| self.find_piece(own, ty).is_some());
        let general = self.atomic_piece(
            piece.as_deref().unwrap_or("atomic"),
            &variant,
            op,
            [ty, wide.into()],
            kind,
        );
        // As a `u64`, a negative element changes its place in the order.
        if !element.is_integer() || element.is_signed() && wide.is_unsigned() {
            return general;
        }
        let (own, pointer) =
            (self.atomic_function(op, element, kind), self.pointer_type(kind, ty, false));
        let wide = self.type_name(wide);
        let bindings = [("P", &*pointer), ("V", &wide), ("own", &own), ("general", &general)];
        self.piece_with("atomic_if_fits", &format!("{variant}_if_fits"), ty, &bindings)
    }

    fn atomic_piece(
        &mut self,
        piece: &str,
        variant: &str,
        op: Op,
        [element, value]: [Ty; 2],
        kind: SymbolKind,
    ) -> String {
        let signature = Signature { op, operands: &[value, value], result: value };
        let old = self.cast(Text::atom("old"), element, value);
        let combined = self.operation(signature, vec![old, Text::atom("value")]);
        let combined = self.cast(combined, value, element).text;
        let (pointer, value) = (self.pointer_type(kind, element, false), self.type_name(value));
        let bindings = [
            ("P", pointer.as_str()),
            ("V", &value),
            ("space", self.dialect.address_space(kind)),
            ("op", &op_name(op)),
            ("combined", &combined),
        ];
        self.piece_with(piece, variant, element, &bindings)
    }

    fn array(&self, array: Id) -> Text {
        Text::atom(self.names.of(array))
    }

    /// Whether this is a vector in an array of scalars.
    fn spans_elements(&self, array: Id, ty: Ty) -> bool {
        ty.value().lanes() > self.symbol(array).ty.value().lanes()
    }

    /// Only a CPU's private arrays are declared with more alignment than their elements have.
    fn is_aligned(&self, place: &MemoryLocation) -> bool {
        let is_private = matches!(self.symbol(place.array).kind, SymbolKind::Private(_));
        place.aligned && (self.module.for_cpu || !is_private)
    }

    fn moves_whole(&self, place: &MemoryLocation, ty: Ty) -> bool {
        ty.value().lanes().is_power_of_two()
            && ty.scalar() != Scalar::Bool
            && !ty.scalar().is_complex()
            && self.dialect.moves_vectors(self.symbol(place.array).kind, place.aligned)
    }

    /// Calls a library function whose first parameter is the array.
    fn access(&mut self, name: &str, array: Id, ty: Ty, mut arguments: Vec<Text>) -> Text {
        let (kind, element) = (self.symbol(array).kind, self.symbol(array).ty);
        let pointer = self.pointer_type(kind, element, !name.starts_with("st"));
        let (space, variant, pointer) = match self.dialect.address_space(kind) {
            _ if self.movable.offsets.contains_key(&array) => {
                self.piece("movable", Ty::Index);
                ("KR_MOVABLE ", format!("{name}_movable"), format!("KR_MOVABLE {pointer}"))
            }
            "" => ("", name.into(), pointer),
            space => (space, format!("{name}_{}", space_name(kind)), pointer),
        };
        let piece = name.trim_end_matches("_element");
        let line = self.module.machine().cache_line_bytes.to_string();
        let bindings = [("P", pointer.as_str()), ("space", space), ("line", &line)];
        let function = self.piece_with(piece, &variant, ty, &bindings);
        arguments.insert(0, self.array(array));
        Text::call(&function, arguments)
    }

    fn element(&mut self, array: Id, offset: Text) -> Text {
        let element = Text::atom(format!("{}[{}]", self.names.of(array), offset.text));
        if self.symbol(array).ty == Ty::BOOL {
            element.infix("!=", Text::atom("0"))
        } else {
            element
        }
    }

    fn store_element(&mut self, place: &MemoryLocation, offset: Text, value: Text) {
        let value = self.stored(value, self.symbol(place.array).ty);
        let offset = match self.dialect.store_offset_cast(self, &place.offset) {
            "" => offset,
            _ if matches!(self.symbol(place.array).kind, SymbolKind::Private(_)) => offset,
            cast => offset.prefix(cast),
        };
        self.line(&format!("{}[{}] = {};", self.names.of(place.array), offset.text, value.text));
    }

    fn stored(&mut self, value: Text, ty: Ty) -> Text {
        if ty == Ty::BOOL { value.select(Text::atom("1"), Text::atom("0")) } else { value }
    }

    fn hold(&mut self, name: &str, ty: Ty, value: Text) {
        let ty = self.type_name(ty);
        self.line(&format!("const {ty} {name} = {};", value.text));
    }

    /// An offset that several stores use, which the first of them must not change.
    fn held_offset(&mut self, place: &MemoryLocation, offset: Text) -> Text {
        let mut loads = false;
        place.offset.walk(&mut |expr| loads |= matches!(expr.kind, crate::code::ExprKind::Load(_)));
        if !loads {
            return offset;
        }
        self.hold("kr_at", Ty::Index, offset);
        Text::atom("kr_at")
    }
}

fn advanced(offset: &Text, by: usize) -> Text {
    match offset.integer {
        _ if by == 0 => offset.clone(),
        Some(start) => Text::number((start + by as i128).to_string()),
        None => offset.clone().infix("+", Text::atom(by.to_string())),
    }
}

/// Whether stores at this offset may go to rows that are far apart, as a transpose's do.
fn has_variable_stride(offset: &Expr) -> bool {
    let mut found = false;
    offset.walk(&mut |expr| {
        if let ExprKind::Op(Op::Mul, factors) = &expr.kind {
            found |= factors.iter().filter(|factor| factor.as_integer().is_none()).count() > 1;
        }
    });
    found
}
