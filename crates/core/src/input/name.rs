//! What a person calls a resource: its id, an ASG's name, or what `kubectl` shows of a node.

use crate::model::{ResourceId, ResourceType};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ResourceName {
    Id(ResourceId),
    /// The first label of a node's name, such as `ip-10-0-1-17`. The rest depends on the VPC.
    Host(String),
}

fn ec2_id(text: &str) -> Option<ResourceId> {
    let (prefix, digits) = text.split_once('-')?;
    let resource_type = ResourceType::iter_all()
        .find(|resource_type| resource_type.info().id_prefix == Some(prefix))?;
    let is_an_id =
        [8, 17].contains(&digits.len()) && digits.chars().all(|digit| digit.is_ascii_hexdigit());
    is_an_id.then(|| ResourceId::new(resource_type, text))
}

fn is_host(label: &str) -> bool {
    let octets: Vec<_> = label
        .strip_prefix("ip-")
        .unwrap_or_default()
        .split('-')
        .collect();
    octets.len() == 4 && octets.iter().all(|octet| octet.parse::<u8>().is_ok())
}

impl ResourceName {
    pub fn parse(text: &str) -> Self {
        let text = text.trim();
        let is_from_kubectl = text.starts_with("aws://") || text.starts_with("node/");
        let name = if is_from_kubectl {
            text.rsplit('/').next().unwrap_or(text)
        } else {
            text
        };
        let label = name.split('.').next().unwrap_or(name);
        match ec2_id(label) {
            Some(id) => Self::Id(id),
            None if is_host(label) => Self::Host(label.to_owned()),
            None => Self::Id(ResourceId::new(ResourceType::Asg, text)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_kubectl_and_the_console_show() {
        let id = "i-0a1b2c3d4e5f60718";
        let instance = ResourceName::Id(ResourceId::new(ResourceType::Instance, id));
        for text in [
            "ID",
            " ID\n",
            "aws:///us-west-2a/ID",
            "node/ID",
            "ID.us-west-2.compute.internal",
        ] {
            assert_eq!(ResourceName::parse(&text.replace("ID", id)), instance);
        }
        for text in [
            "ip-10-0-1-17",
            "ip-10-0-1-17.ec2.internal",
            "node/ip-10-0-1-17.corp.example",
        ] {
            assert_eq!(
                ResourceName::parse(text),
                ResourceName::Host("ip-10-0-1-17".into())
            );
        }
        for text in [
            "i-team",
            "ip-workers",
            "nodes.prod.example.com",
            "team/vol-00000000",
        ] {
            assert_eq!(
                ResourceName::parse(text),
                ResourceName::Id(ResourceId::new(ResourceType::Asg, text))
            );
        }
    }
}
