//! Which writes share a call, and how a failed call is narrowed down.

use std::time::Duration;

use nodetag_core::execute::job::Job;
use nodetag_core::execute::read::schedule::ShuffleSeed;
use nodetag_core::execute::run::Step;
use nodetag_core::execute::write::batch::Batch;
use nodetag_core::execute::write::edit::EditStatus;
use nodetag_core::execute::write::writer::WriteStep;
use nodetag_core::model::{ErrorClass, ErrorReason, OperationError, TagOperation};

use crate::account::{FORBIDDEN, filler, printed};
use crate::cloud::{Cloud, Fault, failure, sweep};
use crate::policy;

fn tagged(cloud: &Cloud, key: &str) -> usize {
    let instances = cloud
        .groups
        .iter()
        .flat_map(|group| &group.inventory.instances);
    instances
        .filter(|instance| instance.tags.contains_key(key))
        .count()
}

fn first_instance(batch: &Batch, is_bad: impl Fn(usize) -> bool) -> Option<&str> {
    let mut ids = batch
        .entries
        .iter()
        .map(|member| member.resource.id.as_str());
    ids.find(|id| {
        id.strip_prefix("i-")
            .is_some_and(|n| is_bad(n.parse().unwrap()))
    })
}

fn guard(operation: TagOperation, key: &'static str, class: ErrorClass) -> Fault {
    Box::new(move |batch| {
        let has_key = batch.write().operation == operation
            && batch.write().tags.iter().any(|tag| &*tag.key == key);
        (has_key && batch.is_for_ec2()).then(|| failure(class, "denied"))
    })
}

#[test]
fn equal_writes_share_a_call_and_asgs_fill_theirs() {
    let mut cloud = Cloud::of_sizes(&[20; 30]);
    cloud.run(&policy("tags: {Team: web}"));
    let sizes: Vec<_> = cloud
        .calls
        .iter()
        .map(|call| (call.is_for_ec2(), call.entries.len()))
        .collect();
    assert_eq!(
        sizes.iter().filter(|(is_for_ec2, _)| *is_for_ec2).count(),
        2,
        "{sizes:?}"
    );
    assert!(
        sizes.len() <= 6 && sizes.contains(&(true, 1000)) && sizes.contains(&(false, 12)),
        "{sizes:?}"
    );
    assert_eq!(cloud.confirmations, 0);
}

#[test]
fn only_a_piece_that_overwrites_confirms_and_only_once() {
    let mut cloud = Cloud::of_sizes(&[2, 2]);
    cloud.run(&policy("tags: {Team: web}"));
    cloud.run(&policy("tags: {Team: web, Env: prod}"));
    assert_eq!(cloud.confirmations, 0);
    cloud.run(&policy("tags: {Team: '{nodegroup}'}"));
    assert_eq!(cloud.confirmations, 1);
}

#[test]
fn a_change_to_a_key_that_was_held_back_stops_the_asgs_other_writes() {
    let refused = policy(&format!("tags: {{Env: {FORBIDDEN}, Team: new}}"));
    // The ASG's `Env` changes just before the confirmation of this number.
    let run = |changed_at: Option<usize>| {
        let mut cloud = Cloud::of_sizes(&[1]);
        cloud.run(&policy("tags: {Env: old, Team: old}"));
        cloud.latency = Duration::from_secs(6);
        cloud.run_job(sweep(&refused), |cloud, step| {
            let is_confirmation = matches!(step, Step::Write(_, WriteStep::Revalidate(_)));
            if is_confirmation && changed_at == Some(cloud.confirmations) {
                let tags = &mut cloud.groups[0].asg().tags;
                tags.insert("Env".into(), "newer".into());
            }
        });
        cloud
    };
    let mut undisturbed = run(None);
    assert_eq!(undisturbed.groups[0].asg().tags["Team"], "new");
    assert!(undisturbed.confirmations > 1);
    for at in 0..undisturbed.confirmations {
        assert_eq!(run(Some(at)).groups[0].asg().tags["Team"], "old", "{at}");
    }
}

#[test]
fn bad_ids_spare_the_others_wherever_they_are() {
    type Choice = fn(usize) -> bool;
    let choices: [(Choice, usize); 3] = [(|n| n == 77, 1), (|n| n % 10 == 0, 20), (|n| n < 60, 60)];
    for (is_bad, bad) in choices {
        for (seed, is_named) in (0..4).zip([true, false].into_iter().cycle()) {
            let mut cloud = Cloud::of_sizes(&[200]);
            cloud.shuffle = ShuffleSeed(seed);
            cloud.fault = Box::new(move |batch| {
                let id = first_instance(batch, is_bad)?;
                Some(failure(
                    ErrorClass::Denied,
                    &format!("on instance/{}", if is_named { id } else { "" }),
                ))
            });
            let done = cloud.run(&policy(
                "{targets: instances, tags: {Team: web, Env: prod}}",
            ));
            assert_eq!(
                (tagged(&cloud, "Team"), tagged(&cloud, "Env")),
                (200 - bad, 200 - bad)
            );
            assert_eq!(done[0].count_changes(EditStatus::Failed), 2 * bad);
            assert!(
                !is_named || cloud.calls.len() <= 2 * bad + 12,
                "{} calls",
                cloud.calls.len()
            );
        }
    }
}

#[test]
fn a_denial_of_everything_costs_few_calls() {
    for tags in ["{Team: web}", "{Team: web, Name: '{instance_id}'}"] {
        let mut cloud = Cloud::of_sizes(&[200]);
        cloud.fault =
            Box::new(|batch| Some(failure(ErrorClass::Denied, &batch.entries[0].resource.id)));
        let done = cloud.run(&policy(&format!("{{targets: instances, tags: {tags}}}")));
        assert_eq!(
            done[0].count_changes(EditStatus::Failed),
            done[0].iter_changes().count()
        );
        assert!(cloud.calls.len() <= 12, "{} calls", cloud.calls.len());
    }
}

#[test]
fn a_bad_key_is_learnt_once_beside_a_value_for_each_instance() {
    let faults = [
        None,
        Some(ErrorClass::DeniedByControlPolicy),
        Some(ErrorClass::Denied),
        Some(ErrorClass::Permanent),
    ];
    for (class, most) in faults.into_iter().zip([5, 12, 12, 40]) {
        let mut cloud = Cloud::of_sizes(&[100]);
        let value = if class.is_some() { "x" } else { FORBIDDEN };
        class
            .into_iter()
            .for_each(|class| cloud.fault = guard(TagOperation::Set, "Bad", class));
        let done = cloud.run(&policy(&format!(
            "tags: {{Name: '{{instance_id}}', Team: web, Bad: {value}}}"
        )));
        assert_eq!(
            (
                tagged(&cloud, "Team"),
                tagged(&cloud, "Name"),
                tagged(&cloud, "Bad")
            ),
            (100, 100, 0)
        );
        assert_eq!(done[0].count_changes(EditStatus::Failed), 200);
        assert!(
            cloud.calls.len() <= 100 + most,
            "{class:?}: {} calls",
            cloud.calls.len()
        );
        assert!(!cloud.groups[0].asg().propagating.contains("Bad"));
    }
}

#[test]
fn what_has_vanished_is_no_failure() {
    let mut cloud = Cloud::of_sizes(&[5]);
    let (heard, _) = cloud.run_job(sweep(&policy("tags: {Team: web}")), |cloud, step| {
        if matches!(step, Step::Write(..)) {
            cloud.groups[0]
                .inventory
                .instances
                .retain(|node| node.id != "i-2");
        }
    });
    let done = heard.finished;
    assert_eq!(
        (
            tagged(&cloud, "Team"),
            done[0].iter_changes().count(),
            cloud.calls.len()
        ),
        (4, 9, 3)
    );
    assert_eq!(done[0].errors, []);
}

#[test]
fn one_busy_asg_spares_those_in_its_call_and_throttling_is_not_made_worse() {
    for (detail, calls, written) in [(ErrorReason::None, 5, 3), (ErrorReason::Throttled, 1, 0)] {
        let mut cloud = Cloud::of_sizes(&[0; 4]);
        cloud.fault = Box::new(move |batch| {
            let has_it = batch
                .entries
                .iter()
                .any(|member| member.resource.id == "g2-asg");
            has_it.then(|| OperationError::new(ErrorClass::Transient, "busy").with_reason(detail))
        });
        let done = cloud.run(&policy("tags: {Team: web}"));
        let applied: usize = done
            .iter()
            .map(|progress| progress.count_changes(EditStatus::Applied))
            .sum();
        assert_eq!((cloud.calls.len(), applied), (calls, written));
    }
}

#[test]
fn an_empty_asg_is_retried_only_if_its_value_was_to_be_tried_and_was_not() {
    for (value, is_written) in [("web", false), ("'{nodegroup}'", true)] {
        let mut cloud = Cloud::of_sizes(&[2, 0]);
        cloud.fault = guard(TagOperation::Set, "Team", ErrorClass::Transient);
        let done = cloud.run(&policy(&format!("tags: {{Team: {value}}}")));
        let empty = done.iter().find(|done| done.group.asg() == Some("g1-asg"));
        assert_eq!(empty.unwrap().errors.is_empty(), is_written);
        assert_eq!(cloud.groups[1].asg().tags.contains_key("Team"), is_written);
    }
}

#[test]
fn a_small_group_is_not_kept_waiting_by_a_huge_one() {
    let mut cloud = Cloud::of_sizes(&[150, 2]);
    cloud.run(&policy("tags: {Name: '{instance_id}', Team: web}"));
    let written = cloud
        .calls
        .iter()
        .position(|call| call.entries[0].resource.id == "g1-asg");
    assert!(written.is_some_and(|at| at <= 6), "{written:?}");
}

#[test]
fn a_denied_delete_holds_back_only_the_add_that_needed_its_room() {
    let mut cloud = Cloud::of_sizes(&[1]);
    cloud.groups[0].inventory.instances[0].tags = filler(48);
    cloud.fault = guard(
        TagOperation::Delete,
        "Filler00",
        ErrorClass::DeniedByControlPolicy,
    );
    let done = cloud.run(&policy(
        "{targets: instances, remove: Filler00, tags: {A: a}, defaults: {B: b}}",
    ));
    let expected = "i-0 A: - > a\ni-0 Filler00: x > -\n! denied Filler00 i-0\n! tag-limit B i-0\n";
    assert_eq!(printed(&done[0]), expected);
    assert_eq!((tagged(&cloud, "A"), tagged(&cloud, "B")), (1, 0));
}

#[test]
fn when_time_runs_out_a_known_refusal_still_counts_on_each_resource() {
    let mut cloud = Cloud::of_sizes(&[20]);
    let calls = std::cell::Cell::new(0);
    cloud.fault = Box::new(move |_| {
        (calls.replace(calls.get() + 1) >= 3).then(OperationError::deadline_exceeded)
    });
    let text =
        format!("{{targets: instances, tags: {{Name: '{{instance_id}}', Bad: {FORBIDDEN}}}}}");
    let done = cloud.run(&policy(&text));
    let counts = [EditStatus::Applied, EditStatus::Failed, EditStatus::Planned]
        .map(|status| done[0].count_changes(status));
    assert_eq!((counts, cloud.calls.len()), ([2, 20, 18], 4));
}

#[test]
fn a_key_that_could_not_stop_propagating_keeps_its_place_at_launch() {
    let mut cloud = Cloud::of_sizes(&[1]);
    cloud.groups[0].inventory.templates[0].instance_tags = filler(48);
    cloud.run(&policy("tags: {Old: x}"));
    cloud.fault = Box::new(|batch| {
        let has_key = batch.write().tags.iter().any(|tag| &*tag.key == "Old");
        (has_key && !batch.is_for_ec2())
            .then(|| failure(ErrorClass::DeniedByControlPolicy, "denied"))
    });
    let done = cloud.run(&policy(
        "{tags: {New: x}, rules: [{targets: asg, tags: {Old: x}}]}",
    ));
    let printed = printed(&done[0]);
    assert!(
        printed.contains("g0-asg New: - > x\n") && printed.contains("! launch-risk New g0-asg"),
        "{printed}"
    );
    assert!(cloud.groups[0].asg().propagating.contains("Old") && cloud.groups[0].can_launch());
}

#[test]
fn an_empty_asg_waits_for_the_answers_of_every_piece() {
    for seed in 0..4 {
        let mut cloud = Cloud::of_sizes(&[0, 1, 0]);
        cloud.shuffle = ShuffleSeed(seed);
        // A tagged group is scheduled after the others.
        cloud.groups[1].run(&policy("tags: {A: a}"));
        let policy = policy(&format!("tags: {{A: a, B: {FORBIDDEN}}}"));
        cloud.run_job(
            Job {
                groups_per_chunk: 1,
                ..sweep(&policy)
            },
            |_, _| {},
        );
        for group in &mut cloud.groups {
            assert!(group.asg().propagating.contains("A") && group.can_launch());
        }
    }
}
