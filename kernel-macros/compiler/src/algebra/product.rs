//! A sum of a product, taken apart into its factors and its loops.

use crate::analysis::free_vars;
use crate::solver::Solver;
use kernel_ir::{
    Aff, Cond, Domain, Expr, ExprKind, Loop, Op, ReduceOp, Reduction, Subscript, Type, Var, Vars,
};

pub struct Product {
    pub factors: Vec<Expr>,
    /// The loops that run between limits of their own, whatever the others do.
    pub free: Vec<Loop>,
    /// The other loops, with the conditions that are not the free ones' limits.
    pub rest: Domain,
}

/// The sum that the expression is, if its arithmetic is that of real or complex numbers.
pub fn as_sum(expr: &Expr) -> Option<&Reduction> {
    let is_number = matches!(expr.ty, Type::Scalar(scalar) if scalar.is_inexact());
    match &expr.kind {
        ExprKind::Reduce(sum) if sum.op == ReduceOp::Sum && is_number && sum.body.ty == expr.ty => {
            Some(sum)
        }
        _ => None,
    }
}

fn free_loops(domain: &Domain, solver: &Solver) -> (Vec<Loop>, Domain) {
    let bound = [domain.vars(), domain.reads.iter().map(|read| read.var).collect()].concat();
    let is_free = |each: &Loop| {
        let is_other = |var: Var| var != each.var && bound.contains(&var);
        let limits =
            |other: &Loop| other.var != each.var && other.set().any_var(|var| var == each.var);
        let mut own =
            domain.cond.conjuncts().iter().filter(|cond| cond.any_var(|var| var == each.var));
        each.start.as_aff().and(each.end.as_aff()).is_some()
            && !each.set().any_var(is_other)
            && !domain.loops.iter().any(limits)
            && own.all(|cond| {
                !cond.any_var(is_other)
                    && (each.set().conjuncts().contains(cond) || solver.implies(&each.set(), cond))
            })
    };
    let (free, loops): (Vec<Loop>, Vec<Loop>) = domain.loops.iter().cloned().partition(is_free);
    let is_left = |cond: &&Cond| !cond.any_var(|var| free.iter().any(|each| each.var == var));
    let cond = Cond::all(domain.cond.conjuncts().iter().filter(is_left).cloned());
    (free, Domain { loops, cond, reads: domain.reads.clone() })
}

impl Product {
    pub fn new(sum: &Reduction, vars: &mut Vars, solver: &Solver) -> Product {
        let (free, rest) = free_loops(&sum.domain, solver);
        let mut product = Product { factors: Vec::new(), free, rest };
        product.add(&sum.body, vars, solver);
        product
    }

    fn add(&mut self, factor: &Expr, vars: &mut Vars, solver: &Solver) {
        if let ExprKind::Op(Op::Mul, parts) = &factor.kind
            && parts.iter().all(|part| part.ty == factor.ty)
        {
            return parts.iter().for_each(|part| self.add(part, vars, solver));
        }
        let reads = self.rest.reads.iter().map(|read| read.var);
        let outer = Vec::from_iter(self.loops().into_iter().chain(reads));
        let inner =
            as_sum(factor).filter(|sum| !sum.domain.set().any_var(|var| outer.contains(&var)));
        let inner = inner.map(|sum| (free_loops(&sum.domain, solver), sum.body.clone()));
        match inner {
            Some(((free, rest), mut body))
                if rest.loops.is_empty() && rest.reads.is_empty() && rest.cond.is_true() =>
            {
                // Sums side by side may bind the same index.
                for each in free {
                    let var = vars.fresh(vars.name(each.var).to_owned());
                    body.bind(&[each.var], &[var.into()]);
                    self.free.push(Loop { var, ..each });
                }
                self.add(&body, vars, solver);
            }
            _ => self.factors.push(factor.clone()),
        }
    }

    pub fn loops(&self) -> Vec<Var> {
        self.rest.loops.iter().chain(&self.free).map(|each| each.var).collect()
    }

    /// Where every free loop has an iteration.
    pub fn has_terms(&self) -> Cond {
        Cond::all(self.free.iter().filter_map(|each| Some(each.end.above(each.start.as_aff()?))))
    }
}

/// In the order of the subscripts of what it reads.
pub fn indices_of(factor: &Expr, sizes: &[Var]) -> Vec<Var> {
    let mut subscripts: Vec<&Aff> = Vec::new();
    factor.walk(&mut |expr| match &expr.kind {
        ExprKind::Load(access) => {
            subscripts.extend(access.subscripts.iter().filter_map(Subscript::known))
        }
        ExprKind::Rule(used) => subscripts.extend(&used.args),
        _ => {}
    });
    let mut indices = free_vars(factor, sizes);
    indices.sort_by_key(|var| subscripts.iter().position(|index| index.mentions(*var)));
    indices
}
