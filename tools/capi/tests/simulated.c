// Bit packing, a transport of the game's own, the simulator, workers, replication and a hot restart. It needs no socket.

#include <math.h>
#include <string.h>

#include "expect.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define TICK 33333

static const tickwire_credentials anyone = {.size = sizeof anyone, .trust_anyone = 1};

static tickwire_config *config_with(size_t workers) {
    tickwire_config *config;
    OK(tickwire_config_create(&config));
    OK(tickwire_config_set(config, "max_connections", "4"));
    OK(tickwire_config_set_workers(config, workers));
    return config;
}

typedef struct {
    bool jumps;
    int64_t weapon, drift;
    uint64_t number, raw;
    float aim[2], rotation[4];
    char name[3];
} Input;

static tickwire_status pack(tickwire_bits stream, Input *input, size_t *len) {
    tickwire_bits_bool(&stream, &input->jumps);
    tickwire_bits_int(&stream, &input->weapon, -2, 5);
    tickwire_bits_varint(&stream, &input->number);
    tickwire_bits_signed_varint(&stream, &input->drift);
    tickwire_bits_raw(&stream, &input->raw, 57);
    tickwire_bits_floats(&stream, input->aim, 2, -1, 1, 0.25f);
    tickwire_bits_quaternion(&stream, input->rotation, 10);
    tickwire_bits_bytes(&stream, input->name, sizeof input->name);
    return tickwire_bits_finish(&stream, len);
}

static void bits_come_back_and_the_first_error_stays(void) {
    Input sent = {true, 3, -70, 300, 1ULL << 56, {0.5f, -1}, {0, 0, 0, 1}, "Ada"}, read = {0};
    uint8_t buffer[32];
    size_t len;
    OK(pack(tickwire_bits_writer(buffer, sizeof buffer), &sent, &len));
    EXPECT(len == (1 + 3 + 16 + 16 + 57 + 8 + 32 + 24 + 7) / 8 && buffer[0] == (1 | 5 << 1 | (300 & 15) << 4));
    OK(pack(tickwire_bits_reader(buffer, len), &read, NULL));
    EXPECT(read.jumps && read.weapon == 3 && read.drift == -70 && read.number == 300 && read.raw == sent.raw);
    EXPECT(read.aim[0] == 0.5f && read.aim[1] == -1 && read.rotation[3] > 0.99f && !memcmp(read.name, "Ada", 3));
    for (size_t cut = 0; cut < len; cut++) {
        EXPECT(pack(tickwire_bits_reader(buffer, cut), &read, NULL) == TICKWIRE_ERROR_MALFORMED);
        EXPECT(pack(tickwire_bits_writer(buffer, cut), &sent, NULL) == TICKWIRE_ERROR_TOO_LARGE);
    }
    buffer[len] = 0;
    EXPECT(pack(tickwire_bits_reader(buffer, len + 1), &read, NULL) == TICKWIRE_ERROR_MALFORMED);
    sent.weapon = 6;
    EXPECT(pack(tickwire_bits_writer(buffer, sizeof buffer), &sent, NULL) == TICKWIRE_ERROR_ARGUMENT);

    tickwire_bits stream = tickwire_bits_writer(buffer, 1);
    OK(tickwire_bits_bool(&stream, &sent.jumps));
    tickwire_bits earlier = stream;
    OK(tickwire_bits_bool(&stream, &sent.jumps));
    OK(tickwire_bits_finish(&earlier, &len));
    EXPECT(len == 1 && buffer[0] == 1);
}

typedef struct {
    tickwire_host *host;
    tickwire_transport *transport;
    tickwire_address address;
} End;

static void carry(void *context, const tickwire_address *to, const uint8_t *data, size_t len) {
    End **way = context;
    EXPECT(!memcmp(to, &way[1]->address, sizeof *to));
    OK(tickwire_transport_receive(way[1]->transport, &way[0]->address, data, len));
}

static void count_wake(void *context) { ++*(int *)context; }

// Whether a poll gives an event of this kind.
static bool has_event(tickwire_host *host, uint32_t kind, tickwire_event *event) {
    size_t count;
    OK(tickwire_poll(host, 0, event, sizeof *event, 1, &count));
    return count == 1 && event->kind == kind;
}

static void a_transport_of_the_games_own_carries_a_message(void) {
    End server, client = {.address = {.ip = "any 16 bytes ...", .port = 1}};
    End *up[] = {&client, &server}, *down[] = {&server, &client};
    tickwire_config *config = config_with(1);
    char text[64];
    int wakes = 0, rounds = 0;
    OK(tickwire_address_parse("192.0.2.1:7777", &server.address));
    OK(tickwire_transport_server(&server.address, config, &server.host, &server.transport));
    OK(tickwire_transport_client(&server.address, &anyone, config, &client.host, &client.transport));
    OK(tickwire_transport_on_flush(client.transport, count_wake, &wakes));
    for (tickwire_event event; !has_event(server.host, TICKWIRE_EVENT_MESSAGE, &event); EXPECT(++rounds < 10000000)) {
        if (has_event(client.host, TICKWIRE_EVENT_CONNECTED, &event)) {
            uint64_t timeout;
            // The array was full, so more may be waiting.
            EXPECT(tickwire_next_timeout(client.host, &timeout) == TICKWIRE_OK && timeout == 0);
            OK(tickwire_send(client.host, event.connection, TICKWIRE_RELIABLE, 0, "hello", 5));
        }
        OK(tickwire_transport_transmit(client.transport, carry, up, NULL));
        OK(tickwire_transport_transmit(server.transport, carry, down, NULL));
    }
    OK(tickwire_address_text(&server.address, text, sizeof text));
    EXPECT(wakes > 0 && !strcmp(text, "192.0.2.1:7777"));
    tickwire_host_destroy(client.host);
    for (bool is_finished = false; !is_finished; EXPECT(++rounds < 10000000)) {
        OK(tickwire_transport_transmit(client.transport, carry, up, NULL));
        OK(tickwire_transport_is_finished(client.transport, &is_finished));
    }
    tickwire_host_destroy(server.host);
    tickwire_transport_destroy(client.transport);
    tickwire_transport_destroy(server.transport);
    tickwire_config_destroy(config);
}

typedef struct {
    float position[2];
    uint32_t gold;
} Hero;

static tickwire_schema *schema_up_to(double most) {
    const tickwire_field fields[] = {
        {"position", offsetof(Hero, position), TICKWIRE_FIELD_FLOATS, 2, 0, most, 0.25, TICKWIRE_POSITION, {0}},
        {"gold", offsetof(Hero, gold), TICKWIRE_FIELD_UNSIGNED, 4, 0, 0, 0, TICKWIRE_OWNER_ONLY, {0}},
    };
    tickwire_schema *schema;
    OK(tickwire_schema_create(&schema));
    EXPECT(tickwire_schema_add(schema, "Hero", 11, fields, sizeof *fields, 2, NULL) == TICKWIRE_ERROR_ARGUMENT);
    EXPECT(strstr(tickwire_last_error(), "Hero.gold"));
    OK(tickwire_schema_add(schema, "Hero", sizeof(Hero), fields, sizeof *fields, 2, NULL));
    return schema;
}

// A server whose players are all handed to its second worker.
typedef struct {
    const tickwire_schema *schema;
    tickwire_host *hosts[1 + TICKWIRE_MAX_WORKERS];
    tickwire_world *world;
    tickwire_replicator *replicator;
    tickwire_connection player;
    int messages, late_receipts;
} Game;

static const tickwire_world_options options = {.size = sizeof options, .max_entities = 8, .view_radius = 100};

static void on_event(void *context, tickwire_host *host, const tickwire_event *event) {
    Game *game = context;
    tickwire_entity avatar;
    OK(tickwire_replicator_on_event(game->replicator, event));
    if (event->kind == TICKWIRE_EVENT_CONNECTED) {
        EXPECT(event->has_tag && event->tag == 42);
        const tickwire_delivery receipted = {.size = sizeof receipted, TICKWIRE_RELIABLE, .options = TICKWIRE_WITH_RECEIPT};
        OK(tickwire_set_user(host, event->connection, game));
        OK(tickwire_send_as(host, event->connection, &receipted, "welcome", 7));
        OK(tickwire_hand_over(host, event->connection, 1));
    } else if (event->kind == TICKWIRE_EVENT_DELIVERED && host == game->hosts[0]) {
        EXPECT(!event->user);
        game->late_receipts++;
    } else if (event->kind == TICKWIRE_EVENT_ARRIVED) {
        EXPECT(host == game->hosts[1] && !event->user);
        OK(tickwire_set_user(host, game->player = event->connection, game));
        OK(tickwire_world_spawn(game->world, 0, &(Hero){{5, 5}, 7}, sizeof(Hero), &avatar));
        OK(tickwire_replicator_set_avatar(game->replicator, game->player, avatar));
    } else if (event->kind == TICKWIRE_EVENT_MESSAGE && host == game->hosts[1]) {
        OK(tickwire_replicator_set_input(game->replicator, event->connection, (uint32_t)++game->messages));
    }
}

static void save(void *context, tickwire_state *state) {
    const Game *game = context;
    uint8_t bytes[512];
    size_t len;
    EXPECT(tickwire_flush(game->hosts[0]) == TICKWIRE_ERROR_ARGUMENT);
    EXPECT(tickwire_world_save(game->world, NULL, 0, &len) == TICKWIRE_ERROR_TOO_LARGE && len < sizeof bytes);
    OK(tickwire_world_save(game->world, bytes, len, &len));
    OK(tickwire_state_set(state, TICKWIRE_NO_CONNECTION, bytes, len));
    OK(tickwire_replicator_save_client(game->replicator, game->player, bytes, sizeof bytes, &len));
    OK(tickwire_state_set(state, game->player, bytes, len));
}

static const char *restore(void *context, tickwire_host *host, tickwire_state *state) {
    Game *game = context;
    const uint8_t *bytes;
    size_t len;
    tickwire_event event;
    EXPECT(tickwire_poll(host, 0, &event, sizeof event, 1, &len) == TICKWIRE_ERROR_ARGUMENT);
    EXPECT(tickwire_server_take_workers(host, game->hosts + 1, TICKWIRE_MAX_WORKERS, &len) == TICKWIRE_ERROR_ARGUMENT);
    OK(tickwire_state_server(state, &bytes, &len));
    if (tickwire_world_restore(game->schema, &options, bytes, len, &game->world) != TICKWIRE_OK) {
        return tickwire_last_error();
    }
    OK(tickwire_replicator_create(game->world, &game->replicator));
    OK(tickwire_state_next(state, &game->player, &bytes, &len));
    OK(tickwire_replicator_restore_client(game->replicator, game->world, game->player, bytes, len));
    OK(tickwire_state_next(state, &event.connection, &bytes, &len));
    EXPECT(event.connection == TICKWIRE_NO_CONNECTION);
    return NULL;
}

static float hide(void *context, tickwire_entity avatar, tickwire_entity entity) {
    return avatar != entity && entity == *(const tickwire_entity *)context ? 0.0f : 1.0f;
}

typedef struct {
    tickwire_simulator *simulator;
    Game *game;
    tickwire_host *client;
    tickwire_connection server;
    tickwire_replica *replica;
    tickwire_entity wolf, thief;
    int ticks, sent, entered, left;
} Run;

static void serve(Run *run) {
    Game *game = run->game;
    tickwire_event events[8];
    size_t count;
    uint64_t now;
    for (int worker = 0; worker < 2; worker++) {
        OK(tickwire_poll(game->hosts[worker], 0, events, sizeof *events, COUNT(events), &count));
        for (size_t index = 0; index < count; index++) {
            on_event(game, game->hosts[worker], &events[index]);
        }
    }
    OK(tickwire_world_set(game->world, run->wolf, &(Hero){{0.25f * (float)run->ticks++, 9}, 1}, sizeof(Hero)));
    OK(tickwire_clock(game->hosts[0], &now));
    OK(tickwire_world_commit(game->world, now));
    OK(tickwire_replicator_send(game->replicator, game->world, game->hosts[1], hide, &run->thief));
    OK(tickwire_flush(game->hosts[1]));
}

static void play(Run *run, int ticks, bool sends) {
    tickwire_event events[32];
    const tickwire_change *changes;
    size_t count, change_count;
    uint64_t now;
    while (ticks--) {
        serve(run);
        OK(tickwire_simulator_advance(run->simulator, TICK));
        OK(tickwire_poll(run->client, 0, events, sizeof *events, COUNT(events), &count));
        for (size_t index = 0; index < count; index++) {
            run->server = events[index].connection;
            OK(tickwire_replica_on_event(run->replica, &events[index], &changes, &change_count));
            while (change_count--) {
                run->entered += changes[change_count].change == TICKWIRE_ENTERED;
                run->left += changes[change_count].change == TICKWIRE_LEFT;
            }
        }
        OK(tickwire_server_clock(run->client, run->server, &now));
        OK(tickwire_replica_advance(run->replica, now));
        if (sends) {
            OK(tickwire_send(run->client, run->server, TICKWIRE_RELIABLE_ORDERED, 0, "step", 4));
            run->sent++;
        }
    }
}

static void check_the_replica(const Run *run) {
    tickwire_replica_info info = {.size = sizeof info};
    tickwire_entity_info wolf = {.size = sizeof wolf};
    tickwire_totals totals = {.size = sizeof totals};
    tickwire_budget budget = {.size = sizeof budget};
    Hero own, drawn, rewound;
    size_t count;
    OK(tickwire_replica_get_info(run->replica, &info));
    OK(tickwire_replica_get(run->replica, info.avatar, &own, sizeof own));
    OK(tickwire_replica_get_entity_info(run->replica, run->wolf, &wolf));
    OK(tickwire_replica_interpolated(run->replica, run->wolf, &drawn, sizeof drawn));
    OK(tickwire_world_rewind(run->game->world, run->wolf, info.render_time_us, &rewound, sizeof rewound));
    OK(tickwire_replica_entities(run->replica, NULL, 0, &count));
    OK(tickwire_replica_totals(run->replica, &totals));
    OK(tickwire_get_budget(run->client, run->server, TICKWIRE_UNRELIABLE, 3, &budget));
    EXPECT(count == 2 && info.in_view == 2 && run->entered == 2 && run->left == 0 && totals.updates > 50);
    EXPECT(own.gold == 7 && drawn.gold == 0 && !wolf.is_owned && info.last_input == run->sent);
    EXPECT(fabsf(drawn.position[0] - rewound.position[0]) < 0.3f && info.delay_us > 50000);
    EXPECT(budget.bytes > 0 && budget.unsplit_size > 500 && budget.message_size_limit >= budget.unsplit_size);
    EXPECT(tickwire_replica_get(run->replica, run->thief, &own, sizeof own) == TICKWIRE_ERROR_NO_SUCH_ENTITY);
}

static void join_with_a_token(Run *run, const char *token_key) {
    char server_key[TICKWIRE_KEY_CAPACITY], token[TICKWIRE_TOKEN_CAPACITY];
    const tickwire_link link = {.size = sizeof link, .delay_us = 50000, .loss = 0.05};
    const tickwire_credentials credentials = {.size = sizeof credentials, .token = token};
    const tickwire_claims claims = {.size = sizeof claims, .user_id = 42, .server_address = "192.0.2.1:1",
                                    .server_key = server_key, .lifetime_seconds = 60};
    OK(tickwire_server_public_key(run->game->hosts[0], server_key, sizeof server_key));
    OK(tickwire_simulator_seal_token(run->simulator, token_key, &claims, token, sizeof token));
    OK(tickwire_simulator_set_links(run->simulator, "192.0.2.2:1", &link, &link));
    OK(tickwire_simulator_client(run->simulator, "192.0.2.2:1", "192.0.2.1:1", &credentials, NULL, &run->client));
    OK(tickwire_replica_create(run->game->schema, &run->replica));
}

static tickwire_status restart(Run *run, Game *next, const tickwire_config *config) {
    const tickwire_game old = {sizeof old, run->game, on_event, save, restore};
    const tickwire_game new = {sizeof new, next, on_event, save, restore};
    return tickwire_simulator_hot_restart(run->simulator, run->game->hosts, 2, &old, config, &new, next->hosts);
}

static void destroy(Game *game) {
    tickwire_host_destroy(game->hosts[1]);
    tickwire_host_destroy(game->hosts[0]);
    tickwire_replicator_destroy(game->replicator);
    tickwire_world_destroy(game->world);
}

static void a_world_is_replicated_through_a_hand_over_a_hot_restart_and_a_new_address(void) {
    tickwire_schema *schema = schema_up_to(100), *other = schema_up_to(200);
    tickwire_config *config = config_with(2);
    Game first = {.schema = schema}, refusing = {.schema = other}, second = {.schema = schema};
    Run run = {.game = &first};
    char token_key[TICKWIRE_KEY_CAPACITY];
    size_t count;
    OK(tickwire_generate_token_key(token_key, sizeof token_key));
    OK(tickwire_config_add_token_key(config, token_key));
    OK(tickwire_simulator_create(1, &run.simulator));
    OK(tickwire_simulator_server(run.simulator, "192.0.2.1:1", config, first.hosts));
    OK(tickwire_server_take_workers(first.hosts[0], first.hosts + 1, TICKWIRE_MAX_WORKERS, &count));
    OK(tickwire_world_create(schema, &options, &first.world));
    OK(tickwire_replicator_create(first.world, &first.replicator));
    OK(tickwire_world_spawn(first.world, 0, &(Hero){{0, 0}, 0}, sizeof(Hero), &run.wolf));
    OK(tickwire_world_spawn(first.world, 0, &(Hero){{0, 0}, 0}, sizeof(Hero), &run.thief));
    join_with_a_token(&run, token_key);
    play(&run, 60, false);
    play(&run, 30, true);
    EXPECT(first.late_receipts == 1);

    EXPECT(restart(&run, &refusing, config) != TICKWIRE_OK && strstr(tickwire_last_error(), "Hero.position"));
    play(&run, 30, true);
    OK(restart(&run, &second, config));
    OK(tickwire_server_take_workers(second.hosts[0], second.hosts + 1, TICKWIRE_MAX_WORKERS, &count));
    second.messages = first.messages;
    run.game = &second;
    destroy(&first);
    OK(tickwire_simulator_rebind(run.simulator, "192.0.2.2:1", "192.0.2.3:9"));
    play(&run, 30, true);
    play(&run, 60, false);
    check_the_replica(&run);

    OK(tickwire_world_set_visibility(second.world, run.wolf, TICKWIRE_VISIBLE_PRIVATE));
    play(&run, 30, false);
    EXPECT(run.left == 1);
    destroy(&second);
    tickwire_host_destroy(run.client);
    tickwire_replica_destroy(run.replica);
    tickwire_simulator_destroy(run.simulator);
    tickwire_config_destroy(config);
    tickwire_schema_destroy(schema);
    tickwire_schema_destroy(other);
}

int main(void) {
    bits_come_back_and_the_first_error_stays();
    a_transport_of_the_games_own_carries_a_message();
    a_world_is_replicated_through_a_hand_over_a_hot_restart_and_a_new_address();
    return 0;
}
