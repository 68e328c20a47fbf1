//! Compares a warm launch with the bare driver calls that launch the same source on the same device.
//!
//!     cargo run --release --example launch_overhead [--features cuda]

use kernel_runtime::opencl3::kernel::Kernel;
use kernel_runtime::opencl3::memory::ClMem;
use kernel_runtime::opencl3::program::Program;
use kernel_runtime::{Array, Backend, Device, Dyn, Queue, kernel};
use std::ptr::{null, null_mut};
use std::time::Instant;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;
type Vector = Array<f32, (Dyn,)>;

const N: usize = 64;
const LAUNCHES: usize = 500;
const ROUNDS: usize = 101;

kernel! {
    kernel Axpy(alpha: f32, x: [f32; n], y: [f32; n]) -> (z: [f32; n]);
    domain { [i]: 0 <= i < n };
    z[i] = alpha * x[i] + y[i];
    transforms { split_iname(i, 64, outer_tag = g.0, inner_tag = l.0); }
}

/// The microseconds that each launch of a batch takes, the wait at its end included.
fn batch(mut launch: impl FnMut() -> Result, wait: impl Fn() -> Result) -> Result<f64> {
    let start = Instant::now();
    (0..LAUNCHES).try_for_each(|_| launch())?;
    wait()?;
    Ok(start.elapsed().as_secs_f64() * 1e6 / LAUNCHES as f64)
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn ones(queue: &Queue) -> Result<Vector> {
    Ok(Array::from_slice(queue, [N], &[1.0; N])?)
}

/// Times our batches in turn with `raw`'s.
fn compare(queue: &Queue, mut raw: Option<&mut dyn FnMut() -> Result<f64>>) -> Result {
    let (x, y, mut z) = (ones(queue)?, ones(queue)?, ones(queue)?);
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let launch = || Ok(Axpy::launch_into(queue, 2.0, &x, &y, &mut z)?);
        ours.push(batch(launch, || Ok(queue.finish()?))?);
        theirs.extend(raw.as_mut().map(|raw| raw()).transpose()?);
    }
    assert_eq!(z.to_vec()?, [3.0; N]);
    print!("{}: {:.2} µs a launch", queue.device(), median(ours.iter().copied()));
    if !theirs.is_empty() {
        let ratio = median(ours.iter().zip(&theirs).map(|(ours, theirs)| ours / theirs));
        print!(", {:.2} µs raw, {ratio:.2} times as long", median(theirs.into_iter()));
    }
    println!();
    Ok(())
}

fn on_opencl(queue: &Queue) -> Result {
    let (context, commands) = (queue.opencl_context()?, queue.opencl_queue()?);
    let program = Program::create_and_build_from_source(&context, Axpy::OPENCL_SOURCE, "")?;
    let kernel = Kernel::create(&program, "Axpy")?;
    let arrays = [ones(queue)?, ones(queue)?, ones(queue)?];
    let [x, y, z] = arrays.each_ref().map(Array::opencl_buffer);
    let (x, y, z) = (x?.0, y?.0, z?.0);
    let library = cl3::load_library().as_ref().map_err(|error| error.to_string())?;
    let launch = || {
        // SAFETY: these are the parameters that the source declares.
        unsafe {
            kernel.set_arg(0, &2.0_f32)?;
            kernel.set_arg(1, &x.get())?;
            kernel.set_arg(2, &y.get())?;
            kernel.set_arg(3, &z.get())?;
            kernel.set_arg(4, &(N as i32))?;
        }
        // The wrapper in `opencl3` would also make an event.
        let (queue, kernel) = (commands.get(), kernel.get());
        match library.clEnqueueNDRangeKernel(
            queue,
            kernel,
            1,
            null(),
            &N,
            &N,
            0,
            null(),
            null_mut(),
        ) {
            Some(0) => Ok(()),
            status => Err(format!("the raw launch gave {status:?}").into()),
        }
    };
    compare(queue, Some(&mut || batch(launch, || Ok(commands.finish()?))))?;
    assert_eq!(arrays[2].to_vec()?, [3.0; N]);
    Ok(())
}

fn on_cuda(queue: &Queue) -> Result {
    use cudarc::driver::result;
    use std::ffi::{CString, c_void};

    let options = vec!["--std=c++17".into()];
    let options = cudarc::nvrtc::CompileOptions { options, ..Default::default() };
    let ptx =
        CString::new(cudarc::nvrtc::compile_ptx_with_opts(Axpy::CUDA_SOURCE, options)?.to_src())?;
    // A wait makes the queue's context this thread's.
    queue.finish()?;
    let stream = result::stream::create(result::stream::StreamKind::NonBlocking)?;
    // SAFETY: each array has `N` elements, and these are the parameters that the source declares.
    unsafe {
        let module = result::module::load_data(ptx.as_ptr().cast())?;
        let function = result::module::get_function(module, c"Axpy".into())?;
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
        compare(
            queue,
            Some(&mut || batch(&mut launch, || Ok(result::stream::synchronize(stream)?))),
        )?;
        let mut sums = [0.0_f32; N];
        result::memcpy_dtoh_sync(&mut sums, z)?;
        assert_eq!(sums, [3.0; N]);
    }
    Ok(())
}

fn main() -> Result {
    for device in Device::all() {
        let queue = Queue::on(&device)?;
        match device.backend() {
            Backend::OpenCl => on_opencl(&queue)?,
            Backend::Cuda => on_cuda(&queue)?,
            _ => compare(&queue, None)?,
        }
    }
    Ok(())
}
