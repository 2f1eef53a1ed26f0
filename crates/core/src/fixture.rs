//! Builds a policy and a group for unit tests.
//!
//! A tag is written `KEY=VALUE`, followed by `!` if nodetag owns it and by `>` if it propagates.

use chrono::TimeDelta;
use itertools::Itertools;

use crate::model::ResourceType::{self, Asg, Instance, Volume};
use crate::model::tag::MARKER;
use crate::model::{
    self, Fingerprint, Group, GroupKind, Inventory, Marker, Resource, TagState, Tags,
};
use crate::plan::change::Change;
use crate::plan::context::{Context, PlanMode, Purpose, RunContext};
use crate::plan::{Plan, plan_group};
use crate::policy::matched::Matched;
use crate::policy::{Policy, Source};

/// A managed node group, planned for the command line.
pub(crate) struct Fixture<'a> {
    pub policy: Policy,
    pub inventory: Inventory,
    pub run: RunContext<'a>,
}

impl Fixture<'_> {
    pub fn new(policy: &str) -> Self {
        Self {
            policy: Policy::parse(&[Source::file("policy", policy)]).unwrap(),
            inventory: Inventory {
                group: Group::from_nodes(GroupKind::Managed, "prod", "web", Some("asg")),
                ..Inventory::default()
            },
            run: RunContext::default(),
        }
    }

    pub fn in_mode(mut self, plan_mode: PlanMode) -> Self {
        self.run.plan_mode = plan_mode;
        self
    }

    pub fn with_asg(mut self, tags: &str) -> Self {
        self.inventory.asg = Some(model::Asg {
            resource: make_resource(Asg, "asg", tags),
            templates: Default::default(),
            instance_types: Vec::new(),
            has_warm_pool: false,
        });
        self
    }

    /// Adds `i-1`, which is two days old.
    pub fn with_instance(mut self, tags: &str) -> Self {
        let mut instance = make_resource(Instance, "i-1", tags);
        instance.created = Some(self.run.now - TimeDelta::days(2));
        self.inventory.add_member(instance);
        self
    }

    /// Adds `vol-1` to the instance. It has just been created.
    pub fn with_volume(mut self, tags: &str) -> Self {
        let mut volume = make_resource(Volume, "vol-1", tags);
        volume.created = Some(self.run.now);
        self.inventory.add_children(|_| vec![volume.clone()]);
        self
    }

    pub fn with_context<T>(&self, call: impl FnOnce(&Context) -> T) -> T {
        let policy = Matched::new(&self.policy, &self.inventory);
        call(&Context::new(
            &self.inventory,
            &policy,
            Purpose::Enforce,
            self.run,
        ))
    }

    pub fn plan(&self) -> Plan {
        plan_group(&self.inventory, &self.policy, self.run)
    }

    pub fn plan_key(&self, resource_id: &str, key: &str) -> Change {
        let plan = self.plan();
        let mut changes = plan.iter_changes();
        let found = changes.find(|(plan, it)| plan.resource.id == resource_id && &*it.key == key);
        found.unwrap().1.clone()
    }

    /// Returns the planned tags of one resource. A blocked one is followed by `(REASON)`, and each finding is `[CODE]`.
    pub fn format_plan(&self, resource_id: &str) -> String {
        let plan = self.plan();
        let changes = plan
            .iter_changes()
            .filter(|(plan, _)| plan.resource.id == resource_id);
        changes.map(|(_, change)| format_change(change)).join(" ")
    }
}

pub(crate) fn format_change(change: &Change) -> String {
    let tag = change.after.as_ref().map_or("-".into(), |tag| {
        let [owned, flag] = [tag.owned, tag.propagate].map(usize::from);
        format!("{}{}{}", &*tag.value, "!".repeat(owned), ">".repeat(flag))
    });
    let reason = change.blocked.as_ref().map_or_default(|reason| {
        let text = format!("{reason:?}");
        format!("({})", text.split('(').next().unwrap())
    });
    let findings = change
        .iter_findings()
        .map(|it| format!("[{}]", it.code().into_str()));
    format!("{}={tag}{reason}{}", change.key, findings.format(""))
}

pub(crate) fn parse_tag(text: &str) -> TagState {
    TagState {
        value: model::TagValue::unchecked(text.trim_end_matches(['!', '>'])),
        owned: text.contains('!'),
        propagate: text.contains('>'),
    }
}

pub(crate) fn make_resource(resource_type: ResourceType, id: &str, text: &str) -> Resource {
    let (mut tags, mut marker, mut propagating) = (Tags::new(), Marker::default(), Vec::new());
    for (key, state) in text
        .split_whitespace()
        .filter_map(|tag| tag.split_once('='))
    {
        let tag = parse_tag(state);
        tags.insert(key.into(), tag.value.to_string());
        marker
            .main
            .extend(tag.owned.then(|| Fingerprint::new(key, &tag.value)));
        propagating.extend(tag.propagate.then(|| key.to_owned()));
    }
    if !marker.is_empty() {
        tags.insert(MARKER.into(), marker.to_string());
    }
    Resource {
        propagating: propagating.into_iter().collect(),
        ..Resource::new(resource_type, id.into(), tags)
    }
}

/// Returns `tags` and `count` unowned tags.
pub(crate) fn pad_tags(tags: &str, count: usize) -> String {
    let padding = (0..count).map(|index| format!("Pad{index}=x")).join(" ");
    format!("{tags} {padding}")
}
