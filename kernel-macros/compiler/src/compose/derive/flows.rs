//! Takes a cotangent back through one expression, to the elements that it reads.

use super::activity::Activity;
use super::gather::Flow;
use super::partials::partial;
use super::products::is_symmetric;
use super::simplify::given;
use crate::compose::blocks::Nest;
use crate::compose::editor::{Editor, length, renaming};
use crate::compose::values::{add, cast, size, wide};
use kernel_ir::{
    Access, Aff, Cond, Expr, ExprKind, Reduction, Rule, RuleKey, RuleUse, Subscript, Type, Var,
};
use std::collections::BTreeMap;
use std::sync::Arc;

/// What a statement reads.
#[derive(Clone, PartialEq)]
pub enum Source {
    Array(kernel_ir::ArrayId),
    Scalar(usize),
}

pub struct Flows<'a, 'p> {
    editor: &'a mut Editor<'p>,
    activity: &'a Activity,
    /// The element that a load stands for, which may read a saved copy.
    origin: &'a dyn Fn(&Access) -> Access,
    /// What is known round the statement's own loops.
    context: &'a Cond,
    /// The guards that are the same for all of those.
    steady: Vec<Expr>,
    /// How many loops the statement or the rule in hand has.
    outer: usize,
    found: Vec<(Source, Vec<Flow>)>,
    rules: BTreeMap<RuleKey, (Arc<Rule>, Vec<Flow>)>,
}

fn join(flows: &mut Vec<Flow>, new: Flow) {
    let is_alike = |old: &&mut Flow| {
        old.subscripts == new.subscripts
            && old.nest.domain == new.nest.domain
            && old.nest.guards == new.nest.guards
    };
    match flows.iter_mut().find(is_alike) {
        Some(old) => old.value = add(old.value.clone(), new.value),
        None => flows.push(new),
    }
}

/// One over the components of a vector costs less than keeping its value would.
pub fn is_brief(reduction: &Reduction) -> bool {
    matches!(&reduction.domain.loops[..], [only] if length(only).is_some_and(|length| length <= 4))
}

fn has_own_reduction(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Rule(_) => false,
        ExprKind::Reduce(own) if !is_brief(own) => true,
        _ => expr.children().into_iter().any(has_own_reduction),
    }
}

impl<'a, 'p> Flows<'a, 'p> {
    pub fn new(
        editor: &'a mut Editor<'p>,
        activity: &'a Activity,
        origin: &'a dyn Fn(&Access) -> Access,
        context: &'a Cond,
    ) -> Flows<'a, 'p> {
        let (steady, found, rules) = Default::default();
        Flows { editor, activity, origin, context, steady, outer: 0, found, rules }
    }

    /// What `seed` adds to the cotangent of each thing that `value` reads, over a statement's own loops.
    /// `stored` is the value, if that is at hand.
    pub fn of(
        mut self,
        value: &Expr,
        stored: Option<Expr>,
        seed: Expr,
        nest: &Nest,
    ) -> Vec<(Source, Vec<Flow>)> {
        let own = nest.domain.vars();
        let is_steady =
            |guard: &&Expr| !self.editor.free_vars(guard).iter().any(|var| own.contains(var));
        self.steady = nest.guards.iter().take_while(is_steady).cloned().collect();
        self.outer = own.len();
        self.back(value, stored, seed, nest);
        // A rule is deeper than any that it uses, so all its uses have been seen.
        let depth = |rule: &Rule| {
            rule.body.fold(&mut |_, below: Vec<usize>| 1 + below.into_iter().max().unwrap_or(0))
        };
        while let Some(key) = self
            .rules
            .iter()
            .max_by_key(|(_, (rule, _))| (depth(rule), &rule.name, rule.id))
            .map(|entry| *entry.0)
        {
            if let Some((rule, flows)) = self.rules.remove(&key) {
                self.through(&rule, flows);
            }
        }
        self.found
    }

    fn is_active(&self, expr: &Expr) -> bool {
        self.activity.is_active(expr)
    }

    fn back(&mut self, expr: &Expr, stored: Option<Expr>, mut seed: Expr, nest: &Nest) {
        if !self.is_active(expr) || nest.domain.cond.is_false() {
            return;
        }
        let outer = self.outer;
        let flow = |subscripts, value| Flow { subscripts, nest: nest.clone(), value, outer };
        match &expr.kind {
            ExprKind::Load(access) => {
                let Access { array, subscripts, .. } = (self.origin)(access);
                self.reach(Source::Array(array), flow(subscripts, seed));
            }
            ExprKind::Scalar(at) => self.reach(Source::Scalar(*at), flow(Vec::new(), seed)),
            ExprKind::Reduce(_) => {
                if has_own_reduction(&seed) {
                    seed = self.editor.named("d_sum", seed);
                }
                let (own, partial) = self.editor.term_partial(expr, stored);
                let mut inner = nest.with(own.domain.loops, own.domain.cond);
                inner.domain.reads.extend(own.domain.reads);
                self.back(&own.body, None, partial.backward(seed, expr.ty), &inner);
            }
            ExprKind::Rule(used) => {
                let mut flow =
                    flow(used.args.iter().cloned().map(Subscript::Proved).collect(), seed);
                // Where data decides that a rule is used, it may have no value at the other points.
                if flow.can_gather() && nest.guards == self.steady {
                    flow.nest.guards.clear();
                    join(
                        &mut self
                            .rules
                            .entry(used.key())
                            .or_insert((used.rule.clone(), Vec::new()))
                            .1,
                        flow,
                    );
                } else {
                    let mut opened = expr.clone();
                    opened.check_inlined_size();
                    opened.open_rule();
                    self.back(&opened, None, flow.value, nest);
                }
            }
            _ => {
                // A stored value would have to be kept, but a rule costs the same as its body.
                let result = stored.filter(|own| matches!(own.kind, ExprKind::Rule(_)));
                let result = result.as_ref().unwrap_or(expr);
                for (at, operand) in expr.children().into_iter().enumerate() {
                    let Some(mut partial) =
                        self.is_active(operand).then(|| partial(expr, result, at)).flatten()
                    else {
                        continue;
                    };
                    let test = partial.only.take_if(|test| test.0.ty == Type::BOOL);
                    let inner = test.map(|(test, outcome)| given(nest, &test, outcome));
                    let seed = partial.backward(seed.clone(), operand.ty);
                    self.back(operand, None, seed, inner.as_ref().unwrap_or(nest));
                }
            }
        }
    }

    fn reach(&mut self, source: Source, flow: Flow) {
        match self.found.iter_mut().find(|known| known.0 == source) {
            Some(known) => join(&mut known.1, flow),
            None => self.found.push((source, vec![flow])),
        }
    }

    /// A rule is like an array: its cotangent is a rule that gathers from its uses, and then goes back
    /// through its body at each point that is used.
    fn through(&mut self, rule: &Arc<Rule>, mut flows: Vec<Flow>) {
        let (mut args, mut axes, mut declared) = (Vec::new(), Vec::new(), 0);
        for (at, param) in rule.params.iter().enumerate().rev() {
            let fixed = flows[0]
                .fixed(at)
                .filter(|own| flows.iter().all(|f| f.fixed(at).as_ref() == Some(own)));
            args.push(match fixed {
                Some(fixed) => {
                    flows.iter_mut().for_each(|flow| _ = flow.subscripts.remove(at));
                    (*param, fixed)
                }
                None => {
                    axes.insert(0, self.editor.fresh_like(*param));
                    declared += usize::from(at < rule.declared);
                    (*param, axes[0].into())
                }
            });
        }
        let point = Vec::from_iter(axes.iter().map(|var| Aff::from(*var)));
        let images = Vec::from_iter(flows.iter().map(|flow| self.editor.reached(flow, &point)));
        let (used, solver) = (Cond::any(images.iter().cloned()), &self.editor.solver);
        if solver.is_empty(&(self.context.clone() & used.clone())) {
            return;
        }
        let hull = self.editor.hull(&images, Cond::TRUE, &axes, self.context);
        let rest = solver.simplify(&used, &(self.context.clone() & hull.clone()));
        let cond = hull & rest;
        // The indices that it captures go outside, as they are in its statement.
        let order = [&axes[declared..], &axes[..declared]].concat();
        let loops =
            self.editor.loops(&order, &cond).expect("a rule is used at finitely many points");

        let params = Vec::from_iter(axes.iter().map(|var| self.editor.fresh_like(*var)));
        let at_params = Vec::from_iter(params.iter().map(|var| Aff::from(*var)));
        let pairs: Vec<(Var, Aff)> = axes.iter().copied().zip(at_params.iter().cloned()).collect();
        let known = self.context.clone() & cond.substitute(&renaming(&pairs));
        let ty = wide(rule.body.ty);
        let mut seed = cast(self.editor.gathered(&flows, &at_params, &known, ty), ty);
        // The uses of a symmetric rule either way round are like terms, unless a name hides them.
        if size(&seed) > 2 && !is_symmetric(rule) {
            seed = self.editor.rule(&format!("d_{}", rule.name), &params, declared, seed);
        }
        seed.bind(&params, &point);
        let mut body = rule.body.clone();
        body.substitute(&renaming(&args));
        let nest = Nest { guards: self.steady.clone(), ..Nest::TOP.with(loops, cond) };
        self.outer = axes.len();
        let used = RuleUse {
            rule: rule.clone(),
            args: args.into_iter().rev().map(|pair| pair.1).collect(),
        };
        let stored = Expr { kind: ExprKind::Rule(used.into()), ..rule.body };
        self.back(&body, Some(stored), seed, &nest);
    }
}
