//! One pass of a radix sort, by eight bits, for a GPU.
//!
//! A group sorts its tile in local memory, four bits at a time, so that it stores in runs.

use crate::kernel;

macro_rules! passes {
    ($count:ident, $scatter:ident, $key:ident, $each:literal) => {
        kernel! {
            // A work item counts its keys in four bits for each digit, so it has at most 15.
            const EACH = $each;
            const TILE = 256 * EACH;
            fn ordered(key, sign, rest) { key ^ sign ^ if key & sign != 0 { rest } else { 0 } }

            pub kernel $count(keys: [$key; n], shift: u32, sign: $key, rest: $key)
                -> (counts: [u32; (n + TILE - 1) / TILE, 256]);
            domain { [g, p, e]: 0 <= g and TILE * g < n and 0 <= p < TILE and 0 <= e < 256 };
            for g {
                let count[e]: u32 = 0;
                if TILE * g + p < n {
                    atomic count[(ordered(keys[TILE * g + p], sign, rest) >> shift) as u8] += 1;
                }
                counts[g, e] = count[e];
            }
            transforms { tag_inames(g: g.0, e: l.0, p: l.auto); }

            pub kernel $scatter<PAIRS in [0, 1]>(
                keys: [$key; n],
                values: [u32; PAIRS * n],
                starts: [u32; (n + TILE - 1) / TILE, 256],
                shift: u32,
                sign: $key,
                rest: $key,
                sorted_keys: mut [$key; n],
                sorted_values: mut [u32; PAIRS * n],
            );
            domain { [g, half, t, p]: 0 <= g and TILE * g < n and 0 <= half < 2 };
            domain { : 0 <= t < 256 and 0 <= p < TILE };
            domain { [c, d, r, s]: 0 <= c < EACH and 0 <= d < 8 and 0 <= r < 16 and 1 <= s < 16 };
            digit(key) := (key >> shift) as u8;
            nibble(key) := (key >> (shift + 4 * half as u32)) as u32 & 15;
            for g {
                let key[p] = if TILE * g + p < n { ordered(keys[TILE * g + p], sign, rest) } else { $key::MAX };
                let value[p] = if PAIRS == 1 && TILE * g + p < n { values[TILE * g + p] } else { 0 };
                let start[t] = starts[g, t];
                for half {
                    let (own[t, c], carried[t, c], rank[t, c]: u32) =
                        (key[EACH * t + c], if PAIRS == 1 { value[EACH * t + c] } else { 0 }, 0);
                    let seen[t]: u64 = 0;
                    rank[t, c], seen[t] = (
                        (seen[t] >> 4 * nibble(own[t, c])) as u32 & 15,
                        seen[t] + (1u64 << 4 * nibble(own[t, c])),
                    );

                    // The counts in order of nibble and then of work item, two to a word.
                    let before[32 * d + t / 8, t % 8] =
                        (seen[t] >> 4 * d) as u32 & 15 | ((seen[t] >> 4 * d + 32) as u32 & 15) << 16;
                    let rows[t / 16, t % 16] = sum(d, before[t, d]);
                    rows[r, s] += rows[r, s - 1];
                    let blocks[r] = rows[r, 15];
                    blocks[s] += blocks[s - 1];
                    let so_far[t] = (blocks[15] << 16)
                        + if t >= 16 { blocks[t / 16 - 1] } else { 0 }
                        + if t % 16 > 0 { rows[t / 16, t % 16 - 1] } else { 0 };
                    before[t, d], so_far[t] = (so_far[t], so_far[t] + before[t, d]);

                    let nib = nibble(own[t, c]);
                    let place = rank[t, c] + (before[32 * (nib & 7) + (t / 8) as u32, t % 8] >> 2 * (nib & 8) & 0xffff);
                    unique key[place] = own[t, c];
                    if PAIRS == 1 { unique value[place] = carried[t, c]; }
                }
                if p == 0 || digit(key[p]) != digit(key[p - 1]) {
                    unique start[digit(key[p])] -= p as u32;
                }
                if TILE * g + p < n {
                    let to = start[digit(key[p])] + p as u32;
                    let plain = key[p] ^ sign;
                    unique sorted_keys[to] = plain ^ if plain & sign != 0 { rest } else { 0 };
                    if PAIRS == 1 { unique sorted_values[to] = value[p]; }
                }
            }
            transforms {
                tag_inames(g: g.0, t: l.0, p: l.auto, r: l.auto, c: unr, d: unr, s: unr);
            }
        }
    };
}

passes!(Count32, Scatter32, u32, 15);
passes!(Count64, Scatter64, u64, 11);
