//! An axpy on the user's own vectors. Each launch borrows them afresh, as a user's function would.

use super::{by_the_clock, milliseconds, race};
use crate::device::Backend;
use crate::table;
use anyhow::{Result, ensure};
use kernel_runtime::{Array, Dyn, Queue, kernel};
use rayon::prelude::*;
use std::cell::RefCell;

const LENGTHS: [usize; 3] = [1 << 18, 1 << 22, 1 << 25];

kernel! {
    kernel Axpy(alpha: f32, x: [f32; n], y: mut [f32; n]);
    domain { [i]: 0 <= i < n };
    y[i] += alpha * x[i];

    kernel AxpyInto(alpha: f32, x: [f32; n], y: [f32; n]) -> (z: [f32; n]);
    domain { [i]: 0 <= i < n };
    z[i] = alpha * x[i] + y[i];
}

type Vector = Array<f32, (Dyn,)>;

pub fn measure(backends: &[Backend], scale: Option<f64>) -> Result<()> {
    let mut lines = Vec::new();
    for Backend { api, queue } in backends {
        for len in LENGTHS.map(|len| (len as f64 * scale.unwrap_or(1.0)).ceil() as usize) {
            for (form, is_in_place) in [("y += a x", true), ("z = a x + y", false)] {
                let [borrowed, arrays, rayon] = times(queue, len, is_in_place)?;
                let names = [api.name().to_owned(), form.to_owned(), len.to_string()];
                let speeds = [arrays, rayon].map(|other| format!("{:.3}", other / borrowed));
                lines.push(
                    [&names[..], &[borrowed, arrays, rayon].map(milliseconds), &speeds].concat(),
                );
            }
        }
    }
    let titles = [
        "Back end",
        "Form",
        "Elements",
        "Borrowed, ms",
        "Arrays, ms",
        "Rayon, ms",
        "Speed over arrays",
        "Over rayon",
    ];
    println!("{}", table::markdown(&titles, lines));
    Ok(())
}

fn times(queue: &Queue, len: usize, is_in_place: bool) -> Result<[f64; 3]> {
    let (x, y, z) = (vec![1.0_f32; len], vec![3.0_f32; len], RefCell::new(vec![3.0_f32; len]));
    let array = |data: &[f32]| Vector::from_slice(queue, [len], data);
    let (own_x, own_y, own_z) = (array(&x)?, array(&y)?, RefCell::new(array(&y)?));
    let launch = |x: &Vector, y: &Vector, z: &mut Vector| match is_in_place {
        true => Axpy::launch(queue, 2.0, x, z),
        false => AxpyInto::launch_into(queue, 2.0, x, y, z),
    };
    let borrowed = by_the_clock(|| {
        let (x, mut z) = (Vector::borrowed(queue, [len], &x)?, z.borrow_mut());
        let y = (!is_in_place).then(|| Vector::borrowed(queue, [len], &y)).transpose()?;
        let mut z = Vector::borrowed_mut(queue, [len], &mut z)?;
        launch(&x, y.as_ref().unwrap_or(&x), &mut z)?;
        Ok(z.finish()?)
    });
    let arrays = by_the_clock(|| {
        launch(&own_x, &own_y, &mut own_z.borrow_mut())?;
        Ok(queue.finish()?)
    });
    let rayon = by_the_clock(|| {
        let mut z = z.borrow_mut();
        match is_in_place {
            true => z.par_iter_mut().zip(&x).for_each(|(z, x)| *z += 2.0 * x),
            false => z.par_iter_mut().zip(&x).zip(&y).for_each(|((z, x), y)| *z = 2.0 * x + y),
        }
        Ok(())
    });
    for (batch, is_lent) in [(&borrowed, true), (&arrays, false), (&rayon, true)] {
        z.borrow_mut().fill(3.0);
        batch(1)?;
        let got = if is_lent { z.borrow().clone() } else { own_z.borrow().to_vec()? };
        ensure!(got.iter().all(|sum| *sum == 5.0), "an axpy gave the wrong sums");
    }
    race([&borrowed, &arrays, &rayon])
}
