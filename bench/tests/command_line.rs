//! Runs the binary as a user would, on tiny problems.

use serde_json::{Value, json};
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
    // GCC would take minutes to optimise the largest of these kernels.
    fs::write(directory.path().join("cc.sh"), r#"exec cc "$@" -O0"#).unwrap();
    command.env("CC", "sh cc.sh");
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
    let outcome = bench(&directory, "search . --backends host --scale 0.0001 --tflops 1");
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
fn every_everyday_operator_agrees_with_plain_rust() {
    let outcome = bench(&TempDir::new().unwrap(), "check --workloads everyday --backends host");
    assert!(outcome.succeeded, "{}{}", outcome.table, outcome.messages);
    let errors =
        outcome.table.lines().filter_map(|line| line.split('|').nth(4)?.trim().parse::<f64>().ok());
    assert_eq!(errors.count(), 35, "{}", outcome.table);
}

#[test]
fn a_library_gets_our_inputs_and_is_stored_for_later_runs() {
    let directory = TempDir::new().unwrap();
    let run = "run --workloads assemble,bp1_3 --backends host --scale 0.0001 --tflops 1";
    let first =
        bench(&directory, &format!("{run} --contenders automatic,numpy,libceed --out first"));
    assert!(first.succeeded, "{}{}", first.table, first.messages);
    let second = bench(&directory, &format!("{run} --stored first/results.json --python absent"));
    assert!(second.succeeded, "{}{}", second.table, second.messages);
    for table in [first.table, second.table] {
        assert!(cells(&table, "assemble").contains(&"NumPy"), "{table}");
        assert!(table.contains("- libCEED on bp1_3: FileNotFoundError: --libceed"), "{table}");
        assert!(!table.contains("WRONG"), "{table}");
    }
}

#[test]
fn a_file_is_timed_at_the_sizes_in_its_comments() {
    let directory = TempDir::new().unwrap();
    let text = "// sizes: n = 100, m = 2 * n\n// flops: m
        kernel Pick(scale: f64, a: [f64; n], ix: [i16; m]) -> (out: [f64; m]);
        domain { [i]: 0 <= i < m };
        out[i] = scale * a[ix[i]];";
    fs::write(directory.path().join("pick.kernel"), format!("// fill: ix = h % n\n{text}"))
        .unwrap();
    fs::write(directory.path().join("unfilled.kernel"), text).unwrap();
    let stray = format!("// fill: ix = h % 5000\n{text}");
    fs::write(directory.path().join("stray.kernel"), stray.replace("n = 100", "n = 5000")).unwrap();
    let outcome = bench(&directory, "time stray.kernel --backends host --scale 0.0001 --tflops 1");
    assert!(outcome.messages.contains("stray is not checked at small sizes: the reference faults"));
    assert!(outcome.table.contains("at small sizes: stray."), "{}", outcome.table);
    let arguments =
        "time pick.kernel unfilled.kernel --sizes n=50 --backends host --scale 0.0001 --tflops 1";
    let outcome = bench(&directory, arguments);
    assert!(outcome.table.contains("on unfilled: `ix` is not real"), "{}", outcome.table);
    let row = &rows(&directory)[0];
    assert_eq!(row["case"]["bytes"], 50 * 8 + 100 * (2 + 8));
    assert!(row["outcome"]["Ok"]["seconds"][0].as_f64().unwrap() > 0.0);
}

/// Those of the first line that starts with this one.
fn cells<'a>(table: &'a str, first: &str) -> Vec<&'a str> {
    let lines =
        table.lines().map(|line| line.split('|').skip(1).map(str::trim).collect::<Vec<_>>());
    lines
        .into_iter()
        .find(|cells| cells.first() == Some(&first))
        .unwrap_or_else(|| panic!("{table}"))
}

/// Writes results whose rows have a workload, its flops, a family, seconds and a digest.
fn store(directory: &TempDir, name: &str, rows: &[(&str, u32, &str, f64, f64)]) {
    let rows = rows.iter().map(|(workload, flops, family, seconds, value)| {
        json!({
            "case": { "workload": workload, "suite": "main", "sizes": {}, "ragged": false,
                      "ty": "F32", "bytes": 2_000_000, "flops": flops },
            "family": family, "label": "", "api": (*family == "automatic").then_some("host"),
            "outcome": { "Ok": { "seconds": [seconds], "digest": [[1, value]] } },
        })
    });
    let results = json!({
        "version": 2, "device": "A <&> B", "bytes_per_second": [1e9],
        "flops_per_second": { "F32": 1e3 }, "versions": {}, "rows": rows.collect::<Value>(),
    });
    fs::write(directory.path().join(name), results.to_string()).unwrap();
}

#[test]
fn the_floor_is_the_longer_of_moving_and_computing() {
    let directory = TempDir::new().unwrap();
    let rows = [
        ("moves", 1, "loopy", 0.008, 0.0),
        ("moves", 1, "loopy", 0.004, 0.0),
        ("computes", 6, "loopy", 0.008, 0.0),
    ];
    store(&directory, "in.json", &rows);
    let table = bench(&directory, "report in.json --out .").table;
    assert_eq!(cells(&table, "moves")[1..3], ["2.00", "50.0%"]);
    assert_eq!(cells(&table, "computes")[1..3], ["6.00", "75.0%"]);
    let chart = fs::read_to_string(directory.path().join("chart.svg")).unwrap();
    assert!(chart.contains("A &lt;&amp;&gt; B"));
}

#[test]
fn a_share_is_the_best_confirmed_peer_over_us() {
    let directory = TempDir::new().unwrap();
    let rows = [
        ("a", 0, "automatic", 0.010, 0.5),
        ("a", 0, "jax", 0.001, 0.51),
        ("a", 0, "torch", 0.020, 0.5001),
        ("a", 0, "numpy", 0.030, 0.5),
        ("b", 0, "automatic", 0.008, 0.5),
        ("b", 0, "numpy", 0.001, 0.5),
        ("c", 0, "automatic", 0.001, 0.5),
        ("c", 0, "numpy", 0.001, 0.6),
    ];
    store(&directory, "in.json", &rows);
    let table = bench(&directory, "report in.json").table;
    assert_eq!(cells(&table, "a")[1..5], ["10.0", "20.0", "PyTorch", "2.0"]);
    assert_eq!(cells(&table, "Automatic, host")[2..7], ["2 of 3", "0.500", "0.12 (b)", "1", "1"]);
    assert!(table.contains("- JAX on a: WRONG") && table.contains("host on c: WRONG"), "{table}");
}

#[test]
fn runs_merge_to_their_median_and_compare() {
    let directory = TempDir::new().unwrap();
    for (name, seconds) in [("a.json", 0.009), ("b.json", 0.002), ("c.json", 0.004)] {
        store(&directory, name, &[("moves", 0, "automatic", seconds, 0.0)]);
    }
    assert_eq!(
        cells(&bench(&directory, "report a.json b.json c.json --out .").table, "moves")[2],
        "50.0%"
    );
    assert_eq!(cells(&bench(&directory, "compare a.json results.json").table, "moves")[1], "2.250");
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

#[test]
fn host_times_each_part() {
    let directory = TempDir::new().unwrap();
    for (part, words) in [
        ("borrowed", "z = a x + y"),
        ("specialised --orders 1", "From the cache, ms"),
        ("tuning --workloads triad --seconds 0.5", "Of 1, the geometric mean is"),
        ("library --workloads jacobi2d", "Of 1, the geometric mean is"),
    ] {
        let outcome = bench(&directory, &format!("host {part} --backends host --scale 0.00001"));
        assert!(outcome.succeeded && outcome.table.contains(words), "{}", outcome.messages);
    }
}
