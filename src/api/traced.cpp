#include "api/traced.h"

#include <c10/core/GradMode.h>
#include <fusee/error.h>

#include <unordered_set>

#include "api/capture.h"
#include "api/mismatch.h"
#include "driver/interpret.h"
#include "graph/printer.h"

namespace fusee::api {

struct Traced::State {
  std::string name;
  std::unique_ptr<Signature> signature;
  tracing::Trace trace;
  graph::Graph graph;
  /// Answers in the graph's place if results need gradients.
  std::unique_ptr<autograd::Replay> replay;

  runtime::Outcome run(const runtime::Tensors& inputs, runtime::Words& words, runtime::Tensors& results) const {
    if (replay) return replay->run(span_of(inputs), results);
    runtime::Tensors scratch;
    return driver::interpret(graph, trace.boundary.operands(inputs, scratch), words, results)
               ? runtime::Outcome::Done
               : runtime::Outcome::Missed;
  }

  [[noreturn]] void fail(const std::string& why) const {
    throw Error(c10::str("fusee: the trace of ", name, " cannot answer this call: ", why));
  }
};

Traced::Traced(std::string name, Invocation& call) {
  if (tracing::Tracer::is_active()) throw Error(c10::str("fusee: ", name, " cannot be traced inside another trace."));
  Capture captured = capture(call, {});
  if (!captured.joint) throw Error(c10::str("fusee: ", name, " cannot be traced: ", captured.trace.refusal));
  state_ = std::make_unique<State>(State{std::move(name), std::move(captured.signature), std::move(captured.trace),
                                         std::move(captured.joint->graph), std::move(captured.replay)});
}

Traced::~Traced() = default;

std::string Traced::str() const {
  const std::string& refusal = state_->trace.refusal;
  return graph::print(state_->graph) + (refusal.empty() ? "" : "# This cannot be run: " + refusal + "\n");
}

std::vector<std::string> Traced::ops() const {
  std::vector<std::string> names;
  // One operator may have become several nodes.
  std::unordered_set<const graph::Source*> seen;
  for (const graph::Node& node : state_->graph.nodes()) {
    if (seen.insert(node.source.get()).second) names.push_back(node.source->op);
  }
  return names;
}

const graph::Graph& Traced::graph() const { return state_->graph; }

const runtime::Boundary& Traced::boundary() const { return state_->trace.boundary; }

const Signature& Traced::signature() const { return *state_->signature; }

void Traced::require_trusted() const {
  const std::string& refusal = state_->trace.refusal;
  if (!refusal.empty()) throw Error(c10::str("fusee: the trace of ", state_->name, " cannot be run: ", refusal));
}

void Traced::operator()(Invocation& call) const {
  if (tracing::Tracer::is_active()) return call.run_eagerly();
  require_trusted();
  runtime::Tensors inputs;
  runtime::Words words;
  if (const runtime::Mismatch mismatch = admit(call, signature(), boundary(), inputs, words)) {
    state_->fail(tell_mismatch({mismatch, inputs, words}, call, signature(), boundary(), graph().scope.get()) +
                 ". Trace it again.");
  }
  runtime::Tensors outputs;
  runtime::Outcome outcome = runtime::Outcome::Failed;
  call.run_long([&] { outcome = state_->run(inputs, words, outputs); });
  if (outcome == runtime::Outcome::Failed) return call.run_eagerly();
  if (outcome == runtime::Outcome::Missed)
    state_->fail("the data leads down a path that was not traced. Trace it again.");
  if (!state_->replay) boundary().leave(inputs, outputs, words);
  if (const std::optional<bool> mode = boundary().grad_mode) c10::GradMode::set_enabled(*mode);
  call.deliver(signature(), outputs, words);
}

}  // namespace fusee::api
