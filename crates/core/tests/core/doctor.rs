//! From what was seen of a deployment to its broken links, and the commands that mend them.

use chrono::{DateTime, TimeDelta, Utc};
use nodetag_core::doctor::checkup::{
    Checkup, LinkState, State, point_to_the_stack_set, usual_policy,
};
use nodetag_core::doctor::facts::{Delivery, EventRule, Facts, RuleState, Stack, Trail};
use nodetag_core::model::{ErrorClass, OperationError, PolicyPath};
use nodetag_core::policy::Source;

use crate::account::tags;
use crate::cloud::PLACE;

const NOW: DateTime<Utc> = DateTime::UNIX_EPOCH;
const THIS_RELEASE: &str = env!("CARGO_PKG_VERSION");
const STACK_SET_STACK: &str = "StackSet-org-tags-11111111-2222-3333-4444-555555555555";

fn stored(text: &str) -> Result<Vec<Source>, OperationError> {
    Ok(vec![Source::file("/nodetag/policy", text)])
}

fn denied<T>() -> Result<T, OperationError> {
    Err(OperationError::new(ErrorClass::Denied, "denied"))
}

pub fn healthy() -> Facts {
    let stack = Stack {
        name: "nodetag".into(),
        status: "CREATE_COMPLETE".into(),
        parameters: tags(&[("Architecture", "arm64"), ("ReportOnly", "false")]),
        outputs: tags(&[("QueueArn", "arn:queue"), ("Version", THIS_RELEASE)]),
    };
    let rule = EventRule {
        name: "launches".into(),
        state: RuleState::Delivers,
    };
    let trail = Trail {
        name: "main".into(),
        arn: "arn:trail".into(),
        is_logging: Ok(true),
        records_writes: Ok(true),
    };
    Facts {
        place: PLACE.clone(),
        profile: None,
        stack_name: stack.name.clone(),
        stack: Ok(Some(stack)),
        delivery: Ok(Delivery {
            rules: vec![rule],
            mapping: Some(("m-1".into(), true)),
        }),
        trails: Ok(vec![trail]),
        path: PolicyPath::default(),
        policy: stored("tags: {A: a}"),
        dead_letters: Ok(0),
        alarms: Ok(Vec::new()),
        findings: Vec::new(),
        last_sweep: Ok(Some(NOW - TimeDelta::minutes(130))),
    }
}

fn stack(facts: &mut Facts) -> &mut Stack {
    facts.stack.as_mut().unwrap().as_mut().unwrap()
}

fn delivery(facts: &mut Facts) -> &mut Delivery {
    facts.delivery.as_mut().unwrap()
}

fn trail(facts: &mut Facts) -> &mut Trail {
    &mut facts.trails.as_mut().unwrap()[0]
}

/// As the plain template deploys it, and with a policy that needs a switch.
fn plain(facts: &mut Facts, name: &str) {
    let parameters = [("CodeBucketPrefix", "code"), ("EnableStorage", "true")];
    stack(facts).parameters.extend(tags(&parameters));
    stack(facts).name = name.into();
    facts.policy = stored("{match: {kind: karpenter}, tags: {A: a}}");
}

fn narrowed(facts: &mut Facts) {
    let allowed = tags(&[("AllowedTagKeys", "A,Cost Center")]);
    stack(facts).parameters.extend(allowed);
    facts.policy = stored("{tags: {A: a, 'b,*': b}, remove: Old, inherit: '*'}");
}

/// A stack of the first release, with a policy that it cannot read.
fn outdated(facts: &mut Facts) {
    stack(facts).outputs.remove("Version");
    facts.policy = stored("{tags: {A: ['{label:a}', b]}, protect: A}");
}

fn checkup(facts: &Facts, nodegroups: Option<Result<usize, OperationError>>) -> Checkup {
    Checkup::new(facts, NOW, nodegroups)
}

#[test]
fn a_healthy_deployment_has_nine_good_links() {
    let checkup = checkup(&healthy(), None);
    assert_eq!((checkup.state, checkup.links.len()), (State::Ok, 9));
}

#[test]
fn each_fault_breaks_its_own_link_and_has_a_command() {
    type Fault = (&'static str, fn(&mut Facts));
    let faults: [Fault; 29] = [
        ("no stack", |facts| facts.stack = Ok(None)),
        ("never created", |facts| {
            stack(facts).status = "ROLLBACK_COMPLETE".into()
        }),
        ("failed update", |facts| {
            stack(facts).status = "UPDATE_FAILED".into()
        }),
        ("updating", |facts| {
            stack(facts).status = "UPDATE_IN_PROGRESS".into()
        }),
        ("disabled rule", |facts| {
            delivery(facts).rules[0].state = RuleState::Disabled
        }),
        ("lost target", |facts| {
            delivery(facts).rules[0].state = RuleState::LostItsTarget
        }),
        ("deleted rule", |facts| {
            delivery(facts).rules[0].state = RuleState::Deleted
        }),
        ("disabled mapping", |facts| {
            delivery(facts).mapping = Some(("m-1".into(), false))
        }),
        ("stopped trail", |facts| trail(facts).is_logging = Ok(false)),
        ("trail of reads", |facts| {
            trail(facts).records_writes = Ok(false)
        }),
        ("trail of another account", |facts| {
            trail(facts).is_logging = denied()
        }),
        ("no policy", |facts| facts.policy = Ok(Vec::new())),
        ("invalid policy", |facts| {
            facts.policy = stored("tag: {A: a}")
        }),
        ("another path", |facts| {
            stack(facts)
                .parameters
                .extend(tags(&[("PolicyPath", "/old")]))
        }),
        ("kind not enabled", |facts| {
            stack(facts)
                .parameters
                .extend(tags(&[("Note", "two words"), ("Unset", "")]));
            facts.policy = stored("{match: {kind: karpenter}, tags: {A: a}}");
        }),
        ("the same, in a plain stack", |facts| {
            plain(facts, "nodetag")
        }),
        ("the same, from a StackSet", |facts| {
            plain(facts, STACK_SET_STACK)
        }),
        ("the same, with no mapping", |facts| {
            plain(facts, "nodetag");
            delivery(facts).mapping = None;
        }),
        ("key not allowed", narrowed),
        ("the same, in a plain stack", |facts| {
            plain(facts, "nodetag");
            narrowed(facts)
        }),
        ("the same, from a StackSet", |facts| {
            plain(facts, STACK_SET_STACK);
            narrowed(facts)
        }),
        ("policy needs a newer version", outdated),
        ("the same, in a plain stack", |facts| {
            plain(facts, "nodetag");
            outdated(facts)
        }),
        ("the same, from a StackSet", |facts| {
            plain(facts, STACK_SET_STACK);
            outdated(facts)
        }),
        ("stopped parameter", |facts| {
            let stored = |name, text| Source::parameter(&facts.path, name, Some(1), text);
            let guard = stored("/nodetag/policy", "delegate: {teams/ml: {keys: A}}");
            facts.policy = Ok(vec![guard, stored("/nodetag/teams/ml", "tag: {A: a}")]);
        }),
        ("dead letters", |facts| facts.dead_letters = Ok(3)),
        ("late sweep", |facts| {
            facts.last_sweep = Ok(Some(NOW - TimeDelta::minutes(131)))
        }),
        ("alarm", |facts| {
            facts.alarms = Ok(vec!["nodetag-failed".into()])
        }),
        ("names that a shell would read", |facts| {
            facts.profile = Some("my team; rm".into());
            facts.stack_name = "$(other)".into();
            facts.dead_letters = Ok(1);
        }),
    ];
    let mut printed = String::new();
    for (name, fault) in faults {
        let mut facts = healthy();
        fault(&mut facts);
        printed += &format!("# {name}\n");
        for link in checkup(&facts, None).links {
            if link.state != State::Ok {
                printed += &format!("{} is {:?}: {}\n", link.link, link.state, link.detail);
                printed.extend(link.fix.map(|fix| format!("  {fix}\n")));
            }
        }
    }
    insta::assert_snapshot!(printed);
}

fn version_link(facts: &Facts) -> LinkState {
    let mut links = checkup(facts, None).links.into_iter();
    links.find(|link| link.link == "version").unwrap()
}

#[test]
fn the_first_release_lacks_each_newer_feature_and_no_older_one() {
    let table = ("teams.csv", "Team,A\nweb,1");
    for (named, lacking) in [
        (
            &[("policy", "{tags: {A: '{label:a|b}'}, prune: true}")][..],
            None,
        ),
        (&[("policy", "tags: {A: a}"), table], Some("a table")),
        (
            &[("policy", "spellings: {Team: [squad]}")],
            Some("`spellings`"),
        ),
        (
            &[("policy", "rules: [{defaults: {A: ['{label:a}', b]}}]")],
            Some("a list of values"),
        ),
        (&[("policy", "tags: {A: '{tag:B}'}")], Some("`{tag:KEY}`")),
        (&[("policy", "protect: A")], Some("`protect`")),
        (
            &[("policy", "delegate: {}"), ("teams/a", "{}")],
            Some("`delegate`"),
        ),
    ] {
        let mut facts = healthy();
        facts.policy = Ok(crate::parameters(named));
        assert_eq!(version_link(&facts).state, State::Ok, "{named:?}");
        stack(&mut facts).outputs.remove("Version");
        let expected = lacking.map_or("0.1.0".to_owned(), |feature| {
            format!("the stack is 0.1.0, and the policy needs 0.2.0 for {feature}; upgrade, or roll the policy back")
        });
        assert_eq!(version_link(&facts).detail, expected);
    }
}

#[test]
fn a_stack_that_has_allowed_tag_keys_knows_protect_without_stating_its_version() {
    let mut facts = healthy();
    narrowed(&mut facts);
    outdated(&mut facts);
    assert_eq!(version_link(&facts).state, State::Ok);
}

#[test]
fn a_stack_that_is_newer_than_the_command_line_is_no_fault() {
    let mut facts = healthy();
    stack(&mut facts)
        .outputs
        .extend(tags(&[("Version", "10.0.0")]));
    let link = version_link(&facts);
    assert_eq!(link.state, State::Ok);
    assert!(link.detail.starts_with("10.0.0; this command line is"));
}

#[test]
fn alarms_that_may_not_be_read_are_left_out() {
    let facts = Facts {
        alarms: denied(),
        ..healthy()
    };
    let checkup = checkup(&facts, None);
    assert_eq!((checkup.state, checkup.links.len()), (State::Ok, 8));
}

#[test]
fn among_many_places_one_without_a_stack_is_broken_only_if_it_has_node_groups() {
    let facts = Facts {
        stack: Ok(None),
        ..healthy()
    };
    let states = [Ok(0), Ok(2), denied()].map(|counted| checkup(&facts, Some(counted)).state);
    assert_eq!(states, [State::Empty, State::Broken, State::Unknown]);
}

#[test]
fn a_missing_stack_is_left_to_the_stack_set_that_made_the_others() {
    let mut member = healthy();
    plain(&mut member, STACK_SET_STACK);
    let missing = Facts {
        stack: Ok(None),
        ..healthy()
    };
    let mut places = [member, missing].map(|facts| checkup(&facts, Some(Ok(1))));
    point_to_the_stack_set(&mut places);
    let fix = "aws cloudformation list-stack-instances --stack-set-name org-tags \
               --stack-instance-account 111122223333 --profile PROFILE_FOR_THE_STACK_SET";
    assert_eq!(places[1].links[0].fix.as_deref(), Some(fix));
}

#[test]
fn policies_that_differ_only_in_how_they_were_saved_are_the_same() {
    let texts = ["prune: true\n", "a: b\nc: d", "\u{feff}a: b\r\nc: d\r\n"];
    let places = texts.map(|text| {
        checkup(
            &Facts {
                policy: stored(text),
                ..healthy()
            },
            None,
        )
    });
    assert_eq!(places[1].policy, places[2].policy);
    assert_ne!(places[0].policy, places[1].policy);
    assert_eq!(usual_policy(&places), places[1].policy.as_ref());
}
