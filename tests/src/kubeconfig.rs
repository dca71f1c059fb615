//! Kubeconfig contexts, as the host will be given them.

use serde_json::{Value, json};

use crate::{Cluster, Proxy};

/// One context. `cluster` and `user` are the kubeconfig's own sections, free to be changed.
#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    pub cluster: Value,
    pub user: Value,
}

impl Member {
    pub fn named(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    pub fn with_user(self, user: Value) -> Self {
        Self { user, ..self }
    }

    pub fn with_token(self, token: &str) -> Self {
        self.with_user(json!({"token": token}))
    }

    /// Connects to a [`Proxy::to`] in place of the server.
    pub fn via(mut self, proxy: &Proxy) -> Self {
        self.cluster["server"] = format!("https://127.0.0.1:{}", proxy.port()).into();
        self
    }
}

impl From<&Cluster> for Member {
    fn from(cluster: &Cluster) -> Self {
        cluster.member()
    }
}

/// The text of a kubeconfig whose current context is the first of `members`.
pub fn kubeconfig(members: &[Member]) -> String {
    let each = |entry: fn(&Member) -> Value| members.iter().map(entry).collect::<Value>();
    let config = json!({
        "apiVersion": "v1", "kind": "Config",
        "current-context": members.first().map_or("", |member| &member.name),
        "clusters": each(|member| json!({"name": member.name, "cluster": member.cluster})),
        "users": each(|member| json!({"name": member.name, "user": member.user})),
        "contexts": each(|member| json!({"name": member.name, "context": {"cluster": member.name, "user": member.name}})),
    });
    format!("{config:#}\n")
}
