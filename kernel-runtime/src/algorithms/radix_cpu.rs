//! One pass of a radix sort, by eight bits, for a CPU: each core moves a long run of keys in turn.

use crate::kernel;

macro_rules! passes {
    ($count:ident, $scatter:ident, $key:ident) => {
        kernel! {
            const RUN = 262144;
            fn digit(key, shift, sign, rest) {
                ((key ^ sign ^ if key & sign != 0 { rest } else { 0 }) >> shift) as u8
            }

            pub kernel $count(keys: [$key; n], shift: u32, sign: $key, rest: $key)
                -> (counts: [u32; (n + RUN - 1) / RUN, 256]);
            domain { [g, p, e]: 0 <= RUN * g < n and RUN * g <= p < min(RUN * g + RUN, n) and 0 <= e < 256 };
            for g {
                let count[e]: u32 = 0;
                count[digit(keys[p], shift, sign, rest)] += 1;
                counts[g, e] = count[e];
            }
            transforms { tag_inames(g: g.0); }

            pub kernel $scatter<PAIRS in [0, 1]>(
                keys: [$key; n],
                values: [u32; PAIRS * n],
                starts: [u32; (n + RUN - 1) / RUN, 256],
                shift: u32,
                sign: $key,
                rest: $key,
                sorted_keys: mut [$key; n],
                sorted_values: mut [u32; PAIRS * n],
            );
            domain { [g, p, e]: 0 <= RUN * g < n and RUN * g <= p < min(RUN * g + RUN, n) and 0 <= e < 256 };
            for g {
                let next[e] = starts[g, e];
                for p {
                    let own = digit(keys[p], shift, sign, rest);
                    let to = next[own];
                    next[own] = to + 1;
                    unique sorted_keys[to] = keys[p];
                    if PAIRS == 1 { unique sorted_values[to] = values[p]; }
                }
            }
            transforms { tag_inames(g: g.0); }
        }
    };
}

passes!(Count32, Scatter32, u32);
passes!(Count64, Scatter64, u64);
