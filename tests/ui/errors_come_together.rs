kernel_runtime::kernel! {
    kernel K(a: [f32; n]) -> (out: [f32; n]);
    domain { [i]: 0 <= i < n };
    let scale = 2.0 *;
    out[i] = scale * a[i];
    out[i] += b[i];
    out[i] += a[i + 1];
}

fn main() {}
