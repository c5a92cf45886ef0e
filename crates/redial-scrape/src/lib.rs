//! "Get me this page", through ZenRows or directly.
//!
//! A [`Job`] says what is wanted of a page, in ZenRows' vocabulary. A [`Scraper`] does it by the
//! route that it was built with, and refuses a job that its route cannot do in full.

mod error;
mod html;
mod job;
mod link;
mod original;
mod page;
mod reading;
mod robots;
mod scraper;

pub use self::scraper::Scraper;
pub use error::Error;
pub use html::Document;
pub use job::Job;
pub use original::{Original, Part, Text};
pub use page::{Head, Page};
