// Turning names, numbers and users' text into messages, and matching it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace harness {

// Valid UTF-8 with no control character but newline and tab: anything else is spelt as \xNN.
std::string printable(std::string_view text);

std::string one_line(std::string_view text);      // With each newline spelt as \n.
std::string quote(std::string_view text);         // In double quotes, on one line.
std::string shell_word(const std::string& text);  // One argument for a POSIX shell.

// At most `limit` bytes and an ellipsis, cut between characters.
std::string shorten(std::string_view text, size_t limit);

std::string to_hex(std::string_view bytes);
std::optional<std::string> from_hex(std::string_view hex);

std::string lower(std::string_view text);
std::string_view trim(std::string_view text);
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

std::string show_bytes(double bytes);                // "1.5 GiB"
std::string show_ranks(std::vector<int> ranks);      // "rank 2", "ranks 0-1, 3"
std::string plural(size_t count, const char* noun);  // "1 case", "2 cases"

// `*` matches any text, "/" included, and `?` one byte. Brackets are ordinary characters.
bool glob_match(std::string_view pattern, std::string_view text);

// Whether `word` is `meant`, but for its case or a slip of the keyboard.
bool is_close(std::string_view word, const std::string& meant);

// "did you mean ...?" if a choice is close to `word`, or else the list of choices.
std::string suggest(std::string_view word, const std::vector<std::string>& choices);

}  // namespace harness
