//! Choosing the cases that remove a hidden variable when none goes exactly. A poor choice costs
//! time, but each is complete.

use super::case::Case;
use super::constraints::{Widths, lowered};
use super::number::{Number, ONE, ZERO, negated};
use super::projection::Elimination;
use super::simplex::Tableau;
use super::{Outcome, Work, basis, point};

/// A split that costs no more than this is not worth bettering.
const FEW_CASES: i128 = 4;

pub struct Split {
    pub case: Case,
    /// Rows by their position, each with the number of its levels that become cases.
    pub levels: Vec<(usize, Number)>,
    /// For the other points, unless those cases hold them all.
    pub rest: Option<Elimination>,
}

impl Split {
    /// The number of cases, with a quotient counted as two.
    pub fn cost(&self) -> Number {
        let rest = self.rest.as_ref().map_or(0, |way| 1 + 2 * way.rounded.len() as i128);
        self.levels.iter().fold(Number::from(rest), |sum, (_, levels)| &sum + levels)
    }
}

impl Case {
    /// The split with the fewest cases, among the hidden variables as they are, those with the
    /// smallest coefficients, and those with the fewest values.
    pub fn best_split(&self, work: &mut Work) -> Outcome<Split> {
        let widths = self.widths(work)?;
        let mut best = self.split(&widths, work)?;
        let scaled = widths.iter().map(basis::weight).collect();
        for weights in [vec![1.0; widths.len()], scaled] {
            if best.cost() <= Number::from(FEW_CASES) {
                break;
            }
            let mut case = self.clone();
            basis::reduce(&mut case.set, self.hidden, &weights, work)?;
            for other in [case.split(&widths, work)?].into_iter().chain(case.layers(work)?) {
                best = std::cmp::min_by_key(best, other, Split::cost);
            }
        }
        Ok(best)
    }

    /// The best split along the rows as they are.
    pub fn split(&self, widths: &Widths, work: &mut Work) -> Outcome<Split> {
        let mut splits = Vec::from_iter(self.across(widths));
        for column in self.used_columns() {
            splits.push(self.along(column, widths, work)?);
        }
        Ok(splits.into_iter().min_by_key(Split::cost).expect("a hidden variable is left"))
    }

    /// A case for each level of the narrowest row.
    fn across(&self, widths: &Widths) -> Option<Split> {
        Some(Split { case: self.clone(), levels: vec![self.narrowest(widths)?], rest: None })
    }

    /// A case for each value of the last hidden variable, counted from one of its rational limits.
    fn layers(&self, work: &mut Work) -> Outcome<Option<Split>> {
        let mut shadow = self.clone();
        for column in self.hidden..self.set.columns - 1 {
            for pair in shadow.pairs(column) {
                let row = shadow.combined(pair, column, work)?;
                shadow.set.rows.push(row);
            }
            shadow.set.rows.retain(|row| row[column].sign() == 0);
            let kept = shadow.set.tidy(work)?.is_some() && shadow.drop_implied(work)?;
            assert!(kept, "the shadow of a point is a point");
        }
        let mut case = self.clone();
        case.set.rows.append(&mut shadow.set.rows);
        Ok(case.across(&case.widths(work)?))
    }

    pub fn widths(&self, work: &mut Work) -> Outcome<Widths> {
        let defined = self.defined();
        let tableau = Tableau::new(defined.columns, &defined.rows, work)?;
        let mut widths = tableau.expect("the case has a point").widths(work)?;
        widths.truncate(self.set.rows.len());
        Ok(widths)
    }

    /// Eliminates a column, with levels of rows that hold every point which that may lose.
    fn along(&self, column: usize, widths: &Widths, work: &mut Work) -> Outcome<Split> {
        let (mut margins, mut rounded) = (vec![ZERO; widths.len()], Vec::new());
        for pair @ [lower, upper] in self.pairs(column) {
            if !self.is_coarse(pair, column) || pair.iter().any(|at| rounded.contains(at)) {
                continue;
            }
            let most_lost = &self.gap(pair, column) - &ONE;
            let mut lost = self.defined();
            lost.rows.push(negated(&lowered(&self.combined(pair, column, work)?, &most_lost)));
            if point::any(lost, work)?.is_none() {
                continue;
            }
            if let Some(at) = self.whole_row(pair, column) {
                rounded.push(at);
                continue;
            }
            // Each row is small where their combination is, so either will do.
            let [first, second] = [(lower, upper), (upper, lower)].map(|(at, other)| {
                let most = most_lost.div_floor(&self.set.rows[other][column].abs());
                let most = widths[at].iter().fold(most, |most, width| most.min(width.clone()));
                (&self.levels(at, &most) - &margins[at], at)
            });
            let (more, at) = first.min(second);
            margins[at] = &margins[at] + &more.max(ZERO);
        }
        let levels =
            margins.into_iter().enumerate().filter(|(_, levels)| levels.sign() > 0).collect();
        Ok(Split { case: self.clone(), levels, rest: Some(Elimination { column, rounded }) })
    }
}
