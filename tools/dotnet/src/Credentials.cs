using System;
using static Tickwire.Native;

namespace Tickwire
{
    /// <summary>Whom a client trusts, and what it tells the server.</summary>
    public sealed unsafe class Credentials
    {
        private readonly string? serverKey, token;
        private readonly bool trustsAnyone;
        private readonly byte[]? hello;

        private Credentials(string? serverKey, string? token, bool trustsAnyone, byte[]? hello) =>
            (this.serverKey, this.token, this.trustsAnyone, this.hello) = (serverKey, token, trustsAnyone, hello);

        /// <summary>Trusts the server with this public key, which is 64 hex digits.</summary>
        public static Credentials TrustKey(string serverKey) => new Credentials(serverKey, null, false, null);

        /// <summary>Joins with a matchmaker's connect token, which names the server's key.</summary>
        public static Credentials Token(string token) => new Credentials(null, token, false, null);

        /// <summary>Trusts whoever answers, for development.</summary>
        public static Credentials TrustAnyone() => new Credentials(null, null, true, null);

        /// <summary>With up to 128 bytes that the server's game sees first.</summary>
        public Credentials WithHello(ReadOnlySpan<byte> bytes) => new Credentials(serverKey, token, trustsAnyone, bytes.ToArray());

        /// <summary>The call also gets an address as C text.</summary>
        internal Status Use(string address, UserWithAddress call)
        {
            fixed (byte* ownKey = Utf8(serverKey), ownToken = Utf8(token), ownHello = hello, ownAddress = Utf8(address))
            {
                var credentials = new tickwire_credentials
                {
                    size = (nuint)sizeof(tickwire_credentials),
                    server_key = ownKey,
                    token = ownToken,
                    trust_anyone = Flag(trustsAnyone),
                    hello = ownHello,
                    hello_len = (nuint)(hello?.Length ?? 0),
                };
                return call(ownAddress, &credentials);
            }
        }

        internal delegate Status UserWithAddress(byte* address, tickwire_credentials* credentials);
    }

    /// <summary>Keys and connect tokens, as text.</summary>
    public static unsafe class Keys
    {
        /// <summary>A new secret key for a server.</summary>
        public static string GenerateServerKey() => ReadText((buffer, capacity) => tickwire_generate_server_key(buffer, capacity));

        /// <summary>A new secret for a matchmaker to share with its servers.</summary>
        public static string GenerateTokenKey() => ReadText((buffer, capacity) => tickwire_generate_token_key(buffer, capacity));

        /// <summary>The public key that belongs to a server's secret key.</summary>
        public static string PublicKeyOf(string serverKey) => ReadText((buffer, capacity) =>
        {
            fixed (byte* key = Utf8(serverKey))
            {
                return tickwire_public_key_of(key, buffer, capacity);
            }
        });

        /// <summary>A token for one user to join the server with this IP address, port and public key, once.</summary>
        public static string SealToken(string tokenKey, ulong userId, string address, string serverKey, TimeSpan lifetime, byte[]? userData = null) =>
            ReadText((buffer, capacity) =>
            {
                fixed (byte* key = Utf8(tokenKey), ownAddress = Utf8(address), publicKey = Utf8(serverKey), data = userData)
                {
                    var claims = new tickwire_claims
                    {
                        size = (nuint)sizeof(tickwire_claims),
                        user_id = userId,
                        server_address = ownAddress,
                        server_key = publicKey,
                        user_data = data,
                        user_data_len = (nuint)(userData?.Length ?? 0),
                        lifetime_seconds = checked((uint)lifetime.TotalSeconds),
                    };
                    return tickwire_seal_token(key, &claims, buffer, capacity);
                }
            });
    }
}
