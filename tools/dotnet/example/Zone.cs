// Joins `tickwire serve --app zone` and runs towards its middle.
//
// usage: dotnet run [ADDRESS]

using System;
using System.Collections.Generic;
using System.Numerics;
using System.Threading;
using Tickwire;

using var schema = new Schema().Add(new Kind<Walker>("Walker")
    .Position("position", (ref Walker walker) => ref walker.Position, 0, 4096, 0.01f)
    .Angle("heading", (ref Walker walker) => ref walker.Heading, 360)
    .Number("health", (ref Walker walker) => ref walker.Health, 0, 100)
    .Number("animation", (ref Walker walker) => ref walker.Animation, 0, 7));
using var replica = new Replica(schema);
// A shipped game trusts a key, or has a token.
using var client = Client.Connect(args.Length > 0 ? args[0] : "127.0.0.1:7777", Credentials.TrustAnyone());

var scene = new HashSet<Entity>();
(Vector2? start, float distance) = (null, 0);
for (uint tick = 1; distance < 5; tick++)
{
    foreach (HostEvent polled in client.Poll())
    {
        foreach (Change change in replica.OnEvent(polled))
        {
            _ = change.Kind == ChangeKind.Left ? scene.Remove(change.Entity) : scene.Add(change.Entity);
        }
        if (polled.Kind == EventKind.Disconnected)
        {
            Console.Error.WriteLine($"error: {polled.Reason}");
            return 1;
        }
    }
    replica.Advance(client.ServerClock);
    if (replica.TryInterpolate(replica.Avatar, out Walker own))
    {
        start ??= own.Position;
        distance = Vector2.Distance(start.Value, own.Position);
        Run(tick, start.Value.X < 450 ? 0 : 180);
    }
    Thread.Sleep(33);
}
Console.WriteLine($"ran 5 m, and sees {scene.Count} walkers");
return 0;

void Run(uint number, int degrees)
{
    var bits = Bits.Writer(stackalloc byte[16]);
    bool runs = true;
    bits.Varint(ref number);
    bits.Flag(ref runs);
    bits.Range(ref degrees, 0, 359);
    // An input that finds no room is made up for by the next.
    client.Send(Mode.UnreliableSequenced, bits.Finish());
    client.Flush();
}

internal struct Walker
{
    public Vector2 Position;
    public float Heading;
    public byte Health, Animation;
}
