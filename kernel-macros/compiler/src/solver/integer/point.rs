//! Finding an integer point, by Lenstra's method: a polyhedron with none is thin in some direction,
//! so a few hyperplanes hold all that it might have. Lattice reduction finds such a direction.

use super::basis::{self, SLIGHT};
use super::constraints::{Constraints, Row, Widths, lowered, value};
use super::number::{Number, ONE, ZERO};
use super::simplex::Tableau;
use super::{Outcome, Work};

type Point = Vec<Number>;

/// A point whose values need more than this many bits is sought again within them.
const NEAR_BITS: [u32; 3] = [20, 40, 62];

/// A point that is not needlessly far from zero, as callers compute with it and show it.
pub fn near_zero(set: &Constraints, work: &mut Work) -> Outcome<Option<Point>> {
    let Some(point) = any(set.clone(), work)? else { return Ok(None) };
    for reach in NEAR_BITS.map(|bits| Number::from(1i128 << bits)) {
        if point.iter().all(|value| value.abs() <= reach) {
            break;
        }
        let mut near = set.clone();
        for column in 1..set.columns {
            near.rows.extend([ONE, -&ONE].map(|sign| set.single(column, sign, reach.clone())));
        }
        match any(near, work) {
            Ok(None) => {}
            Ok(nearer) => return Ok(nearer),
            // The point that we have is an answer all the same.
            Err(_) => break,
        }
    }
    Ok(Some(point))
}

/// The greatest value of the first variable, in a set that has a point.
pub fn maximum(set: &Constraints, work: &mut Work) -> Outcome<Option<Number>> {
    let tableau = Tableau::new(set.columns, &set.rows, work)?;
    // A rational ray from an integer point passes through others without end.
    let Some(mut most) = tableau.expect("the set has a point").reach(1, 1, work)? else {
        return Ok(None);
    };
    // The answer is most often near the top: go down by growing steps, and then bisect.
    let (mut best, mut step) = (None::<Number>, ZERO);
    while best.as_ref() != Some(&most) {
        let target = match &best {
            None => &most - &step,
            Some(best) => (&(best + &most) + &ONE).div_floor(&Number::from(2)),
        };
        let mut above = set.clone();
        above.rows.push(set.single(1, ONE, -&target));
        match any(above, work)? {
            Some(mut point) => best = Some(point.swap_remove(0)),
            None => (most, step) = (&target - &ONE, &(&step * &Number::from(4)) + &ONE),
        }
    }
    Ok(best)
}

pub fn any(mut set: Constraints, work: &mut Work) -> Outcome<Option<Point>> {
    set.tracked = (1..set.columns).map(|column| set.single(column, ONE, ZERO)).collect();
    search(set, work)
}

/// The values of the tracked rows at a point.
fn search(mut set: Constraints, work: &mut Work) -> Outcome<Option<Point>> {
    let only_zero = |widths: &Widths| widths.iter().position(|width| *width == Some(ZERO));
    let widths = loop {
        let Some(mut widths) = set.tidy(work)? else { return Ok(None) };
        if only_zero(&widths).is_none() {
            let Some(mut tableau) = Tableau::new(set.columns, &set.rows, work)? else {
                return Ok(None);
            };
            if let Some(point) = tracked_at(&set, &tableau.rounded()) {
                return Ok(Some(point));
            }
            widths = tableau.widths(work)?;
        }
        match only_zero(&widths) {
            Some(at) => set.solve(set.rows[at].clone(), 1, work)?,
            None => break widths,
        }
    };

    // With these weights the polyhedron is roughly a ball.
    let weights: Vec<f64> =
        widths.iter().map(basis::weight).chain(set.tracked.iter().map(|_| SLIGHT)).collect();
    basis::reduce(&mut set, 1, &weights, work)?;
    let limited = widths.iter().enumerate().filter_map(|(at, width)| Some((width.as_ref()?, at)));
    let Some((width, narrowest)) = limited.min() else {
        return far_inside(&set, work).map(Some);
    };

    let tableau = Tableau::new(set.columns, &set.rows, work)?;
    let mut tableau = tableau.expect("a change of variables keeps the rational points");
    if let Some(point) = tracked_at(&set, &tableau.rounded()) {
        return Ok(Some(point));
    }
    let last = set.columns - 1;
    match (tableau.reach(last, -1, work)?, tableau.reach(last, 1, work)?) {
        (Some(below), Some(above)) if &below + &above < *width => {
            let height = &below + &above;
            layers(&set, &set.single(last, ONE, below), &height, work)
        }
        _ => layers(&set, &set.rows[narrowest], width, work),
    }
}

/// Searches where a row is each of `0..=height`, from the middle, where there is most room.
fn layers(
    set: &Constraints,
    row: &Row,
    height: &Number,
    work: &mut Work,
) -> Outcome<Option<Point>> {
    let middle = height.div_floor(&Number::from(2));
    let mut offset = ZERO;
    loop {
        let level = &middle + &offset;
        if level.sign() < 0 || level > *height {
            return Ok(None);
        }
        let mut layer = set.clone();
        layer.solve(lowered(row, &level), 1, work)?;
        if let Some(point) = search(layer, work)? {
            return Ok(Some(point));
        }
        offset = if offset.sign() > 0 { -&offset } else { &ONE - &offset };
    }
}

/// Where every row grows without limit, some point is so far from all of them that it can be
/// rounded.
fn far_inside(set: &Constraints, work: &mut Work) -> Outcome<Point> {
    let margin = |row: &Row| row[1..].iter().fold(ZERO, |sum, factor| &sum + &factor.abs());
    let inner = |row: &Row| lowered(row, &margin(row).div_floor(&Number::from(2)));
    let rows: Vec<Row> = set.rows.iter().map(inner).collect();
    let tableau = Tableau::new(set.columns, &rows, work)?.expect("all rows can grow at once");
    Ok(tracked_at(set, &tableau.rounded()).expect("rounding leaves each row above -1"))
}

/// The values of the tracked rows, if the point is in the set.
fn tracked_at(set: &Constraints, point: &[Number]) -> Option<Point> {
    let inside = set.rows.iter().all(|row| value(row, point).sign() >= 0);
    inside.then(|| set.tracked.iter().map(|row| value(row, point)).collect())
}
