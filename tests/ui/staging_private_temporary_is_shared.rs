kernel_runtime::kernel! {
    kernel Reverse(a: [f32; 8]) -> (out: [f32; 8]);
    domain { [i]: 0 <= i < 8 };
    let t[i] = a[i];
    out[i] = t[7 - i];
    transforms {
        tag_inames(i: l.0);
        set_temporary_address_space(t, private);
    }
}

fn main() {}
