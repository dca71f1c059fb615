//! The interpreter plugins and the hub's customizations at one moment, and which of them know which kind.

use std::collections::HashMap;
use std::sync::Arc;

use moorline_core::resource::ResourceInfo;
use moorline_hub::name_of;
use moorline_rules::kinds::is_interpretable;
use moorline_sandbox::wit::interpretation::{Kind, Operations};
use moorline_sandbox::{Interpreter, World};
use moorline_store::plugins::{Chain, Link};
use parking_lot::Mutex;
use serde_json::Value;

use super::answer_cache::AnswerCache;
use super::kind_plugins::{KindPlugins, failure};

type Known = Arc<tokio::sync::Mutex<Option<Option<Arc<KindPlugins>>>>>;

#[derive(Default)]
pub struct Interpreters {
    links: Vec<Arc<Link>>,
    customizations: Vec<Arc<Value>>,
    /// The hub has yet to say which customizations it has.
    is_pending: bool,
    /// By API version and kind.
    kinds: Mutex<HashMap<(String, String), Known>>,
    cache: Arc<Mutex<AnswerCache>>,
}

impl Interpreters {
    /// Itself, with all that it has learnt, if the plugins are the same.
    pub fn with_chain(self: &Arc<Self>, chain: &Chain) -> Arc<Self> {
        if chain.of(World::Interpreter).map(Arc::as_ptr).eq(self.links.iter().map(Arc::as_ptr)) {
            return self.clone();
        }
        Arc::new(Self {
            links: chain.of(World::Interpreter).cloned().collect(),
            customizations: self.customizations.clone(),
            is_pending: self.is_pending,
            ..Self::default()
        })
    }

    /// Itself, if they say the same. None stands for those that have not been read.
    pub fn with_customizations(self: &Arc<Self>, read: Option<Vec<Arc<Value>>>) -> Arc<Self> {
        let is_pending = read.is_none();
        let customizations = read.unwrap_or_default();
        let is_same = |(one, other): (&Arc<Value>, &Arc<Value>)| {
            Arc::ptr_eq(one, other)
                || (one["spec"] == other["spec"] && name_of(one) == name_of(other))
        };
        if (is_pending, customizations.len()) == (self.is_pending, self.customizations.len())
            && customizations.iter().zip(&self.customizations).all(is_same)
        {
            return self.clone();
        }
        Arc::new(Self { links: self.links.clone(), customizations, is_pending, ..Self::default() })
    }

    pub fn is_empty(&self) -> bool {
        !self.is_pending && !self.has_any()
    }

    pub fn has_any(&self) -> bool {
        !self.links.is_empty() || !self.customizations.is_empty()
    }

    pub fn customizations(&self) -> &[Arc<Value>] {
        &self.customizations
    }

    /// None if no plugin knows the kind.
    pub(super) async fn of(&self, info: ResourceInfo) -> Option<Arc<KindPlugins>> {
        if !is_interpretable(&info.id.group, &info.kind) {
            return None;
        }
        let api_version = info.id.api_version();
        let known =
            self.kinds.lock().entry((api_version.clone(), info.kind.clone())).or_default().clone();
        let mut known = known.lock().await;
        if let Some(plugins) =
            known.as_ref().filter(|it| !it.as_ref().is_some_and(|it| it.is_expired()))
        {
            return plugins.clone();
        }
        let targeting: Vec<_> = (self.customizations.iter())
            .filter(|it| {
                it["spec"]["target"]["apiVersion"] == api_version
                    && it["spec"]["target"]["kind"] == info.kind
            })
            .collect();
        let customizations = targeting.iter().map(|it| it.to_string().into()).collect();
        let kind = Kind { api_version, name: info.kind.clone(), customizations };
        let offers = match (self.offers(&info, &kind).await, targeting.first()) {
            (Ok(offers), Some(unused)) if offers.is_empty() => Err(format!(
                "no interpreter runs the ResourceInterpreterCustomization `{}`; see to the plugin `lua`, or delete that",
                name_of(unused).1
            )),
            (offers, _) => offers,
        };
        let is_known = !offers.as_ref().is_ok_and(Vec::is_empty);
        known
            .insert(is_known.then(|| KindPlugins::new(kind, offers, self.cache.clone()).into()))
            .clone()
    }

    async fn offers(
        &self,
        info: &ResourceInfo,
        kind: &Kind,
    ) -> Result<Vec<(Operations, Arc<Link>)>, String> {
        if self.is_pending {
            return Err("the hub's ResourceInterpreterCustomizations have not been read yet".into());
        }
        let mut offers = Vec::new();
        for link in self.links.iter().filter(|link| link.covers_type(info)) {
            let plugin = link.plugin::<Interpreter>();
            let plugin = plugin
                .map_err(|why| format!("the interpreter `{}` cannot run: {why}", link.name))?;
            let offered = plugin.operations(kind).await;
            link.note_call(offered.is_ok());
            let offered = offered.map_err(|error| failure(link, kind, "read its kind", &error))?;
            offers.extend((offered != Operations::empty()).then(|| (offered, link.clone())));
        }
        Ok(offers)
    }
}
