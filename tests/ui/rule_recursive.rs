kernel_runtime::kernel! {
    kernel K(a: [f32; n]) -> (out: [f32; n]);
    domain { [i]: 0 <= i < n };
    even(p) := odd(p - 1);
    odd(p) := even(p - 1);
    out[i] = even(i);
}

fn main() {}
