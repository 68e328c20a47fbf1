//! Loops that end early, in a work item and on the host.

use super::instance::Instance;
use super::state::Lowering;
use crate::code::{Expr, MemoryLocation, Stmt, Ty};
use crate::tree::Node;
use kernel_ir::spec::{Param, Scratch};
use kernel_ir::{Count, Loop, Manner, Op, Quantity, Type};

/// Whether the node can end the innermost loop round it.
pub fn leaves_loop(node: &Node) -> bool {
    match node {
        Node::Leaf(leaf) => leaf.work.manner == Manner::Exit,
        Node::Loop(..) => false,
        _ => node.children().iter().any(leaves_loop),
    }
}

impl Lowering<'_> {
    pub(super) fn each_until_exit(&mut self, each: &Loop, write: &mut dyn FnMut(&mut Self)) {
        let done = self.emit_variable("done", Ty::BOOL, Some(Expr::bool(false)));
        let overrun_flags = self.frame.overran.len();
        self.frame.overran.extend(self.may_run_away(each).then_some(done));
        self.frame.exits.push(done);
        let (mut body, ()) = self.scope(|this| this.each(each, write));
        self.frame.exits.pop();
        self.frame.overran.truncate(overrun_flags);
        // A loop of one iteration leaves just its body.
        let is_single = self.indices.resolve(&each.var.into()).as_var() != Some(each.var);
        if let ([Stmt::For(each)], false) = (&mut body[..], is_single) {
            each.until = Some(done);
        }
        self.out.append(&mut body);
        if each.is_while() {
            self.fault_unless(self.module.read(done), Loop::NEVER_ENDED.into());
        }
    }

    /// Has `write` run unless the innermost loop has just been left.
    pub(super) fn unless_left(&mut self, write: impl FnOnce(&mut Self)) {
        let done = self.module.read(self.frame.exits[self.frame.exits.len() - 1]);
        self.emit_if(Expr::op(Op::Not, [done], Ty::BOOL), write);
    }

    pub(super) fn exit(&mut self, instance: &Instance) {
        let value = self.value(&instance.stores[0].value);
        let stmt = match (self.frame.exits.last(), self.frame.host_exit) {
            (Some(done), _) => Stmt::Assign(*done, value),
            (None, flag) => {
                let flag = self.param(Param::Scratch(flag.expect("an exit is inside its loop")));
                Stmt::Store {
                    place: MemoryLocation::new(flag, Expr::index(0)),
                    value,
                    streaming: false,
                }
            }
        };
        self.out.push(stmt);
    }

    /// A new byte of scratch memory, for the exits of one of the host's loops.
    pub(super) fn host_flag(&mut self) -> usize {
        self.launches.scratch.push(Scratch {
            name: "done".into(),
            ty: Type::BOOL,
            len: Count::constant(1),
        });
        self.scratch_slots.push(usize::MAX);
        self.scratch_slots.len() - 1
    }
}
