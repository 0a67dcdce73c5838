// Choosing the address under which other hosts can reach this one.
#pragma once

#include <string>

namespace harness {

// Returns whether `name` is this host's name, with or without a domain. "localhost" never is.
bool is_own_host_name(const std::string& name);

// Returns the host's name, unless that resolves to a loopback address, as it does by default on
// Debian and Ubuntu. In that case returns the IPv4 address of the interface with the default route,
// or else the host's only IPv4 address, or else loopback if it has none. Throws std::runtime_error
// if several addresses remain to choose from.
std::string address_for_other_hosts();

}  // namespace harness
