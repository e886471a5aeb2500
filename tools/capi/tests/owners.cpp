// The C++ header, on both ends of a simulated link. AddressSanitizer sees what an owner frees twice, or never.

#include <tickwire.hpp>

#include "expect.h"

namespace {

enum class Stance : uint8_t { standing, prone };

struct Order {
    uint16_t number;
    int8_t drift;
    Stance stance;
    float goal[2];

    void pack(tickwire::Bits &bits) {
        bits.varint(number);
        bits.varint(drift);
        bits.integer(stance, 0, 1);
        bits.floats(goal, 2, 0, 64, 0.5f);
    }
};

struct Unit {
    float position[2];
    bool is_prone;
    int16_t drift;
};

void a_number_that_is_too_wide_for_its_member_is_malformed() {
    uint8_t bytes[16];
    uint32_t wide = 70000;
    uint16_t narrow = 0;
    size_t len = 0;
    auto writer = tickwire::Bits::writer(bytes, sizeof bytes);
    writer.varint(wide);
    OK(writer.finish(&len).code);
    auto reader = tickwire::Bits::reader(bytes, len);
    reader.varint(narrow);
    EXPECT(reader.finish().code == TICKWIRE_ERROR_MALFORMED);
}

struct Server {
    tickwire::Host host;
    tickwire::World world;
    tickwire::Replicator replicator;
    tickwire::Entity avatar = TICKWIRE_NO_ENTITY;

    void tick(tickwire::Kind<Unit> kind) {
        tickwire::Events<8> events;
        OK(host.poll(events).code);
        for (const tickwire::Event &event : events) {
            OK(replicator.on_event(event).code);
            if (event.kind == TICKWIRE_EVENT_CONNECTED) {
                OK(world.spawn(kind, Unit{}, avatar).code);
                OK(replicator.set_avatar(event.connection, avatar).code);
            } else if (event.kind == TICKWIRE_EVENT_DISCONNECTED) {
                OK(world.despawn(replicator.remove(event.connection)).code);
            } else if (const auto order = tickwire::unpack<Order>(event)) {
                OK(world.set(avatar, Unit{{order->goal[0], order->goal[1]}, order->stance == Stance::prone, order->drift}).code);
                OK(replicator.set_input(event.connection, order->number).code);
            }
        }
        OK(world.commit(host.clock()).code);
        OK(replicator.send(world, host).code);
        OK(host.flush().code);
    }
};

void an_order_comes_back_as_a_state() {
    using tickwire::Field;
    tickwire::Schema schema;
    tickwire::Kind<Unit> unit, other;
    tickwire::Config config;
    tickwire::Simulator simulator;
    tickwire::Host dialled;
    tickwire::Replica replica;
    Server server;
    const auto credentials = tickwire::Credentials::trusting_anyone();
    OK(schema.add(other, "Other", {}).code);
    OK(schema.add(unit, "Unit", {Field::floats("position", offsetof(Unit, position), 2, 0, 64, 0.5).position(),
                                 Field::boolean("is_prone", offsetof(Unit, is_prone)),
                                 Field::integer<int16_t>("drift", offsetof(Unit, drift)).owner_only()}).code);
    EXPECT(!dialled.flush() && dialled.flush().message()[0] && !dialled.stats(0));
    OK(config.set("max_connections", "2").code);
    OK(tickwire_simulator_create(1, simulator.out()));
    OK(tickwire_simulator_server(simulator, "192.0.2.1:1", config, server.host.out()));
    OK(tickwire_simulator_client(simulator, "192.0.2.2:1", "192.0.2.1:1", &credentials, config, dialled.out()));
    EXPECT(server.world.create(schema) && server.replicator.create(server.world) && replica.create(schema));
    tickwire::Host client;
    client = tickwire::Host(std::move(dialled));

    tickwire::Connection connection = TICKWIRE_NO_CONNECTION;
    for (int tick = 0; tick < 60; tick++) {
        tickwire::Events<> events;
        tickwire::Replica::Changes changes;
        OK(tickwire_simulator_advance(simulator, 33333));
        server.tick(unit);
        OK(client.poll(events).code);
        for (const tickwire::Event &event : events) {
            OK(replica.on_event(event, changes).code);
            if (event.kind == TICKWIRE_EVENT_CONNECTED) {
                connection = event.connection;
                OK(client.send_packed(connection, TICKWIRE_RELIABLE, 0, Order{300, -9, Stance::prone, {3, 4.5f}}).code);
            }
        }
        replica.advance(client.server_clock(connection));
    }
    const auto drawn = replica.interpolated(unit, server.avatar);
    EXPECT(drawn && drawn->position[1] == 4.5f && drawn->is_prone && drawn->drift == -9 && replica.info().last_input == 300);
    EXPECT(!replica.get(other, server.avatar) && server.world.rewind(unit, server.avatar, server.host.clock()));
    EXPECT(client.stats(connection)->received.packets > 0 && client.close(connection) && client.flush());
    OK(tickwire_simulator_advance(simulator, 100000));
    server.tick(unit);
    EXPECT(!server.world.rewind(unit, server.avatar, server.host.clock()));
}

} // namespace

int main() {
    a_number_that_is_too_wide_for_its_member_is_malformed();
    an_order_comes_back_as_a_state();
}
