//! CUDA devices through the driver's library, in their primary contexts.
//!
//! `cudarc` panics on a missing library or function. So `discover` looks for the library first,
//! and nothing here calls a function newer than CUDA 11.2.

mod choice;
pub(crate) mod interop;
mod nvrtc;
mod stream;

use super::{Context, Driver, Limits, Module};
use crate::device::{Description, Locator};
use crate::error::Result;
use crate::{Error, ErrorKind};
use cudarc::driver::sys::{self, CUdevice_attribute, CUfunction_attribute, CUresult};
use cudarc::driver::{CudaContext, DriverError};
use kernel_ir::spec::{CUDA_STATIC_SHARED_BYTES, Entry, Needs};
use nvrtc::Compiler;
use std::ffi::{CStr, CString};
use std::ptr::null_mut;
use std::sync::Arc;

/// The first version with allocation in stream order, as the driver numbers it.
const OLDEST_DRIVER: i32 = 11_020;

/// Calls a function of the driver. Pointers must be as that function needs them.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        // SAFETY: every pointer is to a live local, or is a handle that its owner keeps alive.
        $crate::backend::cuda::check(stringify!($function), unsafe { sys::$function($($argument),*) })
    };
}
use call;

fn check(function: &str, status: CUresult) -> Result<()> {
    let kind = match status {
        CUresult::CUDA_SUCCESS => return Ok(()),
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => ErrorKind::Allocation,
        CUresult::CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES => ErrorKind::Limit,
        _ => ErrorKind::Driver,
    };
    Err(Error::new(kind, format!("CUDA's {function} failed with {status:?}")))
}

fn failed(DriverError(status): DriverError) -> Error {
    check("driver", status).err().unwrap_or_else(|| Error::new(ErrorKind::Driver, "CUDA failed"))
}

/// A handle of the driver's.
#[derive(Clone, Copy)]
struct Handle<T>(T);

// SAFETY: the driver is thread-safe, given that each thread makes the context current.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

impl Handle<sys::CUcontext> {
    fn make_current(self) -> Result<()> {
        call!(cuCtxSetCurrent(self.0))
    }
}

fn attribute(device: sys::CUdevice, which: CUdevice_attribute) -> Result<usize> {
    let mut value = 0;
    call!(cuDeviceGetAttribute(&mut value, which, device))?;
    Ok(value as usize)
}

/// The compute capability, as in 90 for 9.0.
fn capability(device: sys::CUdevice) -> Result<usize> {
    use CUdevice_attribute::*;
    let major = attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    Ok(10 * major + attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?)
}

fn total_memory(device: sys::CUdevice) -> Result<usize> {
    let mut bytes = 0;
    call!(cuDeviceTotalMem_v2(&mut bytes, device))?;
    Ok(bytes)
}

pub(crate) fn discover() -> Result<Vec<Description>> {
    let none = |why: String| Error::new(ErrorKind::NoDevice, why);
    // SAFETY: this only loads NVIDIA's library.
    if !unsafe { sys::is_culib_present() } {
        return Err(none("NVIDIA's CUDA driver was not found".to_owned()));
    }
    let (mut version, mut count) = (0, 0);
    call!(cuInit(0))
        .and_then(|()| call!(cuDriverGetVersion(&mut version)))
        .and_then(|()| call!(cuDeviceGetCount(&mut count)))
        .map_err(|error| none(error.to_string()))?;
    if version < OLDEST_DRIVER || count == 0 {
        return Err(none(
            "no CUDA device with a driver for CUDA 11.2 or later was found".to_owned(),
        ));
    }
    // A card that no NVRTC suits is left to OpenCL.
    let described: Vec<_> = (0..count).map(|ordinal| describe(ordinal, version)).collect();
    if described.iter().any(Result::is_ok) {
        return Ok(described.into_iter().flatten().collect());
    }
    described.into_iter().collect()
}

fn describe(ordinal: i32, driver: i32) -> Result<Description> {
    use CUdevice_attribute::*;
    let mut device = 0;
    call!(cuDeviceGet(&mut device, ordinal))?;
    let compiler = Compiler::for_card(capability(device)?, driver)?.version();
    let mut name = [0_u8; 256];
    call!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();
    let limit = |which| attribute(device, which);
    let large_parameters = driver >= 12_010 && compiler >= (12, 1) && capability(device)? >= 70;
    let limits = Limits {
        has: Needs { f64: true, atomics64: true },
        items: limit(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        groups: [
            limit(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
            limit(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y)?,
            limit(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)?,
        ],
        promised_local_bytes: None,
        local_bytes: limit(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
            .max(CUDA_STATIC_SHARED_BYTES),
        launch_items: usize::MAX,
        private_bytes: usize::MAX,
        parameter_bytes: Some(if large_parameters { 32_764 } else { 4096 }),
        tables: true,
        constant_bytes: usize::MAX,
        constant_parameters: usize::MAX,
        allocation_bytes: total_memory(device)?,
        processors: limit(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        generation: (capability(device)? / 10) as u32,
        flag: None,
    };
    Ok(Description {
        locator: Locator::Cuda(device),
        name: name.into_owned(),
        platform: "CUDA".to_owned(),
        version: format!("{driver}, NVRTC {compiler:?}"),
        is_gpu: true,
        limits,
    })
}

/// A primary context, which is kept for the life of the process.
pub(crate) struct Cuda {
    shared: Arc<CudaContext>,
    context: Handle<sys::CUcontext>,
    compiler: Compiler,
    /// Whether memory can be allocated and freed in stream order, with no wait.
    has_pools: bool,
}

impl Cuda {
    pub fn open(device: sys::CUdevice) -> Result<Cuda> {
        let shared = CudaContext::new(device as usize).map_err(failed)?;
        let context = Handle(shared.cu_ctx());
        context.make_current()?;
        let pools = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED;
        let has_pools = attribute(device, pools)? != 0;
        if has_pools {
            // Otherwise each wait returns freed outputs to the system, at a cost of milliseconds.
            let mut kept = total_memory(device)? as u64 / 16;
            let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            let mut pool = null_mut();
            call!(cuDeviceGetDefaultMemPool(&mut pool, device))?;
            call!(cuMemPoolSetAttribute(pool, threshold, (&raw mut kept).cast()))?;
        }
        let mut driver = 0;
        call!(cuDriverGetVersion(&mut driver))?;
        let compiler = Compiler::for_card(capability(device)?, driver)?;
        Ok(Cuda { shared, context, compiler, has_pools })
    }
}

struct Function {
    handle: Handle<sys::CUfunction>,
    most_items: usize,
    dynamic_shared_bytes: usize,
}

struct Loaded {
    context: Handle<sys::CUcontext>,
    module: Handle<sys::CUmodule>,
    functions: Vec<Function>,
}

impl Loaded {
    fn function(&self, entry: &Entry) -> Result<Function> {
        use CUfunction_attribute::*;
        let name = CString::new(&*entry.name).unwrap_or_default();
        let (mut function, mut most_items) = (null_mut(), 0);
        call!(cuModuleGetFunction(&mut function, self.module.0, name.as_ptr()))?;
        call!(cuFuncGetAttribute(
            &mut most_items,
            CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
            function
        ))?;
        let mut dynamic_shared_bytes = 0;
        if entry.local_bytes > CUDA_STATIC_SHARED_BYTES {
            dynamic_shared_bytes = entry.local_bytes;
            let most = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            call!(cuFuncSetAttribute(function, most, dynamic_shared_bytes as i32))?;
        }
        Ok(Function {
            handle: Handle(function),
            most_items: most_items as usize,
            dynamic_shared_bytes,
        })
    }
}

impl Module for Loaded {
    fn most_items(&self, entry: usize) -> usize {
        self.functions[entry].most_items
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // Its functions may still be running.
        let idle = self.context.make_current().and_then(|()| call!(cuCtxSynchronize()));
        idle.and_then(|()| call!(cuModuleUnload(self.module.0))).ok();
    }
}

impl Context for Cuda {
    fn driver(&self) -> Result<Box<dyn Driver>> {
        Ok(Box::new(stream::CudaStream::on(self, self.shared.new_stream().map_err(failed)?)))
    }

    fn build(&self, source: &str, macros: &[String], entries: &[Entry]) -> Result<Box<dyn Module>> {
        let image = self.compiler.compile(source, macros)?;
        self.context.make_current()?;
        let mut module = null_mut();
        call!(cuModuleLoadData(&mut module, image.as_ptr().cast()))?;
        let mut loaded =
            Loaded { context: self.context, module: Handle(module), functions: Vec::new() };
        loaded.functions =
            entries.iter().map(|entry| loaded.function(entry)).collect::<Result<_>>()?;
        Ok(Box::new(loaded))
    }
}
