#include "process/seccomp_filter.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "process/socket_pair.h"

namespace harness {

void install_filter(const SeccompFilter& filter, int socket) {
  const sock_fprog program{
      static_cast<uint16_t>(filter.program.size() / sizeof(sock_filter)),
      reinterpret_cast<sock_filter*>(const_cast<char*>(filter.program.data()))};
  ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  int listener = -1;
  for (const unsigned flags : SeccompFilter::kFlagsToTry) {
    listener = static_cast<int>(::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program));
    if (listener >= 0) break;
  }
  send_descriptor(socket, listener, errno);
}

Descriptor receive_listener(int socket) {
  ReceivedDescriptor received = receive_descriptor(socket);
  if (received.descriptor.get() < 0) {
    throw std::system_error(received.number, std::generic_category(), "seccomp");
  }
  return std::move(received.descriptor);
}

}  // namespace harness
