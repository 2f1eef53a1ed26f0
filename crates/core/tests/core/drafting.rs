//! The policy that `init` drafts, from random tags.

use nodetag_core::draft::Draft;
use nodetag_core::draft::census::Census;
use nodetag_core::input::selector::Selector;
use nodetag_core::model::{GroupKind, TagPolicy, Tags};
use nodetag_core::policy::{Source, store};
use nodetag_core::report::change::ChangeRecord;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;

use crate::account::{Account, printed, tags};
use crate::{policy, random};

const KEYS: &[&str] = &[
    "Team",
    "team ",
    "squad",
    "acme:team",
    "a,b:team",
    "ENV",
    "Environment",
    "cost center",
    "Cost.Centre",
    "eks:eni:owner",
    "Backup",
    "app",
    "{app}",
];
const VALUES: &[&str] = &[
    "prod", "PRD", " Prod", "null", "NULL", "~", "", "a b", "a_b", "A-B", "a, b", "*", "!a",
    "${a}", "{{a}}", "#a", "a: b", "A: B", "a\nb", "aws:a", "AWS:A", "é", "É", "10-01", "100-1",
    "true", "True", "prune", "Prune",
];

fn messy() -> impl Strategy<Value = Tags> {
    let [keys, values] = [KEYS, VALUES].map(|texts| select(texts).prop_map(str::to_owned));
    btree_map(keys, values, 0..5)
}

prop_compose! {
    fn account()(
        kind in select(&[GroupKind::Managed, GroupKind::SelfManaged, GroupKind::Karpenter, GroupKind::Storage][..]),
        (on_cluster, on_group) in (messy(), messy()),
        on_resources in vec(messy(), 7),
    ) -> Account {
        let mut account = Account::new(kind, "web");
        (account.inventory.cluster_tags, account.inventory.tags) = (on_cluster, on_group);
        (0..2).for_each(|_| account.grow());
        for ((_, tags), more) in account.resources().zip(on_resources) {
            tags.extend(more);
        }
        account
    }
}

fn draft(accounts: &[Account], tag_policy: &str, asked: &[&str]) -> String {
    let mut census = Census::default();
    census
        .tag_policies
        .push(TagPolicy::parse(tag_policy).unwrap());
    accounts
        .iter()
        .for_each(|account| census.add(&account.dry_run(Census::make_read_spec()).plans[0].0));
    let asked = Vec::from_iter(asked.iter().map(|key| key.to_string()));
    Draft::new(&census, &asked, &Selector::All).unwrap().text
}

fn pool(nodes: impl IntoIterator<Item = Tags>) -> Account {
    let mut account = Account::new(GroupKind::Karpenter, "default");
    nodes
        .into_iter()
        .for_each(|tags| account.launch().tags = tags);
    account
}

proptest! {
    #![proptest_config(random::config(300))]

    #[test]
    fn a_draft_is_valid_and_only_adds_and_respells(mut accounts in vec(account(), 1..4)) {
        let text = draft(&accounts, "{}", &[]);
        prop_assert!(store::check(&Source::file("draft", &text)).is_ok() && !text.contains("Backup"), "{text}");
        prop_assert_eq!(policy(&text.replace("# remove:", "remove:")).warnings, []);
        let bare = |value: &str| value.trim().to_lowercase().replace([' ', '_'], "-").replace("prd", "prod");
        for account in &mut accounts {
            for change in ChangeRecord::all_of(&account.run(&policy(&text))) {
                let is_respelt = change.old.as_deref().map(bare) == change.new.as_deref().map(bare);
                prop_assert!(change.old.is_none() || is_respelt, "{change:?}\n{text}");
            }
            let second = account.plan(&policy(&text));
            prop_assert!(!second.has_writes(), "{}\n{text}", printed(&second));
        }
    }
}

#[test]
fn the_flag_outranks_the_tag_policy_and_that_the_count() {
    let account = [pool([
        tags(&[("env", "prod"), ("cost-center", "1")]),
        tags(&[("env", "test")]),
    ])];
    let tag_policy = r#"{"tags": {
        "environment": {"tag_key": "Environment", "tag_value": ["Production", "test", "testing"]},
        "dataclass": {"tag_key": "DataClass", "report_required_tag_for": ["ec2:volume"]},
        "backup": {"tag_key": "Backup"}}}"#;
    let policy_of = |tag_policy, asked| {
        let text = draft(&account, tag_policy, asked);
        let lines = text
            .lines()
            .skip_while(|line| *line != "spellings:")
            .skip(1);
        let lines = lines.take_while(|line| !line.is_empty());
        Vec::from_iter(
            lines
                .filter_map(|line| line.split('#').next())
                .flat_map(str::split_whitespace),
        )
        .join(" ")
    };
    assert_eq!(policy_of("{}", &[]), "cost-center: [] env: []");
    assert_eq!(
        policy_of(tag_policy, &[]),
        "cost-center: [] DataClass: [] Environment: keys: [env] values: Production: [prod]"
    );
    assert_eq!(
        policy_of(tag_policy, &["acme:CostCentre", "Env"]),
        r#""acme:CostCentre": [cost-center] Env: []"#
    );
}

#[test]
fn with_too_many_values_for_a_parameter_the_rarest_are_left_out() {
    let teams = (0..600).flat_map(|n| [format!("team{n}"), format!("TEAM{n}")]);
    let teams = teams.chain(["team599".to_owned()]);
    let text = draft(
        &[pool(teams.map(|team| tags(&[("Team", &team)])))],
        "{}",
        &[],
    );
    store::check(&Source::file("draft", &text)).unwrap();
    assert!(
        text.contains("team599: []") && text.contains("rarer values"),
        "{text}"
    );
}

#[test]
fn a_synonym_that_has_other_values_is_another_key() {
    let node = tags(&[
        ("Team", "platform"),
        ("Squad", "otters"),
        ("env", "PRD"),
        ("Environment", "prod"),
        ("OWNER", "me"),
        ("Owner", "me"),
    ]);
    let text = draft(&[pool([node])], "{}", &[]);
    for part in [
        "Team: []",
        "# Squad is left out",
        "keys: [env]",
        "Owner: []",
        "remove: [env, OWNER]",
    ] {
        assert!(text.contains(part), "{part}\n{text}");
    }
}
