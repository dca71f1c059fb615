//! Keeps the findings of one audit in line with the stored objects of one type.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use moorline_core::backoff::Backoff;
use moorline_core::resource::ResourceInfo;
use moorline_core::text;
use moorline_hub::lookups::Tracker;
use moorline_query::{Filter, Key, Rank, Scope};
use moorline_sandbox::wit::{Header, Member};
use moorline_sandbox::{Audit, CallError};
use moorline_sdk::json::Json;
use moorline_store::findings::{Finding, Findings, Severity, TypeFindings};
use moorline_store::plugins::Link;
use moorline_store::storage::{Query, StorageError};
use tokio::time::{Instant, sleep, sleep_until};

use crate::context::Services;

/// The rule of the finding that an object has while its audit fails on it.
const FAILED: &str = "audit-failed";
const PAGE: u64 = 500;
/// How often members' labels are compared, and how soon lookups may make objects be inspected again.
const REVIEW: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(60);
/// After a call that ran out of time the audit rests this many times as long, so that it takes little of a processor.
const PAUSE_FACTOR: u32 = 4;

pub struct Inspector {
    services: Services,
    findings: Findings,
    link: Arc<Link>,
    info: Arc<ResourceInfo>,
    /// By member and namespace.
    reads: Tracker<(String, String)>,
    /// Each member's labels, as the audit was shown them.
    labels: BTreeMap<String, Vec<(String, String)>>,
}

impl Inspector {
    pub fn new(
        services: Services,
        findings: Findings,
        link: Arc<Link>,
        info: Arc<ResourceInfo>,
    ) -> Self {
        let reads = Tracker::new(services.lookups.clone());
        Self { services, findings, link, info, reads, labels: BTreeMap::new() }
    }

    /// Never returns.
    pub async fn run(mut self) {
        let mut backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(30));
        loop {
            if let Err(error) = self.follow(&mut backoff).await {
                tracing::debug!(plugin = %self.link.name, resource = %self.info.id, "auditing anew: {error}");
            }
            self.update(|table| table.is_scanned = false);
            backoff.wait().await;
        }
    }

    /// Returns if all objects should be inspected again.
    async fn follow(&mut self, backoff: &mut Backoff) -> Result<(), StorageError> {
        let mut changes = self.services.feed.subscribe(&self.info.id, self.services.storage.head());
        self.reads.forget_all();
        self.labels.clear();
        self.update(|table| table.has_overflowed = false);
        self.scan(Scope::default()).await?;
        self.update(|table| table.is_scanned = true);
        backoff.reset();
        let mut next_review = Instant::now() + REVIEW;
        let mut next_retry = Instant::now() + RETRY;
        loop {
            tokio::select! {
                changes = changes.next() => for change in changes?.changes {
                    self.inspect(&change.key, change.current.as_deref()).await;
                },
                () = sleep_until(next_review) => {
                    self.review().await?;
                    next_review = Instant::now() + REVIEW;
                    if self.update(|table| table.has_room_again()) {
                        return Ok(());
                    }
                }
                () = sleep_until(next_retry) => {
                    self.retry().await?;
                    next_retry = Instant::now() + RETRY;
                }
            }
        }
    }

    /// Inspects again the objects whose lookups or member have changed.
    async fn review(&mut self) -> Result<(), StorageError> {
        let fleet = &self.services.fleet;
        let relabelled = self.labels.extract_if(.., |name, shown| {
            let members = fleet.members();
            members
                .get(name)
                .is_none_or(|it| !it.labels.iter().eq(shown.iter().map(|(k, v)| (k, v))))
        });
        let mut scopes: Vec<_> = relabelled.map(|(member, _)| (member, None)).collect();
        let outdated = futures::FutureExt::now_or_never(self.reads.outdated()).unwrap_or_default();
        outdated.iter().for_each(|key| self.reads.forget(key));
        scopes.extend(outdated.into_iter().map(|(member, namespace)| (member, Some(namespace))));
        for (member, namespace) in scopes {
            let namespaces = namespace.map(|it| [it].into());
            self.scan(Scope { members: Some([member].into()), namespaces }).await?;
        }
        Ok(())
    }

    async fn retry(&mut self) -> Result<(), StorageError> {
        let failed: Vec<_> = self.update(|table| {
            let failed =
                table.objects.iter().filter(|(_, all)| all.iter().any(|it| it.rule == FAILED));
            failed.map(|(key, _)| key.clone()).collect()
        });
        for key in failed {
            let stored = self.services.storage.get(&self.info.id, &key).await?;
            self.inspect(&key, stored.as_ref().map(|it| &it.json[..])).await;
        }
        Ok(())
    }

    /// Each page is of the head, so that a slow audit does not outlast the history.
    async fn scan(&mut self, scope: Scope) -> Result<(), StorageError> {
        let mut unseen: BTreeSet<_> = self.update(|table| table.keys_in(&scope).cloned().collect());
        let filter = Filter { scopes: vec![scope], conditions: Vec::new() };
        let mut query = Query { limit: Some(PAGE), ..Query::new(self.info.id.clone(), filter) };
        loop {
            let mut results = self.services.storage.search(query.clone()).await?;
            let mut count = 0;
            while let Some(found) = results.next().await? {
                count += 1;
                query.after = Some(Rank::of(&[], &found.key, found.revision, &[]));
                unseen.remove(&found.key);
                self.inspect(&found.key, Some(&found.json)).await;
            }
            if count < PAGE {
                self.update(|table| unseen.into_iter().for_each(|key| table.set(key, Vec::new())));
                return Ok(());
            }
        }
    }

    /// `json` is none for an object that has gone.
    async fn inspect(&mut self, key: &Key, json: Option<&[u8]>) {
        let matching = self.link.matching();
        let is_matched =
            matching.covers_member(&key.member) && matching.covers_namespace(&key.namespace);
        let findings = match (json.filter(|_| is_matched), self.link.plugin::<Audit>()) {
            (Some(json), Ok(audit)) => {
                let labels = self.labels.entry(key.member.clone()).or_insert_with(|| {
                    let members = self.services.fleet.members();
                    members
                        .get(&key.member)
                        .map(|it| Vec::from_iter(it.labels.clone()))
                        .unwrap_or_default()
                });
                let member = Member { name: key.member.clone(), labels: labels.clone() };
                let header = self.header(key, json);
                let place = (key.member.clone(), key.namespace.clone());
                let answer = self.reads.run(&place, audit.inspect(&header, json, &member)).await;
                self.link.note_call(answer.is_ok());
                match answer {
                    Ok(findings) => findings.into_iter().map(Finding::from).collect(),
                    Err(error) => return self.note_failure(key, error).await,
                }
            }
            _ => Vec::new(),
        };
        self.update(|table| table.set(key.clone(), findings));
    }

    async fn note_failure(&self, key: &Key, error: CallError) {
        let message = text::shortened(error.to_string());
        let finding = Finding { rule: FAILED.into(), severity: Severity::High, message };
        self.update(|table| table.set(key.clone(), vec![finding]));
        if let CallError::TimedOut(limit) = error {
            sleep(limit.saturating_mul(PAUSE_FACTOR)).await;
        }
    }

    fn header(&self, key: &Key, json: &[u8]) -> Header {
        let uid = Json::new(json).at(&["metadata", "uid"]).and_then(Json::as_str);
        Header {
            group: self.info.id.group.clone(),
            version: self.info.id.version.clone(),
            kind: self.info.kind.clone(),
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            uid: uid.unwrap_or_default().into_owned(),
        }
    }

    fn update<T: Default>(&self, change: impl FnOnce(&mut TypeFindings) -> T) -> T {
        let changed = self.findings.update(|all| {
            Some(change(all.get_mut(&self.link.name)?.types.get_mut(&self.info.id)?))
        });
        changed.unwrap_or_default()
    }
}
