//! Runs the binary as a user would, on tiny problems.

use serde_json::Value;
use std::fs;
use std::process::Command;
use tempfile::TempDir;

struct Outcome {
    succeeded: bool,
    table: String,
    messages: String,
}

fn bench(directory: &TempDir, arguments: &str) -> Outcome {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kernel-bench"));
    let output = command.args(arguments.split(' ')).current_dir(directory).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Outcome {
        succeeded: output.status.success(),
        table: text(output.stdout),
        messages: text(output.stderr),
    }
}

fn rows(directory: &TempDir) -> Vec<Value> {
    let text = fs::read_to_string(directory.path().join("target/bench/results.json")).unwrap();
    serde_json::from_str::<Value>(&text).unwrap()["rows"].as_array().unwrap().clone()
}

#[test]
fn search_times_only_what_is_right() {
    let directory = TempDir::new().unwrap();
    let triad = |domain| {
        format!(
            "kernel Triad(alpha: f32, a: [f32; n], b: [f32; n]) -> (out: [f32; n]);
            domain {{ [i]: {domain} }};
            out[i] = a[i] + alpha * b[i];
            transforms {{}}"
        )
    };
    for (name, text) in [
        ("triad.a.transforms", "transforms { split_iname(i, 64, outer_tag = g.0); }".into()),
        ("triad.b.kernel", triad("0 <= i < n")),
        ("triad.c.kernel", triad("0 <= i < 4 * floor(n / 4)")),
        ("triad.d.transforms", "transforms { split_iname(zz, 64); }".into()),
    ] {
        fs::write(directory.path().join(name), text).unwrap();
    }
    let outcome = bench(&directory, "search . --backends host --scale 0.0001");
    assert!(!outcome.succeeded && outcome.messages.contains("2 of our"), "{}", outcome.messages);
    let rows = rows(&directory);
    let failure = |at: usize| rows[at]["outcome"]["Err"].as_str();
    assert_eq!((failure(0), failure(1)), (None, None));
    // It leaves out only the end of a ragged array.
    assert!(failure(2).unwrap().starts_with("WRONG"));
    assert!(failure(3).unwrap().contains("zz"));
}

#[test]
fn ours_and_a_peer_agree_with_the_reference() {
    let directory = TempDir::new().unwrap();
    let mut generate = Command::new("python3");
    generate.args(["-B", concat!(env!("CARGO_MANIFEST_DIR"), "/peers/hand_tuned.py"), "hand.json"]);
    assert!(generate.current_dir(&directory).status().unwrap().success());
    let outcome = bench(
        &directory,
        "run --workloads gather --contenders automatic,hand --backends opencl --peers . \
         --scale 0.0001 --tflops 1 --ragged",
    );
    assert!(outcome.succeeded, "{}{}", outcome.table, outcome.messages);
    let rows = rows(&directory);
    let families: Vec<_> = rows.iter().map(|row| row["family"].as_str().unwrap()).collect();
    assert_eq!(families, ["automatic", "hand", "automatic"]);
    assert!(rows.iter().all(|row| row["outcome"]["Ok"]["error"] == 0.0));
}

#[test]
fn a_share_is_the_floor_over_the_best_time() {
    let directory = TempDir::new().unwrap();
    let row = |workload, flops, family, seconds| {
        serde_json::json!({
            "case": { "workload": workload, "suite": "main", "size": 1, "ragged": false,
                      "bytes": 2_000_000, "flops": flops },
            "family": family, "label": "", "outcome": { "Ok": { "seconds": seconds, "error": 0 } },
        })
    };
    let results = serde_json::json!({
        "version": 1, "device": "A <&> B", "scale": 1,
        "bytes_per_second": 1e9, "flops_per_second": 1e3,
        "rows": [row("moves", 1, "loopy", 0.008), row("moves", 1, "loopy", 0.004),
                 row("computes", 6, "loopy", 0.008)],
    });
    fs::write(directory.path().join("in.json"), results.to_string()).unwrap();
    let table = bench(&directory, "report in.json --out .").table;
    assert!(table.contains("| moves    | 2.000     | 50.0% |"), "{table}");
    assert!(table.contains("| computes | 6.000     | 75.0% |"), "{table}");
    let chart = fs::read_to_string(directory.path().join("chart.svg")).unwrap();
    assert!(chart.contains("A &lt;&amp;&gt; B"));
}

#[test]
fn an_unknown_workload_is_named_with_the_choices() {
    let outcome = bench(&TempDir::new().unwrap(), "expansion --workloads gem");
    assert!(!outcome.succeeded);
    assert!(outcome.messages.contains("`gem`") && outcome.messages.contains("gemm"));
}

#[test]
fn launch_compares_with_the_driver() {
    let outcome = bench(&TempDir::new().unwrap(), "launch --backends opencl");
    assert!(outcome.succeeded, "{}", outcome.messages);
    let line = outcome.table.lines().find(|line| line.starts_with("| OpenCL")).unwrap();
    let figures = line.split('|').filter_map(|cell| cell.trim().parse::<f64>().ok());
    assert_eq!(figures.filter(|figure| *figure > 0.0).count(), 3, "{line}");
}
