//! A part of a size, as people see it.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    pub part: u64,
    pub whole: u64,
}

impl Share {
    /// Rounded down. None if there is no whole.
    fn scaled(self, scale: u64) -> Option<u64> {
        let scaled = u128::from(self.part) * u128::from(scale);
        u64::try_from(scaled.checked_div(self.whole.into())?).ok()
    }

    /// How much it fills of a bar so long.
    pub fn length(self, bar: u64) -> u64 {
        self.scaled(bar).unwrap_or(0).min(bar)
    }

    /// The difference between the two percentages as they are shown, so that a reader's own sum agrees.
    pub fn points_since(self, earlier: Self) -> Option<i128> {
        Some(i128::from(self.scaled(100)?) - i128::from(earlier.scaled(100)?))
    }
}

/// Rounded down, so that 100% means all; and `<1%` is some.
impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scaled(100) {
            None => f.pad("-"),
            Some(0) if self.part > 0 => f.pad("<1%"),
            Some(percent) => f.pad(&format!("{percent}%")),
        }
    }
}
