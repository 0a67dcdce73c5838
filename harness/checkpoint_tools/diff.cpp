// Implements `shardproof diff`.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "checkpoint_tools/checkpoint.h"
#include "checkpoint_tools/pairing.h"
#include "checkpoint_tools/side_files.h"
#include "checkpoint_tools/survey.h"
#include "checkpoint_tools/tensor_comparison.h"
#include "checkpoint_tools/tools.h"
#include "checkpoint_tools/value_comparison.h"
#include "values/text.h"

namespace harness {
namespace {

double bytes_to_compare(const std::vector<PartPair>& pairs) {
  double bytes = 0;
  for (const PartPair& pair : pairs) {
    if (pair.parts[0] && pair.parts[1] && pair.any().is_checkpoint()) bytes += pair.any().bytes();
  }
  return bytes;
}

class Comparison {
 public:
  Comparison(const Side& first, const Side& second, std::optional<Tolerance> tolerance,
             std::ostream& out)
      : paths_{first.path, second.path},
        pairs_(pair_parts(first, second)),
        tolerance_(tolerance),
        out_(out),
        problems_(out),
        progress_("compared", bytes_to_compare(pairs_)),
        tensors_(tolerance, progress_) {}

  bool run() {
    for (const PartPair& pair : pairs_) {
      const Part& part = pair.any();
      place_ = part.is_checkpoint() && (part.is_only || (part.is_main && part.directory.empty()))
                   ? ""
                   : " in " + one_line(part.name);
      if (!pair.parts[0] || !pair.parts[1]) {
        report_single(pair);
      } else if (part.is_checkpoint()) {
        compare_checkpoints(pair);
      } else if (part.kind == Part::Kind::json) {
        compare_json(pair);
      } else if (part.kind == Part::Kind::not_judged) {
        problems_.check_side_file(part);
      } else if (part.detail != pair.parts[1]->detail) {
        report_file(part, "names " + contrast_texts(part.detail, pair.parts[1]->detail));
      }
    }
    out_ << summary() << problems_.not_judged_text() << '\n';
    return differing_keys_ + differing_files_ + problems_.count() == 0;
  }

 private:
  std::string only_in(int side) const { return "only in " + one_line(paths_[side].string()); }

  // Safetensors keeps only one key of a tied tensor, so a conversion loses the others.
  std::string only_in(int side, const Leaf& leaf) const {
    if (leaf.tied_to.empty()) return only_in(side);
    return only_in(side) + ", where it is tied to '" + one_line(leaf.tied_to) + "'";
  }

  void report_single(const PartPair& pair) {
    const Part& part = pair.any();
    const std::string where = only_in(pair.parts[0] ? 0 : 1);
    if (part.kind == Part::Kind::damaged) {
      problems_.check_side_file(part);
    } else if (part.kind == Part::Kind::not_judged) {
      problems_.add_not_judged(part.name, where + "; " + part.detail);
    } else if (pair.is_beside) {
      problems_.add_not_judged(part.name, where);
    } else {
      report_file(part, where);
    }
  }

  void compare_checkpoints(const PartPair& pair) {
    std::unique_ptr<Checkpoint> checkpoints[2];
    std::vector<Leaf> leaves[2];
    for (const int side : {0, 1}) {
      problems_.check([&] { checkpoints[side] = open_checkpoint(*pair.parts[side]); });
    }
    if (!checkpoints[0] || !checkpoints[1]) return;
    for (const int side : {0, 1}) {
      leaves[side] = checkpoints[side]->leaves();
      for (const Leaf& leaf : leaves[side]) {
        if (leaf.error) problems_.add(*leaf.error);
      }
    }
    std::unordered_map<std::string_view, const Leaf*> unmatched;
    for (const Leaf& leaf : leaves[1]) unmatched.emplace(leaf.key, &leaf);
    for (const Leaf& leaf : leaves[0]) {
      const auto other = unmatched.extract(leaf.key);
      if (leaf.error || (other && other.mapped()->error)) continue;
      problems_.check(
          [&] { report(leaf.key, other ? compare(leaf, *other.mapped()) : only_in(0, leaf)); });
    }
    for (const Leaf& leaf : leaves[1]) {
      if (unmatched.contains(leaf.key) && !leaf.error) report(leaf.key, only_in(1, leaf));
    }
    keys_ += leaves[0].size() + unmatched.size();
  }

  std::string compare(const Leaf& first, const Leaf& second) {
    if (!first.dtype && !second.dtype) return compare_values(first, second, tolerance_);
    if (tensors_.can_compare(first, second)) return tensors_.run(first, second);
    has_cast_ |= first.dtype && second.dtype && first.shape() == second.shape();
    return describe(first) + " against " + describe(second);
  }

  // A tokenizer or a log can differ in many thousands of values, so only the first are shown.
  void compare_json(const PartPair& pair) {
    constexpr size_t kShown = 10;
    std::map<std::string, std::string> values[2];
    bool are_read = true;
    for (const int side : {0, 1}) {
      const Part& part = *pair.parts[side];
      are_read &=
          !problems_.check([&] { values[side] = json_values(part.folder / part.files[0]); });
    }
    if (!are_read) return;
    size_t differing = 0;
    const auto add = [&](const std::string& key, const std::string& text) {
      // A model's config records the dtype of its weights, which a cast changes.
      const std::string_view name = std::string_view(key).substr(key.rfind('.') + 1);
      if (tolerance_ && pair.any().files[0] == "config.json" &&
          (name == "dtype" || name == "torch_dtype")) {
        out_ << "ALLOWED  '" << one_line(key) << "'" << place_ << "  " << text << '\n';
      } else if (++differing <= kShown) {
        report(key, text);
      } else {
        ++differing_keys_;
      }
    };
    keys_ += values[0].size();
    for (const auto& [key, text] : values[0]) {
      const auto other = values[1].extract(key);
      if (!other) add(key, only_in(0));
      if (other && other.mapped() != text) add(key, contrast_texts(text, other.mapped()));
    }
    keys_ += values[1].size();
    for (const auto& [key, text] : values[1]) add(key, only_in(1));
    if (differing > kShown)
      out_ << "and " << plural(differing - kShown, "more key") << place_ << '\n';
  }

  // Does nothing if `text` is empty.
  void report(const std::string& key, const std::string& text) {
    if (text.empty()) return;
    ++differing_keys_;
    out_ << "DIFFERS  '" << one_line(key) << "'" << place_ << "  " << text << '\n';
  }

  void report_file(const Part& part, const std::string& text) {
    ++differing_files_;
    out_ << "DIFFERS  " << one_line(part.name) << "  " << text << '\n';
  }

  std::string summary() const {
    const bool differs = differing_keys_ + differing_files_ > 0;
    if (!differs && problems_.count() == 0) {
      const std::string within = tolerance_
                                     ? fmt::format(" within --rtol {} --atol {}",
                                                   tolerance_->relative, tolerance_->absolute)
                                     : "";
      return fmt::format("equal{}{}: {}", within, problems_.scope_text(), plural(keys_, "key"));
    }
    std::string text =
        fmt::format("{}: {} of {}{}", differs ? "different" : "undecided", differing_keys_,
                    plural(keys_, "key"), differs ? "" : " found to differ");
    if (differing_files_ > 0) text += ", and " + plural(differing_files_, "file");
    if (problems_.count() > 0) text += ", and " + plural(problems_.count(), "problem");
    if (has_cast_ && !tolerance_) text += "; --rtol and --atol allow for a cast";
    return text;
  }

  const std::filesystem::path paths_[2];
  const std::vector<PartPair> pairs_;
  const std::optional<Tolerance> tolerance_;
  std::ostream& out_;
  Problems problems_;
  Progress progress_;
  TensorComparison tensors_;
  std::string place_;  // Follows a key, to name the file that is being compared.
  size_t keys_ = 0;
  size_t differing_keys_ = 0;
  size_t differing_files_ = 0;
  bool has_cast_ = false;  // Whether two tensors differ in dtype but not in shape.
};

}  // namespace

bool diff_checkpoints(const std::filesystem::path& first, const std::filesystem::path& second,
                      const std::optional<Tolerance>& tolerance, std::ostream& out) {
  const Side sides[] = {{first, survey(first)}, {second, survey(second)}};
  return Comparison(sides[0], sides[1], tolerance, out).run();
}

}  // namespace harness
