//! The reverse mode: a forward sweep that saves what is overwritten, then the statements' adjoints from
//! the last to the first.

use super::activity::Activity;
use super::flows::{Flows, Source};
use super::gather::Flow;
use super::saves::Saved;
use super::simplify::added;
use crate::compose::blocks::{Nest, is_exit, units};
use crate::compose::editor::{Editor, accesses, sources, targets, writes};
use crate::compose::merge::increment;
use crate::compose::order::reaches;
use crate::compose::values::{add, cast, constant, is_zero, loaded, wide};
use crate::diagnostics::{Diagnostic, Result};
use kernel_ir::{
    Access, Aff, Argument, Array, ArrayId, ArrayKind, Expr, Manner, Op, Scalar, Statement,
};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Sweeps {
    pub forward: Vec<Statement>,
    pub backward: Vec<Statement>,
}

struct Reverse<'a, 'p> {
    editor: &'a mut Editor<'p>,
    activity: Activity,
    primal: &'a [Statement],
    /// The array that sums the cotangent of each array and each value argument.
    arrays: BTreeMap<ArrayId, ArrayId>,
    scalars: BTreeMap<usize, ArrayId>,
    /// For each temporary, how many blocks stand round all its accesses.
    scopes: BTreeMap<ArrayId, usize>,
}

/// `sums` has the array that takes each argument's gradient, and `seeds` each result's cotangent.
pub fn sweeps(
    editor: &mut Editor,
    activity: &Activity,
    sums: &[(Argument, ArrayId)],
    seeds: &[(ArrayId, ArrayId)],
) -> Result<[Vec<Statement>; 2]> {
    let primal = editor.program.statements.clone();
    let (activity, (arrays, scalars, scopes)) = (activity.clone(), Default::default());
    let mut reverse = Reverse { editor, activity, primal: &primal, arrays, scalars, scopes };
    for (argument, sum) in sums {
        match *argument {
            Argument::Array(id) => _ = reverse.arrays.insert(id, *sum),
            Argument::Scalar(at) => _ = reverse.scalars.insert(at, *sum),
            Argument::Size(_) => {}
        }
    }
    for array in BTreeSet::from_iter(primal.iter().flat_map(targets)) {
        let users = Vec::from_iter(primal.iter().filter(|each| accesses(each, array)));
        let is_result = seeds.iter().any(|seed| seed.0 == array);
        let shared =
            users.iter().map(|each| each.shared_depth(users[0])).min().filter(|_| !is_result);
        if reverse.activity.has(array) {
            reverse.scopes.insert(array, shared.unwrap_or(0));
            let Array { name, ty, shape, kind, .. } = reverse.editor.program.array(array).clone();
            let implicit = if let ArrayKind::Temporary { implicit } = kind { implicit } else { 0 };
            let stem = format!("d_{name}{}", if is_result { "_sum" } else { "" });
            reverse
                .arrays
                .insert(array, reverse.editor.temporary(&stem, wide(ty), shape, implicit));
        }
    }
    let mut start = Vec::new();
    for (result, seed) in seeds.iter().filter(|seed| reverse.activity.has(seed.0)) {
        start.push(reverse.editor.copy(reverse.arrays[result], *seed, *result));
        reverse.scopes.remove(result);
    }
    let Sweeps { forward, backward } = reverse.sequence(0, &primal, 0)?;
    Ok([forward, [start, backward].concat()])
}

fn can_be_atomic(value: &Expr) -> bool {
    value.ty.lanes() == 1 && value.ty.scalar() != Scalar::C64
}

/// Lets a statement that only adds to its target do so in any order.
fn make_atomic(statement: &mut Statement) {
    let store = &mut statement.work.assignments[0];
    let step = increment(&store.value, &store.target).filter(|_| store.atomic.is_none());
    if let Some(step) = step.filter(can_be_atomic) {
        (store.value, store.atomic) = (step, Some(Op::Add));
    }
}

impl Reverse<'_, '_> {
    /// For statements that share `depth` blocks, and of which the first is at `start`.
    fn sequence(&mut self, start: usize, statements: &[Statement], depth: usize) -> Result<Sweeps> {
        let (mut all, mut parts, mut at) = (Sweeps::default(), Vec::new(), start);
        for unit in units(statements, depth) {
            let own = match unit.iter().any(|each| self.activity.changes(each)) {
                false => Sweeps { forward: unit.to_vec(), backward: Vec::new() },
                true if unit[0].blocks.len() > depth => self.block(at, unit, depth)?,
                true => self.statement(at)?,
            };
            all.forward.extend(own.forward);
            parts.push(own.backward);
            at += unit.len();
        }
        for (array, _) in self.scopes.iter().filter(|scope| *scope.1 == depth) {
            let Some(first) = statements.iter().find(|each| writes(each, *array)) else { continue };
            let nest = Nest {
                blocks: first.blocks[..depth].to_vec(),
                guards: Vec::new(),
                ..Nest::of(first)
            };
            let target =
                Access { array: self.arrays[array], ..first.work.assignments[0].target.clone() };
            let zero = constant(0.0, self.editor.program.array(target.array).ty, target.span);
            all.backward.push(nest.assign(target, zero));
        }
        all.backward.extend(parts.into_iter().rev().flatten());
        Ok(all)
    }

    fn block(&mut self, start: usize, statements: &[Statement], depth: usize) -> Result<Sweeps> {
        if let Some(exit) =
            statements.iter().find(|each| is_exit(each) && each.blocks.len() == depth + 1)
        {
            let what = if exit.domain.loops[depth].is_while() {
                "a `while`"
            } else {
                "a loop with a `break`"
            };
            let help = "the reverse sweep needs the number of steps: write a `for` with an `if` in it, or use `jvp`";
            return Err(Diagnostic::error(
                self.editor.span,
                format!("`vjp` cannot differentiate {what}"),
            )
            .help(help));
        }
        let mut sweeps = self.sequence(start, statements, depth + 1)?;
        let (block, is_ordered) =
            (self.editor.fresh_block(), self.editor.carries(statements, depth));
        for statement in &mut sweeps.backward {
            statement.blocks[depth] = block;
            statement.domain.loops[depth].descending ^= is_ordered;
        }
        if is_ordered {
            let range = start..start + statements.len();
            let others = self.primal[..start].iter().chain(&self.primal[range.end..]);
            let mut lasting = BTreeSet::from_iter(
                others.flat_map(|each| sources(each).into_iter().chain(targets(each))),
            );
            for (array, sum) in &self.arrays {
                if self.scopes.get(array).is_none_or(|scope| *scope <= depth) {
                    lasting.extend([array, sum]);
                }
            }
            return Ok(self
                .editor
                .with_checkpoints(&sweeps, range, self.primal, depth, &lasting)
                .unwrap_or(sweeps));
        }
        // Iterations that read one element now add to one.
        for array in BTreeSet::from_iter(sweeps.backward.iter().flat_map(targets)) {
            if self.editor.carries_through(array, &sweeps.backward, depth) {
                sweeps.backward.iter_mut().filter(|each| writes(each, array)).for_each(make_atomic);
            }
        }
        Ok(sweeps)
    }

    fn statement(&mut self, at: usize) -> Result<Sweeps> {
        let original = &self.primal[at];
        let mut part = original.clone();
        let store = &mut part.work.assignments[0];
        let (array, step) = (store.target.array, added(store));
        let only_adds = step.is_some();
        store.value = step.unwrap_or(store.value.clone());
        let meets_itself = loaded([&store.value]).contains(&array)
            && self.editor.may_change(&part, std::slice::from_ref(&part));
        let Saved { statement, saves, copies } = self.editor.saved(part, at, self.primal)?;
        copies.iter().for_each(|(copy, window)| self.activity.share(*copy, window.array));

        let (store, whole) = (&statement.work.assignments[0], Nest::of(&statement));
        let [outer, own] = self.editor.divide(&statement, statement.blocks.len());
        let sum = Access { array: self.arrays[&array], ..store.target.clone() };
        let (mut seed, mut backward) = (self.editor.load(sum.clone()), Vec::new());
        let is_alone = self.primal.iter().filter(|each| writes(each, array)).count() == 1;
        let is_let = self.scopes.get(&array).copied().unwrap_or(0) == original.blocks.len()
            && !self.primal[..at].iter().any(|each| writes(each, array));
        let mut reset = whole.assign(sum, constant(0.0, seed.ty, seed.span));
        if let Manner::Unique { .. } = original.work.manner {
            reset.work.manner = original.work.manner;
        }
        let mut reset = (!only_adds && !is_let && self.overwrites_active(at)).then_some(reset);
        if meets_itself {
            let name = format!("d_{}_new", self.editor.program.array(array).name);
            let held = self.editor.value_over(&name, seed.ty, &whole.domain);
            let value = std::mem::replace(&mut seed, self.editor.load(held.clone()));
            backward.push(whole.assign(held, value));
            backward.extend(reset.take());
        }

        let origin = |access: &Access| match copies.iter().find(|copy| copy.0 == access.array) {
            Some((_, window)) => window.original(access),
            None => access.clone(),
        };
        let stored = (is_alone && is_let && !sources(original).contains(&array))
            .then(|| self.editor.load(store.target.clone()));
        let flows = Flows::new(self.editor, &self.activity, &origin, &outer.domain.cond);
        for (source, flows) in
            flows.of(&store.value, stored, cast(seed, wide(store.value.ty)), &own)
        {
            backward.extend(self.additions(source, flows, &outer));
        }
        backward.extend(reset);
        Ok(Sweeps { forward: [saves, vec![original.clone()]].concat(), backward })
    }

    /// Whether an active value may have been stored where the statement at this place stores.
    fn overwrites_active(&self, at: usize) -> bool {
        let array = self.primal[at].work.assignments[0].target.array;
        let stores = |statement: &Statement| {
            reaches(statement, &|id| id == array).into_iter().filter(|reach| reach.writes)
        };
        let is_active = |each: &Statement| {
            each.work
                .assignments
                .iter()
                .any(|store| store.target.array == array && self.activity.is_active(&store.value))
        };
        stores(&self.primal[at]).any(|own| {
            self.primal.iter().enumerate().filter(|(_, other)| is_active(other)).any(
                |(there, other)| {
                    stores(other).any(|store| {
                        self.editor.may_follow((&store, other, there), (&own, &self.primal[at], at))
                    })
                },
            )
        })
    }

    /// The statements that add the flows to a cotangent.
    fn additions(&mut self, source: Source, flows: Vec<Flow>, outer: &Nest) -> Vec<Statement> {
        let (sum, array) = match source {
            Source::Array(id) => (self.arrays[&id], id),
            Source::Scalar(at) => (self.scalars[&at], self.scalars[&at]),
        };
        let (mut statements, mut groups) =
            (Vec::new(), Vec::<(Vec<Option<Aff>>, Vec<Flow>)>::new());
        for flow in flows {
            let fixed = Vec::from_iter((0..flow.subscripts.len()).map(|axis| flow.fixed(axis)));
            match groups.iter_mut().find(|group| group.0 == fixed) {
                _ if !flow.can_gather() => statements.push(self.scatter(sum, flow, outer)),
                Some(group) => group.1.push(flow),
                None => groups.push((fixed, vec![flow])),
            }
        }
        let gathers = groups
            .into_iter()
            .flat_map(|(fixed, flows)| self.gather([sum, array], fixed, flows, outer));
        [Vec::from_iter(gathers), statements].concat()
    }

    fn gather(
        &mut self,
        [sum, array]: [ArrayId; 2],
        fixed: Vec<Option<Aff>>,
        flows: Vec<Flow>,
        outer: &Nest,
    ) -> Vec<Statement> {
        let (editor, mut vars, mut point) = (&mut *self.editor, outer.domain.vars(), Vec::new());
        let like = editor.axis_loops(&flows);
        for (axis, (fixed, like)) in fixed.into_iter().zip(like).enumerate() {
            point.push(fixed.unwrap_or_else(|| {
                let name = like.map_or(format!("axis_{axis}"), |var| editor.name_of(var));
                vars.push(editor.index(&name, &vars));
                vars[vars.len() - 1].into()
            }));
        }
        let (axes, context) = (vars.split_off(outer.domain.loops.len()), &outer.domain.cond);
        let images = Vec::from_iter(flows.iter().map(|flow| editor.reached(flow, &point)));
        let cond =
            editor.hull(&images, editor.has_element(array, &point, self.primal), &axes, context);
        let known = context.clone() & cond.clone();
        let Some(loops) = editor.loops(&axes, &known) else {
            return flows.into_iter().map(|flow| self.scatter(sum, flow, outer)).collect();
        };
        let target = Access::new(sum, point.clone(), editor.span);
        let old = editor.load(target.clone());
        let value = editor.gathered(&flows, &point, &known, old.ty);
        Vec::from_iter(
            (!is_zero(&value)).then(|| outer.with(loops, cond).assign(target, add(old, value))),
        )
    }

    /// Where data decides which iterations read an element, each adds to it.
    fn scatter(
        &mut self,
        sum: ArrayId,
        Flow { subscripts, nest, value, .. }: Flow,
        outer: &Nest,
    ) -> Statement {
        let mut whole = outer.with(nest.domain.loops, nest.domain.cond);
        whole.domain.reads.extend(nest.domain.reads);
        whole.guards = nest.guards;
        let target = Access { subscripts, ..Access::new(sum, [], value.span) };
        let mut statement = whole.assign(target.clone(), add(self.editor.load(target), value));
        self.editor.share_indices(&mut statement);
        if self.editor.ordered_depth(&statement) > statement.blocks.len() {
            make_atomic(&mut statement);
        }
        statement
    }
}

impl Editor<'_> {
    /// Gives a statement's own loops the variables that other statements have for their names.
    fn share_indices(&mut self, statement: &mut Statement) {
        let (mut vars, mut pairs) =
            (statement.domain.vars()[..statement.blocks.len()].to_vec(), Vec::new());
        for each in &mut statement.domain.loops[vars.len()..] {
            vars.push(self.index(&self.name_of(each.var), &vars));
            pairs.push((
                std::mem::replace(&mut each.var, vars[vars.len() - 1]),
                Aff::from(each.var),
            ));
        }
        statement.domain.substitute(&crate::compose::editor::renaming(&pairs));
        statement.work.substitute(&crate::compose::editor::renaming(&pairs));
    }
}
