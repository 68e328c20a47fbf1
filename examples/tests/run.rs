//! Runs the examples, which check their own results, at small sizes.
//!
//! Cargo builds the examples only when no target is named: `./test.sh native -p examples`.

use std::path::PathBuf;
use std::process::Command;

/// A device, and the schedules that it runs.
type Target = [&'static str; 2];
const HOST: Target = ["host", "cpu"];
const OPENCL: Target = ["opencl", "gpu"];

fn binary(example: &str) -> PathBuf {
    let test = std::env::current_exe().unwrap();
    test.ancestors().nth(2).unwrap().join("examples").join(example)
}

fn on([device, schedules]: Target, command: &mut Command) -> &mut Command {
    command.env("KERNEL_DEVICE", device).env("KERNEL_SCHEDULES", schedules)
}

#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [out, errors] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(output.status.success(), "{command:?} failed:\n{out}{errors}");
    out
}

fn command(line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = Command::new(binary(words.next().unwrap()));
    command.args(words);
    command
}

#[track_caller]
fn run(target: Target, line: &str) -> String {
    output(on(target, &mut command(line)))
}

#[track_caller]
fn passes(line: &str, says: &str) {
    for target in [HOST, OPENCL] {
        let out = run(target, line);
        assert!(out.contains(says), "{out}");
    }
}

#[test]
fn sem_laplacian() {
    passes("sem_laplacian --side 5", "copy bandwidth");
}

/// The system's OpenCL, but with no device that admits to `f64`.
const WITHOUT_F64: &str = r#"
#include <dlfcn.h>
#include <string.h>
int clGetDeviceInfo(void *device, unsigned which, size_t room, char *value, size_t *size) {
  enum { EXTENSIONS = 0x1030 };
  __typeof__(clGetDeviceInfo) *real = dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), "clGetDeviceInfo");
  const int status = real(device, which, room, value, size);
  char *name = which == EXTENSIONS && value ? strstr(value, "cl_khr_fp64") : 0;
  if (name) *name = ' ';
  return status;
}"#;

#[cfg(target_os = "linux")]
#[test]
fn sem_laplacian_passes_over_a_device_with_no_f64() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("opencl.c"), WITHOUT_F64).unwrap();
    let build = "-shared -fPIC opencl.c -o opencl.so -Wl,--no-as-needed -l:libOpenCL.so.1";
    output(Command::new("cc").args(build.split(' ')).current_dir(&folder));
    let mut example = command("sem_laplacian --side 5");
    example.env("OPENCL_DYLIB_PATH", folder.path().join("opencl.so"));
    let out = output(example.env_remove("KERNEL_DEVICE").env("CUDA_VISIBLE_DEVICES", ""));
    assert!(out.contains("host CPU") && out.contains("copy bandwidth"), "{out}");
}

#[test]
fn csr_product() {
    passes("csr_product --side 37", "1369 rows and 6697 entries");
}

#[test]
fn helmholtz_p2p() {
    passes("helmholtz_p2p --side 3", "810 points");
}

#[test]
fn monte_carlo() {
    passes("monte_carlo --samples 100003", "100003 samples");
}

#[test]
fn heat_stencil() {
    passes("heat_stencil --side 71 --pairs 5", "10 steps of 71 × 71");
}

/// Each number that the script finds in the file is within its distance of the expected one.
#[track_caller]
fn assert_prints(script: &str, file: PathBuf, expected: &[(f64, f64)]) {
    let out = output(Command::new("python3").arg(script).arg(file));
    let found = Vec::from_iter(out.split_whitespace().map(|word| word.parse::<f64>().unwrap()));
    let is_near =
        |(found, (value, distance)): (&f64, &(f64, f64))| (found - value).abs() <= *distance;
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(is_near), "{out}");
}

#[test]
fn euler_converges_and_carries_the_vortex_with_the_flow() {
    let folder = tempfile::tempdir().unwrap();
    let out = output(on(HOST, command("euler --side 40").current_dir(&folder)));
    let rate = out.split("h^").nth(1).unwrap()[..4].parse::<f64>().unwrap();
    assert!(rate > 3.5, "{out}");
    assert!(std::fs::read(folder.path().join("euler.png")).unwrap().starts_with(b"\x89PNG"));

    // The core starts at (8, 8), with the density (1 - 0.4 · 25e / (11.2 π²))^2.5.
    let file = folder.path().join("euler.vtk");
    // The nearest node is up to 0.07 away along each axis.
    let expected = [(0.494, 0.005), (9.0, 0.07), (8.5, 0.07), (1.0, 0.005), (0.5, 0.005)];
    assert_prints("tests/check_vortex.py", file, &expected);
}

#[test]
fn euler_agrees_with_itself_under_gpu_schedules() {
    let [cpu, gpu] = [HOST, OPENCL].map(|target| run(target, "euler --order 2 --side 33 --time 2"));
    assert_eq!(cpu.lines().last(), gpu.lines().last());
}

#[test]
fn molecules() {
    for target in [HOST, OPENCL] {
        let folder = tempfile::tempdir().unwrap();
        let out = output(on(target, command("molecules --side 7 --rounds 3").current_dir(&folder)));
        assert!(
            out.contains("1372 atoms") && folder.path().join("molecules.png").exists(),
            "{out}"
        );
        let file = folder.path().join("molecules.vtk");
        assert_prints(
            "tests/check_atoms.py",
            file,
            &[(1372.0, 0.0), (1372.0, 0.0), (0.8442, 0.02)],
        );
    }
}

#[test]
fn inversion() {
    let folder = tempfile::tempdir().unwrap();
    let mut line = command("inversion --side 32 --iterations 4");
    let out = output(on(HOST, line.current_dir(&folder)));
    assert!(
        out.contains("The misfit fell") && folder.path().join("inversion.png").exists(),
        "{out}"
    );
}

#[test]
fn operators() {
    assert_eq!(run(HOST, "operators").lines().count(), 9);
}

/// PoCL gives right answers for some racy kernels, and Oclgrind does not.
#[test]
fn oclgrind_finds_no_race_or_bad_access() {
    let log = tempfile::NamedTempFile::new().unwrap();
    for line in [
        "poisson --side 2 --nodes 4 --time 1",
        "csr_product --side 7",
        "helmholtz_p2p --side 1",
        "heat_stencil --side 9 --pairs 1",
    ] {
        let mut command = command(line);
        command.env("OPENCL_DYLIB_PATH", "/usr/lib/oclgrind/liboclgrind-rt.so");
        command.env("OCLGRIND_BUILD_OPTIONS", "-cl-opt-disable").env("OCLGRIND_LOG", log.path());
        command.env("OCLGRIND_DATA_RACES", "1").env("OCLGRIND_UNINITIALIZED", "1");
        output(on(["Oclgrind", "gpu"], &mut command));
        assert_eq!(std::fs::read_to_string(&log).unwrap(), "", "in {line}");
    }
}

/// The unknowns, iterations and error in each row of the solver's table.
fn table(out: &str) -> Vec<[f64; 3]> {
    let row =
        |line: &str| [1, 2, 3].map(|at| line.split_whitespace().nth(at).unwrap().parse().unwrap());
    out.lines().skip(2).map(row).collect()
}

fn read_with_vtk(files: impl IntoIterator<Item = PathBuf>) -> String {
    output(Command::new("python3").arg("tests/check_vtk.py").args(files)).trim().into()
}

#[test]
fn the_solver_converges_spectrally() {
    let rows = table(&run(HOST, "poisson --side 3"));
    let unknowns: Vec<f64> = rows.iter().map(|row| row[0]).collect();
    assert_eq!(unknowns, [3.0, 5.0, 7.0, 9.0].map(|degree: f64| (3.0 * degree - 1.0).powi(3)));
    assert!(rows.windows(2).all(|pair| pair[1][2] < pair[0][2] / 30.0), "{rows:?}");
}

#[test]
fn the_solver_agrees_with_itself_under_gpu_schedules() {
    let [cpu, gpu] =
        [HOST, OPENCL].map(|target| table(&run(target, "poisson --side 3 --nodes 8"))[0]);
    assert!((gpu[2] / cpu[2] - 1.0).abs() < 1e-3, "{cpu:?} and {gpu:?}");
}

#[test]
fn the_solver_counts_the_bytes_of_an_iteration() {
    // 64 · 512 copies at 60 bytes, 30³ of them off the boundary at 12, and 27³ unknowns at 80.
    let out = run(HOST, "poisson --side 4 --time 3");
    let whole: Vec<&str> = out.lines().last().unwrap().split_whitespace().collect();
    assert_eq!([whole[0], whole[2]], ["iteration", "3.9"], "{out}");
}

#[test]
fn vtk_reads_the_solution() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a solution.vtk");
    let mut solver = Command::new(binary("poisson"));
    output(on(HOST, solver.args(["--side", "3", "--nodes", "6", "--vtk"]).arg(&file)));
    assert_eq!(read_with_vtk([file]), "3375 cells of volume 1.00");
}

#[test]
fn the_solver_names_a_bad_option() {
    for (option, value, says) in [
        ("--nodes", "5", "must be 4, 6, 8 or 10"),
        ("--side", "1", "from 2 to 1000"),
        ("--side", "1000", "too many for 32-bit indices"),
    ] {
        let result =
            on(HOST, Command::new(binary("poisson")).args([option, value])).output().unwrap();
        let errors = String::from_utf8_lossy(&result.stderr);
        assert!(!result.status.success() && errors.contains(says), "{errors}");
    }
}

#[cfg(feature = "mpi")]
#[test]
fn one_two_and_four_ranks_agree() {
    let folder = tempfile::tempdir().unwrap();
    let [one, two, four] = ["1", "2", "4"].map(|ranks| {
        let mut mpirun = Command::new("mpirun");
        // Shared memory only, and no spinning on cores that the ranks share.
        mpirun.args(
            "--allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,vader".split(' '),
        );
        mpirun.args(["--mca", "mpi_yield_when_idle", "1", "-n", ranks]).arg(binary("poisson"));
        mpirun
            .args(["--side", "5", "--nodes", "6", "--vtk"])
            .arg(folder.path().join(format!("{ranks}.vtk")));
        let out = output(on(HOST, mpirun.env("RAYON_NUM_THREADS", "1")));
        assert!(out.starts_with(&format!("{ranks} × ")), "{out}");
        table(&out)[0]
    });
    for [unknowns, iterations, error] in [two, four] {
        assert_eq!(unknowns, one[0]);
        assert!((iterations - one[1]).abs() <= 2.0, "{one:?} {two:?} {four:?}");
        assert!((error / one[2] - 1.0).abs() < 1e-3, "{one:?} {two:?} {four:?}");
    }
    let parts = (0..4).map(|rank| folder.path().join(format!("4.{rank}.vtk")));
    assert_eq!(read_with_vtk(parts), "15625 cells of volume 1.00");
}
