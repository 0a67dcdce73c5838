// Implements `shardproof inspect`.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "checkpoint_tools/checkpoint.h"
#include "checkpoint_tools/python_json.h"
#include "checkpoint_tools/sha256.h"
#include "checkpoint_tools/survey.h"
#include "checkpoint_tools/tools.h"
#include "values/text.h"

namespace harness {
namespace {

using shardproof::Box;

constexpr int kJsonFormat = 1;

// Returns the item's distinct chunks in order of offset. Empty ones are included, as PyTorch lists
// them.
std::vector<const Box*> listed_chunks(const Leaf& leaf) {
  if (!leaf.item) return {&leaf.whole};
  std::vector<const Box*> boxes;
  impl::for_each_record(*leaf.item, [&](const Box& box, const auto&) { boxes.push_back(&box); });
  std::ranges::sort(boxes, {}, [](const Box* box) { return std::tie(box->offset, box->size); });
  const auto repeats = std::ranges::unique(boxes, [](auto* a, auto* b) { return *a == *b; });
  boxes.erase(repeats.begin(), repeats.end());
  return boxes;
}

// Lists one checkpoint.
class Inspector {
 public:
  Inspector(Checkpoint& checkpoint, bool sha256, Problems& problems, Progress& progress)
      : checkpoint_(checkpoint), sha256_(sha256), problems_(problems), progress_(progress) {}

  void read() {
    for (const Leaf& leaf : checkpoint_.items()) {
      rows_.push_back({leaf.key.empty() ? "\"\"" : one_line(leaf.key)});
      fields_.clear();
      const std::optional<std::string> problem = problems_.check([&] {
        if (leaf.dtype) return read_tensor(leaf);
        if (leaf.error) throw shardproof::Error(*leaf.error);
        read_object(leaf);
      });
      if (problem) {
        field("error", json_string(*problem));
        rows_.back()[kDetail] = "(cannot be read)";
      }
      items_.push_back(fmt::format("    {}: {{{}}}", json_string(leaf.key), join(fields_, ", ")));
    }
  }

  void print(std::ostream& out) const {
    constexpr size_t kWidest = 64;  // A longer cell pushes the rest of its row along.
    std::array<size_t, kDetail + 1> widths{};
    for (const Row& row : rows_) {
      for (size_t i = 0; i < kDetail; ++i) {
        if (row[i].size() <= kWidest) widths[i] = std::max(widths[i], row[i].size());
      }
    }
    for (const Row& row : rows_) {
      std::string line;
      for (size_t i = 0; i < row.size(); ++i) line += fmt::format("{:<{}}  ", row[i], widths[i]);
      out << line.erase(line.find_last_not_of(' ') + 1) << '\n';
    }
    out << fmt::format("{} of {} and {}, in {} ({})\n", plural(tensors_, "tensor"),
                       show_bytes(bytes_), plural(rows_.size() - tensors_, "other value"),
                       plural(checkpoint_.file_count(), "file"), checkpoint_.layout());
  }

  // The fields `layout` and `items`.
  std::string json() const {
    return fmt::format("\"layout\": \"{}\",\n  \"items\": {{\n{}\n  }}", checkpoint_.layout(),
                       join(items_, ",\n"));
  }

 private:
  enum Column { kKey, kType, kShape, kChunks, kDetail };
  using Row = std::array<std::string, kDetail + 1>;

  void field(const char* name, const std::string& json) {
    fields_.push_back(fmt::format("\"{}\": {}", name, json));
  }

  void read_tensor(const Leaf& leaf) {
    ++tensors_;
    bytes_ += leaf.bytes();
    std::vector<std::string> chunks;
    for (const Box* box : listed_chunks(leaf)) {
      chunks.push_back(fmt::format(R"({{"offsets": {}, "sizes": {}}})", box->offset, box->size));
    }
    Row& row = rows_.back();
    row[kType] = leaf.dtype->name;
    row[kShape] = impl::to_text(leaf.shape());
    row[kChunks] = plural(chunks.size(), "chunk");
    row[kDetail] = show_bytes(leaf.bytes());
    field("kind", "\"tensor\"");
    field("dtype", json_string(leaf.dtype->name));
    field("shape", row[kShape]);
    field("chunks", "[" + join(chunks, ", ") + "]");
    if (leaf.error) throw shardproof::Error(*leaf.error);
    if (!sha256_) return;
    row[kDetail] = sha256_of(leaf.read(window_), progress_);
    field("sha256", json_string(row[kDetail]));
  }

  void read_object(const Leaf& leaf) {
    constexpr size_t kShownBytes = 60;
    const std::string type = leaf.type();
    field("kind", "\"object\"");
    field("type", json_string(type));
    rows_.back()[kType] = one_line(type.starts_with("builtins.") ? type.substr(9) : type);
    std::optional<std::string> shown;
    if (leaf.value) {
      shown = impl::with_context("'" + leaf.key + "'",
                                 [&] { return json_value(leaf.pickle->pickle, *leaf.value); });
    }
    if (shown) {
      field("json", *shown);
    } else if (!leaf.value || impl::is_plain_value(leaf.pickle->pickle, *leaf.value)) {
      shown = leaf.text();
    }
    rows_.back()[kDetail] = one_line(shorten(shown.value_or(""), kShownBytes));
  }

  Checkpoint& checkpoint_;
  bool sha256_;
  Problems& problems_;
  Progress& progress_;
  size_t tensors_ = 0;
  double bytes_ = 0;
  std::vector<Row> rows_;
  std::vector<std::string> items_;   // Each item as JSON.
  std::vector<std::string> fields_;  // The JSON fields of the item being read.
  std::string window_;
};

// The fields that say what was wrong, and what was not judged.
std::string remarks_as_json(const std::vector<Part>& parts, const Problems& problems) {
  std::vector<std::string> messages;
  for (const std::string& message : problems.messages()) messages.push_back(json_string(message));
  std::vector<std::string> not_judged;
  for (const Part& part : parts) {
    if (part.kind != Part::Kind::not_judged) continue;
    not_judged.push_back(json_string(part.name) + ": " + json_string(part.detail));
  }
  return fmt::format("\"problems\": [{}],\n  \"not_judged\": {{{}}}", join(messages, ", "),
                     join(not_judged, ", "));
}

}  // namespace

Inspection inspect_checkpoint(const std::filesystem::path& path, bool sha256, std::ostream& out) {
  const std::vector<Part> parts = survey(path);
  const Part* main = main_checkpoint(parts);
  std::ostringstream found;  // Problems go below the tables, where they are seen.
  Problems problems(found);
  Progress progress("hashed", checkpoint_bytes(parts));
  std::optional<std::string> main_json;
  if (!main && std::ranges::any_of(parts, &Part::is_checkpoint)) {
    main_json = "\"layout\": \"folder\",\n  \"items\": {}";
  }
  std::vector<std::string> others;
  for (const Part& part : parts) {
    problems.check_side_file(part);
    std::unique_ptr<Checkpoint> checkpoint;
    if (!part.is_checkpoint() || problems.check([&] { checkpoint = open_checkpoint(part); }))
      continue;
    Inspector inspector(*checkpoint, sha256, problems, progress);
    inspector.read();
    if (!part.is_only) out << one_line(part.name) << ":\n";
    inspector.print(out);
    if (!part.is_only) out << '\n';
    if (&part == main) {
      main_json = inspector.json() + ",\n  \"path\": " + json_string(part.name);
    } else {
      others.push_back(fmt::format("{}: {{{}}}", json_string(part.name), inspector.json()));
    }
  }
  out << found.str();
  Inspection result{problems.count() == 0};
  if (main_json) {
    result.json =
        fmt::format("{{\n  \"format\": {},\n  {},\n  \"others\": {{{}}},\n  {}\n}}\n", kJsonFormat,
                    *main_json, join(others, ",\n  "), remarks_as_json(parts, problems));
  }
  return result;
}

}  // namespace harness
