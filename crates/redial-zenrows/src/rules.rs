//! Parameters that the API would reject. Too many such requests get a key banned.

use redial::InvalidInput;
use serde_json::Value;

use crate::Params;

/// A condition is `name` (it is on) or `name=value`.
const BROWSER: &[&str] = &["js_render", "mode=auto"];

/// Each condition on the left requires at least one of those on its right.
const NEEDS: &[(&str, &[&str])] = &[
    ("proxy_country", &["premium_proxy", "mode=auto"]),
    ("js_instructions", BROWSER),
    ("json_response", BROWSER),
    ("wait", BROWSER),
    ("wait_for", BROWSER),
    ("block_resources", BROWSER),
    ("response_type=pdf", BROWSER),
    ("screenshot", BROWSER),
    ("screenshot_fullpage", &["screenshot"]),
    ("screenshot_selector", &["screenshot"]),
    ("screenshot_format", &["screenshot"]),
    ("screenshot_quality", &["screenshot_format=jpeg"]),
];

const CLASHES: &[(&str, &str)] = &[
    ("mode=auto", "js_render"),
    ("mode=auto", "premium_proxy"),
    ("outputs", "response_type"),
    // This pair is not rejected: it is charged, and the answer is empty.
    ("outputs", "screenshot"),
];

type Shape = (&'static str, &'static str, fn(&str) -> bool);

const SHAPES: &[Shape] = &[
    ("proxy_country", "two letters, such as us", |it| {
        it.len() == 2 && it.bytes().all(|byte| byte.is_ascii_alphabetic())
    }),
    ("wait", "from 0 to 30000 milliseconds", |it| matches!(it.parse(), Ok(0..=30_000_u32))),
    ("screenshot_quality", "from 1 to 100", |it| matches!(it.parse(), Ok(1..=100_u8))),
    ("js_instructions", r##"a JSON array, such as [{"click":"#more"}]"##, |it| {
        matches!(serde_json::from_str(it), Ok(Value::Array(_)))
    }),
    ("css_extractor", r#"a JSON object, such as {"title":"h1"}"#, |it| {
        matches!(serde_json::from_str(it), Ok(Value::Object(_)))
    }),
    ("allowed_status_codes", "statuses with commas between, such as 404,500", |it| {
        it.split(',').all(|code| matches!(code.trim().parse(), Ok(100..=599_u16)))
    }),
];

impl Params {
    /// The most credits that a page with these parameters costs. `auto_mode` is that of its
    /// [request](crate::Request::auto_mode), which may escalate to rendering and premium proxies.
    pub fn most_credits(&self, auto_mode: bool) -> u64 {
        let params = if auto_mode { &self.clone().auto_mode_unless_forced() } else { self };
        let may_use = |name| params.is_on(name) || params.get("mode").is_some();
        match (may_use("js_render"), may_use("premium_proxy")) {
            (false, false) => 1,
            (true, false) => 5,
            (false, true) => 10,
            (true, true) => 25,
        }
    }

    /// Checks the parameters against the API's rules.
    ///
    /// # Errors
    ///
    /// If a value is malformed, a parameter lacks another that it needs, or two clash.
    pub fn check(&self) -> Result<(), InvalidInput> {
        let reserved = ["apikey", "url"].into_iter().find(|name| self.get(name).is_some());
        let reserved = reserved.map(|name| format!("{name} is set by the client; leave it out"));

        let malformed = SHAPES.iter().filter_map(|(name, shape, fits)| {
            let value = self.get(name).filter(|value| !fits(value))?;
            Some(format!("{name} is {value:?}, but must be {shape}"))
        });
        let lacking = NEEDS
            .iter()
            .filter(|(it, needs)| self.holds(it) && !needs.iter().any(|need| self.holds(need)))
            .map(|(it, needs)| format!("{it} needs {}", needs.join(" or ")));
        let clashing = CLASHES
            .iter()
            .filter(|(one, other)| self.holds(one) && self.holds(other))
            .map(|(one, other)| format!("{one} cannot be used with {other}; drop one of them"));

        let mut problems = reserved.into_iter().chain(malformed).chain(lacking).chain(clashing);
        problems.next().map_or(Ok(()), |problem| Err(InvalidInput::new(problem)))
    }

    fn holds(&self, condition: &str) -> bool {
        match condition.split_once('=') {
            Some((name, value)) => self.get(name) == Some(value),
            None => self.is_on(condition),
        }
    }
}
