using System;

namespace Tickwire
{
    /// <summary>One event. It and its spans are valid until its host is next polled, or disposed. Skip a kind that you do not know.</summary>
    public readonly unsafe ref struct HostEvent
    {
        private readonly Span<tickwire_event> one;

        internal HostEvent(Span<tickwire_event> one) => this.one = one;

        internal ref readonly tickwire_event Raw => ref one[0];

        /// <summary>What has happened.</summary>
        public EventKind Kind => (EventKind)Raw.kind;

        /// <summary>To which connection.</summary>
        public Connection Connection => new Connection(Raw.connection);

        /// <summary>A message's bytes, a new client's hello, or what a redirect has carried.</summary>
        public ReadOnlySpan<byte> Data => new ReadOnlySpan<byte>(Raw.data, (int)Raw.len);

        /// <summary>That of a message or a receipt.</summary>
        public Mode Mode => (Mode)Raw.mode;

        /// <summary>That of a message or a receipt.</summary>
        public int Channel => Raw.channel;

        /// <summary>A message's key, if it has one.</summary>
        public ushort? Key => Raw.has_key != 0 ? Raw.key : (ushort?)null;

        /// <summary>When a message arrived, on <see cref="Host.Clock"/>.</summary>
        public TimeSpan ArrivedAt => Native.Span(Raw.arrived_at_us);

        /// <summary>A receipt's tag, or the user id in a new client's token.</summary>
        public ulong? Tag => Raw.has_tag != 0 ? Raw.tag : (ulong?)null;

        /// <summary>What the matchmaker has put in a new client's token.</summary>
        public ReadOnlySpan<byte> UserData => new ReadOnlySpan<byte>(Raw.user_data, (int)Raw.user_data_len);

        /// <summary>Why a connection has ended, or a redirect has failed.</summary>
        public Reason Reason => (Reason)Raw.reason;

        /// <summary>A close's code, 1 if a link has turned bad, or the worker that a connection has left for.</summary>
        public uint Code => Raw.code;
    }

    /// <summary>The events of one poll, for <c>foreach</c>.</summary>
    public ref struct Events
    {
        private readonly Span<tickwire_event> events;
        private int seen;

        internal Events(Span<tickwire_event> events)
        {
            this.events = events;
            seen = 0;
        }

        /// <summary>How many there are.</summary>
        public readonly int Count => events.Length;

        /// <summary>For <c>foreach</c>.</summary>
        public readonly HostEvent Current => new HostEvent(events.Slice(seen - 1, 1));

        /// <summary>For <c>foreach</c>.</summary>
        public readonly Events GetEnumerator() => this;

        /// <summary>For <c>foreach</c>.</summary>
        public bool MoveNext() => seen++ < events.Length;
    }
}
