//! The counter-based generators Philox 4x32-10 and Threefry 4x32-20.

pub fn philox(mut counter: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let first = u64::from(counter[0]) * 0xD251_1F53;
        let second = u64::from(counter[2]) * 0xCD9E_8D57;
        counter = [
            (second >> 32) as u32 ^ counter[1] ^ key[0],
            second as u32,
            (first >> 32) as u32 ^ counter[3] ^ key[1],
            first as u32,
        ];
        key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
    }
    counter
}

pub fn threefry(counter: [u32; 4], key: [u32; 4]) -> [u32; 4] {
    const ROTATIONS: [[u32; 2]; 8] =
        [[10, 26], [11, 21], [13, 27], [23, 5], [6, 20], [17, 11], [25, 10], [18, 20]];
    let parity = key.iter().fold(0x1BD1_1BDA, |parity, word| parity ^ word);
    let schedule = [key[0], key[1], key[2], key[3], parity];
    let inject = |state: &mut [u32; 4], count: usize| {
        for (at, word) in state.iter_mut().enumerate() {
            *word = word.wrapping_add(schedule[(count + at) % 5]);
        }
        state[3] = state[3].wrapping_add(count as u32);
    };
    let mut state = counter;
    inject(&mut state, 0);
    for round in 0..20 {
        let pairs = if round % 2 == 0 { [(0, 1), (2, 3)] } else { [(0, 3), (2, 1)] };
        for ((sum, mixed), rotation) in pairs.into_iter().zip(ROTATIONS[round % 8]) {
            state[sum] = state[sum].wrapping_add(state[mixed]);
            state[mixed] = state[mixed].rotate_left(rotation) ^ state[sum];
        }
        if round % 4 == 3 {
            inject(&mut state, round / 4 + 1);
        }
    }
    state
}

#[cfg(test)]
mod tests {
    use super::*;

    // The inputs and answers are Random123's published known-answer vectors.
    const PI: [u32; 4] = [0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344];

    #[test]
    fn philox_gives_the_known_answers() {
        assert_eq!(philox([0; 4], [0; 2]), [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]);
        assert_eq!(philox([!0; 4], [!0; 2]), [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]);
        let key = [0xa4093822, 0x299f31d0];
        assert_eq!(philox(PI, key), [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1]);
    }

    #[test]
    fn threefry_gives_the_known_answers() {
        assert_eq!(threefry([0; 4], [0; 4]), [0x9c6ca96a, 0xe17eae66, 0xfc10ecd4, 0x5256a7d8]);
        assert_eq!(threefry([!0; 4], [!0; 4]), [0x2a881696, 0x57012287, 0xf6c7446e, 0xa16a6732]);
        let key = [0xa4093822, 0x299f31d0, 0x082efa98, 0xec4e6c89];
        assert_eq!(threefry(PI, key), [0x59cd1dbb, 0xb8879579, 0x86b5d00c, 0xac8b6d84]);
    }
}
