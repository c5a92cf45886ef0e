use std::collections::HashMap;

use super::{TIME, body_of, json, problem};
use crate::{Hit, Reply};

const A_MONTH: usize = 2;

/// Whether each is ready, which it is from its first poll on.
#[derive(Debug, Default)]
pub(super) struct Domains(HashMap<String, bool>);

impl Domains {
    pub(super) fn answer(&mut self, method: &str, path: &[&str], hit: &Hit) -> Reply {
        let used = self.0.len();
        match (method, path) {
            ("POST", []) => {
                let domain = body_of(hit)["domain"].as_str().unwrap_or_default().to_owned();
                match self.0.get(&domain) {
                    Some(true) => record(200, &domain, "ready"),
                    Some(false) => problem(409, "in_progress"),
                    None if used == A_MONTH => problem(429, "out_of_allowance"),
                    None => {
                        self.0.insert(domain.clone(), false);
                        record(202, &domain, "preparing")
                    }
                }
            }
            ("GET", ["allowance"]) => json(
                200,
                &json!({ "used": used, "limit": A_MONTH, "remaining": A_MONTH - used, "month": "2026-01" }),
            ),
            ("GET", [domain]) if let Some(is_ready) = self.0.get_mut(*domain) => {
                *is_ready = true;
                record(200, domain, "ready")
            }
            _ => problem(404, "not_found"),
        }
    }
}

fn record(code: u16, domain: &str, status: &str) -> Reply {
    json(
        code,
        &json!({ "domain": domain, "status": status, "state": status, "submitted_at": TIME, "updated_at": TIME }),
    )
}
