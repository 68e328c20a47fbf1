//! Mutations that keep brackets balanced, since most changes of bytes never get past the lexer.

use fastrand::Rng;
use std::ops::Range;

/// Words that can stand for others of their own row.
const WORDS: [&str; 9] = [
    "0 1 2 3 -1 8 64 0.5 1e30 1j 255u8 4294967296 9223372036854775807 18446744073709551615 true",
    "bool i8 u8 i16 i32 u32 i64 u64 usize f16 bf16 f32 f64 c32 c64 f32x4 u32x4 u32x2 i64x3 NAN PI",
    "sum product reduce_min reduce_max argmin argmax any all einsum reduce",
    "min max clamp abs floor ceil pow sqrt fma dot conj real imag arg complex isnan isfinite \
     div_floor mod_floor bessel_jn philox4x32 philox4x32_f32 threefry4x32_f64",
    "+ - * / % & | ^ << >> && || < <= > >= == != = += := , ; : as and or mod",
    "let for if else atomic gbarrier assume domain const fn extern mut constant exists not kernel \
     while break unique struct",
    "vjp jvp batch",
    "s0 s3 re im MAX MIN _",
    "i j k n",
];

/// `@` stands for the piece that is wrapped, and `?` for any other.
const WRAPPERS: [&str; 14] = [
    "(@ + ?)",
    "(@ * ?)",
    "(@ / ?)",
    "(@ < ?)",
    "(@ && ?)",
    "(-@)",
    "(!@)",
    "(@ as ?)",
    "?(@)",
    "?(?, @)",
    "?[@]",
    "(@, ?)",
    "@.?",
    "if ? { @ } else { ? }",
];

/// The tokens, the bracketed groups with any name before them, and the statements.
fn pieces(text: &str) -> [Vec<Range<usize>>; 3] {
    let [mut tokens, mut groups, mut statements] = [const { Vec::<Range<usize>>::new() }; 3];
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let (mut open, mut statement, mut previous) = (Vec::new(), 0, ' ');
    for (at, c) in text.char_indices() {
        let end = at + c.len_utf8();
        match (c, tokens.last_mut()) {
            ('(' | '[', Some(name)) if is_word(previous) => open.push(name.start),
            ('(' | '[' | '{', _) => open.push(at),
            (')' | ']' | '}', _) => groups.extend(open.pop().map(|start| start..end)),
            (_, Some(word)) if is_word(c) && is_word(previous) => word.end = end,
            _ if !c.is_whitespace() => tokens.push(at..end),
            _ => {}
        }
        if c == ';' && open.is_empty() {
            statements.push(std::mem::replace(&mut statement, end)..end);
        }
        previous = c;
    }
    [tokens, groups, statements]
}

pub fn mutate(text: &str, seed: u32) -> Option<String> {
    let rng = &mut Rng::with_seed(seed.into());
    let [tokens, groups, statements] = pieces(text);
    let words =
        tokens.iter().filter(|token| text[token.start..].starts_with(char::is_alphanumeric));
    let operands: Vec<Range<usize>> = words.chain(&groups).cloned().collect();
    let pick = |rng: &mut Rng, pieces: &[Range<usize>]| rng.choice(pieces).cloned();
    let word = |rng: &mut Rng, row: &'static str| rng.choice(row.split(' ').collect::<Vec<_>>());
    let operand = |rng: &mut Rng| match rng.choice(WORDS[..4].iter()).filter(|_| rng.u8(..3) == 0) {
        Some(row) => word(rng, row),
        None => pick(rng, &operands).map(|piece| &text[piece]),
    };
    let (place, new) = match rng.u8(..8) {
        0..2 => {
            let token = pick(rng, &tokens)?;
            let own =
                WORDS.iter().find(|row| row.split(' ').any(|word| word == &text[token.clone()]));
            let row = own.or(rng.choice(WORDS.iter()))?;
            (token, word(rng, row)?.to_owned())
        }
        2..4 => (pick(rng, &operands)?, operand(rng)?.to_owned()),
        4..6 => {
            let piece = pick(rng, &operands)?;
            let wrapper = rng.choice(WRAPPERS)?.replacen('?', operand(rng)?, 1);
            (piece.clone(), wrapper.replace('?', operand(rng)?).replace('@', &text[piece]))
        }
        _ => {
            let (piece, other) = (pick(rng, &statements)?, &text[pick(rng, &statements)?]);
            let own = &text[piece.clone()];
            let new = match rng.u8(..4) {
                0 => String::new(),
                1 => format!("{own}{other}"),
                2 => format!(" for {} {{{own}{other}}}", operand(rng)?),
                _ => format!(" if {} {{{own}}} else {{{other}}}", operand(rng)?),
            };
            (piece, new)
        }
    };
    Some([&text[..place.start], &new, &text[place.end..]].concat())
}
