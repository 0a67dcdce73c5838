#include "checker/value_origin.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/generator.h"
#include "protocol/constants.h"
#include "values/text.h"

namespace harness {
namespace {

constexpr const char* kTemplateRemark = " (the template's value: never written)";
// The most bytes that one search for the origin of some wrong elements may read.
constexpr int64_t kMostSearched = 16 << 20;
// The fewest bytes worth searching for. Fewer would match somewhere by chance.
constexpr size_t kFewestBytesSearched = 4;

bool all_are(std::string_view bytes, unsigned char value) {
  return bytes.find_first_not_of(static_cast<char>(value)) == std::string_view::npos;
}

const Node* template_leaf(const ValueLocation& location, const std::string& path) {
  return location.state.before ? find_path(location.state.before->tree, path) : nullptr;
}

// Describes a wrong value that the same path held at `origin`. `right` is the origin of the
// expected value, if that is known.
std::string describe(const ValueLocation& location, const Origin& origin, const Origin* right) {
  if (right != nullptr && origin.state == right->state && origin.step == right->step) {
    return fmt::format(" (another rank's value: rank {}'s)", origin.rank);
  }
  const bool older = right != nullptr && origin.step < right->step &&
                     (origin.state == right->state || origin.state == location.name);
  return fmt::format(" ({} value: that of {} {})", older ? "an older" : "another state's",
                     quote(origin.state),
                     origin.step == 0 ? "as declared" : fmt::format("after step {}", origin.step));
}

template <class Entries, class IsRight, class IsFound>
std::string from_same_path(const ValueLocation& location, const Entries& entries, IsRight is_right,
                           IsFound is_found) {
  const auto right = std::ranges::find_if(entries, is_right);
  const auto found = std::ranges::find_if(entries, is_found);
  if (found == entries.end()) return "";
  return describe(location, found->second, right == entries.end() ? nullptr : &right->second);
}

// Returns the position at which the `found` elements occur in `content`. Reads at most `budget`
// bytes, and subtracts what it read.
std::optional<int64_t> search(const Content& content, std::string_view found, int64_t& budget) {
  const int size = content.dtype->size;
  const int64_t count = std::min(numel(content.shape), budget / size);
  budget -= count * size;
  const std::string bytes = content.bytes(0, count);
  for (size_t at = bytes.find(found); at != std::string::npos; at = bytes.find(found, at + 1)) {
    if (at % size == 0) return at / size;
  }
  return std::nullopt;
}

std::string misplaced(const ValueLocation& location, const Tensor& tensor, const Shape& element) {
  for (const int rank : location.model.topology().members) {
    for (const auto& [name, state] : location.model.states_of(rank)) {
      for (const Tensor& other : state->tensors) {
        const auto holds = [&](const Region& region) { return region.contains(element); };
        if (rank != location.rank && other.content == tensor.content &&
            other.sharding.volume() < numel(other.shape) &&
            std::ranges::any_of(other.sharding.regions, holds)) {
          return fmt::format(" (another rank's value: element {}, from rank {}'s shard)",
                             show(element), rank);
        }
      }
    }
  }
  return fmt::format(" (the value of element {})", show(element));
}

std::string from_elsewhere(const ValueLocation& location, const std::string& path,
                           const Tensor& tensor, std::string_view found,
                           const std::function<bool(const ContentPtr&)>& in_place) {
  const auto& paths = location.model.history().paths();
  for (const auto& [other_path, past] : paths) {
    for (const auto& [content, origin] : past.contents) {
      if (other_path != path && in_place(content)) {
        return fmt::format(" (another key's value: that of {})", other_path);
      }
    }
  }
  int64_t budget = kMostSearched;
  // The wrong elements may come from more than one place, so ever shorter prefixes are tried.
  const size_t size = tensor.dtype->size;
  for (size_t count = found.size() / size; count * size >= kFewestBytesSearched; count /= 2) {
    budget = kMostSearched;
    if (const auto position = search(*tensor.content, found.substr(0, count * size), budget)) {
      return misplaced(location, tensor, unravel(*position, tensor.shape));
    }
  }
  for (const auto& [other_path, past] : paths) {
    for (const auto& [content, origin] : past.contents) {
      if (content->dtype != tensor.dtype || content == tensor.content) continue;
      if (const auto position = search(*content, found, budget)) {
        return fmt::format(
            " ({}element {} of {} in {})", other_path == path ? "" : "another key's value: ",
            show(unravel(*position, content->shape)), other_path, quote(origin.state));
      }
    }
  }
  return "";
}

}  // namespace

std::string explain_value(const ValueLocation& location, const std::string& path,
                          const Node& found) {
  if (found.is_tensor() || found.is_container()) return "";
  if (const Node* old = template_leaf(location, path); old && same(*old, found))
    return kTemplateRemark;
  // Many leaves are None, True or False, so such a value could have come from anywhere.
  if (found.kind == Node::Kind::none || found.kind == Node::Kind::boolean) return "";

  const Node* right = find_path(location.state.tree, path);
  const auto is_right = [&](const auto& entry) { return right && same(entry.first, *right); };
  const auto is_found = [&](const auto& entry) { return same(entry.first, found); };
  const auto& paths = location.model.history().paths();
  if (const auto past = paths.find(path); past != paths.end()) {
    std::string text = from_same_path(location, past->second.values, is_right, is_found);
    if (!text.empty()) return text;
  }
  for (const auto& [other_path, past] : paths) {
    if (std::ranges::any_of(past.values, is_found)) {
      return fmt::format(" (another key's value: that of {})", other_path);
    }
  }
  return "";
}

std::string explain_elements(const ValueLocation& location, const std::string& path,
                             const Tensor& tensor, int64_t position, std::string_view found) {
  if (all_are(found, kPoison)) return " (poison: padding, or memory that was never written)";
  const int64_t count = std::ssize(found) / tensor.dtype->size;
  const auto in_place = [&](const ContentPtr& content) {
    return content && content->dtype == tensor.dtype && position + count <= numel(content->shape) &&
           content->bytes(position, count) == found;
  };
  if (const Node* old = template_leaf(location, path);
      old && old->is_tensor() && in_place(location.state.before->tensor(*old).content)) {
    return kTemplateRemark;
  }
  if (tensor.dtype->encoding == DType::Encoding::boolean) return "";
  const TrainedContent* trained = as_trained(tensor.content);
  if (trained != nullptr && location.model.steps_taken() > 0 &&
      std::holds_alternative<op::Train>(location.model.step().operation)) {
    if (trained->step == location.model.steps_taken())
      return " (the ranks' replicas have drifted apart)";
    return fmt::format(" ({} in step {})", kTrainingDiverged, trained->step);
  }

  const auto& paths = location.model.history().paths();
  if (const auto past = paths.find(path); past != paths.end()) {
    for (const auto& [content, origin] : past->second.contents) {
      if (tensor.sharding.terms == 1 && is_term(*content) && in_place(content)) {
        return fmt::format(" (rank {}'s term alone, not the sum)", origin.rank);
      }
    }
    std::string text = from_same_path(
        location, past->second.contents,
        [&](const auto& entry) { return entry.first == tensor.content; },
        [&](const auto& entry) { return in_place(entry.first); });
    if (!text.empty()) return text;
  }
  if (all_are(found, 0)) return " (zero: cleared, or never written)";
  return found.size() < kFewestBytesSearched
             ? ""
             : from_elsewhere(location, path, tensor, found, in_place);
}

std::string explain_oversize(const Tensor& tensor, const ReportedTensor& found,
                             const Report& report) {
  if (found.locals.size() != 1 || !found.locals[0].blob) return "";
  const Blob& blob = *found.locals[0].blob;
  if (blob.bytes <= tensor.sharding.volume() * tensor.dtype->size) return "";
  const std::string tail = blob.bytes <= kBlockBytes
                               ? std::string(blob.data)
                               : report.fetch(blob, (blob.bytes - 1) / kBlockBytes);
  const size_t size = std::min<size_t>(tensor.dtype->size, tail.size());
  return all_are(tail.substr(tail.size() - size), kPoison) ? " (it ends in poison: padding exposed)"
                                                           : "";
}

}  // namespace harness
