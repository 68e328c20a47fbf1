//! Assignments: plain, compound, to tuples, to lanes and atomic.

use super::blocks::Frame;
use super::context::{Context, Reported, Res};
use super::operators::operation;
use super::places::{Path, Place, Stored};
use super::state::Global;
use super::values::{Item, Value, cast, op};
use crate::diagnostics::Diagnostic;
use crate::syntax::ast::{self, BinaryOp, ExprKind as Ast, Name};
use kernel_ir::{
    Access, ArrayId, Assignment, Expr, ExprKind, Op, Scalar, Span, Type, argument_name,
};

/// An element, or one lane or part of it.
struct Target {
    access: Access,
    part: Option<usize>,
}

/// What stands on the left of an `=`.
enum Destination {
    One(Target),
    /// A struct, a tuple or an array within one.
    Several(Place),
}

pub fn assigned_name(target: &ast::Expr) -> Option<&str> {
    match &target.kind {
        Ast::Name(name) | Ast::Element { array: Name { text: name, .. }, .. } => Some(name),
        Ast::Field(whole, _) | Ast::Index(whole, _) => assigned_name(whole),
        _ => None,
    }
}

impl Context<'_> {
    pub fn assign(
        &mut self,
        targets: &[ast::Expr],
        operator: Option<BinaryOp>,
        value: &ast::Expr,
        atomic: bool,
        frame: &Frame,
    ) -> Res<()> {
        let span = self.statement.span;
        if let [target] = targets
            && let Some(expanded) = self.einsum(value, target.as_name().as_ref(), false)
        {
            let (subscripts, value) = expanded?;
            let array = target.as_name().ok_or(Reported)?;
            let target = ast::Expr {
                kind: Ast::Element { array, label: None, subscripts },
                span: target.span,
            };
            return self.assign(&[target], operator, &value, atomic, frame);
        }
        let mut assignments = match targets {
            [target] if atomic => self.atomics(target, operator, value)?,
            _ if atomic => return self.fail(span, "`atomic` updates one element, not a tuple"),
            _ => {
                let places = self.each(targets, |context, target| match &target.kind {
                    Ast::Name(name) if name == "_" && targets.len() > 1 => Ok(None),
                    _ => context.destination(target).map(Some),
                });
                let item = match places.as_deref() {
                    Ok([Some(place)]) => self.item_to_store(place, value),
                    _ => self.item(value),
                };
                let items = item.and_then(|item| self.take_apart(item, targets.len(), value.span));
                let pairs = places?
                    .into_iter()
                    .zip(items?)
                    .filter_map(|(place, item)| Some((place?, item)));
                let pairs = self.each(pairs, |context, (place, item)| {
                    context.spread(place, operator, item, value.span)
                })?;
                let pairs: Vec<_> = pairs.into_iter().flatten().collect();
                let in_part = |at: usize| {
                    pairs[at].0.part.is_some()
                        && pairs[..at]
                            .iter()
                            .any(|other| other.0.access.array == pairs[at].0.access.array)
                };
                if let Some(at) = (0..pairs.len()).find(|at| in_part(*at)) {
                    let help =
                        "assign the whole vector or complex number, or one part in each statement";
                    return self.fail_with(
                        pairs[at].0.access.span,
                        "one statement cannot assign two parts of one array",
                        help,
                    );
                }
                self.each(pairs, |context, (target, operator, value)| {
                    context.assignment(target, operator, value, span)
                })?
            }
        };
        let own = self.own_indices(frame);
        let (frame, _) = self.extended(frame, &own)?;
        self.each(&mut assignments, |context, assignment| {
            let target = context.finish_access(&mut assignment.target, true, &frame.scope);
            context.finish_root(&mut assignment.value, &frame.scope).and(target)
        })?;
        if !assignments.is_empty() {
            self.warn_of_sharing(&assignments, &own);
            self.push_statement(&frame, assignments)?;
        }
        Ok(())
    }

    fn item_to_store(&mut self, destination: &Destination, value: &ast::Expr) -> Res<Item> {
        match destination {
            Destination::Several(Place { stored: Stored::Row(..), .. }) => self.listed(value),
            _ => self.item(value),
        }
    }

    /// The elements that `destination operator= item` assigns, each with the operator that is left.
    fn spread(
        &mut self,
        destination: Destination,
        operator: Option<BinaryOp>,
        mut item: Item,
        span: Span,
    ) -> Res<Vec<(Target, Option<BinaryOp>, Value)>> {
        let place = match destination {
            Destination::One(target) => {
                return Ok(vec![(target, operator, self.single(item, span)?)]);
            }
            Destination::Several(place) => place,
        };
        if let Some(operator) = operator {
            let old = self.read(&place);
            item = self.combine_items(operator, [old, item], self.statement.span)?;
        }
        let stores = self.stores(&place, item, span)?.into_iter();
        Ok(stores.map(|(access, value)| (Target { access, part: None }, None, value)).collect())
    }

    fn destination(&mut self, target: &ast::Expr) -> Res<Destination> {
        if let Some(compound) = self.compound_of(target) {
            self.check_writable(compound.stored.arrays()[0], target.span)?;
            if let Path::Place(place) = self.path(target)? {
                let Stored::Array(id) = place.stored else {
                    return Ok(Destination::Several(place));
                };
                return Ok(Destination::One(Target {
                    access: self.access(id, &place),
                    part: None,
                }));
            }
        }
        self.plain_target(target).map(Destination::One)
    }

    fn target(&mut self, target: &ast::Expr) -> Res<Target> {
        match self.destination(target)? {
            Destination::One(target) => Ok(target),
            Destination::Several(place) => {
                let whole = self.read(&place).describe();
                self.fail(
                    target.span,
                    format!("this needs one number, and names the parts of {whole}"),
                )
            }
        }
    }

    fn plain_target(&mut self, target: &ast::Expr) -> Res<Target> {
        if let Some(name) = assigned_name(target)
            && let Some(fixed @ (Global::Const(_) | Global::StructValue(_))) = self.global(name)
        {
            return self.fail(
                target.span,
                format!("`{name}` is {}, which cannot be assigned to", fixed.noun()),
            );
        }
        let access = match &target.kind {
            Ast::Element { array, label, subscripts } => {
                self.element(array, label.clone(), subscripts, target.span)?
            }
            Ast::Name(text) => {
                let name = Name { text: text.clone(), span: target.span };
                let help = format!(
                    "declare a temporary with `let {text} = …;`, or an output in the signature"
                );
                match self.global(text) {
                    _ if self.local(text).is_some() => {}
                    Some(Global::Array(_)) => {}
                    Some(other) => {
                        return self.fail(
                            name.span,
                            format!("`{text}` is {}, which cannot be assigned to", other.noun()),
                        );
                    }
                    None => {
                        return Err(self.unknown(
                            &name,
                            "output or temporary",
                            |global| matches!(global, Global::Array(_)),
                            &help,
                        ));
                    }
                }
                self.element(&name, None, &[], target.span)?
            }
            Ast::Field(whole, name) => {
                let Target { access, part } = self.target(whole)?;
                if part.is_some() {
                    return self.fail(name.span, "a lane or a part has no parts of its own");
                }
                let part = self.part(&self.load(access.clone()), name)?;
                return Ok(Target { access, part: Some(part) });
            }
            Ast::Call(name, _) => {
                let help =
                    format!("an element is `{0}[…] = …;`, and a rule is `{0}(…) := …;`", name.text);
                return self.fail_with(target.span, "a call cannot be assigned to", help);
            }
            _ => {
                return self.fail(
                    target.span,
                    "only an element of an array or a temporary can be assigned to",
                );
            }
        };
        self.check_writable(access.array, target.span)?;
        Ok(Target { access, part: None })
    }

    fn check_writable(&mut self, array: ArrayId, span: Span) -> Res<()> {
        let array = self.program.array(array);
        if array.is_read_only() {
            let name = argument_name(&array.name);
            let message = format!("`{name}` is an input, which cannot be assigned to");
            let help = format!("to change it in place, declare it as `{name}: mut […]`");
            return self.fail_with(span, message, help);
        }
        Ok(())
    }

    fn assignment(
        &mut self,
        target: Target,
        operator: Option<BinaryOp>,
        mut value: Value,
        span: Span,
    ) -> Res<Assignment> {
        let Target { access, part } = target;
        let old = self.load(access.clone());
        let ty = old.expr.ty;
        let real = Type::Scalar(ty.scalar().real());
        let mut parts: Vec<Value> = match part {
            None => Vec::new(),
            Some(_) if ty.lanes() > 1 => {
                (0..ty.lanes()).map(|lane| self.lane(&old, lane, span)).collect()
            }
            Some(_) => [Op::Re, Op::Im]
                .map(|part| Value::strong(op(part, vec![old.expr.clone()], real, span)))
                .into(),
        };
        if let Some(operator) = operator {
            value =
                self.binary(operator, part.map_or(old, |part| parts[part].clone()), value, span)?;
        }
        let value = match part {
            None => {
                self.infer_from(access.array, &value);
                self.convert(value, ty)?
            }
            Some(part) => {
                parts[part] = Value::strong(self.convert(value, real)?);
                let build = if ty.lanes() > 1 { Op::Vector } else { Op::Complex };
                op(build, parts.into_iter().map(|part| part.expr).collect(), ty, span)
            }
        };
        Ok(Assignment { target: access, value, atomic: None })
    }

    /// An update of a struct or an array is one of each of its numbers.
    fn atomics(
        &mut self,
        target: &ast::Expr,
        operator: Option<BinaryOp>,
        value: &ast::Expr,
    ) -> Res<Vec<Assignment>> {
        if let (Some(_), Some(sign @ (BinaryOp::Add | BinaryOp::Sub))) =
            (self.compound_of(target), operator)
            && let whole @ Destination::Several(_) = self.destination(target)?
        {
            let item = self.item_to_store(&whole, value)?;
            let stores = self.spread(whole, None, item, value.span)?;
            return self.each(stores, |context, (place, _, operand)| {
                context.update(
                    place,
                    operator,
                    (operation(sign), vec![operand]),
                    [target.span, value.span],
                )
            });
        }
        self.atomic(target, operator, value).map(|update| vec![update])
    }

    pub fn atomic(
        &mut self,
        target: &ast::Expr,
        operator: Option<BinaryOp>,
        value: &ast::Expr,
    ) -> Res<Assignment> {
        let (place, operand) = (self.target(target), self.atomic_operand(operator, value));
        self.update(place?, operator, operand?, [target.span, value.span])
    }

    fn update(
        &mut self,
        Target { access, part }: Target,
        operator: Option<BinaryOp>,
        (combine, mut operands): (Op, Vec<Value>),
        [target_span, value_span]: [Span; 2],
    ) -> Res<Assignment> {
        let span = self.statement.span;
        let old = self.load(access.clone());
        let ty = old.expr.ty;
        if operator.is_none() {
            let Some(at) = operands.iter().position(|operand| same(&operand.expr, &old.expr))
            else {
                return Err(self.not_an_update());
            };
            operands.remove(at);
        }
        let mut operand = operands.remove(0);
        if part.is_some() || ty.lanes() > 1 || matches!(ty.scalar(), Scalar::Bool | Scalar::C64) {
            let message = format!("`atomic` updates a whole number of at most 64 bits, not `{ty}`");
            return self.fail(target_span, message);
        }
        let result = self.arithmetic(
            combine,
            operator.map_or("atomic", BinaryOp::symbol),
            old,
            operand.clone(),
            span,
        )?;
        self.infer_from(access.array, &result);
        if ty.scalar().is_integer() && !result.expr.ty.scalar().is_integer() {
            let message = format!(
                "an atomic update of `{ty}` takes an integer, and this is {}",
                operand.describe()
            );
            return self.fail_with(value_span, message, format!("convert it with `as {ty}`"));
        }
        // As in the plain statement, the operation is in the type that both sides meet in.
        let (own, met) = (operand.expr.ty, result.expr.ty);
        let narrowed = self.convert(operand.clone(), ty)?;
        operand = Value::strong(if result.weak || own == ty || met == ty {
            narrowed
        } else {
            let wide = self.convert(operand, met)?;
            match (ty.scalar().is_integer(), matches!(combine, Op::Min | Op::Max)) {
                // Wrapping commutes with arithmetic, and rounding keeps the order.
                (true, false) => narrowed,
                (false, true) => cast(wide, ty),
                _ => wide,
            }
        });
        if combine == Op::Sub {
            operand = self.negate(operand, span)?;
        }
        Ok(Assignment {
            target: access,
            value: operand.expr,
            atomic: Some(if combine == Op::Sub { Op::Add } else { combine }),
        })
    }

    /// The operation, and its one operand or, for `x = min(x, y)`, both.
    fn atomic_operand(
        &mut self,
        operator: Option<BinaryOp>,
        value: &ast::Expr,
    ) -> Res<(Op, Vec<Value>)> {
        use BinaryOp::{Add, BitAnd, BitOr, BitXor, Mul, Sub};
        let (combine, operands) = match (operator, &value.kind) {
            (Some(operator @ (Add | Sub | Mul | BitAnd | BitOr | BitXor)), _) => {
                (operation(operator), std::slice::from_ref(value))
            }
            (None, Ast::Binary(operator @ (Add | Mul | BitAnd | BitOr | BitXor), parts)) => {
                (operation(*operator), &parts[..])
            }
            (None, Ast::Call(name, args)) if name.text == "min" && args.len() == 2 => {
                (Op::Min, &args[..])
            }
            (None, Ast::Call(name, args)) if name.text == "max" && args.len() == 2 => {
                (Op::Max, &args[..])
            }
            _ => return Err(self.not_an_update()),
        };
        Ok((combine, self.values(operands)?))
    }

    fn not_an_update(&mut self) -> Reported {
        let error = Diagnostic::error(
            self.statement.span,
            "`atomic` needs an update whose order does not matter",
        );
        self.report(
            error.help(
                "write `+=`, `-=`, `*=`, `&=`, `|=`, `^=`, `x = min(x, …)` or `x = max(x, …)`",
            ),
        )
    }

    /// Warns where a temporary that was accumulated over an index is then read at that index.
    fn warn_of_sharing(&mut self, assignments: &[Assignment], own: &[kernel_ir::Var]) {
        let mut read = Vec::new();
        for assignment in assignments {
            assignment.value.walk(&mut |expr| {
                if let ExprKind::Load(access) = &expr.kind {
                    read.push(access);
                }
            });
        }
        for access in read {
            let Some(temporary) = self.body.temporaries.get_mut(&access.array) else { continue };
            let updated =
                assignments.iter().find(|assignment| assignment.target.array == access.array);
            let mentions = |access: &Access, index| {
                access.point().is_none_or(|point| point.iter().any(|aff| aff.mentions(index)))
            };
            if let Some(update) = updated {
                temporary
                    .accumulated_over
                    .extend(own.iter().filter(|index| !mentions(&update.target, **index)));
            } else if let Some(index) = own.iter().find(|index| {
                temporary.accumulated_over.contains(index) && !mentions(access, **index)
            }) {
                let (array, index) = (self.program.array(access.array), self.name_of(*index));
                let message = format!(
                    "there is one `{}` for all `{index}`: it is accumulated over every `{index}` before any is read",
                    array.name
                );
                let help = format!(
                    "for one each, put these statements in `for {index} {{ … }}`; for a total, write `sum({index}, …)`"
                );
                self.report(Diagnostic::warning(array.span, message).help(help));
            }
        }
    }
}

/// Whether two expressions without reductions are the same but for their spans.
fn same(a: &Expr, b: &Expr) -> bool {
    let alike = match (&a.kind, &b.kind) {
        (ExprKind::Literal(a), ExprKind::Literal(b)) => format!("{a:?}") == format!("{b:?}"),
        (ExprKind::Index(a), ExprKind::Index(b)) => a == b,
        (ExprKind::Holds(a), ExprKind::Holds(b)) => a == b,
        (ExprKind::Scalar(a), ExprKind::Scalar(b)) => a == b,
        (ExprKind::Load(a), ExprKind::Load(b)) => a.array == b.array,
        (ExprKind::Op(a, _), ExprKind::Op(b, _)) => a == b,
        (ExprKind::If(_), ExprKind::If(_)) => true,
        (ExprKind::Rule(a), ExprKind::Rule(b)) => return a.name == b.name && a.args == b.args,
        _ => false,
    };
    let (left, right) = (a.children(), b.children());
    alike
        && a.ty == b.ty
        && left.len() == right.len()
        && left.iter().zip(right).all(|(a, b)| same(a, b))
}
