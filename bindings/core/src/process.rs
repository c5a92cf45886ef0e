//! Process-wide state: the thread that runs calls, and the clients that are in use.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use redial::{Client, Fate, Fleet, InvalidInput};
use redial_replay::Answers;
use serde_json::json;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::lock;
use crate::notice::Notice;
use crate::options::{Options, about};
use crate::repeats::Repeats;
use crate::spend::Account;

/// This many clients outlive their engines, so that a program that makes an engine for each call
/// still keeps its rates and pauses. Programs use only a few sets of options.
const KEPT_CLIENTS: usize = 32;

static PROCESS: Mutex<Option<Process>> = Mutex::new(None);

struct Process {
    id: u32,
    runtime: Runtime,
    clients: Vec<(Options, Weak<Shared>)>,
    /// The most recently requested clients, the latest at the back.
    kept: VecDeque<Arc<Shared>>,
    /// They outlive their clients, so that they can be flushed before the process exits.
    fleets: Vec<(String, Fleet, Notice)>,
    /// These outlive their clients too, since repeats and spend are counted for the whole run.
    folders: Vec<Arc<Answers>>,
    accounts: Vec<Arc<Account>>,
}

/// What the engines with the same options share.
pub(crate) struct Shared {
    pub(crate) process_id: u32,
    pub(crate) runtime: Handle,
    pub(crate) client: Client,
    pub(crate) repeats: Repeats,
    pub(crate) notice: Notice,
    pub(crate) account: Arc<Account>,
    pub(crate) replay_age: Option<Duration>,
}

impl Shared {
    pub(crate) fn of(options: &Options) -> Result<Arc<Self>, InvalidInput> {
        let mut process = lock(&PROCESS);
        // A forked child has none of its parent's threads, so it must not touch what they held.
        std::mem::forget(process.take_if(|it| it.id != std::process::id()));
        match &mut *process {
            Some(process) => process.client(options),
            none => none.insert(Process::start()?).client(options),
        }
    }
}

impl Process {
    fn start() -> Result<Self, InvalidInput> {
        let id = std::process::id();
        // Reseed, or forked children would all draw the same random id in a fleet.
        fastrand::seed(RandomState::new().hash_one(id));
        // One thread is enough, since the interpreter is the slower side.
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("redial")
            .enable_all()
            .build();
        let runtime = runtime.map_err(about("cannot start a thread"))?;
        let (clients, kept, fleets, folders, accounts) = Default::default();
        Ok(Self { id, runtime, clients, kept, fleets, folders, accounts })
    }

    fn client(&mut self, options: &Options) -> Result<Arc<Shared>, InvalidInput> {
        let shared = self.find_or_build(options)?;
        self.kept.retain(|other| !Arc::ptr_eq(other, &shared));
        if self.kept.len() == KEPT_CLIENTS {
            self.kept.pop_front();
        }
        self.kept.push_back(shared.clone());
        Ok(shared)
    }

    fn find_or_build(&mut self, options: &Options) -> Result<Arc<Shared>, InvalidInput> {
        self.clients.retain(|(_, shared)| shared.strong_count() > 0);
        let mut alike = self.clients.iter().filter(|(other, _)| other == options);
        if let Some(shared) = alike.find_map(|(_, shared)| shared.upgrade()) {
            return Ok(shared);
        }
        let (mut client, mut notice) = (options.client()?, Notice::default());
        if let Some((name, address)) = &options.fleet {
            let fleet;
            (fleet, notice) = self.fleet(address).map_err(about(name))?;
            client = client.fleet(fleet);
        }
        let written = notice.clone();
        let client = client.on_warning(move |warning| written.post(warning));
        let folder =
            options.replay.as_ref().map(|(name, path)| format!("{name} {}", path.display()));
        let account = self.account(options).map_err(about(&folder.unwrap_or_default()))?;
        let shared = Arc::new(Shared {
            process_id: self.id,
            runtime: self.runtime.handle().clone(),
            client: client.build()?,
            repeats: Repeats::default(),
            notice,
            account,
            replay_age: options.replay_age,
        });
        self.clients.push((options.clone(), Arc::downgrade(&shared)));
        Ok(shared)
    }

    fn account(&mut self, options: &Options) -> io::Result<Arc<Account>> {
        let mut answers = None;
        if let Some((_, path)) = &options.replay {
            let opened = Answers::open(path)?;
            options.replay_age.map_or(Ok(()), |age| opened.remove_expired(age))?;
            let known = self.folders.iter().find(|it| it.folder() == opened.folder()).cloned();
            answers = Some(known.unwrap_or_else(|| self.folders.push_mut(opened.into()).clone()));
        }
        let place = |answers: &Option<Arc<Answers>>| answers.as_ref().map(Arc::as_ptr);
        let is_same =
            |it: &&Arc<Account>| it.caps == options.caps && place(&it.answers) == place(&answers);
        match self.accounts.iter().find(is_same) {
            Some(account) => Ok(account.clone()),
            None => {
                Ok(self.accounts.push_mut(Account::open(options.caps, answers)?.into()).clone())
            }
        }
    }

    fn fleet(&mut self, address: &str) -> Result<(Fleet, Notice), InvalidInput> {
        if let Some((_, fleet, notice)) = self.fleets.iter().find(|(other, ..)| other == address) {
            return Ok((fleet.clone(), notice.clone()));
        }
        let notice = Notice::default();
        let written = notice.clone();
        let fleet = Fleet::named(address, move |change| written.post(change))?;
        self.fleets.push((address.into(), fleet.clone(), notice.clone()));
        Ok((fleet, notice))
    }
}

/// What the clients that are in use have done, and their gates as `redial status` has them, in JSON.
pub fn stats() -> String {
    let process = lock(&PROCESS);
    let process = process.iter().filter(|it| it.id == std::process::id());
    let spends: Vec<_> = process.clone().flat_map(|it| &it.accounts).map(|it| &it.spend).collect();
    let known = process.flat_map(|it| &it.clients);
    let clients: Vec<_> = known.filter_map(|(_, shared)| shared.upgrade()).collect();
    let all: Vec<_> = clients.iter().map(|it| it.client.stats()).collect();
    let attempts = |fate: Fate| {
        (fate.as_str().to_owned(), all.iter().map(|it| it.attempts(fate)).sum::<u64>().into())
    };
    json!({
        "attempts": Fate::ALL.into_iter().map(attempts).collect::<serde_json::Map<_, _>>(),
        "retries": all.iter().map(|it| it.retries).sum::<u64>(),
        "waited_ms": all.iter().map(|it| it.waited.as_millis() as u64).sum::<u64>(),
        "held_ms": all.iter().map(|it| it.held.as_millis() as u64).sum::<u64>(),
        "tokens": spends.iter().map(|it| it.spent().tokens()).sum::<u64>(),
        "usd": spends.iter().filter_map(|it| it.usd()).reduce(|one, other| one + other),
        "gates": clients.iter().flat_map(|it| redial::status::gates_of(&it.client)).collect::<Vec<_>>(),
    })
    .to_string()
}

/// Waits briefly until every fleet has been told what ended calls have learnt. The host calls it on exit.
pub fn flush_fleets() {
    if let Some(process) = lock(&PROCESS).as_ref().filter(|it| it.id == std::process::id()) {
        process.fleets.iter().for_each(|(_, fleet, _)| process.runtime.block_on(fleet.flush()));
    }
}
