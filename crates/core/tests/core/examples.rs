//! What the project shows its users: the example policies and the schema.

use nodetag_core::model::{Group, GroupKind, Taint};
use nodetag_core::policy::{Source, json_schema, store};

use crate::account::{Account, printed, tags};
use crate::{files, policy, root, with_tables};

fn small_account() -> Vec<Account> {
    let groups = [
        (GroupKind::Managed, "web"),
        (GroupKind::Managed, "gpu-a10"),
        (GroupKind::SelfManaged, "workers"),
        (GroupKind::SelfManaged, "etcd0"),
        (GroupKind::SpotFleet, "sfr-1"),
        (GroupKind::Karpenter, "default"),
        (GroupKind::AutoMode, "system"),
        (GroupKind::Storage, "shop"),
    ];
    let mut accounts = groups.map(|(kind, name)| Account::new(kind, name));
    let [web, gpu, workers, etcd, fleet, ..] = &mut accounts;
    web.inventory.tags = tags(&[
        ("Team", "shop"),
        ("CostCenter", "0042"),
        ("Schedule", "always"),
    ]);
    gpu.inventory.eks.labels = tags(&[("accelerator", "a10"), ("team", "ml")]);
    gpu.inventory.eks.taints = vec![Taint {
        key: "nvidia.com/gpu".into(),
        value: String::new(),
        effect: "NO_SCHEDULE".into(),
    }];
    gpu.inventory.eks.disk_gib = Some(80);
    workers.asg().tags = tags(&[("role", "worker")]);
    etcd.asg().tags = tags(&[("role", "etcd")]);
    fleet.inventory.tags = tags(&[("Team", "batch")]);
    for legacy in [workers, etcd, fleet] {
        let group = &mut legacy.inventory.group;
        *group = Group::from_nodes(
            group.kind(),
            "legacy",
            group.nodegroup().unwrap(),
            group.asg(),
        );
    }
    for account in &mut accounts {
        account.inventory.cluster_tags = tags(&[("Environment", "production"), ("Name", "prod")]);
        account.grow();
    }
    accounts.into()
}

#[test]
fn each_example_gives_its_plan_and_then_nothing() {
    let tables = files("infra/policies", "csv").into_iter();
    let tables: Vec<_> = tables
        .map(|(name, text)| Source::file(&format!("{name}.csv"), &text))
        .collect();
    for (name, text) in files("infra/policies", "yaml") {
        store::check(&Source::file(&name, &text)).unwrap();
        let (policy, mut plans) = (with_tables(&text, &tables), String::new());
        assert_eq!(policy.warnings, []);
        for mut account in small_account() {
            let applied = account.run(&policy);
            plans += &format!(
                "# {}\n{}\n",
                applied.group.nodegroup().unwrap_or("storage"),
                printed(&applied)
            );
            assert!(!account.plan(&policy).has_writes(), "{name}");
        }
        insta::assert_snapshot!(name, plans);
    }
}

#[test]
fn the_schema_file_is_up_to_date() {
    let file = std::fs::read_to_string(root().join("infra/policy.schema.json")).unwrap();
    assert!(
        file == json_schema(),
        "run `nodetag schema > infra/policy.schema.json`"
    );
}

#[test]
fn widened_to_karpenter_the_examples_keep_a_pools_own_values() {
    let examples = files("infra/policies", "yaml");
    for (name, text) in examples
        .iter()
        .filter(|(name, _)| ["cost-allocation", "per-group"].contains(&name.as_str()))
    {
        let mut pool = Account::new(GroupKind::Karpenter, "default");
        pool.inventory.cluster_tags = tags(&[("CostCenter", "1000")]);
        pool.launch().tags = tags(&[("CostCenter", "2000"), ("Team", "ml")]);
        let widened = match name.as_str() {
            "per-group" => format!("{text}\nmatch: {{kind: karpenter}}"),
            _ => text.clone(),
        };
        let plan = printed(&pool.run(&policy(&widened)));
        assert!(
            plan.contains("vol-0 Team: - > ml")
                && !plan.contains("i-0 CostCenter")
                && !plan.contains("i-0 Team"),
            "{name}\n{plan}"
        );
    }
}
