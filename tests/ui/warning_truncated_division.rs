#![deny(warnings)]

kernel_runtime::kernel! {
    pub kernel Energy(v: [f32; n]) -> (e: [f32; n]);
    domain { [i]: 0 <= i < n };
    e[i] = 1 / 2 * v[i] * v[i];
}

fn main() {}
