//! Rules: each is defined once, in the program's table, and its uses point to it.
//!
//! Written out, a chain of rules grows exponentially, so whatever goes through them here visits each
//! definition once. Recursing through [`Expr::children`] does not.

use crate::{Aff, Expr, ExprKind, Limit, Program, Var};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::collections::BTreeMap;
use std::sync::Arc;

/// The most operations in an expression whose rules are written out.
pub const INLINED_SIZE: usize = 200_000;

/// A function of indices, kept recognisable for `precompute`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    /// Its position in [`Program::rules`], which an edited copy keeps. One name has several where
    /// its uses mean different functions, as when their types differ. A directive's rule has none.
    pub id: Option<usize>,
    pub name: String,
    /// The declared parameters, then the indices that the rule captures. The body has no other
    /// free variables but sizes.
    pub params: Vec<Var>,
    pub declared: usize,
    pub body: Expr,
}

/// A rule's body with `args` for its parameters.
#[derive(Clone, Debug)]
pub struct RuleUse {
    pub rule: Arc<Rule>,
    pub args: Vec<Aff>,
}

impl std::ops::Deref for RuleUse {
    type Target = Rule;
    fn deref(&self) -> &Rule {
        &self.rule
    }
}

impl PartialEq for RuleUse {
    fn eq(&self, other: &RuleUse) -> bool {
        self.args == other.args && (self.key() == other.key() || self.rule == other.rule)
    }
}

/// Tells definitions apart for as long as they live.
pub type RuleKey = usize;

impl RuleUse {
    pub fn key(&self) -> RuleKey {
        Arc::as_ptr(&self.rule).addr()
    }

    /// The definition, made this use's own.
    pub fn rule_mut(&mut self) -> &mut Rule {
        Arc::make_mut(&mut self.rule)
    }
}

/// One edit of many uses, made once for each definition and context so that they still share.
#[derive(Default)]
pub struct RuleEdits<Context = ()> {
    /// The old definition, which is kept so that its key stays its own, and the new.
    done: BTreeMap<(RuleKey, Context), [Arc<Rule>; 2]>,
}

impl<Context: Ord> RuleEdits<Context> {
    pub fn apply(
        &mut self,
        used: &mut RuleUse,
        context: Context,
        edit: impl FnOnce(&mut Self, &mut Rule),
    ) {
        let key = (used.key(), context);
        if let Some([_, new]) = self.done.get(&key) {
            used.rule = new.clone();
        } else if let Some(own) = Arc::get_mut(&mut used.rule) {
            edit(self, own);
        } else {
            let (old, mut copy) = (used.rule.clone(), Rule::clone(&used.rule));
            edit(self, &mut copy);
            if copy != *old {
                used.rule = copy.into();
            }
            self.done.insert(key, [old, used.rule.clone()]);
        }
    }
}

impl Expr {
    /// Combines the results for each expression's children into its own, from the leaves up.
    pub fn fold<T: Clone>(&self, combine: &mut dyn FnMut(&Expr, Vec<T>) -> T) -> T {
        self.fold_with(&mut BTreeMap::new(), combine)
    }

    fn fold_with<T: Clone>(
        &self,
        bodies: &mut BTreeMap<RuleKey, T>,
        combine: &mut dyn FnMut(&Expr, Vec<T>) -> T,
    ) -> T {
        let children = match &self.kind {
            ExprKind::Rule(used) => {
                if !bodies.contains_key(&used.key()) {
                    let body = used.body.fold_with(bodies, combine);
                    bodies.insert(used.key(), body);
                }
                vec![bodies[&used.key()].clone()]
            }
            _ => self.children().into_iter().map(|each| each.fold_with(bodies, combine)).collect(),
        };
        combine(self, children)
    }

    /// How many operations it has with its rules written out.
    pub fn inlined_size(&self) -> usize {
        self.fold(&mut |expr, sizes| {
            let own = usize::from(!matches!(expr.kind, ExprKind::Rule(_)));
            sizes.into_iter().fold(own, usize::saturating_add)
        })
    }

    /// Raises a [`Limit`] if its rules are too many to write out.
    pub fn check_inlined_size(&self) {
        if self.inlined_size() > INLINED_SIZE {
            too_many_uses();
        }
    }

    /// If this is a use of a rule, replaces it by the body, whose own parts keep their rules.
    pub fn open_rule(&mut self) {
        while let ExprKind::Rule(used) = &self.kind {
            let mut body = used.body.clone();
            body.bind(&used.params, &used.args);
            *self = Expr { ty: self.ty, ..body };
        }
    }

    /// Replaces every rule by its body.
    pub fn inline_rules(&mut self) {
        let mut size = 0;
        self.walk_mut(&mut |expr| {
            size += 1;
            if size > INLINED_SIZE {
                too_many_uses();
            }
            expr.open_rule();
        });
    }

    /// The variables that its reductions bind, outside the rules that it uses.
    fn bound_vars(&mut self, visit: &mut dyn FnMut(&mut Var)) {
        self.rewrite(&mut |expr| {
            if let ExprKind::Reduce(reduction) = &mut expr.kind {
                reduction.domain.loops.iter_mut().for_each(|each| visit(&mut each.var));
                reduction.domain.reads.iter_mut().for_each(|read| visit(&mut read.var));
            }
            !matches!(expr.kind, ExprKind::Rule(_))
        });
    }
}

pub fn too_many_uses() -> ! {
    Limit::exceeded(format!(
        "a statement passes the limit of {INLINED_SIZE} operations once its rules are written out: \
         `precompute` the rules that are used most, outer ones first, or store them with `let`"
    ))
}

impl Expr {
    /// With its bound variables numbered in order, which is equal for equal functions.
    pub fn canonical(&self) -> Expr {
        let (mut body, mut old) = (self.clone(), Vec::new());
        let number = |at: usize| Var(u32::MAX - at as u32);
        body.bound_vars(&mut |var| {
            let at = old.iter().position(|known| known == var).unwrap_or(old.len());
            old.extend((at == old.len()).then_some(*var));
            *var = number(at);
        });
        body.bind(&old, &Vec::from_iter((0..old.len()).map(|at| number(at).into())));
        body
    }
}

#[derive(Default)]
struct Table {
    rules: Vec<Arc<Rule>>,
    /// The entries of each name, with their canonical bodies.
    by_name: BTreeMap<String, Vec<(usize, Expr)>>,
    /// The entry of each definition met so far, which is kept so that its key stays its own.
    entered: BTreeMap<RuleKey, (Arc<Rule>, usize)>,
}

impl Table {
    fn enter(&mut self, expr: &mut Expr) {
        each_use(expr, &mut |used| {
            if !self.entered.contains_key(&used.key()) {
                let id = self.entry(Rule::clone(&used.rule));
                self.entered.insert(used.key(), (used.rule.clone(), id));
            }
            used.rule = self.rules[self.entered[&used.key()].1].clone();
        });
    }

    fn entry(&mut self, mut rule: Rule) -> usize {
        self.enter(&mut rule.body);
        let (body, id) = (rule.body.canonical(), self.rules.len());
        let known = self.by_name.entry(rule.name.clone()).or_default();
        let same =
            |(at, other): &&(usize, Expr)| self.rules[*at].params == rule.params && *other == body;
        if let Some((id, _)) = known.iter().find(same) {
            return *id;
        }
        known.push((id, body));
        self.rules.push(Rule { id: Some(id), ..rule }.into());
        id
    }
}

/// Visits the uses that are inside no other.
fn each_use(expr: &mut Expr, visit: &mut dyn FnMut(&mut RuleUse)) {
    expr.rewrite(&mut |expr| {
        let ExprKind::Rule(used) = &mut expr.kind else { return true };
        visit(used);
        false
    });
}

impl Program {
    fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.statements.iter_mut().flat_map(|statement| statement.work.exprs_mut())
    }

    /// Makes the table from the statements' uses, with one entry for equal definitions.
    pub fn tabulate_rules(&mut self) {
        let mut table = Table::default();
        self.exprs_mut().for_each(|expr| table.enter(expr));
        self.rules = table.rules;
    }

    /// Points the uses of a decoded program to its table.
    pub(crate) fn link_rules(&mut self) {
        let link = |expr: &mut Expr, table: &[Arc<Rule>]| {
            each_use(expr, &mut |used| used.rule = table[used.id.expect("it was decoded")].clone())
        };
        let mut table = Vec::new();
        for mut rule in std::mem::take(&mut self.rules) {
            link(&mut Arc::make_mut(&mut rule).body, &table);
            table.push(rule);
        }
        self.exprs_mut().for_each(|expr| link(expr, &table));
        self.rules = table;
    }
}

/// A use is encoded as its place in the table.
impl Serialize for RuleUse {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let id = self.id.ok_or_else(|| serde::ser::Error::custom("a rule is in no table"))?;
        (id, &self.args).serialize(serializer)
    }
}

/// The definition is blank until the program is linked.
impl<'de> Deserialize<'de> for RuleUse {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<RuleUse, D::Error> {
        let (id, args) = Deserialize::deserialize(deserializer)?;
        let body = Expr::index(Aff::ZERO, Default::default());
        let blank =
            Rule { id: Some(id), name: String::new(), params: Vec::new(), declared: 0, body };
        Ok(RuleUse { rule: blank.into(), args })
    }
}
