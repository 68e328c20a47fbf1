//! Bounds the memory of a loop over time. Its steps are divided into segments, as many as each has
//! steps. The forward sweep keeps the state at the start of each. The reverse sweep runs one segment
//! again from there, saving what it needs, and then goes back through it.

use super::adjoint::Sweeps;
use crate::compose::editor::{Editor, SHORT, accesses, renaming, sources, targets, writes};
use crate::compose::order::reaches;
use crate::compose::prune::needed;
use crate::compose::values::apply;
use kernel_ir::{
    Access, Aff, Array, ArrayId, ArrayKind, Cond, DataRead, Expr, Loop, Op, Statement, Subscript,
    Var,
};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// A subscript that is the same after this many steps goes round a few buffers, as `t % 3` does.
const PERIOD: i64 = 720_720;

/// A loop as two.
struct Segments {
    depth: usize,
    time: Loop,
    /// Over the segments, and over the steps of one.
    loops: [Loop; 2],
    /// The old index, in terms of the new. Unless that is affine, it is read like a bound.
    value: Result<Aff, DataRead>,
}

/// A copy of an array's accessed elements, for each segment.
struct Checkpoint {
    array: ArrayId,
    copy: ArrayId,
    /// The axes that the blocks round the loop leave free.
    axes: Vec<usize>,
}

impl Editor<'_> {
    /// For the loop at `depth` round these of `all` the statements. The `lasting` arrays are used after it.
    ///
    /// `None` if the loop is short, saves nothing, or has a state that grows with its steps anyway.
    pub(super) fn with_checkpoints(
        &mut self,
        sweeps: &Sweeps,
        range: Range<usize>,
        all: &[Statement],
        depth: usize,
        lasting: &BTreeSet<ArrayId>,
    ) -> Option<Sweeps> {
        let body = &all[range.clone()];
        let time = body[0].domain.loops[depth].clone();
        let count = time.end.as_aff()?.clone() - time.start.as_aff()?;
        let is_plain = !count.any_var(|var| !self.is_size(var))
            && count.as_constant().is_none_or(|count| count > SHORT)
            && body.iter().all(|each| each.domain.loops[depth] == time);
        let both = || sweeps.forward.iter().chain(&sweeps.backward);
        // The arrays that each step has for itself, with the axis for the step.
        let own = BTreeMap::from_iter(both().flat_map(targets).filter_map(|array| {
            let first = both().find(|each| writes(each, array))?;
            let store = first.work.assignments.iter().find(|each| each.target.array == array)?;
            let is_step = |at: &Subscript| *at == Subscript::Proved(time.var.into());
            let is_own = !lasting.contains(&array);
            Some((array, store.target.subscripts.iter().position(is_step).filter(|_| is_own)?))
        }));
        let made = BTreeSet::from_iter(sweeps.forward.iter().flat_map(targets));
        let read = BTreeSet::from_iter(sweeps.backward.iter().flat_map(sources));
        let tape = BTreeSet::from_iter(
            read.into_iter().filter(|id| made.contains(id) && own.contains_key(id)),
        );
        if !is_plain || tape.is_empty() {
            return None;
        }

        let mut changing = BTreeSet::new();
        for (at, statement) in range.clone().zip(body) {
            for read in reaches(statement, &|id| {
                !own.contains_key(&id) && !self.program.array(id).is_read_only()
            }) {
                if !read.writes
                    && !changing.contains(&read.array)
                    && self.is_overwritten_after(&read, at, all)
                {
                    changing.insert(read.array);
                }
            }
        }
        let mut again = needed(&sweeps.forward, &tape, depth, &|id| {
            own.contains_key(&id) || changing.contains(&id)
        });
        let strays = |each: &Statement| {
            targets(each).any(|id| !own.contains_key(&id) && !changing.contains(&id))
        };
        changing.extend(Vec::from_iter(
            again
                .iter()
                .filter(|each| strays(each))
                .flat_map(targets)
                .filter(|id| !own.contains_key(id)),
        ));
        changing.retain(|array| again.iter().any(|each| accesses(each, *array)));
        let drifts = |array: &ArrayId| {
            let all = again.iter().flat_map(|each| reaches(each, &|id| id == *array));
            all.flat_map(|reach| reach.element).flatten().any(|at| {
                let at_step = |step: i64| at.substitute(&renaming(&[(time.var, step.into())]));
                at_step(0) != at_step(PERIOD)
            })
        };
        if changing.iter().any(drifts) {
            return None;
        }

        let segments = self.segments(time, count, depth);
        let (forward_block, backward_block) =
            (body[0].blocks[depth], sweeps.backward[0].blocks[depth]);
        let (mut forward, mut checkpoints) = (Vec::new(), Vec::new());
        for array in changing {
            let (statement, checkpoint) = self.checkpoint(array, &again, all, &segments)?;
            forward.push(statement);
            checkpoints.push(checkpoint);
        }
        let outer = body[0].domain.vars()[..=depth].to_vec();
        let prefix = Vec::from_iter(
            outer[..depth]
                .iter()
                .chain([&segments.loops[0].var])
                .map(|var| Subscript::Proved((*var).into())),
        );
        self.edit_accesses(&mut again, &outer, &mut |access| {
            if let Some(Checkpoint { copy, axes, .. }) =
                checkpoints.iter().find(|each| each.array == access.array)
            {
                let own = axes.iter().map(|axis| access.subscripts[*axis].clone());
                (access.subscripts, access.array) =
                    (prefix.iter().cloned().chain(own).collect(), *copy);
            }
        });
        // Blocks inside the loop now stand in two places.
        let mut renumbered = BTreeMap::new();
        for block in again.iter_mut().flat_map(|each| &mut each.blocks[depth + 1..]) {
            *block = *renumbered.entry(*block).or_insert_with(|| self.fresh_block());
        }
        let mut first = body.to_vec();
        self.reindex(&mut first, &own, &segments, &outer);
        let mut second = [again.clone(), sweeps.backward.clone()].concat();
        self.reindex(&mut second, &own, &segments, &outer);
        let back = second.split_off(again.len());
        forward.extend(self.in_segments(first, &segments, forward_block, [false, false]));
        let mut backward = self.in_segments(second, &segments, backward_block, [true, false]);
        backward.extend(self.in_segments(back, &segments, backward_block, [true, true]));
        Some(Sweeps { forward, backward })
    }

    fn segments(&mut self, time: Loop, count: Aff, depth: usize) -> Segments {
        let (name, span) = (self.name_of(time.var), self.span);
        let [segment, step] =
            ["segment", "step"].map(|part| self.program.vars.fresh(format!("{name}_{part}")));
        let (start, end) = (time.start.as_aff().cloned(), time.end.as_aff().cloned());
        let (first, sign) = match time.descending {
            true => (end.unwrap_or_default() - 1, -1),
            false => (start.unwrap_or_default(), 1),
        };
        let rest = first + Aff::from(step) * sign;
        let (length, value) = match count.as_constant() {
            Some(count) => {
                let length = (count - 1).isqrt() + 1;
                (Aff::from(length), Ok(rest + Aff::from(segment) * (sign * length)))
            }
            None => {
                let length = Aff::from(self.square_root(count));
                let factors =
                    [Aff::from(segment) * sign, length.clone()].map(|at| Expr::index(at, span));
                let value =
                    apply(Op::Add, vec![apply(Op::Mul, factors.into()), Expr::index(rest, span)]);
                (length, Err(DataRead { var: self.program.vars.fresh(name), value }))
            }
        };
        let over =
            |var| Loop { start: 0.into(), end: length.clone().into(), ..Loop::unbounded(var) };
        Segments { depth, time, loops: [over(segment), over(step)], value }
    }

    /// The statement that copies what `statements` access of an array, as each segment starts.
    fn checkpoint(
        &mut self,
        array: ArrayId,
        statements: &[Statement],
        all: &[Statement],
        segments: &Segments,
    ) -> Option<(Statement, Checkpoint)> {
        let user = statements.iter().find(|each| accesses(each, array))?;
        let [mut nest, _] = self.divide(user, segments.depth);
        let outer = Vec::from_iter(
            nest.domain.vars().into_iter().chain(nest.domain.reads.iter().map(|read| read.var)),
        );
        let sizes = self.program.sizes.clone();
        let is_inner = |var: Var| !outer.contains(&var) && !sizes.contains(&var);
        // What only some of the statements' `if`s say does not limit the copy.
        let is_shared = |part: &&Cond| {
            statements.iter().all(|each| self.solver.implies(&each.domain.cond, part))
        };
        nest.domain.cond =
            Cond::all(nest.domain.cond.conjuncts().iter().filter(is_shared).cloned());
        let reached =
            Vec::from_iter(statements.iter().flat_map(|each| reaches(each, &|id| id == array)));
        let Array { name, ty, shape, .. } = self.program.array(array).clone();
        let (mut vars, mut point, mut axes) = (nest.domain.vars(), Vec::new(), Vec::new());
        for axis in 0..shape.len() {
            let first = reached[0].element[axis].clone();
            let is_fixed =
                |at: &Aff| at.any_var(|var| outer.contains(&var)) && !at.any_var(is_inner);
            point.push(match first.clone().filter(is_fixed) {
                Some(at) if reached.iter().all(|each| each.element[axis] == first) => at,
                _ => {
                    let mut like = None;
                    let writers = reached.iter().filter(|each| each.writes).chain(&reached);
                    writers.flat_map(|each| &each.element[axis]).for_each(|at| {
                        at.each_var(&mut |var| {
                            like = like
                                .or(Some(var)
                                    .filter(|var| is_inner(*var) && *var != segments.time.var));
                        })
                    });
                    let name = like.map_or(format!("axis_{axis}"), |var| self.name_of(var));
                    vars.push(self.index(&name, &vars));
                    axes.push(axis);
                    vars[vars.len() - 1].into()
                }
            });
        }
        let vars = vars.split_off(segments.depth);
        let images =
            reached.iter().map(|each| self.image(&each.cond, &each.element, &point, &is_inner));
        let cond = self.hull(
            &Vec::from_iter(images),
            self.has_element(array, &point, all),
            &vars,
            &nest.domain.cond,
        );
        let loops = self.loops(&vars, &(nest.domain.cond.clone() & cond.clone()))?;
        nest.blocks.push(user.blocks[segments.depth]);
        let nest =
            nest.with(vec![segments.loops[0].clone()], segments.loops[0].set()).with(loops, cond);
        let target = self.value_over(&format!("{name}_checkpoint"), ty, &nest.domain);
        let extents = &mut self.program.arrays[target.array.0].shape[segments.depth + 1..];
        extents.iter_mut().zip(&axes).for_each(|(extent, axis)| *extent = shape[*axis].clone());
        let checkpoint = Checkpoint { array, copy: target.array, axes };
        Some((nest.assign(target, self.load(Access::new(array, point, self.span))), checkpoint))
    }

    /// Gives the statements new temporaries, which have an axis for each of the two loops.
    fn reindex(
        &mut self,
        statements: &mut [Statement],
        own: &BTreeMap<ArrayId, usize>,
        segments: &Segments,
        outer: &[Var],
    ) {
        let mut copies = BTreeMap::new();
        for array in BTreeSet::from_iter(statements.iter().flat_map(targets)) {
            let Some(&axis) = own.get(&array) else { continue };
            let Array { name, ty, mut shape, kind, .. } = self.program.array(array).clone();
            let implicit = if let ArrayKind::Temporary { implicit } = kind { implicit } else { 0 };
            shape.splice(axis..=axis, segments.loops.iter().map(|each| each.end.clone()));
            // The first copy takes over the name, as the original has no more use.
            if self.program.arrays.iter().filter(|other| other.name == name).count() == 1 {
                self.names.remove(&name);
            }
            copies.insert(
                array,
                (self.temporary(&name, ty, shape, implicit + usize::from(axis < implicit)), axis),
            );
        }
        self.edit_accesses(statements, outer, &mut |access| {
            if let Some(&(copy, axis)) = copies.get(&access.array) {
                let steps = segments.loops.iter().map(|each| Subscript::Proved(each.var.into()));
                access.subscripts.splice(axis..=axis, steps);
                access.array = copy;
            }
        });
    }

    fn in_segments(
        &mut self,
        mut statements: Vec<Statement>,
        segments: &Segments,
        block: u32,
        descending: [bool; 2],
    ) -> Vec<Statement> {
        let (depth, blocks) = (segments.depth, [block, self.fresh_block()]);
        let time =
            [(segments.time.var, segments.value.clone().unwrap_or_else(|read| read.var.into()))];
        for statement in &mut statements {
            let loops = segments.loops.iter().zip(descending);
            let loops = loops.map(|(each, descending)| Loop { descending, ..each.clone() });
            statement.blocks.splice(depth..=depth, blocks);
            let domain = &mut statement.domain;
            domain.loops.splice(depth..=depth, loops);
            domain.substitute(&renaming(&time));
            domain.cond = Cond::all(segments.loops.iter().map(Loop::set)) & domain.cond.clone();
            if let Err(read) = &segments.value {
                domain.reads.insert(0, read.clone());
            }
            statement.work.substitute(&renaming(&time));
        }
        statements
    }
}
