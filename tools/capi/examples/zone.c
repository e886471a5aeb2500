// Joins `tickwire serve --app zone` and runs towards its middle.
//
// usage: zone [ADDRESS]

#include <stdio.h>
#include <stdlib.h>

#include <tickwire.h>

#define TICK_US 33333

typedef struct {
    float position[2];
    float heading;
    uint8_t health, animation;
} Walker;

static const tickwire_field fields[] = {
    {.name = "position", offsetof(Walker, position), TICKWIRE_FIELD_FLOATS, 2, .most = 4096, .step = 0.01, TICKWIRE_POSITION},
    {.name = "heading", offsetof(Walker, heading), TICKWIRE_FIELD_ANGLE, .count = 360},
    {.name = "health", offsetof(Walker, health), TICKWIRE_FIELD_UNSIGNED, 1, .most = 100},
    {.name = "animation", offsetof(Walker, animation), TICKWIRE_FIELD_UNSIGNED, 1, .most = 7},
};

static void require(tickwire_status status) {
    if (status != TICKWIRE_OK) {
        fprintf(stderr, "error: %s\n", tickwire_last_error());
        exit(EXIT_FAILURE);
    }
}

// Takes events until a time on the client's clock.
static void receive(tickwire_host *client, tickwire_replica *replica, tickwire_connection *server, uint64_t until) {
    tickwire_event events[64];
    size_t count;
    for (uint64_t now; require(tickwire_clock(client, &now)), now < until;) {
        require(tickwire_poll(client, until - now, events, sizeof *events, 64, &count));
        for (const tickwire_event *event = events; event < events + count; event++) {
            *server = event->connection;
            require(tickwire_replica_on_event(replica, event, NULL, NULL));
            if (event->kind == TICKWIRE_EVENT_DISCONNECTED) {
                fputs("error: the connection has ended\n", stderr);
                exit(EXIT_FAILURE);
            }
        }
    }
}

static void run(tickwire_host *client, tickwire_connection server, uint64_t number, int64_t degrees) {
    uint8_t bytes[16];
    size_t len;
    tickwire_bits bits = tickwire_bits_writer(bytes, sizeof bytes);
    tickwire_bits_varint(&bits, &number);
    tickwire_bits_bool(&bits, &(bool){true});
    tickwire_bits_int(&bits, &degrees, 0, 359);
    require(tickwire_bits_finish(&bits, &len));
    // An input that finds no room is made up for by the next.
    tickwire_send(client, server, TICKWIRE_UNRELIABLE_SEQUENCED, 0, bytes, len);
}

int main(int argc, char **argv) {
    // A shipped game sets server_key or token instead.
    const tickwire_credentials credentials = {.size = sizeof credentials, .trust_anyone = 1};
    tickwire_schema *schema;
    tickwire_replica *replica;
    tickwire_host *client;
    require(tickwire_schema_create(&schema));
    require(tickwire_schema_add(schema, "Walker", sizeof(Walker), fields, sizeof *fields, 4, NULL));
    require(tickwire_replica_create(schema, &replica));
    require(tickwire_client_connect(argc > 1 ? argv[1] : "127.0.0.1:7777", &credentials, NULL, &client));

    tickwire_connection server = TICKWIRE_NO_CONNECTION;
    tickwire_replica_info info = {.size = sizeof info};
    float start = -1, distance = 0;
    for (uint64_t tick = 1; distance < 5; tick++) {
        Walker own;
        receive(client, replica, &server, tick * TICK_US);
        require(tickwire_replica_get_info(replica, &info));
        if (tickwire_replica_get(replica, info.avatar, &own, sizeof own) == TICKWIRE_OK) {
            start = start < 0 ? own.position[0] : start;
            distance = start < 450 ? own.position[0] - start : start - own.position[0];
            run(client, server, tick, start < 450 ? 0 : 180);
        }
    }
    printf("ran 5 m, and sees %u walkers\n", (unsigned)info.in_view);
    tickwire_host_destroy(client);
    tickwire_replica_destroy(replica);
    tickwire_schema_destroy(schema);
    return 0;
}
