//! The outcome of a quick way that has a slow one to fall back on.

use cudagen_base::error::Error;

pub type Attempt<T> = Result<T, Stop>;

/// Why a quick way gave no result. An error never leads to the slow way, which would hide a fault of cudagen's own.
#[derive(Clone, Debug)]
pub enum Stop {
    /// The slow way is to be taken. The reason is a clause that can follow "because".
    Declined(String),
    /// As `Declined`, where a tool refused what it was given. Either the source is wrong, or cudagen is.
    Rejected(String),
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub fn declined(reason: impl Into<String>) -> Stop {
    Stop::Declined(reason.into())
}

/// The value, or `None` once `explain` has been told why the quick way declined.
pub fn unless_declined<T>(attempt: Attempt<T>, explain: impl FnOnce(String)) -> Result<Option<T>, Error> {
    match attempt {
        Ok(value) => Ok(Some(value)),
        Err(Stop::Declined(reason) | Stop::Rejected(reason)) => {
            explain(reason);
            Ok(None)
        }
        Err(Stop::Failed(error)) => Err(error),
    }
}

/// All the values, or the first stop. An error goes before any reason to decline.
pub fn all<T>(attempts: Vec<Attempt<T>>) -> Attempt<Vec<T>> {
    let mut values = Vec::new();
    let mut first_declined = None;
    for attempt in attempts {
        match attempt {
            Ok(value) => values.push(value),
            Err(stop @ (Stop::Declined(_) | Stop::Rejected(_))) => first_declined = first_declined.or(Some(stop)),
            Err(stop @ Stop::Failed(_)) => return Err(stop),
        }
    }
    first_declined.map_or(Ok(values), Err)
}
