kernel_runtime::kernel! {
    kernel Add(a: [f32; n], b: [f32; n]) -> (c: [f32; n]);
    domain { [i]: 0 <= i < n };
    c[i] = a[i] + b[i];

    kernel K(a: [f32; n], b: [f32; m]) -> (c: [f32; n]);
    c = Add(a, b);
}

fn main() {}
