#include "checker/training_check.h"

#include <algorithm>

#include "model/equality.h"
#include "values/text.h"

namespace harness {
namespace {

bool is_unknown(const Tensor& tensor) {
  const TrainedContent* trained = as_trained(tensor.content);
  return trained != nullptr && !trained->is_known();
}

// Appends the parts of a trained value that this rank holds. A job's tensors are small enough that
// a report carries their bytes, not checksums.
void add_reported_bytes(const Tensor& tensor, const ReportedTensor& found,
                        std::vector<ReportedBytes>& trained_bytes) {
  const std::vector<Region>& regions = tensor.sharding.regions;
  const int64_t size = tensor.dtype->size;
  for (size_t i = 0; i < std::min(regions.size(), found.locals.size()); ++i) {
    const std::optional<Blob>& blob = found.locals[i].blob;
    if (!blob || blob->bytes != regions[i].volume() * size) continue;
    std::string_view bytes = blob->data;
    regions[i].for_each_stretch(
        tensor.shape, 0, regions[i].volume(), [&](int64_t first, int64_t count) {
          trained_bytes.push_back({as_trained(tensor.content)->name, numel(tensor.shape) * size,
                                   first * size, std::string(bytes.substr(0, count * size))});
          bytes.remove_prefix(count * size);
        });
  }
}

}  // namespace

bool has_unknown_values(const Model& model, const std::string& state) {
  return !model.jobs().empty() && std::ranges::any_of(model.topology().members, [&](int rank) {
    const State* held = model.find(rank, state);
    return held != nullptr && std::ranges::any_of(held->tensors, is_unknown);
  });
}

std::vector<ReportedBytes> reported_bytes(const Model& model, int rank, const std::string& state,
                                          const Report& report) {
  const State* held = model.find(rank, state);
  const auto seen = report.states.find(state);
  if (held == nullptr || seen == report.states.end()) return {};
  std::vector<ReportedBytes> trained_bytes;
  for_each_leaf(held->tree, [&](const std::string& path, const Node& leaf) {
    if (!leaf.is_tensor() || !is_unknown(held->tensor(leaf))) return;
    const Node* found = find_path(seen->second.tree, path);
    if (found == nullptr || !found->is_tensor()) return;
    add_reported_bytes(held->tensor(leaf), seen->second.tensors.at(found->integer), trained_bytes);
  });
  return trained_bytes;
}

std::vector<Finding> check_training(const Model& model, const Effect& effect) {
  // Without a job, validating the case has already compared every value.
  if (model.jobs().empty()) return {};
  std::vector<Finding> findings;
  for (const Change& change : effect.changes) {
    bool is_same = false;
    const auto compare = [&] {
      is_same = same_bytes(*change.before, *change.after, Region::whole(change.after->shape));
    };
    if (model.trained().reads_unknown_value(compare) || !is_same) continue;
    findings.push_back(
        {effect.state, change.path, "expected training to change it, found it as it was"});
  }
  if (const std::optional<Name>& other = model.step().expect.equal_to) {
    for (const auto& [path, text] : differences_from_equal(model, effect.state)) {
      findings.push_back(
          {effect.state, path, text + " (not equal to " + quote(other->value) + ")"});
    }
  }
  return findings;
}

}  // namespace harness
