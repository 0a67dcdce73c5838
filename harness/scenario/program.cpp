#include "scenario/program.h"

#include "scenario/grammar.h"
#include "values/text.h"

namespace harness {
namespace {

// A number is accepted as a word, since it may come from the matrix.
std::vector<std::string> parse_words(const TomlValue& list) {
  if (list.kind != TomlValue::Kind::array || list.items.empty()) {
    list.fail(quote(list.key) + " must be a list of the command's words",
              R"(write it like ["python", "train.py", "--out", "{out}"])");
  }
  std::vector<std::string> words;
  for (const TomlValue& word : list.items) {
    if (word.kind == TomlValue::Kind::array || word.kind == TomlValue::Kind::table) {
      word.fail("a word of a command must be a string", "give each word as an item of its own");
    }
    words.push_back(word.kind == TomlValue::Kind::text ? word.text : word.inline_text());
    if (words.back().find('\0') != std::string::npos)
      word.fail("a command cannot hold a null character", "remove it");
  }
  return words;
}

}  // namespace

Program parse_program(const TomlValue& table) {
  const Fields fields(table, "a program", keys_of(Table::program));
  Program program{.command = parse_words(fields.require("command")),
                  .power_cut = fields.flag("power_cut", false)};
  if (const TomlValue* again = fields.find("again")) program.again = parse_words(*again);
  return program;
}

}  // namespace harness
