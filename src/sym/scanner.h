// A cursor on a line of text, for the parsers of expressions and of what holds them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace fusee::sym {

class Scope;

/// Every method skips spaces first. Those that need something throw std::invalid_argument if it does not come next.
class Scanner {
 public:
  /// Of brackets and signs within one another.
  static constexpr int kDeepestNesting = 256;

  /// With a scope, the text may name only that scope's parameters.
  explicit Scanner(std::string_view text, const Scope* scope = nullptr) : rest_(text), scope_(scope) {}

  const Scope* scope() const { return scope_; }

  bool at_end();
  bool next_is(std::string_view token);
  /// Moves past `token` if it comes next.
  bool accept(std::string_view token);
  void expect(std::string_view token);
  void expect_end();

  /// The longest run of letters, digits, underscores and characters of `others`; never empty.
  std::string_view word(std::string_view others = "");
  std::optional<int64_t> accept_integer();
  int64_t integer();
  /// Between double quotes, with `\"`, `\\` and `\xNN` as escapes.
  std::string quoted();

  /// Calls `item` for each of the items, separated by commas, that stand before `close`, and moves past that.
  template <class Item>
  void items_until(std::string_view close, Item item) {
    if (accept(close)) return;
    item();
    while (accept(",")) item();
    expect(close);
  }

  /// What `read` gives. Every recursion of a parser goes through here, so that no text overflows the stack.
  template <class Read>
  auto nested(Read read) {
    descend();
    auto result = read();
    --depth_;
    return result;
  }

  [[noreturn]] void fail(std::string_view expected);

 private:
  void descend();
  void skip_spaces();
  char escaped_character();

  std::string_view rest_;
  const Scope* scope_;
  int depth_ = 0;
};

}  // namespace fusee::sym
