//! The search for the numbers of a contraction's tile on a GPU.

use super::axes::{Axis, points, round_up};
use super::matrices::{Matrices, Side};
use super::products::{Product, RANK};
use super::survey::Survey;
use crate::tree::COPY_GENERATION;
use kernel_ir::Machine;
use kernel_ir::usage::Usage;

/// What a work item copies to local memory between two barriers.
const STAGED_BYTES: f64 = 100.0;
/// A change must gain this much to be made.
const GAIN: f64 = 1.04;
const RING: i64 = 3;
const MOST_ACCUMULATORS: i64 = 64;
/// A sum in parts spends at most one part in so many of its traffic on the partial sums.
const PART_TRAFFIC: f64 = 32.0;

/// For each parallel loop: the work items along it, and the results that each of them keeps.
pub type Shares = [[i64; 2]; RANK];
/// A number for each parallel loop, and from `RANK` on for each loop of terms.
type Lengths = [f64; 2 * RANK];

#[derive(Clone, Copy, Default)]
pub struct Tiling {
    pub shares: Shares,
    /// The terms that are staged at a time.
    pub depths: [i64; RANK],
    /// The tiles of each operand that are kept at once.
    pub ring: i64,
    /// The terms of each part, if the sum is to be made in parts.
    pub part: Option<i64>,
    pub in_teams: bool,
    pub is_swizzled: bool,
    pub cycles: f64,
}

impl Tiling {
    pub fn without_ring(self) -> Tiling {
        Tiling { ring: 1, ..self }
    }
}

struct Operand {
    /// For each of its axes from the fastest: the loops that step it by one, and the others.
    axes: Vec<[Vec<usize>; 2]>,
    /// The parallel loops that it moves with.
    moves: Vec<usize>,
    bytes: f64,
}

impl Operand {
    /// Its elements when the loops have these lengths, and how many of them are contiguous.
    fn footprint(&self, lengths: &Lengths, whole: &Lengths) -> (f64, f64) {
        let (mut count, mut run, mut is_run) = (1.0, 1.0, true);
        for [unit, other] in &self.axes {
            let (mut span, mut is_whole) = (1.0, other.is_empty());
            for at in unit {
                span += lengths[*at] - 1.0;
                is_whole &= lengths[*at] >= whole[*at];
            }
            run *= if is_run { span } else { 1.0 };
            is_run &= is_whole;
            count *= span;
            for at in other {
                count *= lengths[*at];
            }
        }
        (count, run)
    }
}

pub struct Search<'s> {
    product: &'s Product<'s>,
    machine: &'s Machine,
    matrices: Option<&'s Matrices>,
    operands: Vec<Operand>,
    typical: Lengths,
    slides: Vec<bool>,
    /// Of one accumulator.
    bytes: i64,
    /// The instructions of one term of one result.
    arithmetic: f64,
    may_part: bool,
    /// Whether the device can copy every operand in the background.
    can_pipeline: bool,
}

impl<'s> Search<'s> {
    pub fn new(
        product: &'s Product,
        survey: &'s Survey,
        matrices: Option<&'s Matrices>,
        may_part: bool,
    ) -> Search<'s> {
        let loops = product.axes.iter().copied().enumerate();
        let loops = Vec::from_iter(loops.chain((RANK..).zip(&product.sum.axes)));
        let mut typical = [1.0; 2 * RANK];
        loops.iter().for_each(|(at, axis)| typical[*at] = axis.typical as f64);
        let operands = product.operands.iter().map(|access| {
            let axis = |axis: &usize| {
                let moving = loops.iter().filter(|(_, each)| match &access.known[*axis] {
                    Some(index) => index.mentions(each.var),
                    None => access.indirect.contains(&each.var),
                });
                let is_unit = |each: &Axis| {
                    access.known[*axis]
                        .as_ref()
                        .is_some_and(|at| at.coefficient(each.var).abs() == 1)
                };
                let (unit, other): (Vec<_>, Vec<_>) = moving.partition(|(_, each)| is_unit(each));
                [unit, other]
                    .map(|loops: Vec<&(usize, &Axis)>| loops.iter().map(|each| each.0).collect())
            };
            Operand {
                axes: access.order.iter().flatten().rev().map(axis).collect(),
                moves: (0..product.axes.len())
                    .filter(|at| access.depends_on(product.axes[*at].var))
                    .collect(),
                bytes: (access.bytes * product.nested_points) as f64,
            }
        });
        let ty = product.sum.ty;
        let factors =
            (product.operands.len() as i64 - 1).max(product.accumulators) * product.nested_points;
        let parts = (ty.bytes() / ty.scalar().real().bytes()) as f64;
        Search {
            product,
            machine: &survey.machine,
            matrices,
            operands: operands.collect(),
            typical,
            slides: product.axes.iter().map(|axis| product.slides(axis.var)).collect(),
            bytes: ty.bytes().max(4) as i64,
            arithmetic: factors as f64
                * parts
                * parts
                * (ty.scalar().real().bytes() as f64 / 4.0).max(1.0),
            may_part,
            can_pipeline: survey.machine.matrix_generation >= COPY_GENERATION.into()
                && survey.statements.len() == 1
                && survey.sums.len() == 1
                && product
                    .operands
                    .iter()
                    .all(|each| each.bytes >= 4 && product.can_stage(survey, each)),
        }
    }

    /// How many neighbouring results along a loop a work item takes in one run.
    pub fn run(&self, at: usize, [items, results]: [i64; 2]) -> i64 {
        match self.slides[at] {
            _ if let Some(matrices) = self.matrices => 1 + i64::from(at == matrices.columns),
            // Its loads are not aligned, so neighbours take neighbouring cells.
            true if at == 0 && items > 1 => 1,
            true => results,
            false => num_integer::gcd(results, (self.machine.vector_bytes / self.bytes).max(1)),
        }
    }

    /// Stages short loops of terms whole, then doubles whichever depth mends the shortest run.
    fn depths(&self, lengths: &mut Lengths, items: f64, scale: f64) {
        let terms = &self.product.sum.axes;
        for (at, axis) in terms.iter().enumerate() {
            lengths[RANK + at] = if axis.length() <= 5 { axis.length() as f64 } else { 1.0 };
        }
        if let Some(Matrices { instruction, terms: at, .. }) = self.matrices {
            lengths[RANK + at] = instruction.terms as f64;
            // Deeper tiles would leave much of a short loop's last one empty.
            let is_open = |axis: &Axis| axis.extent.is_none() && (16..=128).contains(&axis.typical);
            let other = (0..terms.len()).find(|other| other != at && is_open(&terms[*other]));
            if let Some(other) = other.filter(|_| is_open(&terms[*at])) {
                return lengths[RANK + other] = 2.0;
            }
        }
        let room = (scale * STAGED_BYTES * items).min(self.machine.local_bytes as f64 * 0.75);
        loop {
            let (mut bytes, mut next) = (0.0, None);
            for operand in &self.operands {
                let (count, run) = operand.footprint(lengths, &self.typical);
                bytes += count * operand.bytes;
                let mut own = operand.axes.iter().flat_map(|axis| &axis[0]);
                let along = own.find(|at| **at >= RANK && lengths[**at] < self.typical[**at]);
                if let Some(at) =
                    along.filter(|_| next.is_none_or(|(least, _)| run * operand.bytes < least))
                {
                    next = Some((run * operand.bytes, *at));
                }
            }
            let depth: f64 = lengths[RANK..].iter().product();
            let fits = 2.0 * bytes <= self.machine.local_bytes as f64 * 0.75;
            // What no other group fetches comes from memory, which is faster in whole cache lines.
            let is_streamed = |operand: &Operand| {
                let mut others =
                    (0..self.product.axes.len()).filter(|at| !operand.moves.contains(at));
                others.all(|at| lengths[at] >= self.typical[at])
            };
            let streams = self.matrices.is_none()
                && terms.len() == 1
                && self.operands.iter().any(is_streamed);
            let least =
                if streams { self.machine.cache_line_bytes } else { self.machine.sector_bytes };
            let is_needed = |run: f64| depth < 16.0 || run < least as f64;
            let Some((_, at)) = next.filter(|(run, _)| {
                depth < 64.0 && (2.0 * bytes <= room || is_needed(*run) && fits)
            }) else {
                return;
            };
            // The next divisor of a known length, if it is near.
            let now = lengths[at] as i64;
            let is_whole = |depth: &i64| {
                self.matrices.is_none_or(|own| own.terms + RANK != at || depth % 4 == 0)
            };
            let divides = |depth: &i64| {
                terms[at - RANK].extent.is_some_and(|n| n % depth == 0) && is_whole(depth)
            };
            lengths[at] = (now * 3 / 2 + 1..=now * 3)
                .filter(divides)
                .min_by_key(|d| (d - 2 * now).abs())
                .unwrap_or(2 * now) as f64;
        }
    }

    /// `None` if the machine has no room for it. `scale` deepens the staging.
    pub fn tiling(&self, shares: Shares, scale: f64) -> Option<Tiling> {
        let (machine, rank) = (self.machine, self.product.axes.len());
        let width = machine.subgroup_items;
        let (mut items, mut results, mut spread, mut groups) = (1, 1, 0, 1.0);
        let (mut lengths, mut lanes) = ([1.0; 2 * RANK], [1.0; RANK]);
        for at in 0..rank {
            let [own, kept] = shares[at];
            lanes[at] = (width / items).clamp(1, own) as f64;
            let is_spread = own > self.matrices.map_or(1, |matrices| matrices.lanes(at));
            (items, results, spread) = (items * own, results * kept, spread + i32::from(is_spread));
            lengths[at] = (own * kept) as f64;
            let tiles = self.typical[at] / lengths[at];
            // A length that is only typical leaves half of its last tile empty.
            // Beside matrix instructions, the guarded fetches of that tile cost as much again.
            let edge = if self.matrices.is_some() { 1.0 } else { 0.5 };
            let is_open = self.product.axes[at].extent.is_none() && self.typical[at] > 16.0;
            groups *= if is_open {
                (tiles + edge * (1.0 - 1.0 / lengths[at])).max(1.0)
            } else {
                tiles.ceil()
            };
        }
        let held = results * self.product.accumulators;
        if spread > if self.matrices.is_some() { 2 } else { 3 }
            || items > 256
            || held > MOST_ACCUMULATORS && self.matrices.is_none()
            || held * self.bytes > machine.register_bytes / 2
        {
            return None;
        }
        self.depths(&mut lengths, items as f64, scale);
        let mut rounds: f64 =
            (RANK..2 * RANK).map(|at| (self.typical[at] / lengths[at]).ceil()).product();
        let (depth, subgroups) =
            (lengths[RANK..].iter().product::<f64>(), (items as f64 / width as f64).ceil());

        // For one round of the staged terms.
        let mut each =
            Usage { register_bytes: (held * self.bytes + 128) as f64, ..Usage::default() };
        each.arithmetic = subgroups * depth * results as f64 * self.arithmetic(shares)?;
        let mut own = lengths;
        (0..rank).for_each(|at| own[at] = shares[at][1] as f64);
        for operand in &self.operands {
            let (count, run) = operand.footprint(&lengths, &self.typical);
            let sector = machine.sector_bytes as f64;
            let along =
                operand.moves.iter().find(|at| lengths[**at] > 1.0).filter(|at| !self.slides[**at]);
            let wide = along.map_or(1, |at| self.run(*at, shares[*at])) as f64;
            let apart: f64 = operand.moves.iter().map(|at| lanes[*at]).product();
            let kept: f64 = operand.moves.iter().map(|at| own[*at]).product();
            let slides_apart =
                operand.moves.first() == Some(&0) && self.slides[0] && shares[0][0] > 1;
            own[0] = if slides_apart { 1.0 } else { own[0] };
            let copies = if slides_apart { shares[0][1] as f64 } else { 1.0 };
            let mut loads = subgroups * copies * operand.footprint(&own, &self.typical).0 / wide;
            own[0] = shares[0][1] as f64;
            let (mut bytes, mut apart) = (wide * operand.bytes, apart);
            if let Some(matrices) = self.matrices {
                // One work item loads each operand, for all that lie along the other side.
                let sharers = if operand.moves.contains(&matrices.rows) { 4.0 } else { 8.0 };
                (bytes, apart) = (operand.bytes.max(4.0), width as f64);
                loads = subgroups * kept * depth * operand.bytes / bytes / sharers;
            }
            let sectors = count / run * (run * operand.bytes / sector).ceil();
            each.instructions += loads + 3.0 * count / width as f64;
            each.turns +=
                loads * (apart * bytes / machine.bank_bytes as f64).ceil().max(bytes / 8.0);
            each.turns +=
                count / run * (run * operand.bytes / 128.0).ceil() + count * operand.bytes / 128.0;
            each.cache_bytes += sectors * sector;
            each.local_bytes += count * operand.bytes;
            each.register_bytes += 2.0 * kept * operand.bytes;
            each.memory_bytes += operand.footprint(&self.typical, &self.typical).0 * operand.bytes;
        }
        if each.local_bytes > machine.local_bytes as f64 * 0.9 {
            return None;
        }

        let stored = (items * held * self.bytes) as f64;
        let (mut part, mut written) =
            (None, (points(self.product.axes.iter().copied()) * self.bytes) as f64);
        let parts = (16.0 * machine.processors as f64 / groups)
            .min(rounds * each.cache_bytes / stored / PART_TRAFFIC);
        if self.may_part && groups < 4.0 * machine.processors as f64 && parts >= 2.0 {
            (rounds, groups, written) =
                (rounds / parts, groups * parts, written * (1.0 + 2.0 * parts));
            part = Some(round_up((rounds * depth * 0.7) as i64));
        }
        let along = (RANK..2 * RANK)
            .map(|at| self.typical[at] / lengths[at])
            .filter(|count| *count > 1.0)
            .reduce(|outer, inner| if self.matrices.is_some() { outer.max(inner) } else { inner });
        let room = match self.matrices {
            // Each run of the loop of rounds starts with nothing under way.
            _ if along.is_some_and(|count| count < 16.0 && 2.0 * count <= rounds) => 0,
            Some(_) => machine.most_local_bytes / 2,
            None if self.can_pipeline => machine.local_bytes * 9 / 10 * (items / 128).max(1),
            None => 0,
        };
        let is_long = along.is_some_and(|count| count.min(rounds) >= 3.0);
        let least = if self.matrices.is_some() { RING } else { 2 };
        let fits = |ring: &i64| is_long && each.local_bytes * *ring as f64 <= room as f64;
        let ring = (least..=RING).rfind(fits).unwrap_or(1);
        // The stores fill their sectors only where work items lie along the fastest loop.
        let contiguous = (shares[0][0] * self.run(0, shares[0]) * self.bytes) as f64;
        let stores = stored * (machine.sector_bytes as f64 / contiguous).max(1.0);
        let usage = Usage {
            groups,
            items: items as f64,
            instructions: rounds * (each.instructions + each.arithmetic + 20.0 * subgroups)
                + subgroups * (50 + 2 * held) as f64,
            turns: rounds * each.turns + stores / contiguous.clamp(32.0, 128.0),
            cache_bytes: rounds * each.cache_bytes + stores,
            waits: (rounds / (ring * ring) as f64 + 1.0) * (machine.latency_cycles + 80) as f64,
            local_bytes: each.local_bytes * ring as f64,
            memory_bytes: each.memory_bytes + written,
            register_bytes: each.register_bytes.min(machine.register_bytes as f64),
            ..each
        };
        let cycles =
            usage.time(machine).cycles + part.map_or(0.0, |_| machine.launch_cycles as f64);
        Some(Tiling {
            shares,
            depths: std::array::from_fn(|at| lengths[RANK + at] as i64),
            ring,
            part,
            in_teams: false,
            is_swizzled: false,
            cycles,
        })
    }

    /// The instructions of one term of one result, if the tile can be made.
    fn arithmetic(&self, shares: Shares) -> Option<f64> {
        let Some(Matrices { instruction, sides, .. }) = self.matrices else {
            return Some(self.arithmetic);
        };
        let own = (0..sides.len()).filter(|at| sides[*at] == Side::Rows).map(|at| shares[at][1]);
        let plain = self.arithmetic / (instruction.sum.bytes() / 4) as f64;
        match own.product::<i64>() % instruction.halves {
            0 => Some(plain * 2.0 / instruction.half_speeds as f64),
            _ => (instruction.sum.bytes() == 8).then_some(self.arithmetic),
        }
    }

    /// The shares that one loop can have.
    fn choices(&self, at: usize) -> Vec<[i64; 2]> {
        let (mut choices, axis) = (Vec::new(), self.product.axes[at]);
        let length = axis.extent.unwrap_or(round_up(axis.typical));
        if let Some(matrices) = self.matrices {
            return matrices.choices(at, length, axis.extent.is_some());
        }
        let divides = |count: &i64| axis.extent.is_some_and(|n| n % count == 0);
        for results in (1..=8).filter(|n: &i64| *n <= length && (n.count_ones() == 1 || divides(n)))
        {
            let whole = (length - 1) / results + 1;
            let items =
                (0..=8).map(|power| 1 << power).filter(|items| *items < whole).chain([whole]);
            choices.extend(items.filter(|items| *items <= 256).map(|items| [items, results]));
        }
        choices
    }

    /// Starts from the tile of a large square product, and changes one thing at a time.
    pub fn best(&self) -> Option<Tiling> {
        let axes = &self.product.axes;
        let choices = Vec::from_iter((0..axes.len()).map(|at| self.choices(at)));
        let nearest = |at: usize, [items, results]: [i64; 2]| {
            let apart = |a: i64, b: i64| a.max(b) * 16 / a.min(b);
            let distance = |own: &&[i64; 2]| apart(own[0], items) + apart(own[1], results);
            choices[at].iter().min_by_key(distance).copied().unwrap_or([1, 1])
        };
        let crosses = |at: &usize| {
            self.operands.iter().any(|each| each.moves.contains(at) != each.moves.contains(&0))
        };
        let ([columns, rows], [across, down]) = match self.matrices {
            Some(matrices) => ([matrices.columns, matrices.rows], [8, 16]),
            None => {
                ([0, (1..axes.len()).find(crosses)?], [16, if axes.len() == 2 { 16 } else { 8 }])
            }
        };
        let mut best = [8, 4, 2, 1].into_iter().find_map(|results| {
            let mut shares = [[1, 1]; RANK];
            shares[columns] = nearest(columns, [across, results]);
            shares[rows] = nearest(rows, [down, results]);
            self.tiling(shares, 1.0)
        })?;
        for _ in 0..8 {
            let (start, mut nearby) = (best, Vec::new());
            let mut change = |changes: &[(usize, [i64; 2])]| {
                let mut shares = start.shares;
                changes.iter().for_each(|(at, share)| shares[*at] = *share);
                nearby.extend(
                    (shares != start.shares && !nearby.contains(&shares)).then_some(shares),
                );
            };
            let steps = |at: usize, factors: &[[f64; 2]]| {
                let scaled = |by: &[f64; 2]| {
                    [0, 1].map(|part| (start.shares[at][part] as f64 * by[part]).max(1.0) as i64)
                };
                Vec::from_iter(factors.iter().map(|by| (at, nearest(at, scaled(by)))))
            };
            for at in 0..axes.len() {
                let alone = [
                    [2.0, 1.0],
                    [0.5, 1.0],
                    [1.0, 2.0],
                    [1.0, 0.5],
                    [2.0, 0.5],
                    [0.5, 2.0],
                    [1.4, 0.75],
                ];
                steps(at, &alone).into_iter().for_each(|step| change(&[step]));
                for other in (0..axes.len()).filter(|other| *other != at) {
                    let more = steps(at, &[[2.0, 1.0], [1.0, 2.0], [4.0, 1.0], [1.0, 4.0]]);
                    let less = steps(other, &[[0.5, 1.0], [1.0, 0.5], [0.25, 1.0], [1.0, 0.25]]);
                    more.into_iter().zip(less).for_each(|(more, less)| change(&[more, less]));
                }
            }
            let tried = nearby.into_iter().filter_map(|shares| self.tiling(shares, 1.0));
            match tried.min_by(|a, b| a.cycles.total_cmp(&b.cycles)) {
                Some(better) if better.cycles * GAIN < best.cycles => best = better,
                _ => break,
            }
        }
        Some(best)
    }
}
