//! Random questions, most of them shaped like those that schedules raise.

use crate::enumerate::REACH;
use fastrand::Rng;
use kernel_compiler::solver::integer::{Polyhedron, Question};
use std::ops::{Add, Mul, Sub};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// Any rows, in a box that can be enumerated.
    Small,
    /// Half-spaces and thin slabs at any angle, often with no limit.
    Slabs,
    /// Instances of loops that are split, joined, chunked and skewed, with sizes that have no limit.
    Loops,
    /// The same, with factors and extents of up to 2^31 and coefficients of up to 2^48.
    LargeLoops,
}

pub struct Drawn {
    pub family: Family,
    pub polyhedron: Polyhedron,
    /// The polyhedron may have no point, whatever the question.
    pub question: Question,
}

pub fn draw(seed: u64) -> Drawn {
    let mut rng = Rng::with_seed(seed);
    let family = match rng.u8(..10) {
        0..3 => Family::Small,
        3..5 => Family::Slabs,
        5..8 => Family::Loops,
        _ => Family::LargeLoops,
    };
    // The compiler asks for a point far more often than for anything else.
    let question = match rng.u8(..20) {
        0..16 => Question::Point,
        16..19 => Question::Maximum,
        _ => Question::Projection { kept: rng.usize(1..=2) },
    };
    loop {
        let large = family == Family::LargeLoops;
        let mut draft = Draft { rng: rng.fork(), large, variables: 0, rows: Vec::new() };
        match family {
            Family::Small => draft.small(),
            Family::Slabs => draft.slabs(question),
            Family::Loops | Family::LargeLoops => draft.loops(question),
        }
        let Draft { variables, rows, .. } = draft;
        let fits =
            |row: &Sum| row.0[0].abs() < 1 << 63 && row.0[1..].iter().all(|c| c.abs() < 1 << 48);
        if rows.iter().all(fits) {
            let rows = rows.iter().map(|row| row.0[..=variables].to_vec()).collect();
            return Drawn { family, polyhedron: Polyhedron { variables, rows }, question };
        }
    }
}

/// A constant, then coefficients. One that overflows stays large, and its question is drawn again.
#[derive(Clone, Copy)]
struct Sum([i128; 32]);

fn constant(value: i128) -> Sum {
    Sum(std::array::from_fn(|at| if at == 0 { value } else { 0 }))
}

impl Add for Sum {
    type Output = Sum;
    fn add(self, other: Sum) -> Sum {
        Sum(std::array::from_fn(|at| self.0[at] + other.0[at]))
    }
}

impl Sub for Sum {
    type Output = Sum;
    fn sub(self, other: Sum) -> Sum {
        Sum(std::array::from_fn(|at| self.0[at] - other.0[at]))
    }
}

impl Mul<i128> for Sum {
    type Output = Sum;
    fn mul(self, factor: i128) -> Sum {
        Sum(self.0.map(|entry| entry.saturating_mul(factor).clamp(-1 << 100, 1 << 100)))
    }
}

/// A loop's index, from zero, and its extent.
#[derive(Clone, Copy)]
struct Loop {
    index: Sum,
    extent: Option<i128>,
}

struct Draft {
    rng: Rng,
    large: bool,
    variables: usize,
    rows: Vec<Sum>,
}

impl Draft {
    fn variable(&mut self) -> Sum {
        self.variables += 1;
        Sum(std::array::from_fn(|at| (at == self.variables).into()))
    }

    fn between(&mut self, least: Sum, value: Sum, greatest: Sum) {
        self.rows.extend([value - least, greatest - value]);
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn signed(&mut self, reach: i128) -> i128 {
        self.rng.i128(-reach..=reach)
    }

    /// Rows over all the variables, some with an opposite row close by.
    fn any_rows(&mut self, variables: &[Sum], count: usize, reach: i128) {
        for _ in 0..count {
            let mut row = constant(self.signed(3 * reach) + reach);
            for variable in variables {
                row = row + *variable * if self.rng.u8(..4) == 0 { 0 } else { self.signed(reach) };
            }
            self.rows.push(row);
            if self.rng.u8(..3) == 0 {
                self.rows.push(constant(self.rng.i128(0..=reach)) - row);
            }
        }
    }

    fn small(&mut self) {
        let variables: Vec<Sum> = (0..self.rng.usize(2..=4)).map(|_| self.variable()).collect();
        for variable in &variables {
            self.between(constant((-REACH).into()), *variable, constant(REACH.into()));
        }
        let (count, reach) = (self.rng.usize(1..=4), self.pick(&[3, 7, 20]));
        self.any_rows(&variables, count, reach);
    }

    fn slabs(&mut self, question: Question) {
        let (count, reach) = match question {
            // The exact projection of anything steeper has too many pieces to be of use.
            Question::Projection { kept } => (kept + self.rng.usize(1..=2), self.pick(&[3, 7])),
            _ => (self.rng.usize(2..=6), self.pick(&[3, 10, 100, 10_000, 1 << 24])),
        };
        let variables: Vec<Sum> = (0..count).map(|_| self.variable()).collect();
        let rows = self.rng.usize(2..=count + 2);
        self.any_rows(&variables, rows, reach);
    }

    fn factor(&mut self) -> i128 {
        match self.rng.u8(..6) {
            0 if self.large => 1 << self.rng.u32(10..=31),
            1 if self.large => self.pick(&[1000, 4097, 65_521, 1_000_003, (1 << 31) - 1]),
            0..3 => self.rng.i128(2..=12),
            _ => self.pick(&[2, 3, 4, 5, 8, 16, 17, 32, 48, 64, 100, 128, 256]),
        }
    }

    /// The quotient and the remainder.
    fn divide(&mut self, value: Sum, divisor: i128) -> [Sum; 2] {
        let quotient = self.variable();
        self.between(constant(0), value - quotient * divisor, constant(divisor - 1));
        [quotient, value - quotient * divisor]
    }

    /// The indices of one instance of a nest, and then the loops that a script makes of them.
    fn instance(&mut self, size: Sum, extents: &[Option<i128>]) -> Vec<Sum> {
        let mut loops = Vec::new();
        for &extent in extents {
            let index = self.variable();
            self.between(constant(0), index, extent.map_or(size, constant) - constant(1));
            loops.push(Loop { index, extent });
        }
        let indices: Vec<Sum> = loops.iter().map(|each| each.index).collect();
        for _ in 0..self.rng.usize(1..=4) {
            let Loop { index, extent } = loops.swap_remove(self.rng.usize(..loops.len()));
            let inner = loops.iter().position(|each| each.extent.is_some());
            match (self.rng.u8(..8), inner) {
                (0..3, Some(at)) => {
                    let Loop { index: inner, extent: width } = loops.swap_remove(at);
                    let extent = extent.zip(width).map(|(a, b)| a.saturating_mul(b).min(1 << 70));
                    loops.push(Loop { index: index * width.unwrap_or(1) + inner, extent });
                }
                // One of the cases that a chunk of a loop of unknown length splits into.
                (3, _) => {
                    let chunks = self.rng.i128(2..=16);
                    let [length, _] = self.divide(size + constant(chunks - 1), chunks);
                    let index = index - length * self.rng.i128(0..chunks);
                    self.between(constant(0), index, length - constant(1));
                    loops.push(Loop { index, extent: None });
                }
                (4, _) => {
                    let index = index * self.rng.i128(1..=3) + self.pick(&indices);
                    loops.push(Loop { index, extent: None });
                }
                _ => {
                    let factor = self.factor();
                    let [outer, inner] = self.divide(index, factor);
                    let extent = extent.map(|extent| (extent + factor - 1) / factor);
                    loops.push(Loop { index: outer, extent });
                    loops.push(Loop { index: inner, extent: Some(factor) });
                }
            }
        }
        indices.into_iter().chain(loops.iter().map(|each| each.index)).collect()
    }

    fn subscript(&mut self, values: &[Sum]) -> Sum {
        let sum = self.pick(values) + constant(self.signed(2));
        let factor = self.factor();
        match self.rng.u8(..8) {
            0 | 1 => sum * factor + self.pick(values),
            2 => sum * self.signed(3) + self.pick(values) * self.signed(3),
            3 => self.divide(sum, factor)[0],
            4 => self.divide(sum, factor)[1],
            _ => sum,
        }
    }

    fn loops(&mut self, question: Question) {
        let asked = match question {
            Question::Point => 0,
            Question::Maximum => 1,
            Question::Projection { kept } => kept - 1,
        };
        let asked: Vec<Sum> = (0..asked).map(|_| self.variable()).collect();
        let size = self.variable();
        self.rows.push(size);
        if self.rng.u8(..3) == 0 {
            let greatest = self.pick(&[100, 1 << 31, 1 << 40, 1 << 62]);
            self.rows.push(constant(greatest) - size);
        }
        let extents: Vec<Option<i128>> =
            (0..self.rng.usize(1..=3)).map(|_| self.rng.bool().then(|| self.factor())).collect();
        let script = self.rng.clone();
        let first = self.instance(size, &extents);
        for variable in asked {
            let value = self.subscript(&first);
            self.between(value, variable, value);
        }
        // A second instance, most often of the same loops, meets the first or comes before it.
        let mut second = first.clone();
        if !matches!(question, Question::Projection { .. }) {
            let later = self.rng.fork();
            if self.rng.u8(..4) > 0 {
                self.rng = script;
            }
            second = self.instance(size, &extents);
            self.rng = later;
        }
        for _ in 0..self.rng.usize(1..=4) {
            let at = self.rng.usize(..first.len().min(second.len()));
            let (left, right) =
                match self.rng.bool() && !matches!(question, Question::Projection { .. }) {
                    true => (first[at], second[at]),
                    false => (self.subscript(&first), self.subscript(&second)),
                };
            match self.rng.u8(..4) {
                0 => self.rows.push(left - right - constant(1)),
                1 => self.rows.push(right - left - constant(1)),
                _ => self.between(right, left, right),
            }
        }
    }
}
