//! Carries the packets in flight through a hot restart, with the gist of what is known of the path. The rest is learnt
//! again within a few round trips.

use super::Recovery;
use crate::base::saved::{RestoreError, Restored, StateReader, StateWriter, require};
use crate::base::time::Micros;
use crate::delivery::records::packet::{PacketFlags, SentPacket};
use crate::delivery::{Context, Sender};
use crate::queues::{PayloadReader, PayloadWriter};

impl Recovery {
    /// Saves the sender too.
    pub fn save(
        &self,
        out: &mut StateWriter,
        (cx, payloads): (&Context, &mut PayloadWriter),
        sender: &Sender,
    ) {
        let pieces = self.in_flight(cx).flat_map(|packet| packet.pieces.iter(&cx.outgoing.pieces));
        let messages = sender.save(out, (cx, payloads), pieces);
        self.rtt.save(out);
        self.mtu.save(out);
        self.congestion.save(out);
        self.loss.save(out);
        // A cap that is only the configuration's gives way to the new configuration's.
        let configured = cx.rules.max_send_rate.map(|cap| cap.clamp(1, u32::MAX.into()));
        out.put((Some(self.rate_cap()).filter(|&cap| cap != configured), self.newest_acked, self.lost_flags));
        out.list(self.in_flight(cx).filter(|packet| !packet.flags.mtu_probe), |out, packet| {
            out.put((packet.number, packet.size, packet.flags, packet.sent_at));
            messages.save_pieces(out, cx, packet.pieces.iter(&cx.outgoing.pieces));
        });
    }

    /// On a new one and a new sender, whose next packet has this number.
    pub fn restore(
        &mut self,
        input: &mut StateReader,
        (cx, payloads): (&mut Context, &mut PayloadReader),
        (sender, next_packet): (&mut Sender, u64),
    ) -> Restored {
        let messages = sender.restore(input, (cx, payloads), next_packet)?;
        self.rtt.restore(input)?;
        self.mtu.restore(input, cx.now)?;
        self.congestion.restore(input, next_packet - 1)?;
        self.loss.restore(input)?;
        let cap: Option<Option<u64>>;
        (cap, self.newest_acked, self.lost_flags) = input.get()?;
        cap.into_iter().for_each(|cap| self.set_rate_cap(cap));
        let mut least_number: u64 = 0;
        while let Some((number, size, flags)) = input.next::<(u64, u16, PacketFlags)>()? {
            require((least_number..next_packet).contains(&number) && self.bytes_in_flight < u32::MAX / 2)?;
            least_number = number + 1;
            let (sent_at, pieces): (Micros, _) =
                (input.past(cx.now)?, sender.restore_pieces(input, cx, &messages)?);
            // Its ack may have waited in the socket, so its round trip would measure the pause.
            let packet =
                SentPacket::new(number, sent_at, size.into(), PacketFlags { untimed: true, ..flags }, pieces);
            let id = cx.packets.insert(packet).or(Err(RestoreError::NoRoom("max_queued_messages")))?;
            self.in_flight.push_back(&mut cx.packets, id);
            cx.packet_quota.take(&mut self.packets_in_flight, 1);
            (self.bytes_in_flight, self.waiting_since) = (self.bytes_in_flight + u32::from(size), cx.now);
            if number <= self.newest_acked {
                self.loss_at = cx.now;
            }
        }
        Ok(())
    }
}
