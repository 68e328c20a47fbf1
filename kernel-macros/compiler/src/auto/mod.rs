//! The automatic scheduler. It reads dependences, reuse and strides off the plan and writes
//! ordinary directives, which are applied and verified like anyone's.

mod axes;
mod blocks;
mod complete;
mod cpu;
mod draft;
mod elements;
mod gpu;
mod launches;
mod lines;
mod operands;
mod rows;
mod rules;
mod stored;
mod survey;
mod tiles;

pub use draft::{Ambition, Draft};

use crate::diagnostics::Result;
use crate::plan::Plan;
use draft::Drafted;
use kernel_ir::{Machine, Span};
use launches::Launch;
use stored::{Loops, store_large, store_repeated};
use survey::Survey;

/// A plan divided into launches, which each form goes on from.
pub struct Start<'a> {
    draft: Draft<'a>,
    launches: Vec<Launch>,
    machine: Machine,
    ambition: Ambition,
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
        let launches = launches::divide(&mut draft)?;
        Ok(Some(Start { draft, launches, machine, ambition }))
    }

    /// `None` if no launch has a form of this number. Those that lack it take their first.
    pub fn draft(&self, form: usize) -> Result<Option<Draft<'a>>> {
        let mut draft = self.draft.clone();
        let mut novel = form == 0;
        for launch in &self.launches {
            let survey = Survey::new(&draft.plan, launch, self.machine, self.ambition);
            match schedule(&mut draft, &survey, form)? {
                Some(()) => novel = true,
                None if self.launches.len() > 1 => _ = schedule(&mut draft, &survey, 0)?,
                None => {}
            }
        }
        Ok(novel.then_some(draft))
    }
}

fn schedule(draft: &mut Draft, survey: &Survey, form: usize) -> Drafted {
    match survey.machine.is_gpu {
        _ if survey.begun => complete::schedule(draft, survey, form),
        true => gpu::schedule(draft, survey, form),
        false => cpu::schedule(draft, survey, form),
    }
}
