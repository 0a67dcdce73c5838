// Implements `shardproof verify`.
#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "checkpoint_tools/checkpoint.h"
#include "checkpoint_tools/survey.h"
#include "checkpoint_tools/tools.h"
#include "values/text.h"

namespace harness {
namespace {

class Verifier {
 public:
  Verifier(const std::vector<Part>& parts, std::ostream& out)
      : parts_(parts), out_(out), problems_(out), progress_("verified", checkpoint_bytes(parts)) {}

  bool run() {
    for (const Part& part : parts_) {
      if (!part.is_checkpoint()) {
        problems_.check_side_file(part);
        json_files_ += part.kind == Part::Kind::json;
      } else if (!verify(part) && (part.files.size() > 1 || !part.index.empty())) {
        verify_files_of(part);
      }
    }
    out_ << summary() << problems_.not_judged_text() << '\n';
    return problems_.count() == 0;
  }

 private:
  // Returns whether the checkpoint could be opened.
  bool verify(const Part& part) {
    const size_t earlier_problems = problems_.count();
    std::unique_ptr<Checkpoint> checkpoint;
    if (problems_.check([&] { checkpoint = open_checkpoint(part); })) return false;
    const Verified verified = checkpoint->verify(problems_, progress_);
    total_.items += verified.items;
    total_.records += verified.records;
    total_.unchecked_records += verified.unchecked_records;
    total_.bytes += verified.bytes;
    total_.has_unchecked_index |= verified.has_unchecked_index;
    if (problems_.count() == earlier_problems &&
        (!part.is_only || part.kind == Part::Kind::torch)) {
      out_ << fmt::format("read  {}: {} of {} ({})\n", one_line(part.name),
                          plural(verified.items, "item"), show_bytes(verified.bytes),
                          checkpoint->layout());
    }
    return true;
  }

  // One lost or damaged shard keeps the whole from opening, and must not hide damage to another.
  void verify_files_of(const Part& part) {
    if (part.kind == Part::Kind::dcp) return;
    for (const std::string& file : part.files) {
      verify({.kind = part.kind,
              .name = part.directory + file,
              .folder = part.folder,
              .directory = part.directory,
              .files = {file},
              .stands_alone = true});
    }
  }

  std::string summary() const {
    std::string totals = fmt::format("{} in {} of {}", plural(total_.items, "item"),
                                     plural(total_.records, "record"), show_bytes(total_.bytes));
    if (json_files_ > 0) totals += ", and " + plural(json_files_, "JSON file");
    if (problems_.count() > 0) return plural(problems_.count(), "problem") + ": " + totals;
    std::vector<std::string> unchecked;
    if (total_.unchecked_records > 0)
      unchecked.push_back(plural(total_.unchecked_records, "record"));
    if (json_files_ > 0) unchecked.insert(unchecked.begin(), "JSON");
    if (unchecked.empty()) {
      return fmt::format("intact{}: {}{}", problems_.scope_text(), totals,
                         total_.has_unchecked_index ? "; the index has no checksum" : "");
    }
    return fmt::format(
        "well formed{}: {}; a changed value would go unseen in the {} without a checksum",
        problems_.scope_text(), totals, join(unchecked, " and the "));
  }

  const std::vector<Part>& parts_;
  std::ostream& out_;
  Problems problems_;
  Progress progress_;
  Verified total_;
  size_t json_files_ = 0;
};

}  // namespace

bool verify_checkpoint(const std::filesystem::path& path, std::ostream& out) {
  return Verifier(survey(path), out).run();
}

}  // namespace harness
