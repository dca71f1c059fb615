use serde_json::{Value, json};

use super::*;
use crate::resource::ResourceType;

fn pod(json: &str) -> Object {
    let info = ResourceInfo::plain(ResourceType::new("", "v1", "pods"), "Pod", true);
    Object::received(json.to_owned().into(), &info).unwrap()
}

fn serve(object: &Object, revision: u64) -> String {
    String::from_utf8(served(&body::pack(&object.to_stored("m1").unwrap().json), revision).unwrap())
        .unwrap()
}

#[test]
fn a_list_item_is_served_with_its_type_our_revision_and_its_origin() {
    let object =
        pod(r#"{"metadata":{"name":"a","resourceVersion":"7","annotations":{"x":"y"}},"spec":{}}"#);
    let annotations = json!({"x": "y", MEMBER_ANNOTATION: "m1", SOURCE_VERSION_ANNOTATION: "7"});
    let metadata = json!({"name": "a", "resourceVersion": "42", "annotations": annotations});
    let expected = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {}});
    assert_eq!(serde_json::from_str::<Value>(&serve(&object, 42)).unwrap(), expected);
}

#[test]
fn numbers_and_unknown_fields_survive_byte_for_byte() {
    let rest = r#""novel":{"big":18446744073709551615,"exact":1.10,"text":"\u0000"}"#;
    assert!(serve(&pod(&format!(r#"{{"metadata":{{"name":"a"}},{rest}}}"#)), 1).contains(rest));
}

#[test]
fn a_member_cannot_pass_an_object_off_as_another_members() {
    let object =
        pod(&json!({"metadata": {"name": "a", "annotations": {MEMBER_ANNOTATION: "other"}}})
            .to_string());
    assert!(!serve(&object, 1).contains("other"));
}

#[test]
fn the_digest_ignores_the_source_version_and_nothing_else() {
    let digest = |version: &str, spec: u8| {
        let json = json!({"metadata": {"name": "a", "resourceVersion": version}, "spec": spec});
        pod(&json.to_string()).to_stored("m1").unwrap().digest
    };
    assert_eq!(digest("9", 1), digest("10", 1));
    assert_ne!(digest("9", 1), digest("9", 2));
}

#[test]
fn a_pretty_printed_result_is_served_on_one_line() {
    let mut object = pod(r#"{"metadata":{"name":"a"}}"#);
    let pretty = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {"text": "a\nb"}});
    object.replace(serde_json::to_vec_pretty(&pretty).unwrap()).unwrap();
    let line = serve(&object, 1);
    assert_eq!(line.lines().count(), 1);
    assert_eq!(serde_json::from_str::<Value>(&line).unwrap()["spec"], pretty["spec"]);
}

#[test]
fn a_filter_cannot_change_identity_by_any_spelling() {
    let typed = |rest: &str| format!(r#"{{"apiVersion":"v1","kind":"Pod",{rest}}}"#);
    for (result, refusal) in [
        (
            typed(r#""metadata":{"name":"b","uid":"u"}"#),
            ObjectError::IdentityChanged("metadata.name"),
        ),
        (typed(r#""metadata":{"name":"a"}"#), ObjectError::IdentityChanged("metadata.uid")),
        (
            typed(r#""metadata":{"name":"a","uid":"u","namespace":"n"}"#),
            ObjectError::IdentityChanged("metadata.namespace"),
        ),
        (
            typed(r#""metadata":{"name":"a","uid":"u","n\u0061me":"b"}"#),
            ObjectError::Repeated("name"),
        ),
        (
            typed(r#""metadata":{"name":"a","uid":"u"},"metadata":{}"#),
            ObjectError::Repeated("metadata"),
        ),
        (
            r#"{"metadata":{"name":"a","uid":"u"}}"#.into(),
            ObjectError::IdentityChanged("apiVersion"),
        ),
        ("[]".into(), ObjectError::Nameless),
    ] {
        assert_eq!(
            pod(r#"{"metadata":{"name":"a","uid":"u"}}"#).replace(result.clone().into()),
            Err(refusal),
            "{result}"
        );
    }
}

#[test]
fn a_filters_result_with_invalid_metadata_is_refused() {
    let with = |more: &str| format!(r#"{{"kind":"Pod","metadata":{{"name":"a"{more}}}}}"#);
    for (more, is_valid) in [
        (r#","labels":{"cost":"3"},"annotations":null"#, true),
        (r#","labels":{"cost":3}"#, false),
        (r#","annotations":["a"]"#, false),
        (r#","finalizers":[{}]"#, false),
    ] {
        let mut object = Object::parse(with("").into()).unwrap();
        assert_eq!(object.replace(with(more).into()).is_ok(), is_valid, "{more}");
    }
}
