kernel_runtime::kernel! {
    pub struct Node { weight: f64, children: [Node; 2] }

    kernel Weigh(tree: [Node; n]) -> (total: f64);
    domain { [i]: 0 <= i < n };
    total = sum(i, tree[i].weight);
}

fn main() {
    let _ = Node { weight: 1.0 };
}
