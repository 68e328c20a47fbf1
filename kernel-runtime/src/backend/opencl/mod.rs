//! OpenCL devices, contexts and program builds.

mod api;
mod commands;
mod interop;
mod table;

use super::{Context, Driver, Limits, Module, stack};
use crate::device::{Description, Locator};
use crate::error::Result;
use crate::{Error, ErrorKind};
use api::{ContextHandle, KernelHandle, ProgramHandle, QueueHandle, call, create, handle};
use cl3::command_queue::CL_QUEUE_PROFILING_ENABLE;
use cl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_GPU, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT};
use cl3::program::CL_PROGRAM_BUILD_LOG;
use kernel_ir::Machine;
use kernel_ir::spec::{Entry, Flag, Needs};
use opencl3::device::Device;
use opencl3::error_codes::ClError;
use opencl3::platform::{Platform, get_platforms};
use std::ffi::CString;
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// CPU drivers keep a group's private storage on a thread's stack. Those that choose its size allow
/// this much.
const CPU_PRIVATE_BYTES: usize = 2 << 20;

const AMD: u32 = 0x1002;

/// Must not run on two threads at once: PoCL then reports no devices to one of them.
pub(crate) fn discover() -> Result<Vec<Description>> {
    let none = |why: &str| Error::new(ErrorKind::NoDevice, format!("no OpenCL {why} was found"));
    if !cl3::is_opencl_runtime_available() {
        return Err(none("library"));
    }
    let platforms = get_platforms().map_err(|_| none("platform"))?;
    let ids = platforms.iter().flat_map(|platform| platform.get_devices(CL_DEVICE_TYPE_ALL));
    let found: Vec<_> = ids.flatten().flat_map(|id| describe(Device::new(id))).collect();
    if found.is_empty() { Err(none("device")) } else { Ok(found) }
}

fn query_failed(error: ClError) -> Error {
    api::failure("query", error.0)
}

fn is_oclgrind(device: Device) -> bool {
    device.platform().and_then(|id| Platform::new(id).name()).is_ok_and(|name| name == "Oclgrind")
}

/// `nvidia` is the major compute capability of a GPU of theirs.
fn flag_for_gpu(vendor: u32, nvidia: Option<u32>) -> Option<Flag> {
    match (vendor, nvidia) {
        // AMD's compiler gives each work item a copy of an array that is passed by value.
        (AMD, _) => Some(Flag::ByPointer),
        (_, Some(..=5)) => Some(Flag::NoF64AtomicAdd),
        (_, Some(7)) => Some(Flag::Nvidia7),
        (_, Some(8)) => Some(Flag::Nvidia8),
        (_, Some(9..)) => Some(Flag::Nvidia9),
        _ => None,
    }
}

fn describe(device: Device) -> opencl3::Result<Description> {
    api::ONE_CALL_AT_A_TIME.fetch_or(is_oclgrind(device), Relaxed);
    let is_gpu = device.dev_type()? & CL_DEVICE_TYPE_GPU != 0;
    let extensions = device.extensions()?;
    let first_axis = device.max_work_item_sizes()?.first().copied().unwrap_or(1);
    let is_nvidia = extensions.contains("cl_nv_device_attribute_query");
    let nvidia = is_nvidia.then(|| device.compute_capability_major_nv()).transpose()?;
    let on_cpu_stack = CPU_PRIVATE_BYTES.min(stack::of_other_threads() / 2);
    let reported = device.local_mem_size()? as usize;
    // Hopper reports 48 KB, and runs static arrays as large as CUDA's.
    let promised = (nvidia == Some(9)).then_some(reported);
    let limits = Limits {
        has: Needs {
            f64: extensions.contains("cl_khr_fp64"),
            atomics64: extensions.contains("cl_khr_int64_base_atomics"),
        },
        items: device.max_work_group_size()?.min(first_axis),
        // OpenCL states no limit, but drivers have those of the hardware below them.
        groups: [i32::MAX as usize, 65_535, 65_535],
        launch_items: u32::MAX as usize,
        local_bytes: promised.map_or(reported, |_| Machine::HOPPER.most_local_bytes as usize),
        promised_local_bytes: promised,
        private_bytes: if is_gpu { usize::MAX } else { on_cpu_stack },
        parameter_bytes: Some(device.max_parameter_size()?),
        tables: device.svm_mem_capability() != 0 && device.address_bits()? == 64,
        constant_bytes: device.max_constant_buffer_size()? as usize,
        constant_parameters: device.max_constant_args()? as usize,
        // NVIDIA's driver reports a quarter of its memory as the limit, and allows more.
        allocation_bytes: device.global_mem_size()?.max(device.max_mem_alloc_size()?) as usize,
        processors: device.max_compute_units()? as usize,
        generation: nvidia.unwrap_or(0),
        flag: flag_for_gpu(device.vendor_id()?, nvidia).filter(|_| is_gpu),
    };
    Ok(Description {
        locator: Locator::OpenCl(device.id().expose_provenance()),
        name: device.name()?,
        platform: Platform::new(device.platform()?).name()?,
        version: device.driver_version()?,
        is_gpu,
        limits,
    })
}

pub(crate) struct OpenCl {
    context: Arc<ContextHandle>,
    device: Device,
}

impl OpenCl {
    pub fn open(device: usize) -> Result<OpenCl> {
        let id = handle(device);
        let context = ContextHandle(create!(clCreateContext(null(), 1, &id, None, null_mut()))?);
        Ok(OpenCl { context: context.into(), device: Device::new(id) })
    }

    fn log(&self, program: &ProgramHandle) -> String {
        let _turn = api::turn();
        let log = cl3::program::get_program_build_info;
        log(program.0, self.device.id(), CL_PROGRAM_BUILD_LOG).map(Into::into).unwrap_or_default()
    }
}

struct Program {
    kernels: Vec<KernelHandle>,
    _program: ProgramHandle,
}

impl Module for Program {}

impl Context for OpenCl {
    fn driver(&self) -> Result<Box<dyn Driver>> {
        let (context, device) = (self.context.0, self.device.id());
        let queue = create!(clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE))?;
        Ok(Box::new(commands::Commands::new(self, QueueHandle(queue))))
    }

    fn build(&self, source: &str, macros: &[String], entries: &[Entry]) -> Result<Box<dyn Module>> {
        let text = |text: &str| {
            CString::new(text).map_err(|error| Error::new(ErrorKind::Build, error.to_string()))
        };
        // Drivers print a count of warnings on the user's terminal.
        let mut options = String::from("-w");
        options.extend(macros.iter().map(|name| format!(" -D{name}")));
        let rounding = self.device.single_fp_config().map_err(query_failed)?;
        if rounding & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0 {
            options += " -cl-fp32-correctly-rounded-divide-sqrt";
        }
        let (source, options, device) = (text(source)?, text(&options)?, self.device.id());
        let program =
            create!(clCreateProgramWithSource(self.context.0, 1, &source.as_ptr(), null()));
        let program = ProgramHandle(program?);
        call!(clBuildProgram(program.0, 1, &device, options.as_ptr(), None, null_mut())).map_err(
            |error| Error::new(ErrorKind::Build, format!("{error}:\n{}", self.log(&program))),
        )?;
        let kernel = |entry: &Entry| {
            let name = text(&entry.name)?;
            create!(clCreateKernel(program.0, name.as_ptr())).map(KernelHandle)
        };
        let kernels = entries.iter().map(kernel).collect::<Result<_>>()?;
        Ok(Box::new(Program { kernels, _program: program }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amd_takes_tables_by_pointer_and_maxwell_has_no_atomic_for_doubles() {
        const NVIDIA: u32 = 0x10de;
        assert_eq!(flag_for_gpu(AMD, None), Some(Flag::ByPointer));
        assert_eq!(flag_for_gpu(NVIDIA, Some(5)), Some(Flag::NoF64AtomicAdd));
        assert_eq!(flag_for_gpu(NVIDIA, Some(6)), None);
        assert_eq!(flag_for_gpu(NVIDIA, Some(12)), Some(Flag::Nvidia9));
    }
}
