#![deny(warnings)]

kernel_runtime::kernel! {
    kernel Scale(a: [f32; n, 64]) -> (out: [f32; n, 64]);
    domain { [i, j]: 0 <= i < n and 0 <= j < 64 };
    out[i, j] = 2.0 * a[i, j];
    transforms gpu {
        split_iname(i, 128, outer_tag = g.0, inner_tag = l.0);
    }
}

fn main() {}
