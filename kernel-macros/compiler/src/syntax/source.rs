//! The macro's tokens as text, and that text or a user's as tokens.

use crate::limits;
use proc_macro2::{Delimiter, Group, Spacing, TokenStream, TokenTree};

/// With parentheses, stands for a `macro_rules!` fragment, whose brackets have no spelling.
const FRAGMENT: &str = "__kernel_fragment";

/// A mistake in a text, at a line counted from 1 and a column counted from 0.
pub struct Unreadable {
    pub message: String,
    pub at: (usize, usize),
}

/// The tokens must be within the limit on nesting.
pub fn spell(tokens: TokenStream, text: &mut String) {
    for tree in tokens {
        match &tree {
            TokenTree::Group(group) => {
                let (open, close) = match group.delimiter() {
                    Delimiter::Parenthesis => ("(", ')'),
                    Delimiter::Bracket => ("[", ']'),
                    Delimiter::Brace => ("{", '}'),
                    Delimiter::None => {
                        *text += FRAGMENT;
                        ("(", ')')
                    }
                };
                *text += open;
                spell(group.stream(), text);
                text.push(close);
            }
            // Other pairs may stand for different things when they touch, as `/` and `*` do.
            TokenTree::Punct(mark) if mark.spacing() == Spacing::Joint => {
                text.push(mark.as_char());
                if ":'".contains(mark.as_char()) {
                    continue;
                }
            }
            other => match other.to_string().as_str() {
                "$crate" => *text += "crate",
                word => *text += word,
            },
        }
        text.push(' ');
    }
}

pub fn tokens(text: &str) -> Result<TokenStream, Unreadable> {
    let tokens: TokenStream = text.parse().map_err(|error: proc_macro2::LexError| {
        let message = "this has an unclosed bracket, string or comment, or a stray character";
        unreadable(message.to_owned(), error.span())
    })?;
    with_fragments(tokens, 0)
}

fn unreadable(message: String, span: proc_macro2::Span) -> Unreadable {
    Unreadable { message, at: (span.start().line, span.start().column) }
}

fn with_fragments(tokens: TokenStream, depth: usize) -> Result<TokenStream, Unreadable> {
    let mut trees: Vec<TokenTree> = Vec::new();
    for tree in tokens {
        let TokenTree::Group(group) = tree else {
            trees.push(tree);
            continue;
        };
        if depth >= limits::NESTING {
            return Err(unreadable(
                super::parser::too_nested(Default::default()).message,
                group.span(),
            ));
        }
        let mark = trees.pop_if(|last| matches!(last, TokenTree::Ident(name) if name == FRAGMENT));
        let delimiter = if mark.is_some() { Delimiter::None } else { group.delimiter() };
        let mut rebuilt = Group::new(delimiter, with_fragments(group.stream(), depth + 1)?);
        rebuilt.set_span(group.span());
        trees.push(rebuilt.into());
    }
    Ok(trees.into_iter().collect())
}
