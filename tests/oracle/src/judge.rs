//! Compares one answer with isl's.

use crate::isl;
use kernel_compiler::solver::integer::{Answer, Outcome, Piece, Polyhedron, Question};

/// The operations that isl may spend on finding a point, and on any other question. The integer
/// procedure is to answer whatever isl can within them.
const POINT_QUOTA: u32 = 100_000;
const QUOTA: u32 = 1_000_000;
/// What it may spend on checking a projection that we have made. The full quota can take minutes.
const CHECK_QUOTA: u32 = 50_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Both say that there is no point.
    Empty,
    Agreed,
    /// isl could not compare two projections, which agree at and around a point of each piece.
    AgreedAtPoints,
    OnlyWeAnswered,
    NeitherAnswered,
    OnlyIslAnswered,
    Disagreed,
}

pub fn has_point(polyhedron: &Polyhedron) -> bool {
    matches!(isl::sample(polyhedron, POINT_QUOTA), Ok(Some(_)))
}

pub fn judge(polyhedron: &Polyhedron, question: Question, ours: &Outcome) -> Verdict {
    let theirs = match question {
        Question::Point => isl::sample(polyhedron, POINT_QUOTA).map(Answer::Point),
        Question::Maximum => isl::maximum(polyhedron, 0, QUOTA).map(Answer::Maximum),
        Question::Projection { kept } => {
            let quota = if ours.is_ok() { CHECK_QUOTA } else { QUOTA };
            isl::project(polyhedron, kept, quota).map(Answer::Projection)
        }
    };
    let agreed = |same| if same { Verdict::Agreed } else { Verdict::Disagreed };
    match (ours, &theirs) {
        (Ok(Answer::Point(Some(point))), _) if !contains(polyhedron, point) => Verdict::Disagreed,
        (Ok(Answer::Point(None)), Ok(Answer::Point(None))) => Verdict::Empty,
        (Ok(Answer::Point(Some(_))), Ok(Answer::Point(theirs))) => agreed(theirs.is_some()),
        (Ok(Answer::Projection(ours)), Ok(Answer::Projection(theirs)))
            if let Question::Projection { kept } = question =>
        {
            let parts: Vec<Polyhedron> = ours.iter().map(|piece| lifted(piece, kept)).collect();
            match isl::is_projection(polyhedron, kept, &parts, CHECK_QUOTA) {
                Ok(true) if ours.is_empty() => Verdict::Empty,
                Ok(same) => agreed(same),
                Err(_) if agree_at_points(ours, theirs, kept) => Verdict::AgreedAtPoints,
                Err(_) => Verdict::Disagreed,
            }
        }
        (Ok(ours), Ok(theirs)) => agreed(ours == theirs),
        (Ok(_), Err(_)) => Verdict::OnlyWeAnswered,
        (Err(_), Ok(_)) => Verdict::OnlyIslAnswered,
        (Err(_), Err(_)) => Verdict::NeitherAnswered,
    }
}

fn value<T: Copy + Into<i128>, V: Copy + Into<i128>>(row: &[T], point: &[V]) -> i128 {
    let terms =
        row[1..].iter().zip(point).map(|(factor, value)| (*factor).into() * (*value).into());
    row[0].into() + terms.sum::<i128>()
}

pub fn contains(polyhedron: &Polyhedron, point: &[i64]) -> bool {
    point.len() == polyhedron.variables && polyhedron.rows.iter().all(|row| value(row, point) >= 0)
}

pub fn covers(pieces: &[Piece], point: &[i64]) -> bool {
    pieces.iter().any(|piece| {
        let mut values: Vec<i128> = point.iter().copied().map(i128::from).collect();
        for (row, divisor) in &piece.quotients {
            values.push(value(row, &values).div_euclid((*divisor).into()));
        }
        piece.rows.iter().all(|row| value(row, &values) >= 0)
    })
}

/// A piece with a variable for each quotient.
fn lifted(piece: &Piece, kept: usize) -> Polyhedron {
    let variables = kept + piece.quotients.len();
    let wide = |row: &Vec<i64>| {
        let mut row: Vec<i128> = row.iter().copied().map(i128::from).collect();
        row.resize(variables + 1, 0);
        row
    };
    let mut rows: Vec<Vec<i128>> = piece.rows.iter().map(wide).collect();
    for (row, divisor) in &piece.quotients {
        let mut remainder = wide(row);
        remainder[row.len()] = -i128::from(*divisor);
        let mut room: Vec<i128> = remainder.iter().map(|entry| -entry).collect();
        room[0] += i128::from(*divisor) - 1;
        rows.extend([remainder, room]);
    }
    Polyhedron { variables, rows }
}

/// isl's points tend to be corners, so their neighbours lie on both sides of a piece's faces.
fn agree_at_points(ours: &[Piece], theirs: &[Piece], kept: usize) -> bool {
    let mut rng = fastrand::Rng::with_seed(0);
    let corner = |piece| isl::sample(&lifted(piece, kept), POINT_QUOTA).ok().flatten();
    ours.iter().chain(theirs).filter_map(corner).all(|corner| {
        [0, 1, 1, 1, 1, 2, 2, 4, 4, 16, 16, 256, 4096, 1 << 20].into_iter().all(|reach: i64| {
            let moved = |value: &i64| value.saturating_add(rng.i64(-reach..=reach));
            let point: Vec<i64> = corner[..kept].iter().map(moved).collect();
            covers(ours, &point) == covers(theirs, &point)
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use kernel_compiler::solver::integer::Refusal;

    #[test]
    fn wrong_answers_and_refusals_are_noticed() {
        // x = 3*y + 1 and 0 <= x <= 9.
        let rows = vec![vec![-1, 1, -3], vec![1, -1, 3], vec![0, 1, 0], vec![9, -1, 0]];
        let thirds = Polyhedron { variables: 2, rows };
        let interval = [Piece { quotients: Vec::new(), rows: vec![vec![-1, 1], vec![7, -1]] }];
        for (question, wrong) in [
            (Question::Point, Answer::Point(None)),
            (Question::Point, Answer::Point(Some(vec![2, 0]))),
            (Question::Maximum, Answer::Maximum(Some(9))),
            (Question::Maximum, Answer::Maximum(None)),
            (Question::Projection { kept: 1 }, Answer::Projection(interval.to_vec())),
        ] {
            assert_eq!(judge(&thirds, question, &Ok(wrong)), Verdict::Disagreed);
            assert_eq!(judge(&thirds, question, &Err(Refusal::Spent)), Verdict::OnlyIslAnswered);
        }
        assert!(!agree_at_points(&interval, &isl::project(&thirds, 1, QUOTA).unwrap(), 1));
    }
}
