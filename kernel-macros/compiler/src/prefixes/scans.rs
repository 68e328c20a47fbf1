//! Computes a prefix tile by tile inside the loop that uses it, or else first, into a temporary.

use super::find::Prefix;
use super::operator::{Operator, either};
use super::tiles::{Axis, Scan, Tiled};
use super::{Blocking, Frame, Rewriter};
use kernel_ir::{
    Aff, Assignment, Bound, Cond, Expr, ExprKind, Limit, Manner, ReduceOp, Reduction, Statement,
    Var,
};
use std::ops::Range;

/// The statements of the loop that a prefix moves with, where that loop can be cut into tiles.
#[derive(Clone, PartialEq)]
struct Users {
    statements: Range<usize>,
    /// The loop's depth, and its index.
    depth: usize,
    axis: Var,
    /// Each prefix takes in one more term as `direction * axis` grows by one.
    direction: i64,
}

fn unbounded() -> ! {
    Limit::exceeded("the range of a prefix has no limits that can be computed")
}

/// Whether a statement's instances may run in any order.
fn is_free(statement: &Statement) -> bool {
    let (work, vars) = (&statement.work, statement.domain.vars());
    let is_apart = |each: &Assignment| {
        let has_axis = |var: &Var| {
            let mut known = each.target.subscripts.iter().filter_map(|subscript| subscript.known());
            known.any(|at| {
                at.coefficient(*var) != 0
                    && at.is_affine()
                    && !at.any_var(|other| other != *var && vars.contains(&other))
            })
        };
        each.atomic.is_some()
            || work.manner == Manner::Unique { ordered: 0 }
            || vars.iter().all(has_axis)
    };
    let mut reads_others = false;
    for expr in work.exprs() {
        expr.walk(&mut |expr| {
            let ExprKind::Load(load) = &expr.kind else { return };
            reads_others |= work.assignments.iter().any(|each| {
                let is_own = each.atomic.is_none()
                    && load.point().is_some()
                    && load.point() == each.target.point();
                each.target.array == load.array && !is_own
            });
        });
    }
    let mut targets = Vec::from_iter(work.assignments.iter().map(|each| each.target.array));
    targets.sort();
    !reads_others
        && targets.windows(2).all(|pair| pair[0] != pair[1])
        && work.assignments.iter().all(is_apart)
}

impl Rewriter {
    pub(super) fn block(&mut self, blocking: &Blocking) {
        let mut at = 0;
        while at < self.program.statements.len() {
            // One inside another's terms goes first.
            let Some(last) = self.prefixes(at).pop() else {
                at += 1;
                continue;
            };
            let Some(users) = self.users(&last) else {
                at = self.store_first(&last);
                continue;
            };
            let all = Vec::from_iter(users.statements.clone().flat_map(|at| self.prefixes(at)));
            let joins = |other: &Prefix| {
                self.users(other).as_ref() == Some(&users) && other.guards == last.guards
            };
            at = match all.iter().rfind(|other| !joins(other)) {
                Some(other) => self.store_first(other).min(at),
                None => self.fuse(&users, &all, blocking),
            };
        }
    }

    fn users(&self, prefix: &Prefix) -> Option<Users> {
        let (own, axis) = (&self.program.statements[prefix.statement], prefix.axis?);
        let depth = own.domain.loops.iter().position(|each| each.var == axis)?;
        let (statements, direction) =
            (self.block_round(prefix.statement, depth), prefix.bound.coefficient(axis));
        let members = &self.program.statements[statements.clone()];
        let can_be_cut = |each: &Statement| match each.work.manner {
            Manner::Plain => !each.is_gbarrier(),
            Manner::Unique { ordered } | Manner::Fetch { ordered } => ordered <= depth,
            Manner::Exit => false,
        };
        let keeps_order = own.domain.loops[depth].descending == (direction < 0)
            && own.domain.loops[depth..].iter().all(|each| !prefix.batch.contains(&each.var));
        let fits = prefix.place.domain.loops.len() == own.domain.loops.len()
            && direction.abs() == 1
            && !prefix.bound.add_scaled(&axis.into(), -direction).mentions(axis)
            && members.iter().all(can_be_cut)
            && (keeps_order || members.len() == 1 && is_free(own));
        fits.then_some(Users { statements, depth, axis, direction })
    }

    /// Gives the prefix a statement of its own, whose loop can be cut. Says where that is.
    fn store_first(&mut self, prefix: &Prefix) -> usize {
        let (var, name) = (prefix.var(), self.program.vars.name(prefix.var()).to_owned());
        let (end, at_end) =
            (self.program.vars.fresh(format!("{name}_end")), prefix.bound.clone() * prefix.sign);
        let set = prefix.place.domain.cond.clone() & Cond::equal(end, &at_end);
        let vars = [&prefix.batch[..], &[end]].concat();
        let frame =
            self.frame(prefix.statement, prefix.depth, &vars, &set).unwrap_or_else(|| unbounded());
        let mut frame = Frame { guards: prefix.guards.clone(), ..frame };
        frame
            .domain
            .loops
            .last_mut()
            .into_iter()
            .for_each(|each| each.descending = prefix.sign < 0);

        let mut reduction = prefix.reduction.clone();
        reduction.domain.cond =
            prefix.rest.clone() & Cond::non_negative((Aff::from(end) - var) * prefix.sign);
        let each = &mut reduction.domain.loops[0];
        let set = frame.domain.cond.clone() & reduction.domain.cond.clone();
        (each.start, each.end) =
            self.limits(&set, var, &frame.domain.vars()).unwrap_or_else(|| unbounded());
        reduction.domain.cond = reduction.domain.cond & self.shadow(&set, &[var]);
        let types = Operator::of(&reduction).types();
        let value = |(part, ty): (usize, &kernel_ir::Type)| {
            let op = reduction.op.at_part(part);
            Expr {
                kind: ExprKind::Reduce(Reduction { op, ..reduction.clone() }.into()),
                ty: *ty,
                span: frame.span,
            }
        };
        let values = types.iter().enumerate().map(value).collect();

        let rank = frame.domain.loops.len() - usize::from(prefix.axis.is_none());
        let arrays = self.temporaries(
            &format!("{name}_prefix"),
            &types,
            &frame.domain.loops[..rank],
            frame.span,
        );
        let mut point = frame.point()[..rank].to_vec();
        let statement = frame.store(&arrays, &point, values);
        point.iter_mut().for_each(|index| {
            *index = index.substitute(&|var| (var == end).then(|| at_end.clone()))
        });
        let loads = self.loads(&arrays, &point, frame.span);
        self.replace(prefix.statement, &|other| {
            prefix.is_twin(other).then(|| loads[other.part()].clone())
        });
        let position = self.block_round(prefix.statement, prefix.depth).start;
        self.program.statements.insert(position, statement);
        position
    }

    /// The distinct prefixes as one scan along `position`, and where each one's parts start in it.
    fn scan<'p>(
        &mut self,
        users: &Users,
        all: &'p [Prefix],
        kept: &[Var],
    ) -> (Scan, Cond, Vec<(&'p Prefix, usize)>) {
        let name = self.program.vars.name(users.axis).to_owned();
        let position = self.program.vars.fresh(&name);
        let mut scan = Scan {
            name,
            position,
            operator: Operator::default(),
            terms: Vec::new(),
            plain: Some(Vec::new()),
        };
        let (mut with_terms, mut firsts) = (Cond::FALSE, Vec::<(&Prefix, usize)>::new());
        for prefix in all {
            if firsts.iter().any(|(other, _)| other.is_twin(prefix)) {
                continue;
            }
            firsts.push((prefix, scan.terms.len()));
            let newest = (prefix.bound.add_scaled(&users.axis.into(), -users.direction) + position)
                * prefix.sign;
            let rename = |var| (var == prefix.var()).then(|| newest.clone());
            let set = prefix.place.inside(&prefix.reduction.domain).domain.cond;
            let exists = self.shadow(&set, &[kept, &[prefix.var()]].concat()).substitute(&rename);
            let mut terms = prefix.reduction.parts()[1].to_vec();
            terms.iter_mut().for_each(|term| term.substitute(&rename));
            let operator = Operator::of(&prefix.reduction);
            match (prefix.reduction.op, &mut scan.plain) {
                (ReduceOp::Custom(_), plain) => *plain = None,
                (op, plain) => plain
                    .iter_mut()
                    .for_each(|plain| plain.push((op, exists.clone(), terms[0].clone()))),
            }
            scan.terms.extend(either(&exists, terms, &operator.identity));
            scan.operator = scan.operator.beside(&operator.along(prefix.sign));
            with_terms = with_terms | exists;
        }
        let needs = self.needs.get_or_insert_default();
        needs.bytes = needs.bytes.max(scan.terms.iter().map(|term| term.ty.bytes()).sum());
        needs.has_floats |= scan.terms.iter().any(|term| term.ty.scalar().is_float());
        needs.has_batch |= !kept.is_empty();
        (scan, with_terms, firsts)
    }

    /// A number that is at most the position throughout the set.
    fn origin(&self, set: &Cond, position: Var, kept: &[Var]) -> Aff {
        let mut open = vec![self.limits(set, position, kept).unwrap_or_else(|| unbounded()).0];
        while let Some(bound) = open.pop() {
            match bound {
                Bound::Exactly(least)
                    if self.solver.implies(set, &Cond::at_most(&least, position)) =>
                {
                    return least;
                }
                Bound::Exactly(_) => {}
                Bound::Min(parts) | Bound::Max(parts) => open.extend(parts),
            }
        }
        match self.solver.range(set, &position.into()).0 {
            Some(least) => least.into(),
            None => {
                Aff::from(-1) - self.program.sizes.iter().fold(Aff::ZERO, |sum, size| sum + *size)
            }
        }
    }

    /// Cuts the users' loop into tiles, and scans each just before its users. Says where it starts.
    fn fuse(&mut self, users: &Users, all: &[Prefix], blocking: &Blocking) -> usize {
        let (at, depth) =
            (all[0].statement, all.iter().map(|prefix| prefix.depth).max().unwrap_or(0));
        let own = self.program.statements[at].clone();
        let vars = own.domain.vars();
        let is_batch = |var: &&Var| all.iter().any(|prefix| prefix.batch.contains(var));
        let batch = Vec::from_iter(vars[depth..].iter().filter(is_batch).copied());
        let kept = [&vars[..depth], &batch].concat();
        let (scan, with_terms, firsts) = self.scan(users, all, &kept);

        let position = Aff::from(scan.position) * users.direction;
        let members = self.program.statements[users.statements.clone()].iter();
        let used = Cond::any(
            members.map(|each| each.domain.cond.clone() & Cond::equal(users.axis, &position)),
        );
        let used = self.shadow(&used, &[&kept[..], &[scan.position]].concat());
        let (start, end) = self.limits(&used, scan.position, &kept).unwrap_or_else(|| unbounded());
        let everywhere = used | with_terms;
        let origin = self.origin(&everywhere, scan.position, &kept);
        if !self.solver.implies(&everywhere, &Cond::at_most(&origin, scan.position)) {
            unbounded();
        }
        let axis = Axis { origin, start, end };

        let reached = Cond::any(all.iter().map(|prefix| prefix.place.domain.cond.clone()));
        let frame = |this: &Self, depth, vars: &[Var]| Frame {
            guards: all[0].guards.clone(),
            ..this.frame(at, depth, vars, &reached).unwrap_or_else(|| unbounded())
        };
        let mut before = Vec::new();
        let starts =
            self.chunk_starts(&frame(self, depth, &batch), &scan, &axis, blocking, &mut before);
        let outer = users.depth.min(own.blocks.len());
        let moved = Vec::from_iter(vars[users.depth..].iter().filter(is_batch).copied());
        let round = frame(self, outer, &[&vars[outer..users.depth], &moved].concat());
        let round = self.shared(round);
        let tiled = self.tiles(&round, &scan, &axis, blocking, starts.as_ref());

        let value = |prefix: &Prefix| {
            let (_, first) = firsts.iter().find(|(other, _)| other.is_twin(prefix))?;
            Some(tiled.values[first + prefix.part()].clone())
        };
        users.statements.clone().for_each(|at| self.replace(at, &value));
        let first = self.block_round(at, depth).start;
        let members = Vec::from_iter(self.program.statements.drain(users.statements.clone()));
        let points = if members.len() > 1 {
            self.shared(tiled.points.clone())
        } else {
            tiled.points.clone()
        };
        let count = members.len();
        let members =
            members.into_iter().map(|each| cut(each, users, &moved, &points, &tiled, count > 1));
        let new = Vec::from_iter(
            tiled.before.iter().cloned().chain(members).chain(tiled.after.iter().cloned()),
        );
        self.program.statements.splice(users.statements.start..users.statements.start, new);
        self.program.statements.splice(first..first, before);
        first
    }
}

/// The statement with the loops of `points` in place of its outer ones.
fn cut(
    mut statement: Statement,
    users: &Users,
    moved: &[Var],
    points: &Frame,
    tiled: &Tiled,
    keeps_blocks: bool,
) -> Statement {
    let index = tiled.position.clone() * users.direction;
    let with = |var| (var == users.axis).then(|| index.clone());
    statement.domain.substitute(&with);
    statement.work.substitute(&with);
    let Statement { blocks, domain, .. } = &mut statement;
    let (outer, new) = (users.depth + moved.len(), &points.domain.loops);
    let inner = domain
        .loops
        .split_off(users.depth)
        .into_iter()
        .skip(1)
        .filter(|each| !moved.contains(&each.var));
    domain.loops.extend(new[users.depth..].iter().cloned().chain(inner));
    domain.cond = domain.cond.clone() & Cond::all(new[outer..].iter().map(|each| each.set()));
    let inner = if keeps_blocks { &blocks[users.depth + 1..] } else { &[] };
    *blocks = [&points.blocks[..], inner].concat();
    statement
}
