#include "runtime/program.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/record_function.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/arena.h"
#include "runtime/geometry.h"
#include "runtime/pages.h"
#include "runtime/plan.h"
#include "runtime/rollback.h"
#include "support/embedder.h"

namespace fusee::runtime {
namespace {

constexpr size_t kLargeResult = 4 << 20;

Outcome outcome_of(sym::Fit fit) {
  if (fit == sym::Fit::Holds) return Outcome::Done;
  return fit == sym::Fit::BreaksGuard ? Outcome::Missed : Outcome::Unfit;
}

Outcome outcome_of(uint32_t flags) {
  // Past a miss the values are not eager's, so a failure among them means nothing.
  if ((flags & static_cast<uint32_t>(loops::Flag::Missed)) != 0) return Outcome::Missed;
  return flags == 0 ? Outcome::Done : Outcome::Failed;
}

at::Tensor tensor_over(c10::Storage storage, const Layout& layout, int64_t offset) {
  const c10::DispatchKeySet keys(c10::computeDispatchKey(layout.dtype, c10::kStrided, layout.device));
  at::Tensor tensor =
      at::detail::make_tensor<c10::TensorImpl>(std::move(storage), keys, c10::scalarTypeToTypeMeta(layout.dtype));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(layout.sizes, layout.strides, offset);
  return tensor;
}

/// Whether the storage of `spare` is as good as the one that `allocate_tensor` would make.
bool can_hold(const at::Tensor& spare, const Layout& layout) {
  if (!spare.defined() || !spare.has_storage() || !spare.is_cpu() || !layout.device.is_cpu()) return false;
  const c10::Storage& storage = spare.storage();
  return storage.resizable() && storage.data_ptr().get_deleter() == c10::GetCPUAllocator()->raw_deleter() &&
         storage.nbytes() ==
             at::detail::computeStorageNbytes(layout.sizes, layout.strides, c10::elementSize(layout.dtype));
}

at::Tensor allocate_tensor(const Layout& layout) {
  if (!layout.device.is_cpu()) return empty_as(layout);
  at::Tensor made = at::detail::empty_strided_cpu(layout.sizes, layout.strides, layout.dtype);
  // The allocator takes a large result from the system anew on most calls, and its pages are then faulted in.
  if (made.nbytes() >= kLargeResult) prefer_huge_pages(made.mutable_data_ptr(), made.nbytes());
  return made;
}

/// One call of a program. Each instruction gives how it ended.
class Run {
 public:
  Run(const Program::Plan& plan, std::span<const at::Tensor> inputs, std::span<int64_t> free,
      std::span<int64_t> registers, const Tensors& spares, std::span<at::Tensor> expendable, Arena& arena)
      : plan_(plan),
        inputs_(inputs),
        free_(free),
        registers_(registers),
        spares_(spares),
        expendable_(expendable),
        piles_(plan.piles, registers),
        scratch_memory_(arena, piles_.arena_bytes()),
        first_made_(static_cast<int>(inputs.size() + plan.literals.size())),
        made_(plan.made_tensors) {
    pointers_.resize_for_overwrite(first_made_ + plan.made_tensors + plan.piles.regions.size());
    // A lazily copied tensor moves when it is first written.
    for (const int slot : plan.written_inputs) inputs[slot].mutable_data_ptr();
    for (int slot = 0; slot < first_made_; ++slot) pointers_[slot] = data_of(*tensor_in(slot));
    piles_.point_into_arena(scratch_memory_.get(), region_pointers());
  }

  Outcome operator()(const Launch& launch) {
    Arguments arguments;
    add_arguments(launch, arguments);
    const Job job = job_of(launch, arguments.data());
    const bool is_small = job.tasks == 1 || job.worth < 2;
    return outcome_of(is_small ? job.kernel(job.arguments, 0, job.tasks) : run_in_parallel({&job, 1}));
  }

  Outcome operator()(const LaunchTogether& together) {
    Arguments arguments;
    for (const Launch& launch : together.launches) add_arguments(launch, arguments);
    c10::SmallVector<Job, 32> jobs;
    void* const* next = arguments.data();
    for (const Launch& launch : together.launches) {
      jobs.push_back(job_of(launch, next));
      next += launch.buffers.size() + launch.parameters.size();
    }
    return outcome_of(run_in_parallel({jobs.data(), jobs.size()}));
  }

  Outcome operator()(const Allocate& allocate) {
    const Layout& layout = allocate.shape.at(registers_, scratch_);
    const bool has_spare = !spares_.empty() && allocate.output >= 0 && can_hold(spares_[allocate.output], layout);
    keep(allocate.slot,
         has_spare ? tensor_over(spares_[allocate.output].storage(), layout, 0) : allocate_tensor(layout));
    if (allocate.pile >= 0) piles_.point_into_host(allocate.pile, pointers_[allocate.slot], region_pointers());
    return Outcome::Done;
  }

  Outcome operator()(const Release& release) {
    if (release.slot >= first_made_) {
      made_[release.slot - first_made_].reset();
    } else if (!expendable_.empty()) {
      expendable_[release.slot].reset();
    }
    return Outcome::Done;
  }

  Outcome operator()(const Invoke& invoke) {
    Tensors operands;
    for (const Operand& operand : invoke.operands) operands.push_back(tensor_of(operand));
    Tensors results;
    try {
      if (!invoke.call.run(operands, registers_, free_, results)) return Outcome::Missed;
      if (const Outcome outcome = follow_data(invoke.call.bindings.size()); outcome != Outcome::Done) return outcome;
      if (!invoke.call.conform(registers_, results)) return Outcome::Missed;
    } catch (const std::exception& error) {
      rethrow_if_interrupt(error);
      if (is_out_of_memory(error)) throw;
      return Outcome::Failed;
    }
    for (size_t i = 0; i < results.size(); ++i) {
      if (invoke.results[i] != kNoSlot) keep(invoke.results[i], std::move(results[i]));
    }
    return Outcome::Done;
  }

  Outcome operator()(const Read& read) {
    std::memcpy(&free_[read.word], pointers_[read.slot] + read.offset.at(registers_) * sizeof(int64_t),
                sizeof(int64_t));
    return follow_data(1);
  }

  Outcome operator()(const Copy& copy) {
    const at::AutoDispatchBelowADInplaceOrView no_versions;
    tensor_of(copy.to).copy_(tensor_of(copy.from));
    return Outcome::Done;
  }

  Outcome operator()(const SaveTensor& save) {
    const at::Tensor tensor = tensor_of(save.tensor);
    save.addresses.slot == kNoSlot ? rollback_.save(tensor) : rollback_.save(tensor, tensor_of(save.addresses));
    return Outcome::Done;
  }

  Outcome operator()(const SaveGenerator& save) {
    rollback_.save(save.generator);
    return Outcome::Done;
  }

  void undo() { rollback_.restore(); }

  at::Tensor take(int slot) { return std::move(made_[slot - first_made_]); }

 private:
  using Arguments = c10::SmallVector<void*, 256>;

  void add_arguments(const Launch& launch, Arguments& arguments) const {
    for (const Launch::Pointer& pointer : launch.buffers) arguments.push_back(pointers_[pointer.slot] + pointer.offset);
    for (const Amount& parameter : launch.parameters)
      arguments.push_back(std::bit_cast<void*>(parameter.at(registers_)));
  }

  Job job_of(const Launch& launch, void* const* arguments) const {
    return {launch.kernel, arguments, launch.tasks.at(registers_),
            static_cast<double>(launch.work.at(registers_)) / launch.work_per_thread};
  }

  int first_region() const { return first_made_ + plan_.made_tensors; }
  std::span<std::byte*> region_pointers() { return {pointers_.data() + first_region(), plan_.piles.regions.size()}; }

  Outcome follow_data(size_t count) {
    Outcome outcome = Outcome::Done;
    for (; count > 0 && outcome == Outcome::Done; --count)
      outcome = outcome_of(plan_.calculator.run(++stage_, free_, registers_));
    return outcome;
  }

  static std::byte* data_of(const at::Tensor& tensor) {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): what is written was made writable first.
    return static_cast<std::byte*>(const_cast<void*>(tensor.const_data_ptr()));
  }

  /// Null for a region.
  const at::Tensor* tensor_in(int slot) const {
    if (std::cmp_less(slot, inputs_.size())) return &inputs_[slot];
    if (slot < first_made_) return &plan_.literals[slot - inputs_.size()];
    return slot - first_made_ < plan_.made_tensors ? &made_[slot - first_made_] : nullptr;
  }

  void keep(int slot, at::Tensor tensor) {
    pointers_[slot] = data_of(tensor);
    made_[slot - first_made_] = std::move(tensor);
  }

  at::Tensor tensor_of(const Operand& operand) {
    if (operand.slot == kNoSlot) return {};
    const at::Tensor* owner = tensor_in(operand.slot);
    if (!operand.view) return *owner;

    const Layout& layout = operand.view->at(registers_, scratch_);
    int64_t offset = operand.offset.at(registers_);
    c10::Storage storage;
    if (owner != nullptr) {
      storage = owner->storage();
      offset += owner->storage_offset() * owner->element_size() / static_cast<int64_t>(c10::elementSize(layout.dtype));
    } else {
      const auto bytes = static_cast<size_t>(plan_.piles.regions[operand.slot - first_region()].bytes.at(registers_));
      storage = c10::Storage(c10::Storage::use_byte_size_t(), bytes, at::DataPtr(pointers_[operand.slot], c10::kCPU));
    }
    return tensor_over(std::move(storage), layout, offset);
  }

  const Program::Plan& plan_;
  std::span<const at::Tensor> inputs_;
  std::span<int64_t> free_;
  std::span<int64_t> registers_;
  const Tensors& spares_;
  std::span<at::Tensor> expendable_;
  StackedPiles piles_;
  Arena::Lease scratch_memory_;
  int stage_ = 0;
  int first_made_;
  Tensors made_;
  c10::SmallVector<std::byte*, 64> pointers_;
  Layout scratch_;
  Rollback rollback_;
};

/// ATen's operators tell profilers of themselves. `name` moves past each kernel's.
Outcome run_profiled(Run& run, const Instruction& instruction, const std::string*& name) {
  if (!std::holds_alternative<Launch>(instruction) && !std::holds_alternative<LaunchTogether>(instruction))
    return std::visit(run, instruction);
  at::RecordFunction event(at::RecordScope::FUNCTION);
  event.before(*name++);
  return std::visit(run, instruction);
}

}  // namespace

Program::Program(Plan plan) : plan_(std::make_unique<Plan>(std::move(plan))) {}

Program::~Program() = default;

Outcome Program::run(std::span<const at::Tensor> inputs, std::span<int64_t> free, Tensors& outputs) const {
  Arena arena;
  return run(inputs, free, outputs, arena);
}

Outcome Program::run(std::span<const at::Tensor> inputs, std::span<int64_t> free, Tensors& outputs, Arena& arena,
                     std::span<at::Tensor> expendable) const {
  const Plan& plan = *plan_;
  c10::SmallVector<int64_t, 256> storage;
  storage.resize_for_overwrite(plan.calculator.size());
  const std::span<int64_t> registers(storage.data(), storage.size());
  if (!plan.calculator.empty()) {
    if (const sym::Fit fit = plan.calculator.run(0, free, registers); fit != sym::Fit::Holds) return outcome_of(fit);
  }
  Run run(plan, inputs, free, registers, outputs, expendable, arena);
  const bool is_profiled = at::getStepCallbacksUnlessEmpty(at::RecordScope::FUNCTION).has_value();
  const std::string* name = plan.kernel_names.data();
  for (const Instruction& instruction : plan.instructions) {
    const Outcome outcome = is_profiled ? run_profiled(run, instruction, name) : std::visit(run, instruction);
    if (outcome != Outcome::Done) {
      run.undo();
      return outcome;
    }
  }
  outputs.clear();
  for (const int slot : plan.outputs) outputs.push_back(run.take(slot));
  return Outcome::Done;
}

const sym::Scope* Program::scope() const { return plan_->scope.get(); }

int Program::kernel_count() const { return static_cast<int>(plan_->kernel_names.size()); }

std::vector<std::string> Program::operator_names() const {
  std::vector<std::string> names;
  for (const Instruction& instruction : plan_->instructions) {
    if (const auto* invoke = std::get_if<Invoke>(&instruction))
      names.push_back(toString(invoke->call.op.operator_name()));
    if (std::holds_alternative<Copy>(instruction)) names.emplace_back("aten::copy");
  }
  return names;
}

bool Program::is_long() const { return plan_->is_long; }

}  // namespace fusee::runtime
