kernel_runtime::kernel! {
    kernel K(a: [f32; n]) -> (out: [f32; n]);
    domain { [i]: 0 <= i < n };
    fn first(x: f32) -> f32 { x * a[0] }
    out[i] = first(a[i]);
}

fn main() {}
