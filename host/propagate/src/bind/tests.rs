//! What passes release and withdraw, case by case and in seeded runs, on a paused clock.

pub mod world;

use moorline_store::plugins::fixture;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use self::world::{MEMBERS, World, up};
use super::*;
use crate::work::{self, WorkSpec};

const REPLICAS: &str = "/spec/replicas";
const NONE: [&str; 0] = [];

/// It selects the template of its own name, less `-policy`.
fn policy(name: &str, kind: &str, mut spec: Value) -> Value {
    let api_version = if kind == "Deployment" { "apps/v1" } else { "v1" };
    spec["resourceSelectors"] = json!([{"apiVersion": api_version, "kind": kind, "name": name}]);
    json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy",
        "metadata": {"name": format!("{name}-policy")}, "spec": spec,
    })
}

fn deployment(name: &str, replicas: impl Into<Value>, config_map: &str) -> Value {
    let pod = json!({"containers": [{"name": "app"}], "volumes": [{"name": "v", "configMap": {"name": config_map}}]});
    let spec = json!({"replicas": replicas.into(), "template": {"spec": pod}});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
}

fn plain(kind: &str, name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}})
}

fn suspension(members: &[&str]) -> Value {
    if members.is_empty() {
        Value::Null
    } else {
        json!({"dispatchingOnClusters": {"clusterNames": members}})
    }
}

/// In east if it has room, and else in west.
fn east_first() -> Value {
    let terms = MEMBERS.map(|name| json!({"affinityName": name, "clusterNames": [name]}));
    let scheduling =
        json!({"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Aggregated"});
    json!({"placement": {"clusterAffinities": terms, "replicaScheduling": scheduling}})
}

async fn started(objects: impl IntoIterator<Item = Value>) -> World {
    let mut world = World::new(Arc::default());
    objects.into_iter().for_each(|object| world.put(object));
    world.settle().await;
    world
}

#[tokio::test(start_paused = true)]
async fn a_held_member_keeps_the_dependency_that_its_version_names() {
    let with = |held| {
        policy("web", "Deployment", json!({"propagateDeps": true, "suspension": suspension(held)}))
    };
    let mut world =
        started([with(&[]), deployment("web", 1, "old"), plain("ConfigMap", "old")]).await;
    for object in [with(&["west"]), deployment("web", 1, "new"), plain("ConfigMap", "new")] {
        world.put(object);
    }
    world.delete("old");
    world.settle().await;
    assert_eq!(world.withdrawn, ["east old"]);
    world.put(with(&[]));
    world.settle().await;
    assert_eq!(world.withdrawn, ["east old", "west old"]);
    world.delete("new");
    world.settle().await;
    assert_eq!(world.withdrawn[2..], ["east new", "west new"], "what is current does not hold it");
}

#[tokio::test(start_paused = true)]
async fn deleting_a_policy_during_a_move_leaves_the_only_copy() {
    let placed_on = |member: &str| {
        let placement = json!({"clusterAffinity": {"clusterNames": [member]}});
        let spec = json!({"propagateDeps": true, "placement": placement, "suspension": suspension(&["east"])});
        policy("web", "Deployment", spec)
    };
    let mut world =
        started([placed_on("west"), deployment("web", 1, "cfg"), plain("ConfigMap", "cfg")]).await;
    world.put(placed_on("east"));
    world.settle().await;
    world.delete("web-policy");
    world.settle().await;
    assert_eq!(world.withdrawn, NONE);
    world.delete("web");
    world.settle().await;
    assert_eq!(world.withdrawn, ["west web", "west cfg"]);
}

fn with_password() -> Value {
    let mut web = deployment("web", 1, "cfg");
    web["spec"]["template"]["spec"]["containers"][0]["env"] =
        json!([{"name": "DB_PASSWORD", "value": "hunter2"}]);
    web
}

#[tokio::test(start_paused = true)]
async fn a_policy_that_comes_after_a_deleted_one_makes_before_it_breaks() {
    let placed_on = |member: &str| {
        let placement = json!({"clusterAffinity": {"clusterNames": [member]}});
        let spec = json!({"placement": placement, "suspension": suspension(&["east"])});
        policy("web", "Deployment", spec)
    };
    let mut world = started([placed_on("west"), deployment("web", 1, "cfg")]).await;
    world.delete("web-policy");
    world.settle().await;
    world.put(placed_on("east"));
    world.settle().await;
    assert_eq!(world.withdrawn, NONE);
}

#[tokio::test(start_paused = true)]
async fn no_digest_lets_a_plain_password_be_guessed() {
    for (template, is_plain) in [(deployment("web", 1, "cfg"), true), (with_password(), false)] {
        let world = started([policy("web", "Deployment", json!({})), template.clone()]).await;
        let work = world.binder.store.works.all().remove(0);
        let mut manifest = work.manifest(&world.binder.sealer).unwrap();
        assert_eq!(work.spec.workload.digest == names::plain_digest(&manifest), is_plain);
        manifest["metadata"].as_object_mut().unwrap().remove("labels");
        let of_template = &world.binding("web").spec.template_digest;
        assert_eq!(*of_template == names::plain_digest(&manifest), is_plain);
    }
}

#[tokio::test(start_paused = true)]
async fn keying_a_stored_digest_does_not_activate_a_lazy_policy() {
    let lazy = |member: &str| {
        let placement = json!({"clusterAffinity": {"clusterNames": [member]}});
        policy("web", "Deployment", json!({"activationPreference": "Lazy", "placement": placement}))
    };
    let mut world = started([lazy("east"), with_password()]).await;
    let mut binding = Binding::clone(&world.binding("web"));
    let keyed = binding.spec.template_digest.clone();
    let mut template = with_password();
    template["metadata"]["namespace"] = "default".into();
    binding.spec.template_digest = names::plain_digest(&template);
    let id = binding.spec.resource.id();
    world.binder.store.bindings_of(&id).update(binding).await.unwrap();
    world.put(lazy("west"));
    world.settle().await;
    assert_eq!(world.released("web", REPLICAS), json!([1, null]));
    assert_eq!(world.binding("web").spec.template_digest, keyed);
}

#[tokio::test(start_paused = true)]
async fn a_mistyped_reference_keeps_the_version_and_the_dependency_that_work() {
    let with_dependencies = policy("web", "Deployment", json!({"propagateDeps": true}));
    let mut world =
        started([with_dependencies, deployment("web", 1, "cfg"), plain("ConfigMap", "cfg")]).await;
    world.put(deployment("web", 2, "cgf"));
    world.settle().await;
    assert_eq!((world.released("web", REPLICAS), &*world.withdrawn), (json!([1, 1]), &[][..]));
    world.put(plain("ConfigMap", "cgf"));
    world.put(deployment("web", 3, "cgf"));
    world.settle().await;
    assert_eq!(world.released("web", REPLICAS), json!([3, 3]));
}

#[tokio::test(start_paused = true)]
async fn what_a_preserved_object_needed_stays_when_its_last_other_user_goes() {
    let with = |name, preserves: bool| {
        let placement = json!({"clusterAffinity": {"clusterNames": ["east"]}});
        let spec = json!({"propagateDeps": true, "preserveResourcesOnDeletion": preserves, "placement": placement});
        [policy(name, "Deployment", spec), deployment(name, 1, "shared")]
    };
    let mut world = started(
        [with("a", true), with("b", false)]
            .concat()
            .into_iter()
            .chain([plain("ConfigMap", "shared")]),
    )
    .await;
    for name in ["a", "b"] {
        world.delete(name);
        world.settle().await;
    }
    assert_eq!(world.withdrawn, ["east a (kept)", "east b", "east shared (kept)"]);
}

#[tokio::test(start_paused = true)]
async fn a_claim_is_deleted_only_if_its_policy_still_says_so_when_it_leaves() {
    for (still_says_so, want) in [("true", "west data"), ("false", "west data (kept)")] {
        let with = |deletes: &str, members: &[&str]| {
            let spec = json!({"placement": {"clusterAffinity": {"clusterNames": members}}});
            let mut policy = policy("data", "PersistentVolumeClaim", spec);
            policy["metadata"]["annotations"] = json!({"moorline.io/delete-volumes": deletes});
            policy
        };
        let mut world =
            started([with("true", &MEMBERS), plain("PersistentVolumeClaim", "data")]).await;
        world.put(with(still_says_so, &["east"]));
        world.settle().await;
        assert_eq!(world.withdrawn, [want]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_workload_moves_for_want_of_room_only_under_a_new_placement_and_with_a_reading() {
    let mut world =
        started([policy("web", "Deployment", east_first()), deployment("web", 3, "")]).await;
    world.stand("east", up(Some(0)));
    world.put(deployment("web", 4, ""));
    world.settle().await;
    assert_eq!(world.released("web", REPLICAS), json!([3, null]));
    assert_eq!(world.binding("web").status.conditions[0].reason, "Unschedulable");

    let mut changed = east_first();
    changed["placement"]["clusterTolerations"] = json!([{"key": "gpu", "operator": "Exists"}]);
    world.put(policy("web", "Deployment", changed));
    for reachability in [up(None), Reachability::Down("it is unhealthy".into())] {
        world.stand("east", reachability);
        world.settle().await;
        assert_eq!(world.released("web", REPLICAS), json!([3, null]));
        assert_eq!(world.binding("web").status.conditions[0].reason, "UnknownCapacity");
    }
    world.stand("east", up(Some(0)));
    world.settle().await;
    assert_eq!(world.released("web", REPLICAS), json!([null, 4]));
}

#[tokio::test(start_paused = true)]
async fn a_lost_binding_moves_nothing_but_a_reschedule_does() {
    let mut world = World::new(Arc::default());
    world.stand("east", up(Some(0)));
    world.put(policy("web", "Deployment", east_first()));
    world.put(deployment("web", 3, ""));
    world.settle().await;
    world.stand("east", up(Some(10)));
    let lost = world.binding("web");
    let id = world.binding("web").spec.resource.id();
    world.binder.store.bindings_of(&id).delete(&lost).await.unwrap();
    world.settle().await;
    assert_eq!(world.released("web", REPLICAS), json!([null, 3]));

    let mut binding = Binding::clone(&world.binding("web"));
    binding.spec.reschedule_triggered_at =
        Some(moorline_core::resource::timestamp(jiff::Timestamp::now()));
    world.binder.store.bindings_of(&id).update(binding).await.unwrap();
    world.settle().await;
    assert_eq!(world.released("web", REPLICAS), json!([3, null]));
}

#[tokio::test(start_paused = true)]
async fn divided_replicas_that_can_no_longer_be_counted_stay_as_they_are() {
    let mut world =
        started([policy("web", "Deployment", east_first()), deployment("web", 3, "")]).await;
    world.put(deployment("web", "4", ""));
    world.settle().await;
    assert_eq!(world.released("web", REPLICAS), json!([3, null]));
    assert_eq!(world.binding("web").status.conditions[0].reason, "InvalidReplicas");
}

#[tokio::test(start_paused = true)]
async fn a_lazy_policy_waits_for_an_edit_and_any_policy_for_the_overrides_that_it_names() {
    let lazy = |members: &[&str]| {
        let placement = json!({"clusterAffinity": {"clusterNames": members}});
        policy("web", "Deployment", json!({"activationPreference": "Lazy", "placement": placement}))
    };
    let mut world = started([lazy(&["east"]), deployment("web", 1, "")]).await;
    for (change, want) in [
        (lazy(&MEMBERS), json!([1, null])),
        (deployment("web", 2, ""), json!([2, 2])),
        (policy("web", "Deployment", json!({"dependentOverrides": ["missing"]})), json!([2, 2])),
        (deployment("web", 3, ""), json!([2, 2])),
    ] {
        world.put(change);
        world.settle().await;
        assert_eq!(world.released("web", REPLICAS), want);
    }
}

#[tokio::test(start_paused = true)]
async fn a_record_outside_the_namespace_that_guards_it_counts_for_nothing() {
    let world = started([policy("web", "Deployment", json!({})), deployment("web", 1, "")]).await;
    let store = &world.binder.store;
    let real = world.binding("web");
    let id = real.spec.resource.id();
    let names = || ["a", "b"].map(String::from);
    let spec = WorkSpec {
        member: "north".into(),
        template: real.spec.resource.clone().into(),
        ..WorkSpec::default()
    };
    store.works.create(Work::new(&work::info(), "tenant", spec), &names()).await.unwrap();
    assert!(store.index().members().eq(MEMBERS));

    let copy = Binding::new(&binding::info(true), "tenant", real.spec.clone());
    let copy = store.bindings_of(&id).create(copy, &names()).await.unwrap();
    store.bindings_of(&id).delete(&copy).await.unwrap();
    assert_eq!(world.binding("web"), real);
}

/// What the gates of one template allow, by the manual.
#[derive(Default)]
struct Model {
    version: u32,
    released: [u32; 2],
    has_other_scheduler: bool,
    is_behind: bool,
    suspended: [bool; 2],
    down: [bool; 2],
}

#[tokio::test(start_paused = true)]
async fn a_member_gets_the_present_version_exactly_when_no_gate_holds_it() {
    let chain = fixture::chain(moorline_built_in::EMBEDDED, &[]).await;
    for seed in 0..24 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut world = World::new(chain.clone());
        let mut model = Model::default();
        for step in 0..30 {
            let member = random.random_range(0..2);
            let choice = random.random_range(0..7);
            match if step == 0 { 0 } else { choice } {
                0 | 1 => (model.version, model.is_behind) = (model.version + 1, true),
                2 => {
                    (model.has_other_scheduler, model.is_behind) =
                        (!model.has_other_scheduler, true)
                }
                3 => (model.suspended[member], model.is_behind) = (!model.suspended[member], true),
                4 => {
                    model.down[member] ^= true;
                    let down = Reachability::Down("it is unhealthy".into());
                    world.stand(MEMBERS[member], if model.down[member] { down } else { up(None) });
                }
                _ => {
                    // The other scheduler catches up by a write of the status alone.
                    let mut binding = Binding::clone(&world.binding("web"));
                    binding.status.scheduler_observed_generation = binding.metadata.generation;
                    let records = world.binder.store.bindings_of(&binding.spec.resource.id());
                    records.update_status(binding).await.unwrap();
                    model.is_behind = false;
                }
            }
            if step == 0 || choice < 4 {
                let held: Vec<_> =
                    (0..2).filter(|it| model.suspended[*it]).map(|it| MEMBERS[it]).collect();
                let scheduler = model.has_other_scheduler.then_some("other");
                world.put(policy(
                    "web",
                    "Deployment",
                    json!({"schedulerName": scheduler, "suspension": suspension(&held)}),
                ));
                world.put(deployment("web", model.version, ""));
            }
            world.settle().await;
            model.is_behind &= model.has_other_scheduler;
            for member in
                (0..2).filter(|it| !(model.is_behind || model.suspended[*it] || model.down[*it]))
            {
                model.released[member] = model.version;
            }
            assert_eq!(
                world.released("web", REPLICAS),
                json!(model.released),
                "seed {seed}, step {step}"
            );
            assert_eq!(world.withdrawn, NONE, "seed {seed}, step {step}");
        }
    }
}
