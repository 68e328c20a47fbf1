//! A loop that ends early leaves out just what the program does.
//!
//! The other checks take it to run to its end. What really runs is a first part of that, so it is
//! enough that the loop is the program's block, and that nothing outside needs the rest.

use super::accesses::LeafAccess;
use super::explain::Refusal;
use super::nests::{LeafNest, Stretch};
use super::{Checker, Outcome};
use crate::diagnostics::Diagnostic;
use kernel_ir::{Aff, Cond, Loop, Manner, Tag};

fn exited_loop<'a>(nest: &LeafNest<'a>) -> Option<&'a Loop> {
    nest.path.loops.last().copied().filter(|_| nest.leaf.work.manner == Manner::Exit)
}

pub fn mark_stretches(nests: &mut [LeafNest]) {
    let exits = Vec::from_iter(nests.iter().filter_map(|nest| Some((nest.id, exited_loop(nest)?))));
    for nest in nests.iter_mut().filter(|_| !exits.is_empty()) {
        nest.stretch = nest.path.loops.iter().enumerate().rev().find_map(|(depth, of)| {
            let own = exits.iter().filter(|exit| std::ptr::eq(exit.1, *of));
            let exits_before = own.clone().filter(|exit| exit.0 < nest.id).count();
            (own.count() > 0).then_some(Stretch { of, depth, exits_before })
        });
    }
}

impl LeafNest<'_> {
    pub fn shares_stretch(&self, other: &LeafNest) -> bool {
        let key = |nest: &LeafNest| {
            nest.stretch.map(|own| (std::ptr::from_ref(own.of), own.exits_before))
        };
        key(self) == key(other)
    }

    fn is_in(&self, each: &Loop) -> bool {
        self.path.loops.iter().any(|own| std::ptr::eq(*own, each))
    }
}

impl<'a> Checker<'a> {
    pub(super) fn exit(&self, nest: &LeafNest<'a>) -> Outcome {
        if nest.leaf.work.manner != Manner::Exit {
            return Ok(());
        }
        let is_sound =
            exited_loop(nest).zip(nest.statement()).is_some_and(|(each, (id, indices))| {
                self.has_one_runner(nest)
                    && self.is_the_block(nest, each, id, indices)
                    && self.runs_once(nest, &indices[..indices.len() - 1])
                    && self.keeps_its_buffers(each, nest.path.loops.len() - 1)
            });
        if is_sound {
            return self.every_runner_can_leave(nest);
        }
        let inside = self.nests.iter().filter(|other| other.shares_launch(nest));
        let blames = inside.flat_map(|other| {
            let loops = other.path.loops.iter().copied().chain(&other.launch.groups);
            loops.map(|each| each.blame).chain(other.map.fields.iter().map(|field| field.blame))
        });
        let span = blames.flatten().max_by_key(|span| span.first).unwrap_or(nest.leaf.span);
        let message = "a loop that can end early must stay whole, in one work item or on the host";
        let diagnostic =
            Diagnostic::error(span, message).note(nest.leaf.span, "it can end here").help(
                "spread only the loops round it, or put a `gbarrier` in it for the host to run it",
            );
        Err(Refusal { diagnostic, conflict: None }.into())
    }

    /// A work item that enters a `while` must come to its test, as nothing else would end it.
    fn every_runner_can_leave(&self, exit: &LeafNest) -> Outcome {
        let is_test = exit.stretch.is_some_and(|own| own.of.is_while() && own.exits_before == 0);
        if !is_test || exit.path.loops.len() == exit.path.repeats {
            return Ok(());
        }
        let (entered, inside) = exit.path.conds.split_at(Self::first_cond(exit) + 1);
        let [entered, inside] = [entered, inside].map(|conds| Cond::all(conds.iter().cloned()));
        if self.solver.implies(&entered, &inside) {
            return Ok(());
        }
        let staging =
            self.nests.iter().filter(|other| other.stretch.is_some() && other.shares_launch(exit));
        let targets = staging.flat_map(|other| &other.leaf.work.assignments);
        let blames =
            targets.filter_map(|each| Some(self.tree.buffers.get(&each.target.array)?.blame));
        let span = blames.max_by_key(|span| span.first).unwrap_or(exit.leaf.span);
        let diagnostic = Diagnostic::error(
            span,
            "work items past the end of the domain would never leave a `while`",
        )
        .note(exit.leaf.span, "they would not come to this test")
        .help("stage nothing with `pad = true` inside the loop");
        Err(Refusal { diagnostic, conflict: None }.into())
    }

    /// A work item runs the loop by itself, or the host does and can look after each launch.
    fn has_one_runner(&self, exit: &LeafNest) -> bool {
        let (loops, next) = (&exit.path.loops, self.nests.get(exit.id + 1));
        loops.iter().all(|each| each.tag != Tag::Vector)
            && match loops.len() == exit.path.repeats {
                true => next.is_none_or(|next| !next.shares_launch(exit)),
                false => exit.items.loops < loops.len(),
            }
    }

    /// The loop holds the block's statements and no others, each on its own side of the exit.
    fn is_the_block(&self, exit: &LeafNest, each: &Loop, id: usize, indices: &[Aff]) -> bool {
        let own = &self.program.statements[id];
        let (Some(block), Some((last, outer))) = (own.domain.loops.last(), indices.split_last())
        else {
            return false;
        };
        let is_placed = |nest: &LeafNest| {
            let Some((other, theirs)) = nest.statement() else { return true };
            let is_member = own.shared_depth(&self.program.statements[other]) == indices.len();
            nest.is_in(each) == is_member
                && (!is_member
                    || theirs.starts_with(indices) && (other < id) == (nest.id < exit.id))
        };
        (last.as_var(), block.descending) == (Some(each.var), each.descending)
            && block.is_while() == each.is_while()
            && outer.iter().all(|index| !index.any_var(|var| !self.is_outside(exit, var)))
            && self.nests.iter().all(is_placed)
    }

    fn outer_vars(exit: &LeafNest) -> Vec<kernel_ir::Var> {
        let (depth, loops) = (exit.path.loops.len() - 1, exit.path.loops.iter());
        match depth < exit.path.repeats {
            true => loops.take(depth).map(|each| each.var).collect(),
            false => exit.vars().filter(|var| *var != exit.path.loops[depth].var).collect(),
        }
    }

    /// Whether a variable has one value throughout a run of the exit's loop.
    fn is_outside(&self, exit: &LeafNest, var: kernel_ir::Var) -> bool {
        let first = Self::first_cond(exit);
        self.program.sizes.contains(&var)
            || Self::outer_vars(exit).contains(&var)
            || exit.path.reads.iter().any(|(conds, read)| read.var == var && *conds <= first)
    }

    /// The position of the loop's own limits among the conditions on the way to its exit.
    fn first_cond(exit: &LeafNest) -> usize {
        let own = exit.path.loops[exit.path.loops.len() - 1].var;
        exit.path.conds.iter().position(|cond| cond.any_var(|var| var == own)).unwrap_or(0)
    }

    /// The loop runs at most once for each point of the blocks round it.
    fn runs_once(&self, exit: &LeafNest<'a>, point: &[Aff]) -> bool {
        let target = exit.leaf.work.assignments[0].target.array;
        self.stores_of(exit, target).all(|store| {
            let (a, b) = (store.at(0), store.at(1));
            let reached = Cond::all(exit.path.conds[..Self::first_cond(exit)].iter().cloned());
            let ways =
                Self::outer_vars(exit).into_iter().map(|var| Cond::less(a.var(var), b.var(var)));
            self.solver.is_empty(&Cond::all([
                Cond::all_equal(point, &b.affs(point)),
                self.variables.cond(&reached, 1),
                reached,
                self.reads_agree(a, b),
                Cond::any(ways),
            ]))
        })
    }

    /// What is staged inside the loop lasts one iteration, and no exit comes before a write back.
    fn keeps_its_buffers(&self, each: &Loop, depth: usize) -> bool {
        self.tree.buffers.keys().all(|buffer| {
            let all = self.accesses(*buffer);
            let is_staging = |access: &&LeafAccess| {
                access.nest.is_in(each)
                    && access.nest.statement().is_none()
                    && (access.site.writes || access.is_transfer())
            };
            all.iter().filter(is_staging).all(|access| {
                access.storage.is_some_and(|storage| storage.depth > depth)
                    && (!access.is_transfer()
                        || all.iter().all(|other| other.nest.shares_stretch(access.nest)))
            })
        })
    }
}
