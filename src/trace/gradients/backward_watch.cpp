#include "trace/gradients/backward_watch.h"

#include <c10/core/AutogradState.h>
#include <torch/csrc/autograd/graph_task.h>

#include <algorithm>

namespace fusee::tracing {
namespace {

thread_local BackwardWatch* current_watch = nullptr;

}  // namespace

BackwardWatch::BackwardWatch(Ledger& ledger, const History& history, Verdict& verdict)
    : ledger_(&ledger),
      history_(&history),
      verdict_(&verdict),
      was_multithreaded_(c10::AutogradState::get_tls_state().get_multithreading_enabled()) {
  const auto enter = [](const at::RecordFunction& /*call*/) -> std::unique_ptr<at::ObserverContext> {
    const c10::intrusive_ptr<Node> node = torch::autograd::get_current_node();
    if (current_watch != nullptr && node) current_watch->on_node(*node);
    return nullptr;
  };
  callback_ =
      at::addThreadLocalCallback(at::RecordFunctionCallback(enter).scopes({at::RecordScope::BACKWARD_FUNCTION}));
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  current_watch = this;
}

BackwardWatch::~BackwardWatch() {
  current_watch = nullptr;
  c10::AutogradState::get_tls_state().set_multithreading_enabled(was_multithreaded_);
  at::removeCallback(callback_);
}

void BackwardWatch::on_node(const Node& node) {
  if (ledger_->rehearsal) return;
  ledger_->ran_backward = true;
  note_captures();
  if (const at::Tensor* leaf = leaf_of(node)) {
    if (ledger_->proxies->alias_of(*leaf) == nullptr) ledger_->standings.note(*leaf, /*is_late=*/true);
  } else if (!history_->is_new(node)) {
    verdict_->refuse_for(
        "runs a backward pass through the history that an input came with. Detach that input, or call backward() "
        "outside the function.");
  }
}

void BackwardWatch::note_captures() {
  const int task = torch::autograd::get_current_graph_task_id();
  if (std::exchange(task_, task) == task) return;
  for (const auto& [node, plan] : *torch::autograd::get_current_graph_task_exec_info()) {
    if (!plan.should_execute() || history_->is_new(*node)) continue;
    const at::Tensor* leaf = leaf_of(*node);
    if (leaf == nullptr || ledger_->proxies->alias_of(*leaf) == nullptr || ledger_->outsider_of(*leaf) >= 0) {
      captured_.insert(node);
    }
  }
}

/// In another call, the history of one input might lead to another at which a gradient is asked for.
void BackwardWatch::check_captures() {
  for (const Outsider& outsider : ledger_->outsiders) {
    const at::Tensor tensor(outsider.tensor.lock());
    if (!outsider.guard.has_history || !tensor.defined() || !(outsider.form || ledger_->usages[outsider.buffer].used))
      continue;
    if (captured_.size() > captured_.count(node_of(tensor))) {
      verdict_->refuse_for(
          "asks for the gradient at one input while another has a history, which could lead to the first. Detach that "
          "other input.");
    }
  }
}

}  // namespace fusee::tracing
