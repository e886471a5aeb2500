using System;
using System.Runtime.InteropServices;
using static Tickwire.Native;

namespace Tickwire
{
    /// <summary>A client, a server or one of its workers. One thread may use it at a time.</summary>
    public unsafe class Host : IDisposable
    {
        internal readonly HostHandle Handle;
        private readonly tickwire_event[] events;

        internal Host(HostHandle handle)
        {
            nuint connections;
            tickwire_max_connections(Handle = handle, &connections).Check();
            MaxConnections = (int)connections;
            events = new tickwire_event[Math.Min(1024 + 8L * MaxConnections, 1 << 17)];
        }

        /// <summary>The number that every connection's index is below.</summary>
        public int MaxConnections { get; }

        /// <summary>The time since the host started, on a clock that never steps.</summary>
        public TimeSpan Clock
        {
            get
            {
                ulong now;
                tickwire_clock(Handle, &now).Check();
                return Span(now);
            }
        }

        /// <summary>Flushes, and gives what has happened. If nothing has, it waits up to <paramref name="timeout"/>.</summary>
        public Events Poll(TimeSpan timeout = default)
        {
            nuint count;
            fixed (tickwire_event* first = events)
            {
                tickwire_poll(Handle, Micros(timeout), first, (nuint)sizeof(tickwire_event), (nuint)events.Length, &count).Check();
            }
            Span<tickwire_event> polled = events.AsSpan(0, (int)count);
            OnPolled(polled);
            return new Events(polled);
        }

        /// <summary>Copies a message into the queue. It never blocks.</summary>
        public SendResult Send(Connection to, Delivery delivery, ReadOnlySpan<byte> message)
        {
            tickwire_delivery raw = delivery.Raw;
            fixed (byte* data = &MemoryMarshal.GetReference(message))
            {
                return ResultOf(tickwire_send_as(Handle, to.Bits, &raw, data, (nuint)message.Length));
            }
        }

        /// <summary>Queues one copy of a message for all connections. One that has no room for it is skipped, so send
        /// what must arrive to each with <see cref="Send"/>.</summary>
        public SendResult Broadcast(Delivery delivery, ReadOnlySpan<byte> message)
        {
            tickwire_delivery raw = delivery.Raw;
            fixed (byte* data = &MemoryMarshal.GetReference(message))
            {
                return ResultOf(tickwire_broadcast(Handle, &raw, data, (nuint)message.Length, null, null));
            }
        }

        /// <summary>Releases what has been queued to the network, and ends a tick.</summary>
        public void Flush() => tickwire_flush(Handle).Check();

        /// <summary>Closes a connection once its reliable messages are acknowledged, or refuses a request.</summary>
        public void Close(Connection connection, uint code = 0) => tickwire_close(Handle, connection.Bits, code).Check();

        /// <summary>Moves a client to the server at an IP address and port, which it joins with these credentials.</summary>
        public SendResult Redirect(Connection client, string address, Credentials credentials) =>
            ResultOf(credentials.Use(address, (to, given) => tickwire_redirect(Handle, client.Bits, to, given)));

        /// <summary>Moves a connection to another worker.</summary>
        public SendResult HandOver(Connection client, int worker) => ResultOf(tickwire_hand_over(Handle, client.Bits, (nuint)worker));

        /// <summary>Stops or resumes granting a peer credit, which slows only that sender.</summary>
        public SendResult PauseReceiving(Connection connection, bool paused) =>
            ResultOf(tickwire_pause_receiving(Handle, connection.Bits, Flag(paused)));

        /// <summary>Caps the bytes per second sent to a peer. 0 lifts the cap.</summary>
        public SendResult CapSendRate(Connection connection, ulong bytesPerSecond) =>
            ResultOf(tickwire_cap_send_rate(Handle, connection.Bits, bytesPerSecond));

        /// <summary>A peer's IP address and port.</summary>
        public string PeerAddress(Connection connection) =>
            ReadText((buffer, capacity) => tickwire_peer_address(Handle, connection.Bits, buffer, capacity));

        /// <summary>A connection's statistics and verdict. False if it is gone.</summary>
        public bool TryGetStats(Connection connection, out Stats stats)
        {
            var raw = new tickwire_stats { size = (nuint)sizeof(tickwire_stats) };
            bool isConnected = tickwire_get_stats(Handle, connection.Bits, &raw).Unless(Status.NotConnected);
            stats = new Stats(raw);
            return isConnected;
        }

        /// <summary>About how many more bytes fit on a channel in this tick.</summary>
        public long Budget(Connection connection, int channel)
        {
            var budget = new tickwire_budget { size = (nuint)sizeof(tickwire_budget) };
            tickwire_get_budget(Handle, connection.Bits, TICKWIRE_UNRELIABLE, (uint)channel, &budget).Unless(Status.NotConnected);
            return (long)budget.bytes;
        }

        /// <summary>One of the host's counters, such as "datagrams_sent".</summary>
        public ulong Counter(string name)
        {
            ulong value;
            fixed (byte* text = Utf8(name))
            {
                tickwire_get_counter(Handle, text, &value).Check();
            }
            return value;
        }

        /// <summary>Tells the peers, and stops the threads.</summary>
        public void Dispose()
        {
            Handle.Dispose();
            GC.SuppressFinalize(this);
        }

        private protected virtual void OnPolled(Span<tickwire_event> polled) { }

        private static SendResult ResultOf(Status status) => status == Status.NotConnected
            ? SendResult.NotConnected
            : status.Unless(Status.Full) ? SendResult.Queued : SendResult.Full;
    }
}
