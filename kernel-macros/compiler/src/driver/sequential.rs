//! Warns where an automatic schedule leaves a loop over a size to one work item, and says why.

use crate::diagnostics::{Diagnostic, Lint};
use crate::plan::{Plan, StatementAccess, is_sequential};
use crate::solver::Solver;
use crate::tree::{Leaf, Node, Role, Step, Tree};
use kernel_ir::{Bound, Expr, ExprKind, Loop, Machine, Op, Program, Var};

/// A loop of known length is worth a warning from this many iterations on.
const LONG: i64 = 1 << 16;

/// A long loop that runs in order on a few work items.
struct Finding<'t> {
    leaf: &'t Leaf,
    along: &'t Loop,
    items: i64,
}

pub fn warn(program: &Program, tree: &Tree) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    in_steps(&tree.steps, &mut found);
    // A loop is not slow for its narrow statements if it has a wide one.
    let is_wide = |finding: &Finding| finding.items >= Machine::PORTABLE_GPU.subgroup_items;
    let wide = Vec::from_iter(found.iter().filter(|each| is_wide(each)).map(|each| each.along));
    found.retain(|finding| !wide.iter().any(|along| std::ptr::eq(*along, finding.along)));
    if found.is_empty() {
        return Vec::new();
    }
    let solver = Solver::new(program.facts());
    let plan = Plan::new(program, &solver);
    // The statements of one block share their loop, and one warning.
    found.dedup_by(|a, b| std::ptr::eq(a.along, b.along));
    found.iter().filter_map(|finding| finding.explain(&plan, tree)).collect()
}

fn in_steps<'t>(steps: &'t [Step], found: &mut Vec<Finding<'t>>) {
    for step in steps {
        match step {
            Step::Repeat(_, body) => in_steps(body, found),
            Step::Launch(launch) => {
                if let Some(groups) = product(launch.groups.iter().map(|axis| &axis.end)) {
                    in_nodes(&launch.body, groups, &mut Vec::new(), found);
                }
            }
        }
    }
}

fn product<'b>(mut counts: impl Iterator<Item = &'b Bound>) -> Option<i64> {
    counts.try_fold(1i64, |product, count| product.checked_mul(count.as_constant()?))
}

fn in_nodes<'t>(
    nodes: &'t [Node],
    items: i64,
    loops: &mut Vec<&'t Loop>,
    found: &mut Vec<Finding<'t>>,
) {
    for node in nodes {
        let depth = loops.len();
        match node {
            Node::Loop(each, body) => {
                loops.push(each);
                in_nodes(body, items, loops, found);
            }
            Node::Items(map, body) => {
                if let Some(count) = product(map.fields.iter().map(|field| &field.size)) {
                    in_nodes(body, items.saturating_mul(count), loops, found);
                }
            }
            Node::Leaf(leaf) if matches!(leaf.role, Role::Statement { .. }) => {
                leaf.work.exprs().into_iter().for_each(|expr| reduction_loops(expr, loops));
                let along = loops.iter().find(|each| is_long(each));
                found.extend(along.map(|along| Finding { leaf, along, items }));
            }
            other => in_nodes(other.children(), items, loops, found),
        }
        loops.truncate(depth);
    }
}

fn reduction_loops<'t>(expr: &'t Expr, loops: &mut Vec<&'t Loop>) {
    expr.walk(&mut |expr| {
        if let ExprKind::Reduce(reduction) = &expr.kind {
            loops.extend(&reduction.domain.loops);
        }
    });
}

fn is_long(each: &Loop) -> bool {
    let limits = each.start.as_constant().zip(each.end.as_constant());
    is_sequential(each)
        && !each.is_while()
        && limits.is_none_or(|(start, end)| end.saturating_sub(start) >= LONG)
}

impl Finding<'_> {
    /// `None` where the domain shows that the loop is short after all.
    fn explain(&self, plan: &Plan, tree: &Tree) -> Option<Diagnostic> {
        let Role::Statement { id, indices } = &self.leaf.role else { return None };
        let stage = &plan.stages[*id];
        let index = indices.iter().position(|index| index.mentions(self.along.var));
        let (var, cond) = match index {
            Some(at) => (stage.domain.loops[at].var, stage.domain.cond.clone()),
            None => {
                let name = tree.vars.name(self.along.var);
                let is_source = |var: &Var| name.starts_with(plan.vars.name(*var));
                stage.domains().into_iter().skip(1).find_map(|domain| {
                    let var = domain.vars().into_iter().find(is_source)?;
                    Some((var, stage.domain.cond.clone() & domain.cond.clone()))
                })?
            }
        };
        if plan.exited_loops(*id).contains(&var) {
            return None;
        }
        let range = plan.range(&cond, &var.into());
        if range.is_some_and(|(least, greatest)| greatest.saturating_sub(least) < LONG) {
            return None;
        }
        let name = plan.vars.name(var);
        let who = match self.items {
            1 => "one work item".to_owned(),
            count => format!("each of only {count} work items"),
        };
        let fact = format!("the loop over `{name}` runs in order on {who}, which is slow");
        let warning = match index.and_then(|at| carried(plan, *id, at)) {
            Some([first, second]) => {
                let array = plan.name(first.array);
                let verb = |access: &StatementAccess| if access.writes { "write" } else { "read" };
                let (does, also) = (verb(&first), verb(&second));
                let what = match first.element.is_empty() {
                    true => format!("`{array}`, which"),
                    false => format!("an element of `{array}` that"),
                };
                let cause = format!("one iteration may {does} {what} another may {also}");
                Diagnostic::warning(stage.span, format!("{fact}: {cause}")).help(way_out(
                    plan,
                    *id,
                    [&first, &second],
                    name,
                ))
            }
            None => {
                Diagnostic::warning(stage.span, format!("{fact}: no parallel schedule was found"))
                    .help(
                        "`REPORT` lists what was refused; a `transforms` block can spread the loop",
                    )
            }
        };
        Some(warning.named(Lint::SequentialLoop))
    }
}

/// A store and another access that may meet in different iterations of a statement's loop, of the
/// statement itself or of others in the same block.
fn carried(plan: &Plan, statement: usize, depth: usize) -> Option<[StatementAccess; 2]> {
    let statements = &plan.program.statements;
    let own = &statements[statement];
    let (vars, var) = (own.domain.vars(), own.domain.loops[depth].var);
    let shares_loop = |at: &usize| *at == statement || own.shared_depth(&statements[*at]) > depth;
    let accesses: Vec<StatementAccess> =
        (0..statements.len()).filter(shares_loop).flat_map(|at| plan.accesses(at)).collect();
    let stores = accesses.iter().filter(|access| access.writes);
    let mut pairs = stores.flat_map(|store| accesses.iter().map(move |other| [store, other]));
    let fixed = &vars[..depth.min(own.blocks.len())];
    let found = pairs.find(|[store, other]| plan.may_meet_across(store, other, var, fixed))?;
    Some(found.map(Clone::clone))
}

fn way_out(plan: &Plan, statement: usize, pair: [&StatementAccess; 2], index: &str) -> String {
    let domain = &plan.stages[statement].domain;
    let by_data = !domain.reads.is_empty() || pair.iter().any(|each| each.element.contains(&None));
    let assignments = &plan.stages[statement].work.assignments;
    let is_update = pair[0].element == pair[1].element
        && !pair[1].writes
        && assignments.iter().any(|each| {
            use Op::{Add, And, Max, Min, Mul, Or, Sub, Xor};
            // A recurrence uses the old value more than once.
            let mut uses = 0;
            each.value.walk(&mut |expr| {
                uses += usize::from(
                    matches!(&expr.kind, ExprKind::Load(old) if old.array == each.target.array),
                );
            });
            uses <= 1
                && matches!(
                    each.value.kind,
                    ExprKind::Op(Add | Sub | Mul | Min | Max | And | Or | Xor, _)
                )
        });
    match (is_update, by_data) {
        (true, true) => {
            "if the updates may come in any order, write `atomic` before the statement, or `unique` if \
             no two reach one element".into()
        }
        (true, false) => format!(
            "if the updates may come in any order, write a reduction such as `sum({index}, …)`, or \
             `atomic` before the statement"
        ),
        (false, true) => "if no two iterations store to one element, write `unique` before the statement, or gather \
             with the inverse of the subscripts"
            .into(),
        (false, false) if pair[1].writes => {
            format!(
                "give the target a subscript that depends on `{index}`, or keep only the last store"
            )
        }
        (false, false) => "if the old values are meant, write to another array or read them in a \
            `let` first; a true recurrence needs a parallel loop round it, such as one over blocks"
            .into(),
    }
}
