#include "codegen/indices.h"

#include <algorithm>
#include <map>
#include <utility>

#include "codegen/arithmetic.h"

namespace fusee::codegen {

using llvm::Value;

namespace {

/// Lanes of 32 bits make gathers and comparisons twice as wide.
bool fits_32_bits(const sym::Expr& expr) {
  const auto fits = [](sym::Bounds bounds) {
    return std::in_range<int32_t>(bounds.lo) && std::in_range<int32_t>(bounds.hi);
  };
  bool result = fits(expr.bounds());
  expr.for_each_atom(
      [&](const sym::Atom& atom) { result = result && fits(atom.lhs.bounds()) && fits(atom.rhs.bounds()); });
  return result;
}

Value* scaled(llvm::IRBuilder<>& ir, Value* value, int64_t factor) {
  return factor == 1 ? value : ir.CreateMul(value, llvm::ConstantInt::get(value->getType(), factor, /*IsSigned=*/true));
}

}  // namespace

llvm::Constant* lane_numbers(llvm::Type* integer, int lanes) {
  llvm::SmallVector<llvm::Constant*, 64> numbers;
  for (int lane = 0; lane < lanes; ++lane) numbers.push_back(llvm::ConstantInt::get(integer, lane));
  return llvm::ConstantVector::get(numbers);
}

void Indices::enter(llvm::BasicBlock* preheader, int symbol, Value* first, int lanes) {
  const Scope& outer = scopes_.back();
  scopes_.push_back({.preheader = preheader,
                     .lanes = lanes * outer.lanes,
                     .vector_symbol = lanes > 1 ? symbol : outer.vector_symbol});
  bind(symbol, first);
}

void Indices::leave() { scopes_.pop_back(); }

void Indices::bind(int symbol, Value* value) { symbols_[symbol] = {value, scopes_.size() - 1}; }

bool Indices::varies(const sym::Expr& expr) const {
  bool result = false;
  expr.for_each_atom([&](const sym::Atom& atom) {
    if (atom.kind != sym::Atom::Kind::Symbol) return;
    result = result || atom.id == scopes_.back().vector_symbol || lanes_of(symbols_.at(atom.id).value) > 1;
  });
  return result;
}

size_t Indices::depth_of(const sym::Expr& expr) const {
  size_t depth = 0;
  expr.for_each_atom([&](const sym::Atom& atom) {
    if (atom.kind == sym::Atom::Kind::Symbol) depth = std::max(depth, symbols_.at(atom.id).depth);
  });
  return depth;
}

sym::Expr Indices::varying_part(const sym::Expr& expr) const {
  sym::Expr part;
  for (const sym::Term& term : expr.terms()) {
    if (varies(sym::Expr(term))) part = part + sym::Expr(term);
  }
  return part;
}

std::optional<int64_t> Indices::lane_stride(const sym::Expr& expr) const {
  int64_t stride = 0;
  for (const sym::Term& term : expr.terms()) {
    if (!varies(sym::Expr(term))) continue;
    if (term.atom->id != scopes_.back().vector_symbol) return std::nullopt;
    stride = term.coefficient;
  }
  return stride;
}

void Indices::move_to(size_t depth) {
  if (depth + 1 < scopes_.size()) ir_.SetInsertPoint(scopes_[depth + 1].preheader->getTerminator());
}

Value* Indices::apply(const sym::Atom& atom, Value* lhs, Value* rhs) {
  using Kind = sym::Atom::Kind;
  if (atom.kind == Kind::Mul) return ir_.CreateMul(lhs, rhs);
  if (atom.kind == Kind::Min) return ir_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, lhs, rhs);
  if (atom.kind == Kind::Max) return ir_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, lhs, rhs);
  if (atom.lhs.bounds().lo >= 0) return atom.kind == Kind::Mod ? ir_.CreateURem(lhs, rhs) : ir_.CreateUDiv(lhs, rhs);
  // For a negative a, floor(a / b) is ~(~a / b).
  Value* sign = ir_.CreateAShr(lhs, lhs->getType()->getScalarSizeInBits() - 1);
  Value* quotient = ir_.CreateXor(ir_.CreateUDiv(ir_.CreateXor(lhs, sign), rhs), sign);
  return atom.kind == Kind::Mod ? ir_.CreateSub(lhs, ir_.CreateMul(quotient, rhs)) : quotient;
}

Value* Indices::first_value(const sym::Term& term) {
  const sym::Atom& atom = *term.atom;
  if (atom.kind == sym::Atom::Kind::Symbol) return scaled(ir_, symbols_.at(atom.id).value, term.coefficient);
  if (atom.kind == sym::Atom::Kind::Parameter) return scaled(ir_, parameters_.at(atom.parameter), term.coefficient);
  const sym::Expr key(sym::Term{1, term.atom});
  const size_t depth = depth_of(key);
  if (!scopes_[depth].atoms.contains(key)) {
    const llvm::IRBuilderBase::InsertPointGuard guard(ir_);
    move_to(depth);
    Value* lhs = first_value(atom.lhs);
    scopes_[depth].atoms[key] = apply(atom, lhs, first_value(atom.rhs));
  }
  return scaled(ir_, scopes_[depth].atoms[key], term.coefficient);
}

Value* Indices::first_value(const sym::Expr& expr) {
  Value* sum = nullptr;
  for (const sym::Term& term : expr.terms())
    sum = sum == nullptr ? first_value(term) : ir_.CreateAdd(sum, first_value(term));
  Value* offset = ir_.getInt64(expr.offset());
  if (sum == nullptr) return offset;
  return expr.offset() == 0 ? sum : ir_.CreateAdd(sum, offset);
}

Value* Indices::lane_values(const sym::Atom& atom, llvm::Type* integer) {
  if (atom.kind == sym::Atom::Kind::Symbol) {
    return ir_.CreateTrunc(symbols_.at(atom.id).value, with_lanes(integer, lanes()));
  }
  Value* lhs = lane_values(atom.lhs, integer);
  return apply(atom, lhs, lane_values(atom.rhs, integer));
}

Value* Indices::lane_values(const sym::Expr& expr, llvm::Type* integer) {
  sym::Expr affine = expr.offset();
  llvm::SmallVector<Value*, 2> others;
  for (const sym::Term& term : expr.terms()) {
    if (lane_stride(sym::Expr(term))) {
      affine = affine + sym::Expr(term);
    } else {
      others.push_back(scaled(ir_, lane_values(*term.atom, integer), term.coefficient));
    }
  }
  Value* sum = ir_.CreateVectorSplat(lanes(), ir_.CreateTrunc(first_value(affine), integer));
  if (const int64_t stride = lane_stride(affine).value_or(0); stride != 0) {
    sum = ir_.CreateAdd(sum, scaled(ir_, lane_numbers(integer, lanes()), stride));
  }
  for (Value* other : others) sum = ir_.CreateAdd(sum, other);
  return sum;
}

Value* Indices::value(const sym::Expr& expr, llvm::Type* integer) {
  if (!varies(expr)) return ir_.CreateTrunc(first_value(expr), integer);
  Value* values = lane_values(expr, fits_32_bits(expr) ? ir_.getInt32Ty() : ir_.getInt64Ty());
  return ir_.CreateSExtOrTrunc(values, with_lanes(integer, lanes()));
}

Value* Indices::first_address(Value* base, llvm::Type* element, const sym::Expr& expr) {
  const int64_t size = element->getScalarSizeInBits() / 8;
  std::multimap<size_t, sym::Expr> parts;
  for (const sym::Term& term : expr.terms()) parts.emplace(depth_of(sym::Expr(term)), sym::Expr(term) * size);

  Value* address = base;
  for (const auto& part : parts) {
    const sym::Expr& bytes = part.second;
    std::vector<Step>& steps = scopes_[part.first].steps;
    auto known =
        std::ranges::find_if(steps, [&](const Step& step) { return step.from == address && step.bytes == bytes; });
    if (known == steps.end()) {
      const llvm::IRBuilderBase::InsertPointGuard guard(ir_);
      move_to(part.first);
      known = steps.insert(known, {address, bytes, ir_.CreatePtrAdd(address, first_value(bytes))});
    }
    address = known->to;
  }
  return expr.offset() == 0 ? address : ir_.CreatePtrAdd(address, ir_.getInt64(expr.offset() * size));
}

Value* Indices::addresses(Value* base, llvm::Type* element, const sym::Expr& expr) {
  const sym::Expr varying = varying_part(expr);
  Value* shared = first_address(base, element, expr - varying);
  return ir_.CreateGEP(element, shared,
                       lane_values(varying, fits_32_bits(varying) ? ir_.getInt32Ty() : ir_.getInt64Ty()));
}

}  // namespace fusee::codegen
