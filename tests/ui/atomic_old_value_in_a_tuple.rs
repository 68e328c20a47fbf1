kernel_runtime::kernel! {
    kernel K(cell: [i32; n]) -> (count: [i32; n]);
    domain { [i]: 0 <= i < n };
    let (slot, other) = atomic count[cell[i]] += 1;
}

fn main() {}
