//! Statements.

use super::Printer;
use super::text::{Binding, Text};
use crate::code::{Expr, For, Id, MemoryLocation, Stmt, SymbolKind, Ty, Unroll};
use kernel_ir::Machine;
use kernel_ir::spec::Flag;

impl Printer<'_> {
    pub fn statements(&mut self, body: &[Stmt]) {
        for stmt in body {
            self.statement(stmt);
        }
    }

    fn statement(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::Comment(text) => self.comment(text),
            Stmt::Let(id, value) => {
                let text = self.expr(value).text;
                let qualifier = self.dialect.qualifier(self, *id, &[value]);
                let (ty, name) = (self.type_name(self.symbol(*id).ty), self.declare(*id));
                self.line(&format!("const {qualifier}{ty} {name} = {text};"));
            }
            Stmt::Declare(id, _) if self.is_per_item(*id) => {}
            Stmt::Assign(id, value) if self.is_per_item(*id) => {
                self.store(&MemoryLocation::new(*id, Expr::index(0)), value, false);
            }
            Stmt::Declare(id, value) => self.declaration(*id, value.as_ref()),
            Stmt::Assign(id, value) => {
                let value = self.expr(value).text;
                self.line(&format!("{} = {value};", self.names.of(*id)));
            }
            Stmt::Store { place, value, streaming } => self.store(place, value, *streaming),
            Stmt::Atomic { place, op, value, old: None } => self.atomic(place, *op, value),
            Stmt::Atomic { place, op, value, old: Some(old) } => {
                self.fetch(place, *op, value, *old)
            }
            Stmt::Prefetch { place, distance, bytes } => self.prefetch(place, distance, *bytes),
            Stmt::For(each) => self.for_loop(each),
            Stmt::If(condition, then, otherwise) => {
                self.divergences += 1;
                self.branch("if", condition, then, otherwise);
                self.divergences -= 1;
            }
            Stmt::Block(body) => self.block(body),
            Stmt::Items { row, body } => self.items(*row, body),
            Stmt::Barrier { .. } if self.group.is_some() => {}
            Stmt::Barrier { global } => self.line(self.dialect.barrier(*global)),
            Stmt::Native { generation, native, portable } => {
                self.native(*generation, native, portable)
            }
            Stmt::Collective(collective) => self.collective(collective),
            Stmt::Team(step) => self.team_step(step),
            Stmt::Copy { to, from, ty } => self.copy(to, from, *ty),
            Stmt::EndBatch => self.line("asm volatile(\"cp.async.commit_group;\");"),
            Stmt::Wait(pending) => self.line(&format!(
                "asm volatile(\"cp.async.wait_group {pending};\" : : : \"memory\");"
            )),
            Stmt::Fault(number) => {
                let record = self.piece("fault", Ty::Index);
                let [word, base] = &self.faults;
                self.line(&format!("{record}({word}, {base} + {number});"));
            }
        }
    }

    pub fn block(&mut self, body: &[Stmt]) {
        self.open("");
        self.statements(body);
        self.close();
    }

    /// Nothing in the text can end the comment or carry it on to the next line.
    fn comment(&mut self, text: &str) {
        let text = text.replace(|c: char| c.is_control() || c == '\\', " ").replace("??/", "?");
        self.line(&format!("// {}", text.trim_end()));
    }

    /// What follows the declaration of an array that starts a CPU's cache line.
    pub fn line_aligned(&self) -> String {
        match self.dialect.aligns_arrays() {
            true => format!(" __attribute__((aligned({})))", Machine::AVX512.cache_line_bytes),
            false => String::new(),
        }
    }

    fn declaration(&mut self, id: Id, value: Option<&Expr>) {
        let ty = self.symbol(id).ty;
        let (ty, rest) = match (self.symbol(id).kind, value) {
            (SymbolKind::Private(len), _) => {
                let alignment =
                    if self.module.for_cpu { self.line_aligned() } else { String::new() };
                (self.stored_type_name(ty), self.extent(ty, len) + &alignment)
            }
            (_, Some(value)) => (self.type_name(ty), format!(" = {}", self.expr(value).text)),
            (_, None) => (self.type_name(ty), String::new()),
        };
        let name = self.declare(id);
        let plain = format!("{ty} {name}{rest};");
        let Some(&offset) = self.movable.offsets.get(&id) else { return self.line(&plain) };
        self.directive(&format!("#ifdef {}", Flag::PrivateBuffer.name()));
        let pointer = format!("__global {ty} *");
        self.line(&format!("{pointer}const {name} = ({pointer})(kr_private + {offset});"));
        self.directive("#else");
        self.line(&plain);
        self.directive("#endif");
    }

    fn for_loop(&mut self, each: &For) {
        let (start, end) = (self.expr(&each.start), self.expr(&each.end));
        let is_barrier = |stmt: &Stmt| matches!(stmt, Stmt::Barrier { .. });
        let holds_barrier = each.body.iter().any(|stmt| stmt.any(&is_barrier));
        let is_branch = |stmt: &Stmt| matches!(stmt, Stmt::If(..));
        let may_diverge = self.divergences > 0
            && !holds_barrier
            && (each.unroll != Unroll::Fully
                || self.has_barriers && each.body.iter().any(|stmt| stmt.any(&is_branch)));
        match (each.unroll, start.integer, end.integer) {
            _ if self.is_between_items() => {}
            (Unroll::Fully, Some(start), Some(end)) if holds_barrier || may_diverge => {
                self.dialect.unroll_rounds(self, end - start)
            }
            (Unroll::Fully, Some(start), Some(end)) => self.line(&self.dialect.unroll(end - start)),
            (Unroll::Never, ..) => self.line(&self.dialect.unroll(1)),
            _ => {}
        }
        self.names.open_scope();
        let var = self.declare(each.var);
        let (first, test, limit, sign) = match (each.descending, end.integer) {
            (false, _) => (start, "<", end, '+'),
            (true, Some(end)) => (Text::number((end - 1).to_string()), ">=", start, '-'),
            (true, None) => (end.infix("-", Text::atom("1")), ">=", start, '-'),
        };
        let mut test = format!("{var} {test} {}", limit.at_least(Binding::Shift));
        test.extend(each.until.map(|flag| format!(" && !{}", self.names.of(flag))));
        let qualifier = self.dialect.qualifier(self, each.var, &[&each.start, &each.end]);
        let first = if may_diverge { self.dialect.own_start(self, first) } else { first }.text;
        self.open(&format!("for ({qualifier}kr_index {var} = {first}; {test}; {sign}{sign}{var})"));
        self.dialect.start_round(self, each);
        self.divergences += usize::from(!holds_barrier);
        self.statements(&each.body);
        self.divergences -= usize::from(!holds_barrier);
        if holds_barrier && !each.body.last().is_some_and(is_barrier) {
            self.dialect.end_round(self);
        }
        self.close();
        self.names.close_scope();
    }

    fn branch(&mut self, head: &str, condition: &Expr, then: &[Stmt], otherwise: &[Stmt]) {
        let condition = self.expr(condition).text;
        self.open(&format!("{head} ({condition})"));
        self.statements(then);
        match otherwise {
            [] => self.close(),
            [Stmt::If(condition, then, otherwise)] => {
                self.leave();
                self.branch("} else if", condition, then, otherwise);
            }
            _ => {
                self.leave();
                self.open("} else");
                self.statements(otherwise);
                self.close();
            }
        }
    }
}
