//! Runs a kubeconfig's credential plugin. What it prints may be secret, so no message repeats any of it.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

#[derive(Clone, PartialEq)]
pub struct Exec {
    pub command: PathBuf,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub api_version: String,
    pub install_hint: Option<String>,
    /// For a plugin that asks to be told about the cluster.
    pub cluster: Option<Value>,
}

/// The `status` of an `ExecCredential`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Issued {
    pub token: String,
    pub client_certificate_data: String,
    pub client_key_data: String,
    pub expiration_timestamp: Option<Timestamp>,
}

#[derive(Deserialize)]
struct Output {
    status: Issued,
}

impl Exec {
    pub(super) async fn run(&self) -> Result<Issued> {
        let late = |_| {
            anyhow!(
                "it did not finish within {TIME_LIMIT:?}; run it by hand to see what it waits for"
            )
        };
        let output = tokio::time::timeout(TIME_LIMIT, self.output()).await.map_err(late).flatten();
        let issued = output.and_then(|output| {
            let issued = parse(&output)
                .filter(|issued| !issued.token.is_empty() || !issued.client_key_data.is_empty());
            issued
                .context("it did not print an ExecCredential with a token or a client certificate")
        });
        issued.with_context(|| format!("the exec plugin `{}` failed", self.command.display()))
    }

    async fn output(&self) -> Result<Vec<u8>> {
        let mut info = json!({"apiVersion": self.api_version, "kind": "ExecCredential", "spec": {"interactive": false}});
        if let Some(cluster) = &self.cluster {
            info["spec"]["cluster"] = cluster.clone();
        }
        let mut command = Command::new(&self.command);
        command
            .args(&self.args)
            .envs(self.env.iter().cloned())
            .env("KUBERNETES_EXEC_INFO", info.to_string());
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true);
        let mut child = command.spawn().map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                anyhow!(
                    "it is not installed; {}",
                    self.install_hint.as_deref().unwrap_or("install it, or correct `command`")
                )
            }
            _ => error.into(),
        })?;
        let mut output = Vec::new();
        child
            .stdout
            .take()
            .context("its output is closed")?
            .take(MAX_OUTPUT_BYTES + 1)
            .read_to_end(&mut output)
            .await?;
        ensure!(
            output.len() as u64 <= MAX_OUTPUT_BYTES,
            "it printed more than {} MiB",
            MAX_OUTPUT_BYTES >> 20
        );
        let status = child.wait().await?;
        ensure!(status.success(), "it ended with {status}; run it by hand to see why");
        Ok(output)
    }
}

fn parse(output: &[u8]) -> Option<Issued> {
    let mut documents =
        moorline_core::yaml::documents::<Output>(&moorline_core::yaml::decode(output).ok()?)
            .ok()?;
    documents.pop().map(|output| output.status)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str) -> Exec {
        Exec {
            command: "sh".into(),
            args: vec!["-c".into(), script.into()],
            env: vec![("SECRET".into(), "hunter2".into())],
            api_version: "client.authentication.k8s.io/v1".into(),
            install_hint: Some("see the wiki".into()),
            cluster: None,
        }
    }

    async fn failure(exec: Exec) -> String {
        format!("{:#}", exec.run().await.err().expect("the plugin must fail"))
    }

    #[tokio::test]
    async fn a_failure_is_explained_without_the_plugins_output() {
        for (exec, cause) in [
            (shell("echo $SECRET; echo $SECRET >&2; exit 3"), "exit status: 3"),
            (shell("echo $SECRET"), "did not print an ExecCredential"),
            (shell(r#"echo '{"status": {}}'"#), "did not print an ExecCredential"),
            (shell("exec yes $SECRET"), "more than 1 MiB"),
            (
                Exec { command: "./no-such-plugin".into(), ..shell("") },
                "not installed; see the wiki",
            ),
        ] {
            let message = failure(exec).await;
            assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_plugin_that_hangs_is_given_up() {
        assert!(failure(shell("exec sleep 600")).await.contains("did not finish within 30s"));
    }
}
