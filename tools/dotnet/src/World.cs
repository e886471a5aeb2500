using System;
using System.Runtime.InteropServices;
using static Tickwire.Native;

namespace Tickwire
{
    /// <summary>Who sees an entity, beside its owner and its groups.</summary>
    public enum Visibility
    {
        /// <summary>Those near it, in the same instance.</summary>
        Nearby = (int)TICKWIRE_VISIBLE_NEARBY,
        /// <summary>Every client.</summary>
        Always = (int)TICKWIRE_VISIBLE_ALWAYS,
        /// <summary>Nobody.</summary>
        Private = (int)TICKWIRE_VISIBLE_PRIVATE,
    }

    /// <summary>The entities on a server, with their recent history.</summary>
    public sealed unsafe class World : IDisposable
    {
        internal readonly WorldHandle Handle;
        private readonly Type[] types;

        /// <summary>An empty one, in which Y is up. Zero stands for a default: a radius of 50, 65,536 entities, 1,024 of them
        /// in a view, and a history of 32 ticks.</summary>
        public World(Schema schema, float viewRadius = 0, uint maxEntities = 0, uint maxView = 0, uint history = 0)
        {
            var options = new tickwire_world_options
            {
                size = (nuint)sizeof(tickwire_world_options),
                view_radius = viewRadius,
                max_entities = maxEntities,
                max_view = maxView,
                history = history,
            };
            types = schema.Types;
            tickwire_world_create(schema.Handle, &options, out Handle).Check();
        }

        /// <summary>Adds an entity, which those near it see from the next commit on.</summary>
        public Entity Spawn<T>(T state) where T : unmanaged
        {
            ulong entity;
            int kind = Array.IndexOf(types, typeof(T));
            tickwire_world_spawn(Handle, kind >= 0 ? (uint)kind : throw new ArgumentException($"{typeof(T)} is not in the schema"), &state, (nuint)sizeof(T), &entity).Check();
            return new Entity(entity);
        }

        /// <summary>Gives an entity a new state. It costs no bytes if that rounds to the old one.</summary>
        public void Set<T>(Entity entity, T state) where T : unmanaged =>
            tickwire_world_set(Handle, Is<T>(entity) ? entity.Bits : throw new ArgumentException($"the entity is gone, or no {typeof(T)}"), &state, (nuint)sizeof(T)).Check();

        /// <summary>Removes an entity. Returns whether it was there.</summary>
        public bool Despawn(Entity entity) => tickwire_world_despawn(Handle, entity.Bits).Unless(Status.NoSuchEntity);

        /// <summary>Ends a tick, which is what the world was like at this time on the server's <see cref="Host.Clock"/>.</summary>
        public void Commit(TimeSpan time) => tickwire_world_commit(Handle, Micros(time)).Check();

        /// <summary>An entity as it was at a client's render time, for a hit test. False if it is gone, or of another kind.</summary>
        public bool TryRewind<T>(Entity entity, TimeSpan time, out T state) where T : unmanaged
        {
            T read = default;
            bool isFound = Is<T>(entity) && tickwire_world_rewind(Handle, entity.Bits, Micros(time), &read, (nuint)sizeof(T)).Unless(Status.NoSuchEntity);
            state = read;
            return isFound;
        }

        /// <summary>Whether an entity is alive, and of this kind.</summary>
        public bool Is<T>(Entity entity) where T : unmanaged
        {
            uint kind;
            return tickwire_world_kind_of(Handle, entity.Bits, &kind).Unless(Status.NoSuchEntity) && types[kind] == typeof(T);
        }

        /// <summary>How much an entity's updates matter when a link cannot take all: from 1/16 to 16, and 1 at first.</summary>
        public void SetWeight(Entity entity, float weight) => tickwire_world_set_weight(Handle, entity.Bits, weight).Check();

        /// <summary>Chooses who sees an entity.</summary>
        public void SetVisibility(Entity entity, Visibility visibility) => tickwire_world_set_visibility(Handle, entity.Bits, (uint)visibility).Check();

        /// <summary>Moves an entity to an instance, such as one party's copy of a dungeon.</summary>
        public void SetInstance(Entity entity, uint instance) => tickwire_world_set_instance(Handle, entity.Bits, instance).Check();

        /// <summary>Gives an entity to the client that has this avatar, or with the default to nobody.</summary>
        public void SetOwner(Entity entity, Entity avatar) => tickwire_world_set_owner(Handle, entity.Bits, avatar.Bits).Check();

        /// <summary>Puts an entity in a group, or takes it out. A client sees everything that shares a group with its avatar.</summary>
        public void SetGroup(Entity entity, ulong group, bool isMember) => tickwire_world_set_group(Handle, entity.Bits, group, Flag(isMember)).Check();

        /// <inheritdoc/>
        public void Dispose() => Handle.Dispose();
    }

    /// <summary>Sends each client of one host its part of a world.</summary>
    public sealed unsafe class Replicator : IDisposable
    {
        private readonly ReplicatorHandle handle;
        private readonly World world;

        /// <summary>With no clients yet.</summary>
        public Replicator(World world) => tickwire_replicator_create((this.world = world).Handle, out handle).Check();

        /// <summary>Pass it all of the host's events, for their receipts.</summary>
        public void OnEvent(HostEvent polled)
        {
            tickwire_event raw = polled.Raw;
            tickwire_replicator_on_event(handle, &raw).Check();
        }

        /// <summary>Starts sending to a client, which sees what is near this entity, and owns it.</summary>
        public void SetAvatar(Connection client, Entity avatar) => tickwire_replicator_set_avatar(handle, client.Bits, avatar.Bits).Check();

        /// <summary>Says which of a client's inputs was the last to be applied to its avatar.</summary>
        public void SetInput(Connection client, uint number) => tickwire_replicator_set_input(handle, client.Bits, number).Check();

        /// <summary>Forgets a client that has gone. Returns its avatar, for the game to despawn.</summary>
        public Entity Remove(Connection client)
        {
            ulong avatar;
            tickwire_replicator_remove(handle, client.Bits, &avatar).Check();
            return new Entity(avatar);
        }

        /// <summary>Sends every client the world's last commit, as far as its link has room.</summary>
        public void Send(Host host) => tickwire_replicator_send(handle, world.Handle, host.Handle, null, null).Check();

        /// <summary>What another worker's replicator needs to go on with a client.</summary>
        public byte[] SaveClient(Connection client) =>
            ReadBytes((buffer, capacity, len) => tickwire_replicator_save_client(handle, client.Bits, buffer, capacity, len));

        /// <summary>Goes on with a client that has arrived. Its replica stays as it is.</summary>
        public void RestoreClient(Connection client, ReadOnlySpan<byte> saved)
        {
            fixed (byte* data = &MemoryMarshal.GetReference(saved))
            {
                tickwire_replicator_restore_client(handle, world.Handle, client.Bits, data, (nuint)saved.Length).Check();
            }
        }

        /// <inheritdoc/>
        public void Dispose() => handle.Dispose();
    }
}
