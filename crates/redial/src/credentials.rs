//! Which parts of a request are credentials, and how each is treated.
//!
//! A field may be in several of these classes. Each needs more certainty than the one before, since
//! a wrong guess costs more:
//!
//! | A field that | Does this | If that is a wrong guess |
//! |---|---|---|
//! | [names a caller](Field::names_caller) | Keeps one caller from another's stored answer | Nothing |
//! | is secret | Is blanked in errors and logs | A message lacks a word |
//! | [is renewable](Field::is_renewable) | May change without making it another request | An edit goes unnoticed |
//! | [names an account](Field::account) | Gets a gate and a declared rate of its own | The rate is passed |
//!
//! Journals, replay stores and fleets hold hashes of the fields that these rules select. A change
//! here must keep the hashes that earlier releases wrote valid.

/// A field with one of these anywhere in its name may tell one caller from another.
const CALLER_WORDS: [&str; 14] = [
    "account",
    "auth",
    "cookie",
    "credential",
    "jwt",
    "key",
    "organization",
    "passw",
    "project",
    "secret",
    "session",
    "sig",
    "tenant",
    "token",
];

/// Suffixes that mark a name as a secret's. The first match wins.
const SECRETS: [(&str, Kind); 24] = [
    ("authorization", Kind::Account),
    ("api-key", Kind::Account),
    ("apikey", Kind::Account),
    ("api-token", Kind::Account),
    ("subscription-key", Kind::Account),
    ("auth-token", Kind::Account),
    ("access-token", Kind::Account),
    ("private-token", Kind::Account),
    ("sig", Kind::Signature),
    ("signature", Kind::Signature),
    ("auth", Kind::Proof),
    ("auth-key", Kind::Proof),
    ("cookie", Kind::Proof),
    ("credential", Kind::Proof),
    ("jwt", Kind::Proof),
    ("passwd", Kind::Proof),
    ("password", Kind::Proof),
    ("pwd", Kind::Proof),
    ("secret", Kind::Proof),
    ("security-token", Kind::Proof),
    ("session-token", Kind::Proof),
    ("key", Kind::Ambiguous),
    ("session", Kind::Ambiguous),
    ("token", Kind::Ambiguous),
];

/// The only parameters that name an account, besides a long `key`.
const ACCOUNT_PARAMETERS: [&str; 4] = ["apikey", "api_key", "api-key", "access_token"];

/// The other parameters that can only be credentials.
const PROOF_PARAMETERS: [&str; 5] =
    ["auth_token", "client_secret", "private_token", "x-amz-security-token", "x-amz-signature"];

/// Names that start with one of these only look like secrets, as `page_token` and `sort_key` do.
const PLAIN_WORDS: [&str; 7] =
    ["continuation", "idempotency", "next", "order", "page", "partition", "sort"];

/// A shorter `?key=` is more likely a resource's name than an API key.
const SHORTEST_KEY: usize = 16;

/// `Authorization` schemes that sign each request, each with the text before the signer's name.
const SIGNING_SCHEMES: [(&str, &str); 8] = [
    ("AWS4-", "Credential="),
    ("AWS ", " "),
    ("Digest ", "username="),
    ("HMAC-", "Credential="),
    ("Hawk ", "id="),
    ("OAuth ", "oauth_token="),
    ("SharedKey", " "),
    ("Signature ", "keyId="),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    /// A key that limits are counted by.
    Account,
    /// It proves who the caller is.
    Proof,
    /// A proof that is made anew for each request.
    Signature,
    /// Could be a secret, or just the name of the requested resource.
    Ambiguous,
}

/// A header or a parameter of a request.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    name: &'a str,
    value: &'a [u8],
    is_header: bool,
}

impl<'a> Field<'a> {
    /// A header, whose name may be in any letter case.
    pub fn header(name: &'a str, value: &'a [u8]) -> Self {
        Self { name, value, is_header: true }
    }

    /// A parameter of the query.
    pub fn parameter(name: &'a str, value: &'a str) -> Self {
        Self { name, value: value.as_bytes(), is_header: false }
    }

    /// Its name.
    pub fn name(self) -> &'a str {
        self.name
    }

    /// Its value.
    pub fn value(self) -> &'a [u8] {
        self.value
    }

    /// Whether it may tell one caller from another.
    pub fn names_caller(self) -> bool {
        let name = self.name.to_ascii_lowercase();
        CALLER_WORDS.iter().any(|word| name.contains(word))
    }

    /// Whether it certainly only authenticates the caller, and does not affect what is requested.
    pub fn is_renewable(self) -> bool {
        let is_in = |names: &[&str]| names.iter().any(|it| it.eq_ignore_ascii_case(self.name));
        match kind(self.name) {
            _ if !self.is_header && (is_in(&ACCOUNT_PARAMETERS) || is_in(&PROOF_PARAMETERS)) => {
                true
            }
            None | Some(Kind::Ambiguous) => false,
            Some(Kind::Account) => true,
            // A `?secret=` or `?signature=` may name the resource that is looked up.
            Some(Kind::Proof | Kind::Signature) => self.is_header,
        }
    }

    /// The part of its value that identifies an account, if any.
    pub fn account(self) -> Option<&'a [u8]> {
        let names_account = match self.is_header {
            true => kind(self.name) == Some(Kind::Account),
            false if self.name == "key" => self.value.len() >= SHORTEST_KEY,
            false => ACCOUNT_PARAMETERS.iter().any(|it| it.eq_ignore_ascii_case(self.name)),
        };
        names_account.then(|| self.unsigned()).flatten()
    }

    /// The part of its value that stays the same when the request is signed again: all of it, the
    /// signer's name, or nothing.
    pub fn unsigned(self) -> Option<&'a [u8]> {
        if kind(self.name) == Some(Kind::Signature) {
            return None;
        }
        let is_authorization = self.name.eq_ignore_ascii_case("authorization");
        let text = str::from_utf8(self.value).ok().filter(|_| is_authorization).unwrap_or_default();
        let Some((_, before)) = SIGNING_SCHEMES.iter().find(|it| text.starts_with(it.0)) else {
            return Some(self.value);
        };
        let (_, rest) = text.split_once(before)?;
        let signer = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split('"').next(),
            None => rest.split(['/', ',', ':', '&']).next(),
        };
        signer.map(str::as_bytes)
    }
}

/// Leaves out the value.
impl std::fmt::Debug for Field<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Field").field(&self.name).finish()
    }
}

pub(crate) fn is_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    kind(name.trim().trim_end_matches("[]").trim_end_matches("%5b%5d")).is_some()
}

/// The token in a first segment such as `/bot123:ABC`, where bot APIs carry it.
pub fn token_in_path(path: &str) -> Option<&str> {
    let token =
        path.strip_prefix("/file").unwrap_or(path).strip_prefix("/bot")?.split('/').next()?;
    let (id, _) = token.split_once(':')?;
    (!id.is_empty() && id.bytes().all(|byte| byte.is_ascii_digit())).then_some(token)
}

/// Every header of every call passes through here, so it allocates nothing.
fn kind(name: &str) -> Option<Kind> {
    let ends_with = |end: &str| {
        let start = name.len().checked_sub(end.len());
        start.is_some_and(|at| name.as_bytes()[at..].eq_ignore_ascii_case(end.as_bytes()))
    };
    let (_, kind) = SECRETS.iter().find(|(end, _)| ends_with(end))?;
    (*kind == Kind::Account || !starts_plainly(name)).then_some(*kind)
}

fn starts_plainly(name: &str) -> bool {
    let start = |word: &str| name.get(..word.len());
    PLAIN_WORDS.iter().any(|word| start(word).is_some_and(|it| it.eq_ignore_ascii_case(word)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: &str = "0123456789abcdef";

    #[test]
    fn each_name_counts_for_what_its_kind_does() {
        let (header, parameter) = (|name| Field::header(name, b"short"), Field::parameter);
        for (field, counts_for) in [
            (header("Authorization"), "caller secret renewable account"),
            (header("PRIVATE-TOKEN"), "caller secret renewable account"),
            (header("x-goog-api-key"), "caller secret renewable account"),
            (header("x-object-key"), "caller secret"),
            (header("cookie"), "caller secret renewable"),
            (header("x-hub-signature"), "caller secret renewable"),
            (header("x-page-token"), "caller secret"),
            (header("idempotency-key"), "caller"),
            (header("openai-project"), "caller"),
            (header("accept"), ""),
            (parameter("api_key", "short"), "caller secret renewable account"),
            (parameter("key", LONG), "caller secret account"),
            (parameter("token", LONG), "caller secret"),
            (parameter("client_secret", "short"), "caller secret renewable"),
            (parameter("key", "short"), "caller secret"),
            (parameter("pageToken", LONG), "caller"),
        ] {
            let found = [
                ("caller", field.names_caller()),
                ("secret", is_secret(field.name())),
                ("renewable", field.is_renewable()),
                ("account", field.account().is_some()),
            ];
            let found: Vec<_> = found.iter().filter(|it| it.1).map(|it| it.0).collect();
            assert_eq!(found.join(" "), counts_for, "{field:?}");
        }
    }

    #[test]
    fn of_a_signature_only_the_signer_lasts() {
        for value in [
            "AWS4-HMAC-SHA256 Credential=ann/20260101/x, Signature=1",
            "AWS ann:1",
            "SharedKeyLite ann:1",
            "HMAC-SHA256 Credential=ann&Signature=1",
            r#"OAuth oauth_nonce="1", oauth_token="ann""#,
            "ann",
        ] {
            let field = Field::header("authorization", value.as_bytes());
            assert_eq!(field.unsigned(), Some(&b"ann"[..]), "{value}");
        }
        assert_eq!(Field::parameter("X-Amz-Signature", "1").unsigned(), None);
    }
}
