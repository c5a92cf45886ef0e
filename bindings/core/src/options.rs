//! The options of an engine, which have the names of the command line's flags.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use encoding_rs_io::DecodeReaderBytes;
use redial::{Client, ClientBuilder, InvalidInput, Policies};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::spend::Caps;

/// The options that `redial.toml` has too. Its parser reads them.
const SETTINGS: [&str; 11] = [
    "retries",
    "retry-max-wait",
    "retry-max-hint",
    "retry-budget",
    "resend",
    "timeout",
    "no-gate",
    "rate",
    "token-rate",
    "rate-by",
    "gate-by",
];

const PROXY_VARIABLES: [&str; 4] = ["http_proxy", "https_proxy", "all_proxy", "no_proxy"];

/// Far above any policy file or bundle of certificates.
const LARGEST_FILE: u64 = 8 << 20;

/// An option's value, with its name as the host spells it.
type Named<T> = Option<(String, T)>;

/// Checked options, with the files that they name.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Options {
    config: Named<String>,
    policy: Named<String>,
    settings: Vec<(String, Value)>,
    concurrency: Option<usize>,
    system_proxy: Option<bool>,
    root_certificates: Vec<String>,
    excludes_system_roots: bool,
    /// Read here, so that options compare unequal, and get a new client, when the variables change.
    proxy_variables: Vec<(String, String)>,
    pub(crate) fleet: Named<String>,
    pub(crate) replay: Named<PathBuf>,
    pub(crate) replay_age: Option<Duration>,
    pub(crate) caps: Caps,
}

impl Options {
    /// Reads a JSON object, whose names are in `snake_case` or `camelCase`.
    pub(crate) fn parse(json: &str) -> Result<Self, InvalidInput> {
        let given: Map<String, Value> = serde_json::from_str(json).map_err(about("the options"))?;
        let (mut options, mut config) = (Self::default(), variable("REDIAL_CONFIG"));
        options.fleet = variable("REDIAL_FLEET");
        // Python's libraries and Node's take the name in lower case first.
        let names =
            PROXY_VARIABLES.into_iter().flat_map(|name| [name.to_owned(), name.to_uppercase()]);
        options.proxy_variables =
            names.filter_map(|name| Some((name.clone(), std::env::var(name).ok()?))).collect();
        for (name, value) in given.into_iter().filter(|(_, value)| !value.is_null()) {
            match flag_of(&name).as_str() {
                "config" => config = Some((name.clone(), typed(&name, value, "a path")?)),
                "policy" => options.policy = Some((name.clone(), typed(&name, value, "a name")?)),
                "fleet" => options.fleet = Some((name.clone(), typed(&name, value, "text")?)),
                "replay" => {
                    let path = std::path::absolute(typed::<PathBuf>(&name, value, "a path")?);
                    options.replay = Some((name.clone(), path.map_err(about(&name))?));
                }
                "replay-age" => options.replay_age = Some(time(&name, &value)?),
                "price" => {
                    let text: String = typed(&name, value, "text such as \"0.15/0.60\"")?;
                    options.caps.price = Some(text.parse().map_err(about(&name))?);
                }
                "max-tokens" => options.caps.max_tokens = typed(&name, value, "a whole number")?,
                "max-cost" => options.caps.max_cost = typed(&name, value, "a number of dollars")?,
                "concurrency" => options.concurrency = typed(&name, value, "a whole number")?,
                "system-proxy" => options.system_proxy = typed(&name, value, "true or false")?,
                "root-certificates" => {
                    options
                        .root_certificates
                        .push(read(&name, &typed::<String>(&name, value, "a path")?)?);
                }
                // The host library's own settings, which the packages pass on under these names.
                "-more-roots" => options.root_certificates.push(typed(&name, value, "PEM")?),
                "-no-system-roots" => {
                    options.excludes_system_roots = typed(&name, value, "true or false")?
                }
                "-proxy" => {
                    options.proxy_variables =
                        vec![("ALL_PROXY".into(), typed(&name, value, "a URL")?)]
                }
                flag if SETTINGS.contains(&flag) => options.settings.push((name, value)),
                _ => return Err(InvalidInput::new(format!("there is no option named {name:?}"))),
            }
        }
        if let Some((name, path)) = config {
            options.config = Some((format!("{name} {path}"), read(&name, &path)?));
        }
        if options.replay_age.is_some() && options.replay.is_none() {
            return Err(InvalidInput::new("an age of answers needs the option replay"));
        }
        if options.caps.max_cost.is_some() && options.caps.price.is_none() {
            return Err(InvalidInput::new("a cap on the cost needs the option price"));
        }
        options.settings.sort_by(|one, other| one.0.cmp(&other.0));
        Ok(options)
    }

    /// A client builder with every option applied but the fleet.
    pub(crate) fn client(&self) -> Result<ClientBuilder, InvalidInput> {
        let mut policies = match &self.config {
            Some((name, text)) => Policies::from_toml(text).map_err(about(name))?,
            None => Policies::built_in(),
        };
        if let Some((name, policy)) = &self.policy {
            policies = policies.always(policy).map_err(about(name))?;
        }
        for (name, value) in &self.settings {
            policies =
                policies.with_key(&flag_of(name), &value.to_string()).map_err(about(name))?;
        }
        let client = Client::builder().policies(policies).system_roots(!self.excludes_system_roots);
        let client = client.proxy_variables(self.proxy_variables.clone());
        let client = self.concurrency.into_iter().fold(client, ClientBuilder::concurrency);
        let client = self.system_proxy.into_iter().fold(client, ClientBuilder::system_proxy);
        Ok(self
            .root_certificates
            .clone()
            .into_iter()
            .fold(client, ClientBuilder::root_certificates))
    }
}

/// Names the option that an error is about.
pub(crate) fn about<E: Display>(name: &str) -> impl Fn(E) -> InvalidInput {
    move |error| InvalidInput::new(format!("{name}: {error}"))
}

fn flag_of(name: &str) -> String {
    let spell = |letter: char| match letter {
        '_' => "-".to_owned(),
        'A'..='Z' => format!("-{}", letter.to_ascii_lowercase()),
        _ => letter.into(),
    };
    name.chars().map(spell).collect()
}

/// The message leaves out the value, which may hold a password.
fn typed<T: DeserializeOwned>(name: &str, value: Value, kind: &str) -> Result<T, InvalidInput> {
    T::deserialize(value).map_err(|_| InvalidInput::new(format!("{name} must be {kind}")))
}

fn time(name: &str, value: &Value) -> Result<Duration, InvalidInput> {
    let seconds = value.as_f64().and_then(|it| Duration::try_from_secs_f64(it).ok());
    let time = seconds.or_else(|| humantime::parse_duration(value.as_str()?).ok());
    time.ok_or_else(|| InvalidInput::new(format!("{name} must be a time, such as \"24h\"")))
}

fn variable(name: &str) -> Named<String> {
    let value = std::env::var(name).ok().filter(|value| !value.trim().is_empty())?;
    Some((name.into(), value.trim().into()))
}

fn read(name: &str, path: &str) -> Result<String, InvalidInput> {
    let mut text = String::new();
    File::open(path)
        .and_then(|file| {
            DecodeReaderBytes::new(file).take(LARGEST_FILE + 1).read_to_string(&mut text)
        })
        .map_err(about(&format!("{name}: cannot read {path}")))?;
    if text.len() as u64 > LARGEST_FILE {
        return Err(InvalidInput::new(format!(
            "{name}: {path} is over {} MiB",
            LARGEST_FILE >> 20
        )));
    }
    Ok(text)
}
