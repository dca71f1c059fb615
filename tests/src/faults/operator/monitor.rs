//! Watches the operator's namespace in both members, through their faults, and shows each event to the invariants.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde_json::Value;

use super::intent::{Intent, MEMBERS, OPERATED};
use super::invariants::Invariants;
use super::kubelet;
use crate::faults::kinds::Kind;
use crate::faults::locked;
use crate::{Api, objects};

const BETWEEN_STEPS: Duration = Duration::from_millis(50);

/// Its threads end when it has been dropped and their watches have ended.
pub struct Monitor {
    invariants: Arc<Mutex<Invariants>>,
    is_dropped: Arc<AtomicBool>,
}

impl Monitor {
    /// Also starts each member's kubelet, which works from what the watches have seen.
    pub fn start(members: [&Api; 2], intent: &Intent) -> Self {
        let invariants = Arc::new(Mutex::new(Invariants::new(intent)));
        let monitor = Self { invariants, is_dropped: Arc::default() };
        for (member, api) in MEMBERS.into_iter().zip(members) {
            for kind in [Kind::ConfigMap, Kind::Deployment] {
                monitor.repeat(api, move |api, invariants| follow(member, kind, api, invariants));
            }
            monitor.repeat(api, move |api, invariants| kubelet::report(member, api, invariants));
        }
        monitor
    }

    pub fn invariants(&self) -> MutexGuard<'_, Invariants> {
        locked(&self.invariants)
    }

    fn repeat(
        &self,
        api: &Api,
        step: impl Fn(&Api, &Mutex<Invariants>) -> Result<()> + Send + 'static,
    ) {
        let api = api.separate();
        let invariants = self.invariants.clone();
        let is_dropped = self.is_dropped.clone();
        thread::spawn(move || {
            while !is_dropped.load(Ordering::SeqCst) {
                // Members are killed and frozen, so failures are to be expected.
                let _ = step(&api, &invariants);
                thread::sleep(BETWEEN_STEPS);
            }
        });
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.is_dropped.store(true, Ordering::SeqCst);
    }
}

/// Lists, then watches until the watch ends. It never resumes, since the member may have been restored.
fn follow(
    member: &'static str,
    kind: Kind,
    api: &Api,
    invariants: &Mutex<Invariants>,
) -> Result<()> {
    let path = kind.within(OPERATED);
    let mut list = api.get(&path)?;
    let items: Vec<Value> = serde_json::from_value(list["items"].take())?;
    locked(invariants).listed(member, kind, &items, Instant::now());
    let mut watch = api.watch(&format!("{path}?resourceVersion={}", objects::revision(&list)?))?;
    while let Some(event) = watch.read()? {
        let mut invariants = locked(invariants);
        match event.kind.as_str() {
            "ADDED" | "MODIFIED" => invariants.written(member, kind, &event.object, Instant::now()),
            "DELETED" => invariants.deleted(member, objects::name(&event.object)),
            _ => bail!("the watch failed with {}", event.object),
        }
    }
    Ok(())
}
