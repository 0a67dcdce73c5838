// Implements `shardproof inspect`.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "checkpoint_tools/opened_checkpoint.h"
#include "checkpoint_tools/progress.h"
#include "checkpoint_tools/python_json.h"
#include "checkpoint_tools/row_major_reader.h"
#include "checkpoint_tools/tools.h"
#include "values/text.h"

namespace harness {
namespace {

using impl::Item;
using shardproof::Box;

constexpr int kJsonFormat = 1;

const char* name_of(impl::CheckpointFormat format) {
  constexpr const char* kNames[] = {"dcp", "dcp-per-rank", "safetensors"};
  return kNames[static_cast<int>(format)];
}

std::string sha256_of(RowMajorReader& reader, Progress& progress) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  bool works = context && EVP_DigestInit_ex(context.get(), EVP_sha256(), nullptr);
  for (std::string_view bytes = reader.next(); works && !bytes.empty(); bytes = reader.next()) {
    works = EVP_DigestUpdate(context.get(), bytes.data(), bytes.size());
    progress.advance(std::ssize(bytes));
  }
  std::string digest(32, '\0');
  auto* out = reinterpret_cast<unsigned char*>(digest.data());
  if (!works || !EVP_DigestFinal_ex(context.get(), out, nullptr)) {
    throw std::runtime_error("OpenSSL cannot compute SHA-256");
  }
  return to_hex(digest);
}

// Returns the item's distinct chunks in order of offset. Empty ones are included, as PyTorch lists
// them.
std::vector<const Box*> listed_chunks(const Item& item) {
  std::vector<const Box*> boxes;
  impl::for_each_record(item, [&](const Box& box, const auto&) { boxes.push_back(&box); });
  std::ranges::sort(boxes, {}, [](const Box* box) { return std::tie(box->offset, box->size); });
  const auto repeats = std::ranges::unique(boxes, [](auto* a, auto* b) { return *a == *b; });
  boxes.erase(repeats.begin(), repeats.end());
  return boxes;
}

double tensor_bytes(const impl::Index& index) {
  double bytes = 0;
  for (const Item& item : index.items) {
    if (item.dtype && !item.error) bytes += static_cast<double>(bytes_of(item.dtype, item.shape));
  }
  return bytes;
}

class Inspector {
 public:
  Inspector(OpenedCheckpoint& checkpoint, bool sha256, Problems& problems)
      : checkpoint_(checkpoint), sha256_(sha256), problems_(problems) {}

  void read() {
    Progress progress("hashed", tensor_bytes(checkpoint_.index));
    for (const Item& item : checkpoint_.index.items) {
      rows_.push_back({item.key.empty() ? "\"\"" : one_line(item.key)});
      fields_.clear();
      const std::optional<std::string> problem = problems_.check([&] {
        if (item.error) throw shardproof::Error(*item.error);
        item.dtype ? read_tensor(item, progress) : read_object(item);
      });
      if (problem) {
        field("error", json_string(*problem));
        rows_.back()[kDetail] = "(cannot be read)";
      }
      items_.push_back(fmt::format("    {}: {{{}}}", json_string(item.key), join(fields_, ", ")));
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
    const impl::Index& index = checkpoint_.index;
    const size_t tensors =
        std::ranges::count_if(index.items, [](const Item& item) { return item.dtype != nullptr; });
    out << fmt::format("{} of {} and {}, in {} ({})\n", plural(tensors, "tensor"),
                       show_bytes(tensor_bytes(index)),
                       plural(index.items.size() - tensors, "other value"),
                       plural(index.files.size(), "file"), name_of(index.format));
  }

  std::string json() const {
    return fmt::format(
        "{{\n  \"format\": {},\n  \"layout\": \"{}\",\n  \"items\": {{\n{}\n  }}\n}}\n",
        kJsonFormat, name_of(checkpoint_.index.format), join(items_, ",\n"));
  }

 private:
  enum Column { kKey, kType, kShape, kChunks, kDetail };
  using Row = std::array<std::string, kDetail + 1>;

  void field(const char* name, const std::string& json) {
    fields_.push_back(fmt::format("\"{}\": {}", name, json));
  }

  void read_tensor(const Item& item, Progress& progress) {
    std::vector<std::string> chunks;
    for (const Box* box : listed_chunks(item)) {
      chunks.push_back(fmt::format(R"({{"offsets": {}, "sizes": {}}})", box->offset, box->size));
    }
    Row& row = rows_.back();
    row[kType] = item.dtype->name;
    row[kShape] = impl::to_text(item.shape);
    row[kChunks] = plural(chunks.size(), "chunk");
    row[kDetail] = show_bytes(static_cast<double>(bytes_of(item.dtype, item.shape)));
    field("kind", "\"tensor\"");
    field("dtype", json_string(item.dtype->name));
    field("shape", row[kShape]);
    field("chunks", "[" + join(chunks, ", ") + "]");

    impl::check_chunks(item);
    std::vector<const Box*> boxes;
    for (const impl::Chunk& chunk : item.chunks) {
      checkpoint_.reader.check_presence(item, chunk.location);
      boxes.push_back(&chunk.box);
    }
    if (!sha256_) return;
    RowMajorReader reader(
        item.dtype, item.shape, boxes,
        [&](int chunk) { return checkpoint_.reader.open_chunk(item, item.chunks[chunk]); },
        window_);
    row[kDetail] = sha256_of(reader, progress);
    field("sha256", json_string(row[kDetail]));
  }

  void read_object(const Item& item) {
    constexpr size_t kShownBytes = 60;
    field("kind", "\"object\"");
    checkpoint_.reader.visit_object(item, [&](impl::Pickle& pickle) {
      const std::string type = impl::python_type(pickle.root());
      field("type", json_string(type));
      rows_.back()[kType] = one_line(type.starts_with("builtins.") ? type.substr(9) : type);
      if (const std::optional<std::string> json = json_value(pickle)) {
        field("json", *json);
        rows_.back()[kDetail] = one_line(shorten(*json, kShownBytes));
      }
    });
  }

  OpenedCheckpoint& checkpoint_;
  bool sha256_;
  Problems& problems_;
  std::vector<Row> rows_;
  std::vector<std::string> items_;   // Each item as JSON.
  std::vector<std::string> fields_;  // The JSON fields of the item being read.
  std::string window_;
};

}  // namespace

Inspection inspect_checkpoint(const std::filesystem::path& path, bool sha256, std::ostream& out) {
  std::ostringstream found;  // Problems go below the table, where they are seen.
  Problems problems(found);
  Inspection result;
  std::unique_ptr<OpenedCheckpoint> checkpoint;
  if (!problems.check([&] { checkpoint = open_checkpoint(path); })) {
    Inspector inspector(*checkpoint, sha256, problems);
    inspector.read();
    inspector.print(out);
    result = {problems.count() == 0, inspector.json()};
  }
  out << found.str();
  return result;
}

}  // namespace harness
