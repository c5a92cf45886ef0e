//! Makes a job once, however often the command is killed and run again.

use clap::Args;
use redial_zenrows::jobs::{Error, Jobs};

use super::receipt::{Receipt, Step};
use super::session::{Session, Trouble, WaitFlags};
use crate::console::note;
use crate::exit::Exit;

/// The flags of a command that makes a job or a run.
#[derive(Debug, Args)]
pub(super) struct MakeFlags {
    /// With the same key within a day, the same command gives the same job and is not paid for again
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,

    #[command(flatten)]
    pub(super) waiting: WaitFlags,

    /// Go on with the job that the same command has made, or may have; else make it
    #[arg(long)]
    resume: bool,
}

/// A request that makes a job.
pub(super) trait Order {
    type Made;

    /// All that makes two such requests the same.
    fn identity(&self) -> serde_json::Value;

    async fn send(&self, jobs: &Jobs, key: &str) -> Result<Self::Made, Error>;

    async fn find(jobs: &Jobs, id: &str) -> Result<Self::Made, Error>;

    fn id_of(made: &Self::Made) -> &str;
}

impl MakeFlags {
    pub(super) async fn make<O: Order>(
        &self,
        session: &Session,
        jobs: &Jobs,
        order: &O,
    ) -> Result<O::Made, Trouble> {
        let (given, resume) = (self.idempotency_key.as_deref(), self.resume);
        let mut request = serde_json::json!([session.account, given, order.identity()]);
        request.sort_all_objects();
        let mut receipt = Receipt::open(&request.to_string(), resume)?;
        let made = match receipt.next_step(given, resume) {
            Step::Continue(id) => {
                note!("this command has made {id} already; without --resume it makes another job");
                return Ok(O::find(jobs, &id).await?);
            }
            Step::TooLate => {
                note!(
                    "this command may have made a job about a day ago or more, and ZenRows no longer knows its key; look in `list`, and leave out --resume to make a new one"
                );
                return Err(Trouble::Told(Exit::MaybeServed));
            }
            Step::Send(key) => {
                tell(&key);
                let made = order.send(jobs, &key).await;
                if made.as_ref().is_err_and(|error| !error.is_in_doubt()) {
                    receipt.refused();
                }
                made.map_err(|error| Trouble::Making(error, key))?
            }
            Step::Repeat(key) => {
                note!("an earlier run of this command had no answer, so its key is used again");
                tell(&key);
                match jobs.repeat_making(|| order.send(jobs, &key)).await {
                    Err(error) if error.code() == Some("idempotency_key_conflict") => {
                        note!("ZenRows is still making that run's job; run this again later");
                        return Err(Trouble::Told(Exit::NotServed));
                    }
                    made => made.map_err(|error| Trouble::Making(error, key))?,
                }
            }
        };
        receipt.made(O::id_of(&made));
        Ok(made)
    }
}

fn tell(key: &str) {
    note!("sending with --idempotency-key {key}");
}
