//! The source constants, built and called without the runtime.

use kernel_ir::spec::{Flag, Target};
use kernel_runtime::kernel;
use std::path::Path;
use std::process::Command;
use test_support::Case;

kernel! {
    kernel Flip(a: [f32; n, 8], scale: f32) -> (out: [f32; n, 8]);
    domain { [e, i]: 0 <= e < n and 0 <= i < 8 };
    let t[i] = scale * a[e, i];
    out[e, i] = t[7 - i];
    transforms gpu { tag_inames(e: g.0, i: l.0); }
    transforms cpu { tag_inames(e: g.0, i: vec); }
}

const MAIN: &str = "
    int main(void) {
      _Alignas(64) float a[24], out[24];
      for (int at = 0; at < 24; ++at) a[at] = at;
      run(a, out);
      for (int at = 0; at < 24; ++at) printf(\"%g \", out[at]);
    }";

#[track_caller]
fn output(folder: &Path, command: &str) -> String {
    let mut words = command.split(' ');
    let program = words.next().expect("a command has a program");
    let output = Command::new(program).args(words).current_dir(folder).output().expect(program);
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).expect("the output is text")
}

/// `build` makes `kernel.o` of the source, and `caller` defines `run`.
fn check(file: &str, source: &str, build: &str, caller: &str) {
    let folder = tempfile::tempdir().unwrap();
    let main = format!("#include <stdint.h>\n#include <stdio.h>\n{caller}{MAIN}");
    for (name, text) in [(file, source), ("main.c", &main)] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    output(folder.path(), &format!("{build} {file} -o kernel.o"));
    output(folder.path(), "cc main.c kernel.o -lm -o main");
    let flipped = (0..24).map(|at| format!("{} ", 2 * (at / 8 * 8 + 7 - at % 8)));
    assert_eq!(output(folder.path(), "./main"), String::from_iter(flipped));
}

#[test]
fn the_c_entry_point_runs_a_range_of_groups() {
    let caller = "
        void Flip_kernel(const float *a, float scale, float *out, int64_t n, int64_t, int64_t);
        static void run(const float *a, float *out) {
          Flip_kernel(a, 2, out, 3, 1, 3);
          Flip_kernel(a, 2, out, 3, 0, 1);
        }";
    check("kernel.c", Flip::C_SOURCE, "cc -std=c99 -c", caller);
}

#[test]
fn the_ispc_entry_point_shares_groups_among_tasks() {
    // The least of ISPC's task systems: it runs each task at once.
    let caller = "
        typedef void Task(void *, int, int, int, int, int, int, int, int, int, int);
        void *ISPCAlloc(void **handle, int64_t bytes, int32_t alignment) {
          static _Alignas(64) char block[1024];
          return *handle = block;
        }
        void ISPCLaunch(void **handle, Task *task, void *data, int count, int ys, int zs) {
          for (int n = 0; n < count; ++n) task(data, 0, 1, n, count, n, 0, 0, count, 1, 1);
        }
        void ISPCSync(void *handle) {}
        void Flip_kernel_launch(const float *a, float scale, float *out, int64_t n, int64_t, int);
        static void run(const float *a, float *out) { Flip_kernel_launch(a, 2, out, 3, 3, 2); }";
    assert!(Flip::ISPC_SOURCE.contains("foreach (kr_lane = 0 ... 8)"), "{}", Flip::ISPC_SOURCE);
    check("kernel.ispc", Flip::ISPC_SOURCE, "ispc --pic --woff", caller);
}

#[test]
fn private_values_cross_barriers_in_a_group_of_any_size() {
    let case = Case::new(
        "#[ispc] kernel Wide(a: mut [i32; n]); domain { [i]: 0 <= i < n };
        let t = a[n - 1 - i]; a[i] = t;
        transforms gpu { tag_inames(i: l.0); } transforms cpu {}",
    );
    assert_eq!(case.size("n", 3).array("a", &[1, 2, 3]).run().get::<i32>("a"), [3, 2, 1]);
}

#[test]
fn only_a_kernel_that_asks_for_ispc_must_suit_it() {
    let text = "kernel Call(a: mut [f32; 1]); extern fn twice(x: f32) -> f32;
        preamble(opencl) \"float twice(float x) { return 2 * x; }\";
        a[0] = twice(a[0]); transforms {}";
    assert!(Case::new(text).spec().variants[0].source(Target::Ispc).is_err());
    let said = test_support::refusal(&format!("#[ispc] {text}"));
    assert!(said.contains("ISPC cannot express a call of `twice`"), "{said}");
}

#[test]
fn each_form_of_a_cuda_source_compiles() {
    let case = Case::new(
        "kernel Forms(a: [f32; n, n], w: constant [f32; 4], d: [f32; 4], ix: [i32; n])
            -> (out: [f32; n, n]);
        domain { [i, j]: 0 <= i, j < n }; out[i, j] = a[i, j] * w[ix[i]] + d[i % 4];
        transforms {
            tag_inames(i: g.1); split_iname(j, 4, outer_tag = g.0, inner_tag = vec);
            pass_by_value(d); stream_stores(out);
        }",
    );
    let all = Flag::ALL.map(Flag::name);
    let unpacked = Vec::from_iter(all.into_iter().filter(|name| *name != Flag::Packed.name()));
    for macros in [&all[..], &unpacked] {
        test_support::compile_with_nvrtc(case.source(Target::Cuda), macros);
    }
}

/// What Clang makes of an OpenCL source.
fn clang_on_opencl(source: &str, options: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("kernel.cl"), source).unwrap();
    output(folder.path(), &format!("clang-19 -cl-std=CL1.2 {options} -S kernel.cl -o -"))
}

#[test]
fn the_form_for_amd_keeps_a_table_out_of_scratch_memory() {
    let case = Case::new(
        "kernel Table(d: [f32; 96], ix: [u32; n]) -> (out: [f32; n]);
        domain { [i]: 0 <= i < n }; out[i] = d[ix[i]];
        transforms { split_iname(i, 64, outer_tag = g.0, inner_tag = l.0); pass_by_value(d); }",
    );
    let flag = Flag::ByPointer.name();
    let options = format!("-target amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib -O3 -D{flag}");
    let code = clang_on_opencl(case.source(Target::OpenCl), &options);
    assert!(code.contains("; ScratchSize: 0\n"), "{code}");
}

#[test]
fn opencl_moves_unaligned_vectors_only_through_vload_and_vstore() {
    let case = Case::new(
        "kernel Shift(a: [f32; n, 8]) -> (b: [f32; n, 8], c: [f32; n, 4], d: [f32; n, 4]);
        domain { [e, i]: 0 <= e < n and 0 <= i < 4 };
        b[e, i + 1] = a[e, i + 3]; c[e, i] = a[e, i]; d[e, i] = a[e, i + 4];
        transforms { tag_inames(e: g.0, i: vec); stream_stores(d); }",
    );
    let through_pointers = |options: &str| {
        let options = format!("-target spir64 -emit-llvm -O0{options}");
        let code = clang_on_opencl(case.source(Target::OpenCl), &options);
        assert!(code.contains("vload4") && code.contains("vstore4"), "{code}");
        let is_access = |line: &&str| {
            (line.contains("load <4 x float>") || line.contains("store <4 x float>"))
                && line.contains("addrspace(1)")
        };
        let accesses = Vec::from_iter(code.lines().filter(is_access));
        assert!(accesses.iter().all(|line| line.ends_with("align 16")), "{accesses:?}");
        accesses.len()
    };
    assert_eq!([through_pointers(""), through_pointers(" -DKERNEL_UNALIGNED")], [3, 0]);
}
