//! The function's environment variables.

use anyhow::{Context, bail};
use nodetag_core::model::{AllowedKeys, PolicyPath};

pub struct Settings {
    pub policy_path: PolicyPath,
    /// Report-only mode. No input can switch it off.
    pub dry_run: bool,
    /// None if the role may write any key.
    pub allowed_keys: Option<AllowedKeys>,
    pub queue_url: Option<String>,
}

impl Settings {
    pub fn from_env() -> anyhow::Result<Self> {
        let get = |name| {
            std::env::var(name)
                .ok()
                .map(|value| value.trim().to_owned())
                .filter(|value| !value.is_empty())
        };
        let policy_path = get("NODETAG_POLICY_PATH")
            .map(|path| path.parse())
            .transpose()
            .context("NODETAG_POLICY_PATH is wrong")?;
        let dry_run = match get("NODETAG_DRY_RUN")
            .map(|value| value.to_lowercase())
            .as_deref()
        {
            Some("true" | "1" | "yes" | "on") => true,
            Some("false" | "0" | "no" | "off") | None => false,
            Some(other) => bail!("NODETAG_DRY_RUN is {other:?}; set it to true or false"),
        };
        Ok(Self {
            policy_path: policy_path.unwrap_or_default(),
            dry_run,
            allowed_keys: get("NODETAG_ALLOWED_KEYS").map(|list| AllowedKeys::new(&list)),
            queue_url: get("NODETAG_QUEUE_URL"),
        })
    }
}
