// String helpers for writing messages and for matching what users type.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace harness {

// Returns valid UTF-8 with no control character except newline and tab. Every other byte is written
// as \xNN.
std::string printable(std::string_view text);

// Like printable(), but also writes newlines as \n and tabs as \t.
std::string one_line(std::string_view text);

// Puts the text in double quotes, escaped so that it is printable and stays on one line.
std::string quote(std::string_view text);

// Quotes the text, if necessary, so that a POSIX shell reads it as one argument.
std::string shell_word(const std::string& text);

// Cuts text that is longer than `limit` bytes at a character boundary, and appends "...".
std::string shorten(std::string_view text, size_t limit);

std::string to_hex(std::string_view bytes);
std::optional<std::string> from_hex(std::string_view hex);  // Unset if `hex` is malformed.

std::string lower(std::string_view text);
std::string_view trim(std::string_view text);
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

std::string show_bytes(double bytes);                // "1.5 GiB"
std::string show_ranks(std::vector<int> ranks);      // "rank 2", "ranks 0-1, 3"
std::string plural(size_t count, const char* noun);  // "1 case", "2 cases"

// Whether the whole of `text` matches `pattern`, in which `*` matches any text, "/" included, and
// `?` matches one byte. Brackets are ordinary characters.
bool glob_match(std::string_view pattern, std::string_view text);

// Whether `word` equals `meant`, apart from letter case or a small typo.
bool is_close(std::string_view word, const std::string& meant);

// Returns a hint for an unknown `word`: "did you mean ...?" if one of the choices is close to it,
// or else a list of the choices. The hint is empty if there are no choices.
std::string suggest(std::string_view word, const std::vector<std::string>& choices);

}  // namespace harness
