//! The message for each mistake, and the limits.

use nodetag_core::policy::{MAX_SIZE, Policy, Source};

fn message(text: &str) -> String {
    Policy::parse(&[Source::file("policy.yaml", text)]).map_or_else(
        |invalid| invalid.to_string(),
        |_| panic!("accepted: {text}"),
    )
}

fn messages(texts: &[&str]) -> String {
    let shown = |text: &str| {
        text.chars()
            .take(110)
            .collect::<String>()
            .replace('\n', "\n| ")
    };
    texts
        .iter()
        .map(|text| format!("| {}\n{}\n\n", shown(text), message(text)))
        .collect()
}

#[test]
fn structure() {
    let texts = [
        "defualts: {Owner: me}",
        "colour: red",
        "cluster: prod\ntags: {A: a}",
        "match: {clsuter: prod}",
        "match: {kind: fargate}",
        "match: {kind: selfmanaged}",
        "match: {labels: {'gpu*': a}}",
        "tags: {Team: a, Team: b}",
        "tags: {A: a}\ntags: {B: b}",
        "match: {}\ntags: {A: a}",
        "match:\ntags: {A: a}",
        "except: []\ntags: {A: a}",
        "except: [{}]\ntags: {A: a}",
        "rules: [{match: {cluster: prod}}]",
        "rules: [{rules: []}]",
        "rules:\n  tags: {A: a}",
        "targets: [instance]",
        "inherit: {nodegroups: '*'}",
        "prune: maybe",
        "tags:\n  Team: web\n  targets: asg",
        "version: 2\nfuture: true",
        "- tags: {A: a}",
        "tags:\n\tTeam: web",
        "tags:\n\u{a0}\u{a0}Team: web",
        "tags:\n  Team:\u{a0}web",
        "```yaml\ntags: {A: a}\n```",
        "tags:\n  A: a\n B: b",
        "tags: {Team: 'web}",
        "tags: {Team: web",
        "tags: &a {A: *a}",
    ];
    insta::assert_snapshot!(messages(&texts));
}

#[test]
fn keys_and_values() {
    let texts = [
        "tags:\n  Team:",
        "tags: {Team: ~}",
        "tags: {Team: null}",
        "tags: {Team: [a, b]}",
        "tags: {'AWS:owner': a}",
        "defaults: {kubernetes.io/cluster/prod: shared}",
        "tags: {k8s.io/cluster-autoscaler/enabled: true}",
        "remove: ['eks:cluster-name']",
        "remove: ['Old*']",
        "require: 'Cost*'",
        "tags: {Team: 'aws:ops'}",
        "tags: {' Team': a}",
        "tags: {'': a}",
        "tags: {Team: \"\\e[31m\"}",
        &format!("tags: {{{}: a}}", "k".repeat(129)),
        &format!("tags: {{Team: {}}}", "v".repeat(257)),
        "tags: {Name: '{nodegrup}'}",
        "tags: {Name: '{label}'}",
        "tags: {Name: '{label:a|{cluster}}'}",
        "tags: {Name: '{cluster:x}'}",
        "tags: {'{cluster}': a}",
        r#"tags: {Name: "\{a}"}"#,
    ];
    insta::assert_snapshot!(messages(&texts));
}

#[test]
fn hints() {
    let texts = [
        "tags: {k8s.io/cluster-autoscaler/node-template/taint/gpu: NoSchedule}",
        "tags: {k8s.io/cluster-autoscaler/node-template/taints/gpu: 'a:NoSchedule'}",
        "tags: {k8s.io/cluster-autoscaler/node-template/label/: a}",
        "tags: {'my-eks:cluster-name': a}",
        "autoscaler: {labels: {gpu: 'true:NoSchedule'}}",
        "autoscaler: {labels: {gpu: 'a b'}}",
        "autoscaler: {taints: {gpu: 'true:NO_SCHEDULE'}}",
        "autoscaler: {taints: {a.io/b.io/c: 'x:NoSchedule'}}",
        "autoscaler: {resources: {ephemeral-storage: 20GB}}",
        "autoscaler: {options: {scaledownunneededtime: 10 minutes}}",
        "autoscaler: {derive: [disk]}",
        "autoscaler: {copy_label: '*'}",
    ];
    insta::assert_snapshot!(messages(&texts));
}

#[test]
fn habits_from_other_tools() {
    let texts = [
        "inherit: *",
        "inherit: [*]",
        "match: {cluster: *-prod}",
        "inherit:\n  - '*'\n  - !Schedule\n",
        "inherit: ['*', !Schedule]",
        "inherit: [!Schedule, '*']",
        "inherit: ['*', !alpha.eksctl.io/*]",
        "tags:\n  Name: !Ref Name",
        "inherit: “*”",
        "tags:\n  Name: {cluster}",
        "tags:\n  Name: {label:team|none}",
        "tags:\n  Name: {cluster}-{nodegroup}",
        "tags: {Name: eks-{nodegroup}}",
        "tags:\n  Name: ${cluster}",
        "tags: {Name: ${cluster}}",
        "match:\n  cluster: ${cluster}\ntags: {A: a}",
        "tags: {Name: '{{cluster}}'}",
        "tags:\n  Name: {{cluster}}",
        "tags: [{Key: Team, Value: a}]",
        "tags: {Key: Team, Value: a}",
        "tags: {Team: a, propagate_at_launch: true}",
        "tags: {Team: {value: a, PropagateAtLaunch: true}}",
        "tags: Team=web",
        "inherit: all",
        "inherit: true",
        r#"{"inherit": "all"}"#,
        "match: {nodegroup: [all]}",
        "inherit: Team, Env",
        "inherit: ['Team, Env']",
        "remove: Old,Older",
        r#"{"inherit": ["all"]}"#,
        r#"{"inherit": ["Team,Env"]}"#,
        r#"{"remove": ["Old, Older"]}"#,
        "tags: {“Team”: web}",
        "match: {tags: {'${key}': a}}",
        "autoscaler: {taints: {dedicated=ci: ':NoSchedule'}}",
        "autoscaler: {options: {new: '${value}'}}",
    ];
    insta::assert_snapshot!(messages(&texts));
}

#[test]
fn a_suspect_name_can_be_insisted_on() {
    crate::policy(
        r#"{match: {nodegroup: ["all"], labels: {gpu: true}}, remove: ["a,b"], tags: {A: !!str 1, "prune": me}}"#,
    );
}

#[test]
fn every_wrong_parameter_is_named() {
    let sources = [
        Source::file("a", "tgas: {}"),
        Source::file("b", "prune: true"),
        Source::file("c", "\u{feff}#\r\né: ["),
    ];
    let places: Vec<_> = Policy::parse(&sources)
        .unwrap_err()
        .0
        .into_iter()
        .map(|d| (d.origin, d.line, d.column))
        .collect();
    assert_eq!(places, [("a".into(), 1, 1), ("c".into(), 2, 4)]);
}

#[test]
fn past_the_limits_a_policy_is_refused() {
    assert!(message(&"#".repeat(MAX_SIZE + 1)).contains("larger than 256 KiB"));
    for open in ["[", "{a: ", "- "] {
        assert!(
            message(&open.repeat(50_000)).contains("nested more than 32"),
            "{open}"
        );
    }
    let laughs: String = (1..30)
        .map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9)))
        .collect();
    assert!(message(&format!("a0: &a0 x\n{laughs}")).contains("more than 100000 values"));
    let long_text = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(100));
    assert!(message(&long_text).contains("more than 100000 values"));
}

#[test]
fn a_large_real_policy_is_within_the_limits() {
    let rules: String = (0..2000)
        .map(|n| format!("- {{match: {{nodegroup: g{n}}}, tags: {{<<: *shared, Team: t{n}}}}}\n"))
        .collect();
    let policy = crate::policy(&format!(
        "tags: &shared {{A: a, B: b, C: c, Team: none}}\nrules:\n{rules}"
    ));
    assert_eq!(policy.rule_sources().count(), 2001);
}

#[test]
fn several_in_one_run_and_fields_that_are_not_supported() {
    let texts = [
        "prnue: true\ntags: {A: '{zoen}', 'aws:b': c}\nrules:\n- {match: {kind: fargate, clsuter: a}}\n- {name: a}",
        "tags: &a {A: '{x}'}\nrules: [{tags: *a}, {tags: *a}]",
        "tags: {A: '{account_tag:X}'}",
        "match: {account_tags: {A: a}}",
        "match: {cluster_tag: {A: a}}",
        "require: {A: , 'B*': b}",
        "remove: 'Team '",
        "remove: [' aws:a']",
    ];
    insta::assert_snapshot!(messages(&texts));
}

#[test]
fn warnings() {
    let text = "match: {account: [prod, '1234'], region: [us-west-2a, EU-*], kind: karpenter}
except: {cluster: '^a', labels: {a: b$}}
tags: {adopt: true, A: '{cluster|upper}', B: '{label:a|label:b}', C: '{label:a|nodegroup}', D: '{label:a|n:a}'}";
    let warnings = crate::policy(text).warnings;
    insta::assert_snapshot!(
        warnings
            .iter()
            .map(|warning| format!("{warning}\n"))
            .collect::<String>()
    );
}

#[test]
fn a_match_field_gets_a_warning_only_if_none_of_its_rules_kinds_has_it() {
    for (text, warnings) in [
        ("{match: {namespace: shop}, tags: {A: a}}", 1),
        ("{match: {kind: '*', namespace: shop}, tags: {A: a}}", 1),
        (
            "{match: {kind: karpenter, asg: a, tags: {A: a}}, tags: {A: a}}",
            2,
        ),
        (
            "{match: {kind: storage}, rules: [{match: {nodegroup: web}, tags: {A: a}}]}",
            1,
        ),
        (
            "{except: [{cluster: a}, {namespace: shop}], tags: {A: a}}",
            1,
        ),
        (
            "{match: {kind: [managed, storage], namespace: shop}, tags: {A: a}}",
            0,
        ),
        (
            "{match: {namespace: shop}, rules: [{match: {kind: storage}, tags: {A: a}}]}",
            0,
        ),
        ("{match: {namespace: shop}, never_touch: Backup}", 0),
        (
            "{except: {namespace: shop}, tags: {A: a}, rules: [{match: {kind: storage}, tags: {A: a}}]}",
            0,
        ),
    ] {
        assert_eq!(crate::policy(text).warnings.len(), warnings, "{text}");
    }
}

#[test]
fn spellings_lists_and_lookups() {
    let chain: String = (0..40)
        .map(|n| format!("K{n}: '{{tag:K{}}}', ", n + 1))
        .collect();
    let texts = [
        "spellings: [Team]",
        "spellings:\n  Team:",
        "spellings: {Team: [owner], Owner: []}",
        "spellings: {Team: [squad]}\n---\nspellings: {Crew: [Squad]}",
        "spellings: {Team: ['team*']}",
        "spellings: {Team: 'squad, crew'}",
        "spellings: {Cluster: ['EKS:cluster-name']}",
        "spellings: {Env: {production: [prod]}}",
        "spellings: {Env: {values: {prod: [], Prod: []}}}",
        "tags: {A: []}",
        "tags: {A: [['{asg}'], a]}",
        "tags: {A: [{asg}, a]}",
        "tags: {A: '{tag}'}",
        "tags: {A: '{tag:nodetag:owned}'}",
        "tags: {A: '{tag:A|none}'}",
        "tags: {A: '{tag:B}'}\nrules: [{defaults: {B: ['{asg}', {table: t.csv, where: {K: '{tag:A}'}}]}}]",
        &format!("tags: {{{chain}}}"),
        "rules: [{defaults: {New: '{tag:old}'}, remove: old}]",
        "tags: {A: {table: t.csv}}",
        "tags: {A: {table: t.xlsx, where: {K: k}}}",
        "tags: {A: {table: t.csv, where: {K: k}, colum: A}}",
        "tags: {A: {table: t.csv, where: {K: k, k: k}}}",
        "tags: {A: {table: t.csv, where: {K: {cluster}}}}",
    ];
    insta::assert_snapshot!(messages(&texts));
}

#[test]
fn a_value_that_a_later_parameter_respells_is_warned_of() {
    let compares = "match: {cluster_tags: {Env: [prod, 'pr*', production]}}\nrequire: {Env: '!PROD', Team: prod}";
    let spellings = "spellings: {Env: {values: {production: prod}}}";
    let policy = Policy::parse(&[Source::file("a", compares), Source::file("b", spellings)]);
    let warnings = policy.unwrap().warnings;
    let places = warnings
        .iter()
        .map(|warning| (warning.line, warning.column));
    assert_eq!(Vec::from_iter(places), [(1, 30), (2, 16)]);
}
