#include "codegen/memory.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Module.h>

#include <array>

#include "loops/target.h"

namespace fusee::codegen {

using llvm::Value;
using scalar::DType;

namespace {

llvm::Align alignment_of(const llvm::Type* type) { return llvm::Align(type->getScalarSizeInBits() / 8); }

}  // namespace

llvm::AllocaInst* Memory::allocate(llvm::Type* type) {
  llvm::BasicBlock& entry = ir_.GetInsertBlock()->getParent()->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

llvm::Type* Memory::element_type(DType dtype) const {
  return arithmetic_.type(dtype == DType::Bool ? DType::U8 : dtype);
}

Value* Memory::to_memory(Value* value, DType dtype) const {
  return dtype == DType::Bool ? arithmetic_.cast(value, DType::Bool, DType::U8) : value;
}

Value* Memory::from_memory(Value* value, DType dtype) const {
  return dtype == DType::Bool ? arithmetic_.cast(value, DType::U8, DType::Bool) : value;
}

/// A scalar access is turned off by aiming it at a spare word, which needs no branch.
Value* Memory::or_nowhere(Value* condition, Value* address) {
  if (condition == nullptr) return address;
  if (nowhere_ == nullptr) nowhere_ = allocate(ir_.getInt64Ty());
  return ir_.CreateSelect(condition, address, nowhere_);
}

/// So is a whole vector's load. A masked one takes hundreds of cycles where its address is not mapped.
Value* Memory::or_zeros(Value* condition, Value* address, llvm::Type* vector) {
  if (condition == nullptr) return address;
  llvm::GlobalVariable*& zeros = zeros_[vector];
  if (zeros == nullptr) {
    zeros = new llvm::GlobalVariable(*ir_.GetInsertBlock()->getModule(), vector, /*isConstant=*/true,
                                     llvm::GlobalValue::PrivateLinkage, llvm::Constant::getNullValue(vector));
  }
  return ir_.CreateSelect(condition, address, zeros);
}

Value* Memory::load(const Access& access, Value* mask) {
  return from_memory(load_elements(access, mask), access.dtype);
}

Value* Memory::load_elements(const Access& access, Value* mask) {
  llvm::Type* element = element_type(access.dtype);
  const std::optional<int64_t> stride = indices_.lane_stride(access.index);
  const auto first = [&](int64_t offset) {
    return indices_.first_address(access.base, element, access.index + offset);
  };
  const bool mask_varies = mask != nullptr && lanes_of(mask) > 1;
  if (stride == 0 && !mask_varies) return ir_.CreateLoad(element, or_nowhere(mask, first(0)));

  const int lanes = indices_.lanes();
  if (stride == 1 && !mask_varies)
    return load_run(or_zeros(mask, first(0), with_lanes(element, lanes)), element, lanes, access.active);
  if (mask != nullptr) mask = arithmetic_.splat(mask, lanes);
  if (access.active != nullptr) mask = mask == nullptr ? access.active : ir_.CreateAnd(mask, access.active);
  if (stride == 0)
    return ir_.CreateVectorSplat(lanes, ir_.CreateLoad(element, or_nowhere(ir_.CreateOrReduce(mask), first(0))));
  if (stride == 1) return load_run(first(0), element, lanes, mask);
  if (stride == -1) {
    Value* reversed_mask = mask == nullptr ? nullptr : ir_.CreateVectorReverse(mask);
    return ir_.CreateVectorReverse(load_run(first(1 - lanes), element, lanes, reversed_mask));
  }
  if (stride && *stride > 1 && *stride <= loops::kMaxShuffledStride) {
    return load_strided(first(0), element, static_cast<int>(*stride), mask);
  }
  llvm::Type* vector = with_lanes(element, lanes);
  return ir_.CreateMaskedGather(vector, indices_.addresses(access.base, element, access.index), alignment_of(element),
                                mask, llvm::Constant::getNullValue(vector));
}

Value* Memory::load_run(Value* address, llvm::Type* element, int lanes, Value* mask) {
  llvm::Type* vector = with_lanes(element, lanes);
  if (mask == nullptr) return ir_.CreateAlignedLoad(vector, address, alignment_of(element));
  return ir_.CreateMaskedLoad(vector, address, alignment_of(element), mask, llvm::Constant::getNullValue(vector));
}

/// Whole vectors from the first element to the last, and not beyond; each gives its lanes to the result by a shuffle.
Value* Memory::load_strided(Value* address, llvm::Type* element, int stride, Value* mask) {
  const int lanes = indices_.lanes();
  const int span = (lanes - 1) * stride + 1;
  Value* result = llvm::PoisonValue::get(with_lanes(element, lanes));
  for (int lane = 0; lane < lanes;) {
    const int start = std::min(lane * stride, span - lanes);
    llvm::SmallVector<int, 16> picks = llvm::createSequentialMask(0, lane, lanes - lane);
    llvm::SmallVector<int, 16> owners(lanes, lanes);
    for (; lane < lanes && lane * stride < start + lanes; ++lane) {
      picks[lane] = lanes + lane * stride - start;
      owners[lane * stride - start] = lane;
    }
    Value* run_mask = mask == nullptr
                          ? nullptr
                          : ir_.CreateShuffleVector(mask, llvm::Constant::getNullValue(mask->getType()), owners);
    Value* run = load_run(ir_.CreateConstGEP1_64(element, address, start), element, lanes, run_mask);
    result = ir_.CreateShuffleVector(result, run, picks);
  }
  return result;
}

/// Vector v gets the rows of lanes v, v + 4, v + 8, ..., so that what is left to do is a transpose within each run of
/// four elements, for which every instruction set has cheap shuffles.
Value* Memory::load_tile(const Access& access) {
  static_assert(loops::kTileColumns == 4);
  llvm::Type* element = element_type(access.dtype);
  const int lanes = std::max(indices_.lanes(), 4);
  const sym::Expr stride = indices_.lane_slope(access.index).value();
  Value* first = indices_.first_address(access.base, element, access.index);
  const auto rows_from = [&](int start) {
    llvm::SmallVector<Value*, 4> rows;
    for (int lane = start; lane < lanes; lane += 4) {
      Value* address = first;
      if (lane > 0 && lane < indices_.lanes())
        address = ir_.CreateGEP(element, first, indices_.value(lane * stride, ir_.getInt64Ty()));
      if (access.active != nullptr && address != first) {
        address = ir_.CreateSelect(ir_.CreateExtractElement(access.active, lane), address, first);
      }
      rows.push_back(load_run(address, element, 4, nullptr));
    }
    return rows.size() == 1 ? rows.front() : llvm::concatenateVectors(ir_, rows);
  };
  // `picks` counts through a run of four of `a`, and then the same run of `b`.
  const auto shuffle = [&](Value* a, Value* b, std::array<int, 4> picks) {
    llvm::SmallVector<int, 16> mask;
    for (int lane = 0; lane < lanes; ++lane)
      mask.push_back(picks[lane % 4] / 4 * lanes + lane / 4 * 4 + picks[lane % 4] % 4);
    return ir_.CreateShuffleVector(a, b, mask);
  };
  const std::array rows{rows_from(0), rows_from(1), rows_from(2), rows_from(3)};
  llvm::SmallVector<Value*, 4> columns;
  for (const std::array<int, 4> pairs : {std::array{0, 4, 1, 5}, std::array{2, 6, 3, 7}}) {
    Value* upper = shuffle(rows[0], rows[1], pairs);
    Value* lower = shuffle(rows[2], rows[3], pairs);
    columns.append({shuffle(upper, lower, {0, 1, 4, 5}), shuffle(upper, lower, {2, 3, 6, 7})});
  }
  return llvm::concatenateVectors(ir_, columns);
}

Value* Memory::column(Value* tile, int number, DType dtype) const {
  const int start = number * lanes_of(tile) / loops::kTileColumns;
  return from_memory(ir_.CreateShuffleVector(tile, llvm::createSequentialMask(start, indices_.lanes(), 0)), dtype);
}

void Memory::prefetch(const Access& access) {
  constexpr int kIntoSecondCache = 2;
  Value* address = indices_.first_address(access.base, element_type(access.dtype), access.index);
  ir_.CreateIntrinsic(llvm::Intrinsic::prefetch, {ir_.getPtrTy()},
                      {address, /*write=*/ir_.getInt32(0), ir_.getInt32(kIntoSecondCache), /*data=*/ir_.getInt32(1)});
}

void Memory::store_run(Value* address, Value* value, Value* mask) {
  if (mask == nullptr) {
    ir_.CreateAlignedStore(value, address, alignment_of(value->getType()));
  } else {
    ir_.CreateMaskedStore(value, address, alignment_of(value->getType()), mask);
  }
}

void Memory::store(const Access& access, llvm::ArrayRef<Value*> values, scalar::Op combine) {
  const int lanes = indices_.lanes();
  const auto count = static_cast<int>(values.size());
  if (lanes > 1 && indices_.lane_stride(access.index) != count) {
    for (int i = 0; i < count; ++i) {
      store_by_lane({access.base, access.dtype, access.index + i, access.active}, values[i], combine);
    }
    return;
  }
  llvm::SmallVector<Value*, 4> parts;
  for (Value* value : values) {
    if (combine != scalar::Op::Cast) value = arithmetic_.apply(combine, access.dtype, {load(access, nullptr), value});
    parts.push_back(to_memory(arithmetic_.splat(value, lanes), access.dtype));
  }
  Value* run = parts.front();
  Value* mask = access.active;
  if (count > 1) {
    run = ir_.CreateShuffleVector(llvm::concatenateVectors(ir_, parts), llvm::createInterleaveMask(lanes, count));
    if (mask != nullptr) mask = ir_.CreateShuffleVector(mask, llvm::createReplicatedMask(count, lanes));
  }
  store_run(indices_.first_address(access.base, element_type(access.dtype), access.index), run, mask);
}

/// In order, so that lanes with one address act as they would in a scalar loop.
void Memory::store_by_lane(const Access& access, Value* value, scalar::Op combine) {
  llvm::Type* element = element_type(access.dtype);
  const std::optional<int64_t> stride = indices_.lane_stride(access.index);
  Value* addresses = stride ? indices_.first_address(access.base, element, access.index)
                            : indices_.addresses(access.base, element, access.index);
  for (int lane = 0; lane < indices_.lanes(); ++lane) {
    const auto of_lane = [&](Value* all) { return lanes_of(all) == 1 ? all : ir_.CreateExtractElement(all, lane); };
    Value* address = stride ? ir_.CreateConstGEP1_64(element, addresses, lane * *stride) : of_lane(addresses);
    if (access.active != nullptr) address = or_nowhere(of_lane(access.active), address);
    Value* part = of_lane(value);
    if (combine != scalar::Op::Cast) {
      part =
          arithmetic_.apply(combine, access.dtype, {from_memory(ir_.CreateLoad(element, address), access.dtype), part});
    }
    ir_.CreateStore(to_memory(part, access.dtype), address);
  }
}

}  // namespace fusee::codegen
