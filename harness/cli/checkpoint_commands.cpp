#include "cli/checkpoint_commands.h"

#include <CLI/CLI.hpp>
#include <iostream>
#include <memory>
#include <optional>

#include "checkpoint_tools/tools.h"
#include "cli/commands.h"
#include "results/output_file.h"
#include "values/errors.h"
#include "values/text.h"

namespace harness {
namespace {

struct CheckpointArguments {
  std::string path;
  std::string other;
  std::string json;
  bool sha256 = false;
};

int status_of(bool is_fine) {
  if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
  return is_fine ? kFine : kFailed;
}

int inspect(const CheckpointArguments& arguments) {
  for (const char* suffix : {".metadata", ".distcp", ".safetensors", ".safetensors.index.json"}) {
    if (!arguments.json.ends_with(suffix)) continue;
    throw UsageError("--json " + quote(arguments.json) + " would replace a checkpoint's file");
  }
  std::optional<OutputFile> file;
  if (!arguments.json.empty()) file.emplace(arguments.json, OutputFile::Kind::inspection);
  std::ostream& table = arguments.json == "/dev/stdout" ? std::cerr : std::cout;
  const Inspection inspection = inspect_checkpoint(arguments.path, arguments.sha256, table);
  if (file && inspection.json) file->write(*inspection.json);
  return status_of(inspection.is_intact);
}

int verify(const CheckpointArguments& arguments) {
  return status_of(verify_checkpoint(arguments.path, std::cout));
}

int diff(const CheckpointArguments& arguments) {
  return status_of(diff_checkpoints(arguments.path, arguments.other, std::cout));
}

}  // namespace

void add_checkpoint_commands(CLI::App& app, std::function<int()>& chosen) {
  const auto arguments = std::make_shared<CheckpointArguments>();
  const auto add = [&](const char* name, const char* purpose, auto* run, const std::string& one,
                       const std::string& example) {
    CLI::App* command = app.add_subcommand(name, purpose);
    command
        ->add_option("CHECKPOINT", arguments->path,
                     "A checkpoint's folder, its .metadata, or a .safetensors file")
        ->required();
    command->footer("Examples:\n  shardproof " + example + "\n\nExit status: 0 fine; 1 " + one +
                    "; 2 bad usage or no checkpoint there;\n3 the system failed to read it.");
    command->callback([&chosen, arguments, run] { chosen = [=] { return run(*arguments); }; });
    return command;
  };
  CLI::App* listing = add("inspect", "List a checkpoint's keys, dtypes, shapes and chunks", inspect,
                          "damaged", "inspect ckpt/ --sha256 --json items.json");
  listing->add_option("--json", arguments->json, "Write the list as JSON")->type_name("FILE");
  listing->add_flag("--sha256", arguments->sha256, "Read each tensor, and give its SHA-256");
  add("verify", "Check a checkpoint's index, coverage and checksums", verify, "damaged",
      "verify ckpt/");
  add("diff", "Compare two checkpoints' values, however each was sharded", diff,
      "different or damaged", "diff ckpt/ resharded/")
      ->add_option("OTHER", arguments->other, "The one to compare it with")
      ->required();
}

}  // namespace harness
