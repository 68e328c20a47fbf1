//! The count of each verdict, for each kind of question.

use crate::judge::Verdict;
use kernel_compiler::solver::integer::{Polyhedron, Question};
use std::fmt;

const KINDS: [&str; 3] = ["point", "maximum", "projection"];
const VERDICTS: [(Verdict, &str); 7] = [
    (Verdict::Empty, "agreed that there is no point"),
    (Verdict::Agreed, "agreed otherwise"),
    (Verdict::AgreedAtPoints, "agreed at sample points: isl could not compare the sets"),
    (Verdict::OnlyWeAnswered, "answered where isl gave up"),
    (Verdict::NeitherAnswered, "refused by both"),
    (Verdict::OnlyIslAnswered, "refused where isl answered"),
    (Verdict::Disagreed, "disagreed"),
];

/// How many of the failing questions are printed.
const SHOWN: usize = 5;

#[derive(Clone, Debug)]
pub struct Tally {
    counts: [[u64; KINDS.len()]; VERDICTS.len()],
    shown: Vec<String>,
}

impl Tally {
    pub const EMPTY: Tally = Tally { counts: [[0; _]; _], shown: Vec::new() };

    pub(crate) fn add(&mut self, polyhedron: &Polyhedron, question: Question, verdict: Verdict) {
        let kind = match question {
            Question::Point => 0,
            Question::Maximum => 1,
            Question::Projection { .. } => 2,
        };
        let failures = self.failures();
        self.counts[verdict as usize][kind] += 1;
        if self.failures() > failures && self.shown.len() < SHOWN {
            self.shown.push(format!("{verdict:?}: {question:?} of {polyhedron:?}"));
        }
    }

    pub fn questions(&self) -> u64 {
        self.counts.iter().flatten().sum()
    }

    /// Disagreements, and refusals where isl answered.
    pub fn failures(&self) -> u64 {
        let failed = [Verdict::OnlyIslAnswered, Verdict::Disagreed];
        failed.iter().flat_map(|verdict| self.counts[*verdict as usize]).sum()
    }

    /// The fewest agreements, other than on emptiness, that any kind of question has.
    pub fn fewest_agreed(&self) -> u64 {
        self.counts[Verdict::Agreed as usize].into_iter().min().unwrap_or(0)
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shown.iter().try_for_each(|failure| writeln!(f, "{failure}"))?;
        writeln!(
            f,
            "{} questions put to isl as well: {} failures",
            self.questions(),
            self.failures()
        )?;
        writeln!(f, "{}", KINDS.map(|kind| format!("{kind:>11}")).concat())?;
        VERDICTS.iter().try_for_each(|(verdict, text)| {
            let counts = self.counts[*verdict as usize].map(|count| format!("{count:11}"));
            writeln!(f, "{}  {text}", counts.concat())
        })
    }
}
