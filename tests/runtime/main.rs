//! The runtime: arrays, launch checks, threads, faults, the disk cache and tuning.

mod arrays;
mod borrowed;
#[cfg(target_os = "linux")]
mod c_library;
#[cfg(unix)]
mod cache;
#[cfg(target_os = "linux")]
mod compilers;
mod devices;
mod faults;
mod interop;
#[cfg(feature = "jit")]
mod jit;
mod launch_errors;
mod memory;
#[cfg(all(target_os = "linux", feature = "cuda"))]
mod nvrtc;
mod promises;
#[cfg(feature = "jit")]
mod search;
#[cfg(feature = "algorithms")]
mod sorting;
mod specialise;
#[cfg(target_os = "linux")]
mod stacks;
mod threads;
mod tuning;

use kernel_runtime::{Array, Dyn, Error, ErrorKind, Queue, kernel};
use std::ffi::OsStr;
use std::fmt::Debug;
use std::process::{Command, Stdio};

type Outcome<T = ()> = Result<T, Error>;
type Vector<T> = Array<T, (Dyn,)>;

kernel! {
    kernel Twice(a: [i32; n]) -> (b: [i32; n]);
    domain { [i]: 0 <= i < n };
    b[i] = 2 * a[i];
    transforms { split_iname(i, 32, outer_tag = g.0, inner_tag = l.0); }

    kernel Increment(a: mut [i32; n], by: i32);
    domain { [i]: 0 <= i < n };
    a[i] += by;
    transforms { split_iname(i, 32, outer_tag = g.0, inner_tag = l.0); }

    kernel Gather(table: [i32; m], at: [i32; n]) -> (out: [i32; n]);
    domain { [i]: 0 <= i < n };
    out[i] = table[at[i]];
    transforms { split_iname(i, 32, outer_tag = g.0, inner_tag = l.0); }

    kernel Reverse(a: mut [i32; n]);
    domain { [i, j]: 0 <= i, j < n };
    let copy[i] = a[i];
    gbarrier;
    a[j] = copy[n - 1 - j];
    transforms {
        split_iname(i, 32, outer_tag = g.0, inner_tag = l.0);
        split_iname(j, 32, outer_tag = g.0, inner_tag = l.0);
    }
}

fn vector(queue: &Queue, data: &[i32]) -> Outcome<Vector<i32>> {
    Array::from_slice(queue, [data.len()], data)
}

fn assert_works(queue: &Queue) -> Outcome {
    assert_eq!(Twice::launch(queue, &vector(queue, &[1, 2, 3])?)?.to_vec()?, [2, 4, 6]);
    queue.finish()
}

/// Runs `test` on a queue of its own for each back end, which must work afterwards.
fn on_each_backend(test: impl Fn(&Queue) -> Outcome) -> Outcome {
    let mut queues = vec![Queue::opencl()?, Queue::host()?];
    // With `--all-features` this is also built where there is no GPU.
    let devices = kernel_runtime::Device::all();
    let cuda = devices.iter().find(|device| device.backend() == kernel_runtime::Backend::Cuda);
    queues.extend(cuda.map(Queue::on).transpose()?);
    for queue in queues {
        println!("on {}", queue.device());
        test(&queue)?;
        assert_works(&queue)?;
    }
    Ok(())
}

#[track_caller]
fn assert_fails<T: Debug>(result: Outcome<T>, kind: ErrorKind, words: &[&str]) -> Error {
    let error = result.expect_err("there was no error");
    assert_eq!(error.kind(), kind, "{error}");
    for part in words {
        assert!(error.to_string().contains(part), "no `{part}` in: {error}");
    }
    error
}

/// The part that this process plays, if a test started it with [`child`].
fn role() -> Option<String> {
    std::env::var("TEST_ROLE").ok()
}

/// Runs the calling test again in a new process, for what depends on the environment.
fn child(role: &str, environment: &[(&str, &OsStr)]) -> Command {
    let test = std::thread::current().name().expect("a test's thread has its name").to_owned();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([&test, "--exact", "--nocapture"]).env("TEST_ROLE", role);
    command.env_remove("KERNEL_DEVICE").env_remove("KERNEL_SCHEDULES");
    command.envs(environment.iter().copied()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// The same command, run after `setup` by a shell that `wrapper` starts.
#[cfg(unix)]
fn after(wrapper: &str, setup: &str, inner: Command) -> Command {
    let mut words = wrapper.split_whitespace().chain(["sh", "-ec"]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words).arg(format!("{setup}; exec \"$@\"")).arg("sh");
    command.arg(inner.get_program()).args(inner.get_args());
    for (name, value) in inner.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command
}

/// Where `.ci/tools.sh` put a tool.
#[cfg(target_os = "linux")]
fn tool(variable: &str) -> std::ffi::OsString {
    std::env::var_os(variable).unwrap_or_else(|| panic!("./test.sh sets {variable}"))
}

#[track_caller]
fn assert_passed(output: std::process::Output) {
    let [out, err] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success() && out.contains(" 1 passed"), "{}:\n{out}{err}", output.status);
    print!("{out}");
}

#[track_caller]
fn run_child(role: &str, environment: &[(&str, &OsStr)]) {
    assert_passed(child(role, environment).output().unwrap());
}
