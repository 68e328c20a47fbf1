use crate::backend::Driver;
use crate::device::Space;
use crate::error::Result;
use crate::stream::Stream;
use crate::{Backend, Device, Error, ErrorKind};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt};

/// Runs launches and copies on one device, in the order that they are made.
///
/// A clone is the same queue, and any number of threads may use it. Queues on one device can share
/// arrays: each use of an array waits for those before it.
#[derive(Clone)]
pub struct Queue {
    pub(crate) stream: Arc<Stream>,
    pub(crate) choice: Choice,
    pub(crate) tuning_time: Duration,
}

const TUNING_TIME: Duration = Duration::from_secs(30);
/// Longer than anyone waits, and short enough to add to an `Instant`.
const LONGEST_TUNING: Duration = Duration::from_secs(1 << 30);

/// Which of a kernel's `transforms` blocks a queue runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Schedules {
    /// Those for GPUs.
    Gpu,
    /// Those for CPUs.
    Cpu,
}

/// How a queue picks among a kernel's variants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Choice {
    pub schedules: Schedules,
    pub candidate: Option<usize>,
}

fn setting(name: &str) -> Option<String> {
    let value = env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}

impl Queue {
    /// A queue on the best device: a GPU, else an OpenCL CPU, else the host.
    ///
    /// `KERNEL_DEVICE` overrides that with `opencl`, `cuda`, `host`, `ispc`, or a part of the name
    /// of a device or its platform.
    pub fn new() -> Result<Queue> {
        if let Some(wanted) = setting("KERNEL_DEVICE") {
            return Queue::on(&Device::named(&wanted)?);
        }
        let opens = |device: &Device| Space::of(device).is_ok();
        Device::best_first().find(opens).map_or_else(Queue::host, |device| Queue::on(&device))
    }

    /// A queue on this process's own cores, which needs only a C compiler: `cc`, or what `CC` names.
    pub fn host() -> Result<Queue> {
        Queue::on(&Backend::Host.best()?)
    }

    /// As [`host`](Queue::host), but with the ISPC source and `ispc`, or what `ISPC` names.
    pub fn ispc() -> Result<Queue> {
        Queue::on(&Backend::Ispc.best()?)
    }

    /// A queue on the first OpenCL GPU, else on the first OpenCL device.
    pub fn opencl() -> Result<Queue> {
        Queue::on(&Backend::OpenCl.best()?)
    }

    /// A queue on the first CUDA device. It needs NVIDIA's driver and NVRTC.
    #[cfg(feature = "cuda")]
    pub fn cuda() -> Result<Queue> {
        Queue::on(&Backend::Cuda.best()?)
    }

    /// A queue on one of [`Device::all`].
    pub fn on(device: &Device) -> Result<Queue> {
        let space = Space::of(device)?;
        let driver = space.context.driver()?;
        Queue::with_driver(space, driver)
    }

    pub(crate) fn with_driver(space: Arc<Space>, driver: Box<dyn Driver>) -> Result<Queue> {
        let schedules = match setting("KERNEL_SCHEDULES").as_deref() {
            // ISPC's lanes are work items, which CPU schedules do not use.
            None if space.device.is_gpu() || space.device.backend() == Backend::Ispc => {
                Schedules::Gpu
            }
            Some("gpu") => Schedules::Gpu,
            None | Some("cpu") => Schedules::Cpu,
            Some(other) => {
                let message = format!("KERNEL_SCHEDULES is `{other}`, and must be `gpu` or `cpu`");
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
        };
        let seconds = |text: String| {
            let time = text.trim().parse().ok().and_then(|s| Duration::try_from_secs_f64(s).ok());
            let message =
                format!("KERNEL_TUNE_SECONDS is `{text}`, and must be a number of seconds");
            time.ok_or_else(|| Error::new(ErrorKind::Unsupported, message))
        };
        let tuning_time = setting("KERNEL_TUNE_SECONDS").map_or(Ok(TUNING_TIME), seconds)?;
        let (choice, tuning_time) =
            (Choice { schedules, candidate: None }, tuning_time.min(LONGEST_TUNING));
        Ok(Queue { stream: Stream::new(space, driver)?, choice, tuning_time })
    }

    /// Another queue in the same context, with the same schedules.
    #[cfg(feature = "jit")]
    pub(crate) fn sibling(&self) -> Result<Queue> {
        let (space, choice) = (&self.stream.space, Choice { candidate: None, ..self.choice });
        Ok(Queue { stream: Stream::new(space.clone(), space.context.driver()?)?, choice, ..*self })
    }

    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        &self.stream.space.device
    }

    /// Waits for everything enqueued, and reports a fault that a kernel recorded since the last wait.
    pub fn finish(&self) -> Result<()> {
        self.stream.driver.finish()?;
        self.stream.take_fault()
    }

    /// Runs `work`, waits as [`finish`](Queue::finish) does, and gives the device's time from the
    /// start of the first command enqueued here meanwhile to the end of the last.
    pub fn time<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<(R, Duration)> {
        let driver = &self.stream.driver;
        let timer = driver.start_timer();
        let result = work();
        let elapsed = driver.stop_timer(timer);
        let timed = (result?, elapsed?);
        self.stream.take_fault()?;
        Ok(timed)
    }

    /// The schedules that it runs: those that `KERNEL_SCHEDULES` names (`gpu` or `cpu`), else those
    /// for its device's kind. ISPC takes the GPU's.
    pub fn schedules(&self) -> Schedules {
        self.choice.schedules
    }

    /// The same queue, running these schedules whatever its device.
    #[must_use]
    pub fn with_schedules(&self, schedules: Schedules) -> Queue {
        Queue { choice: Choice { schedules, ..self.choice }, ..self.clone() }
    }

    /// The same queue, running each kernel's tuning candidate of this number, whatever `tune`
    /// found. Candidate 0 is the default schedule. Launching a kernel with too few is an error.
    #[must_use]
    pub fn with_candidate(&self, candidate: usize) -> Queue {
        let choice = Choice { candidate: Some(candidate), ..self.choice };
        Queue { choice, ..self.clone() }
    }

    /// The same queue, on which `tune` searches for about this long with the feature `jit`. The
    /// default is `KERNEL_TUNE_SECONDS`, or else 30 s.
    #[must_use]
    pub fn with_tuning_time(&self, time: Duration) -> Queue {
        Queue { tuning_time: time.min(LONGEST_TUNING), ..self.clone() }
    }

    /// The device memory that it holds for kernels' global temporaries, which launches reuse.
    pub fn scratch_bytes(&self) -> usize {
        self.stream.scratch_bytes()
    }

    /// How many times it has allocated device memory, for arrays or for scratch.
    pub fn allocations(&self) -> usize {
        self.stream.allocations()
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue")
            .field("device", self.device())
            .field("schedules", &self.choice.schedules)
            .field("tuning_time", &self.tuning_time)
            .finish_non_exhaustive()
    }
}
