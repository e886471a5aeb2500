// Tickwire for C++17: owners for the objects of tickwire.h, and the calls that a game makes in every frame.
//
// It needs neither exceptions nor RTTI, which Unreal turns off. Each owner converts to its C pointer, so every
// other function of tickwire.h takes it as it is, and `out()` receives what a C function creates.

#ifndef TICKWIRE_HPP
#define TICKWIRE_HPP

#include <array>
#include <chrono>
#include <initializer_list>
#include <optional>
#include <type_traits>
#include <utility>

#include "tickwire.h"

namespace tickwire {

using Connection = tickwire_connection;
using Entity = tickwire_entity;
using Event = tickwire_event;
using Microseconds = std::chrono::microseconds;

// A negative one, such as the time left of a frame that has overrun, counts as zero.
inline uint64_t count_of(Microseconds span) { return span.count() > 0 ? static_cast<uint64_t>(span.count()) : 0; }

// True for TICKWIRE_OK.
struct [[nodiscard]] Status {
    tickwire_status code;

    explicit operator bool() const { return code == TICKWIRE_OK; }
    // Read it before this thread's next call.
    const char *message() const { return code == TICKWIRE_OK ? "" : tickwire_last_error(); }
};

// One of the structs that begin with their size, with zeros in the rest.
template <class T> T sized() {
    T value{};
    value.size = sizeof value;
    return value;
}

// Items that something else owns.
template <class T> struct View {
    const T *data = nullptr;
    size_t size = 0;

    const T *begin() const { return data; }
    const T *end() const { return data + size; }
};

// It is empty until something has been created in it.
template <class T, void (*Destroy)(T *)> class Owner {
  public:
    Owner() = default;
    explicit Owner(T *pointer) : pointer_(pointer) {}
    Owner(Owner &&other) noexcept : pointer_(std::exchange(other.pointer_, nullptr)) {}
    Owner &operator=(Owner &&other) noexcept {
        Destroy(std::exchange(pointer_, std::exchange(other.pointer_, nullptr)));
        return *this;
    }
    ~Owner() { reset(); }

    operator T *() const { return pointer_; }
    void reset() { Destroy(std::exchange(pointer_, nullptr)); }
    T **out() {
        reset();
        return &pointer_;
    }

  private:
    T *pointer_ = nullptr;
};

using Agones = Owner<tickwire_agones, tickwire_agones_destroy>;
using Endpoint = Owner<tickwire_endpoint, tickwire_endpoint_destroy>;
using Lobby = Owner<tickwire_lobby, tickwire_lobby_destroy>;
using Member = Owner<tickwire_member, tickwire_member_destroy>;
using Playback = Owner<tickwire_playback, tickwire_playback_destroy>;
using Recorder = Owner<tickwire_recorder, tickwire_recorder_destroy>;
using Restart = Owner<tickwire_restart, tickwire_restart_destroy>;
using Save = Owner<tickwire_save, tickwire_save_destroy>;
using Simulator = Owner<tickwire_simulator, tickwire_simulator_destroy>;
using Transport = Owner<tickwire_transport, tickwire_transport_destroy>;

// An empty one stands for the defaults.
struct Config : Owner<tickwire_config, tickwire_config_destroy> {
    Status set(const char *name, const char *value) {
        const Status created{*this ? TICKWIRE_OK : tickwire_config_create(out())};
        return created ? Status{tickwire_config_set(*this, name, value)} : created;
    }
};

// What these point to must last until the call that takes them has returned.
struct Credentials : tickwire_credentials {
    static Credentials trusting(const char *key) { return {{sizeof(tickwire_credentials), key, nullptr, 0, nullptr, 0}}; }
    static Credentials from_token(const char *text) { return {{sizeof(tickwire_credentials), nullptr, text, 0, nullptr, 0}}; }
    // For development.
    static Credentials trusting_anyone() { return {{sizeof(tickwire_credentials), nullptr, nullptr, 1, nullptr, 0}}; }
};

// The events of one poll. They are valid until the next poll of their host.
template <size_t Capacity = 256> class Events {
  public:
    const Event *begin() const { return events_.data(); }
    const Event *end() const { return events_.data() + count_; }
    // More may be waiting then.
    bool is_full() const { return count_ == Capacity; }

  private:
    friend struct Host;
    std::array<Event, Capacity> events_{};
    size_t count_ = 0;
};

struct Host : Owner<tickwire_host, tickwire_host_destroy> {
    using Owner::Owner;

    Status bind(const char *address, const Config &config = {}) { return {tickwire_server_bind(address, config, out())}; }
    Status bind_polled(const char *address, const Config &config = {}) {
        return {tickwire_server_polled(address, config, out())};
    }
    Status connect(const char *address, const Credentials &credentials, const Config &config = {}) {
        return {tickwire_client_connect(address, &credentials, config, out())};
    }
    Status connect_in_background(const char *address, const Credentials &credentials, const Config &config = {}) {
        return {tickwire_client_connect_in_background(address, &credentials, config, out())};
    }

    template <size_t Capacity> Status poll(Events<Capacity> &events, Microseconds timeout = {}) {
        return {tickwire_poll(*this, count_of(timeout), events.events_.data(), sizeof(Event), Capacity, &events.count_)};
    }
    Status send(Connection to, uint32_t mode, uint32_t channel, const void *data, size_t len) {
        return {tickwire_send(*this, to, mode, channel, data, len)};
    }
    // Sends what `value.pack(Bits &)` writes, which is at most 1,400 bytes.
    template <class T> Status send_packed(Connection to, uint32_t mode, uint32_t channel, T value);
    Status flush() { return {tickwire_flush(*this)}; }
    Status close(Connection connection, uint32_t code = 0) { return {tickwire_close(*this, connection, code)}; }

    std::optional<tickwire_stats> stats(Connection connection) const {
        auto stats = sized<tickwire_stats>();
        return tickwire_get_stats(*this, connection, &stats) == TICKWIRE_OK ? std::optional(stats) : std::nullopt;
    }
    Microseconds clock() const {
        uint64_t now = 0;
        tickwire_clock(*this, &now);
        return Microseconds(static_cast<int64_t>(now));
    }
    // Zero while there is no estimate.
    Microseconds server_clock(Connection connection) const {
        uint64_t now = 0;
        tickwire_server_clock(*this, connection, &now);
        return Microseconds(static_cast<int64_t>(now));
    }
};

// Writes or reads, so that one `pack` function of the game's serves both. Only `finish` needs checking.
class Bits {
  public:
    static Bits writer(void *buffer, size_t capacity) { return Bits(tickwire_bits_writer(buffer, capacity)); }
    static Bits reader(const void *data, size_t len) { return Bits(tickwire_bits_reader(data, len)); }

    operator tickwire_bits *() { return &stream_; }
    void boolean(bool &value) { tickwire_bits_bool(*this, &value); }
    // It also takes an enum.
    template <class T> void integer(T &value, int64_t least, int64_t most) {
        auto wide = static_cast<int64_t>(value);
        tickwire_bits_int(*this, &wide, least, most);
        narrow(wide, value);
    }
    template <class T> void varint(T &value) {
        std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t> wide = value;
        if constexpr (std::is_signed_v<T>) {
            tickwire_bits_signed_varint(*this, &wide);
        } else {
            tickwire_bits_varint(*this, &wide);
        }
        narrow(wide, value);
    }
    void floats(float *values, size_t count, float least, float most, float step) {
        tickwire_bits_floats(*this, values, count, least, most, step);
    }
    Status finish(size_t *len = nullptr) { return {tickwire_bits_finish(*this, len)}; }

  private:
    explicit Bits(const tickwire_bits &stream) : stream_(stream) {}
    template <class Wide, class T> void narrow(Wide wide, T &value) {
        value = static_cast<T>(wide);
        if (static_cast<Wide>(value) != wide && stream_.status == TICKWIRE_OK) {
            stream_.status = TICKWIRE_ERROR_MALFORMED;
        }
    }

    tickwire_bits stream_;
};

template <class T> Status Host::send_packed(Connection to, uint32_t mode, uint32_t channel, T value) {
    std::array<uint8_t, 1400> buffer;
    size_t len = 0;
    Bits bits = Bits::writer(buffer.data(), buffer.size());
    value.pack(bits);
    const Status packed = bits.finish(&len);
    return packed ? send(to, mode, channel, buffer.data(), len) : packed;
}

// Nothing if the message is malformed.
template <class T> std::optional<T> unpack(const Event &message) {
    T value{};
    Bits bits = Bits::reader(message.data, message.len);
    value.pack(bits);
    return bits.finish() ? std::optional(value) : std::nullopt;
}

// A member of an entity's struct. `offset` is its `offsetof`.
struct Field : tickwire_field {
    static Field boolean(const char *name, size_t offset) { return of(name, offset, TICKWIRE_FIELD_BOOL, 1); }
    // Without a range it is sent at its full width.
    template <class T> static Field integer(const char *name, size_t offset, double least = 0, double most = 0) {
        return of(name, offset, std::is_signed_v<T> ? TICKWIRE_FIELD_SIGNED : TICKWIRE_FIELD_UNSIGNED, sizeof(T), least, most);
    }
    static Field floats(const char *name, size_t offset, uint32_t count, double least, double most, double step) {
        return of(name, offset, TICKWIRE_FIELD_FLOATS, count, least, most, step);
    }
    static Field angle(const char *name, size_t offset, uint32_t steps) { return of(name, offset, TICKWIRE_FIELD_ANGLE, steps); }
    static Field rotation(const char *name, size_t offset, uint32_t bits) { return of(name, offset, TICKWIRE_FIELD_ROTATION, bits); }
    static Field packed(const char *name, size_t offset, uint32_t bits) { return of(name, offset, TICKWIRE_FIELD_PACKED, bits); }

    Field position() const { return with(TICKWIRE_POSITION); }
    Field owner_only() const { return with(TICKWIRE_OWNER_ONLY); }

  private:
    static Field of(const char *name, size_t offset, uint32_t encoding, uint32_t count, double least = 0, double most = 0,
                    double step = 0) {
        return {{name, offset, encoding, count, least, most, step, 0, {}}};
    }
    Field with(uint32_t flag) const {
        Field field = *this;
        field.flags |= flag;
        return field;
    }
};

// The number of a kind in a schema, with the type of its states.
template <class T> struct Kind {
    static_assert(std::is_trivially_copyable_v<T>, "an entity's state is plain data");
    uint32_t number = UINT32_MAX;
};

struct Schema : Owner<tickwire_schema, tickwire_schema_destroy> {
    template <class T> Status add(Kind<T> &kind, const char *name, std::initializer_list<Field> fields) {
        const Status created{*this ? TICKWIRE_OK : tickwire_schema_create(out())};
        return created ? Status{tickwire_schema_add(*this, name, sizeof(T), fields.begin(), sizeof(Field), fields.size(), &kind.number)}
                       : created;
    }
};

struct World : Owner<tickwire_world, tickwire_world_destroy> {
    Status create(const Schema &schema, const tickwire_world_options *options = nullptr) {
        return {tickwire_world_create(schema, options, out())};
    }
    template <class T> Status spawn(Kind<T> kind, const T &state, Entity &entity) {
        return {tickwire_world_spawn(*this, kind.number, &state, sizeof state, &entity)};
    }
    template <class T> Status set(Entity entity, const T &state) { return {tickwire_world_set(*this, entity, &state, sizeof state)}; }
    Status despawn(Entity entity) { return {tickwire_world_despawn(*this, entity)}; }
    Status commit(Microseconds time) { return {tickwire_world_commit(*this, count_of(time))}; }
    // Nothing if it is gone, or of another kind.
    template <class T> std::optional<T> rewind(Kind<T> kind, Entity entity, Microseconds time) const {
        T state{};
        uint32_t number = 0;
        const bool is_found = tickwire_world_kind_of(*this, entity, &number) == TICKWIRE_OK && number == kind.number &&
                              tickwire_world_rewind(*this, entity, count_of(time), &state, sizeof state) == TICKWIRE_OK;
        return is_found ? std::optional(state) : std::nullopt;
    }
};

struct Replicator : Owner<tickwire_replicator, tickwire_replicator_destroy> {
    Status create(const World &world) { return {tickwire_replicator_create(world, out())}; }
    Status on_event(const Event &event) { return {tickwire_replicator_on_event(*this, &event)}; }
    Status set_avatar(Connection client, Entity avatar) { return {tickwire_replicator_set_avatar(*this, client, avatar)}; }
    Status set_input(Connection client, uint32_t number) { return {tickwire_replicator_set_input(*this, client, number)}; }
    // Returns its avatar, or TICKWIRE_NO_ENTITY.
    Entity remove(Connection client) {
        Entity avatar = TICKWIRE_NO_ENTITY;
        tickwire_replicator_remove(*this, client, &avatar);
        return avatar;
    }
    Status send(const World &world, Host &host) { return {tickwire_replicator_send(*this, world, host, nullptr, nullptr)}; }
};

struct Replica : Owner<tickwire_replica, tickwire_replica_destroy> {
    using Changes = View<tickwire_change>;

    Status create(const Schema &schema) { return {tickwire_replica_create(schema, out())}; }
    // The changes are valid until the next event.
    Status on_event(const Event &event, Changes &changes) {
        return {tickwire_replica_on_event(*this, &event, &changes.data, &changes.size)};
    }
    void advance(Microseconds server_clock) { tickwire_replica_advance(*this, count_of(server_clock)); }
    tickwire_replica_info info() const {
        auto info = sized<tickwire_replica_info>();
        tickwire_replica_get_info(*this, &info);
        return info;
    }
    // Both give nothing if it is not in view, or is of another kind.
    template <class T> std::optional<T> get(Kind<T> kind, Entity entity) const { return read(tickwire_replica_get, kind, entity); }
    template <class T> std::optional<T> interpolated(Kind<T> kind, Entity entity) const {
        return read(tickwire_replica_interpolated, kind, entity);
    }

  private:
    template <class Read, class T> std::optional<T> read(Read function, Kind<T> kind, Entity entity) const {
        T state{};
        auto about = sized<tickwire_entity_info>();
        const bool is_found = tickwire_replica_get_entity_info(*this, entity, &about) == TICKWIRE_OK && about.kind == kind.number &&
                              function(*this, entity, &state, sizeof state) == TICKWIRE_OK;
        return is_found ? std::optional(state) : std::nullopt;
    }
};

} // namespace tickwire

#endif // TICKWIRE_HPP
