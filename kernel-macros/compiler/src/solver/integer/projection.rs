//! Exact projection, one hidden variable at a time, after Pugh's Omega test.
//!
//! An integer fits between a variable's limits if it fits between each lower and each upper one. A
//! pair can be stated exactly if either limit is a whole number, which a quotient of the known
//! columns often makes it. Otherwise the pair is far enough apart to be sure, or else the variable
//! is close to a limit, and each such distance is a case with one variable fewer.

use super::case::Case;
use super::constraints::{Constraints, Row, Widths, direction, lowered};
use super::number::{Number, ONE, ZERO, combine, content};
use super::simplex::Tableau;
use super::split::Split;
use super::{Outcome, Piece, Work, parametric, point};

/// Past this many cases, the parametric method is tried in place of a split.
const MOST_CASES: i128 = 4096;

/// Each quotient is a variable of every later question, so past this many a split may be better.
const FEW_QUOTIENTS: usize = 3;

/// A hidden column, and the rows that are first rounded to give it a unit coefficient.
pub struct Elimination {
    pub column: usize,
    pub rounded: Vec<usize>,
}

pub fn pieces(set: Constraints, kept: usize, work: &mut Work) -> Outcome<Vec<Piece>> {
    let whole = Case { set, quotients: Vec::new(), hidden: kept + 1 };
    let (mut found, mut first_try) = (Vec::new(), Work { steps: 0, limit: work.limit / 2 });
    let tried = whole.clone().project(&mut found, &mut first_try);
    work.spend(first_try.steps as usize)?;
    let pieces = |cases: Vec<Case>| cases.into_iter().map(Case::piece).collect();
    tried.and_then(|()| pieces(found)).or_else(|_| pieces(whole.cover(work)?))
}

impl Case {
    /// Adds cases with no hidden variables, whose union is the projection.
    pub fn project(mut self, found: &mut Vec<Case>, work: &mut Work) -> Outcome<()> {
        while self.remove_exactly(work)? {
            if self.used_columns().next().is_none() {
                found.push(self);
                break;
            }
            let split = self.best_split(work)?;
            if split.cost() > Number::from(MOST_CASES) {
                return parametric::project(self, found, work);
            }
            let Split { case, levels, rest: way } = split;
            let mut rest = case.clone();
            for (at, levels) in &levels {
                rest.each_level(*at, levels, found, work)?;
                rest.set.rows[*at] = lowered(&case.set.rows[*at], &(levels * &case.stride(*at)));
            }
            let Some(way) = way else { break };
            self = case;
            self.eliminate(&way, work)?;
        }
        Ok(())
    }

    /// Removes the hidden variables that need no split, and says whether there is a point.
    pub fn remove_exactly(&mut self, work: &mut Work) -> Outcome<bool> {
        loop {
            let Some(widths) = self.set.tidy(work)? else { return Ok(false) };
            if let Some((at, Number::Small(1))) = self.narrowest(&widths) {
                self.fix(at, &ZERO, work)?;
            } else if !self.drop_implied(work)? {
                return Ok(false);
            } else if let Some(way) = self.exact_column() {
                self.eliminate(&way, work)?;
            } else if !self.drop_unlimited(work)? {
                break;
            }
        }
        let has_point = point::any(self.defined(), work)?.is_some();
        if has_point {
            self.substitute_fixed(work)?;
        }
        Ok(has_point)
    }

    fn each_level(
        &self,
        at: usize,
        levels: &Number,
        found: &mut Vec<Case>,
        work: &mut Work,
    ) -> Outcome<()> {
        let mut level = ZERO;
        while level < *levels {
            let mut case = self.clone();
            case.fix(at, &level, work)?;
            case.project(found, work)?;
            level = &level + &ONE;
        }
        Ok(())
    }

    pub fn used_columns(&self) -> impl Iterator<Item = usize> {
        let used = |column: &usize| self.set.rows.iter().any(|row| row[*column].sign() != 0);
        (self.hidden..self.set.columns).filter(used)
    }

    /// The hidden variables change a row's value by multiples of this.
    pub fn stride(&self, at: usize) -> Number {
        content(&self.set.rows[at][self.hidden..])
    }

    /// How many values the hidden part of a row can take while the row is in `0..=most`.
    pub fn levels(&self, at: usize, most: &Number) -> Number {
        &most.div_floor(&self.stride(at)) + &ONE
    }

    /// The row whose hidden part has the fewest levels, and their number.
    pub fn narrowest(&self, widths: &Widths) -> Option<(usize, Number)> {
        let levels = |(at, width): (usize, &Option<Number>)| {
            let width = width.as_ref().filter(|_| self.stride(at).sign() > 0)?;
            Some((at, self.levels(at, width)))
        };
        // A unit stride needs no quotient.
        let rank = |(at, levels): &(usize, Number)| (levels.clone(), self.stride(*at));
        widths.iter().enumerate().filter_map(levels).min_by_key(rank)
    }

    /// Keeps the points where a row, divided by its stride and rounded down, is `level`.
    pub fn fix(&mut self, at: usize, level: &Number, work: &mut Work) -> Outcome<()> {
        let equation = lowered(&self.rounded(at), level);
        self.set.solve(equation, self.hidden, work)
    }

    /// A row divided by its stride and rounded down.
    fn rounded(&mut self, at: usize) -> Row {
        self.quotient(self.set.rows[at].clone(), &self.stride(at))
    }

    /// Each row that limits a column from below, with each that limits it from above.
    pub fn pairs(&self, column: usize) -> Vec<[usize; 2]> {
        let rows = &self.set.rows;
        let side = |sign| (0..rows.len()).filter(move |at| rows[*at][column].sign() == sign);
        side(1).flat_map(|lower| side(-1).map(move |upper| [lower, upper])).collect()
    }

    /// Whether a column's steps may jump over the room between two rows. They cannot if either has
    /// a unit coefficient, or if the two are the sides of a wide slab.
    pub fn is_coarse(&self, pair: [usize; 2], column: usize) -> bool {
        let [lower, upper] = pair.map(|at| &self.set.rows[at]);
        let wide =
            direction(lower, upper) == -1 && &(&lower[0] + &upper[0]) + &ONE >= lower[column];
        self.gap(pair, column).sign() > 0 && !wide
    }

    /// One of the two to which rounding gives a unit coefficient.
    pub fn whole_row(&self, pair: [usize; 2], column: usize) -> Option<usize> {
        pair.into_iter().find(|at| self.set.rows[*at][column].abs() == self.stride(*at))
    }

    /// The column that plainly goes with no split, and needs the fewest quotients and then rows.
    fn exact_column(&self) -> Option<Elimination> {
        let rank = |column: usize| {
            let (pairs, mut rounded) = (self.pairs(column), Vec::new());
            for pair in &pairs {
                if self.is_coarse(*pair, column) && !pair.iter().any(|at| rounded.contains(at)) {
                    rounded.push(self.whole_row(*pair, column)?);
                }
            }
            let is_cheap =
                rounded.is_empty() || rounded.len() + self.quotients.len() <= FEW_QUOTIENTS;
            is_cheap.then_some((pairs.len(), Elimination { column, rounded }))
        };
        let ranked = self.used_columns().filter_map(rank);
        ranked.min_by_key(|(pairs, way)| (way.rounded.len(), *pairs)).map(|(_, way)| way)
    }

    /// `b*s + a*t`, where the two rows are `s` and `t` and have the coefficients `a` and `-b`.
    pub fn combined(
        &self,
        [lower, upper]: [usize; 2],
        column: usize,
        work: &mut Work,
    ) -> Outcome<Row> {
        let (mut row, upper) = (self.set.rows[lower].clone(), &self.set.rows[upper]);
        let (a, b) = (row[column].abs(), upper[column].abs());
        work.spend(row.len() + combine(&mut row, &b, upper, &a))?;
        Ok(row)
    }

    /// `(a - 1)*(b - 1)`. Where the combined row is at least this, an integer lies between the two.
    pub fn gap(&self, pair: [usize; 2], column: usize) -> Number {
        let [a, b] = pair.map(|at| &self.set.rows[at][column].abs() - &ONE);
        &a * &b
    }

    /// Keeps the points at which a column surely has a value, and removes it.
    pub fn eliminate(&mut self, way: &Elimination, work: &mut Work) -> Outcome<()> {
        // A quotient's column goes before the hidden ones, so count from the end.
        let from_end = self.set.columns - way.column;
        for &at in &way.rounded {
            self.set.rows[at] = self.rounded(at);
        }
        let column = self.set.columns - from_end;
        for pair in self.pairs(column) {
            let row = lowered(&self.combined(pair, column, work)?, &self.gap(pair, column));
            self.set.rows.push(row);
        }
        self.set.rows.retain(|row| row[column].sign() == 0);
        self.set.each_row(|row| drop(row.remove(column)));
        self.set.columns -= 1;
        Ok(())
    }

    /// Drops the rows that the hidden variables can raise without limit while they lower none, and
    /// says whether there were any.
    fn drop_unlimited(&mut self, work: &mut Work) -> Outcome<bool> {
        let slopes = |row: &Row| [&[ZERO], &row[self.hidden..]].concat();
        let cone: Vec<Row> = self.set.rows.iter().map(slopes).collect();
        let tableau = Tableau::new(1 + self.set.columns - self.hidden, &cone, work)?;
        let mut widths = tableau.expect("a cone holds zero").widths(work)?.into_iter();
        self.set.rows.retain(|_| widths.next().flatten().is_some());
        Ok(self.set.rows.len() < cone.len())
    }
}
