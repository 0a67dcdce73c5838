#include "protocol/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

namespace harness {
namespace {

// Writes smaller than this are collected in a buffer, to save system calls.
constexpr size_t kBatchBytes = 128 << 10;
constexpr uint64_t kLongestHeader = 1 << 30;

// The start of a message: the lengths of its header and its payload, little-endian.
using Lengths = std::array<uint64_t, 2>;

bool would_block() {
  return errno == EAGAIN || errno == EINTR;
}

}  // namespace

Clock::time_point seconds_from_now(double seconds) {
  return Clock::now() +
         std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

void Channel::send(const Json& header, std::string_view payload) {
  start(header, payload.size());
  write(payload);
}

void Channel::start(const Json& header, uint64_t payload_bytes) {
  const std::string text = header.dump(-1, ' ', false, Json::error_handler_t::replace);
  const Lengths lengths = {text.size(), payload_bytes};
  outgoing_.append(reinterpret_cast<const char*>(lengths.data()), sizeof lengths).append(text);
  unwritten_ = payload_bytes;
  if (unwritten_ == 0) flush();
}

void Channel::write(std::string_view bytes) {
  unwritten_ -= bytes.size();
  if (bytes.size() >= kBatchBytes) {
    flush();
    write_now(bytes);
    return;
  }
  outgoing_.append(bytes);
  if (unwritten_ == 0 || outgoing_.size() >= kBatchBytes) flush();
}

void Channel::flush() {
  write_now(outgoing_);
  outgoing_.clear();
}

void Channel::write_now(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent =
        ::send(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0) {
      bytes.remove_prefix(sent);
    } else if (would_block()) {
      wait_for(POLLOUT);
    } else {
      throw ChannelClosed();
    }
  }
}

Json Channel::receive() {
  read_payload();
  Lengths lengths{};
  read_raw(reinterpret_cast<char*>(lengths.data()), sizeof lengths);
  if (lengths[0] > kLongestHeader) throw std::runtime_error("the peer does not speak the protocol");
  std::string text(lengths[0], '\0');
  read_raw(text.data(), text.size());
  unread_ = lengths[1];
  return Json::parse(text);
}

void Channel::read(char* out, uint64_t count) {
  if (count > unread_) throw std::runtime_error("a payload is shorter than its header says");
  unread_ -= count;
  read_raw(out, count);
}

std::string Channel::read_payload() {
  std::string payload(unread_, '\0');
  read(payload.data(), payload.size());
  return payload;
}

void Channel::read_raw(char* out, uint64_t count) {
  for (uint64_t done = 0; done < count;) done += read_some(out + done, count - done);
}

size_t Channel::read_some(char* out, uint64_t most) {
  const ssize_t received = ::recv(socket_.get(), out, most, MSG_DONTWAIT);
  if (received > 0) return received;
  if (received == 0 || !would_block()) throw ChannelClosed();
  wait_for(POLLIN);
  return 0;
}

void Channel::wait_for(short event) {
  int milliseconds = -1;
  if (deadline_) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(*deadline_ - Clock::now());
    milliseconds = static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT32_MAX));
  }
  std::array<pollfd, 2> watched = {{{socket_.get(), event, 0}, {peer_exit_, POLLIN, 0}}};
  if (::poll(watched.data(), watched.size(), milliseconds) == 0) throw ChannelTimeout();
  if (watched[0].revents == 0 && watched[1].revents != 0) throw ChannelClosed();
}

}  // namespace harness
