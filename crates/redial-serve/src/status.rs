//! The gates of a server as JSON, for `redial status`.

use redial::{GateStats, Rate};
use serde_json::{Value, json};

use crate::Watched;

/// An API that has had no call yet is listed with its declared rates.
pub(crate) fn render(apis: &[Watched], calls: usize) -> String {
    let mut gates = Vec::new();
    for Watched { name, client } in apis {
        let (api, policy) = (Some(name).filter(|name| !name.is_empty()), client.policy());
        let declared =
            |unit: &'static str| move |rate: &Rate| limit(unit, rate.to_string(), "declared");
        let declared: Vec<_> = (policy.rates().iter().map(declared("rate")))
            .chain(policy.token_rates().iter().map(declared("token-rate")))
            .collect();
        let mut own = client.gates();
        own.sort_by(|one, other| (one.account, &one.scope).cmp(&(other.account, &other.scope)));
        if own.is_empty() {
            gates.push(json!({ "api": api, "limits": declared, "in_flight": 0, "waiting": 0, "pause_ms": 0 }));
        }
        gates.extend(own.into_iter().map(|gate| {
            json!({
                "api": api,
                "limits": declared.iter().cloned().chain(limits(&gate)).collect::<Value>(),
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
        }));
    }
    json!({ "calls": calls, "gates": gates }).to_string()
}

fn limits(gate: &GateStats) -> impl Iterator<Item = Value> {
    let source = if gate.are_slots_stated { "stated" } else { "learnt" };
    let slots = gate.slots.map(|slots| limit("slots", slots.to_string(), source));
    slots.into_iter().chain(gate.rate.map(|rate| limit("rate", format!("{rate:.1}/s"), "learnt")))
}

fn limit(kind: &str, value: String, source: &str) -> Value {
    json!({ "kind": kind, "value": value, "source": source })
}
