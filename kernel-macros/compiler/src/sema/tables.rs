//! Constant tables: arrays whose contents are part of the program.

use super::context::{Context, Res};
use super::values::{Value, cast, literal, op};
use crate::limits;
use kernel_ir::reference::{self, apply};
use kernel_ir::{
    Access, Aff, Array, ArrayId, ArrayKind, Expr, ExprKind, Literal, Op, Scalar, Span, Subscript,
    Type,
};
use std::collections::BTreeSet;
use std::rc::Rc;

/// What a table's contents do not show.
#[derive(Clone)]
pub enum Table {
    /// Floats that take the precision of what they meet, from these literals.
    Weak(Rc<[Value]>),
    /// Each element is its own position, so that reading it proves or checks a subscript.
    Positions,
}

/// The value of an expression that depends on nothing, unless it divides by zero.
pub fn evaluate(expr: &Expr) -> Option<reference::Value> {
    Some(match &expr.kind {
        ExprKind::Literal(literal) => reference::Value::literal(*literal, expr.ty),
        ExprKind::Index(aff) => reference::Value::Signed(aff.as_constant()?),
        ExprKind::If(parts) => {
            evaluate(&parts[if evaluate(&parts[0])?.is_true() { 1 } else { 2 }])?
        }
        ExprKind::Op(operation, operands) if !matches!(operation, Op::Foreign(_)) => {
            let operands: Vec<_> = operands.iter().map(evaluate).collect::<Option<_>>()?;
            let mut divided_by_zero = false;
            let value = apply(*operation, &operands, expr.ty, &mut divided_by_zero);
            (!divided_by_zero).then_some(value)?
        }
        _ => return None,
    })
}

impl Context<'_> {
    /// One of `values` from a table of them, if all are constants. They have one type, and `axes`
    /// are the subscripts with their extents.
    pub fn look_up(
        &mut self,
        name: &str,
        values: &[&Value],
        axes: &[(Expr, usize)],
        span: Span,
    ) -> Option<Res<Value>> {
        let is_alike = |value: &&Value| value.kind() == values[0].kind();
        let is_constant = |value: &&Value| is_alike(value) && evaluate(&value.expr).is_some();
        let owned = || values.iter().map(|value| (*value).clone()).collect();
        values.iter().all(is_constant).then(|| self.table_element(name, owned(), axes, span))
    }

    /// A table holds real numbers of a type that every target can write as literals.
    fn table_element(
        &mut self,
        name: &str,
        values: Vec<Value>,
        axes: &[(Expr, usize)],
        span: Span,
    ) -> Res<Value> {
        let (ty, weak) = (values[0].expr.ty, values[0].weak);
        let real = Type::Scalar(ty.scalar().real());
        if ty != real {
            let (build, parts) = match ty {
                Type::Vector(_, lanes) => (Op::Vector, (0..lanes).map(Op::Lane).collect()),
                _ => (Op::Complex, vec![Op::Re, Op::Im]),
            };
            let parts = self.each(parts, |context, part| {
                let of = |value: &Value| {
                    Value::new(op(part, vec![value.expr.clone()], real, span), weak)
                };
                Ok(context.table_element(name, values.iter().map(of).collect(), axes, span)?.expr)
            })?;
            return Ok(Value::new(op(build, parts, ty, span), weak));
        }
        let is_finite = |value: &Value| {
            evaluate(&value.expr)
                .is_some_and(|value| !ty.scalar().is_float() || value.to_complex().re.is_finite())
        };
        if let Some(special) = values.iter().find(|value| !is_finite(value)).cloned() {
            // Not every target has a literal for it, so a second table says where it stands.
            let bits =
                |value: &Value| evaluate(&value.expr).map(|value| value.to_complex().re.to_bits());
            let (flags, rest): (Vec<_>, Vec<_>) = values
                .iter()
                .map(|value| match bits(value) == bits(&special) {
                    true => {
                        (true, Value::new(literal(Literal::Float(0.0), ty.scalar(), span), weak))
                    }
                    false => (false, value.clone()),
                })
                .map(|(flag, value)| {
                    (Value::strong(literal(Literal::Bool(flag), Scalar::Bool, span)), value)
                })
                .unzip();
            let (test, rest) = (
                self.table_element(name, flags, axes, span)?,
                self.table_element(name, rest, axes, span)?,
            );
            return self.choose(test.expr, special, rest, span);
        }
        let is_small = |value: &Value| value.as_integer().is_some_and(|n| i32::try_from(n).is_ok());
        let stored = match ty.scalar() {
            Scalar::Bool => Scalar::U8,
            Scalar::I64 if values.iter().all(is_small) => Scalar::I32,
            other => other.widened(),
        };
        let shape = axes.iter().map(|axis| Aff::from(axis.1 as i64).into()).collect();
        let table = Array::new(name, span, Type::Scalar(stored), ArrayKind::Table, shape);
        let weak = weak && stored.is_float();
        let array = self.fill_table(table, values.into(), weak)?;
        let subscripts = axes.iter().map(|axis| self.copy(&Value::strong(axis.0.clone())).expr);
        let subscripts = subscripts.map(Subscript::Checked).collect();
        let access = Access { subscripts, ..Access::new(array, [], span) };
        Ok(Value::new(cast(Expr::load(access, Type::Scalar(stored)), ty), weak))
    }

    fn fill_table(&mut self, mut table: Array, values: Rc<[Value]>, weak: bool) -> Res<ArrayId> {
        let (ty, id) = (table.ty, ArrayId(self.program.arrays.len()));
        table.contents = vec![0; values.len() * ty.bytes()];
        if table.contents.len() > limits::TABLE_BYTES {
            let message = format!(
                "`{}` passes the limit of {} bytes for a table",
                table.name,
                limits::TABLE_BYTES
            );
            return self.fail_with(table.span, message, "pass it as an input");
        }
        for (value, place) in values.iter().zip(table.contents.chunks_mut(ty.bytes())) {
            let converted = self.convert(value.clone(), ty)?;
            let number = evaluate(&converted).expect("a constant stays one");
            if ty.scalar().is_float() && !number.to_complex().re.is_finite() {
                let message = format!("this is not a finite `{ty}`, the type that it takes here");
                return self.fail(value.expr.span, message);
            }
            number.write(place, ty);
        }
        self.program.arrays.push(table);
        self.body.tables.extend(weak.then_some((id, Table::Weak(values))));
        Ok(id)
    }

    /// Moves a load from a table of literals to one of the type `ty`. Says whether it was one.
    pub fn retype_table(&mut self, access: &mut Access, ty: Type) -> Res<bool> {
        let Some(Table::Weak(values)) = self.body.tables.get(&access.array).cloned() else {
            return Ok(false);
        };
        let table = self.program.array(access.array);
        if table.ty != ty {
            access.array = self.fill_table(Array { ty, ..table.clone() }, values, true)?;
        }
        Ok(true)
    }

    /// The subscript of a value's array, which the second walk proves or leaves to the device.
    pub fn checked_position(&mut self, name: &str, subscript: &Expr, len: usize) -> Value {
        let (ty, span) = (Type::Scalar(Scalar::I32), subscript.span);
        let mut table =
            Array::new(name, span, ty, ArrayKind::Table, vec![Aff::from(len as i64).into()]);
        table.contents = (0..len as i32).flat_map(i32::to_ne_bytes).collect();
        let id = ArrayId(self.program.arrays.len());
        self.program.arrays.push(table);
        self.body.tables.insert(id, Table::Positions);
        let subscripts = vec![Subscript::Checked(subscript.clone())];
        Value::strong(Expr::load(Access { subscripts, ..Access::new(id, [], span) }, ty))
    }

    /// A position that is proved needs no table.
    pub fn open_position(&self, load: &mut Expr) {
        if let ExprKind::Load(access) = &load.kind
            && let Some(Table::Positions) = self.body.tables.get(&access.array)
            && let [Subscript::Proved(position)] = &access.subscripts[..]
        {
            *load = cast(Expr::index(position.clone(), load.span), load.ty);
        }
    }

    /// Each use made a table of its own. This leaves one of each, if anything reads it.
    pub fn merge_tables(&mut self) {
        let arrays = &self.program.arrays;
        if self.messages.failed || arrays.iter().all(|array| array.kind != ArrayKind::Table) {
            return;
        }
        let first_like = |(at, array): (usize, &Array)| {
            let is_like = |other: &Array| {
                (other.kind, &other.name, other.ty, &other.shape, &other.contents)
                    == (ArrayKind::Table, &array.name, array.ty, &array.shape, &array.contents)
            };
            ArrayId(arrays[..at].iter().position(is_like).unwrap_or(at))
        };
        let merged: Vec<ArrayId> = arrays.iter().enumerate().map(first_like).collect();
        let mut used = BTreeSet::new();
        self.program.rename_arrays(&mut |id| {
            used.insert(merged[id.0]);
            merged[id.0]
        });
        let is_kept = |id| used.contains(&id) || self.program.array(id).kind != ArrayKind::Table;
        let kept: Vec<bool> = self.program.array_ids().map(is_kept).collect();
        self.program.retain_arrays(&kept);
    }
}
