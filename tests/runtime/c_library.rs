//! `C_HEADER` and `C_LIBRARY`, called from C and Fortran programs that check their own results.

use crate::*;
use std::path::Path;

kernel! {
    /// Several launches, with scratch memory and a loop on the host.
    kernel Diffuse(u: mut [f64; n], rate: f64, steps: usize) -> (total: f64);
    domain { [t, i, j, k]: 0 <= t < steps and 0 <= i, j, k < n };
    assume n % 2 == 0;
    for t {
        let flow[i] = u[(i + 1) % n] - u[i];
        u[j] += rate * flow[j];
    }
    total = sum(k, u[k]);

    kernel Product<T in [f32, f64]>(a: [T; n, l], b: [T; l, m]) -> (c: [T; n, m]);
    domain { [i, j, k]: 0 <= i < n and 0 <= j < m and 0 <= k < l };
    c[i, j] = sum(k, a[i, k] * b[k, j]);

    /// Its names are C's keywords.
    kernel FFT(#[layout(any)] int: [c64; n], register: c64, by: f32x3) -> (#[layout(any)] double: [c64; n, 2]);
    domain { [i]: 0 <= i < n };
    double[i, 1] = register * int[i] + by.s2;
    transforms {}

    /// The host runs its `while`.
    kernel Halvings(a: mut [i32; n]) -> (rounds: i32);
    domain { [i, j]: 0 <= i, j < n };
    while reduce_max(j, a[j]) > 1 {
        a[i] /= 2;
        rounds += 1;
    }

    /// Its private array is larger than a thread's stack.
    kernel Deep(a: [i64; n]) -> (b: [i64; n]);
    domain { [i, j, k]: 0 <= i < n and 0 <= j, k < 2000000 };
    let t[j] = a[i] + j;
    b[i] = sum(k, t[k] - t[1999999 - k] + 1);
    transforms { tag_inames(i: g.0); set_temporary_address_space(t, private); }

    struct Body { id: u8, x: [f32; 2], mass: f64 }
    const SIGNS = [1, -1];

    kernel Weigh(bodies: [Body; n]) -> (out: [Body; n], #[layout(fields)] apart: [Body; n]);
    domain { [i, c]: 0 <= i < n and 0 <= c < 2 };
    out[i].x[c] = SIGNS[c] * bodies[i].mass * bodies[i].x[c];
    apart[i] = bodies[i];
}

/// Each file's name, header, source and options.
const LIBRARIES: [(&str, &str, &str, &[&str]); 8] = [
    ("halvings", Halvings::C_HEADER, Halvings::C_LIBRARY, &[]),
    ("diffuse", Diffuse::C_HEADER, Diffuse::C_LIBRARY, &[]),
    ("product", Product::<f64>::C_HEADER, Product::<f64>::C_LIBRARY, &[]),
    ("single", Product::<f32>::C_HEADER, Product::<f32>::C_LIBRARY, RENAMED),
    ("fft", FFT::C_HEADER, FFT::C_LIBRARY, &[]),
    ("deep", Deep::C_HEADER, Deep::C_LIBRARY, &[]),
    ("weigh", Weigh::C_HEADER, Weigh::C_LIBRARY, &[]),
    ("gather", Gather::C_HEADER, Gather::C_LIBRARY, &[]),
];

const RENAMED: &[&str] =
    &["-DProduct=Single", "-DProduct_error=Single_error", "-DProduct_release=Single_release"];

fn run(folder: &Path, line: &str) {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    let output =
        command.args(words).current_dir(folder).env("OMP_NUM_THREADS", "3").output().unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success(), "{line}: {}\n{out}{err}", output.status);
}

/// Compiles every library, and gives the folder with the list of objects.
fn objects(compiler: &str) -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: String, text| std::fs::write(folder.path().join(name), text).unwrap();
    write("caller.c".into(), include_str!("callers/caller.c"));
    write("caller.f90".into(), include_str!("callers/caller.f90"));
    for (name, header, source, options) in LIBRARIES {
        write(format!("{name}.h"), header);
        write(format!("{name}.c"), source);
        run(folder.path(), &format!("{compiler} -Wall -Werror {} -c {name}.c", options.join(" ")));
    }
    (folder, LIBRARIES.map(|library| format!("{}.o", library.0)).join(" "))
}

#[test]
fn c_and_fortran_call_the_library() {
    let (folder, objects) = objects("gcc -O1 -march=native -fopenmp");
    run(
        folder.path(),
        &format!("gcc -std=c99 -Wall -Werror -fopenmp caller.c {objects} -lm -o from_c"),
    );
    run(folder.path(), "./from_c");
    run(
        folder.path(),
        &format!("gfortran -Wall -Werror -fopenmp caller.f90 {objects} -o from_fortran"),
    );
    run(folder.path(), "./from_fortran");
}

/// The library chooses a schedule by its own copy of the cost model.
#[test]
fn its_estimates_are_the_runtimes() {
    use kernel_ir::Machine;
    let folder = tempfile::tempdir().unwrap();
    for name in ["assemble", "spmv27", "short_rows", "gram"] {
        let text = kernel_examples::everyday::ALL.iter().find(|each| each.0 == name).unwrap().1;
        let spec = kernel_compiler::pipeline::compile_text(text).unwrap().remove(0).spec;
        let mut source = kernel_compiler::c_library::library(&spec).unwrap() + "int main(void) {\n";
        assert!(source.contains("krl_estimate"), "{name} has no choice to make");
        let variants = spec.variants.iter().enumerate().filter(|(_, each)| each.is_for(false));
        for (at, variant) in variants {
            for (cores, lengths) in
                [(1, [7, 100_003, 30]), (2, [2_000_000, 12, 999]), (64, [5000; 3])]
            {
                let mut sizes = vec![0; spec.program.vars.count() as usize];
                let each = spec.program.sizes.iter().zip(lengths.iter().cycle());
                each.for_each(|(size, length)| sizes[size.0 as usize] = *length);
                let machine = Machine { processors: cores, ..Machine::AVX512 };
                let cycles = variant.estimate.as_ref().unwrap().time(&machine, &sizes).cycles;
                let sizes = Vec::from_iter(sizes.iter().map(i64::to_string)).join(", ");
                let ratio =
                    format!("krl_estimate{at}((int64_t[]){{{sizes}}}, {cores}) / {cycles:?}");
                source += &format!(
                    "if (!(fabs({ratio} - 1) < 1e-9)) return printf(\"{ratio} = %g\", {ratio}), 1;\n"
                );
            }
        }
        std::fs::write(folder.path().join(format!("{name}.c")), source + "}").unwrap();
        run(folder.path(), &format!("gcc -Wall -Werror {name}.c -lm -o estimates"));
        run(folder.path(), "./estimates");
    }
}

#[test]
fn it_needs_neither_openmp_nor_gcc_and_cpp_reads_its_header() {
    let (folder, objects) = objects("clang-19 -std=c99");
    run(folder.path(), &format!("clang-19 caller.c {objects} -lm -o from_c"));
    run(folder.path(), "./from_c");
    run(folder.path(), "clang-19 -x c++ -Wall -Werror -fsyntax-only -include diffuse.h fft.h");
}
