#include "checkpoint_tools/survey.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <string>
#include <utility>

#include "checkpoint/raw_index.h"
#include "checkpoint_tools/file_kinds.h"
#include "checkpoint_tools/lost_files.h"
#include "checkpoint_tools/problems.h"
#include "checkpoint_tools/weight_files.h"
#include "formats/dcp/file_names.h"
#include "values/errors.h"
#include "values/text.h"

namespace harness {
namespace {

namespace fs = std::filesystem;

// Adds the DCP whose index is `index`, or the folder's own if that is empty.
void add_dcp(Listing& listing, const std::string& index) {
  std::vector<std::string> files;
  const impl::Folder folder = listing.stored_in();
  const bool is_damaged =
      error_of([&] {
        const impl::Folder target(folder.files(), index.empty() ? folder.path() : folder / index);
        const impl::RawIndex raw = impl::read_raw_index(target);
        for (const impl::RawIndex::File& file : raw.files) listing.unclaimed.erase(file.name);
        files = impl::decode_index(raw, folder).files;
      }).has_value();
  if (is_damaged) {  // Opening it reports that.
    std::erase_if(listing.unclaimed, [](const std::string& name) {
      return name.ends_with(".distcp") || name == impl::kIndexName || impl::is_rank_index(name);
    });
  }
  std::erase_if(listing.unclaimed, [&](const std::string& name) {
    std::error_code ignored;  // PyTorch leaves an empty file for each writer that had no work.
    return name.ends_with(".distcp") && fs::file_size(listing.folder / name, ignored) == 0;
  });
  Part& part = listing.add(Part::Kind::dcp, index, std::move(files));
  part.index = index;
  part.is_main = true;
}

void find_dcp(Listing& listing) {
  const auto is_data = [](const std::string& name) { return name.ends_with(".distcp"); };
  const std::string index(impl::kIndexName);
  std::error_code ignored;
  // Eclipse and other programs keep a folder of that name.
  if ((listing.files.contains(index) && fs::is_regular_file(listing.folder / index, ignored)) ||
      std::ranges::any_of(listing.files, impl::is_rank_index)) {
    add_dcp(listing, "");
  } else if (std::erase_if(listing.unclaimed, is_data) > 0) {
    listing.add_damaged("", "it has data files but no .metadata: it is lost, or no save finished");
  }
}

void choose_main(std::vector<Part>& parts) {
  if (std::ranges::any_of(parts, &Part::is_main)) return;
  const auto is_safetensors = [](const Part& part) { return part.kind == Part::Kind::safetensors; };
  auto main = std::ranges::find(parts, "model", &Part::weights);
  if (main == parts.end() && std::ranges::count_if(parts, is_safetensors) == 1) {
    main = std::ranges::find_if(parts, is_safetensors);
  }
  if (main != parts.end()) main->is_main = true;
}

bool is_judged(const Part& part) {
  return part.kind != Part::Kind::not_judged;
}

bool lies_in(const fs::path& inner, const fs::path& outer) {
  return std::ranges::mismatch(outer, inner).in1 == outer.end();
}

// Walks a folder's tree, and reads each folder once, however many links lead to it.
class Surveyor {
 public:
  explicit Surveyor(const fs::path& root) : root_(real_path(root)) {}

  std::vector<Part> walk(const fs::path& folder, const std::string& directory) {
    Listing listing = list(folder, directory);
    find_dcp(listing);
    find_weights(listing);
    for (const std::string& name : std::set(listing.unclaimed)) add_by_kind(listing, name);
    choose_main(listing.parts);
    find_lost_files(listing);
    for (const Part& part : listing.parts) {
      for (const std::string& file : part.files) {
        if (file.find('/') != std::string::npos)
          claimed_.insert((folder / file).lexically_normal());
      }
    }
    for (const std::string& name : listing.folders) enter(listing, name);
    if (!directory.empty()) check_holds_checkpoint(listing);
    return std::move(listing.parts);
  }

 private:
  static fs::path real_path(const fs::path& path) {
    std::error_code ignored;
    return fs::canonical(path, ignored);
  }

  Listing list(const fs::path& folder, const std::string& directory) const {
    Listing listing{folder, directory};
    for (std::string& name : impl::native_file_system().list(folder)) {
      std::error_code ignored;
      if (claimed_.contains((folder / name).lexically_normal())) continue;
      (fs::is_directory(folder / name, ignored) ? listing.folders : listing.files)
          .insert(std::move(name));
    }
    listing.unclaimed = listing.files;
    return listing;
  }

  void enter(Listing& parent, const std::string& name) {
    if (name.starts_with('.') || name == "lost+found") {
      return parent.add_not_judged(name + "/", "a hidden folder");
    }
    if (name == "blobs" && parent.folders.contains("snapshots")) {
      return parent.add_not_judged(name + "/", "a cache's files are read through its snapshots");
    }
    const fs::path path = parent.folder / name;
    const fs::path real = real_path(path);
    if (fs::is_symlink(path) && is_walked_in_place(real)) {
      parent.add(Part::Kind::pointer, name).detail = real.lexically_relative(root_);
      return;
    }
    if (lies_in(root_, real) || !visited_.insert(real).second) {
      return parent.add_not_judged(name + "/", "it leads back to " + real.string());
    }
    std::vector<Part> inside = walk(path, parent.directory + name + "/");
    constexpr size_t kMaxNamed = 20;
    if (inside.size() > kMaxNamed && std::ranges::none_of(inside, is_judged)) {
      return parent.add_not_judged(name + "/", "none of the " + std::to_string(inside.size()) +
                                                   " files in it is of a known format");
    }
    std::ranges::move(inside, std::back_inserter(parent.parts));
  }

  // Whether the walk comes to this folder without following a link.
  bool is_walked_in_place(const fs::path& real) const {
    const auto is_hidden = [](const fs::path& name) { return name.string().starts_with('.'); };
    return real == root_ || (lies_in(real, root_) &&
                             std::ranges::none_of(real.lexically_relative(root_), is_hidden));
  }

  fs::path root_;
  std::set<fs::path> visited_;
  std::set<fs::path> claimed_;  // The files in subfolders that an index above them names.
};

std::vector<Part> survey_file(const fs::path& path) {
  const std::string name = path.filename();
  Listing listing{path.parent_path(), "", {name}, {}, {name}};
  if (name.ends_with(impl::kIndexName)) {
    add_dcp(listing, name);
  } else if (is_weight_map(name)) {
    add_mapped_weights(listing, name);
  } else if (name.ends_with(".safetensors")) {
    listing.add(Part::Kind::safetensors, name, {name});
  } else {
    open_stored(path);  // A file that the system cannot read is not bad usage.
    add_by_kind(listing, name);
  }
  Part& part = listing.parts.at(0);
  part.stands_alone = part.index.empty();
  part.weights = weights_named(name);
  if (part.is_checkpoint() || part.kind == Part::Kind::damaged) return std::move(listing.parts);
  throw UsageError(one_line(path.string()) + " is not a checkpoint" +
                   (is_judged(part) ? "" : " (" + one_line(part.detail) + ")") +
                   ": name a folder, a .metadata, or a file of torch.save or safetensors");
}

}  // namespace

std::vector<Part> survey_folder(const fs::path& folder) {
  std::vector<Part> parts = Surveyor(folder).walk(folder, "");
  std::ranges::stable_sort(parts, {}, &Part::name);
  return parts;
}

std::vector<Part> survey(const fs::path& path) {
  std::error_code problem;
  const fs::file_status status = fs::status(path, problem);
  if (status.type() == fs::file_type::not_found ||
      problem == std::errc::too_many_symbolic_link_levels) {
    throw UsageError("there is no file or folder " + quote(path.string()) +
                     (fs::is_symlink(path, problem) ? ": it is a broken link" : ""));
  }
  if (fs::is_other(status)) {
    throw UsageError(quote(path.string()) + " is not a checkpoint: it is a pipe or a device");
  }
  std::vector<Part> parts = fs::is_directory(status) ? survey_folder(path) : survey_file(path);
  const auto checkpoints = std::ranges::count_if(parts, &Part::is_checkpoint);
  const bool is_damaged = std::ranges::count(parts, Part::Kind::damaged, &Part::kind) > 0;
  if (checkpoints == 0 && !is_damaged) {
    throw UsageError("there is no checkpoint in " + one_line(path.string()) +
                     ": it has no .metadata, and no file of torch.save or safetensors");
  }
  for (Part& part : parts) part.is_only = checkpoints == 1 && !is_damaged;
  return parts;
}

const Part* main_checkpoint(const std::vector<Part>& parts) {
  auto main = std::ranges::find_if(
      parts, [](const Part& part) { return part.is_main && part.directory.empty(); });
  if (main == parts.end() && std::ranges::count_if(parts, &Part::is_checkpoint) == 1) {
    main = std::ranges::find_if(parts, &Part::is_checkpoint);
  }
  return main == parts.end() ? nullptr : &*main;
}

std::string several_checkpoints(const fs::path& path, const std::vector<Part>& parts) {
  constexpr size_t kShownBytes = 200;
  std::vector<std::string> names;
  for (const Part& part : parts) {
    if (part.is_checkpoint()) names.push_back(part.name);
  }
  return one_line(path.string() + " holds " + plural(names.size(), "checkpoint") +
                  "; name one of them: " + shorten(join(names, ", "), kShownBytes));
}

}  // namespace harness
