//! Compares what a backend reads from its history with the model.

use anyhow::{Context, Result, ensure};
use moorline_sandbox::wit::history::{Budget, Key, Place, Scope, Timeline};
use moorline_sandbox::wit::store::Error;

use super::{ALL, Checker, MEMBERS, NAMES, NAMESPACES, own_type};

/// More steps than this mean that a cursor does not move on.
const MAX_STEPS: usize = 100_000;

/// Which objects a read is about.
#[derive(Debug)]
struct Choice {
    scopes: Vec<Scope>,
    name: Option<String>,
    budget: Budget,
}

impl Choice {
    fn admits(&self, key: &Key) -> bool {
        let has =
            |list: &Option<Vec<String>>, name| list.as_ref().is_none_or(|list| list.contains(name));
        self.name.as_ref().is_none_or(|name| *name == key.name)
            && self
                .scopes
                .iter()
                .any(|it| has(&it.members, &key.member) && has(&it.namespaces, &key.namespace))
    }
}

impl Checker<'_> {
    pub(super) fn some_time(&mut self) -> u64 {
        self.time.saturating_sub(self.random.below(40) as u64)
    }

    fn choice(&mut self) -> Choice {
        let random = &mut *self.random;
        let count = random.pick(&[0, 1, 1, 1, 2]);
        let mut one_of = |all: &[&str]| random.one_in(3).then(|| random.pick(all).to_owned());
        let mut list = |all| one_of(all).map(|it| vec![it]);
        let scopes = (0..count)
            .map(|_| Scope { members: list(&MEMBERS), namespaces: list(&NAMESPACES) })
            .collect();
        let name = one_of(&NAMES);
        Choice {
            scopes,
            name,
            budget: Budget {
                items: random.pick(&[1, 2, 1000]),
                bytes: random.pick(&[1, ALL.bytes]),
            },
        }
    }

    pub(super) async fn check_past(&mut self) -> Result<()> {
        let (time, choice) = (self.some_time(), self.choice());
        let is_expired = self.model.horizon.is_none_or(|horizon| time < horizon);
        let mut got = Vec::new();
        let mut after = None;
        for _ in 0..MAX_STEPS {
            let objects = (choice.scopes.clone(), choice.name.clone());
            let page = self.backend.past((own_type(), time), objects, after, choice.budget).await;
            if is_expired {
                ensure!(
                    page == Err(Error::Expired),
                    "a time before the horizon gave {page:?}, and must be `expired`"
                );
                return Ok(());
            }
            let page = page?;
            ensure!(page.objects.len() <= choice.budget.items as usize, "{choice:?} gave {page:?}");
            got.extend(page.objects);
            after = page.through;
            if after.is_none() {
                break;
            }
        }
        let want =
            Vec::from_iter(self.model.past(time).into_iter().filter(|it| choice.admits(&it.key)));
        ensure!(got == want, "{choice:?} at {time} gave {got:?}, but should be {want:?}");
        Ok(())
    }

    pub(super) async fn check_timeline(&mut self) -> Result<()> {
        let (since, choice, is_status) = (self.some_time(), self.choice(), self.random.one_in(2));
        let until = if self.random.one_in(2) { u64::MAX } else { self.some_time() };
        let timeline = Timeline {
            resource_type: own_type(),
            scopes: choice.scopes.clone(),
            name: choice.name.clone(),
            is_status,
            since,
        };
        let mut got = Vec::new();
        let mut next = Some(Place { time: until, revision: u64::MAX });
        for _ in 0..MAX_STEPS {
            let Some(before) = next else { break };
            let page = self.backend.timeline(timeline.clone(), before, choice.budget).await?;
            ensure!(page.changes.len() <= choice.budget.items as usize, "{choice:?} gave {page:?}");
            got.extend(page.changes);
            next = page.next;
        }
        let mut want = self.model.changes(is_status);
        want.retain(|it| choice.admits(&it.key) && (since..=until).contains(&it.place.time));
        ensure!(got == want, "{timeline:?} up to {until} gave {got:?}, but should be {want:?}");
        Ok(())
    }

    pub(super) async fn check_usage(&self) -> Result<()> {
        let own =
            self.backend.usages().await?.into_iter().find(|it| it.resource_type == own_type());
        let earliest = self.model.earliest();
        if own.is_none() && earliest.is_none() && self.model.horizon == Some(0) {
            return Ok(());
        }
        let own = own.context("`usages` lacks a type that has history")?;
        ensure!(
            (own.earliest, own.horizon, own.bytes > 0)
                == (earliest, self.model.horizon, earliest.is_some()),
            "`usages` gave {own:?}, but the earliest entry is at {earliest:?} and the horizon at {:?}",
            self.model.horizon
        );
        Ok(())
    }
}
