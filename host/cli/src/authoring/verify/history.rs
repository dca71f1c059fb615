//! Checks `wit/history.wit`: the backend and a model get the same random entries, in a type of their own.

mod model;
mod reads;

use anyhow::{Context, Result, ensure};
use moorline_sandbox::Backend;
use moorline_sandbox::wit::history::{
    Budget, Entry, Intent, Key, Part, Placement, Recording, ResourceType, Span,
};
use moorline_sandbox::wit::store::{self, Action, Batch, Error, Object, Write};

use self::model::Model;
use super::generate::Generator;

const MEMBERS: [&str; 2] = ["past-a", "past-b"];
const NAMESPACES: [&str; 3] = ["", "n", "o"];
const NAMES: [&str; 3] = ["x", "y", "z"];
const ALL: Budget = Budget { items: 1000, bytes: 1 << 20 };

struct Checker<'a> {
    backend: &'a Backend,
    random: &'a mut Generator,
    model: Model,
    time: u64,
    filters: String,
}

fn own_type() -> ResourceType {
    ResourceType {
        group: "history.moorline.io".into(),
        version: "v1".into(),
        plural: "things".into(),
    }
}

/// False if the backend does not export it.
pub async fn check(backend: &Backend, random: &mut Generator, steps: u32) -> Result<bool> {
    if !backend.has_history() {
        return Ok(false);
    }
    let mut checker = Checker {
        backend,
        random,
        model: Model::default(),
        time: 1 << 40,
        filters: "first".into(),
    };
    for _ in 0..2 * steps {
        match checker.random.below(20) {
            0 => checker.trim().await.context("`trim`")?,
            1 => checker.rewrite().await.context("`rewrite`")?,
            2..6 => checker.check_past().await.context("`past`")?,
            6..10 => checker.check_timeline().await.context("`changes`")?,
            _ => checker.commit().await.context("a commit with a recording")?,
        }
    }
    checker.check_spans().await.context("spans")?;
    checker.forget().await.context("`forget`")?;
    checker.check_ending().await.map(|()| true)
}

impl Checker<'_> {
    fn part(&self, member: &str) -> Part {
        Part { resource_type: own_type(), member: member.into(), filters: self.filters.clone() }
    }

    fn bytes(&mut self) -> Vec<u8> {
        format!("\0{}", self.random.below(1 << 30)).into()
    }

    fn batch(&self, member: &str, writes: Vec<Write>) -> Batch {
        let ResourceType { group, version, plural } = own_type();
        let resource_type = store::ResourceType { group, version, plural };
        Batch { member: member.into(), resource_type, fence: 1, writes, checkpoint: None }
    }

    fn write(namespace: &str, name: &str, body: Option<Vec<u8>>) -> Write {
        let put = |body: Vec<u8>| {
            Action::Put(Object { digest: body.clone(), body, created: 0, terms: Vec::new() })
        };
        Write {
            namespace: namespace.into(),
            name: name.into(),
            action: body.map_or(Action::Delete, put),
            stamp: None,
        }
    }

    async fn send(&self, batch: Batch, entries: Vec<Entry>) -> Result<u64, Error> {
        let recording = Recording { filters: self.filters.clone(), time: self.time, entries };
        self.backend.commit_recorded((batch, recording).into()).await
    }

    /// Writes one object once, or twice in one batch.
    async fn commit(&mut self) -> Result<()> {
        self.time += self.random.below(3) as u64;
        let [member, namespace, name] =
            [&MEMBERS[..], &NAMESPACES, &NAMES].map(|all| self.random.pick(all));
        let key = Key { member: member.into(), namespace: namespace.into(), name: name.into() };
        let intents = vec![Intent {
            namespace: namespace.into(),
            name: name.into(),
            digest: Some(self.bytes()),
        }];
        let page = self.backend.priors(self.part(member), intents, ALL).await?;
        let want = self.model.prior(&key, &self.filters);
        ensure!(
            page.covered == 1 && page.priors == [want.clone()],
            "`priors` gave {page:?}, but should be {want:?}"
        );

        let mut next = want.series.map(|series| Placement::Join(series.id));
        let mut exists = want.present.is_some();
        let (mut writes, mut entries, mut bodies) = (Vec::new(), Vec::new(), Vec::new());
        for write in 0..1 + self.random.below(2) as u32 {
            let body = (!exists || !self.random.one_in(4)).then(|| self.bytes());
            let placement = next
                .filter(|_| !self.random.one_in(4))
                .unwrap_or_else(|| Placement::Begin(self.bytes()));
            next = Some(if let Placement::Join(_) = placement {
                placement.clone()
            } else {
                Placement::Follow
            });
            let delta =
                exists.then(|| if self.random.one_in(4) { Vec::new() } else { self.bytes() });
            let (is_status, note) = (self.random.one_in(2), self.random.note().unwrap_or_default());
            entries.push(Entry { write, time: self.time, is_status, note, placement, delta });
            writes.push(Self::write(namespace, name, body.clone()));
            exists = body.is_some();
            bodies.push(body);
        }
        let head = self.send(self.batch(member, writes), entries.clone()).await?;
        let first = head + 1 - entries.len() as u64;
        for ((revision, entry), body) in (first..).zip(entries).zip(bodies) {
            self.model.add(&key, revision, entry, body, &self.filters);
        }
        if self.model.lacks_id(&key) {
            let intents = vec![Intent {
                namespace: namespace.into(),
                name: name.into(),
                digest: Some(Vec::new()),
            }];
            let prior = self.backend.priors(self.part(member), intents, ALL).await?.priors.pop();
            self.model.name_series(
                &key,
                prior.and_then(|it| it.series).context("`priors` lacks a new series")?.id,
            );
        }
        Ok(())
    }

    async fn trim(&mut self) -> Result<()> {
        let through = self.some_time().min(self.time.saturating_sub(10));
        while self.backend.trim(own_type(), through, Budget { items: 3, ..ALL }).await? {}
        self.model.trim(through);
        self.check_usage().await
    }

    /// Gives every series another base and other deltas, under new filters.
    async fn rewrite(&mut self) -> Result<()> {
        let filters = format!("{}+", self.filters);
        let stale = self.model.some_series();
        for member in MEMBERS {
            loop {
                let mut all = self
                    .backend
                    .read_series(self.part(member), None, Budget { items: 2, ..ALL })
                    .await?;
                for series in &mut all {
                    let old = series.clone();
                    series.base = self.bytes();
                    series.deltas.iter_mut().for_each(|(_, delta)| {
                        *delta = (!self.random.one_in(4)).then(|| self.bytes())
                    });
                    self.model.rewrite(&old, series, &filters)?;
                }
                let is_done = all.is_empty();
                self.backend.rewrite(self.part(member), filters.clone(), all).await?;
                if is_done {
                    break;
                }
            }
        }
        if let Some((key, id)) = stale {
            let entry = Entry {
                write: 0,
                time: self.time,
                is_status: false,
                note: String::new(),
                placement: Placement::Join(id),
                delta: None,
            };
            let write = Self::write(&key.namespace, &key.name, Some(self.bytes()));
            let answer = self.send(self.batch(&key.member, vec![write]), vec![entry]).await;
            ensure!(
                answer == Err(Error::Expired),
                "joining a series of another part gave {answer:?}, and must be `expired`"
            );
        }
        let parts = self.backend.parts(None).await?.parts;
        ensure!(
            parts.iter().all(|it| it.filters != self.filters),
            "`parts` still has the emptied part: {parts:?}"
        );
        self.filters = filters;
        self.model.check_filters(&self.filters)
    }

    async fn check_spans(&mut self) -> Result<()> {
        let span = |member: &str, since, until| Span {
            member: member.into(),
            since,
            until,
            note: "'n'".into(),
        };
        let other = ResourceType { plural: "thing".into(), ..own_type() };
        let [a, b] = MEMBERS;
        let own = |span| (span, vec![other.clone(), own_type()]);
        let first = vec![
            own(span(a, 1, 2)),
            own(span(a, 5, 6)),
            own(span(b, 7, 8)),
            (span(b, 6, 9), vec![other.clone()]),
        ];
        self.backend.note_spans(first, 0).await?;
        self.backend.note_spans(vec![own(span(a, 5, 9))], 3).await?;
        for (member, begun_by, most, want) in [
            (None, u64::MAX, 9, vec![span(b, 7, 8), span(a, 5, 9)]),
            (None, u64::MAX, 1, vec![span(b, 7, 8)]),
            (None, 6, 9, vec![span(a, 5, 9)]),
            (Some(b.to_owned()), 7, 9, vec![span(b, 7, 8)]),
        ] {
            let mut got = self.backend.spans(own_type(), member, begun_by, most).await?;
            got.sort_by_key(|it| std::cmp::Reverse(it.since));
            ensure!(got == want, "they are {got:?}, but should be {want:?}");
        }
        Ok(())
    }

    async fn forget(&mut self) -> Result<()> {
        let [member, _] = MEMBERS;
        while self.backend.forget(member.into(), Budget { items: 3, ..ALL }).await? {}
        self.model.forget(member);
        let spans = self.backend.spans(own_type(), Some(member.into()), u64::MAX, 9).await?;
        ensure!(spans.is_empty(), "the member still has {spans:?}");
        self.check_usage().await?;
        self.check_past().await
    }

    async fn check_ending(&mut self) -> Result<()> {
        let [_, member] = MEMBERS;
        let write = Self::write("n", "unrecorded", Some(self.bytes()));
        self.backend.commit(self.batch(member, vec![write])).await?;
        self.model.horizon = None;
        self.check_usage().await.context("after a commit without a recording")?;
        self.check_past().await.context("after a commit without a recording")?;
        self.send(self.batch(member, Vec::new()), Vec::new()).await?;
        self.model.horizon = Some(self.time);
        while self.backend.trim(own_type(), self.time, ALL).await? {}
        self.model.trim(self.time);
        self.check_usage().await.context("once history has started again")
    }
}
