//! What only NVIDIA's GPUs do, as inline PTX. CUDA and their OpenCL both take it.

use super::{Printer, Target};
use crate::code::{Collective, Generation, Id, MemoryLocation, Stmt, Ty};
use kernel_ir::{MatrixInstruction, Scalar};

impl Printer<'_> {
    pub fn native(&mut self, generation: Generation, native: &[Stmt], portable: &[Stmt]) {
        let scope = |printer: &mut Self, body: &[Stmt]| match body.iter().any(Stmt::declares) {
            true => printer.block(body),
            false => printer.statements(body),
        };
        if self.group.is_some() {
            return scope(self, portable);
        }
        self.piece("nvidia", Ty::Index);
        let (number, least) = match generation {
            Generation::From(least) => ("KR_NVIDIA", least),
            Generation::Teams if self.words.target != Target::Cuda => return scope(self, portable),
            Generation::Teams => {
                self.piece("teams", Ty::Index);
                ("KR_TEAMS", 1)
            }
        };
        if native.is_empty() {
            self.directive(&format!("#if {number} < {least}"));
        } else {
            self.directive(&format!("#if {number} >= {least}"));
            scope(self, native);
            if !portable.is_empty() {
                self.directive("#else");
            }
        }
        scope(self, portable);
        self.directive("#endif");
    }

    pub fn collective(&mut self, collective: &Collective) {
        match collective {
            Collective::Shuffle { to, from, holder, lanes } => {
                let holder = format!("(int){}", self.names.of(*holder));
                let peers = u32::MAX >> (32 - lanes);
                let more =
                    format!(", \"r\"({holder}), \"r\"({peers}u << ({holder} & {}))", 32 - lanes);
                self.shuffle_words("idx", "%2, 31, %3", [*to, *from], &more);
            }
            Collective::Swap { to, from, distance } => {
                self.shuffle_words("bfly", &format!("{distance}, 31, -1"), [*to, *from], "");
            }
            Collective::Any { to, from } => {
                let text = "{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.any.pred p, p, -1; \
                            selp.u32 %0, 1, 0, p; }";
                self.assembly(text, &self.operands("=", &[*to]), &self.operands("", &[*from]));
            }
            Collective::LoadBlocks { to, array, offset, is_transposed } => {
                let (count, order) = (to.len() / 2, if *is_transposed { ".trans" } else { "" });
                let words = Vec::from_iter((0..count).map(|at| format!("r{at}"))).join(", ");
                let halves = (0..count)
                    .map(|at| format!("mov.b32 {{%{}, %{}}}, r{at}; ", 2 * at, 2 * at + 1));
                let text = format!(
                    "{{ .reg .b32 {words}; ldmatrix.sync.aligned.m8n8.x{count}{order}.shared.b16 {{{words}}}, [%{}]; {}}}",
                    to.len(),
                    String::from_iter(halves)
                );
                let row = format!(
                    "\"r\"(KR_SHARED(&{}[{}]))",
                    self.names.of(*array),
                    self.names.of(*offset)
                );
                self.assembly(&text, &self.operands("=", to), &(row + " : \"memory\""));
            }
            Collective::Matrix { instruction, sums, left, right } => {
                let text = matrix_text(instruction, [sums.len(), left.len(), right.len()]);
                let factors = self.operands("", &[&left[..], right].concat());
                self.assembly(&text, &self.operands("+", sums), &factors);
            }
        }
    }

    pub fn copy(&mut self, to: &MemoryLocation, from: &MemoryLocation, ty: Ty) {
        let [local, global] = [to, from].map(|place| {
            let symbol = self.module.symbol(place.array);
            self.pointer_type(symbol.kind, symbol.ty, std::ptr::eq(place, from))
        });
        let element = self.symbol(to.array).ty.value().bytes().to_string();
        let bindings = [("to", local.as_str()), ("from", &global), ("element", &element)];
        let function = self.piece_with("copy", &format!("copy_by_{element}"), ty, &bindings);
        let [to, from] = [to, from].map(|place| {
            let offset = self.expr(&place.offset).text;
            format!("&{}[{offset}]", self.names.of(place.array))
        });
        self.line(&format!("{function}({to}, {from});"));
    }

    fn shuffle_words(&mut self, mode: &str, rest: &str, [to, from]: [Id; 2], more: &str) {
        let word = |to: &str, from: &str| format!("shfl.sync.{mode}.b32 {to}, {from}, {rest};");
        let text = match self.symbol(to).ty.value().bytes() {
            4 => word("%0", "%1"),
            _ => format!(
                "{{ .reg .b32 lo, hi; mov.b64 {{lo, hi}}, %1; {} {} mov.b64 %0, {{lo, hi}}; }}",
                word("lo", "lo"),
                word("hi", "hi")
            ),
        };
        self.assembly(&text, &self.operands("=", &[to]), &(self.operands("", &[from]) + more));
    }

    fn operands(&self, mode: &str, ids: &[Id]) -> String {
        let operand = |id: &Id| {
            let register = match self.symbol(*id).ty.scalar() {
                Scalar::F32 => 'f',
                Scalar::F64 => 'd',
                Scalar::F16 | Scalar::BF16 => 'h',
                Scalar::I64 | Scalar::U64 => 'l',
                _ => 'r',
            };
            format!("\"{mode}{register}\"({})", self.names.of(*id))
        };
        Vec::from_iter(ids.iter().map(operand)).join(", ")
    }

    pub fn assembly(&mut self, text: &str, outputs: &str, inputs: &str) {
        self.line(&format!("asm volatile(\"{text}\""));
        self.line(&format!("    : {outputs} : {inputs});"));
    }
}

/// The instruction, after whatever packs or rounds its factors into registers.
fn matrix_text(instruction: &MatrixInstruction, [sums, left, right]: [usize; 3]) -> String {
    let (pack, mut before) = (instruction.pack() as usize, String::new());
    let mut list = |first: usize, count: usize, is_factor: bool| {
        let registers =
            (first..first + count).step_by(if is_factor { pack } else { 1 }).map(|at| {
                let fill = match () {
                    () if is_factor && pack == 2 => {
                        format!("mov.b32 r{at}, {{%{at}, %{}}}", at + 1)
                    }
                    () if is_factor && instruction.is_tf32 => {
                        format!("cvt.rna.tf32.f32 r{at}, %{at}")
                    }
                    () => return format!("%{at}"),
                };
                before += &format!(".reg .b32 r{at}; {fill}; ");
                format!("r{at}")
            });
        format!("{{{}}}", Vec::from_iter(registers).join(", "))
    };
    let (sum, a, b) =
        (list(0, sums, false), list(sums, left, true), list(sums + left, right, true));
    format!("{{ {before}{} {sum}, {a}, {b}, {sum}; }}", instruction.name)
}
