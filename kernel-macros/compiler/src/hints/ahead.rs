//! On a CPU, a loop that works on one block of an array after another asks the cache for a later
//! block as it goes.
//!
//! The hardware fetches only just ahead of the loads, so memory would idle while a block is worked
//! on. The hints are spread over the whole body, as a burst of them stalls like a burst of loads.

use super::blocks::{Block, Blocks};
use crate::code::{Expr, ExprKind, Id, MemoryLocation, Module, Stmt};
use kernel_ir::{Op, Scalar};

/// Keeps the constant part of a distance within an index.
const FARTHEST: i64 = 1 << 30;

/// The `bytes` that start some way after `place`.
#[derive(Clone)]
struct Hint {
    place: MemoryLocation,
    /// The distance is the sum of these. They are a constant, indices and `i64`s.
    skipped: i64,
    near: Vec<Expr>,
    far: Vec<Expr>,
    bytes: i64,
}

pub fn add_prefetches(module: &Module, blocks: &Blocks, body: &mut Vec<Stmt>) {
    in_loops(module, blocks, body);
    let group = |stmt: &Stmt| match stmt {
        Stmt::Let(var, Expr { kind: ExprKind::Group(axis), .. }) => Some((*axis, *var)),
        _ => None,
    };
    let Some((_, fastest)) = body.iter().filter_map(group).min() else { return };
    let start = body.iter().rposition(|stmt| group(stmt).is_some()).map_or(0, |last| last + 1);
    let mut work = body.split_off(start);
    in_loop(module, blocks, fastest, &mut work);
    body.append(&mut work);
}

fn in_loops(module: &Module, blocks: &Blocks, body: &mut [Stmt]) {
    for stmt in body {
        stmt.bodies_mut().into_iter().for_each(|body| in_loops(module, blocks, body));
        if let Stmt::For(each) = stmt {
            in_loop(module, blocks, each.var, &mut each.body);
        }
    }
}

fn in_loop(module: &Module, blocks: &Blocks, var: Id, body: &mut Vec<Stmt>) {
    let machine = module.machine();
    let is_few = |blocks: &&Vec<Block>| blocks.len() as i64 <= machine.prefetch_streams;
    let Some(blocks) = blocks.get(&var).filter(is_few) else { return };
    // Far enough ahead to cover memory's latency, and near enough for the nearest cache.
    let share = machine.nearest_cache_bytes / 2 / blocks.len() as i64;
    let ahead = share.clamp(machine.prefetch_bytes / 4, machine.prefetch_bytes);
    spread(
        module,
        body,
        blocks.iter().filter_map(|block| hint(module, var, block, ahead)).collect(),
    );
}

fn hint(module: &Module, var: Id, block: &Block, ahead: i64) -> Option<Hint> {
    let Block { array, corner, least, end } = block;
    let size = module.element(*array).bytes() as i64;
    let bytes = (end - least) * size;
    let iterations = (ahead / bytes).max(1);
    let mut moves = corner.steps(var)?.into_iter().map(|step| step.saturating_mul(iterations));
    let skipped = moves.next()?.saturating_add(*least).saturating_mul(size);
    // There need be no element there, so the products are of `i64`s.
    let far = corner.strided.iter().zip(moves).map(|((stride, position), moved)| {
        let [stride, position] = [*stride, *position].map(|index| index.clone().cast(Scalar::I64));
        let elements = stride.binary(Op::Mul, position.binary(Op::Add, Expr::long(moved)));
        elements.binary(Op::Mul, Expr::long(size))
    });
    let terms = corner.terms.iter().map(|(term, by)| ((*term).clone(), *by)).collect();
    Some(Hint {
        place: MemoryLocation::new(*array, Expr::sum(terms, 0)),
        skipped: skipped.clamp(-FARTHEST, FARTHEST),
        near: Vec::new(),
        far: far.collect(),
        bytes,
    })
}

/// Shares the hints among the loops of a body by their work, and then among their iterations.
fn spread(module: &Module, body: &mut Vec<Stmt>, mut hints: Vec<Hint>) {
    let machine = module.machine();
    let works: Vec<i64> = body.iter().map(work_in_loops).collect();
    let mut work_left = works.iter().fold(0, |sum: i64, work| sum.saturating_add(*work));
    hints.reverse();
    for (mut stmt, work) in std::mem::take(body).into_iter().zip(works) {
        let bytes_left: i64 = hints.iter().map(|hint| hint.bytes).sum();
        let share = match work_left - work {
            ..=0 => bytes_left,
            _ => (bytes_left as f64 * work as f64 / work_left as f64) as i64,
        };
        work_left -= work;
        let mut own = take(&mut hints, share, machine.prefetch_bytes);
        match &mut stmt {
            _ if own.is_empty() || work == 0 => {}
            Stmt::For(each) => {
                let (start, end) = (each.start.as_integer(), each.end.as_integer());
                let count = end.zip(start).map_or(1, |(end, start)| (end - start).max(1) as i64);
                let fits = |hint: &mut Hint| hint.bytes / count >= machine.cache_line_bytes * 3 / 4;
                let iteration = match (module.read(each.var), start) {
                    (var, Some(0) | None) => var,
                    (var, _) => var.binary(Op::Sub, each.start.clone()),
                };
                let part = |mut hint: Hint| {
                    hint.bytes = (hint.bytes + count - 1) / count;
                    hint.near.push(Expr::index(hint.bytes).binary(Op::Mul, iteration.clone()));
                    hint
                };
                let parts = own.extract_if(.., fits).map(part).collect();
                spread(module, &mut each.body, parts);
            }
            Stmt::Block(inner) | Stmt::If(_, inner, _) => {
                spread(module, inner, std::mem::take(&mut own));
            }
            _ => {}
        }
        // More than this at once would stall, so it is left to the hardware.
        own.retain(|hint| hint.bytes <= machine.prefetch_streams * machine.cache_line_bytes);
        body.extend(own.into_iter().map(Hint::statement));
        body.push(stmt);
    }
}

impl Hint {
    fn statement(self) -> Stmt {
        let add = |sum: Expr, term| sum.binary(Op::Add, term);
        let near = self.near.into_iter().fold(Expr::index(self.skipped), add);
        let distance = self.far.into_iter().fold(near.cast(Scalar::I64), add);
        Stmt::Prefetch { place: self.place, distance, bytes: self.bytes as usize }
    }
}

/// Takes about this many bytes off the end of the list. A hint is split only into parts of `least`
/// bytes or more.
fn take(hints: &mut Vec<Hint>, mut bytes: i64, least: i64) -> Vec<Hint> {
    let mut taken = Vec::new();
    while let Some(hint) = hints.last_mut() {
        if bytes >= least && hint.bytes - bytes >= least {
            taken.push(Hint { bytes, ..hint.clone() });
            (hint.skipped, hint.bytes) = (hint.skipped + bytes, hint.bytes - bytes);
            break;
        }
        if 2 * bytes < hint.bytes {
            break;
        }
        bytes -= hint.bytes;
        taken.extend(hints.pop());
    }
    taken
}

/// How many statements run inside the loops of constant length here.
fn work_in_loops(stmt: &Stmt) -> i64 {
    let sum = |body: &[Stmt]| body.iter().map(work_in_loops).fold(0, i64::saturating_add);
    match stmt {
        Stmt::For(each) => match (each.start.as_integer(), each.end.as_integer()) {
            (Some(start), Some(end)) => {
                let inside = sum(&each.body).saturating_add(each.body.len() as i64);
                inside.saturating_mul(i64::try_from(end - start).unwrap_or(i64::MAX).max(0))
            }
            _ => 0,
        },
        Stmt::Block(body) | Stmt::If(_, body, _) => sum(body),
        _ => 0,
    }
}
