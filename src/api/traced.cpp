#include "api/traced.h"

#include <fusee/error.h>

#include <unordered_set>

#include "api/capture.h"
#include "driver/interpret.h"
#include "graph/printer.h"

namespace fusee::api {

struct Traced::State {
  std::string name;
  std::unique_ptr<Signature> signature;
  tracing::Trace trace;
  graph::Graph graph;

  [[noreturn]] void fail(const std::string& why) const {
    throw Error(c10::str("fusee: the trace of ", name, " cannot answer this call: ", why));
  }
};

Traced::Traced(std::string name, Invocation& call) {
  if (tracing::Tracer::is_active()) throw Error(c10::str("fusee: ", name, " cannot be traced inside another trace."));
  Capture captured = capture(call, {});
  if (!captured.graph) throw Error(c10::str("fusee: ", name, " cannot be traced: ", captured.trace.refusal));
  state_ = std::make_unique<State>(
      State{std::move(name), std::move(captured.signature), std::move(captured.trace), std::move(*captured.graph)});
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

void Traced::operator()(Invocation& call) const {
  if (tracing::Tracer::is_active()) return call.run_eagerly();
  if (!state_->trace.refusal.empty()) state_->fail(state_->trace.refusal);
  runtime::Tensors inputs;
  if (const runtime::Mismatch mismatch = admit(call, signature(), boundary(), inputs)) {
    state_->fail(boundary().guards.explain(mismatch, span_of(inputs)) + ". Trace it again.");
  }
  runtime::Tensors outputs;
  bool is_done = false;
  call.run_long([&] { is_done = driver::interpret(graph(), span_of(inputs), outputs); });
  if (!is_done) state_->fail("the data leads down a path that was not traced. Trace it again.");
  boundary().leave(inputs, outputs);
  call.deliver(signature(), outputs);
}

}  // namespace fusee::api
