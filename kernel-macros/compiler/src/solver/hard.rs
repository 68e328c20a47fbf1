//! Puts to the integer procedure what elimination leaves open.

use super::budget::Budget;
use super::eliminate::Shadow;
use super::integer::{self, Answer, Piece, Polyhedron, Question, Refusal};
use super::row::{Int, Row, too_large};
use super::system::System;
use kernel_ir::Limit;

impl System {
    /// An integer point, if there is one.
    pub fn hard_point(&self, budget: &Budget) -> Option<Vec<Int>> {
        let core = Shadow::core(self.keeping(None), budget);
        let (mut point, columns) = (core.system.nearest_zero(), core.system.coupled(Vec::new()));
        let polyhedron = core.system.polyhedron(&columns);
        let Answer::Point(values) = ask(&polyhedron, Question::Point, budget) else {
            unreachable!("the answer fits the question")
        };
        columns.iter().zip(values?).for_each(|(column, value)| point[*column] = value.into());
        Some(core.extend(point).unwrap_or_else(|| too_large()))
    }

    /// The greatest value of `sign * column`, for a kept column of a system that has a point.
    pub fn hard_maximum(&self, column: usize, sign: Int, budget: &Budget) -> Option<Int> {
        let core = Shadow::core(self.keeping(Some(column)), budget).system;
        let mut polyhedron = core.polyhedron(&core.coupled(vec![column]));
        polyhedron.rows.iter_mut().for_each(|row| row[1] *= sign);
        let Answer::Maximum(greatest) = ask(&polyhedron, Question::Maximum, budget) else {
            unreachable!("the answer fits the question")
        };
        greatest.map(Int::from)
    }

    /// The kept columns, and the exact set of their values.
    pub fn hard_projection(&self, budget: &Budget) -> (Vec<usize>, Vec<Piece>) {
        let core = Shadow::core(self.clone(), budget).system;
        let kept: Vec<usize> =
            (0..core.columns.len()).filter(|at| core.columns[*at].kept).collect();
        let question = Question::Projection { kept: kept.len() };
        let polyhedron = core.polyhedron(&core.coupled(kept.clone()));
        let Answer::Projection(pieces) = ask(&polyhedron, question, budget) else {
            unreachable!("the answer fits the question")
        };
        (kept, pieces)
    }

    /// `columns`, then the others that the rows mention.
    fn coupled(&self, mut columns: Vec<usize>) -> Vec<usize> {
        for term in self.rows.iter().flat_map(|row| &row.terms) {
            if !columns.contains(&term.column) {
                columns.push(term.column);
            }
        }
        columns
    }

    fn polyhedron(&self, columns: &[usize]) -> Polyhedron {
        let mut position = vec![0; self.columns.len()];
        columns.iter().enumerate().for_each(|(at, column)| position[*column] = at + 1);
        let dense = |row: &Row| {
            let mut dense = vec![0; columns.len() + 1];
            dense[0] = row.constant;
            row.terms.iter().for_each(|term| dense[position[term.column]] = term.coefficient);
            dense
        };
        let rows = self.constraints(|column| position[column] > 0).iter().map(dense).collect();
        Polyhedron { variables: columns.len(), rows }
    }
}

fn ask(polyhedron: &Polyhedron, question: Question, budget: &Budget) -> Answer {
    let (outcome, steps) = polyhedron.ask(question);
    budget.spend(steps as usize);
    outcome.unwrap_or_else(|refusal| match refusal {
        Refusal::TooLarge => too_large(),
        Refusal::Spent => Limit::exceeded(format!(
            "a question about the indices takes more than the limit of {} steps",
            integer::STEPS
        )),
    })
}
