//! The values of literal tokens.

use super::ast::{Decimal, Expr, ExprKind};
use crate::diagnostics::{Diagnostic, Result};
use kernel_ir::Span;
use syn::Lit;

/// Longer than any number that a type can tell from its neighbours.
const LONGEST_NUMBER: usize = 1100;

pub fn string(token: &str) -> Option<String> {
    if !token.starts_with(['"', 'r']) {
        return None;
    }
    syn::parse_str::<syn::LitStr>(token).ok().map(|literal| literal.value())
}

pub fn literal(token: &str, span: Span) -> Result<Expr> {
    let error = |message: &str| Diagnostic::error(span, message);
    let kind = if let Ok(value) = token.parse() {
        ExprKind::Int(value, String::new())
    } else if let Some(magnitude) = token.strip_prefix('-') {
        ExprKind::Negate(literal(magnitude, span)?.into())
    } else if let Some(text) = string(token) {
        ExprKind::Text(text)
    } else if token.len() > LONGEST_NUMBER {
        return Err(error(&format!(
            "this literal passes the limit of {LONGEST_NUMBER} characters"
        )));
    } else {
        match syn::parse_str::<Lit>(token) {
            Ok(Lit::Int(int)) => match int.base10_digits().parse() {
                Ok(value) => ExprKind::Int(value, int.suffix().to_owned()),
                Err(_) => {
                    return Err(error("this integer does not fit in 64 bits")
                        .help("for a float, write it with a decimal point"));
                }
            },
            Ok(Lit::Float(float)) => {
                let digits = float.base10_digits();
                match (digits.parse(), digits.parse::<f64>()) {
                    (Ok(single), Ok(double)) if double.is_finite() => {
                        ExprKind::Float(Decimal { single, double }, float.suffix().to_owned())
                    }
                    _ => {
                        return Err(error("this number is too large for `f64`")
                            .help("infinity is `INFINITY`"));
                    }
                }
            }
            _ => return Err(error("a kernel has no characters or bytes: write a number")),
        }
    };
    Ok(Expr { kind, span })
}
