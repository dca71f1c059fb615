//! Services, endpoints, ingresses and addresses.

use crate::column::{Definition, age, computed, name, path, path_or};
use crate::field::Field;
use crate::format::{
    NONE, UNKNOWN, UNSET, abridged, commas, join, labels, or, qualified, selector, sorted,
};

pub fn columns(group: &str, kind: &str) -> Option<Vec<Definition>> {
    Some(match (group, kind) {
        ("", "Service") => vec![
            name(),
            path("Type", "spec.type"),
            path_or("Cluster-IP", "spec.clusterIP", NONE),
            computed("External-IP", external_addresses),
            computed("Port(s)", |service| {
                or(commas(service.items("spec.ports").map(service_port)), NONE)
            }),
            age(),
            computed("Selector", |service| labels(service.at("spec.selector"))).wide(),
        ],
        ("", "Endpoints") => vec![name(), computed("Endpoints", endpoints), age()],
        ("discovery.k8s.io", "EndpointSlice") => vec![
            name(),
            path("AddressType", "addressType"),
            computed("Ports", |slice| {
                let port =
                    |port: Field<'_>| port.text("port").or(port.text("name")).unwrap_or("*".into());
                or(abridged(slice.items("ports").map(port)), UNSET)
            }),
            computed("Endpoints", |slice| {
                or(
                    abridged(
                        slice
                            .items("endpoints")
                            .flat_map(|endpoint| endpoint.each("addresses", "")),
                    ),
                    UNSET,
                )
            }),
            age(),
        ],
        ("networking.k8s.io", "Ingress") => vec![
            name(),
            path_or("Class", "spec.ingressClassName", NONE),
            computed("Hosts", hosts),
            computed("Address", |ingress| commas(balancers(ingress))),
            computed("Ports", |ingress| if ingress.len("spec.tls") > 0 { "80, 443" } else { "80" }),
            age(),
        ],
        ("networking.k8s.io", "IngressClass") => vec![
            name(),
            path("Controller", "spec.controller"),
            computed("Parameters", |class| {
                class.get("spec.parameters").map_or(NONE.into(), |target| {
                    format!(
                        "{}/{}",
                        qualified(target.str("kind"), target.str("apiGroup")),
                        target.str("name")
                    )
                })
            }),
            age(),
        ],
        ("networking.k8s.io", "NetworkPolicy") => {
            vec![
                name(),
                computed("Pod-Selector", |policy| {
                    or(selector(policy.at("spec.podSelector")), NONE)
                }),
                age(),
            ]
        }
        ("networking.k8s.io", "ServiceCIDR") => {
            vec![name(), computed("CIDRs", |range| commas(range.each("spec.cidrs", ""))), age()]
        }
        ("networking.k8s.io", "IPAddress") => vec![name(), computed("ParentRef", parent)],
        _ => return None,
    })
}

fn balancers(object: Field<'_>) -> impl Iterator<Item = &str> {
    sorted(
        object
            .items("status.loadBalancer.ingress")
            .filter_map(|point| point.first(&["ip", "hostname"])),
    )
    .into_iter()
}

fn external_addresses(service: Field<'_>) -> String {
    let listed = service.each("spec.externalIPs", "");
    match service.str("spec.type") {
        "ClusterIP" | "NodePort" => or(commas(listed), NONE),
        "LoadBalancer" => or(commas(balancers(service).chain(listed)), "<pending>"),
        "ExternalName" => service.str("spec.externalName").into(),
        _ => UNKNOWN.into(),
    }
}

fn service_port(port: Field<'_>) -> String {
    match port.count("nodePort") {
        0 => format!("{}/{}", port.count("port"), port.str("protocol")),
        on_node => format!("{}:{on_node}/{}", port.count("port"), port.str("protocol")),
    }
}

fn endpoints(endpoints: Field<'_>) -> String {
    if endpoints.len("subsets") == 0 {
        return NONE.into();
    }
    abridged(endpoints.items("subsets").flat_map(|subset| {
        let ports = subset.items("ports").map(|port| Some(port.count("port")));
        let ports = ports.chain((subset.len("ports") == 0).then_some(None));
        ports.flat_map(move |port| {
            subset.each("addresses", "ip").map(move |address| match port {
                None => address.to_owned(),
                Some(port) if address.contains(':') => format!("[{address}]:{port}"),
                Some(port) => format!("{address}:{port}"),
            })
        })
    }))
}

/// Unlike other abridged lists, this one counts the rules without a host among the "more".
fn hosts(ingress: Field<'_>) -> String {
    let named = ingress.each("spec.rules", "host").enumerate().filter(|(_, host)| !host.is_empty());
    let shown: Vec<_> = named.take(3).collect();
    let text = or(commas(shown.iter().map(|(_, host)| *host)), "*");
    let rules = ingress.len("spec.rules");
    match shown.get(2) {
        Some((third, _)) if third + 1 < rules => format!("{text} + {} more...", rules - 3),
        _ => text,
    }
}

fn parent(address: Field<'_>) -> String {
    address.get("spec.parentRef").map_or(NONE.into(), |parent| {
        let resource = qualified(parent.str("resource"), parent.str("group")).to_lowercase();
        join(
            [Some(resource.as_str()), parent.first(&["namespace"]), Some(parent.str("name"))]
                .into_iter()
                .flatten(),
            "/",
        )
    })
}
