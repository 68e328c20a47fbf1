//! Shrinks each temporary and buffer to what is live, in the nearest memory that can hold it.

use super::banks;
use super::nest::{Nest, shared_depth};
use crate::analysis::work_sites;
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::{Plan, may_meet, primed};
use crate::tree::{Holds, Role, Space, Storage};
use kernel_ir::{
    Access, Aff, ArrayId, Bound, Cond, Expr, ExprKind, LayoutStep, Subscript, Tag, Var,
};
use std::collections::BTreeMap;

/// Larger temporaries go to global memory unless a directive says otherwise.
const MAX_NEAR_BYTES: i64 = 256 * 1024;

/// The accesses of one stage that have the same subscripts.
pub struct Touch {
    pub entry: usize,
    pub stage: usize,
    pub writes: bool,
    pub cond: Cond,
    /// `None` where data decides.
    pub element: Vec<Option<Aff>>,
    /// The loops round it that are unrolled.
    pub unrolled: Vec<Var>,
}

fn element(access: &Access) -> Vec<Option<Aff>> {
    let proved = |subscript: &Subscript| match subscript {
        Subscript::Proved(index) => Some(index.clone()),
        Subscript::Checked(_) => None,
    };
    access.subscripts.iter().map(proved).collect()
}

pub fn assign(plan: &mut Plan, nest: &mut Nest) -> Result<BTreeMap<ArrayId, Storage>> {
    let mut touches: BTreeMap<ArrayId, Vec<Touch>> = BTreeMap::new();
    for (entry, at) in
        nest.entries.iter().enumerate().filter_map(|(n, entry)| Some((n, entry.stage()?)))
    {
        let stage = &plan.stages[at];
        for site in work_sites(&stage.work)
            .into_iter()
            .filter(|site| plan.arrays[site.access.array.0].is_temporary())
        {
            let (element, cond) = (element(site.access), nest.instances(stage, at) & site.cond);
            let known = touches.entry(site.access.array).or_default();
            match known
                .iter_mut()
                .rev()
                .take_while(|t| t.entry == entry)
                .find(|t| t.element == element)
            {
                Some(same) => {
                    same.writes |= site.writes;
                    same.cond = if same.cond == cond { cond } else { same.cond.clone() | cond };
                }
                None => {
                    let loops = nest.placed[at].loops.iter().chain(site.loops);
                    let unrolled =
                        loops.filter(|each| each.tag != Tag::For).map(|each| each.var).collect();
                    known.push(Touch {
                        entry,
                        stage: at,
                        writes: site.writes,
                        cond,
                        element,
                        unrolled,
                    });
                }
            }
        }
    }

    let launches = nest.launches();
    let mut storage = BTreeMap::new();
    let mut cells: BTreeMap<(usize, ArrayId), Vec<(Vec<Option<Aff>>, Vec<Coordinate>)>> =
        BTreeMap::new();
    let mut paddings = banks::Paddings::default();
    for (id, touches) in touches {
        let temporary = Temporary { plan, nest, id, touches: &touches, launches: &launches };
        let (chosen, by_touch) = temporary.choose(&mut paddings)?;
        for (touch, cell) in touches.into_iter().zip(by_touch) {
            cells.entry((touch.stage, id)).or_default().push((touch.element, cell));
        }
        storage.insert(id, chosen);
    }
    for (at, stage) in plan.stages.iter_mut().enumerate() {
        let locate = |access: &mut Access| {
            let Some(known) = cells.get(&(at, access.array)) else { return };
            let wanted = element(access);
            let coordinates = known
                .iter()
                .find(|(element, _)| *element == wanted)
                .map_or(&[][..], |found| &found.1);
            let subscript = |coordinate: &Coordinate| match coordinate {
                Coordinate::Known(index) => Subscript::Proved(index.clone()),
                Coordinate::Axis(axis) => access.subscripts[*axis].clone(),
            };
            access.cell = coordinates.iter().map(subscript).collect();
        };
        stage.work.exprs_mut().into_iter().for_each(|expr| inside_out(expr, &locate));
        stage.work.assignments.iter_mut().for_each(|assignment| locate(&mut assignment.target));
    }
    Ok(storage)
}

fn inside_out(expr: &mut Expr, visit: &dyn Fn(&mut Access)) {
    expr.children_mut().into_iter().for_each(|child| inside_out(child, visit));
    if let ExprKind::Load(access) = &mut expr.kind {
        visit(access);
    }
}

#[derive(Clone, PartialEq)]
pub enum Coordinate {
    Known(Aff),
    /// The access's own subscript on an axis that data indexes somewhere, kept whole.
    Axis(usize),
}

/// One axis of storage, with each touch's place on it.
struct Axis {
    places: Vec<Coordinate>,
    /// The alignment in bytes that `add_padding` asked of its stride.
    aligned: Option<i64>,
}

struct Temporary<'a> {
    plan: &'a Plan<'a>,
    nest: &'a Nest,
    id: ArrayId,
    touches: &'a [Touch],
    launches: &'a [usize],
}

impl Temporary<'_> {
    /// The first write or transfer, whose subscripts span every element that is used.
    fn definition(&self) -> &Touch {
        let transfer = |touch: &&Touch| {
            matches!(self.plan.stages[touch.stage].role, Role::CopyIn | Role::CopyOut)
        };
        let write = || self.touches.iter().find(|touch| touch.writes);
        self.touches.iter().find(transfer).or_else(write).unwrap_or(&self.touches[0])
    }

    /// The stage whose scope is the buffer's.
    fn serving(&self) -> Option<usize> {
        let serves = |at: &usize| {
            let stage = &self.plan.stages[*at];
            stage.scope.is_some() && self.plan.served_by(stage).contains(&self.id)
        };
        self.plan
            .buffers
            .contains_key(&self.id)
            .then(|| self.touches.iter().map(|touch| touch.stage).find(serves))?
    }

    fn loop_vars(&self, depth: usize) -> Vec<Var> {
        let path = &self.nest.entries[self.definition().entry].path;
        path[..depth].iter().map(|id| self.nest.loops[*id].var).collect()
    }

    /// Whether the accesses to each element agree on `differs`, given equal `shared` variables.
    fn agree(
        &self,
        shared: &[Var],
        differs: &dyn Fn(usize, &dyn Fn(Var) -> Option<Aff>) -> Cond,
    ) -> bool {
        let (first, prime) = (self.definition(), primed(self.plan, shared));
        self.touches.iter().enumerate().filter(|(_, touch)| !std::ptr::eq(*touch, first)).all(
            |(at, touch)| {
                let meet = may_meet(&first.element, &touch.element, &prime);
                self.plan.solver.is_empty(&Cond::all([
                    first.cond.clone(),
                    touch.cond.substitute(&prime),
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
        let shared = self.touches.iter().map(|touch| {
            shared_depth(first, &self.nest.entries[touch.entry].path)
                .min(self.nest.placed[touch.stage].shareable)
        });
        let shared = shared.min().unwrap_or(0);
        let is_buffer = self.plan.buffers.contains_key(&self.id);
        (1..=shared)
            .rev()
            .find(|depth| is_buffer || self.stays_within(&self.loop_vars(*depth)))
            .unwrap_or(0)
    }

    fn choose(&self, paddings: &mut banks::Paddings) -> Result<(Storage, Vec<Vec<Coordinate>>)> {
        let (array, first) = (&self.plan.arrays[self.id.0], self.definition());
        let forced = self.plan.spaces.get(&self.id).copied();
        let grid = &self.nest.grids.grids[self.nest.grids.of_stage[first.stage]];
        let groups: Vec<Var> = grid.groups.iter().map(|each| each.var).collect();
        let depth = self.depth();
        let outer = [self.loop_vars(depth), groups.clone()].concat();
        let one_launch = self
            .touches
            .iter()
            .all(|touch| self.launches[touch.entry] == self.launches[first.entry]);
        let host = self.nest.host_depth(&self.nest.entries[first.entry].path);
        let near = match forced {
            Some((space, _)) => space != Space::Global,
            None => {
                self.serving().is_some()
                    || one_launch && depth >= host && self.stays_within(&groups)
            }
        };
        let storage = |space, shape, depth| Storage {
            space,
            shape,
            padding: Vec::new(),
            depth,
            slot: self.id.0,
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
            if let Some(packed) =
                packed.filter(|packed| bytes(packed) <= MAX_NEAR_BYTES || forced.is_some())
            {
                let mut near =
                    storage(space, packed.iter().map(|axis| Bound::from(axis.0)).collect(), depth);
                let cells = self.cells(packed.iter().map(|axis| &axis.1));
                if space == Space::Local {
                    let aligned: Vec<Option<i64>> =
                        packed.iter().map(|axis| axis.1.aligned).collect();
                    near.padding = paddings.choose(
                        self.nest,
                        &near,
                        array.ty.bytes() as i64,
                        &aligned,
                        self.touches,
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
        // Groups pass through their loops at different times, so only the host's can reuse memory.
        let depth = if groups.is_empty() { depth } else { depth.min(host) };
        let (shape, axes): (Vec<Bound>, Vec<Axis>) =
            self.measure(self.axes(&self.loop_vars(depth)))?.into_iter().unzip();
        Ok((storage(Space::Global, shape, depth), self.cells(axes.iter())))
    }

    fn cells<'x>(&self, axes: impl Iterator<Item = &'x Axis> + Clone) -> Vec<Vec<Coordinate>> {
        (0..self.touches.len())
            .map(|at| axes.clone().map(|axis| axis.places[at].clone()).collect())
            .collect()
    }

    /// The axes of the elements that are live for one value of the `outer` variables.
    fn axes(&self, outer: &[Var]) -> Vec<Axis> {
        let scope = self
            .serving()
            .and_then(|at| self.plan.stages[at].scope.as_ref())
            .filter(|scope| !scope.base.is_empty());
        let moving = scope
            .iter()
            .flat_map(|scope| &scope.loops)
            .map(|var| vec![Coordinate::Known((*var).into()); self.touches.len()]);
        let own = (0..self.touches[0].element.len()).map(|axis| {
            let corner = scope.map_or(Aff::ZERO, |scope| scope.base[axis].clone());
            let known = self
                .touches
                .iter()
                .map(|touch| Some(Coordinate::Known(touch.element[axis].clone()? - &corner)));
            known
                .collect::<Option<_>>()
                .unwrap_or_else(|| vec![Coordinate::Axis(axis); self.touches.len()])
        });
        let mut axes: Vec<Axis> =
            moving.chain(own).map(|places| Axis { places, aligned: None }).collect();
        let first = self
            .touches
            .iter()
            .position(|touch| std::ptr::eq(touch, self.definition()))
            .unwrap_or(0);
        for axis in &mut axes {
            let Coordinate::Known(defined) = &axis.places[first] else { continue };
            let corner = defined.filter(|atom| {
                !atom.any_var(|var| !outer.contains(&var) && !self.plan.is_size(var))
            });
            if corner.any_var(|var| outer.contains(&var)) {
                axis.change(&|index| index.clone() - &corner);
            }
        }
        self.lay_out(axes)
    }

    /// Applies the layout directives, which count the axes that the user sees: the last ones.
    fn lay_out(&self, mut axes: Vec<Axis>) -> Vec<Axis> {
        let array = &self.plan.arrays[self.id.0];
        let implicit =
            match (array.kind, self.plan.buffers.get(&self.id).map(|buffer| &buffer.holds)) {
                (
                    kernel_ir::ArrayKind::Temporary { implicit },
                    None | Some(Holds::Value { .. }),
                ) => implicit,
                _ => 0,
            };
        let mut visible = axes.split_off(axes.len() + implicit - self.touches[0].element.len());
        let mut order: Vec<usize> = (0..visible.len()).collect();
        for step in &array.layout {
            match *step {
                LayoutStep::Split { axis, count } => {
                    let mut low = Axis { places: visible[axis].places.clone(), aligned: None };
                    if matches!(low.places[0], Coordinate::Known(_)) {
                        low.change(&|index| index.mod_floor(count));
                        visible[axis].change(&|index| index.div_floor(count));
                    } else {
                        low.places.fill(Coordinate::Known(Aff::ZERO));
                    }
                    visible.insert(axis + 1, low);
                    order = order
                        .iter()
                        .flat_map(|at| at + usize::from(*at > axis)..=at + usize::from(*at >= axis))
                        .collect();
                }
                LayoutStep::Pad { axis, bytes } => visible[axis].aligned = Some(bytes),
                LayoutStep::Order(ref new) => order.clone_from(new),
                LayoutStep::Strides(_) | LayoutStep::AnyStrides => {}
            }
        }
        let mut visible: Vec<Option<Axis>> = visible.into_iter().map(Some).collect();
        axes.extend(order.into_iter().filter_map(|at| visible[at].take()));
        axes
    }

    /// The packed axes of a copy for each work item, if no element is touched by two.
    fn private_axes(&self, outer: &[Var], items: Option<i64>) -> Option<Vec<(i64, Axis)>> {
        let placed = |touch: &Touch| &self.nest.placed[touch.stage];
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
        if self
            .plan
            .buffers
            .get(&self.id)
            .is_some_and(|buffer| matches!(buffer.holds, Holds::Copy(_)))
        {
            return None;
        }
        let mut axes = self.axes(outer);
        for axis in &mut axes {
            for (place, touch) in axis.places.iter_mut().zip(self.touches) {
                let Coordinate::Known(index) = place else { continue };
                let is_item = |var| placed(touch).items.vars().any(|item| item == var);
                *index = index.filter(|atom| atom.any_var(|var| !is_item(var))) + index.constant;
            }
        }
        let round = |touch: &Touch| {
            placed(touch).rounds.filter(|var| !outer.contains(var)).map_or(Aff::ZERO, Aff::from)
        };
        axes.insert(
            0,
            Axis {
                places: self.touches.iter().map(|touch| Coordinate::Known(round(touch))).collect(),
                aligned: None,
            },
        );
        let whereabouts = |at: usize| {
            let known = axes.iter().filter_map(|axis| match &axis.places[at] {
                Coordinate::Known(index) => Some(index.clone()),
                Coordinate::Axis(_) => None,
            });
            known.chain([placed(&self.touches[at]).items.item()]).collect::<Vec<Aff>>()
        };
        let first = whereabouts(
            self.touches.iter().position(|touch| std::ptr::eq(touch, self.definition()))?,
        );
        let borrowed = self
            .serving()
            .and_then(|at| self.plan.stages[at].scope.as_ref())
            .map_or(&[][..], |scope| &scope.loops);
        let shared = [outer, borrowed].concat();
        self.agree(&shared, &|at, prime| differ(&first, &whereabouts(at), prime))
            .then(|| self.pack(axes))?
    }

    /// Axes of constant extent, without gaps.
    fn pack(&self, axes: Vec<Axis>) -> Option<Vec<(i64, Axis)>> {
        let mut packed = Vec::new();
        for axis in axes {
            let Some(values) = self.values(&axis) else {
                packed.push((self.whole(&axis).as_constant()?.max(1), axis));
                continue;
            };
            let places = self.plan.digits(&values)?.places;
            let count = places.len();
            packed.extend(places.into_iter().enumerate().map(|(at, place)| {
                let places = place.values.into_iter().map(Coordinate::Known).collect();
                (place.extent, Axis { places, aligned: axis.aligned.filter(|_| at + 1 == count) })
            }));
        }
        Some(packed)
    }

    /// Axes whose extents may depend on the sizes.
    fn measure(&self, axes: Vec<Axis>) -> Result<Vec<(Bound, Axis)>> {
        let mut measured = Vec::new();
        for mut axis in axes {
            let Some(values) = self.values(&axis) else {
                measured.push((self.whole(&axis), axis));
                continue;
            };
            let place = Var(self.plan.vars.count());
            let written = values.iter().zip(self.touches).filter(|(_, touch)| touch.writes);
            let sets: Vec<Cond> = written
                .map(|((cond, index), _)| (*cond).clone() & Cond::equal(place, index))
                .collect();
            let Some((start, end)) = self.plan.size_limits(&sets.iter().collect::<Vec<_>>(), place)
            else {
                let array = &self.plan.arrays[self.id.0];
                return Err(Diagnostic::error(
                    array.span,
                    format!("data decides how much of `{}` is live", array.name),
                )
                .help(
                    "put its statements in one `for` block over the index whose bounds are read",
                ));
            };
            axis.change(&|index| index.clone() - &start);
            measured.push((Bound::max([0.into(), end.map(&|end| end.clone() - &start)]), axis));
        }
        Ok(measured)
    }

    fn values(&self, axis: &Axis) -> Option<Vec<(&Cond, Aff)>> {
        let values = axis.places.iter().zip(self.touches).map(|(place, touch)| match place {
            Coordinate::Known(index) => Some((&touch.cond, index.clone())),
            Coordinate::Axis(_) => None,
        });
        values.collect()
    }

    fn whole(&self, axis: &Axis) -> Bound {
        match axis.places[0] {
            Coordinate::Axis(axis) => self.plan.arrays[self.id.0].shape[axis].clone(),
            Coordinate::Known(_) => 1.into(),
        }
    }
}

impl Axis {
    fn change(&mut self, change: &dyn Fn(&Aff) -> Aff) {
        for place in &mut self.places {
            if let Coordinate::Known(index) = place {
                *index = change(index);
            }
        }
    }
}

fn differ(first: &[Aff], second: &[Aff], prime: &dyn Fn(Var) -> Option<Aff>) -> Cond {
    Cond::any(first.iter().zip(second).map(|(a, b)| !Cond::equal(a, b.substitute(prime))))
}
