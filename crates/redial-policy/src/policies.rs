use std::fmt;
use std::sync::Arc;

use url::Url;

use crate::config::{Api, File, Named, Section};
use crate::pattern::fits;
use crate::{ConfigError, Policy, PolicyBuilder, PolicyError, built_in};

/// Policies by name, and the choice of one for each request.
///
/// A request follows the `[api]` whose upstream it is below, else the policy that lists its host,
/// else `standard`.
///
/// ```
/// use redial_policy::Policies;
///
/// let policies = Policies::from_toml(r#"
///     [policy.mine]
///     hosts = ["api.example.com"]
///     refused = [418]
///     retries = 5
/// "#)?;
/// assert_eq!(policies.choose(&"https://api.example.com/orders".parse()?).retries(), 5);
/// assert_eq!(Some(policies.choose(&"https://api.github.com".parse()?)), policies.get("github").ok());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Policies {
    /// The user's policies come before the built-in ones.
    named: Vec<Named>,
    /// The longest upstream comes first.
    apis: Vec<(Arc<Api>, Policy)>,
    fallback: Policy,
    /// Host patterns, each with its last byte for quick rejection and its policy's index in
    /// `named`.
    hosts: Vec<(u8, String, usize)>,
}

impl Policies {
    /// `standard`, `zenrows` and the vendors' policies.
    pub fn built_in() -> Self {
        Self::by_host(built_in::ALL.clone(), Policy::standard())
    }

    fn by_host(named: Vec<Named>, fallback: Policy) -> Self {
        let globs = named
            .iter()
            .enumerate()
            .flat_map(|(index, it)| it.hosts.iter().map(move |glob| (glob, index)));
        let hosts = globs
            .filter_map(|(glob, index)| Some((glob.bytes().last()?, glob.clone(), index)))
            .collect();
        Self { named, apis: Vec::new(), fallback, hosts }
    }

    /// The built-in policies, and those of a `redial.toml`, which replace any of the same name.
    ///
    /// # Errors
    ///
    /// If the text is not a valid policy file. The message gives the line and how to fix it.
    pub fn from_toml(text: &str) -> Result<Self, ConfigError> {
        let file = File::parse(text)?;
        let mut named = file.policies(&built_in::ALL)?;
        for built_in in built_in::ALL.iter() {
            match named.iter_mut().find(|own| own.name.eq_ignore_ascii_case(&built_in.name)) {
                Some(own) if own.hosts.is_empty() => own.hosts.clone_from(&built_in.hosts),
                Some(_) => {}
                None => named.push(built_in.clone()),
            }
        }
        let mut apis = file.into_apis(&named)?;
        apis.sort_by_key(|api| std::cmp::Reverse(api.upstream.path().len()));

        let mut policies = Self::by_host(named, Policy::standard());
        policies.fallback = policies.get("standard")?.clone();
        for api in apis {
            let base = api
                .policy
                .as_deref()
                .map_or(Ok(policies.of_host(&api.upstream)), |it| policies.get(it))?;
            let policy = api.apply(base.clone())?;
            policies.apis.push((api.into(), policy));
        }
        Ok(policies)
    }

    /// Each policy's name, with the hosts that it is chosen for. `*` stands for any text.
    pub fn names(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.named.iter().map(|named| (named.name.as_str(), &named.hosts[..]))
    }

    /// Each `[api]`'s name, upstream and policy.
    pub fn apis(&self) -> impl Iterator<Item = (&str, &Url, &Policy)> {
        self.apis.iter().map(|(api, policy)| (api.name.as_str(), &api.upstream, policy))
    }

    /// The policy with this name, in any letter case.
    ///
    /// # Errors
    ///
    /// If there is none. The message lists those that there are.
    pub fn get(&self, name: &str) -> Result<&Policy, ConfigError> {
        self.find(name).map(|named| &named.policy)
    }

    /// The TOML that defines the policy with this name.
    ///
    /// # Errors
    ///
    /// As [`get`](Self::get).
    pub fn source(&self, name: &str) -> Result<&str, ConfigError> {
        self.find(name).map(|named| named.source.as_str())
    }

    /// Chooses the policy with this name for every host. An `[api]` keeps its other settings.
    ///
    /// # Errors
    ///
    /// As [`get`](Self::get).
    pub fn always(mut self, name: &str) -> Result<Self, ConfigError> {
        (self.fallback, self.hosts) = (self.get(name)?.clone(), Vec::new());
        for (api, policy) in &mut self.apis {
            *policy = api.apply(self.fallback.clone())?;
        }
        Ok(self)
    }

    /// Changes the settings of every policy.
    ///
    /// # Errors
    ///
    /// As [`PolicyBuilder::build`].
    pub fn adjust(
        mut self,
        change: impl Fn(PolicyBuilder) -> PolicyBuilder,
    ) -> Result<Self, PolicyError> {
        for policy in self.all_mut() {
            *policy = change(policy.clone().into_builder()).build()?;
        }
        Ok(self)
    }

    /// Sets a key of `redial.toml`, such as `rate`, in every policy. Its value is written as JSON.
    ///
    /// # Errors
    ///
    /// If there is no such key, or it cannot have that value.
    pub fn with_key(mut self, key: &str, json: &str) -> Result<Self, ConfigError> {
        let section = Section::of_key(key, json)?;
        for policy in self.all_mut() {
            *policy = section.apply(policy.clone())?;
        }
        Ok(self)
    }

    fn all_mut(&mut self) -> impl Iterator<Item = &mut Policy> {
        let named = self.named.iter_mut().map(|named| &mut named.policy);
        named.chain(self.apis.iter_mut().map(|api| &mut api.1)).chain([&mut self.fallback])
    }

    /// The policy for a request to `url`.
    pub fn choose(&self, url: &Url) -> &Policy {
        let api = self.apis.iter().find(|(api, _)| is_below(url, &api.upstream));
        api.map_or_else(|| self.of_host(url), |(_, policy)| policy)
    }

    /// The policy for a request that no other is chosen for.
    pub fn fallback(&self) -> &Policy {
        &self.fallback
    }

    fn of_host(&self, url: &Url) -> &Policy {
        let Some(host) = url.host_str() else { return &self.fallback };
        // Comparing the host's last byte first rules out nearly every pattern cheaply.
        let last = host.bytes().last();
        let may_fit = |(end, ..): &&(u8, String, usize)| Some(*end) == last || *end == b'*';
        let listed = self.hosts.iter().filter(may_fit).find(|(_, glob, _)| fits(glob, host));
        listed.map_or(&self.fallback, |(.., index)| &self.named[*index].policy)
    }

    fn find(&self, name: &str) -> Result<&Named, ConfigError> {
        let named = self.named.iter().find(|named| named.name.eq_ignore_ascii_case(name));
        named.ok_or_else(|| ConfigError::no_policy(name, self.names().map(|(name, _)| name)))
    }
}

fn is_below(url: &Url, upstream: &Url) -> bool {
    let rest = url.path().strip_prefix(upstream.path().trim_end_matches('/'));
    (url.scheme(), url.host(), url.port()) == (upstream.scheme(), upstream.host(), upstream.port())
        && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// One policy for every request.
impl From<Policy> for Policies {
    fn from(policy: Policy) -> Self {
        Self::by_host(Vec::new(), policy)
    }
}

impl fmt::Debug for Policies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Policies").field("fallback", &self.fallback).finish_non_exhaustive()
    }
}
