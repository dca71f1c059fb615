//! The kinds that run pods or feed them.

use crate::column::{Definition, age, computed, count, length, name, path, path_or};
use crate::elapsed::elapsed;
use crate::field::Field;
use crate::format::{NONE, commas, labels, or, qualified, selector};

pub fn columns(group: &str, kind: &str) -> Option<Vec<Definition>> {
    let [containers, images] = template("spec.template").map(Definition::wide);
    let selects =
        |path| computed("Selector", move |object| or(selector(object.at(path)), NONE)).wide();
    let ready = computed("Ready", |set| {
        format!("{}/{}", set.count("status.readyReplicas"), set.count("spec.replicas"))
    });
    let replicas = |selects| {
        vec![
            name(),
            count("Desired", "spec.replicas"),
            count("Current", "status.replicas"),
            count("Ready", "status.readyReplicas"),
            age(),
            containers.clone(),
            images.clone(),
            selects,
        ]
    };
    Some(match (group, kind) {
        ("", "ConfigMap") => {
            vec![name(), computed("Data", |map| map.len("data") + map.len("binaryData")), age()]
        }
        ("", "Secret") => {
            vec![name(), path("Type", "type"), length("Data", "data").typed("string"), age()]
        }
        ("", "PodTemplate") => {
            let [containers, images] = template("template");
            vec![
                name(),
                containers,
                images,
                computed("Pod Labels", |pods| labels(pods.at("template.metadata.labels"))),
            ]
        }
        ("", "ReplicationController") => {
            replicas(computed("Selector", |set| labels(set.at("spec.selector"))).wide())
        }
        ("apps", "ReplicaSet") => replicas(selects("spec.selector")),
        ("apps", "StatefulSet") => vec![name(), ready, age(), containers, images],
        ("apps", "Deployment") => vec![
            name(),
            ready,
            count("Up-to-date", "status.updatedReplicas").typed("string"),
            count("Available", "status.availableReplicas").typed("string"),
            age(),
            containers,
            images,
            selects("spec.selector"),
        ],
        ("apps", "DaemonSet") => vec![
            name(),
            count("Desired", "status.desiredNumberScheduled"),
            count("Current", "status.currentNumberScheduled"),
            count("Ready", "status.numberReady"),
            count("Up-to-date", "status.updatedNumberScheduled"),
            count("Available", "status.numberAvailable"),
            computed("Node Selector", |set| labels(set.at("spec.template.spec.nodeSelector"))),
            age(),
            containers,
            images,
            selects("spec.selector"),
        ],
        ("apps", "ControllerRevision") => vec![
            name(),
            computed("Controller", controller),
            computed("Revision", |revision| {
                revision.value["revision"].as_i64().unwrap_or_default()
            }),
            age(),
        ],
        ("batch", "Job") => vec![
            name(),
            computed("Status", job_status),
            computed("Completions", completions),
            computed("Duration", job_duration),
            age(),
            containers,
            images,
            selects("spec.selector"),
        ],
        ("batch", "CronJob") => {
            let [containers, images] =
                template("spec.jobTemplate.spec.template").map(Definition::wide);
            vec![
                name(),
                path("Schedule", "spec.schedule"),
                path_or("Timezone", "spec.timeZone", NONE),
                computed("Suspend", |job| if job.flag("spec.suspend") { "True" } else { "False" })
                    .typed("boolean"),
                length("Active", "status.active"),
                computed("Last Schedule", |job| {
                    job.since("status.lastScheduleTime").unwrap_or(NONE.into())
                }),
                age(),
                containers,
                images,
                selects("spec.jobTemplate.spec.selector"),
            ]
        }
        ("policy", "PodDisruptionBudget") => vec![
            name(),
            path_or("Min Available", "spec.minAvailable", "N/A"),
            path_or("Max Unavailable", "spec.maxUnavailable", "N/A"),
            count("Allowed Disruptions", "status.disruptionsAllowed"),
            age(),
        ],
        _ => return None,
    })
}

fn template(path: &'static str) -> [Definition; 2] {
    [("Containers", "name"), ("Images", "image")].map(|(title, key)| {
        computed(title, move |object| commas(object.at(path).each("spec.containers", key)))
    })
}

fn controller(object: Field<'_>) -> String {
    let Some(owner) =
        object.items("metadata.ownerReferences").find(|owner| owner.flag("controller"))
    else {
        return NONE.into();
    };
    let (group, _) = owner.str("apiVersion").split_once('/').unwrap_or_default();
    format!("{}/{}", qualified(owner.str("kind"), group).to_lowercase(), owner.str("name"))
}

fn job_status(job: Field<'_>) -> &'static str {
    let first = |conditions: &[&'static str]| {
        conditions.iter().copied().find(|condition| job.is(condition))
    };
    first(&["Complete", "Failed"])
        .or(job.is_deleted().then_some("Terminating"))
        .or(first(&["Suspended", "FailureTarget", "SuccessCriteriaMet"]))
        .unwrap_or("Running")
}

fn completions(job: Field<'_>) -> String {
    let done = job.count("status.succeeded");
    match (job.text("spec.completions"), job.count("spec.parallelism")) {
        (Some(wanted), _) => format!("{done}/{wanted}"),
        (None, parallelism @ 2..) => format!("{done}/1 of {parallelism}"),
        (None, _) => format!("{done}/1"),
    }
}

fn job_duration(job: Field<'_>) -> String {
    let end = job.time("status.completionTime").unwrap_or(job.now);
    job.time("status.startTime").map(|start| elapsed(start, end)).unwrap_or_default()
}
