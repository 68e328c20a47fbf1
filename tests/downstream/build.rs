//! Writes a kernel with 900 arrays, and a function that launches it.

fn main() {
    let list = |each: fn(usize) -> String| (0..300).map(each).collect::<String>();
    let inputs = list(|n| format!("a{n}: [i32; n], b{n}: [i32; n],"));
    let outputs = list(|n| format!("c{n}: [i32; n],"));
    let statements = list(|n| format!("c{n}[i] = a{n}[i] - b{n}[i];"));
    let arguments = list(|n| format!("&a[{n}], &b[{n}],"));
    let results = list(|n| format!("c.{n},"));
    let code = format!(
        "kernel! {{
            kernel Many({inputs}) -> ({outputs});
            domain {{ [i]: 0 <= i < n }};
            {statements}
            transforms {{}}
        }}

        fn subtract(queue: &Queue, a: &[Vector], b: &[Vector]) -> Result<Vec<Vector>, Error> {{
            Many::launch(queue, {arguments}).map(|c| vec![{results}])
        }}"
    );
    let directory = std::path::PathBuf::from(std::env::var_os("OUT_DIR").unwrap());
    std::fs::write(directory.join("many.rs"), code).unwrap();
    println!("cargo::rerun-if-changed=build.rs");
}
