//! The PostgreSQL database behind the `sql` capability. It knows no tables: the statements are the plugin's.
//!
//! # Guarantees
//!
//! - Nothing is read from the environment, and no connection made, until a plugin that has the grant asks.
//! - No message holds the password.
//! - While the server is out of reach, calls fail quickly instead of queueing.
//! - A host that is paused in a transaction loses it, so it cannot hold up the others.

mod connection;
mod settings;
mod transaction;
mod values;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use moorline_core::backoff::Backoff;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, timeout};

use self::connection::Connection;
pub use self::settings::DatabaseUrl;
use self::settings::Settings;
pub use self::transaction::Transaction;
use crate::bindings::imports::sql::{Access, Error};

pub const LABEL: &str = "server:postgres";

const MAX_CONNECTIONS: usize = 16;
const MAX_IDLE: usize = 8;

/// After a failure to connect, callers get the same answer for this long.
const BETWEEN_TRIES: Duration = Duration::from_millis(250);

/// Clones share the pool.
#[derive(Clone)]
pub struct Postgres(Arc<Pool>);

struct Pool {
    url: Option<DatabaseUrl>,
    /// In place of the configured one.
    scratch_schema: Option<String>,
    settings: OnceLock<Result<Settings, String>>,
    idle: Mutex<Vec<Connection>>,
    permits: Arc<Semaphore>,
    /// Which of the servers answered last.
    preferred: AtomicUsize,
    last_failure: Mutex<Option<(Instant, Error)>>,
}

/// A pool on a schema of its own, which is dropped with this.
pub struct Scratch(pub Postgres);

impl Postgres {
    /// The `PG*` variables fill in what the URL leaves out.
    pub fn new(url: Option<DatabaseUrl>) -> Self {
        Self::with_schema(url, None)
    }

    fn with_schema(url: Option<DatabaseUrl>, scratch_schema: Option<String>) -> Self {
        Self(Arc::new(Pool {
            url,
            scratch_schema,
            settings: OnceLock::new(),
            idle: Mutex::default(),
            permits: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            preferred: AtomicUsize::new(0),
            last_failure: Mutex::default(),
        }))
    }

    pub(super) async fn begin(
        &self,
        access: Access,
        deadline: Instant,
    ) -> Result<Transaction, Error> {
        let permit =
            self.0.permits.clone().acquire_owned().await.expect("the semaphore is never closed");
        let time_limit = self.settings()?.time_limit;
        let idle = self.0.idle.lock().pop();
        let connection = match idle {
            Some(idle) if idle.begin(access, deadline, time_limit).await.is_ok() => idle,
            broken => {
                if broken.is_some() {
                    // Whatever broke one has broken them all.
                    self.0.idle.lock().clear();
                }
                let fresh = self.connect(None).await?;
                fresh.begin(access, deadline, time_limit).await?;
                fresh
            }
        };
        Ok(Transaction::new(self.clone(), connection, permit))
    }

    /// Notifies `wake` of each announcement, and whenever some may have been missed. Never returns.
    pub(super) async fn listen(&self, wake: &Arc<Notify>) {
        let mut backoff = Backoff::new(BETWEEN_TRIES, Duration::from_secs(2));
        loop {
            if let Ok(connection) = self.connect(Some(wake.clone())).await {
                backoff.reset();
                wake.notify_one();
                connection.closed().await;
                wake.notify_one();
            }
            backoff.wait().await;
        }
    }

    fn settings(&self) -> Result<&Settings, Error> {
        let read = || {
            let mut settings = Settings::read(self.0.url.as_ref(), |name| std::env::var(name).ok())
                .map_err(|error| format!("{error:#}"))?;
            settings.schema = self.0.scratch_schema.clone().unwrap_or(settings.schema);
            Ok(settings)
        };
        self.0.settings.get_or_init(read).as_ref().map_err(|cause| Error::Failed(cause.clone()))
    }

    async fn connect(&self, listener: Option<Arc<Notify>>) -> Result<Connection, Error> {
        let settings = self.settings()?;
        if let Some((at, error)) = &*self.0.last_failure.lock()
            && at.elapsed() < BETWEEN_TRIES
        {
            return Err(error.clone());
        }
        let first = self.0.preferred.load(Ordering::Relaxed);
        let count = settings.servers.len();
        let mut causes = Vec::new();
        for place in (first..count).chain(0..first) {
            let server = &settings.servers[place];
            let opened =
                timeout(settings.time_limit, Connection::open(settings, server, listener.clone()));
            match opened
                .await
                .unwrap_or_else(|_| Err(format!("no answer within {:?}", settings.time_limit)))
            {
                Ok(connection) => {
                    self.0.preferred.store(place, Ordering::Relaxed);
                    return Ok(connection);
                }
                Err(cause) => causes.push(format!("{}: {cause}", server.name)),
            }
        }
        let error = Error::Retryable(format!(
            "cannot connect to PostgreSQL at {}",
            causes.join("; or at ")
        ));
        *self.0.last_failure.lock() = Some((Instant::now(), error.clone()));
        Err(error)
    }

    fn take_back(&self, connection: Connection) {
        let mut idle = self.0.idle.lock();
        if idle.len() < MAX_IDLE {
            idle.push(connection);
        }
    }
}

impl Scratch {
    pub fn from_environment() -> Self {
        let url = std::env::var("MOORLINE_DATABASE_URL").ok().map(DatabaseUrl::from);
        let schema = format!("moorline_scratch_{:08x}", rand::random::<u32>());
        Self(Postgres::with_schema(url, Some(schema)))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let pool = &self.0;
        let Some(Ok(Settings { schema, .. })) = pool.0.settings.get() else { return };
        let remove = async {
            let connection = pool.connect(None).await.ok()?;
            connection
                .client
                .batch_execute(&format!("DROP SCHEMA IF EXISTS {schema} CASCADE"))
                .await
                .ok()
        };
        tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(remove));
    }
}
