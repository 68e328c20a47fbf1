//! A run: compile, build and check everything on all cores, then time one kernel at a time.

use crate::compile;
use crate::contender::{Code, Contender};
use crate::device::{Api, Arrays, Backend};
use crate::frameworks::{Frameworks, Job};
use crate::opencl::PeerKernel;
use crate::options::{Common, Selection};
use crate::peers::{self, Peer};
use crate::problem::Sample;
use crate::results::{Case, Family, Results, Row, Timing, VERSION};
use crate::workloads::{self, Suite, Workload};
use anyhow::{Context, Result, anyhow, bail, ensure};
use rayon::prelude::*;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

/// The edge of the matrix product that gives the floor's flop rate.
const FLOP_RATE_SIZE: usize = 4096;

/// What is to be timed on one workload.
struct Race<'a> {
    workload: &'a Workload,
    sources: Vec<Source<'a>>,
}

struct Source<'a> {
    family: Family,
    label: String,
    kind: Kind<'a>,
}

enum Kind<'a> {
    /// Our kernel's text, and whether to time all its candidates.
    Text(String, bool),
    Peer(&'a Peer),
}

/// A source on a back end, with its error on the samples.
struct Entrant<'a> {
    family: Family,
    label: String,
    api: Option<Api>,
    script: Option<String>,
    checked: Result<(Contender<'a>, f64)>,
}

struct Bench<'a> {
    options: &'a Common,
    backends: Vec<Backend>,
    gpu: bool,
    scale: f64,
    start: Instant,
}

pub fn compare(
    selection: &Selection,
    options: &Common,
    families: &[Family],
    ragged: bool,
) -> Result<Results> {
    let bench = Bench::new(options)?;
    let wanted = |family| families.is_empty() || families.contains(&family);
    let mut peers = Vec::new();
    for (family, file) in [(Family::Loopy, peers::LOOPY), (Family::Hand, peers::HAND_TUNED)] {
        if wanted(family) && bench.has_opencl() {
            peers.push((family, peers::read(&selection.peers.join(file), bench.gpu)?));
        }
    }
    let workloads = workloads::select(&selection.workloads)?;
    let (mut races, mut jobs) = (Vec::new(), Vec::new());
    for workload in &workloads {
        let mut sources = Vec::new();
        if wanted(Family::Scheduled) && !workload.text.transforms.is_empty() {
            sources.push(scheduled(workload));
        }
        if wanted(Family::Automatic) || wanted(Family::Tuned) {
            let kind = Kind::Text(workload.text.mathematics.into(), wanted(Family::Tuned));
            sources.push(Source { family: Family::Automatic, label: String::new(), kind });
        }
        sources.extend(peers.iter().flat_map(|(family, all)| of_peers(workload, *family, all)));
        races.push(Race { workload, sources });

        let size = workload.scaled_size(bench.scale);
        let is_product = ["matvec", "gemm"].contains(&&*workload.name);
        let applies = [workload.suite == Suite::Main, bench.gpu && is_product];
        for (family, applies) in [Family::Jax, Family::Cublas].into_iter().zip(applies) {
            if applies && wanted(family) {
                jobs.push(Job { family, workload: &workload.name, size });
            }
        }
    }
    bench.run(races, jobs, ragged)
}

pub fn search(options: &Common, directory: &Path) -> Result<Results> {
    let workloads = workloads::all();
    let race = |workload| Race { workload, sources: Vec::new() };
    let mut races: Vec<Race> = workloads.iter().map(race).collect();
    let context = || format!("could not read {}", directory.display());
    let entries = std::fs::read_dir(directory).with_context(context)?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        let whole = match path.extension().and_then(|extension| extension.to_str()) {
            Some("kernel") => true,
            Some("transforms") => false,
            _ => continue,
        };
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let (name, label) = stem.split_once('.').unwrap_or((&stem, ""));
        let Some(race) = races.iter_mut().find(|race| race.workload.name == name) else {
            bail!("{} does not start with a workload's name", path.display());
        };
        let text = std::fs::read_to_string(&path).with_context(|| path.display().to_string())?;
        let text = if whole { text } else { compile::with_transforms(race.workload, &text) };
        let kind = Kind::Text(text, true);
        race.sources.push(Source { family: Family::Scheduled, label: label.into(), kind });
    }
    races.retain(|race| !race.sources.is_empty());
    ensure!(!races.is_empty(), "{} has no .kernel or .transforms file", directory.display());
    Bench::new(options)?.run(races, Vec::new(), false)
}

fn scheduled(workload: &Workload) -> Source<'static> {
    let kind = Kind::Text(compile::with_transforms(workload, workload.text.transforms), false);
    Source { family: Family::Scheduled, label: String::new(), kind }
}

fn of_peers<'a>(workload: &Workload, family: Family, peers: &'a [Peer]) -> Vec<Source<'a>> {
    let own = peers.iter().filter(|peer| peer.workload == workload.name);
    own.map(|peer| Source { family, label: peer.label.clone(), kind: Kind::Peer(peer) }).collect()
}

fn case(workload: &Workload, size: usize, ragged: bool) -> Case {
    let (problem, suite) = (workload.at(size), workload.suite);
    let (bytes, flops) = (problem.bytes(), problem.flops);
    Case { workload: workload.name.clone(), suite, size, ragged, bytes, flops }
}

impl Bench<'_> {
    fn new(options: &Common) -> Result<Bench<'_>> {
        let (start, backends) = (Instant::now(), Backend::open(&options.backends)?);
        let gpu = backends[0].is_gpu();
        let scale = options.scale.unwrap_or(if gpu { 1.0 } else { 0.1 });
        Ok(Bench { options, backends, gpu, scale, start })
    }

    fn has_opencl(&self) -> bool {
        self.backends.iter().any(|backend| backend.api == Api::Opencl)
    }

    fn progress(&self, what: &str) {
        eprintln!("[{:5.1} s] {what}", self.start.elapsed().as_secs_f64());
    }

    fn run(&self, races: Vec<Race>, mut jobs: Vec<Job>, ragged: bool) -> Result<Results> {
        let (copy, copy_peer) = (workloads::copy(), Peer::copy());
        let mut sources = of_peers(&copy, Family::Hand, std::slice::from_ref(&copy_peer));
        sources.push(scheduled(&copy));
        let yardstick = Race { workload: &copy, sources };

        let reported = jobs.len();
        let measures_flops = self.gpu && self.options.tflops.is_none();
        if measures_flops {
            jobs.push(Job { family: Family::Cublas, workload: "gemm", size: FLOP_RATE_SIZE });
        }
        let start = || Frameworks::start(&self.options.python, self.gpu, &jobs);
        let frameworks = (!jobs.is_empty()).then(start);

        let device = self.backends[0].queue.device().name().to_string();
        self.progress(&format!("compiling and checking for {device}"));
        let (copiers, fields): (_, Vec<_>) = rayon::join(
            || self.enter(&yardstick),
            || races.par_iter().map(|race| self.enter(race)).collect(),
        );
        let mut outcomes = Vec::new();
        if let Some(frameworks) = frameworks {
            self.progress("timing the frameworks");
            outcomes = (frameworks.and_then(Frameworks::finish))
                .unwrap_or_else(|error| vec![Err(format!("{error:#}")); jobs.len()]);
        }
        let mut flops_per_second = self.options.tflops.map(|rate| rate * 1e12);
        match outcomes.get(reported) {
            Some(Ok(t)) => flops_per_second = Some(2.0 * FLOP_RATE_SIZE.pow(3) as f64 / t.seconds),
            Some(Err(why)) => self.progress(&format!("the floor will count only bytes: {why}")),
            None => {}
        }

        let copies = self.time(&copy, &copiers, false);
        let rate = |row: &Row| Some(row.case.bytes as f64 / row.seconds()?);
        let bytes_per_second =
            copies.iter().filter_map(rate).reduce(f64::max).ok_or_else(|| {
                let reasons = copies.iter().filter_map(|row| row.outcome.clone().err());
                anyhow!("could not time a copy: {}", reasons.collect::<Vec<_>>().join("; "))
            })?;

        let mut rows = Vec::new();
        for (Race { workload, .. }, entrants) in races.iter().zip(&fields) {
            rows.extend(self.time(workload, entrants, false));
            for (job, outcome) in jobs[..reported].iter().zip(&outcomes) {
                if job.workload == workload.name {
                    let (case, family) = (case(workload, job.size, false), job.family);
                    let (label, outcome) = (String::new(), outcome.clone());
                    rows.push(Row { case, family, label, api: None, script: None, outcome });
                }
            }
            if ragged {
                rows.extend(self.time(workload, entrants, true));
            }
        }
        self.progress("done");
        let scale = self.scale;
        Ok(Results { version: VERSION, device, scale, bytes_per_second, flops_per_second, rows })
    }

    fn enter<'a>(&self, race: &Race<'a>) -> Vec<Entrant<'a>> {
        let samples = race.workload.samples();
        race.sources
            .par_iter()
            .flat_map(|source| self.build(race.workload, source, &samples))
            .collect()
    }

    fn build<'a>(
        &self,
        workload: &Workload,
        source: &Source<'a>,
        samples: &[Sample],
    ) -> Vec<Entrant<'a>> {
        let check =
            |contender: Contender<'a>| contender.check(samples).map(|error| (contender, error));
        let entrant = |api, checked| Entrant {
            family: source.family,
            label: source.label.clone(),
            api,
            script: None,
            checked,
        };
        let (text, all_candidates) = match &source.kind {
            Kind::Text(text, all_candidates) => (text, *all_candidates),
            Kind::Peer(peer) => {
                let backends = self.backends.iter().filter(|backend| backend.api == Api::Opencl);
                let built = backends.map(|Backend { api, queue }| {
                    let code = PeerKernel::build(queue, peer).map(Code::Peer);
                    entrant(
                        Some(*api),
                        code.and_then(|code| check(Contender { queue: queue.clone(), code })),
                    )
                });
                return built.collect();
            }
        };
        let kernel = match compile::kernel(workload, text) {
            Ok(kernel) => Arc::new(kernel),
            Err(error) => return vec![entrant(None, Err(error))],
        };
        let variants = kernel.spec().variants.iter().filter(|variant| variant.is_for(self.gpu));
        let variants = variants.take(if all_candidates { usize::MAX } else { 1 }).enumerate();
        let pairs = variants.flat_map(|variant| self.backends.iter().map(move |on| (variant, on)));
        let built =
            pairs.collect::<Vec<_>>().into_par_iter().map(|((position, variant), backend)| {
                let (queue, code) =
                    (backend.queue.with_candidate(position), Code::Ours(kernel.clone()));
                let mut entrant = entrant(Some(backend.api), check(Contender { queue, code }));
                entrant.script = Some(variant.script.clone());
                if position > 0 {
                    entrant.label = format!("{} candidate {position}", source.label).trim().into();
                    if source.family == Family::Automatic {
                        entrant.family = Family::Tuned;
                    }
                }
                entrant
            });
        built.collect()
    }

    /// Peers assume whole tiles, so they sit out a ragged size, as tuning candidates do.
    fn time(&self, workload: &Workload, entrants: &[Entrant], ragged: bool) -> Vec<Row> {
        let size = workload.scaled_size(self.scale);
        let problem = workload.at(if ragged { workloads::ragged(size) } else { size });
        let case = case(workload, problem.size, ragged);
        self.progress(&format!("timing {}", case.name()));
        let arrays = self.backends.iter().map(|on| (on.api, Arrays::random(&on.queue, &problem)));
        let mut arrays: Vec<_> = arrays.collect();
        let is_default = |e: &Entrant| e.family.is_ours() && e.family != Family::Tuned;
        let entrants = entrants.iter().filter(|e| !ragged || is_default(e) && e.checked.is_ok());
        let rows = entrants.map(|Entrant { family, label, api, script, checked }| {
            let describe = |error: &anyhow::Error| format!("{error:#}");
            let outcome = checked.as_ref().map_err(describe).and_then(|(contender, error)| {
                let found = arrays.iter_mut().find(|(on, _)| Some(*on) == *api);
                let (_, arrays) = found.expect("a checked kernel has a back end");
                let seconds = contender.seconds(arrays).map_err(|error| describe(&error))?;
                Ok(Timing { seconds, error: *error })
            });
            let (label, script) = (label.clone(), script.clone());
            Row { case: case.clone(), family: *family, label, api: *api, script, outcome }
        });
        rows.collect()
    }
}
