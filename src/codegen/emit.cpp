#include "codegen/emit.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/TargetParser/Triple.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

#include <bit>

#include "codegen/arithmetic.h"
#include "codegen/indices.h"
#include "codegen/memory.h"

namespace fusee::codegen {
namespace {

using llvm::Value;
using loops::Instruction;

bool is_true(const Value* condition) {
  const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(condition);
  return constant != nullptr && constant->isOne();
}

class KernelEmitter {
 public:
  KernelEmitter(llvm::Function& function, const loops::Nest& nest, MathFeatures features)
      : function_(function),
        nest_(nest),
        has_avx512_(features.avx512),
        ir_(new_block()),
        arithmetic_(ir_, features),
        indices_(ir_),
        memory_(ir_, arithmetic_, indices_),
        values_(nest.instructions.size()) {}

  void emit() {
    bind_arguments();
    flags_ = variable(ir_.getInt32(0));
    block(nest_.body);
    ir_.CreateRet(read(flags_));
    llvm::DominatorTree dominators(function_);
    llvm::PromoteMemToReg(variables_, dominators);
  }

 private:
  llvm::BasicBlock* new_block() { return llvm::BasicBlock::Create(function_.getContext(), "", &function_); }

  Value* variable(Value* start) {
    ir_.CreateStore(start, variables_.emplace_back(memory_.allocate(start->getType())));
    return variables_.back();
  }

  Value* read(Value* variable) {
    return ir_.CreateLoad(llvm::cast<llvm::AllocaInst>(variable)->getAllocatedType(), variable);
  }

  void bind_arguments() {
    uint64_t arguments = 0;
    const auto next = [&](llvm::Type* type) {
      return ir_.CreateLoad(type, ir_.CreateConstGEP1_64(ir_.getPtrTy(), function_.getArg(0), arguments++));
    };
    for (const loops::Buffer& buffer : nest_.buffers) {
      if (buffer.space == loops::Buffer::Space::Local) {
        llvm::AllocaInst* local = memory_.allocate(llvm::ArrayType::get(ir_.getInt8Ty(), buffer.local_bytes));
        local->setAlignment(llvm::Align(64));
        buffers_.push_back(local);
      } else {
        buffers_.push_back(next(ir_.getPtrTy()));
      }
    }
    for (const sym::Expr& parameter : nest_.parameters)
      indices_.bind_parameter(parameter.as_parameter().value(), next(ir_.getInt64Ty()));
  }

  void block(const std::vector<loops::Ref>& body) {
    for (const loops::Ref ref : body) values_[ref] = instruction(nest_.instructions[ref]);
  }

  void loop(const loops::Loop& loop) {
    Value* extent = indices_.value(loop.extent, ir_.getInt64Ty());
    Value* lanes = ir_.getInt64(loop.lanes);
    const bool masks = loop.tail == loops::Loop::Tail::Masked && sym::mod(loop.extent, loop.lanes) != 0;
    Value* begin = loop.threaded ? function_.getArg(1) : static_cast<Value*>(ir_.getInt64(0));
    Value* end =
        loop.threaded ? function_.getArg(2) : indices_.value(ceil_div(loop.extent, loop.lanes), ir_.getInt64Ty());
    if (!masks) {
      const bool shifts = sym::mod(loop.extent, loop.lanes) != 0;
      repeat(loop, begin, end, [&](Value* step) {
        Value* first = ir_.CreateMul(step, lanes);
        return shifts ? ir_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, first, ir_.CreateSub(extent, lanes)) : first;
      });
      return;
    }

    Value* whole_steps = ir_.CreateUDiv(extent, lanes);
    Value* has_tail = ir_.CreateICmpSLT(whole_steps, end);
    if (loop.extent.bounds().hi >= loop.lanes) {
      repeat(loop, begin, ir_.CreateSelect(has_tail, whole_steps, end),
             [&](Value* step) { return ir_.CreateMul(step, lanes); });
    }
    Value* left = ir_.CreateVectorSplat(loop.lanes, ir_.CreateTrunc(ir_.CreateURem(extent, lanes), ir_.getInt32Ty()));
    active_ = ir_.CreateICmpSLT(lane_numbers(ir_.getInt32Ty(), loop.lanes), left);
    once(loop, has_tail, ir_.CreateMul(whole_steps, lanes));
    active_ = nullptr;
  }

  /// Runs the body for the steps from `begin` up to `end`; `first_of` gives a step's value of the symbol.
  void repeat(const loops::Loop& loop, Value* begin, Value* end, llvm::function_ref<Value*(Value*)> first_of) {
    if (is_true(ir_.CreateICmpEQ(ir_.CreateSub(end, begin), ir_.getInt64(1)))) {
      once(loop, ir_.getTrue(), first_of(begin));
      return;
    }
    when(ir_.CreateICmpSLT(begin, end), [&](llvm::BasicBlock* preheader, llvm::BasicBlock* after) {
      llvm::BasicBlock* header = ir_.GetInsertBlock();
      llvm::PHINode* step = ir_.CreatePHI(ir_.getInt64Ty(), 2);
      step->addIncoming(begin, preheader);
      body(loop, preheader, first_of(step));
      Value* next = ir_.CreateNSWAdd(step, ir_.getInt64(1));
      step->addIncoming(next, ir_.GetInsertBlock());
      ir_.CreateCondBr(ir_.CreateICmpNE(next, end), header, after);
    });
  }

  void once(const loops::Loop& loop, Value* condition, Value* first) {
    when(condition, [&](llvm::BasicBlock* preheader, llvm::BasicBlock* after) {
      body(loop, preheader, first);
      ir_.CreateBr(after);
    });
  }

  /// `inside` fills a new block and ends it with a branch; both ways lead to `after`.
  void when(Value* condition, llvm::function_ref<void(llvm::BasicBlock* before, llvm::BasicBlock* after)> inside) {
    llvm::BasicBlock* before = ir_.GetInsertBlock();
    llvm::BasicBlock* then = new_block();
    llvm::BasicBlock* after = new_block();
    is_true(condition) ? ir_.CreateBr(then) : ir_.CreateCondBr(condition, then, after);
    ir_.SetInsertPoint(then);
    inside(before, after);
    ir_.SetInsertPoint(after);
  }

  void body(const loops::Loop& loop, llvm::BasicBlock* preheader, Value* first) {
    indices_.enter(preheader, loop.symbol, first, loop.lanes);
    block(loop.body);
    indices_.leave();
  }

  Value* instruction(const Instruction& instruction) {
    using Kind = Instruction::Kind;
    llvm::SmallVector<Value*, 3> operands;
    for (const loops::Ref operand : instruction.operands) operands.push_back(values_[operand]);
    const auto access = [&] {
      return Access{buffers_[instruction.number], instruction.dtype, instruction.index, active_};
    };
    switch (instruction.kind) {
      case Kind::Constant: return constant(instruction);
      case Kind::Index: return indices_.value(instruction.index, arithmetic_.type(instruction.dtype));
      case Kind::Compute: return compute(instruction, operands);
      case Kind::Load: return memory_.load(access(), operands.empty() ? nullptr : operands[0]);
      case Kind::Tile: return memory_.load_tile(access());
      case Kind::Column: return memory_.column(operands[0], static_cast<int>(instruction.number), instruction.dtype);
      case Kind::Accumulator: return variable(arithmetic_.splat(operands[0], static_cast<int>(instruction.number)));
      case Kind::Total: return indices_.lanes() > 1 ? read(operands[0]) : totals(instruction, operands);
      case Kind::Totals: return totals(instruction, operands);
      case Kind::Bind: indices_.bind(static_cast<int>(instruction.number), operands[0]); break;
      case Kind::Prefetch: memory_.prefetch(access()); break;
      case Kind::Store: memory_.store(access(), operands, instruction.op); break;
      case Kind::Accumulate: accumulate(instruction, operands); break;
      case Kind::Require: require(operands[0], instruction.number); break;
      case Kind::Vacate: vacate_registers(); break;
      case Kind::Loop: loop(nest_.loops[instruction.number]); break;
    }
    return nullptr;
  }

  /// LLVM hoists an epilogue's constants out of all loops, and would then rather spill a tile's sums than those.
  void vacate_registers() {
    const bool is_x86 = llvm::Triple(function_.getParent()->getTargetTriple()).isX86();
    llvm::SmallVector<std::string, 32> clobbers;
    for (int i = 0; i < (is_x86 && !has_avx512_ ? 16 : 32); ++i)
      clobbers.push_back((is_x86 ? "~{xmm" : "~{q") + std::to_string(i) + "}");
    ir_.CreateCall(llvm::InlineAsm::get(llvm::FunctionType::get(ir_.getVoidTy(), /*isVarArg=*/false), "",
                                        llvm::join(clobbers, ","), /*hasSideEffects=*/true));
  }

  Value* constant(const Instruction& instruction) {
    llvm::Type* type = arithmetic_.type(instruction.dtype);
    if (is_float(instruction.dtype)) return llvm::ConstantFP::get(type, std::bit_cast<double>(instruction.number));
    return llvm::ConstantInt::get(type, instruction.number, /*IsSigned=*/true);
  }

  Value* compute(const Instruction& instruction, const llvm::SmallVector<Value*, 3>& operands) {
    const scalar::DType from = nest_.instructions[instruction.operands.back()].dtype;
    if (instruction.op == scalar::Op::Cast) return arithmetic_.cast(operands[0], from, instruction.dtype);
    if (instruction.op != scalar::Op::Bitcast) return arithmetic_.apply(instruction.op, from, operands);
    if (size_of(from) == 1) return arithmetic_.cast(operands[0], from, instruction.dtype);
    return ir_.CreateBitCast(operands[0], arithmetic_.type(instruction.dtype, lanes_of(operands[0])));
  }

  void accumulate(const Instruction& instruction, llvm::ArrayRef<Value*> operands) {
    Value* before = read(operands[0]);
    Value* after = operands.size() == 3 ? arithmetic_.multiply_add(operands[1], operands[2], before)
                                        : arithmetic_.apply(instruction.op, instruction.dtype, {before, operands[1]});
    ir_.CreateStore(active_ == nullptr ? after : ir_.CreateSelect(active_, after, before), operands[0]);
  }

  Value* totals(const Instruction& instruction, llvm::ArrayRef<Value*> accumulators) {
    std::vector<Value*> vectors;
    for (Value* accumulator : accumulators) vectors.push_back(read(accumulator));
    return arithmetic_.totals(instruction.op, instruction.dtype, std::move(vectors));
  }

  void require(Value* condition, int64_t flag) {
    Value* broken = ir_.CreateNot(condition);
    if (lanes_of(broken) > 1) broken = ir_.CreateOrReduce(active_ == nullptr ? broken : ir_.CreateAnd(broken, active_));
    ir_.CreateStore(ir_.CreateOr(read(flags_), ir_.CreateSelect(broken, ir_.getInt32(flag), ir_.getInt32(0))), flags_);
  }

  llvm::Function& function_;
  const loops::Nest& nest_;
  bool has_avx512_;
  llvm::IRBuilder<> ir_;
  Arithmetic arithmetic_;
  Indices indices_;
  Memory memory_;
  std::vector<Value*> values_;
  std::vector<Value*> buffers_;
  std::vector<llvm::AllocaInst*> variables_;
  Value* flags_ = nullptr;
  Value* active_ = nullptr;
};

}  // namespace

void emit_kernel(llvm::Module& module, const std::string& name, const loops::Nest& nest, MathFeatures features) {
  llvm::IRBuilder<> types(module.getContext());
  auto* signature =
      llvm::FunctionType::get(types.getInt32Ty(), {types.getPtrTy(), types.getInt64Ty(), types.getInt64Ty()},
                              /*isVarArg=*/false);
  llvm::Function* function = llvm::Function::Create(signature, llvm::Function::ExternalLinkage, name, module);
  function->addFnAttr(llvm::Attribute::NoUnwind);
  function->addFnAttr("prefer-vector-width", "512");
  KernelEmitter(*function, nest, features).emit();
}

}  // namespace fusee::codegen
