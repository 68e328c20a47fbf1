use kernel_runtime::{Error, Queue, kernel};

kernel! {
    kernel Ones<N in [4, 8]>() -> (out: [f32; N]);
    domain { [i]: 0 <= i < N };
    out[i] = 1.0;
    transforms {}
}

fn main() -> Result<(), Error> {
    Ones::<6>::launch(&Queue::new()?)?;
    Ok(())
}
