using System;
using System.Buffers.Binary;
using System.Runtime.ExceptionServices;
using System.Runtime.InteropServices;
using static Tickwire.Native;

namespace Tickwire
{
    /// <summary>Sends one datagram to a peer.</summary>
    public delegate void DatagramSender(ulong peer, ReadOnlySpan<byte> datagram);

    /// <summary>The network's side of a host that has no socket, for a platform's own relay. The game names each peer by a
    /// number, such as a Steam id. Give it each datagram that arrives, and have it transmit after that and after each flush.</summary>
    public sealed unsafe class Transport : IDisposable
    {
        private static readonly tickwire_sender Forwarder = Forward;
        private readonly TransportHandle handle;
        private readonly DatagramSender send;
        private ExceptionDispatchInfo? failure;

        private Transport(TransportHandle handle, DatagramSender send) => (this.handle, this.send) = (handle, send);

        /// <summary>Starts a client of the peer <paramref name="server"/>.</summary>
        public static (Client, Transport) Connect(ulong server, Credentials credentials, DatagramSender send, Config? config = null)
        {
            (HostHandle host, TransportHandle transport) = (null!, null!);
            credentials.Use("", (_, given) =>
            {
                tickwire_address address = AddressOf(server);
                return tickwire_transport_client(&address, given, Config.HandleOf(config), out host, out transport);
            }).Check();
            return (new Client(host), new Transport(transport, send));
        }

        /// <summary>Starts a server that is the peer <paramref name="own"/>.</summary>
        public static (Server, Transport) Bind(ulong own, DatagramSender send, Config? config = null)
        {
            tickwire_address address = AddressOf(own);
            tickwire_transport_server(&address, Config.HandleOf(config), out HostHandle host, out TransportHandle transport).Check();
            return (new Server(host), new Transport(transport, send));
        }

        /// <summary>Takes one datagram. A bad one is dropped and counted.</summary>
        public void Receive(ulong peer, ReadOnlySpan<byte> datagram)
        {
            tickwire_address address = AddressOf(peer);
            fixed (byte* data = &MemoryMarshal.GetReference(datagram))
            {
                tickwire_transport_receive(handle, &address, data, (nuint)datagram.Length).Check();
            }
        }

        /// <summary>Shows the host what has been received, and sends what is to go. Call it in every frame.</summary>
        public void Transmit()
        {
            var self = GCHandle.Alloc(this);
            failure = null;
            try
            {
                tickwire_transport_transmit(handle, Forwarder, (void*)GCHandle.ToIntPtr(self), null).Check();
            }
            finally
            {
                self.Free();
            }
            failure?.Throw();
        }

        /// <inheritdoc/>
        public void Dispose() => handle.Dispose();

        /// <summary>A private IPv6 address. The number is in its network part, since limits count for each network.</summary>
        private static tickwire_address AddressOf(ulong peer)
        {
            var address = new tickwire_address { port = 1 };
            var ip = new Span<byte>(address.ip, 16);
            ip[0] = 0xFD;
            BinaryPrimitives.WriteUInt64LittleEndian(ip.Slice(1), peer);
            return address;
        }

        [MonoPInvokeCallback(typeof(tickwire_sender))]
        private static void Forward(void* context, tickwire_address* to, byte* data, nuint len)
        {
            var self = (Transport)GCHandle.FromIntPtr((IntPtr)context).Target!;
            try
            {
                ulong peer = BinaryPrimitives.ReadUInt64LittleEndian(new Span<byte>(to->ip + 1, 8));
                self.send(peer, new ReadOnlySpan<byte>(data, (int)len));
            }
            // An exception must not unwind through the native library.
            catch (Exception exception)
            {
                self.failure ??= ExceptionDispatchInfo.Capture(exception);
            }
        }
    }
}
