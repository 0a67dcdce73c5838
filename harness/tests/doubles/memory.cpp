#include "tests/doubles/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <string_view>

#include "protocol/constants.h"
#include "tests/doubles/violation.h"

namespace doubles {
namespace {

constexpr int kPinned = -1;
constexpr int64_t kAddressSpace = int64_t{1} << 40;
constexpr int64_t kAlignment = 512;

// A block of device memory or, if `gpu` is kPinned, of pinned host memory.
struct Allocation {
  int gpu = kPinned;
  int64_t size = 0;
  std::shared_ptr<std::byte[]> bytes;
  std::set<StreamId> safe_streams;
  StreamId stream = 0;
  Progress uses;
};

const std::byte* device_addresses = nullptr;
struct sigaction earlier_handler = {};

// Prints an explanation if the host touched a device address, and then leaves the signal to the
// earlier handler.
void explain_segfault(int signal, siginfo_t* info, void* /*context*/) {
  const auto* address = static_cast<const std::byte*>(info->si_addr);
  if (address >= device_addresses && address < device_addresses + kAddressSpace) {
    constexpr std::string_view kText = "test double: the host touched device memory\n";
    [[maybe_unused]] const auto written = write(STDERR_FILENO, kText.data(), kText.size());
  }
  sigaction(signal, &earlier_handler, nullptr);
  // Send the signal again if a process sent it. A real bad access repeats when the handler returns.
  if (info->si_code <= 0) raise(signal);
}

struct Heap {
  Heap() {
    void* pages =
        mmap(nullptr, kAddressSpace, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED) violation("cannot reserve the stand-in's addresses");
    device_addresses = next = static_cast<std::byte*>(pages);
    struct sigaction handler = {};
    handler.sa_sigaction = explain_segfault;
    handler.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, &handler, &earlier_handler);
  }

  // Returns the allocation that contains `address`, or allocations.end().
  auto find(const void* address) {
    const auto* byte = static_cast<const std::byte*>(address);
    auto found = allocations.upper_bound(byte);
    if (found == allocations.begin()) return allocations.end();
    --found;
    return byte < found->first + found->second.size ? found : allocations.end();
  }

  std::mutex mutex;
  std::byte* next = nullptr;
  std::map<const std::byte*, Allocation> allocations;
  std::array<Usage, kMaxGpus> usage;
};

// The heap is never destroyed, because a thread may still use it after main returns.
Heap& heap() {
  static auto* instance = new Heap;
  return *instance;
}

Allocation poisoned(int gpu, int64_t size) {
  size = std::max<int64_t>(size, 1);
  Allocation allocation{gpu, size, std::shared_ptr<std::byte[]>(new std::byte[size])};
  std::memset(allocation.bytes.get(), harness::kPoison, size);
  return allocation;
}

}  // namespace

std::byte* allocate_on_gpu(int gpu, int64_t bytes) {
  Allocation allocation = poisoned(gpu, bytes);
  allocation.stream = current_stream(gpu);
  const std::scoped_lock lock(heap().mutex);
  std::byte* address = heap().next;
  heap().next += (allocation.size / kAlignment + 1) * kAlignment;
  if (heap().next > device_addresses + kAddressSpace) violation("the stand-in's addresses ran out");
  Usage& usage = heap().usage.at(gpu);
  usage.now += allocation.size;
  usage.peak = std::max(usage.peak, usage.now);
  usage.reserved = std::max(usage.reserved, usage.now);
  usage.peak_reserved = std::max(usage.peak_reserved, usage.reserved);
  heap().allocations.emplace(address, std::move(allocation));
  return address;
}

std::byte* allocate_pinned(int64_t bytes) {
  Allocation allocation = poisoned(kPinned, bytes);
  std::byte* address = allocation.bytes.get();
  const std::scoped_lock lock(heap().mutex);
  heap().allocations.emplace(address, std::move(allocation));
  return address;
}

void release(void* address) {
  Allocation allocation;
  {
    const std::scoped_lock lock(heap().mutex);
    allocation = std::move(heap().allocations.extract(static_cast<std::byte*>(address)).mapped());
    if (allocation.gpu != kPinned) heap().usage.at(allocation.gpu).now -= allocation.size;
  }
  Progress before_reuse;
  if (allocation.gpu != kPinned) before_reuse = mark_of(allocation.stream).implied;
  for (const auto& [stream, count] : allocation.uses) {
    if (count <= before_reuse[stream] || allocation.safe_streams.contains(stream) ||
        has_run(stream, count)) {
      continue;
    }
    violation(allocation.gpu == kPinned ? "pinned memory was freed while a copy still uses it"
                                        : "device memory was freed while another stream uses it");
  }
}

void record_stream(const void* address, StreamId stream) {
  const std::scoped_lock lock(heap().mutex);
  const auto found = heap().find(address);
  if (found != heap().allocations.end()) found->second.safe_streams.insert(stream);
}

bool is_pinned(const void* address) {
  const std::scoped_lock lock(heap().mutex);
  const auto found = heap().find(address);
  return found != heap().allocations.end() && found->second.gpu == kPinned;
}

std::shared_ptr<std::byte> backing_bytes(const void* address, int64_t extent, int gpu) {
  const std::scoped_lock lock(heap().mutex);
  const auto found = heap().find(address);
  if (found == heap().allocations.end() || found->second.gpu != gpu) {
    violation("GPU " + std::to_string(gpu) + " was given an address that is not in its memory");
  }
  const int64_t offset = static_cast<const std::byte*>(address) - found->first;
  if (offset + extent > found->second.size) violation("device work overruns its allocation");
  return {found->second.bytes, found->second.bytes.get() + offset};
}

void note_use(const void* address, const Mark& mark) {
  const std::scoped_lock lock(heap().mutex);
  const auto found = heap().find(address);
  if (found != heap().allocations.end()) found->second.uses[mark.stream] = mark.count;
}

Usage usage_of(int gpu) {
  const std::scoped_lock lock(heap().mutex);
  return heap().usage.at(gpu);
}

void reset_peak(int gpu) {
  const std::scoped_lock lock(heap().mutex);
  Usage& usage = heap().usage.at(gpu);
  usage.peak = usage.now;
  usage.peak_reserved = usage.reserved;
}

void empty_cache() {
  const std::scoped_lock lock(heap().mutex);
  for (Usage& usage : heap().usage) usage.reserved = usage.now;
}

}  // namespace doubles
