//! What one call may ask of the host beside its arguments.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::bindings::wit::filter::Direction;
use crate::bindings::wit::lookup::{Error, Query};
use crate::bindings::wit::{Header, Member};
use crate::setup::LookupGrant;

tokio::task_local! {
    static LOOKUPS: Arc<dyn LookupSource>;
}

/// It is emptied when the call ends.
#[derive(Default)]
pub struct CallScope {
    pub lookups: Option<Arc<dyn LookupSource>>,
    /// For a filter that may make lookups: the object, and where it is going.
    pub filtering: Option<(Header, Direction)>,
    pub question: Option<Arc<QuestionContext>>,
}

pub type LookupAnswer<'a> = Pin<Box<dyn Future<Output = Result<Vec<Vec<u8>>, Error>> + Send + 'a>>;

/// Answers lookups, within the grant of the plugin that asks.
pub trait LookupSource: Send + Sync {
    fn find<'a>(self: Arc<Self>, query: Query, caller: LookupCaller<'a>) -> LookupAnswer<'a>;

    fn members(&self) -> Vec<Member>;
}

#[derive(Clone, Copy)]
pub struct LookupCaller<'a> {
    pub grant: &'a LookupGrant,
    /// What it is filtering, if it is a filter.
    pub filtering: Option<&'a (Header, Direction)>,
    /// The most bytes that an answer may have.
    pub max_bytes: usize,
}

/// Has `source` answer the lookups of every plugin that `work` calls. Outside such work, lookups are denied.
pub fn with_lookups<F: Future>(
    source: Arc<dyn LookupSource>,
    work: F,
) -> impl Future<Output = F::Output> {
    LOOKUPS.scope(source, work)
}

/// The source of the surrounding [`with_lookups`].
pub fn current_lookups() -> Option<Arc<dyn LookupSource>> {
    LOOKUPS.try_with(Arc::clone).ok()
}

/// Gives a manifest as JSON. Most plugins never ask, so it is made only on demand.
pub type ManifestSource = Arc<dyn Fn() -> Vec<u8> + Send + Sync>;

/// The host's side of `question`, for one call.
#[derive(Default)]
pub struct QuestionContext {
    manifest: Option<ManifestSource>,
    has_read_manifest: AtomicBool,
    ask_again_in: OnceLock<Duration>,
}

impl QuestionContext {
    pub fn new(manifest: Option<ManifestSource>) -> Arc<Self> {
        Arc::new(Self { manifest, ..Self::default() })
    }

    pub fn has_read_manifest(&self) -> bool {
        self.has_read_manifest.load(Ordering::Relaxed)
    }

    pub fn ask_again_in(&self) -> Option<Duration> {
        self.ask_again_in.get().copied()
    }

    pub(super) fn read_manifest(&self) -> Option<Vec<u8>> {
        self.has_read_manifest.store(true, Ordering::Relaxed);
        self.manifest.as_ref().map(|make| make())
    }

    pub(super) fn set_ask_again_in(&self, time: Duration) {
        self.ask_again_in.get_or_init(|| time);
    }
}
