// A test double for NCCL. It moves the stand-in device's tensors over Gloo, and holds its caller
// to NCCL's rules:
//
// - tensors are on the group's GPU, contiguous, and of a dtype that NCCL has;
// - tags are ignored: the n-th send meets the n-th receive, and their sizes are equal;
// - a batch (a coalesced set of sends and receives) runs on the backend's own stream, after what
//   the current stream had queued, and the next batch starts only when the peers have matched all
//   of this one;
// - a work's wait() orders the current stream, and blocks the host only if it is given a timeout;
// - the first contact with a peer blocks the host until that peer answers. With
//   STAND_IN_BLOCKS_AT_LAUNCH set, every contact does;
// - a batch that has lost a peer runs until it is aborted, and an aborted one just ends.
#pragma once

#include <c10/util/intrusive_ptr.h>

#include <chrono>

namespace c10d {
class Backend;
class Store;
}  // namespace c10d

namespace doubles {

// Connects this rank to the other `size` - 1 ranks through `store`, and returns the backend. It
// accepts only tensors on the stand-in GPU numbered `gpu`.
c10::intrusive_ptr<c10d::Backend> connect_strict_backend(
    const c10::intrusive_ptr<c10d::Store>& store, int rank, int size, int gpu,
    std::chrono::milliseconds timeout);

}  // namespace doubles
