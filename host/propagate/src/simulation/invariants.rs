//! What must hold after every write to a member, judged only by what the operator has asked for and been shown.

use std::collections::BTreeSet;

use moorline_core::id::Id;
use moorline_rules::failover::PurgeMode;
use serde_json::Value;

use super::intent::{Intent, MEMBERS, SPARES};
use super::member::{Member, Write, available};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Invariant {
    /// Available replicas never fall below the least total that was asked for, through the host's doing.
    /// With failover, only those in members that are up count.
    Availability,
    /// With `purgeMode: Directly`, two members never have a copy.
    Exclusion,
    /// A member holds only what one whole snapshot asked for, and never goes back to an older one.
    Manifests,
    /// Nothing held is written, and nothing that waits is deleted.
    Holds,
    /// Once nothing is held or broken, the members come to have what is asked for.
    Progress,
}

pub struct Violation {
    pub invariant: Invariant,
    pub message: String,
}

pub struct Invariants {
    /// Each that the files have said as a whole, the present one last.
    intents: Vec<Intent>,
    /// The spares whose removal has been shown to wait, and has been neither confirmed nor taken back.
    waiting: BTreeSet<String>,
    /// A spare that goes while the records are lost stays behind, since nothing tells that it was there.
    has_lost_records: bool,
}

impl Invariants {
    pub fn new(intent: &Intent) -> Self {
        Self { intents: vec![intent.clone()], waiting: BTreeSet::new(), has_lost_records: false }
    }

    pub fn ask(&mut self, intent: &Intent) {
        self.intents.push(intent.clone());
        self.note_waiting(Vec::new());
    }

    pub fn note_waiting(&mut self, ids: Vec<Id>) {
        let gone = SPARES.iter().zip(self.present().spares).filter(|(_, is_there)| !is_there);
        let gone: Vec<_> = gone.map(|(name, _)| *name).collect();
        self.waiting.extend(ids.into_iter().map(|id| id.name.into()));
        self.waiting.retain(|name| gone.contains(&name.as_str()));
    }

    pub fn note_confirmation(&mut self) {
        self.waiting.clear();
    }

    pub fn note_lost_records(&mut self) {
        self.has_lost_records = true;
    }

    /// `members` are as the write has left them.
    pub fn check(&self, write: &Write, members: &[Member]) -> Result<(), Violation> {
        let Write { member, name, before, after } = write;
        if let Some(spare) = SPARES.iter().position(|spare| spare == name) {
            let is_removed = self.intents.iter().any(|intent| !intent.spares[spare]);
            let may_go = is_removed && !self.waiting.contains(name);
            return require(after.is_some() || may_go, Invariant::Holds, || {
                format!("{name} is deleted")
            });
        }
        let index = MEMBERS.iter().position(|name| name == member).unwrap();
        let failover = self.present().failover;
        if failover == Some(PurgeMode::Directly) {
            let copies = members.iter().filter_map(Member::web).count();
            require(copies <= 1, Invariant::Exclusion, || format!("{copies} copies may run"))?;
        } else {
            // A member may fail between the decision on a smaller share and its write.
            let counted = members.iter().zip(members[index].share.1).filter(|(member, was_up)| {
                member.is_up || failover.is_none() || (*was_up && after.is_some())
            });
            let left: u64 = counted.map(|(member, _)| available(member.web())).sum();
            let least = self.intents.iter().map(|intent| intent.replicas).min().unwrap_or_default();
            require(
                left >= least || available(after.as_ref()) >= available(before.as_ref()),
                Invariant::Availability,
                || format!("{left} of {least} replicas are left"),
            )?;
        }

        let [old, new] = [before, after].map(|web| web.as_ref().map(|web| label(web, "version")));
        if let Some(web) = after {
            require(
                new == Some(label(web, "override")) && new >= old,
                Invariant::Manifests,
                || format!("{member} goes from version {old:?} to {}", web["metadata"]["labels"]),
            )?;
        }
        let mut unheld = self.intents.iter().filter(|intent| !intent.holds(index));
        let is_allowed = match new {
            Some(version) => old == new || unheld.any(|intent| intent.version == version),
            None => unheld.any(|intent| Some(intent.version) >= old),
        };
        require(is_allowed, Invariant::Holds, || format!("{member} is held, but goes to {new:?}"))
    }

    pub fn check_rest(&self, members: &[Member]) -> Result<(), Violation> {
        let intent = self.present();
        let copies =
            members.iter().zip(intent.named).filter_map(|(it, named)| Some((it.web()?, named)));
        let copies: Vec<_> = copies.collect();
        let is_current =
            |(web, named): &(&Value, bool)| *named && label(web, "version") == intent.version;
        let total: u64 = copies.iter().map(|(web, _)| available(Some(web))).sum();
        let is_duplicated = !intent.is_divided && intent.failover.is_none();
        let wanted = intent.replicas * if is_duplicated { copies.len() as u64 } else { 1 };
        let has_spares = SPARES.iter().zip(intent.spares).all(|(name, is_wanted)| {
            let is_there = members[0].objects.keys().any(|id| id.name == *name);
            is_there == is_wanted || (is_there && self.has_lost_records)
        });
        require(
            copies.iter().all(is_current) && total == wanted && total > 0 && has_spares,
            Invariant::Progress,
            || format!("{total} of {wanted} replicas run, and the spares are right: {has_spares}"),
        )
    }

    fn present(&self) -> &Intent {
        self.intents.last().unwrap()
    }
}

fn label(web: &Value, key: &str) -> u64 {
    web["metadata"]["labels"][key].as_str().and_then(|it| it.parse().ok()).unwrap_or_default()
}

fn require(
    holds: bool,
    invariant: Invariant,
    message: impl Fn() -> String,
) -> Result<(), Violation> {
    if holds { Ok(()) } else { Err(Violation { invariant, message: message() }) }
}
