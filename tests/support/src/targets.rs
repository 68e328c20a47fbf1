//! The targets that the environment asks for.

use kernel_ir::spec::{Serves, Spec, Target, Variant};
use kernel_runtime::opencl3::{self, context::Context};
use kernel_runtime::{Backend, Error, Instance, Queue, Schedules};
use std::cell::Cell;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{LazyLock, Mutex, PoisonError};

struct Targets {
    queues: Vec<(String, Queue)>,
    nvrtc: bool,
}

static TARGETS: LazyLock<Targets> = LazyLock::new(|| {
    let list = std::env::var("KERNEL_TEST_TARGETS").unwrap_or_else(|_| {
        let cuda = if cuda().is_ok() { ",cuda" } else { "" };
        format!("opencl,host,ispc,nvrtc{cuda}")
    });
    let (compiled, run): (Vec<&str>, _) = list.split(',').partition(|name| *name == "nvrtc");
    let queues = run.into_iter().map(|name| (name.to_owned(), open(name))).collect();
    Targets { queues, nvrtc: !compiled.is_empty() }
});

#[cfg(feature = "cuda")]
fn cuda() -> Result<Queue, String> {
    Queue::cuda().map_err(|error| error.to_string())
}

#[cfg(not(feature = "cuda"))]
fn cuda() -> Result<Queue, String> {
    Err("the tests were built without the `cuda` feature".into())
}

fn open(name: &str) -> Queue {
    let queue = match name {
        "opencl" | "oclgrind" => Queue::opencl().map_err(|error| error.to_string()),
        "host" => Queue::host().map_err(|error| error.to_string()),
        "ispc" => Queue::ispc().map_err(|error| error.to_string()),
        "cuda" => cuda(),
        _ => panic!("KERNEL_TEST_TARGETS names `{name}`, which is not a target"),
    };
    let queue = queue.unwrap_or_else(|error| {
        panic!("the target `{name}` is missing, and ./test.sh installs it: {error}")
    });
    let device = queue.device().name();
    assert_eq!(name == "oclgrind", device.contains("Oclgrind"), "`{name}` reached {device}");
    queue
}

/// Runs `test` on each target with each of the kernel's schedules, tuning candidates included.
pub fn on_every_queue<K: Instance>(test: impl FnMut(&Queue) -> Result<(), Error>) {
    each_variant(K::kernel().spec(), test);
}

/// [`on_every_queue`], for a kernel with no launcher.
pub fn each_variant(spec: &Spec, test: impl FnMut(&Queue) -> Result<(), Error>) {
    within_reach(spec, Reach::Everywhere, test);
}

/// Where a kernel's default schedules run. Its other candidates run only on their own targets.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    Everywhere,
    /// OpenCL and CUDA for a GPU's schedule, and the host for a CPU's.
    OwnTargets,
}

pub(crate) fn within_reach(
    spec: &Spec,
    reach: Reach,
    mut test: impl FnMut(&Queue) -> Result<(), Error>,
) {
    for variant in spec.variants.iter().filter(|variant| TARGETS.nvrtc && variant.is_for(true)) {
        compile_with_nvrtc(variant.source(Target::Cuda).expect("CUDA expresses every kernel"), &[]);
    }
    let mut seen = [0, 0];
    for variant in &spec.variants {
        let cpu = variant.serves == Serves::Cpu;
        let schedules = if cpu { Schedules::Cpu } else { Schedules::Gpu };
        let candidate = seen[usize::from(cpu)];
        seen[usize::from(cpu)] += 1;
        let travels = candidate == 0 && reach == Reach::Everywhere;
        for (name, queue) in TARGETS.queues.iter().filter(|(_, q)| suits(q, variant, travels)) {
            println!(
                "{}: candidate {candidate} for {:?} on {name}",
                spec.program.name, variant.serves
            );
            if name == "ispc" && variant.source(Target::Ispc).is_err() {
                println!("ISPC cannot express it");
                continue;
            }
            run(name, &queue.with_schedules(schedules).with_candidate(candidate), &mut test);
        }
    }
}

fn suits(queue: &Queue, variant: &Variant, travels: bool) -> bool {
    match queue.device().backend() {
        Backend::Host => variant.is_for(false) || travels,
        Backend::Ispc => variant.is_for(true) && travels,
        _ => variant.is_for(true) || travels && !queue.device().is_gpu(),
    }
}

/// Whether the kernels run on a simulator, which is too slow for more than small sizes.
pub fn is_simulated() -> bool {
    TARGETS.queues.iter().any(|(name, _)| name == "oclgrind")
}

/// Runs `test` once on each target, with the schedules that suit it.
pub fn each_queue(mut test: impl FnMut(&Queue) -> Result<(), Error>) {
    for (name, queue) in &TARGETS.queues {
        println!("on {name}");
        run(name, queue, &mut test);
    }
}

fn run(name: &str, queue: &Queue, test: &mut dyn FnMut(&Queue) -> Result<(), Error>) {
    // A queue reports a fault to whoever waits next, so tests take turns on each.
    static TURNS: [Mutex<()>; 8] = [const { Mutex::new(()) }; 8];
    let position = TARGETS.queues.iter().position(|(other, _)| other == name).unwrap_or(0);
    let _turn = TURNS[position].lock().unwrap_or_else(PoisonError::into_inner);
    if name == "oclgrind" {
        introduce_this_thread(queue);
    }
    let log = || match name {
        "oclgrind" => {
            let path = std::env::var("OCLGRIND_LOG").expect("OCLGRIND_LOG names Oclgrind's log");
            std::fs::read_to_string(path).expect("Oclgrind made its log")
        }
        _ => String::new(),
    };
    let before = log().len();
    let result = catch_unwind(AssertUnwindSafe(|| test(queue).and(queue.finish())));
    let added = log().split_off(before);
    assert!(added.is_empty(), "Oclgrind found:\n{}", added.chars().take(3000).collect::<String>());
    let result = result.unwrap_or_else(|panic| resume_unwind(panic));
    result.unwrap_or_else(|error| panic!("on {name}: {error}"));
}

/// Oclgrind crashes on any thread that has not made a context, and each test has its own thread.
fn introduce_this_thread(queue: &Queue) {
    thread_local!(static IS_KNOWN: Cell<bool> = const { Cell::new(false) });
    if !IS_KNOWN.replace(true) {
        let id = queue.opencl_context().expect("Oclgrind is an OpenCL device").default_device();
        let context = Context::from_device(&opencl3::device::Device::new(id));
        std::mem::forget(context.expect("Oclgrind makes a context"));
    }
}

/// Compiles a CUDA source as the runtime would, with these macros defined. NVRTC keeps no cache, so
/// what it has accepted is noted beside the test's binary.
pub fn compile_with_nvrtc(source: &str, macros: &[&str]) {
    let key = format!("{:?}{macros:?}{source}", std::env::var_os("LD_LIBRARY_PATH"));
    let folder = std::env::current_exe().expect("a test has a binary").with_file_name("nvrtc");
    let note = folder.join(BuildHasherDefault::<DefaultHasher>::new().hash_one(&key).to_string());
    if std::fs::read_to_string(&note).is_ok_and(|accepted| accepted == key) {
        return;
    }
    let own = ["--std=c++17", "--device-as-default-execution-space"].map(String::from);
    let options = macros.iter().map(|name| format!("-D{name}")).chain(own).collect();
    let options =
        cudarc::nvrtc::CompileOptions { arch: Some("compute_90a"), options, ..Default::default() };
    if let Err(error) = cudarc::nvrtc::compile_ptx_with_opts(source, options) {
        panic!("NVRTC refused the source: {error}\n{source}");
    }
    std::fs::create_dir_all(folder)
        .and_then(|()| std::fs::write(note, key))
        .expect("the folder can be written");
}
