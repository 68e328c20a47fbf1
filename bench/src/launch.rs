//! A warm launch, beside the bare driver calls that launch the same source on the same device.

use crate::device::{Api, Backend};
use crate::table;
use anyhow::{Result, anyhow, ensure};
use kernel_runtime::opencl3::kernel::Kernel;
use kernel_runtime::opencl3::memory::ClMem;
use kernel_runtime::opencl3::program::Program;
use kernel_runtime::{Array, Dyn, Queue, kernel};
use std::ptr::{null, null_mut};
use std::time::Instant;

const N: usize = 64;
const LAUNCHES: usize = 500;
const ROUNDS: usize = 101;

kernel! {
    kernel Axpy(alpha: f32, x: [f32; n], y: [f32; n]) -> (z: [f32; n]);
    domain { [i]: 0 <= i < n };
    z[i] = alpha * x[i] + y[i];
    transforms { split_iname(i, 64, outer_tag = g.0, inner_tag = l.0); }
}

/// Runs a batch and gives the microseconds of each launch.
type Batch<'a> = &'a mut dyn FnMut() -> Result<f64>;

pub fn measure(apis: &[Api]) -> Result<()> {
    let line = |Backend { api, queue }: &Backend| {
        let figures = match api {
            Api::Opencl => on_opencl(queue),
            #[cfg(feature = "cuda")]
            Api::Cuda => on_cuda(queue),
            _ => compare(queue, None),
        };
        Ok([vec![api.name().into(), queue.device().name().into()], figures?].concat())
    };
    let lines = Backend::open(apis)?.iter().map(line).collect::<Result<_>>()?;
    println!("{}", table::markdown(&["Back end", "Device", "Ours, µs", "Raw, µs", "Ratio"], lines));
    Ok(())
}

/// The wait at its end counts.
fn batch(mut launch: impl FnMut() -> Result<()>, wait: impl Fn() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    (0..LAUNCHES).try_for_each(|_| launch())?;
    wait()?;
    Ok(start.elapsed().as_secs_f64() * 1e6 / LAUNCHES as f64)
}

fn median(mut values: Vec<f64>) -> String {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).map(|value| format!("{value:.2}")).unwrap_or_default()
}

fn ones(queue: &Queue) -> Result<Array<f32, (Dyn,)>> {
    Ok(Array::from_slice(queue, [N], &[1.0; N])?)
}

fn check(sums: &[f32]) -> Result<()> {
    ensure!(sums == [3.0; N], "a launch gave {sums:?}, not threes");
    Ok(())
}

/// Times our batches in turn with `raw`'s: the median of each, and of their ratio.
fn compare(queue: &Queue, mut raw: Option<Batch>) -> Result<Vec<String>> {
    let (x, y, mut z) = (ones(queue)?, ones(queue)?, ones(queue)?);
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let launch = || Ok(Axpy::launch_into(queue, 2.0, &x, &y, &mut z)?);
        ours.push(batch(launch, || Ok(queue.finish()?))?);
        theirs.extend(raw.as_mut().map(|raw| raw()).transpose()?);
    }
    check(&z.to_vec()?)?;
    let ratios = ours.iter().zip(&theirs).map(|(ours, theirs)| ours / theirs).collect();
    Ok([ours, theirs, ratios].map(median).into())
}

fn on_opencl(queue: &Queue) -> Result<Vec<String>> {
    let (context, commands) = (queue.opencl_context()?, queue.opencl_queue()?);
    let program = Program::create_and_build_from_source(&context, Axpy::OPENCL_SOURCE, "");
    let kernel = Kernel::create(&program.map_err(|log| anyhow!(log))?, "Axpy_kernel")?;
    let arrays = [ones(queue)?, ones(queue)?, ones(queue)?];
    let [x, y, z] = arrays.each_ref().map(Array::opencl_buffer);
    let (x, y, z) = (x?.0, y?.0, z?.0);
    // The wrapper in `opencl3` would also make an event.
    let library = cl3::load_library().as_ref().map_err(|error| anyhow!("{error}"))?;
    let launch = || {
        // SAFETY: these are the parameters that the source declares.
        unsafe {
            kernel.set_arg(0, &2.0_f32)?;
            kernel.set_arg(1, &x.get())?;
            kernel.set_arg(2, &y.get())?;
            kernel.set_arg(3, &z.get())?;
            kernel.set_arg(4, &(N as i32))?;
        }
        let (queue, kernel) = (commands.get(), kernel.get());
        let status =
            library.clEnqueueNDRangeKernel(queue, kernel, 1, null(), &N, &N, 0, null(), null_mut());
        ensure!(status == Some(0), "the raw launch gave {status:?}");
        Ok(())
    };
    let figures = compare(queue, Some(&mut || batch(launch, || Ok(commands.finish()?))))?;
    check(&arrays[2].to_vec()?)?;
    Ok(figures)
}

#[cfg(feature = "cuda")]
fn on_cuda(queue: &Queue) -> Result<Vec<String>> {
    use cudarc::driver::result;
    use cudarc::nvrtc::{CompileOptions, compile_ptx_with_opts};
    use std::ffi::{CString, c_void};

    let options = CompileOptions { options: vec!["--std=c++17".into()], ..Default::default() };
    let ptx = CString::new(compile_ptx_with_opts(Axpy::CUDA_SOURCE, options)?.to_src())?;
    // A wait makes the queue's context this thread's.
    queue.finish()?;
    let stream = result::stream::create(result::stream::StreamKind::NonBlocking)?;
    // SAFETY: each array has `N` elements, and these are the parameters that the source declares.
    unsafe {
        let module = result::module::load_data(ptx.as_ptr().cast())?;
        let function = result::module::get_function(module, c"Axpy_kernel".into())?;
        let ones = || {
            let array = result::malloc_sync(4 * N)?;
            result::memcpy_htod_sync(array, &[1.0_f32; N]).map(|()| array)
        };
        let (mut alpha, mut x, mut y, mut z, mut n) =
            (2.0_f32, ones()?, ones()?, ones()?, N as i32);
        let mut parameters: [*mut c_void; 5] = [
            (&raw mut alpha).cast(),
            (&raw mut x).cast(),
            (&raw mut y).cast(),
            (&raw mut z).cast(),
            (&raw mut n).cast(),
        ];
        let (grid, block) = ((1, 1, 1), (N as u32, 1, 1));
        let mut launch =
            || Ok(result::launch_kernel(function, grid, block, 0, stream, &mut parameters)?);
        let wait = || Ok(result::stream::synchronize(stream)?);
        let figures = compare(queue, Some(&mut || batch(&mut launch, wait)))?;
        let mut sums = [0.0_f32; N];
        result::memcpy_dtoh_sync(&mut sums, z)?;
        check(&sums)?;
        Ok(figures)
    }
}
