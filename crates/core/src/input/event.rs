//! From an event or a manual input to where to look. An event never says what a tag should be.

use chrono::{DateTime, TimeDelta, Utc};
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use crate::input::selector::{Names, Selector, checked};
use crate::model::tag::MARKER;
use crate::model::text::{format_suggestion, quote};
use crate::model::{Inventory, PolicyPath, ValidationError};

/// What AWS still does not show this long after the event counts as gone.
const PATIENCE: TimeDelta = TimeDelta::minutes(10);

const FORMS: &str = r#"{"all": true}, {"cluster": "prod"}, {"cluster": "prod", "nodegroup": "web"}, {"cluster": "prod", "namespace": "shop"} or {"asg": "name"}, each with an optional "dry_run": true; or an EventBridge event"#;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Input {
    Request(Request),
    CustomResource(CustomResource),
    /// A failed call, or an AWS event that changes no node group's tags.
    Ignored,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Request {
    pub selectors: Vec<Selector>,
    pub awaits: Awaits,
    pub evidence: EventEvidence,
    /// When the event happened. Manual input has no time.
    pub time: Option<DateTime<Utc>>,
    pub manual: bool,
    pub dry_run: bool,
}

impl Request {
    /// What a person asks for.
    pub fn manual(selector: Selector) -> Self {
        Self {
            selectors: vec![selector],
            manual: true,
            ..Self::default()
        }
    }

    pub(crate) fn is_old(&self, now: DateTime<Utc>) -> bool {
        self.time.is_some_and(|time| now - time >= PATIENCE)
    }

    pub fn covers(&self, inventory: &Inventory) -> bool {
        self.selectors
            .iter()
            .any(|selector| selector.covers(inventory))
    }

    /// The instance that this request says has started.
    pub fn started(&self) -> Option<&String> {
        match &self.awaits {
            Awaits::Instance(id) => Some(id),
            _ => None,
        }
    }
}

/// What only the event can tell.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum EventEvidence {
    #[default]
    Nothing,
    /// With Auto Scaling's words.
    LaunchFailed(String),
    MarkersDeleted {
        asgs: Vec<String>,
        by: String,
    },
}

/// What the event promises, which AWS may not show yet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Awaits {
    #[default]
    Nothing,
    Asg,
    Instance(String),
    ConfigUpdate,
    /// The volume or snapshot that the selector names, with a cluster.
    Storage,
}

#[derive(Clone, PartialEq, Eq)]
pub struct CustomResource {
    /// Signed, and so a secret.
    pub response_url: String,
    pub is_delete: bool,
    pub stack_id: String,
    pub request_id: String,
    pub logical_id: String,
    pub physical_id: Option<String>,
    /// The cluster and the node group. Wrong properties still get an answer.
    pub group: Result<(String, String), ValidationError>,
}

impl std::fmt::Debug for CustomResource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CustomResource")
            .field("request_id", &self.request_id)
            .finish_non_exhaustive()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}. The accepted forms are {FORMS}")]
pub struct InvalidInput(pub String);

impl From<ValidationError> for InvalidInput {
    fn from(mistake: ValidationError) -> Self {
        Self(mistake.to_string())
    }
}

type Result<T, E = InvalidInput> = std::result::Result<T, E>;

pub fn parse_text(body: &str, path: &PolicyPath) -> Result<Input> {
    parse(
        &serde_json::from_str(body)
            .map_err(|error| InvalidInput(format!("the input is not JSON: {error}")))?,
        path,
    )
}

pub fn parse(input: &Value, path: &PolicyPath) -> Result<Input> {
    let Some(fields) = input.as_object() else {
        return Err(InvalidInput("the input is not a JSON object".into()));
    };
    if let (Some(url), Some(request_type)) =
        (input["ResponseURL"].as_str(), input["RequestType"].as_str())
    {
        return Ok(Input::CustomResource(custom_resource(
            input,
            url,
            request_type,
        )));
    }
    let (Some(source), Some(kind)) = (input["source"].as_str(), input["detail-type"].as_str())
    else {
        return manual(fields).map(Input::Request);
    };
    let Some(service) = source.strip_prefix("aws.") else {
        return Err(InvalidInput(format!(
            "the event's source is {}, and not AWS",
            quote(source)
        )));
    };
    let Some((selectors, awaits)) = aws_event(service, kind, input, path)? else {
        return Ok(Input::Ignored);
    };
    let time = input["time"].as_str().and_then(|time| time.parse().ok());
    let evidence = evidence(kind, &input["detail"]).unwrap_or_default();
    Ok(Input::Request(Request {
        selectors,
        awaits,
        evidence,
        time,
        ..Request::default()
    }))
}

fn evidence(kind: &str, detail: &Value) -> Option<EventEvidence> {
    if kind == "EC2 Instance Launch Unsuccessful" {
        return Some(EventEvidence::LaunchFailed(
            detail["StatusMessage"]
                .as_str()
                .unwrap_or_default()
                .to_owned(),
        ));
    }
    let deleted = detail["requestParameters"]["tags"]
        .as_array()
        .filter(|_| detail["eventName"] == "DeleteTags")?;
    let markers = deleted.iter().filter(|tag| tag["key"] == MARKER);
    let asgs = markers
        .filter_map(|tag| tag["resourceId"].as_str())
        .map(str::to_owned)
        .collect();
    let identity = &detail["userIdentity"];
    let principal = ["arn", "invokedBy", "principalId"]
        .iter()
        .find_map(|field| identity[field].as_str());
    Some(EventEvidence::MarkersDeleted {
        asgs,
        by: principal.unwrap_or("somebody").to_owned(),
    })
}

fn manual(fields: &Map<String, Value>) -> Result<Request> {
    const FIELDS: [&str; 6] = ["all", "dry_run", "cluster", "nodegroup", "namespace", "asg"];
    for (name, value) in fields {
        let (is_right, wanted) = match name.as_str() {
            "all" | "dry_run" => (value.is_boolean(), "true or false"),
            "cluster" | "nodegroup" | "asg" => (value.is_string(), "a name in quotes"),
            "namespace" => (
                value.is_string() || value.is_null(),
                "a name in quotes, or null",
            ),
            _ => {
                return Err(ValidationError::new(
                    format!("{} is not a field", quote(name)),
                    format_suggestion(name, &FIELDS),
                )
                .into());
            }
        };
        if !is_right {
            return Err(InvalidInput(format!("`{name}` takes {wanted}")));
        }
    }
    let is_set = |name| fields.get(name) == Some(&Value::Bool(true));
    let text = |name| fields.get(name).and_then(Value::as_str);
    let selector = Selector::named(Names {
        all: is_set("all"),
        cluster: text("cluster"),
        nodegroup: text("nodegroup"),
        namespace: fields.get("namespace").map(Value::as_str),
        asg: text("asg"),
    })?;
    Ok(Request {
        dry_run: is_set("dry_run"),
        ..Request::manual(selector)
    })
}

fn name(parent: &Value, field: &str) -> Result<String, ValidationError> {
    let missing = || ValidationError::new(format!("`{field}` is missing"), "give it as text");
    checked(parent[field].as_str().ok_or_else(missing)?)
}

type Look = Option<(Vec<Selector>, Awaits)>;

fn aws_event(service: &str, kind: &str, event: &Value, path: &PolicyPath) -> Result<Look> {
    let detail = &event["detail"];
    let created = |what: &str| detail["event"] == what && detail["result"] != "failed";
    let asg = || name(detail, "AutoScalingGroupName").map(Selector::Asg);
    let (selector, awaits) = match (service, kind) {
        (_, "AWS API Call via CloudTrail") if detail["errorCode"].is_null() => {
            return api_call(service, detail);
        }
        (_, "Scheduled Event") => (Selector::All, Awaits::Nothing),
        ("ssm", "Parameter Store Change")
            if path.contains(detail["name"].as_str().unwrap_or_default()) =>
        {
            (Selector::All, Awaits::Nothing)
        }
        ("autoscaling", "EC2 Instance Launch Successful") => (
            asg()?,
            name(detail, "EC2InstanceId").map_or(Awaits::Nothing, Awaits::Instance),
        ),
        ("autoscaling", "EC2 Instance Launch Unsuccessful") => (asg()?, Awaits::Nothing),
        ("ec2", "EC2 Instance State-change Notification") if detail["state"] == "running" => {
            let id = name(detail, "instance-id")?;
            (Selector::Instance(id.clone()), Awaits::Instance(id))
        }
        ("ec2", "EBS Volume Notification") if created("createVolume") => {
            (Selector::Volume(resource_id(event)?), Awaits::Storage)
        }
        ("ec2", "EBS Snapshot Notification") if created("createSnapshot") => {
            (Selector::Snapshot(resource_id(event)?), Awaits::Storage)
        }
        _ => return Ok(None),
    };
    Ok(Some((vec![selector], awaits)))
}

/// EBS's ARNs are irregular, and only their end can be relied on.
fn resource_id(event: &Value) -> Result<String> {
    let arn = event["resources"][0]
        .as_str()
        .ok_or_else(|| InvalidInput("the event names no resource".into()))?;
    Ok(checked(arn.rsplit('/').next().unwrap_or_default())?)
}

fn api_call(service: &str, detail: &Value) -> Result<Look> {
    let request = &detail["requestParameters"];
    let group = || -> Result<_> {
        let cluster = name(request, "clusterName").or_else(|_| name(request, "name"))?;
        Ok(vec![Selector::Managed {
            cluster,
            name: name(request, "nodegroupName")?,
        }])
    };
    Ok(Some(
        match (service, detail["eventName"].as_str().unwrap_or_default()) {
            ("eks", "CreateNodegroup") => (group()?, Awaits::Asg),
            ("eks", "UpdateNodegroupConfig") => (group()?, Awaits::ConfigUpdate),
            ("eks", "UpdateNodegroupVersion") => (group()?, Awaits::Nothing),
            ("eks", "TagResource" | "UntagResource") => return tagged_in_eks(request),
            ("autoscaling", "CreateAutoScalingGroup") => (
                vec![Selector::Asg(name(request, "autoScalingGroupName")?)],
                Awaits::Asg,
            ),
            ("autoscaling", "CreateOrUpdateTags" | "DeleteTags") => {
                let tags = request["tags"]
                    .as_array()
                    .ok_or_else(|| InvalidInput("the event names no ASG".into()))?;
                let asgs = tags
                    .iter()
                    .map(|tag| name(tag, "resourceId").map(Selector::Asg));
                (asgs.collect::<Result<_, _>>()?, Awaits::Nothing)
            }
            _ => return Ok(None),
        },
    ))
}

fn tagged_in_eks(request: &Value) -> Result<Look> {
    let arn = request["resourceArn"]
        .as_str()
        .ok_or_else(|| InvalidInput("the event has no `resourceArn`".into()))?;
    let arn = percent_decode_str(arn).decode_utf8_lossy();
    let resource: Vec<_> = arn
        .splitn(6, ':')
        .last()
        .unwrap_or_default()
        .split('/')
        .collect();
    let selector = match resource[..] {
        ["cluster", cluster] => Selector::Cluster(checked(cluster)?),
        ["nodegroup", cluster, name, ..] => Selector::Managed {
            cluster: checked(cluster)?,
            name: checked(name)?,
        },
        _ => return Ok(None),
    };
    Ok(Some((vec![selector], Awaits::Nothing)))
}

fn custom_resource(input: &Value, url: &str, request_type: &str) -> CustomResource {
    let text = |field: &str| input[field].as_str().map(str::to_owned);
    let properties = &input["ResourceProperties"];
    CustomResource {
        response_url: url.to_owned(),
        is_delete: request_type == "Delete",
        stack_id: text("StackId").unwrap_or_default(),
        request_id: text("RequestId").unwrap_or_default(),
        logical_id: text("LogicalResourceId").unwrap_or_default(),
        physical_id: text("PhysicalResourceId"),
        group: name(properties, "ClusterName")
            .and_then(|cluster| Ok((cluster, name(properties, "NodegroupName")?))),
    }
}
