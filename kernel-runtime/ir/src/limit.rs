/// A limit on the compiler's work that a kernel has passed; the text names it.
///
/// Any index operation or set query can meet one, so it unwinds to the pipeline, which reports it
/// as an ordinary error.
#[derive(Debug)]
pub struct Limit(pub String);

impl Limit {
    pub fn exceeded(message: impl Into<String>) -> ! {
        std::panic::resume_unwind(Box::new(Limit(message.into())))
    }

    /// Runs `work`, turning a limit that it meets into an error.
    pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Limit> {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).map_err(|payload| {
            *payload.downcast::<Limit>().unwrap_or_else(|other| std::panic::resume_unwind(other))
        })
    }
}
