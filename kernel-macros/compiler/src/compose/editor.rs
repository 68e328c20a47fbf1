//! What every rewrite of a program needs: new names, variables, temporaries, loops and rules.

use super::values::loaded;
use crate::analysis::free_vars;
use crate::solver::Solver;
use kernel_ir::{
    Access, Aff, Array, ArrayId, ArrayKind, Bound, Cond, Domain, Expr, ExprKind, Loop, Program,
    Reduction, Rule, RuleEdits, RuleKey, RuleUse, Span, Statement, Type, Var,
};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// A loop with at most this many iterations is one that schedules unroll or keep within a group.
pub const SHORT: i64 = 64;

pub struct Editor<'p> {
    pub program: &'p mut Program,
    pub solver: Solver,
    /// Where what it makes is said to stand.
    pub span: Span,
    /// How many blocks have been numbered.
    pub blocks: u32,
    /// The names that a new array or rule cannot have.
    pub names: BTreeSet<String>,
    /// The variables of statements' loops. Statements share a launch by sharing these.
    pub indices: Vec<Var>,
    /// Whether sums may be regrouped, which changes their rounding and the sign of a zero.
    pub may_regroup: bool,
}

/// The edited copy of each rule, and the variables that it then captures.
type Closures = BTreeMap<(RuleKey, Vec<Option<Var>>), (Arc<Rule>, Arc<Rule>, Vec<Var>)>;

pub fn exprs(statement: &Statement) -> Vec<&Expr> {
    let reads = statement.domain.reads.iter().map(|read| &read.value);
    reads.chain(statement.work.exprs()).collect()
}

pub fn exprs_mut(statement: &mut Statement) -> Vec<&mut Expr> {
    let reads = statement.domain.reads.iter_mut().map(|read| &mut read.value);
    reads.chain(statement.work.exprs_mut()).collect()
}

pub fn sources(statement: &Statement) -> BTreeSet<ArrayId> {
    loaded(exprs(statement))
}

pub fn targets(statement: &Statement) -> impl Iterator<Item = ArrayId> {
    statement.work.assignments.iter().map(|each| each.target.array)
}

pub fn writes(statement: &Statement, array: ArrayId) -> bool {
    targets(statement).any(|target| target == array)
}

pub fn accesses(statement: &Statement, array: ArrayId) -> bool {
    writes(statement, array) || sources(statement).contains(&array)
}

/// The number of iterations, if that is a constant.
pub fn length(each: &Loop) -> Option<i64> {
    (each.end.as_aff()?.clone() - each.start.as_aff()?).as_constant()
}

/// Whether its limits are constants that are close together.
pub fn is_short(each: &Loop) -> bool {
    each.start.as_constant().is_some() && length(each).is_some_and(|length| length <= SHORT)
}

pub fn is_long(reduction: &Reduction) -> bool {
    !reduction.domain.loops.iter().all(|each| length(each).is_some_and(|length| length <= SHORT))
}

pub fn renaming(pairs: &[(Var, Aff)]) -> impl Fn(Var) -> Option<Aff> {
    |var| pairs.iter().find(|pair| pair.0 == var).map(|pair| pair.1.clone())
}

/// `stem`, or `stem_2` and so on if that is taken.
pub fn unused(stem: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut names = [stem.to_owned()].into_iter().chain((2..).map(|at| format!("{stem}_{at}")));
    names.find(|name| !is_taken(name)).unwrap_or_default()
}

impl<'p> Editor<'p> {
    pub fn new(program: &'p mut Program, span: Span) -> Editor<'p> {
        let mut names = BTreeSet::from_iter(program.arrays.iter().map(|array| array.name.clone()));
        names.extend(program.scalars.iter().map(|scalar| scalar.name.clone()));
        names.extend(names.clone().iter().map(|name| kernel_ir::argument_name(name).to_owned()));
        names.extend(program.sizes.iter().map(|size| program.vars.name(*size).to_owned()));
        let (mut blocks, mut indices) = (0, Vec::new());
        for statement in &program.statements {
            blocks = statement.blocks.iter().fold(blocks, |count, block| count.max(block + 1));
            indices.extend(statement.domain.vars());
            for expr in exprs(statement) {
                expr.walk(&mut |expr| {
                    if let ExprKind::Rule(used) = &expr.kind {
                        names.insert(used.name.clone());
                    }
                });
            }
        }
        Editor {
            solver: Solver::new(program.facts()),
            program,
            span,
            blocks,
            names,
            indices,
            may_regroup: false,
        }
    }

    pub fn is_size(&self, var: Var) -> bool {
        self.program.sizes.contains(&var)
    }

    pub fn name_of(&self, var: Var) -> String {
        self.program.vars.name(var).to_owned()
    }

    pub fn fresh_like(&mut self, var: Var) -> Var {
        let (name, shown) = (self.name_of(var), self.program.vars.shown(var).to_owned());
        let fresh = self.program.vars.fresh(&name);
        if shown != name {
            self.program.vars.describe(fresh, shown);
        }
        fresh
    }

    pub fn claim(&mut self, stem: &str) -> String {
        let name = unused(stem, |name| self.names.contains(name));
        self.names.insert(name.clone());
        name
    }

    pub fn fresh_block(&mut self) -> u32 {
        self.blocks += 1;
        self.blocks - 1
    }

    /// The variable that statements use for a loop of this name, or of one like it if a variable
    /// `beside` it has the name.
    pub fn index(&mut self, stem: &str, beside: &[Var]) -> Var {
        let vars = &mut self.program.vars;
        let name = unused(stem, |name| beside.iter().any(|var| vars.name(*var) == name));
        let known = self.indices.iter().copied().find(|var| vars.name(*var) == name);
        known.unwrap_or_else(|| {
            self.indices.push(vars.fresh(name));
            self.indices[self.indices.len() - 1]
        })
    }

    pub fn free_vars(&self, expr: &Expr) -> Vec<Var> {
        free_vars(expr, &self.program.sizes)
    }

    /// One that fusion may do away with.
    pub fn temporary(
        &mut self,
        stem: &str,
        ty: Type,
        shape: Vec<Bound>,
        implicit: usize,
    ) -> ArrayId {
        let (name, kind) = (self.claim(stem), ArrayKind::Temporary { implicit });
        self.program.intermediates.push(name.clone());
        self.program.arrays.push(Array::new(name, self.span, ty, kind, shape));
        ArrayId(self.program.arrays.len() - 1)
    }

    /// A temporary with one value for each point of a domain.
    pub fn value_over(&mut self, stem: &str, ty: Type, domain: &Domain) -> Access {
        let shape = self.extents(domain);
        let id = self.temporary(stem, ty, shape, domain.loops.len());
        Access::new(id, domain.point(), self.span)
    }

    /// One more than the greatest value of each loop, which data may leave unlimited.
    pub fn extents(&self, domain: &Domain) -> Vec<Bound> {
        let extent = |each: &Loop| {
            let mut in_sizes = true;
            each.end.each_var(&mut |var| in_sizes &= self.is_size(var));
            if in_sizes {
                return each.end.clone();
            }
            let set = domain.cond.clone() & Cond::at_most(0, each.var);
            let hidden = |var: Var| var != each.var && !self.is_size(var);
            let limits = self.solver.limits(&set, each.var, &hidden, &Cond::TRUE);
            limits.map_or(Bound::Min(Vec::new()), |limits| limits.1)
        };
        domain.loops.iter().map(extent).collect()
    }

    /// Loops over the points of `vars` where `cond` holds. `None` if one has no limit.
    pub fn loops(&self, vars: &[Var], cond: &Cond) -> Option<Vec<Loop>> {
        let each = |(at, var): (usize, &Var)| {
            let hidden = |other: Var| vars[at + 1..].contains(&other);
            let (start, end) = self.solver.limits(cond, *var, &hidden, &Cond::TRUE)?;
            Some(Loop { start, end, ..Loop::unbounded(*var) })
        };
        vars.iter().enumerate().map(each).collect()
    }

    /// A copy whose variables nothing else binds, so that it can stand inside or round any other.
    pub fn rebound(&mut self, reduction: &Reduction) -> Reduction {
        let (mut copy, mut pairs) = (reduction.clone(), Vec::new());
        let Domain { loops, reads, .. } = &mut copy.domain;
        let loops = loops.iter_mut().map(|each| &mut each.var);
        for var in loops.chain(reads.iter_mut().map(|read| &mut read.var)) {
            let old = std::mem::replace(var, self.fresh_like(*var));
            pairs.push((old, Aff::from(*var)));
        }
        let with = renaming(&pairs);
        copy.domain.substitute(&with);
        copy.body.substitute(&with);
        copy.origin.iter_mut().for_each(|index| *index = index.substitute(&with));
        copy
    }

    /// Gives a rule a parameter for each index that its body mentions and does not bind. Returns those.
    pub fn close(&mut self, rule: &mut Rule) -> Vec<Var> {
        let mut captured = self.free_vars(&rule.body);
        captured.retain(|var| !rule.params.contains(var));
        captured.sort_by_key(|var| self.name_of(*var));
        let params = Vec::from_iter(captured.iter().map(|var| self.fresh_like(*var)));
        rule.body.bind(&captured, &Vec::from_iter(params.iter().map(|var| Aff::from(*var))));
        rule.params.extend(params);
        captured
    }

    /// A use of a new rule at its own parameters, which the caller can then bind.
    pub fn rule(&mut self, stem: &str, params: &[Var], declared: usize, body: Expr) -> Expr {
        let (name, ty, span) = (self.claim(stem), body.ty, body.span);
        let mut rule = Rule { id: None, name, params: params.to_vec(), declared, body };
        let captured = self.close(&mut rule);
        let args = params.iter().chain(&captured).map(|var| Aff::from(*var)).collect();
        Expr { kind: ExprKind::Rule(RuleUse { rule: rule.into(), args }.into()), ty, span }
    }

    /// Edits every access of the statements. Inside rules too, the `outer` variables stand for themselves.
    pub fn edit_accesses(
        &mut self,
        statements: &mut [Statement],
        outer: &[Var],
        edit: &mut dyn FnMut(&mut Access),
    ) {
        let mut closures = Closures::new();
        for statement in statements {
            for expr in exprs_mut(statement) {
                self.edit_loads(expr, outer, &mut closures, edit);
            }
            statement.work.assignments.iter_mut().for_each(|each| edit(&mut each.target));
        }
    }

    fn edit_loads(
        &mut self,
        expr: &mut Expr,
        outer: &[Var],
        closures: &mut Closures,
        edit: &mut dyn FnMut(&mut Access),
    ) {
        let ExprKind::Rule(used) = &mut expr.kind else {
            for child in expr.children_mut() {
                self.edit_loads(child, outer, closures, edit);
            }
            if let ExprKind::Load(access) = &mut expr.kind {
                edit(access);
            }
            return;
        };
        let captures = |(at, arg): (usize, &Aff)| {
            arg.as_var().filter(|var| at >= used.declared && outer.contains(var))
        };
        let key = (used.key(), Vec::from_iter(used.args.iter().enumerate().map(captures)));
        if !closures.contains_key(&key) {
            let mut rule = Rule::clone(&used.rule);
            let opened = rule.params.iter().zip(&key.1);
            let opened = Vec::from_iter(opened.filter_map(|(p, var)| Some((*p, (*var)?.into()))));
            rule.body.substitute(&renaming(&opened));
            rule.params.retain(|param| opened.iter().all(|pair| pair.0 != *param));
            let before = rule.body.clone();
            self.edit_loads(&mut rule.body, outer, closures, edit);
            let is_same = rule.body == before;
            let captured = self.close(&mut rule);
            let new = if is_same { used.rule.clone() } else { rule.into() };
            closures.insert(key.clone(), (used.rule.clone(), new, captured));
        }
        let (old, new, captured) = &closures[&key];
        if !Arc::ptr_eq(old, new) {
            let kept = used.args.iter().zip(&key.1).filter(|pair| pair.1.is_none());
            let args = kept.map(|pair| pair.0.clone()).chain(captured.iter().map(|v| (*v).into()));
            **used = RuleUse { rule: new.clone(), args: args.collect() };
        }
    }

    /// Renames the reductions' loops that are named like a loop of their statement, since a
    /// directive would take the two for one.
    pub fn name_reductions_apart(&mut self) {
        let mut statements = std::mem::take(&mut self.program.statements);
        let mut edits = RuleEdits::default();
        for statement in &mut statements {
            let own = Vec::from_iter(statement.domain.vars().iter().map(|var| self.name_of(*var)));
            for expr in statement.work.exprs_mut() {
                self.name_apart(expr, &own, &mut edits);
            }
        }
        self.program.statements = statements;
    }

    fn name_apart(
        &mut self,
        expr: &mut Expr,
        taken: &[String],
        edits: &mut RuleEdits<Vec<String>>,
    ) {
        let mut pairs = Vec::new();
        match &mut expr.kind {
            ExprKind::Rule(used) => {
                return edits.apply(used, taken.to_vec(), |edits, rule| {
                    self.name_apart(&mut rule.body, taken, edits)
                });
            }
            ExprKind::Reduce(reduction) => {
                let own = Vec::from_iter(reduction.domain.vars().iter().map(|v| self.name_of(*v)));
                for (each, name) in reduction.domain.loops.iter_mut().zip(&own) {
                    if taken.contains(name) {
                        let name = unused(name, |name| taken.iter().chain(&own).any(|n| n == name));
                        let old = std::mem::replace(&mut each.var, self.program.vars.fresh(name));
                        pairs.push((old, each.var.into()));
                    }
                }
            }
            _ => {}
        }
        if !pairs.is_empty() {
            expr.substitute(&renaming(&pairs));
        }
        expr.children_mut().into_iter().for_each(|child| self.name_apart(child, taken, edits));
    }
}
