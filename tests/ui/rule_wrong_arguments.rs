kernel_runtime::kernel! {
    kernel K(a: [f32; n]) -> (out: [f32; n]);
    domain { [i]: 0 <= i < n };
    mix(p, weight) := weight * a[p];
    out[i] = mix(i);
}

fn main() {}
