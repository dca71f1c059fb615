//! The field selectors to which Kubernetes gives a meaning other than "the value at this path".
//!
//! An API server selects on Go structs, where a field that JSON leaves out still has its zero value, and a few
//! selectors are not paths at all. kubectl relies on both, for instance to describe a node.

use crate::filter::KeyPart;
use crate::{Condition, Filter, Path, Scope, Segment, Test};

enum Meaning {
    /// The field at this path, which JSON leaves out when it has this value.
    Omitted(&'static str, &'static str),
    /// The first of these fields that is not empty.
    FirstOf(&'static [&'static str]),
}

fn meaning(group: &str, kind: &str, selector: &str) -> Option<Meaning> {
    use Meaning::{FirstOf, Omitted};
    let one_of = |paths: &[&'static str], zero| {
        paths.iter().find(|path| **path == selector).map(|path| Omitted(path, zero))
    };
    match (group, kind, selector) {
        ("", "Pod", "spec.host") => Some(Omitted("spec.nodeName", "")),
        ("", "Pod", "spec.hostNetwork") => Some(Omitted("spec.hostNetwork", "false")),
        ("", "Pod", _) => one_of(
            &[
                "spec.nodeName",
                "spec.serviceAccountName",
                "status.podIP",
                "status.nominatedNodeName",
            ],
            "",
        ),
        ("", "Node", _) => one_of(&["spec.unschedulable"], "false"),
        ("", "Service", _) => one_of(&["spec.clusterIP"], ""),
        ("", "Event", "source") => Some(FirstOf(&["source.component", "reportingComponent"])),
        ("", "Event", "reportingComponent") => Some(FirstOf(&["reportingComponent"])),
        ("", "Event", _) => one_of(
            &[
                "involvedObject.apiVersion",
                "involvedObject.fieldPath",
                "involvedObject.kind",
                "involvedObject.name",
                "involvedObject.namespace",
                "involvedObject.resourceVersion",
                "involvedObject.uid",
                "reason",
                "type",
            ],
            "",
        ),
        ("events.k8s.io", "Event", _) => one_of(
            &[
                "regarding.apiVersion",
                "regarding.fieldPath",
                "regarding.kind",
                "regarding.name",
                "regarding.namespace",
                "regarding.resourceVersion",
                "regarding.uid",
                "reason",
                "reportingController",
                "type",
            ],
            "",
        ),
        ("batch", "Job", "status.successful") => Some(Omitted("status.succeeded", "0")),
        ("resource.k8s.io", "ResourceSlice", _) => one_of(&["spec.nodeName"], ""),
        _ => None,
    }
}

impl Filter {
    /// Gives field selectors the meaning that an API server gives them for this kind, and turns those on a name,
    /// namespace or member into conditions and scopes that storage can look up. Call it once the scopes are final.
    pub fn for_kind(mut self, group: &str, kind: &str) -> Self {
        for condition in std::mem::take(&mut self.conditions) {
            let Condition::Field(path, test) = condition else {
                self.conditions.push(condition);
                continue;
            };
            match (KeyPart::at(&path), test) {
                (Some(KeyPart::Name), Test::In(names)) => {
                    self.conditions.push(Condition::NameIn(names))
                }
                (Some(KeyPart::Namespace), Test::In(names)) => {
                    self.restrict(&[Scope { members: None, namespaces: Some(names) }]);
                }
                (Some(KeyPart::Member), Test::In(names)) => {
                    self.restrict(&[Scope { members: Some(names), namespaces: None }]);
                }
                (_, test) => self.conditions.push(translate(group, kind, path, test)),
            }
        }
        self
    }
}

fn translate(group: &str, kind: &str, path: Path, test: Test) -> Condition {
    let dotted = |text: &str| Path::of_keys(text.split('.'));
    let is_comparison = matches!(test, Test::In(_) | Test::NotIn(_));
    let is_plain = path.0.iter().all(|segment| matches!(segment, Segment::Key(_)));
    match is_plain.then(|| meaning(group, kind, &path.to_string())).flatten() {
        Some(Meaning::FirstOf(paths)) if is_comparison => {
            Condition::FirstField(paths.iter().copied().map(dotted).collect(), test)
        }
        Some(Meaning::Omitted(path, zero)) => match test {
            // These two keep the condition within reach of an index.
            Test::In(values) if values.iter().eq([zero]) => {
                Condition::Field(dotted(path), Test::Missing)
            }
            Test::NotIn(values) if values.iter().eq([zero]) => {
                Condition::Field(dotted(path), Test::Exists)
            }
            Test::In(mut values) if values.contains(zero) => {
                values.insert(String::new());
                Condition::FirstField(vec![dotted(path)], Test::In(values))
            }
            Test::NotIn(mut values) if values.contains(zero) => {
                values.insert(String::new());
                Condition::FirstField(vec![dotted(path)], Test::NotIn(values))
            }
            test => Condition::Field(dotted(path), test),
        },
        _ => Condition::Field(path, test),
    }
}
