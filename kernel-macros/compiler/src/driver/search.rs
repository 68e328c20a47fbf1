//! Has the rules draft schedules at sample sizes, ranks them by their estimates, and picks the few that
//! serve every sample well. Its limits count trees, so that builds are reproducible.

use super::propose::{self, Proposal};
use super::{Job, Refusal};
use crate::auto::{Ambition, Drafting, Rule, Shape, Start};
use crate::cost;
use crate::diagnostics::{Diagnostic, Result};
use crate::script::Directive;
use crate::solver::Solver;
use crate::workers::guarded;
use kernel_ir::estimate::Estimate;
use kernel_ir::usage::{Time, preferred};
use kernel_ir::{Machine, Span};
use std::collections::BTreeSet;

/// Within this factor of the floor, no further rule is tried.
const GOOD: f64 = 1.5;
/// Beyond this one, rules are tried in scratch memory too.
const POOR: f64 = 2.5;
/// How many forms of a rule may fail to fit before it is given up.
const FORMS: usize = 5;
/// The most launches in all the trees that are built for further sizes, and the most variants.
const LAUNCHES: usize = 12;
const VARIANTS: usize = 6;

pub struct Candidate {
    pub proposal: Proposal,
    pub estimate: Estimate,
    /// For the report.
    pub name: String,
    /// At each sample.
    times: Vec<Time>,
    /// Its start, its rule and its form.
    origin: (usize, usize, usize),
}

/// What to look for.
#[derive(Clone, Copy)]
pub struct Quest<'a> {
    pub job: Job<'a>,
    pub block: &'a [Directive],
    pub machine: &'a Machine,
    pub shapes: &'a [Shape],
    /// The candidates that tuning should have to choose from.
    pub offered: usize,
}

#[derive(Default)]
pub struct Found {
    /// The best at the first sample, then the best at others, then those for tuning.
    pub candidates: Vec<Candidate>,
    pub refused: Vec<(String, Refusal)>,
}

struct Search<'a> {
    quest: Quest<'a>,
    span: Span,
    barred: &'a BTreeSet<String>,
    seen: BTreeSet<String>,
    found: Found,
}

/// Tries the ambitions in turn, as long as they leave the first sample far from its floor. An error is
/// the block's own. The `barred` scripts failed their check.
pub fn search(quest: Quest, ambitions: &[Ambition], barred: &BTreeSet<String>) -> Result<Found> {
    let job = quest.job;
    let solver = Solver::new(job.program.facts());
    let last = job.script.and_then(|script| script.directives.last());
    let span = last.map_or(job.program.span, |auto| auto.span);
    let mut search = Search { quest, span, barred, seen: BTreeSet::new(), found: Found::default() };
    let mut starts = Vec::new();
    for &ambition in ambitions {
        let Some(start) = search.start(&solver, ambition)? else { continue };
        starts.push((start, ambition));
        search.first_forms(&starts, starts.len() - 1, 0);
        if search.excess(0) <= POOR {
            break;
        }
    }
    let Some(best) = search.best(0) else { return Ok(search.found) };
    let (start, rule, form) = search.found.candidates[best].origin;
    let ((start_in_use, ambition), mut forms) = (&starts[start], vec![best]);
    let drafting = (quest.offered > 1).then(|| start_in_use.at(&quest.shapes[0]));
    for (drafting, form) in drafting.iter().cycle().zip(form + 1..FORMS) {
        let (rule, origin) = (&start_in_use.rules()[rule], (start, rule, form));
        if forms.len() < quest.offered
            && matches!(search.attempt(drafting, rule, *ambition, origin), Tried::Built)
        {
            forms.push(search.found.candidates.len() - 1);
        }
    }
    let best = forms[preferred(search.cycles(&forms, 0)).unwrap_or(0)];

    let (mut budget, launches) = (LAUNCHES, start_in_use.launches());
    let mut untried = Vec::from_iter(1..quest.shapes.len());
    while budget >= launches {
        untried.sort_by(|a, b| search.excess(*a).total_cmp(&search.excess(*b)));
        let Some(worst) = untried.pop().filter(|shape| search.excess(*shape) > GOOD) else { break };
        let before = search.found.candidates.len();
        search.first_forms(&starts, start, worst);
        budget = budget.saturating_sub((search.found.candidates.len() - before) * launches);
    }
    // The loop that the groups share out may be a short one.
    let worst =
        (0..quest.shapes.len()).max_by(|a, b| search.excess(*a).total_cmp(&search.excess(*b)));
    let has_blocks = job.program.statements.iter().any(|each| !each.blocks.is_empty());
    if let Some(worst) = worst.filter(|shape| has_blocks && search.excess(*shape) > POOR)
        && ambitions.contains(&Ambition::Full)
        && let Some(hosted) = search.start(&solver, Ambition::Hosted)?
    {
        search.first_forms(&[(hosted, Ambition::Hosted)], 0, worst);
    }
    let mut kept = search.portfolio(best);
    forms.retain(|at| !kept.contains(at));
    kept.extend(forms.into_iter().take(quest.offered.saturating_sub(kept.len())));
    let mut all = Vec::from_iter(search.found.candidates.into_iter().map(Some));
    let candidates = kept.into_iter().filter_map(|at| all[at].take()).collect();
    Ok(Found { candidates, refused: search.found.refused })
}

enum Tried {
    Built,
    Refused,
    /// It repeats another.
    Known,
    NoSuchForm,
}

impl<'a> Search<'a> {
    fn start<'s>(&mut self, solver: &'s Solver, ambition: Ambition) -> Result<Option<Start<'s>>>
    where
        'a: 's,
    {
        let (Quest { job, block, machine, .. }, span) = (self.quest, self.span);
        let plan = propose::apply(job.program, solver, block)?;
        let start = guarded("auto", span, || Start::new(plan, span, *machine, ambition)).flatten();
        Ok(start.unwrap_or_else(|error| {
            self.found.refused.push((self.name("a start", ambition), error.into()));
            None
        }))
    }

    fn name(&self, what: &str, ambition: Ambition) -> String {
        format!("{what} for {}, {}", self.quest.machine.name, ambition.text())
    }

    fn cycles(&self, among: &[usize], shape: usize) -> Vec<f64> {
        among.iter().map(|at| self.found.candidates[*at].times[shape].cycles).collect()
    }

    fn best(&self, shape: usize) -> Option<usize> {
        preferred(self.found.candidates.iter().map(|each| each.times[shape].cycles))
    }

    /// How many times the floor the best candidate takes at a sample.
    fn excess(&self, shape: usize) -> f64 {
        let times = || self.found.candidates.iter().map(|each| each.times[shape]);
        let floor = times().map(|time| time.floor).fold(f64::INFINITY, f64::min);
        times().map(|time| time.cycles / floor).fold(f64::INFINITY, f64::min)
    }

    /// Builds the first form that fits of each rule, until one is good.
    fn first_forms(&mut self, starts: &[(Start, Ambition)], at: usize, shape: usize) {
        let (start, ambition) = &starts[at];
        let drafting = match guarded("auto", self.span, || start.at(&self.quest.shapes[shape])) {
            Ok(drafting) => drafting,
            Err(error) => {
                return self.found.refused.push((self.name("a survey", *ambition), error.into()));
            }
        };
        for (position, rule) in
            start.rules().iter().enumerate().filter(|(_, rule)| shape == 0 || rule.heeds_sizes)
        {
            for form in 0..if shape == 0 { FORMS } else { 1 } {
                if !matches!(
                    self.attempt(&drafting, rule, *ambition, (at, position, form)),
                    Tried::Refused
                ) {
                    break;
                }
            }
            if self.excess(shape) <= GOOD {
                return;
            }
        }
    }

    fn attempt(
        &mut self,
        drafting: &Drafting,
        rule: &Rule,
        ambition: Ambition,
        origin: (usize, usize, usize),
    ) -> Tried {
        let (Quest { block, machine, shapes, .. }, span) = (self.quest, self.span);
        let name = self.name(&format!("form {} of {}", origin.2 + 1, rule.name), ambition);
        let (barred, seen) = (self.barred, &mut self.seen);
        let build = || {
            let Some(draft) = drafting.draft(rule, origin.2)? else {
                return Ok(Err(Tried::NoSuchForm));
            };
            let directives = [block, &draft.directives].concat();
            let script = propose::text(&directives);
            if barred.contains(&script) {
                return Ok(Err(Tried::Refused));
            }
            if !seen.insert(script) {
                return Ok(Err(Tried::Known));
            }
            let proposal = propose::finish(draft.plan, &directives, draft.register_bytes)?;
            if let Some(excess) = proposal.demand.excess(machine) {
                return Err(Diagnostic::error(span, excess));
            }
            let estimate = cost::estimate(&proposal.tree, machine);
            let times = shapes
                .iter()
                .map(|shape| estimate.time(&shape.machine(machine), &shape.values))
                .collect();
            Ok(Ok(Candidate { proposal, estimate, name: name.clone(), times, origin }))
        };
        match guarded("auto", span, build).flatten() {
            Ok(Ok(candidate)) => self.found.candidates.push(candidate),
            Ok(Err(tried)) => return tried,
            Err(error) => {
                self.found.refused.push((name, error.into()));
                return Tried::Refused;
            }
        }
        Tried::Built
    }

    /// Keeps adding the candidate that most helps the sample that is served worst.
    fn portfolio(&self, first: usize) -> Vec<usize> {
        let mut kept = vec![first];
        while kept.len() < VARIANTS {
            let gain = |(at, shape): (usize, usize)| {
                let cycles = self.cycles(&[&kept[..], &[at]].concat(), shape);
                let before = cycles[preferred(cycles[..kept.len()].iter().copied())?];
                let is_chosen = preferred(cycles.iter().copied()) == Some(kept.len());
                is_chosen.then(|| (before / cycles[kept.len()], at))
            };
            let shapes = 0..self.quest.shapes.len();
            let pairs = (0..self.found.candidates.len())
                .flat_map(|at| shapes.clone().map(move |shape| (at, shape)));
            match pairs.filter_map(gain).max_by(|a, b| a.0.total_cmp(&b.0)) {
                Some((_, at)) => kept.push(at),
                None => break,
            }
        }
        kept
    }
}
