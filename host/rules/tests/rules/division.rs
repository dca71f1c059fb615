//! How replicas are shared.

use crate::fleet::{AGGREGATED, DYNAMIC, EVEN, Fleet, placement, weighted};

fn by_weights(weights: &[u32]) -> Fleet {
    Fleet::new(&weighted(('A'..).zip(weights.iter().copied())), &vec![0; weights.len()])
}

#[test]
fn static_weights_divide_as_in_karmada() {
    for (replicas, mut fleet, want) in [
        (12, by_weights(&[3, 2, 1]), "A6 B4 C2"),
        (13, by_weights(&[3, 2, 1]), "A7 B4 C2"),
        (14, by_weights(&[3, 2, 1]), "A7 B5 C2"),
        (12, Fleet::new(EVEN, &[0; 3]), "A4 B4 C4"),
        (0, by_weights(&[1, 1]), "A0 B0"),
        (2, Fleet::new(&weighted([('A', 1)]), &[0; 2]), "A2"),
        (3, Fleet::new(&weighted([('A', 1), ('B', 1), ('A', 2)]), &[0; 2]), "A2 B1"),
        (1, by_weights(&[2, 1]), "A1"),
        (2, by_weights(&[2, 1]), "A1 B1"),
        (9, by_weights(&[1, 3]), "A2 B7"),
        (5, by_weights(&[170, 110, 60]), "A2 B2 C1"),
        (6, by_weights(&[170, 110, 60]), "A3 B2 C1"),
        (5, Fleet { uid: "4858ca61-3ff8-4095-8267-f3d059d8074c", ..by_weights(&[1, 1]) }, "A3 B2"),
        (5, Fleet { uid: "d43fdeeb-d750-4e2b-bee3-64eb94534f4c", ..by_weights(&[1, 1]) }, "A2 B3"),
        (8, by_weights(&[100_000, 80_000, 30_000, 20_000]), "A3 B3 C1 D1"),
        (4, Fleet::new(&weighted([('Z', 5)]), &[0; 2]), "A2 B2"),
        (2_147_483_647, by_weights(&[2_147_483_646, 1]), "A2147483646 B1"),
    ] {
        assert_eq!(fleet.run(replicas), want);
    }
}

#[test]
fn capacity_divides_as_in_karmada() {
    for (mode, previous, free, replicas, want) in [
        (DYNAMIC, "", [6, 8, 10], 12, "A3 B4 C5"),
        (DYNAMIC, "A2 B4 C6", [10, 10, 10], 24, "A6 B8 C10"),
        (DYNAMIC, "A2 B4 C6", [1, 1, 1], 6, "A1 B2 C3"),
        (DYNAMIC, "", [3, 3, 3], 12, "Unschedulable"),
        (AGGREGATED, "", [3, 3, 3], 12, "Unschedulable"),
        (AGGREGATED, "", [6, 8, 10], 12, "B5 C7"),
        (AGGREGATED, "A4 B8", [6, 6, 20], 24, "A10 B14"),
        (AGGREGATED, "A4 B8", [100, 100, 0], 8, "A0 B8"),
    ] {
        assert_eq!(
            Fleet::new(mode, &free).having(previous).run(replicas),
            want,
            "{mode} from {previous}"
        );
    }
}

#[test]
fn duplicated_ignores_capacity_and_a_kind_without_replicas_goes_everywhere() {
    assert_eq!(Fleet::new("", &[0, 1]).run(5), "A5 B5");
    assert_eq!(
        Fleet::new("replicaScheduling: {replicaSchedulingType: Duplicated}", &[0, 1]).run(5),
        "A5 B5"
    );
    for mode in [DYNAMIC, AGGREGATED, &weighted([('A', 1)])] {
        assert_eq!(Fleet::new(mode, &[0, 0]).run(None), "A B");
    }
}

#[test]
fn scaling_to_zero_deletes_nothing_and_can_be_undone() {
    for mode in [EVEN, DYNAMIC] {
        let mut fleet = Fleet { barred: "C", ..Fleet::new(mode, &[9, 9, 9]) };
        assert_eq!(fleet.run(4), "A2 B2");
        fleet.barred = "";
        assert_eq!(
            [fleet.run(1), fleet.run(0), fleet.run(0), fleet.run(3)],
            ["A1 B0", "A0 B0", "A0 B0", "A1 B1 C1"]
        );
        assert_eq!(Fleet::new(mode, &[0, 0]).run(0), "A0 B0");
    }
}

#[test]
fn scaling_down_keeps_a_member_that_no_longer_matches() {
    let mut fleet =
        Fleet::new(&format!("clusterAffinity: {{exclude: [B]}}, {EVEN}"), &[0, 0]).having("A2 B2");
    assert_eq!([fleet.run(4), fleet.run(2), fleet.run(0)], ["A2 B2", "A1 B1", "A0 B0"]);
    fleet.is_placement_changed = true;
    assert_eq!(fleet.run(0), "A0");
}

#[test]
fn a_member_that_joins_takes_only_new_replicas_until_a_reschedule() {
    for mode in [EVEN, DYNAMIC] {
        let mut fleet = Fleet::new(mode, &[0, 0, 3]).having("A3 B3");
        assert_eq!(fleet.run(6), "A3 B3");
        assert_eq!(fleet.clone().run(7), "A3 B3 C1");
        assert_eq!(fleet.clone().run(5), "A3 B2");
        fleet.is_fresh = true;
        assert_eq!(fleet.run(6), "A2 B2 C2");
    }
}

#[test]
fn a_member_that_stood_in_for_a_weighted_one_keeps_its_share() {
    let mut fleet = Fleet { barred: "A", ..Fleet::new(&weighted([('A', 1)]), &[0; 2]) };
    assert_eq!(fleet.run(2), "B2");
    fleet.barred = "";
    assert_eq!([fleet.run(2), fleet.run(5), fleet.run(4)], ["B2", "A3 B2", "A2 B2"]);

    let only_one = format!("spreadConstraints: [{{maxGroups: 1}}], {}", weighted([('A', 1)]));
    assert_eq!(Fleet::new(&only_one, &[0; 2]).having("B2").run(3), "B3");
}

#[test]
fn new_weights_take_effect_at_once() {
    assert_eq!(
        Fleet { is_placement_changed: true, ..by_weights(&[2, 1]).having("A3 B3") }.run(6),
        "A4 B2"
    );
}

#[test]
fn an_evicted_or_vanished_members_replicas_move() {
    for mode in [EVEN, DYNAMIC] {
        assert_eq!(
            Fleet { evicted: "C", ..Fleet::new(mode, &[9; 3]).having("A2 B2 C2") }.run(6),
            "A3 B3"
        );
        assert_eq!(Fleet::new(mode, &[9; 2]).having("A2 B2 C2").run(6), "A3 B3");
    }
}

#[test]
fn overflow_groups_fill_in_order_and_empty_in_reverse() {
    let tiers = "overflowAffinities: [{affinityName: b, clusterNames: [B]}, {affinityName: c, clusterNames: [C]}]";
    for mode in [DYNAMIC, AGGREGATED] {
        let fields = format!(
            "clusterAffinities: [{{affinityName: own, clusterNames: [A], {tiers}}}], {mode}"
        );
        let fleet = Fleet::new(&fields, &[3, 4, 100, 100]);
        assert_eq!(
            [None, Some(2), Some(5)].map(|replicas| fleet.clone().run(replicas)),
            ["A", "A2", "A3 B2"]
        );
        let mut fleet = fleet;
        assert_eq!(
            [fleet.run(9), fleet.run(4), fleet.run(2)],
            ["A3 B4 C2", "A3 B1 C0", "A2 B0 C0"]
        );
        let admitted: Vec<_> =
            fleet.members.iter().map(|member| fleet.placement.may_choose(member)).collect();
        assert_eq!(admitted, [true, true, true, false]);
    }
}

#[test]
fn capacity_is_needed_only_where_it_can_matter() {
    let spread = "spreadConstraints: [{maxGroups: 1}]";
    for (fields, want) in [
        ("", false),
        (EVEN, false),
        (&format!("{EVEN}, {spread}"), false),
        (spread, true),
        (DYNAMIC, true),
        (AGGREGATED, true),
    ] {
        assert_eq!(placement(fields).needs_capacity(true), want, "{fields}");
        assert!(!placement(fields).needs_capacity(false));
    }
}
