// Unix sockets between related processes, and passing open descriptors over them.
#pragma once

#include <utility>

#include "protocol/descriptor.h"

namespace harness {

// Returns two connected stream sockets, which are closed on exec.
std::pair<Descriptor, Descriptor> make_socket_pair();

// Sends a number, and with it a copy of `descriptor` unless that is negative. It allocates nothing,
// so a child may call it between fork and exec. Returns false if the peer is gone.
bool send_descriptor(int socket, int descriptor, int number = 0);

struct ReceivedDescriptor {
  Descriptor descriptor;  // Negative if none was sent.
  int number = 0;
};

// Waits for one `send_descriptor`. Throws ChannelClosed if the peer is gone.
ReceivedDescriptor receive_descriptor(int socket);

}  // namespace harness
