//! A journey that is ready to run, with the buffers that all its clients share.

use std::cell::RefCell;

use tickwire::{Delivery, Message, Protocol, SendError};

use super::journey::{Content, Journey};
use super::payload::Payloads;
use super::template::{Template, Values};
use crate::bot::Context;

pub struct Script {
    pub journey: Journey,
    pub protocol: Protocol,
    /// By stream, for those whose messages are generated.
    pub payloads: Vec<Option<RefCell<Payloads>>>,
    buffer: RefCell<Vec<u8>>,
}

impl Script {
    pub fn new(journey: Journey, protocol: Protocol) -> Self {
        let payloads = journey.streams.iter().map(|stream| match stream.content {
            Content::Generated(size) => Some(RefCell::new(Payloads::new(journey.prefix(protocol), size))),
            Content::Template(_) => None,
        });
        Self { payloads: payloads.collect(), journey, protocol, buffer: RefCell::default() }
    }

    /// A message's bytes without the protocol's prefix.
    pub fn body<'a>(&self, message: &Message<'a>) -> &'a [u8] {
        message.bytes().strip_prefix(self.journey.prefix(self.protocol)).unwrap_or(message.bytes())
    }

    pub fn send(
        &self,
        cx: &mut Context,
        delivery: Delivery,
        template: &Template,
        values: &mut Values,
        counter: u32,
    ) -> Result<(), SendError> {
        let mut buffer = self.buffer.borrow_mut();
        self.journey.prefix(self.protocol).clone_into(&mut buffer);
        template.write(values, counter, &mut buffer);
        cx.try_send(delivery, &buffer)
    }
}
