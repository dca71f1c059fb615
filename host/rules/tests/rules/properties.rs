//! What holds for every placement, and for every object.

use moorline_rules::capacity::Capacity;
use moorline_rules::kinds::{Interpreter, Report, Source, prune, retain};
use moorline_rules::member::Traits;
use moorline_rules::overrides::{Override, apply};
use moorline_rules::policy::Policy;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::fleet::{AGGREGATED, DYNAMIC, EVEN, Fleet, targets, weighted};
use crate::{DEPLOYMENT, JOB, object, yaml};

const MEMBERS: usize = 6;

fn shares(fleet: &Fleet) -> Vec<Option<u32>> {
    let share =
        |member: &Traits| fleet.previous.iter().find(|target| target.name == member.name)?.replicas;
    fleet.members.iter().map(share).collect()
}

fn amount() -> impl Strategy<Value = u32> {
    prop_oneof![9 => 0..30u32, 1 => 0..=i32::MAX as u32]
}

fn division() -> impl Strategy<Value = String> {
    let weights = vec(amount(), MEMBERS)
        .prop_map(|weights| weighted(('A'..).zip(weights).filter(|(_, weight)| *weight > 0)));
    prop_oneof![weights, select(&[EVEN, DYNAMIC, AGGREGATED]).prop_map(String::from)]
}

fn fleet() -> impl Strategy<Value = Fleet> {
    let limits = select(&[
        "",
        "spreadConstraints: [{minGroups: 2, maxGroups: 3}],",
        "spreadConstraints: [{spreadByField: region, minGroups: 2}, {maxGroups: 3}],",
        "spreadConstraints: [{spreadByField: region, maxGroups: 2}, {minGroups: 3}],",
        "clusterAffinities: [{affinityName: a, clusterNames: [A, B]}, {affinityName: b, exclude: [A]}],",
    ]);
    let mode = prop_oneof![1 => Just(String::new()), 2 => division()];
    let history = (
        select(&["", "A3 F0", "B1 C9 D2 E2"]),
        select(&["", "A", "BE"]),
        select(&["", "B"]),
        any::<[bool; 2]>(),
    );
    (limits, mode, vec(amount(), MEMBERS), "[ews-]{6}", history).prop_map(
        |(limits, mode, free, regions, history)| {
            let (previous, barred, evicted, [is_fresh, is_placement_changed]) = history;
            let fleet = Fleet::new(&format!("{limits} {mode}"), &free)
                .in_regions(&regions)
                .having(previous);
            Fleet { barred, evicted, is_fresh, is_placement_changed, ..fleet }
        },
    )
}

/// Any JSON, made of the words that the rules look for.
fn junk() -> impl Strategy<Value = Value> {
    let words = "spec status metadata labels template containers resources requests cpu replicas completions conditions \
        type Failed True image data stringData secrets placement resourceSelectors overrideRules overriders plaintext /spec";
    let word = select(words.split_whitespace().collect::<Vec<_>>());
    let leaf = prop_oneof![
        word.clone().prop_map(Value::from),
        select(vec![json!(null), json!(true), json!(-1), json!(2), json!(u64::MAX)])
    ];
    leaf.prop_recursive(5, 60, 8, move |inner| {
        prop_oneof![1 => vec(inner.clone(), 0..3).prop_map(Value::from), 3 => btree_map(word.clone(), inner, 0..8).prop_map(Value::from_iter)]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn weights_divide_as_if_replicas_were_dealt_one_by_one(weights in vec(1..12u32, MEMBERS), total in 1..60u32) {
        let mut dealt = [0; MEMBERS];
        for _ in 0..total {
            let quotient = |at: usize| (f64::from(weights[at]) / f64::from(2 * dealt[at] + 1), -f64::from(dealt[at]));
            let next = (0..MEMBERS).reduce(|best, at| if quotient(at) > quotient(best) { at } else { best }).unwrap();
            dealt[next] += 1;
        }
        let mut fleet = Fleet::new(&weighted(('A'..).zip(weights)), &[0; MEMBERS]);
        fleet.run(total);
        prop_assert_eq!(shares(&fleet), dealt.map(|share| Some(share).filter(|share| *share > 0)));
    }

    #[test]
    fn scaling_moves_every_share_one_way_and_drops_no_member(
        mode in division(), free in vec(amount(), MEMBERS), totals in vec(amount(), 5),
    ) {
        // Some members join after the first division.
        let mut fleet = Fleet { barred: "AB", ..Fleet::new(&mode, &free) };
        for total in totals {
            let before = shares(&fleet);
            let grows = total >= before.iter().flatten().sum();
            fleet.run(total);
            fleet.barred = "";
            for (before, after) in before.into_iter().zip(shares(&fleet)) {
                let is_right = if grows { after >= before } else { after <= before && after.is_some() == before.is_some() };
                prop_assert!(is_right, "{before:?} became {after:?}");
            }
        }
    }

    #[test]
    fn a_result_is_exact_explained_and_stable(
        mut fleet in fleet(), replicas in proptest::option::weighted(0.9, amount()), later in vec(amount(), MEMBERS),
    ) {
        let outcome = fleet.outcome(replicas);
        let Ok(scheduled) = outcome.result else { return Ok(()) };
        prop_assert_eq!(scheduled.targets.len() + outcome.ruled_out.len(), MEMBERS);
        let first = fleet.run(replicas);
        if fleet.placement.divides() {
            prop_assert_eq!(shares(&fleet).iter().flatten().sum::<u32>(), replicas.unwrap_or(0));
        }
        fleet.free = later;
        prop_assert_eq!(fleet.run(replicas), first);
        prop_assert_eq!(fleet.affinity_name, scheduled.affinity_name);
    }

    #[test]
    fn no_object_causes_a_panic_and_pruning_twice_changes_nothing(
        kind in select(&[DEPLOYMENT, JOB, "v1/Pod", "v1/Secret", "v1/ServiceAccount", "batch/v1/CronJob", "x.io/v1/Cache"]),
        spec in junk(), status in junk(), rest in junk(),
    ) {
        let mut shaped = object(kind, "");
        json_patch::merge(&mut shaped, &json!({"spec": spec, "status": status, "stringData": rest, "data": spec}));
        let interpreter = Interpreter::new(Some(&yaml("{spec: {versions: [{name: v1}]}}")), None);
        for mut value in [shaped, rest] {
            let pruned = prune(&value, Source::Folder);
            prop_assert_eq!(&prune(&pruned, Source::Folder), &pruned);
            Policy::parse(&value).selects(&value);
            Capacity::default().add_pod(&value);
            interpreter.replicas(&value);
            interpreter.dependencies(&value);
            interpreter.health(&value);
            let reflected = interpreter.reflect(&value);
            interpreter.aggregate(&value, &[reflected.as_ref(), Some(&status)].map(|status| Report { member: "A", status, is_current: true }));
            interpreter.revise(&mut value, "A", &targets("A1 B0"), true, "");
            retain(&mut value, &pruned);
            let policy = Override::parse(&value);
            let _ = apply(&mut value, &Traits::default(), [policy].iter());
        }
    }
}
