//! Turns a `PediaCluster`, with the Secrets and the list that it names, into a plan for the mirror.

use std::collections::HashMap;
use std::mem::take;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use moorline_client::connection::{Access, Connection, Target, Tunnel, Tunnels};
use moorline_core::resource::ResourceType;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Notify;

use super::order::Plan;
use super::spec::{
    CREDENTIAL_FIELDS, ClusterSyncResourcesSpec, PediaClusterSpec, SecretKey,
    cluster_sync_resources,
};
use super::{Narrowing, Selection, credentials};
use crate::handle::{Following, Hub};
use crate::member_state::DeclarationError;
use crate::view::{Selector, labels_of, name_of};

pub struct Planner {
    hub: Hub,
    wake: Arc<Notify>,
    trusts_kubeconfigs: bool,
    has_peers: bool,
    /// None for a command that has found no running host.
    tunnels: Option<Arc<dyn Tunnels>>,
    lists: Following,
    in_use: Kept,
    /// What the last pass used. Whatever this pass does not take over is dropped at its end.
    earlier: Kept,
}

/// Why a declaration gives no plan now.
#[derive(Clone)]
pub enum NoPlan {
    /// Something that it names is still being read.
    Pending,
    Invalid(DeclarationError),
}

#[derive(Default)]
struct Kept {
    /// Each by its name, so that no other Secret is ever read.
    secrets: HashMap<String, Following>,
    connections: HashMap<String, (Access, Arc<Connection>)>,
}

impl Planner {
    pub fn new(
        hub: Hub,
        wake: Arc<Notify>,
        trusts_kubeconfigs: bool,
        has_peers: bool,
        tunnels: Option<Arc<dyn Tunnels>>,
    ) -> Self {
        let lists = hub.follow(Selector::all(&cluster_sync_resources().id), &wake);
        Self {
            hub,
            wake,
            trusts_kubeconfigs,
            has_peers,
            tunnels,
            lists,
            in_use: Kept::default(),
            earlier: Kept::default(),
        }
    }

    pub fn begin_pass(&mut self) {
        self.earlier = take(&mut self.in_use);
    }

    pub fn end_pass(&mut self) {
        self.earlier = Kept::default();
    }

    pub fn plan(&mut self, object: &Value, untrusted_reason: Option<&str>) -> Result<Plan, NoPlan> {
        let invalid = |reason, error: anyhow::Error| {
            NoPlan::Invalid(DeclarationError::new(reason, &format!("{error:#}")))
        };
        let spec = credentials::spec_of(object).map_err(|error| invalid("InvalidConfig", error))?;
        if !self.has_peers && spec.sharding_name.as_ref().is_some_and(|name| !name.is_empty()) {
            let error = anyhow!(
                "`spec.shardingName` is for several hosts, which need --storage postgres and a cluster as their --hub; remove it"
            );
            return Err(invalid("InvalidConfig", error));
        }
        let mut is_pending =
            spec.sync_resources_ref_name.is_some() && self.lists.view.borrow().is_pending();
        let access = match spec.agent {
            Some(_) => self.through_agent(object),
            None => credentials::access(object, &spec, self.trusts_kubeconfigs, |reference| {
                self.secret(reference, &mut is_pending)
            }),
        };
        if is_pending {
            return Err(NoPlan::Pending);
        }
        let (server, connection) = access
            .and_then(|access| self.connect(name_of(object).1.into(), access))
            .map_err(|error| invalid("InvalidConfig", error))?;
        let mut selection =
            self.selection(spec).map_err(|error| invalid("InvalidSyncResources", error))?;
        selection.keep_reason = selection.keep_reason.or(untrusted_reason.map(|why| {
            format!("{why}, so no stored resource is removed until `moorline confirm`")
        }));
        Ok(Plan { server, connection, labels: labels_of(object), selection })
    }

    fn through_agent(&self, object: &Value) -> Result<Access> {
        let mut direct = CREDENTIAL_FIELDS.into_iter().chain(["apiserver", "authenticationFrom"]);
        if let Some(field) = direct.find(|it| !object["spec"][it].is_null()) {
            bail!("it has both `spec.agent` and `spec.{field}`; remove one");
        }
        let tunnels = self
            .tunnels
            .clone()
            .context("only a running host can reach its agent; pass the --data-dir of one")?;
        let target = Target { member: name_of(object).1.into(), is_anonymous: false };
        Ok(Access::through(Tunnel { tunnels, target }))
    }

    fn secret(
        &mut self,
        SecretKey { name, key }: &SecretKey,
        is_pending: &mut bool,
    ) -> Result<String> {
        let namespace = self.hub.namespace();
        let following = self.in_use.secrets.entry(name.clone()).or_insert_with(|| {
            let follow = || {
                self.hub.follow(
                    Selector::one(&ResourceType::new("", "v1", "secrets"), namespace, name),
                    &self.wake,
                )
            };
            self.earlier.secrets.remove(name).unwrap_or_else(follow)
        });
        let view = following.view.borrow();
        *is_pending |= view.is_pending();
        let secret = view.get(namespace, name).ok_or_else(|| match &view.stale_reason {
            Some(stale_reason) => anyhow!("the Secret `{name}` cannot be read: {stale_reason}"),
            None => anyhow!("there is no Secret `{name}` in the namespace `{namespace}`; create it there, or pass another --hub-namespace"),
        })?;
        secret["data"][key]
            .as_str()
            .map(String::from)
            .with_context(|| format!("the Secret `{name}` has no key `{key}`"))
    }

    /// The same access keeps its connection, which is how the mirror knows that nothing has changed.
    fn connect(&mut self, member: String, access: Access) -> Result<(String, Arc<Connection>)> {
        let server = match access.tunnel {
            Some(_) => access.server.clone(),
            None => access.url()?.to_string().trim_end_matches('/').to_owned(),
        };
        let connection = match self.earlier.connections.remove(&member) {
            Some((held, connection)) if held == access => connection,
            _ => Arc::new(Connection::new(access.clone())?),
        };
        self.in_use.connections.insert(member, (access, connection.clone()));
        Ok((server, connection))
    }

    fn selection(&self, spec: PediaClusterSpec) -> Result<Selection> {
        let mut entries = spec.sync_resources;
        let mut keep_reason = None;
        if let Some(name) = spec.sync_resources_ref_name.filter(|name| !name.is_empty()) {
            match self.lists.view.borrow().get("", &name) {
                Some(list) => {
                    let list = ClusterSyncResourcesSpec::deserialize(&list["spec"])
                        .with_context(|| format!("in the ClusterSyncResources `{name}`"))?;
                    entries.extend(list.sync_resources);
                }
                None => {
                    keep_reason = Some(moorline_core::text::printable(&format!(
                        "Warning: sync resource ref is not found: there is no ClusterSyncResources `{name}`, so no stored resource is removed"
                    )))
                }
            }
        }
        let selection =
            Selection::of_entries(entries, spec.sync_all_custom_resources == Some(true))?;
        let mut selection = selection.narrowed(Narrowing {
            namespaces: spec.namespaces,
            label_selector: spec.label_selector,
        })?;
        selection.keep_reason = keep_reason;
        Ok(selection)
    }
}
