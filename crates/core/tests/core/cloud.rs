//! Several groups in the model of AWS, answering the steps of the real run loop.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::LazyLock;
use std::time::Duration;

use chrono::{DateTime, Utc};
use nodetag_core::execute::disposition::RunRecord;
use nodetag_core::execute::job::{Job, JobSpec};
use nodetag_core::execute::read::cache::{Query, QueryResult};
use nodetag_core::execute::read::discovery_queries::Discovery;
use nodetag_core::execute::read::group_state::GroupState;
use nodetag_core::execute::read::launch_templates::{LatestTemplateVersion, TemplatePage};
use nodetag_core::execute::read::schedule::ShuffleSeed;
use nodetag_core::execute::run::{Listener, ProgressCount, Reply, Run, Step};
use nodetag_core::execute::write::batch::Batch;
use nodetag_core::execute::write::group_result::GroupResult;
use nodetag_core::execute::write::revalidate::RevalidationResult;
use nodetag_core::execute::write::writer::{WriteReply, WriteStep};
use nodetag_core::input::event::Request;
use nodetag_core::input::selector::Selector;
use nodetag_core::model::{
    AccountRegion, DescribedAttachment, DescribedInstance, ErrorClass, ErrorReason, Group,
    GroupKind, Inventory, LaunchTemplate, OperationError, ResourceType, TagOperation, TemplateRef,
};
use nodetag_core::plan::Plan;
use nodetag_core::plan::context::PlanMode;

use crate::account::{Account, FORBIDDEN, FakeGroup, FakeInstance, FakeResource};

pub type Fault = Box<dyn Fn(&Batch) -> Option<OperationError>>;

pub struct Cloud {
    pub groups: Vec<Account>,
    pub fault: Fault,
    pub calls: Vec<Batch>,
    pub queries: Vec<Query>,
    /// The id of each instance that was read, each time.
    pub instances_read: Vec<String>,
    pub confirmations: usize,
    pub shuffle: ShuffleSeed,
    /// Pages of other people's launch templates, which a listing gives first.
    pub foreign_pages: usize,
    /// How long each step takes.
    pub latency: Duration,
}

/// What a run has told its listener.
#[derive(Default)]
pub struct Heard {
    pub plans: Vec<(Inventory, Plan)>,
    /// In the order in which they finished.
    pub finished: Vec<GroupResult>,
}

impl Listener for Heard {
    fn on_planned(&mut self, inventory: &Inventory, plan: &Plan) {
        self.plans.push((inventory.clone(), plan.clone()));
    }

    fn on_finished(&mut self, progress: GroupResult, _: ProgressCount) {
        let is_a_bug = |problem: &OperationError| problem.class == ErrorClass::Panic;
        assert!(
            !progress.errors.iter().any(is_a_bug),
            "{:?}",
            progress.errors
        );
        self.finished.push(progress);
    }
}

pub fn failure(class: ErrorClass, message: &str) -> OperationError {
    OperationError::new(class, message).with_response("ec2:CreateTags", "", message)
}

pub static PLACE: LazyLock<AccountRegion> = LazyLock::new(|| AccountRegion {
    account: "111122223333".into(),
    region: "us-west-2".into(),
});
static ALL: LazyLock<Request> = LazyLock::new(|| Request::manual(Selector::All));
static SWEEP: LazyLock<[&Request; 1]> = LazyLock::new(|| [&*ALL]);

pub const NOW: DateTime<Utc> = DateTime::UNIX_EPOCH;

/// A person's, which writes.
pub fn sweep<'a>(spec: impl Into<JobSpec<'a>>) -> Job<'a> {
    Job {
        dry_run: false,
        ..Job::new(spec, &PLACE, &*SWEEP, NOW)
    }
}

pub fn function_sweep<'a>(spec: impl Into<JobSpec<'a>>) -> Job<'a> {
    Job {
        plan_mode: PlanMode::Function,
        ..sweep(spec)
    }
}

fn by_id<'a>(
    resource_type: ResourceType,
    resources: impl Iterator<Item = &'a FakeResource>,
) -> BTreeMap<String, DescribedAttachment> {
    let shown = |resource: &FakeResource| DescribedAttachment {
        resource: resource.to_resource(resource_type),
        attached_to: None,
        device: None,
    };
    resources
        .map(|resource| (resource.id.clone(), shown(resource)))
        .collect()
}

impl Cloud {
    pub fn new(groups: Vec<Account>) -> Self {
        Self {
            groups,
            fault: Box::new(|_| None),
            calls: Vec::new(),
            queries: Vec::new(),
            instances_read: Vec::new(),
            confirmations: 0,
            shuffle: ShuffleSeed(0),
            foreign_pages: 0,
            latency: Duration::ZERO,
        }
    }

    /// Managed node groups `g0`, `g1`… of these sizes. The instances of `g1` start at `i-1000`.
    pub fn of_sizes(sizes: &[usize]) -> Self {
        let group = |(at, size): (usize, &usize)| {
            let mut account = Account::new(GroupKind::Managed, &format!("g{at}"));
            account.serial = at * 1000;
            for _ in 0..*size {
                account.launch();
            }
            account
        };
        Self::new(sizes.iter().enumerate().map(group).collect())
    }

    /// Every write after so many fails.
    pub fn fail_after(&mut self, calls: usize, problem: OperationError) {
        let left = Cell::new(calls);
        self.fault = Box::new(move |_| {
            let is_used_up = left.replace(left.get().saturating_sub(1)) == 0;
            is_used_up.then(|| problem.clone())
        });
    }

    pub fn holder(&mut self, id: &str) -> Option<&mut Account> {
        self.groups.iter_mut().find_map(|group| {
            let holds = group.resources().any(|(other, _)| other == id);
            holds.then_some(group)
        })
    }

    fn inventory(&self, group: &Group) -> &FakeGroup {
        let mut all = self.groups.iter().map(|account| &account.inventory);
        all.find(|inventory| inventory.group == *group).unwrap()
    }

    pub fn discover(&self) -> Discovery {
        Discovery {
            groups: self.groups.iter().map(Account::discovered).collect(),
            ..Discovery::default()
        }
    }

    pub fn answer(&mut self, step: Step, policy_changed: bool) -> Reply {
        match step {
            Step::Query(query) => {
                self.queries.push(query.clone());
                let fact = self.fact(&query);
                Reply::Query(query, Ok(fact))
            }
            Step::TagPolicy => Reply::TagPolicy(Ok(self.groups[0].tag_policy.clone())),
            Step::Members(piece, mut groups) => {
                groups.iter_mut().for_each(|group| self.read_members(group));
                Reply::Members(piece, groups)
            }
            Step::Write(piece, step) => Reply::Write(piece, self.write(step, policy_changed)),
        }
    }

    fn fact(&self, query: &Query) -> QueryResult {
        let mut templates = self.groups.iter().flat_map(Account::list_template_refs);
        match query {
            Query::Nodegroup(group) => {
                let inventory = self.inventory(group);
                QueryResult::Nodegroup(Some((inventory.tags.clone(), inventory.eks.clone())))
            }
            Query::Cluster(_) => {
                let inventory = &self.groups[0].inventory;
                QueryResult::Cluster(
                    (!inventory.is_cluster_deleted).then(|| inventory.cluster_tags.clone()),
                )
            }
            Query::Template(wanted) => {
                let found = templates.find(|(named, _)| named == wanted);
                QueryResult::Template(found.map(|(_, template)| template.clone()))
            }
            Query::TemplatePage(token) => {
                let page: usize = token.as_ref().map_or(0, |token| token.parse().unwrap());
                let is_foreign = page < self.foreign_pages;
                // The latest version is the second, and not the default.
                let latest =
                    |(named, template): (TemplateRef, &LaunchTemplate)| LatestTemplateVersion {
                        name: named.name.unwrap(),
                        number: 2,
                        is_default: false,
                        template: template.clone(),
                    };
                QueryResult::TemplatePage(TemplatePage {
                    versions: templates.filter(|_| !is_foreign).map(latest).collect(),
                    next_token: is_foreign.then(|| (page + 1).to_string()),
                })
            }
            Query::WarmPool(_) => QueryResult::WarmPool(Vec::new()),
            Query::InstanceTypes(_) => QueryResult::InstanceTypes(BTreeMap::new()),
        }
    }

    fn read_members(&mut self, observation: &mut GroupState) {
        self.instances_read
            .extend(observation.list_instances_to_read().into_iter().cloned());
        let FakeGroup {
            instances, storage, ..
        } = self.inventory(&observation.inventory.group);
        let described = |instance: &FakeInstance| {
            let shown = DescribedInstance {
                resource: instance.to_resource(),
                is_alive: true,
                lacks_volumes: false,
            };
            (instance.id.clone(), shown)
        };
        let of_nodes = instances.iter().flat_map(|instance| &instance.volumes);
        let volumes = by_id(
            ResourceType::Volume,
            of_nodes.chain(storage.iter().map(|pv| &pv.volume)),
        );
        let interfaces = by_id(
            ResourceType::Interface,
            instances.iter().flat_map(|instance| &instance.interface),
        );
        let to_snapshot = |snapshot: &FakeResource| snapshot.to_resource(ResourceType::Snapshot);
        let snapshots = storage.iter().map(|pv| {
            (
                pv.volume.id.clone(),
                pv.snapshots.iter().map(to_snapshot).collect(),
            )
        });
        observation.load_instances(Ok(&instances.iter().map(described).collect()));
        observation.load_by_id(ResourceType::Volume, Ok(&volumes));
        observation.load_by_id(ResourceType::Interface, Ok(&interfaces));
        observation.load_by_parent(ResourceType::Snapshot, Ok(&snapshots.collect()));
    }

    fn write(&mut self, step: WriteStep, policy_changed: bool) -> WriteReply {
        match step {
            WriteStep::Revalidate(names) => {
                self.confirmations += 1;
                let asgs = self.groups.iter().flat_map(|group| &group.inventory.asg);
                let asked = asgs.filter(|asg| names.contains(&asg.name));
                WriteReply::Revalidated(Ok(RevalidationResult {
                    policy_changed,
                    asgs: asked.map(|asg| (asg.name.clone(), asg.to_asg())).collect(),
                }))
            }
            WriteStep::LookUp(batches) => {
                let resources = self.groups.iter_mut().flat_map(Account::resources);
                WriteReply::LookedUp(batches, Ok(resources.map(|(id, _)| id.clone()).collect()))
            }
            WriteStep::Send(round) => {
                let results: Vec<_> = round.iter().map(|batch| self.send(batch)).collect();
                WriteReply::Sent(round.into_iter().zip(results).collect())
            }
        }
    }

    /// All or nothing. Panics on a call that AWS would refuse as invalid.
    fn send(&mut self, batch: &Batch) -> Result<(), OperationError> {
        self.calls.push(batch.clone());
        let tags: usize = batch
            .entries
            .iter()
            .map(|member| member.write.tags.len())
            .sum();
        assert!(
            batch.is_for_ec2() || tags <= 25,
            "{tags} tags in one call to Auto Scaling"
        );
        if let Some(failure) = (self.fault)(batch) {
            return Err(failure);
        }
        if batch
            .entries
            .iter()
            .any(|member| self.holder(&member.resource.id).is_none())
        {
            return Err(failure(ErrorClass::NotFound, "not found"));
        }
        let forbidden = batch
            .write()
            .tags
            .iter()
            .find(|tag| &*tag.value == FORBIDDEN);
        if let Some(tag) =
            forbidden.filter(|_| batch.is_for_ec2() && batch.write().operation == TagOperation::Set)
        {
            let error = failure(ErrorClass::Permanent, &format!("tag key: '{}'", &*tag.key));
            return Err(error.with_reason(ErrorReason::TagPolicy));
        }
        for member in &batch.entries {
            self.holder(&member.resource.id)
                .unwrap()
                .write(&member.resource, &member.write);
        }
        Ok(())
    }

    pub fn run_job(
        &mut self,
        job: Job,
        before: impl FnMut(&mut Self, &Step),
    ) -> (Heard, RunRecord) {
        let mut heard = Heard::default();
        let record = self.run_for(job, &mut heard, before);
        (heard, record)
    }

    /// Answers the steps in the order in which they come. `before` sees each first, and can change the cloud.
    pub fn run_for(
        &mut self,
        job: Job,
        listener: &mut dyn Listener,
        mut before: impl FnMut(&mut Self, &Step),
    ) -> RunRecord {
        let mut run = Run::new(job, self.discover(), self.shuffle);
        let mut steps = VecDeque::new();
        let mut now = Duration::ZERO;
        loop {
            steps.extend(run.next(now, None, listener));
            let Some(step) = steps.pop_front() else {
                return run.into_record();
            };
            before(self, &step);
            now += self.latency;
            run.record(self.answer(step, false));
        }
    }

    pub fn run<'a>(&mut self, spec: impl Into<JobSpec<'a>>) -> Vec<GroupResult> {
        self.run_job(sweep(spec), |_, _| {}).0.finished
    }
}
