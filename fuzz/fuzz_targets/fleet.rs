//! A fleet's stored gate or rates with any numbers in them are refused, or can still decide.

#![no_main]

use std::time::Duration;

use redial_policy::{Gate, Pacer, Queue, Rank};
use serde_json::Value;

const BOARD: &str = include_str!("../../crates/redial/src/fleet/board-v1-added.json");
const RATES: &str = include_str!("../../crates/redial/src/fleet/rates-v2.json");
const NOW: Duration = Duration::from_secs(1_800_000_000);

fn numbers(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().flat_map(numbers).collect(),
        Value::Object(members) => members.values_mut().flat_map(numbers).collect(),
        Value::Number(_) => vec![value],
        _ => Vec::new(),
    }
}

fn changed(sample: &str, member: &str, changes: &[(u8, u64)]) -> Value {
    let mut state = sample.parse::<Value>().unwrap()[member].take();
    let mut numbers = numbers(&mut state);
    for (place, bits) in changes {
        let place = usize::from(*place) % numbers.len();
        let number = &mut *numbers[place];
        *number = if number.is_f64() { f64::from_bits(*bits).into() } else { (*bits).into() };
    }
    state
}

libfuzzer_sys::fuzz_target!(|changes: Vec<(u8, u64)>| {
    if let Ok(mut gate) = serde_json::from_value::<Gate>(changed(BOARD, "gate", &changes)) {
        let mut queue = Queue::default();
        queue.first = true;
        gate.next(NOW, queue, Duration::from_secs(90));
        gate.pause(NOW);
        gate.sent(NOW, Rank::First);
    }
    if let Ok(mut pacer) = serde_json::from_value::<Pacer>(changed(RATES, "pacer", &changes)) {
        pacer.sent(pacer.due(1).max(NOW), 1, 1);
        pacer.forgets_at();
    }
});
