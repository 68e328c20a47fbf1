//! What `#[algebraic]` allows: a sum of a product over several loops becomes a chain of shorter sums,
//! each a rule that a schedule can stage, with every factor outside the sums that it does not depend on.
//!
//! This rewrites the kernel's meaning, so the verifier cannot see a mistake here.

mod order;
mod product;

use crate::analysis::free_vars;
use crate::diagnostics::{Diagnostic, Lint};
use crate::solver::Solver;
use kernel_ir::{
    Aff, Array, Cond, Domain, Expr, ExprKind, Literal, Loop, Op, Program, ReduceOp, Reduction,
    Rule, RuleEdits, RuleUse, Type, Var, Vars,
};
use order::{Indices, Order, Search, members};
use product::{Product, as_sum, indices_of};

/// What a loop over a size is taken to run.
const UNKNOWN_LENGTH: f64 = 256.0;
/// The search takes twice as long with each further one.
const MOST_LOOPS: usize = 10;
/// A new order must save this much.
const GAIN: f64 = 1.1;

struct Algebra<'p> {
    vars: Vars,
    sizes: &'p [Var],
    arrays: &'p [Array],
    solver: Solver,
    /// The names that a new rule cannot have, and what it is named after.
    names: Vec<String>,
    stem: String,
    is_allowed: bool,
    advice: Vec<Diagnostic>,
}

/// Rewrites the sums of a kernel that allows it. For another, tells where that would halve the work.
pub fn reorder_sums(program: &mut Program) -> Vec<Diagnostic> {
    let rules = program.rules.iter().map(|rule| &rule.name);
    let mut algebra = Algebra {
        vars: program.vars.clone(),
        sizes: &program.sizes,
        arrays: &program.arrays,
        solver: Solver::new(program.facts()),
        names: program.arrays.iter().map(|array| &array.name).chain(rules).cloned().collect(),
        stem: String::new(),
        is_allowed: program.is_algebraic,
        advice: Vec::new(),
    };
    let mut edits = RuleEdits::default();
    for statement in &mut program.statements {
        let Some(first) = statement.work.assignments.first() else { continue };
        algebra.stem = program.arrays[first.target.array.0].name.clone();
        for expr in statement.work.exprs_mut() {
            algebra.visit(expr, &statement.domain.cond, &mut edits);
        }
    }
    let Algebra { vars, advice, .. } = algebra;
    if program.is_algebraic {
        program.vars = vars;
        program.tabulate_rules();
    }
    advice
}

fn product_of(factors: Vec<Expr>, like: &Expr) -> Expr {
    let with = |kind| Expr { kind, ..*like };
    let product = factors.into_iter().reduce(|a, b| with(ExprKind::Op(Op::Mul, vec![a, b])));
    product.unwrap_or_else(|| {
        let one = Expr {
            kind: ExprKind::Literal(Literal::Float(1.0)),
            ty: Type::Scalar(like.ty.scalar().real()),
            ..*like
        };
        if one.ty == like.ty { one } else { with(ExprKind::Op(Op::Cast, vec![one])) }
    })
}

impl Algebra<'_> {
    /// `context` holds wherever the expression is evaluated.
    fn visit(&mut self, expr: &mut Expr, context: &Cond, edits: &mut RuleEdits) {
        if let Some(reordered) = self.reordered(expr, context, edits) {
            *expr = reordered;
        } else if let ExprKind::Rule(used) = &mut expr.kind {
            edits.apply(used, (), |edits, rule| {
                let stem = std::mem::replace(&mut self.stem, rule.name.clone());
                self.visit(&mut rule.body, &Cond::TRUE, edits);
                self.stem = stem;
            });
        } else {
            expr.children_mut().into_iter().for_each(|child| self.visit(child, context, edits));
        }
    }

    /// The length of its loop, or else of the shortest axis that it subscripts, where those are constants.
    fn length(&self, var: Var, product: &Product) -> Option<i64> {
        let own = product.free.iter().chain(&product.rest.loops).find(|each| each.var == var);
        let mut lengths = Vec::from_iter(
            own.and_then(|each| each.end.as_constant()?.checked_sub(each.start.as_constant()?)),
        );
        for factor in &product.factors {
            factor.walk(&mut |expr| {
                let ExprKind::Load(access) = &expr.kind else { return };
                let axes = access.subscripts.iter().zip(&self.arrays[access.array.0].shape);
                let own =
                    axes.filter(|(index, _)| index.known().and_then(Aff::as_var) == Some(var));
                lengths.extend(own.filter_map(|(_, extent)| extent.as_constant()));
            });
        }
        lengths.into_iter().min().map(|length| length.max(1))
    }

    fn reordered(&mut self, expr: &Expr, context: &Cond, edits: &mut RuleEdits) -> Option<Expr> {
        let is_product = |sum: &&Reduction| {
            matches!(sum.body.kind, ExprKind::Op(Op::Mul, _)) || as_sum(&sum.body).is_some()
        };
        let mut product =
            Product::new(as_sum(expr).filter(is_product)?, &mut self.vars, &self.solver);
        let loops = product.loops();
        let each_factor =
            Vec::from_iter(product.factors.iter().map(|each| indices_of(each, self.sizes)));
        let mut indices = loops.clone();
        for var in free_vars(expr, self.sizes).iter().chain(each_factor.iter().flatten()) {
            indices.extend((!indices.contains(var)).then_some(*var));
        }
        if loops.len() > MOST_LOOPS || indices.len() >= Indices::BITS as usize {
            return None;
        }
        let set = |has: &dyn Fn(Var) -> bool| {
            (0..indices.len()).filter(|at| has(indices[*at])).fold(0, |set, at| set | 1 << at)
        };
        let factors = Vec::from_iter(each_factor.iter().map(|own| set(&|var| own.contains(&var))));
        let reads = product.rest.reads.iter().flat_map(|read| free_vars(&read.value, self.sizes));
        let reads = Vec::from_iter(reads);
        let of_rest =
            set(&|var| reads.contains(&var) || product.rest.cond.any_var(|own| own == var));
        let of_free =
            product.free.iter().map(|each| set(&|var| each.set().any_var(|own| own == var)));
        let limits = Vec::from_iter(product.rest.loops.iter().map(|_| of_rest).chain(of_free));
        let length = |var: &Var| self.length(*var, &product).map_or(UNKNOWN_LENGTH, |n| n as f64);
        let lengths = Vec::from_iter(indices.iter().map(length));
        let last = (1 << product.rest.loops.len()) - 1;
        let mut search =
            Search { lengths: &lengths, limits: &limits, last, known: Default::default() };
        let order = search.best(&factors, (1 << loops.len()) - 1);
        let terms = search.points((1 << indices.len()) - 1);

        if !self.is_allowed && 2.0 * order.terms <= terms {
            let message = format!(
                "`#[algebraic]` would make this sum with {:.0} times fewer terms",
                terms / order.terms
            );
            let help =
                "it lets the compiler use the laws of real arithmetic, which changes the rounding";
            self.advice
                .push(Diagnostic::warning(expr.span, message).help(help).named(Lint::CostlySum));
        }
        if !self.is_allowed || GAIN * order.operations > terms * factors.len() as f64 {
            return None;
        }
        product.factors.iter_mut().for_each(|factor| self.visit(factor, context, edits));
        Some(self.chain(&product, each_factor, &order, expr, context))
    }

    /// The sums of the order, each inside the next that depends on it.
    fn chain(
        &mut self,
        product: &Product,
        indices: Vec<Vec<Var>>,
        order: &Order,
        like: &Expr,
        context: &Cond,
    ) -> Expr {
        let (loops, mut factors) =
            (product.loops(), Vec::from_iter(product.factors.iter().cloned().zip(indices)));
        let mut steps = Vec::from_iter(
            order.steps.iter().map(|step| Vec::from_iter(members(*step).map(|at| loops[at]))),
        );
        let outermost = steps.pop().unwrap_or_default();
        let domain_of = |summed: &[Var]| {
            let loops = Vec::from_iter(
                product.free.iter().filter(|each| summed.contains(&each.var)).cloned(),
            );
            Domain { cond: Cond::all(loops.iter().map(Loop::set)), loops, reads: Vec::new() }
        };
        let sum = |domain: Domain, inside: Vec<(Expr, Vec<Var>)>| {
            let origin = domain.point();
            let body = product_of(inside.into_iter().map(|each| each.0).collect(), like);
            Expr {
                kind: ExprKind::Reduce(Box::new(Reduction {
                    op: ReduceOp::Sum,
                    domain,
                    origin,
                    body,
                })),
                ..*like
            }
        };
        for summed in &steps {
            let inside = Vec::from_iter(
                factors.extract_if(.., |each| each.1.iter().any(|var| summed.contains(var))),
            );
            let widest = inside
                .iter()
                .max_by_key(|each| each.1.len())
                .map_or(Vec::new(), |each| each.1.clone());
            let value = sum(domain_of(summed), inside);
            // A new index takes the place of the one that was summed, as a new axis would.
            let mut own = free_vars(&value, self.sizes);
            own.sort_by_key(|var| {
                let place = widest.iter().position(|other| other == var);
                place.or_else(|| widest.iter().position(|other| summed.contains(other)))
            });
            factors.push((self.named(value, own.clone(), product), own));
        }

        // Nothing is evaluated where the sum had no term, since its subscripts may be out of bounds there.
        let has_terms =
            self.solver.simplify(&(product.has_terms() & product.rest.cond.clone()), context);
        let stays = |each: &(Expr, Vec<Var>)| {
            !has_terms.is_true()
                || !product.rest.reads.is_empty()
                || each.1.iter().any(|var| outermost.contains(var))
        };
        let (inside, outside): (Vec<_>, Vec<_>) = factors.into_iter().partition(stays);
        let mut domain = domain_of(&outermost);
        domain.loops.extend(product.rest.loops.iter().cloned());
        domain.reads = product.rest.reads.clone();
        domain.cond = domain.cond
            & product.rest.cond.clone()
            & self
                .solver
                .simplify(&product.has_terms(), &(context.clone() & domain_of(&outermost).cond));
        product_of(
            outside.into_iter().map(|each| each.0).chain([sum(domain, inside)]).collect(),
            like,
        )
    }

    /// A use of a new rule with this value. It captures the long indices from outside the sum.
    fn named(&mut self, mut body: Expr, mut indices: Vec<Var>, product: &Product) -> Expr {
        let is_captured =
            |var: &Var| !product.loops().contains(var) && self.length(*var, product).is_none();
        indices.sort_by_key(is_captured);
        let declared = indices.iter().filter(|var| !is_captured(var)).count();
        let params = Vec::from_iter(
            indices.iter().map(|var| self.vars.fresh(self.vars.name(*var).to_owned())),
        );
        body.bind(&indices, &Vec::from_iter(params.iter().map(|var| Aff::from(*var))));
        let mut names = (1..).map(|number| format!("{}_sum{number}", self.stem));
        let name = names.find(|name| !self.names.contains(name)).unwrap_or_default();
        self.names.push(name.clone());
        let (ty, span) = (body.ty, body.span);
        let rule = Rule { id: None, name, params, declared, body }.into();
        let args = indices.into_iter().map(Aff::from).collect();
        Expr { kind: ExprKind::Rule(Box::new(RuleUse { rule, args })), ty, span }
    }
}
