//! Follows the policies, and whichever types they and the store name, and makes snapshots of them.

use moorline_client::cache::StaleReason;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use moorline_core::resource::{ResourceType, group_of, is_built_in_group, short_names_of};
use moorline_hub::{Following, Hub, Selector, View, uid_of};
use moorline_rules::bundle::{self, Bundle};
use moorline_rules::kinds::{Interpreter, KindPaths};
use moorline_rules::overrides::Override;
use moorline_rules::policy::Policy;
use moorline_rules::taint_policy::{self, TaintPolicy};
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::kinds::Type;
use crate::policies;
use crate::snapshot::{MAX_TYPES, Snapshot, TypeCache};
use crate::unsupported::Unsupported;

const MAX_CATCH_UP: Duration = Duration::from_secs(15);

pub struct Reader {
    hub: Hub,
    wake: Arc<Notify>,
    kinds: Vec<KindPaths>,
    policies: [Following; 4],
    bundles: Following,
    taint_policies: Following,
    unsupported: Unsupported,
    followed: BTreeMap<Type, Followed>,
    /// The templates may be newer than the policies.
    is_ahead: bool,
}

struct Followed {
    objects: Following,
    /// For a custom kind, once its plural is known: the CRD's name, and the CRD.
    crd: Option<(String, Following)>,
    type_cache: Option<Arc<TypeCache>>,
}

impl Reader {
    pub fn new(hub: Hub, wake: Arc<Notify>, kinds: Vec<KindPaths>) -> Self {
        let policies = policies::infos().map(|info| hub.follow(Selector::all(&info.id), &wake));
        Self {
            bundles: hub.follow(Selector::all(&policies::bundles().id), &wake),
            taint_policies: hub
                .follow(Selector::of_kind(taint_policy::API_VERSION, taint_policy::KIND), &wake),
            unsupported: Unsupported::new(&hub, &wake),
            hub,
            wake,
            kinds,
            policies,
            followed: BTreeMap::new(),
            is_ahead: false,
        }
    }

    /// Fills in the templates and policies. `also` reads any other view at the same moment.
    pub async fn read(
        &mut self,
        snapshot: &mut Snapshot,
        in_store: BTreeSet<Type>,
        also: impl FnOnce(),
    ) {
        snapshot.own_namespace = self.hub.namespace().into();
        snapshot.source = self.hub.source();
        self.read_policies(snapshot);
        self.follow(snapshot, in_store);
        let has_news = self.hub.clone().together(|| {
            self.read_policies(snapshot);
            snapshot.absent = self.hub.report().borrow().absent.clone();
            also();
            self.read_templates(snapshot)
        });
        // A folder's views never lag.
        self.is_ahead |= has_news && self.hub.connection().is_some();
        if self.is_ahead && snapshot.stale_reason.is_none() {
            match self.catch_up().await {
                Ok(()) => {
                    self.is_ahead = false;
                    self.read_policies(snapshot);
                }
                Err(stale_reason) => snapshot.stale_reason = Some(stale_reason),
            }
        }
    }

    fn follow(&mut self, snapshot: &mut Snapshot, mut types: BTreeSet<Type>) {
        types.insert(("v1".into(), "Namespace".into()));
        if snapshot.policies.0.values().any(|it| it.policy.spec.priority_class().is_some()) {
            types.insert(crate::kinds::priority_classes());
        }
        snapshot.unfollowed = None;
        let named = snapshot.policies.0.values().flat_map(|it| policies::types_of(&it.policy));
        let named: Vec<_> = named.filter(|key| snapshot.may_be_followed(key)).collect();
        for key in named {
            if types.len() < MAX_TYPES || types.contains(&key) {
                types.insert(key);
            } else {
                snapshot.unfollowed = Some(key.1.into());
            }
        }
        self.followed.retain(|key, _| types.contains(key));
        for key in types {
            let is_custom = !is_built_in_group(group_of(&key.0));
            let followed =
                self.followed.entry(key).or_insert_with_key(|(api_version, kind)| Followed {
                    objects: self.hub.follow(Selector::of_kind(api_version, kind), &self.wake),
                    crd: None,
                    type_cache: None,
                });
            let crd = followed
                .objects
                .view
                .borrow()
                .resource
                .as_ref()
                .filter(|_| is_custom)
                .map(ResourceType::qualified_name);
            if crd.as_ref() != followed.crd.as_ref().map(|(name, _)| name) {
                let crds =
                    ResourceType::new("apiextensions.k8s.io", "v1", "customresourcedefinitions");
                followed.crd = crd.map(|name| {
                    (name.clone(), self.hub.follow(Selector::one(&crds, "", &name), &self.wake))
                });
                followed.type_cache = None;
            }
        }
    }

    fn read_policies(&self, snapshot: &mut Snapshot) {
        let views = self.policies.each_ref().map(|following| following.view.borrow());
        snapshot.stale_reason = views.iter().find_map(|view| view.stale_reason.clone());
        let bundles = self.bundles.view.borrow();
        let stale_reason =
            bundles.stale_reason.clone().filter(|_| bundles.is_pending() || self.has_bundles());
        snapshot.stale_reason = snapshot.stale_reason.take().or(stale_reason);
        match self.unsupported.read(&self.kinds) {
            Some(refusals) => snapshot.refusals = refusals,
            None => _ = snapshot.stale_reason.get_or_insert(StaleReason::Unread),
        }
        let (customizations, stale_reason) = self.unsupported.customizations(&self.hub);
        snapshot.interpreters = snapshot.interpreters.with_customizations(customizations);
        snapshot.stale_reason = snapshot.stale_reason.take().or(stale_reason);
        snapshot.taint_policies = self.read_taint_policies();
        let objects = |range: std::ops::Range<usize>| {
            views[range].iter().flat_map(|view| view.objects.iter())
        };
        let source = self.hub.source();
        let parse = |object: &serde_json::Value| match object["kind"] == bundle::KIND {
            true => Bundle::parse(object, source),
            false => Policy { source, ..Policy::parse(object) },
        };
        let names = bundles
            .objects
            .keys()
            .map(|(_, name)| (Default::default(), bundle::policy_name(name).into()));
        let names: Vec<_> = names.collect();
        let all = objects(0..2).chain(names.iter().zip(bundles.objects.values()));
        snapshot.policies = Arc::new(snapshot.policies.next(all, parse));
        snapshot.overrides = Arc::new(snapshot.overrides.next(objects(2..4), Override::parse));
    }

    fn read_taint_policies(&self) -> crate::snapshot::TaintPolicies {
        let view = self.taint_policies.view.borrow();
        let is_served = self
            .hub
            .version(&Selector::of_kind(taint_policy::API_VERSION, taint_policy::KIND))
            .is_ok();
        let is_unknown = view.is_pending() || is_served || !view.objects.is_empty();
        crate::snapshot::TaintPolicies {
            all: view.objects.values().map(|object| TaintPolicy::parse(object)).collect(),
            stale_reason: view.stale_reason.clone().filter(|_| is_unknown),
        }
    }

    /// A cluster need not have their CRD.
    fn has_bundles(&self) -> bool {
        self.hub.version(&Selector::all(&policies::bundles().id)).is_ok()
    }

    /// Returns whether any has changed.
    fn read_templates(&mut self, snapshot: &mut Snapshot) -> bool {
        let mut has_news = false;
        let type_caches = self.followed.iter_mut().map(|(key, followed)| {
            let is_changed = |following: &Following| following.view.has_changed().unwrap_or(true);
            if is_changed(&followed.objects)
                || followed.crd.as_ref().is_some_and(|(_, crd)| is_changed(crd))
            {
                followed.type_cache = None;
            }
            let type_cache = followed.type_cache.take().unwrap_or_else(|| {
                has_news = true;
                Arc::new(followed.cache_type(key, &self.kinds))
            });
            (key.clone(), followed.type_cache.insert(type_cache).clone())
        });
        snapshot.type_caches = type_caches.collect();
        has_news
    }

    /// Waits until the views have every policy that the hub has now, or says why that is not sure.
    ///
    /// Each type has its own watch, so a template could overtake the suspension or override that was written before it.
    async fn catch_up(&self) -> Result<(), StaleReason> {
        let bundles = self.has_bundles().then(|| (policies::bundles(), &self.bundles));
        let waits = policies::infos().into_iter().zip(&self.policies).chain(bundles).map(
            async |(info, following)| {
                let present = self.hub.generations(&info.id).await?;
                let has_all = |view: &View| {
                    present.iter().all(|(name, (uid, generation))| {
                        let held = view.objects.get(name).filter(|held| uid_of(held) == uid);
                        held.map_or_else(
                            || view.confirms_deletion(uid),
                            |held| held["metadata"]["generation"].as_u64() >= Some(*generation),
                        )
                    })
                };
                let mut view = following.view.clone();
                let view = view.wait_for(|view| view.stale_reason.is_some() || has_all(view)).await;
                view.ok().and_then(|view| view.stale_reason.clone()).map_or(Ok(()), Err)
            },
        );
        match timeout(MAX_CATCH_UP, try_join_all(waits)).await {
            Ok(outcome) => outcome.map(drop),
            Err(_) => Err(StaleReason::Unavailable(format!(
                "the hub's latest policies were not received within {MAX_CATCH_UP:?}"
            ))),
        }
    }
}

impl Followed {
    fn cache_type(&mut self, (api_version, kind): &Type, kinds: &[KindPaths]) -> TypeCache {
        let group = group_of(api_version);
        let view = self.objects.view.borrow_and_update();
        let crd = self.crd.as_mut().map(|(_, crd)| crd.view.borrow_and_update());
        let configured = kinds.iter().find(|paths| paths.group == group && paths.kind == *kind);
        let definition = crd.as_ref().and_then(|crd| crd.objects.values().next());
        let awaits_crd = !is_built_in_group(group)
            && view.is_read()
            && crd.as_ref().is_none_or(|crd| crd.is_pending());
        // Only its CRD says whether a custom kind has replicas to divide.
        let crd_stale_reason =
            crd.as_ref().filter(|crd| !crd.is_read()).and_then(|crd| crd.stale_reason.clone());
        TypeCache {
            objects: if crd_stale_reason.is_some() {
                BTreeMap::new()
            } else {
                view.objects.clone()
            },
            is_pending: view.is_pending() || awaits_crd,
            stale_reason: view.stale_reason.clone().or(crd_stale_reason),
            plural: view.resource.as_ref().map_or_else(
                || moorline_core::resource::usual_plural(kind),
                |resource| resource.plural.clone(),
            ),
            short_names: definition.map(|crd| short_names_of(crd)).unwrap_or_default(),
            interpreter: Arc::new(Interpreter::new(definition.map(|crd| &**crd), configured)),
        }
    }
}
