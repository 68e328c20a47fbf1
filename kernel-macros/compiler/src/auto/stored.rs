//! Rules that get a launch of their own, and scratch memory for all their values.

use super::axes::{SHORT, extent, is_long, outermost};
use super::draft::{Draft, Statement};
use crate::analysis::{Site, sites};
use crate::diagnostics::Result;
use crate::plan::{Plan, box_of};
use crate::transform::axes_in_memory;
use kernel_ir::{Aff, ArrayId, Domain, Expr, ExprKind, INLINED_SIZE, RuleUse, Var};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// A statement with more operations for each result, were its rules written out, repeats itself so much that
/// memory is cheaper.
const LARGE: usize = 4000;
/// Once a chain is being stored, it is divided into parts of at most this size.
const PART: usize = 200;
/// A rule of this many operations costs no more than loading its value.
const CHEAP: usize = 4;

/// Divides chains of rules that would be too costly to write out.
pub fn store_large(draft: &mut Draft) -> Result<()> {
    let before = draft.plan.arrays.len();
    let next = |plan: &Plan| {
        plan.stages.iter().find_map(|stage| {
            // The host will run the blocks' loops, which needs enough work inside them.
            let is_own_and_long = |var: &Var| {
                stage.sharing(*var).is_none() && is_long(extent(plan, &stage.domain.cond, *var))
            };
            let has_work =
                || stage.shared_loops.is_empty() || stage.domain.vars().iter().any(is_own_and_long);
            let is_costly = |expr: &&Expr| match cost(expr) {
                cost if stage.targets().any(|id| id.0 >= before) => cost > PART,
                cost => {
                    cost > LARGE
                        && (stage.scope.is_none() && has_work()
                            || expr.inlined_size() > INLINED_SIZE)
                }
            };
            stage.work.exprs().into_iter().filter(is_costly).find_map(largest_repeated)
        })
    };
    while let Some(rule) = next(&draft.plan) {
        store(draft, &rule)?;
    }
    let exprs = draft.plan.stages.iter().flat_map(|stage| stage.work.exprs());
    exprs.for_each(Expr::check_inlined_size);
    Ok(())
}

/// The operations for one result, where a window that slides over a rule counts as its terms.
fn cost(expr: &Expr) -> usize {
    expr.fold(&mut |expr, costs: Vec<usize>| {
        let own = usize::from(!matches!(expr.kind, ExprKind::Rule(_)));
        costs.into_iter().fold(own, usize::saturating_add).saturating_mul(window(expr).0)
    })
}

/// The terms of a short reduction whose indices shift the arguments of rules, with those uses.
fn window(expr: &Expr) -> (usize, Vec<&RuleUse>) {
    fn rules_in(expr: &Expr) -> Vec<&RuleUse> {
        match &expr.kind {
            ExprKind::Rule(used) => vec![used],
            _ => expr.children().into_iter().flat_map(rules_in).collect(),
        }
    }
    let ExprKind::Reduce(reduction) = &expr.kind else { return (1, Vec::new()) };
    let (uses, mut terms, mut shifted) = (rules_in(&reduction.body), 1usize, Vec::new());
    for var in reduction.domain.vars() {
        let (Some(least), Some(greatest)) = box_of(&reduction.domain.cond, var) else { continue };
        let shifts = |arg: &Aff| arg.mentions(var) && arg.terms().len() > 1;
        let count = shifted.len();
        shifted.extend(uses.iter().filter(|used| used.args.iter().any(shifts)));
        if shifted.len() > count {
            terms =
                terms.saturating_mul(greatest.saturating_sub(least).clamp(0, SHORT) as usize + 1);
        }
    }
    (terms, shifted)
}

/// Of the costly rules that are used at several points, the largest, which no other can use.
pub fn largest_repeated(expr: &Expr) -> Option<String> {
    let mut uses: Vec<&RuleUse> = Vec::new();
    expr.walk(&mut |expr| match &expr.kind {
        ExprKind::Rule(used) => uses.push(used),
        _ => uses.extend(window(expr).1),
    });
    let mut rules: BTreeMap<&str, (usize, usize, &RuleUse)> = BTreeMap::new();
    for (position, used) in uses.into_iter().enumerate() {
        rules.entry(&used.name).or_insert((0, position, used)).0 += 1;
    }
    let repeated = rules.into_values().filter(|(count, ..)| *count > 1);
    let costly =
        repeated.filter(|(.., used)| cost(&used.body) > CHEAP || !outermost(&used.body).is_empty());
    let sized = costly.map(|(_, position, used)| (cost(&used.body), Reverse(position), &used.name));
    sized.max().map(|(.., name)| name.clone())
}

fn store(draft: &mut Draft, rule: &str) -> Result<()> {
    let (order, buffer) = (axis_order(&draft.plan, rule), ArrayId(draft.plan.arrays.len()));
    draft.emit("precompute", vec![rule.into()], vec![("space", "global".into())])?;
    let plan = &draft.plan;
    let Some(at) = plan.stages.iter().position(|stage| stage.targets().any(|id| id == buffer))
    else {
        return Ok(());
    };
    let point = plan.stages[at].work.assignments[0].target.point().unwrap_or_default();
    let Some(order) = order.filter(|order| !order.is_sorted() && order.len() == point.len()) else {
        return Ok(());
    };
    let own = plan.stages[at].domain.vars();
    let loops = order.iter().flat_map(|axis| own.iter().filter(|var| point[*axis].mentions(**var)));
    let loops = Vec::from_iter(loops.map(|var| plan.vars.name(*var).to_owned()));
    let (name, stage) = (plan.name(buffer).to_owned(), Statement::at(plan, at));
    draft.order_axes(&name, &order)?;
    match loops.len() > 1 && draft.plan.stages[at].shared_loops.is_empty() {
        true => draft.prioritize(&[stage], &Vec::from_iter(loops.iter().map(String::as_str))),
        false => Ok(()),
    }
}

/// A rule's parameters from the slowest in memory to the fastest. Those that it captures go first,
/// but for one that an argument is contiguous along.
fn axis_order(plan: &Plan, name: &str) -> Option<Vec<usize>> {
    let mut found = None;
    for expr in plan.stages.iter().flat_map(|stage| stage.work.exprs()) {
        expr.walk(&mut |expr| match &expr.kind {
            ExprKind::Rule(used) if used.name == name => _ = found.get_or_insert(used),
            _ => {}
        });
    }
    let (rule, mut contiguous) = (found?, Vec::new());
    rule.body.walk(&mut |expr| {
        let ExprKind::Load(access) = &expr.kind else { return };
        let fastest = axes_in_memory(&plan.arrays[access.array.0])
            .pop()
            .filter(|_| access.subscripts.len() > 1);
        if let Some(index) = fastest.and_then(|axis| access.subscripts[axis].known()) {
            index.each_var(&mut |var| contiguous.push(plan.vars.name(var)));
        }
    });
    let mut order: Vec<usize> = (0..rule.params.len()).collect();
    order.sort_by_key(|axis| match *axis < rule.declared {
        true => 1,
        false if contiguous.contains(&plan.vars.name(rule.params[*axis])) => 2,
        false => 0,
    });
    Some(order)
}

/// Which loops count, both as a rule's cost and as what repeats it.
#[derive(Clone, Copy, PartialEq)]
pub enum Loops {
    Long,
    All,
}

/// Stores each rule with a reduction that a loop would evaluate over and over. Says if any was.
pub fn store_repeated(draft: &mut Draft, loops: Loops) -> Result<bool> {
    let before = draft.directives.len();
    while let Some(rule) = (Search { plan: &draft.plan, loops }).repeated_rule() {
        store(draft, &rule)?;
    }
    Ok(draft.directives.len() > before)
}

struct Search<'a> {
    plan: &'a Plan<'a>,
    loops: Loops,
}

impl Search<'_> {
    fn counted(&self, domain: &Domain) -> Vec<Var> {
        let mut vars = domain.vars();
        vars.retain(|var| {
            self.loops == Loops::All || is_long(extent(self.plan, &domain.cond, *var))
        });
        vars
    }

    fn repeated_rule(&self) -> Option<String> {
        let stages = self.plan.stages.iter();
        let mut free =
            stages.filter(|stage| stage.scope.is_none() && stage.shared_loops.is_empty());
        free.find_map(|stage| {
            let mut outer = self.counted(&stage.domain);
            stage.work.exprs().into_iter().find_map(|expr| self.find(expr, &mut outer))
        })
    }

    /// Whether a long sum of the rule is one product of a chain, with about as many values as an
    /// input that it reads.
    fn is_step_of_chain(&self, rule: &RuleUse, outer: &[Var]) -> bool {
        let sums = self.plan.stages.iter().flat_map(|stage| stage.domains().into_iter().skip(1));
        let terms = Vec::from_iter(sums.flat_map(Domain::vars).filter(|var| outer.contains(var)));
        let is_large = |site: &Site| {
            let has = |param: &&Var| {
                site.access
                    .subscripts
                    .iter()
                    .any(|at| at.known().is_some_and(|at| at.mentions(**param)))
            };
            rule.params.iter().filter(has).count() >= rule.params.len().saturating_sub(1).max(2)
        };
        self.plan.program.is_algebraic
            && rule.args.iter().any(|arg| arg.any_var(|var| terms.contains(&var)))
            && sites(&rule.body).iter().any(is_large)
    }

    fn find(&self, expr: &Expr, outer: &mut Vec<Var>) -> Option<String> {
        let outside = outer.len();
        match &expr.kind {
            ExprKind::Rule(rule) => {
                let mut heavy = false;
                rule.body.walk(&mut |inner| {
                    let ExprKind::Reduce(reduction) = &inner.kind else { return };
                    heavy |= !self.counted(&reduction.domain).is_empty();
                });
                let repeats =
                    outer.iter().any(|var| !rule.args.iter().any(|arg| arg.mentions(*var)));
                if !heavy || repeats || self.is_step_of_chain(rule, outer) {
                    return heavy.then(|| rule.name.clone());
                }
                let pairs = rule.params.iter().zip(&rule.args);
                let moving = pairs.filter(|(_, arg)| arg.any_var(|var| outer.contains(&var)));
                return self.find(&rule.body, &mut moving.map(|(param, _)| *param).collect());
            }
            ExprKind::Reduce(reduction) => outer.extend(self.counted(&reduction.domain)),
            _ => {}
        }
        let found = expr.children().into_iter().find_map(|child| self.find(child, outer));
        outer.truncate(outside);
        found
    }
}
