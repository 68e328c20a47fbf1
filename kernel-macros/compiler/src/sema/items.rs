//! What an expression gives: one value, or several in a shape.

use super::context::{Context, Res, count, size};
use super::values::{Item, Value};
use kernel_ir::{Expr, Span};

impl Item {
    pub fn tuple(values: impl IntoIterator<Item = Value>) -> Item {
        Item::Tuple(values.into_iter().map(Item::One).collect())
    }

    /// Its single values, in the order in which they are written.
    pub fn leaves(&self) -> Vec<&Value> {
        match self {
            Item::One(value) => vec![value],
            Item::Tuple(parts) => parts.iter().flat_map(Item::leaves).collect(),
        }
    }

    pub fn into_leaves(self) -> Vec<Value> {
        match self {
            Item::One(value) => vec![value],
            Item::Tuple(parts) => parts.into_iter().flat_map(Item::into_leaves).collect(),
        }
    }

    /// Changes each leaf, in order.
    pub fn map(self, change: &mut dyn FnMut(Value) -> Value) -> Item {
        let mut each = |parts: Vec<Item>| parts.into_iter().map(|part| part.map(change)).collect();
        match self {
            Item::Tuple(parts) => Item::Tuple(each(parts)),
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
            (Item::Tuple(a), Item::Tuple(b)) => alike(a, b),
            _ => false,
        }
    }

    /// "`f32`", "2 values".
    pub fn describe(&self) -> String {
        match self {
            Item::One(value) => value.describe(),
            Item::Tuple(parts) => count(parts.len(), "value"),
        }
    }
}

impl Context<'_> {
    /// A second use of an item, which counts towards the limits.
    pub fn copy_item(&mut self, item: &Item) -> Item {
        self.spend(item.leaves().into_iter().map(|value| size(&value.expr)).sum());
        item.clone()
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
            return self.fail(span, "the arms of this `if` give different numbers of values");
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
