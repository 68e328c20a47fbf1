kernel_runtime::kernel! {
    kernel K(to: [i32; n]) -> (out: [f32; n]);
    domain { [i]: 0 <= i < n };
    unique atomic out[to[i]] += 1;
}

fn main() {}
