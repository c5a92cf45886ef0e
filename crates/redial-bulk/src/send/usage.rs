/// The tokens that an answer says it took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The tokens of the request, cached ones included.
    pub input_tokens: u64,
    /// The tokens of the answer.
    pub output_tokens: u64,
    /// The total, which may be more than input plus output.
    pub total_tokens: u64,
}

impl From<redial::Usage> for Usage {
    fn from(
        redial::Usage { input_tokens, output_tokens, total_tokens, .. }: redial::Usage,
    ) -> Self {
        Self { input_tokens, output_tokens, total_tokens }
    }
}
