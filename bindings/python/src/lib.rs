//! `redial_http._native`. Its types are described in `_native.pyi`.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};
use redial_binding::{Bytes, Event, InvalidInput, Outgoing, Timeouts};

/// Python handles Ctrl-C only between two waits, so a wait is no longer than this.
const SIGNAL_CHECK: Duration = Duration::from_millis(50);

#[pyclass(frozen)]
struct Engine(redial_binding::Engine);

#[pyclass(frozen)]
struct Call(redial_binding::Call);

#[pyclass(frozen)]
struct Inbox(Arc<redial_binding::Inbox>);

#[derive(FromPyObject)]
struct Request<'py>(
    String,
    String,
    String,
    Vec<(String, Bound<'py, PyBytes>)>,
    Option<Bound<'py, PyBytes>>,
    bool,
    (Option<f64>, Option<f64>, Option<f64>),
);

#[pymethods]
impl Engine {
    #[new]
    fn new(options: &str) -> PyResult<Self> {
        redial_binding::Engine::new(options).map(Self).map_err(value_error)
    }

    fn start(&self, request: Request<'_>, inbox: Option<&Inbox>, number: i64) -> PyResult<Call> {
        let Request(method, url, target, headers, body, has_more, (connect, read, write)) = request;
        let limit = |seconds: Option<f64>| {
            seconds
                .and_then(|it| Duration::try_from_secs_f64(it.max(0.0)).ok())
                .unwrap_or(Duration::MAX)
        };
        let request = Outgoing {
            method,
            url,
            target: Some(target),
            headers: headers
                .into_iter()
                .map(|(name, value)| (name, value.as_bytes().into()))
                .collect(),
            body: body.map(|body| Bytes::copy_from_slice(body.as_bytes())),
            has_more,
            follows_redirects: false,
            decompresses: false,
            timeouts: match (connect, read, write) {
                (None, None, None) => Timeouts::Default(Duration::MAX),
                _ => Timeouts::Given {
                    connect: limit(connect),
                    read: limit(read),
                    write: limit(write),
                },
            },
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
            if let Some(event) = py.detach(|| self.0.wait(SIGNAL_CHECK)) {
                return Ok(to_python(py, &event));
            }
            py.check_signals()?;
        }
    }

    fn write(&self, piece: &[u8]) {
        self.0.write(Bytes::copy_from_slice(piece));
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

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Engine>()?;
    module.add_class::<Call>()?;
    module.add_class::<Inbox>()?;
    module.add_function(wrap_pyfunction!(flush_fleets, module)?)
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
