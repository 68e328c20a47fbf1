//! Turns a failed check into an error, with a concrete example and what to do.

use super::Checker;
use super::accesses::{At, LeafAccess};
use super::dependences::Side;
use super::nests::LeafNest;
use super::order::{Cause, Found, lacks_barrier};
use super::values::{Risk, stored};
use super::variables::value_at;
use crate::diagnostics::{Diagnostic, Severity};
use crate::solver::Point;
use crate::tree::{Role, Space};
use kernel_ir::{ArrayId, ArrayKind, DataRead, ExprKind, Op, Span, Var};

#[derive(Clone, Debug)]
pub struct Refusal {
    pub diagnostic: Diagnostic,
    /// The example in the message, where it is one of the program's own dependences.
    pub conflict: Option<Conflict>,
}

/// Two accesses to one element, of which one at least writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    pub sizes: Vec<(Var, i64)>,
    pub array: ArrayId,
    pub element: Vec<i64>,
    /// In the program's order.
    pub iterations: [Iteration; 2],
    /// Whether it takes the right data for both accesses to reach the element.
    pub depends_on_data: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Iteration {
    pub statement: usize,
    pub indices: Vec<i64>,
    pub writes: bool,
}

pub fn refuse(diagnostic: Diagnostic) -> Box<Refusal> {
    Box::new(Refusal { diagnostic, conflict: None })
}

/// A fault that no script should be able to cause.
pub fn bug(span: Span, fault: impl AsRef<str>) -> Box<Refusal> {
    refuse(Diagnostic::bug(span, format!("the schedule failed its check: {}", fault.as_ref())))
}

fn values(point: &Point, affs: &[kernel_ir::Aff]) -> Vec<i64> {
    affs.iter().map(|aff| value_at(point, aff)).collect()
}

fn verb(at: At) -> &'static str {
    match (at.access.site.writes, at.access.is_certain()) {
        (true, true) => "writes",
        (true, false) => "may write",
        (false, true) => "reads",
        (false, false) => "may read",
    }
}

fn space_name(space: Space) -> &'static str {
    match space {
        Space::Private => "private",
        Space::Local => "local",
        Space::Global => "global",
    }
}

impl<'a> Checker<'a> {
    pub(super) fn name(&self, array: ArrayId) -> &'a str {
        &self.tree.arrays[self.original(array).0].name
    }

    fn show_element(&self, at: At, point: &Point) -> String {
        let array = self.original(at.access.array());
        let implicit = match self.tree.arrays[array.0].kind {
            ArrayKind::Temporary { implicit } if self.holds(array).is_none() => implicit,
            _ => 0,
        };
        let written = values(point, &at.element()).into_iter().skip(implicit);
        match written.map(|value| value.to_string()).collect::<Vec<_>>() {
            subscripts if subscripts.is_empty() => format!("`{}`", self.name(array)),
            subscripts => format!("`{}[{}]`", self.name(array), subscripts.join(", ")),
        }
    }

    /// Who makes an access: an iteration of a statement, or a step that a directive added.
    fn show_actor(&self, at: At, point: &Point) -> String {
        let leaf = at.access.nest.leaf;
        let target =
            leaf.work.assignments.first().map_or("", |first| self.name(first.target.array));
        match &leaf.role {
            Role::Statement { indices, .. } if indices.is_empty() => {
                format!("the statement that sets `{target}`")
            }
            Role::Statement { id, indices } => {
                let loops = self.program.statements[*id].domain.loops.iter();
                let show = |(each, value): (&kernel_ir::Loop, i64)| {
                    format!("{} = {value}", self.program.vars.name(each.var))
                };
                let indices: Vec<_> =
                    loops.zip(values(point, &at.affs(indices))).map(show).collect();
                format!("iteration `{}`", indices.join(", "))
            }
            Role::Fill | Role::Start | Role::Accumulate { .. } => {
                format!("the step that computes `{target}`")
            }
            Role::CopyIn => format!("the step that loads the buffer for `{target}`"),
            Role::CopyOut => format!("the step that stores the buffer for `{target}`"),
        }
    }

    fn sizes(&self, point: &Point) -> Vec<(Var, i64)> {
        self.program.sizes.iter().map(|size| (*size, value_at(point, &(*size).into()))).collect()
    }

    fn show_sizes(&self, point: &Point) -> String {
        let show =
            |(size, value): (Var, i64)| format!("{} = {value}", self.program.vars.name(size));
        match self.sizes(point).into_iter().map(show).collect::<Vec<_>>() {
            sizes if sizes.is_empty() => String::new(),
            sizes => format!("with `{}`, ", sizes.join(", ")),
        }
    }

    fn show_cause(&self, cause: Cause) -> &'static str {
        match cause {
            Cause::Groups(_) => "they would run at once, in different groups",
            Cause::Items => "they would run at once, on different work items",
            Cause::Lanes(_) => "they would run at once, in different lanes of a vector",
            Cause::Reversed(_) => "they would run in the opposite order",
        }
    }

    /// Whether `atomic` on a statement would make its updates of `array` commute.
    fn could_be_atomic(&self, statement: usize, array: ArrayId) -> bool {
        let [assignment] = &self.program.statements[statement].work.assignments[..] else {
            return false;
        };
        let mut loads = 0;
        assignment.value.walk(&mut |expr| {
            loads += usize::from(matches!(&expr.kind, ExprKind::Load(a) if a.array == array));
        });
        let ExprKind::Op(op, operands) = &assignment.value.kind else { return false };
        let is_target = |operand: &kernel_ir::Expr| {
            matches!(&operand.kind, ExprKind::Load(access)
                if access.array == array && access.point() == assignment.target.point())
        };
        matches!(op, Op::Add | Op::Mul | Op::Min | Op::Max | Op::And | Op::Or | Op::Xor)
            && assignment.target.array == array
            && loads == 1
            && operands.iter().any(is_target)
    }

    fn remedy(&self, conflict: &Conflict, cause: Cause, is_staged: bool) -> String {
        let [first, second] = &conflict.iterations;
        let statements = &self.program.statements;
        let blocks = statements[first.statement].shared_depth(&statements[second.statement]);
        let name = self.name(conflict.array);
        let differing =
            first.indices.iter().zip(&second.indices).take_while(|(a, b)| a == b).count();
        let index = statements[first.statement].domain.loops.get(differing);
        let index = index.map(|each| self.program.vars.name(each.var));
        match cause {
            Cause::Reversed(_) if is_staged => format!(
                "stage `{name}` inside the loop that changes it, by sweeping fewer indices, or \
                 read it directly"
            ),
            _ if first.statement == second.statement
                && self.could_be_atomic(first.statement, conflict.array) =>
            {
                format!(
                    "if the updates of `{name}` may come in any order, write `atomic` before the statement"
                )
            }
            Cause::Groups(_) if first.statement < second.statement => {
                "groups cannot wait for each other within a launch: put `gbarrier;` between the \
                 two statements"
                    .into()
            }
            Cause::Groups(_) if first.indices[..blocks] != second.indices[..blocks] => {
                "if only the iterations of the `for` loop depend on each other, keep its index \
                 sequential and end its body with `gbarrier;`"
                    .into()
            }
            Cause::Reversed(_) if first.statement != second.statement && differing >= blocks => {
                "keep the two statements in separate loops".into()
            }
            Cause::Reversed(_) if let Some(index) = index => {
                format!("keep `{index}` in its order, and outside the loops that follow it")
            }
            _ if let Some(index) = index.filter(|_| first.statement == second.statement) => {
                format!("keep `{index}` sequential: its iterations depend on each other")
            }
            _ => "keep the index that tells these iterations apart sequential".into(),
        }
    }

    fn conflict(&self, accesses: [At; 2], consumers: [At; 2], point: &Point) -> Option<Conflict> {
        let [first, second] = [0, 1].map(|side| {
            let (statement, indices) = consumers[side].access.nest.statement()?;
            let indices = values(point, &consumers[side].affs(indices));
            Some(Iteration { statement, indices, writes: accesses[side].access.site.writes })
        });
        let by_data = |at: &At| !at.access.is_certain() || !at.access.reads().is_empty();
        Some(Conflict {
            sizes: self.sizes(point),
            array: self.original(accesses[0].access.array()),
            element: values(point, &accesses[0].element()),
            iterations: [first?, second?],
            depends_on_data: accesses.iter().chain(&consumers).any(by_data),
        })
    }

    /// "with `n = 2`, iteration `i = 0` writes `a[0]` and iteration `i = 1` then reads it"
    fn show_pair(&self, accesses: [At; 2], actors: [At; 2], point: &Point, then: &str) -> String {
        let [first, mut second] = actors.map(|actor| self.show_actor(actor, point));
        let [a, b] = actors.map(|actor| actor.access.nest);
        if a.id != b.id && second.starts_with("iteration") && a.statement().is_some() {
            second += " of another statement";
        }
        let (sizes, element) = (self.show_sizes(point), self.show_element(accesses[0], point));
        let [does, also] = accesses.map(verb);
        format!("{sizes}{first} {does} {element} and {then}{second} {also} it")
    }

    /// Points at the statements, since the error itself is at a directive.
    fn with_notes(
        &self,
        mut error: Diagnostic,
        accesses: [At; 2],
        actors: [At; 2],
        point: &Point,
    ) -> Diagnostic {
        if self.program.statements.len() == 1 {
            return error;
        }
        let sides = if actors[0].access.nest.id == actors[1].access.nest.id { 1 } else { 2 };
        for (access, actor) in accesses.into_iter().zip(actors).take(sides) {
            let (site, verb) = (&access.access.site, verb(access));
            let (who, what) = (self.show_actor(actor, point), self.show_element(access, point));
            if site.access.span != error.span && actor.access.nest.statement().is_some() {
                error = error.note(site.access.span, format!("{who} {verb} {what} here"));
            }
        }
        error
    }

    pub(super) fn broken_dependence(
        &self,
        sides: [Side<'_, 'a>; 2],
        [early, late]: [At; 2],
        found: &Found,
    ) -> Box<Refusal> {
        let (accesses, actors) = (sides.map(Side::access), sides.map(Side::consumer));
        let staged = [early, late].into_iter().find_map(|at| {
            let redirected = self.holds(at.access.array()).is_some();
            (redirected || at.access.nest.statement().is_none()).then(|| self.maker(at.access))?
        });
        let pair = self.show_pair(accesses, actors, &found.point, "then ");
        let but = match found.cause {
            Cause::Reversed(_) if staged.is_some() && !late.access.site.writes => {
                "the staged copy would be made before that write"
            }
            Cause::Reversed(_) if staged.is_some() => "staging would swap the two",
            cause => self.show_cause(cause),
        };
        let span = self.culprit(early, late, found, staged);
        let message = format!("this would change the result: {pair}, but {but}");
        let mut error =
            self.with_notes(Diagnostic::error(span, message), accesses, actors, &found.point);
        let conflict = self.conflict(accesses, actors, &found.point);
        if lacks_barrier(early, late, found.cause) {
            error.severity = Severity::Bug;
        } else if let Some(conflict) = &conflict {
            error = error.help(self.remedy(conflict, found.cause, staged.is_some()));
        }
        Box::new(Refusal { diagnostic: error, conflict })
    }

    /// Two accesses to one cell that are out of order, where the program need not make both.
    pub(super) fn race(&self, a: At, b: At, found: &Found) -> Box<Refusal> {
        let pair = self.show_pair([a, b], [a, b], &found.point, "");
        let fault = format!("{pair}, but {}", self.show_cause(found.cause));
        let chosen = a.access.storage.and_then(|storage| storage.blame);
        let span = chosen.or(self.maker(a.access)).or(self.maker(b.access));
        let span = span.unwrap_or_else(|| self.culprit(a, b, found, None));
        if lacks_barrier(a, b, found.cause) {
            return bug(span, fault);
        }
        let help = match (found.cause, a.access.storage) {
            (Cause::Groups(_), Some(_)) => {
                "groups cannot share it: keep it in local or private memory"
            }
            (Cause::Groups(_), None) => "stage only elements that no other group writes",
            _ => "keep the index that tells these accesses apart sequential",
        };
        refuse(Diagnostic::error(span, format!("this would make a data race: {fault}")).help(help))
    }

    /// A temporary's element that is used beyond the group or work item that holds it.
    pub(super) fn out_of_reach(&self, a: At, b: At, point: &Point) -> Box<Refusal> {
        let array = a.access.array();
        let (name, space) = (self.name(array), space_name(self.space(array)));
        let groups = a.access.nest.launch.groups.iter();
        let other_group = groups
            .map(|axis| axis.var)
            .any(|v| value_at(point, &a.var(v)) != value_at(point, &b.var(v)));
        let (owner, help) = match other_group {
            true => {
                ("in another group", "put it in global memory, with `gbarrier;` between the two")
            }
            false => ("on another work item", "put it in local memory, or let the compiler choose"),
        };
        let pair = self.show_pair([a, b], [a, b], point, "");
        let message = format!("`{name}` cannot be {space}: {pair} {owner}");
        let chosen = a.access.storage.and_then(|storage| storage.blame);
        let Some(span) = chosen.or(self.spreader(a, b, point)) else {
            return bug(b.access.site.access.span, message);
        };
        let diagnostic =
            self.with_notes(Diagnostic::error(span, message).help(help), [a, b], [a, b], point);
        Box::new(Refusal { diagnostic, conflict: self.conflict([a, b], [a, b], point) })
    }

    pub(super) fn across_launches(&self, first: &LeafAccess, second: &LeafAccess) -> Box<Refusal> {
        let (name, space) = (self.name(first.array()), space_name(self.space(first.array())));
        let message =
            format!("`{name}` cannot be {space}: it is used on both sides of a `gbarrier`");
        let chosen = first.storage.and_then(|storage| storage.blame);
        match chosen.or(self.tree.buffers.get(&first.array()).map(|buffer| buffer.blame)) {
            Some(span) => refuse(
                Diagnostic::error(span, message).help("only global memory outlasts a launch"),
            ),
            None => bug(second.site.access.span, message),
        }
    }

    /// An error at the directive that made a buffer, about one access at one point.
    fn about(
        &self,
        access: &'a LeafAccess<'a>,
        point: &Point,
        words: impl FnOnce(String, String) -> String,
    ) -> Diagnostic {
        let at = access.at(0);
        let who = format!("{}{}", self.show_sizes(point), self.show_actor(at, point));
        let span = self.maker(access).unwrap_or(access.site.access.span);
        Diagnostic::error(span, words(who, self.show_element(at, point)))
    }

    pub(super) fn unwritten(
        &self,
        write: &'a LeafAccess<'a>,
        read: &'a LeafAccess<'a>,
        point: &Point,
    ) -> Box<Refusal> {
        let (owner, help) = match self.space(write.array()) {
            Space::Private => ("its work item", "a value that work items share needs local memory"),
            Space::Local => ("its group", "each group has to compute all that it uses"),
            Space::Global => ("this schedule", "sweep every index that the value's uses differ in"),
        };
        let mut error = self.about(read, point, |who, what| {
            format!(
                "this would leave a value out: {who} needs {what}, which {owner} has not computed"
            )
        });
        error.span = write.storage.and_then(|storage| storage.blame).unwrap_or(error.span);
        refuse(error.help(help))
    }

    pub(super) fn speculative(
        &self,
        producer: &'a LeafAccess<'a>,
        risk: Risk,
        point: &Point,
    ) -> Box<Refusal> {
        let (harm, at, why) = match risk {
            Risk::Fault(store) => (
                "report a fault that the kernel does not have".into(),
                stored(store).span,
                "a subscript or a divisor here is checked as the kernel runs",
            ),
            Risk::Unset(load) => (
                format!("read `{}` where it is not set", self.name(load.array())),
                load.site.access.span,
                "this has a value only where its `let` has run",
            ),
        };
        let (sizes, what) = (self.show_sizes(point), self.show_element(producer.at(0), point));
        let message = format!(
            "this could {harm}: {sizes}{what} would be computed even where nothing uses it"
        );
        let error = Diagnostic::error(self.maker(producer).unwrap_or_default(), message)
            .note(at, why)
            .help("compute ahead only what every iteration uses, outside any `if` on data");
        refuse(error)
    }

    /// A stage covers only what is used, so a directive is at fault only if it stages several
    /// things together, each where any of them is used.
    pub(super) fn out_of_bounds(&self, access: &'a LeafAccess<'a>, point: &Point) -> Box<Refusal> {
        let error = self.about(access, point, |who, what| {
            format!("this would leave an array: {who} would reach {what}")
        });
        let leaf = access.nest.leaf;
        let is_shared =
            !matches!(leaf.role, Role::Statement { .. }) && leaf.work.assignments.len() > 1;
        if is_shared && !access.site.writes {
            return refuse(error.help("they are used at different points: stage each on its own"));
        }
        let is_renewed =
            access.storage.is_some_and(|own| own.space == Space::Global && own.depth > 0);
        if is_renewed
            && self.holds(access.array()).is_some()
            && access.nest.statement().is_none()
            && !access.site.writes
        {
            let name = self.name(access.array());
            return refuse(error.help(format!(
                "`{name}` is computed afresh in each round of the host's loop: do not sweep that loop"
            )));
        }
        bug(access.site.access.span, error.message)
    }

    pub(super) fn early_read(&self, nest: &LeafNest, read: &DataRead) -> Box<Refusal> {
        let message = "this would read a loop's limit for indices outside the domain";
        match Self::shaper(nest, 0) {
            Some(span) => {
                refuse(Diagnostic::error(span, message).note(read.value.span, "the limit is here"))
            }
            None => bug(read.value.span, message),
        }
    }

    pub(super) fn unsaved(&self, store: &'a LeafAccess<'a>, point: &Point) -> Box<Refusal> {
        refuse(self.about(store, point, |who, what| {
            format!("this would lose a result: {who} writes {what}, which the buffer never stores")
        }))
    }

    pub(super) fn uninitialised(&self, load: &'a LeafAccess<'a>, point: &Point) -> Box<Refusal> {
        refuse(self.about(load, point, |who, what| {
            format!("this would leave a value out: {who} needs {what}, which is not in its buffer")
        }))
    }

    pub(super) fn held_twice(&self, store: &'a LeafAccess<'a>, point: &Point) -> Box<Refusal> {
        let error = self.about(store, point, |who, what| {
            format!("this would keep two copies of one element: {who} writes just one of {what}")
        });
        refuse(error.help("sweep every index whose iterations share elements"))
    }

    pub(super) fn clobbered(&self, held: At<'a>, other: At, point: &Point) -> Box<Refusal> {
        let (sizes, who) = (self.show_sizes(point), self.show_actor(other, point));
        let message = format!(
            "this would change the result: {sizes}{who} writes {} while a buffer holds its old \
             value, which would then be stored over it",
            self.show_element(held, point)
        );
        let error = Diagnostic::error(self.maker(held.access).unwrap_or_default(), message);
        refuse(error.help("buffer only elements that nothing else writes meanwhile"))
    }
}
