//! When a member is to be left, and when the brake is on.

use moorline_rules::availability::{Cordon, FleetAvailability};
use moorline_rules::member::{Readiness, Traits};
use moorline_rules::taint_policy::TaintPolicy;

use crate::fleet::placement;
use crate::yaml;

/// A letter for each of the members A, B and so on: ready, not ready, unreachable, refused credential, or a dash.
fn observe(fleet: &mut FleetAvailability, states: &str, policies: &[TaintPolicy], second: u64) {
    let members = ('A'..).map(|name| Traits { name: name.into(), ..Traits::default() });
    let members = Vec::from_iter(members.take(states.len()));
    let states = states.chars().map(|letter| match letter {
        'r' => Some(Readiness::Ready),
        'n' => Some(Readiness::NotReady),
        'u' => Some(Readiness::Unreachable),
        'c' => Some(Readiness::Unknown),
        _ => None,
    });
    fleet.observe(&Vec::from_iter(members.iter().zip(states)), Some(policies), 50, second * 1000);
}

/// The second at which A is to be left: none if there is no cause, and then none if it is tolerated for ever.
fn due(fleet: &FleetAvailability, tolerations: &str) -> Option<Option<u64>> {
    let placement = placement(&format!("clusterTolerations: [{tolerations}]"));
    fleet.cause("A", &placement, 4000).map(|cause| cause.due.map(|due| due / 1000))
}

#[test]
fn a_failure_is_tolerated_for_as_long_as_the_policy_says() {
    let key = |key: &str, more: &str| {
        format!("{{key: cluster.karmada.io/{key}, operator: Exists, {more}}}")
    };
    let seconds =
        |name, count: u32| key(name, &format!("effect: NoExecute, tolerationSeconds: {count}"));
    let both = format!("{}, {}", seconds("not-ready", 20), seconds("unreachable", 50));
    for (state, tolerations, want) in [
        ("r", String::new(), None),
        ("c", String::new(), None),
        ("u", String::new(), Some(Some(400))),
        ("n", both.clone(), Some(Some(120))),
        ("u", both, Some(Some(150))),
        ("u", seconds("not-ready", 0), Some(Some(104))),
        ("u", key("unreachable", ""), Some(None)),
        ("u", "{operator: Exists}".into(), Some(None)),
    ] {
        let mut fleet = FleetAvailability::default();
        observe(&mut fleet, "rrr", &[], 0);
        observe(&mut fleet, &format!("{state}rr"), &[], 100);
        assert_eq!(due(&fleet, &tolerations), want, "{state} {tolerations}");
    }
}

#[test]
fn a_timer_outlasts_a_restart_but_not_a_recovery() {
    let mut fleet = FleetAvailability::default();
    observe(&mut fleet, "nrr", &[], 100);
    let mut fleet: FleetAvailability = serde_json::from_value(serde_json::json!(fleet)).unwrap();
    observe(&mut fleet, "---", &[], 200);
    assert_eq!(due(&fleet, ""), None);
    observe(&mut fleet, "urr", &[], 210);
    assert_eq!(due(&fleet, ""), Some(Some(400)));
    observe(&mut fleet, "rrr", &[], 220);
    observe(&mut fleet, "urr", &[], 230);
    assert_eq!(due(&fleet, ""), Some(Some(530)));
}

#[test]
fn the_brake_is_on_while_more_than_half_have_failed() {
    let mut fleet = FleetAvailability::default();
    let mut brake = |states, second| {
        observe(&mut fleet, states, &[], second);
        (fleet.brake.is_on, fleet.brake.is_undecided)
    };
    assert_eq!(brake("u--r", 0), (false, true));
    assert_eq!(brake("unrr", 1), (false, false));
    assert_eq!(brake("uccc", 2), (false, false));
    assert_eq!(brake("uuur", 3), (true, false));
    assert_eq!(brake("urrr", 1000), (false, false));
    assert_eq!(due(&fleet, ""), Some(Some(1300)));

    ["B", "C"]
        .iter()
        .for_each(|name| fleet.members.get_mut(*name).unwrap().cordon = Some(Cordon::Lost));
    observe(&mut fleet, "uuur", &[], 1001);
    assert!(!fleet.brake.is_on);
    observe(&mut fleet, "urur", &[], 1002);
    assert_eq!(["B", "C"].map(|name| fleet.members[name].is_lost()), [false, true]);
}

#[test]
fn a_taint_policy_adds_and_removes_its_taints() {
    let policy = |condition: &str| {
        let test = |status| format!("[{{conditionType: {condition}, statusValues: ['{status}']}}]");
        TaintPolicy::parse(&yaml(&format!(
            "{{spec: {{targetClusters: {{clusterNames: [A]}}, addOnConditions: {}, removeOnConditions: {}, taints: [{{key: down, effect: NoExecute}}]}}}}",
            test("False"),
            test("True"),
        )))
    };
    let [valid, invalid] = ["Ready", "Redy"].map(|condition| [policy(condition)]);
    assert!(invalid[0].fault.as_ref().unwrap().contains("addOnConditions[0].conditionType"));
    let mut fleet = FleetAvailability::default();
    for (second, (states, policies, want)) in (0..).zip([
        ("nnr", &invalid[..], 0),
        ("nnr", &valid, 1),
        ("ccr", &valid, 1),
        ("rrr", &invalid, 1),
        ("rrr", &valid, 0),
        ("urr", &valid, 1),
        ("urr", &[], 0),
    ]) {
        observe(&mut fleet, states, policies, second);
        assert_eq!(["A", "B"].map(|name| fleet.members[name].taints.len()), [want, 0], "{second}");
    }
    observe(&mut fleet, "urr", &valid, 10);
    assert_eq!(due(&fleet, ""), Some(Some(14)));
    assert_eq!(
        due(&fleet, "{key: down, operator: Exists, effect: NoExecute, tolerationSeconds: 60}"),
        Some(Some(70))
    );
}
