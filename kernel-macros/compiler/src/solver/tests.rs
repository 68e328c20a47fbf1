//! Every answer is compared with an enumeration of a box.

use super::*;
use kernel_ir::{Bound, Limit, Vars};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use std::cell::Cell;
use std::collections::BTreeSet;

const VARS: u32 = 4;
const REACH: i64 = 3;

struct Random(SmallRng);

impl Random {
    fn aff(&mut self, depth: u32) -> Aff {
        let mut sum = Aff::from(self.0.random_range(-6..=6));
        for _ in 0..self.0.random_range(1..=3) {
            let term = match self.0.random_range(0..20) {
                0..=2 if depth > 0 => self.aff(depth - 1).div_floor(self.0.random_range(2..=4)),
                3 if depth > 0 => Aff::product(self.var().into(), 3, self.aff(0)),
                _ => self.var().into(),
            };
            sum = sum + term * [1, -1, 1, -1, 2, -2, 3, -3, 5, -7][self.0.random_range(0..10)];
        }
        sum
    }

    /// A comparison of one of the `sums` with a constant.
    fn about(&mut self, sums: &[Aff]) -> Cond {
        let sum = sums[self.0.random_range(0..sums.len())].clone();
        let sum = sum * [1, -1][self.0.random_range(0..2)] + self.0.random_range(-2..=4);
        if self.0.random_ratio(1, 6) { Cond::zero(sum) } else { Cond::non_negative(sum) }
    }

    fn var(&mut self) -> Var {
        Var(self.0.random_range(0..VARS))
    }

    fn cond(&mut self, depth: u32) -> Cond {
        let count = self.0.random_range(2..=3);
        match self.0.random_range(0..10) {
            0..=3 if depth > 0 => Cond::all((0..count).map(|_| self.cond(depth - 1))),
            4..=5 if depth > 0 => Cond::any((0..count).map(|_| self.cond(depth - 1))),
            6 if depth > 0 => !self.cond(depth - 1),
            7 | 8 => Cond::zero(self.aff(1)),
            _ => Cond::non_negative(self.aff(1)),
        }
    }
}

type Values = [i64; VARS as usize];

fn holds(cond: &Cond, point: &Values) -> bool {
    cond.eval(&|var| point[var.0 as usize]).unwrap()
}

fn in_box(var: u32) -> Cond {
    Cond::within(Aff::from(Var(var)) + REACH, 2 * REACH + 1)
}

/// Runs `check` with a solver, a bounded set, and the box's points that meet the facts.
fn trials(count: u64, check: impl Fn(&Solver, &Cond, &[Values], &mut Random)) {
    let side = 2 * REACH + 1;
    let point = |n: i64| std::array::from_fn(|at| n / side.pow(at as u32) % side - REACH);
    let scale = std::env::var("SOLVER_TRIALS").map_or(1, |scale| scale.parse().unwrap());
    for seed in 0..count * scale {
        let mut random = Random(SmallRng::seed_from_u64(seed));
        let only_first = |var: Var| Some(Aff::from(Var(var.0 % 2)));
        let facts = if seed % 3 == 0 { random.cond(1).substitute(&only_first) } else { Cond::TRUE };
        let set = Cond::all((0..VARS).map(in_box)) & random.cond(2) & random.cond(1);
        let points: Vec<Values> =
            (0..side.pow(VARS)).map(point).filter(|point| holds(&facts, point)).collect();
        let result = Limit::catch(|| check(&Solver::new(facts), &set, &points, &mut random));
        assert!(result.is_ok(), "seed {seed}: {result:?}");
    }
}

#[test]
fn emptiness_samples_and_implications_match_enumeration() {
    trials(600, |solver, set, points, random| {
        let inside: Vec<&Values> = points.iter().filter(|point| holds(set, point)).collect();
        assert_eq!(solver.is_empty(set), inside.is_empty(), "{set:?}");
        let sample = solver.sample(set).map(|p| std::array::from_fn(|at| p[&Var(at as u32)]));
        assert!(sample.map_or(inside.is_empty(), |point| inside.contains(&&point)), "{set:?}");
        for _ in 0..4 {
            let claim = random.cond(1) | random.cond(1);
            let expected = inside.iter().all(|point| holds(&claim, point));
            assert_eq!(solver.implies(set, &claim), expected, "{set:?} {claim:?}");
            let broken = solver.counterexample(set, &claim);
            let broken = broken.map(|p| std::array::from_fn(|at| p[&Var(at as u32)]));
            assert!(broken.map_or(expected, |p| inside.contains(&&p) && !holds(&claim, &p)));
        }
    });
}

#[test]
fn ranges_match_enumeration() {
    trials(300, |solver, set, points, random| {
        let value = random.aff(1);
        let inside = points.iter().filter(|point| holds(set, point));
        let values: BTreeSet<i64> =
            inside.map(|point| value.eval(&|var| point[var.0 as usize]).unwrap()).collect();
        let expected = (values.first().or(Some(&0)).copied(), values.last().or(Some(&-1)).copied());
        assert_eq!(solver.range(set, &value), expected, "{set:?} {value:?}");
    });
}

#[test]
fn projections_match_enumeration() {
    trials(300, |solver, set, points, _| {
        let hidden = |var: Var| var.0 >= 2;
        let seen: BTreeSet<_> =
            points.iter().filter(|point| holds(set, point)).map(|p| (p[0], p[1])).collect();
        for projected in [solver.project(set, &hidden), solver.exists(set.clone(), &hidden)] {
            assert!(!projected.any_var(hidden));
            for point in points.iter().filter(|point| point[2..] == [0, 0]) {
                let expected = seen.contains(&(point[0], point[1]));
                assert_eq!(holds(&projected, point), expected, "{set:?}");
            }
        }
    });
}

/// The shortcuts match parts with the same terms, so each condition here draws on a few sums.
#[test]
fn shortcuts_claim_only_what_enumeration_confirms() {
    let (follows, clashes) = (Cell::new(0), Cell::new(0));
    trials(150, |_, _, points, random| {
        let (x, y) = (random.aff(0).filter(|_| true), Aff::from(random.var()));
        let terms = x.terms().iter().map(|term| Aff::term(term.0.clone(), 1));
        let sums: Vec<Aff> = terms.chain([x.clone(), y, random.aff(1)]).collect();
        for _ in 0..12 {
            let known = Cond::all((0..4).map(|_| random.about(&sums)));
            let claim = match random.0.random_range(0..4) {
                0 => random.about(&sums) | random.about(&sums),
                1 => random.about(&sums) & random.about(&sums),
                _ => random.about(&sums),
            };
            for (found, count, value) in [
                (plainly_follows(known.conjuncts(), &claim), &follows, true),
                (clash(&known, &claim), &clashes, false),
            ] {
                let mut inside = points.iter().filter(|point| holds(&known, point)).peekable();
                if found && inside.peek().is_some() {
                    count.set(count.get() + 1);
                    assert!(inside.all(|p| holds(&claim, p) == value), "{known:?} {claim:?}");
                }
            }
        }
    });
    assert!(follows.get() > 50 && clashes.get() > 50, "{follows:?} {clashes:?}");
}

#[test]
fn simplifying_keeps_the_meaning() {
    trials(300, |solver, context, points, random| {
        let set = random.cond(2);
        let simple = solver.simplify(&set, context);
        for point in points.iter().filter(|point| holds(context, point)) {
            assert_eq!(holds(&simple, point), holds(&set, point), "{set:?} {context:?}");
        }
    });
}

#[test]
fn limits_hold_every_point() {
    trials(300, |solver, set, points, random| {
        let context = random.cond(1);
        let (start, end) = solver.limits(set, Var(2), &|var| var.0 == 3, &context).unwrap();
        for bound in [&start, &end] {
            bound.each_var(&mut |var| assert!(var.0 < 2));
        }
        for point in points.iter().filter(|point| holds(set, point) && holds(&context, point)) {
            let value = |bound: &Bound| bound.eval(&|var| point[var.0 as usize]).unwrap();
            assert!((value(&start)..value(&end)).contains(&point[2]), "{set:?} {context:?}");
        }
    });
}

#[test]
fn a_split_loop_has_tidy_limits() {
    let mut vars = Vars::default();
    let [n, outer, inner] = ["n", "outer", "inner"].map(|name| vars.fresh(name));
    let set = Cond::within(Aff::from(outer) * 128 + inner, n) & Cond::within(inner, 128);
    let limits = |facts: Cond| {
        let solver = Solver::new(Cond::at_most(0, n) & facts);
        let (start, end) = solver.limits(&set, outer, &|var| var == inner, &Cond::TRUE).unwrap();
        let context = start.at_most(&outer.into()) & end.above(&outer.into());
        let (first, last) = solver.limits(&set, inner, &|_| false, &context).unwrap();
        [start, end, first, last].map(|bound| bound.show(&vars))
    };
    assert_eq!(limits(Cond::TRUE), ["0", "floor((n + 127)/128)", "0", "min(128, n - 128*outer)"]);
    assert_eq!(limits(Cond::zero(Aff::from(n).mod_floor(128)))[2..], ["0", "128"]);
}

#[test]
fn open_sides_have_no_limit() {
    let (n, i) = (Var(0), Var(1));
    let solver = Solver::new(Cond::at_most(0, n));
    assert_eq!(solver.range(&Cond::within(i, n), &i.into()), (Some(0), None));
    assert_eq!(solver.range(&Cond::within(i, n), &(Aff::from(i) - n)), (None, Some(-1)));
    assert_eq!(solver.limits(&Cond::less(i, n), i, &|_| false, &Cond::TRUE), None);
}

/// Seven pigeons in six holes take hundreds of cases to refute.
#[test]
fn hard_questions_together_meet_a_limit_that_easy_ones_never_do() {
    let apart = (0..7).flat_map(|a| (0..a).map(move |b| !Cond::equal(Var(a), Var(b))));
    let pigeons = Cond::all((0..7).map(|var| Cond::within(Var(var), 6)).chain(apart));
    let answered = || {
        let solver = Solver { budget: Budget::starting_at(5_000_000), ..Solver::new(Cond::TRUE) };
        let mut count = 0;
        let Limit(message) = Limit::catch(|| {
            while solver.is_empty(&pigeons) {
                count += 1;
            }
        })
        .unwrap_err();
        assert!(message.contains("the solver's limit of"), "{message}");
        (count, solver)
    };
    let ((first, solver), (second, _)) = (answered(), answered());
    assert!(first > 0 && first == second, "{first} {second}");
    for size in 1..1000 {
        assert_eq!(solver.range(&Cond::within(Var(0), size), &Var(0).into()).1, Some(size - 1));
    }
}

#[test]
fn huge_coefficients_meet_a_limit() {
    let set = Cond::non_negative(Aff::from(Var(0)) * (1 << 60) + Var(1));
    assert!(Limit::catch(|| Solver::new(Cond::TRUE).is_empty(&set)).is_err());
}
