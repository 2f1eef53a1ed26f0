//! `nodetag init`: a first policy, drafted from the tags that are there.
//!
//! The `census` counts keys and values, and `words` knows which of them mean the same. `keys` and `values` choose
//! among those spellings, and `text` writes the policy.

pub mod census;
mod keys;
mod text;
mod values;
mod words;

use self::census::Census;
use self::keys::DraftKey;
pub use self::keys::check_asked;
use crate::input::selector::Selector;
use crate::model::ValidationError;
use crate::policy::store::ADVANCED_TIER_BYTES;

pub struct Draft {
    pub text: String,
    /// If not, the text is only comments.
    pub has_keys: bool,
}

impl Draft {
    /// `asked` has the keys that a person named, and `selector` says what was counted.
    pub fn new(
        census: &Census,
        asked: &[String],
        selector: &Selector,
    ) -> Result<Self, ValidationError> {
        let mut keys = keys::choose(census, asked);
        keys.retain(|_| !census.kinds.is_empty());
        loop {
            let text = text::write(census, &keys, selector);
            if text.len() <= ADVANCED_TIER_BYTES {
                let has_keys = !keys.is_empty();
                return Ok(Self { text, has_keys });
            }
            // The key with most values loses its rarest.
            let longest = keys.iter_mut().max_by_key(|key| key.values.len());
            longest.and_then(DraftKey::drop_a_value).ok_or_else(|| {
                let cause = "so many keys do not fit in one parameter";
                ValidationError::new(cause, "name fewer with --key")
            })?;
        }
    }
}
