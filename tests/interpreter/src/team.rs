//! The products that a team of subgroups makes in the background, as PTX describes `wgmma`.

use crate::Outcome;
use crate::group::{Group, Slot};
use crate::memory::AccessKind;
use crate::subgroup::WIDTH;
use kernel_compiler::code::{Id, Panels, TeamProduct, TeamStep};
use kernel_ir::reference::{Value, apply};
use kernel_ir::{MatrixInstruction, Op, Type};

/// A product that is under way, with where its factors start.
#[derive(Clone)]
pub struct Started {
    instruction: &'static MatrixInstruction,
    sums: Id,
    product: TeamProduct,
    corners: [i64; 2],
}

impl Group<'_> {
    /// The factors are read as late as they could be, so that whatever changes them early is a race.
    pub fn team_step(&mut self, item: usize, step: &TeamStep) -> Outcome<()> {
        match step {
            TeamStep::Publish => {}
            TeamStep::Start { instruction, sums, products } => {
                for product in products {
                    let mut corners = [0; 2];
                    for (corner, factor) in corners.iter_mut().zip(&product.factors) {
                        *corner = self.index(item, &self.module.read(factor.start))? + factor.shift;
                        self.factor(item, factor, *corner, [0, 0])?;
                    }
                    let started =
                        Started { instruction, sums: *sums, product: product.clone(), corners };
                    self.products[item].last_mut().unwrap().push(started);
                }
                self.products[item].push(Vec::new());
            }
            TeamStep::Wait { pending, .. } => {
                let done = self.products[item].len().saturating_sub(*pending as usize + 1);
                let all = Vec::from_iter(self.products[item].drain(..done).flatten());
                all.iter().try_for_each(|started| self.finish(item, started))?;
            }
        }
        Ok(())
    }

    fn finish(&mut self, item: usize, started: &Started) -> Outcome<()> {
        let Started { instruction, sums, product, corners } = started;
        let (ty, lane) = (Type::Scalar(instruction.sum), (item % WIDTH) as i64);
        let member = (item / WIDTH) as i64 % MatrixInstruction::TEAM;
        for (at, cell) in (0..).zip(&product.cells) {
            let lines =
                [16 * member + at / 2 % 2 * 8 + lane / 4, at / 4 * 8 + lane % 4 * 2 + at % 2];
            let mut total = self.load(item, *sums, *cell, AccessKind::Load)?;
            for term in 0..instruction.terms {
                let mut factors = Vec::new();
                for (side, factor) in product.factors.iter().enumerate() {
                    let value = self.factor(item, factor, corners[side], [lines[side], term])?;
                    factors.push(apply(Op::Cast, &[value], ty, &mut false));
                }
                total = apply(
                    Op::Add,
                    &[total, apply(Op::Mul, &factors, ty, &mut false)],
                    ty,
                    &mut false,
                );
            }
            let Slot::Private(cells) = &mut self.slots[item][sums.0] else {
                return Err("a team's sums are not private".into());
            };
            cells[*cell as usize] = Some(total);
        }
        Ok(())
    }

    fn factor(
        &mut self,
        item: usize,
        of: &Panels,
        corner: i64,
        [line, term]: [i64; 2],
    ) -> Outcome<Value> {
        let offset = match of.is_transposed {
            true => term * of.width + line % of.width + line / of.width * of.stride,
            false => line * of.width + term,
        };
        let bytes = self.module.element(of.array).bytes() as i64;
        let address = (corner + offset) * bytes;
        let address = address ^ (address / 128 % (of.width * bytes / 16) * 16);
        self.load(item, of.array, address / bytes, AccessKind::Load)
    }
}
