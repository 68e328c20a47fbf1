kernel_runtime::kernel! {
    kernel K(ix: [u32; n]) -> (valid: [bool; n]);
    domain { [i]: 0 <= i < n };
    valid[i] = ix[i] != -1;
}

fn main() {}
