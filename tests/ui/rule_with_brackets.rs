kernel_runtime::kernel! {
    kernel K(a: [f32; n]) -> (out: [f32; n]);
    domain { [i]: 0 <= i < n };
    twice(p) := 2.0 * a[p];
    out[i] = twice[i];
}

fn main() {}
