kernel_runtime::kernel! {
    kernel K(a: [f32; n]) -> (out: [f32; n]);
    domain { [i]: 0 <= i < n };
    #include "absent.h"
    out[i] = a[i];
}

fn main() {}
