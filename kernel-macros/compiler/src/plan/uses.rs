//! Finding and replacing the uses of a rule or an array, through the rules round them.

use super::{Plan, Stage};
use crate::analysis::implied;
use crate::tree::Space;
use kernel_ir::{
    Access, Aff, ArrayId, Cond, Expr, ExprKind, INLINED_SIZE, Loop, Rule, RuleKey, Span, Subscript,
    Var, too_many_uses,
};
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Rule(String),
    /// With a label, only the accesses that carry it.
    Array(ArrayId, Option<String>),
}

/// One use, in terms of its stage's own variables.
#[derive(Clone, Debug)]
pub struct Use {
    pub stage: usize,
    /// Its place among the stage's uses, in the order that they are found.
    pub ordinal: usize,
    /// Which of the sources that were asked for it is.
    pub source: usize,
    /// If it is a use of a rule.
    pub rule: Option<Arc<Rule>>,
    /// The global buffers that the rule reads.
    pub copies: Vec<ArrayId>,
    pub point: Vec<Aff>,
    pub cond: Cond,
    /// The stage's loops, then those of the reductions round the use.
    pub loops: Vec<Loop>,
    /// Whether data also decides if it happens.
    pub conditional: bool,
    pub writes: bool,
    pub span: Span,
}

impl Source {
    pub fn selects(&self, access: &Access) -> bool {
        matches!(self, Source::Array(array, label)
            if *array == access.array && (label.is_none() || *label == access.label))
            && !access.is_checked()
    }

    fn matches(&self, expr: &Expr) -> bool {
        match (&expr.kind, self) {
            (ExprKind::Rule(rule), Source::Rule(name)) => rule.name == *name,
            (ExprKind::Load(access), _) => self.selects(access),
            _ => false,
        }
    }
}

/// The rules of a stage that have a use of a source somewhere inside. No search enters the others.
fn holders(stage: &Stage, sources: &[Source]) -> BTreeMap<RuleKey, Arc<Rule>> {
    let mut found = BTreeMap::new();
    for expr in stage.work.exprs() {
        expr.fold(&mut |expr, inside: Vec<bool>| {
            if let (ExprKind::Rule(used), [true]) = (&expr.kind, &inside[..]) {
                found.insert(used.key(), used.rule.clone());
            }
            inside.contains(&true) || sources.iter().any(|source| source.matches(expr))
        });
    }
    found
}

/// The arguments of a rule or the subscripts of a load, as they stand in the expression.
pub fn point_of(expr: &Expr) -> Vec<Aff> {
    match &expr.kind {
        ExprKind::Rule(rule) => rule.args.clone(),
        ExprKind::Load(access) => known(access),
        _ => Vec::new(),
    }
}

fn known(access: &Access) -> Vec<Aff> {
    access.subscripts.iter().filter_map(Subscript::known).cloned().collect()
}

impl Plan<'_> {
    /// The reads in the given stages.
    pub fn reads(&self, stages: &[usize], sources: &[Source]) -> Vec<Use> {
        let mut found = Vec::new();
        for &at in stages {
            let stage = &self.stages[at];
            let mut walk = Walk::new(at, stage, sources);
            for (position, expr) in stage.work.exprs().into_iter().enumerate() {
                walk.visit(expr, position.min(stage.work.guards.len()) > 0);
            }
            found.extend(walk.found);
        }
        let is_copy = |id: &ArrayId| {
            self.buffers.contains_key(id)
                && self.spaces.get(id).is_some_and(|own| own.0 == Space::Global)
        };
        for Use { rule, copies, .. } in found.iter_mut().filter(|_| !self.spaces.is_empty()) {
            rule.iter().for_each(|rule| {
                rule.body.walk(&mut |expr| match &expr.kind {
                    ExprKind::Load(access) if is_copy(&access.array) => copies.push(access.array),
                    _ => {}
                })
            });
        }
        found
    }

    /// The stores in the given stages; each one's `ordinal` is its assignment's position.
    pub fn writes(&self, stages: &[usize], source: &Source) -> Vec<Use> {
        let mut found = Vec::new();
        for &at in stages {
            let Stage { work, domain, .. } = &self.stages[at];
            for (ordinal, assignment) in work.assignments.iter().enumerate() {
                if source.selects(&assignment.target) {
                    found.push(Use {
                        stage: at,
                        ordinal,
                        source: 0,
                        rule: None,
                        copies: Vec::new(),
                        point: known(&assignment.target),
                        cond: domain.cond.clone(),
                        loops: domain.loops.clone(),
                        conditional: !work.guards.is_empty(),
                        writes: true,
                        span: assignment.target.span,
                    });
                }
            }
        }
        found
    }

    /// Visits the expression of each of a stage's reads, with its `ordinal`.
    pub fn each_read_mut(
        &mut self,
        stage: usize,
        sources: &[Source],
        visit: &mut dyn FnMut(usize, &mut Expr),
    ) {
        fn descend(expr: &mut Expr, look: &mut dyn FnMut(&mut Expr) -> bool) {
            match (look(expr), &mut expr.kind) {
                (false, _) => {}
                // A loop's limit is always read from the input itself.
                (true, ExprKind::Reduce(reduction)) => descend(&mut reduction.body, look),
                _ => expr.children_mut().into_iter().for_each(|child| descend(child, look)),
            }
        }
        let (holders, mut count) = (holders(&self.stages[stage], sources), 0);
        for expr in self.stages[stage].work.exprs_mut() {
            descend(expr, &mut |expr| {
                if sources.iter().any(|source| source.matches(expr)) {
                    visit(count, expr);
                    count += 1;
                    return false;
                }
                !matches!(&expr.kind, ExprKind::Rule(used) if !holders.contains_key(&used.key()))
            });
        }
    }
}

struct Walk<'a> {
    stage: usize,
    sources: &'a [Source],
    holders: BTreeMap<RuleKey, Arc<Rule>>,
    conds: Vec<Cond>,
    loops: Vec<&'a Loop>,
    /// The parameters of the rules that the walk is in.
    arguments: Vec<(Var, Aff)>,
    found: Vec<Use>,
}

impl<'a> Walk<'a> {
    fn new(at: usize, stage: &'a Stage, sources: &'a [Source]) -> Walk<'a> {
        let (conds, loops) = (vec![stage.domain.cond.clone()], stage.domain.loops.iter().collect());
        let holders = holders(stage, sources);
        Walk { stage: at, sources, holders, conds, loops, arguments: Vec::new(), found: Vec::new() }
    }

    fn argument(&self, var: Var) -> Option<Aff> {
        self.arguments.iter().rev().find(|pair| pair.0 == var).map(|pair| pair.1.clone())
    }

    fn resolve(&self, values: &[Aff]) -> Vec<Aff> {
        values.iter().map(|value| value.substitute(&|var| self.argument(var))).collect()
    }

    fn visit(&mut self, expr: &'a Expr, conditional: bool) {
        if let Some(source) = self.sources.iter().position(|source| source.matches(expr)) {
            return self.found.push(Use {
                stage: self.stage,
                ordinal: self.found.len(),
                source,
                rule: if let ExprKind::Rule(used) = &expr.kind {
                    Some(used.rule.clone())
                } else {
                    None
                },
                copies: Vec::new(),
                point: self.resolve(&point_of(expr)),
                cond: Cond::all(self.conds.iter().cloned()).substitute(&|var| self.argument(var)),
                loops: self.loops.iter().map(|each| (*each).clone()).collect(),
                conditional,
                writes: false,
                span: expr.span,
            });
        }
        let marks = (self.conds.len(), self.loops.len(), self.arguments.len());
        match &expr.kind {
            ExprKind::If(parts) => {
                self.visit(&parts[0], conditional);
                for (arm, taken) in [(&parts[1], true), (&parts[2], false)] {
                    self.conds.push(implied(&parts[0], taken));
                    self.visit(arm, conditional || !matches!(parts[0].kind, ExprKind::Holds(_)));
                    self.conds.pop();
                }
            }
            ExprKind::Reduce(reduction) => {
                self.conds.push(reduction.domain.cond.clone());
                self.loops.extend(&reduction.domain.loops);
                self.visit(&reduction.body, conditional);
            }
            ExprKind::Rule(rule) if !self.holders.contains_key(&rule.key()) => {}
            ExprKind::Rule(_) if self.found.len() > INLINED_SIZE => too_many_uses(),
            ExprKind::Rule(rule) => {
                let values = self.resolve(&rule.args);
                self.arguments.extend(rule.params.iter().copied().zip(values));
                self.visit(&rule.body, conditional);
            }
            _ => expr.children().into_iter().for_each(|child| self.visit(child, conditional)),
        }
        self.conds.truncate(marks.0);
        self.loops.truncate(marks.1);
        self.arguments.truncate(marks.2);
    }
}
