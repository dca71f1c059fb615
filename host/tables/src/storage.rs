//! Volumes, their classes and drivers, and devices.

use crate::column::{Definition, age, computed, flag, length, name, path, path_or};
use crate::field::Field;
use crate::format::{NONE, UNSET, commas, or};

pub fn columns(group: &str, kind: &str) -> Option<Vec<Definition>> {
    let phase = computed("Status", |volume| {
        or(if volume.is_deleted() { "Terminating" } else { "" }, volume.str("status.phase"))
    });
    let class = computed("StorageClass", |volume| {
        let annotated = annotation(volume, "volume.beta.kubernetes.io/storage-class");
        annotated.unwrap_or(volume.str("spec.storageClassName")).to_owned()
    });
    let attributes = path_or("VolumeAttributesClass", "spec.volumeAttributesClassName", UNSET);
    let mode = path_or("VolumeMode", "spec.volumeMode", UNSET).wide();
    Some(match (group, kind) {
        ("", "PersistentVolume") => vec![
            name(),
            path_or("Capacity", "spec.capacity.storage", "0"),
            computed("Access Modes", |volume| access_modes(volume.at("spec"))),
            path("Reclaim Policy", "spec.persistentVolumeReclaimPolicy"),
            phase,
            computed("Claim", |volume| {
                let claim = volume.get("spec.claimRef");
                claim
                    .map(|claim| format!("{}/{}", claim.str("namespace"), claim.str("name")))
                    .unwrap_or_default()
            }),
            class,
            attributes,
            path("Reason", "status.reason"),
            age(),
            mode,
        ],
        ("", "PersistentVolumeClaim") => vec![
            name(),
            phase,
            path("Volume", "spec.volumeName"),
            computed("Capacity", |claim| {
                when_bound(claim, or(claim.str("status.capacity.storage"), "0"))
            }),
            computed("Access Modes", |claim| when_bound(claim, access_modes(claim.at("status")))),
            class,
            attributes,
            age(),
            mode,
        ],
        ("storage.k8s.io", "StorageClass") => vec![
            computed("Name", class_name).formatted_as_name(),
            path("Provisioner", "provisioner"),
            path_or("ReclaimPolicy", "reclaimPolicy", "Delete"),
            path_or("VolumeBindingMode", "volumeBindingMode", "Immediate"),
            flag("AllowVolumeExpansion", "allowVolumeExpansion").typed("string"),
            age(),
        ],
        ("storage.k8s.io", "CSIDriver") => vec![
            name(),
            flag("AttachRequired", "spec.attachRequired"),
            flag("PodInfoOnMount", "spec.podInfoOnMount"),
            flag("StorageCapacity", "spec.storageCapacity"),
            computed("TokenRequests", |driver| match driver.len("spec.tokenRequests") {
                0 => UNSET.into(),
                _ => commas(driver.each("spec.tokenRequests", "audience")),
            }),
            flag("RequiresRepublish", "spec.requiresRepublish"),
            computed("Modes", |driver| {
                or(commas(driver.each("spec.volumeLifecycleModes", "")), NONE)
            }),
            age(),
        ],
        ("storage.k8s.io", "CSINode") => vec![name(), length("Drivers", "spec.drivers"), age()],
        ("storage.k8s.io", "VolumeAttachment") => vec![
            name(),
            path("Attacher", "spec.attacher").formatted_as_name(),
            path("PV", "spec.source.persistentVolumeName"),
            path("Node", "spec.nodeName"),
            flag("Attached", "status.attached"),
            age(),
        ],
        ("storage.k8s.io", "VolumeAttributesClass") => {
            vec![name(), path("DriverName", "driverName"), age()]
        }
        ("resource.k8s.io", "DeviceClass" | "ResourceClaimTemplate") => vec![name(), age()],
        ("resource.k8s.io", "ResourceClaim") => vec![name(), computed("State", claim_state), age()],
        ("resource.k8s.io", "ResourceSlice") => vec![
            name(),
            path("Node", "spec.nodeName"),
            path("Driver", "spec.driver"),
            path("Pool", "spec.pool.name"),
            age(),
        ],
        _ => return None,
    })
}

fn annotation<'a>(object: Field<'a>, key: &str) -> Option<&'a str> {
    object.value["metadata"]["annotations"][key].as_str()
}

fn when_bound(claim: Field<'_>, text: String) -> String {
    if claim.str("spec.volumeName").is_empty() { String::new() } else { text }
}

fn access_modes(holder: Field<'_>) -> String {
    const MODES: [(&str, &str); 4] = [
        ("ReadWriteOnce", "RWO"),
        ("ReadOnlyMany", "ROX"),
        ("ReadWriteMany", "RWX"),
        ("ReadWriteOncePod", "RWOP"),
    ];
    let held = MODES
        .into_iter()
        .filter(|(mode, _)| holder.each("accessModes", "").any(|held| held == *mode));
    commas(held.map(|(_, short)| short))
}

fn class_name(class: Field<'_>) -> String {
    let is_default = [
        "storageclass.kubernetes.io/is-default-class",
        "storageclass.beta.kubernetes.io/is-default-class",
    ]
    .into_iter()
    .any(|key| annotation(class, key) == Some("true"));
    format!("{}{}", class.str("metadata.name"), if is_default { " (default)" } else { "" })
}

fn claim_state(claim: Field<'_>) -> String {
    let allocated = claim.has("status.allocation");
    let states = [
        ("deleted", claim.is_deleted()),
        ("allocated", allocated),
        ("reserved", claim.len("status.reservedFor") > 0),
    ];
    or(commas(states.into_iter().filter(|(_, holds)| *holds).map(|(state, _)| state)), "pending")
}
