//! Which members are chosen.

use moorline_rules::member::{Taint, Traits};

use crate::fleet::{DYNAMIC, EVEN, Fleet, weighted};
use crate::yaml;

fn taint(fields: &str) -> Taint {
    serde_json::from_value(yaml(&format!("{{{fields}}}"))).unwrap()
}

#[test]
fn every_part_of_an_affinity_must_hold() {
    let field = |test: &str| format!("fieldSelector: {{matchExpressions: [{{{test}}}]}}");
    let label =
        |test: &str| format!("labelSelector: {{matchExpressions: [{{key: tier, {test}}}]}}");
    for (affinity, want) in [
        ("", "A B C"),
        ("clusterNames: [A, B], exclude: [B]", "A"),
        ("labelSelector: {matchLabels: {tier: gold}}", "A"),
        ("labelSelector: {matchLabels: {tier: gold}}, clusterNames: [B]", "NoClusterFit"),
        (&label("operator: In, values: [gold, tin]"), "A B"),
        (&label("operator: NotIn, values: [gold]"), "B C"),
        (&label("operator: Exists"), "A B"),
        (&label("operator: DoesNotExist"), "C"),
        (&field("key: provider, operator: In, values: [metal]"), "C"),
        (&field("key: region, operator: NotIn, values: [e]"), "B C"),
        (&field("key: zone, operator: In, values: [e2]"), "A"),
        (&field("key: zone, operator: NotIn, values: [e2]"), "B C"),
    ] {
        let mut fleet =
            Fleet::new(&format!("clusterAffinity: {{{affinity}}}"), &[0; 3]).in_regions("ew-");
        fleet.members[0].labels.insert("tier".into(), "gold".into());
        fleet.members[0].zones = vec!["e1".into(), "e2".into()];
        fleet.members[1].labels.insert("tier".into(), "tin".into());
        fleet.members[2].provider = Some("metal".into());
        assert_eq!(fleet.run(None), want, "{affinity}");
    }
}

#[test]
fn a_taint_bars_a_member_unless_it_is_tolerated() {
    for (effect, toleration, want) in [
        ("NoSchedule", "", "B"),
        ("NoExecute", "", "B"),
        ("PreferNoSchedule", "", "A B"),
        ("NoSchedule", "{key: gpu, value: big}", "A B"),
        ("NoSchedule", "{key: gpu, value: small}", "B"),
        ("NoSchedule", "{key: other, operator: Exists}", "B"),
        ("NoSchedule", "{key: gpu, operator: Exists, effect: NoExecute}", "B"),
        ("NoExecute", "{operator: Exists}", "A B"),
    ] {
        let mut fleet = Fleet::new(&format!("clusterTolerations: [{toleration}]"), &[0; 2]);
        fleet.members[0].taints.push(taint(&format!("key: gpu, value: big, effect: {effect}")));
        assert_eq!(fleet.run(None), want, "{effect} {toleration}");
    }
}

#[test]
fn a_taint_needs_a_key_and_an_effect() {
    assert_eq!(
        taint("key: a, effect: NoSchedule, timeAdded: '2026-01-01T00:00:00Z'").check(),
        Ok(())
    );
    assert!(taint("effect: NoSchedule").check().unwrap_err().contains("no key"));
    assert!(taint("key: a, effect: Never").check().unwrap_err().contains("NoSchedule"));
}

#[test]
fn only_an_eviction_removes_a_placed_member_and_each_absence_has_its_reason() {
    let mut fleet = Fleet {
        barred: "B",
        evicted: "C",
        ..Fleet::new("clusterAffinity: {exclude: [D]}", &[0; 4])
    };
    fleet.members[0].taints.push(taint("key: down, effect: NoExecute"));
    let outcome = fleet.outcome(None);
    assert_eq!(outcome.result.unwrap_err().reason, "NoClusterFit");
    assert_eq!(
        outcome.ruled_out.into_values().collect::<Vec<_>>(),
        [
            "its taint down:NoExecute is not tolerated",
            "barred",
            "evicted",
            "it does not match the cluster affinity"
        ]
    );
    assert_eq!(fleet.having("A B C").run(None), "A B");
}

#[test]
fn fallbacks_are_tried_in_order_and_left_only_on_a_reschedule() {
    let terms = "clusterAffinities: [{affinityName: main, clusterNames: [A]}, {affinityName: spare, clusterNames: [B]}]";
    let mut fleet = Fleet::new(&format!("{terms}, {DYNAMIC}"), &[1, 9]);
    assert_eq!(
        Fleet { barred: "B", ..fleet.clone() }.run(2),
        "Unschedulable",
        "the first failure is reported"
    );
    assert_eq!((fleet.run(2), fleet.affinity_name.as_deref()), ("B2".into(), Some("spare")));
    fleet.free[0] = 9;
    assert_eq!(fleet.run(3), "B3");
    fleet.is_fresh = true;
    assert_eq!((fleet.run(3), fleet.affinity_name.as_deref()), ("A3".into(), Some("main")));
}

#[test]
fn spreading_by_cluster_prefers_members_in_use_and_then_the_largest() {
    for (bounds, mode, previous, replicas, want) in [
        ("maxGroups: 2", "", "", 1, "B1 C1"),
        ("maxGroups: 2", "", "A1", 1, "A1 C1"),
        ("minGroups: 2", "", "", 1, "A1 B1 C1"),
        ("minGroups: 4", "", "", 1, "NoClusterFit"),
        ("maxGroups: 1", DYNAMIC, "A1", 2, "A2"),
        ("maxGroups: 1", DYNAMIC, "A1", 8, "Unschedulable"),
        ("maxGroups: 1", DYNAMIC, "", 8, "C8"),
        ("maxGroups: 2", DYNAMIC, "", 15, "Unschedulable"),
        ("maxGroups: 2", &weighted([('A', 3), ('B', 1), ('C', 2)]), "", 5, "A3 C2"),
        ("minGroups: 2", &weighted([('A', 3)]), "", 5, "NoClusterFit"),
    ] {
        let mut fleet =
            Fleet::new(&format!("spreadConstraints: [{{{bounds}}}], {mode}"), &[1, 5, 9])
                .having(previous);
        assert_eq!(fleet.run(replicas), want, "{bounds} {mode}");
    }
}

#[test]
fn spreading_by_region_takes_the_fewest_regions_that_will_do() {
    for (regions, members, mode, replicas, want) in [
        ("minGroups: 2, maxGroups: 2", "minGroups: 2, maxGroups: 2", "", 4, "A4 D4"),
        ("minGroups: 3", "", "", 4, "A4 B4 C4 D4 E4"),
        ("minGroups: 4", "", "", 4, "NoClusterFit"),
        ("minGroups: 3", "maxGroups: 2", "", 4, "NoClusterFit"),
        ("maxGroups: 3", "", "", 4, "A4 B4 C4"),
        ("maxGroups: 1", "", "", 20, "D20"),
        ("maxGroups: 1", "minGroups: 2", "", 20, "A20 B20 C20"),
        ("maxGroups: 1", "minGroups: 4", "", 1, "NoClusterFit"),
        ("maxGroups: 2", "", DYNAMIC, 45, "A6 B5 C4 D30"),
        ("maxGroups: 1", "", DYNAMIC, 45, "Unschedulable"),
    ] {
        let fields = format!(
            "spreadConstraints: [{{spreadByField: region, {regions}}}, {{{members}}}], {mode}"
        );
        let mut fleet = Fleet::new(&fields, &[6, 5, 4, 30, 1, 99]).in_regions("eeews-");
        assert_eq!(fleet.run(replicas), want, "{fields}");
    }
}

#[test]
fn hundreds_of_regions_are_no_trouble() {
    let mut fleet = Fleet::new(
        "spreadConstraints: [{spreadByField: region, minGroups: 150, maxGroups: 200}]",
        &[],
    );
    let member = |index: u32| Traits {
        name: index.to_string(),
        region: Some(index.to_string()),
        ..Traits::default()
    };
    (fleet.members, fleet.free) = ((0..300).map(member).collect(), vec![1; 300]);
    assert_eq!(fleet.outcome(Some(1)).result.unwrap().targets.len(), 150);
}

#[test]
fn a_member_that_the_placement_no_longer_admits_keeps_its_replicas_through_a_change_of_scale() {
    let fields = format!("clusterAffinity: {{clusterNames: [A]}}, {EVEN}");
    let mut fleet = Fleet::new(&fields, &[0, 0]).having("A5 B5");
    assert_eq!(fleet.run(11), "A6 B5");
    fleet.is_placement_changed = true;
    assert_eq!(fleet.run(11), "A11");
}

#[test]
fn two_names_for_one_cluster_count_as_one_member() {
    for (mode, previous, want) in [
        (EVEN, "", "A5 C5"),
        (EVEN, "B5 C5", "B5 C5"),
        (EVEN, "A3 B3 C4", "A5 C5"),
        ("", "", "A10 C10"),
    ] {
        let mut fleet = Fleet::new(mode, &[0, 0, 0]).having(previous);
        for member in &mut fleet.members[..2] {
            member.labels.insert("cluster".into(), "one".into());
        }
        assert_eq!(fleet.run(10), want, "{mode} from {previous}");
    }
}

#[test]
fn members_are_spread_by_zone_provider_or_label() {
    let two = |by: &str| format!("{{{by}, minGroups: 2, maxGroups: 2}}");
    let [zone, provider, rack] =
        ["spreadByField: zone", "spreadByField: provider", "spreadByLabel: rack"].map(two);
    for (spreads, want) in [
        (zone.clone(), "A D"),
        (provider.clone(), "A C"),
        (rack.clone(), "A B"),
        (format!("{zone}, {provider}, {rack}"), "A D"),
        ("{spreadByLabel: row, minGroups: 1}".into(), "NoClusterFit"),
    ] {
        let fields = format!("spreadConstraints: [{spreads}, {}]", two("spreadByField: cluster"));
        let mut fleet = Fleet::new(&fields, &[0; 4]).having("A");
        for (member, groups) in fleet.members.iter_mut().zip(["111", "112", "121", "222"]) {
            member.zones = vec![groups[..1].into()];
            member.provider = Some(groups[1..2].into());
            member.labels.insert("rack".into(), groups[2..].into());
        }
        // Where two would do, the other is not to be had.
        fleet.barred = if want.ends_with(['B', 'C']) { "D" } else { "" };
        assert_eq!(fleet.run(None), want, "{spreads}");
    }
}
