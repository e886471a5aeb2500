using System;
using static Tickwire.Native;

namespace Tickwire
{
    /// <summary>What an update has done to an entity.</summary>
    public enum ChangeKind
    {
        /// <summary>It has come into view.</summary>
        Entered = (int)TICKWIRE_ENTERED,
        /// <summary>It has another state, or has changed hands.</summary>
        Changed = (int)TICKWIRE_CHANGED,
        /// <summary>It has gone out of view, or has been despawned.</summary>
        Left = (int)TICKWIRE_LEFT,
    }

    /// <summary>What an update has done to one entity.</summary>
    public readonly struct Change
    {
#pragma warning disable 649 // The native library writes it.
        private readonly tickwire_change raw;
#pragma warning restore 649

        /// <summary>Which one.</summary>
        public Entity Entity => new Entity(raw.entity);

        /// <summary>What has happened to it.</summary>
        public ChangeKind Kind => (ChangeKind)raw.change;
    }

    /// <summary>The entities that a client sees. Each is always in a state that it had on the server.</summary>
    public sealed unsafe class Replica : IDisposable
    {
        private readonly ReplicaHandle handle;
        private readonly Type[] types;

        /// <summary>An empty one.</summary>
        public Replica(Schema schema)
        {
            types = schema.Types;
            tickwire_replica_create(schema.Handle, out handle).Check();
        }

        /// <summary>The entity that this client sees from, or the default.</summary>
        public Entity Avatar => new Entity(Info.avatar);

        /// <summary>The number of the last input that is in the avatar's newest state. To predict, apply the later ones to that.</summary>
        public uint? LastInput => Info.last_input is var number && number >= 0 ? (uint)number : (uint?)null;

        /// <summary>The moment on the server's clock that is being drawn.</summary>
        public TimeSpan RenderTime => Span(Info.render_time_us);

        /// <summary>How far that is behind the server.</summary>
        public TimeSpan Delay => Span(Info.delay_us);

        /// <summary>How many entities it has.</summary>
        public int InView => (int)Info.in_view;

        private tickwire_replica_info Info
        {
            get
            {
                var info = new tickwire_replica_info { size = (nuint)sizeof(tickwire_replica_info) };
                tickwire_replica_get_info(handle, &info).Check();
                return info;
            }
        }

        /// <summary>Pass it all of a client's events. What it returns is valid until the next. If it throws, close the connection.</summary>
        public ReadOnlySpan<Change> OnEvent(HostEvent polled)
        {
            tickwire_event raw = polled.Raw;
            tickwire_change* changes;
            nuint count;
            tickwire_replica_on_event(handle, &raw, &changes, &count).Check();
            return new ReadOnlySpan<Change>(changes, (int)count);
        }

        /// <summary>Moves the render time on. Call it in each frame after the events, with <see cref="Client.ServerClock"/>.</summary>
        public void Advance(TimeSpan serverClock) => tickwire_replica_advance(handle, Micros(serverClock)).Check();

        /// <summary>An entity's newest state. False if it is not in view, or is of another kind.</summary>
        public bool TryGet<T>(Entity entity, out T state) where T : unmanaged
        {
            T read = default;
            bool isFound = Is<T>(entity) && tickwire_replica_get(handle, entity.Bits, &read, (nuint)sizeof(T)).Unless(Status.NoSuchEntity);
            state = read;
            return isFound;
        }

        /// <summary>The same at the render time.</summary>
        public bool TryInterpolate<T>(Entity entity, out T state) where T : unmanaged
        {
            T read = default;
            bool isFound = Is<T>(entity) && tickwire_replica_interpolated(handle, entity.Bits, &read, (nuint)sizeof(T)).Unless(Status.NoSuchEntity);
            state = read;
            return isFound;
        }

        /// <summary>Whether an entity is in view, and of this kind.</summary>
        public bool Is<T>(Entity entity) where T : unmanaged => Find(entity, out tickwire_entity_info info) && types[info.kind] == typeof(T);

        /// <summary>Whether an entity is this client's avatar, or belongs to it.</summary>
        public bool Owns(Entity entity) => Find(entity, out tickwire_entity_info info) && info.is_owned != 0;

        /// <inheritdoc/>
        public void Dispose() => handle.Dispose();

        private bool Find(Entity entity, out tickwire_entity_info info)
        {
            var found = new tickwire_entity_info { size = (nuint)sizeof(tickwire_entity_info) };
            bool isFound = tickwire_replica_get_entity_info(handle, entity.Bits, &found).Unless(Status.NoSuchEntity);
            info = found;
            return isFound;
        }
    }
}
