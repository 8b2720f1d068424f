// The entrance behind include/fusee/fusee.h.
#include <fusee/detail/core.h>

#include <algorithm>

#include "api/capture.h"
#include "api/cpp/numbers.h"
#include "api/cpp/signature.h"
#include "api/cpp/state.h"
#include "api/cpp/stock_steps.h"
#include "api/function.h"
#include "api/traced.h"

namespace fusee::detail {
namespace {

std::string_view constants_of(const Flat& flat) { return {flat.bytes.data(), flat.bytes.size()}; }

/// What may vary among the arguments or the results, as a trace knows it.
struct Values {
  runtime::Tensors tensors;
  std::vector<sym::Number> numbers;

  static Values of(const Flat& flat, tracing::Symbols& symbols) {
    Values values;
    for (const at::Tensor* tensor : flat.tensors) values.tensors.push_back(*tensor);
    for (const c10::Scalar& scalar : flat.numbers) values.numbers.push_back(api::number_in(scalar, symbols));
    return values;
  }

  bool is_same(const Values& other) const {
    const auto is_same_tensor = [](const at::Tensor& a, const at::Tensor& b) { return a.is_same(b); };
    return numbers == other.numbers && std::ranges::equal(tensors, other.tensors, is_same_tensor);
  }
};

class FlatInvocation final : public api::Invocation {
 public:
  explicit FlatInvocation(Call& call) : call_(&call) {}

  bool bind(const api::Signature& signature, runtime::Tensors& inputs, runtime::Words& numbers) override {
    const Flat& arguments = call_->arguments;
    if (constants_of(arguments) != own(signature).arguments) return false;
    for (const at::Tensor* tensor : arguments.tensors) inputs.push_back(*tensor);
    return own(signature).argument_numbers.match(arguments.numbers, numbers) && own(signature).state.bind(numbers);
  }

  void deliver(const api::Signature& signature, runtime::Tensors& results, const runtime::Words& numbers) override {
    const api::Scalars scalars = own(signature).result_numbers.fill(numbers);
    call_->set_result({results.data(), scalars.data(), own(signature).result.data()});
    own(signature).state.conclude(scalars);
  }

  void run_eagerly() override {
    api::run_with_effects([this] { call_->run(); });
  }

  std::unique_ptr<api::Signature> trace(tracing::Tracer& tracer) override {
    auto signature = std::make_unique<FlatSignature>();
    signature->arguments = constants_of(call_->arguments);
    signature->addressed = call_->addressed();
    tracer.hide_state();
    Values results = run_traced(tracer, declare_arguments(tracer), *signature);
    for (at::Tensor& result : results.tensors) result = tracer.result(result);
    runtime::Words examples;
    for (const sym::Number& number : results.numbers) {
      if (number.is_constant()) continue;
      tracer.result(number);
      examples.push_back(tracer.symbols()->scope().example(number.word()));
    }
    deliver(*signature, results.tensors, examples);
    return signature;
  }

  void warn(const std::string& message) override { TORCH_WARN(message); }

 private:
  static const FlatSignature& own(const api::Signature& signature) {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-static-cast-downcast): a function has one entrance.
    return static_cast<const FlatSignature&>(signature);
  }

  /// Gives what the function gets in their place. A place is named by its position.
  Values declare_arguments(tracing::Tracer& tracer) const {
    Values passed;
    for (const at::Tensor* tensor : call_->arguments.tensors) {
      passed.tensors.push_back(tracer.argument(*tensor, {2 * passed.tensors.size(), false, {}}));
    }
    for (const c10::Scalar& scalar : call_->arguments.numbers) {
      passed.numbers.push_back(tracer.number(api::constant_of(scalar), {(2 * passed.numbers.size()) + 1, false, {}}));
    }
    return passed;
  }

  /// Gives the tensors and numbers of the result, and notes all else in `signature`.
  Values run_traced(tracing::Tracer& tracer, const Values& passed, FlatSignature& signature) {
    tracing::Symbols& symbols = *tracer.symbols();
    Values results;
    const auto observe = [&](const Flat& arguments, const Flat& result) {
      results = Values::of(result, symbols);
      signature.result = constants_of(result);
      signature.argument_tokens = *arguments.tokens;
      signature.result_tokens = *result.tokens;
      if (constants_of(arguments) == signature.arguments && Values::of(arguments, symbols).is_same(passed))
        return false;
      tracer.refuse("it assigns to an argument, or changes its module. Return the new value instead.");
      return true;
    };
    runtime::Tensors tensors = passed.tensors;
    api::Scalars scalars;
    for (const sym::Number& number : passed.numbers) scalars.push_back(api::scalar_for(number, symbols));
    const auto run_source = [&] {
      call_->run_on({tensors.data(), scalars.data(), signature.arguments.data()}, observe);
    };
    api::StateLog log(tracer);
    tracer.run([&] {
      api::run_without_stock_steps(tracer, [&] { log.run(run_source); });
      // What that throws has refused the trace, and the caller's own backward pass will meet it again.
      if (tracer.needs_gradient(api::span_of(results.tensors))) tracer.differentiate(api::span_of(results.tensors));
    });
    signature.state = std::move(log).finish(results.numbers);
    signature.argument_numbers = api::NumberPattern(passed.numbers);
    signature.result_numbers = api::NumberPattern(results.numbers);
    return results;
  }

  Call* call_;
};

}  // namespace

bool is_in_trace() { return api::StateLog::current() != nullptr; }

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
