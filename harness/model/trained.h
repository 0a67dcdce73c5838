// The values that training produces, which the model cannot compute.
//
// The model gives each such value a name: a hash of everything that the value depends on. The
// ranks' first report of a name defines its bytes. Wherever the same name appears again, the ranks
// must hold the same bytes.
#pragma once

#include <map>

#include "model/content.h"

namespace harness {

// A contiguous part of a trained value, as one rank reported it.
struct ReportedBytes {
  uint64_t name = 0;
  int64_t size = 0;    // The bytes in the whole value.
  int64_t offset = 0;  // Where `bytes` starts in the whole value, in bytes.
  std::string bytes;
};

// The trained values that the ranks have reported so far. It is empty while a case is validated.
class TrainedValues {
 public:
  // Defines values from the parts that all ranks reported. Where parts overlap, the first one wins.
  // A value that is already known does not change.
  void learn(const std::vector<ReportedBytes>& trained_bytes);
  bool knows(uint64_t name) const { return bytes_.contains(name); }

  // Calls `reading`, and returns whether it read a value that is not known yet. Such a read yields
  // arbitrary bytes, so whatever `reading` concluded must be ignored.
  bool reads_unknown_value(const std::function<void()>& reading) const;

 private:
  friend class TrainedContent;

  std::map<uint64_t, std::string> bytes_;
  mutable int64_t unknown_reads_ = 0;
};

// A float32 tensor that reads its bytes from TrainedValues.
class TrainedContent : public Content {
 public:
  TrainedContent(Shape shape, uint64_t name, int step, std::shared_ptr<const TrainedValues> values);

  void read(int64_t first, int64_t count, char* out) const override;
  bool is_known() const { return values_->knows(name); }

  const uint64_t name;
  const int step;  // The step that first produced the value.

 private:
  std::shared_ptr<const TrainedValues> values_;
};

// Returns the content as a TrainedContent, or null if it is of another kind.
const TrainedContent* as_trained(const ContentPtr& content);

}  // namespace harness
