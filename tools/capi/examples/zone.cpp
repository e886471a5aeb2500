// Joins `tickwire serve --app zone` and runs towards its middle. It draws at 60 frames a second, and steps at 30.
//
// usage: zone [ADDRESS]

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <unordered_map>

#include <tickwire.hpp>

namespace {

struct Walker {
    float position[2];
    float heading;
    uint8_t health, animation;
};

struct Input {
    uint32_t number;
    bool runs;
    uint16_t degrees;

    void pack(tickwire::Bits &bits) {
        bits.varint(number);
        bits.boolean(runs);
        if (runs) {
            bits.integer(degrees, 0, 359);
        }
    }
};

void require(tickwire::Status status) {
    if (!status) {
        std::fprintf(stderr, "error: %s\n", status.message());
        std::exit(EXIT_FAILURE);
    }
}

class Game {
  public:
    explicit Game(const char *address) {
        using tickwire::Field;
        tickwire::Schema schema;
        require(schema.add(walker_, "Walker",
                           {Field::floats("position", offsetof(Walker, position), 2, 0, 4096, 0.01).position(),
                            Field::angle("heading", offsetof(Walker, heading), 360),
                            Field::integer<uint8_t>("health", offsetof(Walker, health), 0, 100),
                            Field::integer<uint8_t>("animation", offsetof(Walker, animation), 0, 7)}));
        require(replica_.create(schema));
        // A shipped game trusts a key, or has a token.
        require(client_.connect(address, tickwire::Credentials::trusting_anyone()));
    }

    // Returns false once the connection has ended.
    bool receive() {
        require(client_.poll(events_));
        for (const tickwire::Event &event : events_) {
            tickwire::Replica::Changes changes;
            require(replica_.on_event(event, changes));
            for (const tickwire_change &change : changes) {
                change.change == TICKWIRE_LEFT ? void(scene_.erase(change.entity)) : void(scene_[change.entity]);
            }
            server_ = event.connection;
            if (event.kind == TICKWIRE_EVENT_DISCONNECTED) {
                return false;
            }
        }
        return true;
    }

    void step() {
        if (const auto own = replica_.get(walker_, replica_.info().avatar)) {
            start_ = start_.value_or(*own);
            const uint16_t degrees = start_->position[0] < 450 ? 0 : 180;
            // An input that finds no room is made up for by the next.
            (void)client_.send_packed(server_, TICKWIRE_UNRELIABLE_SEQUENCED, 0, Input{++inputs_, true, degrees});
            require(client_.flush());
        }
    }

    void draw() {
        replica_.advance(client_.server_clock(server_));
        for (auto &[entity, walker] : scene_) {
            walker = replica_.interpolated(walker_, entity).value_or(walker);
        }
    }

    float distance_run() { return start_ ? std::abs(scene_[replica_.info().avatar].position[0] - start_->position[0]) : 0; }
    size_t in_view() const { return scene_.size(); }

  private:
    tickwire::Host client_;
    tickwire::Connection server_ = TICKWIRE_NO_CONNECTION;
    tickwire::Events<> events_;
    tickwire::Kind<Walker> walker_;
    tickwire::Replica replica_;
    std::unordered_map<tickwire::Entity, Walker> scene_;
    std::optional<Walker> start_;
    uint32_t inputs_ = 0;
};

} // namespace

int main(int argc, char **argv) {
    using Clock = std::chrono::steady_clock;
    constexpr std::chrono::microseconds frame(16667), tick(33333);
    Game game(argc > 1 ? argv[1] : "127.0.0.1:7777");
    for (auto next_frame = Clock::now(), next_tick = next_frame; game.distance_run() < 5; next_frame += frame) {
        std::this_thread::sleep_until(next_frame);
        if (!game.receive()) {
            std::fputs("error: the connection has ended\n", stderr);
            return EXIT_FAILURE;
        }
        // The steps keep their rate, however long a frame takes.
        for (; next_tick <= Clock::now(); next_tick += tick) {
            game.step();
        }
        game.draw();
    }
    std::printf("ran 5 m, and sees %zu walkers\n", game.in_view());
}
