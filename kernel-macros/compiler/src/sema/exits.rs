//! `while` and `break`. A `while` is a very long `for` that starts by leaving if its test fails.

use super::blocks::{Frame, broken};
use super::constraints::Index;
use super::context::{Context, Res};
use super::operators::negation;
use super::values::holds;
use crate::syntax::ast;
use kernel_ir::{Assignment, Cond, Expr, ExprKind, Loop, Manner, Type};

impl Context<'_> {
    pub fn while_statement(
        &mut self,
        test: &ast::Expr,
        body: &[ast::Statement],
        outer: &Frame,
    ) -> Res<()> {
        let frame = self.while_head(test, outer);
        let in_loop = || Frame { loop_depth: Some(outer.blocks.len()), ..broken(outer) };
        self.statements(body, &frame.clone().unwrap_or_else(|_| in_loop()));
        frame.map(drop)
    }

    fn while_head(&mut self, test: &ast::Expr, outer: &Frame) -> Res<Frame> {
        let (test, frame) = self.head(test, outer, "a `while`")?;
        let round = self.program.vars.fresh("round");
        let domains = &mut self.declared.domains;
        domains.indices.insert(round, Index { span: self.statement.span, ..Index::default() });
        domains.constrain(&Cond::within(round, Loop::ENDLESS), &[round]);
        self.body.rounds.push(round);
        let mut frame = self.block_frame(&frame, &[round])?;
        frame.loop_depth = Some(frame.blocks.len());
        let done = self.exit_if(negation(test.clone()), &frame);
        self.body.while_tests.push(done);
        // The test may keep a subscript inside its array.
        frame.scope.data_decides = true;
        Ok(frame)
    }

    pub fn break_statement(&mut self, frame: &Frame) -> Res<()> {
        let span = self.statement.span;
        match frame.loop_depth {
            None if frame.scope.broken => Ok(()),
            None => self.fail(span, "`break` is outside any `for` or `while`"),
            Some(depth) if depth < frame.blocks.len() => {
                let index = self.name_of(frame.domain.loops[depth].var);
                let message = format!("this `break` is under an `if` that runs over `{index}`");
                let help = format!(
                    "to end the loop for each `{index}` by itself, put it in `for {index} {{ … }}`; \
                     to end it for all at once, test `any({index}, …)` or `all({index}, …)`"
                );
                self.fail_with(span, message, help)
            }
            Some(_) => {
                self.exit_if(holds(Cond::TRUE, span), frame);
                Ok(())
            }
        }
    }

    fn exit_if(&mut self, value: Expr, frame: &Frame) -> kernel_ir::ArrayId {
        let span = self.statement.span;
        let target = self.hidden_temporary("done", Type::BOOL, frame, span);
        let done = target.array;
        let mut exit = frame.statement(vec![Assignment { target, value, atomic: None }], span);
        exit.work.manner = Manner::Exit;
        self.program.statements.push(exit);
        done
    }

    /// Makes a `while` end at once where an `if` round it fails. Only now are the guards final.
    pub fn end_skipped_whiles(&mut self) {
        for work in self.program.statements.iter_mut().map(|statement| &mut statement.work) {
            let [exit] = &mut work.assignments[..] else { continue };
            if self.body.while_tests.contains(&exit.target.array) {
                for guard in work.guards.drain(..).rev() {
                    let span = guard.span;
                    let parts = [guard, exit.value.clone(), holds(Cond::TRUE, span)];
                    exit.value = Expr { kind: ExprKind::If(parts.into()), ty: Type::BOOL, span };
                }
            }
        }
    }
}
