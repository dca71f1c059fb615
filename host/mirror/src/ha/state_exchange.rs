//! Tells the other hosts how this host's members are, and shows theirs in the fleet.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use moorline_hub::admin::{Command, Commands};
use moorline_hub::member_state::{Member, OrderKind, State};
use moorline_store::storage::StorageError;
use tokio::time::sleep;

use super::Peers;
use super::report::{self, Message, Report};

/// Bounds the rate of writes while hundreds of streams start.
const PAUSE: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(1);
const NOTES_AT_ONCE: usize = 16;

/// It lasts as long as a mirror does: what it has heard is void once storage has lost data.
pub struct StateExchange {
    peers: Peers,
    commands: Commands,
    /// The serial up to which notes have been read.
    through: u64,
    heard: BTreeMap<String, Report>,
    /// The members whose last report the fleet shows, and the state that it shows in its place if no host has them.
    shown: HashMap<String, Option<Unassigned>>,
    /// The count of changes at which each of this host's members was last told of.
    told: HashMap<String, u64>,
}

impl StateExchange {
    /// Shows what the others have told so far. `commands` takes those that they are given from now on.
    pub async fn open(peers: Peers, commands: Commands) -> Result<Self, StorageError> {
        let mut exchange = Self {
            peers,
            commands,
            through: 0,
            heard: BTreeMap::new(),
            shown: HashMap::new(),
            told: HashMap::new(),
        };
        while let Some(messages) = exchange.read().await? {
            for message in messages {
                if let Message::Member(name, Some(report)) = message {
                    exchange.heard.insert(name, *report);
                }
            }
        }
        exchange.show();
        Ok(exchange)
    }

    /// Never returns.
    pub async fn run(mut self) {
        let Peers { storage, fleet, mut unassigned, .. } = self.peers.clone();
        let mut shared_state = storage.shared_state();
        let mut members = fleet.changes();
        let mut generation = 0;
        loop {
            let now = *shared_state.borrow_and_update();
            if std::mem::replace(&mut generation, now.generation) != generation {
                self.told.clear();
            }
            let exchanged = async {
                if now.noted > self.through {
                    self.hear().await?;
                }
                self.tell().await
            };
            let failure = exchanged.await.err();
            self.show();
            if let Some(error) = failure {
                tracing::debug!("cannot exchange members' states with the other hosts: {error}");
                sleep(RETRY).await;
                continue;
            }
            sleep(PAUSE).await;
            tokio::select! {
                _ = shared_state.changed() => {}
                _ = members.changed() => {}
                Ok(()) = unassigned.changed() => {}
            }
        }
    }

    async fn read(&mut self) -> Result<Option<Vec<Message>>, StorageError> {
        let page = self.peers.storage.notes(self.through).await?;
        self.through = page.through;
        Ok((!page.notes.is_empty())
            .then(|| page.notes.into_iter().filter_map(report::read).collect()))
    }

    async fn hear(&mut self) -> Result<(), StorageError> {
        while let Some(messages) = self.read().await? {
            for message in messages {
                match message {
                    Message::Member(name, Some(report)) => {
                        self.shown.remove(&name);
                        self.heard.insert(name, *report);
                    }
                    Message::Member(name, None) => self.forget(&name),
                    Message::Command(host, command) if host != self.peers.name => {
                        self.execute(command).await
                    }
                    Message::Command(..) => {}
                }
            }
        }
        Ok(())
    }

    async fn execute(&self, command: Command) {
        if let Err(refusal) = self.commands.send(command).await {
            tracing::debug!("a command that another host was given does not apply here: {refusal}");
        }
    }

    /// A member that this host still has orders for stays in the fleet, with nothing stored.
    fn forget(&mut self, name: &str) {
        self.heard.remove(name);
        let fleet = &self.peers.fleet;
        let order_kind = fleet
            .members()
            .get(name)
            .filter(|member| member.claim.is_none())
            .map(|member| member.order_kind);
        match order_kind {
            Some(OrderKind::Unknown | OrderKind::Purge) => fleet.set(name, None),
            Some(OrderKind::Sync | OrderKind::Keep) => {
                fleet.update(name, |member| member.streams.clear())
            }
            None => {}
        }
    }

    async fn tell(&mut self) -> Result<(), StorageError> {
        let Peers { storage, fleet, name: host, .. } = &self.peers;
        for (name, fence) in fleet.departures() {
            storage.leave_notes(vec![report::member_note(&name, fence, None)]).await?;
            fleet.forget_departure(&name);
            self.heard.remove(&name);
        }
        self.told.retain(|name, _| {
            fleet.members().get(name).is_some_and(|member| member.claim.is_some())
        });
        let is_news = |(name, member): &(&String, &Member)| {
            member.claim.is_some() && self.told.get(*name) != Some(&member.changes)
        };
        let due: Vec<_> =
            fleet.members().iter().filter(is_news).map(|(name, _)| name.clone()).collect();
        for names in due.chunks(NOTES_AT_ONCE) {
            // It may have left and come back since it was last told of.
            let names_another = |name: &&String| {
                fleet.members().get(*name).is_some_and(|it| it.claim.is_some() && it.host != *host)
            };
            for name in names.iter().filter(names_another) {
                fleet.update(name, |member| member.host = host.clone());
            }
            let note = |name: &String| {
                let members = fleet.members();
                let member = members.get(name)?;
                let note = report::member_note(name, member.claim?, Some(&Report::of(member)));
                Some((note, (name.clone(), member.changes)))
            };
            let (notes, told): (Vec<_>, Vec<_>) = names.iter().filter_map(note).unzip();
            storage.leave_notes(notes).await?;
            self.told.extend(told);
        }
        Ok(())
    }

    /// Brings the members that this host does not mirror in line with what it has heard.
    fn show(&mut self) {
        let Peers { fleet, unassigned, .. } = &self.peers;
        let unassigned = unassigned.borrow().clone();
        let departed = fleet.departures();
        for name in self
            .heard
            .keys()
            .filter(|name| !self.shown.contains_key(*name) && !departed.contains_key(*name))
        {
            fleet.add_if_missing(name);
        }
        let mut earlier = std::mem::take(&mut self.shown);
        let others: Vec<_> = {
            let members = fleet.members();
            let others = members.iter().filter(|(_, member)| member.claim.is_none());
            others
                .map(|(name, member)| {
                    (name.clone(), unassigned.contains(name).then(|| Unassigned::of(member)))
                })
                .collect()
        };
        for (name, why_unassigned) in others {
            if earlier.remove(&name).as_ref() != Some(&why_unassigned) {
                fleet.update(&name, |member| {
                    show(member, self.heard.get(&name), why_unassigned.as_ref())
                });
            }
            self.shown.insert(name, why_unassigned);
        }
    }
}

/// Why no host has a member.
#[derive(PartialEq)]
enum Unassigned {
    Undeclared,
    PinnedTo(String),
}

impl Unassigned {
    fn of(member: &Member) -> Self {
        match member.order_kind {
            OrderKind::Unknown => Self::Undeclared,
            _ => Self::PinnedTo(moorline_core::text::printable(member.sharding_name())),
        }
    }
}

fn show(member: &mut Member, report: Option<&Report>, why_unassigned: Option<&Unassigned>) {
    if member.claim.is_some() {
        return;
    }
    if let Some(report) = report {
        report.clone().show_in(member);
    }
    match why_unassigned {
        None => return,
        Some(Unassigned::Undeclared) => member.pause(State::Stale),
        Some(Unassigned::PinnedTo(shard)) => {
            member.notices = vec![format!(
                "no host has the sharding name `{shard}`; start one with that --sharding-name"
            )];
            member.pause(State::Held);
        }
    }
    member.host.clear();
}
