// TCP connections between the supervisor and wardens that a launcher has started.
#pragma once

#include <string>
#include <vector>

#include "protocol/descriptor.h"

namespace harness {

struct Address {
  std::string host;
  std::string port = "0";

  // Accepts HOST, HOST:PORT or [HOST]:PORT.
  static Address parse(const std::string& text);
  std::string text() const;
};

// Both throw std::runtime_error on failure. Listening on port 0 picks any free port.
Descriptor listen_on(const Address& address);
Descriptor connect_to(const Address& address);

// Return the numeric address of a socket's local or remote end. The host is empty unless it is an
// internet socket.
Address own_address(int socket);
Address peer_address(int socket);

bool is_loopback(const Address& numeric);
bool is_wildcard(const Address& numeric);

// Returns each address of the network interfaces that are up, paired with its interface's name.
std::vector<std::pair<std::string, Address>> interface_addresses();

// Returns the network interface that a connection runs over: "lo" for one between local processes,
// and "" if no interface has the socket's address.
std::string interface_of(int socket);

// Makes the connection fail once the other host has acknowledged nothing for about `seconds`,
// whether or not there is anything to send. The time is clamped to between 3 seconds and
// kIdleSilenceTimeout. Does nothing to a Unix socket.
void set_silence_timeout(int socket, double seconds);

// The silence timeout, in seconds, while no case is running.
inline constexpr double kIdleSilenceTimeout = 30;

// Returns whether the connection has failed because the other host is silent or unreachable. Call
// it before reading from the socket, since a read clears the error.
bool has_gone_silent(int socket);

}  // namespace harness
