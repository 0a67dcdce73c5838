#include "faults/short_write.h"

#include <sys/syscall.h>

namespace harness {
namespace {

// Returns the address and length of the call's first buffer, or zeros if the call has none.
std::array<uint64_t, 2> first_buffer(const FileCall& call) {
  std::array<uint64_t, 2> buffer{};
  if (call.number == SYS_write || call.number == SYS_pwrite64) {
    buffer = {call.arguments[1], call.arguments[2]};
  } else if ((call.number == SYS_writev || call.number == SYS_pwritev) && call.arguments[2] > 0) {
    read_memory(call.thread, call.arguments[1], buffer.data(), sizeof buffer);
  }
  return buffer;
}

// Duplicates a descriptor of the thread's process. The copy shares the original's file position.
Descriptor copy_of_descriptor(pid_t thread, uint64_t number) {
  const Descriptor handle(static_cast<int>(::syscall(SYS_pidfd_open, process_of(thread), 0)));
  return Descriptor(static_cast<int>(::syscall(SYS_pidfd_getfd, handle.get(), number, 0)));
}

}  // namespace

bool can_be_cut_short(const FileCall& call) {
  return first_buffer(call)[1] > 1;
}

std::optional<int64_t> write_first_half(const FileCall& call) {
  constexpr uint64_t kMostBytes = 16 << 20;
  const auto [address, length] = first_buffer(call);
  std::string half(std::min(length / 2, kMostBytes), '\0');
  if (!read_memory(call.thread, address, half.data(), half.size())) return std::nullopt;
  const Descriptor file = copy_of_descriptor(call.thread, call.arguments[0]);
  const ssize_t written =
      call.number == SYS_write || call.number == SYS_writev
          ? ::write(file.get(), half.data(), half.size())
          : ::pwrite(file.get(), half.data(), half.size(), static_cast<off_t>(call.arguments[3]));
  return written > 0 ? std::optional(written) : std::nullopt;
}

}  // namespace harness
