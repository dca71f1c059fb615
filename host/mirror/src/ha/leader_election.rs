//! Runs the jobs that must have one active owner.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// How long a cancelled job has to end, before it is dropped. It fits into the last third of the shortest Lease.
const GRACE: Duration = Duration::from_millis(500);

/// Until when this host leads; none if it does not.
pub type Term = Option<Instant>;

#[derive(Clone)]
pub struct LeaderElection {
    /// None on a host that is alone.
    term: Option<watch::Receiver<Term>>,
    running: TaskTracker,
}

impl LeaderElection {
    pub(super) fn always() -> Self {
        Self { term: None, running: TaskTracker::new() }
    }

    pub(super) fn during(term: watch::Receiver<Term>) -> Self {
        Self { term: Some(term), running: TaskTracker::new() }
    }

    /// Starts `job` anew each time that this host comes to lead, and cancels its token when that ends, or when this
    /// future is dropped. A job that goes on is dropped soon after. Completes only if a job ends by itself.
    pub fn run<F: Future, J: FnMut(CancellationToken) -> F>(
        &self,
        mut job: J,
    ) -> impl Future<Output = ()> + use<F, J> {
        let mut lead = self.clone();
        async move {
            loop {
                lead.gained().await;
                let stop = CancellationToken::new();
                let _running = lead.running.token();
                let _stop = stop.clone().drop_guard();
                let mut job = std::pin::pin!(job(stop.clone()));
                tokio::select! {
                    biased;
                    () = lead.lost() => stop.cancel(),
                    _ = &mut job => return,
                }
                timeout(GRACE, job).await.ok();
            }
        }
    }

    /// [`Self::run`], for a job that needs no warning.
    pub fn run_until_lost<F: Future, J: FnMut() -> F>(
        &self,
        mut job: J,
    ) -> impl Future<Output = ()> + use<F, J> {
        self.run(move |stop| stop.run_until_cancelled_owned(job()))
    }

    /// Completes once no job runs.
    pub(super) async fn idle(&self) {
        self.running.close();
        self.running.wait().await;
    }

    async fn gained(&mut self) {
        if let Some(term) = &mut self.term
            && term.wait_for(|until| *until > Some(Instant::now())).await.is_err()
        {
            std::future::pending().await
        }
    }

    async fn lost(&mut self) {
        let Some(term) = &mut self.term else { return std::future::pending().await };
        loop {
            let Some(until) = *term.borrow_and_update() else { return };
            tokio::select! {
                biased;
                Ok(()) = term.changed() => {}
                () = sleep_until(until) => return,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use parking_lot::Mutex;
    use tokio::time::sleep;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn a_job_runs_only_within_a_term_and_one_that_lingers_is_dropped() {
        let (term, terms) = watch::channel(None);
        let start = Instant::now();
        let log = Arc::new(Mutex::new(Vec::new()));
        let lead = LeaderElection::during(terms);
        let job_log = log.clone();
        tokio::spawn(lead.run(move |stop| {
            let log = job_log.clone();
            async move {
                let note = |what| log.lock().push((what, start.elapsed().as_secs()));
                note("started");
                stop.cancelled().await;
                note("cancelled");
                sleep(SECOND).await;
                note("lingered");
            }
        }));
        // Gained, renewed, left to run out, gained again, and taken away.
        for (at, until) in [(1, Some(4)), (3, Some(6)), (9, Some(20)), (11, None)] {
            sleep_until(start + SECOND * at).await;
            term.send_replace(until.map(|until| start + SECOND * until));
        }
        lead.idle().await;
        assert_eq!(
            *log.lock(),
            [("started", 1), ("cancelled", 6), ("started", 9), ("cancelled", 11)]
        );
    }
}
