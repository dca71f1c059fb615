//! One connection, its prepared statements, and what its failures mean.

use std::collections::HashMap;
use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use moorline_core::text;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};
use tokio_postgres::error::SqlState;
use tokio_postgres::{AsyncMessage, Client, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

use super::settings::{Server, Settings};
use crate::bindings::imports::sql::{Access, Error};

/// The server ends the transaction of a host that has been paused, and the session of one that has vanished.
const SESSION: &str =
    "SET idle_in_transaction_session_timeout = '5s'; SET tcp_user_timeout = '20s';
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET client_min_messages = error";

pub struct Connection {
    pub client: Client,
    pub statements: HashMap<String, Statement>,
    /// The schema's name, quoted. It is also the channel of announcements.
    pub schema: String,
    task: AbortOnDropHandle<()>,
}

impl Connection {
    /// With a `listener`, that is notified of each announcement.
    pub async fn open(
        settings: &Settings,
        server: &Server,
        listener: Option<Arc<Notify>>,
    ) -> Result<Self, String> {
        let connected = match settings.tls(server).map_err(|error| format!("{error:#}"))? {
            Some(tls) => server
                .config
                .connect(MakeRustlsConnect::new(tls))
                .await
                .map(|both| drive(both, listener.clone())),
            None => server
                .config
                .connect(tokio_postgres::NoTls)
                .await
                .map(|both| drive(both, listener.clone())),
        };
        let (client, task) = connected.map_err(refusal)?;
        let schema = format!("\"{}\"", settings.schema);
        let listen = listener.map(|_| format!("LISTEN {schema}")).unwrap_or_default();
        client
            .batch_execute(&format!("{SESSION}; SET search_path = {schema}; {listen}"))
            .await
            .map_err(refusal)?;
        Ok(Self { client, statements: HashMap::new(), schema, task })
    }

    /// It also shows whether the connection still works.
    pub async fn begin(
        &self,
        access: Access,
        deadline: Instant,
        time_limit: Duration,
    ) -> Result<(), Error> {
        let mode = match access {
            Access::Read => "REPEATABLE READ READ ONLY",
            Access::Write => "READ COMMITTED",
        };
        let left = deadline.duration_since(Instant::now()).as_millis().clamp(1, i32::MAX as u128);
        let begin = format!("BEGIN ISOLATION LEVEL {mode}; SET LOCAL statement_timeout = {left}");
        match timeout(time_limit, self.client.batch_execute(&begin)).await {
            Ok(begun) => begun.map_err(explain),
            Err(_) => {
                Err(Error::Retryable(format!("PostgreSQL did not answer within {time_limit:?}")))
            }
        }
    }

    pub async fn closed(self) {
        self.task.await.ok();
    }
}

fn drive<T>(
    (client, mut connection): (Client, tokio_postgres::Connection<tokio_postgres::Socket, T>),
    listener: Option<Arc<Notify>>,
) -> (Client, AbortOnDropHandle<()>)
where
    T: tokio::io::AsyncRead + tokio::io::AsyncWrite + Send + Unpin + 'static,
{
    let task = tokio::spawn(async move {
        while let Some(Ok(message)) = std::future::poll_fn(|cx| connection.poll_message(cx)).await {
            if let (AsyncMessage::Notification(_), Some(listener)) = (message, &listener) {
                listener.notify_one();
            }
        }
    });
    (client, AbortOnDropHandle::new(task))
}

/// Why a connection could not be made, and what to do about it.
fn refusal(error: tokio_postgres::Error) -> String {
    let cause = match error.as_db_error() {
        Some(error) => text::printable(error.message()),
        None => error.source().map_or_else(|| error.to_string(), text::explain),
    };
    let fix = match error.code() {
        Some(&SqlState::INVALID_PASSWORD) => "check the user and the password",
        Some(&SqlState::INVALID_CATALOG_NAME) => "create the database, or name another",
        Some(&SqlState::INSUFFICIENT_PRIVILEGE) => "grant that to the role",
        None if cause.contains("password missing") => "put it in the URL or in PGPASSWORD",
        None if cause.contains("UnsupportedCertVersion") => {
            "the server's certificate is X.509 version 1; issue it again as version 3, such as with a `subjectAltName`"
        }
        None if cause.contains("CaUsedAsEndEntity") => {
            "the server's certificate is self-signed; name that very certificate in `sslrootcert` or PGSSLROOTCERT"
        }
        None if cause.contains("certificate") => {
            "name its authority in `sslrootcert` or PGSSLROOTCERT, and use a host name that the certificate has, or `sslmode=verify-ca`"
        }
        None if cause.contains("does not support TLS") => {
            "turn TLS on there, or accept that with `sslmode=disable`"
        }
        _ => return cause,
    };
    format!("{cause}; {fix}")
}

/// The server's detail is left out, since it quotes the rows.
pub fn explain(error: tokio_postgres::Error) -> Error {
    let Some(refusal) = error.as_db_error() else {
        let is_broken =
            error.is_closed() || error.source().is_some_and(|cause| cause.is::<std::io::Error>());
        let cause = text::explain(&error);
        return if is_broken {
            Error::Retryable(format!("the connection to PostgreSQL broke: {cause}"))
        } else {
            Error::Failed(cause)
        };
    };
    let message = format!("PostgreSQL says: {}", refusal.message());
    match refusal.code().code().as_bytes() {
        b"42501" => Error::Denied(format!(
            "{message}; grant the role that privilege, or make it the database's owner"
        )),
        b"53100" => Error::Full,
        // The connection, a conflict, resources, the operator, a lock, an idle transaction, a server turned replica.
        [b'0', b'8', ..]
        | [b'4', b'0', ..]
        | [b'5', b'3' | b'7', ..]
        | b"55P03"
        | b"25P03"
        | b"25006" => Error::Retryable(message),
        _ => Error::Failed(message),
    }
}
