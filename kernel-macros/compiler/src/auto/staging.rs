//! Which rules to precompute in a kernel of small dense blocks, and along which axis.
//!
//! A contraction such as `sum(o, D[b, o] * u[e, a, o, c])` reads the same operands for every `b`,
//! so whoever computes a line along `b` loads them once.

use super::axes::{extent, is_long, is_table};
use crate::plan::{Plan, interval, point_of};
use kernel_ir::{Aff, Cond, Expr, ExprKind, Op, RuleUse, Var};

/// The axes of an expression's own contractions, as positions in `params`.
pub fn contractions(plan: &Plan, expr: &Expr, params: &[Var]) -> Vec<usize> {
    fn operands(plan: &Plan, expr: &Expr, data: &mut Vec<Aff>, tables: &mut Vec<Aff>) {
        match &expr.kind {
            ExprKind::Load(access) if is_table(plan, access.array) => tables.extend(point_of(expr)),
            ExprKind::Load(_) | ExprKind::Rule(_) => data.extend(point_of(expr)),
            _ => expr.children().into_iter().for_each(|child| operands(plan, child, data, tables)),
        }
    }
    match &expr.kind {
        ExprKind::Rule(_) => Vec::new(),
        ExprKind::Reduce(_) => {
            let (mut data, mut tables) = (Vec::new(), Vec::new());
            operands(plan, expr, &mut data, &mut tables);
            let mention =
                |indices: &[Aff], var: Var| indices.iter().any(|index| index.mentions(var));
            (0..params.len())
                .filter(|at| mention(&tables, params[*at]) && !mention(&data, params[*at]))
                .take(1)
                .collect()
        }
        _ => {
            let mut axes: Vec<usize> = expr
                .children()
                .into_iter()
                .flat_map(|child| contractions(plan, child, params))
                .collect();
            axes.sort_unstable();
            axes.dedup();
            axes
        }
    }
}

/// The axes of an expression's contractions, those of the rules that it uses pointwise included.
pub fn directions(plan: &Plan, expr: &Expr, params: &[Var]) -> Vec<usize> {
    let mut axes = contractions(plan, expr, params);
    if axes.is_empty() {
        for used in direct_uses(expr, &Cond::TRUE).into_iter().filter(|used| !used.swept) {
            let inner = directions(plan, &used.rule.body, &used.rule.params);
            axes.extend(inner.into_iter().filter_map(|axis| {
                params.iter().position(|param| used.rule.args[axis].mentions(*param))
            }));
        }
    }
    axes.sort_unstable();
    axes.dedup();
    axes
}

pub struct DirectUse<'e> {
    pub rule: &'e RuleUse,
    /// Whether a reduction runs over its arguments.
    pub swept: bool,
    cond: Cond,
}

/// The uses of costly rules that are inside no other rule.
pub fn direct_uses<'e>(expr: &'e Expr, cond: &Cond) -> Vec<DirectUse<'e>> {
    fn collect<'e>(expr: &'e Expr, cond: &Cond, binders: &[Var], found: &mut Vec<DirectUse<'e>>) {
        match &expr.kind {
            ExprKind::Rule(rule) if is_costly(&rule.body) => {
                let swept = rule.args.iter().any(|arg| arg.any_var(|var| binders.contains(&var)));
                found.push(DirectUse { rule, swept, cond: cond.clone() });
            }
            ExprKind::Rule(_) => {}
            ExprKind::Reduce(reduction) => {
                let (cond, binders) = (
                    cond.clone() & reduction.domain.cond.clone(),
                    [binders, &reduction.domain.vars()].concat(),
                );
                collect(&reduction.body, &cond, &binders, found);
            }
            _ => expr.children().into_iter().for_each(|child| collect(child, cond, binders, found)),
        }
    }
    let mut found = Vec::new();
    collect(expr, cond, &[], &mut found);
    found
}

/// Whether it is worth keeping: it has a reduction, a gather, a division or a function.
fn is_costly(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Reduce(_) | ExprKind::Op(Op::Math(_) | Op::Foreign(_), _) => true,
        ExprKind::Op(Op::Div, parts) if parts[1].loads() => true,
        ExprKind::Load(access) => access.checked().iter().any(|index| index.loads()),
        _ => expr.children().into_iter().any(is_costly),
    }
}

fn has_reduction(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Reduce(_)) || expr.children().into_iter().any(has_reduction)
}

fn height(expr: &Expr) -> usize {
    let below = expr.children().into_iter().map(height).max().unwrap_or(0);
    below + usize::from(matches!(expr.kind, ExprKind::Rule(_)))
}

/// Rules that one stage computes.
#[derive(Clone, Debug)]
pub struct Group {
    pub names: Vec<String>,
    /// The length of each parameter's range; `None` for those that are not swept.
    pub extents: Vec<Option<i64>>,
    /// How many of the parameters the user wrote.
    pub declared: usize,
    pub line: Option<usize>,
    /// How many stages come between it and the statements.
    pub level: usize,
}

impl Group {
    pub fn points(&self) -> i64 {
        self.extents.iter().flatten().product()
    }

    pub fn lines(&self) -> i64 {
        self.points() / self.line.and_then(|axis| self.extents[axis]).unwrap_or(1)
    }

    pub fn swept(&self) -> Vec<usize> {
        (0..self.declared).filter(|axis| self.extents[*axis].is_some()).collect()
    }
}

/// When a contraction that is used pointwise gets a stage of its own.
#[derive(Clone, Copy, PartialEq)]
pub enum Crossing {
    /// When it runs across its user's line.
    Staged,
    Inline,
}

struct Rule<'e> {
    rule: &'e RuleUse,
    height: usize,
    extents: Vec<Option<i64>>,
    swept: bool,
    /// For each use: the level of its stage, and which parameter its line runs along.
    users: Vec<(usize, Option<usize>)>,
}

/// The stage that a rule is computed in: its own, or its user's.
struct Placement {
    staged: bool,
    level: usize,
    line: Option<usize>,
}

impl Rule<'_> {
    fn placement(&self, plan: &Plan, crossing: Crossing, running: &[String]) -> Placement {
        let Rule { rule, extents, swept, users, .. } = self;
        let own = contractions(plan, &rule.body, &rule.params);
        let (level, line) = users.iter().copied().max_by_key(|user| user.0).unwrap_or_default();
        let crosses = crossing == Crossing::Staged
            && users.iter().any(|user| user.1.is_none_or(|axis| !own.contains(&axis)));
        let shared = users.iter().any(|user| user.0 != level);
        let wanted =
            *swept || !own.is_empty() && (crosses || shared) || running.contains(&rule.name);
        if !wanted || extents.iter().all(Option::is_none) {
            return Placement { staged: false, level, line };
        }
        let mut lines = directions(plan, &rule.body, &rule.params)
            .into_iter()
            .chain(line)
            .chain(0..rule.declared);
        Placement {
            staged: true,
            level: level + 1,
            // With nothing to contract, neighbours had better take neighbouring points.
            line: lines.find(|axis| extents[*axis].is_some()).filter(|_| has_reduction(&rule.body)),
        }
    }
}

/// The stages to make for the given statements and their line loops, consumers first.
///
/// The `running` sums are staged too, each ahead of the term that is added to it next.
pub fn groups(
    plan: &Plan,
    statements: &[(usize, Option<Var>)],
    crossing: Crossing,
    running: &[String],
) -> Vec<Group> {
    let mut waiting: Vec<Rule> = Vec::new();
    for (at, line) in statements {
        let stage = &plan.stages[*at];
        for expr in stage.work.exprs() {
            note_uses(plan, &mut waiting, expr, &stage.domain.cond, (0, *line));
        }
    }
    let mut groups: Vec<Group> = Vec::new();
    // A rule is higher than all that it uses, so by its turn every use of it has been seen.
    while let Some(highest) = waiting.iter().map(|rule| rule.height).max() {
        let mut peers: Vec<(Rule, Placement)> = Vec::new();
        for rule in waiting.extract_if(.., |rule| rule.height == highest) {
            let placement = rule.placement(plan, crossing, running);
            peers.push((rule, placement));
        }
        for (Rule { rule, extents, .. }, own) in &peers {
            // Rules of one height do not use each other, so those alike can wait for the last.
            let alike = peers.iter().filter(|(other, theirs)| {
                own.staged && theirs.staged && theirs.line == own.line && other.extents == *extents
            });
            let level = alike.map(|peer| peer.1.level).max().unwrap_or(own.level);
            let same = |group: &&mut Group| {
                (group.level, group.line, &group.extents) == (level, own.line, extents)
            };
            match groups.iter_mut().find(same) {
                _ if !own.staged => {}
                Some(group) => group.names.push(rule.name.clone()),
                None => groups.push(Group {
                    names: vec![rule.name.clone()],
                    extents: extents.clone(),
                    declared: rule.declared,
                    line: own.line,
                    level,
                }),
            }
            let boxed = rule
                .params
                .iter()
                .zip(extents)
                .filter_map(|(param, extent)| Some(Cond::within(*param, (*extent)?)));
            note_uses(
                plan,
                &mut waiting,
                &rule.body,
                &Cond::all(boxed),
                (level, own.line.map(|axis| rule.params[axis])),
            );
        }
    }
    groups.sort_by_key(|group| (group.level, !running.contains(&group.names[0])));
    groups
}

fn note_uses<'e>(
    plan: &Plan,
    waiting: &mut Vec<Rule<'e>>,
    expr: &'e Expr,
    cond: &Cond,
    (level, line): (usize, Option<Var>),
) {
    for DirectUse { rule, swept, cond } in direct_uses(expr, cond) {
        let length = |(at, arg): (usize, &Aff)| {
            let length = match (interval(&cond, arg), arg.as_var()) {
                ((Some(least), Some(greatest)), _) => Some(greatest - least + 1),
                (_, var) => extent(plan, &cond, var?),
            };
            length.filter(|_| at < rule.declared && !is_long(length))
        };
        let extents: Vec<Option<i64>> = rule.args.iter().enumerate().map(length).collect();
        let user =
            (level, line.and_then(|line| rule.args.iter().position(|arg| arg.mentions(line))));
        match waiting
            .iter_mut()
            .find(|known| known.rule.name == rule.name && known.extents.len() == extents.len())
        {
            Some(known) => {
                known
                    .extents
                    .iter_mut()
                    .zip(extents)
                    .for_each(|(old, new)| *old = old.zip(new).map(|(a, b)| a.max(b)));
                known.swept |= swept;
                known.users.push(user);
            }
            None => waiting.push(Rule {
                rule,
                height: height(&rule.body),
                extents,
                swept,
                users: vec![user],
            }),
        }
    }
}
