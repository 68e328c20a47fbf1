kernel_runtime::kernel! {
    kernel Histogram(b: [u32; n]) -> (h: [u32; 256]);
    domain { [i]: 0 <= i < n };
    h[b[i]] += 1;
    transforms {
        split_iname(i, 128, outer_tag = g.0, inner_tag = l.0);
    }
}

fn main() {}
