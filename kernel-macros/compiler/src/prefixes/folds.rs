//! Writes out as a plain loop each `reduce` that is left, and each reduction round one.

use super::find::{Place, each_reduction, is_fold, open_rules, whole_value};
use super::operator::{Operator, choose, either};
use super::{Frame, Rewriter};
use kernel_ir::{Aff, Expr, ExprKind, Reduction, Statement, Type};

pub fn holds_fold(statement: &Statement) -> bool {
    statement.work.exprs().into_iter().any(is_fold)
}

impl Rewriter {
    pub(super) fn write_out_folds(&mut self) {
        while let Some(at) = self.program.statements.iter().position(holds_fold) {
            let mut statement = self.program.statements[at].clone();
            open_rules(&mut statement, &is_fold);
            let Statement { blocks, domain, span, .. } = statement.clone();
            let frame = self.shared(Frame { blocks, domain, guards: Vec::new(), span });
            let (mut before, mut done) = (Vec::new(), Vec::<(Expr, Place, Vec<Expr>)>::new());
            each_reduction(&mut statement, &mut |expr, place| {
                if let (true, ExprKind::Reduce(reduction)) = (is_fold(expr), &expr.kind) {
                    let key = whole_value(reduction);
                    let known =
                        done.iter().position(|(other, own, _)| *other == key && own == place);
                    if known.is_none() {
                        done.push((
                            key,
                            place.clone(),
                            self.fold(&frame, reduction, place, &mut before),
                        ));
                    }
                    let part = reduction.op.part();
                    *expr = done[known.unwrap_or(done.len() - 1)].2[part].clone();
                }
                false
            });
            before.push(Statement { blocks: frame.blocks, ..statement });
            self.program.statements.splice(at..=at, before);
        }
    }

    /// Adds the statements that compute the reduction at each point of the frame, and gives its parts.
    fn fold(
        &mut self,
        frame: &Frame,
        reduction: &Reduction,
        place: &Place,
        out: &mut Vec<Statement>,
    ) -> Vec<Expr> {
        let (operator, point, span) = (Operator::of(reduction), frame.point(), frame.span);
        let name = self.program.vars.name(reduction.domain.loops[0].var).to_owned();
        let mut domain = reduction.domain.clone();
        // A statement's bounds are read whatever its guards, and must not change.
        for read in &mut domain.reads {
            let zero = Expr::index(Aff::ZERO, span);
            let guarded = place.guards.iter().rfold(read.value.clone(), |value, guard| {
                choose(guard.clone(), value, zero.clone())
            });
            let reached = self.solver.simplify(&place.domain.cond, &frame.domain.cond);
            let bound = self.temporaries(
                &format!("{name}_bound"),
                &[Type::INDEX],
                &frame.domain.loops,
                span,
            );
            out.push(frame.store(&bound, &point, either(&reached, vec![guarded], &[zero])));
            read.value = self.loads(&bound, &point, span).remove(0);
        }
        let arrays = self.temporaries(
            &format!("{name}_so_far"),
            &operator.types(),
            &frame.domain.loops,
            span,
        );
        let so_far = self.loads(&arrays, &point, span);
        let Place { domain, guards } = place.inside(&domain);
        out.push(frame.store(&arrays, &point, operator.identity.clone()));
        out.push(Frame { domain, guards, ..frame.clone() }.store(
            &arrays,
            &point,
            operator.combine(&so_far, reduction.parts()[1]),
        ));
        so_far
    }
}
