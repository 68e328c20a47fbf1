//! The kernels that compete on one workload: compiling, building and checking them.

use crate::contender::{Code, Contender};
use crate::device::{Api, Backend};
use crate::opencl::PeerKernel;
use crate::options::Selection;
use crate::peers::Peer;
use crate::problem::Sample;
use crate::results::Family;
use crate::workloads::{self, Workload};
use crate::{compile, table};
use anyhow::{Result, ensure};
use kernel_runtime::__private::Kernel;
use kernel_runtime::{Error, ErrorKind};
use rayon::prelude::*;
use std::sync::Arc;

pub struct Race<'a> {
    pub workload: &'a Workload,
    pub sources: Vec<Source<'a>>,
    pub libraries: Vec<Family>,
}

pub struct Source<'a> {
    pub family: Family,
    pub label: String,
    pub kind: Kind<'a>,
}

pub enum Kind<'a> {
    /// Our kernel's text unless it is the workload's own, and whether to time all its candidates.
    Ours(Option<String>, bool),
    Peer(&'a Peer),
}

/// A source on a back end, with its error on the samples.
pub struct Entrant<'a> {
    pub family: Family,
    pub label: String,
    pub api: Option<Api>,
    pub script: Option<String>,
    /// The position of the variant, unless the launch chooses.
    pub candidate: Option<usize>,
    pub checked: Result<(Contender<'a>, Option<f64>)>,
}

impl<'a> Source<'a> {
    pub fn automatic(all_candidates: bool) -> Source<'a> {
        let kind = Kind::Ours(None, all_candidates);
        Source { family: Family::Automatic, label: String::new(), kind }
    }

    pub fn scheduled(workload: &Workload) -> Option<Source<'a>> {
        let kind = Kind::Ours(Some(compile::with_transforms(workload, workload.transforms)), false);
        let source = Source { family: Family::Scheduled, label: String::new(), kind };
        (!workload.transforms.is_empty()).then_some(source)
    }

    pub fn peer(family: Family, peer: &'a Peer) -> Source<'a> {
        Source { family, label: peer.label.clone(), kind: Kind::Peer(peer) }
    }

    fn build(
        &self,
        workload: &Workload,
        plain: &Arc<Kernel>,
        backends: &[Backend],
        samples: &[Sample],
    ) -> Vec<Entrant<'a>> {
        let check =
            |contender: Contender<'a>| contender.check(samples).map(|error| (contender, error));
        let (family, label) = (self.family, &self.label);
        let entrant = |api, checked| Entrant {
            family,
            label: label.clone(),
            api,
            script: None,
            candidate: None,
            checked,
        };
        let (kernel, all_candidates) = match &self.kind {
            Kind::Ours(None, all_candidates) => (plain.clone(), *all_candidates),
            Kind::Ours(Some(text), all_candidates) => match compile::kernel(workload, text) {
                Ok(kernel) => (Arc::new(kernel), *all_candidates),
                Err(error) => return vec![entrant(None, Err(error))],
            },
            Kind::Peer(peer) => {
                let backends = backends.iter().filter(|backend| backend.api == Api::Opencl);
                let built = backends.map(|Backend { api, queue }| {
                    let code = PeerKernel::build(queue, peer).map(Code::Peer);
                    let contender = code.map(|code| Contender { queue: queue.clone(), code });
                    entrant(Some(*api), contender.and_then(check))
                });
                return built.collect();
            }
        };
        let gpu = backends[0].is_gpu();
        let variants = kernel.spec().variants.iter().filter(|variant| variant.is_for(gpu));
        let has_rivals = all_candidates && variants.clone().count() > 1;
        let fixed = variants.enumerate().filter(|_| has_rivals).map(Some);
        // `None` leaves the choice to the launch.
        let choices = [None].into_iter().chain(fixed);
        let pairs = choices.flat_map(|choice| backends.iter().map(move |on| (choice, on)));
        let built = pairs.collect::<Vec<_>>().into_par_iter().filter_map(|(choice, backend)| {
            let (queue, code) = (&backend.queue, Code::Ours(kernel.clone()));
            let queue = choice.map_or(queue.clone(), |(at, _)| queue.with_candidate(at));
            let mut entrant = entrant(Some(backend.api), check(Contender { queue, code }));
            if let Some((position, variant)) = choice {
                let error = entrant.checked.as_ref().err().and_then(|error| error.downcast_ref());
                if error.is_some_and(|error: &Error| error.kind() == ErrorKind::Limit) {
                    return None;
                }
                (entrant.script, entrant.candidate) =
                    (Some(variant.script.clone()), Some(position));
                entrant.label = format!("{label} candidate {position}").trim().into();
                if family == Family::Automatic {
                    entrant.family = Family::Tuned;
                }
            }
            Some(entrant)
        });
        built.collect()
    }
}

impl<'a> Race<'a> {
    pub fn new(workload: &'a Workload, sources: Vec<Source<'a>>) -> Race<'a> {
        Race { workload, sources, libraries: Vec::new() }
    }

    /// The workload's own text, whose signature gives the arrays of every contender.
    pub fn plain(&self) -> Result<Arc<Kernel>> {
        compile::kernel(self.workload, &self.workload.mathematics).map(Arc::new)
    }

    pub fn enter(&self, plain: &Arc<Kernel>, backends: &[Backend]) -> Result<Vec<Entrant<'a>>> {
        let samples = Sample::of(self.workload, &plain.spec().program)?;
        let build = |source: &Source<'a>| source.build(self.workload, plain, backends, &samples);
        Ok(self.sources.par_iter().flat_map(build).collect())
    }
}

/// Lists the error of each of our default schedules.
pub fn check(selection: &Selection, apis: &[Api]) -> Result<()> {
    let (workloads, backends) = (workloads::select(&selection.workloads)?, Backend::open(apis)?);
    let outcomes = workloads.par_iter().flat_map(|workload| {
        let sources = Source::scheduled(workload).into_iter().chain([Source::automatic(false)]);
        let race = Race::new(workload, sources.collect());
        let outcome = |Entrant { family, api, checked, .. }| {
            (&workload.name, family, api, checked.map(|(_, error)| error))
        };
        match race.plain().and_then(|plain| race.enter(&plain, &backends)) {
            Ok(entrants) => entrants.into_iter().map(outcome).collect(),
            Err(error) => vec![(&workload.name, Family::Automatic, None, Err(error))],
        }
    });
    let outcomes: Vec<_> = outcomes.collect();
    let lines = outcomes.iter().map(|(name, family, api, outcome)| {
        let verdict = match outcome {
            Ok(error) => error.map_or("no reference".into(), |error| format!("{error:.1e}")),
            Err(error) => format!("{error:#}"),
        };
        vec![name.to_string(), family.name().into(), api.map_or("", Api::name).into(), verdict]
    });
    let titles = ["Workload", "Schedule", "Back end", "Relative error"];
    println!("{}", table::markdown(&titles, lines.collect()));
    let failed = outcomes.iter().filter(|outcome| outcome.3.is_err()).count();
    ensure!(failed == 0, "{failed} of our kernels failed");
    Ok(())
}
