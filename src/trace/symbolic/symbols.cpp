#include "trace/symbolic/symbols.h"

#include <c10/util/StringUtil.h>

#include <cmath>

#include "trace/symbolic/general_sizes.h"

namespace fusee::tracing {
namespace {

using sym::Function;
using sym::Number;

/// Those of no trace, for arithmetic on examples.
Symbols& constant_symbols() {
  thread_local const std::shared_ptr<Symbols> symbols = std::make_shared<Symbols>();
  if (symbols->is_open()) symbols->close();
  return *symbols;
}

/// ATen's side of a number. The operators that C++ spells have C++'s meaning, and the others Python's.
class NumberNode final : public c10::SymNodeImpl {
 public:
  using Node = c10::SymNode;

  explicit NumberNode(Symbol symbol) : symbol_(std::move(symbol)) {}

  const Symbol& symbol() const { return symbol_; }

  bool is_int() override { return symbol_.number.kind() == Number::Kind::Int; }
  bool is_bool() override { return symbol_.number.kind() == Number::Kind::Bool; }
  bool is_float() override { return symbol_.number.is_float(); }

  Node add(const Node& other) override { return apply(Function::Add, other); }
  Node sub(const Node& other) override { return apply(Function::Sub, other); }
  Node mul(const Node& other) override { return apply(Function::Mul, other); }
  Node truediv(const Node& other) override { return apply(Function::TrueDiv, other); }
  Node pow(const Node& other) override { return apply(Function::Pow, other); }
  Node int_floordiv(const Node& other) override { return apply(Function::FloorDiv, other); }
  Node floordiv(const Node& other) override { return wrap(truncated_quotient(number(), operand(other))); }
  Node mod(const Node& other) override { return wrap(truncated_rest(number(), operand(other))); }
  Node sym_min(const Node& other) override { return apply(Function::Min, other); }
  Node sym_max(const Node& other) override { return apply(Function::Max, other); }
  Node sym_and(const Node& other) override { return apply(Function::And, other); }
  Node sym_or(const Node& other) override { return apply(Function::Or, other); }

  Node eq(const Node& other) override { return compare(Function::Eq, number(), operand(other)); }
  Node ne(const Node& other) override { return compare(Function::Ne, number(), operand(other)); }
  Node lt(const Node& other) override { return compare(Function::Lt, number(), operand(other)); }
  Node le(const Node& other) override { return compare(Function::Le, number(), operand(other)); }
  Node gt(const Node& other) override { return compare(Function::Lt, operand(other), number()); }
  Node ge(const Node& other) override { return compare(Function::Le, operand(other), number()); }

  Node neg() override { return apply(Function::Neg); }
  Node ceil() override { return apply(Function::Ceil); }
  Node floor() override { return apply(Function::Floor); }
  Node sym_not() override { return apply(Function::Not); }
  Node sym_float() override { return apply(Function::ToFloat); }
  Node sym_ite(const Node& if_true, const Node& if_false) override { return decide() ? if_true : if_false; }

  Node clone() override { return wrap(owner().is_open() ? symbol_.number : symbol_.example); }
  Node wrap_int(int64_t value) override { return wrap(value); }
  Node wrap_float(double value) override { return wrap(value); }
  Node wrap_bool(bool value) override { return wrap(value); }

  int64_t int_() override { return scope().pin(number().word()); }
  bool bool_() override { return decide(); }
  int64_t guard_int(const char* /*file*/, int64_t /*line*/) override { return int_(); }
  bool guard_bool(const char* /*file*/, int64_t /*line*/) override { return decide(); }
  double guard_float(const char* /*file*/, int64_t /*line*/) override { return scope().pin(number()).to_double(); }
  bool guard_or_false(const char* /*file*/, int64_t /*line*/) override { return decide_or(false); }
  bool guard_or_true(const char* /*file*/, int64_t /*line*/) override { return decide_or(true); }
  bool statically_known_true(const char* /*file*/, int64_t /*line*/) override {
    return scope().known(number()).value_or(false);
  }

  std::optional<int64_t> constant_int() override { return is_int() ? constant_word() : std::nullopt; }
  std::optional<bool> constant_bool() override {
    const std::optional<int64_t> word = is_bool() ? constant_word() : std::nullopt;
    return word ? std::optional(*word != 0) : std::nullopt;
  }

  /// Assigning to an index drops the value's leading sizes of one, and asks only those that have a hint. That is needed
  /// only to lower the rank, so a size that is not one now may stay whatever it becomes.
  bool has_hint() override { return !is_int() || symbol_.example.word().value() == 1; }
  /// Error messages read as eager's.
  std::string str() override { return c10::str(symbol_.example); }

 private:
  /// Another thread may find it in the state that it shares with the traced function.
  Symbols& owner() const { return symbol_.symbols->is_on_its_thread() ? *symbol_.symbols : constant_symbols(); }
  sym::Scope& scope() const { return owner().scope(); }
  Node wrap(const Number& value) const { return owner().node(value); }
  bool decide() const { return scope().decide(number()); }

  /// ATen asks so where `fallback` leads down a path that serves either way.
  bool decide_or(bool fallback) const {
    return owner().stance == Symbols::Stance::General ? scope().known(number()).value_or(fallback) : decide();
  }

  Number number() const { return owner().is_open() ? scope().resolve(symbol_.number) : symbol_.example; }

  Number operand(const Node& other) const {
    const std::optional<Number> found = owner().number_in(other);
    TORCH_CHECK(found, "fusee: a traced number met a symbolic number of another library");
    return owner().is_open() ? scope().resolve(*found) : scope().example(*found);
  }

  std::optional<int64_t> constant_word() const {
    const Number value = number();
    return value.is_constant() ? std::optional(value.word().value()) : std::nullopt;
  }

  Node apply(Function function) const {
    const std::optional<Number> result = scope().apply(function, {number()});
    TORCH_CHECK(result, name_of(function), " has no result for ", scope().example(number()));
    return wrap(*result);
  }
  Node apply(Function function, const Node& other) const { return wrap(apply(function, number(), operand(other))); }

  Number apply(Function function, const Number& a, const Number& b) const {
    if (const std::optional<Number> result = scope().apply(function, {a, b})) return *result;
    // Where Python raises, C++ gives an infinity or a NaN.
    const double x = scope().pin(a).to_double();
    const double y = scope().pin(b).to_double();
    TORCH_CHECK(a.is_float() && (function == Function::TrueDiv || function == Function::Pow), name_of(function),
                " has no result for ", x, " and ", y);
    return function == Function::Pow ? std::pow(x, y) : x / y;
  }

  Node compare(Function function, const Number& a, const Number& b) const {
    if (owner().stance == Symbols::Stance::General && !a.is_float() && !b.is_float()) {
      if (const std::optional<int> sign = compare_in_general(a.word(), b.word())) {
        return wrap(apply(function, *sign, 0));
      }
    }
    return wrap(apply(function, a, b));
  }

  Number truncated_quotient(const Number& a, const Number& b) const {
    if (a.is_float() || b.is_float()) return apply(Function::FloorDiv, a, b);
    if (scope().less(a.word(), 0)) return -truncated_quotient(-a.word(), b).word();
    if (scope().less(b.word(), 0)) return -truncated_quotient(a, -b.word()).word();
    return apply(Function::FloorDiv, a, b);
  }

  Number truncated_rest(const Number& a, const Number& b) const {
    if (a.is_float() || b.is_float()) return apply(Function::Mod, a, b);
    if (scope().less(a.word(), 0)) return -truncated_rest(-a.word(), b).word();
    return apply(Function::Mod, a, scope().less(b.word(), 0) ? Number(-b.word()) : b);
  }

  Symbol symbol_;
};

}  // namespace

std::shared_ptr<sym::Scope> Symbols::close() {
  is_open_ = false;
  return std::exchange(scope_, std::make_shared<sym::Scope>(*scope_));
}

c10::SymNode Symbols::node(const Number& number) {
  return c10::make_intrusive<NumberNode>(Symbol{shared_from_this(), number, scope().example(number)});
}

std::optional<Number> Symbols::number_in(const c10::SymNode& node) {
  if (const Symbol* symbol = symbol_of(*node)) {
    Symbols& owner = *symbol->symbols;
    if (&owner == this) return symbol->number;
    return owner.is_live() ? owner.scope().pin(symbol->number) : symbol->example;
  }
  if (std::optional<Number> number = language ? language->number_in(node) : std::nullopt) return number;
  if (!node->is_constant()) return std::nullopt;
  return node->is_bool() ? Number(node->bool_()) : Number(node->int_());
}

const Symbol* symbol_of(const c10::SymNodeImpl& node) {
  const auto* own = dynamic_cast<const NumberNode*>(&node);
  return own != nullptr ? &own->symbol() : nullptr;
}

}  // namespace fusee::tracing
