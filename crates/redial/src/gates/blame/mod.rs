//! Decides whose fault a refusal is.
//!
//! There is one rule. A refusal is the server's, unless a limit on the whole server would hardly have
//! refused some *suspect* while it served others. The suspects are the [call](calls), its
//! [branch](branches) and its [route](routes), and the first that is shown to be at fault is held in
//! place of the gate. Where a held gate leaves nothing to compare, a [witness] goes.

mod branches;
mod calls;
mod routes;
mod witness;

use std::time::Duration;

use redial_policy::Signal;

use self::branches::Branches;
pub(super) use self::branches::Finding;
pub(super) use self::calls::Record;
use self::calls::{Calls, Suspicion};
use self::routes::LONG_PAUSE;
pub(super) use self::routes::{HeldRoutes, LONGEST_HOLD};
use self::witness::Witness;
use crate::route::Route;

/// The evidence that one gate has gathered.
#[derive(Debug, Default)]
pub(super) struct Blame {
    pub(super) calls: Calls,
    pub(super) branches: Branches,
    pub(super) routes: HeldRoutes,
    witness: Witness,
}

/// An attempt that has its answer.
pub(super) struct Attempt<'a> {
    /// Its place in the order of its gate's attempts.
    pub(super) number: u64,
    pub(super) sent: Duration,
    pub(super) route: &'a Route<'a>,
    pub(super) signal: Signal,
    /// Whether the server itself has said how far a refusal reaches.
    pub(super) is_explained: bool,
    /// Whether a refusal may be for a limit on its branch that the gate does not know yet.
    pub(super) may_be_branchs: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    /// The refusal is its call's own. If the gate `is_misled`, so were all that it has learnt from.
    Call {
        is_misled: bool,
    },
    Branch(Finding),
    /// The gate is told. A long pause may yet prove to be for some routes only.
    Server,
}

impl Blame {
    pub(super) fn refused(
        &mut self,
        now: Duration,
        attempt: &Attempt<'_>,
        call: &mut Record,
    ) -> Verdict {
        let Attempt { number, sent, route, signal, .. } = *attempt;
        // To ignore a long pause by mistake would cost much, so that takes more than a likelihood.
        let is_long = signal.pause().is_some_and(|pause| pause > LONG_PAUSE);
        let needed = if is_long { Suspicion::Shown } else { Suspicion::Likely };
        let suspicion = self.calls.refused(now, number, call);
        if suspicion >= needed && !attempt.is_explained {
            let is_misled = suspicion == Suspicion::Shown && self.calls.were_all_own(is_long);
            return Verdict::Call { is_misled };
        }
        let weigh = || self.branches.refused(route.branch(), sent, signal.speaks_of_limit());
        attempt.may_be_branchs.then(weigh).flatten().map_or(Verdict::Server, Verdict::Branch)
    }

    /// Returns whether this shows that the gate's pause is for other routes only.
    pub(super) fn served(&mut self, now: Duration, attempt: &Attempt<'_>, call: &Record) -> bool {
        self.calls.served(now, attempt.number, call);
        self.branches.served(|| attempt.route.branch(), attempt.sent);
        self.routes.served(now, attempt)
    }
}
