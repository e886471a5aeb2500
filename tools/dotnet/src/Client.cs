using System;
using static Tickwire.Native;

namespace Tickwire
{
    /// <summary>One connection to a server.</summary>
    public sealed unsafe class Client : Host
    {
        internal Client(HostHandle handle) : base(handle) { }

        /// <summary>It is known from the first event on, and stays the same through a redirect.</summary>
        public Connection Connection { get; private set; }

        /// <summary>An estimate of what the server's <see cref="Host.Clock"/> reads now. Zero until there is one.</summary>
        public TimeSpan ServerClock
        {
            get
            {
                ulong now;
                tickwire_server_clock(Handle, Connection.Bits, &now).Check();
                return Span(now);
            }
        }

        /// <summary>Starts connecting to a host name or address with its port. Poll in every frame: the client has no thread.</summary>
        public static Client Connect(string address, Credentials credentials, Config? config = null)
        {
            HostHandle handle = null!;
            credentials.Use(address, (to, given) => tickwire_client_connect(to, given, Config.HandleOf(config), out handle)).Check();
            return new Client(handle);
        }

        /// <summary>The same, with a thread that keeps the connection alive while the game is busy, as when a scene loads.</summary>
        public static Client ConnectInBackground(string address, Credentials credentials, Config? config = null)
        {
            HostHandle handle = null!;
            credentials.Use(address, (to, given) => tickwire_client_connect_in_background(to, given, Config.HandleOf(config), out handle)).Check();
            return new Client(handle);
        }

        /// <summary>Copies a message into the queue. It never blocks.</summary>
        public SendResult Send(Delivery delivery, ReadOnlySpan<byte> message) => Send(Connection, delivery, message);

        private protected override void OnPolled(Span<tickwire_event> polled) =>
            Connection = polled.IsEmpty ? Connection : new Connection(polled[0].connection);
    }
}
