//! `redial dump`, `redial construct` and `redial select`.

pub(crate) mod construct;
pub(crate) mod dump;
mod flags;
mod outcome;
pub(crate) mod select;
