//! The cases, in the order that they run.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use moorline_sandbox::Backend;
use moorline_sandbox::wit::store::{Action, Batch, Instancing, ResourceType, Scope, Search, Write};
use serde_json::json;

use super::generate::{self, Generator, MEMBERS};
use super::model::Model;

type Case = for<'a> fn(&'a mut Suite) -> LocalBoxFuture<'a, Result<()>>;

pub const CASES: [(&str, Case); 10] = [
    ("a new store is empty, and has no earlier history", |suite| suite.new_store().boxed_local()),
    ("each change gets a revision and can be read back", |suite| suite.history().boxed_local()),
    ("stamps and checkpoints are kept", |suite| suite.progress().boxed_local()),
    ("a commit with a lower fence changes nothing", |suite| suite.fences().boxed_local()),
    ("searches and counts agree with the model", |suite| suite.searches().boxed_local()),
    ("compaction expires old revisions and nothing else", |suite| suite.compaction().boxed_local()),
    ("erased versions leave no trace on disk", |suite| suite.erasure().boxed_local()),
    ("reopening keeps the data and expires skipped revisions", |suite| {
        suite.reopening().boxed_local()
    }),
    ("all of these hold in any order", |suite| suite.mixture().boxed_local()),
    ("a large store gives the same answers", |suite| suite.large_store().boxed_local()),
];

/// As high as a floor that the host takes from the clock.
const FIRST_FLOOR: u64 = 1 << 50;

pub struct Suite {
    pub backend: Backend,
    pub model: Model,
    pub random: Generator,
    scratch: PathBuf,
    steps: u32,
    objects: u32,
}

impl Suite {
    pub fn new(backend: Backend, scratch: &Path, seed: u64, steps: u32, objects: u32) -> Self {
        Self {
            backend,
            model: Model::default(),
            random: Generator::new(seed),
            scratch: scratch.into(),
            steps,
            objects,
        }
    }

    async fn new_store(&mut self) -> Result<()> {
        self.open(FIRST_FLOOR).await?;
        self.check_everything().await?;
        self.check_edges().await
    }

    async fn history(&mut self) -> Result<()> {
        for _ in 0..self.steps {
            self.commit_something().await?;
            self.check_some_get().await?;
            if self.random.one_in(4) {
                self.check_some_changes().await?;
            }
        }
        self.check_edges().await
    }

    async fn progress(&mut self) -> Result<()> {
        for _ in 0..self.steps.div_ceil(8) {
            self.commit_something().await?;
            self.check_checkpoints().await?;
            let member = self.random.pick(&MEMBERS);
            let of = self.random.any_type();
            let prune = self.random.one_in(3);
            self.check_stamps(member, &of, prune).await?;
        }
        Ok(())
    }

    async fn fences(&mut self) -> Result<()> {
        // The last uses the top bit, which a signed column gets wrong.
        for (member, fence) in MEMBERS.into_iter().zip([1 << 40, 1000, 1 << 63]) {
            let claim = self.batch(member);
            let stale = self.batch(member);
            self.commit(Batch { fence, writes: Vec::new(), ..claim }).await?;
            self.commit(Batch { fence: fence - 1, ..stale }).await?;
        }
        self.check_everything().await
    }

    async fn searches(&mut self) -> Result<()> {
        for _ in 0..3 * self.steps {
            self.check_some_search().await?;
        }
        Ok(())
    }

    async fn compaction(&mut self) -> Result<()> {
        for _ in 0..self.steps.div_ceil(20) {
            self.compact_something().await?;
            self.check_edges().await?;
            self.check_some_changes().await?;
            self.check_some_search().await?;
            self.commit_something().await?;
        }
        self.check_everything().await
    }

    async fn erasure(&mut self) -> Result<()> {
        const SECRET: &str = "a-value-that-must-not-remain";
        let batch = Batch { writes: Vec::new(), ..self.batch(MEMBERS[0]) };
        let mut traces = vec![SECRET.as_bytes().to_vec()];
        for (name, label) in [
            ("replaced", Some(SECRET)),
            ("deleted", Some(SECRET)),
            ("replaced", Some("")),
            ("deleted", None),
        ] {
            let content = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": label}}});
            let action = if label.is_some() {
                self.random.put(&batch.member, content)
            } else {
                Action::Delete
            };
            if let (Action::Put(object), Some(SECRET)) = (&action, label) {
                traces.push(object.body.clone());
            }
            let writes =
                vec![Write { namespace: String::new(), name: name.into(), action, stamp: None }];
            self.commit(Batch { writes, ..batch.clone() }).await?;
        }
        self.compact(&batch.resource_type, self.model.head, true).await?;
        check_erased(&self.scratch, &traces)?;
        self.check_everything().await
    }

    async fn reopening(&mut self) -> Result<()> {
        for skip in [0, 1, 1000, 2] {
            self.commit_something().await?;
            if self.backend.instancing() == Instancing::Shared {
                self.backend = self.backend.restart().await?;
            }
            self.open(if skip == 0 { FIRST_FLOOR } else { self.model.head + skip }).await?;
            self.check_edges().await?;
            let stale = self.batch(MEMBERS[0]);
            self.commit(Batch { fence: 0, ..stale }).await?;
            self.check_everything().await?;
        }
        Ok(())
    }

    async fn mixture(&mut self) -> Result<()> {
        for _ in 0..3 * self.steps {
            match self.random.below(40) {
                0 => {
                    let skip = self.random.pick(&[0, 1, 50]);
                    self.open(self.model.head + skip).await?;
                }
                1..4 => self.compact_something().await?,
                4..16 => self.commit_something().await?,
                16..20 => self.check_some_get().await?,
                20..25 => self.check_some_changes().await?,
                25..28 => self.check_read_during_commit().await?,
                _ => self.check_some_search().await?,
            }
        }
        self.check_everything().await
    }

    async fn large_store(&mut self) -> Result<()> {
        let [of, ..] = generate::types();
        for first in (0..self.objects).step_by(500) {
            let member = self.random.pick(&MEMBERS);
            let writes = (first..self.objects.min(first + 500))
                .map(|number| self.random.numbered(member, number))
                .collect();
            let batch = self.batch(member);
            self.commit(Batch { resource_type: of.clone(), writes, ..batch }).await?;
        }
        for _ in 0..self.steps.div_ceil(4) {
            self.check_some_search().await?;
        }
        self.compact(&of, self.model.head, false).await?;
        self.check_everything().await
    }

    /// Compares all that the store holds now.
    async fn check_everything(&mut self) -> Result<()> {
        self.check_checkpoints().await?;
        for of in generate::types() {
            self.check_search(everything(&of, None), false).await?;
            for member in MEMBERS {
                self.check_stamps(member, &of, false).await?;
            }
        }
        Ok(())
    }

    /// Reads on both sides of each place where revisions start or stop being readable.
    async fn check_edges(&mut self) -> Result<()> {
        for of in generate::types() {
            let gap = self.model.gaps.last().cloned().unwrap_or_default();
            let edges = [gap.start, gap.end, self.model.table(&of).compacted, self.model.head + 1];
            for revision in
                edges.into_iter().filter(|&edge| edge > 1).flat_map(|edge| [edge - 1, edge])
            {
                self.check_changes(&of, revision).await?;
                self.check_search(everything(&of, Some(revision)), false).await?;
            }
        }
        Ok(())
    }
}

pub fn everything(of: &ResourceType, revision: Option<u64>) -> Search {
    let scopes = vec![Scope { members: None, namespaces: None }];
    Search {
        resource_type: of.clone(),
        revision,
        scopes,
        conditions: Vec::new(),
        order: Vec::new(),
        after: None,
        offset: 0,
    }
}

fn check_erased(folder: &Path, traces: &[Vec<u8>]) -> Result<()> {
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        let kind = entry.file_type()?;
        if kind.is_dir() {
            check_erased(&path, traces)?;
        // Closing any descriptor of SQLite's shared-memory file would drop this process's locks on it.
        } else if kind.is_file() && !path.to_string_lossy().ends_with("-shm") {
            let content = std::fs::read(&path)?;
            let found = traces.iter().any(|trace| memchr::memmem::find(&content, trace).is_some());
            ensure!(
                !found,
                "after compact with `erase`, the file {:?} still holds an old body or term",
                entry.file_name()
            );
        }
    }
    Ok(())
}
