//! A client that lists once and then only watches, through every fault and every restart of the host.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::check::same;
use super::history::{History, by_key};
use super::kinds::{Kind, served};
use super::locked;
use super::world::HISTORY;
use crate::{Api, Watch, objects};

const RETRY: Duration = Duration::from_millis(100);

/// The host's `fleet` context, whose port changes with each start.
pub type Fleet = Arc<Mutex<Api>>;

/// Its thread ends when it has been dropped and its watch has ended.
pub struct Watcher(Arc<Shared>);

struct Shared {
    fleet: Fleet,
    kind: Kind,
    /// The collection, with the start of a query.
    path: String,
    is_selective: bool,
    /// How long each request lasts. A brief one resumes from storage, where a long one is fed from memory.
    seconds: u64,
    history: Mutex<History>,
    began_round: Mutex<Instant>,
    violation: Mutex<Option<String>>,
}

impl Watcher {
    pub fn start(fleet: &Fleet, kind: Kind, selector: &str, seconds: u64) -> Self {
        let shared = Arc::new(Shared {
            fleet: fleet.clone(),
            kind,
            path: format!("{}?labelSelector={selector}", kind.everywhere()),
            is_selective: !selector.is_empty(),
            seconds,
            history: Mutex::default(),
            began_round: Instant::now().into(),
            violation: Mutex::default(),
        });
        let wanted = Arc::downgrade(&shared);
        thread::spawn(move || {
            while let Some(shared) = wanted.upgrade() {
                // Broken connections are to be expected. Broken rules are noted.
                if shared.follow().is_err() {
                    thread::sleep(RETRY);
                }
            }
        });
        Self(shared)
    }

    pub fn begin_round(&self) {
        locked(&self.0.history).begin_round();
        *locked(&self.0.began_round) = Instant::now();
    }

    /// Fails for good once an event has broken a rule.
    pub fn check_events(&self) -> Result<()> {
        match &*locked(&self.0.violation) {
            Some(violation) => bail!("the watcher of {} got {violation}", self.0.path),
            None => Ok(()),
        }
    }

    pub fn check_equals_storage(&self) -> Result<()> {
        let stored = by_key(served(&self.0.api(), &self.0.path)?);
        same(&locked(&self.0.history).objects, &stored)
            .with_context(|| format!("the watcher of {}", self.0.path))
    }

    /// A later change hides a missed one from the end state, so the round's events are asked for again and compared.
    pub fn check_history(&self, has_restored: bool) -> Result<()> {
        let Shared { path, kind, is_selective, .. } = &*self.0;
        let mut again = Vec::new();
        let round = locked(&self.0.history).round.clone();
        // An object that is created while its CRD is being deleted comes back with that.
        if let Some(key) = &round.went_back
            && !(has_restored || *is_selective || *kind == Kind::Widget)
        {
            bail!("the watcher of {path} saw {key} go back, or return after its deletion");
        }
        let Some(last) = round.revisions.last() else { return Ok(()) };
        let is_old = || locked(&self.0.began_round).elapsed() > HISTORY;
        let Some(mut watch) = self.0.watch(round.since, HISTORY.as_secs())? else {
            ensure!(self.0.may_expire(), "{path} is not served");
            return Ok(());
        };
        while again.last() < Some(last) {
            match watch.read()? {
                Some(event) if event.kind == "BOOKMARK" => {}
                Some(event) if event.kind != "ERROR" => {
                    again.push(objects::revision(&event.object)?)
                }
                Some(event) if event.object["code"] == 410 && (self.0.may_expire() || is_old()) => {
                    return Ok(());
                }
                end => bail!("the history of {path} breaks off before {last}: {end:?}"),
            }
        }
        let first = round.revisions.iter().zip(&again).find(|(live, again)| live != again);
        first.map_or(Ok(()), |(live, again)| {
            bail!("a gap: the watcher of {path} got revision {live} where a replay has {again}")
        })
    }
}

impl Shared {
    fn api(&self) -> Api {
        locked(&self.fleet).clone()
    }

    /// A change of filters erases history, and a type that has gone has none.
    fn may_expire(&self) -> bool {
        matches!(self.kind, Kind::Pod | Kind::Widget)
    }

    /// None if the type is not served.
    fn watch(&self, after: u64, seconds: u64) -> Result<Option<Watch>> {
        let path = format!(
            "{}&watch=true&allowWatchBookmarks=true&resourceVersion={after}&timeoutSeconds={seconds}",
            self.path
        );
        let answer = self.api().open("GET", &path, &[])?;
        match answer.status().as_u16() {
            200 => Ok(Some(Watch::new(answer.into_body().into_reader()))),
            404 => Ok(None),
            status => bail!("GET {path} answered {status}"),
        }
    }

    fn follow(&self) -> Result<()> {
        let position = locked(&self.history).position;
        let Some(position) = position else { return self.list() };
        let Some(mut watch) = self.watch(position, self.seconds)? else {
            self.lose_place("404");
            return Ok(());
        };
        while let Some(event) = watch.read()? {
            match (event.kind.as_str(), event.object["code"].as_u64()) {
                ("ERROR", Some(410)) => self.lose_place("410"),
                ("ERROR", _) => bail!("{}", event.object),
                _ => {
                    if let Err(rule) = locked(&self.history).take_in(&event) {
                        self.note(format!(
                            "{} {:.1000}, but {rule}",
                            event.kind,
                            event.object.to_string()
                        ));
                    }
                }
            }
        }
        Ok(())
    }

    fn list(&self) -> Result<()> {
        let mut list = self.api().get(&self.path)?;
        let items = serde_json::from_value(list["items"].take())?;
        *locked(&self.history) = History::listed(items, objects::revision(&list)?);
        Ok(())
    }

    fn lose_place(&self, answer: &str) {
        let lost = std::mem::take(&mut *locked(&self.history));
        if !self.may_expire() {
            self.note(format!("{answer} at revision {}", lost.position.unwrap_or_default()));
        }
    }

    fn note(&self, violation: String) {
        locked(&self.violation).get_or_insert(violation);
    }
}
