//! The automatic scheduler. It reads dependences, reuse and strides off the plan and writes
//! ordinary directives, which are applied and verified like anyone's.
//!
//! Each [`Rule`] drafts a launch for given sizes. The driver ranks the drafts by their estimates.

mod accesses;
mod axes;
mod blocks;
mod complete;
mod cpu;
mod cpu_blocks;
mod draft;
mod elements;
mod exits;
mod fused;
mod gathers;
mod grid;
mod halves;
mod lanes;
mod launches;
mod lines;
mod matrices;
mod operands;
mod order;
mod packing;
mod panels;
mod pieces;
mod problems;
mod products;
mod rows;
mod shapes;
mod spread;
mod staging;
mod stored;
mod sums;
mod survey;
mod sweeps;
mod tiles;
mod tiling;
mod transposes;
mod updates;
mod windows;

pub use draft::{Ambition, Draft};
pub use shapes::Shape;

use crate::diagnostics::Result;
use crate::plan::Plan;
use draft::Drafted;
use kernel_ir::{Machine, Span};
use launches::Launch;
use stored::{Loops, store_large, store_repeated};
use survey::{Aim, Survey};

/// One way to schedule the launches that it applies to, in several forms from the most promising.
#[derive(Clone, Copy)]
pub struct Rule {
    /// As it would stand in a sentence.
    pub name: &'static str,
    /// Whether its drafts depend on the sizes.
    pub heeds_sizes: bool,
    draft: fn(&mut Draft, &Survey, usize) -> Drafted,
}

const fn fixed(name: &'static str, draft: fn(&mut Draft, &Survey, usize) -> Drafted) -> Rule {
    Rule { name, heeds_sizes: false, draft }
}

const fn sized(name: &'static str, draft: fn(&mut Draft, &Survey, usize) -> Drafted) -> Rule {
    Rule { name, heeds_sizes: true, draft }
}

/// In the order of preference where estimates are close. One of each list takes any launch.
const GPU_RULES: &[Rule] = &[
    sized("large tiles of halves", tiles::long_of_halves),
    sized("matrix instructions for a long sum", tiles::long_in_matrices),
    sized("tiles of a long sum", tiles::long_on_gpu),
    fixed("blocks in local memory", blocks::on_gpu),
    fixed("interleaved blocks", elements::interleaved),
    fixed("matrix instructions in blocks", fused::on_gpu),
    fixed("rows in registers", rows::on_gpu),
    fixed("lines in registers", lines::on_gpu),
    sized("matrix instructions for a short sum", tiles::short_in_matrices),
    sized("tiles of a short sum", tiles::short_on_gpu),
    sized("transposed tiles", transposes::on_gpu),
    fixed("staged windows", windows::on_gpu),
    fixed("a group for each swept block", sweeps::on_gpu),
    sized("work items along memory", spread::on_gpu),
    fixed("rows in pieces", pieces::on_gpu),
    fixed("a problem for each work item", problems::on_gpu),
];

const CPU_RULES: &[Rule] = &[
    sized("wide panels of a long sum", panels::wide_on_cpu),
    sized("panels of a long sum", panels::long_on_cpu),
    fixed("block by block", cpu_blocks::in_turn),
    fixed("vectors across blocks", cpu_blocks::across),
    sized("panels of a short sum", panels::short_on_cpu),
    sized("transposed tiles", transposes::on_cpu),
    fixed("staged windows", windows::on_cpu),
    fixed("a group for each swept block", sweeps::on_cpu),
    sized("vectors along memory", cpu::streams),
    sized("updates on one core", cpu::on_one_core),
];

/// A plan divided into launches, which each draft goes on from.
pub struct Start<'a> {
    draft: Draft<'a>,
    launches: Vec<Launch>,
    machine: Machine,
    ambition: Ambition,
}

/// A [`Start`] at some sizes, with the description of its first launch.
pub struct Drafting<'s, 'a> {
    start: &'s Start<'a>,
    first: Option<Survey<'s>>,
}

impl<'a> Start<'a> {
    /// `None` where the ambition would only repeat the one before.
    pub fn new(
        plan: Plan<'a>,
        span: Span,
        machine: Machine,
        mut ambition: Ambition,
    ) -> Result<Option<Start<'a>>> {
        let mut draft = Draft::new(plan, span);
        store_large(&mut draft)?;
        if ambition != Ambition::Parallel {
            store_repeated(&mut draft, Loops::Long)?;
        }
        if ambition == Ambition::Stored {
            if !store_repeated(&mut draft, Loops::All)? {
                return Ok(None);
            }
            ambition = Ambition::Full;
        }
        let prefers_host = ambition == Ambition::Hosted;
        let undivided = prefers_host.then(|| draft.clone());
        let launches = launches::divide(&mut draft, prefers_host)?;
        if let Some(mut plain) = undivided {
            if launches::divide(&mut plain, false)?
                .iter()
                .map(|each| &each.host)
                .eq(launches.iter().map(|each| &each.host))
            {
                return Ok(None);
            }
            ambition = Ambition::Full;
        }
        if !machine.is_gpu && ambition == Ambition::Full {
            launches
                .iter()
                .try_for_each(|each| order::order_terms(&mut draft, &each.statements))?;
        }
        Ok(Some(Start { draft, launches, machine, ambition }))
    }

    pub fn rules(&self) -> &'static [Rule] {
        if self.machine.is_gpu { GPU_RULES } else { CPU_RULES }
    }

    pub fn launches(&self) -> usize {
        self.launches.len()
    }

    pub fn at<'s>(&'s self, shape: &'s Shape) -> Drafting<'s, 'a> {
        let aim = Aim { machine: self.machine, ambition: self.ambition, shape };
        let first = self.launches.first().map(|first| Survey::new(&self.draft.plan, first, aim));
        Drafting { start: self, first }
    }
}

impl<'a> Drafting<'_, 'a> {
    /// `None` if the rule has this form for no launch. The other launches take the first rule that
    /// applies to them.
    pub fn draft(&self, rule: &Rule, form: usize) -> Result<Option<Draft<'a>>> {
        let (start, mut draft) = (self.start, self.start.draft.clone());
        let Some(first) = &self.first else { return Ok((form == 0).then_some(draft)) };
        let has_form = |launch: &Launch| {
            let survey = first.of(&start.draft.plan, launch);
            Ok(apply(&mut start.draft.clone(), &survey, rule, form)?.is_some())
        };
        if start.launches.len() == 1 {
            return Ok(apply(&mut draft, first, rule, form)?.map(|()| draft));
        }
        if start
            .launches
            .iter()
            .map(has_form)
            .find(|has: &Result<bool>| !matches!(has, Ok(false)))
            .transpose()?
            .is_none()
        {
            return Ok(None);
        }
        for launch in &start.launches {
            let survey = first.of(&draft.plan, launch);
            let tries =
                [(rule, form)].into_iter().chain(start.rules().iter().map(|rule| (rule, 0)));
            for (rule, form) in tries {
                if apply(&mut draft, &survey, rule, form)?.is_some() {
                    break;
                }
            }
        }
        Ok(Some(draft))
    }
}

/// What the user has begun is finished in one way, whatever the rule.
fn apply(draft: &mut Draft, survey: &Survey, rule: &Rule, form: usize) -> Drafted {
    if survey.begun {
        complete::schedule(draft, survey, form)
    } else if exits::applies(draft, survey) {
        exits::schedule(draft, survey, form)
    } else {
        (rule.draft)(draft, survey, form)
    }
}
