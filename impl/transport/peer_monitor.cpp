#include "transport/peer_monitor.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <memory>
#include <utility>

#include "shardproof/error.h"

namespace shardproof::detail {
namespace {

constexpr std::chrono::seconds kConnectTimeout(5);

const sockaddr* as_sockaddr(const std::string& address) {
  return reinterpret_cast<const sockaddr*>(address.data());
}

int open_socket(const std::string& address) {
  return socket(as_sockaddr(address)->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

// Returns the interface's first address. IPv4 comes before IPv6 in the system's list.
std::string address_of(const std::string& interface) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) first = nullptr;
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    const int family = each->ifa_addr != nullptr ? each->ifa_addr->sa_family : AF_UNSPEC;
    const bool fits = interface.empty()
                          ? (each->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING
                          : interface == each->ifa_name;
    if (fits && (family == AF_INET || family == AF_INET6)) {
      return {reinterpret_cast<const char*>(each->ifa_addr),
              family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6)};
    }
  }
  if (interface.empty()) return address_of("lo");
  throw Error(ErrorKind::unsupported, "the network interface '" + interface + "' has no address");
}

// Starts to connect if `socket` is not open yet, and waits at most that long. Returns 0 once it is
// connected, EINPROGRESS until then, or the error.
int try_connect(int& socket, const std::string& address, int milliseconds) {
  if (socket < 0) {
    socket = open_socket(address);
    if (socket < 0) return errno;
    if (connect(socket, as_sockaddr(address), address.size()) != 0 && errno != EINPROGRESS) {
      return errno;
    }
  }
  pollfd watched{socket, POLLOUT, 0};
  if (poll(&watched, 1, milliseconds) <= 0) return EINPROGRESS;
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size);
  return error;
}

void close_socket(int& socket) {
  if (socket >= 0) close(std::exchange(socket, -1));
}

}  // namespace

PeerMonitor::PeerMonitor(const std::string& interface) {
  const std::string address = address_of(interface);
  listener_ = open_socket(address);
  if (listener_ < 0 || bind(listener_, as_sockaddr(address), address.size()) != 0 ||
      listen(listener_, SOMAXCONN) != 0) {
    const std::string cause = std::strerror(errno);
    close_socket(listener_);
    throw Error(ErrorKind::unsupported, "cannot listen on '" + interface + "': " + cause);
  }
}

PeerMonitor::~PeerMonitor() {
  close_socket(listener_);
  for (Peer& state : peers_) close_socket(state.socket);
}

std::string PeerMonitor::own_address() const {
  sockaddr_storage address = {};
  socklen_t size = sizeof address;
  getsockname(listener_, reinterpret_cast<sockaddr*>(&address), &size);
  return {reinterpret_cast<const char*>(&address), size};
}

// No connection is kept open, because a large group would run out of descriptors.
void PeerMonitor::set_addresses(const std::vector<std::string>& addresses) {
  using namespace std::chrono;
  const auto deadline = steady_clock::now() + kConnectTimeout;
  for (const std::string& address : addresses) {
    Peer& state = peers_.emplace_back();
    const int64_t left = ceil<milliseconds>(deadline - steady_clock::now()).count();
    if (try_connect(state.socket, address, static_cast<int>(std::max<int64_t>(left, 0))) == 0) {
      state.address = address;
    }
    close_socket(state.socket);
  }
}

bool PeerMonitor::is_gone(int peer) {
  Peer& state = peers_.at(peer);
  if (state.is_gone || state.address.empty()) return state.is_gone;
  const int outcome = try_connect(state.socket, state.address, 0);
  if (outcome != 0 && outcome != EINPROGRESS) close_socket(state.socket);
  state.is_gone = outcome == ECONNREFUSED || outcome == ECONNRESET;
  return state.is_gone;
}

void PeerMonitor::stop_listening() {
  shutdown(listener_, SHUT_RDWR);
}

}  // namespace shardproof::detail
