// A player of the town, who logs in and then moves twenty times a second.
#include <tickwire_bot.h>

#include <cstdio>
#include <cstring>
#include <deque>
#include <string>

namespace {

constexpr char LOGIN = 1, MOVE = 3;
constexpr uint64_t SECOND = 1'000'000, STEP = SECOND / 20;

struct Move {
    uint16_t number;
    tickwire_operation operation;
};

struct Player {
    explicit Player(uint64_t client) : name("player" + std::to_string(client)) {}

    void wake(tickwire_bot_context *cx) {
        if (session.empty()) {
            login = cx->start(cx, "login", 5 * SECOND);
            send(cx, TICKWIRE_RELIABLE_ORDERED, LOGIN + name);
            return;
        }
        const uint16_t fields[] = {next_move, 500, 500};
        moves.push_back({next_move++, cx->start_unreliable(cx, "move", 2 * SECOND)});
        send(cx, TICKWIRE_UNRELIABLE, MOVE + session + std::string(reinterpret_cast<const char *>(fields), sizeof fields));
        cx->wake_at(cx, cx->due_us + STEP);
    }

    void receive(tickwire_bot_context *cx, const std::string &message) {
        if (message.size() == 7 && message[0] == MOVE) {
            uint16_t newest;
            std::memcpy(&newest, &message[1], sizeof newest);
            // The server names only the newest move that it has, which answers the earlier ones too.
            for (; !moves.empty() && int16_t(newest - moves.front().number) >= 0; moves.pop_front()) {
                cx->end(cx, moves.front().operation);
            }
        } else if (message.size() == 9 && message[0] == LOGIN) {
            cx->end(cx, login);
            session = message.substr(1);
            cx->wake_at(cx, cx->due_us + uint64_t(cx->phase * STEP));
        } else {
            cx->fail(cx, login, "the name is taken");
        }
    }

  private:
    static void send(tickwire_bot_context *cx, uint8_t mode, const std::string &message) {
        cx->send(cx, mode, 0, message.data(), message.size());
    }

    std::string name, session;
    tickwire_operation login = 0;
    uint16_t next_move = 0;
    std::deque<Move> moves;
};

}  // namespace

const tickwire_bot *tickwire_bot_main() {
    static tickwire_bot bot = {};
    bot.size = sizeof bot;
    bot.hello = [](const tickwire_bot_client *, uint8_t *buffer, size_t capacity) -> size_t {
        return std::snprintf(reinterpret_cast<char *>(buffer), capacity, "town/1");
    };
    bot.create = [](const tickwire_bot_client *client) -> void * { return new Player(client->number); };
    bot.destroy = [](void *player) { delete static_cast<Player *>(player); };
    bot.wake = [](void *player, tickwire_bot_context *cx) { static_cast<Player *>(player)->wake(cx); };
    bot.message = [](void *player, tickwire_bot_context *cx, const tickwire_bot_message *message) {
        static_cast<Player *>(player)->receive(cx, {message->data, message->data + message->size});
    };
    return &bot;
}
