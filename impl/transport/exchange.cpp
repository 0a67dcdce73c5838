#include "transport/exchange.h"

#include <algorithm>
#include <cstring>
#include <thread>
#include <utility>

#include "base/prefault.h"
#include "base/round_up.h"
#include "transport/backend_error.h"

namespace shardproof::detail {
namespace {

constexpr int64_t kAlignment = 64;

// A batch is closed by the message that takes it to its limit, so it can exceed that by one
// message.
constexpr MessageLimits kLimits;
constexpr int64_t kLargestBatch = kLimits.batch_bytes +
                                  std::max(kLimits.max_message_bytes, kLimits.bucket_bytes) +
                                  kLimits.batch_messages * kAlignment;

// On the host, a batch then stays in the core's cache from its packing to its sending.
constexpr MessageLimits kHostLimits{.batch_bytes = 1 << 20};

bool needs_staging(const Message& message, bool add) {
  return add || message.in_place == nullptr;
}

// Returns the most staging memory that any one of the batches needs.
int64_t staged_bytes(const Batches& batches, bool add) {
  int64_t most = 0;
  for (const Batch& batch : batches.list) {
    int64_t bytes = 0;
    for (const Message& message : batch) {
      if (needs_staging(message, add)) bytes += round_up(message.bytes, kAlignment);
    }
    most = std::max(most, bytes);
  }
  return most;
}

// Returns the address at which the backend reads or writes each message.
std::vector<std::byte*> addresses(const Batch& batch, const Buffer& staging, bool add) {
  std::vector<std::byte*> result;
  std::byte* free = staging.data;
  for (const Message& message : batch) {
    if (needs_staging(message, add)) {
      result.push_back(std::exchange(free, free + round_up(message.bytes, kAlignment)));
    } else {
      result.push_back(message.in_place);
    }
  }
  return result;
}

}  // namespace

Exchange::Exchange(Transport& transport, std::vector<Traffic> phases, int stages)
    : transport_(transport) {
  int64_t out_bytes = 0;
  int64_t in_bytes = 0;
  size_t steps = 0;
  for (Traffic& traffic : phases) {
    const bool add = !phases_.empty();
    for (const Pipeline& pipeline :
         phases_.emplace_back(plan_phase(std::move(traffic), stages)).pipelines) {
      out_bytes = std::max(out_bytes, staged_bytes(pipeline.out, false));
      in_bytes = std::max(in_bytes, staged_bytes(pipeline.in, add));
      steps = std::max(steps, pipeline.steps());
    }
  }
  allocate_slots(std::min(steps, slots_.size()), out_bytes, in_bytes);
}

Exchange::Phase Exchange::plan_phase(Traffic traffic, int stages) {
  const int size = static_cast<int>(transport_.ranks.size());
  const int me = transport_.position;
  Phase phase;
  const MessageLimits& limits = transport_.device.is_host() ? kHostLimits : kLimits;
  // All ranks take the distances in one order, so none waits in a circle.
  std::map<std::pair<int, int>, Pipeline> shifts;
  const auto shift_by = [&](int distance) -> Pipeline& {
    distance = (distance + size) % size;
    return shifts[{distance % stages, distance}];
  };
  for (auto& [peer, views] : traffic.sends) {
    if (peer == me) {
      phase.own_sources = std::move(views);
      continue;
    }
    Pipeline& shift = shift_by(peer - me);
    shift.to = {peer};
    shift.out = batches_of(std::move(views), limits);
  }
  for (auto& [peer, views] : traffic.receives) {
    if (peer == me) {
      phase.own_targets = std::move(views);
      continue;
    }
    Pipeline& shift = shift_by(me - peer);
    shift.from = peer;
    shift.in = batches_of(std::move(views), limits);
  }
  for (auto& [distance, shift] : shifts) phase.pipelines.push_back(std::move(shift));

  for (Relay& relay : traffic.relays) {
    Pipeline& pipeline = phase.pipelines.emplace_back();
    pipeline.to = std::move(relay.to);
    (relay.from ? pipeline.in : pipeline.out) = batches_of(std::move(relay.views), kRelayLimits);
    pipeline.from = relay.from.value_or(me);
    if (!relay.from || pipeline.to.empty()) continue;
    pipeline.out = pipeline.in;
    pipeline.lag = kBatchesInFlight;
  }
  return phase;
}

int64_t Exchange::most_staging_bytes() {
  return 2 * kBatchesInFlight * kLargestBatch;
}

Batches Exchange::batches_of(ViewList views, const MessageLimits& limits) {
  for (const ViewList::Form& form : views.forms()) {
    if (!form.view.device.is_host()) gpu_ = form.view.device;
  }
  return cut_into_batches(std::move(views), transport_.device, limits);
}

void Exchange::allocate_slots(size_t count, int64_t out_bytes, int64_t in_bytes) {
  Buffer rest = transport_.staging;
  const auto allocate = [&](int64_t bytes) {
    if (bytes == 0) return Buffer();
    if (transport_.device.is_host()) {
      return gpu_.is_host() ? allocate_buffer(bytes) : allocate_pinned(bytes, gpu_);
    }
    return Buffer{rest.owner, std::exchange(rest.data, rest.data + kLargestBatch), rest.device};
  };
  for (size_t slot = 0; slot < count; ++slot)
    slots_[slot] = {allocate(out_bytes), allocate(in_bytes)};
}

template <class Work>
void Exchange::attempt(const Work& work) {
  if (failure_) return;
  try {
    work();
  } catch (const std::exception& exception) {
    failure_ = first_line(exception);
  }
}

std::vector<std::span<std::byte>> Exchange::received_runs() const {
  std::vector<std::span<std::byte>> runs;
  if (phases_.empty() || !transport_.device.is_host()) return runs;
  for (const Pipeline& pipeline : phases_[0].pipelines) {
    for (const Batch& batch : pipeline.in.list) {
      for (const Message& message : batch) {
        if (message.in_place) runs.emplace_back(message.in_place, message.bytes);
      }
    }
  }
  return runs;
}

void Exchange::run() {
  const std::jthread populator = populate_backwards(received_runs());
  for (const Phase& phase : phases_) {
    const bool add = &phase != phases_.data();
    if (!add) attempt([&] { copy_values(phase.own_targets, phase.own_sources); });
    for (size_t i = 0; add && i < phase.own_targets.size(); ++i) {
      write(phase.own_targets[i], phase.own_sources[i], add);
    }
    for (const Pipeline& pipeline : phase.pipelines) run_pipeline(pipeline, add);
  }
  attempt([&] { staging_in_use_.wait(); });
  if (failure_) throw Error(ErrorKind::io, "a copy failed: " + *failure_);
}

View Exchange::packed(const ViewList& views, const MessagePart& part, std::byte* message) const {
  const ViewList::Form& form = views.form(part.view);
  return row_major_view(message + part.offset, form.view.size, form.sent_as, transport_.device);
}

void Exchange::pack(const ViewList& views, const Message& message, std::byte* data) {
  for (const MessagePart& part : message.parts) {
    if (transport_.device.is_host() && views.form(part.view).is_plain_on_host()) {
      views.prefetch(part.view + 1);
      std::memcpy(data + part.offset, views.data(part.view), views.form(part.view).bytes);
    } else {
      write_staged(packed(views, part, data), views[part.view], false);
    }
  }
}

void Exchange::unpack(const ViewList& views, const Message& message, std::byte* data, bool add) {
  for (const MessagePart& part : message.parts) {
    if (!add && transport_.device.is_host() && views.form(part.view).is_plain_on_host()) {
      views.prefetch(part.view + 1);
      std::memcpy(views.data(part.view), data + part.offset, views.form(part.view).bytes);
    } else {
      write_staged(views[part.view], packed(views, part, data), add);
    }
  }
}

// How many batches may be in flight once the batch of that step is posted.
size_t Exchange::max_in_flight(const Pipeline& pipeline, size_t step, bool add) const {
  if (pipeline.lag > 0) return pipeline.lag;
  const auto stages = [&](const Batch* batch, bool adds) {
    return batch && std::ranges::any_of(*batch, [&](const Message& message) {
             return needs_staging(message, adds);
           });
  };
  const bool is_free = transport_.device.is_host() && !stages(pipeline.arriving(step), add) &&
                       !stages(pipeline.leaving(step), false);
  return is_free ? kUnstagedInFlight : slots_.size();
}

void Exchange::run_pipeline(const Pipeline& pipeline, bool add) {
  const size_t steps = pipeline.steps();
  size_t posted = 0;
  for (size_t step = 0; step < steps; ++step) {
    for (; posted < steps && posted < step + max_in_flight(pipeline, posted, add); ++posted) {
      post(pipeline, posted, add);
    }
    finish(pipeline, step, add);
  }
}

// A relay with fewer batches than its lag has steps in which nothing arrives or leaves. Those are
// neither posted nor waited for.
void Exchange::post(const Pipeline& pipeline, size_t step, bool add) {
  if (!pipeline.arriving(step) && !pipeline.leaving(step)) return;
  const Slot& slot = slots_[step % slots_.size()];
  std::vector<Transport::Transfer> transfers;
  if (pipeline.arriving(step)) {
    const Batch& batch = *pipeline.arriving(step);
    const std::vector<std::byte*> data = addresses(batch, slot.in, add);
    for (size_t i = 0; i < batch.size(); ++i) {
      transfers.push_back({pipeline.from, false, data[i], batch[i].bytes});
    }
  }
  if (pipeline.leaving(step)) {
    const Batch& batch = *pipeline.leaving(step);
    const std::vector<std::byte*> data = addresses(batch, slot.out, false);
    for (size_t i = 0; i < batch.size(); ++i) {
      for (const int peer : pipeline.to) transfers.push_back({peer, true, data[i], batch[i].bytes});
      if (needs_staging(batch[i], false)) pack(pipeline.out.views, batch[i], data[i]);
    }
  }
  // A backend on the host knows nothing of streams, so the device's copies must be done first.
  if (transport_.device.is_host()) attempt([&] { staging_in_use_.wait(); });
  transport_.post(transfers);
}

void Exchange::finish(const Pipeline& pipeline, size_t step, bool add) {
  if (!pipeline.arriving(step) && !pipeline.leaving(step)) return;
  transport_.wait();
  if (!pipeline.arriving(step)) return;
  const Batch& batch = *pipeline.arriving(step);
  const std::vector<std::byte*> data = addresses(batch, slots_[step % slots_.size()].in, add);
  for (size_t i = 0; i < batch.size(); ++i) {
    if (needs_staging(batch[i], add)) unpack(pipeline.in.views, batch[i], data[i], add);
  }
}

// Copies or adds to or from a slot. A simple copy between a device and a pinned slot is only
// queued, and `staging_in_use_` covers it.
void Exchange::write_staged(const View& to, const View& from, bool add) {
  const bool crosses = transport_.device.is_host() && to.device != from.device;
  if (crosses && !add && to.dtype == from.dtype && !from.conj && !from.neg) {
    attempt([&] { start_copy(to, from); });
  } else {
    write(to, from, add);
  }
  attempt([&] { staging_in_use_.record(to.device.is_host() ? from.device : to.device); });
}

void Exchange::write(const View& to, const View& from, bool add) {
  attempt([&] { add ? add_values(to, from) : copy_values(to, from); });
}

}  // namespace shardproof::detail
