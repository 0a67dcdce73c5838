#include "model/trained.h"

#include <cstring>
#include <ranges>

#include "model/generator.h"

namespace harness {

void TrainedValues::learn(const std::vector<ReportedBytes>& trained_bytes) {
  std::map<uint64_t, std::string> learnt;
  for (const ReportedBytes& reported_bytes : std::views::reverse(trained_bytes)) {
    std::string& bytes =
        learnt.try_emplace(reported_bytes.name, reported_bytes.size, '\0').first->second;
    bytes.replace(reported_bytes.offset, reported_bytes.bytes.size(), reported_bytes.bytes);
  }
  bytes_.merge(learnt);
}

bool TrainedValues::reads_unknown_value(const std::function<void()>& reading) const {
  const int64_t before = unknown_reads_;
  reading();
  return unknown_reads_ != before;
}

TrainedContent::TrainedContent(Shape shape, uint64_t name, int step,
                               std::shared_ptr<const TrainedValues> values)
    : Content(std::move(shape), find_dtype("float32")),
      name(name),
      step(step),
      values_(std::move(values)) {}

void TrainedContent::read(int64_t first, int64_t count, char* out) const {
  if (const auto known = values_->bytes_.find(name); known != values_->bytes_.end()) {
    known->second.copy(out, count * dtype->size, first * dtype->size);
    return;
  }
  ++values_->unknown_reads_;
  for (int64_t i = 0; i < count; ++i) {
    const float guess = static_cast<float>(mix(name + first + i) >> 40) * 0x1p-24F;
    std::memcpy(out + i * sizeof guess, &guess, sizeof guess);
  }
}

const TrainedContent* as_trained(const ContentPtr& content) {
  return dynamic_cast<const TrainedContent*>(content.get());
}

}  // namespace harness
