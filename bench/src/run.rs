//! A run: compile, build and check everything on all cores, then time one thing at a time.

use crate::compile;
use crate::device::{self, Api, Arrays, Backend};
use crate::libraries::{self, Job, Libraries};
use crate::options::{Common, Selection};
use crate::peers::{self, Peer};
use crate::problem::{Inputs, Problem};
use crate::race::{Entrant, Kind, Race, Source};
use crate::results::{Case, Family, Results, Row, Timing, VERSION};
use crate::workloads::{self, Workload};
use anyhow::{Context, Result, anyhow, bail, ensure};
use kernel_ir::Scalar;
use kernel_ir::usage::preferred;
use kernel_runtime::__private::Kernel;
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

/// A variant that is estimated at this many times another's time is for other sizes, and is not timed.
const HOPELESS: f64 = 8.0;

struct Bench<'a> {
    options: &'a Common,
    backends: Vec<Backend>,
    device: String,
    gpu: bool,
    stored: Option<Results>,
    start: Instant,
}

/// A race whose workload has compiled.
struct Course {
    plain: Arc<Kernel>,
    problem: Problem,
    ragged: Option<Problem>,
}

pub fn suites(
    selection: &Selection,
    options: &Common,
    families: &[Family],
    ragged: bool,
) -> Result<Results> {
    let (workloads, bench) = (workloads::select(&selection.workloads)?, Bench::new(options)?);
    let wanted = |family: Family| match families {
        [] => family.is_ours() || bench.stored.is_none(),
        _ => families.contains(&family),
    };
    let mut peers = Vec::new();
    let has_opencl = bench.backends.iter().any(|backend| backend.api == Api::Opencl);
    for (family, file) in [(Family::Loopy, peers::LOOPY), (Family::Hand, peers::HAND_TUNED)] {
        if wanted(family) && has_opencl && workloads.iter().any(|x| x.suite.has_opencl_peers()) {
            let read = peers::read(&selection.peers.join(file), bench.gpu)?;
            peers.extend(read.into_iter().map(|peer| (family, peer)));
        }
    }
    let races = workloads.iter().map(|workload| {
        let mut race = Race::new(workload, Vec::new());
        race.sources.extend(Source::scheduled(workload).filter(|_| wanted(Family::Scheduled)));
        if wanted(Family::Automatic) || wanted(Family::Tuned) {
            race.sources.push(Source::automatic(wanted(Family::Tuned)));
        }
        let own = peers.iter().filter(|(_, peer)| peer.workload == workload.name);
        race.sources.extend(own.map(|(family, peer)| Source::peer(*family, peer)));
        race.libraries.extend(workload.libraries.iter().filter(|family| wanted(**family)));
        race
    });
    bench.run(races.collect(), ragged)
}

pub fn files(options: &Common, paths: &[PathBuf], sizes: &str) -> Result<Results> {
    let workloads = paths.iter().map(|path| workloads::file::read(path, sizes));
    let workloads = workloads.collect::<Result<Vec<_>>>()?;
    let races = workloads.iter().map(|workload| Race::new(workload, vec![Source::automatic(true)]));
    Bench::new(options)?.run(races.collect(), false)
}

pub fn search(options: &Common, directory: &Path) -> Result<Results> {
    let workloads = workloads::all();
    let mut races: Vec<Race> = workloads.iter().map(|each| Race::new(each, Vec::new())).collect();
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
        let kind = Kind::Ours(Some(text), true);
        race.sources.push(Source { family: Family::Scheduled, label: label.into(), kind });
    }
    races.retain(|race| !race.sources.is_empty());
    ensure!(!races.is_empty(), "{} has no .kernel or .transforms file", directory.display());
    Bench::new(options)?.run(races, false)
}

fn case(workload: &Workload, problem: Option<&Problem>, ragged: bool) -> Case {
    Case {
        workload: workload.name.clone(),
        suite: workload.suite,
        sizes: problem.map(|problem| problem.sizes.clone()).unwrap_or_default(),
        ragged,
        ty: problem.map_or(Scalar::F32, Problem::ty),
        bytes: problem.map_or(0, Problem::bytes),
        flops: problem.map_or(0, |problem| problem.flops),
    }
}

/// For a workload that never got as far as a back end.
fn failure(workload: &Workload, error: &anyhow::Error) -> Row {
    let (case, outcome) = (case(workload, None, false), Err(format!("{error:#}")));
    Row { case, family: Family::Automatic, label: String::new(), api: None, script: None, outcome }
}

impl Bench<'_> {
    fn new(options: &Common) -> Result<Bench<'_>> {
        let (start, backends) = (Instant::now(), Backend::open(&options.backends)?);
        // A CPU's name differs between back ends, so their order must not matter.
        let device = backends.iter().max_by_key(|on| on.api).expect("there is a back end");
        let (gpu, device) = (device.is_gpu(), device.queue.device().name().to_string());
        let stored = options.stored.as_deref().map(Results::read).transpose()?;
        stored.iter().try_for_each(|stored| stored.ensure_same_device(&device))?;
        Ok(Bench { options, backends, device, gpu, stored, start })
    }

    fn progress(&self, what: &str) {
        eprintln!("[{:5.1} s] {what}", self.start.elapsed().as_secs_f64());
    }

    fn course(&self, race: &Race, ragged: bool) -> Result<Course> {
        let plain = race.plain()?;
        let size = race.workload.extent.map(|extent| extent.on(self.gpu, self.options.scale));
        let given = if self.gpu { "" } else { &race.workload.cpu_sizes };
        let at = |size| Problem::new(race.workload, &plain.spec().program, size, given);
        let ragged =
            (ragged && size.is_some()).then(|| at(size.map(workloads::ragged))).transpose()?;
        Ok(Course { problem: at(size)?, ragged, plain })
    }

    fn run(&self, mut races: Vec<Race>, ragged: bool) -> Result<Results> {
        races.retain(|race| self.gpu || race.workload.is_for_cpus);
        ensure!(!races.is_empty(), "none of these workloads is timed on a CPU");
        self.progress(&format!("compiling and checking for {}", self.device));
        let courses: Vec<_> = races.par_iter().map(|race| self.course(race, ragged)).collect();
        let compiled =
            || races.iter().zip(&courses).filter_map(|(a, b)| Some((a, b.as_ref().ok()?)));

        let counted = compiled().map(|(_, course)| &course.problem).filter(|x| x.flops > 0);
        let types: BTreeSet<Scalar> = counted.map(Problem::ty).filter(|ty| ty.is_float()).collect();
        let (mut flops_per_second, products) = self.known_flop_rates(types);
        let family = if self.gpu { Family::Torch } else { Family::Numpy };
        let product = |problem| Job { family, label: "", formula: "gemm", problem };
        let mut jobs: Vec<Job> = products.iter().map(product).collect();
        for (Race { workload, libraries, .. }, Course { problem, .. }) in compiled() {
            for &family in libraries {
                let job = |&label| Job { family, label, formula: &workload.formula, problem };
                jobs.extend(libraries::labels(family, self.gpu).iter().map(job));
            }
        }
        let mut libraries = Libraries::start(self.options, self.gpu, jobs)?;
        let fields = races.par_iter().zip(&courses).map(|(race, course)| match course {
            Ok(course) => Ok((course, race.enter(&course.plain, &self.backends)?)),
            Err(error) => Err(anyhow!("{error:#}")),
        });
        let fields: Vec<Result<_>> = fields.collect();
        self.progress("waiting for the libraries to compile");
        let versions = libraries.wait();

        let bytes_per_second = vec![self.bandwidth()?];
        for product in &products {
            flops_per_second.extend(self.flop_rate(&mut libraries, product)?);
        }
        let mut results = Results {
            version: VERSION,
            device: self.device.clone(),
            scale: self.options.scale,
            bytes_per_second,
            flops_per_second,
            versions,
            rows: Vec::new(),
        };
        for (Race { workload, .. }, field) in races.iter().zip(&fields) {
            results.rows.extend(match field {
                Ok((course, entrants)) => self.race(workload, course, entrants, &mut libraries),
                Err(error) => vec![failure(workload, error)],
            });
            self.add_stored_peers(&mut results);
            // A run that is cut short keeps what it has measured.
            results.write(&self.options.out)?;
        }
        self.progress("done");
        Ok(results)
    }

    fn bandwidth(&self) -> Result<f64> {
        let (copy, peer) = (workloads::copy(), Peer::copy());
        let sources =
            Source::scheduled(&copy).into_iter().chain([Source::peer(Family::Hand, &peer)]);
        let race = Race::new(&copy, sources.collect());
        let Course { plain, problem, .. } = self.course(&race, false)?;
        let rows =
            self.time(&copy, &Inputs::new(&problem), &race.enter(&plain, &self.backends)?, false);
        let rates = rows.iter().filter_map(|row| Some(row.case.bytes as f64 / row.seconds()?));
        rates.reduce(f64::max).ok_or_else(|| {
            let reasons = rows.iter().filter_map(|row| row.outcome.clone().err());
            anyhow!("could not time a copy: {}", reasons.collect::<Vec<_>>().join("; "))
        })
    }

    /// The rates that are given or stored, and the matrix products that measure the rest.
    fn known_flop_rates(&self, types: BTreeSet<Scalar>) -> (BTreeMap<Scalar, f64>, Vec<Problem>) {
        let (mut known, mut products) = (BTreeMap::new(), Vec::new());
        for ty in types {
            let stored = self.stored.as_ref().and_then(|stored| stored.flops_per_second.get(&ty));
            match self.options.tflops.map(|rate| rate * 1e12).or(stored.copied()) {
                Some(rate) => _ = known.insert(ty, rate),
                // NumPy has no BLAS for the short types.
                None if !self.gpu && ty.bytes() < 4 => {}
                None => products.push(Problem::product(ty, if self.gpu { 4096 } else { 2048 })),
            }
        }
        (known, products)
    }

    fn flop_rate(
        &self,
        libraries: &mut Libraries,
        product: &Problem,
    ) -> Result<Option<(Scalar, f64)>> {
        let ty = product.ty();
        Ok(match libraries.time(&Inputs::new(product))?.remove(0).1 {
            Ok(timing) => Some((ty, product.flops as f64 / timing.seconds[0])),
            Err(why) => {
                self.progress(&format!("the floor in {} will count only bytes: {why}", ty.name()));
                None
            }
        })
    }

    fn race(
        &self,
        workload: &Workload,
        course: &Course,
        entrants: &[Entrant],
        libraries: &mut Libraries,
    ) -> Vec<Row> {
        let inputs = Inputs::new(&course.problem);
        let mut rows = self.time(workload, &inputs, entrants, false);
        match libraries.time(&inputs) {
            Ok(timed) => {
                rows.extend(timed.into_iter().map(|(Job { family, label, .. }, outcome)| {
                    let case = case(workload, Some(&course.problem), false);
                    Row { case, family, label: label.into(), api: None, script: None, outcome }
                }))
            }
            Err(error) => rows.push(failure(workload, &error)),
        }
        drop(inputs);
        if let Some(problem) = &course.ragged {
            rows.extend(self.time(workload, &Inputs::new(problem), entrants, true));
        }
        rows
    }

    /// Peers assume whole tiles, so they sit out a ragged size, as tuning candidates do.
    fn time(
        &self,
        workload: &Workload,
        inputs: &Inputs,
        entrants: &[Entrant],
        ragged: bool,
    ) -> Vec<Row> {
        let case = case(workload, Some(inputs.problem), ragged);
        self.progress(&format!("timing {}", case.name()));
        let arrays = self.backends.iter().map(|on| (on.api, Arrays::new(&on.queue, inputs)));
        let mut arrays: Vec<_> = arrays.collect();
        let is_default = |e: &Entrant| e.family.is_ours() && e.family != Family::Tuned;
        let entrants = entrants.iter().filter(|e| !ragged || is_default(e) && e.checked.is_ok());
        let rows =
            entrants.filter_map(|Entrant { family, label, api, script, candidate, checked }| {
                let estimates =
                    checked.as_ref().map_or(Vec::new(), |own| own.0.estimates(inputs.problem));
                let chosen = candidate.or(preferred(estimates.iter().copied()));
                let estimate = chosen.and_then(|at| estimates.get(at).copied());
                if estimate.is_some_and(|own| estimates.iter().any(|other| own > HOPELESS * other))
                {
                    return None;
                }
                let mut timing = || {
                    let (contender, error) =
                        checked.as_ref().map_err(|error| anyhow!("{error:#}"))?;
                    let found = arrays.iter_mut().find(|(on, _)| Some(*on) == *api);
                    let (_, arrays) = found.expect("a checked kernel has a back end");
                    let seconds = match !self.gpu && workload.is_for_one_core() {
                        true => device::on_one_core(|| contender.seconds(arrays))?,
                        false => contender.seconds(arrays)?,
                    };
                    let outputs = inputs.problem.outputs.iter();
                    let digests = outputs.map(|output| output.digest(&arrays.read(&output.name)?));
                    let is_compared = family.is_ours() && !ragged && !workload.libraries.is_empty();
                    let digest = is_compared.then(|| digests.collect()).transpose()?;
                    anyhow::Ok(Timing { seconds: vec![seconds], error: *error, estimate, digest })
                };
                let outcome = timing().map_err(|error| format!("{error:#}"));
                let (label, script) = (label.clone(), script.clone());
                Some(Row { case: case.clone(), family: *family, label, api: *api, script, outcome })
            });
        rows.collect()
    }

    /// Those that this run did not time, for the problems that it did.
    fn add_stored_peers(&self, results: &mut Results) {
        let Some(stored) = &self.stored else { return };
        for row in stored.rows.iter().filter(|row| !row.family.is_ours()) {
            let own = results.rows.iter().find(|own| own.case.is_like(&row.case));
            if let Some(own) = own.filter(|_| !results.rows.iter().any(|own| own.is_like(row))) {
                results.rows.push(Row { case: own.case.clone(), ..row.clone() });
                if let Some(version) = stored.versions.get(&row.family) {
                    results.versions.entry(row.family).or_insert_with(|| version.clone());
                }
            }
        }
    }
}
