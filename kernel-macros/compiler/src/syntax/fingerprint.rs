//! A name for a kernel's text, by which a tuning file's entry is known to be stale.
//!
//! Files hold it, so it depends on the tokens alone, and not on what a release makes of them.

use super::ast::Kernel;
use super::tokens::Token;
use crate::tuning_file::digest;
use std::collections::BTreeMap;

/// The words of each kernel and declaration, under its name.
type Items<'t> = BTreeMap<&'t str, Vec<String>>;

/// It covers the kernel and each item that it names, however indirectly, without comments.
pub fn set_fingerprints(tokens: &[Token], kernels: &mut [Kernel]) {
    let items = items(tokens);
    for kernel in kernels {
        let mut names = vec![kernel.name.text.as_str()];
        let mut words = Vec::new();
        let mut next = 0;
        while let Some(name) = names.get(next) {
            next += 1;
            for word in items.get(name).into_iter().flatten().map(String::as_str) {
                words.push(word);
                if items.contains_key(word) && !names.contains(&word) {
                    names.push(word);
                }
            }
        }
        words.extend(kernel.algebraic.then_some("algebraic"));
        words.extend(kernel.tf32.then_some("tf32"));
        kernel.fitting.fingerprint = digest(words);
    }
}

fn items(tokens: &[Token]) -> Items<'_> {
    let word = |at: usize| match tokens.get(at) {
        Some(Token::Word(word) | Token::Raw(word)) => word.as_str(),
        _ => "",
    };
    let after = |at: usize| match tokens.get(at) {
        Some(Token::Open(_, close)) => close + 1,
        _ => at + 1,
    };
    let opens =
        |at: usize, bracket| matches!(tokens.get(at), Some(Token::Open(c, _)) if *c == bracket);
    let (mut items, mut kernel, mut declared, mut at) = (Items::new(), "", None, 0);
    while let Some(token) = tokens.get(at) {
        match word(at) {
            _ if *token == Token::Punct('#') && opens(at + 1, '[') => {
                at = after(at + 1);
                continue;
            }
            "pub" => {
                at = if opens(at + 1, '(') { after(at + 1) } else { at + 1 };
                continue;
            }
            _ if word(at + 1).is_empty() => {}
            "kernel" => (kernel, declared) = (word(at + 1), None),
            "const" | "fn" | "struct" | "use" => declared = Some(word(at + 1)),
            _ => {}
        }
        let words = items.entry(declared.unwrap_or(kernel)).or_default();
        let (mut inner, end) = (at, after(at));
        while inner < end {
            if tokens[inner] == Token::Punct('#') && word(inner + 2) == "doc" {
                inner = after(inner + 1);
                continue;
            }
            words.extend(match &tokens[inner] {
                Token::Word(text) | Token::Raw(text) | Token::Literal(text) => Some(text.clone()),
                Token::Punct(';') if inner == at => None,
                Token::Punct(c) | Token::Open(c, _) | Token::Close(c) => Some(c.to_string()),
                Token::Edge => None,
            });
            inner += 1;
        }
        if *token == Token::Punct(';') || opens(at, '{') {
            declared = None;
        }
        at = end;
    }
    items
}
