//! The automatic scheduler. It reads dependences, reuse and strides off the plan and writes
//! ordinary directives, which are applied and verified like anyone's.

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
mod survey;
mod tiles;

pub use draft::Draft;

use crate::diagnostics::Result;
use crate::plan::Plan;
use crate::script::DeviceKind;
use kernel_ir::Span;
use survey::Survey;

/// How much to attempt. A kernel whose schedules are all refused gets the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ambition {
    Full,
    /// Only parallel loops: no staging, and no reduction is touched.
    Parallel,
    Sequential,
}

/// The most that every OpenCL GPU of note offers a group.
pub const LOCAL_BYTES: i64 = 48 * 1024;

/// How many forms are offered for tuning; each costs a verification.
pub const OFFERED: usize = 3;

/// Forms are numbered from the most promising. One that does not fit makes way for the next.
const FORMS: usize = 5;

/// The ways to finish a plan, best first. They are drafted as they are asked for.
pub fn drafts<'a>(
    plan: &Plan<'a>,
    span: Span,
    device: DeviceKind,
    ambition: Ambition,
) -> impl Iterator<Item = Draft<'a>> {
    let mut start = Draft::new(plan.clone(), span);
    let launches = launches::divide(&mut start, ambition).ok();
    let forms = if ambition == Ambition::Full { FORMS } else { 1 };
    (0..forms).filter_map(move |form| {
        let mut draft = start.clone();
        let mut novel = form == 0;
        for launch in launches.as_ref()? {
            let survey = Survey::new(&draft.plan, launch, ambition);
            match schedule(&mut draft, &survey, device, form).ok()? {
                Some(()) => novel = true,
                None if launches.as_ref()?.len() > 1 => {
                    schedule(&mut draft, &survey, device, 0).ok()??
                }
                None => {}
            }
        }
        novel.then_some(draft)
    })
}

/// `None`, with the draft untouched, where the launch has no form of that number.
type Drafted = Result<Option<()>>;

fn schedule(draft: &mut Draft, survey: &Survey, device: DeviceKind, form: usize) -> Drafted {
    match device {
        _ if survey.begun => complete::schedule(draft, survey, device, form),
        DeviceKind::Gpu => gpu::schedule(draft, survey, form),
        DeviceKind::Cpu => cpu::schedule(draft, survey, form),
    }
}
