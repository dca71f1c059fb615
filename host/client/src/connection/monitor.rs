//! Feeds the health machine with probes, for a member or the hub.

use moorline_core::tuning::Tuning;

use super::Connection;
use super::health::{Health, ProbeError};

pub struct Monitor {
    pub connection: Connection,
    tuning: Tuning,
    health: Health,
}

impl Monitor {
    pub fn new(connection: Connection, tuning: Tuning) -> Self {
        Self { connection, tuning, health: Health::Unknown }
    }

    /// Waits for as long as the present health calls for, and probes.
    pub async fn next(&mut self) -> Result<(), ProbeError> {
        tokio::time::sleep(self.health.next_probe(self.tuning.probe_interval)).await;
        let answer = self.connection.probe(self.tuning.probe_timeout).await;
        self.health = self.health.after(answer.is_ok());
        answer
    }

    /// Returns the cause.
    pub async fn until_unhealthy(&mut self) -> ProbeError {
        loop {
            if let Err(cause) = self.next().await
                && !self.health.syncs()
            {
                return cause;
            }
        }
    }
}
