#include "process/socket_pair.h"

#include <sys/socket.h>

#include <array>
#include <cstring>

#include "protocol/channel.h"

namespace harness {
namespace {

// A message of one number, with room for one descriptor. It points into itself, so it must not be
// copied.
struct DescriptorMessage {
  int number = 0;
  iovec data{&number, sizeof number};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{nullptr, 0, &data, 1, control.data(), control.size(), 0};
};

}  // namespace

std::pair<Descriptor, Descriptor> make_socket_pair() {
  std::array<int, 2> ends{};
  checked(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make a socket");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

bool send_descriptor(int socket, int descriptor, int number) {
  DescriptorMessage message{.number = number};
  if (descriptor < 0) {
    message.header.msg_controllen = 0;
  } else {
    const cmsghdr rights{CMSG_LEN(sizeof descriptor), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(message.control.data(), &rights, sizeof rights);
    std::memcpy(message.control.data() + CMSG_LEN(0), &descriptor, sizeof descriptor);
  }
  return TEMP_FAILURE_RETRY(::sendmsg(socket, &message.header, MSG_NOSIGNAL)) > 0;
}

ReceivedDescriptor receive_descriptor(int socket) {
  DescriptorMessage message;
  if (TEMP_FAILURE_RETRY(::recvmsg(socket, &message.header, MSG_CMSG_CLOEXEC)) <= 0) {
    throw ChannelClosed();
  }
  int descriptor = -1;
  if (message.header.msg_controllen > 0) {
    std::memcpy(&descriptor, message.control.data() + CMSG_LEN(0), sizeof descriptor);
  }
  return {Descriptor(descriptor), message.number};
}

}  // namespace harness
