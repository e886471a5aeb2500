// Wrong arguments are errors, structs can grow, and tokens, approval, statistics and the log work.

#include <string.h>

#include "expect.h"

#define REFUSED(call) EXPECT((call) == TICKWIRE_ERROR_ARGUMENT)

static void count_warnings(void *context, uint32_t level, const char *message) {
    *(int *)context += level == TICKWIRE_LOG_WARNING && strstr(message, "rmem_max") != NULL;
}

static void note_skipped(void *context, tickwire_connection connection, tickwire_status why) {
    *(tickwire_connection *)context = why == TICKWIRE_ERROR_NOT_CONNECTED ? connection : 0;
}

static tickwire_event await(tickwire_host *host, uint32_t kind) {
    // As a later header might have it.
    struct {
        tickwire_event event;
        uint64_t later;
    } grown = {.later = 1};
    for (int tries = 0; tries < 60 && grown.event.kind != kind; tries++) {
        size_t count;
        OK(tickwire_poll(host, 1000000, &grown.event, sizeof grown, 1, &count));
    }
    EXPECT(grown.event.kind == kind && grown.later == 0);
    return grown.event;
}

static void wrong_arguments(tickwire_host *client, tickwire_connection id) {
    char text[4];
    size_t count;
    tickwire_event event;
    tickwire_host *none;
    const tickwire_delivery no_option = {.size = sizeof no_option, .options = 16}, no_size = {.size = 0};
    const tickwire_credentials no_trust = {.size = sizeof no_trust};
    REFUSED(tickwire_send(NULL, id, 0, 0, "x", 1));
    REFUSED(tickwire_send(client, id, 5, 0, "x", 1));
    REFUSED(tickwire_send(client, id, 0, 256, "x", 1));
    REFUSED(tickwire_send(client, id, 0, 0, NULL, 1));
    REFUSED(tickwire_send_as(client, id, NULL, "x", 1));
    REFUSED(tickwire_send_as(client, id, &no_option, "x", 1));
    REFUSED(tickwire_send_as(client, id, &no_size, "x", 1));
    const tickwire_delivery later = {.size = sizeof later, .reserved = {1}};
    REFUSED(tickwire_send_as(client, id, &later, "x", 1));
    tickwire_config *config;
    OK(tickwire_config_create(&config));
    OK(tickwire_config_set(config, "public_address", "192.0.2.1:7777"));
    OK(tickwire_config_check(config));
    OK(tickwire_config_set(config, "token_key", "file"));
    EXPECT(tickwire_config_check(config) == TICKWIRE_ERROR_CONFIG);
    tickwire_config_destroy(config);
    REFUSED(tickwire_send_with(client, id, &no_option, 1, NULL, NULL));
    REFUSED(tickwire_poll(client, 0, NULL, sizeof event, 1, &count));
    REFUSED(tickwire_poll(client, 0, &event, 1, 1, &count));
    REFUSED(tickwire_poll(client, 0, &event, sizeof event, 1, NULL));
    REFUSED(tickwire_server_accept(client, id));
    REFUSED(tickwire_peer_address(client, id, text, sizeof text));
    REFUSED(tickwire_reason_text(0, text, sizeof text));
    REFUSED(tickwire_client_connect("127.0.0.1:1", &no_trust, NULL, &none));
    EXPECT(none == NULL && strstr(tickwire_last_error(), "exactly one") != NULL);
    EXPECT(tickwire_send(client, TICKWIRE_NO_CONNECTION, 0, 0, "x", 1) == TICKWIRE_ERROR_NOT_CONNECTED);
    EXPECT(tickwire_set_user(client, TICKWIRE_NO_CONNECTION, text) == TICKWIRE_ERROR_NOT_CONNECTED);
    OK(tickwire_close(client, TICKWIRE_NO_CONNECTION, 0));
    tickwire_host_destroy(NULL);
}

// A program that overlooks the error must not get a server that is open, or has another identity.
static void blank_keys(void) {
    tickwire_status (*const setters[])(tickwire_config *, const char *) = {
        tickwire_config_add_token_key, tickwire_config_set_server_key};
    for (size_t index = 0; index < 2; index++) {
        tickwire_config *config;
        OK(tickwire_config_create(&config));
        REFUSED(setters[index](config, ""));
        EXPECT(tickwire_config_check(config) == TICKWIRE_ERROR_CONFIG);
        tickwire_config_destroy(config);
    }
}

// An error names the function where the C API has no setting.
static void c_names(void) {
    char key[TICKWIRE_KEY_CAPACITY];
    tickwire_config *config;
    tickwire_host *none;
    OK(tickwire_generate_token_key(key, sizeof key));
    OK(tickwire_config_create(&config));
    OK(tickwire_config_set(config, "io", "std"));
    EXPECT(tickwire_server_bind("127.0.0.1:0", config, &none) != TICKWIRE_OK && strstr(tickwire_last_error(), "`tickwire_server_polled`"));
    OK(tickwire_config_set(config, "protocol", "raknet"));
    OK(tickwire_config_add_token_key(config, key));
    EXPECT(tickwire_config_check(config) != TICKWIRE_OK && strstr(tickwire_last_error(), "`tickwire_config_add_token_key`"));
    OK(tickwire_config_set(config, "blok", "192.0.2.1"));
    EXPECT(tickwire_config_check(config) != TICKWIRE_OK && strstr(tickwire_last_error(), "`tickwire_server_block`"));
    tickwire_config_destroy(config);
}

static tickwire_host *start_server(const char *token_key) {
    char key[TICKWIRE_KEY_CAPACITY];
    int warnings = 0;
    tickwire_config *config;
    tickwire_host *server;
    OK(tickwire_config_create(&config));
    OK(tickwire_config_set(config, "max_connections", "0"));
    EXPECT(tickwire_config_check(config) == TICKWIRE_ERROR_CONFIG);
    OK(tickwire_config_set(config, "max_connections", "4"));
    OK(tickwire_config_set(config, "pinning", "off"));
    OK(tickwire_config_set(config, "socket_buffer", "1GiB"));
    OK(tickwire_generate_server_key(key, sizeof key));
    OK(tickwire_config_set_server_key(config, key));
    OK(tickwire_config_add_token_key(config, token_key));
    OK(tickwire_config_require_approval(config, true));
    OK(tickwire_set_logger(count_warnings, &warnings));
    OK(tickwire_server_bind("127.0.0.1:0", config, &server));
    OK(tickwire_set_logger(NULL, NULL));
    EXPECT(warnings == 1);
    tickwire_config_destroy(config);
    return server;
}

static void check_figures(tickwire_host *client, tickwire_connection id) {
    // A program that was built on the first header has a shorter struct, and nothing after that is written.
    tickwire_stats stats = {.size = offsetof(tickwire_stats, verdict), .verdict = 99};
    OK(tickwire_get_stats(client, id, &stats));
    EXPECT(stats.verdict == 99 && stats.received.packets > 0);
    stats.size = sizeof stats;
    OK(tickwire_get_stats(client, id, &stats));
    EXPECT(stats.verdict <= TICKWIRE_VERDICT_OVERLOADED && stats.datagram_size >= 548 && stats.min_rtt_us <= stats.latest_rtt_us);
    EXPECT(strcmp(tickwire_verdict_name(TICKWIRE_VERDICT_LINK_FULL), "link_full") == 0);
    EXPECT(strcmp(tickwire_verdict_name(99), "unknown") == 0);

    tickwire_channel_stats channel = {.size = sizeof channel};
    OK(tickwire_get_channel_stats(client, id, 0, &channel));
    EXPECT(channel.received_bytes == 3 && channel.dropped_incoming == 0);
    EXPECT(tickwire_get_channel_stats(client, id, 32, &channel) == TICKWIRE_ERROR_ARGUMENT);

    tickwire_recorder *recorder;
    EXPECT(tickwire_recorder_start(client, id + 1, "/dev/null", &recorder) == TICKWIRE_ERROR_NOT_CONNECTED && !recorder);
    OK(tickwire_recorder_start(client, id, "/dev/null", &recorder));
    OK(tickwire_recorder_write(recorder, "/dev/null"));
    EXPECT(tickwire_recorder_write(recorder, "/dev/full") == TICKWIRE_ERROR_SYSTEM);
    tickwire_recorder_destroy(recorder);
}

// The other server turns the client down once, and then takes it.
static void redirect(tickwire_host *server, tickwire_connection at_server, tickwire_host *client) {
    char address[64], text[128];
    tickwire_config *config;
    tickwire_host *other;
    OK(tickwire_config_create(&config));
    OK(tickwire_config_set(config, "max_connections", "4"));
    OK(tickwire_config_require_approval(config, true));
    OK(tickwire_server_bind("127.0.0.1:0", config, &other));
    tickwire_config_destroy(config);
    OK(tickwire_server_address(other, address, sizeof address));
    const tickwire_credentials entry = {.size = sizeof entry, .trust_anyone = 1, .hello = "gate", .hello_len = 4};
    REFUSED(tickwire_redirect(server, at_server, "nowhere", &entry));
    OK(tickwire_redirect(server, at_server, address, &entry));
    OK(tickwire_flush(server));
    OK(tickwire_close(other, await(other, TICKWIRE_EVENT_REQUEST).connection, 5));
    OK(tickwire_flush(other));
    const tickwire_event failed = await(server, TICKWIRE_EVENT_REDIRECT_FAILED);
    EXPECT(failed.reason == TICKWIRE_REASON_REFUSED && failed.code == 5);
    OK(tickwire_reason_text(TICKWIRE_REASON_UNREACHABLE, text, sizeof text));

    OK(tickwire_redirect(server, at_server, address, &entry));
    OK(tickwire_flush(server));
    OK(tickwire_server_accept(other, await(other, TICKWIRE_EVENT_REQUEST).connection));
    OK(tickwire_flush(other));
    EXPECT(await(server, TICKWIRE_EVENT_DISCONNECTED).reason == TICKWIRE_REASON_REDIRECTED);
    const tickwire_event moved = await(client, TICKWIRE_EVENT_REDIRECTED);
    EXPECT(moved.len == 4 && memcmp(moved.data, "gate", 4) == 0);
    await(other, TICKWIRE_EVENT_CONNECTED);
    tickwire_host_destroy(server);

    OK(tickwire_server_begin_drain(other, 7, 10000));
    const tickwire_event end = await(client, TICKWIRE_EVENT_DISCONNECTED);
    EXPECT(end.reason == TICKWIRE_REASON_CLOSED_BY_PEER && end.code == 7 && end.user == moved.user && end.user);
    tickwire_host_destroy(other);
}

int main(void) {
    char token_key[TICKWIRE_KEY_CAPACITY], public_key[TICKWIRE_KEY_CAPACITY];
    char token[TICKWIRE_TOKEN_CAPACITY], address[64];
    OK(tickwire_generate_token_key(token_key, sizeof token_key));
    tickwire_host *server = start_server(token_key), *client;
    OK(tickwire_server_address(server, address, sizeof address));
    OK(tickwire_server_public_key(server, public_key, sizeof public_key));
    const tickwire_claims claims = {sizeof claims, 42, address, public_key, "red", 3, 600, {0}};
    OK(tickwire_seal_token(token_key, &claims, token, sizeof token));
    const tickwire_credentials credentials = {.size = sizeof credentials, .token = token, .hello = "hi", .hello_len = 2};
    OK(tickwire_client_connect_in_background(address, &credentials, NULL, &client));

    const tickwire_event request = await(server, TICKWIRE_EVENT_REQUEST);
    EXPECT(request.has_tag && request.tag == 42 && request.len == 2 && memcmp(request.user_data, "red", 3) == 0);
    OK(tickwire_server_accept(server, request.connection));
    await(server, TICKWIRE_EVENT_CONNECTED);
    const tickwire_connection id = await(client, TICKWIRE_EVENT_CONNECTED).connection;
    OK(tickwire_set_user(client, id, address));
    wrong_arguments(client, id);
    blank_keys();
    c_names();

    tickwire_connection recipients[] = {request.connection, 12345}, skipped = 0;
    const tickwire_delivery reliable = {.size = sizeof reliable, .mode = TICKWIRE_RELIABLE};
    OK(tickwire_send_to_many(server, recipients, 2, &reliable, "all", 3, note_skipped, &skipped));
    OK(tickwire_flush(server));
    EXPECT(skipped == 12345 && await(client, TICKWIRE_EVENT_MESSAGE).user == address);
    tickwire_stats stats = {.size = sizeof stats};
    uint64_t messages;
    OK(tickwire_get_stats(client, id, &stats));
    OK(tickwire_get_counter(client, "messages_received", &messages));
    EXPECT(stats.received.packets > 0 && stats.suggested_send_rate > 0 && messages == 1);
    check_figures(client, id);

    redirect(server, request.connection, client);
    tickwire_host_destroy(client);
    puts("the contract holds");
}
