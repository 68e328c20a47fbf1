//! Checks an answer about a small polyhedron by trying every point.

use crate::judge::{contains, covers};
use kernel_compiler::solver::integer::{Answer, Polyhedron, Question};

/// No variable of a small polyhedron is further than this from zero.
pub const REACH: i64 = 3;

fn each_point(variables: usize, reach: i64, mut visit: impl FnMut(&[i64])) {
    let mut point = vec![-reach; variables];
    loop {
        visit(&point);
        let Some(at) = point.iter().position(|value| *value < reach) else { return };
        point[..at].fill(-reach);
        point[at] += 1;
    }
}

pub fn confirms(polyhedron: &Polyhedron, question: Question, answer: &Answer) -> bool {
    let mut inside = Vec::new();
    each_point(polyhedron.variables, REACH, |point| {
        if contains(polyhedron, point) {
            inside.push(point.to_vec());
        }
    });
    match (question, answer) {
        (Question::Point, Answer::Point(None)) => inside.is_empty(),
        (Question::Point, Answer::Point(Some(point))) => inside.contains(point),
        (Question::Maximum, Answer::Maximum(greatest)) => {
            *greatest == inside.iter().map(|point| point[0]).max()
        }
        (Question::Projection { kept }, Answer::Projection(pieces)) => {
            let mut same = true;
            each_point(kept, REACH + 1, |point| {
                same &= covers(pieces, point) == inside.iter().any(|p| p.starts_with(point));
            });
            same
        }
        _ => false,
    }
}
