kernel_runtime::kernel! {
    kernel Scale(a: [f32; n]) -> (out: [f32; n]);
    domain { [i]: 0 <= i < n };
    out[i] = 2.0 * b[i];
    transforms {
        split_inames(i, 128);
        tag_iname(i_outer: g.0);
    }
}

fn main() {}
