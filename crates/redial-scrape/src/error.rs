/// Why a page could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The call has no whole response.
    #[error(transparent)]
    Call(#[from] redial::Error),
    /// The response is whole, but not what the job needs.
    #[error("{0}")]
    Content(String),
}
