kernel_runtime::kernel! {
    kernel K(v: [f32x4; n]) -> (out: [i64; n]);
    domain { [i]: 0 <= i < n };
    out[i] = v[i] as i64;
}

fn main() {}
