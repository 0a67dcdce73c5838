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
// When this many connections have yet to send a whole line, a new one displaces the oldest.
constexpr size_t kMaxPendingConnections = 256;
constexpr std::string_view kAdmittedLine = "admitted";

struct LauncherVariables {
  const char* rank;
  const char* ranks;
  const char* local_rank;
};

// The innermost launcher comes first, since torchrun and mpirun may themselves be started by srun.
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

// Returns "RANK RANKS LOCAL_RANK" as the launcher has set them for this process.
std::string position_from_launcher() {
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

// Appends to `line` until a newline, the length limit or the end of the connection, and then
// returns true. Returns false if more may come. Reads byte by byte, so that what follows the line
// stays in the socket.
bool read_line(int socket, int flags, std::string& line) {
  for (char next = 0; line.size() < kLongestLine; line += next) {
    const ssize_t count = ::recv(socket, &next, 1, flags);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return false;
    if (count <= 0 || next == '\n') break;
  }
  return true;
}

// The comparison takes the same time wherever the first difference is, so timing reveals nothing.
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
  const std::string place = position_from_launcher();
  Descriptor socket = connect_to(supervisor);
  send_line(socket.get(), token + " " + place);
  std::string answer;
  while (!read_line(socket.get(), 0, answer)) continue;
  if (answer != kAdmittedLine) {
    throw std::runtime_error("the supervisor at " + supervisor.text() + " " +
                             (answer.empty() ? "closed the connection" : printable(answer)));
  }
  return socket;
}

AdmissionServer::AdmissionServer(const Address& address, const std::filesystem::path& token_file)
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

Address AdmissionServer::address() const {
  Address address = own_address(listener_.get());
  if (is_wildcard(address)) address.host = address_for_other_hosts();
  return address;
}

std::optional<Admission> AdmissionServer::answer(Connection& connection) const {
  const int socket = connection.socket.get();
  Admission arrival{.socket = Descriptor(), .host = peer_address(socket).host};
  if (!starts_with_secret(connection.line, token_) ||
      !(std::istringstream(connection.line.substr(token_.size())) >> arrival.rank >>
        arrival.ranks >> arrival.local_rank)) {
    send_line(socket, "refused the connection: it lacks this run's token");
    return std::nullopt;
  }
  send_line(socket, kAdmittedLine);
  set_silence_timeout(socket, kIdleSilenceTimeout);
  arrival.socket = std::move(connection.socket);
  return arrival;
}

std::optional<Admission> AdmissionServer::admit(int milliseconds) {
  std::vector<pollfd> watched = {{listener_.get(), POLLIN, 0}};
  for (const Connection& connection : connections_)
    watched.push_back({connection.socket.get(), POLLIN, 0});
  ::poll(watched.data(), watched.size(), milliseconds);
  if (const int socket = ::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC); socket >= 0) {
    if (connections_.size() == kMaxPendingConnections) connections_.pop_front();
    connections_.push_back({Descriptor(socket)});
  }
  for (auto connection = connections_.begin(); connection != connections_.end(); ++connection) {
    if (!read_line(connection->socket.get(), MSG_DONTWAIT, connection->line)) continue;
    std::optional<Admission> arrival = answer(*connection);
    connections_.erase(connection);
    return arrival;
  }
  return std::nullopt;
}

}  // namespace harness
