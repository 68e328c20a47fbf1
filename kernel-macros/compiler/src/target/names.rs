//! Gives each symbol a name that nothing else in its scope has, the user's own where it can.
//!
//! Our own names start with `kr_`. One list of reserved words serves all targets, so a variable
//! has the same name in every source.

use crate::code::{Id, Module};
use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

static RESERVED: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    let lines = include_str!("library/reserved.txt").lines().filter(|line| !line.starts_with('#'));
    lines.flat_map(str::split_ascii_whitespace).collect()
});

/// Families of names that a target's headers own.
const RESERVED_STARTS: [&str; 17] = [
    "as_", "atom_", "atomic_", "cl_", "cles_", "CL_", "CLK_", "convert_", "get_", "ISPC_", "make_",
    "M_", "pocl_", "vload", "vstore", "foreach_", "INTTYPE",
];

pub struct Names {
    /// By symbol; empty until it is declared.
    spellings: Vec<String>,
    taken: HashSet<String>,
    /// How many names in scope were made from each stem.
    counts: HashMap<String, usize>,
    /// The stem and spelling of each name in scope, oldest first.
    declared: Vec<(String, String)>,
    scopes: Vec<usize>,
}

impl Names {
    pub fn new(module: &Module) -> Names {
        let mut taken: HashSet<String> = module.foreign.iter().map(|f| f.name.clone()).collect();
        for preamble in &module.preambles {
            let words = preamble.text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
            let macros = words.windows(2).filter(|pair| pair[0] == "define");
            taken.extend(macros.map(|pair| pair[1].to_string()));
        }
        let (counts, declared, scopes) = Default::default();
        Names { spellings: Vec::new(), taken, counts, declared, scopes }
    }

    pub fn of(&self, id: Id) -> &str {
        self.spellings.get(id.0).map_or("", String::as_str)
    }

    pub fn declare(&mut self, id: Id, wanted: &str) -> String {
        let stem = identifier(wanted);
        let count = self.counts.entry(stem.clone()).or_default();
        let spelling = (*count..)
            .map(|n| if n == 0 { stem.clone() } else { format!("{stem}_{}", n + 1) })
            .map(|name| if is_reserved(&name) { name + "_" } else { name })
            .find(|name| !self.taken.contains(name))
            .expect("the candidates never end");
        *count += 1;
        self.taken.insert(spelling.clone());
        self.declared.push((stem, spelling.clone()));
        if self.spellings.len() <= id.0 {
            self.spellings.resize(id.0 + 1, String::new());
        }
        self.spellings[id.0] = spelling.clone();
        spelling
    }

    pub fn open_scope(&mut self) {
        self.scopes.push(self.declared.len());
    }

    pub fn close_scope(&mut self) {
        let start = self.scopes.pop().unwrap_or(0);
        for (stem, spelling) in self.declared.drain(start..) {
            self.taken.remove(&spelling);
            self.counts.entry(stem).and_modify(|count| *count -= 1);
        }
    }
}

/// ASCII that starts with a letter, and not as our own names and macros do.
pub fn identifier(text: &str) -> String {
    let mut name = String::new();
    for c in text.trim_start_matches("r#").chars() {
        match c {
            _ if c.is_ascii_alphanumeric() => name.push(c),
            _ if !c.is_ascii() => name.push_str(&format!("u{:04x}", u32::from(c))),
            _ if name.ends_with('_') => {}
            _ => name.push('_'),
        }
    }
    let is_ours = ["kr_", "KR_", "KERNEL_"].iter().any(|start| name.starts_with(start));
    if is_ours || name == "kr" || !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        name.insert(0, 'v');
    }
    name
}

/// A spelling that no target has taken.
pub fn plain_name(wanted: &str) -> String {
    let name = identifier(wanted);
    if is_reserved(&name) { name + "_" } else { name }
}

/// The name of a function that users call, which changes only if a target certainly has it.
pub fn function_name(wanted: &str) -> String {
    let name = identifier(wanted);
    if RESERVED.contains(name.as_str()) { name + "_" } else { name }
}

/// No target reserves a name that starts with a letter and ends with `_`.
fn is_reserved(name: &str) -> bool {
    if name.len() == 1 || name.ends_with('_') {
        return false;
    }
    // `float4`, `int64` and `double2x2` go with `float`, `int` and `double`; `sinf` with `sin`.
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == 'x');
    let is_like_macro = name.len() > 2
        && name.starts_with(|c: char| c.is_ascii_uppercase())
        && name.bytes().filter(u8::is_ascii_uppercase).count() > 2
        && !name.bytes().any(|byte| byte.is_ascii_lowercase());
    is_like_macro
        || RESERVED.contains(name)
        || RESERVED.contains(stem)
        || name.strip_suffix('f').is_some_and(|double| RESERVED.contains(double))
        || name.len() > 4 && name.ends_with("_t")
        || name.len() > 3 && RESERVED_STARTS.iter().any(|start| name.starts_with(start))
}
