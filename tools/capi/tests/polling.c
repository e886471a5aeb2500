// One poll gives all that fits, and a user pointer is in every event after the connected one.

#include <string.h>

#include "expect.h"

enum { PLAYERS = 20, ROOM = 64 };

static tickwire_host *server, *clients[PLAYERS];
static tickwire_connection ids[PLAYERS];
static tickwire_event events[ROOM];
static char names[PLAYERS][16];

static size_t take(size_t capacity) {
    size_t count;
    OK(tickwire_poll(server, 0, events, sizeof *events, capacity, &count));
    return count;
}

// Waits for one event of a client.
static tickwire_event await(size_t player, uint32_t kind) {
    tickwire_event event = {0};
    for (int tries = 0; tries < 60 && event.kind != kind; tries++) {
        size_t count;
        OK(tickwire_poll(clients[player], 1000000, &event, sizeof event, 1, &count));
    }
    EXPECT(event.kind == kind);
    return event;
}

// The server's game is not polled meanwhile, and has the message waiting when this returns.
static void say_name(size_t player) {
    const tickwire_delivery with_receipt = {
        .size = sizeof with_receipt, .mode = TICKWIRE_RELIABLE, .options = TICKWIRE_WITH_RECEIPT};
    OK(tickwire_send_as(clients[player], ids[player], &with_receipt, names[player], sizeof *names));
    await(player, TICKWIRE_EVENT_DELIVERED);
}

static void expect_names(size_t count) {
    for (size_t index = 0; index < count; index++) {
        EXPECT(events[index].kind == TICKWIRE_EVENT_MESSAGE && events[index].user != NULL);
        EXPECT(events[index].len == sizeof *names && strcmp(events[index].user, (const char *)events[index].data) == 0);
    }
}

static void log_in(size_t player, const char *address, const tickwire_config *config) {
    snprintf(names[player], sizeof *names, "player %u", (unsigned)player % PLAYERS);
    const tickwire_credentials credentials = {
        .size = sizeof credentials, .trust_anyone = 1, .hello = names[player], .hello_len = sizeof *names};
    // One that answered only when it is polled would look like an outage, which is a further event.
    OK(tickwire_client_connect_in_background(address, &credentials, config, &clients[player]));
    ids[player] = await(player, TICKWIRE_EVENT_CONNECTED).connection;
    say_name(player);
}

int main(void) {
    char address[64];
    tickwire_config *config;
    OK(tickwire_config_create(&config));
    OK(tickwire_config_set(config, "max_connections", "32"));
    OK(tickwire_config_set(config, "timeout", "2m"));
    OK(tickwire_server_bind("127.0.0.1:0", config, &server));
    OK(tickwire_server_address(server, address, sizeof address));
    for (size_t player = 0; player < PLAYERS; player++) {
        log_in(player, address, config);
    }
    tickwire_config_destroy(config);

    // Every login comes at once. Their messages wait for the pointers.
    EXPECT(take(ROOM) == PLAYERS);
    for (size_t player = 0; player < PLAYERS; player++) {
        EXPECT(events[player].kind == TICKWIRE_EVENT_CONNECTED);
        EXPECT(strcmp((const char *)events[player].data, names[player]) == 0);
        OK(tickwire_set_user(server, events[player].connection, names[player]));
    }

    // What was held back, and what did not fit, comes together with what is new.
    say_name(0);
    EXPECT(take(3) == 3);
    expect_names(3);
    say_name(1);
    EXPECT(take(ROOM) == PLAYERS - 3 + 2);
    say_name(2);
    expect_names(PLAYERS - 3 + 2);
    EXPECT(take(ROOM) == 1);
    EXPECT(take(ROOM) == 0);

    // A shard runs its own timers, and a polled client has a handshake to repeat.
    const tickwire_credentials anyone = {.size = sizeof anyone, .trust_anyone = 1};
    tickwire_host *polled;
    uint64_t timeout_us;
    OK(tickwire_next_timeout(server, &timeout_us));
    EXPECT(timeout_us == UINT64_MAX);
    OK(tickwire_client_connect(address, &anyone, NULL, &polled));
    OK(tickwire_flush(polled));
    OK(tickwire_next_timeout(polled, &timeout_us));
    EXPECT(timeout_us <= 3000000);
    tickwire_host_destroy(polled);

    for (size_t player = 0; player < PLAYERS; player++) {
        tickwire_host_destroy(clients[player]);
    }
    tickwire_host_destroy(server);
    puts("polls give all that fits");
}
