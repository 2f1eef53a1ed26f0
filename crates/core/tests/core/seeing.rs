//! `coverage` and `explain` cannot disagree with the plan.

use nodetag_core::model::{ResourceId, ResourceType};
use nodetag_core::plan::findings::code::FindingCode;
use nodetag_core::policy::Policy;
use nodetag_core::report::change::ChangeRecord;
use nodetag_core::report::coverage::Coverage;
use nodetag_core::report::coverage::counts::Counts;
use nodetag_core::report::explanation::Explanation;
use nodetag_core::report::finding::Finding;
use nodetag_core::report::survey::make_survey_spec;
use proptest::prelude::*;

use crate::account::Account;
use crate::{policy, random};

/// With the values of each key.
pub fn coverage(account: &Account, policy: &Policy, asked: &[String], keys: &[String]) -> Coverage {
    let mut counts = Counts::new(policy, asked, keys);
    let (inventory, plan) = account
        .dry_run(make_survey_spec(
            policy,
            ResourceType::list_billed_by_size(),
        ))
        .plans
        .remove(0);
    counts.add(policy, &inventory, &plan);
    Coverage::new(counts, keys, &inventory.account_region, policy, &[])
}

proptest! {
    #![proptest_config(random::config(150))]

    #[test]
    fn what_coverage_promises_is_what_it_finds_once_the_plan_is_applied(mut account in random::account(), json in random::policy(false)) {
        let policy = policy(&json.to_string());
        let keys = ["A", "B", "Name", "Cost Center", "K00"].map(str::to_owned);
        let before = coverage(&account, &policy, &keys, &keys);
        let unasked = coverage(&account, &policy, &[], &keys);
        prop_assert_eq!(serde_json::json!(unasked), serde_json::json!(before), "keys that are known only at the end");
        account.run(&policy);
        let after = coverage(&account, &policy, &keys, &keys);
        prop_assert_eq!(before.rows.iter().count(), after.rows.iter().count());
        for (before, after) in before.rows.iter().zip(after.rows.iter()) {
            let [promised, found] = [before.total.figures, after.total.figures];
            prop_assert_eq!((promised.after, promised.after_size), (found.tagged, found.tagged_size));
            prop_assert_eq!(before.gaps.values().map(|gap| gap.resources).sum::<u64>(), promised.resources - promised.tagged);
            prop_assert!(!after.gaps.contains_key("pending"));
        }
    }

    #[test]
    fn explains_actions_and_findings_are_the_plans(mut account in random::account(), json in random::policy(true)) {
        let policy = policy(&json.to_string());
        let mut heard = account.dry_run(make_survey_spec(&policy, ResourceType::iter_all().collect()));
        let progress = heard.finished.remove(0);
        let (inventory, plan) = heard.plans.remove(0);
        for id in account.resources().map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            let types = [("i-", ResourceType::Instance), ("vol-", ResourceType::Volume), ("eni-", ResourceType::Interface), ("snap-", ResourceType::Snapshot)];
            let resource_type = types.iter().find(|(prefix, _)| id.starts_with(prefix)).map_or(ResourceType::Asg, |(_, resource_type)| *resource_type);
            let explained = Explanation::new(&policy, &inventory, &plan, &ResourceId::new(resource_type, &id), &[]).unwrap();

            let actions = explained.tags.iter().filter_map(|tag| Some((tag.key.clone(), tag.action?)));
            let changes = ChangeRecord::all_of(&progress).filter(|change| change.resource == id);
            prop_assert_eq!(actions.collect::<Vec<_>>(), changes.map(|change| (change.key, change.action)).collect::<Vec<_>>());
            for tag in explained.tags.iter().filter(|_| explained.left_alone.is_none()) {
                let about_it = |found: &Finding| found.key.as_ref() == Some(&tag.key) && found.resources.contains(&id);
                let mut codes: Vec<_> = Finding::all_of(&progress).filter(about_it).map(|found| found.code).collect();
                codes.dedup();
                prop_assert_eq!(&codes, &tag.findings);
                prop_assert!(tag.findings.iter().all(|code| FindingCode::list_policy_codes().any(|known| known == *code)));
            }
        }
    }
}
