//! The fields of an override policy, and what makes them valid.

use std::collections::BTreeMap;

use json_patch::jsonptr::Pointer;
use serde_json::Value;

use crate::selector::{ClusterAffinity, ResourceSelector};
use crate::shape::{Faults, api_types, api_words, each, free_form, is_default};

api_types! {
    /// How templates are changed on their way to members.
    pub struct OverrideSpec {
        /// The templates. Without selectors, all in the policy's scope.
        pub resource_selectors: Vec<ResourceSelector>,
        /// The changes, made in order.
        pub override_rules: Vec<Rule>,
        /// The older form of one rule's targetCluster.
        pub target_cluster: Option<ClusterAffinity>,
        /// The older form of one rule's overriders.
        pub overriders: Overriders,
    }

    /// Changes for some members.
    pub struct Rule {
        /// The members. Without it, all.
        pub target_cluster: Option<ClusterAffinity>,
        /// The changes.
        pub overriders: Overriders,
    }

    /// Changes, made in this order: image, command, args, labels, annotations, field, plaintext.
    pub struct Overriders {
        /// Changes to a part of the containers' images.
        pub image_overrider: Vec<ImageOverrider>,
        /// Changes to a container's command.
        pub command_overrider: Vec<WordsOverrider>,
        /// Changes to a container's arguments.
        pub args_overrider: Vec<WordsOverrider>,
        /// Changes to the object's labels.
        pub labels_overrider: Vec<MapOverrider>,
        /// Changes to the object's annotations.
        pub annotations_overrider: Vec<MapOverrider>,
        /// Changes within a string that holds JSON or YAML.
        pub field_overrider: Vec<FieldOverrider>,
        /// Changes to any field, as a JSON Patch.
        pub plaintext: Vec<PlaintextOverrider>,
    }

    /// Changes one part of an image's name.
    pub struct ImageOverrider {
        /// The one image to change. Without it, that of every container and init container.
        pub predicate: Option<ImagePredicate>,
        /// The part. Tag stands for the tag and the digest.
        pub component: Option<Component>,
        /// add appends to the part, replace sets it, and remove clears it.
        pub operator: Option<Operator>,
        /// The text to append or set.
        pub value: String,
    }

    /// Names one image.
    pub struct ImagePredicate {
        /// A JSON pointer to it.
        pub path: String,
    }

    /// Changes a container's command or arguments.
    pub struct WordsOverrider {
        /// The container or init container.
        pub container_name: String,
        /// add appends the words; remove takes out all that equal one of them.
        pub operator: Option<Operator>,
        /// The words.
        pub value: Vec<String>,
    }

    /// Changes labels or annotations.
    pub struct MapOverrider {
        /// add sets the keys; replace and remove act on those that are present.
        pub operator: Option<Operator>,
        /// The keys and their values.
        pub value: BTreeMap<String, String>,
    }

    /// Changes a document that is held in a string. Its comments and the order of its keys are lost.
    pub struct FieldOverrider {
        /// A JSON pointer to the string.
        pub field_path: String,
        /// The changes, if it holds JSON.
        pub json: Vec<FieldEdit>,
        /// The changes, if it holds YAML.
        pub yaml: Vec<FieldEdit>,
    }

    /// One change within a document.
    pub struct FieldEdit {
        /// A JSON pointer into the document.
        pub sub_path: String,
        /// The JSON Patch operation.
        pub operator: Option<Operator>,
        /// The value for add and replace.
        #[schemars(schema_with = "free_form")]
        pub value: Option<Value>,
    }

    /// One change to the object.
    pub struct PlaintextOverrider {
        /// A JSON pointer into the object.
        pub path: String,
        /// The JSON Patch operation.
        pub operator: Option<Operator>,
        /// The value for add and replace.
        #[schemars(schema_with = "free_form")]
        pub value: Option<Value>,
    }
}

api_words! {
    #[serde(rename_all = "lowercase")]
    pub enum Operator { Add, Remove, Replace }

    pub enum Component { Registry, Repository, Tag }
}

impl OverrideSpec {
    /// The names that its rules are for, and those that they exclude.
    pub fn member_names(&self) -> Vec<Vec<&String>> {
        let targets = || self.rules().filter_map(|(_, target, _)| target);
        vec![
            targets().flat_map(|target| &target.cluster_names).collect(),
            targets().flat_map(|target| &target.exclude).collect(),
        ]
    }

    /// Each rule's path, members and changes.
    pub(super) fn rules(
        &self,
    ) -> impl Iterator<Item = (String, Option<&ClusterAffinity>, &Overriders)> {
        let older = (!is_default(&self.overriders))
            .then(|| ("spec".into(), self.target_cluster.as_ref(), &self.overriders));
        each("spec.overrideRules", &self.override_rules)
            .map(|(path, rule)| (path, rule.target_cluster.as_ref(), &rule.overriders))
            .chain(older)
    }

    pub(super) fn check(&self, faults: &mut Faults) {
        faults.require(
            self.override_rules.is_empty()
                || self.target_cluster.is_none() && is_default(&self.overriders),
            "spec.overrideRules",
            "excludes spec.targetCluster and spec.overriders; move them into a rule",
        );
        for (path, target, overriders) in self.rules() {
            if let Some(target) = target {
                target.check(&format!("{path}.targetCluster"), faults);
            }
            overriders.check(&format!("{path}.overriders"), faults);
        }
    }
}

impl Overriders {
    fn check(&self, path: &str, faults: &mut Faults) {
        for (path, image) in each(&format!("{path}.imageOverrider"), &self.image_overrider) {
            faults.require(
                image.component.is_some(),
                &format!("{path}.component"),
                "must be given",
            );
            check_operator(image.operator, !image.value.is_empty(), &path, faults);
            if let Some(predicate) = &image.predicate {
                check_pointer(&predicate.path, &format!("{path}.predicate.path"), faults);
            }
        }
        for (field, list) in
            [("commandOverrider", &self.command_overrider), ("argsOverrider", &self.args_overrider)]
        {
            for (path, words) in each(&format!("{path}.{field}"), list) {
                faults.require(
                    !words.container_name.is_empty(),
                    &format!("{path}.containerName"),
                    "must be given",
                );
                let is_known = matches!(words.operator, Some(Operator::Add | Operator::Remove));
                faults.require(is_known, &format!("{path}.operator"), "must be add or remove");
            }
        }
        for (field, list) in [
            ("labelsOverrider", &self.labels_overrider),
            ("annotationsOverrider", &self.annotations_overrider),
        ] {
            each(&format!("{path}.{field}"), list)
                .for_each(|(path, map)| check_operator(map.operator, true, &path, faults));
        }
        for (path, field) in each(&format!("{path}.fieldOverrider"), &self.field_overrider) {
            check_pointer(&field.field_path, &format!("{path}.fieldPath"), faults);
            faults.require(
                field.json.is_empty() || field.yaml.is_empty(),
                &path,
                "has both json and yaml; keep one",
            );
            for (path, edit) in each(&format!("{path}.json"), &field.json)
                .chain(each(&format!("{path}.yaml"), &field.yaml))
            {
                check_pointer(&edit.sub_path, &format!("{path}.subPath"), faults);
                check_operator(edit.operator, true, &path, faults);
            }
        }
        for (path, edit) in each(&format!("{path}.plaintext"), &self.plaintext) {
            check_pointer(&edit.path, &format!("{path}.path"), faults);
            check_operator(edit.operator, true, &path, faults);
        }
    }
}

fn check_operator(operator: Option<Operator>, has_value: bool, path: &str, faults: &mut Faults) {
    match operator {
        None => faults.add(&format!("{path}.operator"), "must be given"),
        Some(Operator::Remove) => {}
        Some(_) => {
            faults.require(has_value, &format!("{path}.value"), "must be given for add and replace")
        }
    }
}

fn check_pointer(pointer: &str, path: &str, faults: &mut Faults) {
    let is_valid = !pointer.is_empty() && Pointer::parse(pointer).is_ok();
    faults.require(
        is_valid,
        path,
        "must be a JSON pointer such as /spec/replicas, with ~1 for a / within a key",
    );
}
