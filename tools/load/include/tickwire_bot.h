// A bot for `tickwire load --bot`, in C11 or C++17. It needs this header and no library:
//
//     c++ -shared -fPIC player.cpp -o player.so
//     tickwire load 127.0.0.1:7777 --bot ./player.so
//
// Threads    Every call comes from one thread. None may block, since all bots share it.
// Ownership  A pointer that is passed either way is good only until the call returns.
// Errors     A wrong argument ends the test with a message. No exception may leave a callback.
// Times      Microseconds from the start of the first stage.
// Growth     Later versions only append fields. Set tickwire_bot's `size` to its sizeof, and zero the rest.

#ifndef TICKWIRE_BOT_H
#define TICKWIRE_BOT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The modes, as in tickwire.h.
#define TICKWIRE_UNRELIABLE 0
#define TICKWIRE_UNRELIABLE_SEQUENCED 1
#define TICKWIRE_RELIABLE 2
#define TICKWIRE_RELIABLE_ORDERED 3
#define TICKWIRE_RELIABLE_SEQUENCED 4

#ifdef __cplusplus
extern "C" {
#endif

// Something that a bot has started, such as one login. It is never 0.
typedef uint64_t tickwire_operation;

// A client that is about to connect.
typedef struct tickwire_bot_client {
    // It is unique across all generators of the test.
    uint64_t number;
    // For random numbers. It differs for each connection, and follows from --seed.
    uint64_t seed;
    const char *group;
} tickwire_bot_client;

typedef struct tickwire_bot_message {
    const uint8_t *data;
    size_t size;
    uint8_t mode;
    uint8_t channel;
} tickwire_bot_message;

// What a bot acts through, as in `cx->leave(cx)`.
typedef struct tickwire_bot_context tickwire_bot_context;
struct tickwire_bot_context {
    // When this call should have happened: the time asked for, or when the message arrived. Schedule from
    // it, so that a delay in the generator or in the server shows in the latency.
    uint64_t due_us;
    // A number from 0 to 1, evenly distributed over the clients, for staggering their schedules.
    double phase;
    // False once the session or the last stage is over. An operation that starts then is not counted.
    bool is_measuring;
    void *internal;

    // Schedules a call of `wake`, replacing any that was scheduled before.
    void (*wake_at)(tickwire_bot_context *cx, uint64_t time_us);
    // Returns false if the connection is full or gone. It is sent unchanged, also on RakNet.
    bool (*send)(tickwire_bot_context *cx, uint8_t mode, uint8_t channel, const void *data, size_t size);

    // Starts an operation at `due_us`. The report gives each name its own latency, failures and timeline.
    tickwire_operation (*start)(tickwire_bot_context *cx, const char *name, uint64_t timeout_us);
    // The same for a request that the network may lose, such as a movement. A timeout then has no latency,
    // and without a threshold the test fails only if most of them do.
    tickwire_operation (*start_unreliable)(tickwire_bot_context *cx, const char *name, uint64_t timeout_us);
    // Ends an operation well. Returns false if it has ended before, or is past its timeout.
    bool (*end)(tickwire_bot_context *cx, tickwire_operation operation);
    // Fails an operation, unless it has ended. The report counts each reason, so keep them few.
    void (*fail)(tickwire_bot_context *cx, tickwire_operation operation, const char *reason);

    // For the report's figures of all messages, which operations do not need. `expect` says that one more
    // message should come in this mode. `answered`, called from `message`, says that this is one, and that
    // it was asked for at that time. Any other message counts as unsolicited.
    void (*expect)(tickwire_bot_context *cx, uint8_t mode);
    void (*answered)(tickwire_bot_context *cx, uint64_t asked_at_us);

    // Ends the session. The client connects again if the stage still wants it.
    void (*leave)(tickwire_bot_context *cx);
};

// The bot's own functions. `create` and `wake` are required, and the others may be null.
typedef struct tickwire_bot {
    size_t size;
    // Makes the state of one connection, which the others get as `bot`.
    void *(*create)(const tickwire_bot_client *client);
    void (*destroy)(void *bot);
    // Writes what the server sees before it accepts the connection, and returns its size. It is called
    // before `create`.
    size_t (*hello)(const tickwire_bot_client *client, uint8_t *buffer, size_t capacity);
    // Called once the client is connected and the test has begun, and then at each time that it asks for.
    void (*wake)(void *bot, tickwire_bot_context *cx);
    void (*message)(void *bot, tickwire_bot_context *cx, const tickwire_bot_message *message);
    // A message that came before the first stage, such as the welcome to a client that connects beforehand.
    void (*early_message)(void *bot, const tickwire_bot_message *message);
    // An operation has reached its timeout, and has been counted as failed.
    void (*timed_out)(void *bot, tickwire_bot_context *cx, tickwire_operation operation);
} tickwire_bot;

// The bot's library defines this. It is called once, and what it returns must stay valid.
__attribute__((visibility("default"))) const tickwire_bot *tickwire_bot_main(void);

#ifdef __cplusplus
}
#endif

#endif
