//! What an expression gives: one value, or several in a shape.

use super::context::{Context, Res, count, size};
use super::values::{Item, Value};
use crate::syntax::ast::BinaryOp;
use kernel_ir::{Expr, Scalar, Span};

impl Item {
    pub fn tuple(values: impl IntoIterator<Item = Value>) -> Item {
        Item::Tuple(values.into_iter().map(Item::One).collect())
    }

    /// Its fields or elements. A single value has none.
    pub fn parts(&self) -> &[Item] {
        match self {
            Item::One(_) => &[],
            Item::Tuple(parts) | Item::Struct(_, parts) | Item::List(parts) => parts,
        }
    }

    pub fn into_parts(self) -> Vec<Item> {
        match self {
            Item::One(_) => Vec::new(),
            Item::Tuple(parts) | Item::Struct(_, parts) | Item::List(parts) => parts,
        }
    }

    /// Its single values, in the order in which they are written.
    pub fn leaves(&self) -> Vec<&Value> {
        match self {
            Item::One(value) => vec![value],
            several => several.parts().iter().flat_map(Item::leaves).collect(),
        }
    }

    pub fn into_leaves(self) -> Vec<Value> {
        match self {
            Item::One(value) => vec![value],
            several => several.into_parts().into_iter().flat_map(Item::into_leaves).collect(),
        }
    }

    /// Changes each leaf, in order.
    pub fn map(self, change: &mut dyn FnMut(Value) -> Value) -> Item {
        let mut each = |parts: Vec<Item>| parts.into_iter().map(|part| part.map(change)).collect();
        match self {
            Item::Tuple(parts) => Item::Tuple(each(parts)),
            Item::Struct(of, parts) => Item::Struct(of, each(parts)),
            Item::List(parts) => Item::List(each(parts)),
            Item::One(value) => Item::One(change(value)),
        }
    }

    /// An item of this shape with these leaves.
    pub fn with_leaves(&self, leaves: impl IntoIterator<Item = Value>) -> Item {
        let mut leaves = leaves.into_iter();
        self.clone().map(&mut |_| leaves.next().expect("a value for each leaf"))
    }

    /// Whether the two differ only in their leaves.
    pub fn has_shape_of(&self, other: &Item) -> bool {
        let alike = |a: &[Item], b: &[Item]| {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.has_shape_of(b))
        };
        match (self, other) {
            (Item::One(_), Item::One(_)) => true,
            (Item::Tuple(a), Item::Tuple(b)) | (Item::List(a), Item::List(b)) => alike(a, b),
            (Item::Struct(a, _), Item::Struct(b, _)) => a == b,
            _ => false,
        }
    }

    /// "`f32`", "2 values".
    pub fn describe(&self) -> String {
        match self {
            Item::One(value) => value.describe(),
            Item::Tuple(parts) => count(parts.len(), "value"),
            Item::Struct(of, _) => format!("the struct `{}`", of.name),
            Item::List(parts) => format!("an array of {}", count(parts.len(), "element")),
        }
    }

    /// For each leaf, the fields and positions that lead to it: `.x.0`.
    pub fn paths(&self) -> Vec<String> {
        let below = |(at, part): (usize, &Item)| {
            let name = if let Item::Struct(of, _) = self {
                of.members[at].name.clone()
            } else {
                at.to_string()
            };
            part.paths().into_iter().map(move |path| format!(".{name}{path}"))
        };
        match self {
            Item::One(_) => vec![String::new()],
            _ => self.parts().iter().enumerate().flat_map(below).collect(),
        }
    }
}

impl Context<'_> {
    /// A second use of an item, which counts towards the limits.
    pub fn copy_item(&mut self, item: &Item) -> Item {
        self.spend(item.leaves().into_iter().map(|value| size(&value.expr)).sum());
        item.clone()
    }

    /// An operator on two items. Arithmetic goes through structs and arrays, part by part.
    pub fn combine_items(&mut self, operator: BinaryOp, sides: [Item; 2], span: Span) -> Res<Item> {
        use BinaryOp::{Add, Div, Mul, Sub};
        let is_whole = |item: &Item| matches!(item, Item::Struct(..) | Item::List(_));
        let whole = sides.iter().find(|side| is_whole(side));
        let Some(whole) = whole.filter(|_| matches!(operator, Add | Sub | Mul | Div)).cloned()
        else {
            let [left, right] = sides;
            let (left, right) = (self.single(left, span)?, self.single(right, span)?);
            return self.binary(operator, left, right, span).map(Item::One);
        };
        let len = whole.parts().len();
        let mut sides = self.each(sides, |context, side| match (side, &whole) {
            (Item::One(value), _) if value.expr.ty.lanes() == 1 => {
                Ok((0..len).map(|_| Item::One(context.copy(&value))).collect())
            }
            (side, Item::List(_)) => context.elements(side, len, span),
            (side, _) if side.has_shape_of(&whole) => Ok(side.into_parts()),
            (side, _) => {
                let (symbol, whole, side) = (operator.symbol(), whole.describe(), side.describe());
                context.fail(span, format!("`{symbol}` does not apply to {whole} and {side}"))
            }
        })?;
        let pairs = sides.remove(0).into_iter().zip(sides.remove(0));
        let parts =
            self.each(pairs, |context, (a, b)| context.combine_items(operator, [a, b], span))?;
        match &whole {
            Item::Struct(of, _) => {
                self.keep_field_types(&whole, Item::Struct(of.clone(), parts), span)
            }
            _ => self.list(parts, span),
        }
    }

    /// Changes each leaf of a struct or an array by some arithmetic, or a single value.
    pub fn on_each_leaf(
        &mut self,
        item: Item,
        span: Span,
        change: &mut dyn FnMut(&mut Self, Value) -> Res<Value>,
    ) -> Res<Item> {
        if let Item::One(_) | Item::Tuple(_) = item {
            let value = self.single(item, span)?;
            return change(self, value).map(Item::One);
        }
        let parts = self
            .each(item.parts(), |context, part| context.on_each_leaf(part.clone(), span, change))?;
        match &item {
            Item::Struct(of, _) => {
                self.keep_field_types(&item, Item::Struct(of.clone(), parts), span)
            }
            _ => Ok(Item::List(parts)),
        }
    }

    /// Gives the `result` of arithmetic on a struct the types of that struct's fields.
    fn keep_field_types(&mut self, operand: &Item, result: Item, span: Span) -> Res<Item> {
        let pairs = operand.leaves().into_iter().zip(result.into_leaves()).zip(operand.paths());
        let leaves = self.each(pairs, |context, ((field, value), path)| {
            let (ty, own) = (field.expr.ty, value.expr.ty.scalar());
            if ty.scalar() == Scalar::Bool || ty.scalar().is_integer() && !own.is_integer() {
                let message = format!(
                    "this applies to every field of {}, and `{path}` is `{ty}`",
                    operand.describe()
                );
                return context.fail_with(span, message, "write the fields one by one");
            }
            context.convert(value, ty).map(Value::strong)
        })?;
        Ok(operand.with_leaves(leaves))
    }

    /// `if test { then } else { otherwise }`, leaf by leaf.
    pub fn choose_item(&mut self, test: Expr, arms: [Item; 2], span: Span) -> Res<Item> {
        let (then, otherwise) = match arms {
            [Item::One(then), Item::One(otherwise)] => {
                return self.choose(test, then, otherwise, span).map(Item::One);
            }
            [then, otherwise] => (then, otherwise),
        };
        if !then.has_shape_of(&otherwise) {
            let (then, otherwise) = (then.describe(), otherwise.describe());
            return self.fail(
                span,
                format!(
                    "the arms of this `if` differ: one gives {then}, and the other {otherwise}"
                ),
            );
        }
        let test = Value::strong(test);
        let pairs = then.clone().into_leaves().into_iter().zip(otherwise.into_leaves());
        let chosen = self.each(pairs, |context, (then, otherwise)| {
            let test = context.copy(&test).expr;
            context.choose(test, then, otherwise, span)
        })?;
        Ok(then.with_leaves(chosen))
    }
}
