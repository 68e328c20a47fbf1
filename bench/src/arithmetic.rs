//! The integer formulas that give a workload's sizes, its flops and the values of its indices.

use anyhow::{Context, Result, bail};
use std::collections::BTreeMap;
use syn::{BinOp, Expr, ExprLit, Lit};

/// Named values.
pub type Sizes = BTreeMap<String, usize>;

/// Takes the values of the variables. It gives `None` if it overflows or divides by zero.
pub type Function = Box<dyn Fn(&[i64]) -> Option<i64> + Send + Sync>;

/// Reads `+ - * / %`, brackets, numbers, and the names of `variables` and `sizes`.
pub fn function(text: &str, variables: &[&str], sizes: &Sizes) -> Result<Function> {
    let build = || build(&syn::parse_str(text)?, variables, sizes);
    build().with_context(|| format!("in the formula `{}`", text.trim()))
}

pub fn count(text: &str, sizes: &Sizes) -> Result<usize> {
    let value = function(text, &[], sizes)?(&[]).and_then(|value| value.try_into().ok());
    value.with_context(|| format!("`{}` overflows, divides by zero or is negative", text.trim()))
}

/// Follows `name = formula, …` in order. A name that has a value keeps it.
pub fn define(sizes: &mut Sizes, definitions: &str) -> Result<()> {
    for definition in definitions.split(',').filter(|part| !part.trim().is_empty()) {
        let (name, formula) = split(definition)?;
        if !sizes.contains_key(name) {
            sizes.insert(name.into(), count(formula, sizes)?);
        }
    }
    Ok(())
}

pub fn split(definition: &str) -> Result<(&str, &str)> {
    let parts = definition.split_once('=').map(|(name, formula)| (name.trim(), formula));
    parts.with_context(|| format!("expected `name = formula`, not `{}`", definition.trim()))
}

fn build(expr: &Expr, variables: &[&str], sizes: &Sizes) -> Result<Function> {
    let constant = |value: i64| -> Function { Box::new(move |_| Some(value)) };
    Ok(match expr {
        Expr::Paren(inner) => build(&inner.expr, variables, sizes)?,
        Expr::Lit(ExprLit { lit: Lit::Int(number), .. }) => constant(number.base10_parse()?),
        Expr::Path(path) => {
            let name = path.path.require_ident()?.to_string();
            match variables.iter().position(|variable| *variable == name) {
                Some(at) => Box::new(move |values| Some(values[at])),
                None => {
                    let size = sizes.get(&name).with_context(|| format!("`{name}` has no value"));
                    constant(i64::try_from(*size?)?)
                }
            }
        }
        Expr::Binary(binary) => {
            let apply = match binary.op {
                BinOp::Add(_) => i64::checked_add,
                BinOp::Sub(_) => i64::checked_sub,
                BinOp::Mul(_) => i64::checked_mul,
                BinOp::Div(_) => i64::checked_div,
                BinOp::Rem(_) => i64::checked_rem,
                _ => bail!("the operators are + - * / and %"),
            };
            let left = build(&binary.left, variables, sizes)?;
            let right = build(&binary.right, variables, sizes)?;
            Box::new(move |values| apply(left(values)?, right(values)?))
        }
        _ => bail!("expected whole numbers and names"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn definitions_build_on_one_another_and_keep_what_is_given() {
        let mut sizes = Sizes::from([("m".into(), 5)]);
        define(&mut sizes, "n = 7, m = 16, z = (n + 1) * m / 3 % 10").unwrap();
        assert_eq!([sizes["n"], sizes["m"], sizes["z"]], [7, 5, 3]);
    }

    #[test]
    fn a_bad_formula_is_named() {
        for (definitions, cause) in [
            ("n = m", "`m` has no value"),
            ("n = 1 / 0", "divides by zero"),
            ("n = 1 - 2", "negative"),
            ("n = 1 << 2", "the operators are"),
            ("n = 1.5", "whole numbers"),
            ("n", "name = formula"),
        ] {
            let error = define(&mut Sizes::new(), definitions).unwrap_err();
            assert!(format!("{error:#}").contains(cause), "{error:#}");
        }
    }
}
