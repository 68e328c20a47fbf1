//! Turns CUDA source into machine code, through the disk cache.
//!
//! `cudarc` binds the first NVRTC that it finds, and a card may need another, so this loads them.

use super::choice::{Offer, choose};
use crate::cache::{Cache, Key};
use crate::error::Result;
use crate::{Error, ErrorKind};
use cudarc::nvrtc::sys::nvrtcProgram;
use libloading::Library;
use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

/// The toolkit in use, then each major version.
const NAMES: &[&str] = if cfg!(windows) {
    &["nvrtc64_130_0.dll", "nvrtc64_120_0.dll", "nvrtc64_112_0.dll"]
} else {
    &["libnvrtc.so", "libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2", "libnvrtc.so.11"]
};

static INSTALLED: LazyLock<Vec<Nvrtc>> =
    LazyLock::new(|| NAMES.iter().flat_map(|name| Nvrtc::open(name)).collect());

/// Calls a function of a library, with each argument's type as NVRTC declares it.
macro_rules! call {
    ($library:expr, $function:ident($($argument:expr => $ty:ty),*)) => {{
        const NAME: &str = stringify!($function);
        // SAFETY: that is the function's signature, and each pointer is to as much as it uses.
        let status = unsafe {
            let function = $library.get::<unsafe extern "C" fn($($ty),*) -> c_int>(NAME);
            function.map(|function| function($($argument),*))
        };
        match status {
            Ok(0) => Ok(()),
            Ok(status) => Err(failed(format!("NVRTC's {NAME} failed with error {status}"))),
            Err(error) => Err(failed(error)),
        }
    }};
}

fn failed(cause: impl ToString) -> Error {
    Error::new(ErrorKind::Build, cause.to_string())
}

struct Nvrtc {
    library: Library,
    offer: Offer,
}

impl Nvrtc {
    /// Fails before version 11.2, which is the first to list its architectures.
    fn open(name: &str) -> Result<Nvrtc> {
        // SAFETY: this only loads NVIDIA's library.
        let library = unsafe { Library::new(name) }.map_err(failed)?;
        let (mut major, mut minor, mut count) = (0, 0, 0);
        call!(library, nvrtcVersion(&mut major => *mut c_int, &mut minor => *mut c_int))?;
        call!(library, nvrtcGetNumSupportedArchs(&mut count => *mut c_int))?;
        let mut architectures = vec![0; count as usize];
        call!(library, nvrtcGetSupportedArchs(architectures.as_mut_ptr() => *mut c_int))?;
        let architectures = architectures.into_iter().map(|each| each as usize).collect();
        Ok(Nvrtc { library, offer: Offer { version: (major, minor), architectures } })
    }
}

struct Program<'a>(&'a Library, nvrtcProgram);

impl Program<'_> {
    fn log(&self) -> Result<String> {
        let mut size = 0;
        call!(self.0, nvrtcGetProgramLogSize(self.1 => nvrtcProgram, &mut size => *mut usize))?;
        let mut log = vec![0; size];
        call!(self.0, nvrtcGetProgramLog(self.1 => nvrtcProgram, log.as_mut_ptr() => *mut u8))?;
        Ok(CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy().into_owned())
    }

    fn machine_code(&self) -> Result<Vec<u8>> {
        let mut size = 0;
        call!(self.0, nvrtcGetCUBINSize(self.1 => nvrtcProgram, &mut size => *mut usize))?;
        let mut image = vec![0; size];
        call!(self.0, nvrtcGetCUBIN(self.1 => nvrtcProgram, image.as_mut_ptr() => *mut u8))?;
        Ok(image)
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        call!(self.0, nvrtcDestroyProgram(&mut self.1 => *mut nvrtcProgram)).ok();
    }
}

/// An NVRTC, and the architecture that it builds for.
pub(super) struct Compiler {
    nvrtc: &'static Nvrtc,
    architecture: usize,
}

impl Compiler {
    pub fn for_card(capability: usize, driver: i32) -> Result<Compiler> {
        let offers: Vec<&Offer> = INSTALLED.iter().map(|nvrtc| &nvrtc.offer).collect();
        let (position, architecture) = choose(&offers, capability, driver)
            .map_err(|why| Error::new(ErrorKind::NoDevice, why))?;
        Ok(Compiler { nvrtc: &INSTALLED[position], architecture })
    }

    /// Major and minor.
    pub fn version(&self) -> (i32, i32) {
        self.nvrtc.offer.version
    }

    pub fn compile(&self, source: &str, macros: &[String]) -> Result<Vec<u8>> {
        // Hopper's instructions for teams of subgroups have a target of their own.
        let suffix = if self.architecture == 90 && self.version().0 >= 12 { "a" } else { "" };
        let mut options = vec![
            format!("--gpu-architecture=sm_{}{suffix}", self.architecture),
            "--std=c++17".to_owned(),
            // Lets one preamble serve C and CUDA.
            "--device-as-default-execution-space".to_owned(),
        ];
        options.extend(macros.iter().map(|name| format!("-D{name}")));
        let key =
            Key::new("cubin", &[source, &options.join(" "), &format!("{:?}", self.version())]);
        let cache = Cache::of_user();
        if let Some(image) = cache.load(&key) {
            return Ok(image);
        }
        let image = self.build(source, options)?;
        cache.store(&key, &image);
        Ok(image)
    }

    fn build(&self, source: &str, options: Vec<String>) -> Result<Vec<u8>> {
        type Texts = *const *const c_char;
        let (library, text) = (&self.nvrtc.library, CString::new(source).map_err(failed)?);
        let options = options.into_iter().map(|option| CString::new(option).map_err(failed));
        let options = options.collect::<Result<Vec<_>>>()?;
        let options: Vec<*const c_char> = options.iter().map(|option| option.as_ptr()).collect();

        let mut handle = null_mut();
        call!(library, nvrtcCreateProgram(
            &mut handle => *mut nvrtcProgram,
            text.as_ptr() => *const c_char,
            c"kernel.cu".as_ptr() => *const c_char,
            0 => c_int,
            null() => Texts,
            null() => Texts
        ))?;
        let program = Program(library, handle);
        let compiled = call!(library, nvrtcCompileProgram(
            handle => nvrtcProgram,
            options.len() as c_int => c_int,
            options.as_ptr() => Texts
        ));
        match compiled {
            Ok(()) => program.machine_code(),
            Err(error) => Err(failed(format!("{error}:\n{}", program.log()?))),
        }
    }
}
