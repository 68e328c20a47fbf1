kernel_runtime::kernel! {
    kernel Scale(a: [f32; n]) -> (out: [f32; n]);
    domain { [i]: 0 <= i < n };
    out[i] = 2.0 * a[i];
    transforms gpu {
        split_iname(j, 128, outer_tag = g.0, inner_tag = l.0);
    }
    transforms cpu {
        split_iname(i, 8, inner_tag = vector);
    }
}

fn main() {}
