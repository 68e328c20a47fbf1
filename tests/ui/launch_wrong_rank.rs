use kernel_runtime::{Array, Dyn, Error, Queue, kernel};

kernel! {
    kernel Axpy(alpha: f32, x: [f32; n, 8], y: mut [f32; n, 8]);
    domain { [i, j]: 0 <= i < n and 0 <= j < 8 };
    y[i, j] += alpha * x[i, j];
    transforms {}
}

fn run(queue: &Queue, x: &Array<f32, (Dyn,)>) -> Result<(), Error> {
    let mut y = Array::zeros(queue, [4, 8])?;
    Axpy::launch(queue, 2.0, x, &mut y)
}

fn main() {}
