using System;
using static Tickwire.Native;

namespace Tickwire
{
    /// <summary>A connection's statistics.</summary>
    public readonly struct Stats
    {
        private readonly tickwire_stats raw;

        internal Stats(in tickwire_stats raw) => this.raw = raw;

        /// <summary>The likeliest cause of its lag.</summary>
        public Verdict Verdict => (Verdict)raw.verdict;

        /// <summary>The smoothed round trip.</summary>
        public TimeSpan RoundTrip => Span(raw.rtt_us);

        /// <summary>How much that varies.</summary>
        public TimeSpan Jitter => Span(raw.jitter_us);

        /// <summary>How long ago the peer's last packet came.</summary>
        public TimeSpan SinceHeard => Span(raw.since_heard_us);

        /// <summary>The share of the packets to the peer that were lost in the last few seconds.</summary>
        public float Loss => raw.loss;

        /// <summary>The same for the packets from the peer.</summary>
        public float InboundLoss => raw.inbound_loss;

        /// <summary>The bytes per second that the path allows.</summary>
        public ulong Bandwidth => raw.bandwidth;

        /// <summary>The bytes that are queued or unacknowledged.</summary>
        public ulong QueuedBytes => raw.queued_bytes;

        /// <summary>Without UDP and IP headers.</summary>
        public ulong SentBytes => raw.sent.bytes;

        /// <summary>Without UDP and IP headers.</summary>
        public ulong ReceivedBytes => raw.received.bytes;

        /// <summary>How many packets to the peer have been lost.</summary>
        public ulong PacketsLost => raw.packets_lost;

        /// <summary>The largest message that goes in one datagram.</summary>
        public int UnsplitSize => (int)raw.unsplit_size;

        /// <summary>In Hz.</summary>
        public int SuggestedSendRate => (int)raw.suggested_send_rate;
    }
}
