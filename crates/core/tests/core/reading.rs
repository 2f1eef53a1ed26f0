//! How much a run reads: a launch in a large group, and the launch templates of a sweep.

use chrono::DateTime;
use nodetag_core::execute::disposition::{Disposition, RequestOutcome};
use nodetag_core::execute::job::Job;
use nodetag_core::execute::read::cache::Query;
use nodetag_core::execute::write::edit::EditStatus;
use nodetag_core::execute::write::group_result::GroupResult;
use nodetag_core::input::event::{Awaits, Request};
use nodetag_core::input::selector::Selector;
use nodetag_core::model::ErrorClass;

use crate::account::{printed, tags};
use crate::cloud::{Cloud, failure, sweep};
use crate::policy;

/// A group of 101 that `tags: {A: a}` has tagged, and that has then launched `i-101`.
fn large_group() -> Cloud {
    let mut cloud = Cloud::of_sizes(&[101]);
    cloud.run(&policy("tags: {A: a}"));
    cloud.groups[0].grow();
    cloud.instances_read.clear();
    cloud.queries.clear();
    cloud
}

fn on_launch(cloud: &mut Cloud, text: &str) -> (GroupResult, RequestOutcome) {
    let launch = Request {
        selectors: vec![Selector::Asg("g0-asg".into())],
        awaits: Awaits::Instance("i-101".into()),
        ..Request::default()
    };
    let policy = policy(text);
    let job = Job {
        requests: &[&launch],
        ..sweep(&policy)
    };
    let (mut heard, record) = cloud.run_job(job, |_, _| {});
    assert_eq!((heard.plans.len(), heard.finished.len()), (1, 1));
    (
        heard.finished.remove(0),
        record.compute_outcome(&launch, DateTime::UNIX_EPOCH),
    )
}

#[test]
fn a_launch_that_leaves_the_asg_as_it_is_reads_one_instance() {
    let mut cloud = large_group();
    let (done, _) = on_launch(&mut cloud, "tags: {A: a}");
    assert_eq!(printed(&done), "vol-101 A: - > a\n");
    assert_eq!(cloud.instances_read, ["i-101"]);
}

#[test]
fn a_launch_that_would_write_the_asg_reads_and_tags_the_whole_group() {
    let mut cloud = large_group();
    let (done, outcome) = on_launch(&mut cloud, "tags: {A: b}");
    assert_eq!(done.count_changes(EditStatus::Applied), 1 + 2 * 102);
    assert_eq!(cloud.instances_read.len(), 1 + 102);
    assert_eq!(
        cloud.queries.len(),
        2,
        "EKS and the template are asked once"
    );
    assert_eq!(
        (outcome.disposition, outcome.replays),
        (Disposition::Acknowledge, vec![])
    );
}

#[test]
fn a_widened_group_that_fails_is_replayed_whole() {
    let mut cloud = large_group();
    cloud.fault = Box::new(|batch| {
        batch
            .is_for_ec2()
            .then(|| failure(ErrorClass::Transient, "busy"))
    });
    let (_, outcome) = on_launch(&mut cloud, "tags: {A: b}");
    assert_eq!(outcome.disposition, Disposition::Retry);
    assert_eq!(outcome.replays, [Selector::Asg("g0-asg".into())]);
    assert_eq!(cloud.groups[0].asg().tags["A"], "a");
}

/// Sweeps, and gives how many pages were listed and how many templates read by id. Each template has its own `Team`.
fn template_reads(cloud: &mut Cloud, scope: &str) -> (usize, usize) {
    for (at, group) in cloud.groups.iter_mut().enumerate() {
        group.inventory.tags = tags(&[("Place", &at.to_string())]);
        group.inventory.templates[0].instance_tags = tags(&[("Team", &at.to_string())]);
    }
    let policy = policy(&format!("{{{scope}, defaults: {{Team: none}}}}"));
    let (heard, _) = cloud.run_job(sweep(&policy), |_, _| {});
    assert_eq!(heard.finished.len(), cloud.groups.len());
    for (inventory, _) in &heard.plans {
        for template in &inventory.templates {
            assert_eq!(template.instance_tags["Team"], inventory.tags["Place"]);
        }
    }
    let count = |is_one: fn(&&Query) -> bool| cloud.queries.iter().filter(is_one).count();
    (
        count(|query| matches!(query, Query::TemplatePage(_))),
        count(|query| matches!(query, Query::Template(_))),
    )
}

const EVERY_GROUP: &str = "match: {kind: managed}";

#[test]
fn only_many_templates_are_listed() {
    for (groups, reads) in [(19, (0, 19)), (20, (1, 0)), (90, (1, 0))] {
        let mut cloud = Cloud::of_sizes(&vec![0; groups]);
        assert_eq!(template_reads(&mut cloud, EVERY_GROUP), reads);
    }
}

#[test]
fn a_version_that_is_not_the_latest_is_read_by_id() {
    let mut cloud = Cloud::of_sizes(&[0; 30]);
    for (group, version) in cloud.groups.iter_mut().zip(["1", "$Default", "$Latest"]) {
        group.template_version = version;
    }
    assert_eq!(template_reads(&mut cloud, EVERY_GROUP), (1, 2));
}

#[test]
fn a_listing_is_given_up_among_too_many_other_templates() {
    for (foreign_pages, reads) in [(2, (3, 0)), (50, (3, 30))] {
        let mut cloud = Cloud::of_sizes(&[0; 30]);
        cloud.foreign_pages = foreign_pages;
        assert_eq!(template_reads(&mut cloud, EVERY_GROUP), reads);
    }
}

#[test]
fn where_tags_decide_the_match_a_listing_begins_once_many_groups_have_matched() {
    for (pattern, reads) in [("'1'", (0, 1)), ("'*'", (1, 19))] {
        let mut cloud = Cloud::of_sizes(&[0; 60]);
        let scope = format!("match: {{tags: {{Place: {pattern}}}}}");
        assert_eq!(template_reads(&mut cloud, &scope), reads);
    }
}
