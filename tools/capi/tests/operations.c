// What a dedicated server needs, on real sockets: metrics, Agones, handlers on the shards, and a hot restart between processes.
//
// usage: operations SOCKET_PATH

#define _GNU_SOURCE
#include <arpa/inet.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "expect.h"

static const tickwire_credentials anyone = {.size = sizeof anyone, .trust_anyone = 1};
static tickwire_config *config;
static char text[1 << 16];

static struct sockaddr_in loopback(int port) {
    return (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

// Reads until these words have come.
static void await_words(int stream, const char *words) {
    memset(text, 0, sizeof text);
    for (size_t len = 0; !strstr(text, words); len = strlen(text)) {
        EXPECT(read(stream, text + len, sizeof text - len - 1) > 0);
    }
}

static void scrape(const char *address, const char *words) {
    const char request[] = "GET /metrics HTTP/1.0\r\n\r\n";
    const struct sockaddr_in to = loopback(atoi(strchr(address, ':') + 1));
    const int stream = socket(AF_INET, SOCK_STREAM, 0);
    EXPECT(!connect(stream, (const struct sockaddr *)&to, sizeof to) && write(stream, request, sizeof request - 1) > 0);
    await_words(stream, words);
    close(stream);
}

static tickwire_event await_event(tickwire_host *host, uint32_t kind) {
    tickwire_event event = {0};
    for (size_t count = 0; !count || event.kind != kind;) {
        EXPECT(event.kind != TICKWIRE_EVENT_DISCONNECTED);
        OK(tickwire_poll(host, 100000, &event, sizeof event, 1, &count));
    }
    return event;
}

static tickwire_connection dial(const char *address, tickwire_host **client) {
    OK(tickwire_client_connect(address, &anyone, NULL, client));
    return await_event(*client, TICKWIRE_EVENT_CONNECTED).connection;
}

// The server's answer, which is how many messages the connection has sent.
static uintptr_t ask(tickwire_host *client, tickwire_connection server) {
    uintptr_t count;
    OK(tickwire_send(client, server, TICKWIRE_RELIABLE_ORDERED, 0, "?", 1));
    memcpy(&count, await_event(client, TICKWIRE_EVENT_MESSAGE).data, sizeof count);
    return count;
}

typedef struct {
    tickwire_endpoint *metrics;
    tickwire_connection player;
    uintptr_t count;
    bool has_ticked, has_ended;
} Game;

// It keeps the count in the user pointer.
static void answer(void *context, tickwire_host *host, const tickwire_event *event) {
    Game *game = context;
    game->has_ended |= event->kind == TICKWIRE_EVENT_DISCONNECTED;
    if (event->kind == TICKWIRE_EVENT_MESSAGE) {
        game->count = (uintptr_t)event->user + 1;
        OK(tickwire_set_user(host, game->player = event->connection, (void *)game->count));
        OK(tickwire_send(host, event->connection, TICKWIRE_RELIABLE_ORDERED, 0, &game->count, sizeof game->count));
    }
}

static void tick(void *context, tickwire_host *host) { ((Game *)context)->has_ticked = tickwire_flush(host) == TICKWIRE_OK; }

static void handlers_answer_on_their_shards_and_have_metrics(void) {
    Game games[2] = {0};
    const tickwire_handler handler = {sizeof handler, (void *[]){games, games + 1}, 2, answer, tick};
    tickwire_host *server, *client;
    char address[64];
    uint64_t used, capacity;
    size_t len;
    bool is_healthy;
    EXPECT(tickwire_handlers_bind("127.0.0.1:0", config, &handler, &server) == TICKWIRE_ERROR_ARGUMENT && !server);
    OK(tickwire_config_set(config, "shards", "2"));
    OK(tickwire_handlers_bind("127.0.0.1:0", config, &handler, &server));
    OK(tickwire_server_address(server, address, sizeof address));
    const tickwire_connection connection = dial(address, &client);
    EXPECT(ask(client, connection) == 1);
    EXPECT(ask(client, connection) == 2 && tickwire_flush(server) == TICKWIRE_ERROR_ARGUMENT);
    do {
        usleep(100000);
        OK(tickwire_get_level(server, "connections", &used, &capacity));
    } while (used == 0);
    OK(tickwire_is_healthy(server, &is_healthy));
    OK(tickwire_get_metrics(server, (uint8_t *)text, sizeof text, &len));
    EXPECT(used == 1 && capacity == 8 && is_healthy && memmem(text, len, "tickwire_connections 1\n", 23));
    EXPECT(tickwire_get_level(server, "pool", &used, &capacity) != TICKWIRE_OK && strstr(tickwire_last_error(), "small_send_pool"));
    tickwire_host_destroy(client);
    OK(tickwire_handlers_drain(server, 0, 10000, &len));
    tickwire_host_destroy(server);
    EXPECT(games[0].has_ticked && games[0].has_ended != games[1].has_ended);
}

static void agones_hears_that_the_server_is_ready(void) {
    struct sockaddr_in address = loopback(0);
    const int sidecar = socket(AF_INET, SOCK_STREAM, 0);
    EXPECT(!bind(sidecar, (struct sockaddr *)&address, sizeof address) && !listen(sidecar, 8));
    EXPECT(!getsockname(sidecar, (struct sockaddr *)&address, &(socklen_t){sizeof address}));
    const tickwire_agones_options options = {.size = sizeof options, .port = ntohs(address.sin_port)};
    const char reply[] = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}";
    tickwire_host *server;
    tickwire_agones *agones;
    bool has_shut_down;
    OK(tickwire_server_bind("127.0.0.1:0", config, &server));
    OK(tickwire_agones_start(server, &options, &agones));
    while (!strstr(text, "POST /ready")) {
        const int call = accept(sidecar, NULL, NULL);
        await_words(call, "}");
        EXPECT(write(call, reply, sizeof reply - 1) > 0);
        close(call);
    }
    close(sidecar);
    OK(tickwire_agones_has_shut_down(agones, &has_shut_down));
    EXPECT(!has_shut_down);
    tickwire_agones_destroy(agones);
    tickwire_host_destroy(server);
}

static void save(void *context, tickwire_state *state) {
    const Game *game = context;
    int32_t listener;
    OK(tickwire_endpoint_descriptor(game->metrics, &listener));
    OK(tickwire_state_add_descriptor(state, "metrics", listener));
    OK(tickwire_state_set(state, game->player, &game->count, sizeof game->count));
}

static const char *restore(void *context, tickwire_host *host, tickwire_state *state) {
    Game *game = context;
    const uint8_t *bytes;
    size_t len;
    int32_t listener;
    OK(tickwire_state_take_descriptor(state, "metrics", &listener));
    OK(tickwire_serve_on(host, listener, NULL, &game->metrics));
    OK(tickwire_state_next(state, &game->player, &bytes, &len));
    memcpy(&game->count, bytes, len);
    OK(tickwire_set_user(host, game->player, (void *)game->count));
    return NULL;
}

// A whole process. It says on `pipe` where it listens, and ends when it is replaced or its client has gone.
static void serve(const char *path, const char *address, int pipe) {
    Game game = {0};
    const tickwire_game callbacks = {sizeof callbacks, &game, answer, save, restore};
    tickwire_host *server;
    tickwire_restart *restart;
    tickwire_event event;
    char addresses[2][64];
    alarm(100);
    OK(tickwire_restart_start(path, address, config, &callbacks, &server, &restart));
    if (!game.metrics) {
        OK(tickwire_serve_metrics(server, "127.0.0.1:0", &game.metrics));
    }
    OK(tickwire_server_address(server, addresses[0], 64));
    OK(tickwire_endpoint_address(game.metrics, addresses[1], 64));
    EXPECT(write(pipe, addresses, sizeof addresses) > 0);
    for (uint32_t successor = 0; !successor && !game.has_ended;) {
        size_t count;
        OK(tickwire_poll(server, 10000, &event, sizeof event, 1, &count));
        if (count) {
            answer(&game, server, &event);
        }
        OK(tickwire_restart_give_way(restart, &server, 1, &callbacks, &successor));
    }
    tickwire_endpoint_destroy(game.metrics);
    tickwire_restart_destroy(restart);
    tickwire_host_destroy(server);
    _exit(0);
}

static void a_connection_and_a_listener_pass_to_another_process(const char *path) {
    char addresses[2][64] = {"127.0.0.1:0"};
    tickwire_host *client = NULL;
    tickwire_connection server = TICKWIRE_NO_CONNECTION;
    int ends[2], status;
    EXPECT(!pipe(ends));
    for (uintptr_t round = 1; round <= 3; round++) {
        if (!fork()) {
            serve(path, addresses[0], ends[1]);
        }
        EXPECT(read(ends[0], addresses, sizeof addresses) == sizeof addresses);
        if (round == 1) {
            server = dial(addresses[0], &client);
        } else {
            EXPECT(wait(&status) > 0 && status == 0);
        }
        EXPECT(ask(client, server) == round);
        scrape(addresses[1], "tickwire_healthy 1");
    }
    tickwire_host_destroy(client);
    EXPECT(wait(&status) > 0 && status == 0);
}

int main(int argc, char **argv) {
    EXPECT(argc == 2);
    OK(tickwire_config_create(&config));
    OK(tickwire_config_set(config, "max_connections", "8"));
    // It forks, so it goes before any thread has been started.
    a_connection_and_a_listener_pass_to_another_process(argv[1]);
    agones_hears_that_the_server_is_ready();
    handlers_answer_on_their_shards_and_have_metrics();
    tickwire_config_destroy(config);
    return 0;
}
