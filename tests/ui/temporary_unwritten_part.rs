kernel_runtime::kernel! {
    kernel K(a: [f32; 8]) -> (out: [f32; 8]);
    domain { [i, j]: 0 <= i < 8 and 0 <= j < 4 };
    let half[j] = a[j];
    out[i] = half[i];
}

fn main() {}
