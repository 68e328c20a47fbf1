//! How long a temporary lives and who reads it, and so which memory holds it.

use super::axes::Axis;
use super::banks;
use super::{Coordinate, Temporary, TemporaryAccess};
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::{may_meet, primed};
use crate::schedule::nest::shared_depth;
use crate::tree::{Role, Space, Storage};
use kernel_ir::{Aff, Bound, Cond, Tag, Var};

/// Larger temporaries go to global memory unless a directive says otherwise.
const MAX_NEAR_BYTES: i64 = 256 * 1024;

/// The same for a statement's temporary in local memory: all that OpenCL promises a group.
const MAX_LOCAL_BYTES: i64 = crate::schedule::GPU.local_bytes;

type Renaming<'a> = dyn Fn(Var) -> Option<Aff> + 'a;

impl Temporary<'_> {
    /// A buffer's first transfer, or else the first write, whose subscripts span every element that is used.
    pub(super) fn definition(&self) -> &TemporaryAccess {
        &self.accesses[self.definition_at()]
    }

    pub(super) fn definition_at(&self) -> usize {
        let transfer = |access: &TemporaryAccess| {
            matches!(self.plan.stages[access.stage].role, Role::CopyIn | Role::CopyOut)
                && self.plan.buffers.contains_key(&self.id)
        };
        let write = || self.accesses.iter().position(|access| access.writes);
        self.accesses.iter().position(transfer).or_else(write).unwrap_or(0)
    }

    /// The stage whose scope is the buffer's.
    pub(super) fn serving(&self) -> Option<usize> {
        let serves = |at: &usize| {
            let stage = &self.plan.stages[*at];
            stage.scope.is_some() && self.plan.served_by(stage).contains(&self.id)
        };
        self.plan
            .buffers
            .contains_key(&self.id)
            .then(|| self.accesses.iter().map(|access| access.stage).find(serves))?
    }

    fn loop_vars(&self, depth: usize) -> Vec<Var> {
        let path = &self.nest.entries[self.definition().entry].path;
        path[..depth].iter().map(|id| self.nest.loops[*id].var).collect()
    }

    /// Whether the accesses to each element agree on `differs`, given equal `shared` variables.
    fn agree(&self, shared: &[Var], differs: &dyn Fn(usize, &Renaming) -> Cond) -> bool {
        let (first, prime) = (self.definition(), primed(self.plan, shared));
        self.accesses.iter().enumerate().filter(|(_, access)| !std::ptr::eq(*access, first)).all(
            |(at, access)| {
                let meet = may_meet(&first.element, &access.element, &prime);
                self.plan.solver.is_empty(&Cond::all([
                    first.cond.clone(),
                    access.cond.substitute(&prime),
                    meet,
                    differs(at, &prime),
                ]))
            },
        )
    }

    fn stays_within(&self, vars: &[Var]) -> bool {
        let values: Vec<Aff> = vars.iter().map(|var| Aff::from(*var)).collect();
        vars.is_empty() || self.agree(&[], &|_, prime| differ(&values, &values, prime))
    }

    fn depth(&self) -> usize {
        if let Some(stage) = self.serving() {
            return self.nest.placed[stage].borrowed;
        }
        let first = &self.nest.entries[self.definition().entry].path;
        let shared = self.accesses.iter().map(|access| {
            shared_depth(first, &self.nest.entries[access.entry].path)
                .min(self.nest.placed[access.stage].shareable)
        });
        let shared = shared.min().unwrap_or(0);
        let is_buffer = self.plan.buffers.contains_key(&self.id);
        (1..=shared)
            .rev()
            .find(|depth| is_buffer || self.stays_within(&self.loop_vars(*depth)))
            .unwrap_or(0)
    }

    pub(super) fn choose(
        &self,
        paddings: &mut banks::Paddings,
    ) -> Result<(Storage, Vec<Vec<Coordinate>>)> {
        let (array, first) = (&self.plan.arrays[self.id.0], self.definition());
        let forced = self.plan.spaces.get(&self.id).copied();
        let grid = &self.nest.grids.grids[self.nest.grids.of_stage[first.stage]];
        let groups: Vec<Var> = grid.groups.iter().map(|each| each.var).collect();
        let depth = self.depth();
        let outer = [self.loop_vars(depth), groups.clone()].concat();
        let one_launch = self
            .accesses
            .iter()
            .all(|access| self.launches[access.entry] == self.launches[first.entry]);
        let host = self.nest.host_depth(&self.nest.entries[first.entry].path);
        let near = match forced {
            Some((space, _)) => space != Space::Global,
            None => {
                self.serving().is_some()
                    || one_launch && depth >= host && self.stays_within(&groups)
            }
        };
        if let Some((_, blame)) = forced.filter(|_| near && !one_launch) {
            let message = format!("`{}` is written in one launch and read in another", array.name);
            return Err(Diagnostic::error(blame, message)
                .help("only global memory lasts from one launch to the next"));
        }
        let storage = |space, shape, depth| Storage {
            space,
            shape,
            padding: Vec::new(),
            swizzle: 0,
            depth,
            slot: self.id.0,
            ring: 1,
            exchange: None,
            blame: forced.map(|f| f.1),
        };

        if near {
            let asked = forced.map(|(space, _)| space);
            let private = (asked != Some(Space::Local))
                .then(|| self.private_axes(&outer, grid.items.as_constant()))
                .flatten();
            let space =
                asked.unwrap_or(if private.is_some() { Space::Private } else { Space::Local });
            let packed = private.or_else(|| self.pack(self.axes(&outer)));
            let bytes = |shape: &[(i64, Axis)]| {
                shape
                    .iter()
                    .fold(array.ty.bytes() as i64, |bytes, axis| bytes.saturating_mul(axis.0))
            };
            let is_scarce = space == Space::Local && self.serving().is_none();
            let most = if is_scarce { MAX_LOCAL_BYTES } else { MAX_NEAR_BYTES };
            if let Some(mut packed) =
                packed.filter(|packed| bytes(packed) <= most || forced.is_some())
            {
                if self.plan.exchanged.contains_key(&self.id) && space == Space::Local {
                    let (packed, exchange) = self.in_subgroups(packed, grid.items.as_constant())?;
                    let shape = packed.iter().map(|axis| Bound::from(axis.0)).collect();
                    let held = Storage { exchange: Some(exchange), ..storage(space, shape, depth) };
                    return Ok((held, self.cells(packed.iter().map(|axis| &axis.1))));
                }
                if space == Space::Private && !self.plan.buffers.contains_key(&self.id) {
                    self.put_lanes_last(&mut packed);
                }
                let mut near =
                    storage(space, packed.iter().map(|axis| Bound::from(axis.0)).collect(), depth);
                let cells = self.cells(packed.iter().map(|axis| &axis.1));
                if space == Space::Local {
                    let innermost =
                        self.loop_vars(depth).pop().filter(|_| self.serving().is_some());
                    let mut pipelines = self.plan.pipelines.iter();
                    near.ring =
                        pipelines.find(|each| Some(each.0) == innermost).map_or(1, |each| each.1);
                    let aligned: Vec<Option<i64>> =
                        packed.iter().map(|axis| axis.1.aligned).collect();
                    near.padding = paddings.choose(
                        self.nest,
                        &near,
                        array.ty.bytes() as i64,
                        &aligned,
                        self.accesses,
                        &cells,
                    );
                }
                return Ok((near, cells));
            }
            if let Some((_, blame)) = forced {
                return Err(Diagnostic::error(
                    blame,
                    format!("the live part of `{}` has no size known at compile time", array.name),
                )
                .help(
                    "only global memory can hold it; or split its loops so that less of it is live",
                ));
            }
        }
        if let Some(stage) = self.serving().map(|at| &self.plan.stages[at])
            && !matches!(stage.role, Role::Start)
            && (forced.is_some() || !groups.is_empty())
        {
            let blame = forced.map_or(self.plan.buffers[&self.id].blame, |forced| forced.1);
            return Err(Diagnostic::error(
                blame,
                format!("`{}` belongs to one group, and cannot live in global memory", array.name),
            )
            .help("stage less of it at a time, or precompute it with `space = global`"));
        }
        // Groups pass through their loops at different times, so they reuse only cells of their own.
        let reuses = groups.is_empty() || depth > host && self.groups_keep_apart(depth, &groups);
        let depth = if reuses { depth } else { depth.min(host) };
        let mut axes = self.axes(&self.loop_vars(depth));
        if one_launch && array.layout.is_empty() && !self.plan.buffers.contains_key(&self.id) {
            self.interleave(&mut axes);
        }
        let (shape, axes): (Vec<Bound>, Vec<Axis>) = self.measure(axes)?.into_iter().unzip();
        Ok((storage(Space::Global, shape, depth), self.cells(axes.iter())))
    }

    /// Whether no two groups share a cell, with storage that is renewed at `depth`.
    fn groups_keep_apart(&self, depth: usize, groups: &[Var]) -> bool {
        if self.plan.buffers.contains_key(&self.id) || !self.stays_within(groups) {
            return false;
        }
        let (first, at) = (self.definition(), self.definition_at());
        let known = |axis: &Axis| axis.places[at].known().cloned();
        let cell = Vec::from_iter(self.axes(&self.loop_vars(depth)).iter().map(known));
        let (groups, prime) =
            (Vec::from_iter(groups.iter().map(|var| Aff::from(*var))), primed(self.plan, &[]));
        self.plan.solver.is_empty(&Cond::all([
            first.cond.clone(),
            first.cond.substitute(&prime),
            may_meet(&cell, &cell, &prime),
            differ(&groups, &groups, &prime),
        ]))
    }

    /// Makes the one axis that work items lie along the fastest, so that neighbours share cache lines.
    fn interleave(&self, axes: &mut [Axis]) {
        let is_spread = |axis: &Axis| {
            axis.places.iter().zip(self.accesses).any(|(place, access)| {
                let mut items = self.nest.placed[access.stage].items.vars();
                matches!(place, Coordinate::Known(index) if items.any(|var| index.mentions(var)))
            })
        };
        if let [only] = Vec::from_iter((0..axes.len()).filter(|at| is_spread(&axes[*at])))[..] {
            axes[only..].rotate_left(1);
        }
    }

    /// Makes the lanes of a vector loop neighbours, where a block's loop has become one.
    fn put_lanes_last(&self, axes: &mut [(i64, Axis)]) {
        let is_lanes = |(_, axis): &(i64, Axis)| {
            axis.places.iter().zip(self.accesses).all(|(place, access)| {
                let last = self.nest.placed[access.stage].loops.last();
                let lanes = last.filter(|each| each.tag == Tag::Vector);
                matches!((place, lanes), (Coordinate::Known(at), Some(each)) if at.mentions(each.var))
            })
        };
        let is_free = self.plan.arrays[self.id.0].layout.is_empty();
        if let Some(at) = axes.iter().rposition(is_lanes).filter(|_| is_free) {
            axes[at..].rotate_left(1);
        }
    }

    /// The packed axes of a copy for each work item, if no element is accessed by two.
    fn private_axes(&self, outer: &[Var], items: Option<i64>) -> Option<Vec<(i64, Axis)>> {
        let placed = |access: &TemporaryAccess| &self.nest.placed[access.stage];
        if let Some(serving) =
            self.serving().map(|at| &self.nest.placed[at]).filter(|serving| serving.replicated)
        {
            return self.pack(
                self.axes(&outer.iter().copied().chain(serving.items.vars()).collect::<Vec<_>>()),
            );
        }
        if items == Some(1) {
            return self.pack(self.axes(outer));
        }
        if self.plan.buffers.get(&self.id).is_some_and(|buffer| buffer.holds.argument().is_some()) {
            return None;
        }
        let mut axes = self.axes(outer);
        for axis in &mut axes {
            for (place, access) in axis.places.iter_mut().zip(self.accesses) {
                let Coordinate::Known(index) = place else { continue };
                let is_item = |var| placed(access).items.vars().any(|item| item == var);
                *index = index.filter(|atom| atom.any_var(|var| !is_item(var))) + index.constant;
            }
        }
        let round = |access: &TemporaryAccess| {
            placed(access).rounds.filter(|var| !outer.contains(var)).map_or(Aff::ZERO, Aff::from)
        };
        axes.insert(
            0,
            Axis {
                places: self
                    .accesses
                    .iter()
                    .map(|access| Coordinate::Known(round(access)))
                    .collect(),
                aligned: None,
            },
        );
        let whereabouts = |at: usize| {
            let known = axes.iter().filter_map(|axis| axis.places[at].known().cloned());
            known.chain([placed(&self.accesses[at]).items.item()]).collect::<Vec<Aff>>()
        };
        let first = whereabouts(self.definition_at());
        let borrowed = self
            .serving()
            .and_then(|at| self.plan.stages[at].scope.as_ref())
            .map_or(&[][..], |scope| &scope.loops);
        let shared = [outer, borrowed].concat();
        self.agree(&shared, &|at, prime| differ(&first, &whereabouts(at), prime))
            .then(|| self.pack(axes))?
    }
}

fn differ(first: &[Aff], second: &[Aff], prime: &Renaming) -> Cond {
    Cond::any(first.iter().zip(second).map(|(a, b)| !Cond::equal(a, b.substitute(prime))))
}
