-- A Wireshark dissector for version 2 of Tickwire's native protocol. Save it in Wireshark's folder for
-- personal Lua plugins. It shows the frames of a capture that has been through `tickwire decrypt`, or of
-- connections that have only checksums, and the headers of any other.

local tickwire = Proto("tickwire", "Tickwire")
tickwire.prefs.checksum = Pref.bool("Assume checksums", false,
    "Take a connection whose handshake is not in the capture for one without encryption")

local DEFAULT_PORT, DATA_HEADER, CRC, TAG = 7777, 17, 4, 16
local MARK = "tickwire-decrypt"
local KINDS = {
    [0] = "Request", "Cookie", "Deny", "Reply", "Join", "Verdict", "Withdraw", "AddressProbe", "Data", "Data",
    "ResetProbe", "Reset",
}
local MODES = { "Unreliable", "UnreliableSequenced", "Reliable", "ReliableOrdered", "ReliableSequenced" }
local BODIES = { [0] = "Message", "Fragment", "Offer", "Skip" }
local DENIALS = {
    [0] = "accepted", "start again", "refused by the game", "wrong version", "wrong protocol id", "wrong security",
    "full", "draining", "too many from this source", "wrong server key", "token required", "token invalid",
    "token expired", "token for another server", "token reused", "token older than the server", "channel mismatch",
}
local OUTCOMES = { [0] = "leaving", [254] = "will not dial", [255] = "no answer" }
for number, name in pairs(DENIALS) do
    OUTCOMES[number] = OUTCOMES[number] or name
end
local CAUSES = {
    [0] = "the game's code", "shutdown", "stalled", "over a channel's limits", "protocol violation",
    "close timed out", "evicted", "redirected",
}
local PARAMETERS = { "timeout in ms", "receive window", "largest datagram", "optional frames", "channel limits",
    "redirected" }
local BOTTLENECKS = { [0] = "none", "a transfer fills the path", "its send queue", "a queue on the path" }

--- Each field's type, its label, and the arguments that follow those.
local f = {}
for name, field in pairs({
    version = { "uint8", "Version", base.DEC, nil, 0xF0 },
    kind = { "uint8", "Kind", base.DEC, KINDS, 0x0F },
    destination = { "uint32", "Destination", base.HEX },
    nonce = { "uint64", "Nonce", base.HEX },
    client_id = { "uint32", "Client's id", base.HEX },
    server_id = { "uint32", "Server's id", base.HEX },
    id_tail = { "uint64", "Id's tail", base.HEX },
    protocol_id = { "uint64", "Protocol id", base.HEX },
    security = { "uint8", "Security", base.DEC, { [0] = "checksum", "encrypted" } },
    cookie = { "bytes", "Cookie" },
    noise = { "bytes", "Noise message" },
    reset_token = { "bytes", "Reset token" },
    denial = { "uint8", "Reason", base.DEC, DENIALS },
    code = { "uint32", "Code" },
    hello = { "bytes", "Hello" },
    token = { "bytes", "Connect token" },
    parameter = { "uint32", "Parameter", base.DEC, PARAMETERS },
    parameter_value = { "bytes", "Value" },
    sealed = { "bytes", "Sealed" },
    ack_now = { "bool", "Ack at once", 8, nil, 0x01 },
    number = { "uint24", "Packet number" },
    ack = { "uint24", "Newest acknowledged" },
    history = { "uint24", "History", base.HEX },
    arrived_at = { "uint24", "Arrived at, in 200 us", base.DEC, nil, 0xFFFC00 },
    ack_delay = { "uint24", "Ack held, in 200 us", base.DEC, nil, 0x0003FF },
    frame = { "string", "Frame" },
    mode = { "uint8", "Mode", base.DEC, MODES },
    channel = { "uint8", "Channel" },
    id = { "uint16", "Message id" },
    key = { "uint16", "Key" },
    receipt = { "bool", "Receipt", 8, nil, 0x01 },
    bundle = { "bool", "Bundle", 8, nil, 0x10 },
    distance = { "uint32", "Packets since its first fragment" },
    offset = { "uint32", "Offset" },
    total = { "uint32", "Total size" },
    round = { "uint8", "Round" },
    length = { "uint32", "Length" },
    message = { "bytes", "Message" },
    fragment = { "bytes", "Fragment" },
    missing = { "uint32", "Missing" },
    received = { "uint32", "Received" },
    credit = { "uint32", "Credit limit" },
    cause = { "uint8", "Cause", base.DEC, CAUSES },
    challenge = { "uint64", "Challenge", base.HEX },
    asked_at = { "uint32", "Asked at, in us" },
    held = { "uint32", "Held, in us" },
    time = { "uint64", "Server's time, in us" },
    bottleneck = { "uint8", "Bottleneck", base.DEC, BOTTLENECKS, 0x03 },
    losing = { "bool", "Losing", 8, nil, 0x04 },
    paused = { "bool", "Paused", 8, nil, 0x08 },
    behind = { "bool", "Behind", 8, nil, 0x10 },
    loss = { "uint8", "Loss, in 255ths" },
    path_queue = { "uint16", "Path queue, in ms" },
    redirect = { "uint8", "Redirect's number" },
    address = { "ipv6", "New server's address" },
    port = { "uint16", "New server's port" },
    trust = { "bytes", "Its token or key" },
    outcome = { "uint8", "Outcome", base.DEC, OUTCOMES },
}) do
    f[name] = ProtoField[field[1]]("tickwire." .. name, field[2], field[3], field[4], field[5])
end
tickwire.fields = f

local malformed = ProtoExpert.new("tickwire.malformed", "Malformed", expert.group.MALFORMED, expert.severity.ERROR)
tickwire.experts = { malformed }

--- Like `assert`, which in Wireshark's Lua would put the script's path and line into the reason.
local function expect(value, reason)
    return value or error(reason, 0)
end

--- Reads the bytes from `at` up to `stop`, and adds fields to `tree`. Reading too far raises an error.
local Reader = {}
Reader.__index = Reader

local function reader(tvb, tree, at, stop)
    return setmetatable({ tvb = tvb, tree = tree, at = at, stop = stop }, Reader)
end

function Reader:left()
    return self.stop - self.at
end

function Reader:take(len)
    expect(len <= self:left(), "it ends too soon")
    self.at = self.at + len
    return self.tvb(self.at - len, len)
end

function Reader:add(field, len)
    local range = self:take(len)
    self.tree:add(field, range)
    return range
end

function Reader:varint(field, unit)
    local start, value = self.at, 0
    for place = 0, 3 do
        local byte = self:take(1):uint()
        value = math.floor(value + byte % 128 * 128 ^ place)
        if byte < 128 then
            self.tree:add(field, self.tvb(start, self.at - start), value * (unit or 1))
            return value
        end
    end
    error("a varint is too long", 0)
end

function Reader:counted(field)
    return self:add(field, self:varint(f.length))
end

function Reader:parameters()
    while self:left() > 0 do
        self:varint(f.parameter)
        self:counted(f.parameter_value)
    end
end

function Reader:close()
    self:add(f.cause, 1)
    self:add(f.code, 4)
end

function Reader:stream(range, mode, channel)
    expect(MODES[mode], "there is no such mode")
    self.tree:add(f.mode, range, mode)
    self.tree:add(f.channel, range, channel)
end

function Reader:answer()
    local stream = self:take(1)
    self:stream(stream, stream:bitfield(0, 3), stream:bitfield(3, 5))
    self:add(f.id, 2)
end

--- By their first byte: each control frame's name, and what reads the rest.
local CONTROLS = {
    [0] = { "Padding", function(r) r:take(r:left()) end },
    { "Ping", function() end },
    { "AckRanges", function(r)
        for _ = 1, r:take(1):uint() do
            r:varint(f.missing)
            r:varint(f.received)
        end
    end },
    { "Credit", function(r) r:add(f.credit, 4) end },
    { "Grant", Reader.answer },
    { "Close", Reader.close },
    { "PathChallenge", function(r) r:add(f.challenge, 8) end },
    { "PathResponse", function(r) r:add(f.challenge, 8) end },
    { "TimeRequest", function(r) r:add(f.asked_at, 4) end },
    { "TimeReply", function(r)
        r:add(f.asked_at, 4)
        r:add(f.held, 4)
        r:add(f.time, 8)
    end },
    { "Successor", function(r, first)
        local last = expect(r.last, "a successor follows no plain reliable message")
        last.id = (last.id + 1) % 65536
        r:stream(first, last.mode, last.channel)
        r.tree:add(f.id, first, last.id)
        r:add(f.message, last.len)
    end },
    { "Recall", function(r)
        r:answer()
        r:add(f.round, 1)
    end },
    { "Report", function(r)
        local flags = r:add(f.bottleneck, 1)
        for _, field in ipairs({ f.losing, f.paused, f.behind }) do
            r.tree:add(field, flags)
        end
        r:add(f.loss, 1)
        r:add(f.path_queue, 2)
    end },
    { "Redirect", function(r)
        r:add(f.redirect, 1)
        r:add(f.address, 16)
        r:add(f.port, 2)
        r:counted(f.hello)
        r:counted(f.trust)
    end },
    { "RedirectAnswer", function(r)
        r:add(f.redirect, 1)
        r:add(f.outcome, 1)
        r:add(f.code, 4)
    end },
}

function Reader:plain_message(first, mode, channel)
    self:stream(first, mode, channel)
    local id = mode >= 3 and self:add(f.id, 2):uint()
    local len = self:counted(f.message):len()
    self.last = id and { mode = mode, channel = channel, id = id, len = len }
    return "Message"
end

function Reader:bundle()
    local len = self:varint(f.length)
    local members = reader(self.tvb, self.tree, self.at, self.at + len)
    self:take(len)
    while members:left() > 0 do
        members:add(f.message, members:take(1):uint())
    end
    return "Bundle"
end

function Reader:extended(channel)
    local flags = self:add(f.bundle, 1)
    local mode, body = flags:bitfield(0, 3), BODIES[flags:bitfield(4, 2)]
    self.last = nil
    self:stream(flags, mode, channel)
    self.tree:add(f.receipt, flags)
    if mode >= 3 then self:add(f.id, 2) end
    if flags:bitfield(6) == 1 then self:add(f.key, 2) end
    if body == "Message" then
        if flags:bitfield(3) == 1 then return self:bundle() end
        self:counted(f.message)
    elseif body == "Fragment" then
        if mode < 3 then self:varint(f.distance) end
        self:varint(f.offset, 16)
        self:varint(f.total)
        self:counted(f.fragment)
    else
        self:varint(f.total)
        if body == "Offer" then self:add(f.round, 1) end
    end
    return body
end

--- Reads one frame, and returns its name.
function Reader:frame()
    local first = self:take(1)
    local kind, low = first:bitfield(0, 3), first:bitfield(3, 5)
    if kind == 0 then
        local control = expect(CONTROLS[low], "the frame is unknown")
        control[2](self, first)
        return control[1]
    end
    return kind == 6 and self:extended(low) or self:plain_message(first, kind, low)
end

--- Adds the names of the frames to `names`.
function Reader:frames(names)
    local packet = self.tree
    while self:left() > 0 do
        local start = self.at
        self.tree = packet:add(tickwire, self.tvb(start, 1), "Frame")
        local name = self:frame()
        self.tree:set_text(name):set_len(self.at - start)
        self.tree:add(f.frame, self.tvb(start, 1), name)
        if names[#names] ~= name then names[#names + 1] = name end
    end
end

--- Stops the reader short of the seal. Returns whether what lies before that can be read.
function Reader:unseal(has_checksum)
    if self:left() >= TAG and self.tvb:raw(self.stop - TAG, TAG) == MARK then
        self.stop = self.stop - TAG
    elseif has_checksum then
        self.stop = self.stop - CRC
    else
        self:add(f.sealed, self:left())
        return false
    end
    return true
end

--- By kind, what reads a handshake packet after its nonce. `link.has_checksum` is its connection's security.
local HANDSHAKE = {
    [0] = function(r, link)
        r:add(f.client_id, 4)
        r:add(f.protocol_id, 8)
        link.has_checksum = r:add(f.security, 1):uint() == 0
        r:add(f.cookie, 16)
    end,
    function(r) r:add(f.cookie, 16) end,
    function(r)
        r:add(f.denial, 1)
        r:add(f.code, 4)
    end,
    function(r, link)
        r.stop = r.stop - CRC
        if not link.has_checksum then return r:add(f.noise, r:left()) end
        r:add(f.cookie, 16)
        r:parameters()
    end,
    function(r, link)
        r:add(f.client_id, 4)
        r:add(f.cookie, 16)
        if not r:unseal(link.has_checksum) then return end
        r:counted(f.hello)
        r:counted(f.token)
        r:parameters()
    end,
    function(r, link)
        local is_denied = r:add(f.denial, 1):uint() ~= 0
        if not r:unseal(link.has_checksum) then return end
        if is_denied then return r:add(f.code, 4) end
        r:add(f.server_id, 4)
        r:add(f.id_tail, 8)
        r:add(f.reset_token, 16)
    end,
    function(r, link)
        r:add(f.client_id, 4)
        if r:unseal(link.has_checksum) then r:close() end
    end,
    function() end,
    [10] = function(r) r:add(f.client_id, 4) end,
    [11] = function(r) r:add(f.reset_token, 16) end,
}

--- Reads one packet, and adds what the Info column should say of it to `names`.
local function read_packet(r, link, names)
    local first = r:add(f.version, 1)
    local kind = first:bitfield(4, 4)
    r.tree:add(f.kind, first)
    r:add(f.destination, 4)
    if KINDS[kind] ~= "Data" then
        names[#names + 1] = expect(KINDS[kind], "the kind is unknown")
        r:add(f.nonce, 8)
        return HANDSHAKE[kind](r, link)
    end
    r.tree:add(f.ack_now, first)
    names[#names + 1] = "Data " .. r:add(f.number, 3):uint()
    r:add(f.ack, 3)
    r:add(f.history, 3)
    r.tree:add(f.ack_delay, r:add(f.arrived_at, 3))
    if r:unseal(link.has_checksum) then r:frames(names) else names[#names + 1] = "sealed" end
end

--- A capture on the sending machine can show a segmented send as one datagram. Its second packet has the
--- first one's destination, and one of the next two numbers.
local function segment_len(tvb)
    local bytes = tvb:raw()
    if #bytes < 2 * DATA_HEADER or KINDS[bytes:byte(1) % 16] ~= "Data" then return #bytes end
    local at = bytes:find(bytes:sub(2, 5), DATA_HEADER + CRC, true)
    while at and at + DATA_HEADER - 2 <= #bytes do
        local step = (tvb(at + 3, 3):uint() - tvb(5, 3):uint()) % 2 ^ 24
        if math.floor(bytes:byte(at - 1) / 2) == 0x14 and (step == 1 or step == 2) then return at - 2 end
        at = bytes:find(bytes:sub(2, 5), at + 1, true)
    end
    return #bytes
end

--- What is known of each pair of addresses.
local links = {}

function tickwire.init()
    links = {}
end

local function link_of(pinfo)
    local from, to = tostring(pinfo.src) .. ":" .. pinfo.src_port, tostring(pinfo.dst) .. ":" .. pinfo.dst_port
    local name = from < to and from .. " " .. to or to .. " " .. from
    links[name] = links[name] or { has_checksum = tickwire.prefs.checksum }
    return links[name]
end

local function dissect(tvb, pinfo, root)
    if tvb:len() < DATA_HEADER or tvb(0, 1):bitfield(0, 4) ~= 2 then return 0 end
    local link, names, len = link_of(pinfo), {}, segment_len(tvb)
    for start = 0, tvb:len() - 1, len do
        local stop = math.min(start + len, tvb:len())
        local tree = root:add(tickwire, tvb(start, stop - start))
        local is_whole, problem = pcall(read_packet, reader(tvb, tree, start, stop), link, names)
        if not is_whole then tree:add_proto_expert_info(malformed, "Malformed: " .. tostring(problem)) end
    end
    pinfo.cols.protocol, pinfo.cols.info = "Tickwire", table.concat(names, ", ")
    return tvb:len()
end
tickwire.dissector = dissect

-- On any port, a client's first request or a decrypted packet shows whose conversation it is.
tickwire:register_heuristic("udp", function(tvb, pinfo, root)
    local bytes = tvb:raw()
    local is_ours = #bytes >= 64 and bytes:sub(1, 5) == "\x20\xff\xff\xff\xff" or bytes:sub(-TAG) == MARK
    if is_ours then pinfo.conversation = tickwire end
    return is_ours and dissect(tvb, pinfo, root) > 0
end)
DissectorTable.get("udp.port"):add(DEFAULT_PORT, tickwire)
