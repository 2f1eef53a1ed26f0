//! One node group in a model of AWS, which keeps its own record of who wrote what.

mod printing;
mod running;
mod state;

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use nodetag_core::execute::write::edit::TagWrite;
use nodetag_core::model::storage::{PVC_NAME, SNAPSHOT_NAME};
use nodetag_core::model::tag::MARKER;
use nodetag_core::model::{
    Group, GroupKind, Inventory, LaunchTemplate, MarkerState, ResourceId, ResourceType,
    TagOperation, TagPolicy, Tags, TemplateRef,
};
use nodetag_core::plan::context::PlanMode;

pub use self::printing::printed;
pub use self::state::{FakeAsg, FakeGroup, FakeInstance, FakePersistentVolume, FakeResource};

/// The value that the organization's tag policy refuses.
pub const FORBIDDEN: &str = "forbidden";

pub fn tags(pairs: &[(&str, &str)]) -> Tags {
    pairs
        .iter()
        .map(|(key, value)| ((*key).to_owned(), (*value).to_owned()))
        .collect()
}

pub fn filler(count: usize) -> Tags {
    (0..count)
        .map(|n| (format!("Filler{n:02}"), "x".to_owned()))
        .collect()
}

fn attached(id: String, tags: Tags, created: Option<DateTime<Utc>>) -> FakeResource {
    FakeResource { id, tags, created }
}

fn slots(tags: &Tags) -> usize {
    tags.keys().filter(|key| !key.starts_with("aws:")).count()
}

fn breaks_metadata(key: &str) -> bool {
    key.contains([' ', '/'])
}

#[derive(Clone, Debug, PartialEq)]
pub struct Holding {
    pub value: String,
    pub propagates: bool,
    pub is_own: bool,
}

#[derive(Clone)]
pub struct Account {
    pub inventory: FakeGroup,
    /// The resource, key and value of each tag that nodetag put there.
    pub written: BTreeSet<(String, String, String)>,
    /// The key of each tag that nodetag deleted without having written it.
    pub deleted_from_others: BTreeSet<String>,
    /// The same, for overwrites.
    pub overwritten: BTreeSet<String>,
    /// The number in its first instance's id.
    pub serial: usize,
    /// Under `adopt`, a claim counts as a write.
    pub may_adopt: bool,
    /// One that can be read. EC2 refuses `FORBIDDEN` whatever this says.
    pub tag_policy: TagPolicy,
    /// The version of its launch templates that the ASG names.
    pub template_version: &'static str,
    /// For the resources that it gets from now on. None is long ago.
    pub created: Option<DateTime<Utc>>,
    pub plan_mode: PlanMode,
}

impl Account {
    pub fn new(kind: GroupKind, name: &str) -> Self {
        let has_asg = matches!(kind, GroupKind::Managed | GroupKind::SelfManaged);
        let asg = has_asg.then(|| FakeAsg {
            name: format!("{name}-asg"),
            ..FakeAsg::default()
        });
        let inventory = FakeGroup {
            group: match kind {
                GroupKind::Storage => Group::from_storage(Some("prod"), Some(name)),
                _ => Group::from_nodes(
                    kind,
                    "prod",
                    name,
                    asg.as_ref().map(|asg| asg.name.as_str()),
                ),
            },
            templates: Vec::from_iter(has_asg.then(LaunchTemplate::default)),
            asg,
            ..FakeGroup::default()
        };
        Self {
            inventory,
            written: BTreeSet::new(),
            deleted_from_others: BTreeSet::new(),
            overwritten: BTreeSet::new(),
            serial: 0,
            may_adopt: false,
            tag_policy: TagPolicy::default(),
            template_version: "2",
            created: None,
            plan_mode: PlanMode::Cli,
        }
    }

    pub fn asg(&mut self) -> &mut FakeAsg {
        self.inventory.asg.as_mut().unwrap()
    }

    fn launch_tags(&self, template: &LaunchTemplate) -> Tags {
        let of_asg = self.inventory.asg.iter().flat_map(|asg| {
            asg.tags
                .iter()
                .filter(|(key, _)| asg.propagating.contains(*key))
        });
        template
            .instance_tags
            .iter()
            .chain(of_asg)
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    }

    pub fn can_launch(&self) -> bool {
        let any_exposes = self
            .inventory
            .templates
            .iter()
            .any(|template| template.exposes_tags);
        self.inventory
            .templates
            .iter()
            .map(|template| self.launch_tags(template))
            .all(|tags| {
                slots(&tags) <= 50
                    && !tags.iter().any(|(key, value)| {
                        value == FORBIDDEN || (any_exposes && breaks_metadata(key))
                    })
            })
    }

    /// From each launch template in turn.
    pub fn launch(&mut self) -> &mut FakeInstance {
        let n = self.serial + self.inventory.instances.len();
        let templates = &self.inventory.templates;
        let template = templates
            .get(n % templates.len().max(1))
            .cloned()
            .unwrap_or_default();
        let id = format!("i-{n}");
        self.inventory.members.insert(id.clone());
        let mut tags = self.launch_tags(&template);
        for (key, value) in &tags {
            let of_asg = |asg: &FakeAsg| {
                asg.propagating.contains(key)
                    && self
                        .written
                        .contains(&(asg.name.clone(), key.clone(), value.clone()))
            };
            if self.inventory.asg.as_ref().is_some_and(of_asg) {
                self.written
                    .insert((id.clone(), key.clone(), value.clone()));
            }
        }
        tags.insert("aws:ec2launchtemplate:id".into(), template.id);
        self.inventory.instances.push_mut(FakeInstance {
            id,
            tags,
            is_spot: n % 2 == 1,
            created: self.created,
            exposes_tags: template.exposes_tags,
            volumes: vec![attached(
                format!("vol-{n}"),
                template.volume_tags,
                self.created,
            )],
            interface: Some(attached(format!("eni-{n}"), Tags::new(), None)),
            ..FakeInstance::default()
        })
    }

    /// A persistent volume with a snapshot for storage, and otherwise an instance if one can be launched.
    pub fn grow(&mut self) {
        if self.inventory.group.is_storage() {
            let n = self.serial + self.inventory.storage.len();
            self.inventory.storage.push(FakePersistentVolume {
                volume: attached(
                    format!("vol-{n}"),
                    tags(&[(PVC_NAME, "data")]),
                    self.created,
                ),
                snapshots: vec![attached(
                    format!("snap-{n}"),
                    tags(&[(SNAPSHOT_NAME, "daily")]),
                    self.created,
                )],
            });
        } else if self.can_launch() {
            self.launch();
        }
    }

    pub fn resources(&mut self) -> impl Iterator<Item = (&String, &mut Tags)> {
        let FakeGroup {
            asg,
            instances,
            storage,
            ..
        } = &mut self.inventory;
        let nodes = instances.iter_mut().flat_map(|instance| {
            let attached = instance
                .volumes
                .iter_mut()
                .chain(&mut instance.interface)
                .map(|a| (&a.id, &mut a.tags));
            [(&instance.id, &mut instance.tags)]
                .into_iter()
                .chain(attached)
        });
        let stored = storage
            .iter_mut()
            .flat_map(|pv| [&mut pv.volume].into_iter().chain(&mut pv.snapshots));
        let stored = stored.map(|resource| (&resource.id, &mut resource.tags));
        asg.iter_mut()
            .map(|asg| (&asg.name, &mut asg.tags))
            .chain(nodes)
            .chain(stored)
    }

    pub fn is_new(&self, id: &str) -> bool {
        let FakeGroup {
            asg,
            instances,
            storage,
            ..
        } = &self.inventory;
        let mut times: Vec<_> = asg.iter().map(|asg| (&asg.name, asg.created)).collect();
        for instance in instances {
            times.push((&instance.id, instance.created));
            times.extend(
                instance
                    .interface
                    .iter()
                    .map(|interface| (&interface.id, instance.created)),
            );
            times.extend(
                instance
                    .volumes
                    .iter()
                    .map(|volume| (&volume.id, volume.created)),
            );
        }
        let stored = storage
            .iter()
            .flat_map(|pv| pv.snapshots.iter().chain([&pv.volume]));
        times.extend(stored.map(|resource| (&resource.id, resource.created)));
        times
            .into_iter()
            .any(|(other, created)| other == id && created.is_some())
    }

    /// Every tag but the markers, by resource and key.
    pub fn holdings(&mut self) -> BTreeMap<(String, String), Holding> {
        let asg = self.inventory.asg.clone().unwrap_or_default();
        let mut holdings = BTreeMap::new();
        for (id, tags) in self.resources() {
            let is_asg = *id == asg.name;
            let resource_type = if is_asg {
                ResourceType::Asg
            } else {
                ResourceType::Instance
            };
            let marker = MarkerState::from_tags(resource_type, tags);
            for (key, value) in tags.iter().filter(|(key, _)| *key != MARKER) {
                let holding = Holding {
                    value: value.clone(),
                    propagates: is_asg && asg.propagating.contains(key),
                    is_own: marker.owns(key, value),
                };
                holdings.insert((id.clone(), key.clone()), holding);
            }
        }
        holdings
    }

    pub fn state(&self) -> (&Option<FakeAsg>, &[FakeInstance], &[FakePersistentVolume]) {
        (
            &self.inventory.asg,
            &self.inventory.instances,
            &self.inventory.storage,
        )
    }

    /// Panics on a call that AWS would refuse as invalid.
    pub fn write(&mut self, resource: &ResourceId, write: &TagWrite) {
        let list = &write.tags;
        let is_asg = resource.resource_type == ResourceType::Asg;
        let is_set = write.operation == TagOperation::Set;
        let exposes = self
            .inventory
            .instances
            .iter()
            .any(|instance| instance.id == resource.id && instance.exposes_tags);
        assert!(
            !(is_set && exposes && list.iter().any(|tag| breaks_metadata(&tag.key))),
            "a key that metadata refuses"
        );
        for tag in list.iter() {
            let (key, value) = (tag.key.to_string(), tag.value.to_string());
            let tags = self
                .resources()
                .find(|(id, _)| **id == resource.id)
                .unwrap()
                .1;
            if !is_set && tags.get(&key) != Some(&value) {
                continue;
            }
            let old = if is_set {
                tags.insert(key.clone(), value.clone())
            } else {
                tags.remove(&key)
            };
            assert!(slots(tags) <= 50, "{} has more than 50 tags", resource.id);
            let is_resent = is_set && !is_asg && old.as_ref() == Some(&value);
            if is_resent {
                continue;
            }
            let was_ours = old.is_none_or(|old| {
                self.written
                    .remove(&(resource.id.clone(), key.clone(), old))
            });
            if !was_ours && key != MARKER {
                if is_set {
                    &mut self.overwritten
                } else {
                    &mut self.deleted_from_others
                }
                .insert(key.clone());
            }
            if is_asg {
                self.asg().propagating.remove(&key);
                self.asg()
                    .propagating
                    .extend((is_set && tag.propagate).then(|| key.clone()));
            }
            self.written
                .extend(is_set.then(|| (resource.id.clone(), key, value)));
        }
        if self.may_adopt {
            self.note_claims(resource);
        }
    }

    fn note_claims(&mut self, resource: &ResourceId) {
        let tags = self
            .resources()
            .find(|(id, _)| **id == resource.id)
            .unwrap()
            .1
            .clone();
        let marker = MarkerState::from_tags(resource.resource_type, &tags);
        let claimed = tags
            .into_iter()
            .filter(|(key, value)| marker.owns(key, value));
        self.written
            .extend(claimed.map(|(key, value)| (resource.id.clone(), key, value)));
    }

    pub fn list_template_refs(&self) -> impl Iterator<Item = (TemplateRef, &LaunchTemplate)> {
        let templates = self.inventory.templates.iter().enumerate();
        templates.map(|(at, template)| {
            let name = Some(format!("{}/{at}", self.inventory.group));
            let version = self.template_version.to_owned();
            (
                TemplateRef {
                    id: None,
                    name,
                    version,
                },
                template,
            )
        })
    }

    /// As much of the group as discovery finds.
    pub fn discovered(&self) -> Inventory {
        let all = &self.inventory;
        let mut found = Inventory {
            group: all.group.clone(),
            asg: all.asg.as_ref().map(FakeAsg::to_asg),
            members: &all.members | &all.pending_instances,
            ..Inventory::default()
        };
        found
            .members
            .extend(all.storage.iter().map(|pv| pv.volume.id.clone()));
        if let Some(asg) = &mut found.asg {
            asg.templates = self.list_template_refs().map(|(named, _)| named).collect();
        }
        if all.group.kind() != GroupKind::Managed {
            found.tags = all.tags.clone();
        }
        found
    }
}
