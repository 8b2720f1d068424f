// The updates of libtorch's optimisers, with their numbers read and written as a trace's state. They use the same
// operators in the same order, and so round alike. One file, as torch/optim's headers are slow to compile.
#include <ATen/EmptyTensor.h>
#include <fusee/optim.h>
#include <fusee/state.h>
#include <torch/optim/adagrad.h>
#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/rmsprop.h>
#include <torch/optim/sgd.h>

#include <cmath>
#include <typeinfo>

#include "api/cpp/state.h"
#include "runtime/boundary.h"

namespace fusee {
namespace {

namespace optim = torch::optim;
using c10::SymFloat;

SymFloat power(const SymFloat& base, const SymFloat& exponent) {
  const SymFloat& symbol = base.is_symbolic() ? base : exponent;
  if (!symbol.is_symbolic()) return std::pow(base.expect_float(), exponent.expect_float());
  const c10::SymNode node = symbol.toSymNodeImpl();
  return base.wrap_node(node)->pow(exponent.wrap_node(node));
}

SymFloat complement(const SymFloat& share) { return SymFloat(1) - share; }
SymFloat negated(const SymFloat& rate) { return rate * -1.0; }

/// Gives the new count.
SymFloat count_step(int64_t& steps) {
  const c10::SymInt count = read(steps) + 1;
  write(steps, count);
  return count;
}

at::Tensor decayed_gradient(const at::Tensor& parameter, const double& weight_decay) {
  const SymFloat decay = read(weight_decay);
  return decay != 0.0 ? parameter.grad().add(parameter, decay) : parameter.grad();
}

/// The optimiser's entry for one parameter, which a rule makes in its first step.
template <typename State>
class Entry {
 public:
  Entry(optim::Optimizer& optimizer, void* key) : states_(&optimizer.state()), key_(key) {}

  State* find() const {
    const auto found = states_->find(key_);
    return found != states_->end() ? static_cast<State*>(found->second.get()) : nullptr;
  }
  State& make() const { return static_cast<State&>(*((*states_)[key_] = std::make_unique<State>())); }

 private:
  ska::flat_hash_map<void*, std::unique_ptr<optim::OptimizerParamState>>* states_;
  void* key_;
};

// A rule names an optimiser's types, lists the tensors of its state, and updates one parameter. The first of those
// tensors is always defined.

struct Sgd {
  using Optimizer = optim::SGD;
  using Options = optim::SGDOptions;
  using State = optim::SGDParamState;

  static auto tensors(State& state) { return std::array{&state.momentum_buffer()}; }

  static void update(const at::Tensor& parameter, const Options& options, Entry<State> entry) {
    at::Tensor direction = decayed_gradient(parameter, options.weight_decay());
    if (const SymFloat momentum = read(options.momentum()); momentum != 0.0) {
      State* state = entry.find();
      const at::Tensor velocity = state != nullptr ? state->momentum_buffer().mul_(momentum).add_(
                                                         direction, complement(read(options.dampening())))
                                                   : entry.make().momentum_buffer(direction.clone()).momentum_buffer();
      direction = read(options.nesterov()) ? direction.add(velocity, momentum) : velocity;
    }
    // As in libtorch, autograd is not told of this write.
    parameter.data().add_(direction, negated(read(options.lr())));
  }
};

template <typename Stock, typename StockOptions, typename StockState>
struct AdamFamily {
  using Optimizer = Stock;
  using Options = StockOptions;
  using State = StockState;

  static auto tensors(State& state) {
    return std::array{&state.exp_avg(), &state.exp_avg_sq(), &state.max_exp_avg_sq()};
  }

  static void descend(const at::Tensor& parameter, const at::Tensor& gradient, const Options& options,
                      Entry<State> entry) {
    const bool keeps_maximum = read(options.amsgrad());
    if (entry.find() == nullptr) {
      State& fresh = entry.make().exp_avg(at::zeros_like(parameter)).exp_avg_sq(at::zeros_like(parameter));
      if (keeps_maximum) fresh.max_exp_avg_sq(at::zeros_like(parameter));
    }
    State& state = *entry.find();
    const SymFloat steps = count_step(state.step());
    const SymFloat beta1 = read(std::get<0>(options.betas()));
    const SymFloat beta2 = read(std::get<1>(options.betas()));

    state.exp_avg().mul_(beta1).add_(gradient, complement(beta1));
    at::Tensor square = state.exp_avg_sq().mul_(beta2).addcmul_(gradient, gradient, complement(beta2));
    if (keeps_maximum) square = at::maximum_out(state.max_exp_avg_sq(), square, state.max_exp_avg_sq());
    const at::Tensor spread = square.sqrt().div(power(complement(power(beta2, steps)), 0.5)).add(read(options.eps()));
    parameter.addcdiv_(state.exp_avg(), spread, negated(read(options.lr()) / complement(power(beta1, steps))));
  }
};

struct Adam : AdamFamily<optim::Adam, optim::AdamOptions, optim::AdamParamState> {
  static void update(const at::Tensor& parameter, const Options& options, Entry<State> entry) {
    descend(parameter, decayed_gradient(parameter, options.weight_decay()), options, entry);
  }
};

struct AdamW : AdamFamily<optim::AdamW, optim::AdamWOptions, optim::AdamWParamState> {
  static void update(const at::Tensor& parameter, const Options& options, Entry<State> entry) {
    if (const SymFloat decay = read(options.weight_decay()); decay != 0.0) {
      parameter.mul_(complement(read(options.lr()) * decay));
    }
    descend(parameter, parameter.grad(), options, entry);
  }
};

struct RmsProp {
  using Optimizer = optim::RMSprop;
  using Options = optim::RMSpropOptions;
  using State = optim::RMSpropParamState;

  static auto tensors(State& state) {
    return std::array{&state.square_avg(), &state.momentum_buffer(), &state.grad_avg()};
  }

  static void update(const at::Tensor& parameter, const Options& options, Entry<State> entry) {
    const SymFloat momentum = read(options.momentum());
    const bool is_centred = read(options.centered());
    if (entry.find() == nullptr) {
      State& fresh = entry.make().square_avg(at::zeros_like(parameter));
      if (momentum > 0.0) fresh.momentum_buffer(at::zeros_like(parameter));
      if (is_centred) fresh.grad_avg(at::zeros_like(parameter));
    }
    State& state = *entry.find();
    count_step(state.step());
    const SymFloat alpha = read(options.alpha());
    const at::Tensor gradient = decayed_gradient(parameter, options.weight_decay());

    at::Tensor variance = state.square_avg().mul_(alpha).addcmul_(gradient, gradient, complement(alpha));
    if (is_centred) {
      const at::Tensor& mean = state.grad_avg().mul_(alpha).add_(gradient, complement(alpha));
      variance = variance.addcmul(mean, mean, -1);
    }
    const at::Tensor spread = variance.sqrt().add(read(options.eps()));
    const SymFloat rate = negated(read(options.lr()));
    momentum > 0.0 ? parameter.add_(state.momentum_buffer().mul_(momentum).addcdiv_(gradient, spread), rate)
                   : parameter.addcdiv_(gradient, spread, rate);
  }
};

struct Adagrad {
  using Optimizer = optim::Adagrad;
  using Options = optim::AdagradOptions;
  using State = optim::AdagradParamState;

  static auto tensors(State& state) { return std::array{&state.sum()}; }

  static void update(const at::Tensor& parameter, const Options& options, Entry<State> entry) {
    // The constructor makes the state, but `add_param_group` does not.
    if (entry.find() == nullptr) entry.make().sum(at::full_like(parameter, read(options.initial_accumulator_value())));
    State& state = *entry.find();
    const SymFloat rate = read(options.lr()) / (((count_step(state.step()) - 1.0) * read(options.lr_decay())) + 1.0);
    const at::Tensor gradient = decayed_gradient(parameter, options.weight_decay());
    const at::Tensor spread = state.sum().addcmul_(gradient, gradient).sqrt().add(read(options.eps()));
    parameter.addcdiv_(gradient, spread, negated(rate));
  }
};

/// Of everything in the optimiser that a trace refers to.
template <typename Rule>
std::vector<const void*> addresses_in(optim::Optimizer& optimizer) {
  std::vector<const void*> addresses;
  for (const optim::OptimizerParamGroup& group : optimizer.param_groups()) {
    addresses.push_back(&group.options());
    for (const at::Tensor& parameter : group.params()) {
      auto* state = Entry<typename Rule::State>(optimizer, parameter.unsafeGetTensorImpl()).find();
      addresses.insert(addresses.end(), {parameter.unsafeGetTensorImpl(), state});
      if (state == nullptr) continue;
      for (const at::Tensor* tensor : Rule::tensors(*state)) addresses.push_back(tensor->unsafeGetTensorImpl());
    }
  }
  return addresses;
}

/// A tensor that goes when the optimiser does, which nothing else tells. One with no state gets an entry for this
/// alone, under a key that is no parameter's.
template <typename Rule>
runtime::WeakTensor sign_of_life(optim::Optimizer& optimizer) {
  using State = typename Rule::State;
  if (optimizer.state().empty()) {
    const at::Tensor unheard = at::detail::empty_cpu({0}, at::kFloat);
    for (at::Tensor* tensor : Rule::tensors(Entry<State>(optimizer, &optimizer).make())) *tensor = unheard;
  }
  State& state = static_cast<State&>(*optimizer.state().begin()->second);
  return runtime::WeakTensor(Rule::tensors(state).front()->getIntrusivePtr());
}

/// False if the rule is for another optimiser. A derived class may have a step of its own.
template <typename Rule>
bool step_by(optim::Optimizer& optimizer) {
  if (typeid(optimizer) != typeid(typename Rule::Optimizer)) return false;
  std::vector<const void*> addresses = addresses_in<Rule>(optimizer);
  const c10::NoGradGuard no_grad;
  for (const optim::OptimizerParamGroup& group : optimizer.param_groups()) {
    for (const at::Tensor& parameter : group.params()) {
      watch(parameter);
      if (!parameter.grad().defined()) continue;
      Rule::update(parameter, static_cast<const typename Rule::Options&>(group.options()),
                   {optimizer, parameter.unsafeGetTensorImpl()});
    }
  }
  require([&optimizer, sign = sign_of_life<Rule>(optimizer), addresses = std::move(addresses)] {
    return !sign.expired() && addresses_in<Rule>(optimizer) == addresses;
  });
  return true;
}

bool has_sparse_gradient(const optim::OptimizerParamGroup& group) {
  return std::ranges::any_of(group.params(), [](const at::Tensor& parameter) { return parameter.grad().is_sparse(); });
}

}  // namespace

void step(optim::Optimizer& optimizer) {
  if (api::StateLog* log = api::StateLog::current_or_throw()) {
    if (std::ranges::any_of(optimizer.param_groups(), has_sparse_gradient)) {
      log->tracer().refuse("it gives fusee::step a sparse gradient. Make that dense.");
    } else if (step_by<Sgd>(optimizer) || step_by<Adam>(optimizer) || step_by<AdamW>(optimizer) ||
               step_by<RmsProp>(optimizer) || step_by<Adagrad>(optimizer)) {
      return;
    } else {
      log->tracer().refuse(c10::str("fusee::step does not know ", c10::demangle(typeid(optimizer).name()),
                                    ". Call its step() outside the function."));
    }
  }
  optimizer.step();
}

}  // namespace fusee
