//! Stores a policy parameter, and reads its versions.

use aws_sdk_ssm::types::{Parameter, ParameterHistory, ParameterTier, ParameterType};
use nodetag_core::model::{OperationError, PolicyPath};
use nodetag_core::policy::Source;
use nodetag_core::policy::copies::LastStored;
use nodetag_core::policy::store::Version;

use crate::Aws;
use crate::error::found;
use crate::service::time;

fn version(stored: ParameterHistory) -> Version {
    let stored_at = stored.last_modified_date.and_then(time);
    Version {
        number: stored.version,
        text: stored.value.unwrap_or_default(),
        stored_at: stored_at.unwrap_or_default(),
        stored_by: stored.last_modified_user.unwrap_or_default(),
        is_secure: stored.r#type == Some(ParameterType::SecureString),
        kms_key: stored.key_id,
    }
}

impl Aws {
    async fn parameter(
        &self,
        path: &PolicyPath,
        name: &str,
    ) -> Result<Option<Parameter>, OperationError> {
        Ok(self
            .parameters(path)
            .await?
            .into_iter()
            .find(|parameter| parameter.name() == Some(name)))
    }

    /// Oldest first. There are none if there is no such parameter.
    pub async fn versions(&self, name: &str) -> Result<Vec<Version>, OperationError> {
        let request = self.ssm.get_parameter_history().name(name);
        let pages = request.with_decryption(true).into_paginator().send();
        let history = self.pages("ssm:GetParameterHistory", pages, |page| {
            page.parameters.into_iter().flatten().map(version)
        });
        let mut versions = found(history.await)?.unwrap_or_default();
        versions.sort_by_key(|version| version.number);
        Ok(versions)
    }

    pub async fn last_stored(&self, path: &PolicyPath) -> Result<Vec<LastStored>, OperationError> {
        let last_stored = |parameter: Parameter| {
            Some(LastStored {
                name: parameter.name?,
                at: parameter.last_modified_date.and_then(time)?,
            })
        };
        let parameters = self.parameters(path).await?;
        Ok(parameters.into_iter().filter_map(last_stored).collect())
    }

    pub async fn is_secure_string(
        &self,
        path: &PolicyPath,
        name: &str,
    ) -> Result<bool, OperationError> {
        Ok(self
            .parameter(path, name)
            .await?
            .is_some_and(|stored| stored.r#type == Some(ParameterType::SecureString)))
    }

    /// Returns the new version. It stores nothing if the parameter is no longer at `source.version`, the one whose
    /// replacement was shown.
    pub async fn store(
        &self,
        path: &PolicyPath,
        source: &Source,
        is_secure: bool,
        kms_key: Option<&str>,
    ) -> Result<i64, OperationError> {
        let stored = self.parameter(path, &source.name).await?;
        if stored.as_ref().map(|parameter| parameter.version) != source.version {
            let message = format!(
                "somebody changed {} meanwhile, so nothing was stored; look at it and push again",
                source.name
            );
            return Err(OperationError::transient(message));
        }
        let request = (self.ssm.put_parameter())
            .name(&source.name)
            .value(&source.text)
            .r#type(if is_secure {
                ParameterType::SecureString
            } else {
                ParameterType::String
            })
            .set_key_id(kms_key.map(str::to_owned))
            .tier(ParameterTier::IntelligentTiering)
            .overwrite(stored.is_some());
        Ok(self.call("ssm:PutParameter", request.send()).await?.version)
    }
}
