//! Public kernels in a crate with the strictest lints.

#![forbid(unsafe_code, missing_docs, missing_debug_implementations, unreachable_pub)]
#![deny(warnings, clippy::pedantic)]

arrays::kernel! {
    include!("shared.kernel");

    /// The sum of the squares of each row.
    pub kernel Norms<T in [f32, f64]>(A: [T; n, m]) -> (norms: [T; n]);
    domain { [i, j]: 0 <= i < n and 0 <= j < m };
    norms[i] = sum(j, square(A[i, j]));
}

#[cfg(test)]
mod tests {
    use super::Norms;
    use arrays::{Array, Dyn, Error, Queue, kernel};

    type Vector = Array<i32, (Dyn,)>;

    include!(concat!(env!("OUT_DIR"), "/many.rs"));

    #[test]
    fn an_instance_is_inferred_from_the_arguments() -> Result<(), Error> {
        let queue = Queue::host()?;
        let a = Array::from_slice(&queue, [2, 2], &[3.0_f32, 4.0, 1.0, 2.0])?;
        assert_eq!(Norms::launch(&queue, &a)?.to_vec()?, [25.0, 5.0]);
        Ok(())
    }

    #[test]
    fn launchers_and_arrays_fit_into_a_users_types() -> Result<(), Error> {
        fn shareable<T: std::fmt::Debug + Send + Sync + 'static>() {}
        shareable::<(Norms<f64>, Queue, Vector, Error, arrays::TestReport, arrays::Tuning)>();
        let shown = format!("{:?}", Vector::zeros(&Queue::host()?, [7])?);
        assert!(shown.contains("i32") && shown.contains("[7]"), "{shown}");
        Ok(())
    }

    #[test]
    fn a_launcher_takes_nine_hundred_arrays() -> Result<(), Error> {
        let queue = Queue::opencl()?;
        let vectors = |step: i32| -> Result<Vec<Vector>, Error> {
            (0..300).map(|n| Array::from_slice(&queue, [2], &[step * n, step])).collect()
        };
        for (n, difference) in (0..).zip(subtract(&queue, &vectors(5)?, &vectors(2)?)?) {
            assert_eq!(difference.to_vec()?, [3 * n, 3]);
        }
        Ok(())
    }

    #[test]
    fn cargo_rebuilds_when_an_included_file_changes() {
        let dependencies = std::env::current_exe().unwrap().with_extension("d");
        assert!(std::fs::read_to_string(dependencies).unwrap().contains("shared.kernel"));
    }
}
