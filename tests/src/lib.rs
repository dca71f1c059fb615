//! The lab: real control planes, the real host and kubectl, all on loopback.
//!
//! ```no_run
//! use moorline_tests::{Host, objects, shared_pair};
//!
//! # fn main() -> anyhow::Result<()> {
//! let [east, west] = shared_pair()?;
//! east.create_namespace("shop")?;
//! east.api().create("/api/v1/namespaces/shop/pods", &objects::pod("web"))?;
//!
//! let host = Host::builder().members([east, west]).sync("pods").start()?;
//! host.wait_synced("east", "pods")?;
//! assert!(host.kubectl("fleet")?.run(&["get", "pods", "-n", "shop"])?.contains("web"));
//! # Ok(()) }
//! ```
//!
//! Everything is synchronous. No process or folder outlives the program that made it, even if that one is killed.

pub mod agent;
pub mod aggregation;
mod api;
mod audit;
mod author;
mod browser;
mod cluster;
pub mod comparison;
pub mod content;
pub mod controllers;
mod etcd;
pub mod events;
pub mod faults;
pub mod frozen;
pub mod guest;
mod host;
mod host_builder;
mod installation;
mod kubeconfig;
mod kubectl;
mod kubelet;
mod network;
pub mod objects;
pub mod paths;
pub mod pki;
mod plugin_cache;
pub mod pods;
mod port;
mod postgres;
pub mod practice;
mod process;
mod proxy;
mod receiver;
mod registry;
pub mod token_server;
pub mod tools;
mod wait;
mod watch;

pub use api::{Api, Response, crypto, escape};
pub use audit::AuditEvent;
pub use author::Author;
pub use browser::{Browser, keys};
pub use cluster::{Cluster, ClusterBuilder, shared_pair};
pub use etcd::Snapshot;
pub use host::Host;
pub use host_builder::HostBuilder;
pub use installation::Installation;
pub use kubeconfig::{Member, kubeconfig};
pub use kubectl::Kubectl;
pub use kubelet::Kubelet;
pub use network::Network;
pub use pki::{Authority, Identity};
pub use port::Port;
pub use postgres::{Database, Postgres};
pub use process::{Process, Usage, stdout_of};
pub use proxy::Proxy;
pub use receiver::{Answer, Receiver};
pub use registry::Registry;
pub use wait::{TIMEOUT, eventually, eventually_within};
pub use watch::{Event, Watch};
