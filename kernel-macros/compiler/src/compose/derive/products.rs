//! Tidies what the chain rule leaves: like terms become one, and a sum gives up its steady factors.

use crate::compose::editor::{Editor, renaming};
use crate::compose::values::{add, apply, as_constant, div, is_zero, like, mul, neg, select};
use kernel_ir::{Expr, ExprKind, Op, Rule};

/// A number times some factors, over some others.
#[derive(Clone)]
pub struct Product {
    number: Expr,
    pub above: Vec<Expr>,
    pub below: Vec<Expr>,
}

fn value(number: &Expr) -> f64 {
    as_constant(number).unwrap_or(f64::NAN)
}

/// The same difference of two elements with the other sign, if that is the order that all are given.
fn turned(expr: &Expr) -> Option<Expr> {
    let ExprKind::Op(Op::Sub, parts) = &expr.kind else { return None };
    let [ExprKind::Load(a), ExprKind::Load(b)] = [&parts[0].kind, &parts[1].kind] else {
        return None;
    };
    (a.array == b.array && a.point()? > b.point()?)
        .then(|| apply(Op::Sub, vec![parts[1].clone(), parts[0].clone()]))
}

/// Whether it has exactly the same value with its two arguments exchanged, as a distance has.
pub fn is_symmetric(rule: &Rule) -> bool {
    let [p, q] = rule.params[..] else { return false };
    let ordered = |mut body: Expr| {
        body.walk_mut(&mut |expr| {
            if let ExprKind::Op(Op::Mul, parts) = &mut expr.kind
                && let Some(other) = turned(&parts[0]).filter(|_| parts[0] == parts[1])
            {
                parts.fill(other);
            }
        });
        body
    };
    let mut exchanged = rule.body.clone();
    exchanged.substitute(&renaming(&[(p, q.into()), (q, p.into())]));
    ordered(exchanged) == ordered(rule.body.clone())
}

fn has_same_members(a: &[Expr], b: &[Expr]) -> bool {
    let count = |all: &[Expr], one: &Expr| all.iter().filter(|other| *other == one).count();
    a.len() == b.len() && a.iter().all(|one| count(a, one) == count(b, one))
}

fn power(base: &Expr, count: usize) -> Expr {
    match count {
        1 => base.clone(),
        _ => mul(power(base, count.div_ceil(2)), power(base, count / 2)),
    }
}

impl Product {
    pub fn of(expr: &Expr) -> Product {
        let mut product = Product { number: like(1.0, expr), above: Vec::new(), below: Vec::new() };
        product.take(expr);
        product
    }

    fn scale(&mut self, by: f64) {
        self.number = like(value(&self.number) * by, &self.number);
    }

    fn take(&mut self, expr: &Expr) {
        match &expr.kind {
            _ if let Some(number) = as_constant(expr) => self.scale(number),
            _ if let Some(other) = turned(expr) => {
                self.scale(-1.0);
                self.above.push(other);
            }
            ExprKind::Op(Op::Neg, parts) => {
                self.scale(-1.0);
                self.take(&parts[0]);
            }
            ExprKind::Op(Op::Mul, parts) => parts.iter().for_each(|part| self.take(part)),
            ExprKind::Op(Op::Div, parts) => {
                self.take(&parts[0]);
                self.below.push(parts[1].clone());
            }
            _ => {
                let mut factor = expr.clone();
                if let ExprKind::Rule(used) = &mut factor.kind
                    && is_symmetric(used)
                {
                    used.args.sort();
                }
                self.above.push(factor);
            }
        }
    }

    /// Moves the factors that `is_taken` accepts, and the number, to a product of their own.
    pub fn split_off(&mut self, is_taken: impl Fn(&Expr) -> bool) -> Product {
        let [above, below] = [&mut self.above, &mut self.below]
            .map(|all| all.extract_if(.., |each| is_taken(each)).collect());
        let one = like(1.0, &self.number);
        Product { number: std::mem::replace(&mut self.number, one), above, below }
    }

    /// In the order of the factors, with equal ones together.
    pub fn expr(&self) -> Expr {
        let mut whole = like(value(&self.number).abs(), &self.number);
        for (at, factor) in self.above.iter().enumerate() {
            if !self.above[..at].contains(factor) {
                whole = mul(
                    whole,
                    power(factor, self.above.iter().filter(|other| *other == factor).count()),
                );
            }
        }
        let whole = self.below.iter().cloned().fold(whole, div);
        if value(&self.number) < 0.0 { neg(whole) } else { whole }
    }
}

fn collect(expr: &Expr, sign: f64, terms: &mut Vec<Product>) {
    match &expr.kind {
        ExprKind::Op(op @ (Op::Add | Op::Sub), parts) => {
            collect(&parts[0], sign, terms);
            collect(&parts[1], if *op == Op::Add { sign } else { -sign }, terms);
        }
        ExprKind::Op(Op::Neg, parts) => collect(&parts[0], -sign, terms),
        _ => {
            let mut new = Product::of(expr);
            new.scale(sign);
            let is_like = |old: &&mut Product| {
                has_same_members(&old.above, &new.above) && has_same_members(&old.below, &new.below)
            };
            match terms.iter_mut().find(is_like) {
                Some(old) => old.number = like(value(&old.number) + value(&new.number), expr),
                None => terms.push(new),
            }
        }
    }
}

impl Editor<'_> {
    /// The factors that depend on `fastest` go last, so that neighbours along it share the others.
    pub(super) fn tidied(&self, expr: &Expr, fastest: Option<kernel_ir::Var>) -> Expr {
        if let ExprKind::If(parts) = &expr.kind
            && is_zero(&parts[2])
        {
            return select(parts[0].clone(), self.tidied(&parts[1], fastest), parts[2].clone());
        }
        let mut terms = Vec::new();
        collect(expr, 1.0, &mut terms);
        terms.retain(|term| value(&term.number) != 0.0);
        let moves =
            |factor: &Expr| fastest.is_some_and(|var| self.free_vars(factor).contains(&var));
        for term in &mut terms {
            // Neighbours then share the division too.
            if term.above.iter().any(moves) {
                let steady = term.below.extract_if(.., |factor| !moves(factor));
                term.above.extend(steady.map(|factor| div(like(1.0, &factor), factor)));
            }
            term.above.sort_by_cached_key(moves);
        }
        terms.iter().map(Product::expr).fold(like(0.0, expr), add)
    }
}
