using System;
using static Tickwire.Native;

namespace Tickwire
{
    /// <summary>A network with its own time, for a game's tests, in which a seed repeats a run. Its addresses need not exist.</summary>
    public sealed unsafe class Simulator : IDisposable
    {
        private readonly SimulatorHandle handle;

        /// <summary>An empty network, whose links are perfect until they are set.</summary>
        public Simulator(ulong seed) => tickwire_simulator_create(seed, out handle).Check();

        /// <summary>Starts a server at an IP address and port.</summary>
        public Server Bind(string address, Config? config = null)
        {
            fixed (byte* text = Utf8(address))
            {
                tickwire_simulator_server(handle, text, Config.HandleOf(config), out HostHandle server).Check();
                return new Server(server);
            }
        }

        /// <summary>Starts a client at an address, and has it dial a server.</summary>
        public Client Connect(string address, string server, Credentials credentials, Config? config = null)
        {
            HostHandle client = null!;
            credentials.Use(server, (to, given) =>
            {
                fixed (byte* from = Utf8(address))
                {
                    return tickwire_simulator_client(handle, from, to, given, Config.HandleOf(config), out client);
                }
            }).Check();
            return new Client(client);
        }

        /// <summary>Sets both directions of the link of an address. <paramref name="loss"/> goes from 0 to 1.</summary>
        public void SetLink(string address, TimeSpan delay, double loss = 0, TimeSpan jitter = default, ulong bitsPerSecond = 0)
        {
            var link = new tickwire_link
            {
                size = (nuint)sizeof(tickwire_link),
                delay_us = Micros(delay),
                jitter_us = Micros(jitter),
                loss = loss,
                bits_per_second = bitsPerSecond,
            };
            fixed (byte* text = Utf8(address))
            {
                tickwire_simulator_set_links(handle, text, &link, &link).Check();
            }
        }

        /// <summary>Lets time pass. Hosts act on what their games have flushed, and on what arrives.</summary>
        public void Advance(TimeSpan span) => tickwire_simulator_advance(handle, Micros(span)).Check();

        /// <inheritdoc/>
        public void Dispose() => handle.Dispose();
    }
}
