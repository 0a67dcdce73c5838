#include "network/host_address.h"

#include <unistd.h>

#include <array>
#include <climits>
#include <fstream>
#include <sstream>

#include "network/tcp.h"
#include "values/text.h"

namespace harness {
namespace {

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

// Returns whether `name` resolves to an address of this host other than loopback.
bool resolves_to_external_address(const std::string& name) {
  try {
    return !is_loopback(own_address(listen_on({name}).get()));
  } catch (const std::runtime_error&) {
    return false;
  }
}

std::string interface_of_default_route() {
  std::ifstream routes("/proc/net/route");
  std::string interface;
  std::string destination;
  for (std::string line; std::getline(routes, line);) {
    std::istringstream(line) >> interface >> destination;
    if (destination == "00000000") return interface;
  }
  return "";
}

}  // namespace

bool is_own_host_name(const std::string& name) {
  const auto first_label = [](const std::string& full) { return lower(split(full, '.').at(0)); };
  return first_label(name) == first_label(host_name()) && first_label(name) != "localhost";
}

std::string address_for_other_hosts() {
  if (resolves_to_external_address(host_name())) return host_name();
  const std::string preferred = interface_of_default_route();
  std::vector<std::string> choices;
  for (const auto& [interface, address] : interface_addresses()) {
    if (is_loopback(address) || address.host.find(':') != std::string::npos) continue;
    if (interface == preferred) return address.host;
    choices.push_back(address.host);
  }
  if (choices.size() > 1) {
    throw std::runtime_error(
        "this host's name, " + quote(host_name()) +
        ", does not say which of its addresses the other hosts can reach: " + join(choices, ", "));
  }
  return choices.empty() ? "127.0.0.1" : choices[0];
}

}  // namespace harness
