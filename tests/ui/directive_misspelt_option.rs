kernel_runtime::kernel! {
    kernel Scale(a: [f32; n]) -> (out: [f32; n]);
    domain { [i]: 0 <= i < n };
    out[i] = 2.0 * a[i];
    transforms {
        split_iname(i, 128, outer_tags = g.0);
    }
}

fn main() {}
