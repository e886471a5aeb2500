using System;
using System.Collections.Generic;
using System.Numerics;
using Tickwire;
using static Program;

internal static class Simulated
{
    private enum Stance : byte { Standing, Prone }

    private struct Hero
    {
        public bool IsAlive;
        public Vector3 Position;
        public Quaternion Rotation;
        public Stance Stance;
        public short Gold;
    }

    private struct Score
    {
        public ulong Points;
    }

    private static void Pack(ref Bits bits, ref Hero hero, ref long drift, byte[] name)
    {
        bits.Flag(ref hero.IsAlive);
        bits.Floats(ref hero.Position, -8, 8, 0.5f);
        bits.Rotation(ref hero.Rotation, 10);
        bits.Varint(ref drift);
        bits.Bytes(name);
    }

    public static void BitsComeBack()
    {
        (var sent, var read) = (new Hero { IsAlive = true, Position = new Vector3(1, -2, 3.5f), Rotation = Quaternion.Identity }, new Hero());
        (long drift, long readDrift, byte[] name) = (-300, 0, new byte[2]);
        var writer = Bits.Writer(new byte[32]);
        Pack(ref writer, ref sent, ref drift, new byte[] { 4, 5 });
        var reader = Bits.Reader(writer.Finish());
        Pack(ref reader, ref read, ref readDrift, name);
        Expect(reader.TryFinish() && read.IsAlive && read.Position == sent.Position && read.Rotation.W > 0.99f, "the hero differs");
        Expect(readDrift == drift && name[1] == 5, "the rest differs");
        var cut = Bits.Reader(writer.Finish().Slice(0, 5));
        Pack(ref cut, ref read, ref readDrift, name);
        Expect(!cut.TryFinish(), "a cut message is taken");
    }

    private static Schema Describe() => new Schema()
        .Add(new Kind<Score>("Score").Packed("points", (ref Score score) => ref score.Points, 40))
        .Add(new Kind<Hero>("Hero")
            .Flag("is_alive", (ref Hero hero) => ref hero.IsAlive)
            .Position("position", (ref Hero hero) => ref hero.Position, -1024, 1024, 0.25f)
            .Rotation("rotation", (ref Hero hero) => ref hero.Rotation, 10)
            .Number("stance", (ref Hero hero) => ref hero.Stance, 0, 1)
            .Number("gold", (ref Hero hero) => ref hero.Gold).OwnerOnly());

    public static void AWorldIsReplicatedWithoutGarbage()
    {
        using var simulator = new Simulator(1);
        using Schema schema = Describe();
        using var config = new Config().Set("max_connections", "2");
        using Server server = simulator.Bind("192.0.2.1:1", config);
        using Client client = simulator.Connect("192.0.2.2:1", "192.0.2.1:1", Credentials.TrustKey(server.PublicKey));
        using var world = new World(schema, viewRadius: 500);
        using var replicator = new Replicator(world);
        using var replica = new Replica(schema);
        simulator.SetLink("192.0.2.2:1", TimeSpan.FromMilliseconds(50), loss: 0.1);
        var hero = new Hero { IsAlive = true, Rotation = Quaternion.Identity, Stance = Stance.Prone, Gold = -7 };
        (Entity avatar, Entity wolf, Entity score) = (world.Spawn(hero), world.Spawn(hero), world.Spawn(new Score { Points = 1UL << 39 }));
        world.SetVisibility(score, Visibility.Always);
        (long allocated, int changes, Hero drawn) = (0, 0, default);
        for (uint tick = 0; tick < 600; tick++)
        {
            allocated = tick == 200 ? GC.GetAllocatedBytesForCurrentThread() : allocated;
            hero.Position.X = tick / 2f;
            world.Set(wolf, hero);
            Serve(server, world, replicator, avatar);
            simulator.Advance(TimeSpan.FromMilliseconds(33));
            foreach (HostEvent polled in client.Poll())
            {
                changes += replica.OnEvent(polled).Length;
            }
            replica.Advance(client.ServerClock);
            replica.TryInterpolate(wolf, out drawn);
            var input = Bits.Writer(new Span<byte>(Buffer));
            input.Varint(ref tick);
            client.Send(new Delivery(Mode.UnreliableSequenced).WithReceipt(tick), input.Finish());
            client.TryGetStats(client.Connection, out _);
        }
        Expect(GC.GetAllocatedBytesForCurrentThread() == allocated, "a tick makes garbage");
        Expect(changes > 400 && replica.InView == 3 && replica.Avatar == avatar && replica.LastInput > 580, "the replica is behind");
        Expect(world.TryRewind(wolf, replica.RenderTime, out Hero then) && Math.Abs(then.Position.X - drawn.Position.X) < 1.1f, "it is drawn elsewhere");
        Expect(drawn.IsAlive && drawn.Stance == Stance.Prone && drawn.Gold == 0 && !replica.Owns(wolf), "the wolf differs");
        Expect(replica.TryGet(avatar, out Hero own) && own.Gold == -7 && replica.TryGet(score, out Score points) && points.Points == 1UL << 39, "a state differs");
        Expect(!replica.TryGet(score, out Hero _), "a score is read as a hero");
        hero.Position.X = 5000;
        ExpectError<TickwireException>(() => world.Set(wolf, hero), "Hero.position");
    }

    private static readonly byte[] Buffer = new byte[8];

    private static void Serve(Server server, World world, Replicator replicator, Entity avatar)
    {
        foreach (HostEvent polled in server.Poll())
        {
            replicator.OnEvent(polled);
            var input = Bits.Reader(polled.Data);
            uint number = 0;
            input.Varint(ref number);
            if (polled.Kind == EventKind.Connected)
            {
                replicator.SetAvatar(polled.Connection, avatar);
            }
            else if (polled.Kind == EventKind.Message && input.TryFinish())
            {
                replicator.SetInput(polled.Connection, number);
            }
        }
        world.Commit(server.Clock);
        replicator.Send(server);
        server.Flush();
    }

    public static void ATransportCarriesAMessageAndPassesOnAnException()
    {
        var transports = new Dictionary<ulong, Transport>();
        const ulong ServerId = 76561197960265728, ClientId = ServerId + 1;
        using var config = new Config().Set("max_connections", "2");
        (Server server, Transport listener) = Transport.Bind(ServerId, (peer, datagram) => transports[peer].Receive(ServerId, datagram), config);
        (Client client, Transport dialler) = Transport.Connect(ServerId, Credentials.TrustAnyone(), (peer, datagram) => transports[peer].Receive(ClientId, datagram));
        ExpectError<KeyNotFoundException>(dialler.Transmit, "");
        (transports[ServerId], transports[ClientId]) = (listener, dialler);
        for (bool hasCome = false; !hasCome; Expect(server.Clock.TotalSeconds < 100, "it never comes"))
        {
            if (client.Poll().Count > 0)
            {
                client.Send(Mode.Reliable, new byte[] { 8 });
            }
            dialler.Transmit();
            listener.Transmit();
            foreach (HostEvent polled in server.Poll())
            {
                hasCome |= polled.Kind == EventKind.Message && polled.Data.ToArray()[0] == 8;
            }
        }
        Array.ForEach(new IDisposable[] { client, server, dialler, listener }, owner => owner.Dispose());
    }
}
