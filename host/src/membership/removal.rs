//! Decides whether members that have left the hub may be purged unasked. It does no I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

/// More removals than this, if they are also more than the share below, wait for the operator.
const MOST_UNASKED: usize = 2;
const LARGEST_SHARE_PERCENT: usize = 25;

/// Deletions that come one by one count together for this long.
const WINDOW: Duration = Duration::from_secs(600);

/// Deletions that come together are judged together.
const SETTLE: Duration = Duration::from_millis(1500);

/// Each member that is gone or being deleted, and whether the hub vouches for its deletion.
pub type Absences = BTreeMap<String, bool>;

#[derive(Default)]
pub struct Removals {
    seen: Option<(Absences, Instant)>,
    recent: Vec<Instant>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Settling,
    Purge,
    /// Only `moorline confirm` lets it go, for this reason.
    Ask(String),
}

impl Removals {
    /// `members` counts the absent ones too. The caller must carry out each `Purge`.
    pub fn judge(
        &mut self,
        absences: Absences,
        members: usize,
        distrust: Option<&str>,
        now: Instant,
    ) -> BTreeMap<String, Verdict> {
        self.recent.retain(|removed| now - *removed < WINDOW);
        let since =
            self.seen.take().filter(|(seen, _)| *seen == absences).map_or(now, |(_, since)| since);
        let (count, of) = (absences.len() + self.recent.len(), members + self.recent.len());
        let verdict = |is_vouched: bool| match distrust {
            _ if now - since < SETTLE => Verdict::Settling,
            Some(distrust) => Verdict::Ask(distrust.into()),
            None if !is_vouched => Verdict::Ask(
                "its deletion was not seen, so the hub may have been restored or emptied".into(),
            ),
            None if count > MOST_UNASKED && count * 100 > of * LARGEST_SHARE_PERCENT => {
                Verdict::Ask(format!("{count} of {of} members are being removed"))
            }
            None => Verdict::Purge,
        };
        let verdicts: BTreeMap<_, _> = absences
            .iter()
            .map(|(name, &is_vouched)| (name.clone(), verdict(is_vouched)))
            .collect();
        self.recent
            .extend(verdicts.values().filter(|verdict| **verdict == Verdict::Purge).map(|_| now));
        self.seen = Some((absences, since));
        verdicts
    }

    /// The operator has agreed to all so far.
    pub fn confirmed(&mut self) {
        self.recent.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settle(
        removals: &mut Removals,
        absent: &str,
        members: usize,
        distrust: Option<&str>,
        now: Instant,
    ) -> String {
        let absences: Absences =
            absent.chars().map(|name| (name.into(), name.is_lowercase())).collect();
        assert!(
            removals
                .judge(absences.clone(), members, distrust, now)
                .values()
                .all(|verdict| *verdict == Verdict::Settling)
        );
        removals
            .judge(absences, members, distrust, now + SETTLE)
            .into_iter()
            .filter(|(_, verdict)| *verdict == Verdict::Purge)
            .map(|(name, _)| name)
            .collect()
    }

    #[test]
    fn only_a_few_deletions_that_a_trusted_hub_vouches_for_go_unasked() {
        // A capital is a member whose deletion was not seen.
        for (absent, members, distrust, purged) in [
            ("a", 1, None, "a"),
            ("ab", 2, None, "ab"),
            ("abc", 12, None, "abc"),
            ("abc", 11, None, ""),
            ("aB", 10, None, "a"),
            ("a", 10, Some("another hub"), ""),
        ] {
            assert_eq!(
                settle(&mut Removals::default(), absent, members, distrust, Instant::now()),
                purged,
                "{absent} of {members}"
            );
        }
    }

    #[test]
    fn deletions_one_by_one_add_up_for_a_while() {
        let (mut removals, start) = (Removals::default(), Instant::now());
        let purged = [("a", 4, 0), ("b", 3, 60), ("c", 2, 120), ("d", 2, 900)].map(
            |(absent, members, seconds)| {
                settle(&mut removals, absent, members, None, start + Duration::from_secs(seconds))
            },
        );
        assert_eq!(purged, ["a", "b", "", "d"]);
    }
}
