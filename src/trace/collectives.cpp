#include "trace/collectives.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/functional.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include "runtime/collective.h"
#include "runtime/geometry.h"
#include "runtime/journal.h"
#include "trace/limits.h"
#include "trace/schema.h"

namespace fusee::tracing {
namespace {

using TensorVector = std::vector<at::Tensor>;

/// How the names of those begin in which a whole group takes part.
constexpr auto kGroupOperators = std::to_array<std::string_view>(
    {"c10d::all", "c10d::_allgather", "c10d::reduce", "c10d::_reduce", "c10d::broadcast", "c10d::gather",
     "c10d::scatter", "c10d::barrier", "c10d::monitored_barrier", "_c10d_functional::all_", "_c10d_functional::reduce_",
     "_c10d_functional::broadcast"});

/// What the function gets in the place of the back end's work, which knows only copies of its tensors.
class FinishedWork final : public c10d::Work {
 public:
  explicit FinishedWork(TensorVector results) : results_(std::move(results)) { finish(); }

  TensorVector result() override { return results_; }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override {
    auto future = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
    future->markCompleted(results_);
    return future;
  }

 private:
  TensorVector results_;
};

class PassiveListener final : public Listener {
 public:
  void on_call(const c10::OperatorHandle& /*op*/, torch::jit::Stack& /*stack*/,
               c10::function_ref<void()> run) override {
    run();
  }
};

int64_t pin_size(const c10::SymInt& size) { return size.guard_int(__FILE__, __LINE__); }

bool is_functional(const c10::OperatorHandle& op) { return op.operator_name().getNamespace() != "c10d"; }

/// The older operators write to their first argument, and only their names say so.
std::optional<size_t> destination_of(const c10::OperatorHandle& op) {
  const std::string& name = op.operator_name().name;
  if (name.ends_with("_out")) return op.schema().arguments().size() - 1;
  return name.ends_with('_') ? std::optional<size_t>(0) : std::nullopt;
}

/// Of what a functional operator makes of one of its tensors. It rejects those that this makes no sense of.
std::vector<c10::SymInt> result_sizes(const c10::OperatorHandle& op, Arguments arguments, const at::Tensor& input) {
  const std::string& name = op.operator_name().name;
  std::vector<c10::SymInt> sizes = input.sym_sizes().vec();
  if (name.starts_with("_c10d_functional::all_gather")) {
    if (sizes.empty()) sizes.emplace_back(1);
    sizes.front() *= arguments[1].toInt();
  } else if (name.starts_with("_c10d_functional::reduce_scatter") && !sizes.empty()) {
    sizes.front() /= std::max<int64_t>(arguments[2].toInt(), 1);
  } else if (name.starts_with("_c10d_functional::all_to_all") && !sizes.empty()) {
    const std::vector<int64_t> parts = arguments[1].toIntVector();
    sizes.front() = std::reduce(parts.begin(), parts.end());
  }
  return sizes;
}

/// The back end works on threads of its own, and may keep its tensors for a while. So it must not see a proxy.
void run_on_copies(torch::jit::Stack& stack, const TensorVector& written, const TensorVector& read) {
  const auto copies_of = [](TensorVector tensors) {
    for (at::Tensor& tensor : tensors) tensor = runtime::copy_as(tensor, runtime::Geometry::of(tensor));
    return tensors;
  };
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  const TensorVector results = copies_of(written);
  stack[0] = results;
  stack[1] = copies_of(read);
  runtime::Collective::op().callBoxed(stack);
  for (size_t i = 0; i < written.size(); ++i) written[i].copy_(results[i]);
}

/// Each operator returns its work, or what it has written, or both.
torch::jit::Stack returns_of(const c10::OperatorHandle& op, Arguments arguments, const TensorVector& written) {
  torch::jit::Stack returns;
  for (const c10::Argument& returned : op.schema().returns()) {
    if (returned.type()->kind() == c10::TypeKind::ClassType) {
      returns.emplace_back(c10::intrusive_ptr<c10d::Work>(c10::make_intrusive<FinishedWork>(written)));
    } else if (const std::optional<size_t> destination = destination_of(op)) {
      returns.push_back(arguments[*destination]);
    } else {
      returns.push_back(arguments.front().isTensor() ? c10::IValue(written.front()) : c10::IValue(written));
    }
  }
  return returns;
}

}  // namespace

bool restate_collective(const c10::OperatorHandle& op, torch::jit::Stack& stack, Tell tell) {
  const std::string& name = op.operator_name().name;
  if (std::ranges::none_of(kGroupOperators, [&](std::string_view start) { return name.starts_with(start); })) {
    return false;
  }
  const std::optional<size_t> destination = destination_of(op);
  std::vector<c10::IValue> arguments = torch::jit::last(stack, op.schema().arguments().size()).vec();
  TensorVector written;
  TensorVector read;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].isSymIntList()) arguments[i] = c10::fmap(arguments[i].toSymIntVector(), pin_size);
    runtime::append_tensors(arguments[i], i == destination ? written : read);
  }
  if (!std::ranges::all_of(written, is_plain) || !std::ranges::all_of(read, is_plain)) return false;
  if (is_functional(op) && !destination) {
    written = c10::fmap(
        read, [&](const at::Tensor& input) { return input.new_zeros_symint(result_sizes(op, arguments, input)); });
  }

  auto collective = c10::make_intrusive<runtime::Collective>(op, arguments, destination);
  torch::jit::Stack restated{written, read, name, c10::IValue::make_capsule(std::move(collective))};
  tell(runtime::Collective::op(), restated, [&] { run_on_copies(restated, written, read); });
  torch::jit::drop(stack, arguments.size());
  std::ranges::move(returns_of(op, arguments, written), std::back_inserter(stack));
  return true;
}

void run_with_journal(c10::function_ref<void()> function) {
  if (!runtime::Journal::is_ahead() || Hook::is_active()) return function();
  PassiveListener listener;
  const Hook hook(listener, nullptr);
  function();
}

}  // namespace fusee::tracing
