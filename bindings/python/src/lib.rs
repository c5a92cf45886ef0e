//! `redial_http._native`. Its types are described in `_native.pyi`.

use std::borrow::Cow;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};
use redial_binding::{Bytes, Event, Headers, InvalidInput, Outgoing, Reply, Timeouts, latin1};

/// Python handles Ctrl-C only between two waits, so a wait is no longer than this.
const SIGNAL_CHECK: Duration = Duration::from_millis(50);

#[pyclass(frozen)]
struct Engine(redial_binding::Engine);

#[pyclass(frozen)]
struct Call(redial_binding::Call);

#[pyclass(frozen)]
struct Inbox(Arc<redial_binding::Inbox>);

#[derive(FromPyObject)]
struct Request<'py>(String, String, Lines, Option<Bound<'py, PyBytes>>, bool, Option<Wire>);

/// The path and the query, and the connect, read and write timeouts in seconds. A request with no
/// `Wire` is sent by the host's own client.
#[derive(FromPyObject)]
struct Wire(String, Option<f64>, Option<f64>, Option<f64>);

/// Any iterable of names with their values.
struct Lines(Headers);

impl<'py> FromPyObject<'_, 'py> for Lines {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let mut headers = Headers::default();
        for line in object.try_iter()? {
            let (name, value) = line?.extract()?;
            headers.add(&bytes_of(&name)?, &bytes_of(&value)?);
        }
        Ok(Self(headers))
    }
}

#[pymethods]
impl Engine {
    #[new]
    fn new(options: &str) -> PyResult<Self> {
        redial_binding::Engine::new(options).map(Self).map_err(value_error)
    }

    fn start(&self, request: Request<'_>, inbox: Option<&Inbox>, number: i64) -> PyResult<Call> {
        let Request(method, url, headers, body, has_more, wire) = request;
        let limit = |seconds: Option<f64>| {
            seconds
                .and_then(|it| Duration::try_from_secs_f64(it.max(0.0)).ok())
                .unwrap_or(Duration::MAX)
        };
        let request = Outgoing {
            method,
            url,
            headers: headers.0,
            body: body.map(|body| Bytes::copy_from_slice(body.as_bytes())),
            has_more,
            follows_redirects: false,
            decompresses: false,
            timeouts: match wire {
                None => Timeouts::OfClient,
                Some(Wire(_, None, None, None)) => Timeouts::Default(Duration::MAX),
                Some(Wire(_, connect, read, write)) => Timeouts::Given {
                    connect: limit(connect),
                    read: limit(read),
                    write: limit(write),
                },
            },
            target: wire.map(|wire| wire.0),
        };
        self.0
            .start(request, inbox.map(|inbox| (inbox.0.clone(), number)))
            .map(Call)
            .map_err(value_error)
    }
}

#[pymethods]
impl Call {
    fn poll<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyAny>> {
        self.0.poll().map(|event| to_python(py, &event))
    }

    fn wait<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        loop {
            // The GIL is kept if there is an event, since another thread would be slow to give it back.
            if let Some(event) = self.poll(py) {
                return Ok(event);
            }
            py.detach(|| self.0.wait(SIGNAL_CHECK));
            py.check_signals()?;
        }
    }

    fn write(&self, piece: &[u8]) {
        self.0.reply(Reply::Piece(Bytes::copy_from_slice(piece)));
    }

    fn answered(&self, status: u16, headers: Lines) {
        self.0.reply(Reply::Answered(status, headers.0));
    }

    fn failed(&self, cause: String, message: String) {
        self.0.reply(Reply::Failed(cause, message));
    }

    fn cut(&self, message: String) {
        self.0.reply(Reply::Cut(message));
    }

    fn cancel(&self) {
        self.0.cancel();
    }
}

#[pymethods]
impl Inbox {
    /// An inbox, and the socket that gets a byte when there is something in it.
    #[staticmethod]
    fn open() -> PyResult<(Self, i64)> {
        let (bell, heard) = socket_pair()?;
        bell.set_nonblocking(true)?;
        Ok((Self(redial_binding::Inbox::new(move || _ = (&bell).write(&[0])).into()), heard))
    }

    fn take(&self) -> Vec<i64> {
        self.0.take()
    }
}

#[cfg(unix)]
fn socket_pair() -> std::io::Result<(std::os::unix::net::UnixStream, i64)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    Ok((ours, std::os::fd::IntoRawFd::into_raw_fd(theirs).into()))
}

#[cfg(windows)]
fn socket_pair() -> std::io::Result<(std::net::TcpStream, i64)> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    let ours = std::net::TcpStream::connect(listener.local_addr()?)?;
    ours.set_nodelay(true)?;
    Ok((ours, std::os::windows::io::IntoRawSocket::into_raw_socket(listener.accept()?.0) as i64))
}

#[pyfunction]
fn flush_fleets() {
    redial_binding::flush_fleets();
}

#[pyfunction]
fn stats() -> String {
    redial_binding::stats()
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Engine>()?;
    module.add_class::<Call>()?;
    module.add_class::<Inbox>()?;
    module.add_function(wrap_pyfunction!(stats, module)?)?;
    module.add_function(wrap_pyfunction!(flush_fleets, module)?)
}

/// The content of a `bytes`, or a `str` encoded as Latin-1.
fn bytes_of<'a>(text: &'a Bound<'_, PyAny>) -> PyResult<Cow<'a, [u8]>> {
    if let Ok(bytes) = text.cast::<PyBytes>() {
        return Ok(bytes.as_bytes().into());
    }
    Ok(match text.cast::<PyString>().map(|it| it.to_str()) {
        Ok(Ok(text)) => latin1(text),
        _ => latin1(&text.str()?.to_string_lossy()).into_owned().into(),
    })
}

fn to_python<'py>(py: Python<'py>, event: &Event) -> Bound<'py, PyAny> {
    match event {
        Event::Data(data) => PyBytes::new(py, data).into_any(),
        Event::Message(json) => PyString::new(py, json).into_any(),
    }
}

fn value_error(error: InvalidInput) -> PyErr {
    PyValueError::new_err(error.to_string())
}
