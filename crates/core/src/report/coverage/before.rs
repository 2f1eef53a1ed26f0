//! A figure of the report that `--compare` names.

use std::ops::AddAssign;

use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Before<T> {
    /// There is no such report, and JSON leaves the field out.
    #[default]
    NotAsked,
    /// That report does not have the figure, and JSON says `null`.
    NotCounted,
    Was(T),
}

impl<T> Before<T> {
    pub fn is_not_asked(&self) -> bool {
        matches!(self, Self::NotAsked)
    }

    pub fn known(self) -> Option<T> {
        match self {
            Self::Was(figure) => Some(figure),
            Self::NotAsked | Self::NotCounted => None,
        }
    }

    pub(super) fn map<U>(&self, figure_of: impl FnOnce(&T) -> U) -> Before<U> {
        match self {
            Self::NotAsked => Before::NotAsked,
            Self::NotCounted => Before::NotCounted,
            Self::Was(figure) => Before::Was(figure_of(figure)),
        }
    }
}

impl<T> From<Option<T>> for Before<T> {
    fn from(figure: Option<T>) -> Self {
        figure.map_or(Self::NotCounted, Self::Was)
    }
}

/// A sum is known only if each of its parts is.
impl<T: AddAssign> AddAssign for Before<T> {
    fn add_assign(&mut self, other: Self) {
        match (&mut *self, other) {
            (Self::Was(sum), Self::Was(part)) => *sum += part,
            (Self::NotCounted, _) | (_, Self::NotAsked) => {}
            (_, other) => *self = other,
        }
    }
}
