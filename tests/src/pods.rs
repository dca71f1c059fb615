//! Realistic pods in bulk: about 7.8 KB each as a member serves them, ten to a ReplicaSet, over 50 namespaces.
//!
//! Pod number `i` is the same in every run.

use std::ops::Range;
use std::thread;

use anyhow::{Result, ensure};
use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::{Api, objects};

pub const NAMESPACES: usize = 50;
pub const REPLICAS: usize = 10;
const WRITERS: usize = 4;

const SERVICES: [&str; 20] = [
    "accounts", "basket", "booking", "coupons", "delivery", "exports", "feeds", "fraud", "images",
    "invoices", "login", "maps", "payments", "quotes", "ratings", "refunds", "routing", "stock",
    "support", "tax",
];
const TEAMS: [&str; 10] =
    ["ash", "beech", "elm", "fir", "hazel", "larch", "maple", "oak", "pine", "yew"];
const TIERS: [&str; 4] = ["frontend", "backend", "cache", "batch"];

/// Creates the pods with these numbers, and their namespaces.
pub fn create(api: &Api, numbers: Range<usize>) -> Result<()> {
    let json = api.with_header("content-type", "application/json");
    for number in 0..NAMESPACES.min(numbers.end.div_ceil(REPLICAS)) {
        let body = json!({"metadata": {"name": namespace(number * REPLICAS)}}).to_string();
        let answer = json.send("POST", "/api/v1/namespaces", body.as_bytes())?;
        ensure!(matches!(answer.status, 201 | 409), "creating a namespace: {}", answer.text());
    }
    let write = |first: usize| {
        numbers.clone().skip(first).step_by(WRITERS).try_for_each(|number| {
            let collection = format!("/api/v1/namespaces/{}/pods", namespace(number));
            let answer = json.send("POST", &collection, pod(number).to_string().as_bytes())?;
            ensure!(answer.status == 201, "creating pod {number}: {}", answer.text());
            if let Some(phase) = phase(number) {
                api.patch(
                    &format!("{}/status", path(number)),
                    &json!({"status": {"phase": phase}}),
                )?;
            }
            Ok(())
        })
    };
    thread::scope(|scope| {
        let writers: Vec<_> = (0..WRITERS).map(|first| scope.spawn(move || write(first))).collect();
        writers
            .into_iter()
            .try_for_each(|writer| writer.join().expect("writers return their errors"))
    })
}

/// `ns-00` to `ns-49`.
pub fn namespace(number: usize) -> String {
    format!("ns-{:02}", number / REPLICAS % NAMESPACES)
}

/// Where a pod is in the API.
pub fn path(number: usize) -> String {
    format!("/api/v1/namespaces/{}/pods/{}", namespace(number), objects::name(&pod(number)))
}

/// With no kubelet a pod stays `Pending`. So that phases select, 9% are made `Running` and 1% `Failed`.
pub fn phase(number: usize) -> Option<&'static str> {
    match random(2, number).random_range(0..100) {
        0 => Some("Failed"),
        1..10 => Some("Running"),
        _ => None,
    }
}

/// The labels `app` (200 values), `team` (10), `tier` (4), `version` and `pod-template-hash` are its ReplicaSet's.
pub fn pod(number: usize) -> Value {
    let mut own = random(0, number);
    let mut set = random(1, number / REPLICAS);
    let app = format!("{}-{}", pick(&mut set, &SERVICES), set.random_range(0..10));
    let team = pick(&mut set, &TEAMS);
    let tier = pick(&mut set, &TIERS);
    let hash = suffix(&mut set, 10);
    let version = format!(
        "{}.{}.{}",
        set.random_range(1..4),
        set.random_range(0..30),
        set.random_range(0..10)
    );
    let namespace = namespace(number);
    let uid = [4, 2, 2, 2, 6].map(|bytes| digits(&mut set, bytes)).join("-");
    let metadata = json!({
        "name": format!("{app}-{hash}-{}{}", suffix(&mut own, 4), number % REPLICAS),
        "namespace": namespace,
        "labels": {"app": app, "team": team, "tier": tier, "version": version, "pod-template-hash": hash},
        "annotations": {
            "checksum/config": digits(&mut set, 32),
            "example.com/revision": digits(&mut set, 20),
            "example.com/request": digits(&mut own, 16),
            "example.com/handbook": format!("https://docs.example.com/{team}/{app}/on-call"),
            "prometheus.io/port": "9102",
            "prometheus.io/scrape": "true",
        },
        "ownerReferences": [{
            "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{app}-{hash}"), "uid": uid,
            "controller": true, "blockOwnerDeletion": true,
        }],
    });
    let image = format!("registry.example.com/{team}/{app}:{version}");
    let spec = json!({
        "containers": [main_container(&mut set, &app, &namespace, &image), sidecar()],
        "nodeName": format!("node-{:03}", own.random_range(0..200)),
        "securityContext": {"fsGroup": 2000, "runAsNonRoot": true, "runAsUser": 2000},
        "serviceAccountName": app,
        "volumes": [
            {"name": "settings", "configMap": {"name": format!("{app}-settings")}},
            {"name": "certs", "secret": {"secretName": format!("{app}-certs")}},
            {"name": "work", "emptyDir": {}},
        ],
    });
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

fn main_container(set: &mut Random, app: &str, namespace: &str, image: &str) -> Value {
    let requests = json!({"cpu": pick(set, &["100m", "250m", "500m"]), "memory": pick(set, &["128Mi", "256Mi", "512Mi"])});
    json!({
        "name": "app",
        "image": image,
        "args": ["--settings=/etc/app/app.toml", "--port=8080", format!("--threads={}", set.random_range(2..33))],
        "env": [
            downward("POD_NAME", "metadata.name"),
            downward("POD_IP", "status.podIP"),
            {"name": "VERBOSITY", "value": pick(set, &["debug", "info", "warn"])},
            {"name": "PGHOST", "value": format!("{app}-pg.{namespace}.svc.cluster.local")},
            {"name": "PGPASSWORD", "valueFrom": {"secretKeyRef": {"name": format!("{app}-pg"), "key": "password"}}},
            {"name": "TRACING_SERVICE_NAME", "value": app},
            {"name": "TRACING_COLLECTOR_ENDPOINT", "value": "http://traces.monitoring:4317"},
        ],
        "ports": [{"name": "http", "containerPort": 8080}, {"name": "metrics", "containerPort": 9102}],
        "resources": {"limits": {"cpu": "2", "memory": "1Gi"}, "requests": requests},
        "livenessProbe": probe("http", "/livez", 20),
        "readinessProbe": probe("http", "/readyz", 3),
        "securityContext": {
            "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true,
        },
        "volumeMounts": [
            {"name": "settings", "mountPath": "/etc/app", "readOnly": true},
            {"name": "work", "mountPath": "/var/app"},
        ],
    })
}

fn sidecar() -> Value {
    json!({
        "name": "mesh",
        "image": "registry.example.com/platform/mesh:2.14.10",
        "env": [downward("POD_NAMESPACE", "metadata.namespace"), {"name": "FORWARD_TO", "value": "localhost:8080"}],
        "ports": [{"name": "mesh", "containerPort": 4143}],
        "resources": {"limits": {"cpu": "400m", "memory": "200Mi"}, "requests": {"cpu": "20m", "memory": "40Mi"}},
        "readinessProbe": probe("mesh", "/ready", 2),
        "volumeMounts": [{"name": "certs", "mountPath": "/etc/certs", "readOnly": true}],
    })
}

fn downward(name: &str, field: &str) -> Value {
    json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": field}}})
}

fn probe(port: &str, path: &str, delay: u32) -> Value {
    json!({"httpGet": {"port": port, "path": path}, "initialDelaySeconds": delay})
}

fn random(stream: u64, number: usize) -> Random {
    Random::seed_from_u64(stream << 48 | number as u64)
}

fn pick<T: Copy>(random: &mut Random, choices: &[T]) -> T {
    choices[random.random_range(0..choices.len())]
}

/// Letters as Kubernetes puts them in generated names.
fn suffix(random: &mut Random, length: usize) -> String {
    (0..length).map(|_| char::from(pick(random, b"bcdfghjklmnpqrstvwxz2456789"))).collect()
}

fn digits(random: &mut Random, bytes: usize) -> String {
    hex::encode((0..bytes).map(|_| random.random()).collect::<Vec<u8>>())
}
