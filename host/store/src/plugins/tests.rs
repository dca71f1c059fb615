//! What the chain answers for a folder of real components.

use std::ops::ControlFlow;

use moorline_core::object::Object;
use moorline_core::resource::{ResourceInfo, ResourceType};
use moorline_sandbox::wit::gate::Binding;
use moorline_sandbox::wit::{Header, Member};
use serde_json::Value;

use super::*;

/// Refuses and holds members with the label `frozen`.
const FREEZE: &[u8] = include_bytes!("../../../../tests/frozen/1.0.0/predicate.wasm");
/// Sets the label `greeting`.
const GREET: &[u8] = include_bytes!("../../../../tests/frozen/1.0.0/transform.wasm");
const UNSCHEDULED: (&str, &[u8]) = ("scheduled.yaml", b"enabled: false");

const DEPLOYMENT: &str =
    r#"{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"namespace":"shop","name":"web"}}"#;

async fn load(files: &[(&str, &[u8])]) -> Arc<Chain> {
    fixture::chain(moorline_built_in::EMBEDDED, files).await
}

fn deployment() -> Object {
    Object::parse(DEPLOYMENT.into()).unwrap()
}

fn deployments() -> ResourceInfo {
    ResourceInfo::plain(ResourceType::new("apps", "v1", "deployments"), "Deployment", true)
}

/// One that no scheduler has seen.
fn binding() -> super::Subject {
    let template = Header::from(deployment().identity());
    let object = json!({"metadata": {"generation": 1}, "spec": {"placement": {}}});
    let binding = Binding { header: template.clone(), object: object.to_string().into(), template };
    super::Subject {
        binding: binding.into(),
        manifest: None,
        rendering: super::Rendering::NotBundled,
    }
}

fn frozen(name: &str) -> Arc<Member> {
    Arc::new(Member { name: name.into(), labels: vec![("frozen".into(), "yes".into())] })
}

fn answers(verdicts: &[PredicateResult]) -> Vec<(&str, Answer)> {
    verdicts.iter().map(|verdict| (verdict.plugin.as_str(), verdict.answer.clone())).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn predicates_answer_in_order_for_what_they_match() {
    let chain = load(&[
        ("a.wasm", FREEZE),
        ("a.yaml", b"{evict: true, match: {kinds: [deployments], members: [east]}}"),
        ("b.wasm", FREEZE),
        ("b.yaml", b"{order: -1, match: {namespaces: [shop]}}"),
        ("c.yaml", b"{builtIn: scheduled, match: {kinds: [Secret]}}"),
    ])
    .await;
    let binding = binding();
    let east = frozen("east");
    let predicates = chain.predicates(&deployments(), "shop");
    let go = || Answer::Proceed;
    let hold = || Answer::Hold { ask_again_at: None };
    let refuse = |evicts| Answer::Refuse { evicts, ask_again_at: None };
    let verdicts = predicates.may_sync(&binding, 0).await;
    assert_eq!(answers(&verdicts), [("b", go()), ("scheduled", hold()), ("a", go())]);
    for (verdicts, [b, a]) in [
        (predicates.may_place(&binding, &east, 0).await, [refuse(false), refuse(true)]),
        (predicates.may_place(&binding, &frozen("west"), 0).await, [refuse(false), go()]),
        (predicates.may_write(&binding, &east, &[], 0).await, [hold(), hold()]),
    ] {
        assert_eq!(answers(&verdicts), [("b", b), ("a", a)]);
    }
    let secrets = ResourceInfo::usual("", "v1", "Secret");
    let verdicts = chain.predicates(&secrets, "other").may_sync(&binding, 0).await;
    assert_eq!(answers(&verdicts), [("scheduled", hold()), ("c", hold())]);
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_filter_that_says_outbound_sees_what_is_sent() {
    let outbound = b"match: {directions: [outbound], members: [east]}";
    let chain =
        load(&[UNSCHEDULED, ("in.wasm", GREET), ("out.wasm", GREET), ("out.yaml", outbound)]).await;
    assert!(chain.outbound(&frozen("west"), &deployments()).is_empty());
    let mut object = deployment();
    let flow = chain.outbound(&frozen("east"), &deployments()).apply(&mut object).await;
    let sent: Value = serde_json::from_slice(object.json()).unwrap();
    assert_eq!(
        (flow, &sent["metadata"]["labels"]["greeting"]),
        (Ok(ControlFlow::Continue(())), &json!("hello"))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_predicate_is_asked_only_the_questions_that_it_matches() {
    let chain = load(&[("a.wasm", FREEZE), ("a.yaml", b"match: {questions: [mayWrite]}")]).await;
    let predicates = chain.predicates(&deployments(), "shop");
    assert_eq!(predicates.may_place(&binding(), &frozen("east"), 0).await, []);
    let verdicts = predicates.may_write(&binding(), &frozen("east"), &[], 0).await;
    assert_eq!(answers(&verdicts), [("a", Answer::Hold { ask_again_at: None })]);
}

#[tokio::test(flavor = "multi_thread")]
async fn settings_under_nearly_a_built_in_name_point_to_it() {
    let chain = load(&[UNSCHEDULED, ("staged-rolout.yaml", b"{}")]).await;
    let binding = binding();
    let verdicts = chain.predicates(&deployments(), "shop").may_sync(&binding, 0).await;
    let reason = &verdicts[0].reason;
    assert!(reason.contains("did you mean the built-in `staged-rollout`?"), "{reason}");
}

#[tokio::test(flavor = "multi_thread")]
async fn what_cannot_run_holds_wherever_it_might_have_run() {
    let office_hours = |kind| {
        let window = "{days: [Mon], from: '09:00', to: '17:00', timeZone: Europe/Berlin}";
        format!("match: {{kinds: [{kind}]}}\nsettings: {{windows: [{window}]}}")
    };
    for (file, content, holds_bindings, holds_writes) in [
        ("stray.wasm", "junk", false, false),
        ("missing.yaml", "{}", true, false),
        ("missing.yaml", "evict: true", true, false),
        ("missing.yaml", "match: {kinds: [Secret]}", false, false),
        ("missing.yaml", "match: {directions: [inbound]}", false, false),
        ("missing.yaml", "match: {directions: [outbound]}", false, true),
        ("unreadable.yaml", "match: [", true, true),
        ("prune.yaml", "match: [", false, false),
        ("staged-rollout.yaml", "match: [", true, false),
        ("staged-rollout.yaml", "settings: {waves: []}", true, false),
        ("cel.yaml", "match: [", true, true),
        ("change-window.yaml", &office_hours("Deployment"), false, false),
        ("change-window.yaml", &office_hours("Deploymnet"), true, false),
        ("cel.yaml", "settings: {mayWrit: 'true'}", true, false),
    ] {
        let chain = load(&[UNSCHEDULED, (file, content.as_bytes())]).await;
        let binding = binding();
        let verdicts = chain.predicates(&deployments(), "shop").may_sync(&binding, 0).await;
        let failed =
            verdicts.iter().any(|it| it.answer == Answer::Failed && it.reason.contains(file));
        let sent = chain.outbound(&frozen("east"), &deployments()).apply(&mut deployment()).await;
        assert_eq!((failed, sent.is_err()), (holds_bindings, holds_writes), "{file}: {content}");
    }
}
