using System;

namespace Tickwire
{
    /// <summary>Names one connection, and never a later one. The default names none.</summary>
    public readonly struct Connection : IEquatable<Connection>
    {
        // Zero is a valid id, and the one for none has every bit set.
        private readonly ulong inverted;

        internal Connection(ulong bits) => inverted = ~bits;

        internal ulong Bits => ~inverted;

        /// <summary>A number below <see cref="Host.MaxConnections"/>, for the game's own tables.</summary>
        public int Index => (int)Bits;

        /// <inheritdoc/>
        public bool Equals(Connection other) => inverted == other.inverted;

        /// <inheritdoc/>
        public override bool Equals(object? obj) => obj is Connection other && Equals(other);

        /// <inheritdoc/>
        public override int GetHashCode() => inverted.GetHashCode();

        /// <summary>Whether they name the same connection.</summary>
        public static bool operator ==(Connection left, Connection right) => left.Equals(right);

        /// <summary>Whether they name different ones.</summary>
        public static bool operator !=(Connection left, Connection right) => !left.Equals(right);
    }

    /// <summary>Names an entity, on the server and on its clients alike, and never a later one. The default names none.</summary>
    public readonly struct Entity : IEquatable<Entity>
    {
        /// <summary>The entity with these <see cref="Bits"/>.</summary>
        public Entity(ulong bits) => Bits = bits;

        /// <summary>The id as one number, for a message.</summary>
        public ulong Bits { get; }

        /// <summary>A number that no other living entity has, for the game's own tables.</summary>
        public int Index => (int)Bits;

        /// <inheritdoc/>
        public bool Equals(Entity other) => Bits == other.Bits;

        /// <inheritdoc/>
        public override bool Equals(object? obj) => obj is Entity other && Equals(other);

        /// <inheritdoc/>
        public override int GetHashCode() => Bits.GetHashCode();

        /// <summary>Whether they name the same entity.</summary>
        public static bool operator ==(Entity left, Entity right) => left.Equals(right);

        /// <summary>Whether they name different ones.</summary>
        public static bool operator !=(Entity left, Entity right) => !left.Equals(right);
    }
}
