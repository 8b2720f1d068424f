#include "sym/scanner.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <stdexcept>

namespace fusee::sym {
namespace {

constexpr size_t kShownCharacters = 24;

}  // namespace

void Scanner::descend() {
  if (++depth_ <= kDeepestNesting) return;
  throw std::invalid_argument("brackets nest deeper than the limit of " + std::to_string(kDeepestNesting));
}

void Scanner::skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r"), rest_.size())); }

bool Scanner::at_end() {
  skip_spaces();
  return rest_.empty();
}

bool Scanner::next_is(std::string_view token) {
  skip_spaces();
  return rest_.starts_with(token);
}

bool Scanner::accept(std::string_view token) {
  if (!next_is(token)) return false;
  rest_.remove_prefix(token.size());
  return true;
}

void Scanner::expect(std::string_view token) {
  if (!accept(token)) fail("'" + std::string(token) + "'");
}

void Scanner::expect_end() {
  if (!at_end()) fail("the end of the line");
}

std::string_view Scanner::word(std::string_view others) {
  skip_spaces();
  const auto belongs = [others](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || others.find(c) != std::string_view::npos;
  };
  const std::string_view found(rest_.begin(), std::ranges::find_if_not(rest_, belongs));
  if (found.empty()) fail("a word");
  rest_.remove_prefix(found.size());
  return found;
}

std::optional<int64_t> Scanner::accept_integer() {
  skip_spaces();
  int64_t number = 0;
  const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
  if (error == std::errc::result_out_of_range) fail("an integer of 64 bits");
  if (error != std::errc()) return std::nullopt;
  rest_.remove_prefix(end - rest_.data());
  return number;
}

int64_t Scanner::integer() {
  const std::optional<int64_t> number = accept_integer();
  if (!number) fail("an integer");
  return *number;
}

std::string Scanner::quoted() {
  expect("\"");
  std::string text;
  while (!rest_.empty() && rest_.front() != '"') {
    const char next = rest_.front();
    rest_.remove_prefix(1);
    text += next == '\\' ? escaped_character() : next;
  }
  expect("\"");
  return text;
}

char Scanner::escaped_character() {
  if (accept("\"")) return '"';
  if (accept("\\")) return '\\';
  expect("x");
  unsigned char code = 0;
  const std::string_view digits = rest_.substr(0, 2);
  const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr;
  if (end - digits.data() != 2) fail("two hexadecimal digits");
  rest_.remove_prefix(2);
  return static_cast<char>(code);
}

void Scanner::fail(std::string_view expected) {
  const std::string found =
      at_end() ? "the end of the line" : "'" + std::string(rest_.substr(0, kShownCharacters)) + "'";
  throw std::invalid_argument("expected " + std::string(expected) + ", found " + found);
}

}  // namespace fusee::sym
