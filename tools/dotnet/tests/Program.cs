// usage: Tests ECHO_SERVER LOSSY_ECHO_SERVER

using System;

internal static class Program
{
    public static void Expect(bool holds, string what)
    {
        if (!holds)
        {
            throw new InvalidOperationException(what);
        }
    }

    public static void ExpectError<T>(Action action, string words) where T : Exception
    {
        try
        {
            action();
        }
        catch (T error) when (error.Message.Contains(words, StringComparison.Ordinal))
        {
            return;
        }
        Expect(false, $"no error about {words}");
    }

    private static void Main(string[] args)
    {
        Sockets.EveryModeIsEchoed(args[0]);
        Sockets.NothingReliableIsLostOnALossyLink(args[1]);
        Sockets.AClientWithATokenIsApprovedAndRedirected(args[0]);
        Sockets.MistakesThrowAndNameTheirCause();
        Simulated.BitsComeBack();
        Simulated.AWorldIsReplicatedWithoutGarbage();
        Simulated.ATransportCarriesAMessageAndPassesOnAnException();
        Console.WriteLine("all passed");
    }
}
