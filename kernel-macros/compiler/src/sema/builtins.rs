//! The language's own functions.

use super::context::{Context, Reported, Res, count, size};
use super::random::GENERATORS;
use super::reductions::REDUCTIONS;
use super::state::Global;
use super::values::{Item, Kind, Value, has_vectors, op, with_scalar};
use crate::diagnostics::Diagnostic;
use crate::syntax::ast::{self, BinaryOp, Comparison, Name};
use kernel_ir::{Math, Op, Scalar, Span, Type};

#[derive(Clone, Copy)]
enum Builtin {
    Math(Math),
    Arithmetic(Op),
    /// `min` and `max`, of two values or more.
    Extreme(Op),
    Classify(Op),
    IsFinite,
    Abs,
    Clamp,
    Complex,
    /// `Re`, `Im` or `Conj`.
    Part(Op),
    Arg,
    Dot,
    /// `any` or `all` of a vector's lanes.
    Lanes(BinaryOp),
    Bessel(Op),
}

/// The names of each function, with its number of arguments.
const BUILTINS: &[(&[&str], usize, Builtin)] = &[
    (&["sqrt"], 1, Builtin::Math(Math::Sqrt)),
    (&["rsqrt"], 1, Builtin::Math(Math::Rsqrt)),
    (&["cbrt"], 1, Builtin::Math(Math::Cbrt)),
    (&["exp"], 1, Builtin::Math(Math::Exp)),
    (&["exp2"], 1, Builtin::Math(Math::Exp2)),
    (&["expm1", "exp_m1"], 1, Builtin::Math(Math::Expm1)),
    (&["log", "ln"], 1, Builtin::Math(Math::Log)),
    (&["log2"], 1, Builtin::Math(Math::Log2)),
    (&["log10"], 1, Builtin::Math(Math::Log10)),
    (&["log1p", "ln_1p"], 1, Builtin::Math(Math::Log1p)),
    (&["sin"], 1, Builtin::Math(Math::Sin)),
    (&["cos"], 1, Builtin::Math(Math::Cos)),
    (&["tan"], 1, Builtin::Math(Math::Tan)),
    (&["asin"], 1, Builtin::Math(Math::Asin)),
    (&["acos"], 1, Builtin::Math(Math::Acos)),
    (&["atan"], 1, Builtin::Math(Math::Atan)),
    (&["sinh"], 1, Builtin::Math(Math::Sinh)),
    (&["cosh"], 1, Builtin::Math(Math::Cosh)),
    (&["tanh"], 1, Builtin::Math(Math::Tanh)),
    (&["asinh"], 1, Builtin::Math(Math::Asinh)),
    (&["acosh"], 1, Builtin::Math(Math::Acosh)),
    (&["atanh"], 1, Builtin::Math(Math::Atanh)),
    (&["erf"], 1, Builtin::Math(Math::Erf)),
    (&["erfc"], 1, Builtin::Math(Math::Erfc)),
    (&["tgamma", "gamma"], 1, Builtin::Math(Math::Tgamma)),
    (&["lgamma"], 1, Builtin::Math(Math::Lgamma)),
    (&["floor"], 1, Builtin::Math(Math::Floor)),
    (&["ceil"], 1, Builtin::Math(Math::Ceil)),
    (&["round"], 1, Builtin::Math(Math::Round)),
    (&["trunc"], 1, Builtin::Math(Math::Trunc)),
    (&["pow", "powf", "powi"], 2, Builtin::Math(Math::Pow)),
    (&["atan2"], 2, Builtin::Math(Math::Atan2)),
    (&["hypot"], 2, Builtin::Math(Math::Hypot)),
    (&["copysign"], 2, Builtin::Math(Math::Copysign)),
    (&["fma", "mul_add"], 3, Builtin::Math(Math::Fma)),
    (&["div_floor"], 2, Builtin::Arithmetic(Op::DivFloor)),
    (&["mod_floor"], 2, Builtin::Arithmetic(Op::ModFloor)),
    (&["min"], 2, Builtin::Extreme(Op::Min)),
    (&["max"], 2, Builtin::Extreme(Op::Max)),
    (&["clamp"], 3, Builtin::Clamp),
    (&["abs"], 1, Builtin::Abs),
    (&["isnan", "is_nan"], 1, Builtin::Classify(Op::IsNan)),
    (&["isinf", "is_infinite"], 1, Builtin::Classify(Op::IsInfinite)),
    (&["isfinite", "is_finite"], 1, Builtin::IsFinite),
    (&["complex"], 2, Builtin::Complex),
    (&["real", "re"], 1, Builtin::Part(Op::Re)),
    (&["imag", "im"], 1, Builtin::Part(Op::Im)),
    (&["conj"], 1, Builtin::Part(Op::Conj)),
    (&["arg"], 1, Builtin::Arg),
    (&["dot"], 2, Builtin::Dot),
    (&["any"], 1, Builtin::Lanes(BinaryOp::BitOr)),
    (&["all"], 1, Builtin::Lanes(BinaryOp::BitAnd)),
    (&["bessel_jn"], 2, Builtin::Bessel(Op::BesselJ)),
    (&["bessel_yn"], 2, Builtin::Bessel(Op::BesselY)),
];

/// A square or cube of a float is multiplied out if its base has at most this many operations.
const SMALL_BASE: usize = 32;

impl Context<'_> {
    pub fn is_builtin(&self, name: &str) -> bool {
        BUILTINS.iter().any(|entry| entry.0.contains(&name))
            || GENERATORS.iter().any(|entry| entry.0 == name)
            || REDUCTIONS.iter().any(|entry| entry.0 == name)
            || ["einsum", "reduce"].contains(&name)
            || self.type_named(name).is_some()
    }

    pub fn builtin(&mut self, name: &Name, args: &[ast::Expr], span: Span) -> Res<Item> {
        let text = name.text.as_str();
        if text == "einsum" {
            let help = "write `c = einsum(\"ij,jk->ik\", a, b);`";
            return self.fail_with(
                span,
                "`einsum` is the whole right side of an assignment to an array",
                help,
            );
        }
        let values = self.values(args);
        if let Some(ty) = self.type_named(text) {
            return self.construct(ty, values?, span).map(Item::One);
        }
        let generator = GENERATORS.iter().find(|entry| entry.0 == text);
        let builtin = BUILTINS.iter().find(|entry| entry.0.contains(&text));
        let arity = match builtin {
            Some((_, least, Builtin::Extreme(_))) => args.len().clamp(*least, 64),
            Some(entry) => entry.1,
            None if generator.is_some() => 2,
            None => return Err(self.unknown_function(name)),
        };
        if args.len() != arity {
            return self.fail(
                span,
                format!("`{text}` takes {}, but has {} here", count(arity, "argument"), args.len()),
            );
        }
        match (builtin, generator) {
            (Some(entry), _) => self.evaluate(entry.2, text, values?, span).map(Item::One),
            (_, Some(generator)) => self.random(generator, values?, span),
            _ => Err(Reported),
        }
    }

    fn unknown_function(&mut self, name: &Name) -> Reported {
        let text = name.text.as_str();
        if self.kernel.damage.may_declare(text) {
            return Reported;
        }
        let error =
            Diagnostic::error(name.span, format!("there is no rule or function named `{text}`"));
        if self.local(text).is_some() || matches!(self.global(text), Some(Global::Array(_))) {
            return self.report_name(
                error.help(format!("an array's subscripts go in square brackets: `{text}[…]`")),
            );
        }
        let rules = self.kernel.rules.iter().map(|rule| rule.name.text.as_str());
        let own = rules.chain(self.declared.functions.keys().copied());
        let builtins = BUILTINS.iter().flat_map(|entry| entry.0.iter().copied());
        let others =
            REDUCTIONS.iter().map(|entry| entry.0).chain(GENERATORS.iter().map(|entry| entry.0));
        let error =
            error.help("a kernel cannot call Rust: declare a `fn` or a rule inside the macro");
        let error = error.nearest(text, own.chain(builtins).chain(others).chain(["einsum"]));
        self.spend(BUILTINS.len() + self.kernel.rules.len());
        self.report_name(error)
    }

    fn evaluate(
        &mut self,
        builtin: Builtin,
        name: &str,
        mut values: Vec<Value>,
        span: Span,
    ) -> Res<Value> {
        let first = values[0].kind();
        let (scalar, real) = (first.ty.scalar(), with_scalar(first.ty, first.ty.scalar().real()));
        let unary = |operation: Op, value: Value| {
            Value::new(op(operation, vec![value.expr], real, span), value.weak)
        };
        match builtin {
            Builtin::Math(math) => self.math(math, name, values, span),
            Builtin::Arithmetic(operation) | Builtin::Extreme(operation) => {
                let first = values.remove(0);
                values.into_iter().try_fold(first, |left, right| {
                    self.arithmetic(operation, name, left, right, span)
                })
            }
            Builtin::Clamp => {
                let high = values.remove(2);
                let raised = self.evaluate(Builtin::Extreme(Op::Max), name, values, span)?;
                self.arithmetic(Op::Min, name, raised, high, span)
            }
            Builtin::Abs if scalar.is_complex() => Ok(unary(Op::Abs, values.remove(0))),
            Builtin::Abs if values[0].as_aff().is_some() && scalar.is_signed() => {
                let negated = self.negate(values[0].clone(), span)?;
                self.arithmetic(Op::Max, name, values.remove(0), negated, span)
            }
            Builtin::Abs if scalar.is_unsigned() => Ok(values.remove(0)),
            Builtin::Abs => self.apply(Op::Abs, values, first.arithmetic(), span),
            Builtin::Classify(operation) if scalar.is_complex() => {
                let parts = [Op::Re, Op::Im].map(|part| vec![unary(part, self.copy(&values[0]))]);
                let mut tests = self.each(parts, |context, part| {
                    context.evaluate(Builtin::Classify(operation), name, part, span)
                })?;
                self.binary(BinaryOp::BitOr, tests.remove(0), tests.remove(0), span)
            }
            Builtin::Classify(operation) => {
                let ty = self.float_kind(&values, span)?.ty;
                let operand = self.convert(values.remove(0), ty)?;
                Ok(Value::strong(op(operation, vec![operand], with_scalar(ty, Scalar::Bool), span)))
            }
            Builtin::IsFinite => {
                // Only a finite number less itself is zero.
                let again = self.copy(&values[0]);
                let difference = self.arithmetic(Op::Sub, name, values.remove(0), again, span)?;
                self.compare(Comparison::Eq, difference, Value::integer(0, span), span)
            }
            Builtin::Complex => self.complex(values.remove(0), values.remove(0), span),
            Builtin::Part(Op::Conj) if scalar.is_complex() => {
                self.apply(Op::Conj, values, first, span)
            }
            Builtin::Part(part) if scalar.is_complex() => Ok(unary(part, values.remove(0))),
            Builtin::Part(Op::Im) => {
                let expr = self.convert(Value::integer(0, span), first.ty)?;
                Ok(Value::new(expr, first.weak))
            }
            Builtin::Part(_) => Ok(values.remove(0)),
            Builtin::Arg => {
                let parts = self.each([Op::Im, Op::Re], |context, part| {
                    let value = context.copy(&values[0]);
                    context.evaluate(Builtin::Part(part), name, vec![value], span)
                })?;
                self.math(Math::Atan2, name, parts, span)
            }
            Builtin::Dot => {
                if values.iter().any(|value| value.expr.ty.lanes() == 1) {
                    return self.fail_with(
                        span,
                        "`dot` takes two short vectors",
                        "over arrays, write `sum(k, a[k] * b[k])`",
                    );
                }
                let products =
                    self.binary(BinaryOp::Mul, values.remove(0), values.remove(0), span)?;
                self.combine_lanes(BinaryOp::Add, &products, span)
            }
            Builtin::Lanes(_) if first.ty.lanes() == 1 => {
                let message =
                    format!("`{name}` takes a comparison of vectors, or an index and a term");
                self.fail_with(span, message, format!("write `{name}(k, a[k] > 0)`"))
            }
            Builtin::Lanes(operator) => {
                let mask = Value::strong(self.test(values.remove(0))?);
                self.combine_lanes(operator, &mask, span)
            }
            Builtin::Bessel(operation) => {
                let order = values.remove(0);
                if !matches!(first.ty, Type::Scalar(_)) || !scalar.is_integer() {
                    let message = format!(
                        "the order of `{name}` comes first and is an integer, not {}",
                        order.describe()
                    );
                    return self.fail(order.expr.span, message);
                }
                let kind = self.float_kind(&values, span)?;
                if kind.ty.lanes() > 1 || kind.ty.scalar().is_complex() {
                    return self.fail(
                        span,
                        format!("`{name}` does not apply to {}", values[0].describe()),
                    );
                }
                let operands = vec![
                    self.operand(order, Type::Scalar(Scalar::I32))?,
                    self.promote(values.remove(0), kind)?,
                ];
                Ok(Value::new(op(operation, operands, kind.ty, span), kind.weak))
            }
        }
    }

    fn combine_lanes(&mut self, operator: BinaryOp, vector: &Value, span: Span) -> Res<Value> {
        let first = self.lane(vector, 0, span);
        (1..vector.expr.ty.lanes()).try_fold(first, |so_far, lane| {
            let next = self.lane(vector, lane, span);
            self.binary(operator, so_far, next, span)
        })
    }

    fn math(&mut self, math: Math, name: &str, mut values: Vec<Value>, span: Span) -> Res<Value> {
        let integer = values[0].expr.ty.scalar().is_integer();
        if integer && matches!(math, Math::Floor | Math::Ceil | Math::Round | Math::Trunc) {
            return Ok(values.remove(0));
        }
        if math == Math::Pow
            && let Some(exponent) = values[1].as_integer()
            && if integer {
                (0..=64).contains(&exponent)
            } else {
                (2..=3).contains(&exponent) && size(&values[0].expr) <= SMALL_BASE
            }
        {
            let mut base = values.remove(0);
            self.warn_of_truncation(&values[0], base.expr.ty);
            base.truncated = base.truncated.or(values[0].truncated.filter(|_| integer));
            if exponent == 0 {
                return Ok(Value {
                    expr: self.convert(Value::integer(1, span), base.expr.ty)?,
                    ..base
                });
            }
            return (1..exponent).try_fold(base.clone(), |power, _| {
                let factor = self.copy(&base);
                self.binary(BinaryOp::Mul, power, factor, span)
            });
        }
        let kind = self.float_kind(&values, span)?;
        if kind.ty.scalar().is_complex() && math > Math::Pow {
            return self.fail(span, format!("`{name}` does not apply to complex numbers"));
        }
        self.apply(Op::Math(math), values, kind, span)
    }

    /// `f32x4(a, b, c, d)`, `f32x4(a)` or `c64(re, im)`.
    fn construct(&mut self, ty: Type, mut values: Vec<Value>, span: Span) -> Res<Value> {
        let scalar = ty.scalar();
        match (ty, values.len()) {
            (_, 1) => self.convert(values.remove(0), ty).map(Value::strong),
            (Type::Vector(_, lanes), given) if given == lanes.into() => {
                self.vector(values, Some(scalar), span)
            }
            (Type::Vector(_, lanes), given) => self.fail(
                span,
                format!("`{ty}` takes {lanes} lanes, or one for all, but has {given} here"),
            ),
            (_, 2) if scalar.is_complex() => {
                let parts = self.each(values, |context, part| {
                    context.convert(part, Type::Scalar(scalar.real()))
                })?;
                Ok(Value::strong(op(Op::Complex, parts, ty, span)))
            }
            _ => self
                .fail(span, format!("`{ty}` cannot be made from {}", count(values.len(), "value"))),
        }
    }

    pub fn vector(
        &mut self,
        values: Vec<Value>,
        element: Option<Scalar>,
        span: Span,
    ) -> Res<Value> {
        let lanes = values.len();
        if ![2, 3, 4, 8, 16].contains(&lanes) {
            return self.fail(span, format!("a vector has 2, 3, 4, 8 or 16 lanes, not {lanes}"));
        }
        let element = match element {
            Some(element) => element,
            None => self.common(&values, span).map(Kind::arithmetic)?.ty.scalar(),
        };
        if !has_vectors(element) {
            return self.fail(span, format!("there are no vectors of `{}`", element.name()));
        }
        let operands =
            self.each(values, |context, lane| context.convert(lane, Type::Scalar(element)))?;
        Ok(Value::strong(op(Op::Vector, operands, Type::Vector(element, lanes as u8), span)))
    }
}
