use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;
use std::{fmt, fs, io};

use bytes::Bytes;
use futures_util::{TryStream, TryStreamExt};
use http_body::Frame;
use http_body_util::StreamBody;
use tokio_util::io::ReaderStream;

use crate::failure::BoxError;
use crate::transport::Outgoing;
use crate::{InvalidInput, UploadProgress};

/// A request's body. Bytes and files can be sent again; a stream is sent once.
#[derive(Clone)]
pub struct Body(Source);

#[derive(Clone)]
enum Source {
    Bytes(Bytes),
    File { path: PathBuf, version: Version },
    Stream(Arc<Mutex<Option<Outgoing>>>),
}

/// The largest file that is read to find a request's scope or cost. No JSON API takes more.
const LARGEST_SEARCHED: u64 = 32 << 20;

/// A file's length and time of last change.
type Version = (u64, Option<SystemTime>);

impl Body {
    /// A file, read anew for each attempt. If it changes, the request is not sent again.
    ///
    /// # Errors
    ///
    /// If it cannot be opened or is not a regular file.
    pub fn file(path: impl Into<PathBuf>) -> io::Result<Self> {
        let path = path.into();
        if !fs::metadata(&path)?.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
        }
        let version = version(&fs::File::open(&path)?.metadata()?);
        Ok(Self(Source::File { path, version }))
    }

    /// A stream. It goes in chunks, unless the request has a `Content-Length`, which it must then
    /// keep to. A call that would need it twice stops with [`Stop::CannotBeReplayed`].
    ///
    /// [`Stop::CannotBeReplayed`]: crate::Stop::CannotBeReplayed
    pub fn stream<S>(stream: S) -> Self
    where
        S: TryStream + Send + 'static,
        S::Error: Into<BoxError>,
        Bytes: From<S::Ok>,
    {
        Self(Source::Stream(Arc::new(Mutex::new(Some(outgoing(stream))))))
    }

    /// Whether the body is in memory and small enough to need no upload progress tracking.
    pub(crate) fn is_one_piece(&self) -> bool {
        matches!(&self.0, Source::Bytes(bytes) if bytes.len() <= UploadProgress::PIECE)
    }

    /// The bytes for one attempt, with their length if it is known.
    pub(crate) async fn open(&self) -> Result<(Outgoing, Option<u64>), InvalidInput> {
        match &self.0 {
            Source::Bytes(bytes) => Ok((Outgoing::Bytes(bytes.clone()), Some(bytes.len() as u64))),
            Source::File { path, version: (length, _) } => {
                match tokio::fs::File::open(path).await {
                    Ok(file) => Ok((
                        outgoing(ReaderStream::with_capacity(file, UploadProgress::PIECE)),
                        Some(*length),
                    )),
                    Err(error) => {
                        Err(InvalidInput::new(format!("cannot read {}: {error}", path.display())))
                    }
                }
            }
            Source::Stream(stream) => match stream.lock().ok().and_then(|mut once| once.take()) {
                Some(body) => Ok((body, None)),
                None => Err(InvalidInput::new("the body is a stream that was already sent")),
            },
        }
    }

    /// The whole body, unless it is a stream or a very large file.
    pub(crate) async fn bytes(&self) -> Option<Bytes> {
        match &self.0 {
            Source::Bytes(bytes) => Some(bytes.clone()),
            Source::File { path, version: (..=LARGEST_SEARCHED, _) } => {
                Some(tokio::fs::read(path).await.ok()?.into())
            }
            _ => None,
        }
    }

    pub(crate) async fn is_replayable(&self) -> bool {
        match &self.0 {
            Source::Bytes(_) => true,
            Source::File { path, version } => current_version(path).await == Some(*version),
            Source::Stream(_) => false,
        }
    }
}

fn outgoing<S>(stream: S) -> Outgoing
where
    S: TryStream<Error: Into<BoxError>> + Send + 'static,
    Bytes: From<S::Ok>,
{
    let frames = stream.map_ok(|piece| Frame::data(Bytes::from(piece))).map_err(Into::into);
    Outgoing::Stream(Box::pin(StreamBody::new(frames)))
}

fn version(metadata: &fs::Metadata) -> Version {
    (metadata.len(), metadata.modified().ok())
}

async fn current_version(path: &Path) -> Option<Version> {
    tokio::fs::metadata(path).await.ok().map(|metadata| version(&metadata))
}

impl<T: Into<Bytes>> From<T> for Body {
    fn from(bytes: T) -> Self {
        Self(Source::Bytes(bytes.into()))
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Source::Bytes(bytes) => write!(f, "Body({} bytes)", bytes.len()),
            Source::File { path, .. } => write!(f, "Body({path:?})"),
            Source::Stream(_) => f.write_str("Body(stream)"),
        }
    }
}
