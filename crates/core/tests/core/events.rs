//! Where each input says to look.

use nodetag_core::input::event::{Input, parse, parse_text};
use nodetag_core::input::selector::Selector;
use nodetag_core::model::PolicyPath;
use serde_json::json;

use crate::files;

#[test]
fn the_sample_events() {
    let line =
        |(name, text): (String, String)| match parse_text(&text, &PolicyPath::default()).unwrap() {
            Input::Request(request) => format!(
                "{name}: {}, awaits {:?}\n",
                request.selectors[0], request.awaits
            ),
            other => format!("{name}: {other:?}\n"),
        };
    insta::assert_snapshot!(
        files("tests/events", "json")
            .into_iter()
            .map(line)
            .collect::<String>()
    );
}

#[test]
fn an_eks_arn_selects_its_cluster_or_nothing() {
    let tagged = |resource: &str| {
        let request =
            json!({"resourceArn": format!("arn:aws-cn:eks:cn-north-1:111122223333:{resource}")});
        let detail = json!({"eventName": "TagResource", "requestParameters": request});
        parse(
            &json!({"source": "aws.eks", "detail-type": "AWS API Call via CloudTrail", "detail": detail}),
            &PolicyPath::default(),
        )
    };
    assert!(
        matches!(tagged("cluster/prod"), Ok(Input::Request(r)) if r.selectors == [Selector::Cluster("prod".into())])
    );
    assert_eq!(tagged("addon/prod/coredns/1"), Ok(Input::Ignored));
}

#[test]
fn a_parameter_beside_the_path_is_ignored() {
    let event = json!({"source": "aws.ssm", "detail-type": "Parameter Store Change", "detail": {"name": "/nodetagger/policy"}});
    assert_eq!(parse(&event, &PolicyPath::default()), Ok(Input::Ignored));
}

#[test]
fn unclear_input_names_its_cause() {
    for (input, cause) in [
        (r#"{"dryrun": true, "all": true}"#, "write `dry_run`"),
        (
            r#"{"all": true, "dry_run": "true"}"#,
            "`dry_run` takes true or false",
        ),
        (r#"{"all": true, "cluster": "prod"}"#, "several things"),
        (
            r#"{"cluster": "prod", "nodegroup": null}"#,
            "`nodegroup` takes a name",
        ),
        (r#"{"cluster": ""}"#, "cannot be a name"),
        (
            r#"{"source": "mine", "detail-type": "Scheduled Event"}"#,
            "not AWS",
        ),
        (
            r#"{"source": "aws.autoscaling", "detail-type": "EC2 Instance Launch Successful"}"#,
            "`AutoScalingGroupName` is missing",
        ),
    ] {
        let message = parse_text(input, &PolicyPath::default())
            .unwrap_err()
            .to_string();
        assert!(
            message.contains(cause) && message.contains("accepted forms"),
            "{message}"
        );
    }
}
