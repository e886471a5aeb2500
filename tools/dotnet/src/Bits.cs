using System;
using System.Runtime.InteropServices;
using static Tickwire.Native;

namespace Tickwire
{
    /// <summary>Writes values or reads them, so that one method of the game's describes a message for both. After an error
    /// the later calls do nothing, so only the finish needs checking. Pass it by <c>ref</c>.</summary>
    public unsafe ref struct Bits
    {
        private readonly ReadOnlySpan<byte> buffer;
        private tickwire_bits stream;

        private Bits(ReadOnlySpan<byte> buffer, bool isReading)
        {
            this.buffer = buffer;
            stream = new tickwire_bits { capacity = (nuint)buffer.Length, is_reading = Native.Flag(isReading) };
        }

        /// <summary>One that writes to a buffer.</summary>
        public static Bits Writer(Span<byte> buffer) => new Bits(buffer, false);

        /// <summary>One that reads a message.</summary>
        public static Bits Reader(ReadOnlySpan<byte> message) => new Bits(message, true);

        /// <summary>One bit.</summary>
        public void Flag(ref bool value)
        {
            long number = value ? 1 : 0;
            Range(ref number, 0, 1);
            value = number != 0;
        }

        /// <summary>An integer in a range, in as many bits as the range needs.</summary>
        public void Range(ref int value, int least, int most)
        {
            long number = value;
            Range(ref number, least, most);
            value = (int)number;
        }

        /// <summary>The same for a wider one.</summary>
        public void Range(ref long value, long least, long most)
        {
            fixed (byte* data = &MemoryMarshal.GetReference(buffer))
            fixed (tickwire_bits* own = &stream)
            fixed (long* number = &value)
            {
                tickwire_bits_int(Over(own, data), number, least, most);
            }
        }

        /// <summary>An integer that is usually small: eight bits for each seven that it needs.</summary>
        public void Varint(ref uint value)
        {
            ulong number = value;
            Varint(ref number);
            value = (uint)number;
            stream.status = number == value ? stream.status : Status.Malformed;
        }

        /// <summary>The same for a wider one.</summary>
        public void Varint(ref ulong value)
        {
            fixed (byte* data = &MemoryMarshal.GetReference(buffer))
            fixed (tickwire_bits* own = &stream)
            fixed (ulong* number = &value)
            {
                tickwire_bits_varint(Over(own, data), number);
            }
        }

        /// <summary>The same for one that has a sign.</summary>
        public void Varint(ref long value)
        {
            fixed (byte* data = &MemoryMarshal.GetReference(buffer))
            fixed (tickwire_bits* own = &stream)
            fixed (long* number = &value)
            {
                tickwire_bits_signed_varint(Over(own, data), number);
            }
        }

        /// <summary>A float, or a struct of floats such as a <c>Vector3</c>, in a range and rounded to about a step.</summary>
        public void Floats<T>(ref T value, float least, float most, float step) where T : unmanaged
        {
            fixed (byte* data = &MemoryMarshal.GetReference(buffer))
            fixed (tickwire_bits* own = &stream)
            fixed (T* floats = &value)
            {
                tickwire_bits_floats(Over(own, data), (float*)floats, FloatsIn<T>(), least, most, step);
            }
        }

        /// <summary>A unit quaternion of four floats, in 4 to 20 bits for each component. It may come back negated.</summary>
        public void Rotation<T>(ref T value, int bits) where T : unmanaged
        {
            FloatsIn<T>(4);
            fixed (byte* data = &MemoryMarshal.GetReference(buffer))
            fixed (tickwire_bits* own = &stream)
            fixed (T* floats = &value)
            {
                tickwire_bits_quaternion(Over(own, data), (float*)floats, (uint)bits);
            }
        }

        /// <summary>Bytes as they are. Pack their length before them unless it is fixed.</summary>
        public void Bytes(Span<byte> bytes)
        {
            fixed (byte* data = &MemoryMarshal.GetReference(buffer), values = bytes)
            fixed (tickwire_bits* own = &stream)
            {
                tickwire_bits_bytes(Over(own, data), values, (nuint)bytes.Length);
            }
        }

        /// <summary>A writer's bytes. It throws if a value was out of its range, or did not fit.</summary>
        public ReadOnlySpan<byte> Finish()
        {
            End(out int len).Check();
            return buffer.Slice(0, len);
        }

        /// <summary>Whether a reader's message was well-formed, and has been read to its end.</summary>
        public bool TryFinish() => End(out _) == Status.Ok;

        /// <summary>The buffer may have moved since the last call.</summary>
        private static tickwire_bits* Over(tickwire_bits* stream, byte* data)
        {
            stream->data = data;
            return stream;
        }

        private Status End(out int len)
        {
            nuint bytes = 0;
            fixed (byte* data = &MemoryMarshal.GetReference(buffer))
            fixed (tickwire_bits* own = &stream)
            {
                Status status = tickwire_bits_finish(Over(own, data), &bytes);
                len = (int)bytes;
                return status;
            }
        }
    }
}
