// The connections between a supervisor and wardens that a launcher has started.
#pragma once

#include <string>
#include <vector>

#include "protocol/descriptor.h"

namespace harness {

struct Address {
  std::string host;
  std::string port = "0";

  // HOST, HOST:PORT or [HOST]:PORT.
  static Address parse(const std::string& text);
  std::string text() const;
};

// These throw std::runtime_error. Port 0 stands for any free one.
Descriptor listen_on(const Address& address);
Descriptor connect_to(const Address& address);

// In numbers.
Address own_address(int socket);
Address peer_address(int socket);

bool is_loopback(const Address& numeric);
bool is_wildcard(const Address& numeric);

// The addresses of the network interfaces that are up, each after its interface's name.
std::vector<std::pair<std::string, Address>> interface_addresses();

// The network interface that a connection runs over: "lo" for one between local processes.
std::string interface_of(int socket);

// The connection fails once the other host has acknowledged nothing for about that long, whether
// or not there is anything to send. Does nothing to a local socket.
void set_link_patience(int socket, double seconds);
inline constexpr double kIdleLinkPatience = 30;

// Whether that has happened. Ask before reading from the socket, which clears the cause.
bool has_gone_silent(int socket);

}  // namespace harness
