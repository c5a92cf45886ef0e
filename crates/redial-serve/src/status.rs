//! The gates of a server as JSON, for `redial status`.

use redial::status::{declared_limits, gates_of};
use serde_json::json;

use crate::Watched;

/// An API that has had no call yet is listed with its declared rates.
pub(crate) fn render(apis: &[Watched], calls: usize) -> String {
    let mut gates = Vec::new();
    for Watched { name, client } in apis {
        let mut own = gates_of(client);
        if own.is_empty() {
            let limits = declared_limits(client.policy());
            own.push(json!({ "limits": limits, "in_flight": 0, "waiting": 0, "pause_ms": 0 }));
        }
        for mut gate in own {
            gate["api"] = json!(Some(name).filter(|name| !name.is_empty()));
            gates.push(gate);
        }
    }
    json!({ "calls": calls, "gates": gates }).to_string()
}
