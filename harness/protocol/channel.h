// Messages on a stream socket: a JSON header, then a binary payload that may be streamed.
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

// Any call may throw ChannelClosed or ChannelTimeout, after which the channel is of no more use.
class Channel {
 public:
  // If `peer_exit` becomes readable the peer is gone, although a child of it may hold the socket.
  explicit Channel(Descriptor socket, int peer_exit = -1)
      : socket_(std::move(socket)), peer_exit_(peer_exit) {}

  int descriptor() const { return socket_.get(); }
  void set_deadline(std::optional<Clock::time_point> deadline) { deadline_ = deadline; }

  void send(const Json& header, std::string_view payload = {});

  // The same in steps: `write` must supply exactly `payload_bytes`.
  void start(const Json& header, uint64_t payload_bytes);
  void write(std::string_view bytes);

  // Skips what is left of the previous payload.
  Json receive();
  void read(char* out, uint64_t count);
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
  std::string outgoing_;
  uint64_t unwritten_ = 0;
  uint64_t unread_ = 0;
};

}  // namespace harness
