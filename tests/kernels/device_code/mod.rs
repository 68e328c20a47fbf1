//! The user's own device code: preambles, included files and foreign functions.

use kernel_runtime::{ErrorKind, kernel};
use test_support::{each_queue, on_every_queue, refusal};

kernel! {
    kernel Foreign(x: i32) -> (shifted: i32, target: i32, kind: i32);

    #include "shift.h"
    preamble(opencl) "#define TARGET(x) 1";
    preamble(cuda) "#define TARGET(x) 2";
    preamble(c) "#define TARGET(x) 3";
    preamble(ispc) "#define TARGET(x) 4";
    preamble(gpu) "#define ON_GPU";
    preamble(device = "Portable Computing Language") "#pragma clang fp contract(fast)";
    preamble(device = "no such device") "#error this is for another device";
    preamble "
        #ifdef ON_GPU
        #define KIND(x) 1
        #else
        #define KIND(x) 0
        #endif";
    extern fn SHIFTED(x: i32) -> i32;
    extern fn TARGET(x: i32) -> i32;
    extern fn KIND(x: i32) -> i32;

    shifted = SHIFTED(x); target = TARGET(x); kind = KIND(x);
    transforms {}
}

#[test]
fn each_device_gets_its_own_preambles_and_the_included_files() {
    use kernel_runtime::Backend;
    on_every_queue::<Foreign>(|queue| {
        // SAFETY: the preambles only define macros that compute integers.
        let (shifted, target, kind) = unsafe { Foreign::launch(queue, 2) }?;
        let expected = match queue.device().backend() {
            Backend::OpenCl => 1,
            Backend::Cuda => 2,
            Backend::Host => 3,
            _ => 4,
        };
        assert_eq!((shifted.to_scalar()?, target.to_scalar()?), (42, expected));
        assert_eq!(kind.to_scalar()?, i32::from(queue.device().is_gpu()));
        assert_eq!(Foreign::reference(queue, 2).unwrap_err().kind(), ErrorKind::Unsupported);
        Ok(())
    });
}

#[test]
fn a_missing_file_is_named() {
    let message = refusal("kernel Lost() -> (out: i32); #include \"nowhere.h\" out = 1;");
    assert!(message.contains("`nowhere.h`"), "{message}");
}

/// Oclgrind ignores `#line`.
mod native {
    use super::*;

    const LINE_BEFORE_BROKEN: u32 = line!();
    kernel! {
        kernel Broken() -> (out: i32);
        preamble "int broken(void) { return not_declared; }";
        out = 1;
        transforms {}
    }

    #[test]
    fn a_build_error_points_at_the_users_line() {
        each_queue(|queue| {
            // SAFETY: it does not build, so nothing runs.
            let error = unsafe { Broken::launch(queue) }.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Build);
            let (log, line) = (error.to_string(), LINE_BEFORE_BROKEN + 3);
            let places = [format!("mod.rs:{line}"), format!("mod.rs({line})")];
            assert!(
                log.contains("not_declared") && places.iter().any(|at| log.contains(at)),
                "{log}"
            );
            Ok(())
        });
    }
}
