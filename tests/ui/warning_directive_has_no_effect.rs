#![deny(warnings)]

kernel_runtime::kernel! {
    kernel Scale(a: [f32; n]) -> (out: [f32; n]);
    domain { [i]: 0 <= i < n };
    out[i] = 2.0 * a[i];
    transforms {
        split_iname(i, 128, outer_tag = g.0, inner_tag = l.0);
        tag_inames(i_inner: l.0);
    }
}

fn main() {}
