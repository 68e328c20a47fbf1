//! Any text gives programs or errors: never a panic, a hang, a stack overflow or a silent refusal.

#![no_main]

mod mutate;

use kernel_compiler::diagnostics::Severity;
use kernel_compiler::{limits, sema, syntax};
use libfuzzer_sys::{Corpus, fuzz_mutator, fuzz_target};

fn check(text: &str) {
    let syntax::Parsed { kernels, exports, errors, .. } = syntax::parse_text(text);
    proc_macro2::extra::invalidate_current_thread_spans();
    assert!(!kernels.is_empty() || !exports.is_empty() || !errors.is_empty());
    let analyse = || {
        for kernel in &kernels {
            for instance in sema::instances(kernel).unwrap_or_default().iter().take(4) {
                let analysis = sema::analyse(kernel, instance);
                let has = |severity| analysis.diagnostics.iter().any(|d| d.severity == severity);
                assert!(!has(Severity::Bug));
                assert!(analysis.program.is_some() || has(Severity::Error) || !errors.is_empty());
            }
        }
    };
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().stack_size(limits::STACK_BYTES);
        builder.spawn_scoped(scope, analyse).unwrap();
    });
}

fuzz_target!(|text: &str| -> Corpus {
    // A mutated path would read whichever file it happened to name.
    if text.contains("include") {
        return Corpus::Reject;
    }
    check(text);
    Corpus::Keep
});

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let text = std::str::from_utf8(&data[..size]).ok().filter(|_| !seed.is_multiple_of(4));
    match text.and_then(|text| mutate::mutate(text, seed)).filter(|text| text.len() <= max_size) {
        Some(text) => {
            data[..text.len()].copy_from_slice(text.as_bytes());
            text.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(data, size, max_size),
    }
});
