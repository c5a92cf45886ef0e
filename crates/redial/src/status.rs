//! A client's gates in JSON, as `redial status` and the bindings show them. It may change.

use serde_json::{Value, json};

use crate::{Client, GateStats, Policy, Rate};

/// The client's gates, sorted by account and scope.
pub fn gates_of(client: &Client) -> Vec<Value> {
    let mut gates = client.gates();
    gates.sort_by(|one, other| (one.account, &one.scope).cmp(&(other.account, &other.scope)));
    let shown = |gate: GateStats| {
        let policy = gate.origin.parse().map_or(client.policy(), |url| client.policy_for(&url));
        json!({
            "limits": declared_limits(policy).into_iter().chain(limits(&gate)).collect::<Value>(),
            "in_flight": gate.in_flight,
            "waiting": gate.waiting,
            "pause_ms": gate.pause.as_millis() as u64,
            "origin": gate.origin,
            "account": format!("{:08x}", gate.account),
            "scope": gate.scope,
            "probing": gate.is_probing,
            "requests_left": gate.quota.map(|(left, _)| left),
            "reset_ms": gate.quota.map(|(_, reset)| reset.as_millis() as u64),
            "tokens_left": gate.tokens,
        })
    };
    gates.into_iter().map(shown).collect()
}

/// The rates that a policy declares.
pub fn declared_limits(policy: &Policy) -> Vec<Value> {
    let declared =
        |unit: &'static str| move |rate: &Rate| limit(unit, rate.to_string(), "declared");
    (policy.rates().iter().map(declared("rate")))
        .chain(policy.token_rates().iter().map(declared("token-rate")))
        .collect()
}

fn limits(gate: &GateStats) -> impl Iterator<Item = Value> {
    let source = if gate.are_slots_stated { "stated" } else { "learnt" };
    let slots = gate.slots.map(|slots| limit("slots", slots.to_string(), source));
    slots.into_iter().chain(gate.rate.map(|rate| limit("rate", format!("{rate:.1}/s"), "learnt")))
}

fn limit(kind: &str, value: String, source: &str) -> Value {
    json!({ "kind": kind, "value": value, "source": source })
}
