//! HorizontalPodAutoscalers. Version 1 has fields for CPU alone and keeps other metrics in annotations.

use serde_json::{Value, json};

use crate::column::{Definition, age, computed, count, name, path_or};
use crate::field::Field;
use crate::format::{NONE, UNKNOWN, UNSET, join, or};

const SHOWN: usize = 2;

pub fn columns(version: &str) -> Vec<Definition> {
    vec![
        name(),
        computed("Reference", |scaler| {
            format!(
                "{}/{}",
                scaler.str("spec.scaleTargetRef.kind"),
                scaler.str("spec.scaleTargetRef.name")
            )
        }),
        computed("Targets", if version == "v1" { old_targets } else { targets }),
        path_or("MinPods", "spec.minReplicas", UNSET),
        count("MaxPods", "spec.maxReplicas").typed("string"),
        count("Replicas", "status.currentReplicas").typed("string"),
        age(),
    ]
}

fn targets(scaler: Field<'_>) -> String {
    let mut statuses = scaler.items("status.currentMetrics");
    let shown =
        scaler.items("spec.metrics").take(SHOWN).map(|metric| target(metric, statuses.next()));
    let shown = or(join(shown, ", "), NONE);
    match scaler.len("spec.metrics").saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} + {more} more..."),
    }
}

fn old_targets(scaler: Field<'_>) -> String {
    let annotated = |name: &str| -> Vec<Value> {
        let text = scaler.value["metadata"]["annotations"]
            [format!("autoscaling.alpha.kubernetes.io/{name}")]
        .as_str();
        serde_json::from_str(text.unwrap_or_default()).unwrap_or_default()
    };
    let cpu = |key: &str, percent: &Value| json!({"type": "Resource", "resource": {"name": "cpu", key: percent}});
    let mut metrics = annotated("metrics");
    let mut statuses = annotated("current-metrics");
    match scaler.get("spec.targetCPUUtilizationPercentage") {
        Some(percent) => metrics.push(cpu("targetAverageUtilization", percent.value)),
        None if metrics.is_empty() => metrics.push(cpu("targetAverageUtilization", &json!(80))),
        None => {}
    }
    if statuses.is_empty() {
        statuses.push(cpu(
            "currentAverageUtilization",
            scaler.at("status.currentCPUUtilizationPercentage").value,
        ));
    }
    targets(Field {
        value: &json!({"spec": {"metrics": metrics}, "status": {"currentMetrics": statuses}}),
        ..scaler
    })
}

/// One metric as `current/target`, in the field names of either version.
fn target(metric: Field<'_>, status: Option<Field<'_>>) -> String {
    let source = match metric.str("type") {
        "External" => "external",
        "Pods" => "pods",
        "Object" => "object",
        "Resource" => "resource",
        "ContainerResource" => "containerResource",
        _ => return "<unknown type>".into(),
    };
    let metric = metric.at(source);
    let status = status.map(|status| status.at(source));
    let any = |field: Field<'_>, paths: &[&str]| paths.iter().find_map(|path| field.text(path));
    let current = |paths: &[&str]| status.and_then(|status| any(status, paths));
    let pair = |current: Option<String>, target: &str| {
        format!("{}/{target}", current.as_deref().unwrap_or(UNKNOWN))
    };
    let average =
        any(metric, &["target.averageValue", "targetAverageValue", "averageValue"]).map(|target| {
            pair(current(&["current.averageValue", "currentAverageValue", "averageValue"]), &target)
        });
    match (source, average) {
        ("pods", average) => average.unwrap_or_default(),
        ("external" | "object", Some(average)) => format!("{average} (avg)"),
        ("external" | "object", None) => {
            let target = any(metric, &["target.value", "targetValue"]).unwrap_or_default();
            pair(current(&["current.value", "currentValue"]), &target)
        }
        (_, Some(average)) => format!("{}: {average}", metric.str("name")),
        (_, None) => {
            let percent = |number| format!("{number}%");
            let target = any(metric, &["target.averageUtilization", "targetAverageUtilization"])
                .map(percent);
            let current =
                current(&["current.averageUtilization", "currentAverageUtilization"]).map(percent);
            format!(
                "{}: {}",
                metric.str("name"),
                pair(current, target.as_deref().unwrap_or("<auto>"))
            )
        }
    }
}
