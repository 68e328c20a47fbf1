use kernel_runtime::{Array, Error, Queue, kernel};

kernel! {
    kernel Double(a: [f32; n]) -> (out: [f32; n]);
    domain { [i]: 0 <= i < n };
    out[i] = 2.0 * a[i +];
}

fn main() -> Result<(), Error> {
    let queue = Queue::new()?;
    let a = Array::from_slice(&queue, [2], &[1.0, 2.0])?;
    println!("{:?}", Double::launch(&queue, &a)?.to_vec()?);
    Ok(())
}
