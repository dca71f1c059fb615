//! The CustomResourceDefinitions of a hub, made from the types that read and write their objects.

use moorline_core::resource::{ResourceInfo, group_and_version};
use moorline_hub::import::spec::{self, LifecycleSpec, LifecycleStatus, PolicySpec, PolicyStatus};
use moorline_hub::member_state;
use moorline_hub::members::spec::{
    ClusterSyncResourcesSpec, PediaClusterSpec, cluster_sync_resources,
};
use moorline_propagate::binding::{self, BindingSpec, BindingStatus};
use moorline_propagate::policies;
use moorline_propagate::work::{self, WorkSpec, WorkStatus};
use moorline_rules::bundle::BundleSpec;
use moorline_rules::empty_lists::NARROWING_FIELDS;
use moorline_rules::kinds::{CUSTOMIZATION, CustomizationSpec};
use moorline_rules::overrides::OverrideSpec;
use moorline_rules::policy::PropagationSpec;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

pub fn all() -> Vec<Value> {
    let policies = policies::infos().map(|info| {
        let (description, spec) = match info.kind.ends_with("OverridePolicy") {
            true => ("Changes templates on their way to some members.", schema::<OverrideSpec>()),
            false => ("Says which templates go to which members.", schema::<PropagationSpec>()),
        };
        let status = schema::<policies::PolicyStatus>();
        define(&info, description, keeping_empty_lists(spec), Some(status))
    });
    let bundle = define(
        &policies::bundles(),
        "An application, whose objects are placed and rolled out as one unit.",
        keeping_empty_lists(schema::<BundleSpec>()),
        Some(schema::<policies::PolicyStatus>()),
    );
    let bindings = [true, false].map(|namespaced| {
        define(
            &binding::info(namespaced),
            "Where one template is placed.",
            schema::<BindingSpec>(),
            Some(schema::<BindingStatus>()),
        )
    });
    let work = define(
        &work::info(),
        "What has been released of one template to one member.",
        schema::<WorkSpec>(),
        Some(schema::<WorkStatus>()),
    );
    let of_members = [
        define(
            &member_state::status::info(),
            "A member: a cluster that Moorline mirrors.",
            schema::<PediaClusterSpec>(),
            Some(schema::<member_state::status::Status>()),
        ),
        define(
            &cluster_sync_resources(),
            "Resources to mirror, for the PediaClusters that name it.",
            schema::<ClusterSyncResourcesSpec>(),
            None,
        ),
        define(
            &spec::policies(),
            "Imports members from another system's objects.",
            schema::<PolicySpec>(),
            Some(schema::<PolicyStatus>()),
        ),
        define(
            &spec::lifecycles(),
            "The import of one member.",
            schema::<LifecycleSpec>(),
            Some(schema::<LifecycleStatus>()),
        ),
    ];
    let (group, version) = group_and_version(CUSTOMIZATION.0);
    let customization = define(
        &ResourceInfo { namespaced: false, ..ResourceInfo::usual(group, version, CUSTOMIZATION.1) },
        "Teaches Moorline a kind of template, with Lua scripts.",
        schema::<CustomizationSpec>(),
        None,
    );
    let [_, taint_policies, rebalancers] = policies::other_infos();
    let taint_policy = define(
        &taint_policies,
        "Taints members by their readiness.",
        keeping_empty_lists(schema::<moorline_rules::taint_policy::TaintPolicySpec>()),
        None,
    );
    let rebalancer = define(
        &rebalancers,
        "Has the members of some templates chosen afresh, once.",
        schema::<moorline_propagate::rebalancer::RebalancerSpec>(),
        Some(schema::<moorline_propagate::rebalancer::RebalancerStatus>()),
    );
    of_members
        .into_iter()
        .chain(policies)
        .chain([bundle, customization, taint_policy, rebalancer])
        .chain(bindings)
        .chain([work])
        .collect()
}

/// The API server drops a null unless the field is nullable, and a list that was emptied would then mean "all".
fn keeping_empty_lists(mut schema: Value) -> Value {
    for (key, inner) in schema.as_object_mut().into_iter().flatten() {
        *inner = keeping_empty_lists(inner.take());
        if NARROWING_FIELDS.iter().any(|(field, _)| field == key) {
            inner["nullable"] = true.into();
            if let Some(label) = inner.get_mut("additionalProperties").filter(|it| it.is_object()) {
                label["nullable"] = true.into();
            }
        }
    }
    schema
}

fn define(info: &ResourceInfo, description: &str, spec: Value, status: Option<Value>) -> Value {
    let mut version = json!({"name": info.id.version, "served": true, "storage": true});
    let mut properties = json!({
        "apiVersion": {"type": "string"}, "kind": {"type": "string"}, "metadata": {"type": "object"}, "spec": spec,
    });
    if let Some(status) = status {
        (properties["status"], version["subresources"]) = (status, json!({"status": {}}));
    }
    version["schema"]["openAPIV3Schema"] =
        json!({"description": description, "type": "object", "properties": properties});
    if let Some(columns) = &info.columns {
        let printed = columns.iter().map(|column| {
            json!({"name": column.name, "type": column.r#type, "jsonPath": column.json_path, "priority": column.priority})
        });
        version["additionalPrinterColumns"] = printed.collect();
    }
    let mut crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": info.id.qualified_name()},
        "spec": {
            "group": info.id.group,
            "scope": if info.namespaced { "Namespaced" } else { "Cluster" },
            "names": {"kind": info.kind, "listKind": format!("{}List", info.kind), "plural": info.id.plural, "singular": info.singular},
            "versions": [version],
        },
    });
    if !info.short_names.is_empty() {
        crd["spec"]["names"]["shortNames"] = json!(info.short_names);
    }
    crd
}

fn schema<T: JsonSchema>() -> Value {
    let mut settings = SchemaSettings::openapi3().with_transform(RecursiveTransform(structural));
    (settings.inline_subschemas, settings.meta_schema) = (true, None);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

fn structural(schema: &mut Schema) {
    schema.remove("title");
    // The API server would fill these in, and an object would never equal what was written.
    schema.remove("default");
    // Kubernetes forbids this beside `properties`, and deals with unknown fields itself.
    if schema.get("additionalProperties") == Some(&Value::Bool(false)) {
        schema.remove("additionalProperties");
    }
}
