//! Operations on vectors: the target's own where it has them, else lane by lane.

use super::dialect::VectorForm;
use super::expression::{Signature, op_name};
use super::library::full_name;
use super::parts::shuffle_in_parts;
use super::scalar::{arithmetic, operator};
use super::text::Text;
use super::{Printer, Target};
use crate::code::{Expr, Ty};
use kernel_ir::{Math, Op, Scalar, Type};

fn is_float_arithmetic(op: Op, ty: Ty) -> bool {
    matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Div)
        && matches!(ty.scalar(), Scalar::F32 | Scalar::F64)
}

/// The type of one lane; a scalar is the same in all.
fn lane_type(ty: Ty) -> Ty {
    match ty {
        Ty::Value(Type::Vector(scalar, _)) => scalar.into(),
        _ => ty,
    }
}

impl Printer<'_> {
    pub fn vector_form(&self, scalar: Scalar, lanes: u8) -> VectorForm {
        match self.dialect.vector_form(scalar, lanes) {
            _ if scalar.is_complex() => VectorForm::Struct,
            VectorForm::Parts if self.shows_wide_vectors => VectorForm::Native,
            form => form,
        }
    }

    pub fn is_native(&self, ty: Ty) -> bool {
        self.has_form(ty, VectorForm::Native)
    }

    pub fn has_form(&self, ty: Ty, form: VectorForm) -> bool {
        matches!(ty, Ty::Value(Type::Vector(scalar, lanes))
            if self.vector_form(scalar, lanes) == form)
    }

    /// Whether the target spreads a scalar operand over the lanes by itself.
    pub fn mixes_scalars(&self, op: Op, ty: Ty) -> bool {
        is_float_arithmetic(op, ty) && self.is_native(ty)
    }

    pub fn lane_suffix(&self, ty: Type, lane: usize) -> String {
        match self.vector_form(ty.scalar(), ty.lanes() as u8) {
            VectorForm::Native => self.dialect.native_lane(lane),
            VectorForm::Parts => format!(".KR_LANE({lane}, {})", ty.scalar().bytes()),
            VectorForm::Builtin => [".x", ".y", ".z", ".w"][lane].into(),
            VectorForm::Struct => format!(".s{lane}"),
        }
    }

    pub fn lane(&mut self, vector: Text, ty: Type, lane: usize) -> Text {
        let value = self.member(vector, ty.into(), &self.lane_suffix(ty, lane), ty.scalar().into());
        if self.is_native_mask(ty) { value.infix("!=", Text::atom("0")) } else { value }
    }

    fn is_native_mask(&self, ty: Type) -> bool {
        ty.scalar() == Scalar::Bool && self.is_native(ty.into())
    }

    /// The function that makes a vector of its lanes.
    pub fn constructor(&mut self, ty: Type) -> String {
        let lane = if self.is_native_mask(ty) { Scalar::I32 } else { ty.scalar() };
        let ty = Type::Vector(lane, ty.lanes() as u8);
        if let Some(spelling) = self.defined.get(&full_name("make", ty.into())) {
            return spelling.clone();
        }
        let lane = self.type_name(lane);
        let list = |prefix: &str| {
            (0..ty.lanes()).map(|n| format!("{prefix}s{n}")).collect::<Vec<_>>().join(", ")
        };
        let (params, lanes) = (list(&format!("{lane} ")), list(""));
        self.piece_with("make", "make", ty.into(), &[("params", &params), ("lanes", &lanes)])
    }

    pub fn shuffle(&mut self, sources: &[Expr; 2], picks: &[u8], ty: Ty) -> Text {
        let (from, digits) = (sources[0].ty.value(), b"0123456789abcdefghijklmnopqrstuv");
        let pattern: String = picks.iter().map(|pick| digits[usize::from(*pick)] as char).collect();
        let variant = format!("shuffle{}_{pattern}", from.lanes());
        let function = self.defined.get(&full_name(&variant, ty)).cloned().unwrap_or_else(|| {
            let lane = |pick: &u8| {
                let (source, lane) = (usize::from(*pick) / from.lanes(), usize::from(*pick));
                ["a", "b"][source].to_owned() + &self.lane_suffix(from, lane % from.lanes())
            };
            let lanes = picks.iter().map(lane).collect::<Vec<_>>().join(", ");
            let parts = match self.has_form(ty, VectorForm::Parts) {
                true => shuffle_in_parts(from, picks),
                false => String::new(),
            };
            let picks = picks.iter().map(u8::to_string).collect::<Vec<_>>().join(", ");
            let all = (0..2 * from.lanes()).map(|n| n.to_string()).collect::<Vec<_>>().join(", ");
            let (width, from) = (from.lanes().to_string(), self.type_name(from));
            let bindings = [
                ("S", &*from),
                ("WIDTH", &width),
                ("all", &all),
                ("lanes", &lanes),
                ("picks", &picks),
                ("parts", &parts),
            ];
            // A narrower result may be less than one part of its sources.
            let is_narrower = self.has_form(sources[0].ty, VectorForm::Parts)
                && ty.value().lanes() < sources[0].ty.value().lanes();
            self.piece_with(
                if is_narrower { "shuffle_lanes" } else { "shuffle" },
                &variant,
                ty,
                &bindings,
            )
        });
        Text::call(&function, sources.each_ref().map(|source| self.expr(source)))
    }

    pub fn vector(&mut self, ty: Type, lanes: Vec<Text>) -> Text {
        let is_mask = self.is_native_mask(ty);
        let held = |lane: Text| match is_mask {
            true => lane.select(Text::atom("-1"), Text::atom("0")),
            false => lane,
        };
        Text::call(&self.constructor(ty), lanes.into_iter().map(held))
    }

    pub fn splat(&mut self, value: Text, ty: Type) -> Text {
        if !self.is_native_mask(ty) && self.find_piece("splat", ty.into()).is_some() {
            return self.call_piece("splat", ty, vec![value]);
        }
        let signature =
            Signature { op: Op::Cast, operands: &[ty.scalar().into()], result: ty.into() };
        self.lane_by_lane(signature, vec![value])
    }

    pub fn vector_operation(&mut self, signature: Signature, operands: Vec<Text>) -> Text {
        let (op, ty) = (signature.op, signature.subject());
        let scalar = ty.scalar();
        let has_operator = match op {
            Op::Not | Op::And | Op::Or | Op::Xor => true,
            Op::Neg => scalar.is_unsigned() || matches!(scalar, Scalar::F32 | Scalar::F64),
            Op::Add | Op::Sub | Op::Mul if scalar.is_unsigned() => true,
            _ => is_float_arithmetic(op, ty),
        };
        if has_operator && self.is_native(ty) {
            return arithmetic(op, operands);
        }
        let name = op_name(op);
        let are_vectors = signature.operands.iter().all(|ty| lane_type(*ty) != *ty);
        if are_vectors && self.find_piece(&name, ty).is_some() {
            let bindings = [("operator", operator(op).unwrap_or(""))];
            return Text::call(&self.piece_with(&name, &name, ty, &bindings), operands);
        }
        self.lane_by_lane(signature, operands)
    }

    /// Calls a function that does the scalar operation in each lane.
    pub fn lane_by_lane(&mut self, signature: Signature, operands: Vec<Text>) -> Text {
        let Signature { op, result, .. } = signature;
        let first = signature.operands[0];
        let key = match op {
            Op::Cast if lane_type(first) == first => full_name("splat", result),
            Op::Cast => full_name(&format!("from_{}", first.value()), result),
            _ if lane_type(first) == first => full_name(&format!("{}1", op_name(op)), result),
            _ => full_name(&op_name(op), signature.subject()),
        };
        let is_operator = self.words.overloads_operators && is_float_arithmetic(op, result);
        if self.defined.insert(key.clone(), key.clone()).is_none() {
            let name = match operator(op) {
                Some(operator) if is_operator => format!("operator{operator}"),
                _ => key.clone(),
            };
            self.define_lane_by_lane(&name, signature);
        }
        if is_operator { arithmetic(op, operands) } else { Text::call(&key, operands) }
    }

    fn define_lane_by_lane(&mut self, name: &str, signature: Signature) {
        let params = || signature.operands.iter().copied().zip(["a", "b", "c"]);
        let types: Vec<Ty> = signature.operands.iter().map(|ty| lane_type(*ty)).collect();
        let each = Signature { operands: &types, result: lane_type(signature.result), ..signature };
        let result = signature.result.value();
        let is_plain = |ty: &Ty| {
            ty.value().lanes() == result.lanes()
                && matches!(ty.scalar(), Scalar::F32 | Scalar::F64 | Scalar::I32)
        };
        let is_brief = matches!(
            signature.op,
            Op::Cast
                | Op::Abs
                | Op::Math(Math::Sqrt | Math::Rsqrt | Math::Floor | Math::Ceil | Math::Trunc)
        );
        let mut all = signature.operands.iter().chain([&signature.result]);
        if self.words.target == Target::C
            && matches!(result.lanes(), 8 | 16)
            && is_brief
            && all.all(is_plain)
        {
            // GCC makes vector instructions of a loop, and not of the same lanes written out.
            let (from, to) = (self.type_name(signature.operands[0]), self.type_name(result));
            let (lane_in, lane_out) = (self.type_name(types[0]), self.type_name(result.scalar()));
            let (value, count) =
                (self.operation(each, vec![Text::atom("from.at[n]")]).text, result.lanes());
            return self.define(&format!(
                "{} {to} {name}({from} a) {{\n  const union {{ {from} all; {lane_in} at[{count}]; }} from = {{a}};\n  \
                 union {{ {to} all; {lane_out} at[{count}]; }} to;\n#pragma omp simd\n  \
                 for (int n = 0; n < {count}; ++n) to.at[n] = {value};\n  return to.all;\n}}",
                self.words.function
            ));
        }
        let mut lanes = Vec::new();
        for lane in 0..result.lanes() {
            let operands = params().map(|(ty, name)| match ty.value() {
                Type::Vector(..) => self.lane(Text::atom(name), ty.value(), lane),
                _ => Text::atom(name),
            });
            let operands = operands.collect();
            lanes.push(self.operation(each, operands));
        }
        let value = self.vector(result, lanes).text;
        let params: Vec<String> =
            params().map(|(ty, name)| format!("{} {name}", self.type_name(ty))).collect();
        let (start, result, params) =
            (self.words.function, self.type_name(result), params.join(", "));
        self.define(&format!("{start} {result} {name}({params}) {{\n  return {value};\n}}"));
    }
}
