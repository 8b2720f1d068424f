// The table of a scope's parameters: what each is, and what it has turned out to be. For the files of this folder only.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "sym/condition.h"
#include "sym/function.h"
#include "sym/number.h"

namespace fusee::sym {

/// The operands stay as they were written: were they resolved, a guard might vouch for itself.
struct Definition {
  Function function = Function::Copy;
  std::vector<Number> operands;

  bool operator==(const Definition&) const = default;
};

struct Parameter {
  Number::Kind kind = Number::Kind::Int;
  int stage = 0;
  /// Of a free one; a derived one has a definition.
  int slot = -1;
  Definition definition;
  /// The bounds that need no check.
  Bounds nature;

  Bounds bounds;
  std::optional<Expr> replacement;
  /// What it resolves to: a constant, or an expression of parameters that resolve to themselves.
  Expr current;
  /// The parameters whose definitions or current values mention it.
  std::vector<int> users;

  bool is_free() const { return slot >= 0; }
};

class Parameters {
 public:
  int size() const { return static_cast<int>(table_.size()); }
  const Parameter& operator[](int number) const { return table_.at(number); }
  int free_count() const { return free_count_; }
  int data_count() const { return data_count_; }

  Number add_free(const Number& example, std::optional<Bounds> bounds, bool is_datum);
  void make_data_inputs();
  /// The same definition gives the same parameter. It must have a value at the examples.
  Number derive(const Definition& definition);
  /// Likewise, but the parameter is always a new one.
  Number add_derived(const Definition& definition);
  /// A constant or a single parameter with the value of an integer.
  Expr name(const Expr& expr);
  std::optional<Number> find(const Definition& definition) const;

  int stage_of(const Expr& expr) const;
  int64_t example(const Expr& expr) const { return expr.evaluate({}, examples_); }
  /// Recomputes all examples and estimates.
  void set_examples(std::span<const int64_t> free);

  /// What a parameter's atom resolves to; nothing if that is itself.
  std::optional<Expr> update(const Atom& atom) const;
  bool is_outdated(const Expr& expr) const;

  /// These two become conditions. Whoever replaces a parameter must see to it that `value` keeps its bounds.
  void narrow(int number, Bounds bounds);
  void replace(int number, const Expr& value);
  /// Makes it a constant, which the other conditions imply.
  void conclude(int number, int64_t word);
  /// Puts back what a saved scope had found of it, and draws no conclusions for the others.
  void restore(int number, Bounds bounds, std::optional<Expr> replacement, std::optional<Expr> current);
  /// Its atom, as if it had these bounds; a constant if they allow one value.
  Expr within(int number, Bounds bounds) const;

  std::vector<Condition> conditions() const;
  /// One line for each.
  std::string str() const;

 private:
  struct Hash {
    size_t operator()(const Definition& definition) const;
  };

  Number add(Parameter parameter, int64_t example);
  std::optional<Number> example_of(const Definition& definition) const;
  Number current(int number) const { return {table_[number].kind, table_[number].current}; }
  Expr itself(int number) const;
  Expr resolve(const Expr& expr) const;
  Expr reconsider(int number) const;
  void use(const Expr& expr, int user);
  void change(int number, Expr current);
  bool may_fail(int number) const;

  std::vector<Parameter> table_;
  std::vector<int64_t> examples_;
  std::unordered_map<Definition, int, Hash> derived_;
  int free_count_ = 0;
  int data_count_ = 0;
};

/// Whether its second operand is a divisor, which Python refuses if it is zero.
inline bool divides(Function function) {
  return function == Function::TrueDiv || function == Function::FloorDiv || function == Function::Mod;
}

}  // namespace fusee::sym
