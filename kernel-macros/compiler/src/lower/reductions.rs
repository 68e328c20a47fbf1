//! Reductions inside an expression, as loops round an accumulator.

use super::overruns::Inside;
use super::state::Lowering;
use super::terms::{Mode, Term, domain_mentions, has_lanes};
use crate::code::{self, Expr, Id, Stmt};
use kernel_ir::{
    Cond, Domain, ExprKind, Literal, Loop, NO_POSITION, Op, ReduceOp, Reduction, Scalar, Tag, Type,
};

pub fn identity(op: ReduceOp, ty: Type) -> Expr {
    if let Type::Ranked(scalar) = ty {
        let nowhere = Expr::literal(Literal::Int(NO_POSITION.into()), Type::INDEX);
        return Expr::op(Op::Rank, [identity(op, Type::Scalar(scalar)), nowhere], ty);
    }
    let real = ty.scalar().real().widened();
    Expr::literal(op.identity(real), real).cast(ty)
}

fn accumulator_name(op: ReduceOp) -> &'static str {
    match op {
        ReduceOp::Sum => "sum",
        ReduceOp::Product => "product",
        ReduceOp::Min | ReduceOp::ArgMin => "least",
        ReduceOp::Max | ReduceOp::ArgMax => "greatest",
        ReduceOp::Any => "found",
        ReduceOp::All => "every",
        ReduceOp::Custom(_) => "so_far",
    }
}

impl Lowering<'_> {
    /// `ty` is a vector where the reduction is computed for several lanes at once.
    pub(super) fn reduce(&mut self, reduction: &Reduction, term: &Term, ty: Type) -> Expr {
        let Reduction { op, domain, .. } = reduction;
        let total = self.emit_variable(accumulator_name(*op), ty.into(), Some(identity(*op, ty)));
        let (body, reads) = term.children.split_last().expect("a reduction has a body");
        let (mut statements, ()) = self.scope(|this| {
            for (read, term) in domain.reads.iter().zip(reads) {
                this.bind_read(read.var, term);
            }
            match domain.loops.split_last() {
                Some((last, outer))
                    if this.mode == Mode::Scalar && runs_in_lanes(domain, last, ty) =>
                {
                    this.reduce_in_lanes(reduction, outer, last, body, total);
                }
                _ => this.domain(reduction, &domain.loops, domain.cond.conjuncts(), &mut |this| {
                    this.accumulate(*op, total, body);
                }),
            }
        });
        self.out.append(&mut statements);
        self.module.read(total)
    }

    /// The winner in each lane of a reduction that ranks vectors.
    pub(super) fn rank_lanes(&mut self, term: &Term, lanes: u8) -> Vec<Expr> {
        let (ExprKind::Reduce(reduction), [body]) = (&term.expr.kind, &term.children[..]) else {
            unreachable!("it ranks vectors")
        };
        let (Reduction { op, domain, .. }, ty) = (&**reduction, term.expr.ty);
        self.need(ty);
        let [values, positions, mask] =
            [ty.scalar(), Scalar::I64, Scalar::Bool].map(|scalar| Type::Vector(scalar, lanes));
        let nowhere = Expr::long(NO_POSITION).cast(positions);
        let kept = [("best", identity(*op, values)), ("position", nowhere)]
            .map(|(name, start)| self.emit_variable(name, start.ty, Some(start)));
        let [best, position] = kept.map(|id| self.module.read(id));
        let (mut statements, ()) = self.scope(|this| {
            this.domain(reduction, &domain.loops, domain.cond.conjuncts(), &mut |this| {
                this.count_copies(body.expr.span);
                let [value, at] = [(0, values), (1, positions)].map(|(part, ty)| {
                    let all = this.value(&body.children[part]).cast(ty);
                    this.named("term", all)
                });
                let test = |op, a: &Expr, b: &Expr| Expr::op(op, [a.clone(), b.clone()], mask);
                let [low, high] =
                    if *op == ReduceOp::ArgMin { [&value, &best] } else { [&best, &value] };
                let wins_tie =
                    test(Op::Eq, &value, &best).binary(Op::And, test(Op::Lt, &at, &position));
                let wins = test(Op::Lt, low, high).binary(Op::Or, wins_tie);
                let wins = this.named("wins", wins);
                for (id, new) in kept.into_iter().zip([value, at]) {
                    let (old, ty) = (this.module.read(id), new.ty);
                    this.out
                        .push(Stmt::Assign(id, Expr::op(Op::Blend, [wins.clone(), new, old], ty)));
                }
            });
        });
        self.out.append(&mut statements);
        let part = |all: &Expr, lane| Expr::op(Op::Lane(lane), [all.clone()], all.ty.scalar());
        Vec::from_iter(
            (0..lanes)
                .map(|lane| Expr::op(Op::Rank, [part(&best, lane), part(&position, lane)], ty)),
        )
    }

    fn accumulate(&mut self, op: ReduceOp, total: Id, body: &Term) {
        self.count_copies(body.expr.span);
        let so_far = self.module.read(total);
        let term = self.value(body).cast(so_far.ty);
        // After `&&` or `||`, each term of an unrolled loop would be a branch.
        let next = match term.ty == code::Ty::BOOL
            && self.frame.unrolled.is_some()
            && !self.module.for_cpu
        {
            true if op == ReduceOp::All => {
                Expr::op(Op::Blend, [so_far.clone(), term, so_far], Type::BOOL)
            }
            true if op == ReduceOp::Any => {
                Expr::op(Op::Blend, [so_far.clone(), so_far, term], Type::BOOL)
            }
            _ => so_far.binary(op.combiner(), term),
        };
        self.out.push(Stmt::Assign(total, next));
    }

    /// Nests the loops, testing each condition as far out as its variables allow.
    fn domain(
        &mut self,
        reduction: &Reduction,
        loops: &[Loop],
        conds: &[Cond],
        write: &mut dyn FnMut(&mut Self),
    ) {
        let is_inner = |cond: &Cond| cond.any_var(|var| loops.iter().any(|each| each.var == var));
        let (inner, here): (Vec<Cond>, Vec<Cond>) = conds.iter().cloned().partition(is_inner);
        let mut here = self.indices.resolve_cond(&Cond::all(here));
        if !here.is_true() && !self.pruning {
            here = self.solver.simplify(&here, &self.context());
        }
        self.guarded(here, |this| match loops.split_first() {
            Some(_) if let Some(all) = this.for_all_unrolled(loops, &inner) => {
                let (whole, ()) = this.scope(|this| {
                    this.context.push(all.clone());
                    this.domain(reduction, loops, &[], write);
                });
                let (ragged, ()) =
                    this.scope(|this| this.first_loop(reduction, loops, &inner, write));
                let test = this.test(&all);
                this.out.push(Stmt::If(test, whole, ragged));
            }
            Some(_) => this.first_loop(reduction, loops, &inner, write),
            None => write(this),
        });
    }

    fn first_loop(
        &mut self,
        reduction: &Reduction,
        loops: &[Loop],
        conds: &[Cond],
        write: &mut dyn FnMut(&mut Self),
    ) {
        self.each_unless_overrun(&loops[0], Inside::Terms(reduction), &mut |this| {
            this.domain(reduction, &loops[1..], conds, write);
        });
    }

    /// Where the conditions hold in every iteration of one unrolled loop, if they do at some sizes only.
    /// Guards would keep a GPU from having those iterations' loads under way together.
    fn for_all_unrolled(&mut self, loops: &[Loop], conds: &[Cond]) -> Option<Cond> {
        let [each @ Loop { tag: Tag::Unroll, .. }] = loops else { return None };
        let ends = [each.start.as_constant()?, each.end.as_constant()?.checked_sub(1)?];
        // A linear inequality that holds at both ends holds between them.
        let is_linear = |cond: &Cond| matches!(cond, Cond::NonNegative(value) if value.is_affine());
        let has_size = |cond: &Cond| cond.any_var(|var| self.program.sizes.contains(&var));
        if self.module.for_cpu
            || self.pruning
            || !conds.iter().all(is_linear)
            || !conds.iter().any(has_size)
        {
            return None;
        }
        let at = |end: i64| {
            Cond::all(conds.to_vec()).substitute(&|var| (var == each.var).then(|| end.into()))
        };
        let all = self.indices.resolve_cond(&Cond::all(ends.map(at)));
        Some(self.solver.simplify(&all, &self.context()))
            .filter(|all| !all.is_true() && !all.is_false())
    }

    /// Keeps a partial result in each lane of the innermost loop, and combines them at the end.
    fn reduce_in_lanes(
        &mut self,
        reduction: &Reduction,
        outer: &[Loop],
        last: &Loop,
        body: &Term,
        total: Id,
    ) {
        let (op, scalar) = (reduction.op, body.expr.ty.scalar());
        body.mark(last.var);
        let strips = self.strips(last, self.widest(body, scalar.bytes()));
        let mut partials: Vec<(u8, Id)> = Vec::new();
        for strip in strips.iter().filter(|strip| strip.lanes > 1) {
            let ty = Type::Vector(scalar, strip.lanes);
            partials.push((
                strip.lanes,
                self.emit_variable("partial", ty.into(), Some(identity(op, ty))),
            ));
        }
        self.domain(reduction, outer, reduction.domain.cond.conjuncts(), &mut |this| {
            this.each_strip(last, &strips, &mut |this, first, lanes| {
                let partial = partials.iter().find(|partial| partial.0 == lanes);
                this.in_lanes(last.var, first, lanes, |this| {
                    this.accumulate(op, partial.map_or(total, |partial| partial.1), body);
                });
            });
        });
        for (mut lanes, partial) in partials {
            let mut partial = self.module.read(partial);
            // A CPU folds a wide vector in halves, so that few additions wait for each other.
            while self.module.for_cpu && lanes > 4 {
                lanes /= 2;
                let half = |first: u8| Expr {
                    kind: code::ExprKind::Shuffle(
                        Box::new([partial.clone(), partial.clone()]),
                        (first..first + lanes).collect(),
                    ),
                    ty: Type::Vector(scalar, lanes).into(),
                };
                let folded = half(0).binary(op.combiner(), half(lanes));
                partial = self.named("folded", folded);
            }
            let lane = |lane| Expr::op(Op::Lane(lane), [partial.clone()], scalar);
            let parts: Vec<Expr> =
                [self.module.read(total)].into_iter().chain((0..lanes).map(lane)).collect();
            self.out.push(Stmt::Assign(total, Expr::op(op.combiner(), parts, scalar)));
        }
    }
}

fn runs_in_lanes(domain: &Domain, last: &Loop, ty: Type) -> bool {
    let constant = last.start.as_constant().is_some() && last.end.as_constant().is_some();
    last.tag == Tag::Vector && constant && has_lanes(ty) && !domain_mentions(domain, last.var)
}
