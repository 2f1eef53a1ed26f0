//! Reads the policy from Parameter Store.

use aws_sdk_ssm::types::Parameter;
use nodetag_core::model::{OperationError, PolicyPath};
use nodetag_core::policy::{Source, store};

use crate::Aws;

impl Aws {
    pub(crate) async fn parameters(
        &self,
        path: &PolicyPath,
    ) -> Result<Vec<Parameter>, OperationError> {
        let request = self.ssm.get_parameters_by_path().path(path.to_string());
        let request = request.recursive(true).with_decryption(true);
        let pages = request.into_paginator().send();
        self.pages("ssm:GetParametersByPath", pages, |page| {
            page.parameters.unwrap_or_default()
        })
        .await
    }

    /// Every parameter below the path, in the order in which they apply.
    pub async fn stored_policy(&self, path: &PolicyPath) -> Result<Vec<Source>, OperationError> {
        let source = |parameter: &Parameter| {
            let name = parameter.name().unwrap_or_default();
            let text = parameter.value().unwrap_or_default();
            Source::parameter(path, name, Some(parameter.version), text)
        };
        let parameters = self.parameters(path).await?;
        let mut sources: Vec<_> = parameters.iter().map(source).collect();
        store::sort(path, &mut sources);
        Ok(sources)
    }
}
