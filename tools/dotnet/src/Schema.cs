using System;
using System.Collections.Generic;
using static Tickwire.Native;

namespace Tickwire
{
    /// <summary>Picks a field of a state: <c>(ref Hero hero) =&gt; ref hero.Health</c>.</summary>
    public delegate ref TField Member<T, TField>(ref T state);

    /// <summary>Describes a kind of entity, whose state is the struct <typeparamref name="T"/>. The names, the order and the
    /// ranges must be those of the other end.</summary>
    public sealed unsafe class Kind<T> where T : unmanaged
    {
        internal readonly string Name;
        internal readonly List<(string Name, tickwire_field Raw)> Fields = new List<(string, tickwire_field)>();

        /// <summary>With no fields yet.</summary>
        public Kind(string name) => Name = name;

        /// <summary>One bit.</summary>
        public Kind<T> Flag(string name, Member<T, bool> member) => Add(name, member, TICKWIRE_FIELD_BOOL, 1);

        /// <summary>An integer or an enum. Without a range it is sent at its full width.</summary>
        public Kind<T> Number<TField>(string name, Member<T, TField> member, long least = 0, long most = 0) where TField : unmanaged
        {
            uint encoding = Type.GetTypeCode(typeof(TField)) switch
            {
                TypeCode.SByte or TypeCode.Int16 or TypeCode.Int32 or TypeCode.Int64 => TICKWIRE_FIELD_SIGNED,
                TypeCode.Byte or TypeCode.UInt16 or TypeCode.UInt32 or TypeCode.UInt64 => TICKWIRE_FIELD_UNSIGNED,
                _ => throw new ArgumentException($"{name} is not an integer"),
            };
            return Add(name, member, encoding, (uint)sizeof(TField), least, most);
        }

        /// <summary>A float, or a struct of floats such as a <c>Vector3</c>. It is interpolated in a straight line.</summary>
        public Kind<T> Floats<TField>(string name, Member<T, TField> member, float least, float most, float step) where TField : unmanaged =>
            Add(name, member, TICKWIRE_FIELD_FLOATS, FloatsIn<TField>(), least, most, step);

        /// <summary>The two or three floats that say where the entity is.</summary>
        public Kind<T> Position<TField>(string name, Member<T, TField> member, float least, float most, float step) where TField : unmanaged =>
            Floats(name, member, least, most, step).WithFlag(TICKWIRE_POSITION);

        /// <summary>Radians, in this many steps. It is interpolated the short way round.</summary>
        public Kind<T> Angle(string name, Member<T, float> member, int steps) => Add(name, member, TICKWIRE_FIELD_ANGLE, (uint)steps);

        /// <summary>A unit quaternion of four floats, in this many bits for each component.</summary>
        public Kind<T> Rotation<TField>(string name, Member<T, TField> member, int bits) where TField : unmanaged
        {
            FloatsIn<TField>(4);
            return Add(name, member, TICKWIRE_FIELD_ROTATION, (uint)bits);
        }

        /// <summary>Any value whose set bits are among its first, such as a fixed buffer that <see cref="Bits"/> has written.</summary>
        public Kind<T> Packed<TField>(string name, Member<T, TField> member, int bits) where TField : unmanaged => bits <= 8 * sizeof(TField)
            ? Add(name, member, TICKWIRE_FIELD_PACKED, (uint)bits)
            : throw new ArgumentException($"{name} has fewer than {bits} bits");

        /// <summary>Has only the entity's owner get the field that was added last. The others read zeros.</summary>
        public Kind<T> OwnerOnly() => WithFlag(TICKWIRE_OWNER_ONLY);

        private Kind<T> WithFlag(uint flag)
        {
            (string name, tickwire_field field) = Fields[Fields.Count - 1];
            field.flags |= flag;
            Fields[Fields.Count - 1] = (name, field);
            return this;
        }

        private Kind<T> Add<TField>(string name, Member<T, TField> member, uint encoding, uint count, double least = 0, double most = 0, double step = 0)
            where TField : unmanaged
        {
            T sample = default;
            fixed (TField* field = &member(ref sample))
            {
                var offset = (nuint)((byte*)field - (byte*)&sample);
                Fields.Add((name, new tickwire_field { offset = offset, encoding = encoding, count = count, least = least, most = most, step = step }));
            }
            return this;
        }
    }

    /// <summary>The kinds of entity in a game. The server and its clients must add the same ones, in the same order.</summary>
    public sealed unsafe class Schema : IDisposable
    {
        internal readonly SchemaHandle Handle;
        private readonly List<Type> types = new List<Type>();

        /// <summary>With no kinds yet.</summary>
        public Schema() => tickwire_schema_create(out Handle).Check();

        /// <summary>By their numbers.</summary>
        internal Type[] Types => types.ToArray();

        /// <summary>Adds a kind. Each needs a struct of its own.</summary>
        public Schema Add<T>(Kind<T> kind) where T : unmanaged
        {
            if (types.Contains(typeof(T)))
            {
                throw new ArgumentException($"{typeof(T)} is in the schema twice");
            }
            tickwire_field[] fields = kind.Fields.ConvertAll(field => field.Raw).ToArray();
            var names = new List<byte>(Utf8(kind.Name)!);
            var starts = new List<int>();
            foreach ((string name, _) in kind.Fields)
            {
                starts.Add(names.Count);
                names.AddRange(Utf8(name)!);
            }
            fixed (byte* text = names.ToArray())
            fixed (tickwire_field* first = fields)
            {
                for (int index = 0; index < fields.Length; index++)
                {
                    first[index].name = text + starts[index];
                }
                tickwire_schema_add(Handle, text, (nuint)sizeof(T), first, (nuint)sizeof(tickwire_field), (nuint)fields.Length, null).Check();
            }
            types.Add(typeof(T));
            return this;
        }

        /// <summary>Worlds and replicas have their own copies.</summary>
        public void Dispose() => Handle.Dispose();
    }
}
