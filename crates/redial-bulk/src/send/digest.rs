//! The hash by which a journal knows a request. It must not change between releases.

use std::collections::BTreeMap;

use redial::credentials::Field;
use redial::http::{HeaderMap, Method};
use serde_json::Value;
use serde_json::value::RawValue;
use sha2::{Digest as _, Sha256};

/// The first release of `send` left out only the headers that end in one of these.
const ONCE_RENEWABLE: &str =
    "authorization api-key apikey cookie access-token auth-token security-token";

/// Up to this value, an `f64` represents every integer exactly.
const LARGEST_EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// A request's hash, which ignores JSON layout and the spelling of numbers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Digest {
    pub(super) current: String,
    /// The hash that the first release computed for the same row, if it differs.
    pub(super) former: Option<String>,
}

impl Digest {
    /// If the row `is_named` by a `custom_id`, its credentials are left out so that they can be
    /// renewed. Otherwise they count, since two rows may differ in nothing else.
    pub(super) fn of(
        method: &Method,
        address: &str,
        headers: &HeaderMap,
        body: Option<&RawValue>,
        is_named: bool,
    ) -> Self {
        let without = |is_renewable: fn(Field) -> bool| -> BTreeMap<_, _> {
            let all = headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
            all.filter(|(name, value)| !(is_named && is_renewable(Field::header(name, value))))
                .collect()
        };
        let hash = |address: &str, headers: &BTreeMap<_, _>, body: &Option<Value>| {
            let text = serde_json::to_vec(&(method.as_str(), address, headers, body));
            format!("{:.32x}", Sha256::digest(text.unwrap_or_default()))
        };
        let mut body =
            body.map(|it| serde_json::from_str(it.get()).unwrap_or_else(|_| Value::from(it.get())));
        body.iter_mut().for_each(Value::sort_all_objects);
        let was_renewable =
            |field: Field| ONCE_RENEWABLE.split(' ').any(|it| field.name().ends_with(it));
        let former = hash(address, &without(was_renewable), &body);

        body.iter_mut().for_each(spell_whole_numbers_alike);
        let address = if is_named { &without_renewables(address) } else { address };
        let current = hash(address, &without(|field| field.is_renewable()), &body);
        Self { former: Some(former).filter(|it| *it != current), current }
    }
}

fn without_renewables(address: &str) -> String {
    let address = redial::without_password(address);
    let Some((start, query)) = address.split_once('?') else { return address };
    let pairs = query.split('&').map(|pair| match pair.split_once('=') {
        Some((name, value)) if Field::parameter(name, value).is_renewable() => name,
        _ => pair,
    });
    format!("{start}?{}", pairs.collect::<Vec<_>>().join("&"))
}

/// `1.0` becomes `1` when a file passes through JavaScript or jq.
fn spell_whole_numbers_alike(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(spell_whole_numbers_alike),
        Value::Object(fields) => fields.values_mut().for_each(spell_whole_numbers_alike),
        _ => {
            let float = value.as_f64().filter(|_| value.is_f64());
            if let Some(whole) = float.filter(|it| it.fract() == 0.0 && it.abs() <= LARGEST_EXACT) {
                *value = (whole as i64).into();
            }
        }
    }
}
