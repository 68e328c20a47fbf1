//! Whether matrix instructions can make a contraction, and along which loops.

use super::accesses::written_out;
use super::axes::outermost;
use super::products::Product;
use super::survey::Survey;
use crate::analysis::sites;
use crate::plan::Plan;
use crate::tree::narrow;
use kernel_ir::{Expr, ExprKind, MatrixInstruction, Op, ReduceOp, Subscript, Var};

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Rows,
    Columns,
    /// Both factors move with it, or neither does.
    Batch,
    /// The same, and the terms depend on it, so that a group takes just one iteration.
    Part,
}

pub struct Matrices {
    pub instruction: &'static MatrixInstruction,
    /// For each of the product's parallel loops.
    pub sides: Vec<Side>,
    /// The positions of the loops that a subgroup's work items lie along.
    pub rows: usize,
    pub columns: usize,
    /// That of the loop of terms that the instructions run.
    pub terms: usize,
    /// Whether both factors are just loaded.
    pub has_plain_factors: bool,
}

fn moves(factor: &Expr, var: Var) -> bool {
    let mut places = sites(factor).into_iter().flat_map(|site| &site.access.subscripts);
    places.any(|place| Subscript::known(place).is_none_or(|index| index.mentions(var)))
}

impl Matrices {
    pub fn find(plan: &Plan, survey: &Survey, product: &Product) -> Option<Matrices> {
        let [statement] = survey.statements[..] else { return None };
        let work = written_out(plan, statement.stage(plan));
        let sums = Vec::from_iter(work.exprs().into_iter().flat_map(outermost));
        let [(sum, ty)] = sums[..] else { return None };
        let ExprKind::Op(Op::Mul, factors) = &sum.body.kind else { return None };
        let [a, b] = &factors[..] else { return None };
        let has_types = |each: &&MatrixInstruction| {
            (each.sum, each.operand) == (ty.scalar().real(), narrow(a).ty.scalar().real())
                && (plan.program.allows_tf32 || !each.is_tf32)
                && i64::from(each.generation) <= survey.machine.matrix_generation
        };
        let instruction = MatrixInstruction::ALL.iter().find(has_types)?;
        let is_plain = sum.op == ReduceOp::Sum
            && narrow(a).ty == narrow(b).ty
            && ty.lanes() == 1
            && product.nested_points == 1
            && !sum.body.may_fault()
            && product.operands.iter().all(|operand| product.can_stage(survey, operand));
        let moving = |at: usize| [a, b].map(|factor| moves(factor, product.axes[at].var));
        let bounds = |at: usize| sum.domain.cond.any_var(|var| var == product.axes[at].var);
        // Terms that depend on a row or a column would leave work items out.
        let is_box =
            (0..product.axes.len()).all(|at| !bounds(at) || moving(at)[0] == moving(at)[1]);
        let is_wide =
            |at: &usize| product.axes[*at].typical > 4 && moving(*at)[0] != moving(*at)[1];
        let columns = (0..product.axes.len()).find(is_wide).filter(|_| is_plain && is_box)?;
        let side = |at: usize| match moving(at) {
            _ if bounds(at) => Side::Part,
            [left, right] if left == right => Side::Batch,
            own if own == moving(columns) => Side::Columns,
            _ => Side::Rows,
        };
        let sides = Vec::from_iter((0..product.axes.len()).map(side));
        let rows = (0..sides.len()).filter(is_wide).find(|at| sides[*at] == Side::Rows)?;
        let fill = |at: &usize| product.sum.axes[*at].typical.min(instruction.terms);
        let terms = (0..product.sum.axes.len()).max_by_key(fill)?;
        let has_plain_factors =
            factors.iter().all(|own| matches!(narrow(own).kind, ExprKind::Load(_)));
        Some(Matrices { instruction, sides, rows, columns, terms, has_plain_factors })
    }

    /// The work items of one subgroup that lie along a loop.
    pub fn lanes(&self, at: usize) -> i64 {
        match at {
            _ if at == self.columns => MatrixInstruction::LANES[0],
            _ if at == self.rows => MatrixInstruction::LANES[1],
            _ => 1,
        }
    }

    /// The work items along a loop of this length, and the results of each.
    pub fn choices(&self, at: usize, length: i64, is_exact: bool) -> Vec<[i64; 2]> {
        let (lanes, step) = (self.lanes(at), if at == self.columns { 2 } else { 1 });
        let most = match self.sides[at] {
            Side::Part => return vec![[1, 1]],
            Side::Batch => 1,
            _ => 8 * step,
        };
        let mut choices = Vec::new();
        for items in [1, 2, 4, 8].map(|subgroups| subgroups * lanes) {
            let whole = ((length - 1) / (items * step) + 1) * step;
            let is_even =
                |results: &i64| results.count_ones() == 1 || is_exact && whole % results == 0;
            let all = (step..=whole.min(most)).step_by(step as usize).filter(is_even);
            choices.extend(
                all.map(|results| [items, results])
                    .filter(|_| items == lanes || items * step <= length),
            );
        }
        choices
    }
}
