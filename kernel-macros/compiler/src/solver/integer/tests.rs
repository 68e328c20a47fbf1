//! Few questions need the later methods of projection, so here each one gets them all.

use super::case::Case;
use super::*;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use std::collections::BTreeSet;

const REACH: i128 = 3;

/// Two kept variables and two hidden ones, in a box that a few steep rows cross.
fn random_polyhedron(rng: &mut SmallRng) -> Polyhedron {
    let side = |(column, sign)| {
        (0..5).map(|at| if at == 0 { REACH } else { sign * i128::from(at == column) }).collect()
    };
    let mut rows: Vec<Vec<i128>> = (1..5).flat_map(|at| [(at, 1), (at, -1)]).map(side).collect();
    for _ in 0..rng.random_range(1..=3) {
        rows.push((0..5).map(|_| rng.random_range(-5..=5)).collect());
    }
    if rng.random_bool(0.5) {
        let mut opposite: Vec<i128> = rows[8].iter().map(|entry| -entry).collect();
        opposite[0] += rng.random_range(0..=4);
        rows.push(opposite);
    }
    Polyhedron { variables: 4, rows }
}

fn square(reach: i128) -> impl Iterator<Item = [i128; 2]> {
    (-reach..=reach).flat_map(move |x| (-reach..=reach).map(move |y| [x, y]))
}

#[test]
fn each_method_of_projection_matches_enumeration() {
    let scale = std::env::var("SOLVER_TRIALS").map_or(1, |scale| scale.parse().unwrap());
    for seed in 0..40 * scale {
        let polyhedron = random_polyhedron(&mut SmallRng::seed_from_u64(seed));
        let has_point = |[a, b]: &[i128; 2]| {
            square(REACH).any(|[c, d]| {
                let value = |r: &Vec<i128>| r[0] + r[1] * a + r[2] * b + r[3] * c + r[4] * d;
                polyhedron.rows.iter().all(|row| value(row) >= 0)
            })
        };
        let expected: BTreeSet<_> = square(REACH).filter(has_point).collect();

        let work = &mut Work { steps: 0, limit: 10 * STEPS };
        let case = Case { set: Constraints::new(&polyhedron), quotients: Vec::new(), hidden: 3 };
        let (mut split, mut parametric) = (Vec::new(), Vec::new());
        case.clone().project(&mut split, work).unwrap();
        parametric::project(case.clone(), &mut parametric, work).unwrap();
        let cover = case.cover(work).unwrap();
        for (name, cases) in [("split", split), ("parametric", parametric), ("cover", cover)] {
            let held = |kept: &[i128; 2]| cases.iter().any(|c| c.holds(&kept.map(Number::from)));
            let found: BTreeSet<_> = square(REACH + 1).filter(held).collect();
            assert_eq!(found, expected, "{name}: {polyhedron:?}");
        }
    }
}
