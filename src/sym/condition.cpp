#include "sym/condition.h"

#include <sstream>

#include "sym/sum.h"

namespace fusee::sym {
namespace {

/// `subject relation word`, with the terms that are subtracted moved to the right.
std::string describe_relation(const Number& subject, const char* relation, int64_t word) {
  Sum left;
  Sum right;
  for (const Term& term : subject.word().terms()) {
    if (term.coefficient > 0) {
      left.add(term);
    } else {
      right.add(Expr(term), -1);
    }
  }
  return describe(Number(left.add(subject.word().offset()).finish())) + relation +
         describe(Number(subject.kind(), right.add(word).finish()));
}

}  // namespace

std::string describe(const Number& number) {
  std::ostringstream out;
  out << number;
  std::string text = out.str();
  for (size_t open = 0; (open = text.find('{', open)) != std::string::npos;) {
    text.erase(open, text.find('}', open) - open + 1);
  }
  return text;
}

std::string describe(const Condition& condition) {
  const Number& subject = condition.subject;
  const auto [lo, hi] = condition.range;
  if (lo == hi) return describe_relation(subject, condition.is_inside ? " == " : " != ", lo);
  if (condition.range == kUnbounded) return describe(subject) + " is defined";
  if (lo == kUnbounded.lo) return describe_relation(subject, condition.is_inside ? " <= " : " > ", hi);
  if (hi == kUnbounded.hi) return describe_relation(subject, condition.is_inside ? " >= " : " < ", lo);
  return (condition.is_inside ? "" : "not ") + std::to_string(lo) + " <= " + describe(subject) +
         " <= " + std::to_string(hi);
}

}  // namespace fusee::sym
