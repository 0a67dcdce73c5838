#include "checkpoint_tools/value_comparison.h"

#include <fmt/format.h>

#include <algorithm>

#include "checkpoint_tools/tensor_comparison.h"
#include "formats/pickle/python_text.h"
#include "values/text.h"

namespace harness {
namespace {

constexpr size_t kShownOfValue = 80;

// Follows lists or tuples of one length down to the first items that differ.
struct ValueComparison {
  impl::Pickle& first;
  impl::Pickle& second;
  const std::optional<Tolerance>& tolerance;

  // `where` gets the positions that lead to the difference.
  std::string run(const impl::PyValue& a, const impl::PyValue& b, std::string& where) const {
    using Type = impl::PyValue::Type;
    const bool is_sequence = a.type() == Type::list || a.type() == Type::tuple;
    if (is_sequence && a.type() == b.type() && a.items().size() == b.items().size()) {
      first.charge(std::ssize(a.items()));
      for (size_t i = 0; i < a.items().size(); ++i) {
        std::string text = run(*a.items()[i], *b.items()[i], where);
        if (text.empty()) continue;
        where.insert(0, fmt::format("[{}]", i));
        return text;
      }
      return {};
    }
    if (tolerance && a.type() == Type::real && b.type() == Type::real &&
        is_close(a.real(), b.real(), *tolerance)) {
      return {};
    }
    const std::string x = impl::python_text(first, a);
    const std::string y = impl::python_text(second, b);
    return x == y ? "" : contrast_texts(x, y);
  }
};

}  // namespace

std::string compare_values(const Leaf& first, const Leaf& second,
                           const std::optional<Tolerance>& tolerance) {
  if (!first.value || !second.value) {
    return first.text() == second.text() ? "" : contrast_texts(first.text(), second.text());
  }
  std::string where;
  const std::string text = impl::with_context("'" + first.key + "'", [&] {
    return ValueComparison{first.pickle->pickle, second.pickle->pickle, tolerance}.run(
        *first.value, *second.value, where);
  });
  return where.empty() ? text : "at " + where + ": " + text;
}

std::string contrast_texts(std::string_view first, std::string_view second) {
  constexpr size_t kShownBefore = 20;
  const size_t same = std::ranges::mismatch(first, second).in1 - first.begin();
  size_t start = same + kShownBefore > kShownOfValue ? same - kShownBefore : 0;
  while (start > 0 && (first[start] & 0xc0) == 0x80) --start;
  const auto show = [&](std::string_view text) {
    return (start > 0 ? "..." : "") + one_line(shorten(text.substr(start), kShownOfValue));
  };
  return show(first) + " against " + show(second);
}

std::string describe(const Leaf& leaf) {
  if (!leaf.dtype) return one_line(shorten(leaf.text(), kShownOfValue));
  return fmt::format("{} {}", leaf.dtype->name, impl::to_text(leaf.shape()));
}

}  // namespace harness
