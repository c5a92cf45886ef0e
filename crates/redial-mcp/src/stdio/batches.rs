//! Holds the replies to a batch until all have come, since they go out as one array.

use rmcp::model::{RequestId, ServerJsonRpcMessage};

use super::Output;

#[derive(Default)]
pub(super) struct Batches(Vec<Batch>);

struct Batch {
    awaited: Vec<RequestId>,
    replies: Vec<ServerJsonRpcMessage>,
}

impl Batches {
    /// What is to be written now, if anything.
    pub(super) fn line_after(&mut self, output: Output) -> Option<Vec<u8>> {
        let index = match output {
            Output::Batch(awaited, replies) => {
                self.0.push(Batch { awaited, replies });
                self.0.len() - 1
            }
            Output::Cancelled(id) => self.stop_awaiting(&id)?,
            Output::Reply(reply) => {
                let id = match &*reply {
                    ServerJsonRpcMessage::Response(response) => Some(&response.id),
                    ServerJsonRpcMessage::Error(error) => error.id.as_ref(),
                    _ => None,
                };
                let Some(index) = id.and_then(|id| self.stop_awaiting(id)) else {
                    return serde_json::to_vec(&reply).ok();
                };
                self.0[index].replies.push(*reply);
                index
            }
        };
        let replies =
            self.0[index].awaited.is_empty().then(|| self.0.swap_remove(index).replies)?;
        serde_json::to_vec(&replies).ok().filter(|_| !replies.is_empty())
    }

    fn stop_awaiting(&mut self, id: &RequestId) -> Option<usize> {
        let index = self.0.iter().position(|batch| batch.awaited.contains(id))?;
        self.0[index].awaited.retain(|it| it != id);
        Some(index)
    }
}
