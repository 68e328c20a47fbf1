//! Statements whose instances run in any order: `unique` stores, and updates that give the old value.

use super::blocks::Frame;
use super::context::{Context, Res};
use super::values::{self, Item, Value};
use crate::analysis::{opened, work_sites};
use crate::syntax::ast::{self, FETCHED, StatementKind};
use kernel_ir::{Aff, ArrayId, Assignment, Cond, Manner, Op, Program, Statement, Subscript};
use std::collections::BTreeMap;

impl Context<'_> {
    pub fn unique(&mut self, store: &ast::Statement, frame: &Frame) -> Res<()> {
        if let StatementKind::Assign { atomic: true, .. } = store.kind {
            let message = "a store is `unique` or `atomic`, and not both";
            return self.fail(self.statement.span, message);
        }
        let before = self.program.statements.len();
        self.statement(store, frame)?;
        if let Some(last) = self.program.statements[before..].last_mut() {
            last.work.manner = Manner::Unique { ordered: 0 };
        }
        Ok(())
    }

    pub fn fetch(
        &mut self,
        receiver: &ast::Statement,
        update: &ast::Statement,
        frame: &Frame,
    ) -> Res<()> {
        let update = match &update.kind {
            _ if !takes_one_value(&receiver.kind) => self.fail_with(
                receiver.span,
                "an atomic update gives one value, for a `let` or a plain `=`",
                "write `let old = atomic …;`",
            ),
            StatementKind::Assign { targets, op, value, .. } if targets.len() == 1 => {
                self.atomic(&targets[0], *op, value)
            }
            _ => self.fail(update.span, "`atomic` updates one element, not a tuple"),
        };
        let span = self.statement.span;
        let ty = update.as_ref().map(|update| self.program.array(update.target.array).ty);
        let unused = ty.map_err(|failed| *failed).and_then(|ty| match values::has_vectors(ty.scalar()) {
            true => self.convert(Value::integer(0, span), ty),
            false => self.fail(span, format!("only an update of an integer, `f32` or `f64` gives the old value, not one of `{ty}`")),
        });
        let Ok(unused) = unused else {
            // Its name is still declared, so that its uses add no errors.
            if let StatementKind::Let(each) = &receiver.kind {
                self.declare_locals(each, None);
            }
            return unused.map(drop);
        };
        self.statement.update = update.ok();
        self.expression.lexical.values.push((FETCHED.into(), Item::One(Value::strong(unused))));
        let result = self.statement(receiver, frame);
        self.expression.lexical.values.pop();
        result
    }

    /// Adds the statement in hand, with the update whose old value it takes.
    pub fn push_statement(&mut self, frame: &Frame, assignments: Vec<Assignment>) -> Res<()> {
        let mut statement = frame.statement(assignments, self.statement.span);
        if let Some(mut update) = self.statement.update.take() {
            let target = self.finish_access(&mut update.target, true, &frame.scope);
            self.finish_root(&mut update.value, &frame.scope).and(target)?;
            if statement.work.assignments[0].value.loads() {
                let message =
                    "an atomic update's value is stored whole, and not in a lane or a part";
                return self.fail(statement.span, message);
            }
            statement.work.assignments.insert(0, update);
            statement.work.manner = Manner::Fetch { ordered: 0 };
        }
        self.program.statements.push(statement);
        Ok(())
    }
}

fn takes_one_value(receiver: &StatementKind) -> bool {
    match receiver {
        StatementKind::Let(each) => matches!(&each.bindings[..], [one] if one.name.text != "_"),
        StatementKind::Assign { targets, op: None, atomic: false, .. } => targets.len() == 1,
        _ => false,
    }
}

/// Finds the outer blocks that keep their order, such as a loop over time.
pub fn count_ordered_loops(program: &mut Program) {
    for at in 0..program.statements.len() {
        let statement = &program.statements[at];
        if matches!(statement.work.manner, Manner::Plain | Manner::Exit) {
            continue;
        }
        let target = &statement.work.assignments[0].target;
        let is_apart = |depth: &usize| {
            let index = Aff::from(statement.domain.loops[*depth].var);
            target.subscripts.iter().any(|subscript| subscript.known() == Some(&index))
        };
        let blocks = 0..statement.blocks.len();
        let count = blocks.take_while(|at| is_apart(at) || is_sequence(program, statement, *at));
        let count = count.count();
        if let Manner::Unique { ordered } | Manner::Fetch { ordered } =
            &mut program.statements[at].work.manner
        {
            *ordered = count;
        }
    }
}

/// Whether the iterations of a block round the statement may depend on each other in any other way.
fn is_sequence(program: &Program, statement: &Statement, depth: usize) -> bool {
    let (block, index) = (statement.blocks[depth], statement.domain.loops[depth].var);
    let members = program.statements.iter().filter(|each| each.blocks.get(depth) == Some(&block));
    let mut uses: BTreeMap<ArrayId, Vec<Use>> = BTreeMap::new();
    for (at, member) in members.enumerate() {
        if member.is_gbarrier() {
            return true;
        }
        let work = opened(&member.work, &|id| !program.array(id).is_read_only());
        let outer = &member.domain.vars()[..=depth];
        let fixes = |part: &&Cond| {
            let is_inner = |var| !outer.contains(&var) && !program.sizes.contains(&var);
            matches!(part, Cond::Zero(at) if at.is_affine() && at.mentions(index) && !at.any_var(is_inner))
        };
        let only_where = member.domain.cond.conjuncts().iter().find(fixes);
        for site in work_sites(&work) {
            let known = |subscript: &Subscript| subscript.known().cloned();
            let place = site.access.subscripts.iter().map(known).collect();
            let freedom = site.unordered.map(|_| Freedom::Promise(at));
            let freedom = freedom.or(site.atomic.map(Freedom::Update));
            uses.entry(site.access.array).or_default().push(Use {
                place,
                writes: site.writes,
                freedom,
                only_where,
            });
        }
    }
    let carries = |all: &Vec<Use>| {
        let first = &all[0];
        let separates = |axis: usize| {
            first.place[axis].as_ref().is_some_and(|at| at.mentions(index))
                && all.iter().all(|other| other.place[axis] == first.place[axis])
        };
        all.iter().any(|each| each.writes)
            && !all.iter().all(|each| each.freedom.is_some() && each.freedom == first.freedom)
            && !all
                .iter()
                .all(|each| each.only_where.is_some() && each.only_where == first.only_where)
            && !(0..first.place.len()).any(separates)
    };
    program.exited_blocks().contains(&block) || uses.values().any(carries)
}

struct Use<'p> {
    /// An equation that holds in one iteration of the block.
    only_where: Option<&'p Cond>,
    place: Vec<Option<Aff>>,
    writes: bool,
    freedom: Option<Freedom>,
}

/// Accesses that have the same may come in any order.
#[derive(Clone, Copy, PartialEq)]
enum Freedom {
    Promise(usize),
    Update(Op),
}
