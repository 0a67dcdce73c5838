#include "network/tcp.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <functional>
#include <memory>

namespace harness {
namespace {

constexpr double kMinSilenceTimeout = 3;

void set_option(int socket, int level, int option, int value) {
  ::setsockopt(socket, level, option, &value, sizeof value);
}

// Tries each address that `address` resolves to, and returns the first socket on which `attach`
// succeeds. `action` is for the error message.
Descriptor open_socket(const Address& address, const std::string& action,
                       const std::function<bool(int, const addrinfo&)>& attach) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const std::string failure = "cannot " + action + " " + address.text();
  if (const int error = ::getaddrinfo(address.host.c_str(), address.port.c_str(), &hints, &found)) {
    throw std::runtime_error(failure + ": " + ::gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> owner(found, ::freeaddrinfo);
  int cause = 0;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    Descriptor socket(::socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (socket.get() >= 0 && attach(socket.get(), *each)) return socket;
    cause = errno;
  }
  throw std::system_error(cause, std::generic_category(), failure);
}

// Returns the address in numeric form. The host is empty unless it is an internet address.
Address numeric_address(const sockaddr* address) {
  if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) {
    return {};
  }
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  ::getnameinfo(address, address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6),
                host.data(), host.size(), port.data(), port.size(),
                NI_NUMERICHOST | NI_NUMERICSERV);
  return {host.data(), port.data()};
}

Address address_of(int socket, int (*query)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
  query(socket, reinterpret_cast<sockaddr*>(&storage), &length);
  return numeric_address(reinterpret_cast<const sockaddr*>(&storage));
}

}  // namespace

Address Address::parse(const std::string& text) {
  Address address{text};
  const size_t colon = text.rfind(':');
  if (colon != std::string::npos && colon > 0 &&
      (colon == text.find(':') || text[colon - 1] == ']')) {
    address = {text.substr(0, colon), text.substr(colon + 1)};
  }
  if (address.host.starts_with('[') && address.host.ends_with(']')) {
    address.host = address.host.substr(1, address.host.size() - 2);
  }
  return address;
}

std::string Address::text() const {
  if (port == "0") return host;
  return (host.find(':') == std::string::npos ? host : "[" + host + "]") + ":" + port;
}

Descriptor listen_on(const Address& address) {
  return open_socket(address, "listen on", [](int socket, const addrinfo& place) {
    set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    return ::bind(socket, place.ai_addr, place.ai_addrlen) == 0 && ::listen(socket, SOMAXCONN) == 0;
  });
}

Descriptor connect_to(const Address& address) {
  return open_socket(address, "connect to", [](int socket, const addrinfo& place) {
    set_silence_timeout(socket, kIdleSilenceTimeout);
    return ::connect(socket, place.ai_addr, place.ai_addrlen) == 0;
  });
}

Address own_address(int socket) {
  return address_of(socket, ::getsockname);
}

Address peer_address(int socket) {
  return address_of(socket, ::getpeername);
}

bool is_loopback(const Address& numeric) {
  return numeric.host.starts_with("127.") || numeric.host == "::1";
}

bool is_wildcard(const Address& numeric) {
  return numeric.host == "0.0.0.0" || numeric.host == "::";
}

std::vector<std::pair<std::string, Address>> interface_addresses() {
  ifaddrs* found = nullptr;
  checked(::getifaddrs(&found), "list the network interfaces");
  const std::unique_ptr<ifaddrs, decltype(&::freeifaddrs)> owner(found, ::freeifaddrs);
  std::vector<std::pair<std::string, Address>> addresses;
  for (const ifaddrs* each = found; each != nullptr; each = each->ifa_next) {
    const Address address = numeric_address(each->ifa_addr);
    if (address.host.empty() || (each->ifa_flags & IFF_UP) == 0) continue;
    addresses.emplace_back(each->ifa_name, address);
  }
  return addresses;
}

std::string interface_of(int socket) {
  const Address own = own_address(socket);
  if (own.host.empty() || is_loopback(own)) return "lo";
  for (const auto& [interface, address] : interface_addresses()) {
    if (address.host == own.host) return interface;
  }
  return "";
}

void set_silence_timeout(int socket, double seconds) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 1);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT,
             static_cast<int>(std::clamp(seconds, kMinSilenceTimeout, kIdleSilenceTimeout) * 1000));
}

bool has_gone_silent(int socket) {
  int error = 0;
  socklen_t length = sizeof error;
  ::getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &length);
  return error == ETIMEDOUT || error == EHOSTUNREACH || error == ENETUNREACH;
}

}  // namespace harness
