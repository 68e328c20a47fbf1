use kernel_runtime::{Array, Dyn, Error, Queue, kernel};

kernel! {
    kernel Duplicate(a: [f64; n]) -> (out: [f64; n]);
    domain { [i]: 0 <= i < n };
    out[i] = a[i];
}

/// The device's time for `work`: the median of nine runs, after one that builds the kernels.
pub fn median_seconds(
    queue: &Queue,
    mut work: impl FnMut() -> Result<(), Error>,
) -> Result<f64, Error> {
    work()?;
    queue.finish()?;
    let mut times = [0.0; 9];
    for time in &mut times {
        *time = queue.time(&mut work)?.1.as_secs_f64();
    }
    times.sort_by(f64::total_cmp);
    Ok(times[times.len() / 2])
}

/// The bytes read and written each second by a copy that moves about `bytes` of them, up to 2 GiB:
/// the better of a kernel's copy and the driver's.
pub fn copy_bandwidth(queue: &Queue, bytes: usize) -> Result<f64, Error> {
    let len = (bytes / 16).clamp(1, 1 << 27);
    let mut from: Array<f64, (Dyn,)> = Array::zeros(queue, [len])?;
    let mut to = Array::zeros(queue, [len])?;
    from.fill(std::f64::consts::PI)?;
    let kernel = median_seconds(queue, || Duplicate::launch_into(queue, &from, &mut to))?;
    let driver = median_seconds(queue, || to.copy_from(&from))?;
    Ok((16 * len) as f64 / kernel.min(driver))
}
