use kernel_runtime::{Array, Const, Error, Queue, kernel};

kernel! {
    kernel Ones<N in [4, 8]>() -> (out: [f32; N]);
    domain { [i]: 0 <= i < N };
    out[i] = 1.0;
    transforms {}
}

fn ones<const N: usize>(queue: &Queue) -> Result<Array<f32, (Const<N>,)>, Error> {
    Ones::<N>::launch(queue)
}

fn main() {}
