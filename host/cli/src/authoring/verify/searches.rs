//! Checks searches and counts against the model, whichever stages the backend leaves undone.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use moorline_sandbox::wit::store::{Budget, Condition, Error, Page, Row, Search, SortKey, Undone};

use super::generate::MEMBERS;
use super::model::{Place, Version, key_of};
use super::reads::{MAX_IDLE_STEPS, admit, check_budget, compare};
use super::suite::{Suite, everything};

impl Suite {
    pub async fn check_some_search(&mut self) -> Result<()> {
        let of = self.random.any_type();
        let revision = self.random.one_in(3).then(|| self.some_revision());
        let search = Search { revision, ..self.random.search(of, &self.model.revisions) };
        let disturb = self.random.one_in(5);
        self.check_search(search, disturb).await
    }

    /// With `disturb`, a commit comes between two steps, which the search must not notice.
    pub async fn check_search(&mut self, search: Search, disturb: bool) -> Result<()> {
        let search = Arc::new(search);
        let head = self.model.head;
        let budget = self.random.budget(self.model.table(&search.resource_type).live.len());
        let described =
            || format!("with the head at {head}, {:.600} and {budget:?}", format!("{search:?}"));
        self.check_count(&search).await.with_context(|| format!("count {}", described()))?;
        let first = self.backend.query(search.clone(), None, budget).await;
        let revision = search.revision.unwrap_or(head);
        self.check_steps(&search, revision, first, budget, disturb)
            .await
            .with_context(|| format!("query {}", described()))
    }

    pub async fn check_read_during_commit(&mut self) -> Result<()> {
        let batch = self.batch(MEMBERS[0]);
        let before = self.model.head;
        let search = Arc::new(everything(&batch.resource_type, None));
        let budget = Budget { items: 500, bytes: 1 << 20 };
        let (answer, first) = tokio::join!(
            self.backend.commit(batch.clone()),
            self.backend.query(search.clone(), None, budget)
        );
        self.committed(&batch, answer).await?;
        let revision = if first.as_ref().is_ok_and(|page| page.revision == before) {
            before
        } else {
            self.model.head
        };
        self.check_steps(&search, revision, first, budget, false)
            .await
            .context("a query during a commit")
    }

    async fn check_count(&mut self, search: &Arc<Search>) -> Result<()> {
        let of = &search.resource_type;
        let revision = search.revision.unwrap_or(self.model.head);
        let Some(answer) = self.backend.count(search.clone()).await.transpose() else {
            return Ok(());
        };
        let Some(got) = admit(answer, self.model.readable(of, revision))? else { return Ok(()) };
        let want = self
            .model
            .table(of)
            .snapshot(revision)
            .iter()
            .filter(|version| version.matches(search))
            .count();
        // Where nothing else matches, the extension cannot matter.
        ensure!(
            want == 0 || !has_unknown_condition(search),
            "it cannot know the extension, so it must leave the count to the host"
        );
        ensure!(got == want as u64, "it counted {got}, not {want}");
        Ok(())
    }

    async fn check_steps(
        &mut self,
        search: &Search,
        revision: u64,
        first: Result<Page, Error>,
        budget: Budget,
        disturb: bool,
    ) -> Result<()> {
        let Some(mut page) = admit(first, self.model.readable(&search.resource_type, revision))?
        else {
            return Ok(());
        };
        let snapshot = self.model.table(&search.resource_type).snapshot(revision);
        let pinned = Arc::new(Search { revision: Some(revision), ..search.clone() });
        let undone = page.undone;
        let mut rows = Vec::new();
        for step in 0..snapshot.len() + MAX_IDLE_STEPS {
            ensure!(
                page.revision == revision,
                "a step searched revision {}, not {revision}",
                page.revision
            );
            ensure!(
                page.undone == undone,
                "one step left {undone:?} undone, and another {:?}",
                page.undone
            );
            check_budget(page.rows.iter().map(|row| row.body.len()), budget)?;
            rows.extend(page.rows);
            if page.cursor.is_none() {
                return check_rows(search, undone, &rows, snapshot)
                    .with_context(|| format!("leaving {undone:?} undone"));
            }
            if disturb && step == 0 {
                self.commit_something().await?;
            }
            page = self
                .backend
                .query(pinned.clone(), page.cursor, budget)
                .await
                .context("a later step")?;
        }
        bail!("the steps never end")
    }
}

fn has_unknown_condition(search: &Search) -> bool {
    search.conditions.iter().any(|condition| matches!(condition, Condition::Extension(_)))
}

fn check_rows(search: &Search, undone: Undone, rows: &[Row], mut want: Vec<Version>) -> Result<()> {
    let sorted = matches!(undone, Undone::Nothing | Undone::Offset);
    let unknown_order = search.order.iter().any(|sort| matches!(sort.key, SortKey::Extension(_)));
    ensure!(
        !(has_unknown_condition(search) && undone != Undone::Filter || unknown_order && sorted),
        "it claims to have applied an extension that it cannot know"
    );
    let got: Vec<_> = rows.iter().map(|row| (key_of(&row.key), row.revision)).collect();
    // With the filter undone, any other row of the snapshot may be there too.
    let allowed: BTreeSet<_> =
        got.iter().map(|(key, _)| key).filter(|_| undone == Undone::Filter).collect();
    want.retain(|version| version.matches(search) || allowed.contains(&version.key));
    if sorted || search.order.is_empty() {
        let is_ahead = |version: &Version, after| {
            version.place().compare(&Place::of(after), &search.order).is_gt()
        };
        want.retain(|version| search.after.as_ref().is_none_or(|after| is_ahead(version, after)));
        want.sort_by(|left, right| left.place().compare(&right.place(), &search.order));
    }
    if undone == Undone::Nothing {
        want.drain(..search.offset.min(want.len() as u64) as usize);
    }
    compare(
        &got,
        &want.iter().map(|version| (version.key.clone(), version.revision)).collect::<Vec<_>>(),
    )?;
    match rows.iter().zip(&want).find(|(row, version)| row.body != version.object.body) {
        Some((row, _)) => bail!("the body of {:?} is not the one that was put", row.key),
        None => Ok(()),
    }
}
