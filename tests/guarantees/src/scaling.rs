//! Measures how the compiler's processor time grows with the number of statements.

use cpu_time::ProcessTime;
use kernel_compiler::pipeline::{Compiled, compile_text};

const SPLIT: &str = "transforms { split_iname(i, 64, outer_tag = g.0, inner_tag = l.0); }";
const DOMAIN: &str = "domain { [i]: 0 <= i < n };";

fn list(count: usize, each: impl Fn(usize) -> String) -> String {
    (0..count).map(each).collect()
}

/// Each family's name, its kernel with `count` statements, and a block for it.
fn families(count: usize) -> [(&'static str, String, &'static str); 5] {
    let vectors = format!("kernel K(a: [f32; n]) -> (b: [f32; n]); {DOMAIN}");
    let copies = format!(
        "kernel K(a: [i32; {count}, 2, 2]) -> (b: [i32; {count}, 2, 2]); {}",
        list(count, |k| format!(
            "domain {{ [i{k}, j{k}]: 0 <= i{k}, j{k} < 2 }}; b[{k}, i{k}, j{k}] = a[{k}, i{k}, j{k}];"
        ))
    );
    let arrays = format!(
        "kernel K({}) -> ({}); {DOMAIN} {}",
        list(count, |k| format!("a{k}: [f32; n],")),
        list(count, |k| format!("b{k}: [f32; n],")),
        list(count, |k| format!("b{k}[i] = a{k}[i];"))
    );
    let rows = format!(
        "kernel K(a: [f32; {count}, n]) -> (b: [f32; {count}, n]); {DOMAIN} {}",
        list(count, |k| format!("b[{k}, i] = a[{k}, i];"))
    );
    let steps = list(count, |k| format!("let t{} = t{k} * a[i] + 1.0;", k + 1));
    let updates = list(count, |k| format!("b[i] = b[i] * a[i] + {k}.0;"));
    [
        ("2×2 copies", copies, "transforms {}"),
        ("an array each", arrays, SPLIT),
        ("a row each", rows, SPLIT),
        (
            "a chain of temporaries",
            format!("{vectors} let t0 = a[i]; {steps} b[i] = t{count};"),
            SPLIT,
        ),
        ("updates of one array", format!("{vectors} {updates}"), SPLIT),
    ]
}

fn compile(text: &str) -> Vec<Compiled> {
    compile_text(text).unwrap_or_else(|errors| panic!("{}", errors[0].message))
}

/// The least of three runs.
fn seconds(text: &str) -> f64 {
    let once = |()| {
        let start = ProcessTime::now();
        compile(text);
        start.elapsed().as_secs_f64()
    };
    [(); 3].map(once).into_iter().fold(f64::INFINITY, f64::min)
}

/// The kernel with the scripts that the automatic scheduler makes its defaults.
fn pasted(text: &str) -> String {
    let variants = &compile(text)[0].spec.variants;
    let [gpu, cpu] = [false, true].map(|on_cpu| {
        &variants.iter().find(|each| each.is_for(on_cpu)).expect("a schedule").script
    });
    format!("{text} transforms gpu {{ {gpu} }} transforms cpu {{ {cpu} }}")
}

fn main() {
    println!("| Statements | Schedule | 50 | 500 | Ratio |\n|---|---|---|---|---|");
    for ((name, short, block), (_, long, _)) in families(50).into_iter().zip(families(500)) {
        let texts = [&short, &long];
        for (schedule, texts) in [
            ("plain", texts.map(|text| format!("{text} {block}"))),
            ("pasted", texts.map(|text| pasted(text))),
            ("automatic", texts.map(String::clone)),
        ] {
            let [short, long] = texts.map(|text| seconds(&text));
            println!("| {name} | {schedule} | {short:.3} s | {long:.2} s | {:.0} |", long / short);
        }
    }
    let unrolled = seconds(
        "kernel K(a: [f32; 12, 12], b: [f32; 12, 12]) -> (c: [f32; 12, 12]);
         domain { [i, j, k]: 0 <= i, j, k < 12 };
         c[i, j] = sum(k, a[i, k] * b[k, j]);
         transforms { tag_inames(i: unr, j: unr, k: unr); }",
    );
    println!("\nA 12³ product, fully unrolled: {unrolled:.3} s");
}
