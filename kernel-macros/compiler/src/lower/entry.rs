//! The host's steps, and each launch as an entry point with its record of faults.

use super::exits::leaves_loop;
use super::invariants;
use super::movable::movable;
use super::privates::Privates;
use super::state::{Frame, Lowering};
use crate::code::{self, ALIGNMENT, Expr, For, Id, MemoryLocation, Stmt, SymbolKind, Ty, Unroll};
use crate::diagnostics::Diagnostic;
use crate::tree::{Launch, Node, Step, WarmRun};
use kernel_ir::spec::{self, HostStep, Param};
use kernel_ir::{Cond, Loop, Op, Scalar, Span};

/// The most copies of statements and reduction terms that unrolling may make in one launch.
const UNROLL_LIMIT: i64 = 100_000;

impl<'a> Lowering<'a> {
    /// `flag` is for the exits of the innermost of the `repeats`.
    pub(super) fn steps(
        &mut self,
        steps: &'a [Step],
        repeats: &mut Vec<&'a Loop>,
        flag: Option<usize>,
    ) -> Vec<HostStep> {
        let exits = |step: &Step| matches!(step, Step::Launch(launch) if launch.body.iter().any(leaves_loop));
        let mut lowered = Vec::new();
        for step in steps {
            match step {
                Step::Launch(launch) => {
                    lowered.push(HostStep::Launch(self.entry(launch, repeats, flag)));
                    lowered.extend(flag.filter(|_| exits(step)).map(HostStep::LeaveIf));
                }
                Step::Repeat(each, body) => {
                    let Loop { var, start, end, descending, .. } = each.clone();
                    let flag = body.iter().any(exits).then(|| self.host_flag());
                    self.indices.bind_parameter(var, &start, &end);
                    repeats.push(each);
                    let body = self.steps(body, repeats, flag);
                    repeats.pop();
                    lowered.extend(flag.map(HostStep::Clear));
                    lowered.push(HostStep::Repeat { var, start, end, descending, body });
                }
            }
        }
        lowered
    }

    /// Gives the entry's position.
    fn entry(&mut self, launch: &'a Launch, repeats: &[&Loop], host_exit: Option<usize>) -> usize {
        let privates = Privates::place(self.tree, launch, repeats.len());
        self.frame =
            Frame { privates, host_exit, items: launch.items.as_constant(), ..Frame::default() };
        self.frame.is_alone = launch.groups.is_empty() && self.frame.items == Some(1);
        self.frame.groups = launch.groups.iter().map(|axis| axis.var).collect();
        self.frame.has_teams = launch.body.iter().any(Node::holds_team);
        let groups = launch.groups.iter().map(|axis| self.bound(&axis.end)).collect();
        let items = self.bound(&launch.items);
        let (mut body, ()) = self.scope(|this| {
            this.context.extend(repeats.iter().map(|each| each.set()));
            for (axis, each) in (0..).zip(&launch.groups) {
                let id = this.emit_let(this.tree.vars.name(each.var), Expr::group(axis));
                this.indices.bind_loop(each.var, id, &each.start, &each.end);
                this.context.push(each.set());
            }
            let item = this.indices.bind_item(&launch.items);
            this.context.push(Cond::at_most(0, item) & launch.items.above(&item.into()));
            if let Some(items @ 1..) = launch.items.as_constant() {
                launch.warm.iter().for_each(|run| this.warm(run, items));
            }
            this.nodes(&launch.body, &launch.items);
        });
        if self.module.for_cpu {
            invariants::hoist(&mut self.module, &mut body);
        }

        let Frame { mut params, locals, private_bytes, per_item, tables, registers, .. } =
            std::mem::take(&mut self.frame);
        let private_bytes = private_bytes.saturating_add(tables.bytes);
        let body: Vec<Stmt> = tables.filling.into_iter().chain(body).collect();
        params.sort_by_cached_key(|(param, _)| self.rank(*param));
        let (params, symbols) = params.into_iter().unzip();
        let mut locals: Vec<Id> = locals.into_iter().map(|(_, id)| id).collect();
        locals.sort_by_key(|id| std::cmp::Reverse(self.module.alignments.get(id)));
        let bytes = |id: &Id| {
            self.module.symbol(*id).kind.elements().saturating_mul(self.module.element(*id).bytes())
        };
        let rounded = |id| bytes(id).checked_next_multiple_of(ALIGNMENT).unwrap_or(usize::MAX);
        let movable = movable(&self.module, &body, launch.items.as_constant());
        let local_bytes = locals.iter().map(rounded).fold(0, usize::saturating_add);
        let entry = code::Entry {
            name: String::new(),
            params: symbols,
            locals,
            per_item,
            movable,
            groups,
            items,
            registers,
            body,
        };
        self.launches.entries.push(spec::Entry {
            name: String::new(),
            params,
            groups: launch.groups.iter().map(|axis| axis.end.clone()).collect(),
            items: launch.items.clone(),
            local_bytes,
            private_bytes,
            movable_bytes: entry.movable.bytes,
        });
        self.module.entries.push(entry);
        self.module.entries.len() - 1
    }

    /// Shares the cache lines of a run among the work items.
    fn warm(&mut self, WarmRun { array, start, len }: &WarmRun, items: i64) {
        let (symbol, line_bytes) = (self.array(*array), self.module.machine().cache_line_bytes);
        let size = self.module.element(symbol).bytes() as i64;
        let lines = (len * size + line_bytes - 1) / line_bytes;
        let round = self.module.add("round", Ty::Index, SymbolKind::Value);
        let (body, ()) = self.scope(|this| {
            let line = this.module.read(round).binary(Op::Mul, Expr::index(items));
            let line = this.named("line", line.binary(Op::Add, Expr::ITEM));
            let times = |index: Expr, by| index.cast(Scalar::I64).binary(Op::Mul, Expr::long(by));
            let corner = times(this.index(&start.filter(|_| true)), size);
            let first = corner.binary(Op::Add, Expr::long(start.constant.wrapping_mul(size)));
            let distance =
                this.named("byte", first.binary(Op::Add, times(line.clone(), line_bytes)));
            // The run of a ragged tile ends past the array.
            let len = this.layout(*array).len.clone();
            let len = times(this.count(&len), size).cast(Scalar::U64);
            let exists = distance.clone().cast(Scalar::U64).compare(Op::Lt, len);
            let place = MemoryLocation::new(symbol, Expr::index(0));
            let hint = Stmt::Prefetch { place, distance, bytes: line_bytes as usize };
            let wanted = line.compare(Op::Lt, Expr::index(lines)).and(exists);
            this.out.push(Stmt::If(wanted, vec![hint], Vec::new()));
        });
        let each = For::new(round, Expr::index(0), Expr::index((lines + items - 1) / items), body);
        self.emit_items(None, vec![Stmt::For(For { unroll: Unroll::Never, ..each })]);
    }

    /// What records a fault with this clause.
    pub(super) fn fault(&mut self, clause: String) -> Stmt {
        let faults = &mut self.launches.faults;
        let number = faults.iter().position(|other| *other == clause).unwrap_or_else(|| {
            faults.push(clause);
            faults.len() - 1
        }) as u32;
        self.param(Param::Faults);
        self.param(Param::FaultBase);
        let Some(flags) = &mut self.frame.flags else { return Stmt::Fault(number) };
        let flag = flags.iter().find(|flag| flag.0 == number).map(|flag| flag.1);
        let flag = flag.unwrap_or_else(|| {
            let flag = self.module.add("faulted", Ty::BOOL, SymbolKind::Variable);
            flags.push((number, flag));
            flag
        });
        Stmt::Assign(flag, Expr::bool(true))
    }

    pub(super) fn fault_unless(&mut self, passed: Expr, clause: String) {
        let failed = Expr::op(Op::Not, [passed], Ty::BOOL);
        let record = match self.fault(clause) {
            Stmt::Assign(flag, _) => {
                Stmt::Assign(flag, self.module.read(flag).binary(Op::Or, failed))
            }
            fault => Stmt::If(failed, vec![fault], Vec::new()),
        };
        self.out.push(record);
    }

    /// Counts a statement or a reduction's term against the limit on unrolling.
    pub(super) fn count_copies(&mut self, span: Span) {
        let Some((copies, blame)) = self.frame.unrolled else { return };
        self.frame.copies = self.frame.copies.saturating_add(copies);
        if self.frame.copies > UNROLL_LIMIT && self.error.is_none() {
            let message = format!(
                "unrolling makes more than the limit of {UNROLL_LIMIT} copies of statements and \
                 terms in one launch"
            );
            let help = "split the loop and unroll only its inner part";
            self.error = Some(Diagnostic::error(blame.unwrap_or(span), message).help(help));
        }
    }
}
