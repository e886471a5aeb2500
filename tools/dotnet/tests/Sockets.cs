using System;
using System.Diagnostics;
using System.Linq;
using Tickwire;
using static Program;

internal static class Sockets
{
    private delegate bool Test(HostEvent polled);

    /// <summary>Polls until an event passes the test. The deadline only ends a run that has hung.</summary>
    private static void Await(Host host, Test test, Action? meanwhile = null)
    {
        var watch = Stopwatch.StartNew();
        for (bool isDone = false; !isDone; meanwhile?.Invoke())
        {
            Expect(watch.Elapsed.TotalSeconds < 100, "an event never came");
            foreach (HostEvent polled in host.Poll(TimeSpan.FromMilliseconds(1)))
            {
                isDone |= test(polled);
                Expect(isDone || polled.Kind != EventKind.Disconnected, $"the connection has ended as {polled.Reason}");
            }
        }
    }

    public static void EveryModeIsEchoed(string address)
    {
        using var client = Client.ConnectInBackground(address, Credentials.TrustAnyone());
        Expect(client.Send(Mode.Reliable, default) == SendResult.NotConnected, "it sends before it has connected");
        Await(client, polled => polled.Kind == EventKind.Connected);
        for (var mode = Mode.Unreliable; mode <= Mode.ReliableSequenced; mode++)
        {
            var message = new byte[mode == Mode.ReliableOrdered ? 200_000 : 300];
            new Random((int)mode).NextBytes(message);
            Expect(client.Send(new Delivery(mode, 3).WithReceipt(9), message) == SendResult.Queued, "it is refused");
            int seen = 0;
            Await(client, polled => polled.Mode == mode && polled.Channel == 3 && (polled.Tag == 9 || polled.Data.SequenceEqual(message)) && ++seen == 2);
        }
        Expect(client.TryGetStats(client.Connection, out Stats stats) && stats.SentBytes > 200_000, "no statistics");
        Expect(client.PeerAddress(client.Connection) == address && client.Counter("datagrams_sent") > 0, "no address or counter");
        client.Close(client.Connection, 5);
        Await(client, polled => polled.Reason == Reason.Closed && polled.Code == 5);
    }

    public static void NothingReliableIsLostOnALossyLink(string address)
    {
        using var client = Client.Connect(address, Credentials.TrustAnyone());
        Await(client, polled => polled.Kind == EventKind.Connected);
        var message = new byte[700];
        (int sent, int received) = (0, 0);
        Await(client, polled =>
        {
            Expect(polled.Kind != EventKind.Message || BitConverter.ToInt32(polled.Data) == received++, "one is out of order");
            return received == 500;
        }, () => sent += sent < 500 && BitConverter.TryWriteBytes(message, sent) && client.Send(Mode.ReliableOrdered, message) == SendResult.Queued ? 1 : 0);
        Expect(client.TryGetStats(client.Connection, out Stats stats) && stats.PacketsLost > 0, "the link has lost nothing");
    }

    public static void AClientWithATokenIsApprovedAndRedirected(string address)
    {
        (string tokenKey, string serverKey) = (Keys.GenerateTokenKey(), Keys.GenerateServerKey());
        using var config = new Config().Set("max_connections", "4").AddTokenKey(tokenKey).SetServerKey(serverKey).RequireApproval();
        using var gate = Server.Bind("127.0.0.1:0", config);
        using IDisposable metrics = gate.ServeMetrics("127.0.0.1:0");
        string token = Keys.SealToken(tokenKey, 42, gate.Address, Keys.PublicKeyOf(serverKey), TimeSpan.FromMinutes(5), new byte[] { 7 });
        using var client = Client.Connect(gate.Address, Credentials.Token(token).WithHello(new byte[] { 1, 2 }));
        void Serve()
        {
            foreach (HostEvent polled in gate.Poll())
            {
                if (polled.Kind == EventKind.Request && polled.Tag == 42 && polled.UserData.ToArray()[0] == 7 && polled.Data.Length == 2)
                {
                    gate.Accept(polled.Connection);
                }
                else if (polled.Kind == EventKind.Connected)
                {
                    gate.Redirect(polled.Connection, address, Credentials.TrustAnyone().WithHello(new byte[] { 9 }));
                }
            }
        }
        Await(client, polled => polled.Kind == EventKind.Redirected && polled.Data.ToArray()[0] == 9, Serve);
        client.Send(Mode.Reliable, new byte[] { 3 });
        Await(client, polled => polled.Kind == EventKind.Message && polled.Data.ToArray()[0] == 3, Serve);
        gate.BeginDrain(0, TimeSpan.FromSeconds(10));
        Expect(Enumerable.Range(0, 100_000).Any(_ => gate.Poll(TimeSpan.FromMilliseconds(1)).Count == 0 && gate.IsDrained), "it never drains");
    }

    public static void MistakesThrowAndNameTheirCause()
    {
        using var config = new Config().Set("timeoot", "5s");
        ExpectError<TickwireException>(() => Server.BindPolled("127.0.0.1:0", config), "timeout");
        ExpectError<TickwireException>(() => Client.Connect("127.0.0.1:1", Credentials.TrustKey(null!)), "exactly one");
        ExpectError<ArgumentException>(() => Client.Connect("127.0.0.1:1\0", Credentials.TrustAnyone()), "null character");
        var server = Server.BindPolled("127.0.0.1:0");
        server.Dispose();
        ExpectError<ObjectDisposedException>(server.Flush, "");
    }
}
