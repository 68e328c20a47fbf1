//! Finding what a directive names: statements, loops and arrays.

use super::arguments::{expected, members, new_name, option, word};
use crate::diagnostics::{Diagnostic, Result};
use crate::plan::{LoopChange, Plan};
use crate::script::{Directive, Value};
use kernel_ir::{Aff, Array, ArrayId, Var};
use std::collections::BTreeMap;
use wildmatch::WildMatch;

pub fn array(arrays: &[Array], value: &Value) -> Result<Vec<ArrayId>> {
    named_arrays(arrays, word(value, "an array's name")?, value)
}

/// Whether `name` is that of a field of `whole`, as `p.x` is of `p`.
fn is_field_of(name: &str, whole: &str) -> bool {
    name.strip_prefix(whole).is_some_and(|rest| rest.starts_with('.'))
}

/// Temporaries of different blocks may share a name, and a struct's name stands for all its fields.
pub fn named_arrays(arrays: &[Array], name: &str, at: &Value) -> Result<Vec<ArrayId>> {
    let find = |fits: &dyn Fn(&str) -> bool| {
        Vec::from_iter((0..arrays.len()).filter(|n| fits(&arrays[*n].name)).map(ArrayId))
    };
    let mut found = find(&|own| own == name);
    if found.is_empty() {
        found = find(&|own| is_field_of(own, name));
    }
    if found.is_empty() {
        return Err(Diagnostic::error(at.span, format!("no array is called `{name}`"))
            .nearest(name, arrays.iter().map(|array| array.name.as_str())));
    }
    Ok(found)
}

pub fn arrays(arrays: &[Array], values: &[Value]) -> Result<Vec<ArrayId>> {
    let mut found = Vec::new();
    for value in values.iter().flat_map(members) {
        found.extend(array(arrays, value)?);
    }
    Ok(found)
}

/// The stages that write an array; `a.1` is the second of them.
pub fn statements(plan: &Plan, list: &Value) -> Result<Vec<usize>> {
    let (mut found, by_name) = (Vec::new(), plan.writers());
    for value in members(list) {
        let text = word(value, "the name of an array that a statement writes")?;
        let numbered = text
            .rsplit_once('.')
            .filter(|(name, _)| !by_name.contains_key(text) && by_name.contains_key(name));
        let (name, nth) = numbered.map_or((text, None), |(name, n)| (name, Some(n)));
        let fields = by_name.iter().filter(|(own, _)| is_field_of(own, name));
        let fields = std::collections::BTreeSet::from_iter(fields.flat_map(|(_, writers)| writers));
        if !by_name.contains_key(name) && !fields.is_empty() {
            found.extend(fields);
            continue;
        }
        let Some(writers) = by_name.get(name) else {
            return Err(Diagnostic::error(value.span, format!("no statement writes `{name}`"))
                .help("a statement is named by what it writes, and a rule only once it is precomputed")
                .nearest(name, by_name.keys().copied()));
        };
        match nth.map(|nth| nth.parse().ok().and_then(|nth: usize| writers.get(nth))) {
            None => found.extend(writers),
            Some(Some(at)) => found.push(*at),
            Some(None) => {
                let last = writers.len() - 1;
                let message = format!(
                    "the statements that write `{name}` go from `{name}.0` to `{name}.{last}`"
                );
                return Err(Diagnostic::error(value.span, message));
            }
        }
    }
    found.sort_unstable();
    found.dedup();
    Ok(found)
}

/// The stages that the directive's `within` selects, or all.
pub fn within(plan: &Plan, directive: &Directive) -> Result<Vec<usize>> {
    match option(directive, "within") {
        Some(list) => statements(plan, list),
        None => Ok((0..plan.stages.len()).collect()),
    }
}

pub fn loops_in(plan: &Plan, stages: &[usize]) -> Vec<Var> {
    let domains = stages.iter().flat_map(|at| plan.stages[*at].domains());
    let mut vars: Vec<Var> = domains.flat_map(|domain| domain.vars()).collect();
    vars.sort();
    vars.dedup();
    vars
}

/// Which of the stages have a loop of each name.
pub fn by_loop_name(plan: &Plan, stages: &[usize]) -> BTreeMap<String, Vec<usize>> {
    let mut found: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for &at in stages {
        for name in plan.loop_names(at) {
            found.entry(name.to_owned()).or_default().push(at);
        }
    }
    found
}

/// Every copy of the named loop in the stages. In the name, `*` stands for any characters and `?` for one.
pub fn loops(plan: &Plan, stages: &[usize], value: &Value) -> Result<Vec<Var>> {
    let name = word(value, "a loop's name")?;
    let known = loops_in(plan, stages);
    let pattern = name.contains(['*', '?']).then(|| WildMatch::new(name));
    let fits = |own: &str| pattern.as_ref().map_or(own == name, |pattern| pattern.matches(own));
    let found: Vec<Var> = known.iter().copied().filter(|var| fits(plan.vars.name(*var))).collect();
    if !found.is_empty() {
        return Ok(found);
    }
    let error = |message: String| Diagnostic::error(value.span, message);
    let successors: Vec<&str> =
        successors(plan, name).iter().map(|var| plan.vars.name(*var)).collect();
    let all: Vec<usize> = (0..plan.stages.len()).collect();
    if loops_in(plan, &all).iter().any(|var| plan.vars.name(*var) == name) {
        Err(error(format!("the selected statements have no loop `{name}`")))
    } else if let [first, rest @ ..] = &successors[..] {
        let second = rest.iter().find(|other| *other != first);
        let now = second.map_or(format!("`{first}`"), |second| format!("`{first}` and `{second}`"));
        Err(error(format!("an earlier directive replaced the loop `{name}`"))
            .help(format!("it is now {now}")))
    } else {
        Err(error(format!("no loop is called `{name}`"))
            .nearest(name, known.iter().map(|var| plan.vars.name(*var))))
    }
}

/// The loops that a directive's first argument lists, at least `fewest`, once for each set of copies that
/// a statement or a reduction has.
pub fn together(
    plan: &Plan,
    stages: &[usize],
    directive: &Directive,
    fewest: usize,
) -> Result<Vec<Vec<Var>>> {
    let names = members(&directive.args[0]);
    let named = names.iter().map(|name| loops(plan, stages, name)).collect::<Result<Vec<_>>>()?;
    if named.len() < fewest || (1..named.len()).any(|at| named[..at].contains(&named[at])) {
        let count = if fewest > 1 { "two or more " } else { "" };
        return Err(expected(&directive.args[0], &format!("a list of {count}different loops")));
    }
    let mut sets: Vec<Vec<Var>> = Vec::new();
    for domain in stages.iter().flat_map(|at| plan.stages[*at].domains()) {
        let copy = |copies: &Vec<Var>| domain.vars().into_iter().find(|var| copies.contains(var));
        let set: Option<Vec<Var>> = named.iter().map(copy).collect();
        sets.extend(set.filter(|set| !sets.contains(set)));
    }
    match sets.is_empty() {
        true => Err(Diagnostic::error(
            directive.span,
            "no statement or reduction has all of these loops",
        )),
        false => Ok(sets),
    }
}

/// Refuses a name that would stand for two loops of one statement once it replaces `old`.
pub fn check_new_loop(plan: &Plan, stages: &[usize], old: &[Value], name: &Value) -> Result<()> {
    let (new, old) = (new_name(name)?, Vec::from_iter(old.iter().map(Value::to_string)));
    let clashes = |at: &usize| {
        let own = loops_in(plan, &[*at]);
        let has = |name: &str| own.iter().any(|var| plan.vars.name(*var) == name);
        has(new) && old.iter().all(|old| has(old) && old != new)
    };
    if stages.iter().any(clashes) {
        let message = format!("a statement with `{}` already has a loop `{new}`", old[0]);
        return Err(Diagnostic::error(name.span, message));
    }
    Ok(())
}

/// What the replaced loops of this name have become.
pub fn retired<'p>(plan: &'p Plan, name: &str) -> impl Iterator<Item = &'p Aff> {
    plan.retired.iter().filter(move |(var, _)| plan.vars.name(*var) == name).map(|(_, now)| now)
}

pub fn successors(plan: &Plan, name: &str) -> Vec<Var> {
    let mut vars = Vec::new();
    for now in retired(plan, name) {
        now.each_var(&mut |var| vars.extend((!plan.is_size(var)).then_some(var)));
    }
    vars
}

/// The chosen stages that own `var`, with the producers that borrow it from them.
pub fn followers(plan: &Plan, chosen: &[usize], var: Var) -> Vec<usize> {
    let mut found: Vec<usize> =
        chosen.iter().copied().filter(|at| !plan.stages[*at].borrows(var)).collect();
    let mut waiting: Vec<usize> =
        (0..plan.stages.len()).filter(|at| plan.stages[*at].borrows(var)).collect();
    let mut seen = 0;
    while seen < found.len() && !waiting.is_empty() {
        let used = plan.stages[found[seen]].arrays();
        let serves =
            |at: &mut usize| plan.served_by(&plan.stages[*at]).iter().any(|id| used.contains(id));
        found.extend(waiting.extract_if(.., serves));
        seen += 1;
    }
    found
}

/// Changes loops in the chosen stages and their followers, and says whether any had them.
pub fn change_loops(plan: &mut Plan, chosen: &[usize], change: &LoopChange) -> bool {
    let mut stages: Vec<usize> =
        change.old.iter().flat_map(|old| followers(plan, chosen, old.0)).collect();
    stages.sort_unstable();
    stages.dedup();
    let mut changed = false;
    for at in stages {
        changed |= plan.stages[at].change_loops(change);
    }
    if changed {
        let with = |var| change.value(var);
        let reached = plan.retired.iter().filter(|(_, now)| now.any_var(|var| with(var).is_some()));
        let updated: Vec<(Var, Aff)> =
            reached.map(|(var, now)| (*var, now.substitute(&with))).collect();
        plan.retired.extend(updated.into_iter().chain(change.old.iter().cloned()));
    }
    changed
}
