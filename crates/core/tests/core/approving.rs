//! Once a person has agreed to a plan, a run writes only what they were shown and what still holds.

use nodetag_core::execute::job::Job;
use nodetag_core::plan::approval::Approval;

use crate::account::{filler, printed, tags};
use crate::cloud::{Cloud, sweep};
use crate::policy;

/// Shows the plan, lets something happen, and applies it. Gives what was then done.
fn apply(cloud: &mut Cloud, text: &str, meanwhile: impl FnOnce(&mut Cloud)) -> String {
    let policy = policy(text);
    let preview = Job {
        dry_run: true,
        ..sweep(&policy)
    };
    let approval = Approval::from_results(&cloud.run_job(preview, |_, _| {}).0.finished);
    meanwhile(cloud);
    let approved = Job {
        approval: Some(&approval),
        ..sweep(&policy)
    };
    let (heard, _) = cloud.run_job(approved, |_, _| {});
    heard.finished.iter().map(printed).collect()
}

fn set_on_instance(cloud: &mut Cloud, key: &str, value: &str) {
    let instance = &mut cloud.groups[0].inventory.instances[0];
    instance.tags.insert(key.into(), value.into());
}

#[test]
fn a_tag_that_changed_after_it_was_shown_is_left_alone() {
    let text = "{targets: instances, tags: {A: a, B: b}}";
    let done = apply(&mut Cloud::of_sizes(&[1]), text, |cloud| {
        set_on_instance(cloud, "A", "by hand")
    });
    assert_eq!(done, "i-0 B: - > b\n");
}

#[test]
fn a_value_that_was_not_shown_is_not_written() {
    let mut cloud = Cloud::of_sizes(&[1]);
    let source = |cloud: &mut Cloud, value| {
        cloud.groups[0].inventory.tags = tags(&[("A", value), ("B", "b")])
    };
    source(&mut cloud, "shown");
    let done = apply(&mut cloud, "{targets: instances, inherit: '*'}", |cloud| {
        source(cloud, "later")
    });
    assert_eq!(done, "i-0 B: - > b\n");
}

#[test]
fn an_instance_that_was_not_shown_is_not_written() {
    let text = "{targets: instances, tags: {A: a}}";
    let done = apply(&mut Cloud::of_sizes(&[1]), text, |cloud| {
        cloud.groups[0].grow()
    });
    assert_eq!(done, "i-0 A: - > a\n");
}

#[test]
fn a_group_that_had_nothing_to_write_is_not_read_again() {
    let mut cloud = Cloud::of_sizes(&[1, 1]);
    set_on_instance(&mut cloud, "A", "a");
    let done = apply(&mut cloud, "{targets: instances, tags: {A: a}}", |cloud| {
        cloud.instances_read.clear()
    });
    assert_eq!(done, "i-1000 A: - > a\n");
    assert_eq!(cloud.instances_read, ["i-1000"]);
}

#[test]
fn a_tag_that_was_shown_not_to_propagate_does_not_start_to() {
    let mut cloud = Cloud::of_sizes(&[0]);
    cloud.groups[0].inventory.templates[0].instance_tags = filler(49);
    let done = apply(&mut cloud, "tags: {A: a}", |cloud| {
        cloud.groups[0].inventory.templates[0].instance_tags.clear()
    });
    assert_eq!(done, "g0-asg A: - > a\n");
}

#[test]
fn a_delete_that_no_longer_holds_makes_no_room() {
    let mut cloud = Cloud::of_sizes(&[1]);
    cloud.groups[0].inventory.instances[0].tags = filler(49);
    let text = "{targets: instances, remove: Filler00, tags: {A: a}}";
    let done = apply(&mut cloud, text, |cloud| {
        set_on_instance(cloud, "Filler00", "by hand")
    });
    assert_eq!(done, "! tag-limit A i-0\n");
}
