// What a scope has learnt about its integers. For the files of this folder only.
//
// All that is known is also checked: the parameters' bounds and replacements, and a list of facts for what those cannot
// say. A fact is simplified or dropped only on the strength of the others, so the whole always means the same.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "sym/atom.h"
#include "sym/claim.h"
#include "sym/condition.h"
#include "sym/parameters.h"
#include "sym/transcript.h"

namespace fusee::sym {

class Facts {
 public:
  Parameters& parameters() { return parameters_; }
  const Parameters& parameters() const { return parameters_; }

  Expr resolve(const Expr& expr) const;
  /// See `Scope::settle`.
  Expr settle(const Expr& expr);

  /// That `a - b` is within `range`, for resolved expressions. Nothing if the numbers are too large to reason about.
  std::optional<Claim> claim(const Expr& a, const Expr& b, Bounds range) const;
  std::optional<bool> known(const Claim& claim) const;
  /// Its truth at the examples, which is known from then on.
  bool decide(const Claim& claim);
  /// Makes a parameter its example.
  void pin(int parameter);
  /// Guards that it can be computed within 64 bits.
  void require(const Number& number) { transcript_->note(opaque_.emplace_back(Condition{number})); }
  /// See `Parameters::conclude`.
  void conclude(int parameter, int64_t word);
  /// Puts back a condition of a saved scope, which holds at the examples, and draws no conclusions from it.
  void restore(const Condition& condition);

  std::vector<Condition> conditions() const;
  const std::shared_ptr<Transcript>& transcript() const { return transcript_; }

 private:
  /// Of one form.
  struct Fact {
    Bounds range = kUnbounded;
    std::vector<Bounds> holes;

    /// Takes the holes at the ends off the range.
    void trim();
  };
  struct Order {
    bool operator()(const Expr& a, const Expr& b) const { return std::is_lt(compare(a, b)); }
  };

  bool entails(const Expr& form, Bounds range) const;
  bool is_ordered(const Expr& lesser, const Expr& greater) const;
  Expr settle(const Atom& extremum);

  void assume(const Expr& expr, Bounds range, bool is_inside = true);
  void learn(const Claim& claim, bool is_inside);
  void narrow(int parameter, Bounds bounds);
  void bound_operands(const Atom& atom, Bounds range);
  void revise();

  void solve(const Expr& form, int64_t value);
  void solve_remainder(const Atom& remainder);
  void replace(int parameter, const Expr& value);
  bool is_replaceable(int parameter) const;

  Parameters parameters_;
  std::map<Expr, Fact, Order> facts_;
  /// Those that have no normal form. They are checked, and teach nothing.
  std::vector<Condition> opaque_;
  std::shared_ptr<Transcript> transcript_ = std::make_shared<Transcript>();
};

}  // namespace fusee::sym
