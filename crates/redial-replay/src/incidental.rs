//! The headers and cookies that may differ between two tries of one request. All others must match,
//! since an unknown header may identify the caller.

/// Header names. One that ends in a dash is a prefix.
const HEADERS: &str = "\
    accept accept-charset accept-encoding accept-language cache-control connection content-digest \
    content-length content-md5 content-type cookie date expect host keep-alive proxy-connection \
    sec-ch- sec-fetch- transfer-encoding user-agent \
    forwarded x-forwarded-for x-forwarded-host x-forwarded-port x-forwarded-proto x-real-ip \
    b3 baggage correlation-id request-id sentry-trace traceparent tracestate uber-trace-id \
    x-amzn-trace-id x-b3- x-client-request-id x-cloud-trace-context x-correlation-id x-datadog- \
    x-ms-client-request-id x-request-id x-request-start x-trace-id \
    amz-sdk- grpc-timeout x-amz-date x-amz-user-agent x-attempt x-envoy-attempt-count \
    x-envoy-expected-rq-timeout-ms x-ms-date x-retry-count x-server-timeout x-stainless- \
    x-stripe-client-telemetry x-stripe-client-user-agent x-timestamp";

/// The first release of the store ignored any header with one of these anywhere in its name. Its
/// entries can only be matched by the same rule.
const OLD_WORDS: &str = "\
    accept attempt b3 baggage cache connection content- cookie correlation datadog date expect \
    forwarded host invocation keep-alive real-ip request retry sec- stainless telemetry time trace \
    transfer user-agent";

/// How the cookies of CDNs and load balancers start. A client that restarts has lost them.
const ROUTING_COOKIES: [&str; 6] =
    ["__cf", "_cfuvid", "ARRAffinity", "AWSALB", "BIGipServer", "GCLB"];

/// Whether a header of this name may differ.
pub fn is_header(name: &str) -> bool {
    HEADERS.split(' ').any(|it| name == it || (it.ends_with('-') && name.starts_with(it)))
}

/// Whether the first release of the store let a header of this name differ.
pub fn was_header(name: &str) -> bool {
    OLD_WORDS.split(' ').any(|word| name.contains(word))
}

/// Whether this cookie may differ.
pub fn is_cookie(cookie: &[u8]) -> bool {
    ROUTING_COOKIES.iter().any(|start| cookie.starts_with(start.as_bytes()))
}
