//! A person's region and credentials, found as the AWS CLI finds them.

use aws_config::default_provider::region::DefaultRegionChain;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::{Region, SdkConfig};
use aws_sdk_sts::config::{SharedCredentialsProvider, SharedHttpClient};
use aws_sdk_sts::operation::get_caller_identity::GetCallerIdentityOutput;
use nodetag_core::model::{AccountRegion, ErrorClass, ErrorReason, OperationError};

use super::ca_bundle;
use super::credentials::Remembered;
use super::profiles::ProfileFiles;
use crate::{Aws, client};

impl Aws {
    /// Gives the place and its partition. `fallback` is the region if nothing else names one.
    pub async fn sign_in(
        profile: Option<&str>,
        region: Option<&str>,
        fallback: Option<&str>,
    ) -> Result<(Self, AccountRegion, String), OperationError> {
        let files = ProfileFiles::load(profile).await;
        let https = ca_bundle::client(files.setting("ca_bundle"))?;
        let config = configuration(profile, [region, fallback], https.clone()).await;
        let Some(region) = config.region().cloned() else {
            let unreadable = files.why_unreadable("");
            return Err(unreadable.unwrap_or_else(|| no_region(profile)));
        };
        let credentials = Remembered::new(provider(&config, profile, https));
        if let Err(failure) = credentials.get().await {
            let unreadable = files.why_unreadable(failure.aws_text());
            return Err(unreadable.unwrap_or_else(|| for_a_person(failure, profile)));
        }
        let credentials = SharedCredentialsProvider::new(credentials);
        let aws = Self::new(
            config
                .into_builder()
                .credentials_provider(credentials)
                .build(),
        );

        let identity = aws
            .caller()
            .await
            .map_err(|failure| for_a_person(failure, profile))?;
        let partition = identity
            .arn()
            .and_then(|arn| arn.split(':').nth(1))
            .unwrap_or("aws")
            .to_owned();
        let place = AccountRegion {
            account: identity.account.unwrap_or_default(),
            region: region.to_string(),
        };
        Ok((aws, place, partition))
    }

    async fn caller(&self) -> Result<GetCallerIdentityOutput, OperationError> {
        let request = aws_sdk_sts::Client::new(&self.config).get_caller_identity();
        self.call("sts:GetCallerIdentity", request.send()).await
    }
}

async fn configuration(
    profile: Option<&str>,
    [region, fallback]: [Option<&str>; 2],
    https: Option<SharedHttpClient>,
) -> SdkConfig {
    let mut loader = client::loader();
    let mut configured = DefaultRegionChain::builder();
    if let Some(profile) = profile {
        loader = loader.profile_name(profile);
        configured = configured.profile_name(profile);
    }
    if let Some(https) = https {
        loader = loader.http_client(https);
    }
    let as_region = |name: Option<&str>| name.map(|name| Region::new(name.to_owned()));
    let regions = RegionProviderChain::first_try(as_region(region))
        .or_else(configured.build())
        .or_else(as_region(fallback));
    loader.region(regions).load().await
}

fn provider(
    config: &SdkConfig,
    profile: Option<&str>,
    https: Option<SharedHttpClient>,
) -> SharedCredentialsProvider {
    let Some(profile) = profile else {
        let chain = config.credentials_provider();
        return chain.expect("the loader gives the default chain");
    };
    // That chain would prefer keys in the environment to a profile that is asked for, and so write to another account.
    let mut settings = ProviderConfig::without_region().with_region(config.region().cloned());
    if let Some(https) = https {
        settings = settings.with_http_client(https);
    }
    let builder = ProfileFileCredentialsProvider::builder().configure(&settings);
    SharedCredentialsProvider::new(builder.profile_name(profile).build())
}

fn no_region(profile: Option<&str>) -> OperationError {
    let of_profile = profile.map_or("give the profile one".into(), |name| {
        format!("check that the profile `{name}` exists and has one")
    });
    let message = format!("no AWS region is set; pass --region, set AWS_REGION, or {of_profile}");
    OperationError::new(ErrorClass::Denied, message)
}

/// One line for a failed sign-in. The SDK tells most of these cases apart only in words.
fn for_a_person(failure: OperationError, profile: Option<&str>) -> OperationError {
    let says = |words: &str| failure.aws_text().to_lowercase().contains(words);
    let flag = profile
        .map(|profile| format!(" --profile {profile}"))
        .unwrap_or_default();
    let message = match failure.reason {
        ErrorReason::Expired => "the AWS credentials have expired; log in again".into(),
        ErrorReason::UnknownAccessKey => {
            "AWS does not accept the credentials; check the keys, or pass another --profile".into()
        }
        _ if says("sso token") || says("session token not found or invalid") => {
            format!("the SSO login has expired or is missing; run `aws sso login{flag}`")
        }
        _ if says("was not defined") || says("no profiles were defined") => {
            "the AWS profile does not exist; `aws configure list-profiles` shows those that do"
                .into()
        }
        _ if says("no credentials") || says("was not enabled") => {
            format!(
                "no AWS credentials were found; run `aws configure{flag}` or `aws sso login{flag}`, or pass --profile"
            )
        }
        _ if says("invalid peer certificate") => {
            format!("{failure}; behind a proxy that has its own certificate, set AWS_CA_BUNDLE")
        }
        _ => return failure,
    };
    OperationError::new(ErrorClass::Denied, message)
}
