//! The Rust round a macro call, which the macro can only read from its file.

use proc_macro2::{Span, TokenStream, TokenTree};

/// Whether the file of `span` defines or imports a constant `name` where `kernel` would see it.
/// Text that comes from no file, and glob imports from other files, have none to find.
pub fn has_rust_constant(span: Span, kernel: &str, name: &str) -> bool {
    let file = span.local_file().filter(|path| path.extension().is_some_and(|end| end == "rs"));
    let text = file.and_then(|path| std::fs::read_to_string(path).ok());
    text.is_some_and(|text| is_in_scope(&text, kernel, name))
}

fn is_in_scope(text: &str, kernel: &str, name: &str) -> bool {
    // Reading tokens is slow, and few files get past this.
    let may_bind = |item: &str| {
        let words = Vec::from_iter(item.split(|c: char| !c.is_alphanumeric() && c != '_'));
        let at = words.iter().position(|word| ["const", "use"].contains(word));
        at.is_some_and(|at| words[at..].contains(&name))
    };
    text.split(';').any(may_bind)
        && text.parse().is_ok_and(|tokens| search(tokens, kernel, name, false) == Some(true))
}

/// `None` if the kernel is not among the tokens.
fn search(tokens: TokenStream, kernel: &str, name: &str, outside: bool) -> Option<bool> {
    let trees = Vec::from_iter(tokens);
    let words = Vec::from_iter(trees.iter().map(|tree| match tree {
        TokenTree::Group(_) => String::new(),
        word => word.to_string(),
    }));
    if words.windows(2).any(|pair| pair == ["kernel", kernel]) {
        return Some(outside);
    }
    let binds = |at: usize| match words[at].as_str() {
        // A function's `<const N: usize>` is no item.
        "const" if at == 0 || !["<", ","].contains(&&*words[at - 1]) => {
            words.get(at + 1).is_some_and(|word| word == name)
        }
        "use" => {
            imports(trees[at..].iter().take_while(|tree| tree.to_string() != ";").cloned(), name)
        }
        _ => false,
    };
    let here = outside || (0..words.len()).any(binds);
    trees.iter().enumerate().find_map(|(at, tree)| {
        let TokenTree::Group(group) = tree else { return None };
        let is_module = at >= 2 && words[at - 2] == "mod";
        let sees_out = !is_module || group.to_string().replace(' ', "").contains("usesuper::*");
        search(group.stream(), kernel, name, here && sees_out)
    })
}

/// Whether a path of a `use` item ends in `name`.
fn imports(trees: impl IntoIterator<Item = TokenTree>, name: &str) -> bool {
    let trees = Vec::from_iter(trees);
    let paths = trees.split(|tree| matches!(tree, TokenTree::Punct(mark) if mark.as_char() == ','));
    paths.filter_map(<[_]>::last).any(|end| match end {
        TokenTree::Group(group) => imports(group.stream(), name),
        word => word.to_string() == name,
    })
}

#[cfg(test)]
mod tests {
    use super::is_in_scope;

    #[test]
    fn a_constant_counts_only_where_the_kernel_would_see_it() {
        let cases = [
            ("const N: usize = 8; @", true),
            ("@ pub(crate) const N: usize = 8;", true),
            ("fn main() { const N: usize = 8; @ }", true),
            ("use crate::sizes::{M, inner::N}; @", true),
            ("use sizes::M as N; @", true),
            ("const N: usize = 8; mod inner { use super::*; @ }", true),
            ("const N: usize = 8; mod inner { @ }", false),
            ("fn other() { const N: usize = 8; } @", false),
            ("fn other<const N: usize>() {} @", false),
            ("use sizes::N as M; @", false),
            ("// const N: usize = 8;\n@", false),
            ("kernel! { const N = 8; kernel Other(a: [f32; N]); } @", false),
        ];
        for (text, expected) in cases {
            let text = text.replace('@', "kernel! { kernel Own(a: [f32; N]); }");
            assert_eq!(is_in_scope(&text, "Own", "N"), expected, "{text}");
        }
    }
}
