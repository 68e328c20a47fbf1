//! The list of statements, and the blocks round them.

use super::context::{Context, Res};
use super::operators::negation;
use super::ranges::IndexScope;
use super::values::as_cond;
use crate::analysis::implied;
use crate::syntax::ast::{self, StatementKind};
use kernel_ir::{
    Assignment, Cond, Domain, Expr, ExprKind, Literal, Span, Statement, Type, Var, Work,
};
use std::collections::BTreeSet;

/// What the blocks round a statement give it.
#[derive(Clone)]
pub struct Frame {
    pub scope: IndexScope,
    pub domain: Domain,
    pub blocks: Vec<u32>,
    pub guards: Vec<Expr>,
    /// How many blocks there are up to the innermost `for` or `while`.
    pub loop_depth: Option<usize>,
}

impl Default for Frame {
    fn default() -> Frame {
        let domain = Domain { loops: Vec::new(), cond: Cond::TRUE, reads: Vec::new() };
        let (blocks, guards) = (Vec::new(), Vec::new());
        Frame { scope: IndexScope::default(), domain, blocks, guards, loop_depth: None }
    }
}

impl Frame {
    pub fn statement(&self, assignments: Vec<Assignment>, span: Span) -> Statement {
        let work = Work { guards: self.guards.clone(), assignments, ..Work::default() };
        Statement { blocks: self.blocks.clone(), domain: self.domain.clone(), work, span }
    }

    /// The frame for the arm of an `if` where `test` comes out as `outcome`.
    fn arm(&self, test: &Expr, outcome: bool) -> Frame {
        let mut frame = Frame { scope: self.scope.given(test, outcome), ..self.clone() };
        frame.domain.cond = frame.domain.cond & implied(test, outcome);
        if as_cond(test).is_none() {
            frame.guards.push(if outcome {
                data_part(test).clone()
            } else {
                negation(test.clone())
            });
        }
        frame
    }
}

/// `i > 0 && x` is just `x` once the domain has the first part.
fn data_part(test: &Expr) -> &Expr {
    match &test.kind {
        ExprKind::If(parts)
            if as_cond(&parts[0]).is_some()
                && matches!(parts[2].kind, ExprKind::Literal(Literal::Bool(false))) =>
        {
            &parts[1]
        }
        _ => test,
    }
}

impl<'k> Context<'k> {
    pub fn note_assigned(&mut self, statements: &'k [ast::Statement]) {
        for statement in statements {
            self.declared.temporaries.extend(declared_names(statement).map(|name| &*name.text));
            self.note_changed(statement);
            match &statement.kind {
                StatementKind::Assign { targets, .. } => self
                    .declared
                    .assigned
                    .extend(targets.iter().filter_map(super::assignments::assigned_name)),
                StatementKind::For { body, .. } | StatementKind::While { body, .. } => {
                    self.note_assigned(body)
                }
                StatementKind::Unique(inner) => self.note_assigned(std::slice::from_ref(inner)),
                StatementKind::Fetch { receiver, update } => {
                    self.declared.assigned.extend(declared_names(receiver).map(|name| &*name.text));
                    [receiver, update]
                        .into_iter()
                        .for_each(|inner| self.note_assigned(std::slice::from_ref(inner)));
                }
                StatementKind::If { then, otherwise, .. } => {
                    self.note_assigned(then);
                    self.note_assigned(otherwise);
                }
                StatementKind::Let(_)
                | StatementKind::Call(_)
                | StatementKind::GlobalBarrier
                | StatementKind::Break => {}
            }
        }
    }

    pub fn statements(&mut self, statements: &[ast::Statement], frame: &Frame) {
        for statement in statements {
            self.begin(statement.span);
            let guards: usize = frame.guards.iter().map(super::context::size).sum();
            self.spend(guards + frame.scope.known.len());
            self.messages.failed |= self.statement(statement, frame).is_err();
            self.rebind_bounds(declared_names(statement));
        }
        for name in statements.iter().flat_map(declared_names) {
            self.body.locals.get_mut(&name.text).and_then(Vec::pop);
        }
        self.rebind_bounds(statements.iter().flat_map(declared_names));
    }

    pub fn statement(&mut self, statement: &ast::Statement, frame: &Frame) -> Res<()> {
        let span = statement.span;
        if let Some(result) = self.kernel_call(statement, frame) {
            return result;
        }
        match &statement.kind {
            StatementKind::Call(call) => Err(self.not_a_kernel(call)),
            StatementKind::Assign { targets, op, value, atomic } => {
                self.assign(targets, *op, value, *atomic, frame)
            }
            StatementKind::Let(each) => self.let_statement(each, frame),
            StatementKind::For { index, descending, body } => {
                let inner = self.for_frame(index, *descending, frame);
                self.statements(body, inner.as_ref().unwrap_or(&broken(frame)));
                inner.map(drop)
            }
            StatementKind::If { test, then, otherwise } => {
                self.if_statement(test, [then, otherwise], frame)
            }
            StatementKind::While { test, body } => self.while_statement(test, body, frame),
            StatementKind::Break => self.break_statement(frame),
            StatementKind::Unique(store) => self.unique(store, frame),
            StatementKind::Fetch { receiver, update } => self.fetch(receiver, update, frame),
            StatementKind::GlobalBarrier => {
                // It does nothing but let a launch end, so it need not depend on data.
                let barrier =
                    Statement { work: Work::default(), ..frame.statement(Vec::new(), span) };
                self.program.statements.push(barrier);
                Ok(())
            }
        }
    }

    /// The indices that the statement used and no block binds, in the order of their declarations.
    pub fn own_indices(&self, frame: &Frame) -> Vec<Var> {
        self.statement
            .free
            .iter()
            .copied()
            .filter(|index| !frame.scope.indices.contains(index))
            .collect()
    }

    /// The frame with loops over `indices`, and those loops alone.
    pub fn extended(&mut self, frame: &Frame, indices: &[Var]) -> Res<(Frame, Domain)> {
        let mut frame = frame.clone();
        let mut own = self.enter_indices(&mut frame.scope, indices, self.statement.span)?;
        self.snapshot_bounds(&frame, &mut own);
        frame.domain.loops.extend(own.loops.iter().cloned());
        frame.domain.reads.extend(own.reads.iter().cloned());
        frame.domain.cond = frame.domain.cond & own.cond.clone();
        Ok((frame, own))
    }

    pub fn block_frame(&mut self, frame: &Frame, indices: &[Var]) -> Res<Frame> {
        let (mut frame, _) = self.extended(frame, indices)?;
        frame.blocks.extend(self.body.block_count..self.body.block_count + indices.len() as u32);
        self.body.block_count += indices.len() as u32;
        Ok(frame)
    }

    fn for_frame(&mut self, name: &ast::Name, descending: bool, frame: &Frame) -> Res<Frame> {
        let index = self.index_named(name)?;
        if frame.scope.indices.contains(&index) {
            return self.fail(
                name.span,
                format!("a `for` or an `if` round this already runs over `{}`", name.text),
            );
        }
        let mut frame = self.block_frame(frame, &[index])?;
        frame.domain.loops.last_mut().into_iter().for_each(|each| each.descending = descending);
        Ok(Frame { loop_depth: Some(frame.blocks.len()), ..frame })
    }

    /// The test of an `if` or a `while`, and the frame with a block for each of its free indices.
    pub fn head(&mut self, test: &ast::Expr, frame: &Frame, what: &str) -> Res<(Expr, Frame)> {
        let value = self.value(test)?;
        let mut expr = self.test(value)?;
        if expr.ty != Type::BOOL {
            let help = "use `any(…)` or `all(…)`, or choose lane by lane with `x = if … { a } else { b };`";
            return self.fail_with(
                test.span,
                format!("{what} statement cannot branch on each lane of a vector"),
                help,
            );
        }
        let frame = self.block_frame(frame, &self.own_indices(frame))?;
        self.finish_root(&mut expr, &frame.scope)?;
        Ok((expr, frame))
    }

    fn if_statement(
        &mut self,
        test: &ast::Expr,
        arms: [&[ast::Statement]; 2],
        outer: &Frame,
    ) -> Res<()> {
        let (test, frame) = self.head(test, outer, "an `if`").inspect_err(|_| {
            arms.iter().for_each(|arm| self.statements(arm, &broken(outer)));
        })?;
        let start = self.program.statements.len();
        self.statements(arms[0], &frame.arm(&test, true));
        let middle = self.program.statements.len();
        self.statements(arms[1], &frame.arm(&test, false));
        if as_cond(&test).is_some() || !self.needs_storing(&test, &frame, start) {
            return Ok(());
        }
        let target = self.hidden_temporary("condition", Type::BOOL, &frame, test.span);
        let stored = Expr::load(target.clone(), Type::BOOL);
        for (at, statement) in self.program.statements.iter_mut().enumerate().skip(start) {
            if let Some(guard) = statement.work.guards.get_mut(frame.guards.len()) {
                *guard = if at < middle { stored.clone() } else { negation(stored.clone()) };
            }
        }
        let span = test.span;
        self.program.statements.insert(
            start,
            frame.statement(vec![Assignment { target, value: test, atomic: None }], span),
        );
        Ok(())
    }

    /// Whether the statements from `start` on could not each just test the condition again.
    fn needs_storing(&self, test: &Expr, frame: &Frame, start: usize) -> bool {
        let body = &self.program.statements[start..];
        match body {
            [] => return false,
            [only] if only.domain.loops.len() == frame.domain.loops.len() => return false,
            _ => {}
        }
        let written: BTreeSet<_> = body
            .iter()
            .flat_map(|statement| &statement.work.assignments)
            .map(|each| each.target.array)
            .collect();
        let mut needed = false;
        test.walk(&mut |expr| {
            needed |= match &expr.kind {
                ExprKind::Load(access) => written.contains(&access.array),
                kind => matches!(kind, ExprKind::Reduce(_)),
            }
        });
        needed
    }
}

/// The temporaries that a statement declares.
fn declared_names(statement: &ast::Statement) -> impl Iterator<Item = &ast::Name> {
    let declaration = match &statement.kind {
        StatementKind::Fetch { receiver, .. } => &receiver.kind,
        kind => kind,
    };
    let bindings =
        if let StatementKind::Let(each) = declaration { &each.bindings[..] } else { &[] };
    bindings.iter().map(|binding| &binding.name)
}

/// For the body of a block whose head has an error, which may still have errors of its own.
pub fn broken(frame: &Frame) -> Frame {
    let mut frame = frame.clone();
    frame.scope.broken = true;
    frame
}
