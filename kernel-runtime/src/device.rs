//! Finding devices, and the one context that the process keeps for each.

#[cfg(feature = "cuda")]
use crate::backend::cuda;
use crate::backend::{Context, Limits, host, opencl};
use crate::error::Result;
use crate::{Error, ErrorKind, lock};
use kernel_ir::spec::Target;
use std::fmt;
use std::sync::{Arc, LazyLock, Mutex};

/// The way that a [`Device`] is driven, which decides the source that it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// An OpenCL driver.
    OpenCl,
    /// NVIDIA's driver and NVRTC, with the `cuda` feature.
    Cuda,
    /// This process's own cores, with the system's C compiler.
    Host,
    /// This process's own cores, with `ispc`.
    Ispc,
}

/// Something that can run kernels. [`Queue::on`](crate::Queue::on) makes a queue for it.
#[derive(Clone)]
pub struct Device(Arc<Description>);

pub(crate) struct Description {
    pub locator: Locator,
    pub name: String,
    pub platform: String,
    /// Of the driver; on the host, the CPU's model and the C library.
    pub version: String,
    pub is_gpu: bool,
    pub limits: Limits,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Locator {
    OpenCl(usize),
    #[cfg(feature = "cuda")]
    Cuda(i32),
    Host,
    Ispc,
}

type Found = Result<Vec<Device>>;

fn devices(found: Result<Vec<Description>>) -> Found {
    found.map(|descriptions| descriptions.into_iter().map(Device::new).collect())
}

static OPENCL: LazyLock<Found> = LazyLock::new(|| devices(opencl::discover()));

#[cfg(feature = "cuda")]
static CUDA: LazyLock<Found> = LazyLock::new(|| devices(cuda::discover()));
#[cfg(not(feature = "cuda"))]
static CUDA: LazyLock<Found> = LazyLock::new(|| {
    Err(Error::new(ErrorKind::NoDevice, "CUDA needs the `cuda` feature of kernel-runtime"))
});

fn this_cpu(locator: Locator, name: &str) -> Vec<Device> {
    vec![Device::new(Description {
        locator,
        name: name.to_owned(),
        platform: std::env::consts::ARCH.to_owned(),
        version: host::identity().unwrap_or_default().to_owned(),
        is_gpu: false,
        limits: host::limits(),
    })]
}

impl Backend {
    /// In order of preference among equals.
    const ALL: [Backend; 4] = [Backend::Cuda, Backend::OpenCl, Backend::Host, Backend::Ispc];

    /// As `KERNEL_DEVICE` spells it.
    fn name(self) -> &'static str {
        ["opencl", "cuda", "host", "ispc"][self as usize]
    }

    pub(crate) fn target(self) -> Target {
        [Target::OpenCl, Target::Cuda, Target::C, Target::Ispc][self as usize]
    }

    /// At least one device, GPUs first, or why there is none.
    fn devices(self) -> Found {
        let mut devices = match self {
            Backend::OpenCl => OPENCL.clone()?,
            Backend::Cuda => CUDA.clone()?,
            Backend::Host => this_cpu(Locator::Host, "host CPU"),
            Backend::Ispc => host::has_ispc().map(|()| this_cpu(Locator::Ispc, "host CPU"))?,
        };
        devices.sort_by_key(|device| !device.is_gpu());
        Ok(devices)
    }

    #[cfg(feature = "cuda")]
    pub(crate) fn cuda_device(handle: i32) -> Result<Device> {
        let mut all = Backend::Cuda.devices()?.into_iter();
        all.find(|device| device.0.locator == Locator::Cuda(handle)).ok_or_else(|| {
            Error::new(ErrorKind::NoDevice, format!("no NVRTC builds for CUDA device {handle}"))
        })
    }

    pub(crate) fn best(self) -> Result<Device> {
        Ok(self.devices()?.remove(0))
    }
}

impl Device {
    pub(crate) fn new(description: Description) -> Device {
        Device(Arc::new(description))
    }

    /// Every device, best first: GPUs, then OpenCL CPUs, then the host, which is always there.
    pub fn all() -> Vec<Device> {
        Device::best_first().collect()
    }

    /// Looks for a back end's devices only when it is reached.
    pub(crate) fn best_first() -> impl Iterator<Item = Device> {
        Backend::ALL.into_iter().flat_map(Backend::devices).flatten()
    }

    /// The device that a value of `KERNEL_DEVICE` selects.
    pub(crate) fn named(wanted: &str) -> Result<Device> {
        let lower = wanted.to_lowercase();
        if let Some(backend) = Backend::ALL.into_iter().find(|backend| backend.name() == lower) {
            return backend.best();
        }
        Device::best_first().find(|device| device.is_called(wanted)).ok_or_else(|| {
            let names: Vec<String> = Device::best_first().map(|each| each.to_string()).collect();
            let message = format!(
                "KERNEL_DEVICE is `{wanted}`, which is not `opencl`, `cuda`, `host`, `ispc` or part \
                 of the name of a device: {}",
                names.join("; ")
            );
            Error::new(ErrorKind::NoDevice, message)
        })
    }

    /// Whether the name of the device or its platform contains `part`, in either case.
    pub(crate) fn is_called(&self, part: &str) -> bool {
        let part = part.to_lowercase();
        [self.name(), self.platform()].iter().any(|name| name.to_lowercase().contains(&part))
    }

    /// The name that its driver gives it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The name of its OpenCL platform, `CUDA`, or the host's architecture.
    pub fn platform(&self) -> &str {
        &self.0.platform
    }

    /// Whether it is a GPU.
    pub fn is_gpu(&self) -> bool {
        self.0.is_gpu
    }

    /// Whether it can run kernels that use `f64` or `c64`.
    pub fn has_f64(&self) -> bool {
        self.0.limits.has.f64
    }

    /// How it is driven.
    pub fn backend(&self) -> Backend {
        match self.0.locator {
            Locator::OpenCl(_) => Backend::OpenCl,
            #[cfg(feature = "cuda")]
            Locator::Cuda(_) => Backend::Cuda,
            Locator::Host => Backend::Host,
            Locator::Ispc => Backend::Ispc,
        }
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.0.limits
    }

    /// The numbers that a GPU's schedules, or else a CPU's, are made for here.
    #[cfg(feature = "jit")]
    pub(crate) fn machine(&self, gpu: bool) -> kernel_ir::Machine {
        use kernel_ir::Machine;
        static CPU: LazyLock<Machine> = LazyLock::new(Machine::this_cpu);
        let limits = self.limits();
        let profile = *Machine::gpu_with(limits.local_bytes as i64);
        let local_bytes = profile.most_local_bytes.min(limits.local_bytes as i64);
        match (gpu, self.is_gpu()) {
            (false, _) => *CPU,
            (true, false) => Machine { matrix_generation: 0, ..profile },
            (true, true) => Machine {
                group_items: profile.group_items.min(limits.items as i64),
                matrix_generation: limits.generation.into(),
                local_bytes: profile.local_bytes.min(local_bytes),
                most_local_bytes: local_bytes,
                processors: limits.processors.max(1) as i64,
                ..profile
            },
        }
    }

    /// Its name in a tuning file, which every machine with such a device shares.
    pub(crate) fn model(&self) -> String {
        let field = |name: &str| {
            let mut fields = self.0.version.lines().filter_map(|line| line.split_once(':'));
            fields.find(|field| field.0.trim() == name).map(|field| field.1.trim())
        };
        let cpu = ["model name", "CPU part", "cpu", "uarch"].into_iter().find_map(field);
        self.to_string().replacen(self.name(), cpu.unwrap_or(self.name()), 1)
    }

    /// Differs between devices on which timings would.
    pub(crate) fn identity(&self) -> String {
        format!("{self}, {}, {}", self.0.platform, self.0.version)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name(), ["OpenCL", "CUDA", "C", "ISPC"][self.backend() as usize])
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device")
            .field("name", &self.name())
            .field("platform", &self.platform())
            .field("backend", &self.backend())
            .field("is_gpu", &self.is_gpu())
            .finish()
    }
}

/// A context on a device. Its queues can share arrays and built programs.
pub(crate) struct Space {
    pub device: Device,
    pub context: Box<dyn Context>,
    /// Held while commands are ordered and enqueued: see [`crate::stream`].
    pub gate: Mutex<()>,
    /// Whether a command is done when its call returns.
    pub is_synchronous: bool,
}

static OPENED: Mutex<Vec<Arc<Space>>> = Mutex::new(Vec::new());

impl Space {
    pub fn new(device: Device, context: Box<dyn Context>) -> Arc<Space> {
        let is_synchronous = matches!(device.backend(), Backend::Host | Backend::Ispc);
        Arc::new(Space { device, context, gate: Mutex::default(), is_synchronous })
    }

    /// The process's own context for the device.
    pub fn of(device: &Device) -> Result<Arc<Space>> {
        let mut opened = lock(&OPENED);
        if let Some(space) = opened.iter().find(|space| space.device.0.locator == device.0.locator)
        {
            return Ok(space.clone());
        }
        let context: Box<dyn Context> = match device.0.locator {
            Locator::OpenCl(id) => Box::new(opencl::OpenCl::open(id)?),
            #[cfg(feature = "cuda")]
            Locator::Cuda(ordinal) => Box::new(cuda::Cuda::open(ordinal)?),
            Locator::Host | Locator::Ispc => Box::new(host::Host(device.backend().target())),
        };
        let space = Space::new(device.clone(), context);
        opened.push(space.clone());
        Ok(space)
    }

    /// Those of the process's own contexts that are OpenCL's.
    pub fn of_opencl() -> Vec<Arc<Space>> {
        let is_opencl = |space: &&Arc<Space>| space.device.backend() == Backend::OpenCl;
        lock(&OPENED).iter().filter(is_opencl).cloned().collect()
    }
}
