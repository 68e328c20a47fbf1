kernel_runtime::kernel! {
    kernel K(a: [f32; n]) -> (s: f32);
    domain { [j]: 0 <= j < n };
    s = reduce(j, a[j], 0, plus);
}

fn main() {}
