// The entrance behind include/fusee/fusee.h.
#include <fusee/detail/core.h>

#include <algorithm>

#include "api/function.h"
#include "api/traced.h"

namespace fusee::detail {
namespace {

std::string_view constants_of(const Flat& flat) { return {flat.bytes.data(), flat.bytes.size()}; }

struct FlatSignature final : api::Signature {
  std::string arguments;
  std::string result;
  std::shared_ptr<void> addressed;
};

class FlatInvocation final : public api::Invocation {
 public:
  explicit FlatInvocation(Call& call) : call_(&call) {}

  bool bind(const api::Signature& signature, runtime::Tensors& inputs) override {
    if (constants_of(call_->arguments) != own(signature).arguments) return false;
    for (const at::Tensor* tensor : call_->arguments.tensors) inputs.push_back(*tensor);
    return true;
  }

  void deliver(const api::Signature& signature, runtime::Tensors& results) override {
    call_->set_result({results.data(), own(signature).result.data()});
  }

  void run_eagerly() override { call_->run(); }

  std::unique_ptr<api::Signature> trace(tracing::Tracer& tracer) override {
    auto signature = std::make_unique<FlatSignature>();
    signature->arguments = constants_of(call_->arguments);
    signature->addressed = call_->addressed();
    tracer.hide_state();
    runtime::Tensors results = run_traced(tracer, *signature);
    for (at::Tensor& result : results) result = tracer.result(result);
    deliver(*signature, results);
    return signature;
  }

  void warn(const std::string& message) override { TORCH_WARN(message); }

 private:
  static const FlatSignature& own(const api::Signature& signature) {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-static-cast-downcast): a function has one entrance.
    return static_cast<const FlatSignature&>(signature);
  }

  /// Gives the tensors of the result, and notes the rest of it in `signature`.
  runtime::Tensors run_traced(tracing::Tracer& tracer, FlatSignature& signature) {
    runtime::Tensors passed;
    for (const at::Tensor* tensor : call_->arguments.tensors) passed.push_back(tracer.argument(*tensor));
    runtime::Tensors results;
    const auto observe = [&](const Flat& arguments, const Flat& result) {
      for (const at::Tensor* tensor : result.tensors) results.push_back(*tensor);
      signature.result = constants_of(result);
      const auto is_same = [](const at::Tensor* now, const at::Tensor& before) { return now->is_same(before); };
      if (constants_of(arguments) == signature.arguments && std::ranges::equal(arguments.tensors, passed, is_same)) {
        return false;
      }
      tracer.refuse("it assigns to an argument, or changes its module. Return the new value instead.");
      return true;
    };
    runtime::Tensors given = passed;
    tracer.run([&] { call_->run_on({given.data(), signature.arguments.data()}, observe); });
    return results;
  }

  Call* call_;
};

}  // namespace

FunctionCore::FunctionCore(std::string name, Options options)
    : function_(std::make_shared<api::Function>(std::move(name), options)) {}

void FunctionCore::operator()(Call& call) const {
  FlatInvocation invocation(call);
  (*function_)(invocation);
}

Stats FunctionCore::stats() const { return function_->stats(); }

TracedCore::TracedCore(std::string name, Call& call) {
  FlatInvocation invocation(call);
  traced_ = std::make_shared<const api::Traced>(std::move(name), invocation);
}

void TracedCore::operator()(Call& call) const {
  FlatInvocation invocation(call);
  (*traced_)(invocation);
}

std::string TracedCore::str() const { return traced_->str(); }

std::vector<std::string> TracedCore::ops() const { return traced_->ops(); }

}  // namespace fusee::detail
