//! Each thing is a letter, has its name for a UID, and needs `n`. A capital is in doubt.

use super::*;

const LIMITS: Limits = Limits { count: 2, percent: 25 };

fn scope() -> Scope {
    Scope::Withdrawal("eu".into())
}

fn id(name: char) -> Id {
    Id::named("thing", &name.to_string())
}

fn ask(state: &mut State, name: char) -> GuardDecision {
    let hold_reason = name.is_uppercase().then(|| "it is in doubt".into());
    state.request(
        &scope(),
        &id(name),
        Request {
            is_expected: false,
            uid: name.into(),
            hold_reason,
            version: 0,
            needs: vec![id('n')],
        },
    )
}

/// Returns those that were approved, which are then carried out.
fn remove(state: &mut State, names: &str, population: usize, seconds: u64) -> String {
    let start = Duration::from_secs(seconds);
    names.chars().for_each(|name| _ = ask(state, name));
    for wait in [Duration::ZERO, SETTLE / 2, SETTLE] {
        assert!(names.chars().all(|name| !matches!(ask(state, name), GuardDecision::Approved(_))));
        state.judge_unsaved(|_| population, start + wait);
    }
    let approved =
        names.chars().filter(|name| matches!(ask(state, *name), GuardDecision::Approved(_)));
    let approved: String = approved.collect();
    state.retain_in(&scope(), |id| !approved.contains(&*id.name));
    approved
}

fn restarted(state: &State) -> State {
    let text = data_dir::encode(&state.to_stored());
    State::resume(Some(data_dir::decode(text.as_bytes(), "the text").unwrap()), LIMITS)
}

#[test]
fn only_a_few_or_a_small_share_go_unasked() {
    for (names, population, approved) in
        [("ab", 2, "ab"), ("abc", 12, "abc"), ("abc", 11, ""), ("aB", 10, "a")]
    {
        let mut state = State::resume(None, LIMITS);
        assert_eq!(remove(&mut state, names, population, 0), approved, "{names} of {population}");
        assert_eq!(state.groups().len(), usize::from(names != approved));
    }
}

#[test]
fn removals_one_by_one_add_up_across_restarts_but_what_they_needed_follows_them() {
    let mut state = State::resume(None, LIMITS);
    let steps = [("a", 5, 0), ("b", 4, 60), ("c", 3, 120), ("n", 3, 180), ("d", 2, 900)];
    let approved = steps.map(|(names, population, seconds)| {
        state = restarted(&state);
        remove(&mut state, names, population, seconds)
    });
    assert_eq!(approved, ["a", "b", "", "n", "d"]);
}

#[test]
fn what_waits_keeps_waiting_when_the_others_come_back() {
    let mut state = State::resume(None, LIMITS);
    assert_eq!(remove(&mut state, "abc", 3, 0), "");
    state.retain_in(&scope(), |thing| *thing == id('a'));
    assert_eq!(remove(&mut restarted(&state), "a", 100, 9000), "");
}

#[test]
fn a_confirmation_covers_exactly_the_group_that_was_shown() {
    let mut state = State::resume(None, LIMITS);
    remove(&mut state, "A", 9, 0);
    let shown = state.groups().remove(0);
    remove(&mut state, "B", 9, 10);
    assert_eq!(state.confirm(&shown.id, now()), None);

    let both = restarted(&state).groups().remove(0);
    assert_eq!(state.confirm(&both.id, now()).unwrap().0.items, ["thing A", "thing B"]);
    assert!(matches!(ask(&mut restarted(&state), 'B'), GuardDecision::Approved(_)));
}

#[test]
fn an_approval_counts_only_once_it_is_saved() {
    let mut state = State::resume(None, LIMITS);
    ask(&mut state, 'a');
    [Duration::ZERO, SETTLE].into_iter().for_each(|time| state.judge(|_| 9, time));
    assert_eq!((ask(&mut state, 'a'), state.take_changed()), (GuardDecision::Settling, vec![]));
    state.note_saved(state.revision());
    assert_eq!(ask(&mut state, 'a'), GuardDecision::Approved(SETTLE));
    assert_eq!(state.take_changed(), [id('a')]);
}

#[test]
fn what_the_operator_let_a_folder_drop_is_not_asked_about_again() {
    let mut folder = State::default();
    "abc"
        .chars()
        .for_each(|name| _ = folder.hold(&Scope::Folder, &id(name), &name.to_string(), ""));
    let group = folder.groups().remove(0);
    let mut state = State::resume(None, LIMITS);
    state.agree(&folder.confirm(&group.id, Duration::ZERO).unwrap().1, Duration::ZERO);
    assert_eq!(remove(&mut state, "abcdef", 6, 0), "abc");
}
