//! JSON-RPC batches. The SDK takes one message at a time, so their answers are gathered here.

use rmcp::model::{ClientNotification, ClientRequest, JsonRpcMessage, RequestId};
use serde_json::Value;

use super::transport::{INVALID_REQUEST, Incoming, NOT_A_MESSAGE, refusal};

struct Batch {
    unanswered: Vec<RequestId>,
    answers: Vec<Value>,
}

#[derive(Default)]
pub struct Batches(Vec<Batch>);

impl Batches {
    /// Gives the members that are to be served.
    pub fn open(&mut self, members: Vec<Value>) -> Vec<Incoming> {
        let (mut batch, mut served) = (Batch { unanswered: vec![], answers: vec![] }, Vec::new());
        for member in members {
            let id = member.get("id").filter(|id| id.is_string() || id.is_number()).cloned();
            match self.admit(member, &mut batch) {
                Ok(message) => served.push(message),
                Err(why) => batch.answers.push(refusal(id, INVALID_REQUEST, why)),
            }
        }
        self.0.push(batch);
        served
    }

    fn admit(&self, member: Value, batch: &mut Batch) -> Result<Incoming, &'static str> {
        let message: Incoming = serde_json::from_value(member).map_err(|_| NOT_A_MESSAGE)?;
        if let JsonRpcMessage::Request(request) = &message {
            if matches!(request.request, ClientRequest::InitializeRequest(_)) {
                return Err("`initialize` cannot be part of a batch");
            }
            if self.0.iter().chain([&*batch]).any(|batch| batch.unanswered.contains(&request.id)) {
                return Err("another request has this id");
            }
            batch.unanswered.push(request.id.clone());
        }
        Ok(message)
    }

    /// A cancelled request gets no answer, so its batch must not wait for one.
    pub fn note(&mut self, message: &Incoming) {
        if let JsonRpcMessage::Notification(message) = message
            && let ClientNotification::CancelledNotification(cancelled) = &message.notification
            && let Some(id) = &cancelled.params.request_id
        {
            self.settle(id);
        }
    }

    /// Gives the answers of the request's batch, if it is in one, for its own to be added.
    pub fn settle(&mut self, id: &RequestId) -> Option<&mut Vec<Value>> {
        let batch = self.0.iter_mut().find(|batch| batch.unanswered.contains(id))?;
        batch.unanswered.retain(|other| other != id);
        Some(&mut batch.answers)
    }

    /// The answers of each batch that is complete, unless it has none.
    pub fn take_complete(&mut self) -> impl Iterator<Item = Vec<Value>> {
        let complete = self.0.extract_if(.., |batch| batch.unanswered.is_empty());
        complete.map(|batch| batch.answers).filter(|answers| !answers.is_empty())
    }
}
