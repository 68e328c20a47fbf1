//! The rules that a tree's tables and expressions follow whatever the schedule.

use super::Outcome;
use super::explain::bug;
use crate::tree::{Holds, Space, Tree};
use kernel_ir::{
    Access, Aff, ArrayId, Bound, Cond, Expr, ExprKind, Loop, Program, RuleKey, RuleUse, Span,
    Subscript, Tag, Var,
};
use std::collections::{BTreeMap, BTreeSet};

pub fn require(holds: bool, span: Span, fault: &str) -> Outcome {
    if holds { Ok(()) } else { Err(bug(span, fault)) }
}

pub fn check(program: &Program, tree: &Tree) -> Outcome {
    let span = program.span;
    require(tree.vars.count() >= program.vars.count(), span, "variables were lost")?;
    let own = program.arrays.len();
    require(
        tree.arrays.len() >= own && tree.buffers.keys().map(|id| id.0).eq(own..tree.arrays.len()),
        span,
        "the arrays are not the program's and the buffers",
    )?;
    for (given, meant) in tree.arrays.iter().zip(&program.arrays) {
        let same = (given.ty, given.kind, &given.shape) == (meant.ty, meant.kind, &meant.shape)
            && (meant.is_temporary() || given.layout == meant.layout);
        require(same, meant.span, "an array was redeclared")?;
    }
    for id in &tree.by_value {
        let fits = program.arrays.get(id.0).is_some_and(|array| {
            array.is_read_only()
                && array.is_argument()
                && !array.is_interleaved()
                && array.shape.iter().all(|extent| extent.as_constant().is_some())
        });
        require(fits, span, "an array passed by value is not a read-only one of constant shape")?;
    }
    let mut scope = Scope::new(program, tree);
    storage(tree, &scope)?;
    scope.runs = false;
    for (id, buffer) in &tree.buffers {
        let array = &tree.arrays[id.0];
        let fits = match &buffer.holds {
            Holds::Value { params, value } => {
                let mark = scope.mark();
                params.iter().try_for_each(|param| scope.bind(*param, buffer.blame))?;
                scope.expr(value)?;
                scope.release(mark);
                value.ty == array.ty
            }
            Holds::Copy(of) => program.arrays.get(of.0).is_some_and(|of| of.ty == array.ty),
            Holds::Updates(of, _) => program.arrays.get(of.0).is_some_and(|of| {
                !of.is_temporary() && (of.ty, &of.shape) == (array.ty, &array.shape)
            }),
        };
        require(fits && array.is_temporary(), buffer.blame, "a buffer is of the wrong type")?;
    }
    let mut finished = BTreeMap::new();
    tree.buffers.keys().try_for_each(|id| acyclic(tree, *id, &mut finished))
}

fn storage(tree: &Tree, scope: &Scope) -> Outcome {
    let mut slots = BTreeMap::new();
    for (id, storage) in &tree.storage {
        let Some(array) = tree.arrays.get(id.0).filter(|array| array.is_temporary()) else {
            return Err(bug(Span::default(), "an argument was given storage"));
        };
        for extent in &storage.shape {
            scope.bound(extent, array.span)?;
            let fits = storage.space == Space::Global || extent.as_constant().is_some();
            require(fits, array.span, "storage on the chip has no constant shape")?;
        }
        let has_ring = storage.space == Space::Local && storage.exchange.is_none();
        require(
            storage.ring == 1 || has_ring && storage.ring > 1,
            array.span,
            "a ring is out of place",
        )?;
        let mut others = tree.storage.iter().filter(|(other, _)| *other != id);
        let can_swizzle = storage.swizzle == 0
            || has_ring
                && storage.padding.is_empty()
                && matches!(array.ty.bytes(), 1 | 2 | 4 | 8 | 16)
                && matches!(storage.swizzle.saturating_mul(array.ty.bytes() as i64), 32 | 64 | 128)
                && (storage.shape.last().and_then(Bound::as_constant))
                    .is_some_and(|row| row % storage.swizzle == 0)
                && others
                    .all(|(_, other)| (other.space, other.slot) != (Space::Local, storage.slot));
        require(can_swizzle, array.span, "a swizzle does not stay inside its rows")?;
        let ty = *slots.entry((storage.space, storage.slot)).or_insert(array.ty);
        let fits = storage.space == Space::Private || ty == array.ty;
        require(fits, array.span, "one slot holds two types")?;
    }
    Ok(())
}

fn acyclic(tree: &Tree, id: ArrayId, finished: &mut BTreeMap<ArrayId, bool>) -> Outcome {
    let Some(buffer) = tree.buffers.get(&id) else { return Ok(()) };
    let Holds::Value { value, .. } = &buffer.holds else { return Ok(()) };
    if let Some(done) = finished.get(&id) {
        return require(*done, buffer.blame, "a buffer is defined by itself");
    }
    finished.insert(id, false);
    let mut loaded = Vec::new();
    value.walk(&mut |expr| {
        if let ExprKind::Load(access) = &expr.kind {
            loaded.push(access.array);
        }
    });
    loaded.into_iter().try_for_each(|inner| acyclic(tree, inner, finished))?;
    finished.insert(id, true);
    Ok(())
}

/// The variables that are bound at a point of the tree.
pub struct Scope<'a> {
    program: &'a Program,
    tree: &'a Tree,
    is_bound: Vec<bool>,
    bound: Vec<Var>,
    /// Whether the expressions in hand run. Those that only name a value need no loop limits.
    runs: bool,
    closed_rules: BTreeSet<RuleKey>,
}

impl<'a> Scope<'a> {
    pub fn new(program: &'a Program, tree: &'a Tree) -> Scope<'a> {
        let mut is_bound = vec![false; tree.vars.count() as usize];
        program.sizes.iter().for_each(|size| is_bound[size.0 as usize] = true);
        Scope {
            program,
            tree,
            is_bound,
            bound: Vec::new(),
            runs: true,
            closed_rules: BTreeSet::new(),
        }
    }

    pub fn mark(&self) -> usize {
        self.bound.len()
    }

    pub fn release(&mut self, mark: usize) {
        for var in self.bound.drain(mark..) {
            self.is_bound[var.0 as usize] = false;
        }
    }

    pub fn bind(&mut self, var: Var, span: Span) -> Outcome {
        match self.is_bound.get_mut(var.0 as usize) {
            Some(is_bound @ false) => *is_bound = true,
            Some(true) => {
                return Err(bug(span, format!("`{}` is bound twice", self.tree.vars.name(var))));
            }
            None => return Err(bug(span, "a variable is not in the table")),
        }
        self.bound.push(var);
        Ok(())
    }

    fn uses(&self, each_var: impl FnOnce(&mut dyn FnMut(Var)), span: Span) -> Outcome {
        let mut free = None;
        each_var(&mut |var| {
            if !matches!(self.is_bound.get(var.0 as usize), Some(true)) {
                free = Some(var);
            }
        });
        match free {
            None => Ok(()),
            Some(var) if var.0 >= self.tree.vars.count() => {
                Err(bug(span, "a variable is not in the table"))
            }
            Some(var) => Err(bug(
                span,
                format!("`{}` is used where it is not bound", self.tree.vars.name(var)),
            )),
        }
    }

    pub fn aff(&self, aff: &Aff, span: Span) -> Outcome {
        self.uses(|visit| aff.each_var(visit), span)
    }

    pub fn cond(&self, cond: &Cond, span: Span) -> Outcome {
        self.uses(|visit| cond.each_var(visit), span)
    }

    pub fn bound(&self, bound: &Bound, span: Span) -> Outcome {
        match bound {
            Bound::Exactly(aff) => self.aff(aff, span),
            Bound::Min(parts) | Bound::Max(parts) => {
                require(!self.runs || !parts.is_empty(), span, "a limit is infinite")?;
                parts.iter().try_for_each(|part| self.bound(part, span))
            }
        }
    }

    /// Checks a sequential or vector loop and binds its variable.
    pub fn enter(&mut self, each: &Loop, span: Span) -> Outcome {
        let span = each.blame.unwrap_or(span);
        self.bound(&each.start, span)?;
        self.bound(&each.end, span)?;
        let constant = each.start.as_constant().is_some() && each.end.as_constant().is_some();
        match each.tag {
            _ if !self.runs => {}
            Tag::For => {}
            Tag::Unroll | Tag::Vector => {
                require(constant, span, "an unrolled or vector loop has no constant limits")?;
            }
            _ => return Err(bug(span, "a loop kept a tag that scheduling resolves")),
        }
        self.bind(each.var, span)
    }

    pub fn access(&mut self, access: &Access) -> Outcome {
        let span = access.span;
        let rank = match self.tree.buffers.get(&access.array).map(|buffer| &buffer.holds) {
            Some(Holds::Value { params, .. }) => {
                require(!access.is_checked(), span, "data subscripts a buffer of values")?;
                Some(params.len())
            }
            Some(Holds::Copy(of) | Holds::Updates(of, _)) => {
                self.program.arrays.get(of.0).map(|of| of.shape.len())
            }
            None => self.program.arrays.get(access.array.0).map(|array| array.shape.len()),
        };
        require(rank == Some(access.subscripts.len()), span, "an access has the wrong rank")?;
        for subscript in access.subscripts.iter().chain(&access.cell) {
            match subscript {
                Subscript::Proved(aff) => self.aff(aff, span)?,
                Subscript::Checked(expr) => self.expr(expr)?,
            }
        }
        Ok(())
    }

    pub fn expr(&mut self, expr: &Expr) -> Outcome {
        let span = expr.span;
        match &expr.kind {
            ExprKind::Literal(_) | ExprKind::Scalar(_) => Ok(()),
            ExprKind::Index(aff) => self.aff(aff, span),
            ExprKind::Holds(cond) => self.cond(cond, span),
            ExprKind::Load(access) => {
                self.access(access)?;
                require(self.tree.arrays[access.array.0].ty == expr.ty, span, "a load changes type")
            }
            ExprKind::Op(_, operands) => operands.iter().try_for_each(|each| self.expr(each)),
            ExprKind::If(parts) => parts.iter().try_for_each(|part| self.expr(part)),
            ExprKind::Reduce(reduction) => {
                let mark = self.mark();
                for read in &reduction.domain.reads {
                    self.expr(&read.value)?;
                    self.bind(read.var, span)?;
                }
                reduction.domain.loops.iter().try_for_each(|each| self.enter(each, span))?;
                self.cond(&reduction.domain.cond, span)?;
                reduction.origin.iter().try_for_each(|index| self.aff(index, span))?;
                self.expr(&reduction.body)?;
                self.release(mark);
                Ok(())
            }
            ExprKind::Rule(_) if self.runs => Err(bug(span, "a rule was not inlined")),
            ExprKind::Rule(used) => {
                let fits = used.args.len() == used.params.len() && used.body.ty == expr.ty;
                require(fits, span, "a use does not match its rule")?;
                used.args.iter().try_for_each(|arg| self.aff(arg, span))?;
                self.rule(used)
            }
        }
    }

    /// A rule's body sees nothing but its parameters and the sizes.
    fn rule(&mut self, used: &RuleUse) -> Outcome {
        if self.closed_rules.insert(used.key()) {
            let closed_rules = std::mem::take(&mut self.closed_rules);
            let mut inner =
                Scope { runs: false, closed_rules, ..Scope::new(self.program, self.tree) };
            used.params.iter().try_for_each(|param| inner.bind(*param, used.body.span))?;
            inner.expr(&used.body)?;
            self.closed_rules = inner.closed_rules;
        }
        Ok(())
    }
}
