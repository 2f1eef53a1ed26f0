//! What `doctor` makes of a deployment: from the `facts` to its `links`, each broken one with a `fix`, in a `checkup`.

pub mod checkup;
pub mod facts;
pub mod fix;
pub(crate) mod health;
pub mod links;
mod policy;
mod version;
