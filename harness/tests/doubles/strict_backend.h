// A backend over Gloo that holds its caller to NCCL's rules, on the stand-in device:
//
// - tensors are on the group's GPU, contiguous, and of a dtype that NCCL has;
// - tags mean nothing: the n-th send meets the n-th receive, and their sizes are equal;
// - a batch runs on a stream of its own, after what the current stream had queued, and the next
//   batch starts only when the peers have matched all of this one;
// - a work's wait() orders the current stream, and blocks the host only if it is given a timeout;
// - the first contact with a peer blocks the host until that peer answers. With
//   STAND_IN_NEVER_CONNECTED set, every contact does;
// - a batch that has lost a peer runs until it is aborted, and an aborted one just ends.
#pragma once

#include <c10/util/intrusive_ptr.h>

#include <chrono>

namespace c10d {
class Backend;
class Store;
}  // namespace c10d

namespace doubles {

c10::intrusive_ptr<c10d::Backend> connect_strictly(const c10::intrusive_ptr<c10d::Store>& store,
                                                   int rank, int size, int gpu,
                                                   std::chrono::milliseconds timeout);

}  // namespace doubles
