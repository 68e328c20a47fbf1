//! Arrays that are values, such as a constant's or a field's, and subscripts of them.

use super::context::{Context, Reported, Res, count};
use super::state::Global;
use super::values::{Item, Kind, Value, has_vectors};
use crate::syntax::ast::{self, Comparison, ExprKind as Ast, Name};
use kernel_ir::{Expr, ExprKind, Scalar, Span, Subscript, Type};

fn constant_of(subscript: &Expr) -> Option<i128> {
    Value::strong(subscript.clone()).as_integer()
}

impl Context<'_> {
    /// Reads an expression where an array is expected. A list then never becomes a vector, and an
    /// array's name with too few subscripts stands for the rest.
    pub fn listed(&mut self, expr: &ast::Expr) -> Res<Item> {
        match &expr.kind {
            Ast::List(parts) => {
                let parts = self.each(parts, Self::listed)?;
                self.list(parts, expr.span)
            }
            Ast::Repeat(parts) => {
                let (element, len) = (self.listed(&parts[0]), self.length(&parts[1]));
                let (element, len) = (element?, len?);
                Ok(Item::List((0..len).map(|_| self.copy_item(&element)).collect()))
            }
            _ => match (expr.as_name().and_then(|name| self.constant_named(&name)), expr) {
                (Some(item), _) => Ok(self.copy_item(&*item?)),
                _ => self.rows(expr).unwrap_or_else(|| self.item(expr)),
            },
        }
    }

    /// `[a, b, c]` is a vector if it can be one, and else an array.
    pub fn list_literal(&mut self, parts: &[ast::Expr], span: Span) -> Res<Item> {
        let is_list = |part: &ast::Expr| matches!(part.kind, Ast::List(_) | Ast::Repeat(_));
        let parts = self.each(parts, |context, part| match is_list(part) {
            true => context.listed(part),
            false => context.item(part),
        })?;
        match self.as_vector(Item::List(parts), None, span)? {
            Item::List(parts) => self.list(parts, span),
            vector => Ok(vector),
        }
    }

    /// The vector of these values, if there is such a type; else the item as it is.
    pub fn as_vector(&mut self, item: Item, lane: Option<Scalar>, span: Span) -> Res<Item> {
        let is_lane = |part: &Item| match part {
            Item::One(value) => {
                has_vectors(value.kind().arithmetic().ty.scalar()) && value.expr.ty.lanes() == 1
            }
            _ => false,
        };
        match &item {
            Item::List(parts)
                if [2, 3, 4, 8, 16].contains(&parts.len()) && parts.iter().all(is_lane) =>
            {
                self.vector(item.into_leaves(), lane, span).map(Item::One)
            }
            _ => Ok(item),
        }
    }

    /// A vector's lanes as an array, and any other item as it is.
    pub fn as_list(&mut self, item: Item, span: Span) -> Item {
        match item {
            Item::One(vector) if vector.expr.ty.lanes() > 1 => {
                let lanes = 0..vector.expr.ty.lanes();
                Item::List(lanes.map(|lane| Item::One(self.lane(&vector, lane, span))).collect())
            }
            other => other,
        }
    }

    /// An array of these elements, in the type that they meet in.
    pub fn list(&mut self, parts: Vec<Item>, span: Span) -> Res<Item> {
        let Some(mut first) = parts.first() else {
            return self.fail(span, "an array has at least one element");
        };
        if let Some(other) = parts.iter().find(|part| !part.has_shape_of(first)) {
            let (first, other) = (first.describe(), other.describe());
            return self.fail(
                span,
                format!("the elements of an array are alike, and this has {first} and {other}"),
            );
        }
        while let Item::List(inner) = first {
            first = &inner[0];
        }
        let width = first.leaves().len();
        let list = Item::List(parts);
        let leaves = list.clone().into_leaves();
        let kinds = self.each(0..width, |context, at| {
            let column = Vec::from_iter(leaves[at..].iter().step_by(width).cloned());
            let is_huge = |value: &Value| value.as_integer() > Some(i64::MAX.into());
            Ok(match context.common(&column, span)? {
                Kind { ty: Type::INDEX, weak: true } if column.iter().any(is_huge) => {
                    Kind { ty: Type::Scalar(Scalar::U64), weak: false }
                }
                kind => kind,
            })
        })?;
        let leaves = self
            .each(leaves.into_iter().zip(kinds.iter().cycle()), |context, (value, kind)| {
                Ok(Value::new(context.promote(value, *kind)?, kind.weak))
            })?;
        Ok(list.with_leaves(leaves))
    }

    /// `name[subscripts]`, or `None` if the name stands for storage or for nothing.
    pub fn element_of_value(
        &mut self,
        name: &Name,
        subscripts: &[ast::Expr],
        span: Span,
    ) -> Option<Res<Item>> {
        let item = match (self.lexical_value(&name.text), self.global(&name.text)) {
            (Some(item), _) => Ok(item.clone().into()),
            (_, Some(Global::Const(_))) => self.constant_named(name)?,
            _ if self.is_vector_temporary(name) => self.named(name).map(Into::into),
            _ => return None,
        };
        if item
            .as_deref()
            .is_ok_and(|item| matches!(item, Item::One(value) if value.expr.ty.lanes() == 1))
        {
            return None;
        }
        let subscripts = self.each(subscripts, Self::subscript);
        Some(item.and_then(|item| self.subscripted(&name.text, &item, &subscripts?, span)))
    }

    pub fn subscripted(
        &mut self,
        name: &str,
        item: &Item,
        subscripts: &[Expr],
        span: Span,
    ) -> Res<Item> {
        let lanes;
        let mut cells = vec![item];
        if let Item::One(_) = item {
            lanes = self.as_list(item.clone(), span);
            cells = vec![&lanes];
        }
        // The subscripts that are not constants, with their extents.
        let mut axes: Vec<(Expr, usize)> = Vec::new();
        for (taken, subscript) in subscripts.iter().enumerate() {
            let Item::List(parts) = cells[0] else {
                let (taken, given) = (count(taken, "subscript"), subscripts.len());
                return self.fail(span, format!("`{name}` takes {taken}, but has {given} here"));
            };
            let len = parts.len();
            cells = match constant_of(subscript) {
                Some(at) if (0..len as i128).contains(&at) => {
                    cells.into_iter().map(|cell| &cell.parts()[at as usize]).collect()
                }
                Some(at) => {
                    let message = format!(
                        "this subscript is outside `{name}`: it is {at}, and the extent is {len}"
                    );
                    return self.fail(subscript.span, message);
                }
                None => {
                    axes.push((subscript.clone(), len));
                    cells.into_iter().flat_map(Item::parts).collect()
                }
            };
        }
        let leaves: Vec<Vec<&Value>> = cells.iter().map(|cell| cell.leaves()).collect();
        let chosen = self.each(0..leaves[0].len(), |context, at| {
            let column: Vec<&Value> = leaves.iter().map(|cell| cell[at]).collect();
            let value = context.select(name, &column, &axes, span)?;
            // Whatever the subscripts, an integer has one type.
            let weak = value.weak && !value.expr.ty.scalar().is_integer();
            Ok(Value::new(Expr { span, ..value.expr }, weak))
        })?;
        Ok(cells[0].with_leaves(chosen))
    }

    /// One of `values`, which are in row-major order.
    fn select(
        &mut self,
        name: &str,
        values: &[&Value],
        axes: &[(Expr, usize)],
        span: Span,
    ) -> Res<Value> {
        let Some(((subscript, len), inner)) = axes.split_first() else {
            return Ok(self.copy(values[0]));
        };
        if let Some(looked_up) = self.look_up(name, values, axes, span) {
            return looked_up;
        }
        let rows = self.each(values.chunks(values.len() / len), |context, row| {
            context.select(name, row, inner, span)
        })?;
        if let Some(load) = self.as_one_load(&rows, subscript) {
            return Ok(load);
        }
        let position = self.checked_position(name, subscript, *len);
        let mut rows = rows.into_iter().enumerate().rev();
        let last = rows.next().ok_or(Reported)?.1;
        rows.try_fold(last, |otherwise, (at, then)| {
            let (position, at) = (self.copy(&position), Value::integer(at as i128, span));
            let test = self.compare(Comparison::Eq, position, at, span)?;
            self.choose(test.expr, then, otherwise, span)
        })
    }

    /// `a[i, subscript]`, if the values are `a[i, 0]`, `a[i, 1]` and so on to the end of that axis.
    fn as_one_load(&self, values: &[Value], subscript: &Expr) -> Option<Value> {
        let access = |value: &Value| match &value.expr.kind {
            ExprKind::Load(access) => Some(access.clone()),
            _ => None,
        };
        let accesses: Vec<_> = values.iter().map(access).collect::<Option<_>>()?;
        let (first, last) = (accesses.first()?, accesses.last()?);
        let axis = first.subscripts.iter().zip(&last.subscripts).position(|(a, b)| a != b)?;
        let extent = self.program.array(first.array).shape[axis].as_constant()?;
        let is_in_turn = |(at, access): (usize, &kernel_ir::Access)| {
            let mut pairs = access.subscripts.iter().zip(&first.subscripts).enumerate();
            access.array == first.array
                && access.subscripts[axis].known() == Some(&(at as i64).into())
                && pairs.all(|(other, (a, b))| other == axis || a == b)
        };
        (extent == values.len() as i64 && accesses.iter().enumerate().all(is_in_turn)).then(|| {
            let mut access = first.clone();
            access.subscripts[axis] = Subscript::Checked(subscript.clone());
            Value::new(Expr::load(access, values[0].expr.ty), values[0].weak)
        })
    }
}
