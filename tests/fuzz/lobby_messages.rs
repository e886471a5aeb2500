//! A lobby and three members who are about to play, with arbitrary messages injected in both
//! directions.

use std::time::Duration;

use crate::hash_game::HashGame;
use tickwire::ConnectionId;
use tickwire::lobby::{Limits, Lobby, Member, Notice, Room};
use tickwire::lockstep::Save;
use tickwire_fuzz::arbitrary::{self, Arbitrary};

const SAVE: &[u8] = include_bytes!("../matches/fixtures/v2.twsave");

#[derive(Debug, Arbitrary)]
enum Action<'a> {
    ToLobby(&'a [u8]),
    ToMember(&'a [u8]),
    /// So many updates, this many milliseconds apart.
    Wait(u8, u8),
    Sleep(u16),
    Drop,
    Reconnect,
    Ready,
    Finish,
    Diverge,
    Identify(u8),
    Resume,
}

struct Harness {
    lobby: Lobby,
    members: [Member<HashGame>; 3],
    now: Duration,
}

impl Harness {
    fn wait(&mut self, span: Duration) {
        self.now += span;
        let Self { lobby, members, now } = self;
        lobby.transmit(*now, |to, _, bytes| {
            members[to.index()].receive(*now, bytes);
            Ok(())
        });
        for (index, member) in members.iter_mut().enumerate() {
            member.advance(*now, |game| game.hash as u16);
            member.transmit(*now, |_, bytes| {
                lobby.receive(*now, ConnectionId::from_bits(index as u64), bytes);
                Ok(())
            });
            while let Some(notice) = member.next_notice() {
                if let Notice::Chat { from, text, .. } | Notice::Whisper { from, text, .. } = notice {
                    assert!(!(from + &text).contains(char::is_control));
                }
            }
        }
    }

    fn act(&mut self, index: usize, action: Action) {
        let (connection, member) = (ConnectionId::from_bits(index as u64), &mut self.members[index]);
        match action {
            Action::ToLobby(bytes) => self.lobby.receive(self.now, connection, bytes),
            Action::ToMember(bytes) => member.receive(self.now, bytes),
            Action::Wait(count, millis) => {
                (0..count % 32).for_each(|_| self.wait(Duration::from_millis(millis.into())))
            }
            Action::Sleep(seconds) => self.wait(Duration::from_secs(seconds.into())),
            Action::Drop | Action::Reconnect => {
                self.lobby.disconnect(self.now, connection);
                if matches!(action, Action::Drop) { member.disconnect() } else { member.connect() }
            }
            Action::Ready => member.set_ready(true),
            Action::Identify(user_id) => self.lobby.identify(connection, user_id.into(), &[]),
            Action::Resume => _ = member.resume(Save::from_bytes(SAVE).expect("it is a fixture")),
            Action::Finish => member.finish(),
            Action::Diverge => {
                if let Some(game) = member.game_mut() {
                    game.diverge_at = Some(3);
                }
            }
        }
    }
}

tickwire_fuzz::target!(fuzz_lobby_messages, |actions: Vec<(u8, Action)>| {
    let members = ["a", "b", "c"].map(|name| {
        let mut member = Member::new(name, HashGame::default()).expect("the name is valid");
        member
            .join(Room::new("r").late_joins(true).countdown(Duration::from_secs(1)))
            .expect("the room is valid");
        member.set_ready(true);
        member.connect();
        member
    });
    let mut harness = Harness { lobby: Lobby::seeded(Limits::default(), 0), members, now: Duration::ZERO };
    actions.into_iter().take(64).for_each(|(index, action)| harness.act(usize::from(index % 3), action));
    // Whatever was sent, every room closes soon after its connections do.
    (0..3).for_each(|index| harness.act(index, Action::Drop));
    harness.act(0, Action::Sleep(60));
    assert_eq!(harness.lobby.rooms(), 0);
});
