//! Turns CUDA source into machine code, through the disk cache.

use crate::cache::{Cache, Key};
use crate::error::Result;
use crate::{Error, ErrorKind};
use cudarc::nvrtc::result::{self, NvrtcError};
use cudarc::nvrtc::sys;
use std::ffi::{CStr, CString};

fn failed(error: NvrtcError) -> Error {
    Error::new(ErrorKind::Build, format!("NVRTC failed with {:?}", error.0))
}

/// Major and minor, or an error if the library is missing or cannot make machine code.
pub(super) fn version() -> Result<(i32, i32)> {
    let (mut major, mut minor) = (0, 0);
    // SAFETY: the first call only loads NVIDIA's library, and the second writes two locals.
    unsafe {
        if sys::is_culib_present() {
            sys::nvrtcVersion(&mut major, &mut minor).result().map_err(failed)?;
        }
    }
    if (major, minor) < (11, 2) {
        let message = "NVRTC 11.2 or later was not found: put the folder of NVIDIA's libnvrtc on \
                       the library path";
        return Err(Error::new(ErrorKind::NoDevice, message));
    }
    Ok((major, minor))
}

struct Program(sys::nvrtcProgram);

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the program was created, and is destroyed once.
        unsafe { result::destroy_program(self.0) }.ok();
    }
}

pub(super) fn compile(source: &str, macros: &[String], capability: usize) -> Result<Vec<u8>> {
    let mut options = vec![
        format!("--gpu-architecture=sm_{capability}"),
        "--std=c++17".to_owned(),
        // Lets one preamble serve C and CUDA.
        "--device-as-default-execution-space".to_owned(),
    ];
    options.extend(macros.iter().map(|name| format!("-D{name}")));
    let key = Key::new("cubin", &[source, &options.join(" "), &format!("{:?}", version()?)]);
    let cache = Cache::of_user();
    if let Some(image) = cache.load(&key) {
        return Ok(image);
    }

    let text =
        CString::new(source).map_err(|error| Error::new(ErrorKind::Build, error.to_string()))?;
    let program = Program(result::create_program(&text, Some(c"kernel.cu")).map_err(failed)?);
    // SAFETY: the program and its text are alive, and `image` has the size that NVRTC asked for.
    let image = unsafe {
        if let Err(error) = result::compile_program(program.0, &options) {
            let log = result::get_program_log(program.0).map_err(failed)?;
            let log = CStr::from_bytes_until_nul(bytemuck::cast_slice(&log)).unwrap_or_default();
            let message = format!("{}:\n{}", failed(error), log.to_string_lossy());
            return Err(Error::new(ErrorKind::Build, message));
        }
        let mut size = 0;
        sys::nvrtcGetCUBINSize(program.0, &mut size).result().map_err(failed)?;
        let mut image = vec![0_u8; size];
        sys::nvrtcGetCUBIN(program.0, image.as_mut_ptr().cast()).result().map_err(failed)?;
        image
    };
    cache.store(&key, &image);
    Ok(image)
}
