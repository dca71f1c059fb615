//! Checks gets, changes, stamps and checkpoints against the model.

use std::fmt::Debug;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use moorline_sandbox::wit::store::{
    Action, Batch, Budget, Change, Error, Key, Object, ResourceType, Write,
};

use super::generate;
use super::model::{self, Readable, key_of, type_name};
use super::suite::Suite;

/// A read that takes this many more steps than it has items is taken to go round in circles.
pub const MAX_IDLE_STEPS: usize = 1000;

impl Suite {
    /// A revision that is mostly recent, and so mostly readable.
    pub fn some_revision(&mut self) -> u64 {
        let recent = self.random.pick(&[1, 10, 100, usize::MAX]);
        self.random.pick(&self.model.revisions[self.model.revisions.len().saturating_sub(recent)..])
    }

    /// One key in every type, since types must not share their objects.
    pub async fn check_some_get(&mut self) -> Result<()> {
        let key = self.random.key();
        for of in generate::types() {
            self.check_get(&of, &key).await.with_context(|| format!("in {of:?}"))?;
        }
        Ok(())
    }

    async fn check_get(&mut self, of: &ResourceType, key: &Key) -> Result<()> {
        let got = self.backend.get(of.clone(), key.clone()).await.context("get")?;
        let want = self.model.table(of).live.get(&key_of(key));
        let revision = got.as_ref().map(|row| row.revision);
        let wanted_revision = want.map(|version| version.revision);
        ensure!(
            revision == wanted_revision,
            "get of {key:?} gave revision {revision:?}, not {wanted_revision:?}"
        );
        let intact =
            got.zip(want).is_none_or(|(got, want)| got.key == *key && got.body == want.object.body);
        ensure!(intact, "get of {key:?} gave another key or body than was put");
        Ok(())
    }

    pub async fn check_some_changes(&mut self) -> Result<()> {
        let of = self.random.any_type();
        let after = self.some_revision();
        self.check_changes(&of, after).await
    }

    pub async fn check_changes(&mut self, of: &ResourceType, after: u64) -> Result<()> {
        let want: Vec<_> = self
            .model
            .table(of)
            .log
            .iter()
            .filter(|change| change.revision > after)
            .cloned()
            .collect();
        let answer = self.read_changes(of, after, want.len()).await?;
        let checked = admit(answer, self.model.readable(of, after))
            .and_then(|got| got.map_or(Ok(()), |got| compare_changes(&got, &want)));
        checked
            .with_context(|| format!("changes after {after}, with the head at {}", self.model.head))
    }

    /// All changes up to the head, or the backend's refusal of the first step.
    pub async fn read_changes(
        &mut self,
        of: &ResourceType,
        start: u64,
        expected: usize,
    ) -> Result<Result<Vec<Change>, Error>> {
        let budget = self.random.budget(expected);
        let head = self.model.head;
        let mut changes = Vec::new();
        let mut after = start;
        loop {
            let page = match self.backend.changes(of.clone(), after, budget).await {
                Err(error) if after == start => return Ok(Err(error)),
                page => page.with_context(|| {
                    format!("changes after {after}, which the last step gave as `through`")
                })?,
            };
            if start > head {
                return Ok(Ok(page.changes));
            }
            let sizes = page
                .changes
                .iter()
                .map(|change| change.previous.iter().chain(&change.current).map(Vec::len).sum());
            check_budget(sizes, budget).context("changes")?;
            let revisions: Vec<_> = [after]
                .into_iter()
                .chain(page.changes.iter().map(|change| change.revision))
                .collect();
            ensure!(
                revisions.is_sorted_by(|earlier, later| earlier < later)
                    && revisions.iter().all(|&revision| revision <= page.through),
                "the revisions of the changes after {after} do not rise from there to `through`, {}",
                page.through
            );
            ensure!(
                if page.more {
                    after < page.through && page.through < head
                } else {
                    page.through == head
                },
                "changes after {after} gave `through` {} and `more` {}, with the head at {head}",
                page.through,
                page.more
            );
            changes.extend(page.changes);
            if !page.more {
                return Ok(Ok(changes));
            }
            after = page.through;
        }
    }

    pub async fn check_checkpoints(&mut self) -> Result<()> {
        let want: Vec<_> = self.model.checkpoints.clone().into_iter().collect();
        let budget = self.random.budget(want.len());
        let mut got = Vec::new();
        let mut cursor = None;
        for _ in 0..want.len() + MAX_IDLE_STEPS {
            let page = self.backend.checkpoints(cursor, budget).await.context("checkpoints")?;
            check_budget(page.checkpoints.iter().map(|_| 0), budget).context("checkpoints")?;
            got.extend(
                page.checkpoints
                    .into_iter()
                    .map(|found| ((found.member, type_name(&found.resource_type)), found.text)),
            );
            cursor = page.cursor;
            if cursor.is_none() {
                got.sort();
                return compare(&got, &want).context("checkpoints");
            }
        }
        bail!("the steps through the checkpoints never end")
    }

    /// With `prune`, removes each stamp once it has been seen, as a relist may.
    pub async fn check_stamps(
        &mut self,
        member: &str,
        of: &ResourceType,
        prune: bool,
    ) -> Result<()> {
        let own = self.model.table(of).stamps.iter().filter(|(key, _)| key.member == member);
        let want: Vec<_> = own
            .map(|(key, stamp)| [key.namespace.clone(), key.name.clone(), stamp.clone()])
            .collect();
        let budget = self.random.budget(want.len());
        let mut got = Vec::new();
        let mut cursor = None;
        for _ in 0..want.len() + MAX_IDLE_STEPS {
            let page = self
                .backend
                .stamps(member.into(), of.clone(), cursor, budget)
                .await
                .context("stamps")?;
            check_budget(page.stamps.iter().map(|_| 0), budget).context("stamps")?;
            if prune {
                let seen = page.stamps.iter().cloned();
                let writes = seen.map(|seen| Write {
                    namespace: seen.namespace,
                    name: seen.name,
                    action: Action::Keep,
                    stamp: None,
                });
                let batch = Batch {
                    resource_type: of.clone(),
                    writes: writes.collect(),
                    ..self.batch(member)
                };
                self.commit(batch).await?;
            }
            got.extend(
                page.stamps.into_iter().map(|found| [found.namespace, found.name, found.stamp]),
            );
            cursor = page.cursor;
            if cursor.is_none() {
                return compare(&got, &want)
                    .with_context(|| format!("stamps of member {member:?}"));
            }
        }
        bail!("the steps through the stamps never end")
    }
}

/// The answer to a read at some revision, or `None` if it was rightly refused.
pub fn admit<T>(answer: Result<T, Error>, readable: Readable) -> Result<Option<T>> {
    match (answer, readable) {
        (Ok(answer), Readable::Yes | Readable::Perhaps) => Ok(Some(answer)),
        (Err(Error::Expired), Readable::Expired | Readable::Perhaps)
        | (Err(Error::TooNew), Readable::TooNew) => Ok(None),
        (Ok(_), Readable::Expired) => {
            bail!("that revision was compacted or skipped, so the answer must be `expired`")
        }
        (Ok(_), Readable::TooNew) => {
            bail!("that revision is above the head, so the answer must be `too-new`")
        }
        (Err(error), _) => Err(error.into()),
    }
}

pub fn check_budget(
    sizes: impl ExactSizeIterator<Item = usize> + DoubleEndedIterator,
    budget: Budget,
) -> Result<()> {
    ensure!(
        sizes.len() <= budget.items as usize,
        "a step gave {} items on a budget of {}",
        sizes.len(),
        budget.items
    );
    let before_last: usize = sizes.rev().skip(1).sum();
    ensure!(
        before_last < budget.bytes as usize,
        "a step went on after {before_last} bytes, on a budget of {}",
        budget.bytes
    );
    Ok(())
}

/// Names the first difference.
pub fn compare<T: PartialEq + Debug>(got: &[T], want: &[T]) -> Result<()> {
    let Some(index) =
        (0..got.len().max(want.len())).find(|&index| got.get(index) != want.get(index))
    else {
        return Ok(());
    };
    let show = |item: Option<&T>| item.map_or_else(|| "nothing".into(), |item| format!("{item:?}"));
    let counts = format!("got {} items and expected {}", got.len(), want.len());
    bail!(
        "{counts}; item {index} is {}, but should be {}",
        show(got.get(index)),
        show(want.get(index))
    )
}

pub fn compare_changes(got: &[Change], want: &[model::Change]) -> Result<()> {
    let got_keys: Vec<_> =
        got.iter().map(|change| (key_of(&change.key), change.revision)).collect();
    compare(
        &got_keys,
        &want.iter().map(|change| (change.key.clone(), change.revision)).collect::<Vec<_>>(),
    )?;
    for (got, want) in got.iter().zip(want) {
        let same = |body: &Option<Vec<u8>>, object: &Option<Arc<Object>>| {
            body.as_ref() == object.as_ref().map(|object| &object.body)
        };
        ensure!(
            same(&got.previous, &want.previous),
            "the change at {} has the wrong `previous` body",
            got.revision
        );
        ensure!(
            same(&got.current, &want.current),
            "the change at {} has the wrong `current` body",
            got.revision
        );
    }
    Ok(())
}
