#include "trace/gradients/settle_history.h"

#include "graph/numbers.h"
#include "runtime/own_hook.h"
#include "trace/hook.h"

namespace fusee::tracing {
namespace {

using torch::autograd::variable_list;

class Settler final : public runtime::OwnHook {
 public:
  Settler(bool has_symbols, std::shared_ptr<std::atomic<bool>> differentiated_twice)
      : has_symbols_(has_symbols), differentiated_twice_(std::move(differentiated_twice)) {}

  variable_list operator()(const variable_list& gradients) override {
    if (has_symbols_) Hook::settle_symbols();
    if (differentiated_twice_ && c10::GradMode::is_enabled()) *differentiated_twice_ = true;
    return gradients;
  }

 private:
  bool has_symbols_;
  std::shared_ptr<std::atomic<bool>> differentiated_twice_;
};

/// Those that a node expects of its gradients are checked by the node before it, which may be the caller's.
void settle_sizes(Node& node) {
  for (size_t slot = 0; slot < node.num_inputs(); ++slot) {
    torch::autograd::InputMetadata& metadata = node.mutable_input_metadata(slot);
    if (metadata.is_cpp_nested_tensor()) continue;
    for (c10::SymInt& size : metadata.mutable_shape_as_dim_vector()) {
      if (size.is_heap_allocated() && symbol_of(*size.toSymNode()) != nullptr)
        size = size.guard_int(__FILE__, __LINE__);
    }
  }
}

}  // namespace

void settle_history(const Ledger& ledger, const History& history, const Declarations& declared,
                    const std::shared_ptr<std::atomic<bool>>& differentiated_twice) {
  const bool has_symbols = ledger.scope().free_count() > 0;
  if (!has_symbols && !differentiated_twice) return;
  std::vector<Node*> roots;
  const auto add_root = [&](const runtime::WeakTensor& weak) {
    const at::Tensor tensor(weak.lock());
    if (tensor.defined() && node_of(tensor) != nullptr) roots.push_back(node_of(tensor));
  };
  std::ranges::for_each(ledger.proxies->all(), add_root);
  std::ranges::for_each(declared.given, add_root);
  for (const Outsider& outsider : ledger.outsiders) add_root(outsider.tensor);

  for (Node* root : roots) settle_sizes(*root);
  for (Node* node : nodes_below(roots, [&](const Node& met) { return history.is_new(met); })) {
    node->add_pre_hook(std::make_unique<Settler>(has_symbols, differentiated_twice));
    for (const Edge& edge : node->next_edges()) {
      if (edge.is_valid()) settle_sizes(*edge.function);
    }
  }
  const Hook::Pause pause;
  const c10::AutoGradMode no_grad(false);
  for (const auto& [placeholder, number] : ledger.saved_numbers) {
    placeholder.data().fill_(graph::scalar_of(ledger.scope().example(number)));
  }
}

}  // namespace fusee::tracing
