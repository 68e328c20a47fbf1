//! The kernels round a sort's passes.

use crate::kernel;

kernel! {
    /// Where each tile's keys with each digit go: after those with smaller digits, and after those of
    /// earlier tiles.
    pub kernel Starts(counts: [u32; tiles, 256]) -> (starts: [u32; tiles, 256]);
    domain { [t, u, all]: 0 <= t < tiles and 0 <= u < t and 0 <= all < tiles };
    domain { [e, f]: 0 <= e < 256 and 0 <= f < e };
    let total[e] = sum(all, counts[all, e]);
    let first[e] = sum(f, total[f]);
    starts[t, e] = first[e] + sum(u, counts[u, e]);

    pub kernel Widen<T in [u8, u16]>(narrow: [T; n]) -> (wide: [u32; n]);
    domain { [i]: 0 <= i < n };
    wide[i] = narrow[i];

    pub kernel Narrow<T in [u8, u16]>(wide: [u32; n]) -> (narrow: [T; n]);
    domain { [i]: 0 <= i < n };
    narrow[i] = wide[i];

    pub kernel Positions(n: usize) -> (position: [u32; n]);
    domain { [i]: 0 <= i < n };
    position[i] = i;

    /// A value is a row of `words`.
    pub kernel Gather<T in [u8, u32]>(values: [T; n, words], from: [u32; n]) -> (moved: [T; n, words]);
    domain { [i, w]: 0 <= i < n and 0 <= w < words };
    moved[i, w] = values[from[i], w];
    transforms { split_iname(i, 256, outer_tag = g.0, inner_tag = l.0); }
}
