//! The questions that a real kernel raises reach isl too. A process has one observer, so this test
//! has a program to itself.

use kernel_compiler::pipeline::compile_text;

#[test]
fn the_questions_of_a_tiled_product_are_compared() {
    isl_oracle::watch();
    let compiled = compile_text(
        "kernel Product(a: [f32; m, l], b: [f32; l, n]) -> (c: [f32; m, n]);
         domain { [i, j, k]: 0 <= i < m and 0 <= j < n and 0 <= k < l };
         c[i, j] = sum(k, a[i, k] * b[k, j]);",
    );
    let tally = isl_oracle::watched();
    assert!(compiled.is_ok() && tally.questions() > 0 && tally.failures() == 0, "{tally}");
}
