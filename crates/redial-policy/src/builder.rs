use std::sync::Arc;
use std::time::Duration;

use crate::rule::Rule;
use crate::{Fate, HintForm, Part, Policy, Rate, RateBy, Resend};

/// Far above any real setting, and low enough that adding it to a clock cannot overflow.
pub(crate) const LONGEST_SETTING: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// Changes the settings of a [`Policy`].
///
/// ```
/// use redial_policy::{HintForm, Policy, Resend};
///
/// let policy = Policy::zenrows()
///     .into_builder()
///     .retries(5)
///     .resend(Resend::Never)
///     .hint_form(HintForm::Date, true)
///     .build()?;
/// assert_eq!(policy.retries(), 5);
/// # Ok::<(), redial_policy::PolicyError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct PolicyBuilder(pub(crate) Policy);

/// A setting that no policy can have.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{setting} is {value}, but must be {allowed}")]
pub struct PolicyError {
    setting: &'static str,
    value: String,
    allowed: &'static str,
}

impl PolicyError {
    pub(crate) fn new(setting: &'static str, value: String, allowed: &'static str) -> Self {
        Self { setting, value, allowed }
    }
}

impl PolicyBuilder {
    /// How many times a call may be sent again. With 0, a call is one request. The count is then
    /// exact: the policy no longer [forgives](Policy::forgives).
    pub fn retries(mut self, retries: u32) -> Self {
        self.0.retries = retries;
        self.0.forgives = false;
        self
    }

    /// Replaces the statuses by which this API promises that it did no work. Rules that look at
    /// more than the status still apply.
    pub fn refusals(mut self, statuses: impl IntoIterator<Item = u16>) -> Self {
        let Policy { refusals, signs, .. } = &mut self.0;
        *refusals = statuses.into_iter().collect();
        Arc::make_mut(signs).rules.retain_mut(|rule| {
            if *rule != Rule::of_statuses(rule.statuses.clone(), rule.fate, false) {
                return true;
            }
            rule.statuses.retain(|status| !refusals.contains(status));
            rule.fate != Fate::Refused && !rule.statuses.is_empty()
        });
        self
    }

    /// Whether to send again a request that may have been served.
    pub fn resend(mut self, resend: Resend) -> Self {
        self.0.resend = resend;
        self
    }

    /// Whether an `Idempotency-Key` header makes any request idempotent.
    pub fn trust_idempotency_key(mut self, trust: bool) -> Self {
        self.0.trusts_idempotency_key = trust;
        self
    }

    /// The floor under every wait, hinted or not.
    pub fn min_wait(mut self, wait: Duration) -> Self {
        self.0.min_wait = wait;
        self
    }

    /// The ceiling of the first back-off, which doubles with each retry.
    pub fn base_wait(mut self, wait: Duration) -> Self {
        self.0.base_wait = wait;
        self
    }

    /// The ceiling of every back-off. It never shortens a wait that the server asked for.
    pub fn max_wait(mut self, wait: Duration) -> Self {
        self.0.max_wait = wait;
        self
    }

    /// Whether to read hints of this form.
    pub fn hint_form(mut self, form: HintForm, read: bool) -> Self {
        self.0.hint_forms.retain(|other| *other != form);
        self.0.hint_forms.extend(read.then_some(form));
        self
    }

    /// The longest wait that a server can ask for. With `None`, only the budget limits it.
    pub fn max_hint(mut self, wait: Option<Duration>) -> Self {
        self.0.max_hint = wait;
        self
    }

    /// Whether a hint above [`max_hint`](Self::max_hint) ends the call instead of being shortened.
    pub fn give_up_on_long_hint(mut self, give_up: bool) -> Self {
        self.0.gives_up_on_long_hint = give_up;
        self
    }

    /// The largest share, from 0 to 1, that is added at random to a hint.
    pub fn hint_jitter(mut self, share: f64) -> Self {
        self.0.hint_jitter = share;
        self
    }

    /// How long after its first attempt a call may still start another. The policy then no longer
    /// [forgives](Policy::forgives).
    pub fn budget(mut self, budget: Duration) -> Self {
        self.0.budget = budget;
        self.0.forgives = false;
        self
    }

    /// Whether the budget covers all of the caller's wait, for a caller that will give up: it then
    /// starts before the first attempt is held back, and a follow-up such as a fallback shares it.
    pub fn budget_spans_call(mut self, spans: bool) -> Self {
        self.0.budget_spans_call = spans;
        self
    }

    /// Whether concurrent calls share what they learn of a server's limits. On by default.
    pub fn gate(mut self, gate: bool) -> Self {
        self.0.gate = gate;
        self
    }

    /// Splits the gate of an origin and a credential by these parts of each request.
    pub fn gate_by(mut self, parts: impl IntoIterator<Item = Part>) -> Self {
        self.0.gate_by = parts.into_iter().collect();
        self
    }

    /// Rate limits for the requests to one origin with one credential, retries and redirects
    /// included. They apply even if the gate is off.
    pub fn rates(mut self, rates: impl IntoIterator<Item = Rate>) -> Self {
        std::sync::Arc::make_mut(&mut self.0.signs).rated_path = None;
        self.0.rates = rates.into_iter().collect();
        self
    }

    /// Like [`rates`](Self::rates), for the tokens that requests cost.
    pub fn token_rates(mut self, rates: impl IntoIterator<Item = Rate>) -> Self {
        self.0.token_rates = rates.into_iter().collect();
        self
    }

    /// Whose requests the rates count. Each credential keeps a gate of its own either way.
    pub fn rate_by(mut self, whose: RateBy) -> Self {
        self.0.rate_by = Some(whose);
        self
    }

    /// Limits each attempt from its start to the end of the body.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.0.timeouts.headers = limit;
        self.0.timeouts.whole = Some(limit);
        self
    }

    /// Limits the wait for the headers, in place of [`timeout`](Self::timeout). It starts anew
    /// whenever the server takes more of the request's body.
    pub fn header_timeout(mut self, limit: Duration) -> Self {
        self.0.timeouts.headers = limit;
        self.0.timeouts.whole = None;
        self
    }

    /// Limits the silence between two pieces of a body.
    pub fn idle_timeout(mut self, limit: Option<Duration>) -> Self {
        self.0.timeouts.idle = limit;
        self
    }

    /// Limits connecting. At most nine tenths of the attempt's own timeout are used.
    pub fn connect_timeout(mut self, limit: Duration) -> Self {
        self.0.timeouts.connect = limit;
        self
    }

    /// Checks the settings.
    ///
    /// # Errors
    ///
    /// If a duration is zero or above a year, the longest hint is below the shortest wait, the
    /// jitter is outside 0 to 1, or a refusal is not an error status.
    pub fn build(self) -> Result<Policy, PolicyError> {
        let policy = self.0;
        let invalid = |setting, value, allowed| Err(PolicyError::new(setting, value, allowed));

        let durations = [
            ("the minimum wait", Some(policy.min_wait)),
            ("the base wait", Some(policy.base_wait)),
            ("the maximum wait", Some(policy.max_wait)),
            ("the longest hint", policy.max_hint),
            ("the budget", Some(policy.budget)),
            ("the timeout", Some(policy.timeouts.headers)),
            ("the idle timeout", policy.timeouts.idle),
            ("the connect timeout", Some(policy.timeouts.connect)),
        ];
        for (setting, duration) in durations {
            if let Some(bad) = duration.filter(|it| it.is_zero() || *it > LONGEST_SETTING) {
                return invalid(setting, format!("{bad:?}"), "above zero and at most a year");
            }
        }
        if let Some(bad) = policy.max_hint.filter(|longest| *longest < policy.min_wait) {
            return invalid("the longest hint", format!("{bad:?}"), "at least the minimum wait");
        }
        if !(0.0..=1.0).contains(&policy.hint_jitter) {
            return invalid("the hint jitter", policy.hint_jitter.to_string(), "from 0 to 1");
        }
        if let Some(bad) = policy.refusals.iter().find(|status| !(400..600).contains(*status)) {
            return invalid("a refusal status", bad.to_string(), "from 400 to 599");
        }
        Ok(policy)
    }
}
