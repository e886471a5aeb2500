//! Bit packing, and the sends that use it.

use tickwire::bits::{self, Error, Pack, Stream};
use tickwire::{Event, Mode, SendError};

use crate::pair::Pair;
use crate::support::snapshot::{Action, Entity, Snapshot};
use crate::support::{ms, numbered};

fn packed(value: &mut impl Pack) -> Result<Vec<u8>, Error> {
    let mut buffer = vec![0; bits::measure(value)?];
    assert_eq!(bits::write(value, &mut buffer), Ok(buffer.len()));
    Ok(buffer)
}

fn is_near(left: &[f32], right: &[f32], tolerance: f32) -> bool {
    left.iter().zip(right).all(|(left, right)| (left - right).abs() <= tolerance)
}

#[test]
fn a_writer_takes_whole_values_until_it_is_full() {
    for room in 0..400 {
        let (mut buffer, mut written) = (vec![0; room], Vec::new());
        let mut writer = bits::Writer::new(&mut buffer);
        for mut snapshot in (0..20).map(|seed| Snapshot::random(seed, seed as usize * 7 % 5)) {
            let before = writer.bits_left();
            let fits = writer.try_pack(&mut snapshot).unwrap();
            assert_eq!(fits, writer.bits_left() < before);
            assert!(fits || 8 * bits::measure(&mut snapshot).unwrap() > before);
            written.extend(fits.then_some(snapshot.tick));
        }
        let len = writer.finish().unwrap();
        let (mut reader, mut snapshot) = (bits::Reader::new(&buffer[..len]), Snapshot::default());
        assert!(written.iter().all(|&tick| snapshot.pack(&mut reader).is_ok() && snapshot.tick == tick));
        assert!(reader.bits_left() < 8 && reader.finish().is_ok());
    }
}

#[test]
fn any_snapshot_comes_back_within_half_a_step() {
    for seed in 0..500 {
        let original = Snapshot::random(seed, seed as usize % 65);
        let mut sent = original.clone();
        let bytes = packed(&mut sent).unwrap();
        let mut read = Snapshot::random(seed + 1, 30);
        bits::read_into(&mut read, &bytes).unwrap();
        for (read, sent) in read.entities.iter_mut().zip(&*original.entities) {
            assert!(is_near(&read.position, &sent.position, 0.0051));
            assert!(is_near(&read.velocity.unwrap_or_default(), &sent.velocity.unwrap_or_default(), 0.0251));
            assert!(
                is_near(&read.rotation, &sent.rotation, 0.003)
                    || is_near(&read.rotation.map(|part| -part), &sent.rotation, 0.003)
            );
            (read.position, read.rotation, read.velocity) =
                (sent.position, sent.rotation, read.velocity.and(sent.velocity));
        }
        assert!(read == original && sent == original, "seed {seed}");
    }
}

/// Three floats, and their range and step.
#[derive(Clone, Copy)]
struct Stick([f32; 3], f32, f32, f32);

impl Pack for Stick {
    fn pack(&mut self, stream: &mut impl Stream) -> bits::Result {
        stream.vector(&mut self.0, self.1..=self.2, self.3)
    }
}

fn read_back(mut stick: Stick) -> [f32; 3] {
    let bytes = packed(&mut stick).unwrap();
    bits::read_into(&mut stick, &bytes).unwrap();
    stick.0
}

#[test]
fn zero_comes_back_exactly_in_every_range_that_holds_it() {
    let mut rng = fastrand::Rng::with_seed(1);
    for case in 0..5000 {
        let (least, most) = (-rng.f32() * 100.0, rng.f32() * 100.0 + 0.01);
        let (least, step) = (if case % 2 == 0 { -most } else { least }, most / rng.u32(2..2000) as f32);
        let near = ((rng.f32() - 0.5) * 4.0 * step).clamp(least, most);
        let [zero, negative_zero, read] = read_back(Stick([0.0, -0.0, near], least, most, step));
        assert_eq!([zero, negative_zero].map(f32::to_bits), [0, 0], "{least} to {most} by {step}");
        let spacing = (most - least) / ((most - least) / step).round();
        assert!((read - near).abs() <= 0.76 * spacing, "{near} as {read}, {least} to {most} by {step}");
    }
}

#[test]
fn stored_floats_keep_their_width_and_all_but_zero_their_value() {
    let mut stick = Stick([0.0, 0.2, -25.0], -25.0, 25.0, 0.15);
    let stored = (167_u32 | 168 << 9).to_le_bytes();
    assert_eq!(packed(&mut stick).unwrap(), stored);
    bits::read_into(&mut stick, &stored).unwrap();
    assert_eq!(stick.0, [0.0, (168.0 * 50.0 / 333.0 - 25.0_f64) as f32, -25.0]);
}

#[test]
fn every_cut_and_every_addition_is_an_error() {
    let mut snapshot = Snapshot::random(1, 3);
    let bytes = packed(&mut snapshot).unwrap();
    for len in 0..bytes.len() {
        assert_eq!(bits::read::<Snapshot>(&bytes[..len]), Err(Error::Overflow));
        assert_eq!(bits::write(&mut snapshot, &mut vec![0; len]), Err(Error::Overflow));
    }
    assert_eq!(bits::read::<Snapshot>(&[&bytes[..], &[0]].concat()), Err(Error::Trailing));
    assert_eq!(bits::read::<bool>(&[3]), Err(Error::Trailing));
}

#[derive(Debug, Default, PartialEq)]
struct Sample(bool, i8, i32, f32, Option<u16>);

impl Pack for Sample {
    fn pack(&mut self, stream: &mut impl Stream) -> bits::Result {
        stream.bool(&mut self.0)?;
        stream.int(&mut self.1, -3..=3)?;
        stream.varint(&mut self.2)?;
        stream.float(&mut self.3, 0.0..=1.0, 0.25)?;
        self.4.pack(stream)
    }
}

#[test]
fn the_bytes_are_the_same_everywhere() {
    // 1 | 5 in 3 bits | 0x81 0x01, which is 129 | 3 in 3 bits | 1 | 0x1234, from the lowest bit up.
    let (mut sample, bytes) = (Sample(true, 2, -65, 0.75, Some(0x1234)), [0x1B, 0x18, 0xB0, 0x34, 0x12]);
    assert_eq!((packed(&mut sample).unwrap(), bits::read(&bytes)), (bytes.to_vec(), Ok(sample)));
    assert_eq!(
        packed(&mut [i64::MIN, -1]).unwrap(),
        [[0; 8], [255, 255, 255, 255, 255, 255, 255, 127]].concat()
    );
    assert_eq!(packed(&mut bits::Text::<3>::try_from("A").unwrap()).unwrap(), [0x05, 0x01]);
}

#[test]
fn values_outside_their_range_are_errors_in_both_directions() {
    let fine = Snapshot::random(2, 1).entities[0].clone();
    let wrong = [
        Entity { health: 101, ..fine.clone() },
        Entity { position: [0.0, f32::NAN, 0.0], ..fine.clone() },
        Entity { position: [1000.1; 3], ..fine.clone() },
        Entity { rotation: [0.0; 4], ..fine.clone() },
        Entity { action: Action::Attack(4096), ..fine },
    ];
    wrong
        .into_iter()
        .for_each(|mut entity| assert_eq!(packed(&mut entity), Err(Error::OutOfRange), "{entity:?}"));
    for bytes in
        [&[0x0F, 0, 0][..], &[0x00, 0x50], &[0x00, 0x08, 0x00], &[0xF0, 0xFF, 0xFF, 0xFF, 0xFF, 0x07]]
    {
        assert_eq!(bits::read::<Sample>(bytes), Err(Error::OutOfRange), "{bytes:x?}");
    }
    assert_eq!(bits::read::<bits::Text<3>>(&[0xFD, 0x03]), Err(Error::NotText));
}

#[test]
fn typed_messages_cross_a_connection() {
    let (mut pair, mut snapshot) = (Pair::plain(), Snapshot::random(3, 40));
    pair.client.send_packed(Mode::Reliable, &mut snapshot).unwrap();
    assert_eq!(
        pair.client.send_packed(Mode::Reliable, &mut Sample(true, 9, 0, 0.0, None)),
        Err(SendError::Pack(Error::OutOfRange))
    );
    pair.client.flush();
    pair.sim.advance(ms(20));
    let events = pair.server.poll().unwrap();
    let Some(Event::Message(message)) = events.iter().next() else { panic!() };
    assert_eq!(message.unpack::<Snapshot>(), bits::read(&packed(&mut snapshot).unwrap()));
}

#[test]
fn a_message_written_in_place_can_be_any_part_of_its_room() {
    let (mut pair, sizes) = (Pair::plain(), [0, 10, 255, 256, 300, 4096, 4097, 9000, 70_000]);
    let cases: Vec<_> = sizes
        .into_iter()
        .flat_map(|room| sizes.map(|len| (room, len)))
        .filter(|(room, len)| len <= room)
        .collect();
    for &(room, len) in &cases {
        let write = |bytes: &mut [u8]| {
            assert!(bytes.len() == room && bytes.iter().all(|&byte| byte == 0));
            bytes.copy_from_slice(&numbered(7, room));
            len
        };
        pair.client.send_with(Mode::ReliableOrdered, room, write).unwrap();
    }
    pair.drain(ms(2000));
    assert!(
        pair.at_server
            .messages
            .iter()
            .map(|message| message.bytes.clone())
            .eq(cases.iter().map(|&(_, len)| numbered(7, len)))
    );
    assert_eq!(pair.client.as_host().monitor().snapshot().used(tickwire::Resource::LargeSendPool), 0);
}
