#include "checkpoint_tools/problems.h"

#include "checkpoint_tools/side_files.h"
#include "values/text.h"

namespace harness {

using shardproof::Error;
using shardproof::ErrorKind;

std::optional<Error> error_of(const std::function<void()>& action) {
  try {
    action();
    return std::nullopt;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::io) throw;
    return error;
  }
}

std::optional<std::string> Problems::check(const std::function<void()>& action) {
  const std::optional<Error> error = error_of(action);
  if (!error) return std::nullopt;
  add(*error);
  return error->what();
}

void Problems::add(const Error& error) {
  constexpr size_t kShown = 50;
  if (!seen_.insert(error.what()).second) return;
  messages_.emplace_back(error.what());
  if (count() <= kShown) {
    out_ << (error.kind() == ErrorKind::corrupt ? "DAMAGED  " : "UNREADABLE  ")
         << one_line(error.what()) << '\n';
  }
  if (count() == kShown + 1) out_ << "Further problems are only counted.\n";
}

void Problems::check_side_file(const Part& part) {
  if (part.kind == Part::Kind::damaged) add({ErrorKind::corrupt, part.detail});
  if (part.kind == Part::Kind::not_judged) add_not_judged(part.name, part.detail);
  if (part.kind != Part::Kind::json) return;
  check([&] { read_json(part.folder / part.files.at(0), [](auto, auto) {}); });
}

void Problems::add_not_judged(const std::string& name, const std::string& reason) {
  ++not_judged_;
  out_ << "NOT JUDGED  " << one_line(name + ": " + reason) << '\n';
}

std::string Problems::not_judged_text() const {
  if (not_judged_ == 0) return {};
  return "; " + plural(not_judged_, "path") + (not_judged_ == 1 ? " was" : " were") + " not judged";
}

}  // namespace harness
