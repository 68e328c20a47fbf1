//! The loop tree as indented text, in the language's own notation.

use crate::tree::{ItemMap, Leaf, Node, Role, Step, Team, Tile, Tree};
use kernel_ir::{
    Access, DataRead, Expr, ExprKind, Literal, Loop, Manner, Op, Program, ReduceOp, Subscript, Tag,
    Vars,
};
use std::borrow::Cow;

pub fn outline(program: &Program, tree: &Tree) -> String {
    let mut writer = Outline::new(program, tree, &tree.vars);
    writer.steps(&tree.steps, 0);
    writer.text
}

pub fn show_access(program: &Program, tree: &Tree, access: &Access) -> String {
    Outline::new(program, tree, &tree.vars).access(access)
}

/// The value of a bound that is read from data, as a factor.
pub fn show_read(program: &Program, tree: &Tree, vars: &Vars, read: &DataRead) -> String {
    let value = match &read.value.kind {
        ExprKind::Op(Op::Cast, operands) => &operands[0],
        _ => &read.value,
    };
    Outline::new(program, tree, vars).expr(value, TIGHTEST)
}

struct Outline<'a> {
    program: &'a Program,
    tree: &'a Tree,
    /// The tree's, with each bound that has been read described by its value there.
    vars: Cow<'a, Vars>,
    text: String,
}

fn commas(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(", ")
}

/// An operator's sign and how tightly it binds.
fn infix(op: Op) -> Option<(&'static str, u8)> {
    Some(match op {
        Op::Mul => ("*", 7),
        Op::Div => ("/", 7),
        Op::Rem => ("%", 7),
        Op::Add => ("+", 6),
        Op::Sub => ("-", 6),
        Op::Shl => ("<<", 5),
        Op::Shr => (">>", 5),
        Op::And => ("&", 4),
        Op::Xor => ("^", 3),
        Op::Or => ("|", 2),
        Op::Eq => ("==", 1),
        Op::Ne => ("!=", 1),
        Op::Lt => ("<", 1),
        Op::Le => ("<=", 1),
        _ => return None,
    })
}

const TIGHTEST: u8 = 9;

impl<'a> Outline<'a> {
    fn new(program: &'a Program, tree: &'a Tree, vars: &'a Vars) -> Self {
        Outline { program, tree, vars: Cow::Borrowed(vars), text: String::new() }
    }

    fn read(&mut self, read: &DataRead) {
        let value = show_read(self.program, self.tree, &self.vars, read);
        self.vars.to_mut().describe(read.var, value);
    }

    fn line(&mut self, depth: usize, line: &str) {
        self.text += &"  ".repeat(depth);
        self.text += line;
        self.text.push('\n');
    }

    fn steps(&mut self, steps: &[Step], depth: usize) {
        for step in steps {
            match step {
                Step::Repeat(each, body) => {
                    self.line(depth, &format!("on the host, for {}", self.range(each)));
                    self.steps(body, depth + 1);
                }
                Step::Launch(launch) => {
                    let groups = match &launch.groups[..] {
                        [] => "one group".into(),
                        axes => format!("groups {}", commas(axes.iter().map(|g| self.range(g)))),
                    };
                    let items = launch.items.show(&self.vars);
                    self.line(depth, &format!("launch {groups}; group size {items}"));
                    self.nodes(&launch.body, depth + 1);
                }
            }
        }
    }

    fn nodes(&mut self, nodes: &[Node], depth: usize) {
        for node in nodes {
            if let Node::Read(read, _) = node {
                self.read(read);
            }
            let vars = &*self.vars;
            let line = match node {
                Node::Loop(each, _) => format!("for {}", self.range(each)),
                Node::Items(map, _) => self.items(map),
                Node::Guard(cond, _) => format!("if {}", cond.show(vars)),
                Node::Read(read, _) => format!("read {}", vars.shown(read.var)),
                Node::Version(cond, _) => format!("with a second copy for {}", cond.show(vars)),
                Node::Barrier(barrier) if barrier.global => {
                    format!("barrier with a global fence: {}", barrier.reason)
                }
                Node::Barrier(barrier) => format!("barrier: {}", barrier.reason),
                Node::Exchange(array) => {
                    format!("subgroups exchange {}", self.tree.arrays[array.0].name)
                }
                Node::Matrix(matrix, body) => match Tile::of(matrix, body) {
                    Ok(tile) => match Team::of(matrix, &tile, &self.tree.storage) {
                        Ok(Some(team)) => format!("as {}", team.instruction.name),
                        _ => format!("as {}", tile.instruction.name),
                    },
                    Err(_) => "as matrix instructions".into(),
                },
                Node::Pipeline(pipeline, _) => {
                    format!("fetching {} iterations early", pipeline.ahead)
                }
                Node::Leaf(leaf) => self.leaf(leaf),
            };
            self.line(depth, &line);
            self.nodes(node.children(), depth + 1);
        }
    }

    fn range(&self, each: &Loop) -> String {
        let vars = &*self.vars;
        let direction = if each.descending { " downward" } else { "" };
        let tag = match each.tag {
            Tag::Unroll => " (unr)",
            Tag::Vector => " (vec)",
            _ => "",
        };
        let (start, end) = (each.start.show(vars), each.end.show(vars));
        format!("{} in {start}..{end}{direction}{tag}", vars.name(each.var))
    }

    fn items(&self, map: &ItemMap) -> String {
        let vars = &*self.vars;
        let limits = map.fields.iter().map(|field| {
            format!("{} in 0..{}", field.position().show(vars), field.size.show(vars))
        });
        match map.fields.len() {
            0 => "work item 0".into(),
            1 if map.fields[0].stride == 1 => format!("work items {}", commas(limits)),
            _ => format!("work items {}, with {}", map.item().show(vars), commas(limits)),
        }
    }

    fn leaf(&self, leaf: &Leaf) -> String {
        let guards = leaf.work.guards.iter().map(|guard| format!("if {}: ", self.expr(guard, 0)));
        let assignments = leaf.work.assignments.iter().map(|assignment| {
            let (target, value) = (self.access(&assignment.target), &assignment.value);
            match (&leaf.role, assignment.atomic) {
                (Role::Start, _) => format!("{target} = identity"),
                (Role::Accumulate { .. }, _) => {
                    let sign = match super::reduction_of(self.tree, assignment.target.array) {
                        Some(ReduceOp::Sum) | None => "+".into(),
                        Some(ReduceOp::Product) => "*".into(),
                        Some(other) => format!("{other:?}").to_lowercase(),
                    };
                    format!("{target} {sign}= {}", self.expr(value, 0))
                }
                (_, None) if leaf.work.manner == Manner::Exit => {
                    format!("break if {}", self.expr(value, 0))
                }
                (_, None) if let Manner::Fetch { .. } = leaf.work.manner => {
                    format!("{target} = the old value")
                }
                (_, None) if let Manner::Unique { .. } = leaf.work.manner => {
                    format!("unique {target} = {}", self.expr(value, 0))
                }
                (_, Some(op)) => {
                    let sign = infix(op).map_or(format!("{op:?}").to_lowercase(), |i| i.0.into());
                    format!("atomic {target} {sign}= {}", self.expr(value, 0))
                }
                _ => format!("{target} = {}", self.expr(value, 0)),
            }
        });
        guards.collect::<String>() + &assignments.collect::<Vec<_>>().join("; ")
    }

    /// A temporary shows where it is stored.
    fn access(&self, access: &Access) -> String {
        let array = &self.tree.arrays[access.array.0];
        let subscripts = if array.is_temporary() { &access.cell } else { &access.subscripts };
        let shown = subscripts.iter().map(|subscript| match subscript {
            Subscript::Proved(aff) => aff.show(&self.vars),
            Subscript::Checked(expr) => self.expr(expr, 0),
        });
        match subscripts.len() {
            0 => array.name.clone(),
            _ => format!("{}[{}]", array.name, commas(shown)),
        }
    }

    /// Puts it in brackets if it binds less tightly than `context`.
    fn expr(&self, expr: &Expr, context: u8) -> String {
        let vars = &*self.vars;
        let (text, binding) = match &expr.kind {
            ExprKind::Literal(Literal::Bool(value)) => (value.to_string(), TIGHTEST),
            ExprKind::Literal(Literal::Int(value)) => (value.to_string(), TIGHTEST),
            ExprKind::Literal(Literal::Float(value)) if expr.ty.bytes() < 8 => {
                (format!("{:?}", *value as f32), TIGHTEST)
            }
            ExprKind::Literal(Literal::Float(value)) => (format!("{value:?}"), TIGHTEST),
            ExprKind::Index(aff) if aff.as_var().is_some() => (aff.show(vars), TIGHTEST),
            ExprKind::Index(aff) => (aff.show(vars), 0),
            ExprKind::Holds(cond) => (cond.show(vars), 0),
            ExprKind::Scalar(at) => (self.program.scalars[*at].name.clone(), TIGHTEST),
            ExprKind::Load(access) => (self.access(access), TIGHTEST),
            ExprKind::Op(op, operands) => self.operation(*op, operands, expr),
            ExprKind::If(parts) => {
                let [test, then, otherwise] = parts.each_ref().map(|part| self.expr(part, 0));
                (format!("if {test} {{ {then} }} else {{ {otherwise} }}"), 0)
            }
            ExprKind::Reduce(reduction) => {
                let prefix =
                    if let ReduceOp::Min | ReduceOp::Max = reduction.op { "reduce_" } else { "" };
                let name = format!("{prefix}{:?}", reduction.op).to_lowercase();
                let mut inner = Outline::new(self.program, self.tree, vars);
                reduction.domain.reads.iter().for_each(|read| inner.read(read));
                let loops = commas(reduction.domain.loops.iter().map(|each| inner.range(each)));
                (format!("{name}([{loops}], {})", inner.expr(&reduction.body, 0)), TIGHTEST)
            }
            ExprKind::Rule(rule) => {
                let args = commas(rule.args.iter().map(|arg| arg.show(vars)));
                (format!("{}({args})", rule.name), TIGHTEST)
            }
        };
        if binding < context { format!("({text})") } else { text }
    }

    fn operation(&self, op: Op, operands: &[Expr], result: &Expr) -> (String, u8) {
        if let (Some((sign, binding)), [a, b]) = (infix(op), operands) {
            let (a, b) = (self.expr(a, binding), self.expr(b, binding + 1));
            return (format!("{a} {sign} {b}"), binding);
        }
        let only = || self.expr(&operands[0], TIGHTEST);
        let name = match op {
            Op::Neg => return (format!("-{}", only()), 8),
            Op::Not => return (format!("!{}", only()), 8),
            Op::Cast => return (format!("{} as {}", only(), result.ty), 8),
            Op::Lane(lane) => return (format!("{}.s{lane:x}", only()), TIGHTEST),
            Op::Vector | Op::Complex => result.ty.to_string(),
            Op::DivFloor => "div_floor".into(),
            Op::ModFloor => "mod_floor".into(),
            Op::Math(function) => format!("{function:?}").to_lowercase(),
            Op::Foreign(at) => self.program.foreign[at as usize].name.clone(),
            other => format!("{other:?}").to_lowercase(),
        };
        (format!("{name}({})", commas(operands.iter().map(|each| self.expr(each, 0)))), TIGHTEST)
    }
}
