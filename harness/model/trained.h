// Values that training makes, which the model cannot compute.
//
// Each has a name: a hash of all that it depends on. The ranks' first report of a name fixes its
// bytes, and wherever that name turns up again, the same bytes must.
#pragma once

#include <map>

#include "model/content.h"

namespace harness {

// Some of a value's bytes, as one rank reported them.
struct Glimpse {
  uint64_t name = 0;
  int64_t size = 0;  // Of the whole value.
  int64_t offset = 0;
  std::string bytes;
};

// What the ranks have shown so far. It is empty while a case is validated.
class TrainedValues {
 public:
  // Where glimpses overlap the first counts, and a value that is known stays as it is.
  void learn(const std::vector<Glimpse>& glimpses);
  bool knows(uint64_t name) const { return bytes_.contains(name); }

  // Whether `reading` met a value that is not known yet, and so read arbitrary bytes.
  bool had_to_guess(const std::function<void()>& reading) const;

 private:
  friend class TrainedContent;

  std::map<uint64_t, std::string> bytes_;
  mutable int64_t guesses_ = 0;
};

// Of float32 elements.
class TrainedContent : public Content {
 public:
  TrainedContent(Shape shape, uint64_t name, int step, std::shared_ptr<const TrainedValues> values);

  void read(int64_t first, int64_t count, char* out) const override;
  bool is_known() const { return values_->knows(name); }

  const uint64_t name;
  const int step;  // The one that first made it.

 private:
  std::shared_ptr<const TrainedValues> values_;
};

// Null for any other content.
const TrainedContent* as_trained(const ContentPtr& content);

}  // namespace harness
