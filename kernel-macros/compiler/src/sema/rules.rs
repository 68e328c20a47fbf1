//! Uses of rules. A body is read once for all the uses that it cannot tell apart.

use super::context::{Context, Reported, Res};
use super::index_math::{is_modest, within_limit};
use super::ranges::IndexScope;
use super::state::{Lexical, Reporting};
use super::values::{Item, Value};
use crate::syntax::ast::{self, Name};
use kernel_ir::{Aff, Expr, ExprKind, Rule, RuleKey, RuleUse, Span, Subscript, Type, Var};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

/// How what is known at a use lets a part of a rule's body be simplified.
#[derive(Clone, Copy, PartialEq)]
pub enum Shortcut {
    None,
    /// A product's small factor is at its least, as where `max(0, x)` is 0.
    Least,
    Greatest,
    /// A temporary gives way to its formula.
    Forwarded,
}

/// What the first walk of a body depends on: the rule, whether each argument is weak and its
/// value if that is constant, and the reductions round the use.
type Reading = (String, Vec<(bool, Option<i64>)>, Vec<(Var, Var)>);

struct Finished {
    /// Kept so that its key stays its own.
    _unfinished: Arc<Rule>,
    scope: IndexScope,
    /// With the indices that it captures there.
    rule: Res<(Arc<Rule>, Vec<Var>)>,
}

/// What each walk has made of the rules that one statement uses.
#[derive(Default)]
pub struct Readings {
    read: HashMap<Reading, Res<Item>>,
    finished: HashMap<(RuleKey, Vec<Aff>), Finished>,
}

impl Context<'_> {
    /// The shortcut, unless it is in a rule whose other uses differ there. A rule that stays one
    /// function can be precomputed into one buffer.
    pub fn agree_on(&mut self, shortcut: Shortcut) -> Shortcut {
        let Some((name, passed)) = self.expression.finishing.last_mut() else { return shortcut };
        let all = self.inferred.shortcuts.entry(name.clone()).or_default();
        all.resize(all.len().max(*passed + 1), Some(shortcut));
        let agreed = &mut all[*passed];
        *passed += 1;
        self.inferred.grew |= agreed.take_if(|other| *other != shortcut).is_some();
        agreed.unwrap_or(Shortcut::None)
    }

    fn rule_parameter(&mut self, rule: &str, position: usize, name: &str) -> Var {
        let key = (rule.to_owned(), position, name.to_owned());
        *self.body.rule_params.entry(key).or_insert_with(|| self.program.vars.fresh(name))
    }

    pub fn rule(
        &mut self,
        rule: &ast::Rule,
        name: &Name,
        args: Vec<Item>,
        span: Span,
    ) -> Res<Item> {
        if !args.iter().all(|arg| matches!(arg, Item::One(_))) {
            return self.expand(name, &rule.body, lexical(rule, args));
        }
        let args: Vec<Value> = args.into_iter().flat_map(Item::into_leaves).collect();
        let as_index =
            |arg: &Value| arg.as_aff().filter(|aff| arg.expr.ty == Type::INDEX && is_modest(aff));
        let Some(point) = args.iter().map(as_index).collect::<Option<Vec<Aff>>>() else {
            return self.expand(name, &rule.body, lexical(rule, args.into_iter().map(Item::One)));
        };
        let constants = point.iter().map(|arg| self.with_constant_params(arg).as_constant());
        let kinds: Vec<_> = args.iter().map(|arg| arg.weak).zip(constants).collect();
        let reading = (name.text.clone(), kinds.clone(), self.expression.bound.clone());
        if let Some(known) = self.statement.rules.read.get(&reading) {
            return Ok(known.clone()?.map(&mut |mut value| {
                if let ExprKind::Rule(used) = &mut value.expr.kind {
                    (used.args, value.expr.span) = (point.clone(), span);
                }
                value
            }));
        }

        let named = rule.params.iter().enumerate();
        let params: Vec<Var> =
            named.map(|(at, param)| self.rule_parameter(&name.text, at, &param.text)).collect();
        let mut inherits_constant = false;
        for ((param, arg), (_, constant)) in params.iter().zip(&point).zip(&kinds) {
            inherits_constant |= *constant != arg.as_constant();
            self.expression
                .constant_params
                .extend(constant.map(|constant| (*param, constant.into())));
        }
        let stand_in = |(param, arg): (&Var, &Value)| Value {
            expr: Expr::index((*param).into(), arg.expr.span),
            ..*arg
        };
        let outer = std::mem::take(&mut self.expression.specialised);
        let item = self.expand(
            name,
            &rule.body,
            lexical(rule, params.iter().zip(&args).map(stand_in).map(Item::One)),
        );
        let specialised = self.expression.specialised;
        self.expression.specialised = outer || specialised && inherits_constant;
        self.expression.constant_params.retain(|param, _| !params.contains(param));

        let mut inline = |mut value: Value| {
            value.expr.bind(&params, &point);
            if let ExprKind::Index(aff) = &mut value.expr.kind {
                *aff = within_limit(std::mem::take(aff));
            }
            value.expr.span = span;
            value
        };
        let item = item.inspect_err(|_| {
            _ = self.statement.rules.read.insert(reading.clone(), Err(Reported))
        })?;
        if let Item::Tuple(_) = item {
            return Ok(item.map(&mut inline));
        }
        // Each field of a struct is a rule of its own.
        let (mut paths, mut is_shared) = (item.paths().into_iter(), true);
        let item = item.map(&mut |mut value| {
            let name = format!("{}{}", name.text, paths.next().unwrap_or_default());
            // Conditions and constants stay visible to the proofs. So does index arithmetic, by `as_aff`.
            let is_folded =
                specialised || matches!(value.expr.kind, ExprKind::Holds(_) | ExprKind::Literal(_));
            // A weak value is retyped at each use, so each must count towards the limits.
            is_shared &= !is_folded && !value.weak;
            if is_folded || value.as_aff().is_some() {
                if !self.program.folded_rules.contains(&name) {
                    self.program.folded_rules.push(name.clone());
                }
                if is_folded || value.weak {
                    return inline(value);
                }
            }
            let (ty, declared) = (value.expr.ty, params.len());
            let rule = Rule { id: None, name, params: params.clone(), declared, body: value.expr };
            let used = RuleUse { rule: rule.into(), args: point.clone() };
            value.expr = Expr { kind: ExprKind::Rule(used.into()), ty, span };
            value
        });
        if is_shared {
            self.statement.rules.read.insert(reading, Ok(item.clone()));
        }
        Ok(item)
    }

    /// A rule that nothing uses is still checked for unknown names and for recursion.
    pub fn check_unused_rules(&mut self) {
        self.messages.reporting = Reporting::Names;
        for rule in &self.kernel.rules {
            if !self.body.used_rules.contains(rule.name.text.as_str()) {
                self.begin(rule.name.span);
                let fresh =
                    |param: &Name| Value::index(self.program.vars.fresh(&param.text), param.span);
                let args = rule.params.iter().map(fresh).map(Item::One).collect();
                let _: Result<_, Reported> = self.rule(rule, &rule.name, args, rule.name.span);
            }
        }
        self.messages.reporting = Reporting::All;
    }

    /// Finishes the body for these arguments, and passes the indices that it captures as more.
    pub fn finish_rule(&mut self, used: &mut RuleUse, scope: &IndexScope) -> Res<()> {
        used.args.iter_mut().for_each(|arg| *arg = self.tidy(arg, scope));
        let key = (used.key(), Vec::from_iter(used.args.iter().map(|arg| scope.resolve(arg))));
        let known =
            self.statement.rules.finished.get(&key).filter(|known| known.scope.is_like(scope));
        let (rule, captured) = match known {
            Some(known) => known.rule.clone(),
            None => {
                let params = used.params.iter().copied().zip(key.1.iter().cloned()).collect();
                let scope = IndexScope { params, ..scope.clone() };
                self.expression.finishing.push((used.name.clone(), 0));
                let rule = self.finish_body(Rule::clone(&used.rule), &scope);
                self.expression.finishing.pop();
                let finished =
                    Finished { _unfinished: used.rule.clone(), scope, rule: rule.clone() };
                self.statement.rules.finished.insert(key, finished);
                rule
            }
        }?;
        used.rule = rule;
        used.args.extend(captured.into_iter().map(Aff::from));
        Ok(())
    }

    fn finish_body(&mut self, mut rule: Rule, scope: &IndexScope) -> Res<(Arc<Rule>, Vec<Var>)> {
        self.finish(&mut rule.body, scope)?;
        let mut mentioned = BTreeSet::new();
        self.spend(mentioned_vars(&rule.body, &mut |var| _ = mentioned.insert(var)) / 4);
        // By name, so that every use of the rule has them in one order.
        let loops = scope.loops.iter().map(|each| each.var).filter(|var| mentioned.contains(var));
        let by_name: BTreeMap<(String, usize), Var> =
            loops.enumerate().map(|(at, var)| ((self.name_of(var).to_owned(), at), var)).collect();
        for (name, _) in by_name.keys() {
            rule.params.push(self.rule_parameter(&rule.name, rule.params.len(), name));
        }
        let captured: Vec<Var> = by_name.into_values().collect();
        if !captured.is_empty() {
            let params = rule.params[rule.declared..].iter().map(|param| Aff::from(*param));
            rule.body.bind(&captured, &Vec::from_iter(params));
        }
        Ok((rule.into(), captured))
    }
}

impl IndexScope {
    /// Whether a rule's body would be finished alike in both, given the same arguments.
    fn is_like(&self, other: &IndexScope) -> bool {
        (self.data_decides, self.broken, &self.indices)
            == (other.data_decides, other.broken, &other.indices)
            && self.loops.iter().map(|each| each.var).eq(other.loops.iter().map(|each| each.var))
            && (&self.renamed, &self.reads, &self.known)
                == (&other.renamed, &other.reads, &other.known)
    }
}

fn lexical(rule: &ast::Rule, args: impl IntoIterator<Item = Item>) -> Lexical {
    let names = rule.params.iter().map(|param| param.text.clone());
    Lexical { values: names.zip(args).collect(), closed: None }
}

/// Index arithmetic, seen through the rules that name it.
pub fn as_index(expr: &Expr) -> Option<Aff> {
    match &expr.kind {
        ExprKind::Index(aff) => Some(aff.clone()),
        ExprKind::Rule(used) => {
            let argument =
                |var| Some(used.args[used.params.iter().position(|p| *p == var)?].clone());
            Some(within_limit(as_index(&used.body)?.substitute(&argument)))
        }
        _ => None,
    }
}

/// Visits the variables of a finished expression, but not those inside its rules' bodies, and
/// counts its operations.
fn mentioned_vars(expr: &Expr, visit: &mut dyn FnMut(Var)) -> usize {
    match &expr.kind {
        ExprKind::Index(aff) => aff.each_var(visit),
        ExprKind::Holds(cond) => cond.each_var(visit),
        ExprKind::Rule(used) => {
            used.args.iter().for_each(|arg| arg.each_var(visit));
            return 1 + used.args.len();
        }
        ExprKind::Reduce(reduction) => reduction.domain.set().each_var(visit),
        ExprKind::Load(access) => {
            access
                .subscripts
                .iter()
                .filter_map(Subscript::known)
                .for_each(|aff| aff.each_var(visit));
        }
        _ => {}
    }
    1 + expr.children().into_iter().map(|child| mentioned_vars(child, visit)).sum::<usize>()
}
