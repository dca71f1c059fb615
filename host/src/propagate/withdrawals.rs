//! Decides whether objects may be taken out of a member unasked. It does no I/O.
//!
//! Withdrawals that come together are judged together, and each member by itself: a policy that empties one member of
//! fifty is a small share of the fleet.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use crate::hub::Id;

/// An absence must have lasted this long, with no other beginning meanwhile.
pub const SETTLE: Duration = Duration::from_millis(1500);
/// Steady deleting does not put off the judgement for longer than this.
const LONGEST_SETTLING: Duration = Duration::from_secs(15);
/// Withdrawals that come one by one count together for this long. What a confirmation or a withdrawal lets follow
/// must do so within it.
const WINDOW: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
pub struct Limits {
    pub count: usize,
    pub percent: usize,
}

pub struct Withdrawals {
    limits: Limits,
    members: BTreeMap<String, Member>,
    /// The UIDs of templates that the operator has let go.
    confirmed: HashMap<String, Instant>,
}

#[derive(Default)]
struct Member {
    wishes: BTreeMap<Id, Wish>,
    recent: VecDeque<Instant>,
    /// What was needed by something that has been let go, and so follows it.
    followers: HashMap<Id, Instant>,
}

struct Wish {
    since: Instant,
    verdict: Verdict,
    request: Request,
}

#[derive(Clone, Default)]
pub struct Request {
    pub template_uid: String,
    /// Why it may not be meant, however few leave with it.
    pub doubt: Option<String>,
    pub needs: Vec<Id>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Settling,
    /// Since this time.
    Approved(Instant),
    /// Only `moorline confirm` lets it go, for this reason.
    Ask(String),
}

impl Withdrawals {
    pub fn new(limits: Limits) -> Self {
        Self { limits, members: BTreeMap::new(), confirmed: HashMap::new() }
    }

    pub fn ask(&mut self, id: &Id, member: &str, request: Request, now: Instant) -> Verdict {
        let wishes = &mut self.members.entry(member.into()).or_default().wishes;
        if wishes.get(id).is_some_and(|wish| wish.request.doubt != request.doubt) {
            wishes.remove(id);
        }
        wishes
            .entry(id.clone())
            .or_insert(Wish { since: now, verdict: Verdict::Settling, request })
            .verdict
            .clone()
    }

    /// Drops the wishes for a template, except in these members: they are carried out, or no longer wanted.
    pub fn keep_only(&mut self, id: &Id, members: &[String]) {
        for (_, member) in self.members.iter_mut().filter(|(name, _)| !members.contains(name)) {
            member.wishes.remove(id);
        }
    }

    /// The verdicts on what is to leave a namespace of a member, but has not begun to.
    pub fn still_to_leave<'a>(
        &'a self,
        member: &str,
        namespace: &'a str,
    ) -> impl Iterator<Item = &'a Verdict> {
        let wishes = self.members.get(member).into_iter().flat_map(|member| &member.wishes);
        wishes.filter(move |(id, _)| id.namespace == namespace).map(|(_, wish)| &wish.verdict)
    }

    /// Returns the templates whose verdict has changed. `staying` counts a member's Works that are not being withdrawn.
    pub fn judge(&mut self, staying: impl Fn(&str) -> usize, now: Instant) -> Vec<Id> {
        self.confirmed.retain(|_, since| now - *since < WINDOW);
        let mut changed = Vec::new();
        self.members.retain(|name, member| {
            member.recent.retain(|since| now - *since < WINDOW);
            member.followers.retain(|_, since| now - *since < WINDOW);
            if member.has_settled(now) {
                changed.extend(member.judge(staying(name), self.limits, &self.confirmed, now));
            }
            !(member.wishes.is_empty() && member.recent.is_empty() && member.followers.is_empty())
        });
        changed
    }

    /// The operator agrees to all that waits, and to the withdrawal of these templates. Returns what waited.
    pub fn confirm(&mut self, template_uids: &[String], now: Instant) -> Vec<Id> {
        self.confirmed.extend(template_uids.iter().map(|uid| (uid.clone(), now)));
        let mut changed = Vec::new();
        for member in self.members.values_mut() {
            member.recent.clear();
            let waiting =
                member.wishes.iter().filter(|(_, wish)| matches!(wish.verdict, Verdict::Ask(_)));
            for id in waiting.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
                member.approve(&id, now);
                changed.push(id);
            }
        }
        changed
    }

    /// What waits for the operator, a line for each member.
    pub fn questions(&self) -> Vec<String> {
        let line = |(name, member): (&String, &Member)| {
            let asked: Vec<_> = member
                .wishes
                .iter()
                .filter(|(_, wish)| matches!(wish.verdict, Verdict::Ask(_)))
                .collect();
            let Verdict::Ask(why) = &asked.first()?.1.verdict else { return None };
            Some(format!(
                "withdrawing {} from {name}: {why}",
                super::some_of(asked.iter().map(|(id, _)| id), 3)
            ))
        };
        self.members.iter().filter_map(line).collect()
    }
}

impl Member {
    fn has_settled(&self, now: Instant) -> bool {
        let ages = || {
            self.wishes
                .values()
                .filter(|wish| wish.verdict == Verdict::Settling)
                .map(|wish| now - wish.since)
        };
        ages().min().is_some_and(|youngest| youngest >= SETTLE)
            || ages().any(|age| age >= LONGEST_SETTLING)
    }

    fn judge(
        &mut self,
        staying: usize,
        limits: Limits,
        confirmed: &HashMap<String, Instant>,
        now: Instant,
    ) -> Vec<Id> {
        let undecided =
            self.wishes.iter().filter(|(_, wish)| !matches!(wish.verdict, Verdict::Approved(_)));
        let undecided: Vec<_> = undecided
            .map(|(id, wish)| {
                let is_agreed = confirmed.contains_key(&wish.request.template_uid)
                    || self.followers.contains_key(id);
                (
                    id.clone(),
                    is_agreed,
                    wish.request.doubt.clone(),
                    wish.verdict == Verdict::Settling && now - wish.since >= SETTLE,
                )
            })
            .collect();
        let count =
            undecided.iter().filter(|(_, is_agreed, ..)| !is_agreed).count() + self.recent.len();
        let of = staying + self.recent.len();
        let mut changed = Vec::new();
        for (id, is_agreed, doubt, _) in undecided.into_iter().filter(|(.., is_due)| *is_due) {
            let question = match is_agreed {
                true => None,
                false if doubt.is_some() => doubt,
                false if count > limits.count && count * 100 > of * limits.percent => {
                    Some(format!("{count} of its {of} objects are leaving"))
                }
                false => {
                    self.recent.push_back(now);
                    None
                }
            };
            match (question, self.wishes.get_mut(&id)) {
                (Some(why), Some(wish)) => wish.verdict = Verdict::Ask(why),
                _ => self.approve(&id, now),
            }
            changed.push(id);
        }
        changed
    }

    fn approve(&mut self, id: &Id, now: Instant) {
        if let Some(wish) = self.wishes.get_mut(id) {
            wish.verdict = Verdict::Approved(now);
            self.followers.extend(wish.request.needs.iter().map(|need| (need.clone(), now)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(name: char) -> Id {
        Id { name: name.into(), ..Id::default() }
    }

    /// Each template has its name for a UID and needs `n`. A capital is in doubt. Returns those approved.
    fn wish(withdrawals: &mut Withdrawals, names: &str, works: usize, now: Instant) -> String {
        let ask = |withdrawals: &mut Withdrawals, name: char, now| {
            let request = Request {
                template_uid: name.into(),
                doubt: name.is_uppercase().then(|| "it is in doubt".into()),
                needs: vec![id('n')],
            };
            withdrawals.ask(&id(name), "eu", request, now)
        };
        assert!(names.chars().all(|name| ask(withdrawals, name, now) == Verdict::Settling));
        assert_eq!(withdrawals.judge(|_| works, now + SETTLE / 2), []);
        withdrawals.judge(|_| works, now + SETTLE);
        let approved: String = names
            .chars()
            .filter(|name| matches!(ask(withdrawals, *name, now), Verdict::Approved(_)))
            .collect();
        approved.chars().for_each(|name| withdrawals.keep_only(&id(name), &[]));
        approved
    }

    fn started() -> (Withdrawals, Instant) {
        (Withdrawals::new(Limits { count: 2, percent: 25 }), Instant::now())
    }

    #[test]
    fn only_a_few_or_a_small_share_go_unasked() {
        for (names, works, approved) in
            [("ab", 2, "ab"), ("abc", 12, "abc"), ("abc", 11, ""), ("aB", 10, "a")]
        {
            let (mut withdrawals, now) = started();
            assert_eq!(wish(&mut withdrawals, names, works, now), approved, "{names} of {works}");
            assert_eq!(withdrawals.questions().len(), usize::from(names != approved));
        }
    }

    #[test]
    fn withdrawals_one_by_one_add_up_for_a_while_but_what_they_needed_follows_them() {
        let (mut withdrawals, start) = started();
        let approved = [("a", 5, 0), ("b", 4, 60), ("c", 3, 120), ("n", 3, 180), ("d", 2, 900)]
            .map(|(names, works, seconds)| {
                wish(&mut withdrawals, names, works, start + Duration::from_secs(seconds))
            });
        assert_eq!(approved, ["a", "b", "", "n", "d"]);
    }

    #[test]
    fn a_confirmation_covers_what_waits_and_what_the_hub_let_go_with_it_but_nothing_later() {
        let (mut withdrawals, now) = started();
        assert_eq!(wish(&mut withdrawals, "abc", 9, now), "");
        assert_eq!(
            withdrawals.confirm(&["d".into(), "e".into(), "f".into()], now),
            ['a', 'b', 'c'].map(id)
        );
        assert_eq!(wish(&mut withdrawals, "defghi", 6, now), "def");
    }
}
