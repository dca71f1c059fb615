//! A type that is read in several parts, such as one for each namespace. Its version is the parts' versions in a row.

use futures::future::select_all;
use moorline_client::error::RequestError;
use moorline_client::listwatch::{Event, Part, Source, Watch};
use moorline_core::resource::ResourceType;

use crate::checkpoint::is_behind;

const SEPARATOR: &str = " ";

#[derive(Clone)]
pub struct Sources(pub Vec<Source>);

pub struct Watches(Vec<(usize, Watch)>);

impl Sources {
    /// The parts must not overlap.
    pub fn new(client: &kube::Client, resource: &ResourceType, parts: &[Part]) -> Self {
        Self(parts.iter().map(|part| Source::new(client.clone(), resource).within(part)).collect())
    }

    pub fn at<'a>(&'a self, version: &'a str) -> Vec<(&'a Source, &'a str)> {
        self.0.iter().zip(version.split(SEPARATOR)).collect()
    }

    /// All parts count in the one store, so the member need only be asked once.
    pub async fn has_gone_back(&self, version: &str) -> Result<bool, RequestError> {
        let Some(source) = self.0.first() else { return Ok(false) };
        let current = source.current_version().await?;
        Ok(version.split(SEPARATOR).any(|saved| is_behind(&current, saved)))
    }

    pub async fn watch(&self, version: &str) -> Result<Watches, RequestError> {
        let mut watches = Vec::new();
        for (source, version) in self.at(version) {
            watches.push((watches.len(), source.watch(version).await?));
        }
        Ok(Watches(watches))
    }
}

impl Watches {
    /// The next event of any part, with that part's number; none once a watch has ended. Cancel-safe.
    pub async fn next(&mut self) -> Result<Option<(usize, Event)>, RequestError> {
        let (event, place, _) =
            select_all(self.0.iter_mut().map(|(_, watch)| Box::pin(watch.next()))).await;
        let part = self.0[place].0;
        // A busy part goes to the back, or it would starve those after it.
        self.0.rotate_left(place + 1);
        Ok(event?.map(|event| (part, event)))
    }
}

pub fn joined(versions: &[String]) -> String {
    versions.join(SEPARATOR)
}

/// `version` with one part moved on.
pub fn advanced(version: &str, part: usize, to: &str) -> String {
    version
        .split(SEPARATOR)
        .enumerate()
        .map(|(number, held)| if number == part { to } else { held })
        .collect::<Vec<_>>()
        .join(SEPARATOR)
}
