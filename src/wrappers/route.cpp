#include "wrappers/route.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <atomic>
#include <mutex>

#include "wrappers/handle.h"

namespace fusee::wrappers {
namespace {

constexpr c10::DispatchKey kRouteKey = c10::DispatchKey::Python;

/// The dispatcher tells it of operators under its own lock, when no kernel can be registered.
class Newcomers final : public c10::OpRegistrationListener {
 public:
  void onOperatorRegistered(const c10::OperatorHandle& op) override {
    const std::scoped_lock lock(mutex_);
    names_.push_back(op.operator_name());
    ++count_;
  }
  void onOperatorDeregistered(const c10::OperatorHandle& /*op*/) override {}

  /// Of all that ever came.
  size_t count() const { return count_; }
  std::vector<c10::OperatorName> take() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(names_, {});
  }

 private:
  std::mutex mutex_;
  std::vector<c10::OperatorName> names_;
  std::atomic<size_t> count_ = 0;
};

class Router {
 public:
  /// Never destroyed, as wrappers may be used until the process ends.
  static Router& instance() {
    static Router& router = *std::make_unique<Router>().release();
    return router;
  }

  Router() {
    auto newcomers = std::make_unique<Newcomers>();
    newcomers_ = newcomers.get();
    registrations_.push_back(dispatcher_->addRegistrationListener(std::move(newcomers)));
  }

  void catch_up() {
    if (routed_ == newcomers_->count()) return;
    const std::scoped_lock lock(mutex_);
    const std::vector<c10::OperatorName> names = newcomers_->take();
    for (const c10::OperatorName& name : names) {
      const std::optional<c10::OperatorHandle> op = dispatcher_->findSchema(name);
      if (!op || op->hasKernelForDispatchKey(kRouteKey)) continue;
      registrations_.push_back(dispatcher_->registerImpl(
          name, kRouteKey, c10::KernelFunction::makeFromBoxedFunction<&kernel>(), std::nullopt, nullptr, "fusee"));
    }
    routed_ += names.size();
  }

 private:
  static void kernel(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
    if (!handle(op, keys, *stack)) instance().fallback_.callBoxed(op, keys, stack);
  }

  c10::Dispatcher* dispatcher_ = &c10::Dispatcher::singleton();
  const c10::SafeKernelFunction fallback_ =
      dispatcher_->findSchemaOrThrow("aten::detach", "").getComputedKernelForDispatchKey(kRouteKey);
  Newcomers* newcomers_;
  std::atomic<size_t> routed_ = 0;
  /// Held while kernels are registered.
  std::mutex mutex_;
  std::vector<c10::RegistrationHandleRAII> registrations_;
};

}  // namespace

void route_operators() { Router::instance().catch_up(); }

}  // namespace fusee::wrappers
