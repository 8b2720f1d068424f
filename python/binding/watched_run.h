// The part of a trace in which the user's Python runs: the function, and then a rehearsal of its backward pass.
#pragma once

#include "binding/bookmark.h"
#include "binding/call.h"
#include "binding/dynamo.h"
#include "state/watch.h"

namespace fusee::binding {

class WatchedRun {
 public:
  WatchedRun(const Callee& callee, tracing::Tracer& tracer, state::Snapshot& snapshot, StandIns& stand_ins,
             DynamoPause& dynamo, const Company& company)
      : callee_(callee),
        tracer_(tracer),
        snapshot_(snapshot),
        stand_ins_(stand_ins),
        dynamo_(dynamo),
        company_(company) {}

  /// Calls the function with stand-ins for `arguments`. They are left in the state, and in the result.
  py::object call(const Arguments& arguments);
  /// Whether the trace was refused only for what the rehearsal wrote. It may have been filling caches, for once.
  bool wrote_in_rehearsal() const { return wrote_in_rehearsal_; }

 private:
  void rehearse(py::handle result);
  void differentiate(std::span<const at::Tensor> results, const Bookmark& bookmark);
  void take_back_rehearsal(const Bookmark& bookmark, bool ran_python);
  bool may_have_used_grad() const;
  void excuse_tensors_in(py::handle variables);
  state::Watch::Listener listener();
  void watch(state::Watch::Listener listener, c10::function_ref<void()> work);

  const Callee& callee_;
  tracing::Tracer& tracer_;
  state::Snapshot& snapshot_;
  StandIns& stand_ins_;
  DynamoPause& dynamo_;
  const Company& company_;
  bool wrote_in_rehearsal_ = false;
};

}  // namespace fusee::binding
