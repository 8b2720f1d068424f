#include "loops/builder.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "loops/tidy.h"
#include "scalar/identity.h"
#include "sym/algebra.h"

namespace fusee::loops {

using scalar::DType;
using scalar::Op;
using Kind = Instruction::Kind;

namespace {

size_t hash_of(const Instruction& instruction) {
  size_t hash = instruction.index.hash();
  const auto mix = [&](auto part) { hash = (std::rotl(hash, 7) ^ static_cast<size_t>(part)) * 0x9E3779B97F4A7C15; };
  mix(instruction.kind);
  mix(instruction.dtype);
  mix(instruction.op);
  mix(instruction.number);
  std::ranges::for_each(instruction.operands, mix);
  return hash;
}

}  // namespace

int Builder::add_buffer(Buffer buffer) {
  nest_.buffers.push_back(buffer);
  return static_cast<int>(nest_.buffers.size()) - 1;
}

int Builder::argument(int tag, bool written) {
  const auto found = arguments_.find(tag);
  return found != arguments_.end() ? found->second : arguments_[tag] = add_buffer({.written = written, .tag = tag});
}

sym::Expr Builder::open(Loop loop) {
  loop.symbol = static_cast<int>(nest_.loops.size());
  if (loop.extent == 1) loop.lanes = 1;
  open_.push_back({static_cast<int>(open_.size()), loop.symbol});
  symbol_scopes_[loop.symbol] = open_.back();
  const Loop& added = nest_.loops.emplace_back(std::move(loop));
  return sym::Expr::index(added.symbol, added.extent);
}

void Builder::close() {
  const int loop = open_.back().loop;
  open_.pop_back();
  // Only now does the loop join its parent, so that all that was hoisted out of it comes first.
  pin({.kind = Kind::Loop, .number = loop});
}

bool Builder::is_visible(Ref ref) const {
  const Scope scope = scopes_[ref];
  return std::cmp_less(scope.depth, open_.size()) && open_[scope.depth].loop == scope.loop;
}

Ref Builder::append(Instruction instruction, Scope scope) {
  const auto ref = static_cast<Ref>(nest_.instructions.size());
  nest_.instructions.push_back(std::move(instruction));
  scopes_.push_back(scope);
  (scope.loop < 0 ? nest_.body : nest_.loops[scope.loop].body).push_back(ref);
  return ref;
}

Ref Builder::hoist(Instruction instruction) {
  size_t hash = hash_of(instruction);
  for (auto found = shared_.find(hash); found != shared_.end(); found = shared_.find(++hash)) {
    if (nest_.instructions[found->second] == instruction) return found->second;
  }
  int depth = 0;
  for (const Ref operand : instruction.operands) depth = std::max(depth, scopes_[operand].depth);
  instruction.index.for_each_atom([&](const sym::Atom& atom) {
    if (atom.kind == sym::Atom::Kind::Symbol) depth = std::max(depth, symbol_scopes_.at(atom.id).depth);
  });
  return shared_[hash] = append(std::move(instruction), open_[depth]);
}

int Builder::lanes() const {
  int lanes = 1;
  for (const Scope& scope : open_) lanes *= scope.loop < 0 ? 1 : nest_.loops[scope.loop].lanes;
  return lanes;
}

Ref Builder::integer(DType dtype, int64_t value) {
  return hoist({.kind = Kind::Constant, .dtype = dtype, .number = value});
}

Ref Builder::real(DType dtype, double value) { return integer(dtype, std::bit_cast<int64_t>(value)); }

Ref Builder::identity(Op reduction, DType dtype) {
  return is_float(dtype) ? real(dtype, real_identity(reduction)) : integer(dtype, integer_identity(reduction, dtype));
}

Ref Builder::index(const sym::Expr& expr, DType dtype) {
  return expr.is_constant() ? integer(dtype, expr.value())
                            : hoist({.kind = Kind::Index, .dtype = dtype, .index = expr});
}

Ref Builder::is_negative(const sym::Expr& expr) {
  if (sym::is_nonnegative(expr)) return integer(DType::Bool, 0);
  if (sym::is_nonnegative(-expr - 1)) return integer(DType::Bool, 1);
  // With the offset on the other side, the taps of a stencil share one index.
  const sym::Expr varying = expr - expr.offset();
  const sym::Bounds range = varying.bounds();
  const DType dtype = std::in_range<int32_t>(range.lo) && std::in_range<int32_t>(range.hi) ? DType::I32 : DType::I64;
  return compute(Op::Lt, DType::Bool, {index(varying, dtype), integer(dtype, -expr.offset())});
}

Ref Builder::within(const sym::Expr& expr, const sym::Expr& extent) {
  const Ref from_zero = is_negative(-expr - 1);
  return both(from_zero, is_negative(expr - extent));
}

Ref Builder::number(const sym::Number& number) {
  const Ref word = index(number.word());
  return number.is_float() ? compute(Op::Bitcast, DType::F64, {word}) : word;
}

sym::Expr Builder::bind(Ref value, const sym::Atom& like) {
  const bool has_extent = like.extent != 0;
  value = compute(Op::Max, DType::I64, {value, integer(DType::I64, like.bounds.lo)});
  value = compute(Op::Min, DType::I64, {value, index(has_extent ? like.extent - 1 : like.bounds.hi)});
  const auto [entry, is_new] = bound_symbols_.emplace(value, kFirstBoundSymbol + bound_symbols_.size());
  if (is_new) {
    symbol_scopes_[entry->second] = scopes_[value];
    append({.kind = Kind::Bind, .dtype = DType::I64, .operands = {value}, .number = entry->second}, scopes_[value]);
  }
  return has_extent ? sym::Expr::index(entry->second, like.extent) : sym::Expr::symbol(entry->second, like.bounds);
}

Ref Builder::compute(Op op, DType dtype, std::vector<Ref> operands) {
  if (op == Op::Cast && this->dtype(operands[0]) == dtype) return operands[0];
  if (op == Op::Select) {
    if (const std::optional<bool> condition = known(operands[0])) return operands[*condition ? 1 : 2];
  }
  return hoist({.kind = Kind::Compute, .dtype = dtype, .op = op, .operands = std::move(operands)});
}

Ref Builder::both(Ref a, Ref b) {
  if (a == kNoRef || b == kNoRef) return std::max(a, b);
  if (const std::optional<bool> value = known(a)) return *value ? b : a;
  if (const std::optional<bool> value = known(b)) return *value ? a : b;
  return compute(Op::And, DType::Bool, {a, b});
}

std::optional<bool> Builder::known(Ref condition) const {
  const Instruction& instruction = nest_.instructions[condition];
  return instruction.kind == Kind::Constant ? std::optional(instruction.number != 0) : std::nullopt;
}

Ref Builder::load(int buffer, DType dtype, const sym::Expr& index, Ref mask) {
  Instruction load{.kind = Kind::Load, .dtype = dtype, .index = index, .number = buffer};
  if (mask != kNoRef && known(mask) != true) load.operands = {mask};
  return nest_.buffers[buffer].written ? pin(std::move(load)) : hoist(std::move(load));
}

void Builder::prefetch(int buffer, DType dtype, const sym::Expr& index) {
  pin({.kind = Kind::Prefetch, .dtype = dtype, .index = index, .number = buffer});
}

void Builder::store(int buffer, const sym::Expr& index, Ref value, Op combine) {
  pin({.kind = Kind::Store,
       .dtype = dtype(value),
       .op = combine,
       .operands = {value},
       .index = index,
       .number = buffer});
}

void Builder::require(Ref condition, Flag otherwise) {
  if (known(condition) == true) return;
  hoist({.kind = Kind::Require, .operands = {condition}, .number = static_cast<int64_t>(otherwise)});
}

Ref Builder::accumulator(Op reduction, DType dtype) {
  const Ref start = identity(reduction, dtype);
  return pin({.kind = Kind::Accumulator, .dtype = dtype, .op = reduction, .operands = {start}, .number = lanes()});
}

void Builder::accumulate(Ref accumulator, std::vector<Ref> factors) {
  Instruction& declaration = nest_.instructions[accumulator];
  declaration.number = lanes();
  factors.insert(factors.begin(), accumulator);
  pin({.kind = Kind::Accumulate, .dtype = declaration.dtype, .op = declaration.op, .operands = std::move(factors)});
}

Ref Builder::total(Ref accumulator) {
  const Instruction& declaration = nest_.instructions[accumulator];
  return pin({.kind = Kind::Total, .dtype = declaration.dtype, .op = declaration.op, .operands = {accumulator}});
}

Ref Builder::totals(std::vector<Ref> accumulators) {
  const Instruction& first = nest_.instructions[accumulators.front()];
  return pin({.kind = Kind::Totals, .dtype = first.dtype, .op = first.op, .operands = std::move(accumulators)});
}

Nest Builder::finish() && { return tidy(std::move(nest_)); }

}  // namespace fusee::loops
