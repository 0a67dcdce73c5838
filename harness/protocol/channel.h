// Messages on a stream socket. Each is a JSON header followed by a binary payload, which may be
// written and read in pieces. docs/protocol.md gives the framing.
#pragma once

#include <chrono>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "protocol/descriptor.h"

namespace harness {

using Json = nlohmann::json;
using Clock = std::chrono::steady_clock;

Clock::time_point seconds_from_now(double seconds);

struct ChannelClosed : std::runtime_error {
  ChannelClosed() : std::runtime_error("the connection was closed") {}
};

struct ChannelTimeout : std::runtime_error {
  ChannelTimeout() : std::runtime_error("the deadline passed") {}
};

// One end of a connection. Calls block until they are done or the deadline passes. Any call may
// throw ChannelClosed or ChannelTimeout, after which the channel must not be used again.
//
// Not thread-safe.
class Channel {
 public:
  // `peer_exit` is an optional descriptor, such as a pidfd, that becomes readable when the peer
  // exits. It reveals the exit even if a child of the peer keeps the socket open. The channel does
  // not own it, so it must stay open while the channel is in use.
  explicit Channel(Descriptor socket, int peer_exit = -1)
      : socket_(std::move(socket)), peer_exit_(peer_exit) {}

  int descriptor() const { return socket_.get(); }

  // Sets the time after which a call that has to wait throws ChannelTimeout. The deadline stays in
  // force until it is set again. Without one, calls wait forever.
  void set_deadline(std::optional<Clock::time_point> deadline) { deadline_ = deadline; }

  void send(const Json& header, std::string_view payload = {});

  // Sends a message in pieces. After `start`, calls to `write` must supply exactly `payload_bytes`.
  void start(const Json& header, uint64_t payload_bytes);
  void write(std::string_view bytes);

  // Returns the next message's header, after discarding any unread part of the previous payload.
  Json receive();

  // Reads the next `count` bytes of the payload. Throws std::runtime_error if fewer are left.
  void read(char* out, uint64_t count);

  // Returns all of the payload that has not been read yet.
  std::string read_payload();

 private:
  void flush();
  void write_now(std::string_view bytes);
  void read_raw(char* out, uint64_t count);
  size_t read_some(char* out, uint64_t most);
  void wait_for(short event);

  Descriptor socket_;
  int peer_exit_;
  std::optional<Clock::time_point> deadline_;

  // Bytes that have been written but not yet passed to the socket.
  std::string outgoing_;

  // The number of payload bytes left in the current outgoing and incoming message.
  uint64_t unwritten_ = 0;
  uint64_t unread_ = 0;
};

}  // namespace harness
