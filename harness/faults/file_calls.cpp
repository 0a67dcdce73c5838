#include "faults/file_calls.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace harness {
namespace {

namespace fs = std::filesystem;
using Point = Fault::Point;

#if defined(__x86_64__)
constexpr uint32_t kArchitecture = AUDIT_ARCH_X86_64;
#elif defined(__aarch64__)
constexpr uint32_t kArchitecture = AUDIT_ARCH_AARCH64;
#else
constexpr uint32_t kArchitecture = 0;  // No call is seen, so no fault fires.
#endif

// From Linux 5.19. Without it a signal restarts a waiting call, which then counts twice.
constexpr unsigned kWaitKillably = 1U << 5;

constexpr int kNone = -1;

// Where a call names a file, as positions among its arguments.
struct Place {
  int descriptor = kNone;  // Of the file, or of the folder that `path` starts from.
  int path = kNone;
};

struct Syscall {
  uint32_t number;
  Fault::Point point;
  Place target = {};
  Place source = {};
  int flags = kNone;  // The position of flags, of which one of `wanted` must be set.
  uint32_t wanted = O_WRONLY | O_RDWR | O_CREAT;
};

constexpr Syscall kSyscalls[] = {
    {SYS_write, Point::write, {0}},
    {SYS_writev, Point::write, {0}},
    {SYS_pwrite64, Point::write, {0}},
    {SYS_pwritev, Point::write, {0}},
    {SYS_pwritev2, Point::write, {0}},
    {SYS_sendfile, Point::write, {0}},
    {SYS_copy_file_range, Point::write, {2}},
    {SYS_splice, Point::write, {2}},
    {SYS_fallocate, Point::write, {0}},
    {SYS_ftruncate, Point::write, {0}},
    {SYS_mmap, Point::write, {4}, {}, 3, MAP_SHARED},
    {SYS_munmap, Point::write},
    {SYS_fsync, Point::fsync, {0}},
    {SYS_fdatasync, Point::fsync, {0}},
    {SYS_syncfs, Point::fsync, {0}},
    {SYS_sync, Point::fsync},
    {SYS_msync, Point::fsync, {}, {}, 2, MS_SYNC},
    {SYS_renameat, Point::rename, {2, 3}, {0, 1}},
    {SYS_renameat2, Point::rename, {2, 3}, {0, 1}},
    {SYS_openat, Point::create, {0, 1}, {}, 2},
    {SYS_mkdirat, Point::create, {0, 1}},
    {SYS_linkat, Point::create, {2, 3}, {0, 1}},
    {SYS_symlinkat, Point::create, {1, 2}},
    {SYS_unlinkat, Point::remove, {0, 1}},
#ifdef SYS_open
    {SYS_rename, Point::rename, {kNone, 1}, {kNone, 0}},
    {SYS_open, Point::create, {kNone, 0}, {}, 1},
    {SYS_creat, Point::create, {kNone, 0}},
    {SYS_mkdir, Point::create, {kNone, 0}},
    {SYS_link, Point::create, {kNone, 1}, {kNone, 0}},
    {SYS_symlink, Point::create, {kNone, 1}},
    {SYS_unlink, Point::remove, {kNone, 0}},
    {SYS_rmdir, Point::remove, {kNone, 0}},
#endif
};

std::vector<sock_filter> filter_program(FileCalls::Scope scope) {
  const auto load = [](size_t offset) {
    return sock_filter{BPF_LD | BPF_W | BPF_ABS, 0, 0, static_cast<uint32_t>(offset)};
  };
  const sock_filter allow{BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW};
  const sock_filter notify{BPF_RET | BPF_K, 0, 0, SECCOMP_RET_USER_NOTIF};
  std::vector<sock_filter> program = {load(offsetof(seccomp_data, arch)),
                                      {BPF_JMP | BPF_JEQ | BPF_K, 1, 0, kArchitecture},
                                      allow,
                                      load(offsetof(seccomp_data, nr))};
  for (const Syscall& call : kSyscalls) {
    if (scope == FileCalls::Scope::renames && call.source.path == kNone) continue;
    std::vector<sock_filter> body = {notify};
    if (call.flags != kNone) {
      body = {load(offsetof(seccomp_data, args) + sizeof(uint64_t) * call.flags),
              {BPF_JMP | BPF_JSET | BPF_K, 0, 1, call.wanted},
              notify,
              allow};
    }
    program.push_back(
        {BPF_JMP | BPF_JEQ | BPF_K, 0, static_cast<uint8_t>(body.size()), call.number});
    program.insert(program.end(), body.begin(), body.end());
  }
  program.push_back(allow);
  return program;
}

// A message of one number, with room for one descriptor.
struct Parcel {
  int error = 0;
  iovec data{&error, sizeof error};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{nullptr, 0, &data, 1, control.data(), control.size(), 0};
};

std::string read_text(pid_t thread, uint64_t address) {
  std::string text(PATH_MAX, '\0');
  const Descriptor memory(
      ::open(fmt::format("/proc/{}/mem", thread).c_str(), O_RDONLY | O_CLOEXEC));
  if (::pread(memory.get(), text.data(), text.size() - 1, static_cast<off_t>(address)) < 0)
    return "";
  return text.substr(0, text.find('\0'));
}

std::string path_at(const seccomp_notif& notice, Place place) {
  if (place.descriptor == kNone && place.path == kNone) return "";
  const auto thread = static_cast<pid_t>(notice.pid);
  const int descriptor =
      place.descriptor == kNone ? AT_FDCWD : static_cast<int>(notice.data.args[place.descriptor]);
  std::error_code gone;
  fs::path path =
      fs::read_symlink(descriptor == AT_FDCWD ? fmt::format("/proc/{}/cwd", thread)
                                              : fmt::format("/proc/{}/fd/{}", thread, descriptor),
                       gone);
  if (place.path == kNone) return path;
  path /= read_text(thread, notice.data.args[place.path]);
  return fs::weakly_canonical(path.parent_path(), gone) / path.filename();
}

std::string file_mapped_at(pid_t process, uint64_t address) {
  for (const Mapping& mapping : writable_mappings(process)) {
    if (mapping.begin <= address && address < mapping.end) return mapping.path;
  }
  return "";
}

}  // namespace

std::vector<Mapping> writable_mappings(pid_t process) {
  std::vector<Mapping> mappings;
  std::ifstream maps(fmt::format("/proc/{}/maps", process));
  for (std::string line; std::getline(maps, line);) {
    Mapping mapping;
    char dash = 0;
    std::string rights;
    std::istringstream(line) >> std::hex >> mapping.begin >> dash >> mapping.end >> rights;
    if (rights != "rw-s" || line.find('/') == std::string::npos) continue;
    mapping.path = line.substr(line.find('/'));
    mappings.push_back(std::move(mapping));
  }
  return mappings;
}

FileCalls::FileCalls() {
  std::array<int, 2> ends{};
  checked(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make a socket");
  parent_end_ = Descriptor(ends[0]);
  child_end_ = Descriptor(ends[1]);
}

void FileCalls::install(Scope scope) const {
  std::vector<sock_filter> filter = filter_program(scope);
  const sock_fprog program{static_cast<uint16_t>(filter.size()), filter.data()};
  ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  int listener = -1;
  for (const unsigned extra : {kWaitKillably, 0U}) {
    listener = static_cast<int>(::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                                          SECCOMP_FILTER_FLAG_NEW_LISTENER | extra, &program));
    if (listener >= 0) break;
  }
  Parcel parcel;
  if (listener < 0) {
    parcel.error = errno;
    parcel.header.msg_controllen = 0;
  } else {
    const cmsghdr rights{CMSG_LEN(sizeof listener), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(parcel.control.data(), &rights, sizeof rights);
    std::memcpy(parcel.control.data() + CMSG_LEN(0), &listener, sizeof listener);
  }
  ::sendmsg(child_end_.get(), &parcel.header, 0);
}

void FileCalls::connect() {
  child_end_ = Descriptor();
  Parcel parcel;
  checked(::recvmsg(parent_end_.get(), &parcel.header, MSG_CMSG_CLOEXEC), "reach the rank");
  if (parcel.header.msg_controllen == 0) {
    throw std::system_error(parcel.error, std::generic_category(), "seccomp");
  }
  int listener = -1;
  std::memcpy(&listener, parcel.control.data() + CMSG_LEN(0), sizeof listener);
  listener_ = Descriptor(listener);
}

std::optional<FileCall> FileCalls::next(int milliseconds) const {
  pollfd waiting{listener_.get(), POLLIN, 0};
  if (::poll(&waiting, 1, milliseconds) <= 0) return std::nullopt;
  if ((waiting.revents & POLLIN) == 0) {
    ::poll(nullptr, 0, milliseconds);  // The process is gone.
    return std::nullopt;
  }
  seccomp_notif notice{};
  if (::ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_RECV, &notice) != 0) return std::nullopt;
  const Syscall& call =
      *std::ranges::find(kSyscalls, static_cast<uint32_t>(notice.data.nr), &Syscall::number);
  FileCall seen{.id = notice.id,
                .thread = static_cast<pid_t>(notice.pid),
                .number = notice.data.nr,
                .point = call.point,
                .path = path_at(notice, call.target),
                .source = path_at(notice, call.source)};
  std::ranges::copy(notice.data.args, seen.arguments.begin());
  if (seen.number == SYS_msync) seen.path = file_mapped_at(seen.thread, seen.arguments[0]);
  if (seen.source.starts_with("/proc/")) seen.source.clear();  // An open file is being named.
  std::error_code unknown;
  seen.is_idle = seen.number == SYS_mmap || seen.number == SYS_munmap ||
                 (call.point == Point::create && fs::is_directory(seen.path, unknown));
  return seen;
}

void FileCalls::proceed(const FileCall& call) const {
  seccomp_notif_resp answer{call.id, 0, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE};
  ::ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

void FileCalls::fail(const FileCall& call, int error) const {
  seccomp_notif_resp answer{call.id, 0, -error, 0};
  ::ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

void FileCalls::answer(const FileCall& call, int64_t result) const {
  seccomp_notif_resp answer{call.id, result, 0, 0};
  ::ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

}  // namespace harness
