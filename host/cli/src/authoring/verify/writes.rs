//! Makes each kind of write in both the backend and the model, and checks the backend's answer.

use anyhow::{Context, Result, bail, ensure};
use moorline_sandbox::wit::store::{Batch, Budget, Error, ResourceType};

use super::generate::MEMBERS;
use super::reads::{MAX_IDLE_STEPS, compare_changes};
use super::suite::Suite;

impl Suite {
    pub async fn open(&mut self, floor: u64) -> Result<()> {
        let opened = self.backend.open(floor).await.with_context(|| format!("open({floor})"))?;
        let model = &mut self.model;
        ensure!(
            opened.head >= floor.max(model.head),
            "open({floor}) gave head {}; it was {} before",
            opened.head,
            model.head
        );
        if model.revisions.is_empty() {
            let stored = self
                .backend
                .checkpoints(None, Budget { items: 1, bytes: 1 })
                .await
                .context("checkpoints")?;
            ensure!(
                stored.checkpoints.is_empty(),
                "the store is not empty, and the suite would write to it; give it an empty one"
            );
            model.gaps.push(0..opened.head);
            model.epoch = opened.epoch;
        } else {
            ensure!(
                opened.epoch == model.epoch,
                "open changed the epoch from {:?} to {:?}, but no data was lost",
                model.epoch,
                opened.epoch
            );
            model.gaps.extend((opened.head > model.head).then_some(model.head + 1..opened.head));
        }
        model.head = opened.head;
        model.revisions.push(opened.head);
        Ok(())
    }

    /// A random batch with the member's present fence.
    pub fn batch(&mut self, member: &str) -> Batch {
        Batch {
            member: member.into(),
            resource_type: self.random.written_type(),
            fence: self.model.fences.get(member).copied().unwrap_or(1),
            writes: self.random.writes(member),
            checkpoint: self.random.note(),
        }
    }

    pub async fn commit_something(&mut self) -> Result<()> {
        let member = self.random.pick(&MEMBERS);
        let batch = self.batch(member);
        self.commit(batch).await
    }

    pub async fn commit(&mut self, batch: Batch) -> Result<()> {
        let answer = self.backend.commit(batch.clone()).await;
        self.committed(&batch, answer).await
    }

    /// Checks the answer to a commit, and learns the revisions that it made.
    pub async fn committed(&mut self, batch: &Batch, answer: Result<u64, Error>) -> Result<()> {
        let highest = self.model.fences.get(&batch.member).copied().unwrap_or(0);
        let head = match answer {
            Err(Error::Fenced) if batch.fence < highest => return Ok(()),
            _ if batch.fence < highest => bail!(
                "a commit with fence {} after one with {highest} must answer `fenced`",
                batch.fence
            ),
            answer => answer.with_context(|| {
                format!("a commit with fence {} after one with {highest}", batch.fence)
            })?,
        };
        let of = &batch.resource_type;
        let before = self.model.head;
        let mut want = self.model.begin(batch);
        ensure!(
            head >= before && (head > before) != want.is_empty(),
            "a commit that changes {} objects took the head from {before} to {head}",
            want.len()
        );
        self.model.head = head;
        let got =
            self.read_changes(of, before, want.len()).await?.context("changes after a commit")?;
        want.iter_mut().zip(&got).for_each(|(want, got)| want.revision = got.revision);
        compare_changes(&got, &want).context("changes after a commit")?;
        want.into_iter().for_each(|change| self.model.record(of, change));
        Ok(())
    }

    pub async fn compact_something(&mut self) -> Result<()> {
        let of = self.random.any_type();
        let through = self.random.pick(&self.model.revisions);
        let erase = self.random.one_in(4);
        self.compact(&of, through, erase).await
    }

    pub async fn compact(&mut self, of: &ResourceType, through: u64, erase: bool) -> Result<()> {
        let table = self.model.table(of);
        table.compacted = table.compacted.max(through);
        let changes = table.log.len();
        let budget = self.random.budget(changes);
        for _ in 0..2 * changes + MAX_IDLE_STEPS {
            if !self
                .backend
                .compact(of.clone(), through, erase, budget)
                .await
                .with_context(|| format!("compact({through})"))?
            {
                return Ok(());
            }
        }
        bail!("compact({through}) never says that it is done")
    }
}
