// fusee's C++ API.
//
//   auto f = fusee::compile([](const at::Tensor& x, c10::SymFloat rate) { return x.tanh() * at::Scalar(rate); });
//   at::Tensor y = f(x, 0.5);
//
// Arguments and results are tensors, numbers, enums, strings, Scalar, SymInt and SymFloat, and any optional, vector,
// tuple, pair or array of those. Tensors, their `sym_sizes()`, SymInts and SymFloats may vary within one trace: any
// other value is guarded, by type and bits.
//
// Closed-over tensors, a module's parameters and buffers among them, are read afresh on each call, and a module's
// submodules and their train() or eval() are guarded. All else that the function reads is taken for a constant, and
// what it does besides operating on tensors happens only while it is traced, unless it says so through fusee/state.h.
#pragma once

#include <fusee/detail/call.h>
#include <fusee/error.h>
#include <fusee/options.h>
#include <fusee/saved.h>
#include <fusee/state.h>

namespace fusee {

/// Safe to call from many threads at once, if the source is. Copies share their source, variants and statistics.
template <typename Source>
class Compiled {
 public:
  Compiled(Source source, Options options, const std::source_location& place)
      : source_(std::make_shared<Source>(std::move(source))), core_(detail::name_of(*source_, place), options) {}

  /// The first call of each kind runs the source and traces it. Where that cannot be compiled, fusee says why by
  /// TORCH_WARN and runs the source, or with `strict` throws fusee::Error.
  template <typename... Args>
  auto operator()(Args&&... args) const {  // NOLINT(cppcoreguidelines-missing-std-forward): they are only borrowed.
    return detail::answer(core_, *source_, args...);
  }

  Stats stats() const { return core_.stats(); }
  /// Why each trace happened, what ran eagerly or in ATen, and the time of each kernel, which this measures.
  std::string explain() const { return core_.explain(); }

 private:
  template <typename Any>
  friend void save(const Compiled<Any>& function, const std::filesystem::path& path);

  std::shared_ptr<Source> source_;
  detail::FunctionCore core_;
};

/// `source` is a callable, or a torch::nn module's holder or shared_ptr.
template <typename Source>
Compiled<Source> compile(Source source, Options options = {},
                         const std::source_location& place = std::source_location::current()) {
  return {std::move(source), options, place};
}

/// Writes the traces that fit the function's state as it is now, with that state, for `fusee::load` or Python's
/// `fusee.load`. The file appears whole or not at all. Throws fusee::Error with the cause.
template <typename Source>
void save(const Compiled<Source>& function, const std::filesystem::path& path) {
  detail::Flat module_tree;
  std::vector<std::pair<std::string, at::Tensor>> names;
  if constexpr (detail::ModuleHandle<Source>) {
    const auto& module = **function.source_;
    detail::add_module_tree(module_tree, module);
    for (const auto& item : module.named_parameters()) names.push_back(item.pair());
    for (const auto& item : module.named_buffers()) names.push_back(item.pair());
  }
  function.core_.save(path, module_tree, names);
}

/// One trace, as a graph in which no operator changes a tensor.
template <typename Source>
class Traced {
 public:
  Traced(std::shared_ptr<Source> source, detail::TracedCore core)
      : source_(std::move(source)), core_(std::move(core)) {}

  /// Runs the graph on ATen. Throws fusee::Error if the call does not fit it, or it could not be compiled.
  template <typename... Args>
  auto operator()(Args&&... args) const {  // NOLINT(cppcoreguidelines-missing-std-forward): they are only borrowed.
    return detail::answer(core_, *source_, args...);
  }

  std::string str() const { return core_.str(); }
  /// As "aten::add.Tensor", in order.
  std::vector<std::string> ops() const { return core_.ops(); }

 private:
  std::shared_ptr<Source> source_;
  detail::TracedCore core_;
};

/// Runs `source` once, on `args`. Throws fusee::Error if what it does cannot be written as a graph.
template <typename Source, typename... Args>
Traced<Source> trace(Source source, Args&&... args) {  // NOLINT(cppcoreguidelines-missing-std-forward): borrowed.
  auto shared = std::make_shared<Source>(std::move(source));
  const auto use = [](detail::Call& call) { return detail::TracedCore("the function", call); };
  return {shared, detail::with_call(*shared, use, args...)};
}

}  // namespace fusee
