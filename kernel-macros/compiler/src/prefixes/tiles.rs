//! The statements that scan an axis: the total of each chunk, a scan of those, and then each tile.

use super::operator::{Operator, either};
use super::{Blocking, Frame, Rewriter, counting};
use kernel_ir::{
    Aff, ArrayId, Bound, Cond, Domain, Expr, ExprKind, ReduceOp, Reduction, Statement, Var,
};

/// The value at each position is the terms up to and with its own, combined.
pub struct Scan {
    /// What the new loops and temporaries are named after.
    pub name: String,
    pub position: Var,
    pub operator: Operator,
    /// The identity where there is no term.
    pub terms: Vec<Expr>,
    /// If no operator is the user's: each one, with where it has terms, and its term.
    pub plain: Option<Vec<(ReduceOp, Cond, Expr)>>,
}

/// The terms start at `origin` or later, and values are wanted in `start..end`.
pub struct Axis {
    pub origin: Aff,
    pub start: Bound,
    pub end: Bound,
}

/// For each chunk but the last, its terms and all those before it, combined.
pub struct Starts {
    arrays: Vec<ArrayId>,
    batch: Vec<Aff>,
}

pub struct Tiled {
    /// What comes before a tile's users, and after them.
    pub before: Vec<Statement>,
    pub after: Vec<Statement>,
    /// The frame of those users, and the position and the values there.
    pub points: Frame,
    pub position: Aff,
    pub values: Vec<Expr>,
    /// The frame of a chunk, and its total once its tiles are done.
    chunk: Frame,
    total: Vec<Expr>,
}

fn at(exprs: &[Expr], var: Var, value: &Aff) -> Vec<Expr> {
    let mut exprs = exprs.to_vec();
    exprs.iter_mut().for_each(|expr| expr.bind(&[var], std::slice::from_ref(value)));
    exprs
}

impl Axis {
    /// How many runs of this length reach the end.
    fn runs(&self, length: i64) -> Bound {
        self.end.map(&|end| (end.clone() - &self.origin).div_ceil(length))
    }
}

impl Rewriter {
    fn cut(&mut self, scan: &Scan, what: &str) -> Var {
        self.cuts.push(self.program.vars.fresh(format!("{}_{what}", scan.name)));
        self.cuts[self.cuts.len() - 1]
    }

    /// Adds the statements that find where each chunk starts, if there are chunks.
    pub(super) fn chunk_starts(
        &mut self,
        batch: &Frame,
        scan: &Scan,
        axis: &Axis,
        blocking: &Blocking,
        out: &mut Vec<Statement>,
    ) -> Option<Starts> {
        let length = blocking.tiles? * blocking.lines.iter().product::<i64>();
        let count = axis.runs(length).map(&|count| count.clone() - 1);
        let (frame, totals) = match &scan.plain {
            Some(plain) => {
                let (chunk, term) = (self.cut(scan, "chunk"), self.cut(scan, "term"));
                let (frame, position) = (
                    batch.over(counting(chunk, 0, count.clone())),
                    Aff::from(chunk) * length + term + &axis.origin,
                );
                let total = |(op, exists, body): &(ReduceOp, Cond, Expr)| {
                    let exists =
                        exists.substitute(&|var| (var == scan.position).then(|| position.clone()));
                    let within = Cond::within(term, length);
                    let cond = self
                        .solver
                        .simplify(&exists, &(frame.domain.cond.clone() & within.clone()))
                        & within;
                    let domain =
                        Domain { loops: vec![counting(term, 0, length)], cond, reads: Vec::new() };
                    let body = at(std::slice::from_ref(body), scan.position, &position).remove(0);
                    let (ty, origin) = (body.ty, vec![term.into()]);
                    Expr {
                        kind: ExprKind::Reduce(Reduction { op: *op, domain, origin, body }.into()),
                        ty,
                        span: batch.span,
                    }
                };
                let totals = plain.iter().map(total).collect();
                (frame, totals)
            }
            None => {
                let end = count.map(&|count| count.clone() * length + &axis.origin);
                let (axis, batch) = (
                    Axis { origin: axis.origin.clone(), start: axis.origin.clone().into(), end },
                    self.shared(batch.clone()),
                );
                let tiled = self.tiles(&batch, scan, &axis, blocking, None);
                out.extend(tiled.before.into_iter().chain(tiled.after));
                (tiled.chunk, tiled.total)
            }
        };
        let (name, types) = (&scan.name, scan.operator.types());
        let [own, arrays] = ["totals", "starts"].map(|what| {
            self.temporaries(&format!("{name}_{what}"), &types, &frame.domain.loops, batch.span)
        });
        out.push(frame.store(&own, &frame.point(), totals));

        let element = |index: &Aff| [&batch.point()[..], std::slice::from_ref(index)].concat();
        let position = Aff::from(scan.position);
        let exists = Cond::at_most(0, &position) & count.above(&position);
        let terms = either(
            &exists,
            self.loads(&own, &element(&position), batch.span),
            &scan.operator.identity,
        );
        let of_totals = Scan {
            name: format!("{name}_totals"),
            operator: scan.operator.clone(),
            terms,
            plain: None,
            ..*scan
        };
        let (all, shared) =
            (Axis { origin: Aff::ZERO, start: 0.into(), end: count }, self.shared(batch.clone()));
        let mut tiled = self.tiles(
            &shared,
            &of_totals,
            &all,
            &Blocking { tiles: None, ..blocking.clone() },
            None,
        );
        tiled.points.domain.cond = tiled.points.domain.cond & all.end.above(&tiled.position);
        tiled.before.push(tiled.points.store(&arrays, &element(&tiled.position), tiled.values));
        out.extend(tiled.before.into_iter().chain(tiled.after));
        Some(Starts { arrays, batch: batch.point() })
    }

    /// `round` has only blocks. With no `starts`, each chunk starts afresh.
    pub(super) fn tiles(
        &mut self,
        round: &Frame,
        scan: &Scan,
        axis: &Axis,
        blocking: &Blocking,
        starts: Option<&Starts>,
    ) -> Tiled {
        let (operator, span, length) =
            (&scan.operator, round.span, blocking.lines.iter().product::<i64>());
        let (mut chunk, mut position, mut carried) =
            (round.clone(), axis.origin.clone(), operator.identity.clone());
        if let Some(tiles) = blocking.tiles {
            let (var, length) = (self.cut(scan, "chunk"), tiles * length);
            let first = axis.start.map(&|start| (start.clone() - &axis.origin).div_floor(length));
            let first = Bound::max([first, 0.into()]);
            chunk = self.shared(round.over(counting(var, first, axis.runs(length))));
            position = position + Aff::from(var) * length;
            if let Some(Starts { arrays, batch }) = starts {
                let previous =
                    self.loads(arrays, &[&batch[..], &[Aff::from(var) - 1]].concat(), span);
                carried = either(&Cond::less(0, var), previous, &carried);
            }
        }

        let (mut before, mut tile, mut running) = (Vec::new(), chunk.clone(), None);
        let wide = if blocking.is_wide { operator.widened() } else { operator.clone() };
        carried = wide.take(carried);
        if blocking.tiles != Some(1) {
            let arrays = self.temporaries(
                &format!("{}_so_far", scan.name),
                &wide.types(),
                &chunk.domain.loops,
                span,
            );
            before.push(chunk.store(&arrays, &chunk.point(), carried));
            carried = self.loads(&arrays, &chunk.point(), span);
            let (var, left) = (
                self.cut(scan, "tile"),
                axis.end.map(&|end| (end.clone() - &position).div_ceil(length)),
            );
            tile = self.shared(chunk.over(counting(
                var,
                0,
                Bound::min(blocking.tiles.map(Bound::from).into_iter().chain([left])),
            )));
            (position, running) = (position + Aff::from(var) * length, Some(arrays));
        }

        // A frame for each level, from the tile's own points to its slowest axis.
        let (mut levels, mut stride) = (vec![tile.clone()], length);
        for (level, count) in blocking.lines.iter().enumerate().rev() {
            let var = self.cut(scan, &format!("line{level}"));
            stride /= count;
            position = position + Aff::from(var) * stride;
            levels.insert(0, levels[0].over(counting(var, 0, *count)));
        }
        let (mut last, mut values) = (at(&scan.terms, scan.position, &position), Vec::new());
        for term in &mut last {
            if let ExprKind::If(parts) = &term.kind
                && matches!(&parts[0].kind, ExprKind::Holds(exists) if self.solver.implies(&levels[0].domain.cond, exists))
            {
                *term = parts[1].clone();
            }
        }
        for (level, (frame, count)) in levels.iter().zip(&blocking.lines).enumerate() {
            let name = format!("{}_lines{level}", scan.name);
            let mut arrays = self.temporaries(&name, &operator.types(), &frame.domain.loops, span);
            let (point, outer) = (frame.point(), levels[level + 1].point());
            let digit = &point[outer.len()];
            let place = |index: Aff| [&outer[..], &[index]].concat();
            before.push(frame.store(&arrays, &point, last));
            let doubles = blocking.doubles && level == 0;
            for distance in
                (0..).map(|step| 1 << step).take_while(|distance| doubles && distance < count)
            {
                let earlier = self.loads(&arrays, &place(digit.clone() - distance), span);
                let earlier = either(&Cond::at_most(distance, digit), earlier, &operator.identity);
                let both = operator.combine(&earlier, &self.loads(&arrays, &point, span));
                arrays = self.temporaries(
                    &format!("{name}_by{distance}"),
                    &operator.types(),
                    &frame.domain.loops,
                    span,
                );
                before.push(frame.store(&arrays, &point, both));
            }
            let element = |index: Aff| self.loads(&arrays, &place(index), span);
            let (own, previous) = (element(digit.clone()), element(digit.clone() - 1));
            if !doubles {
                let steps = levels[level + 1].over(counting(
                    frame.domain.loops[outer.len()].var,
                    1,
                    *count,
                ));
                before.push(steps.store(&arrays, &point, operator.combine(&previous, &own)));
            }
            values = match level {
                0 => own,
                _ => operator
                    .combine(&either(&Cond::less(0, digit), previous, &operator.identity), &values),
            };
            last = element((count - 1).into());
        }
        let total = wide.combine(&carried, &wide.take(last));
        let mut tiled = Tiled {
            before,
            after: Vec::new(),
            points: levels.remove(0),
            position,
            values,
            chunk,
            total,
        };
        if let Some(arrays) = running {
            let step = tile.store(
                &arrays,
                &tiled.chunk.point(),
                std::mem::replace(&mut tiled.total, carried.clone()),
            );
            if blocking.lines.is_empty() { &mut tiled.before } else { &mut tiled.after }.push(step);
        }
        tiled.total = operator.take(tiled.total);
        tiled.values = match blocking.lines.is_empty() {
            true => tiled.total.clone(),
            false => operator.combine(&operator.take(carried), &tiled.values),
        };
        tiled
    }
}
