#include "cli/checkpoint_commands.h"

#include <CLI/CLI.hpp>
#include <cmath>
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
  std::optional<double> rtol;
  std::optional<double> atol;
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
  std::optional<Tolerance> tolerance;
  if (arguments.rtol || arguments.atol) {
    tolerance = {arguments.rtol.value_or(0), arguments.atol.value_or(0)};
    for (const double bound : {tolerance->relative, tolerance->absolute}) {
      if (std::isfinite(bound) && bound >= 0) continue;
      throw UsageError("--rtol and --atol take a finite number that is not negative, such as 1e-3");
    }
  }
  return status_of(diff_checkpoints(arguments.path, arguments.other, tolerance, std::cout));
}

}  // namespace

void add_checkpoint_commands(CLI::App& app, ChosenCommand& chosen) {
  const auto arguments = std::make_shared<CheckpointArguments>();
  const auto add = [&](const char* name, const char* purpose, auto* run, const std::string& one,
                       const std::string& example) {
    CLI::App* command = app.add_subcommand(name, purpose);
    command
        ->add_option("CHECKPOINT", arguments->path,
                     "A folder, a .metadata, or a file of torch.save or safetensors")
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
  add("verify", "Check a checkpoint, or a folder of them, for damage", verify, "damaged",
      "verify ckpt/");
  CLI::App* comparison =
      add("diff", "Compare two checkpoints' values, in any formats and shardings", diff,
          "different or damaged",
          "diff ckpt/ resharded/\n  shardproof diff ckpt/ resharded/ --rtol 1e-3 --atol 1e-7");
  comparison->add_option("OTHER", arguments->other, "The one to compare it with")->required();
  comparison
      ->add_option("--rtol", arguments->rtol,
                   "Let floats differ by this fraction of OTHER's, and dtypes differ")
      ->type_name("X");
  comparison
      ->add_option("--atol", arguments->atol,
                   "Let floats differ by this much more, and dtypes differ")
      ->type_name("X");
}

}  // namespace harness
