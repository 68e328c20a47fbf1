use kernel_runtime::{Device, Error, Queue};

/// A queue on the best device that has `f64`, which many laptops' GPUs lack.
pub fn queue_with_f64() -> Result<Queue, Error> {
    let best = Queue::new()?;
    if best.device().has_f64() {
        return Ok(best);
    }
    let mut able = Device::all().into_iter().filter(Device::has_f64);
    let queue = able.find_map(|device| Queue::on(&device).ok()).map_or_else(Queue::host, Ok)?;
    eprintln!("{} has no f64, so this runs on {}", best.device(), queue.device());
    Ok(queue)
}
