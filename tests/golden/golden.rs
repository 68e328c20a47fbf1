//! Compares what the compiler makes of varied kernels with the files in `expected/`.
//!
//! `./test.sh bless` writes them again. They show that output changed, not that it is right, so
//! read the difference before committing it.

use kernel_compiler::diagnostics::Lint;
use kernel_compiler::pipeline::compile_text;
use kernel_examples as operators;
use kernel_ir::spec::Target;
use std::fmt::Write;
use std::path::Path;

const FOLDER: &str = env!("CARGO_MANIFEST_DIR");

/// The report with its loop tree, every variant's script, and each device's default source.
fn check(name: &str, text: &str, gpu: &[Target], cpu: &[Target]) {
    let mut got = String::new();
    for instance in compile_text(text).unwrap_or_else(|errors| panic!("{name}: {errors:?}")) {
        for warning in &instance.warnings {
            assert_ne!(warning.lint, Some(Lint::SchedulerBug), "{name}: {}", warning.message);
            writeln!(got, "warning: {}\n", warning.message).unwrap();
        }
        got += &instance.report;
        for (is_gpu, device, targets) in [(true, "GPU", gpu), (false, "CPU", cpu)] {
            let mut variants = instance.spec.variants.iter().filter(|each| each.is_for(is_gpu));
            let default = variants.next().expect("each kind of device has a schedule");
            for other in variants {
                writeln!(got, "== Another script for a {device} ==\n\n{}", other.script).unwrap();
            }
            for target in targets {
                let source = default.source(*target).unwrap_or_else(|reason| reason);
                writeln!(got, "== {} for a {device} ==\n\n{source}", target.name()).unwrap();
            }
        }
    }
    let file = Path::new(FOLDER).join(format!("expected/{name}.txt"));
    expect_test::expect_file![file].assert_eq(&got);
}

#[test]
fn hand_written_schedules() {
    let all = [
        ("semlap2d", operators::semlap2d::TEXT),
        ("semlap3d", operators::semlap3d::TEXT),
        ("advect", operators::advect::TEXT),
        ("advect_dealias", operators::advect_dealias::TEXT),
        ("interp_diff", operators::interp_diff::TEXT),
        ("matvec", operators::matvec::TEXT),
        ("dg_volume", operators::dg_volume::TEXT),
        ("gemm", operators::gemm::TEXT),
    ];
    for (name, text) in all {
        let text = format!("{} {}", text.mathematics, text.transforms);
        check(name, &text, &[Target::OpenCl], &[Target::C]);
    }
}

#[test]
fn automatic_schedules() {
    // The bake-off's orders differ only in their numbers.
    let is_varied = |name: &str| !name.starts_with("bp") || ["bp1_3", "bp3_5"].contains(&name);
    for (name, text) in operators::everyday::ALL.iter().filter(|each| is_varied(each.0)) {
        check(name, text, &[Target::Cuda], &[Target::C]);
    }
}

#[test]
fn every_target() {
    for entry in Path::new(FOLDER).join("kernels").read_dir().unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_string_lossy();
        let text = std::fs::read_to_string(&path).unwrap();
        check(&name, &text, &Target::ALL, &[Target::OpenCl, Target::C, Target::Ispc]);
    }
}
