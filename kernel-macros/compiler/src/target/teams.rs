//! Hopper's `wgmma`, as inline PTX that only CUDA builds.

use super::Printer;
use crate::code::{Id, Panels, TeamProduct, TeamStep};
use kernel_ir::MatrixInstruction;

impl Printer<'_> {
    pub fn team_step(&mut self, step: &TeamStep) {
        match step {
            TeamStep::Publish => {
                self.line("asm volatile(\"fence.proxy.async.shared::cta;\" : : : \"memory\");")
            }
            TeamStep::Start { instruction, sums, products } => {
                self.with_all_sums("wgmma.fence.sync.aligned;", Some(*sums));
                products.iter().for_each(|each| self.team_product(instruction, *sums, each));
                self.with_all_sums("wgmma.commit_group.sync.aligned;", None);
            }
            TeamStep::Wait { sums, pending } => self.with_all_sums(
                &format!("wgmma.wait_group.sync.aligned {pending};"),
                (*pending == 0).then_some(*sums),
            ),
        }
    }

    /// The sums are named so that the compiler moves no use of them across the instruction.
    fn with_all_sums(&mut self, text: &str, sums: Option<Id>) {
        let all = sums.map(|id| self.cells(id, 0..self.symbol(id).kind.elements() as i64));
        self.assembly(text, &all.unwrap_or_default(), ": \"memory\"");
    }

    fn cells(&self, sums: Id, cells: impl Iterator<Item = i64>) -> String {
        let name = self.names.of(sums);
        Vec::from_iter(cells.map(|at| format!("\"+f\"({name}[{at}])"))).join(", ")
    }

    fn team_product(&mut self, instruction: &MatrixInstruction, sums: Id, product: &TeamProduct) {
        let count = product.cells.len();
        let list = Vec::from_iter((0..count).map(|at| format!("%{at}"))).join(", ");
        let [a, b] = product.factors.each_ref().map(|factor| u8::from(factor.is_transposed));
        let name = instruction.name.replace('N', &(2 * count).to_string());
        let [(left, left_high), (right, right_high)] =
            product.factors.each_ref().map(|factor| self.descriptor(factor));
        let text = format!(
            "{{ .reg .b64 a, b; mov.b64 a, {{%{count}, {left_high:#x}}}; mov.b64 b, {{%{}, {right_high:#x}}}; \
             {name} {{{list}}}, a, b, 1, 1, 1, {a}, {b}; }}",
            count + 1
        );
        let cells = self.cells(sums, product.cells.iter().copied());
        self.assembly(&text, &cells, &format!("{left}, {right}"));
    }

    /// Its two words. In units of 16 bytes, the first has the address and the distance between panels. The
    /// second has that between runs of eight rows, and the kind of swizzle.
    fn descriptor(&self, factor: &Panels) -> (String, i64) {
        let units =
            |elements: i64| elements * self.module.element(factor.array).bytes() as i64 / 16;
        let panels = if factor.is_transposed { units(factor.stride) % (1 << 14) } else { 1 };
        let (low, kind) = (units(factor.shift) + (panels << 16), 4 - units(factor.width).ilog2());
        let [array, start] = [factor.array, factor.start].map(|id| self.names.of(id));
        let address = format!(
            "KR_SHARED({array}) / 16 + (unsigned){start} / {}",
            factor.width / units(factor.width)
        );
        (format!("\"r\"({address} + {low})"), units(8 * factor.width) | i64::from(kind) << 30)
    }
}
