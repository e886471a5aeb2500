using System;
using System.Runtime.InteropServices;
using System.Text;

namespace Tickwire
{
    internal static unsafe partial class Native
    {
#if UNITY_IOS && !UNITY_EDITOR
        private const string Library = "__Internal";
#else
        private const string Library = "tickwire";
#endif

        public static void Check(this Status status)
        {
            if (status != Status.Ok)
            {
                throw new TickwireException(status, Text(tickwire_last_error()));
            }
        }

        /// <summary>False for the one error that is to be expected.</summary>
        public static bool Unless(this Status status, Status expected)
        {
            (status == expected ? Status.Ok : status).Check();
            return status == Status.Ok;
        }

        public static string Text(byte* text) => Marshal.PtrToStringUTF8((IntPtr)text) ?? "";

        /// <summary>With its terminator. Null stays null.</summary>
        public static byte[]? Utf8(string? text) => text switch
        {
            null => null,
            _ when text.Contains('\0') => throw new ArgumentException("the text has a null character in it"),
            _ => Encoding.UTF8.GetBytes(text + "\0"),
        };

        public delegate Status TextWriter(byte* buffer, nuint capacity);

        public static string ReadText(TextWriter write)
        {
            byte* buffer = stackalloc byte[(int)TICKWIRE_TOKEN_CAPACITY];
            write(buffer, TICKWIRE_TOKEN_CAPACITY).Check();
            return Text(buffer);
        }

        public delegate Status BytesWriter(byte* buffer, nuint capacity, nuint* len);

        public static byte[] ReadBytes(BytesWriter write)
        {
            for (nuint len = 4096; ;)
            {
                var bytes = new byte[len];
                fixed (byte* buffer = bytes)
                {
                    if (write(buffer, (nuint)bytes.Length, &len).Unless(Status.TooLarge))
                    {
                        return bytes.AsSpan(0, (int)len).ToArray();
                    }
                }
            }
        }

        /// <summary>With <paramref name="required"/>, there must be that many.</summary>
        public static uint FloatsIn<T>(int required = 0) where T : unmanaged =>
            sizeof(T) % 4 == 0 && (required == 0 || sizeof(T) == 4 * required) && (typeof(T) == typeof(float) || !typeof(T).IsPrimitive)
                ? (uint)sizeof(T) / 4
                : throw new ArgumentException($"{typeof(T)} is not made of the right number of floats");

        public static byte Flag(bool value) => value ? (byte)1 : (byte)0;

        public static ulong Micros(TimeSpan span) => (ulong)Math.Max(span.Ticks / 10, 0);

        public static TimeSpan Span(ulong micros) => TimeSpan.FromTicks((long)micros * 10);
    }

    internal abstract class Handle : SafeHandle
    {
        protected Handle() : base(IntPtr.Zero, true) { }

        public override bool IsInvalid => handle == IntPtr.Zero;

        public void Adopt(IntPtr pointer) => SetHandle(pointer);

        protected abstract void Destroy();

        protected override bool ReleaseHandle()
        {
            Destroy();
            return true;
        }
    }

    /// <summary>IL2CPP and Mono compile a way from C into each method that has an attribute of this name.</summary>
    [AttributeUsage(AttributeTargets.Method)]
    internal sealed class MonoPInvokeCallbackAttribute : Attribute
    {
        public MonoPInvokeCallbackAttribute(Type type) => Type = type;

        public Type Type { get; }
    }

    /// <summary>A call has failed.</summary>
    public sealed class TickwireException : Exception
    {
        internal TickwireException(Status status, string message) : base(message) => Status = status;

        /// <summary>The kind of failure.</summary>
        public Status Status { get; }
    }
}
