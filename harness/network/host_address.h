// Which of this host's addresses the other hosts should be told.
#pragma once

#include <string>

namespace harness {

// Whether it is this host's name, with or without a domain.
bool is_own_host_name(const std::string& name);

// The host's name, unless that stands for a loopback address, as it does by default on Debian and
// Ubuntu. Then the address of its only network, or of the one with the default route; and loopback
// if it has none. Throws std::runtime_error where that leaves a choice.
std::string address_for_other_hosts();

}  // namespace harness
