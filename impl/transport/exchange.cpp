#include "transport/exchange.h"

#include <algorithm>
#include <utility>

#include "transport/backend_error.h"

namespace shardproof::detail {
namespace {

constexpr int64_t kAlignment = 64;

}  // namespace

Exchange::Exchange(Transport& transport, std::vector<Traffic> phases) : transport_(transport) {
  const int size = static_cast<int>(transport.ranks.size());
  const int me = transport.position;
  int64_t out_bytes = 0;
  int64_t in_bytes = 0;
  size_t steps = 0;
  for (Traffic& traffic : phases) {
    const bool add = !phases_.empty();
    Phase& phase = phases_.emplace_back();
    for (auto& [peer, views] : traffic.sends) {
      if (peer == me) {
        phase.own_sources = std::move(views);
        continue;
      }
      auto& out = phase.shifts[(peer - me + size) % size].out = cut_into_batches(std::move(views));
      out_bytes = std::max(out_bytes, staged_bytes(out, false));
      steps = std::max(steps, out.size());
    }
    for (auto& [peer, views] : traffic.receives) {
      if (peer == me) {
        phase.own_targets = std::move(views);
        continue;
      }
      auto& in = phase.shifts[(me - peer + size) % size].in = cut_into_batches(std::move(views));
      in_bytes = std::max(in_bytes, staged_bytes(in, add));
      steps = std::max(steps, in.size());
    }
  }
  for (size_t slot = 0; slot < std::min(steps, slots_.size()); ++slot) {
    if (out_bytes > 0) slots_[slot].out = allocate_buffer(out_bytes, transport.device);
    if (in_bytes > 0) slots_[slot].in = allocate_buffer(in_bytes, transport.device);
  }
}

void Exchange::run() {
  for (const Phase& phase : phases_) {
    const bool add = &phase != phases_.data();
    for (size_t i = 0; i < phase.own_targets.size(); ++i) {
      write(phase.own_targets[i], phase.own_sources[i], add);
    }
    for (const auto& [distance, shift] : phase.shifts) run_shift(distance, shift, add);
  }
  if (failure_) throw Error(ErrorKind::io, "a copy failed: " + *failure_);
}

bool Exchange::needs_staging(const Message& message, bool add) const {
  const View& view = message.parcels[0].view;
  return add || message.parcels.size() > 1 || view.device != transport_.device ||
         !view.is_plain_run();
}

// Of the batch that needs the most.
int64_t Exchange::staged_bytes(const std::vector<Batch>& batches, bool add) const {
  int64_t most = 0;
  for (const Batch& batch : batches) {
    int64_t bytes = 0;
    for (const Message& message : batch) {
      if (needs_staging(message, add)) bytes += round_up(message.bytes, kAlignment);
    }
    most = std::max(most, bytes);
  }
  return most;
}

// Where the backend reads or writes each message.
std::vector<std::byte*> Exchange::addresses(const Batch& batch, const Buffer& staging,
                                            bool add) const {
  std::vector<std::byte*> result;
  std::byte* free = staging.data;
  for (const Message& message : batch) {
    if (needs_staging(message, add)) {
      result.push_back(std::exchange(free, free + round_up(message.bytes, kAlignment)));
    } else {
      result.push_back(message.parcels[0].view.data);
    }
  }
  return result;
}

View Exchange::packed(const Parcel& parcel, std::byte* message) const {
  return row_major_view(message + parcel.offset, parcel.view.size, parcel.view.dtype,
                        transport_.device);
}

void Exchange::run_shift(int distance, const Shift& shift, bool add) {
  const size_t steps = std::max(shift.out.size(), shift.in.size());
  size_t posted = 0;
  for (size_t step = 0; step < steps; ++step) {
    for (; posted < std::min(steps, step + slots_.size()); ++posted) {
      post(distance, shift, posted, add);
    }
    finish(shift, step, add);
  }
}

void Exchange::post(int distance, const Shift& shift, size_t step, bool add) {
  const int size = static_cast<int>(transport_.ranks.size());
  const Slot& slot = slots_[step % slots_.size()];
  std::vector<Transport::Transfer> transfers;
  if (step < shift.in.size()) {
    const Batch& batch = shift.in[step];
    const int peer = (transport_.position - distance + size) % size;
    const std::vector<std::byte*> data = addresses(batch, slot.in, add);
    for (size_t i = 0; i < batch.size(); ++i) {
      transfers.push_back({peer, false, data[i], batch[i].bytes});
    }
  }
  if (step < shift.out.size()) {
    const Batch& batch = shift.out[step];
    const int peer = (transport_.position + distance) % size;
    const std::vector<std::byte*> data = addresses(batch, slot.out, false);
    for (size_t i = 0; i < batch.size(); ++i) {
      transfers.push_back({peer, true, data[i], batch[i].bytes});
      if (!needs_staging(batch[i], false)) continue;
      for (const Parcel& parcel : batch[i].parcels) {
        write(packed(parcel, data[i]), parcel.view, false);
      }
    }
  }
  transport_.post(transfers);
}

void Exchange::finish(const Shift& shift, size_t step, bool add) {
  transport_.wait();
  if (step >= shift.in.size()) return;
  const Batch& batch = shift.in[step];
  const std::vector<std::byte*> data = addresses(batch, slots_[step % slots_.size()].in, add);
  for (size_t i = 0; i < batch.size(); ++i) {
    if (!needs_staging(batch[i], add)) continue;
    for (const Parcel& parcel : batch[i].parcels) write(parcel.view, packed(parcel, data[i]), add);
  }
}

void Exchange::write(const View& to, const View& from, bool add) {
  if (failure_) return;
  try {
    if (add) {
      add_values(to, from);
    } else {
      copy_values(to, from);
    }
  } catch (const std::exception& exception) {
    failure_ = first_line(exception);
  }
}

}  // namespace shardproof::detail
