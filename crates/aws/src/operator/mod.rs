//! What only the command line does: signing in as a person, storing a policy, and reaching the deployed stack and the bill.

mod billing;
mod ca_bundle;
mod credentials;
mod health;
mod locate;
mod log;
mod login;
mod organization;
mod profiles;
mod replay;
mod store;
mod verify;

pub use self::organization::Accounts;
