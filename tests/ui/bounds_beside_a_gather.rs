kernel_runtime::kernel! {
    kernel K(a: [f32; 8, 8], idx: [i32; 8]) -> (out: [f32; 8]);
    domain { [i]: 0 <= i < 8 };
    out[i] = a[idx[i], i + 100];
}

fn main() {}
