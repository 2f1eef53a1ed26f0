//! A `credential_process` may wait for a person. The SDK would give it five seconds, and then start it again.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider, future};
use nodetag_core::model::{ErrorClass, OperationError};
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::error::classify_credentials_error;

const PATIENCE: Duration = Duration::from_secs(120);
/// The SDK asks again shortly before credentials expire.
const RENEW_BEFORE: Duration = Duration::from_secs(15);

/// Asks its provider once, and again only when the answer is about to expire.
#[derive(Clone, Debug)]
pub(super) struct Remembered {
    provider: SharedCredentialsProvider,
    answer: Arc<Mutex<Option<Credentials>>>,
}

impl Remembered {
    pub fn new(provider: SharedCredentialsProvider) -> Self {
        Self {
            provider,
            answer: Arc::default(),
        }
    }

    pub async fn get(&self) -> Result<Credentials, OperationError> {
        // As a task, so that it goes on when a call that waits for it times out.
        let asking = tokio::spawn(self.clone().recall_or_ask());
        asking
            .await
            .unwrap_or_else(|error| Err(OperationError::transient(error.to_string())))
    }

    async fn recall_or_ask(self) -> Result<Credentials, OperationError> {
        let mut answer = self.answer.lock().await;
        let soon = SystemTime::now() + RENEW_BEFORE;
        let is_fresh = |known: &Credentials| known.expiry().is_none_or(|expiry| expiry > soon);
        if let Some(known) = answer.clone().filter(is_fresh) {
            return Ok(known);
        }
        match timeout(PATIENCE, self.provider.provide_credentials()).await {
            Ok(Ok(credentials)) => Ok(answer.insert(credentials).clone()),
            Ok(Err(error)) => Err(classify_credentials_error(&error)),
            Err(_) => Err(OperationError::new(
                ErrorClass::Denied,
                "cannot get AWS credentials: there was no answer in two minutes; check the profile's \
                 `credential_process`",
            )),
        }
    }
}

impl ProvideCredentials for Remembered {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            self.get().await.map_err(CredentialsError::provider_error)
        })
    }
}
