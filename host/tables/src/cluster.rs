//! Nodes, namespaces, and the kinds that govern a cluster: access, admission, quotas and priorities.

use serde_json::Value;

use crate::column::{Definition, age, computed, count, flag, length, name, path, path_or};
use crate::elapsed::duration;
use crate::field::Field;
use crate::format::{NONE, UNKNOWN, UNSET, commas, join, or, sorted};

pub fn columns(group: &str, kind: &str) -> Option<Vec<Definition>> {
    Some(match (group, kind) {
        ("", "Namespace") => vec![name(), path("Status", "status.phase"), age()],
        ("", "Node") => vec![
            name(),
            computed("Status", node_status),
            computed("Roles", roles),
            age(),
            path("Version", "status.nodeInfo.kubeletVersion"),
            address("Internal-IP", "InternalIP"),
            address("External-IP", "ExternalIP"),
            path_or("OS-Image", "status.nodeInfo.osImage", UNKNOWN).wide(),
            path_or("Kernel-Version", "status.nodeInfo.kernelVersion", UNKNOWN).wide(),
            path_or("Container-Runtime", "status.nodeInfo.containerRuntimeVersion", UNKNOWN).wide(),
        ],
        ("", "ComponentStatus") => vec![
            name(),
            computed("Status", |component| match health(component, "status").as_str() {
                "" => "Unknown",
                "True" => "Healthy",
                _ => "Unhealthy",
            }),
            computed("Message", |component| health(component, "message")),
            computed("Error", |component| health(component, "error")),
        ],
        ("", "ResourceQuota") => vec![name(), quota("Request", false), quota("Limit", true), age()],
        ("", "ServiceAccount") => vec![name(), length("Secrets", "secrets").typed("string"), age()],
        ("rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding") => vec![
            name(),
            computed("Role", |binding| {
                format!("{}/{}", binding.str("roleRef.kind"), binding.str("roleRef.name"))
            }),
            age(),
            subjects("Users", "User"),
            subjects("Groups", "Group"),
            subjects("ServiceAccounts", "ServiceAccount"),
        ],
        ("certificates.k8s.io", "CertificateSigningRequest") => vec![
            name(),
            age(),
            path_or("SignerName", "spec.signerName", NONE),
            path("Requestor", "spec.username"),
            computed("RequestedDuration", |request| {
                request
                    .get("spec.expirationSeconds")
                    .map_or(NONE.into(), |seconds| duration(seconds.count("")))
            }),
            computed("Condition", signing_state),
        ],
        (
            "admissionregistration.k8s.io",
            "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration",
        ) => {
            vec![name(), length("Webhooks", "webhooks"), age()]
        }
        ("admissionregistration.k8s.io", "ValidatingAdmissionPolicy") => vec![
            name(),
            length("Validations", "spec.validations"),
            computed("ParamKind", |policy| {
                let kind = policy.get("spec.paramKind");
                kind.map_or(UNSET.into(), |kind| {
                    format!("{}/{}", kind.str("apiVersion"), kind.str("kind"))
                })
            }),
            age(),
        ],
        ("admissionregistration.k8s.io", "ValidatingAdmissionPolicyBinding") => {
            vec![
                name(),
                path("PolicyName", "spec.policyName"),
                computed("ParamRef", parameters),
                age(),
            ]
        }
        ("apiregistration.k8s.io", "APIService") => vec![
            name(),
            computed("Service", |api| {
                let service = api.get("spec.service");
                service.map_or("Local".into(), |service| {
                    format!("{}/{}", service.str("namespace"), service.str("name"))
                })
            }),
            computed("Available", availability),
            age(),
        ],
        ("scheduling.k8s.io", "PriorityClass") => vec![
            name(),
            count("Value", "value"),
            flag("Global-Default", "globalDefault"),
            age(),
            path("PreemptionPolicy", "preemptionPolicy"),
        ],
        ("coordination.k8s.io", "Lease") => {
            vec![name(), path("Holder", "spec.holderIdentity"), age()]
        }
        ("node.k8s.io", "RuntimeClass") => vec![name(), path("Handler", "handler"), age()],
        ("flowcontrol.apiserver.k8s.io", "FlowSchema") => vec![
            name(),
            path("PriorityLevel", "spec.priorityLevelConfiguration.name"),
            count("MatchingPrecedence", "spec.matchingPrecedence").typed("string"),
            path_or("DistinguisherMethod", "spec.distinguisherMethod.type", NONE),
            age(),
            computed("MissingPL", |schema| {
                schema.condition("Dangling").map_or("?", |it| it.str("status")).to_owned()
            }),
        ],
        ("flowcontrol.apiserver.k8s.io", "PriorityLevelConfiguration") => vec![
            name(),
            path("Type", "spec.type"),
            limit("NominalConcurrencyShares", "nominalConcurrencyShares"),
            limit("Queues", "limitResponse.queuing.queues"),
            limit("HandSize", "limitResponse.queuing.handSize"),
            limit("QueueLengthLimit", "limitResponse.queuing.queueLengthLimit"),
            age(),
        ],
        _ => return None,
    })
}

fn node_status(node: Field<'_>) -> String {
    let state = node
        .condition("Ready")
        .map_or("Unknown", |_| if node.is("Ready") { "Ready" } else { "NotReady" });
    format!("{state}{}", if node.flag("spec.unschedulable") { ",SchedulingDisabled" } else { "" })
}

fn roles(node: Field<'_>) -> String {
    let roles = node.pairs("metadata.labels").into_iter().filter_map(|(key, value)| {
        key.strip_prefix("node-role.kubernetes.io/")
            .or((key == "kubernetes.io/role").then_some(value))
    });
    or(commas(sorted(roles.filter(|role| !role.is_empty()))), NONE)
}

fn address(title: &str, kind: &'static str) -> Definition {
    computed(title, move |node| {
        let found = node.items("status.addresses").find(|address| address.str("type") == kind);
        found.map_or(NONE, |address| address.str("address")).to_owned()
    })
    .wide()
}

fn health(component: Field<'_>, key: &str) -> String {
    let condition =
        component.items("conditions").find(|condition| condition.str("type") == "Healthy");
    condition.map_or("", |condition| condition.str(key)).to_owned()
}

fn quota(title: &str, of_limits: bool) -> Definition {
    computed(title, move |quota| {
        let hard = quota
            .pairs("status.hard")
            .into_iter()
            .filter(|(key, _)| key.starts_with("limits.") == of_limits);
        let used = |key: &str| quota.value["status"]["used"][key].as_str().unwrap_or("0");
        join(hard.map(|(key, most)| format!("{key}: {}/{most}", used(key))), ", ")
    })
}

fn subjects(title: &str, kind: &'static str) -> Definition {
    let describe = move |subject: Field<'_>| match kind {
        "ServiceAccount" => format!("{}/{}", subject.str("namespace"), subject.str("name")),
        _ => subject.str("name").to_owned(),
    };
    computed(title, move |binding| {
        join(
            binding.items("subjects").filter(|subject| subject.str("kind") == kind).map(describe),
            ", ",
        )
    })
    .wide()
}

fn signing_state(request: Field<'_>) -> String {
    let noted = |condition| request.condition(condition).map(|_| condition);
    let decision = noted("Denied").or(noted("Approved")).or(Some("Pending"));
    let issued = request.first(&["status.certificate"]).map(|_| "Issued");
    commas([decision, noted("Failed"), issued].into_iter().flatten())
}

fn parameters(binding: Field<'_>) -> String {
    let target = binding.at("spec.paramRef");
    match (target.first(&["name"]), target.get("selector")) {
        (Some(name), _) => format!("{}/{name}", or(target.str("namespace"), "*")),
        (None, Some(labels)) => as_go_prints(labels),
        (None, None) => UNSET.into(),
    }
}

/// In this one column an API server prints a selector as Go source, and not in selector syntax.
fn as_go_prints(selector: Field<'_>) -> String {
    let labels =
        selector.pairs("matchLabels").into_iter().map(|(key, value)| format!("{key}: {value},"));
    let expressions = selector.items("matchExpressions").map(|expression| {
        let key = expression.str("key");
        let operator = expression.str("operator");
        let values = expression.each("values", "").collect::<Vec<_>>().join(" ");
        format!("LabelSelectorRequirement{{Key:{key},Operator:{operator},Values:[{values}],}},")
    });
    format!(
        "&LabelSelector{{MatchLabels:map[string]string{{{}}},MatchExpressions:[]LabelSelectorRequirement{{{}}},}}",
        labels.collect::<String>(),
        expressions.collect::<String>(),
    )
}

fn availability(api: Field<'_>) -> String {
    match api
        .condition("Available")
        .map(|condition| (condition.str("status"), condition.str("reason")))
    {
        None => "Unknown".into(),
        Some((status @ "True", _) | (status, "")) => status.into(),
        Some((status, reason)) => format!("{status} ({reason})"),
    }
}

fn limit(title: &str, path: &'static str) -> Definition {
    computed(title, move |level| {
        level.at("spec.limited").get(path).map_or(Value::from(NONE), |it| it.value.clone())
    })
}
