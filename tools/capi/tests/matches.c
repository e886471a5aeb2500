// A lobby and two players in the simulator: chat, a match with a desync, a save and a replay.
//
// usage: matches FOLDER

#include <string.h>

#include "expect.h"

typedef struct {
    uint32_t total, ticks;
} State;

typedef struct {
    State state;
    // It is not saved, so using it breaks determinism.
    uint32_t unsaved, step_of_unsaved;
} Game;

static void step(void *context, const tickwire_tick *tick) {
    Game *game = context;
    for (uint32_t seat = 0; seat < 2; seat++) {
        game->state.total = game->state.total * 31 + tick->inputs[seat * TICKWIRE_INPUT_SIZE] + (tick->joined >> seat & 1);
    }
    game->state.total += game->unsaved += game->step_of_unsaved;
    game->state.ticks++;
}

static size_t save(void *context, uint8_t *buffer, size_t capacity) {
    if (capacity >= sizeof(State)) {
        memcpy(buffer, context, sizeof(State));
    }
    return sizeof(State);
}

static const char *load(void *context, const uint8_t *data, size_t len) {
    return len == sizeof(State) ? (memcpy(context, data, len), NULL) : "it has the wrong size";
}

static void press(void *context, uint32_t seat, uint8_t *input) { *input = (((Game *)context)->state.ticks + seat) % 16; }

static tickwire_lockstep describe(Game *game) {
    return (tickwire_lockstep){sizeof(tickwire_lockstep), "sums 1", (const uint8_t *)"\3", game, step, save, load, NULL, 4, 30, 2};
}

static void *copy(void *model) { return memcpy(malloc(sizeof(Game)), model, sizeof(Game)); }

static void the_check_finds_state_that_is_not_saved(void) {
    Game model = {0};
    const tickwire_lockstep game = describe(&model);
    OK(tickwire_lockstep_check(&game, copy, free, 2, 100, press));
    model.step_of_unsaved = 1;
    EXPECT(tickwire_lockstep_check(&game, copy, free, 2, 100, press) == TICKWIRE_ERROR_MALFORMED);
}

typedef struct {
    Game game;
    tickwire_host *client;
    tickwire_member *member;
    // The last of each kind.
    tickwire_notice notices[32];
} Player;

static tickwire_simulator *simulator;
static tickwire_host *server;
static tickwire_lobby *lobby;
static Player players[3];

static bool admit(void *context, const tickwire_join_request *request) {
    return strcmp(request->name, context) && !strcmp(request->room, "friday");
}

static void run(int frames) {
    tickwire_event events[64];
    tickwire_notice notice = {.size = sizeof notice};
    for (size_t count; frames--;) {
        OK(tickwire_simulator_advance(simulator, 10000));
        OK(tickwire_poll(server, 0, events, sizeof *events, 64, &count));
        for (size_t index = 0; index < count; index++) {
            OK(tickwire_lobby_on_event(lobby, server, &events[index]));
        }
        OK(tickwire_lobby_update(lobby, server, NULL));
        for (Player *player = players; player < players + 3; player++) {
            OK(tickwire_poll(player->client, 0, events, sizeof *events, 64, &count));
            for (size_t index = 0; index < count; index++) {
                OK(tickwire_member_on_event(player->member, &events[index]));
            }
            OK(tickwire_member_update(player->member, player->client, press, NULL));
            while (tickwire_member_next_notice(player->member, &notice) == TICKWIRE_OK && notice.kind != TICKWIRE_NOTICE_NONE) {
                player->notices[notice.kind] = notice;
            }
        }
    }
}

static void gather(void) {
    const tickwire_credentials anyone = {.size = sizeof anyone, .trust_anyone = 1};
    const tickwire_link link = {.size = sizeof link, .delay_us = 30000, .loss = 0.05};
    const tickwire_room room = {.size = sizeof room, .name = "Friday", .countdown_ms = 1000};
    const char *names[] = {"Ada", "Bo", "Eve"}, *addresses[] = {"192.0.2.2:1", "192.0.2.3:1", "192.0.2.4:1"};
    tickwire_player roster[TICKWIRE_MAX_SEATS];
    size_t count;
    OK(tickwire_simulator_create(1, &simulator));
    OK(tickwire_simulator_server(simulator, "192.0.2.1:1", NULL, &server));
    OK(tickwire_simulator_set_links(simulator, "192.0.2.1:1", &link, &link));
    OK(tickwire_lobby_create(&(tickwire_lobby_options){.size = sizeof(tickwire_lobby_options), admit, "Eve", .max_rooms = 1}, &lobby));
    for (int index = 0; index < 3; index++) {
        const tickwire_lockstep game = describe(&players[index].game);
        OK(tickwire_simulator_client(simulator, addresses[index], "192.0.2.1:1", &anyone, NULL, &players[index].client));
        OK(tickwire_member_create(names[index], &game, &players[index].member));
        OK(tickwire_member_join(players[index].member, &room));
    }
    run(300);
    OK(tickwire_member_say(players[0].member, "bo", "hello"));
    run(100);
    OK(tickwire_member_roster(players[1].member, roster, TICKWIRE_MAX_SEATS, &count));
    const tickwire_notice *whisper = &players[1].notices[TICKWIRE_NOTICE_WHISPER];
    EXPECT(count == 2 && roster[0].is_leader && !strcmp(whisper->name, "Ada") && !strcmp(whisper->text, "hello"));
    EXPECT(players[2].notices[TICKWIRE_NOTICE_REMOVED].refusal == TICKWIRE_REFUSAL_NOT_ALLOWED);
}

// Returns the state that was saved.
static State play(const char *save_path, const char *replay_path) {
    tickwire_member_info info = {.size = sizeof info};
    tickwire_notice notice = {.size = sizeof notice};
    tickwire_save *saved;
    EXPECT(tickwire_member_save(players[0].member, &saved) == TICKWIRE_ERROR_ARGUMENT);
    OK(tickwire_member_set_ready(players[0].member, true));
    OK(tickwire_member_set_ready(players[1].member, true));
    run(400);
    players[1].game.state.total++;
    run(400);
    OK(tickwire_member_get_info(players[0].member, &info));
    OK(tickwire_lobby_next_notice(lobby, &notice));
    EXPECT(info.is_in_match && info.has_ticket && info.tick == players[0].game.state.ticks && info.tick > 150);
    EXPECT(players[0].notices[TICKWIRE_NOTICE_UNDECIDED_DESYNC].tick > 0 && notice.kind == TICKWIRE_NOTICE_STARTED);
    const State state = players[0].game.state;
    OK(tickwire_member_save(players[0].member, &saved));
    OK(tickwire_save_write(saved, save_path));
    tickwire_save_destroy(saved);
    OK(tickwire_member_record(players[0].member, replay_path));
    run(200);
    OK(tickwire_member_finish(players[0].member));
    OK(tickwire_member_finish(players[1].member));
    run(200);
    OK(tickwire_member_stop_recording(players[0].member));
    EXPECT(players[1].notices[TICKWIRE_NOTICE_ENDED].tick == players[0].game.state.ticks);
    EXPECT(!memcmp(&players[0].game, &players[1].game, sizeof(Game)));
    return state;
}

static void the_files_give_the_same_states(State state, const char *save_path, const char *replay_path) {
    Game own = {0};
    const tickwire_lockstep game = describe(&own);
    tickwire_save *saved;
    tickwire_playback *playback;
    uint32_t first;
    EXPECT(tickwire_save_open(replay_path, &saved) == TICKWIRE_ERROR_MALFORMED);
    OK(tickwire_save_open(save_path, &saved));
    OK(tickwire_save_load(saved, &game));
    EXPECT(!memcmp(&own.state, &state, sizeof state));
    OK(tickwire_playback_open(replay_path, &game, &first, NULL, &playback));
    for (bool has_played = true; has_played;) {
        OK(tickwire_playback_step(playback, &has_played));
    }
    EXPECT(!memcmp(&own, &players[0].game, sizeof own));
    OK(tickwire_playback_seek(playback, first));
    EXPECT(own.state.total == state.total);
    tickwire_playback_destroy(playback);
    tickwire_save_destroy(saved);
}

int main(int argc, char **argv) {
    char save_path[1024], replay_path[1024];
    EXPECT(argc == 2);
    snprintf(save_path, sizeof save_path, "%s/match.save", argv[1]);
    snprintf(replay_path, sizeof replay_path, "%s/match.replay", argv[1]);
    the_check_finds_state_that_is_not_saved();
    gather();
    the_files_give_the_same_states(play(save_path, replay_path), save_path, replay_path);
    for (Player *player = players; player < players + 3; player++) {
        tickwire_member_destroy(player->member);
        tickwire_host_destroy(player->client);
    }
    tickwire_lobby_destroy(lobby);
    tickwire_host_destroy(server);
    tickwire_simulator_destroy(simulator);
    return 0;
}
