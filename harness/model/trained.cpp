#include "model/trained.h"

#include <cstring>
#include <ranges>

#include "model/generator.h"

namespace harness {

void TrainedValues::learn(const std::vector<Glimpse>& glimpses) {
  std::map<uint64_t, std::string> learnt;
  for (const Glimpse& glimpse : std::views::reverse(glimpses)) {
    std::string& bytes = learnt.try_emplace(glimpse.name, glimpse.size, '\0').first->second;
    bytes.replace(glimpse.offset, glimpse.bytes.size(), glimpse.bytes);
  }
  bytes_.merge(learnt);
}

bool TrainedValues::had_to_guess(const std::function<void()>& reading) const {
  const int64_t before = guesses_;
  reading();
  return guesses_ != before;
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
  ++values_->guesses_;
  for (int64_t i = 0; i < count; ++i) {
    const float guess = static_cast<float>(mix(name + first + i) >> 40) * 0x1p-24F;
    std::memcpy(out + i * sizeof guess, &guess, sizeof guess);
  }
}

const TrainedContent* as_trained(const ContentPtr& content) {
  return dynamic_cast<const TrainedContent*>(content.get());
}

}  // namespace harness
