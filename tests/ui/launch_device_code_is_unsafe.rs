use kernel_runtime::{Error, Queue, kernel};

kernel! {
    kernel Answer() -> (out: f32);
    preamble "float answer(void) { return 42; }";
    extern fn answer() -> f32;
    out = answer();
    transforms {}
}

fn main() -> Result<(), Error> {
    Answer::launch(&Queue::new()?)?;
    Ok(())
}
