#include "network/admission.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/random.h>
#include <sys/socket.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "network/host_address.h"
#include "values/text.h"

namespace harness {
namespace {

constexpr size_t kTokenBytes = 32;
constexpr size_t kLongestLine = 256;
constexpr size_t kMostVisitors = 256;
constexpr std::string_view kWelcome = "admitted";

struct LauncherVariables {
  const char* rank;
  const char* ranks;
  const char* local_rank;
};

// Innermost first: torchrun and mpirun may themselves be started by srun.
constexpr std::array<LauncherVariables, 4> kLaunchers = {{
    {"RANK", "WORLD_SIZE", "LOCAL_RANK"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"},
}};

std::optional<int> number_in(const char* variable) {
  const char* text = std::getenv(variable);
  if (text == nullptr || *text == '\0') return std::nullopt;
  int number = -1;
  if (std::istringstream stream(text); !(stream >> number) || !stream.eof() || number < 0) {
    throw std::runtime_error(fmt::format("{} is {}, and not a number", variable, quote(text)));
  }
  return number;
}

std::string own_place() {
  for (const LauncherVariables& names : kLaunchers) {
    if (const auto rank = number_in(names.rank)) {
      return fmt::format("{} {} {}", *rank, number_in(names.ranks).value_or(0),
                         number_in(names.local_rank).value_or(-1));
    }
  }
  throw std::runtime_error("the launcher has set none of " + join(rank_variables(), ", "));
}

void send_line(int socket, std::string_view text) {
  const std::string line = std::string(text) + "\n";
  ::send(socket, line.data(), line.size(), MSG_NOSIGNAL);
}

// Byte by byte, so that what follows the line stays in the socket. False if more may come.
bool read_line(int socket, int flags, std::string& line) {
  for (char next = 0; line.size() < kLongestLine; line += next) {
    const ssize_t count = ::recv(socket, &next, 1, flags);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return false;
    if (count <= 0 || next == '\n') break;
  }
  return true;
}

// Takes as long wherever the first difference is.
bool starts_with_secret(const std::string& line, const std::string& secret) {
  if (line.size() < secret.size()) return false;
  int difference = 0;
  for (size_t i = 0; i < secret.size(); ++i) difference |= line[i] ^ secret[i];
  return difference == 0;
}

}  // namespace

std::vector<std::string> rank_variables() {
  std::vector<std::string> names;
  names.reserve(kLaunchers.size());
  for (const LauncherVariables& launcher : kLaunchers) names.emplace_back(launcher.rank);
  return names;
}

Descriptor join_supervisor(const Address& supervisor, const std::filesystem::path& token_file) {
  std::string token;
  if (!(std::ifstream(token_file) >> token)) {
    throw std::runtime_error("cannot read the run's token from " + token_file.string() +
                             "; --scratch must name a folder that all hosts share");
  }
  const std::string place = own_place();
  Descriptor socket = connect_to(supervisor);
  send_line(socket.get(), token + " " + place);
  std::string answer;
  while (!read_line(socket.get(), 0, answer)) continue;
  if (answer != kWelcome) {
    throw std::runtime_error("the supervisor at " + supervisor.text() + " " +
                             (answer.empty() ? "closed the connection" : printable(answer)));
  }
  return socket;
}

Door::Door(const Address& address, const std::filesystem::path& token_file)
    : listener_(listen_on(address)) {
  ::fcntl(listener_.get(), F_SETFL, O_NONBLOCK);
  std::string bytes(kTokenBytes, '\0');
  checked(::getentropy(bytes.data(), bytes.size()), "make a token");
  token_ = to_hex(bytes);
  const std::string writing = "write " + token_file.string();
  const Descriptor file(
      checked(::open(token_file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600), writing));
  checked(::write(file.get(), token_.data(), token_.size()), writing);
}

Address Door::address() const {
  Address address = own_address(listener_.get());
  if (is_wildcard(address)) address.host = address_for_other_hosts();
  return address;
}

std::optional<Arrival> Door::answer(Visitor& visitor) const {
  const int socket = visitor.socket.get();
  Arrival arrival{.socket = Descriptor(), .host = peer_address(socket).host};
  if (!starts_with_secret(visitor.line, token_) ||
      !(std::istringstream(visitor.line.substr(token_.size())) >> arrival.rank >> arrival.ranks >>
        arrival.local_rank)) {
    send_line(socket, "refused the connection: it lacks this run's token");
    return std::nullopt;
  }
  send_line(socket, kWelcome);
  set_link_patience(socket, kIdleLinkPatience);
  arrival.socket = std::move(visitor.socket);
  return arrival;
}

std::optional<Arrival> Door::admit(int milliseconds) {
  std::vector<pollfd> watched = {{listener_.get(), POLLIN, 0}};
  for (const Visitor& visitor : visitors_) watched.push_back({visitor.socket.get(), POLLIN, 0});
  ::poll(watched.data(), watched.size(), milliseconds);
  if (const int socket = ::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC); socket >= 0) {
    if (visitors_.size() == kMostVisitors) visitors_.pop_front();
    visitors_.push_back({Descriptor(socket)});
  }
  for (auto visitor = visitors_.begin(); visitor != visitors_.end(); ++visitor) {
    if (!read_line(visitor->socket.get(), MSG_DONTWAIT, visitor->line)) continue;
    std::optional<Arrival> arrival = answer(*visitor);
    visitors_.erase(visitor);
    return arrival;
  }
  return std::nullopt;
}

}  // namespace harness
