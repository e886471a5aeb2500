using System;
using static Tickwire.Native;

namespace Tickwire
{
    /// <summary>What is promised of a message.</summary>
    public enum Mode
    {
        /// <summary>It arrives at most once, in any order.</summary>
        Unreliable = (int)TICKWIRE_UNRELIABLE,
        /// <summary>The same, and never after a newer one on its channel.</summary>
        UnreliableSequenced = (int)TICKWIRE_UNRELIABLE_SEQUENCED,
        /// <summary>It arrives exactly once, in any order.</summary>
        Reliable = (int)TICKWIRE_RELIABLE,
        /// <summary>It arrives exactly once, in its channel's order.</summary>
        ReliableOrdered = (int)TICKWIRE_RELIABLE_ORDERED,
        /// <summary>The newest on its channel arrives, and never an older one after it.</summary>
        ReliableSequenced = (int)TICKWIRE_RELIABLE_SEQUENCED,
    }

    /// <summary>Whether a message has been queued. Any other failure throws.</summary>
    public enum SendResult
    {
        /// <summary>It leaves at the next flush or poll.</summary>
        Queued,
        /// <summary>There is no room now. Try again after a poll.</summary>
        Full,
        /// <summary>The connection has not been made yet, or is ending.</summary>
        NotConnected,
    }

    /// <summary>A message's mode, channel and options. A <see cref="Mode"/> converts to one on channel 0.</summary>
    public readonly struct Delivery
    {
        internal readonly tickwire_delivery Raw;

        /// <summary>On one of the channels 0 to 31.</summary>
        public unsafe Delivery(Mode mode, int channel = 0) =>
            Raw = new tickwire_delivery { size = (nuint)sizeof(tickwire_delivery), mode = (uint)mode, channel = (uint)channel };

        private Delivery(tickwire_delivery raw, uint option)
        {
            raw.options |= option;
            Raw = raw;
        }

        /// <summary>On channel 0.</summary>
        public static implicit operator Delivery(Mode mode) => new Delivery(mode);

        /// <summary>Asks for a delivered or a lost event with this tag.</summary>
        public Delivery WithReceipt(ulong tag)
        {
            tickwire_delivery raw = Raw;
            raw.tag = tag;
            return new Delivery(raw, TICKWIRE_WITH_RECEIPT);
        }

        /// <summary>Gives the message up if it has not arrived within this time.</summary>
        public Delivery WithDeadline(TimeSpan deadline)
        {
            tickwire_delivery raw = Raw;
            raw.deadline_ms = checked((uint)deadline.TotalMilliseconds);
            return new Delivery(raw, TICKWIRE_WITH_DEADLINE);
        }

        /// <summary>In a sequenced mode, replaces only the messages with the same key.</summary>
        public Delivery WithKey(ushort key)
        {
            tickwire_delivery raw = Raw;
            raw.key = key;
            return new Delivery(raw, TICKWIRE_WITH_KEY);
        }

        /// <summary>Gives a reliable message up after this many resends.</summary>
        public Delivery WithMaxResends(byte count)
        {
            tickwire_delivery raw = Raw;
            raw.max_resends = count;
            return new Delivery(raw, TICKWIRE_WITH_MAX_RESENDS);
        }
    }
}
