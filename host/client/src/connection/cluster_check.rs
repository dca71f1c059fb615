//! Makes sure that a new connection leads to the expected cluster, before anything else is sent on it.

use anyhow::{Result, bail, ensure};
use http::{Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use moorline_core::object::MAX_OBJECT_BYTES;
use tokio_util::sync::CancellationToken;

use crate::cluster_uid;

pub struct ClusterCheck {
    /// That of `kube-system`.
    pub uid: String,
    /// Cancelled when a connection has led to another.
    pub other_cluster: CancellationToken,
}

impl ClusterCheck {
    /// `answer` is to a GET of [`cluster_uid::PATH`].
    pub async fn judge(&self, answer: Response<Incoming>) -> Result<()> {
        match answer.status() {
            StatusCode::OK => {}
            StatusCode::FORBIDDEN => {
                bail!("it may be another cluster; let the credential get the namespace kube-system")
            }
            status => bail!("it answers {status} for the namespace kube-system"),
        }
        let body = Limited::new(answer.into_body(), MAX_OBJECT_BYTES).collect().await;
        let body = body.map_err(anyhow::Error::from_boxed)?.to_bytes();
        let is_other = cluster_uid::read(&body).as_ref() != Some(&self.uid);
        if is_other {
            self.other_cluster.cancel();
        }
        ensure!(!is_other, "it is another cluster now");
        Ok(())
    }
}
