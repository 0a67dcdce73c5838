// Implements `shardproof diff`.
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "checkpoint_tools/opened_checkpoint.h"
#include "checkpoint_tools/progress.h"
#include "checkpoint_tools/row_major_reader.h"
#include "checkpoint_tools/tools.h"
#include "model/number.h"
#include "plan/flat_keys.h"
#include "values/text.h"

namespace harness {
namespace {

using impl::TensorRef;
using impl::TreeSpec;
using shardproof::Shape;

// One of the two checkpoints. Its leaves are listed by flat key, so that it does not matter which
// containers were stored whole.
class ComparedCheckpoint {
 public:
  explicit ComparedCheckpoint(const std::filesystem::path& path)
      : name(one_line(path.string())), checkpoint_(open_checkpoint(path)) {
    saved = impl::saved_state(checkpoint_->index, [&](const impl::Item& item) {
      return checkpoint_->reader.read_object(item);
    });
    impl::for_each_flat_leaf(saved.manifest.tree,
                             [&](std::string key, const TreeSpec& leaf, const impl::LinkedPath&) {
                               // Inside a stored dict, the keys 1 and "1" are flattened alike.
                               while (!leaves.emplace(key, &leaf).second) key += " (again)";
                               order.push_back(std::move(key));
                             });
  }

  // Returns null for a leaf that is not a tensor.
  const impl::TensorSpec* tensor_at(const TreeSpec& leaf) const {
    const auto* ref = leaf.get_if<TensorRef>();
    return ref ? &saved.manifest.tensors[ref->id] : nullptr;
  }

  bool is_unreadable(const TreeSpec& leaf) const { return error_at(leaf, saved.unreadable); }

  std::string describe(const TreeSpec& leaf) const {
    const impl::TensorSpec* tensor = tensor_at(leaf);
    if (!tensor) return one_line(impl::summary(leaf));
    return fmt::format("{} {}", tensor->dtype->name, impl::to_text(tensor->shape));
  }

  RowMajorReader read(const TreeSpec& leaf) {
    const int id = leaf.as<TensorRef>().id;
    const impl::TensorSpec& tensor = saved.manifest.tensors[id];
    OpenedCheckpoint::check_indexed(*saved.items[id]);
    std::vector<const shardproof::Box*> boxes;
    for (const impl::ShardSpec& shard : tensor.shards) {
      if (!shard.pieces.empty()) boxes.push_back(&shard.pieces[0].box);
    }
    return {tensor.dtype, tensor.shape, boxes,
            [this, id](int shard) { return checkpoint_->reader.open_shard(saved, id, shard); },
            window_};
  }

  const std::string name;
  impl::SavedState saved;
  std::map<std::string, const TreeSpec*> leaves;
  std::vector<std::string> order;

 private:
  std::unique_ptr<OpenedCheckpoint> checkpoint_;
  std::string window_;
};

// Counts the elements of two tensors whose bits differ.
class Differences {
 public:
  explicit Differences(const impl::TensorSpec& tensor)
      : shape_(tensor.shape), dtype_(*find_dtype(tensor.dtype->name)) {}

  void add(std::string_view first, std::string_view second) {
    const size_t size = dtype_.size;
    constexpr size_t kBlockBytes = 4096;
    for (size_t block = 0; block < first.size(); block += kBlockBytes) {
      if (first.substr(block, kBlockBytes) == second.substr(block, kBlockBytes)) continue;
      for (size_t at = block; at < std::min(block + kBlockBytes, first.size()); at += size) {
        if (std::memcmp(&first[at], &second[at], size) == 0) continue;
        if (count_++ == 0) note_first(seen_ + at / size, &first[at], &second[at]);
      }
    }
    seen_ += first.size() / size;
  }

  // Describes the differences; empty if there are none.
  std::string text() const {
    if (count_ == 0) return {};
    return fmt::format("{} of {}, first at {}", count_, plural(seen_, "element"), first_);
  }

 private:
  void note_first(size_t position, const char* first, const char* second) {
    Shape index(shape_.size());
    for (size_t d = index.size(); d-- > 0; position /= shape_[d]) {
      index[d] = static_cast<int64_t>(position % shape_[d]);
    }
    std::string a = show_element(dtype_, first);
    std::string b = show_element(dtype_, second);
    if (a == b) {
      a += " (bytes " + to_hex({first, static_cast<size_t>(dtype_.size)}) + ")";
      b += " (bytes " + to_hex({second, static_cast<size_t>(dtype_.size)}) + ")";
    }
    first_ = fmt::format("{}: {} against {}", impl::to_text(index), a, b);
  }

  const Shape& shape_;
  const DType& dtype_;
  size_t seen_ = 0;
  size_t count_ = 0;
  std::string first_;
};

// Follows two unequal lists or tuples of one length down to the first items that differ.
std::string contrast_values(const TreeSpec& a, const TreeSpec& b, const std::string& where = {}) {
  const auto* first = impl::sequence_of(a);
  const auto* second = impl::sequence_of(b);
  if (first && a.value().index() == b.value().index() && first->size() == second->size()) {
    for (size_t i = 0; i < first->size(); ++i) {
      if (impl::same_value((*first)[i], (*second)[i])) continue;
      return contrast_values((*first)[i], (*second)[i], fmt::format("{}[{}]", where, i));
    }
  }
  const std::string shown[] = {one_line(impl::summary(a)), one_line(impl::summary(b))};
  return fmt::format("{}{} against {}{}", where.empty() ? "" : "at " + where + ": ", shown[0],
                     shown[0] == shown[1] ? "a different " : "", shown[1]);
}

class Comparison {
 public:
  Comparison(ComparedCheckpoint& first, ComparedCheckpoint& second, Problems& problems,
             std::ostream& out)
      : first_(first), second_(second), problems_(problems), out_(out) {}

  // Returns how many keys differ.
  size_t run() {
    Progress progress("compared", bytes_to_compare());
    for (const std::string& key : first_.order) {
      const auto other = second_.leaves.find(key);
      if (other == second_.leaves.end()) {
        report_only_in(first_, key);
        continue;
      }
      problems_.check([&] {
        const std::string text = compare(*first_.leaves.at(key), *other->second, progress);
        if (!text.empty()) report(key, text);
      });
    }
    for (const std::string& key : second_.order) {
      if (!first_.leaves.contains(key)) report_only_in(second_, key);
    }
    return differing_;
  }

 private:
  // Whether they are tensors whose elements can be compared.
  bool are_alike(const TreeSpec& a, const TreeSpec& b) const {
    if (first_.is_unreadable(a) || second_.is_unreadable(b)) return false;
    const impl::TensorSpec* x = first_.tensor_at(a);
    const impl::TensorSpec* y = second_.tensor_at(b);
    return x && y && x->dtype == y->dtype && x->shape == y->shape;
  }

  double bytes_to_compare() const {
    double bytes = 0;
    for (const auto& [key, leaf] : first_.leaves) {
      const auto other = second_.leaves.find(key);
      if (other == second_.leaves.end() || !are_alike(*leaf, *other->second)) continue;
      const impl::TensorSpec& tensor = *first_.tensor_at(*leaf);
      bytes += static_cast<double>(bytes_of(tensor.dtype, tensor.shape));
    }
    return bytes;
  }

  std::string compare(const TreeSpec& a, const TreeSpec& b, Progress& progress) {
    // It has been reported as a problem already.
    if (first_.is_unreadable(a) || second_.is_unreadable(b)) return {};
    if (!a.get_if<TensorRef>() && !b.get_if<TensorRef>()) {
      return impl::same_value(a, b) ? "" : contrast_values(a, b);
    }
    if (!are_alike(a, b)) return first_.describe(a) + " against " + second_.describe(b);
    RowMajorReader x = first_.read(a);
    RowMajorReader y = second_.read(b);
    Differences differences(*first_.tensor_at(a));
    for (std::string_view bytes = x.next(); !bytes.empty(); bytes = x.next()) {
      differences.add(bytes, y.next());
      progress.advance(std::ssize(bytes));
    }
    return differences.text();
  }

  void report_only_in(const ComparedCheckpoint& side, const std::string& key) {
    if (!side.is_unreadable(*side.leaves.at(key))) report(key, "only in " + side.name);
  }

  void report(const std::string& key, const std::string& text) {
    ++differing_;
    out_ << "DIFFERS  '" << one_line(key) << "'  " << text << '\n';
  }

  ComparedCheckpoint& first_;
  ComparedCheckpoint& second_;
  Problems& problems_;
  std::ostream& out_;
  size_t differing_ = 0;
};

}  // namespace

bool diff_checkpoints(const std::filesystem::path& first, const std::filesystem::path& second,
                      std::ostream& out) {
  Problems problems(out);
  std::optional<ComparedCheckpoint> sides[2];
  problems.check([&] { sides[0].emplace(first); });
  problems.check([&] { sides[1].emplace(second); });
  if (problems.count() > 0) return false;
  size_t keys = sides[0]->leaves.size();
  for (const std::string& key : sides[1]->order) keys += !sides[0]->leaves.contains(key);
  for (const std::optional<ComparedCheckpoint>& side : sides) {
    for (const shardproof::Error& error : side->saved.unreadable) {
      problems.check([&] { throw shardproof::Error(error); });
    }
  }

  const size_t differing = Comparison(*sides[0], *sides[1], problems, out).run();
  if (differing == 0 && problems.count() == 0) {
    out << "equal: " << plural(keys, "key") << '\n';
    return true;
  }
  out << (differing > 0 ? "different: " : "undecided: ") << differing << " of "
      << plural(keys, "key");
  if (differing == 0) out << " found to differ";
  if (problems.count() > 0) out << ", and " << plural(problems.count(), "problem");
  out << '\n';
  return false;
}

}  // namespace harness
