//! Real runs on four compilers that are not ours. Each has a process of its own, since the choice of
//! one holds for a whole process, and so that a crash or a hang is only one more failure.
//!
//! The process is `soak --serve`. It reads a source and writes an answer, each ended by a zero byte.

use crate::trial::Failure;
use crate::{devices, samples, source};
use fastrand::Rng;
use kernel_runtime::{Device, Queue, Schedules};
use std::collections::BTreeMap;
use std::error::Error;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

/// Far more than the slowest build takes on a busy machine.
const PATIENCE: Duration = Duration::from_secs(120);
pub const HANG: &str = "it hangs";

const RIGHT: &str = "right";
const NO_ROOM: &str = "no room";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Platform {
    Gcc,
    Clang,
    Pocl,
    Intel,
}

impl Platform {
    pub const ALL: [Platform; 4] =
        [Platform::Gcc, Platform::Clang, Platform::Pocl, Platform::Intel];

    /// As the options spell it.
    pub fn name(self) -> &'static str {
        ["gcc", "clang", "pocl", "intel"][self as usize]
    }

    fn select(self, command: &mut Command) -> &mut Command {
        match self {
            Platform::Gcc => command.env("CC", "gcc"),
            Platform::Clang => command.env("CC", "clang-19"),
            Platform::Pocl => command,
            Platform::Intel => {
                let library = std::env::var_os("KERNEL_TEST_INTEL_OPENCL");
                let missing =
                    "KERNEL_TEST_INTEL_OPENCL names Intel's driver, which ./test.sh installs";
                command.env("OCL_ICD_VENDORS", library.expect(missing))
            }
        }
    }

    fn open(self) -> Result<Queue, Box<dyn Error>> {
        let platform = match self {
            Platform::Gcc | Platform::Clang => return Ok(Queue::host()?),
            Platform::Pocl => "Portable Computing Language",
            Platform::Intel => "Intel(R) OpenCL",
        };
        let device = Device::all().into_iter().find(|device| device.platform() == platform);
        Ok(Queue::on(&device.ok_or(format!("there is no platform called {platform}"))?)?)
    }

    /// Answers for each source on the standard input.
    pub fn serve(self) -> Result<(), Box<dyn Error>> {
        let queue = self.open()?;
        for source in io::stdin().lock().split(0) {
            let answer = match self.check(&queue, &String::from_utf8(source?)?) {
                Ok(0) => NO_ROOM.into(),
                Ok(_) => RIGHT.into(),
                Err(what) => what,
            };
            print!("{answer}\0");
            io::stdout().flush()?;
        }
        Ok(())
    }

    /// Builds cost so much that it runs one of the kernel's schedules, mostly one meant for it.
    fn check(self, queue: &Queue, source: &str) -> Result<usize, String> {
        let kernel = devices::compile(source::split(source).0)?;
        let program = &kernel.spec().program;
        let mut rng = Rng::with_seed(program.name.bytes().map(u64::from).sum());
        let is_opencl = matches!(self, Platform::Pocl | Platform::Intel);
        let schedules =
            if is_opencl == (rng.u8(..4) > 0) { Schedules::Gpu } else { Schedules::Cpu };
        let queue = queue.with_schedules(schedules);
        let candidate = if rng.bool() { 0 } else { rng.usize(..kernel.candidates(&queue)) };
        devices::check(&kernel, &queue.with_candidate(candidate), &samples::draw(program, None)?)
            .map_err(|what| format!("{what}\nwith candidate {candidate} for {schedules:?}"))
    }
}

struct Server {
    process: Child,
    answers: Receiver<Vec<u8>>,
}

impl Server {
    fn start(soak: &Path, platform: Platform) -> Server {
        let mut command = Command::new(soak);
        command.args(["--serve", platform.name()]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = platform.select(&mut command).spawn().expect("the soak program starts");
        let output = BufReader::new(process.stdout.take().expect("it is piped"));
        let (sender, answers) = mpsc::channel();
        std::thread::spawn(move || {
            output.split(0).map_while(Result::ok).try_for_each(|answer| sender.send(answer))
        });
        Server { process, answers }
    }

    /// After an error, the process is of no more use.
    fn ask(&mut self, source: &str) -> Result<String, String> {
        let input = self.process.stdin.as_mut().expect("it is piped");
        let answer = match write!(input, "{source}\0") {
            Ok(()) => self.answers.recv_timeout(PATIENCE),
            Err(_) => Err(RecvTimeoutError::Disconnected),
        };
        match answer {
            Ok(answer) => Ok(String::from_utf8_lossy(&answer).into_owned()),
            Err(RecvTimeoutError::Timeout) => Err(HANG.into()),
            Err(RecvTimeoutError::Disconnected) => {
                Err(format!("the process died with {}", self.process.wait().expect("it is ours")))
            }
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).expect("the process is ours");
    }
}

/// Which seeds run on which platforms.
#[derive(Default)]
pub struct Platforms {
    soak: PathBuf,
    periods: BTreeMap<Platform, u64>,
    servers: BTreeMap<Platform, Server>,
}

impl Platforms {
    /// Each platform takes one seed in so many. `soak` is the path of this package's program.
    pub fn new(soak: impl Into<PathBuf>, periods: BTreeMap<Platform, u64>) -> Platforms {
        Platforms { soak: soak.into(), periods, servers: BTreeMap::new() }
    }

    pub fn all(&self) -> Vec<Platform> {
        self.periods.keys().copied().collect()
    }

    pub fn taking(&self, seed: u64) -> Vec<Platform> {
        let takes = |(platform, period): (&Platform, &u64)| {
            (seed % period == *platform as u64 % period).then_some(*platform)
        };
        self.periods.iter().filter_map(takes).collect()
    }

    /// Runs an accepted source, and says whether the device had room for it.
    pub fn run(&mut self, platform: Platform, source: &str) -> Result<bool, Failure> {
        let server = self.servers.entry(platform);
        let answer = server.or_insert_with(|| Server::start(&self.soak, platform)).ask(source);
        let answer = answer.unwrap_or_else(|what| {
            self.servers.remove(&platform);
            what
        });
        match answer.as_str() {
            RIGHT => Ok(true),
            NO_ROOM => Ok(false),
            what => Err(Failure(format!("{}: {what}", platform.name()))),
        }
    }
}
