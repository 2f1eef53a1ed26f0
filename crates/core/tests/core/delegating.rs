//! `delegate`: a confined parameter reaches only its grants, and its mistakes stop only itself.

use std::collections::BTreeSet;

use nodetag_core::model::{GroupKind, PolicyPath, TagPolicy, Taint};
use nodetag_core::policy::replacement::Replacement;
use nodetag_core::policy::{Policy, Source};
use nodetag_core::report::change::ChangeRecord;
use nodetag_core::report::finding::Finding;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};

use crate::account::{Account, filler, printed, tags};
use crate::{parameters, random, stored};

const ROOT: &str = "delegate: {teams/a: {keys: [A, B]}, teams/b: {keys: [A, B, C]}}\n";

fn run(account: &mut Account, root: &str, team: &str) -> String {
    printed(&account.run(&stored(&[
        ("policy", &format!("{ROOT}{root}")),
        ("teams/a", team),
    ])))
}

fn empty_asg() -> Account {
    Account::new(GroupKind::Managed, "web")
}

/// A line for each thing that is said of the policy.
fn verdict(named: &[(&str, &str)]) -> String {
    let policy = match Policy::parse(&parameters(named)) {
        Ok(policy) => policy,
        Err(invalid) => return format!("invalid: {invalid}\n"),
    };
    let stopped = policy.stopped().flat_map(|confined| &confined.mistakes);
    let mut lines: Vec<_> = stopped
        .map(|mistake| format!("stopped: {mistake}\n"))
        .collect();
    lines.extend(
        policy
            .not_delegated()
            .map(|key| format!("not delegated: {key}\n")),
    );
    lines.extend(
        policy
            .warnings
            .iter()
            .map(|doubt| format!("warning: {doubt}\n")),
    );
    lines.concat()
}

#[test]
fn mistakes_in_protect_and_delegate() {
    let texts = [
        "protect: CostCenter, Team",
        "protect: true",
        "protect:",
        "protect: k8s.io/cluster-autoscaler/node-template/*",
        "protect: [costcenter]\ntags: {CostCenter: a}",
        "tags:\n  Team: web\n  protect: Team",
        "rules: [{protect: A}]",
        "rules: [{delegate: {}}]",
        "delegate: teams/ml",
        "delegate: {teams/ml: [Project]}",
        "delegate: {teams/ml: {match: {cluster: prod}}}",
        "delegate: {teams/ml: {key: Project}}",
        "delegate: {teams/ml: {keys: A, match: {}}}",
        "delegate: {teams/ml: {keys: A, match: {namespace: ml}}}",
        "delegate: {ml: {keys: A}}",
        "delegate: {/nodetag/teams/ml: {keys: A}}",
        "delegate: {teams/: {keys: A}}",
        "delegate:\n  teams/ml:\n    keys: A\nmatch: {nodegroup: ml-*}",
        "protect: A\nexcept: {cluster: test}",
    ];
    let shown = |text: &str| {
        format!(
            "| {}\n{}\n",
            text.replace('\n', "\n| "),
            verdict(&[("policy", text)])
        )
    };
    insta::assert_snapshot!(texts.map(shown).concat());
}

#[test]
fn mistakes_in_a_confined_parameter() {
    let root = format!(
        "{ROOT}spellings: {{D: B}}\ntags: {{E: '{{tag:A}}', F: {{table: t.csv, where: {{K: x}}}}}}"
    );
    let too_many = format!("a: &a [{}]\nb: [{}]", "x,".repeat(400), "*a,".repeat(400));
    let texts = [
        "tgas: {A: a}",
        "tags: {A: a",
        "protect: A",
        "delegate: {'teams/*': {keys: '*'}}",
        "spellings: {A: []}",
        "tags: {A: '{tag:E}'}",
        "tags: {A: {table: gone.csv, where: {K: x}}}",
        "tags: {A: {table: t.csv, where: {K: x}}}",
        &too_many,
        "tags: {A: a, E: '{tag:E}'}\nremove: [B]\nrequire: G\nnever_touch: [H, 'I*']\ninherit: ['*', J]",
    ];
    let shown = |text: &str| {
        let verdict = verdict(&[("policy", &root), ("t.csv", "K,F\nx,y"), ("teams/a", text)]);
        format!(
            "| {}\n{verdict}\n",
            text[..text.len().min(90)].replace('\n', "\n| ")
        )
    };
    let no_grant = verdict(&[("policy", ROOT), ("teams/z", "tags: {A: a}")]);
    insta::assert_snapshot!(texts.map(shown).concat() + &no_grant);
}

#[test]
fn without_delegate_a_parameter_in_a_folder_is_like_any_other() {
    let policy = stored(&[
        ("policy", "tags: {A: a}"),
        ("teams/a", "{tags: {A: b}, protect: A}"),
    ]);
    assert_eq!(
        printed(&empty_asg().run(&policy)),
        "web-asg A: - > b (propagates)\n"
    );
    assert!(verdict(&[("teams/a", "tgas: {}")]).starts_with("invalid"));
    assert!(verdict(&[("teams/a", "delegate: {}")]).contains("a parameter in a folder cannot"));
}

#[test]
fn each_confined_parameter_has_the_limits_to_itself() {
    let large = format!(
        "never_touch: &a [{}]\nrules: [{}]",
        "A,".repeat(300),
        "{never_touch: *a},".repeat(200)
    );
    assert_eq!(
        verdict(&[("policy", ROOT), ("teams/a", &large), ("teams/b", &large)]),
        ""
    );
    assert!(verdict(&[("teams/a", &large), ("teams/b", &large)]).contains("more than 100000"));
}

#[test]
fn a_team_applies_after_the_unconfined_whatever_their_names() {
    let policy = stored(&[
        ("policy", ROOT),
        ("teams/a", "tags: {A: team}"),
        ("zz", "tags: {A: root}"),
    ]);
    assert_eq!(
        printed(&empty_asg().run(&policy)),
        "web-asg A: - > team (propagates)\n"
    );
}

#[test]
fn a_grant_takes_only_managed_groups_unless_it_names_a_kind() {
    let team = (
        "teams/a",
        "{match: {kind: [managed, karpenter, storage]}, tags: {A: a}}",
    );
    let kinds =
        |grant: &str| stored(&[("policy", &format!("delegate: {{'*': {grant}}}")), team]).kinds();
    assert_eq!(kinds("{keys: A}"), [GroupKind::Managed].into());
    assert_eq!(
        kinds("{keys: A, match: {kind: '*'}}"),
        [GroupKind::Managed, GroupKind::Karpenter].into()
    );
}

#[test]
fn each_grant_has_its_own_groups() {
    let root = "delegate: {teams/a: [{keys: A, match: {nodegroup: web}}, {keys: B, match: {nodegroup: api}}]}";
    let policy = stored(&[("policy", root), ("teams/a", "tags: {A: a, B: b}")]);
    assert_eq!(
        printed(&empty_asg().run(&policy)),
        "web-asg A: - > a (propagates)\n"
    );
}

#[test]
fn protect_and_delegate_make_no_group_count_as_matched() {
    let mut account = empty_asg();
    run(&mut account, "tags: {D: d}", "");
    assert_eq!(
        run(&mut account, "protect: A", ""),
        "! stale D web-asg\n! unmatched  web-asg\n"
    );
    assert_eq!(
        run(&mut account, "", "tags: {A: a}"),
        "web-asg A: - > a (propagates)\n! stale D web-asg\n"
    );
}

#[test]
fn a_teams_autoscaler_reaches_only_the_hints_that_it_is_granted() {
    let hint = "k8s.io/cluster-autoscaler/node-template";
    let root = format!(
        "delegate: {{teams/a: {{keys: '{hint}/label/ml*'}}}}\nautoscaler: {{copy_labels: a}}"
    );
    let mut account = empty_asg();
    account.inventory.eks.labels = tags(&[("a", "1"), ("b", "2"), ("ml", "3")]);
    account.inventory.eks.taints = vec![Taint {
        key: "t".into(),
        value: String::new(),
        effect: "NO_SCHEDULE".into(),
    }];
    let mut changed_keys = |team| {
        let done = account.run(&stored(&[("policy", &root), ("teams/a", team)]));
        Vec::from_iter(ChangeRecord::all_of(&done).map(|change| change.key.replace(hint, "")))
    };
    let all_labels = "autoscaler: {copy_labels: '*', copy_taints: []}";
    assert_eq!(
        changed_keys(all_labels),
        ["/label/a", "/label/ml", "/taint/t"]
    );
    assert_eq!(changed_keys("autoscaler: false"), ["/label/ml"]);
}

#[test]
fn a_stopped_parameters_keys_stay_but_for_launch_safety() {
    let mut account = empty_asg();
    run(&mut account, "", "tags: {A: a}");
    assert_eq!(
        run(&mut account, "prune: true\ntags: {B: b}", "tgas: {}"),
        ""
    );
    let forbids_it =
        r#"{"tags": {"a": {"tag_key": "A", "tag_value": [], "enforced_for": ["ec2:instance"]}}}"#;
    account.tag_policy = TagPolicy::parse(forbids_it).unwrap();
    assert_eq!(
        run(&mut account, "", "tgas: {}"),
        "web-asg A: a > a\n! tag-policy A web-asg\n"
    );
}

#[test]
fn two_teams_close_a_circle_only_in_a_group_that_they_share() {
    let root =
        "delegate: {teams/a: {keys: [A, B], match: {nodegroup: web}}, teams/b: {keys: [A, B]}}";
    let policy = stored(&[
        ("policy", root),
        ("teams/a", "tags: {A: '{tag:B|a}'}"),
        ("teams/b", "tags: {B: '{tag:A|b}'}"),
    ]);
    assert_eq!(
        printed(&empty_asg().run(&policy)),
        "! invalid-parameter /nodetag/teams/b \n"
    );
    let mut other = Account::new(GroupKind::Managed, "api");
    assert_eq!(
        printed(&other.run(&policy)),
        "api-asg B: - > b (propagates)\n"
    );
}

#[test]
fn a_teams_new_keys_are_the_last_to_get_room() {
    let mut account = empty_asg();
    account.asg().tags = filler(48);
    let done = run(&mut account, "defaults: {Z: z}", "tags: {A: a}");
    assert_eq!(
        done,
        "web-asg Z: - > z (propagates)\n! tag-limit A web-asg\n"
    );
}

#[test]
fn what_a_push_may_not_do() {
    let lookup = "tags: {A: {table: t.csv, where: {K: x}}}";
    let refusal = |root: &str, name: &str, text: &str| {
        let before = parameters(&[
            ("policy", root),
            ("t.csv", "K,A,F\nx,y,z"),
            ("teams/a", lookup),
        ]);
        let new = Source::parameter(
            &PolicyPath::default(),
            &format!("/nodetag/{name}"),
            None,
            text,
        );
        let (path, new) = (PolicyPath::default(), [new]);
        let replaced = Replacement::new(&path, before, &new);
        [
            replaced.check_still_confined().is_err(),
            replaced.check_stops_nothing().is_err(),
            !replaced.not_delegated().is_empty(),
        ]
    };
    let [nothing, unconfines, stops, goes_beyond] =
        [None, Some(0), Some(1), Some(2)].map(|at| [0, 1, 2].map(|nth| Some(nth) == at));
    assert_eq!(refusal(ROOT, "policy", "tags: {A: a}"), unconfines);
    assert_eq!(
        refusal(&format!("{ROOT}tgas: {{}}"), "policy", "tags: {A: a}"),
        unconfines
    );
    assert_eq!(refusal(ROOT, "policy", "delegate: {}"), nothing);
    assert_eq!(refusal(ROOT, "teams/a", "protect: A"), stops);
    assert_eq!(refusal(ROOT, "teams/a", "tags: {Z: z}"), goes_beyond);
    assert_eq!(refusal(ROOT, "t.csv", "K,F\nx,z"), stops);
    let uses_it_too = format!("{ROOT}tags: {{F: {{table: t.csv, where: {{K: x}}}}}}");
    assert_eq!(refusal(&uses_it_too, "t.csv", "K,F\nx,z"), nothing);
}

/// Most are valid. The others have a field that a team may not have, or a typo.
fn team() -> impl Strategy<Value = Value> {
    let mistake = select(&["tgas", "protect", "delegate", "spellings"][..]);
    let guard = option::weighted(0.2, select(&["*", "A", "B"][..]));
    (random::policy(true), option::weighted(0.2, mistake), guard).prop_map(
        |(mut json, mistake, guard)| {
            json.as_object_mut().unwrap().remove("spellings");
            mistake
                .into_iter()
                .for_each(|field| json[field] = json!({"A": []}));
            guard
                .into_iter()
                .for_each(|keys| json["never_touch"] = keys.into());
            json
        },
    )
}

prop_compose! {
    fn grant()(
        keys in subsequence(&["A", "B", "OldA", "Name", "K0*", "k8s.io/*"][..], 0..4),
        scope in prop_oneof![
            6 => Just(json!({"kind": ["*", "auto-mode", "storage"]})),
            1 => Just(json!({"nodegroup": "web"})),
            1 => Just(json!({"kind": ["*", "storage"], "cluster_tags": {"A": "*"}})),
            1 => Just(json!({"kind": "*", "tags": {"A": "x"}})),
            1 => Just(json!({"nodegroup": "other"})),
        ],
    ) -> Value {
        json!({"keys": keys, "match": scope})
    }
}

fn is_granted(grant: &Value, key: &str) -> bool {
    let mut patterns = grant["keys"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(Value::as_str);
    let covers = |pattern: &str| {
        pattern
            .strip_suffix('*')
            .map_or(pattern == key, |start| key.starts_with(start))
    };
    grant["match"]["nodegroup"] != "other" && patterns.any(covers)
}

/// The manual's exceptions: another parameter reads a granted key with `{tag:KEY}`, or renames a key to it.
fn follows_a_granted_key(grant: &Value, others: &[&Value], key: &str) -> bool {
    let rules = others
        .iter()
        .flat_map(|json| json["rules"].as_array().unwrap());
    let values: String = rules
        .flat_map(|rule| [&rule["tags"][key], &rule["defaults"][key]])
        .map(Value::to_string)
        .collect();
    let mut followed: BTreeSet<_> = values
        .split("{tag:")
        .skip(1)
        .flat_map(|rest| rest.split('}').next())
        .collect();
    if others[0]["spellings"].is_object() {
        followed.extend(
            random::RENAMED
                .iter()
                .filter(|(_, old)| *old == key)
                .map(|(right, _)| right),
        );
    }
    followed
        .into_iter()
        .any(|read| is_granted(grant, read) || follows_a_granted_key(grant, others, read))
}

proptest! {
    #![proptest_config(random::config(400))]

    /// A team's tags that are there already keep their slots, so where room is short it counts only if they are new.
    #[test]
    fn beyond_its_grants_the_plan_is_the_plan_without_the_parameter(
        mut account in random::account(),
        (mut root, neighbour, team) in (random::policy(false), team(), team()),
        (grant, neighbours_grant) in (grant(), grant()),
        (is_first, has_lost_its_cluster) in (any::<bool>(), any::<bool>()),
    ) {
        account.inventory.is_cluster_deleted = has_lost_its_cluster && account.inventory.group.is_storage();
        let [name, neighbours_name] = if is_first { ["teams/a", "teams/b"] } else { ["teams/b", "teams/a"] };
        root["delegate"] = json!({name: grant, neighbours_name: neighbours_grant});
        let texts = [&root, &neighbour, &team].map(Value::to_string);
        let named = [("policy", &*texts[0]), (neighbours_name, &texts[1]), (name, &texts[2])];
        let [without, with] = [&named[..2], &named].map(|named| account.plan(&stored(named)));

        let is_beyond = |key: &str| !is_granted(&grant, key) && !follows_a_granted_key(&grant, &[&root, &neighbour], key);
        let beyond = |plan| Vec::from_iter(ChangeRecord::all_of(plan).filter(|change| is_beyond(&change.key)));
        let lacks_room = |plan| Finding::all_of(plan).any(|finding| finding.message.contains("50 tags"));
        let is_full = account.resources().any(|(_, tags)| tags.len() >= 49);
        let has_room = !is_full && !lacks_room(&with) && !lacks_room(&without);
        prop_assert!(!has_room || beyond(&with) == beyond(&without), "{}\n{}", printed(&with), printed(&without));
    }

    #[test]
    fn a_teams_new_keys_take_no_room_from_any_other(account in random::account(), mut root in random::policy(false), count in 1..30usize) {
        let kinds = root["match"].clone();
        root["delegate"] = json!({"teams/a": {"keys": "0*", "match": kinds}});
        let new_keys = serde_json::Map::from_iter((0..count).map(|n| (format!("0{n}"), json!("x"))));
        let texts = [root, json!({"match": kinds, "tags": new_keys})].map(|json| json.to_string());
        let named = [("policy", &*texts[0]), ("teams/a", &texts[1])];
        let [without, with] = [&named[..1], &named].map(|named| account.plan(&stored(named)));
        let beyond = |plan| Vec::from_iter(ChangeRecord::all_of(plan).filter(|change| !change.key.starts_with('0')));
        prop_assert!(beyond(&with) == beyond(&without), "{}\n{}", printed(&with), printed(&without));
    }
}
