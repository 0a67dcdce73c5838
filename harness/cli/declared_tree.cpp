#include "cli/declared_tree.h"

#include <fmt/format.h>

#include "checkpoint_tools/tools.h"
#include "values/errors.h"
#include "values/shape.h"
#include "values/text.h"

namespace harness {
namespace {

std::string toml_string(const std::string& text) {
  std::string quoted_text = "\"";
  for (const char c : printable(text)) {
    const bool is_special = c == '"' || c == '\\' || c == '\n' || c == '\t';
    quoted_text += is_special ? fmt::format("\\u{:04x}", c) : std::string(1, c);
  }
  return quoted_text + "\"";
}

}  // namespace

std::string declared_tree(const std::filesystem::path& checkpoint) {
  std::string pairs;
  for (const TensorListing& tensor : list_tensors(checkpoint)) {
    pairs += fmt::format("[{}, {{ tensor = {}, dtype = {} }}],\n", toml_string(tensor.key),
                         show(tensor.shape), toml_string(tensor.dtype));
  }
  if (pairs.empty()) throw UsageError(quote(checkpoint.string()) + " holds no tensor");
  return "tree.dict = [\n" + pairs + "]\n";
}

}  // namespace harness
