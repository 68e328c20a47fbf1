kernel_runtime::kernel! {
    kernel K(a: [f32; n]) -> (b: [f32; n]);
    domain { [i]: 0 <= i < n };
    if a[i] < 0 { break; }
    b[i] = a[i];
}

fn main() {}
