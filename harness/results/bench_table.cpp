#include "results/bench_table.h"

#include <fmt/format.h>

#include <algorithm>

#include "values/text.h"

namespace harness {
namespace {

using Row = std::vector<std::string>;

// This many leading columns hold text and are aligned left. The rest are aligned right.
constexpr size_t kTextColumns = 2;

std::string show_seconds(double seconds) {
  if (seconds >= 1) return fmt::format("{:.2f} s", seconds);
  return fmt::format("{:.{}f} ms", seconds * 1000, seconds >= 0.1 ? 0 : seconds >= 0.01 ? 1 : 2);
}

std::string show_memory(int64_t bytes) {
  return fmt::format("{:.0f} MiB", static_cast<double>(std::max<int64_t>(bytes, 0)) / (1 << 20));
}

// `peer` is the same step on the subject that `own` is compared with, or null.
Row row_of(const Measurement& own, const Measurement* peer) {
  const Payload& payload = own.payload;
  const double seconds = median(own.seconds);
  const double gigabytes = own.bandwidth() / 1e9;
  const bool has_host = !own.extra_host_bytes.empty();
  const bool has_device = !own.extra_device_bytes.empty();
  const double ratio = peer != nullptr ? median(peer->seconds) / seconds : 0;
  return {payload.name + (own.cache.empty() ? "" : " (" + own.cache + ")"),
          own.subject,
          show_bytes(static_cast<double>(payload.bytes)),
          show_seconds(seconds),
          own.seconds.size() > 1 ? fmt::format("{:.0f}%", 100 * spread(own.seconds)) : "",
          fmt::format("{:.3f}", gigabytes),
          payload.bus_factor ? fmt::format("{:.3f}", gigabytes * *payload.bus_factor) : "",
          own.floor_seconds.empty() ? "" : show_seconds(median(own.floor_seconds)),
          has_host ? show_memory(highest(own.extra_host_bytes)) : "",
          has_host ? show_memory(own.host_bytes_beyond_result()) : "",
          has_device ? show_memory(highest(own.extra_device_bytes)) : "",
          has_device ? show_memory(highest(own.extra_reserved_device_bytes)) : "",
          peer != nullptr ? fmt::format("{:.{}f}x", ratio, ratio < 10 ? 2 : 1) : ""};
}

// Returns the rows as lines with aligned columns. The first row holds the headings, and a column
// that is empty in every other row is left out.
std::vector<std::string> aligned(const std::vector<Row>& rows) {
  std::vector<std::string> lines(rows.size());
  for (size_t column = 0; column < rows[0].size(); ++column) {
    size_t width = 0;
    for (size_t i = 1; i < rows.size(); ++i) width = std::max(width, rows[i][column].size());
    if (width == 0) continue;
    width = std::max(width, rows[0][column].size());
    for (size_t i = 0; i < rows.size(); ++i) {
      lines[i] += column < kTextColumns ? fmt::format("  {:<{}}", rows[i][column], width)
                                        : fmt::format("  {:>{}}", rows[i][column], width);
    }
  }
  for (std::string& line : lines) line.erase(line.find_last_not_of(' ') + 1);
  return lines;
}

}  // namespace

std::string bench_table(const CaseResult& result) {
  std::vector<Measurement> sorted = result.measurements;
  const auto step_of = [](const Measurement& each) { return each.payload.step; };
  std::ranges::stable_sort(sorted, {}, step_of);
  std::vector<Row> rows = {{"measure", "subject", "size", "median", "spread", "alg GB/s",
                            "bus GB/s", "floor", "host peak", "less result", "GPU peak", "reserved",
                            "speed-up"}};
  for (size_t i = 0; i < sorted.size(); ++i) {
    const bool has_peer = i + 1 < sorted.size() && step_of(sorted[i + 1]) == step_of(sorted[i]);
    rows.push_back(row_of(sorted[i], has_peer ? &sorted[i + 1] : nullptr));
  }
  std::vector<std::string> lines = sorted.empty() ? Row() : aligned(rows);
  if (!sorted.empty() && result.gpu.stand_in) {
    lines.emplace_back("  These are timings of a stand-in device, and say nothing about a GPU.");
  } else if (!sorted.empty() && result.gpu.shared) {
    lines.emplace_back("  The ranks shared a GPU, so these timings are not those of a real job.");
  }
  if (const auto& against = result.against; against && against->verdict != Verdict::pass) {
    lines.push_back(fmt::format("  figures for {} are missing ({}):", against->subject,
                                name(against->verdict)));
    for (const std::string& line : split(against->message, '\n')) lines.push_back("    " + line);
  }
  return printable(join(lines, "\n"));
}

}  // namespace harness
