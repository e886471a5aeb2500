using System;
using static Tickwire.Native;

namespace Tickwire
{
    /// <summary>The settings of a server or a client. A host copies them as it starts, and reports a wrong one then.</summary>
    public sealed unsafe class Config : IDisposable
    {
        private static readonly ConfigHandle Defaults = new ConfigHandle();
        private readonly ConfigHandle handle;

        /// <summary>The default settings.</summary>
        public Config() => tickwire_config_create(out handle).Check();

        internal static ConfigHandle HandleOf(Config? config) => config?.handle ?? Defaults;

        /// <summary>Sets one that <c>tickwire config</c> lists, such as "max_connections" to "5000".</summary>
        public Config Set(string name, string value)
        {
            fixed (byte* ownName = Utf8(name), ownValue = Utf8(value))
            {
                return After(tickwire_config_set(handle, ownName, ownValue));
            }
        }

        /// <summary>Reads settings from a TOML file.</summary>
        public Config ReadFile(string path)
        {
            fixed (byte* text = Utf8(path))
            {
                return After(tickwire_config_read_file(handle, text));
            }
        }

        /// <summary>Reads the <c>TICKWIRE_</c> variables that the process was started with.</summary>
        public Config ReadEnvironment() => After(tickwire_config_read_environment(handle));

        /// <summary>Gives a server its identity: the text of a key file.</summary>
        public Config SetServerKey(string key)
        {
            fixed (byte* text = Utf8(key))
            {
                return After(tickwire_config_set_server_key(handle, text));
            }
        }

        /// <summary>Has a server require connect tokens, sealed with this key or with up to three others.</summary>
        public Config AddTokenKey(string key)
        {
            fixed (byte* text = Utf8(key))
            {
                return After(tickwire_config_add_token_key(handle, text));
            }
        }

        /// <summary>Has a server ask about each client, with <see cref="EventKind.Request"/>.</summary>
        public Config RequireApproval() => After(tickwire_config_require_approval(handle, 1));

        /// <summary>Gives a server this many game threads, for <see cref="Server.TakeWorkers"/>.</summary>
        public Config SetWorkers(int workers) => After(tickwire_config_set_workers(handle, (nuint)workers));

        /// <inheritdoc/>
        public void Dispose() => handle.Dispose();

        private Config After(Status status)
        {
            status.Check();
            return this;
        }
    }
}
