//! The first walk over an expression: names, elements and the shape of the tree.

use super::context::{Context, Reported, Res, count};
use super::extremes::is_extreme;
use super::state::{Global, Local};
use super::structs::item_of;
use super::values::{Item, Value, holds, op};
use crate::diagnostics::Diagnostic;
use crate::limits;
use crate::syntax::ast::{self, BinaryOp, Comparison, ExprKind as Ast, Name};
use crate::syntax::too_deep;
use kernel_ir::{
    Access, Aff, ArrayId, Cond, DataType, Expr, ExprKind, Op, Span, Subscript, Type, Var,
};

impl<'k> Context<'k> {
    pub fn value(&mut self, expr: &ast::Expr) -> Res<Value> {
        let item = self.item(expr)?;
        self.single(item, expr.span)
    }

    pub fn single(&mut self, item: Item, span: Span) -> Res<Value> {
        match item {
            Item::One(value) => Ok(value),
            _ => {
                let (one, help) = match &item {
                    Item::Struct(of, _) => ("one value", format!("pick a field, as in `.{}`", of.members[0].name)),
                    Item::List(_) => ("one value", "pick one with a subscript; a vector has 2, 3, 4, 8 or 16 lanes of integers, `f32` or `f64`".to_owned()),
                    _ => ("one", "take them apart with `let (a, b) = …;`, or pick one with `.0`".to_owned()),
                };
                self.fail_with(
                    span,
                    format!("this gives {} where {one} is needed", item.describe()),
                    help,
                )
            }
        }
    }

    pub fn values(&mut self, exprs: &[ast::Expr]) -> Res<Vec<Value>> {
        self.each(exprs, Self::value)
    }

    pub fn item(&mut self, expr: &ast::Expr) -> Res<Item> {
        self.spend(1);
        if self.expression.depth > limits::EXPRESSION_DEPTH {
            return Err(self.report(too_deep(self.statement.span)));
        }
        self.expression.depth += 1;
        let item = match &expr.kind {
            Ast::Name(_) | Ast::Element { .. } | Ast::Field(..) | Ast::Index(..) => {
                self.path_item(expr)
            }
            Ast::Call(name, args) => self.call(name, args, expr.span),
            Ast::If(parts) => self.conditional(parts, expr.span),
            Ast::Block(lets, value) => self.value_block(lets, value),
            Ast::Tuple(parts) => self.each(parts, Self::item).map(Item::Tuple),
            Ast::List(parts) => self.list_literal(parts, expr.span),
            Ast::Repeat(_) => self.listed(expr),
            Ast::Struct { name, fields, rest } => {
                self.struct_literal(name, fields, rest.as_deref())
            }
            Ast::Typed(inner, ty) => {
                self.data_type(ty).and_then(|ty| self.item_of_type(inner, &ty))
            }
            Ast::Zeroed(ty) => self.data_type(ty).and_then(|ty| self.zero(&ty, expr.span)),
            Ast::Cast(inner, ty) if self.is_struct(&ty.text) => {
                self.named_type(ty).and_then(|ty| self.item_of_type(inner, &ty))
            }
            Ast::Negate(inner) => self.negated(inner, expr.span),
            Ast::Binary(operator, parts) => self.infix(*operator, parts, expr.span),
            _ => self.operation(expr).map(Item::One),
        };
        self.expression.depth -= 1;
        item
    }

    fn operation(&mut self, expr: &ast::Expr) -> Res<Value> {
        let span = expr.span;
        match &expr.kind {
            Ast::Int(value, suffix) => self.suffixed(Value::integer((*value).into(), span), suffix),
            Ast::Float(decimal, suffix) => {
                let value = self.decimal(*decimal, span);
                self.suffixed(value, suffix)
            }
            Ast::Bool(value) => Ok(Value::strong(holds(Cond::constant(*value), span))),
            Ast::Path(ty, name) => self.type_constant(ty, name, span),
            Ast::Not(inner) => self.value(inner).and_then(|value| self.not(value, span)),
            Ast::Compare(groups, comparisons) => self.comparisons(groups, comparisons, span),
            Ast::Cast(inner, ty) => {
                let (value, ty) = (self.value(inner), self.element_type(ty));
                let mut value = value?.on_its_own();
                value.expr.span = span;
                self.convert(value, ty?).map(Value::strong)
            }
            Ast::Whole => {
                self.fail(span, "`:` names a part of an array, which only a kernel's call takes")
            }
            Ast::Generics(_) => self.fail(span, "only a kernel takes generics"),
            Ast::Text(_) => self.fail(span, "a kernel has no strings"),
            _ => self.fail(span, "this belongs in a constraint of `domain` or `assume`"),
        }
    }

    fn negated(&mut self, inner: &ast::Expr, span: Span) -> Res<Item> {
        // The sign is part of the literal, or `-128i8` would not fit.
        if let Ast::Int(value, suffix) = &inner.kind {
            return self.suffixed(Value::integer(-i128::from(*value), span), suffix).map(Item::One);
        }
        let item = self.item(inner)?;
        self.on_each_leaf(item, inner.span, &mut |context, value| context.negate(value, span))
    }

    fn infix(&mut self, operator: BinaryOp, parts: &[ast::Expr; 2], span: Span) -> Res<Item> {
        let [left, right] = parts.each_ref().map(|part| match self.item(part)? {
            tuple @ Item::Tuple(_) => self.single(tuple, part.span).map(Item::One),
            item => Ok(item),
        });
        let mut sides = [left?, right?];
        if let [Item::One(left), Item::One(right)] = &mut sides {
            // How many ones `!0` has shows once it is shifted, so it cannot be folded yet.
            let varies = right.as_integer().is_none();
            if matches!((operator, varies), (BinaryOp::Shr, _) | (BinaryOp::Shl, true))
                && let (Ast::Not(_), Some(folded), true) =
                    (&parts[0].kind, left.as_integer(), left.weak)
            {
                let written = vec![Value::integer(!folded, span).expr];
                left.expr = op(Op::Not, written, Type::INDEX, left.expr.span);
            }
        }
        self.combine_items(operator, sides, span)
    }

    fn comparisons(
        &mut self,
        groups: &[Vec<ast::Expr>],
        comparisons: &[Comparison],
        span: Span,
    ) -> Res<Value> {
        let groups = self.each(groups, |context, group| context.values(group))?;
        let mut all: Option<Value> = None;
        for (pair, comparison) in groups.windows(2).zip(comparisons) {
            for (left, right) in
                pair[0].iter().flat_map(|left| pair[1].iter().map(move |right| (left, right)))
            {
                let (left, right) = (self.copy(left), self.copy(right));
                let test = self.compare(*comparison, left, right, span)?;
                all = Some(match all {
                    Some(earlier) => {
                        self.spend(super::context::size(&earlier.expr));
                        self.binary(BinaryOp::And, earlier, test, span)?
                    }
                    None => test,
                });
            }
        }
        all.ok_or(Reported)
    }

    fn conditional(&mut self, parts: &[ast::Expr; 3], span: Span) -> Res<Item> {
        let test = self.value(&parts[0]).and_then(|value| self.test(value));
        let (then, otherwise) = (self.item(&parts[1]), self.item(&parts[2]));
        self.choose_item(test?, [then?, otherwise?], span)
    }

    /// Its `let`s have no storage: each use of one is a copy of its value.
    fn value_block(&mut self, lets: &[ast::Let], value: &ast::Expr) -> Res<Item> {
        let outer = self.expression.lexical.values.len();
        let item =
            lets.iter().try_for_each(|each| self.value_let(each)).and_then(|()| self.item(value));
        self.expression.lexical.values.truncate(outer);
        item
    }

    fn value_let(&mut self, each: &ast::Let) -> Res<()> {
        let item = self.initialiser(each)?;
        let items = self.take_apart(item, each.bindings.len(), each.value.span)?;
        for (binding, item) in each.bindings.iter().zip(items) {
            if !binding.subscripts.is_empty() {
                return self.fail(
                    binding.name.span,
                    "an array temporary needs a `let` statement of its own",
                );
            }
            let item = self.annotated(item, binding.ty.as_ref(), each.value.span)?;
            self.expression.lexical.values.push((binding.name.text.clone(), item));
        }
        Ok(())
    }

    pub fn initialiser(&mut self, each: &ast::Let) -> Res<Item> {
        match &each.bindings[..] {
            [only] => self.item_for(&each.value, only.ty.as_ref()),
            _ => self.item(&each.value),
        }
    }

    /// Reads an expression that will be converted to `ty`.
    pub fn item_for(&mut self, expr: &ast::Expr, ty: Option<&ast::Type>) -> Res<Item> {
        if ty.is_some_and(|ty| !ty.shape.is_empty()) { self.listed(expr) } else { self.item(expr) }
    }

    /// Converts to the type that the user wrote, if any.
    pub fn annotated(&mut self, item: Item, ty: Option<&ast::Type>, span: Span) -> Res<Item> {
        let Some(ty) = ty else { return Ok(item) };
        let ty = self.data_type(ty)?;
        self.conform(item, &ty, span)
    }

    pub fn zero(&mut self, ty: &DataType, span: Span) -> Res<Item> {
        self.spend(ty.values());
        self.conform(item_of(ty, "", &mut |_, _| Value::integer(0, span)), ty, span)
    }

    /// The items for this many targets.
    pub fn take_apart(&mut self, item: Item, targets: usize, span: Span) -> Res<Vec<Item>> {
        let values = match item {
            item if targets == 1 => vec![item],
            Item::Tuple(mut parts) if parts.len() == targets + 1 && is_extreme(&parts[0]) => {
                parts.split_off(1)
            }
            Item::Tuple(parts) => parts,
            Item::One(value) => match self.value_and_position(&value) {
                Some(both) => both.map(Item::One).into(),
                None => vec![Item::One(value)],
            },
            whole => vec![whole],
        };
        if values.len() != targets {
            return self.fail(
                span,
                format!("this gives {} for {targets} targets", count(values.len(), "value")),
            );
        }
        Ok(values)
    }

    pub fn lexical_value(&self, name: &str) -> Option<&Item> {
        self.expression
            .lexical
            .values
            .iter()
            .rev()
            .find(|entry| entry.0 == name)
            .map(|entry| &entry.1)
    }

    pub fn named(&mut self, name: &Name) -> Res<Item> {
        let span = name.span;
        if let Some(item) = self.lexical_value(&name.text).cloned() {
            return Ok(match self.copy_item(&item) {
                Item::One(value) => Item::One(Value { expr: Expr { span, ..value.expr }, ..value }),
                tuple => tuple,
            });
        }
        self.check_open(name)?;
        let value = match (self.local(&name.text).cloned(), self.global(&name.text)) {
            (Some(Local::Alias(value, indices)), _) if self.expression.lexical.closed.is_none() => {
                let mut value = self.copy(&value);
                let now: Vec<Aff> = indices.iter().map(|index| self.index(*index).into()).collect();
                value.expr.bind(&indices, &now);
                value.expr.span = span;
                value
            }
            (Some(_), _) | (_, Some(Global::Array(_) | Global::Structs(_))) => {
                let access = self.element(name, None, &[], span)?;
                self.load(access)
            }
            (_, Some(Global::Integer(value))) => Value::integer(value.into(), span),
            (_, Some(Global::Const(definition))) => return self.constant(name, definition),
            (_, Some(Global::StructValue(at))) => {
                return Ok(self.copy_item(&self.declared.struct_values[at].clone()));
            }
            (_, Some(Global::Size(size))) => Value::index(size, span),
            (_, Some(Global::Index(index))) => Value::index(self.index(index), span),
            (_, Some(Global::Scalar(position))) => {
                let ty = self.program.scalars[position].ty;
                Value::strong(Expr { kind: ExprKind::Scalar(position), ty, span })
            }
            (_, Some(Global::Rule(_))) => return self.call(name, &[], span),
            (_, Some(Global::Type(_))) => {
                return self.fail(span, format!("`{}` is a type, not a value", name.text));
            }
            (None, None) => match self.bare_constant(name) {
                Some(value) => value,
                None => {
                    let text = &name.text;
                    let help = &match text.len() > 1 && !text.contains(char::is_lowercase) {
                        true => format!("a macro cannot see Rust's constants: write `const {text} = …;` inside it"),
                        false => "an index is declared in a `domain`, and a size or a value in the signature".to_owned(),
                    };
                    return Err(self.unknown(
                        name,
                        "index or value",
                        |global| !matches!(global, Global::Type(_)),
                        help,
                    ));
                }
            },
        };
        Ok(Item::One(value))
    }

    /// Functions and constants can be shared between kernels, so they see no kernel's names.
    pub fn check_open(&mut self, name: &Name) -> Res<()> {
        let Some(closed) = self.expression.lexical.closed else { return Ok(()) };
        let noun = match self.global(&name.text) {
            Some(Global::Type(_) | Global::Integer(_) | Global::Const(_)) => return Ok(()),
            Some(global) => global.noun(),
            None if self.local(&name.text).is_some() => "a temporary",
            None => return Ok(()),
        };
        let message = format!("{closed} cannot use `{}`, which is {noun} of the kernel", name.text);
        self.fail_with(name.span, message, "pass it as a parameter, or write a rule: `f(x) := …;`")
    }

    /// The variable that a declared index stands for here.
    pub fn index(&mut self, declared: Var) -> Var {
        match self.expression.bound.iter().rev().find(|pair| pair.0 == declared) {
            Some(pair) => pair.1,
            None => {
                self.statement.free.insert(declared);
                declared
            }
        }
    }

    pub fn array_named(&mut self, name: &Name) -> Res<ArrayId> {
        let text = &name.text;
        let error =
            |noun: &str| Diagnostic::error(name.span, format!("`{text}` is {noun}, not an array"));
        if self.lexical_value(text).is_some() {
            return Err(self.report(error("a single value here")));
        }
        self.check_open(name)?;
        let error = match (self.local(text), self.global(text)) {
            (Some(Local::Stored(id)), _) => return Ok(*id),
            (Some(Local::Broken), _) => return Err(Reported),
            (Some(Local::Compound(_)), _) | (None, Some(Global::Structs(_))) => Diagnostic::error(
                name.span,
                format!("this needs an array of numbers, and `{text}` has fields"),
            ),
            (Some(Local::Alias(..)), _) => error("a single value"),
            (_, Some(Global::Array(id))) => return Ok(id),
            (_, Some(Global::Rule(_))) => error("a rule").help(format!("write `{text}(…)`")),
            (_, Some(other)) => error(other.noun()),
            (None, None) => {
                let help = "an array is declared in the signature, or with `let`";
                return Err(self.unknown(
                    name,
                    "array",
                    |global| matches!(global, Global::Array(_)),
                    help,
                ));
            }
        };
        Err(self.report(error))
    }

    /// Every subscript is `Checked` until the second walk proves it.
    pub fn element(
        &mut self,
        name: &Name,
        label: Option<String>,
        subscripts: &[ast::Expr],
        span: Span,
    ) -> Res<Access> {
        let (array, written) = (self.array_named(name), self.each(subscripts, Self::subscript));
        let (array, written) = (array?, written?);
        let mut all: Vec<Expr> = self
            .implicit_point(array)
            .into_iter()
            .map(|var| Expr::index(var.into(), span))
            .collect();
        let declared = self.program.array(array);
        let rank = declared.shape.len() - all.len();
        if written.len() != rank {
            let text = &name.text;
            let message = format!(
                "`{text}` takes {}, but has {} here",
                count(rank, "subscript"),
                written.len()
            );
            let error = Diagnostic::error(span, message);
            let shape: Vec<String> =
                declared.shape.iter().map(|extent| extent.show(&self.program.vars)).collect();
            return Err(self.report(match rank {
                1.. if written.is_empty() => error.help(format!(
                    "only a call takes a whole array: name the elements, as in `{text}[{}]`",
                    Vec::from_iter(('i'..='z').take(rank).map(String::from)).join(", ")
                )),
                _ if declared.is_temporary() => {
                    error.help(format!("`{text}` takes the subscripts that its `let` has"))
                }
                0 => error.help(format!("it holds one value: write `{text}`")),
                _ => error.help(format!("its shape is [{}]", shape.join(", "))),
            }));
        }
        all.extend(written);
        let subscripts = all.into_iter().map(Subscript::Checked).collect();
        Ok(Access { array, subscripts, cell: Vec::new(), label, span })
    }

    pub fn subscript(&mut self, subscript: &ast::Expr) -> Res<Expr> {
        let value = self.value(subscript)?;
        if !matches!(value.expr.ty, Type::Scalar(scalar) if scalar.is_integer()) {
            let message = format!("a subscript is an integer, and this is {}", value.describe());
            return self.fail_with(subscript.span, message, "convert it with `as i64`");
        }
        match value.as_aff() {
            Some(aff) => Ok(Expr::index(aff, subscript.span)),
            None => self.operand(value, Type::INDEX),
        }
    }

    pub fn load(&self, access: Access) -> Value {
        let weak = self.body.temporaries.get(&access.array).is_some_and(|temporary| temporary.weak);
        let ty = self.program.array(access.array).ty;
        Value::new(Expr::load(access, ty), weak)
    }

    pub fn field(&mut self, item: Item, name: &Name, span: Span) -> Res<Item> {
        let position = name.text.parse::<usize>().ok();
        let value = match (item, position) {
            (Item::One(value), None) => value,
            (Item::Struct(of, mut fields), _) => {
                return Ok(fields.swap_remove(self.member(&of, name)?));
            }
            (Item::List(_), _) => {
                let message = format!("an array has no `.{}`", name.text);
                return self.fail_with(
                    name.span,
                    message,
                    "pick an element with a subscript: `[0]`",
                );
            }
            (item, position) => {
                let mut values = match item {
                    Item::One(value) => self
                        .value_and_position(&value)
                        .into_iter()
                        .flatten()
                        .map(Item::One)
                        .collect(),
                    tuple => tuple.into_parts(),
                };
                return match position.filter(|position| *position < values.len()) {
                    Some(position) => Ok(values.swap_remove(position)),
                    None => self.fail(name.span, format!("this has no part `.{}`", name.text)),
                };
            }
        };
        let part = self.part(&value, name)?;
        if value.expr.ty.lanes() > 1 {
            return Ok(Item::One(self.lane(&value, part, span)));
        }
        let ty = Type::Scalar(value.expr.ty.scalar().real());
        Ok(Item::One(Value::new(
            op([Op::Re, Op::Im][part], vec![value.expr], ty, span),
            value.weak,
        )))
    }

    /// The number of a vector's lane or of a complex number's part.
    pub fn part(&mut self, value: &Value, name: &Name) -> Res<usize> {
        let (ty, text) = (value.expr.ty, name.text.as_str());
        let lanes = ty.lanes();
        let (part, help) = if ty.scalar().is_complex() {
            (
                ["re", "im"].iter().position(|part| *part == text),
                "its parts are `.re` and `.im`".to_owned(),
            )
        } else if lanes > 1 {
            let numbered = text.strip_prefix('s').and_then(|digits| {
                usize::from_str_radix(digits, if digits.len() == 1 { 16 } else { 10 }).ok()
            });
            let lane = numbered.or(["x", "y", "z", "w"].iter().position(|lane| *lane == text));
            (lane.filter(|lane| *lane < lanes), format!("its lanes are `.s0` to `.s{}`", lanes - 1))
        } else {
            (None, "only vectors have lanes, and only complex numbers `.re` and `.im`".to_owned())
        };
        match part {
            Some(part) => Ok(part),
            None => {
                self.fail_with(name.span, format!("{} has no `.{text}`", value.describe()), help)
            }
        }
    }
}
