//! Shows the first sync as it goes, and then what to try.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use moorline_core::resource::ResourceInfo;
use moorline_core::text;
use moorline_hub::member_state::{Fleet, Member, Phase, State};

use crate::logging::BARS;

const REFRESH: Duration = Duration::from_millis(100);

/// Cleared when dropped.
pub struct Bar(ProgressBar);

#[derive(Debug, Default, PartialEq, Eq)]
struct Tally {
    members: usize,
    /// Members that have yet to answer or be discovered.
    coming: usize,
    resources: u64,
    synced: u64,
    /// Resources and members that have stopped or failed.
    troubled: u64,
    unfinished: u64,
    objects: u64,
}

impl Bar {
    pub fn start() -> Self {
        let style =
            ProgressStyle::with_template("{spinner} {wide_msg}").expect("the template is valid");
        let bar =
            BARS.add(ProgressBar::new_spinner().with_style(style).with_message("Loading plugins"));
        bar.enable_steady_tick(REFRESH);
        Self(bar)
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

/// Without a bar, it only logs the end.
pub async fn follow(fleet: Fleet, bar: Option<Bar>, kubeconfig: PathBuf) {
    let start = Instant::now();
    let mut changes = fleet.changes();
    if let Some(Bar(bar)) = &bar {
        bar.set_message("Waiting for the hub to declare a member");
    }
    while fleet.members().is_empty() && changes.changed().await.is_ok() {}
    let tally = loop {
        let tally = Tally::of(&fleet.members());
        if tally.coming == 0 && tally.unfinished == 0 {
            break tally;
        }
        if let Some(Bar(bar)) = &bar {
            let Tally { members, coming, resources, synced, objects, .. } = tally;
            bar.set_message(format!("Syncing: {} of {members} members, {synced} of {resources} resources, {objects} objects", members - coming));
        }
        tokio::time::sleep(REFRESH).await;
    };
    let Tally { members, resources, synced, .. } = tally;
    let trouble = if tally.troubled > 0 { "; `moorline status` says what is missing" } else { "" };
    let plural = if members == 1 { "" } else { "s" };
    let summary = format!(
        "{synced} of {resources} resources of {members} member{plural} in {:.1?}{trouble}",
        start.elapsed()
    );
    tracing::info!("first sync finished: {summary}");
    if bar.is_some() {
        drop(bar);
        let advice = advice(&fleet.resources(|_| true), &kubeconfig);
        BARS.suspend(|| eprintln!("Synced {summary}. Try:\n\n  {advice}\n"));
    }
}

fn advice(resources: &[std::sync::Arc<ResourceInfo>], kubeconfig: &Path) -> String {
    let path = text::printable(&kubeconfig.to_string_lossy());
    let is_plain = path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte));
    let path = if is_plain { path } else { format!("'{}'", path.replace('\'', r"'\''")) };
    let names = || resources.iter().map(|info| info.id.qualified_name());
    match names().find(|name| name == "pods").or_else(|| names().next()) {
        Some(name) => format!("kubectl --kubeconfig {path} get {} -A", text::printable(&name)),
        None => format!("kubectl --kubeconfig {path} --context moorline get pediaclusters"),
    }
}

impl Tally {
    fn of(members: &BTreeMap<String, Member>) -> Self {
        let mut tally = Self { members: members.len(), ..Self::default() };
        for member in members.values() {
            match member.state {
                State::Healthy if member.discovered => {
                    tally.troubled += u64::from(!member.notices.is_empty())
                }
                State::Healthy | State::Connecting if member.notices.is_empty() => {
                    tally.coming += 1
                }
                _ => tally.troubled += 1,
            }
            for stream in member.streams.values() {
                tally.resources += 1;
                tally.objects += stream.received;
                match stream.phase {
                    Phase::Pending | Phase::Listing => tally.unfinished += 1,
                    Phase::Syncing => tally.synced += 1,
                    _ => tally.troubled += 1,
                }
            }
        }
        tally
    }
}
