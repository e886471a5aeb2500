//! Which of a client's packets have arrived, and so which state of each entity it is known to have.

/// The most packets whose fate can be unknown.
const WINDOW: u32 = u64::BITS;

/// Bit `n` of a mask stands for the packet `n` before the newest. Packets count from 1.
pub(super) struct Acks {
    pub newest: u32,
    /// The newest that has been delivered, or an earlier one that nothing is waiting for.
    pub newest_delivered: u32,
    delivered: u64,
    unknown: u64,
    /// Each packet's tick.
    ticks: [u64; WINDOW as usize],
}

impl Acks {
    pub fn after(newest: u32) -> Self {
        Self { newest, newest_delivered: newest, delivered: 0, unknown: 0, ticks: [0; _] }
    }

    #[inline(always)]
    pub fn next(&self) -> u32 {
        self.newest.wrapping_add(1)
    }

    pub fn has_room(&self) -> bool {
        self.unknown >> (WINDOW - 1) == 0
    }

    pub fn on_sent(&mut self, tick: u64) {
        (self.newest, self.delivered, self.unknown) =
            (self.next(), self.delivered << 1, self.unknown << 1 | 1);
        self.ticks[(self.newest % WINDOW) as usize] = tick;
    }

    pub fn on_receipt(&mut self, packet: u32, is_delivered: bool) {
        let bit = 1_u64.unbounded_shl(self.newest.wrapping_sub(packet)) & self.unknown;
        self.unknown ^= bit;
        if is_delivered && bit != 0 {
            self.delivered |= bit;
            self.newest_delivered = self.newest.wrapping_sub(self.delivered.trailing_zeros());
        }
    }

    /// Whether this packet, or a later one, has been delivered.
    pub fn has_reached(&self, packet: u32) -> bool {
        self.newest_delivered.wrapping_sub(packet).cast_signed() >= 0
    }

    #[inline(always)]
    pub fn tick_of(&self, packet: u32) -> u64 {
        self.ticks[(packet % WINDOW) as usize]
    }
}

/// The packets that have carried something since the last one that is known to have arrived. With these, a receipt
/// costs the same however many entities its packet had.
#[derive(Clone, Copy, Default)]
pub(super) struct Sends {
    newest: u32,
    mask: u64,
}

impl Sends {
    #[inline(always)]
    pub fn add(&mut self, packet: u32) {
        *self = Self { newest: packet, mask: self.mask.unbounded_shl(packet.wrapping_sub(self.newest)) | 1 };
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.mask == 0
    }

    /// The newest of them that has been delivered. It and those before it are forgotten.
    #[inline(always)]
    pub fn take_delivered(&mut self, acks: &Acks) -> Option<u32> {
        let delivered = self.mask & acks.delivered.unbounded_shr(acks.newest.wrapping_sub(self.newest));
        let back = std::num::NonZero::new(delivered)?.trailing_zeros();
        self.mask &= (1 << back) - 1;
        Some(self.newest.wrapping_sub(back))
    }

    /// Whether the newest may still arrive.
    #[inline(always)]
    pub fn is_under_way(&self, acks: &Acks) -> bool {
        self.mask & acks.unknown.unbounded_shr(acks.newest.wrapping_sub(self.newest)) & 1 == 1
    }
}
