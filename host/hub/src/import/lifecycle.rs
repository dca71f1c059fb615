//! Makes a lifecycle's `PediaCluster`, and keeps its address and credentials up to date.

use moorline_client::cache::StaleReason;
use moorline_client::error::RequestError;
use std::sync::Arc;

use moorline_core::resource::ResourceType;
use serde::Deserialize;
use serde_json::{Value, json};

use super::ownership::{is_owned_by, owner_among};
use super::report::{ConditionResult, Fault, fault, report, title};
use super::spec::{Address, LifecycleSpec, LifecycleStatus, Reference, Sources};
use super::{Importer, Snapshot, member};
use crate::view::{Selector, is_deleting, name_of};

const FINALIZER: &str = "clusterpedia.io/pediacluster-lifecycle-controller";
const UNDECODABLE: &str = "FailedResolveAndDecodePediaCluster";

/// Why the work on a lifecycle stops short.
enum Interruption {
    /// A view is catching up, which is not worth a status.
    Pending,
    Fault(Fault),
}

impl From<Fault> for Interruption {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl Importer {
    pub(super) async fn reconcile_lifecycle(
        &mut self,
        lifecycle: &Value,
        snapshot: &Snapshot,
    ) -> Result<(), RequestError> {
        if is_deleting(lifecycle) {
            return self.wind_up(lifecycle, FINALIZER, &snapshot.members).await;
        }
        let policy = owner_among(lifecycle, &snapshot.policies);
        let held = snapshot.members.get(&name_of(lifecycle)).map(|held| &**held);
        if policy.is_some_and(is_deleting) {
            return Ok(());
        }
        self.hub.set_finalizer(lifecycle, FINALIZER, true).await?;
        let mut references = Vec::new();
        let verdict: ConditionResult =
            match self.keep_member(lifecycle, policy, held, &mut references).await {
                Ok(()) => Ok("PediaClusterUpdated"),
                Err(Interruption::Fault(fault)) => Err(fault),
                Err(Interruption::Pending) => return Ok(()),
            };
        let verdicts = match held.filter(|held| !is_deleting(held)) {
            Some(held) if is_owned_by(held, lifecycle) => {
                vec![("Created", Ok("PediaClusterCreated")), ("Updating", verdict)]
            }
            Some(_) => vec![("Created", Ok("PediaClusterExisted")), ("Updating", verdict)],
            None => vec![("Created", verdict.and(Ok("PediaClusterCreated")))],
        };
        let status = |conditions| LifecycleStatus { conditions, references };
        report(&self.hub, lifecycle, verdicts, status).await
    }

    async fn keep_member(
        &mut self,
        lifecycle: &Value,
        policy: Option<&Value>,
        held: Option<&Value>,
        found: &mut Vec<Address>,
    ) -> Result<(), Interruption> {
        let orphan = "no policy owns it, so it is left as it is until one selects its source";
        let policy = policy.ok_or_else(|| fault("OrphanLifecycle")(orphan.into()))?;
        let spec = LifecycleSpec::deserialize(&lifecycle["spec"])
            .map_err(|error| fault(UNDECODABLE)(format!("in `spec`: {error}")))?;
        let data = self.gather(&spec, policy, found)?;
        if held.is_some_and(is_deleting) {
            let why = "the earlier PediaCluster is still being deleted; see `moorline status`";
            return Err(Interruption::Fault(fault("WaitDeletion")(why.into())));
        }
        if held.is_none() {
            let is_due = self.reader.is_true("creationCondition", &spec.creation_condition, &data);
            if !is_due.map_err(fault("CreationFailure"))? {
                let why = "`creationCondition` does not give `true` yet";
                return Err(Interruption::Fault(fault("WaitCreationCondition")(why.into())));
            }
        }
        let output = self.reader.render("template", &spec.template, &data);
        let wanted = output
            .and_then(|output| member::decode(&output, lifecycle))
            .map_err(fault(UNDECODABLE))?;
        let name = title(&wanted);
        let patch = held.map(|held| (held, member::patch(held, &wanted)));
        let (outcome, done, failure) = match patch {
            None => (self.hub.create(wanted).await, "made", "CreationFailure"),
            Some((held, Some(patch))) => {
                (self.hub.patch(held, patch).await, "updated", "FailedPatchPediaCluster")
            }
            Some((_, None)) => return Ok(()),
        };
        self.needs_retry |= outcome.is_err();
        outcome.map_err(|error| match error {
            RequestError::Conflict(_) => Interruption::Pending,
            error => Interruption::Fault(fault(failure)(error.to_string())),
        })?;
        tracing::info!(
            "{done} {name} from {}",
            moorline_core::text::printable(&spec.source.to_string())
        );
        Ok(())
    }

    /// The data that the templates see.
    fn gather(
        &mut self,
        spec: &LifecycleSpec,
        policy: &Value,
        found: &mut Vec<Address>,
    ) -> Result<Value, Interruption> {
        // The policy's view saves a watch for each source.
        let shared = Sources::deserialize(&policy["spec"]["source"]).ok().filter(|sources| {
            (&sources.group, &sources.resource) == (&spec.source.group, &spec.source.resource)
        });
        let selector = shared.map_or_else(|| by_name(&spec.source), |sources| sources.selector());
        let source = self.find(&selector, &spec.source, "SourceResourceNotFound")?;
        let mut data = json!({"source": source, "references": {}});
        for reference in &spec.references {
            let address =
                self.locate(reference, &data).map_err(fault("FailedReferenceResourceParse"))?;
            let object = self.find(&by_name(&address), &address, "ReferenceResourceNotFound")?;
            data["references"][&reference.key] = Value::clone(&object);
            found.push(Address::of(&object, &address.group, &address.resource));
        }
        Ok(data)
    }

    fn locate(&mut self, reference: &Reference, data: &Value) -> Result<Address, String> {
        let mut render = |field: &str, text: &str| {
            let field = format!("references.{}.{field}", reference.key);
            let name = self.reader.render(&field, text, data)?.trim().to_owned();
            if !text.is_empty() {
                member::check_name(&name).map_err(|why| format!("`{field}` {why}"))?;
            }
            Ok::<_, String>(name)
        };
        Ok(Address {
            group: reference.group.clone(),
            version: reference.version.clone(),
            resource: reference.resource.clone(),
            namespace: render("namespaceTemplate", &reference.namespace_template)?,
            name: render("nameTemplate", &reference.name_template)?,
        })
    }

    fn find(
        &mut self,
        selector: &Selector,
        address: &Address,
        if_missing: &'static str,
    ) -> Result<Arc<Value>, Interruption> {
        let found =
            self.reader.read(selector, |view| view.get(&address.namespace, &address.name).cloned());
        let found = found.map_err(|why| match why {
            StaleReason::Unread => Interruption::Pending,
            why => Fault::new("WaitDependentResourceSynced", why.to_string()).into(),
        })?;
        found.ok_or_else(|| {
            Interruption::Fault(fault(if_missing)(format!("the hub has no {address}")))
        })
    }
}

fn by_name(address: &Address) -> Selector {
    let resource = ResourceType::new(&address.group, &address.version, &address.resource);
    Selector::one(&resource, &address.namespace, &address.name)
}
