kernel_runtime::kernel! {
    kernel Scatter(values: [f32; n], to: [u32; n]) -> (out: [f32; n]);
    domain { [i]: 0 <= i < n };
    out[to[i]] = values[i];
    transforms {
        tag_inames(i: g.0);
    }
}

fn main() {}
