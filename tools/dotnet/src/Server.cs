using System;
using static Tickwire.Native;

namespace Tickwire
{
    /// <summary>A host that clients connect to.</summary>
    public sealed unsafe class Server : Host
    {
        internal Server(HostHandle handle) : base(handle) { }

        /// <summary>The address that it listens on, with the real port.</summary>
        public string Address => ReadText((buffer, capacity) => tickwire_server_address(Handle, buffer, capacity));

        /// <summary>The key for its clients to trust.</summary>
        public string PublicKey => ReadText((buffer, capacity) => tickwire_server_public_key(Handle, buffer, capacity));

        /// <summary>Whether a drain has ended every connection.</summary>
        public bool IsDrained
        {
            get
            {
                byte isDrained;
                tickwire_server_is_drained(Handle, &isDrained).Check();
                return isDrained != 0;
            }
        }

        /// <summary>Starts a dedicated server, with network threads, on an address such as "0.0.0.0:7777". Linux only.</summary>
        public static Server Bind(string address, Config? config = null)
        {
            fixed (byte* text = Utf8(address))
            {
                tickwire_server_bind(text, Config.HandleOf(config), out HostHandle handle).Check();
                return new Server(handle);
            }
        }

        /// <summary>Starts one without threads, on any system, for an editor or a player who hosts.</summary>
        public static Server BindPolled(string address, Config? config = null)
        {
            fixed (byte* text = Utf8(address))
            {
                tickwire_server_polled(text, Config.HandleOf(config), out HostHandle handle).Check();
                return new Server(handle);
            }
        }

        /// <summary>Admits the client of a request. To refuse it, close it.</summary>
        public void Accept(Connection request) => tickwire_server_accept(Handle, request.Bits).Check();

        /// <summary>Ignores handshakes from an address or a network such as "192.0.2.0/24", or with false stops doing so.</summary>
        public void Block(string network, bool blocked = true)
        {
            fixed (byte* text = Utf8(network))
            {
                tickwire_server_block(Handle, text, Flag(blocked)).Check();
            }
        }

        /// <summary>Admits nobody from now on, and closes every connection. Go on polling until <see cref="IsDrained"/>.</summary>
        public void BeginDrain(uint code, TimeSpan deadline) =>
            tickwire_server_begin_drain(Handle, code, checked((uint)deadline.TotalMilliseconds)).Check();

        /// <summary>The workers from number 1 on, each for a thread of its own.</summary>
        public Host[] TakeWorkers()
        {
            IntPtr* pointers = stackalloc IntPtr[(int)TICKWIRE_MAX_WORKERS];
            nuint count;
            tickwire_server_take_workers(Handle, pointers, TICKWIRE_MAX_WORKERS, &count).Check();
            var workers = new Host[count];
            for (int index = 0; index < workers.Length; index++)
            {
                var handle = new HostHandle();
                handle.Adopt(pointers[index]);
                workers[index] = new Host(handle);
            }
            return workers;
        }

        /// <summary>Serves /metrics and /health on an address such as "127.0.0.1:9100", until the result is disposed or collected.</summary>
        public IDisposable ServeMetrics(string address)
        {
            fixed (byte* text = Utf8(address))
            {
                tickwire_serve_metrics(Handle, text, out EndpointHandle endpoint).Check();
                return endpoint;
            }
        }

        /// <summary>Reports to Agones. Keep the result: when it is disposed or collected, Agones shuts the server down.</summary>
        public IDisposable ReportToAgones()
        {
            tickwire_agones_start(Handle, null, out AgonesHandle agones).Check();
            return agones;
        }
    }
}
