//! Hints that are derived from a node group's disk, AMI and instance types. An uncertain value is an error.

use super::HintResult;
use crate::model::hint::{LABEL, RESOURCE, key};
use crate::model::{Inventory, LaunchTemplate, ValidationError};
use crate::policy::Derive;

const WINDOWS_BUILDS: [(&str, &str); 3] = [
    ("_2019_", "10.0.17763"),
    ("_2022_", "10.0.20348"),
    ("_2025_", "10.0.26100"),
];

impl Derive {
    pub(super) fn derive_hints(self, inventory: &Inventory) -> Vec<HintResult> {
        match self {
            Self::EphemeralStorage => {
                let value = compute_ephemeral_storage(inventory);
                vec![(key(RESOURCE, "ephemeral-storage"), value)]
            }
            Self::Windows if is_windows(inventory) => {
                let build = find_windows_build(get_ami_type(inventory));
                let count = count_pod_addresses(inventory);
                vec![
                    (key(LABEL, "kubernetes.io/os"), Ok("windows".into())),
                    (key(LABEL, "node.kubernetes.io/windows-build"), build),
                    (key(RESOURCE, "vpc.amazonaws.com/PrivateIPv4Address"), count),
                ]
            }
            Self::Windows => vec![],
        }
    }

    pub(crate) fn reads_templates(self, inventory: &Inventory) -> bool {
        match self {
            Self::EphemeralStorage => inventory.eks.disk_gib.is_none(),
            Self::Windows => is_windows(inventory) && inventory.list_instance_types().is_empty(),
        }
    }

    pub(crate) fn reads_instance_types(self, inventory: &Inventory) -> bool {
        self == Self::Windows && is_windows(inventory)
    }
}

fn get_ami_type(inventory: &Inventory) -> &str {
    inventory.eks.ami_type.as_deref().unwrap_or("CUSTOM")
}

fn is_windows(inventory: &Inventory) -> bool {
    get_ami_type(inventory).starts_with("WINDOWS_")
}

/// Returns `None` if any value is unknown.
fn find_minimum(values: impl Iterator<Item = Option<u32>>) -> Option<u32> {
    values.min().flatten()
}

/// The kubelet keeps 10% of the disk free for eviction, and reserves 1 GiB.
fn compute_ephemeral_storage(inventory: &Inventory) -> Result<String, ValidationError> {
    let templates = inventory.templates.iter();
    let sizes = templates.map(|template| find_pod_disk_gib(template, get_ami_type(inventory)));
    let disk_gib = inventory.eks.disk_gib.or_else(|| find_minimum(sizes));
    match disk_gib.map(|gib| u64::from(gib) * 9 / 10) {
        Some(usable_gib) if usable_gib > 1 => Ok(format!("{}Gi", usable_gib - 1)),
        _ => Err(ValidationError::new(
            "neither the node group nor its launch template shows how large the pods' disk is",
            "declare `resources: {ephemeral-storage: …}`",
        )),
    }
}

fn find_pod_disk_gib(template: &LaunchTemplate, ami_type: &str) -> Option<u32> {
    let devices = ["/dev/xvda", "/dev/sda1", "/dev/xvdb"];
    match devices.map(|device| template.disks.get(device).copied()) {
        [_, _, data] if ami_type.starts_with("BOTTLEROCKET") => data,
        [_, root, _] if ami_type.starts_with("WINDOWS_") => root,
        [root, _, _] if ami_type.starts_with("AL2") => root,
        // An unknown AMI with a `/dev/xvdb` may be Bottlerocket.
        [Some(root), None, None] | [None, Some(root), _] => Some(root),
        _ => None,
    }
}

fn find_windows_build(ami_type: &str) -> Result<String, ValidationError> {
    let mut builds = WINDOWS_BUILDS.into_iter();
    let build = builds.find_map(|(year, build)| ami_type.contains(year).then(|| build.into()));
    build.ok_or_else(|| {
        let message = format!("the Windows build of {ami_type} is unknown");
        ValidationError::new(message, "declare it under `labels`")
    })
}

/// A Windows node has one interface, and keeps one of its addresses.
fn count_pod_addresses(inventory: &Inventory) -> Result<String, ValidationError> {
    let instance_types = inventory.list_instance_types().into_iter();
    match find_minimum(instance_types.map(|name| inventory.addresses.get(name).copied())) {
        Some(address_count) => Ok(address_count.saturating_sub(1).to_string()),
        None => Err(ValidationError::new(
            "the group's instance types are unknown",
            "declare it under `resources`",
        )),
    }
}
