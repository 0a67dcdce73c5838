// Implements `shardproof verify`.
#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "checkpoint_tools/opened_checkpoint.h"
#include "checkpoint_tools/progress.h"
#include "checkpoint_tools/tools.h"
#include "values/text.h"

namespace harness {
namespace {

struct Record {
  const impl::Item* item;
  shardproof::Box box;
  impl::Location location;

  auto place() const { return std::tuple(location.file, location.offset, location.length); }
};

// Returns each record once, in the order in which they are stored.
std::vector<Record> records_of(const impl::Index& index, Problems& problems) {
  std::vector<Record> records;
  for (const impl::Item& item : index.items) {
    if (problems.check([&] { OpenedCheckpoint::check_indexed(item); })) continue;
    impl::for_each_record(item, [&](const shardproof::Box& box, const impl::Location& at) {
      records.push_back({&item, box, at});
    });
  }
  std::ranges::stable_sort(records, {}, &Record::place);
  if (index.exact) {  // Only our own tied tensors share records.
    records.erase(std::ranges::unique(records, {}, &Record::place).begin(), records.end());
  }
  return records;
}

void check_tree(const impl::Index& index) {
  const impl::SavedState saved =
      impl::saved_state(index, [](const impl::Item&) { return std::nullopt; });
  if (!saved.unreadable.empty()) throw shardproof::Error(saved.unreadable[0]);
}

}  // namespace

bool verify_checkpoint(const std::filesystem::path& path, std::ostream& out) {
  Problems problems(out);
  std::unique_ptr<OpenedCheckpoint> checkpoint;
  if (problems.check([&] { checkpoint = open_checkpoint(path); })) return false;
  const impl::Index& index = checkpoint->index;
  const std::vector<Record> records = records_of(index, problems);
  if (problems.count() == 0) problems.check([&] { check_tree(index); });

  double bytes = 0;
  for (const Record& record : records) bytes += static_cast<double>(record.location.length);
  size_t unchecked = 0;
  {
    Progress progress("verified", bytes);
    for (const Record& record : records) {
      // A compressed record yields more bytes than this, and progress counts only these.
      int64_t left = record.location.length;
      const auto on_read = [&](int64_t count) {
        progress.advance(std::min(count, left));
        left -= std::min(count, left);
      };
      problems.check([&] {
        unchecked += !checkpoint->reader.verify(*record.item, record.box, record.location, on_read);
      });
      on_read(left);
    }
  }

  const std::string totals = fmt::format("{} in {} of {}", plural(index.items.size(), "item"),
                                         plural(records.size(), "record"), show_bytes(bytes));
  if (problems.count() > 0) {
    out << plural(problems.count(), "problem") << ": " << totals << '\n';
    return false;
  }
  if (unchecked == 0) {
    out << "intact: " << totals << (index.exact ? "\n" : "; the index has no checksum\n");
  } else {
    out << "well formed: " << totals << "; a changed value would go unseen in the "
        << plural(unchecked, "record") << " without a checksum\n";
  }
  return true;
}

}  // namespace harness
