//! The web console, in a real browser, and the sign-in and access rules behind it.

mod commands;
mod oidc;
mod reload;
mod scene;
mod screens;
mod sessions;

use std::fs;
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use moorline_tests::{Browser, Host, HostBuilder, Port, Process, keys, paths, tools};
use serde_json::{Value, json};

const TOKEN: &str = "the-token-of-the-shop-team";

/// Where the console is, without TLS.
fn address(host: &Host) -> String {
    format!("{}/console/", host.api().url().replacen("https", "http", 1))
}

fn port_of(host: &Host) -> Result<u16> {
    Ok(host.api().url().rsplit(':').next().context("it has no port")?.parse()?)
}

/// Lets the holder of [`TOKEN`] read one namespace.
fn access_to(namespace: &str) -> Value {
    json!({
        "users": [{"name": "shop-team", "token": TOKEN}],
        "rules": [{"users": ["shop-team"], "namespaces": [namespace], "resources": ["*"]}],
    })
}

fn sign_in_with_token(browser: &Browser, token: &str) -> Result<()> {
    browser.fill("#token", &format!("{token}{}", keys::ENTER))
}

/// A config file that a test changes while the host runs.
pub struct ConfigFile {
    path: PathBuf,
    others: Value,
}

impl ConfigFile {
    fn new(access: Value) -> Result<Self> {
        Self::with(access, json!({}))
    }

    /// `others` are the keys that stay as they are.
    pub fn with(access: Value, others: Value) -> Result<Self> {
        let file = Self { path: paths::scratch("config")?.join("config.yaml"), others };
        file.set(access).map(|()| file)
    }

    pub fn set(&self, access: Value) -> Result<()> {
        let mut config = self.others.clone();
        config["access"] = access;
        Ok(fs::write(&self.path, config.to_string())?)
    }

    pub fn builder(&self) -> HostBuilder {
        Host::builder().flag("--config", &self.path)
    }
}

/// Runs a server in `host/console/test`, and waits until it listens.
fn node_server(script: &str, port: &Port, args: &[&str]) -> Result<Process> {
    let mut node = Command::new("node");
    node.arg(tools::console_packages()?.join("test").join(script))
        .arg(port.number.to_string())
        .args(args);
    let mut server = Process::spawn(&mut node, &paths::scratch("node")?.join("log"))?;
    server.wait_until("it listens", || Ok(TcpStream::connect(("127.0.0.1", port.number))?))?;
    Ok(server)
}
