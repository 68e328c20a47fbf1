//! Tuning that searches, and the file that it writes.

use crate::*;
use kernel_runtime::__private::{Arg, raw};
use kernel_runtime::jit::Kernel;
use std::path::Path;
use std::time::Duration;

const SMOOTH: &str = "kernel Smooth(a: [i32; n + 2], calls: mut [i32; n]) -> (b: [i32; n]);
    domain { [i]: 0 <= i < n };
    b[i] = a[i] + a[i + 1] + a[i + 2];
    calls[i] += 1;";

fn in_a_fresh_cache() -> Option<String> {
    if role().is_some() {
        return std::env::var("KERNEL_CACHE_DIR").ok();
    }
    let cache = tempfile::tempdir().unwrap();
    run_child("tuner", &[("KERNEL_CACHE_DIR", cache.path().as_ref())]);
    None
}

/// The candidate that a launch at this size runs, after checking its results.
fn chosen(queue: &Queue, text: &str, len: usize) -> Outcome<usize> {
    let kernel = Kernel::compile(queue, text)?.into_untyped();
    let a = vector(queue, &Vec::from_iter(0..len as i32 + 2))?;
    let calls = Vector::<i32>::zeros(queue, [len])?;
    let args = [Arg::Array(raw(&a)), Arg::Array(raw(&calls))];
    let b = kernel.launch(queue, &args)?.remove(0).to_bytes()?;
    let expected = Vec::from_iter((0..len as i32).map(|i| 3 * i + 3));
    assert!(kernel_runtime::__private::from_bytes::<i32>(&b) == expected);
    assert!(calls.to_vec()? == vec![1; len]);
    kernel.chosen(queue, &args)
}

#[test]
fn a_search_times_new_schedules_and_later_launches_run_its_winner() -> Outcome {
    let Some(_) = in_a_fresh_cache() else { return Ok(()) };
    let queue = &Queue::host()?.with_tuning_time(Duration::from_secs(5));
    let kernel = Kernel::compile(queue, SMOOTH)?;
    let (a, mut calls) = (vector(queue, &[1; 5002])?, vector(queue, &[7; 5000])?);
    let tuning = kernel.tune(queue, [(&a).into(), (&mut calls).into()])?;
    assert!(calls.to_vec()? == [7; 5000]);
    let own = kernel.into_untyped().candidates(queue);
    assert!(tuning.candidates[own..].iter().any(|candidate| candidate.time.is_ok()), "{tuning}");
    assert!(tuning.winner <= own, "{tuning}");
    assert_eq!(chosen(queue, SMOOTH, 5000)?, tuning.winner);
    assert_eq!(chosen(&queue.with_candidate(tuning.winner), SMOOTH, 4096)?, tuning.winner);
    assert!(chosen(queue, SMOOTH, 100)? < own);

    let script = &tuning.candidates[tuning.winner].script;
    assert_eq!(chosen(queue, &format!("{SMOOTH} transforms cpu {{ {script} }}"), 77)?, 0);
    Ok(())
}

#[test]
fn a_saved_entry_serves_its_launches_until_it_is_stale_or_edited() -> Outcome {
    let Some(folder) = in_a_fresh_cache() else { return Ok(()) };
    let (queue, path) = (&Queue::host()?, &Path::new(&folder).join("tuned.toml"));
    let block = "transforms { split_iname(i, [64, 256], outer_tag = g.0); }";
    let text = format!("{SMOOTH} {block}");
    let save = |len: usize, winner: usize, script: Option<&str>| {
        let (a, mut calls) = (vector(queue, &vec![1; len + 2])?, vector(queue, &vec![0; len])?);
        let mut tuning =
            Kernel::compile(queue, &text)?.tune(queue, [(&a).into(), (&mut calls).into()])?;
        assert_eq!(tuning.candidates.len(), 2);
        tuning.winner = winner;
        script.into_iter().for_each(|script| tuning.candidates[winner].script = script.into());
        // What follows must come from the file.
        std::fs::remove_dir_all(Path::new(&folder).join("kernel-runtime")).unwrap();
        tuning.save(path)
    };
    let tuned = format!("#[tuned({path:?})] /** A comment. */ {text}");
    let warning = |text: &str| Outcome::Ok(Kernel::compile(queue, text)?.warnings().join("\n"));
    assert_fails(
        Kernel::compile(queue, &tuned),
        ErrorKind::Compile,
        &["no file", "`Tuning::save`"],
    );

    save(1000, 0, None)?;
    save(1001, 1, Some("split_iname(i, 100, outer_tag = g.0);\n"))?;
    let saved = std::fs::read_to_string(path).unwrap();
    assert_eq!(saved.matches("[[entry]]").count(), 1, "{saved}");
    for file in [saved.clone(), format!("\u{feff}{}", saved.replace('\n', "\r\n"))] {
        std::fs::write(path, file).unwrap();
        assert_eq!(warning(&tuned)?, "");
        assert_eq!((chosen(queue, &tuned, 600)?, chosen(queue, &tuned, 60)?), (2, 0));
    }
    assert_eq!(chosen(&Queue::opencl()?, &tuned, 600)?, 0);
    assert_eq!(
        warning(&format!("const UNUSED = 1; kernel Other() -> (x: i32); x = 1; {tuned}"))?,
        ""
    );

    let falls_back = |text: &str, words: &str| {
        assert!(warning(text)?.contains(words), "{}", warning(text)?);
        assert_eq!(chosen(queue, text, 600)?, 0);
        Outcome::Ok(())
    };
    falls_back(&tuned.replace("a[i] + a[i + 1]", "a[i + 1] + a[i]"), "text changed")?;
    for (file, words) in [
        (saved.replace("i, 100", "i, 128"), "edited"),
        (saved.replace("version = 1", "version = 2"), "has version 2"),
        (saved.replace("[[entry]]", "<<<<<<< HEAD"), "cannot be read at line 4"),
    ] {
        std::fs::write(path, &file).unwrap();
        falls_back(&tuned, words)?;
    }
    assert_fails(save(1000, 0, None), ErrorKind::File, &["tuned.toml", "line 4"]);
    assert!(std::fs::read_to_string(path).unwrap().contains("<<<<<<< HEAD"));

    std::fs::write(path, "").unwrap();
    save(1000, 1, Some("tag_inames(nothing: g.0);"))?;
    falls_back(&tuned, "whose script is refused")
}
