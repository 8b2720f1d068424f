#include "sizes/site.h"

#include <algorithm>

#include "sym/algebra.h"

namespace fusee::sizes {
namespace {

using Form = graph::Argument::Form;

/// The positions among the call's outcomes of the tensors that its rule speaks of.
std::vector<int> result_positions(const Call& call, const ops::Twin* twin) {
  std::vector<int> first_written{0};
  for (const graph::Argument& argument : call.arguments) {
    first_written.push_back(first_written.back() + (argument.written ? argument.tensors : 0));
  }
  std::vector<int> positions;
  const auto add = [&](int begin, int end) {
    for (int position = begin; position < end; ++position) positions.push_back(position);
  };
  const int first_returned = first_written.back();
  if (twin == nullptr) {
    add(call.op.hasTag(at::Tag::inplace_view) ? 0 : first_returned, static_cast<int>(call.outcomes.size()));
    return positions;
  }
  for (const auto [destination, result] : twin->returns) {
    if (destination >= 0) add(first_written[destination], first_written[destination + 1]);
    if (result >= 0) positions.push_back(first_returned + result);
  }
  return positions;
}

int count_atoms(const Expr& expr) {
  int count = 0;
  expr.for_each_atom([&](const sym::Atom& /*atom*/) { ++count; });
  return count;
}

int count_extrema(const Expr& expr) {
  using enum sym::Atom::Kind;
  int count = 0;
  expr.for_each_atom([&](const sym::Atom& atom) { count += atom.kind == Min || atom.kind == Max ? 1 : 0; });
  return count;
}

/// A slice names the old size twice, so along a chain of them a size would double in length at each step. And a proof
/// about it takes both cases of each minimum and maximum.
bool is_unwieldy(const Expr& expr) {
  constexpr int kMostAtomsInTerm = 64;
  constexpr int kMostExtremaInTerm = 6;
  return std::ranges::any_of(expr.terms(), [](const sym::Term& term) {
    return count_atoms(Expr(term)) > kMostAtomsInTerm || count_extrema(Expr(term)) > kMostExtremaInTerm;
  });
}

}  // namespace

Site::Site(sym::Scope& scope, const Call& call, const ops::Twin* twin)
    : scope_(&scope),
      call_(&call),
      schema_(&(twin != nullptr ? twin->op : call.op).schema()),
      results_(result_positions(call, twin)) {
  int first_operand = 0;
  for (const graph::Argument& argument : call.arguments) {
    arguments_.push_back({argument, first_operand});
    first_operand += argument.tensors;
  }
  if (twin == nullptr) return;
  const std::vector<Argument> originals = std::exchange(arguments_, {});
  for (const int original : twin->arguments) arguments_.push_back(original < 0 ? Argument() : originals[original]);
}

Site Site::as_call_of(const c10::FunctionSchema& schema) const {
  Site other = *this;
  other.schema_ = &schema;
  other.arguments_.clear();
  for (const c10::Argument& wanted : schema.arguments()) {
    const std::optional<int> index = schema_->argumentIndexWithName(wanted.name());
    other.arguments_.push_back(index ? arguments_[*index] : Argument());
  }
  return other;
}

Exprs Site::resolve(Exprs exprs) const {
  for (Expr& expr : exprs) expr = scope_->resolve(expr);
  return exprs;
}

Tensor Site::resolve(Tensor tensor) const {
  tensor.sizes = resolve(std::move(tensor.sizes));
  tensor.strides = resolve(std::move(tensor.strides));
  tensor.offset = scope_->resolve(tensor.offset);
  return tensor;
}

Expr Site::shorten(const Expr& expr) const {
  Expr resolved = scope_->resolve(expr);
  if (!is_unwieldy(resolved)) return resolved;
  Expr settled = scope_->settle(resolved);
  pin_unless(!is_unwieldy(settled), "gives a size whose expression is too long");
  return settled;
}

Tensors Site::tensors() const {
  Tensors tensors;
  for (const Argument& argument : arguments_) {
    if (argument.given.form == Form::Tensor) tensors.push_back(operand(argument.first_operand));
  }
  return tensors;
}

std::vector<Tensors> Site::tensor_lists() const {
  std::vector<Tensors> lists;
  for (size_t i = 0; i < arguments_.size(); ++i) {
    if (arguments_[i].given.form == Form::TensorList) lists.push_back(read<Tensors>(i));
  }
  return lists;
}

Tensor Site::operand(int position) const { return resolve(Tensor{call_->operands[position].value()}); }

const graph::Placed* Site::real(size_t result) const {
  const std::optional<Outcome>& outcome = call_->outcomes[results_.at(result)];
  return outcome ? &outcome->real : nullptr;
}

Expr Site::datum(size_t result, int dim) {
  const Outcome& outcome = call_->outcomes[results_.at(result)].value();
  pin_unless(outcome.operand < 0, "it sizes an operand by data");
  const Expr size = scope_->add_datum(outcome.real.sizes.at(dim), sym::kSizeBounds).word();
  bindings_.push_back({size.as_parameter().value(), results_[result], dim});
  return size;
}

Expr Site::require_equal(const Expr& a, const Expr& b) const {
  if (a == b) return a;
  pin_unless(scope_->equal(a, b), "sizes differ that its rule takes to be equal");
  return std::ranges::min(scope_->resolve(a), scope_->resolve(b), {}, count_atoms);
}

Exprs Site::require_equal(const Exprs& a, const Exprs& b) const {
  pin_unless(a.size() == b.size(), "ranks differ that its rule takes to be equal");
  Exprs both;
  for (size_t dim = 0; dim < a.size(); ++dim) both.push_back(require_equal(a[dim], b[dim]));
  return both;
}

void Site::require_at_most(const Expr& a, const Expr& b) const {
  pin_unless(scope_->at_most(a, b), "a number is past the limit that its rule sets");
}

Expr Site::require_size(const Expr& size) const {
  require_at_most(0, size);
  // An int argument may have any value until it is used as a size.
  if (size.as_parameter()) require_at_most(size, sym::kSizeBounds.hi);
  return scope_->resolve(size);
}

Exprs Site::require_sizes(Exprs sizes) const {
  for (Expr& size : sizes) size = require_size(size);
  return sizes;
}

Expr Site::require_multiple(const Expr& a, const Expr& b) const {
  require_at_most(1, b);
  const Expr dividend = scope_->resolve(a);
  const Expr divisor = scope_->resolve(b);
  if (std::optional<Expr> quotient = sym::exact_quotient(dividend, divisor)) return *std::move(quotient);
  require_equal(sym::mod(dividend, divisor), 0);
  return sym::floor_div(dividend, divisor);
}

bool Site::is_none(const Argument& argument) {
  const c10::IValue& constant = argument.given.constant;
  return argument.given.form == Form::Constant &&
         (constant.isNone() || (constant.isTensor() && !constant.toTensor().defined()));
}

Tensor Site::read(const Argument& argument, std::type_identity<Tensor>) const {
  return argument.given.form == Form::Tensor ? operand(argument.first_operand) : Tensor();
}

Tensors Site::read(const Argument& argument, std::type_identity<Tensors>) const {
  Tensors tensors;
  for (int i = 0; i < argument.given.tensors; ++i) tensors.push_back(operand(argument.first_operand + i));
  return tensors;
}

OptionalTensors Site::read(const Argument& argument, std::type_identity<OptionalTensors>) const {
  OptionalTensors tensors(argument.given.tensors);
  for (int i = 0; i < argument.given.tensors; ++i) {
    if (call_->operands[argument.first_operand + i]) tensors[i] = operand(argument.first_operand + i);
  }
  return tensors;
}

sym::Number Site::read(const Argument& argument, std::type_identity<sym::Number>) const {
  const graph::Argument& given = argument.given;
  if (given.form != Form::Constant) return scope_->resolve(given.numbers.at(0));
  if (given.constant.isDouble()) return given.constant.toDouble();
  return given.constant.isBool() ? sym::Number(given.constant.toBool()) : sym::Number(given.constant.toInt());
}

Expr Site::read(const Argument& argument, std::type_identity<Expr>) const {
  const sym::Number number = read(argument, std::type_identity<sym::Number>());
  pin_unless(!number.is_float());
  return number.word();
}

Exprs Site::read(const Argument& argument, std::type_identity<Exprs>) const {
  if (is_none(argument)) return {};
  if (argument.given.constant.isList()) return sym::constants(argument.given.constant.toIntVector());
  if (argument.given.form != Form::IntList) return {read(argument, std::type_identity<Expr>())};
  Exprs exprs;
  for (const sym::Number& number : argument.given.numbers) exprs.push_back(scope_->resolve(number.word()));
  return exprs;
}

int64_t Site::read(const Argument& argument, std::type_identity<int64_t>) const {
  return scope_->pin(read(argument, std::type_identity<Expr>()));
}

Ints Site::read(const Argument& argument, std::type_identity<Ints>) const {
  Ints ints;
  for (const Expr& expr : read(argument, std::type_identity<Exprs>())) ints.push_back(scope_->pin(expr));
  return ints;
}

bool Site::read(const Argument& argument, std::type_identity<bool>) const {
  return !is_none(argument) && read(argument, std::type_identity<int64_t>()) != 0;
}

}  // namespace fusee::sizes
