// Everything is first written as nodes, each after its operands. A node then runs for the first *purpose* that needs
// it, which is a check or a wanted value, and not at all if none does.
#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <stdexcept>
#include <tuple>
#include <utility>

#include "sym/calculator.h"
#include "sym/calculator_code.h"
#include "sym/scope_state.h"

namespace fusee::sym {
namespace {

constexpr int kUnused = std::numeric_limits<int>::max();

struct Purpose {
  enum class Turn : uint8_t { Guard, Assumption, Value };

  int stage;
  Turn turn;
  int node;
};

Function function_of(Atom::Kind kind) {
  switch (kind) {
    case Atom::Kind::Mul: return Function::Mul;
    case Atom::Kind::FloorDiv: return Function::FloorDiv;
    case Atom::Kind::Mod: return Function::Mod;
    case Atom::Kind::Min: return Function::Min;
    case Atom::Kind::Max: return Function::Max;
    default: throw std::logic_error("a calculator takes only uniform expressions");
  }
}

/// Instructions whose operands are the numbers of earlier nodes. Equal ones are one node.
class Nodes {
 public:
  explicit Nodes(const Parameters* parameters) : parameters_(parameters) {}

  int size() const { return static_cast<int>(nodes_.size()); }
  const Instruction& operator[](int node) const { return nodes_[node]; }

  int add(const Expr& expr) {
    if (expr.is_constant()) return intern({.code = Code::Constant, .k = expr.offset()});
    const Term& first = expr.terms().front();
    int sum = add(*first.atom);
    if (first.coefficient != 1 || expr.offset() != 0) {
      sum = intern({.code = Code::Affine, .a = sum, .k = first.coefficient, .c = expr.offset()});
    }
    for (const Term& term : expr.terms().subspan(1)) {
      sum = intern({.code = Code::Accumulate, .a = add(*term.atom), .b = sum, .k = term.coefficient});
    }
    return sum;
  }

  int add(const Condition& condition) {
    const int subject = add(condition.subject.word());
    if (condition.range == kUnbounded) return subject;
    const Code code = condition.is_inside ? Code::Inside : Code::Outside;
    return intern({.code = code, .a = subject, .k = condition.range.lo, .c = condition.range.hi});
  }

 private:
  using Code = Instruction::Code;

  int intern(const Instruction& node) {
    const Key key(node.code, node.a, node.b, node.k, node.c, reinterpret_cast<uintptr_t>(node.run));
    const auto [entry, is_new] = numbers_.try_emplace(key, size());
    if (is_new) nodes_.push_back(node);
    return entry->second;
  }

  int add(Function function, std::span<const Number> operands) {
    return intern({.code = Code::Call,
                   .a = add(operands.front().word()),
                   .b = add(operands.back().word()),
                   .run = routine_of(function, operands).run});
  }

  int add(const Atom& atom) {
    if (atom.kind != Atom::Kind::Parameter) {
      return add(function_of(atom.kind), std::array<Number, 2>{atom.lhs, atom.rhs});
    }
    if (parameters_ == nullptr) throw std::logic_error("a parameter has no scope");
    // All earlier ones come first, so that a long chain of definitions is no deep recursion.
    while (std::ssize(of_parameters_) <= atom.parameter) {
      const Parameter& next = (*parameters_)[static_cast<int>(of_parameters_.size())];
      of_parameters_.push_back(add(next));
    }
    return of_parameters_[atom.parameter];
  }

  int add(const Parameter& parameter) {
    if (parameter.is_free()) return intern({.code = Code::Load, .k = parameter.slot});
    const auto& [function, operands] = parameter.definition;
    return function == Function::Copy ? add(operands[0].word()) : add(function, operands);
  }

  using Key = std::tuple<Code, int, int, int64_t, int64_t, uintptr_t>;

  const Parameters* parameters_;
  std::vector<Instruction> nodes_;
  std::map<Key, int> numbers_;
  std::vector<int> of_parameters_;
};

/// The nodes that are needed, each after the number of its first purpose, in the order in which they run.
std::vector<std::pair<int, int>> order_by_purpose(const Nodes& nodes, std::span<const Purpose> purposes) {
  std::vector<int> first(nodes.size(), kUnused);
  const auto need = [&](int node, int purpose) {
    if (node >= 0) first[node] = std::min(first[node], purpose);
  };
  for (int purpose = 0; purpose < std::ssize(purposes); ++purpose) need(purposes[purpose].node, purpose);
  std::vector<std::pair<int, int>> order;
  for (int node = nodes.size() - 1; node >= 0; --node) {
    if (first[node] == kUnused) continue;
    need(nodes[node].a, first[node]);
    need(nodes[node].b, first[node]);
    order.emplace_back(first[node], node);
  }
  std::ranges::sort(order);
  return order;
}

}  // namespace

struct CalculatorBuilder::State {
  State(const Scope* scope, Checks checks)
      : scope(scope), checks(checks), nodes(scope == nullptr ? nullptr : &scope->state_->facts.parameters()) {}

  int stage_of(const Expr& expr) const { return scope == nullptr ? 0 : scope->stage_of(expr); }

  Register register_of(int node) {
    return node < 0 ? -1 : registers.try_emplace(node, static_cast<Register>(registers.size())).first->second;
  }

  void add_checks() {
    if (scope == nullptr || checks == Checks::None) return;
    for (const Condition& condition : scope->state_->conditions()) {
      const int stage = stage_of(condition.subject.word());
      const bool is_at_entry = stage == 0 && !condition.is_assumption;
      if (is_at_entry != (checks == Checks::Entry)) continue;
      const Purpose::Turn turn = condition.is_assumption ? Purpose::Turn::Assumption : Purpose::Turn::Guard;
      purposes.push_back({stage, turn, nodes.add(condition)});
    }
  }

  Instruction instruction(int node, const Purpose& purpose) {
    Instruction step = nodes[node];
    step.failure = purpose.turn == Purpose::Turn::Assumption ? Fit::BreaksAssumption : Fit::BreaksGuard;
    step.a = register_of(step.a);
    step.b = register_of(step.b);
    if (step.code < Instruction::Code::Inside) step.result = register_of(node);
    return step;
  }

  const Scope* scope;
  Checks checks;
  Nodes nodes;
  std::vector<Purpose> purposes;
  /// By node.
  std::map<int, Register> registers;
};

CalculatorBuilder::CalculatorBuilder(const Scope* scope, Checks checks)
    : state_(std::make_unique<State>(scope, checks)) {}

CalculatorBuilder::~CalculatorBuilder() = default;

Register CalculatorBuilder::add(const Expr& expr) {
  const int node = state_->nodes.add(expr);
  if (!state_->registers.contains(node)) {
    state_->purposes.push_back({state_->stage_of(expr), Purpose::Turn::Value, node});
  }
  return state_->register_of(node);
}

Calculator CalculatorBuilder::finish() && {
  state_->add_checks();
  std::vector<Purpose>& purposes = state_->purposes;
  std::ranges::sort(purposes, {}, [](const Purpose& each) { return std::tuple(each.stage, each.turn, each.node); });

  auto code = std::make_unique<Calculator::Code>();
  for (const auto& [purpose, node] : order_by_purpose(state_->nodes, purposes)) {
    code->starts.resize(purposes[purpose].stage + 1, static_cast<int>(code->instructions.size()));
    code->instructions.push_back(state_->instruction(node, purposes[purpose]));
  }
  code->starts.push_back(static_cast<int>(code->instructions.size()));

  Calculator calculator;
  calculator.code_ = std::move(code);
  calculator.size_ = static_cast<int>(state_->registers.size());
  return calculator;
}

}  // namespace fusee::sym
