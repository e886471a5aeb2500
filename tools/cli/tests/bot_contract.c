// Uses every call of tickwire_bot.h against the echo app. The group's name chooses a mistake to make.
#include <tickwire_bot.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MINUTE 60000000

typedef struct {
    char group[32];
    uint64_t number, asked_at;
    tickwire_operation echo, silence;
} Bot;

static void *create(const tickwire_bot_client *client) {
    Bot *bot = calloc(1, sizeof *bot);
    if (!bot) abort();
    snprintf(bot->group, sizeof bot->group, "%s", client->group);
    bot->number = client->number;
    return bot;
}

static void destroy(void *bot) {
    fprintf(stderr, "destroyed %s\n", ((Bot *)bot)->group);
    free(bot);
}

static size_t hello(const tickwire_bot_client *client, uint8_t *buffer, size_t capacity) {
    return (size_t)snprintf((char *)buffer, capacity, "%*s", strcmp(client->group, "hello") ? 1 : 500, "");
}

static void wake(void *state, tickwire_bot_context *cx) {
    Bot *bot = state;
    if (!strcmp(bot->group, "mode")) cx->send(cx, 9, 0, "", 0);
    if (!strcmp(bot->group, "channel")) cx->send(cx, TICKWIRE_RELIABLE, 32, "", 0);
    if (!strcmp(bot->group, "data")) cx->send(cx, TICKWIRE_RELIABLE, 0, NULL, 1);
    if (!strcmp(bot->group, "name")) cx->start(cx, NULL, 1);
    if (!strcmp(bot->group, "answered")) cx->answered(cx, 0);
    static const char large[5000];
    if (!strcmp(bot->group, "size")) cx->send(cx, TICKWIRE_UNRELIABLE, 0, large, sizeof large);
    if (!strcmp(bot->group, "exit")) exit(0);
    if (!bot->asked_at) {
        bot->asked_at = cx->due_us + 1000 + (uint64_t)(1000 * cx->phase);
        cx->wake_at(cx, bot->asked_at);
    } else if (cx->is_measuring && cx->due_us == bot->asked_at) {
        bot->echo = cx->start(cx, "echo", MINUTE);
        bot->silence = cx->start_unreliable(cx, "silence", 1000);
        cx->fail(cx, cx->start(cx, "refusal", MINUTE), "no \x1b[2J");
        if (cx->send(cx, TICKWIRE_RELIABLE_ORDERED, 3, &bot->number, sizeof bot->number)) {
            cx->expect(cx, TICKWIRE_RELIABLE_ORDERED);
        }
    }
}

static void message(void *state, tickwire_bot_context *cx, const tickwire_bot_message *message) {
    const Bot *bot = state;
    if (message->mode != TICKWIRE_RELIABLE_ORDERED || message->channel != 3 || message->size != sizeof bot->number ||
        memcmp(message->data, &bot->number, message->size) || !cx->end(cx, bot->echo) || cx->end(cx, bot->echo)) {
        abort();
    }
    cx->answered(cx, bot->asked_at);
    if (!strcmp(bot->group, "leaver")) cx->leave(cx);
}

static void timed_out(void *state, tickwire_bot_context *cx, tickwire_operation operation) {
    if (operation == ((Bot *)state)->silence) cx->end(cx, cx->start(cx, "noticed", MINUTE));
}

const tickwire_bot *tickwire_bot_main(void) {
    static const tickwire_bot bot = {sizeof bot, create, destroy, hello, wake, message, NULL, timed_out};
    return &bot;
}
