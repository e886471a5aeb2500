//! The bot that runs a scenario's journey, and hands each message to the step or the stream that it answers.

use std::rc::Rc;

use tickwire::{Message, Mode, Protocol, Redirect};

use super::journey::{Instruction, Pacing, Reply, StreamSpec};
use super::script::Script;
use super::steps::Steps;
use super::stream::{Source, Stream};
use super::template::Values;
use super::world_client::WorldClient;
use crate::bot::{Bot, Context, NewClient, Operation, SessionBot};
use crate::report::ModeCounts;

pub struct ScenarioBot {
    script: Rc<Script>,
    values: Values,
    /// `None` if the journey has none, which keeps a preset's bot small.
    steps: Option<Box<Steps>>,
    streams: Vec<Stream>,
    world: WorldClient,
    has_begun: bool,
}

impl ScenarioBot {
    pub fn new(script: Rc<Script>, client: NewClient) -> Self {
        Self {
            values: Values::new(client.number, client.seed),
            steps: (!script.journey.steps.is_empty()).then(|| Box::new(Steps::new(&script))),
            streams: vec![Stream::default(); script.journey.streams.len()],
            script,
            world: WorldClient::default(),
            has_begun: false,
        }
    }

    fn specs(&self) -> impl Iterator<Item = (&StreamSpec, &Stream)> {
        self.script.journey.streams.iter().zip(&self.streams)
    }

    /// Starts the streams that wait for the step with this name or, without one, for no step.
    fn start_streams(&mut self, cx: &Context, after: Option<&str>) {
        let streams = self.script.journey.streams.iter().zip(&mut self.streams);
        for (_, stream) in streams.filter(|(spec, _)| spec.after.as_deref() == after) {
            stream.started_at.get_or_insert(cx.due());
        }
    }

    /// Does all that is due, and sets the timer for the rest.
    fn run(&mut self, cx: &mut Context) {
        let mut next = self.steps.as_mut().and_then(|steps| steps.run(cx, &self.script, &mut self.values));
        while let Some(position) = self.steps.as_mut().and_then(|steps| steps.succeeded.pop()) {
            let script = self.script.clone();
            if let Instruction::Exchange { wait: Some(wait), .. } = &script.journey.steps[position] {
                self.start_streams(cx, Some(&wait.name));
            }
        }
        let script = &*self.script;
        for (index, stream) in self.streams.iter_mut().enumerate() {
            let offered = stream.offered;
            let due = cx
                .is_playing()
                .then(|| stream.run(cx, &mut Source { script, index, values: &mut self.values }));
            next = next.into_iter().chain(due.flatten()).min();
            if matches!(script.journey.streams[index].reply, Reply::World) {
                (offered..stream.offered).for_each(|number| self.world.on_input(cx, script, number));
            }
        }
        // A timer that is earlier than it need be costs less than a new one for each message.
        if let Some(time) = next.filter(|&time| cx.state.wake_at.is_none_or(|timer| time < timer)) {
            cx.wake_at(time);
        }
        let mut counted =
            self.specs().filter_map(|(spec, stream)| Some(spec.count? == stream.offered)).peekable();
        if counted.peek().is_some() && counted.all(|is_done| is_done) {
            cx.leave();
        }
    }

    /// The stream that has taken the message as an answer.
    fn answer_stream(&mut self, cx: &mut Context, message: &Message) -> Option<usize> {
        let (script, values) = (&*self.script, &mut self.values);
        let is_echo = |spec: &StreamSpec| {
            let delivery = spec.way.delivery;
            matches!(spec.reply, Reply::Echo)
                && (delivery.mode(), delivery.channel()) == (message.mode(), message.channel())
        };
        let mut streams = self.streams.iter_mut().enumerate();
        streams
            .position(|(index, stream)| stream.on_reply(cx, &mut Source { script, index, values }, message))
            .or_else(|| {
                let index = script
                    .journey
                    .streams
                    .iter()
                    .position(is_echo)
                    .filter(|&index| self.streams[index].started_at.is_some())?;
                self.streams[index].on_echo(cx, &Source { script, index, values }, message);
                Some(index)
            })
    }
}

impl Bot for ScenarioBot {
    fn wake(&mut self, cx: &mut Context) {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.start_streams(cx, None);
            if self.script.journey.is_empty() && cx.protocol() == Protocol::Radon {
                // A Radon server knows a client only by its first message. If this is lost, the client times out.
                let _ = cx.swarm.send(cx.connection, Mode::Reliable, &[0]);
            }
        }
        self.run(cx);
    }

    fn message(&mut self, cx: &mut Context, message: &Message) {
        let (script, values) = (&*self.script, &mut self.values);
        if self.steps.as_mut().is_some_and(|steps| steps.on_message(cx, script, values, message)) {
            return self.run(cx);
        } else if let Some(index) = self.answer_stream(cx, message) {
            if let Pacing::Window(_) = self.script.journey.streams[index].pacing {
                self.run(cx);
            }
            return;
        } else if let Some(steps) = &mut self.steps {
            steps.keep_for_later(&self.script, &mut self.values, message);
        }
        let world = self.specs().find(|(spec, _)| matches!(spec.reply, Reply::World));
        match world.map(|(spec, stream)| spec.after.is_none() || stream.started_at.is_some()) {
            Some(true) => self.world.on_message(cx, &self.script, message),
            Some(false) => self.world.on_early(&self.script, message),
            None if !self.script.journey.is_empty() && cx.is_measuring() => cx.count_unsolicited(message),
            None => {}
        }
    }

    fn early_message(&mut self, message: &Message) {
        self.world.on_early(&self.script, message);
        if let Some(steps) = &mut self.steps {
            steps.keep_for_later(&self.script, &mut self.values, message);
        }
    }

    fn redirected(&mut self, _: &mut Context, _: &Redirect) {
        self.world.on_redirected();
    }

    fn timed_out(&mut self, cx: &mut Context, operation: Operation) {
        let mut streams = self.script.journey.streams.iter().zip(&mut self.streams);
        if self.steps.as_mut().is_some_and(|steps| steps.on_timeout(cx, &self.script, operation))
            || streams.any(|(spec, stream)| stream.on_timeout(cx, spec, operation))
        {
            self.run(cx);
        }
    }
}

impl SessionBot for ScenarioBot {
    fn outstanding(&self) -> u64 {
        self.world.outstanding(&self.script)
    }

    fn is_paced_by_answers(&self) -> bool {
        self.specs().any(|(spec, _)| matches!(spec.pacing, Pacing::Window(_)))
    }

    fn add_final_counts(&self, modes: &mut ModeCounts) {
        self.world.add_final_counts(&self.script, modes);
    }
}
